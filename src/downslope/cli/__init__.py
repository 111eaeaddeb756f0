"""The command line.

`commands` and `flags` declare it, and import nothing heavy, so that help and usage errors come at once. Each
command then has a module of its name. They share `rows`, which gives a table in memory, one on disk and a
sparse one the same face. `roles`, `task` and `recipe` settle what `fit` is to do, `job` does it, and
`holdout` and `scoring` score it. `saved` reads a later file for a model. `results` and `terminal` tell it.
"""

import atexit
import gc
from collections.abc import Sequence

# Imports make about this many objects, which all live on. Searching them for garbage, on the way in and again
# on the way out, would take a quarter of the time of a small fit.
LASTING_OBJECTS = 200_000


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status. With no `arguments`, they are those of the process."""
    if arguments is None:
        gc.set_threshold(LASTING_OBJECTS)
        atexit.register(gc.freeze)
    try:
        from downslope.cli.commands import app

        app(arguments, prog_name="downslope")
    except KeyboardInterrupt:  # Before a command began.
        raise SystemExit(130) from None
