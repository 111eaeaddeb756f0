"""Arrays on a GPU and in main memory. Telling them apart imports neither CuPy nor torch."""

import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.words import option


def array_module(device: str) -> Any:
    """NumPy for "cpu" and CuPy for "cuda"."""
    if device == "cpu":
        return np
    try:
        cupy = sys.modules.get("cupy") or import_module("cupy")
        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "A fit on a GPU needs an NVIDIA card, its driver, and CuPy. Install CuPy with the cuda extra "
            f"(pip install '.[cuda]' in downslope's folder); or leave {option('device')} out, "
            f"and keep X in main memory. The cause: {error}"
        ) from None
    return cupy


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if hasattr(type(array), "is_cuda"):
        return array.is_cuda
    # JAX's class has the interface wherever the array is. Asking the class first spares pandas a search.
    return hasattr(type(array), "__cuda_array_interface__") and hasattr(array, "__cuda_array_interface__")


def module_of(array: Any) -> Any:
    """CuPy for one of its arrays, and otherwise NumPy."""
    return sys.modules["cupy"] if is_on_gpu(array) else np


def beside(array: Any, other: Any) -> Any:
    """`array` on the device that `other` is on."""
    return array if isinstance(other, np.ndarray) else module_of(other).asarray(array)


def card_of(array: Any) -> int | None:
    """The number of the GPU that holds `array`, or None."""
    if not is_on_gpu(array):
        return None
    address = _detached(array).__cuda_array_interface__["data"][0]
    runtime = array_module("cuda").cuda.runtime
    return runtime.pointerGetAttributes(address).device if address else runtime.getDevice()  # 0 if empty.


def on_card_of(array: Any) -> AbstractContextManager[Any]:
    """Make the GPU of `array` the current one. CuPy works on that, and would copy the array to it."""
    return nullcontext() if (card := card_of(array)) is None else array_module("cuda").cuda.Device(card)


def as_cupy(array: Any) -> Any:
    """A CUDA tensor, or any other array on a GPU, as CuPy's. There is no copy if its card is the current."""
    return array_module("cuda").asarray(_detached(array))


def as_cupy_floats(array: Any) -> Any:
    """The same in float32 or float64: the smaller, if it holds every value of the array's type exactly."""
    array = as_cupy(array)
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def _detached(array: Any) -> Any:
    return array.detach() if hasattr(array, "detach") else array


def sums_to_host(result: Any) -> Any:
    """Bring the result of work on a block to main memory, if it is a plain tuple of sums."""
    return tuple(map(to_host, result)) if type(result) is tuple else result


def to_host(array: Any) -> Any:
    """An array on a GPU as a NumPy array; anything else as it is."""
    if not is_on_gpu(array):
        return array
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return array.get()
    with suppress(TypeError):  # JAX and Numba need no CuPy for it, but cuDF refuses to be asked so.
        if hasattr(array, "__array__"):
            return np.asarray(array)
    with on_card_of(array):
        return as_cupy(array).get()
