import errno
import threading
from pathlib import Path

import numba
import pytest

from downslope import LinearClassifier, LinearRegressor
from downslope.models.jit import compiling


def double(x):
    return 2 * x


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the kernel as a new process would get it, from a cache of the test's own."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def fresh():
        monkeypatch.setattr(compiling, "_kernels", {})
        return compiling.compiled(double)

    return fresh


DAMAGE = {
    "empty": lambda stored: b"",
    "cut short": lambda stored: stored[: len(stored) // 2],
    "changed inside": lambda stored: stored[:400] + bytes(400) + stored[800:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_written_anew(fresh, tmp_path, damage):
    fresh()(1)
    (file,) = (each for each in tmp_path.rglob("*") if each.is_file())
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    for hits in 0, 1:
        kernel = fresh()
        assert kernel(2) == 4
        assert kernel.stats.cache_hits.total() == hits


def test_each_signature_has_its_own_entry(fresh):
    for hits in 0, 2:
        kernel = fresh()
        assert (kernel(2), kernel(0.25)) == (4, 0.5)
        assert kernel.stats.cache_hits.total() == hits


def test_a_full_disk_costs_only_the_cache(fresh, tmp_path, monkeypatch):
    def full(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert fresh()(2) == 4
    assert not any(each.is_file() for each in tmp_path.rglob("*"))


def test_the_compiler_runs_where_no_signal_arrives(fresh, monkeypatch):
    threads = []
    monkeypatch.setattr(compiling, "before_compiling", [lambda: threads.append(threading.current_thread())])
    fresh()(1)
    assert len(threads) == 1
    assert threads[0] is not threading.main_thread()


def test_no_kernel_returns_an_array(r):
    """Handing one back runs Python code, in which Ctrl-C becomes a SystemError."""
    X = r.normal(size=(100_000, 20))
    y = X[:, 0] + r.normal(size=len(X))
    LinearRegressor().fit(X, y)
    LinearClassifier().fit(X, y > 0)
    results = [each.return_type for one in compiling._kernels.values() for each in one.nopython_signatures]
    assert results
    for result in results:
        parts = result.types if isinstance(result, numba.types.BaseTuple) else [result]
        assert all(each == numba.none or isinstance(each, numba.types.Number) for each in parts)
