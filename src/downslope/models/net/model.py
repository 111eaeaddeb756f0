"""A fitted ensemble of nets."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.point import Layout
from downslope.errors import InputError
from downslope.models.export.graph import Node, Number
from downslope.models.jit import thresholds
from downslope.models.losses import Loss
from downslope.models.model import Arrays, Model
from downslope.models.net.architecture import Architecture
from downslope.models.net.predict import Predictor
from downslope.models.net.scaling.dates import DateInput, Dates, with_calendar
from downslope.models.net.scaling.inputs import Scaler
from downslope.models.net.scaling.target import TargetScale
from downslope.models.net.tracing import trace_calendar, trace_members
from downslope.tables.block import Block
from downslope.tables.calendar import CYCLES
from downslope.tables.encoding import Encoding

# The key of each of the scaler's arrays in the model file, which calls a bin a ramp, as the user docs do.
_SCALER_KEYS = {field.name: f"scaler.{field.name.replace('bin', 'ramp')}" for field in fields(Scaler)}

HELD_OUT_BY = "member"  # In a sample's extras.


@dataclass(eq=False, kw_only=True)
class NetModel(Model):
    """The weights are `run.point.params`. The raw prediction is the mean of the members'."""

    kind = "net"

    architecture: Architecture
    scaler: Scaler
    target_scale: TargetScale
    dates: Dates = ()
    compile_from: int = thresholds.NET_PREDICTION.command

    def at(self, flat_params: np.ndarray) -> Self:
        """The same model with other weights, such as those of a point in `run.history.points`."""
        params: Any = np.asarray(flat_params, np.float32)
        if params.shape != self.run.point.params.shape:
            raise InputError(
                f"This net has {self.run.point.params.size:,} weights, not shape {params.shape}."
            )
        return replace(self, run=replace(self.run, point=replace(self.run.point, params=params)))

    def raw(self, block: Block) -> np.ndarray:
        return self.raw_of_inputs(with_calendar(block, self.dates))

    def raw_of_inputs(self, block: Block) -> np.ndarray:
        """`raw` for rows that have their calendar already."""
        work = len(block) * self.architecture.members * self.architecture.dense_size
        outputs = self._predictor.summed_outputs(block, work >= self.compile_from, self.options.get("n_jobs"))
        centre, scale = self.target_scale.centre, self.target_scale.scale
        outputs *= scale / self.architecture.members
        outputs += centre if block.offset is None else centre + block.offset
        return outputs.clip(-700.0, 700.0) if self.loss.link.multiplies else outputs

    def trace(self, numbers: list[Number], places: list[Node]) -> list[Node]:
        numbers, trend = trace_calendar(numbers, self.dates)
        outputs = trace_members(self._predictor, numbers, places)
        raw: Any = outputs * (self.target_scale.scale / self.architecture.members) + self.target_scale.centre
        raw = raw + Node("stack", (trend,)) if self.dates else raw
        raw = np.minimum(np.maximum(raw, -700.0), 700.0) if self.loss.link.multiplies else raw
        return [Node("take", (raw,), output) for output in range(self.loss.outputs)]

    def shifts(self, block: Block) -> dict[str, np.ndarray]:
        """What is lost when a number is put at its mean, or a level is replaced by its category's mean."""
        if self.ranges is None or not isinstance(block.numbers, np.ndarray):
            raise InputError("A net gives reasons only for dense rows. If these are, fit the net again.")
        encoding, raw, shifts = self.encoding, self.raw(block), {}
        for at, position in enumerate(encoding.number_positions):
            numbers = block.numbers.astype(float)
            numbers[:, at] = self.ranges.stats[2, at]
            shifts[encoding.names[position]] = raw - self.raw(replace(block, numbers=numbers))
        for at, position in enumerate(encoding.levels):
            codes = block.codes.copy()
            codes[:, at] = encoding.slot_starts[at + 1] - 1
            shifts[encoding.names[position]] = raw - self.raw(replace(block, codes=codes))
        return shifts

    def trial_predictions(self, sample: Block) -> tuple[np.ndarray, float]:
        """Each row is predicted by the member that did not learn from it, if `HELD_OUT_BY` names one.

        One member errs a little more than all together, and these rows chose the epoch, which offsets that.
        """
        if HELD_OUT_BY not in sample.extras:
            return self.raw(sample), 1.0
        raw, single = np.empty((1, len(sample))), replace(self.architecture, members=1)
        for member, params in enumerate(self.run.point.params.reshape(self.architecture.members, -1)):
            run = replace(self.run, point=replace(self.run.point, params=params))
            rows = np.flatnonzero(sample.extras[HELD_OUT_BY] == member)
            raw[:, rows] = replace(self, architecture=single, run=run).raw(sample[rows])
        return raw, 1.0

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        saved = {
            "architecture": asdict(self.architecture),
            "units": asdict(self.target_scale),
            "dates": list(map(asdict, self.dates)),
        }
        return saved, {key: getattr(self.scaler, name) for name, key in _SCALER_KEYS.items()}

    @classmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        shape = saved["architecture"]
        architecture = Architecture(**shape | {"widths": tuple(shape["widths"])})
        scaler = Scaler(**{name: arrays[key] for name, key in _SCALER_KEYS.items()})
        _check_bounds(architecture, scaler)
        dates = tuple(
            DateInput(**date | {"cycles": tuple(date["cycles"])}) for date in saved.get("dates", ())
        )
        if any(
            encoding.number_positions[date.column] not in encoding.dates or set(date.cycles) - set(CYCLES)
            for date in dates
        ):
            raise ValueError("The dates do not suit the columns.")
        target_scale = TargetScale(**saved["units"])
        own = {"architecture": architecture, "scaler": scaler, "target_scale": target_scale, "dates": dates}
        return own, architecture

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.architecture, self.scaler, self.encoding, self.run.point.params)


def _check_bounds(architecture: Architecture, scaler: Scaler) -> None:
    """The kernel checks no index, so a file must not lead it outside the weights."""
    starts, slots = scaler.bin_starts, np.concatenate([scaler.level_slots, scaler.sparse_slots])
    if (
        (scaler.inputs, scaler.slots) != (architecture.widths[0], architecture.slots)
        or (len(scaler.bins), starts[0], starts[-1]) != (4, 0, scaler.bins.shape[1])
        or len(starts) > scaler.numbers + 1
        or min(np.diff(starts).min(initial=0), slots.min(initial=0), min(architecture.widths) - 1) < 0
    ):
        raise ValueError("The scaler does not suit the architecture.")
