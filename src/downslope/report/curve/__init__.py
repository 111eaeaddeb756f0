"""The report on a fitted curve. Start at `writing`. The terminal prints the same `wording`."""
