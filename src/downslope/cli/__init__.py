"""The command line.

`commands` and `flags` declare it, and import nothing heavy, so that help and usage errors come at once. Each
command then has a module of its name. They share `rows`, which gives a table in memory, one on disk and a
sparse one the same face; `holdout` and `scoring` score a model, and `results` and `terminal` show it.
"""

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    from downslope.cli.commands import app

    app(arguments, prog_name="downslope")
