"""The `cupy` fixture: CuPy where there is a GPU, and elsewhere a stand-in for it that is backed by NumPy.

Like CuPy, the stand-in refuses to mix its arrays with NumPy's or to become one unasked, which is the usual
way for array code to fail on a GPU. It has two cards, and refuses to work on an array of the one that is not
current. It says nothing of speed, or of functions that CuPy lacks.
"""

import sys
import threading
from contextlib import contextmanager
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin

_current = threading.local()  # As in CUDA, each thread has its own current card.


def _card():
    return getattr(_current, "card", 0)


@contextmanager
def _device(card):
    before, _current.card = _card(), card
    try:
        yield
    finally:
        _current.card = before


def _unwrap(value, strict=True):
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(each, strict) for each in value)
    if strict and isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if not isinstance(value, DeviceArray):
        return value
    if value.card != _card():
        raise ValueError(f"The array is on card {value.card}, but the current one is {_card()}.")
    return value.cells


def _wrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_wrap, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function, strict=True):
    def call(*arguments, **options):
        options = {name: _unwrap(value, strict) for name, value in options.items()}
        return _wrap(function(*_unwrap(arguments, strict), **options))

    return call


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, cells):
        self.cells, self.card = cells, _card()

    @property
    def __cuda_array_interface__(self):
        return {"data": (SimpleNamespace(array=self, device=self.card), False)}  # In place of an address.

    def get(self):
        return self.cells.copy()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _on_device(getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function, _, arguments, options):
        return _on_device(function)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.cells, name)
        return _on_device(found) if callable(found) else _wrap(found)

    def __getitem__(self, index):
        return _wrap(self.cells[_unwrap(index, strict=False)])

    def __setitem__(self, index, value):
        self.cells[_unwrap(index, strict=False)] = _unwrap(value)

    def __len__(self):
        return len(self.cells)

    def __iter__(self):
        return map(_wrap, self.cells)

    def __bool__(self):
        return bool(self.cells)

    def __float__(self):
        return float(self.cells)

    def __int__(self):
        return int(self.cells)


def _asarray(array, *arguments, **options):
    if hasattr(array, "__cuda_array_interface__"):
        array = array.__cuda_array_interface__["data"][0].array
    return _on_device(np.asarray, strict=False)(array, *arguments, **options)


class StandIn:
    __name__ = "cupy"
    ndarray = DeviceArray
    cuda = SimpleNamespace(
        Device=_device,
        runtime=SimpleNamespace(
            getDeviceCount=lambda: 2,
            getDevice=_card,
            pointerGetAttributes=lambda address: address,
        ),
    )
    asarray = staticmethod(_asarray)
    asnumpy = staticmethod(DeviceArray.get)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(np, name)
        return _on_device(found) if callable(found) and not isinstance(found, type | np.ufunc) else found


def _raw_kernel(function):
    """Runs a kernel as a grid of one thread, which then takes every job in turn."""
    import numba

    one_thread = ModuleType("jit")
    one_thread.grid, one_thread.gridsize = numba.njit(lambda _: 0), numba.njit(lambda _: 1)
    run = numba.njit(
        FunctionType(function.__code__, function.__globals__ | {"jit": one_thread}), boundscheck=True
    )
    return lambda blocks, threads, arguments: run(*_unwrap(arguments))


STAND_IN = StandIn()


@pytest.fixture
def cupy(monkeypatch):
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        monkeypatch.setitem(sys.modules, "cupy", STAND_IN)
        jit = SimpleNamespace(rawkernel=lambda mode: _raw_kernel)
        monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(jit=jit))
    return sys.modules["cupy"]
