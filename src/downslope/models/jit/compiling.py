"""Compiling a plain function with Numba, which is imported only then, and keeping the result on disk."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from downslope.descent.first_order import rules
from downslope.models.jit import elementary

# Every flag of fastmath but those that assume there is no NaN or infinity, or allow rougher functions.
FAST_MATH = {"nsz", "arcp", "contract", "reassoc"}

# Called before each wait for the compiler. The command line says here what it is waiting for.
before_compiling: list[Callable[[], None]] = []

_lock = threading.Lock()
_kernels: dict[tuple[Any, ...], Any] = {}


def compiled(function: Any, *callees: Any) -> Any:
    """`function` as a kernel that releases the GIL. `callees` are the plain functions that it may call.

    It may be a closure over module-level callees, such as a loss. Numba's cache notices neither which
    callees those are nor a change to their files, so both go into the name that it is stored under.

    A kernel fills arrays that its caller made, and returns only numbers. To hand an array back Numba runs
    Python code, where a waiting Ctrl-C is raised unchecked and comes out as a SystemError or a crash.
    """
    key = (function.__code__, *callees)
    if key not in _kernels:
        with _lock:
            if key not in _kernels:
                _kernels[key] = _compile(function, callees)
    return _kernels[key]


@cache
def address_of(function: Any, signature: Any) -> int:
    """Compile `function` by itself, and give the address of its machine code.

    A large kernel that takes this address as an argument is compiled once, whichever function it calls.
    The address holds only in this process, so it must not be stored or pickled.
    """
    kernel = compiled(function)
    kernel.compile(signature)
    result = kernel.get_compile_result(signature)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def load_compiler() -> None:
    """Do now the slow part of loading the first kernel, for a caller that has a core to spare."""
    _numba().core.registry.cpu_target.target_context.refresh()


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile once more for arrays that differ only in being writable."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def _compile(function: Any, callees: tuple[Any, ...]) -> Any:
    from downslope.models.jit.kernel_cache import KernelCache

    numba = _numba()
    digest = hashlib.sha256()
    for shared in ("elementary.py", "simd.py", "vector_ir.py"):
        digest.update(Path(__file__).with_name(shared).read_bytes())
    for callee in callees:
        _allow_calls(callee, callee)
        digest.update(callee.__qualname__.encode() + Path(callee.__code__.co_filename).read_bytes())
    renamed = FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:12]}"
    renamed.is_announced = True  # type: ignore[attr-defined]
    kernel = numba.njit(nogil=True, fastmath=FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)(renamed)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        kernel._cache = KernelCache(renamed)
    kernel.compile = partial(_on_own_thread, kernel.compile)
    return kernel


def _on_own_thread(work: Callable[[Any], Any], signature: Any) -> Any:
    """Compile where no signal arrives: LLVM calls back into Python, where Ctrl-C would spoil its work."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1, thread_name_prefix="downslope-compiler")
    result = pool.submit(work, signature)
    pool.shutdown(wait=False)
    return result.result()


@cache
def _allow_calls(function: Any, body: Any) -> None:
    """Let kernels call the plain `function`, by inlining `body` in its place."""
    from numba.extending import overload

    options: Any = {"fastmath": FAST_MATH, "error_model": "numpy", "forceinline": True}
    overload(function, jit_options=options, strict=False)(lambda *_: body)


@cache
def _numba() -> Any:
    import numba
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, started: Any) -> None:
            if hasattr(started.data["dispatcher"].py_func, "is_announced"):
                for announce in before_compiling:
                    announce()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
    for function, body in elementary.COMPILED_AS.items():
        _allow_calls(function, body)
    for part in (rules.adam_warmed, rules.adam_step):  # So that `adam` can be a callee like any other rule.
        _allow_calls(part, part)
    return numba
