"""`fit --scheduler`, on clusters of this machine's own."""

import io
import sys

import numpy as np
import polars as pl
import pytest

from downslope.cli.fitting import holdout
from downslope.cli.fitting.job import Job
from downslope.tables.files.values import sentinels

distributed = pytest.importorskip("distributed")
cluster = pytest.importorskip("downslope.engines.cluster")


@pytest.fixture
def local_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp", silence_logs=50, **options) as made:
        yield made


@pytest.fixture
def folder(policies, tmp_path):
    """Files named for a column, with all that the reader must find out from every row."""
    row = pl.int_range(pl.len())
    table = policies.with_columns(
        area=pl.when(row % 50 == 49).then(pl.col("area").str.to_uppercase()).otherwise("area"),
        age=pl.when(row % 20 == 19).then(-999.0).otherwise("age"),
        fee=pl.format("${}", row % 7 + pl.when(row > 250).then(0.5).otherwise(0)),
        claims=pl.when(row % 100 > 0).then("claims"),
        firm=row % 40,
        year=2020 + row // 120,
    )
    table.write_parquet(tmp_path / "policies", partition_by="year")
    return "policies"


def assert_same(remote, local):
    for key in ("coefficients", "held_out", "baseline"):
        assert remote.json[key] == pytest.approx(local.json[key], 1e-5)
    assert remote.json["findings"] == local.json["findings"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--formula", "claims ~ age + area + fee + year", "--exposure", "years", "--cluster", "firm"),
        ("--formula", "log(cost) ~ age * area", "--weight", "w", "--holdout-by", "year"),
        ("--formula", "left ~ age + area", "--group", "firm"),
    ],
)
def test_workers_read_a_folder_and_give_the_local_result(run, folder, local_cluster, flags, monkeypatch):
    monkeypatch.setattr(sentinels, "_MOST_ROWS", 100)
    flags = "fit", folder, *flags, "--holdout", 0.2, "--json", "--summary"
    local = run(*flags, "local.csv")
    monkeypatch.delattr(cluster, "scatter_frame")
    assert_same(run(*flags, "remote.csv", "--scheduler", local_cluster.scheduler_address), local)
    errors = [pl.read_csv(f"{name}.csv")["std_error"].to_numpy() for name in ("remote", "local")]
    np.testing.assert_allclose(*errors, 1e-5)


def test_a_worker_that_is_closed_in_mid_fit(run, folder, local_cluster, monkeypatch):
    monkeypatch.setattr(holdout, "MOST_DEALT_ROWS", 0)
    flags = "fit", folder, "--formula", "left ~ age + area", "--json"
    local, fit = run(*flags), Job._fit

    def fit_with_one_worker_less(job, problem, *rest):
        scheduler = local_cluster.scheduler
        if len(scheduler.workers) == 2:  # Closed so, it hands its rows to no other.
            fullest = max(scheduler.workers.values(), key=lambda each: len(each.has_what))
            local_cluster.sync(local_cluster.workers[fullest.name].close)
        return fit(job, problem, *rest)

    monkeypatch.setattr(Job, "_fit", fit_with_one_worker_less)
    assert_same(run(*flags, "--scheduler", local_cluster.scheduler_address), local)
    assert len(local_cluster.scheduler.workers) == 1


def test_errors_name_the_file_and_row(run, policies, local_cluster):
    policies.with_columns(policies["cost"].clone().scatter(250, -1.0)).write_parquet("bad.parquet")
    flags = "fit", "bad.parquet", "--target", "cost", "--loss", "gamma"
    assert "row 251" in run(*flags, "--scheduler", local_cluster.scheduler_address, status=2).err


def test_workers_that_cannot_see_the_file_can_be_sent_its_rows(run, policies, local_cluster, monkeypatch):
    policies["age", "cost"].write_parquet("here.parquet")
    flags = "--target", "cost", "--holdout", 0.2, "--json"
    address = "--scheduler", local_cluster.scheduler_address
    ask = distributed.Client.run
    with monkeypatch.context() as patch:  # The workers are asked about a path that has no file.
        patch.setattr(
            distributed.Client, "run", lambda own, work, _, **rest: ask(own, work, ["gone"], **rest)
        )
        refusal = run("fit", "here.parquet", *flags, *address, status=2).err
    assert "does not see the file" in refusal
    assert "here.parquet" in refusal
    with open("here.parquet", "rb") as file:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file))
        assert_same(run("fit", "-", *flags, *address), run("fit", "here.parquet", *flags))
