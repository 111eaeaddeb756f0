import html
import json
import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from downslope import minimize


@dataclass
class Chart:
    """One figure of a page, as its script gets it."""

    name: str
    data: list
    layout: dict

    def trace(self, **wanted):
        return next(each for each in self.data if wanted.items() <= each.items())

    @property
    def ball(self):
        """Its place in each frame, as (frames, 2)."""
        ball = self.trace(meta="ball")
        return np.hstack([ball["x"]["frames"], ball["y"]["frames"]]).astype(float)


class Written:
    """A page's visible text and its charts, read without a browser."""

    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        body = self.source[self.source.index("<main>") : self.source.index("</main>")]
        scenes = re.findall(r'<script type="application/json">(.*?)</script>', body)
        figures = [
            each for scene in scenes for each in json.loads(scene, parse_constant=pytest.fail)["figures"]
        ]
        names = re.findall(r'<figure class="panel" data-name="(\w+)"', body)
        self.charts = [Chart(name, **each) for name, each in zip(names, figures, strict=True)]
        self.names = names
        self.code = [html.unescape(each) for each in re.findall(r'"python".*?<code>(.*?)</code>', body, re.S)]
        self.text = " ".join(
            html.unescape(re.sub(r"<script.*?</script>|<.*?>", "", body, flags=re.S)).split()
        )
        for chart in self.charts:
            for axis in chart.layout["xaxis"], chart.layout["yaxis"]:
                assert None not in axis["range"]
                assert axis["range"][0] != axis["range"][1]
                assert axis["title"]["text"] or axis["ticktext"]

    def __getitem__(self, name):
        return self.charts[self.names.index(name)]


@pytest.fixture
def written(tmp_path):
    """Calls a function that takes a path first, and reads the page that it wrote."""

    def write(report, *arguments, **options):
        report(tmp_path / "page.html", *arguments, **options)
        return Written(tmp_path / "page.html")

    return write


@pytest.fixture(scope="session")
def deliveries():
    x = np.array([0.3, 0.5, 0.8, 1.0, 1.3, 1.6, 2.0, 2.4, 2.7, 3.0])
    y = np.array([10.0, 11, 17, 17, 23, 24, 31, 33, 40, 44])

    def mse(w, b):
        return ((np.multiply.outer(w, x) + np.asarray(b)[..., None] - y) ** 2).mean(axis=-1)

    def descend(b=0, **options):
        return minimize(lambda p: mse(**p), {"w": 0, "b": b}, nudge=1e-4, **options)

    return SimpleNamespace(x=x, y=y, mse=mse, descend=descend)
