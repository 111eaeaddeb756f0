"""Telling arrays on a GPU from those in main memory, without importing CuPy or torch."""

import sys
from importlib import import_module
from typing import Any

import numpy as np


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    kind = type(array)
    return array.is_cuda if hasattr(kind, "is_cuda") else hasattr(kind, "__cuda_array_interface__")


def module_of(array: Any) -> Any:
    """CuPy for one of its arrays, and otherwise NumPy."""
    return sys.modules["cupy"] if is_on_gpu(array) else np


def beside(array: Any, other: Any) -> Any:
    """`array` on the device that `other` is on."""
    return array if isinstance(other, np.ndarray) else module_of(other).asarray(array)


def as_cupy(array: Any) -> Any:
    """A CUDA tensor, or any other array on a GPU, as CuPy's, with no copy."""
    return import_module("cupy").asarray(array.detach() if hasattr(array, "detach") else array)


def to_host(array: Any) -> Any:
    """A CuPy array or CUDA tensor as a NumPy array; anything else as it is."""
    if not is_on_gpu(array):
        return array
    return array.detach().cpu().numpy() if hasattr(array, "detach") else array.get()
