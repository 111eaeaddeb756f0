import time

import joblib
import pytest

from downslope.engines.threads import Threads


@pytest.mark.parametrize("jobs", [1, 2, 5])
@pytest.mark.parametrize("way", ["map", "ahead"])
def test_each_item_is_worked_once_and_comes_back_in_order(way, jobs, r):
    pauses, worked = r.random(40) ** 4 / 200, []

    def work(item):
        time.sleep(pauses[item])
        worked.append(item)
        return -item

    with Threads(jobs) as threads:
        assert list(getattr(threads, way)(work, range(40))) == [-item for item in range(40)]
        with pytest.raises(ZeroDivisionError):
            list(getattr(threads, way)(lambda item: 1 / (item - 7), range(40)))
    assert sorted(worked) == list(range(40))


@pytest.mark.parametrize(
    ("share", "jobs", "count"),
    [
        ("", None, 6),
        ("2", None, 2),
        ("3,2", -1, 3),
        ("3", -2, 2),
        ("64", None, 6),
        ("0", None, 6),
        ("1", 4, 4),
    ],
)
def test_the_default_keeps_within_the_quota_and_a_workers_share(monkeypatch, share, jobs, count):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert Threads(jobs).count == count


def test_one_item_needs_no_count_of_the_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", pytest.fail)
    with Threads() as threads:
        assert list(threads.map(abs, [-1])) == [1]
