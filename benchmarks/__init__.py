"""Speed beside the peers, as ratios. Each module with a `run` function is one suite."""
