"""Which columns to read, and as what, from the user's options and the spellings of an earlier fit."""

from dataclasses import dataclass, replace

import polars as pl

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.grid import Grid
from downslope.tables.files.names import fold
from downslope.tables.files.options import Options
from downslope.tables.files.values.spelling import Earlier, Spelling
from downslope.words import count, listing

_OPAQUE = (pl.Binary, pl.Object)


@dataclass(frozen=True)
class Request:
    """A column to read. `wanted` has its kind only if `kind_is_given`, by an option or an earlier fit."""

    key: str
    name: str
    wanted: Spelling
    kind_is_given: bool
    may_be_labels: bool = True


def verbatim_columns(options: Options, earlier: Earlier, names: list[str]) -> set[str]:
    """The columns in which 007 must not become 7, nor 1.200 become 1.2."""
    others = [name for name, each in (earlier or {}).items() if each.kind != "number" or each.decimal == ","]
    wanted = set(map(fold, [*options.kept, *options.categories, *others]))
    if any(spelling.width not in (0, len(names)) for spelling in (earlier or {}).values()):
        return set(names)  # Positions may have moved.
    return {name for name in names if fold(name) in wanted} if wanted else set()


def with_fitted_positions(grid: Grid, options: Options, earlier: Earlier) -> Grid:
    """Without a header, a file that leaves out the target has its later columns in other positions."""
    width = max((spelling.width for spelling in (earlier or {}).values()), default=0)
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


def requests_for(grid: Grid, options: Options, earlier: Earlier) -> tuple[list[Request], list[Finding]]:
    names, schema = _names_to_read(grid, options, earlier), grid.cells.collect_schema()
    unusable_types = {dtype for dtype in set(schema.dtypes()) if dtype.is_nested() or dtype in _OPAQUE}
    unusable = {key: names.pop(key) for key in list(names) if schema[key] in unusable_types}
    problem = f"Lists, records and raw bytes cannot be used, as in {listing(unusable.values())}."
    if unusable.keys() & grid.keys_of(options.needed):
        raise InputError(problem)
    categories, numbers = set(grid.keys_of(options.categories)), set(grid.keys_of(options.numbers))
    plain = Spelling("label", keep_case=options.keep_case)
    requests = []
    for key, name in names.items():
        fitted = (earlier or {}).get(name)
        wanted = fitted or (Spelling("number", any_unit=True) if key in numbers else plain)
        if options.missing or options.date_order or key in numbers:
            wanted = replace(
                wanted,
                missing=tuple(dict.fromkeys([*wanted.missing, *options.missing])),
                lenient=wanted.lenient or key in numbers,
                date_order=options.date_order or wanted.date_order,
            )
        is_given = bool(fitted) or key in categories or key in numbers
        requests.append(Request(key, name, wanted, is_given, options.choose is None))
    return requests, [Finding("unusable_columns", f"{problem} They were left out.")] if unusable else []


def _names_to_read(grid: Grid, options: Options, earlier: Earlier) -> dict[str, str]:
    """By key. After an earlier fit, they are the needed columns alone, under the names that they had then."""
    needed = grid.keys_of(options.needed)
    if options.choose is not None:
        return {key: grid.names[int(key)] for key in grid.keys_of(options.choose(grid.names))}
    dropped = set(grid.keys_of(options.dropped)) - set(needed)
    if earlier is None and options.only_needed:
        return {key: grid.names[int(key)] for key in sorted(needed, key=int)}
    if earlier is None:
        return {str(at): name for at, name in enumerate(grid.names) if str(at) not in dropped}
    fitted = {fold(name): name for name in earlier} | {name: name for name in earlier}
    names: dict[str, str] = {}
    for key, asked in zip(needed, options.needed, strict=True):
        name = fitted.get(asked) or fitted.get(fold(asked)) or grid.names[int(key)]
        if names.setdefault(key, name) != name:
            raise InputError(f"The file has one column for both {names[key]!r} and {name!r}.")
    return names
