"""How often `minimize` claims a false bottom, or denies a true one, on problems whose bottoms are known.

`python -m benchmarks bottoms` makes 420 runs. `python -m benchmarks.bottoms 2100 1000` makes 2,100, from seed
1000 on.
"""

import sys
from collections import Counter

from benchmarks.known_bottoms import FAMILIES, outcome


def run(only: str, runs: int = 420, first_seed: int = 0) -> None:
    print("\n| family | found | falsely converged | denied | missed, and said so |\n|---|---|---|---|---|")
    total: Counter[str] = Counter()
    for family in filter(lambda name: only in name, FAMILIES):
        seeds = range(first_seed, first_seed + runs // len(FAMILIES))
        counts: Counter[str] = Counter(outcome(family, seed) for seed in seeds)
        total += counts
        _show(family, counts)
    _show("all", total)


def _show(name: str, counts: Counter[str]) -> None:
    cells = " | ".join(str(counts[each]) for each in ("found", "false", "denied", "missed"))
    print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    run("", *map(int, sys.argv[1:]))
