"""The clock and the table that every suite shares."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def best_time(work: Callable[[], Any], budget: float = 2.0, most: int = 200) -> tuple[float, Any]:
    """The shortest time of `work`, repeated for about `budget` seconds, and its last result."""
    time.sleep(0.15)  # BLAS and OpenMP threads of the previous contender spin for a while.
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def process_time(*command: object, budget: float = 2.0) -> float:
    """The shortest time of a whole process."""
    words = [str(word) for word in command]
    return best_time(lambda: subprocess.run(words, check=True, capture_output=True), budget)[0]


def show_header() -> None:
    print("| problem | downslope | best peer | its time | ratio | goal |\n|---|---|---|---|---|---|")


def show_row(problem: str, ours: float, peer: str, theirs: float, goal: float) -> None:
    ratio = theirs / ours
    cells = [problem, _seconds(ours), peer, _seconds(theirs), f"{ratio:.1f}×", f"{goal:g}×"]
    print(f"| {' | '.join(cells)}{'' if ratio >= goal else ', missed'} |", flush=True)


def _seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"
