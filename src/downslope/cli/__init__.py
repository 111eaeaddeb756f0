"""The command line.

`app` and `flags` declare it, and import nothing heavy, so that help and usage errors come at once. Each
command has a module in `commands`. It gets its rows from `data`, and prints through `output`. `fitting` does
the work of `fit`, and `curve` that of its command. `process` looks after the standard streams and signals.
"""

from collections.abc import Sequence
from contextlib import nullcontext

from downslope.cli.process import owning_process


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status. With no `arguments`, they are those of the process."""
    with owning_process() if arguments is None else nullcontext():
        try:
            from downslope.cli.app import run_app

            run_app(arguments)
        except KeyboardInterrupt:  # Before a command began.
            raise SystemExit(130) from None
