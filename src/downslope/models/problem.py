"""The arguments of `fit`, checked and encoded once. Everything past this point trusts them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from downslope.descent.run import Finding
from downslope.engines.dispatch import locate
from downslope.engines.engine import Engine, Source
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError, counting_from
from downslope.models.encoder import Encoder, read_offset
from downslope.models.intervals.noise import keep_rows
from downslope.models.losses import Loss, log_loss
from downslope.tables.block import Block, join_blocks
from downslope.tables.cells import are_alike, column_cells
from downslope.tables.devices import is_on_gpu
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import Inputs, read_inputs
from downslope.tables.parts import Part
from downslope.tables.schema_inference import TableProfile
from downslope.tables.sentinels import describe, sentinel_columns
from downslope.tables.sparse import SparseRows
from downslope.tables.targets import (
    class_factors,
    class_weights,
    read_classes,
    read_extras,
    read_numbers,
    read_weights,
    weigh_classes,
)
from downslope.words import option

GROUPS = "groups"  # The extra whose rows are held out together.
ROW_MAJOR_CELLS = 500_000  # From here on, quicker passes pay for turning a table's columns into rows.
NAMED_SENTINELS = 3  # Columns. Each costs a look at all its rows.


@dataclass(frozen=True)
class OutOfCoreTable:
    """Rows on disk or on a cluster, which `encoder` turns into blocks. `rows` counts those with weight."""

    source: Source
    encoder: Encoder
    rows: int
    cells: int
    has_offset: bool
    has_groups: bool = False


@dataclass(frozen=True)
class Problem:
    """Rows to fit. `totals` is `Loss.totals` over all of them, with the class weights in the rows' weights.

    Rows of weight 0 are still in `table`, and may hold anything finite. Infinite cells have not been looked
    for, since a model can do that in its own first pass (see `refuse_infinite`).
    """

    table: Block | OutOfCoreTable
    encoding: Encoding
    loss: Loss
    classes: np.ndarray | None
    totals: np.ndarray
    findings: list[Finding]
    class_factors: np.ndarray | None = None
    raw_sample: Block | None = None  # With a formula, some rows of the raw columns.

    @property
    def block(self) -> Block:
        """All the rows at once, for the methods that cannot work a block at a time."""
        if isinstance(self.table, OutOfCoreTable):
            raise InputError(
                "These options need the whole table in memory, but it is on disk or on a cluster. "
                f"Leave {option('batch_size')} out: the default method needs only a few passes. "
                "Or collect the table."
            )
        return self.table

    @property
    def has_offset(self) -> bool:
        return (
            self.table.has_offset if isinstance(self.table, OutOfCoreTable) else self.table.offset is not None
        )

    @property
    def has_groups(self) -> bool:
        table = self.table
        return table.has_groups if isinstance(table, OutOfCoreTable) else GROUPS in table.extras

    def with_classes_swapped(self) -> "Problem":
        """Of two classes the second is modelled, so this models the other one."""
        table, classes = self.table, np.asarray(self.classes)[::-1].copy()
        factors = None if self.class_factors is None else self.class_factors[::-1]
        if isinstance(table, OutOfCoreTable):
            table = replace(table, encoder=replace(table.encoder, classes=classes, factors=factors))
        else:
            table = replace(table, target=1 - table.target)
        return replace(self, table=table, classes=classes, totals=self.totals[::-1], class_factors=factors)

    def engine(self, threads: Threads, device: str = "cpu") -> Engine:
        table = self.table
        if isinstance(table, OutOfCoreTable):
            if device != "cpu":
                raise InputError(
                    f"A table on disk or on a cluster is fitted on the CPU. Leave {option('device')} out."
                )
            return table.source.engine(table.encoder, threads, table.rows, table.cells)
        if device == "cuda" or is_on_gpu(table.numbers):
            from downslope.engines.cuda import CudaEngine

            return CudaEngine.upload(table)
        return MemoryEngine.split(table, threads, self.loss.outputs)

    def settings(self, rows: int) -> dict[str, Any]:
        """What a run records of the problem. `rows` counts those with weight."""
        factors = {} if self.class_factors is None else {"class_factors": self.class_factors.tolist()}
        return {"loss": self.loss.name, "rows": rows, "weight": self.loss.total_weight(self.totals)} | factors

    def noise_rows(self, engine: Engine) -> Block | None:
        """The rows that a regressor keeps for its intervals. Out of core, they are drawn from `engine`."""
        if self.classes is not None:
            return None
        table = self.table
        return keep_rows(table if isinstance(table, Block) else join_blocks(list(engine.map(keep_rows))))

    def refuse_infinite(self, threads: Threads) -> None:
        if isinstance(self.table, OutOfCoreTable):
            list(self.table.source.map_parts(self.table.encoder.refuse_infinite, threads))
        else:
            self.encoding.refuse_infinite(self.table)


def pose(
    whole: Part,
    loss: Loss | None,
    categories: Any = None,
    class_weight: Any = None,
    n_jobs: int | None = None,
    may_stay_on_gpu: bool = False,
    columns: Sequence[str] | None = None,
) -> Problem:
    """Check and encode the arguments of `fit`, with all of X or only some `columns`.

    `loss` is None when the target holds classes.
    """
    part = locate(whole, categories is not None)
    if not isinstance(part, Part):
        with Threads(n_jobs) as threads:
            profile = partial(_profile_part, loss, categories, columns)
            profiles = part.map_parts(profile, threads, text_only=True)
            return _pose_parts(part, profiles, loss, class_weight, whole)
    inputs = read_rows(part.X, may_stay_on_gpu).select(columns)
    weight, classes, factors = read_weights(part.weight, inputs.rows), None, None
    keeps_target_on_gpu = is_on_gpu(inputs.matrix) and weight is None and class_weight is None
    if loss is None:
        classes, target = read_classes(part.y, inputs.rows, weight, keeps_target_on_gpu)
        loss = log_loss(len(classes))
        if class_weight is not None:
            factors = class_factors(class_weight, classes, loss.totals(target, weight))
            weight = weigh_classes(factors, target, weight)
    else:
        target = read_numbers("The target", part.y, inputs.rows, keeps_target_on_gpu)
        loss.check_target(target, weight)
    if inputs.columns:
        with Threads(n_jobs) as threads:
            inputs.read_ahead(threads.map)
    encoding, findings = TableProfile.take(inputs, categories, weight).encoding()
    order = "C" if inputs.rows * len(inputs.names) >= ROW_MAJOR_CELLS and columns is None else "F"
    offset = read_offset(part.offset, inputs.rows, loss)
    rows = encoding.encode(inputs, on_unseen=None, order=order)
    findings += _target_among_columns(part, inputs)
    totals = loss.totals(target, weight)
    loss.check_totals(totals)
    extras = read_extras(part.extras, inputs.rows)
    block = Block(rows.numbers, rows.codes, rows.slots, target, weight, offset, extras=extras)
    findings += _sentinels(block, encoding, is_amount=classes is None)
    return Problem(block, encoding, loss, classes, totals, findings + class_weight_findings(factors), factors)


def class_weight_findings(factors: np.ndarray | None) -> list[Finding]:
    if factors is None or np.ptp(factors) == 0:
        return []
    message = (
        "The classes were weighted, so the probabilities are no longer their real rates: those of the "
        f"classes with more weight are too high. For real rates, leave {option('class_weight')} out."
    )
    return [Finding("class_weight", message)]


def read_rows(X: Any, may_stay_on_gpu: bool = False) -> Inputs:
    """Inputs that have rows and columns."""
    inputs = read_inputs(X, may_stay_on_gpu)
    if not inputs.names:
        raise InputError(
            f"X has no columns: 0 feature(s) (shape=({inputs.rows}, 0)) while a minimum of 1 is required."
        )
    if not inputs.rows:
        raise InputError("X has no rows, so there is nothing to fit.")
    return inputs


def _target_among_columns(part: Part, inputs: Inputs) -> list[Finding]:
    """Warn of leakage: y is a named series, and X still has that column."""
    name = getattr(part.y, "name", None)
    if not (isinstance(name, str) and inputs.named and name in inputs.names and len(inputs.names) > 1):
        return []
    if not are_alike(inputs.cells(inputs.names.index(name)), column_cells(part.y)):
        return []
    message = (
        f"The target {name!r} is also a column of X, so the model only copies it. "
        f"Call fit(X, {name!r}), which leaves that column out."
    )
    return [Finding("target_in_columns", message, fault=True)]


def _sentinels(block: Block, encoding: Encoding, is_amount: bool) -> list[Finding]:
    """Warn of codes such as -999. Dates are not searched, nor is the target unless it `is_amount`."""
    messages = []
    for _, found in sentinel_columns(block.target[:, None], block.weight) if is_amount else ():
        messages.append(f"{describe('The target', found)} If it is one, leave out those rows.")
    if not isinstance(block.numbers, SparseRows):
        columns = sentinel_columns(block.numbers, block.weight)
        amounts = (each for each in columns if encoding.number_positions[each[0]] not in encoding.dates)
        for at, found in islice(amounts, NAMED_SENTINELS):
            problem = describe(f"Column {encoding.number_name(at)!r}", found)
            messages.append(f"{problem} It was fitted as a number. If it is a code, replace it with NaN.")
    return [Finding("sentinel", message, fault=True) for message in messages]


def _profile_part(
    loss: Loss | None, categories: Any, columns: Any, part: Part
) -> tuple[TableProfile, int, Any]:
    """A part's profile, its number of cells, and its `Loss.totals` (for classes, the weight of each)."""
    inputs = read_rows(part.X).select(columns)
    with counting_from(part.first_row):
        weight = read_weights(part.weight, inputs.rows, may_be_all_zero=True)
        if loss is None:
            totals: Any = class_weights(part.y, inputs.rows, weight)
        else:
            target = read_numbers("The target", part.y, inputs.rows)
            loss.check_target(target, weight)
            totals = loss.totals(target, weight)
    profile = TableProfile.take(inputs, categories, weight)
    stored = len(inputs.names) if inputs.matrix is None else inputs.matrix.size / inputs.rows
    return profile, int(profile.rows * (1 + stored)), totals


def _pose_parts(
    source: Source,
    profiles: Iterable[tuple[TableProfile, int, Any]],
    loss: Loss | None,
    class_weight: Any,
    whole: Part,
) -> Problem:
    """`pose` for an out-of-core table, from one pass of `_profile_part`."""
    profile, cells, each_totals = None, 0, []
    for one, more, part_totals in profiles:
        profile, cells = profile.merge(one) if profile else one, cells + more
        each_totals.append(part_totals)
    if profile is None or not profile.rows:
        raise InputError("X has no rows with a weight above zero, so there is nothing to fit.")
    classes = factors = None
    if loss is None:
        labels = [label for weights in each_totals for label in weights]
        weight = np.array([total for weights in each_totals for total in weights.values()])
        classes, positions = read_classes(
            np.array(labels, object if isinstance(labels[0], str) else None), len(labels)
        )
        loss = log_loss(len(classes))
        totals = loss.totals(positions, weight)
        if class_weight is not None:
            factors = class_factors(class_weight, classes, totals)
            totals = totals * factors
    else:
        totals = np.sum(each_totals, axis=0)
        loss.check_totals(totals)
    encoding, findings = profile.encoding()
    encoder = Encoder(encoding, loss, classes, factors, for_fit=True, on_unseen=None)
    table = OutOfCoreTable(
        source, encoder, profile.rows, cells, whole.offset is not None, GROUPS in whole.extras
    )
    return Problem(table, encoding, loss, classes, totals, findings + class_weight_findings(factors), factors)
