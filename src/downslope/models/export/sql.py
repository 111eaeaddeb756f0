"""A model's graph as one SELECT. SQLGlot writes it, so names and levels stay text in every dialect.

SQL has no variables, so a value that is needed twice becomes a column of an earlier step, in a WITH clause.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import compress, count, groupby, repeat
from operator import itemgetter
from typing import Any

import numpy as np
from sqlglot import exp, parse_one

from downslope.errors import InputError
from downslope.models.export.description import Description, missing_place, texts_of
from downslope.models.export.graph import INPUTS, Node, in_order, pieces
from downslope.tables.cells import label_text

Sql = Any  # One of SQLGlot's expressions.
LONGEST_CASE = 60
DEEPEST, LONGEST_SUM = 10, 100  # SQLite's parser nests about 100 deep, and its expressions 1,000.

# How each dialect reads the cell `x`. A gap may be a NaN. In SQLite an imported CSV is all text, and a cast
# would make 0 of NA or TRUE.
_CELLS = {
    "duckdb": {
        "number": "NULLIF(CAST(x AS DOUBLE), 'NaN')",
        "date": "CASE WHEN REGEXP_MATCHES(CAST(x AS TEXT), ':.*[-+Z]') THEN EPOCH(CAST(x AS TIMESTAMPTZ)) "
        "ELSE EPOCH(CAST(x AS TIMESTAMP)) END / 86400",  # Each cast uses the session's zone for the other.
    },
    "sqlite": {
        "number": "CASE WHEN TYPEOF(x) <> 'text' OR x GLOB '*[0-9]*' THEN CAST(x AS REAL) "
        "WHEN LOWER(x) IN ('true', 'false') THEN CAST(LOWER(x) = 'true' AS REAL) END",
        "date": "ROUND((JULIANDAY(x) - 2440587.5) * 86400000) / 86400000",
    },
    "postgres": {
        "number": "NULLIF(CAST(x AS DOUBLE PRECISION), 'NaN')",
        "flag": "NULLIF(CAST(CASE CAST(x AS TEXT) WHEN 'true' THEN '1' WHEN 'false' THEN '0' "
        "ELSE CAST(x AS TEXT) END AS DOUBLE PRECISION), 'NaN')",  # It has no cast from a boolean to a float.
        "date": "CAST(EXTRACT(EPOCH FROM x) AS DOUBLE PRECISION) / 86400",
    },
}
_OPERATORS = {
    **{"add": exp.Add, "subtract": exp.Sub, "multiply": exp.Mul, "divide": exp.Div, "power": exp.Pow},
    **{"equal": exp.EQ, "greater": exp.GT, "logical_or": exp.Or},
}
_FUNCTIONS = {"log": "LN", "absolute": "ABS", "minimum": "LEAST", "maximum": "GREATEST"}
_OF_SQLITE = _FUNCTIONS | {"minimum": "MIN", "maximum": "MAX"}


def to_sql(description: Description, table: str, dialect: str, keep: Sequence[str]) -> str:
    _, outputs, shares = description.outputs()
    labels = description.model.classes.tolist() if shares else ()
    for label, share in zip(labels, shares, strict=True):
        outputs[f"probability_{str(label).lower() if isinstance(label, bool) else label}"] = share
    kept = {name + " (kept)" * (name in outputs): Node("kept", data=name) for name in keep}
    query = _Writer(description, dialect).query(kept | outputs, table)
    text = query.sql(dialect, pretty=True, copy=False)
    if "\0" in text:
        raise InputError("A name or a level has a NUL character, which SQL cannot hold.")
    return text + "\n"


class _Writer:
    def __init__(self, description: Description, dialect: str) -> None:
        self.dialect, self.columns = dialect, dict[Node, str]()
        self.cells = {kind: parse_one(text, dialect=dialect) for kind, text in _CELLS[dialect].items()}
        self.spellings, ranges = description.model.origin.get("spellings", {}), description.model.raw_ranges
        may_be_flags = (ranges.stats[0] >= 0) & (ranges.stats[1] <= 1) if ranges else repeat(True)
        self.flags = set(compress(description.numbers, may_be_flags)) if "flag" in self.cells else set()

    def query(self, outputs: dict[str, Node], table: str) -> Sql:
        parts = dict(zip(("this", "db", "catalog"), map(_quoted, table.rsplit(".", 2)[::-1]), strict=False))
        # With an alias on every column, SQLite cannot take a missing one's name for a string.
        source = exp.Table(**parts, alias=exp.TableAlias(this=exp.to_identifier("t")))
        earlier: list[Sql] = []
        for number, nodes in enumerate(_steps(outputs.values()), start=1):
            named = {f"v{len(self.columns) + at}": node for at, node in enumerate(nodes, start=1)}
            step = self._select(named, source, [exp.Star()] if earlier else [])
            if self.dialect != "duckdb":  # Or else they would paste each value into all its uses.
                step = step.offset(0, copy=False)
            self.columns |= {node: name for name, node in named.items()}
            earlier.append(exp.CTE(this=step, alias=exp.TableAlias(this=_quoted(f"downslope step {number}"))))
            source = exp.Table(this=_quoted(f"downslope step {number}"))
        query = self._select(outputs, source, [])
        query.set("with_", exp.With(expressions=earlier) if earlier else None)
        return query

    def _select(self, named: dict[str, Node], source: Sql, first: list[Sql]) -> Sql:
        columns = [exp.Alias(this=self.value(node), alias=_quoted(name)) for name, node in named.items()]
        return exp.Select(expressions=first + columns).from_(source, copy=False)

    def value(self, node: Node) -> Sql:
        op, args, data = node.op, node.args, node.data
        if node in self.columns:
            return exp.column(self.columns[node])
        if op in (*INPUTS, "kept"):
            return self._cell(node)
        if op == "constant":
            return _literal(data)
        if op in _OPERATORS:
            return _binary(_OPERATORS[op], *map(self.value, args))
        if op == "isnan":
            return exp.Is(this=_bracketed(self.value(args[0])), expression=exp.Null())
        if _is_fill(node):
            return exp.Coalesce(this=self.value(args[2]), expressions=[self.value(args[1])])
        if op == "where":
            return _case(None, [(self.value(args[0]), self.value(args[1]))], self.value(args[2]))
        if op in ("place", "lookup"):
            return (
                self._entry(node, range(len(data) + 1))
                if op == "place"
                else self._entry(args[0], data.tolist())
            )
        if op == "first_equal":
            return self._entry(node, range(len(args)))
        if op == "interp":
            return self._interp(args[0], *data)
        if op == "dot":
            terms = [(size, self.value(each)) for size, each in zip(data[0], args, strict=True) if size]
            products = [each if size == 1 else _binary(exp.Mul, _literal(size), each) for size, each in terms]
            return _sum([exp.cast(_literal(data[1]), "DOUBLE"), *products])
        name = (_OF_SQLITE if self.dialect == "sqlite" else _FUNCTIONS).get(op, op.upper())
        return _call(name, *map(self.value, args))

    def _cell(self, node: Node) -> Sql:
        column = exp.Column(this=_quoted(node.data), table=exp.to_identifier("t"))
        if node.op == "kept":
            return column
        if node.op != "text":
            form = self.cells["flag" if node.op == "number" and node.data in self.flags else node.op]
            return form.transform(lambda each: column.copy() if isinstance(each, exp.Column) else each)
        text: Sql = exp.cast(column, "TEXT")
        if spelling := self.spellings.get(node.data):  # The file of the fit was read leniently too.
            text = exp.Trim(this=text) if spelling.get("keep_case") else exp.Lower(this=exp.Trim(this=text))
        return text

    def _entry(self, index: Node, table: Sequence[Any]) -> Sql:
        """`table[index]`. Where the index is itself a choice, the two make one CASE."""
        if index.op == "first_equal":
            keys = zip(map(self.value, index.args[1:]), table, strict=False)
            return _case(self.value(index.args[0]), [(key, _literal(each)) for key, each in keys], exp.Null())
        if index.op != "place" or index in self.columns:
            if self.dialect != "sqlite":
                return _element(table, exp.cast(self.value(index), "INT"))
            return self._choice(index, dict(enumerate(table)), Counter(table).most_common(1)[0][0])
        cell, keys = index.args[0], index.data
        places = self._texts(cell.data, keys) if cell.op == "text" else dict(zip(keys, count()))
        found = self._choice(cell, {key: table[at] for key, at in places.items()}, table[len(keys)])
        if cell.op != "text" or None not in keys:
            return found
        is_missing = exp.Is(this=self.value(cell), expression=exp.Null())
        return _case(None, [(is_missing, _literal(table[missing_place(keys)]))], found)

    def _choice(self, node: Node, values: dict[Any, Any], default: Any) -> Sql:
        """A database tries a CASE's keys one by one, so a long one is split by a part of the key."""

        def among(keys: Iterable[Any]) -> Sql:
            cases = [(_literal(key), _literal(values[key])) for key in keys]
            return _case(self.value(node), cases, _literal(default))

        keys = [key for key, value in values.items() if value != default]
        if len(keys) <= LONGEST_CASE:
            return among(keys)
        is_exact = node.op == "text" or all(key % 1 == 0 for key in keys)
        if self.dialect == "postgres" and is_exact:  # It would spend minutes on compiling the CASEs.
            pairs = exp.cast(_literal(json.dumps({label_text(key): values[key] for key in keys})), "JSONB")
            key = (
                self.value(node)
                if node.op == "text"
                else exp.cast(exp.cast(self.value(node), "BIGINT"), "TEXT")
            )
            found = exp.cast(_call("JSONB_EXTRACT_PATH_TEXT", pairs, key), "DOUBLE")
            return exp.Coalesce(this=found, expressions=[_literal(default)])
        groups, part = min(
            self._groupings(node, keys), key=lambda each: len(each[0]) + max(map(len, each[0].values()))
        )
        return _case(
            part, [(_literal(label), among(some)) for label, some in groups.items()], _literal(default)
        )

    def _groupings(self, node: Node, keys: list[Any]) -> Iterator[tuple[dict[Any, list[Any]], Sql]]:
        """Numbers go by their leading digits, and texts by their first or last few characters."""
        if node.op != "text":
            size = float((max(keys) - min(keys)) // len(keys) ** 0.5 + 1)
            quotient = _binary(exp.Div, self.value(node), _literal(size))
            yield _grouped(keys, lambda key: math.floor(key / size)), _call("FLOOR", quotient)
            return
        for size in range(1, 5):
            text, is_sqlite = self.value(node), self.dialect == "sqlite"
            last = (
                _call("SUBSTR", text, _literal(-size)) if is_sqlite else _call("RIGHT", text, _literal(size))
            )
            yield _grouped(keys, itemgetter(slice(-size, None))), last
            yield (
                _grouped(keys, itemgetter(slice(size))),
                _call("SUBSTR", text.copy(), *map(_literal, (1, size))),
            )

    def _texts(self, name: str, levels: Sequence[Any]) -> dict[str, int]:
        places = texts_of(levels)
        if not (spelling := self.spellings.get(name)):
            return places
        from downslope.tables.files.values.labels import NO_LABEL

        places = (
            dict.fromkeys([*sorted(NO_LABEL), *spelling.get("missing", ())], missing_place(levels)) | places
        )
        # Some databases lower only the letters of ASCII.
        lowered = (
            [] if spelling.get("keep_case") else [str.lower, lambda text: text.encode().lower().decode()]
        )
        return {lower(text): at for lower in lowered or [str] for text, at in places.items()}

    def _interp(self, x: Node, knots: np.ndarray, values: np.ndarray) -> Sql:
        if self.dialect == "postgres":  # It would spend minutes on compiling many long CASEs.
            piece = _call("WIDTH_BUCKET", self.value(x), _array(knots))
            knot, value, slope = (_element(each, piece.copy()) for each in pieces(knots, values))
            return _binary(exp.Add, value, _binary(exp.Mul, slope, _binary(exp.Sub, self.value(x), knot)))
        cases = [(_binary(exp.LTE, self.value(x), _literal(knots[0])), _literal(values[0]))]
        for at, slope in enumerate(np.diff(values) / np.diff(knots)):
            rise = _binary(exp.Mul, _literal(slope), _binary(exp.Sub, self.value(x), _literal(knots[at])))
            is_before = _binary(exp.LT, self.value(x), _literal(knots[at + 1]))
            cases.append((is_before, exp.Add(this=_literal(values[at]), expression=rise)))
        return _case(None, cases, _literal(values[-1]))


def _steps(ends: Iterable[Node]) -> list[list[Node]]:
    """The values of each step before the last. If there are any such steps, the first reads the table."""
    nodes = in_order(ends := list(ends))
    long = [node for node in nodes if node.op in ("place", "lookup") and len(node.data) > LONGEST_CASE]
    repeating = [node for node in nodes if node.op == "interp"] + [
        node for node in long if node.args[0].op != "place"
    ]
    uses = Counter(ends) + Counter(each for node in nodes + repeating for each in node.args)
    depth: dict[Node, int] = {}
    ready: dict[Node, int] = {}  # The step from which it can be used.
    steps: dict[int, list[Node]] = {}
    for node in nodes:
        is_read = not node.args and node.op != "constant"
        is_cheap = not node.args or node.op == "isnan"
        depth[node] = 1 + max((depth[each] for each in node.args), default=0)
        ready[node] = max((ready[each] for each in node.args), default=0 if is_read else 1)
        if is_read or (uses[node] > 1 and not is_cheap) or depth[node] > DEEPEST:
            steps.setdefault(ready[node], []).append(node)
            depth[node], ready[node] = 0, ready[node] + 1
    return [steps[each] for each in sorted(steps)] if len(steps) > 1 or long else []


def _is_fill(node: Node) -> bool:
    return node.op == "where" and node.args[0].op == "isnan" and node.args[0].args[0] is node.args[2]


def _grouped(keys: list[Any], label: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    return {each: list(some) for each, some in groupby(sorted(keys, key=label), label)}


def _array(values: Any) -> Sql:
    return exp.cast(exp.Array(expressions=[_literal(float(each)) for each in values]), "DOUBLE[]", copy=False)


def _element(values: Any, place: Sql) -> Sql:
    index = exp.Add(this=place, expression=_literal(1))
    return exp.Bracket(this=exp.Paren(this=_array(values)), expressions=[index], offset=1)


def _call(name: str, *args: Sql) -> Sql:
    return exp.Anonymous(this=name, expressions=list(args))


def _quoted(name: str) -> Sql:
    return exp.Identifier(this=name, quoted=True)


def _literal(value: Any) -> Sql:
    """A float has an exponent, or DuckDB would take it for a decimal, whose products overflow."""
    if not isinstance(value, float):
        return exp.convert(value)
    if np.isnan(value):
        return exp.Null()
    text = repr(abs(float(value)))
    number = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Neg(this=number) if value < 0 else number


def _bracketed(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def _binary(kind: Any, left: Sql, right: Sql) -> Sql:
    options = {"typed": True} if kind is exp.Div else {}
    return kind(this=_bracketed(left), expression=_bracketed(right), **options)


def _case(subject: Sql, cases: list[tuple[Sql, Sql]], default: Sql) -> Sql:
    ifs = [exp.If(this=key, true=value) for key, value in cases]
    return exp.Case(this=subject and _bracketed(subject), ifs=ifs, default=default) if ifs else default


def _sum(terms: list[Sql]) -> Sql:
    if len(terms) > LONGEST_SUM:
        return _sum(
            [exp.Paren(this=_sum(terms[at : at + LONGEST_SUM])) for at in range(0, len(terms), LONGEST_SUM)]
        )
    return reduce(lambda total, term: exp.Add(this=total, expression=term), terms)
