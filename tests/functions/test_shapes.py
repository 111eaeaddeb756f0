"""The function gets the type of `start`, and the run gives it back."""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytest

from downslope import minimize


class Line(NamedTuple):
    w: Any
    b: Any


@dataclass(frozen=True)
class FrozenLine:
    w: Any
    b: Any


@pytest.mark.parametrize("kind", [Line, FrozenLine, SimpleNamespace])
def test_a_record_keeps_its_type_and_its_names(kind):
    def loss(p):
        return np.sum((p[0].w - [3, 4]) ** 2) + (p[0].b - 5) ** 2

    run = minimize(loss, [kind(w=[0, 0], b=1)], bounds={"params[0].b": (0, 2)})
    assert type(run.params[0]) is kind
    assert [*run.params[0].w, run.params[0].b] == pytest.approx([3, 4, 2])
    assert run.settings["slopes"] == "autodiff"


def test_a_named_tuples_slope_may_be_a_plain_sequence():
    run = minimize(lambda p: (p.w - 3) ** 2 + p.b**2, Line(0, 1), gradient=lambda p: [2 * p.w - 6, 2 * p.b])
    assert run.params == pytest.approx(Line(3, 0), abs=1e-9)


def test_tuples_and_mappings_keep_their_type_through_pickling():
    run = minimize(lambda p: np.sum(p["layer"][0] ** 2) + p["layer"][1] ** 2, OrderedDict(layer=([1, 2], 3)))
    params = pickle.loads(pickle.dumps(run)).params
    assert (type(params), type(params["layer"])) == (OrderedDict, tuple)
