"""A fitted ensemble of nets."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope.descent.point import Layout
from downslope.errors import InputError
from downslope.models.losses import Loss
from downslope.models.model import Arrays, Model
from downslope.models.net.architecture import Architecture
from downslope.models.net.predictor import Predictor
from downslope.models.net.scaling import Scaler
from downslope.models.net.units import Units
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding

# Weights times rows from which one prediction wins back the time that it takes to load the compiled kernel.
COMPILE_FROM = 50_000_000_000


@dataclass(eq=False, kw_only=True)
class NetModel(Model):
    """The weights are `run.point.params`. The raw prediction is the mean of the members'."""

    kind = "net"

    architecture: Architecture
    scaler: Scaler
    units: Units
    compile_from: int = COMPILE_FROM

    def at(self, flat_params: np.ndarray) -> Self:
        """The same model with other weights, such as those of a point in `run.history.points`."""
        params: Any = np.asarray(flat_params, np.float32)
        if params.shape != self.run.point.params.shape:
            raise InputError(
                f"This net has {self.run.point.params.size:,} weights, not shape {params.shape}."
            )
        return replace(self, run=replace(self.run, point=replace(self.run.point, params=params)))

    def raw(self, block: Block) -> np.ndarray:
        work = len(block) * self.architecture.members * self.architecture.dense_size
        outputs = self._predictor.summed_outputs(block, work >= self.compile_from, self.options.get("n_jobs"))
        outputs *= self.units.scale / self.architecture.members
        outputs += self.units.centre if block.offset is None else self.units.centre + block.offset
        return outputs.clip(-700.0, 700.0) if self.loss.link == "log" else outputs

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        saved = {"architecture": asdict(self.architecture), "units": asdict(self.units)}
        return saved, {f"scaler.{name}": array for name, array in self.scaler.arrays().items()}

    @classmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        shape, names = saved["architecture"], (field.name for field in fields(Scaler))
        architecture = Architecture(**shape | {"widths": tuple(shape["widths"])})
        scaler = Scaler(**{name: arrays[f"scaler.{name}"] for name in names})
        _check_bounds(architecture, scaler)
        own = {"architecture": architecture, "scaler": scaler, "units": Units(**saved["units"])}
        return own, architecture

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.architecture, self.scaler, self.encoding, self.run.point.params)


def _check_bounds(architecture: Architecture, scaler: Scaler) -> None:
    """The kernel checks no index, so a file must not lead it outside the weights."""
    starts, slots = scaler.ramp_starts, np.concatenate([scaler.level_slots, scaler.sparse_slots])
    if (
        (scaler.inputs, scaler.slots) != (architecture.widths[0], architecture.slots)
        or (len(scaler.ramps), starts[0], starts[-1]) != (4, 0, scaler.ramps.shape[1])
        or len(starts) > scaler.numbers + 1
        or min(np.diff(starts).min(initial=0), slots.min(initial=0), min(architecture.widths) - 1) < 0
    ):
        raise ValueError("The scaler does not suit the architecture.")
