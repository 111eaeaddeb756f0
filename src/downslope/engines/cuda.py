"""Rows on a GPU. The work is array code, as for a small table on NumPy."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import numpy as np

from downslope.engines.engine import Result, weighted_rows
from downslope.errors import InputError
from downslope.tables.block import Block
from downslope.tables.devices import is_on_gpu, to_host


def array_module(device: str) -> Any:
    """NumPy for "cpu" and CuPy for "cuda"."""
    if device == "cpu":
        return np
    try:
        cupy = sys.modules.get("cupy") or import_module("cupy")
        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "device='cuda' needs an NVIDIA GPU, its driver, and CuPy. Install CuPy with the cuda extra "
            f"(pip install '.[cuda]' in downslope's folder), or leave device out. The cause: {error}"
        ) from None
    return cupy


@dataclass(frozen=True)
class CudaEngine:
    """One block, since the card works on all its rows at once."""

    block: Block

    @classmethod
    def upload(cls, table: Block) -> Self:
        if table.slots or table.dense is not table.numbers:
            raise InputError(
                "On a GPU the linear models take only dense numbers, but X is sparse or has categories. "
                "Leave device out: such tables need few operations for each row, so the CPU suits them."
            )
        return cls(weighted_rows(table).moved(array_module("cuda").asarray))

    @property
    def rows(self) -> int:
        return len(self.block)

    @property
    def cells(self) -> int:
        return self.block.cells

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        result: Any = work(self.block)
        if type(result) is tuple and any(map(is_on_gpu, result)):
            result = tuple(map(to_host, result))
        return [result]
