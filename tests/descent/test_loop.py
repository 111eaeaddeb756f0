"""What the loop keeps and shows of a walk."""

import io

import numpy as np
import pytest

from downslope import minimize
from downslope.descent.history import NUMBERS_KEPT, History
from downslope.descent.point import Point
from downslope.functions.shapes import read_start


def test_a_history_keeps_every_loss_and_a_bounded_path():
    layout, start = read_start(np.zeros(5000))
    history = History(layout)
    for epoch in range(500):
        history.add(Point(start + epoch, epoch, start))
    assert history.loss == list(range(500))
    assert len(history.points) * len(start) <= NUMBERS_KEPT + len(start)
    assert (history.params[0][0], history.params[-1][0]) == (0, 499)


@pytest.mark.parametrize("wanted", [None, True])
def test_a_closed_error_stream_gets_no_progress_bar(monkeypatch, wanted):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr("sys.stderr", closed)
    assert minimize(lambda x: (x - 3) ** 2, 0.0, progress=wanted).converged
