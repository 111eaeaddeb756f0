import time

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
