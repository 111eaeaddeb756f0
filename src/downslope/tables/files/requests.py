"""Which columns to read, and as what, from the user's options and the spellings of an earlier fit."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.columns import Request
from downslope.tables.files.layout import NO_HEADER
from downslope.tables.files.names import find_columns, fold
from downslope.tables.files.options import Options
from downslope.tables.files.sheet import Grid, Spelling
from downslope.words import count, listing

Known = dict[str, Spelling] | None


def keys_of(wanted: Sequence[str], grid: Grid) -> list[str]:
    """The columns of `grid.cells` that these names mean."""
    keys = {name: str(at) for at, name in enumerate(grid.names)}
    try:
        return [keys[name] for name in find_columns(wanted, grid.names)]
    except InputError as error:
        guessed = any(finding.kind == "no_header" for finding in grid.findings)
        raise (InputError(f"{error} {NO_HEADER}") if guessed else error) from None


def verbatim_columns(names: list[str], options: Options, known: Known) -> set[str]:
    """The columns in which 007 must not become 7, nor 1.200 become 1.2."""
    others = [name for name, each in (known or {}).items() if each.kind != "number" or each.decimal == ","]
    wanted = set(map(fold, [*options.kept, *options.categories, *others]))
    if any(spelling.width not in (0, len(names)) for spelling in (known or {}).values()):
        return set(names)  # Positions may have moved.
    return {name for name in names if fold(name) in wanted} if wanted else set()


def with_fitted_positions(grid: Grid, options: Options, known: Known) -> Grid:
    """Without a header, a file that leaves out the target has its later columns in other positions."""
    width = max((spelling.width for spelling in (known or {}).values()), default=0)
    if grid.headed or width in (0, len(grid.names)) or not all(map(str.isdecimal, options.needed)):
        return grid
    needed = sorted(options.needed, key=int)
    if len(grid.names) == len(needed):
        return replace(grid, names=needed)
    if grid.names[: len(needed)] == needed:
        return grid
    raise InputError(
        f"The file has no header and {count(len(grid.names), 'column')}, so they cannot be matched. Give it "
        f"the {width} columns that the model was fitted to, or only the {len(needed)} that it needs."
    )


def requests_for(grid: Grid, options: Options, known: Known) -> tuple[list[Request], list[Finding]]:
    needed = keys_of(options.needed, grid)
    dropped = set(keys_of(options.dropped, grid)) - set(needed)
    categories, numbers = set(keys_of(options.categories, grid)), set(keys_of(options.numbers, grid))
    if known is None:
        names = {str(at): name for at, name in enumerate(grid.names) if str(at) not in dropped}
    else:
        fitted = {fold(name): name for name in known} | {name: name for name in known}
        names = {}
        for key, asked in zip(needed, options.needed, strict=True):
            name = fitted.get(asked) or fitted.get(fold(asked)) or grid.names[int(key)]
            if names.setdefault(key, name) != name:
                raise InputError(f"The file has one column for both {names[key]!r} and {name!r}.")
    schema = grid.cells.collect_schema()
    unusable = [key for key in names if schema[key].is_nested() or schema[key] in (pl.Binary, pl.Object)]
    problem = f"Lists, records and raw bytes cannot be used, as in {listing(names[key] for key in unusable)}."
    if set(unusable) & set(needed):
        raise InputError(problem)
    requests = []
    unknown = Spelling("label", date_order=options.date_order, keep_case=options.keep_case)
    for key, name in names.items():
        earlier = (known or {}).get(name)
        wanted = earlier or (Spelling("number") if key in numbers else unknown)
        if options.missing or key in numbers or (earlier and options.date_order):
            wanted = replace(
                wanted,
                missing=tuple(dict.fromkeys([*wanted.missing, *options.missing])),
                lenient=wanted.lenient or key in numbers,
                date_order=(earlier and options.date_order) or wanted.date_order,
            )
        if key not in unusable:
            requests.append(Request(key, name, wanted, bool(earlier) or key in categories or key in numbers))
    return requests, [Finding("unusable_columns", f"{problem} They were left out.")] if unusable else []
