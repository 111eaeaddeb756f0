"""The command line.

`commands` and `flags` declare it, and import nothing heavy, so that help and usage errors come at once. Each
command then has a module of its name. They share `rows`, which gives a table in memory, one on disk and a
sparse one the same face. `roles`, `task` and `recipe` settle what `fit` is to do, `job` does it, and
`holdout` and `scoring` score it. `saved` reads a later file for a model. `results` and `terminal` tell it.
`process` looks after the standard streams and signals.
"""

from collections.abc import Sequence
from contextlib import nullcontext

from downslope.cli.process import owning_process


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status. With no `arguments`, they are those of the process."""
    with owning_process() if arguments is None else nullcontext():
        try:
            from downslope.cli.commands import run_app

            run_app(arguments)
        except KeyboardInterrupt:  # Before a command began.
            raise SystemExit(130) from None
