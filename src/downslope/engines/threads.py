"""The thread pool of one fit. BLAS is held to one thread meanwhile, so that cores are not oversubscribed."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from downslope.errors import InputError, check_number
from downslope.words import option

Item = TypeVar("Item")
Result = TypeVar("Result")


def check_jobs(n_jobs: int | None) -> None:
    check_number("n_jobs", n_jobs, whole=True)
    if n_jobs == 0:
        raise InputError(f"{option('n_jobs')} must not be 0. Leave it out to use every core.")


def usable_cores() -> int:
    """Within the process's affinity, its container's quota, and the share that a pool gave its worker."""
    from joblib import cpu_count

    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # A list is for nested pools.
    return min(cpu_count(), int(share)) if share.isdecimal() and int(share) else cpu_count()


class Threads:
    """A pool that lives for one `with` block, so that a later fork inherits no dead threads.

    No cores are counted, nothing is started and BLAS is left alone until there is more than one item to map.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        check_jobs(n_jobs)
        self._jobs = n_jobs or -1
        self._pool: Any = None

    @cached_property
    def count(self) -> int:
        """For `n_jobs`, None and -1 mean every usable core, -2 all but one, and so on."""
        return self._jobs if self._jobs > 0 else max(1, usable_cores() + 1 + self._jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
            _blas.release()

    def start(self) -> None:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            _blas.hold()
            self._pool = ThreadPoolExecutor(max(1, self.count - 1), thread_name_prefix="downslope")

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in order. The calling thread works too, on any item that the pool has not begun."""
        if len(items) > 1:
            self.start()
        if len(items) < 2 or self.count == 1:
            yield from (_without_float_warnings(work, item) for item in items)
            return
        futures = {
            at: self._pool.submit(_without_float_warnings, work, items[at]) for at in range(1, len(items))
        }
        done, untried = {0: _without_float_warnings(work, items[0])}, 1
        for at in range(len(items)):
            while at not in done and untried < len(items) and not futures[at].done():
                if untried >= at and futures[untried].cancel():
                    done[untried] = _without_float_warnings(work, items[untried])
                untried += 1
            future = futures.pop(at, None)
            yield done.pop(at) if future is None or future.cancelled() else future.result()

    def ahead(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, each prefetched while the caller uses the one before."""
        self.start()
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(self._pool.submit(_without_float_warnings, work, item))
            if len(waiting) >= self.count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _without_float_warnings(work: Callable[[Item], Result], item: Item) -> Result:
    with np.errstate(all="ignore"):  # The line search deals with a step that overflows.
        return work(item)


class _BlasLimit:
    """One counted limit for the process: limits that overlap would leave BLAS stuck at one thread."""

    def __init__(self) -> None:
        self._controller: Any = None
        self._knows_scipy = False
        self._limit: Any = None
        self._holders = 0
        self._lock = threading.Lock()

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            self._apply()

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._lift()

    def notice_new_libraries(self) -> None:
        with self._lock:
            if self._holders:
                self._apply()

    def after_fork(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._lift()

    def _apply(self) -> None:
        has_scipy = "scipy.linalg" in sys.modules  # SciPy brings a BLAS of its own.
        if self._controller is None or has_scipy != self._knows_scipy:
            from threadpoolctl import ThreadpoolController

            self._lift()
            self._controller, self._knows_scipy = ThreadpoolController(), has_scipy
        self._limit = self._limit or self._controller.limit(limits=1, user_api="blas")

    def _lift(self) -> None:
        if self._limit is not None:
            self._limit.restore_original_limits()
            self._limit = None


_blas = _BlasLimit()
notice_new_libraries = _blas.notice_new_libraries
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)
