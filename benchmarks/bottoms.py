"""How often `minimize` claims a false bottom, or denies a true one, on problems whose bottoms are known.

`python -m benchmarks bottoms` makes 420 runs. `python -m benchmarks.bottoms 2016 5000` makes 2,016, from seed
5000 on.
"""

import sys
from collections import Counter

from benchmarks.known_bottoms import FAMILIES, outcome


def show_header() -> None:
    print("| family | found | falsely converged | denied | missed, and said so |\n|---|---|---|---|---|")


def run(only: str, runs: int = 420, first_seed: int = 0) -> None:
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
    show_header()
    run("", *map(int, sys.argv[1:]))
