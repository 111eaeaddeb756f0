from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--require-imports", action="store_true", help="fail a test that would skip for want of a package"
    )


def pytest_configure(config):
    if config.getoption("--require-imports"):
        pytest.importorskip = lambda name, **_: import_module(name)


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data in ../shared/data is not there")
    return SHARED_DATA


@pytest.fixture
def r():
    return np.random.default_rng(0)
