"""Automatic differentiation by autograd, JAX or torch. JAX and torch are used only if `start` is theirs."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from downslope.descent.point import Vector
from downslope.functions.autodiff.errors import Unused


@dataclass(frozen=True)
class Library:
    """Whose arrays the function takes, of which type and on which device. As text, so that it pickles."""

    name: str
    dtype: str
    device: str = ""

    def doubled(self) -> "Library":
        return replace(self, dtype="float64")

    def precision(self) -> AbstractContextManager[Any]:
        """JAX rounds everything to 32 bits unless told otherwise. This is local to the thread."""
        if self.name == "jax" and self.dtype == "float64":
            return import_module("jax").enable_x64(True)
        return nullcontext()

    def array(self, flat: Vector) -> Any:
        module = import_module(self.name)
        if self.name == "torch":
            return module.tensor(flat, dtype=getattr(module, self.dtype), device=self.device)
        with self.precision():
            return module.numpy.array(flat, dtype=self.dtype)


def library_of(value: Any) -> Library | None:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(value, torch.Tensor):
        dtype = value.dtype if value.is_floating_point() else torch.get_default_dtype()
        return Library("torch", str(dtype).removeprefix("torch."), str(value.device))
    if jax and isinstance(value, jax.Array):
        return Library("jax", str(value.dtype) if "float" in str(value.dtype) else "float32")
    return None


def to_numpy(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.resolve_conj() if value.is_complex() else value.double()
    return np.asarray(value)


def differentiate(
    total: Callable[[Any], Any], flat: Vector, library: Library | None, at_any_cost: bool, converts: bool
) -> tuple[float, Vector]:
    """The value and the slope of `total`, a function of the library's flat array."""
    if library is None:
        from downslope.functions.autodiff.tracing import trace

        value, slope = trace(total, flat, at_any_cost, converts)
    elif library.name == "torch":
        torch, params = import_module("torch"), library.array(flat).requires_grad_()
        with torch.enable_grad():
            value = total(params)
            slope = torch.autograd.grad(value, params, allow_unused=True)[0] if value.requires_grad else None
        if slope is None:
            raise Unused("the loss is not computed from its parameters by torch's operations")
    else:
        with library.precision():
            value, slope = import_module("jax").value_and_grad(lambda params: total(params).sum())(
                library.array(flat)
            )
    return float(to_numpy(value).item()), to_numpy(slope).astype(float, copy=False)
