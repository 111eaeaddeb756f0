"""The process, when the command line owns it: its standard streams, its signals and its garbage."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Imports make about this many objects, which all live on. Searching them for garbage, on the way in and again
# on the way out, would take a quarter of the time of a small fit.
LASTING_OBJECTS = 200_000
# By default these end a process on the spot, with its temporary files left behind.
_FATAL_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def owning_process() -> Iterator[None]:
    gc.set_threshold(LASTING_OBJECTS)
    atexit.register(gc.freeze)
    # In this order each gets its own descriptor back, which would otherwise go to the next file opened.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    for fatal in _FATAL_SIGNALS:
        if signal.getsignal(fatal) == signal.SIG_DFL:  # `nohup` asks that a hang-up be ignored.
            signal.signal(fatal, _unwind)
    try:
        yield
    finally:
        _ignore_fatal_signals()
        for stream in sys.stdout, sys.stderr:
            try:
                stream.flush()
            except OSError:  # It was answered when it first happened. Python would say it again on exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _unwind(number: int, _: object) -> None:
    _ignore_fatal_signals()
    raise SystemExit(128 + number)


def _ignore_fatal_signals() -> None:
    """So that a second signal does not cut the clearing up short. `timeout`, for one, sends two."""
    for fatal in _FATAL_SIGNALS:
        signal.signal(fatal, signal.SIG_IGN)
