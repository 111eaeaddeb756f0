import itertools
import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from downslope.cli import main
from downslope.cli.data import rows
from downslope.engines import disk
from downslope.models.jit import thresholds
from downslope.tables.files import reading
from downslope.tables.lazy import streaming


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def table(self):
        return pl.read_csv(self.out.encode(), infer_schema_length=None)

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.json["findings"]]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        thresholds, "LONG_FIT", thresholds.LONG_FIT._replace(command=thresholds.DENSE_FIT.command)
    )

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as end:
            main([str(each) for each in arguments])
        result = Result(end.value.code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def save(tmp_path):
    """Write text, or columns as CSV, to a new file."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"table{next(numbers)}.csv"
        path.write_text(content if isinstance(content, str) else pl.DataFrame(content).write_csv(), "utf-8")
        return path

    return save


@pytest.fixture
def policies(r):
    """A table with a target of each kind."""
    size = 300
    age, area, years = (
        r.uniform(20, 70, size),
        r.choice(["north", "south", "west"], size),
        r.uniform(0.2, 2, size),
    )
    signal = (age - 45) / 20 + (area == "south")
    return pl.DataFrame(
        {
            "age": age,
            "area": area,
            "years": years,
            "w": r.integers(1, 4, size),
            "cost": 100 + 30 * signal + r.normal(0, 10, size),
            "claims": r.poisson(years * np.exp(0.5 * signal)),
            "left": np.where(signal + r.logistic(size=size) > 0, "yes", "no"),
            "band": np.array(["low", "mid", "top"])[np.digitize(signal + r.normal(size=size), [-0.5, 1])],
        }
    )


@pytest.fixture
def stream(monkeypatch):
    """Call it to have every file treated as larger than memory, and read in small chunks."""

    def stream():
        monkeypatch.setattr(reading, "most_bytes_in_memory", lambda: 0)
        monkeypatch.setattr(disk, "HELD_CELLS", 0)
        monkeypatch.setattr(streaming, "READ_CELLS", 1000)
        monkeypatch.setattr(rows, "CHUNK_CELLS", 500)

    return stream
