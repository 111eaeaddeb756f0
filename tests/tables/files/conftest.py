import itertools
import json

import polars as pl
import pytest

from downslope.tables.files import Options, read


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or a frame (as Parquet) to a new file."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"table [{next(numbers)}]"
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load(save):
    """Read such content, `like` an earlier sheet if one is given."""

    def load(content, like=None, **options):
        spellings = like and json.loads(json.dumps(like.spellings))
        return read(save(content), Options(**options), spellings)

    return load


@pytest.fixture
def column(load):
    """Read cells as the column "x" of a table."""

    def column(cells, separator=",", **options):
        quoted = (cell.replace('"', '""') for cell in cells)
        rows = "".join(f'{at}{separator}"{cell}"\n' for at, cell in enumerate(quoted))
        return load(f"n{separator}x\n{rows}", **options)

    return column
