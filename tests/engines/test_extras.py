"""Extras, such as a group's label, reach each block beside their own rows, wherever the rows are."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from downslope import InputError
from downslope.engines import disk, memory
from downslope.engines.dispatch import for_each_row
from downslope.engines.threads import Threads
from downslope.errors import RowError
from downslope.models.encoder import Encoder
from downslope.models.linear.design.sampling import Sampler
from downslope.models.linear.fitting import fit_linear
from downslope.models.linear.options import LinearOptions
from downslope.models.losses import regression_loss
from downslope.models.problem import pose
from downslope.tables.block import join_blocks
from downslope.tables.lazy import streaming
from downslope.tables.parts import AlsoFeature, Part
from downslope.tables.targets import read_extras

ROWS, LOSS = 600, regression_loss("squared")


@pytest.fixture
def rows(r, monkeypatch):
    """Both extras follow from the target, so a row that lost its own would show."""
    monkeypatch.setattr(memory, "SPLIT_CELLS", 100)
    monkeypatch.setattr(disk, "HELD_CELLS", 100)
    monkeypatch.setattr(disk, "PART_CELLS", 400)
    monkeypatch.setattr(streaming, "READ_CELLS", 2000)
    y = r.permutation(ROWS)
    labels = {"id": 2**60 + y, "firm": [f"f{each % 7}" for each in y]}
    return pl.DataFrame({"x": r.normal(size=ROWS), "y": y, "w": y % 3, **labels})


@pytest.fixture(params=["memory", "disk", "disk, shuffled", "dask", "dask, shuffled", "cluster"])
def placed(request, rows):
    place, _, is_shuffled = request.param.partition(", ")
    if place in ("memory", "disk"):
        return rows if place == "memory" else rows.lazy().unique() if is_shuffled else rows.lazy()
    frame = pytest.importorskip("dask.dataframe").from_pandas(rows.to_pandas(), npartitions=3)
    if place == "cluster":
        request.getfixturevalue("client")
    return frame.shuffle("firm") if is_shuffled else frame


def blocks_of(whole):
    problem = pose(whole, LOSS)
    with Threads(2) as threads:
        return problem, list(problem.engine(threads).map(replace))


def check_paired(block):
    y = block.target.astype(np.int64)
    firms = read_extras({"firm": [f"f{each % 7}" for each in y]}, len(y))["firm"]
    assert_array_equal(block.extras["group"], 2**60 + y)
    assert_array_equal(block.extras["cluster"], firms)


@pytest.mark.parametrize("by_name", [True, False])
def test_every_engine_keeps_them_with_their_rows(placed, by_name):
    if by_name:
        whole = Part(placed, "y", "w", extras={"group": "id", "cluster": AlsoFeature("firm")})
    else:
        column = placed.select if isinstance(placed, pl.LazyFrame) else placed.__getitem__
        extras = {"group": column("id"), "cluster": column("firm")}
        whole = Part(column(["x", "firm"]), column("y"), column("w"), extras=extras)
    problem, blocks = blocks_of(whole)
    assert problem.encoding.names == ["x", "firm"]
    assert (len(blocks) > 1, sum(map(len, blocks))) == (True, ROWS * 2 // 3)
    for block in blocks:
        check_paired(block)
    assert len(np.unique(join_blocks(blocks).extras["cluster"])) == 7


@pytest.mark.parametrize("placed", ["memory", "disk", "dask"], indirect=True)
def test_arrays_go_by_position_and_errors_name_the_row(placed, rows):
    extras = {"group": rows["id"].to_numpy(), "cluster": rows["firm"].to_list(), "unused": None}
    check_paired(join_blocks(blocks_of(Part(placed, "y", extras=extras))[1]))
    with pytest.raises(InputError, match="group must"):
        blocks_of(Part(placed, "y", extras={"group": np.arange(5)}))
    with pytest.raises(InputError, match=r"group names 'frim'.*Did you mean 'firm'"):
        blocks_of(Part(placed, "y", extras={"group": "frim"}))
    extras["cluster"][555] = None
    with pytest.raises(RowError, match=r"cluster is missing in .*first in row 555") as caught:
        blocks_of(Part(placed, "y", extras=extras))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.row, str(copy)) == (555, str(caught.value))


@pytest.mark.parametrize("placed", ["memory", "disk", "dask"], indirect=True)
def test_work_on_each_row_sees_them(placed, rows):
    encode = Encoder(pose(Part(rows["x", "y"], "y"), LOSS).encoding, LOSS, None)

    def work(part):
        return encode(part).extras.get("group")

    found = for_each_row(work, Part(placed, extras={"group": "id"}), lambda: np.empty(0, np.int64))
    assert_array_equal(np.asarray(found), rows["id"])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_block_keeps_them_through_all_its_changes(rows, r, form):
    extras = {"group": rows["id"], "cluster": rows["firm"]}
    block = pose(Part(form(rows[["x"]].to_numpy()), rows["y"].to_numpy(), extras=extras), LOSS).block
    sample = block[r.choice(ROWS, 50)]
    for changed in (block[7:90], sample, join_blocks([sample, *block.pieces(64)]), block.moved(lambda a: a)):
        check_paired(pickle.loads(pickle.dumps(changed)))


def test_a_label_has_one_key_however_it_is_stored():
    forms = [
        [7, -3, 7],
        [7.0, -3.0, 7.0],
        ["7", "-3", "7"],
        pl.Series(["7", "-3", "7"], dtype=pl.Categorical),
    ]
    for form in forms:
        assert_array_equal(read_extras({"g": form}, 3)["g"], [7, -3, 7])
    assert len(set(read_extras({"g": ["7", "07", "a", "A", "9" * 19, "9" * 30]}, 6)["g"])) == 6


def test_a_linear_fit_keeps_them_in_its_sample(r, monkeypatch):
    draw, samples = Sampler.draw, []
    monkeypatch.setattr(Sampler, "draw", lambda *given: samples.append(draw(*given)) or samples[-1])
    X, y = r.normal(size=(120_000, 30)), r.poisson(3, 120_000)
    options = LinearOptions(loss="poisson", compile_from=10**9)
    assert fit_linear(pose(Part(X, y, extras={"group": y}), options.regression_loss()), options).run.converged
    sample = join_blocks(samples)
    assert 0 < len(sample) < len(y)
    assert_array_equal(sample.extras["group"], sample.target)
