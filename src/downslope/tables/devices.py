"""Arrays on a GPU and in main memory. Telling them apart imports neither CuPy nor torch."""

import sys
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


def as_cupy(array: Any) -> Any:
    """A CUDA tensor, or any other array on a GPU, as CuPy's, with no copy."""
    return array_module("cuda").asarray(array.detach() if hasattr(array, "detach") else array)


def sums_to_host(result: Any) -> Any:
    """Bring the result of work on a block to main memory, if it is a plain tuple of sums."""
    return tuple(map(to_host, result)) if type(result) is tuple else result


def to_host(array: Any) -> Any:
    """An array on a GPU as a NumPy array; anything else as it is."""
    if not is_on_gpu(array):
        return array
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)
