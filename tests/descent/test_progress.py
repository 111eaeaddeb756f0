import io
import sys

import pytest

from downslope import minimize
from downslope.cli.output import terminal
from downslope.descent import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wanted", "patience", "is_shown"),
    [
        (io.StringIO, True, 1e9, True),
        (io.StringIO, None, 0, False),
        (Terminal, None, 0, True),
        (Terminal, None, 1e9, False),
        (Terminal, False, 0, False),
    ],
)
def test_when_the_bar_shows(monkeypatch, stream, wanted, patience, is_shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    minimize(lambda x: (x - 3) ** 4, 0.0, progress=wanted)
    assert ("epoch " in sys.stderr.getvalue()) == is_shown


def test_a_command_draws_the_same_bar_with_no_control_characters(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with terminal.Status() as status:
        status.show("Reading \x1b[2J.csv")
        status.open()
    assert "Reading \\x1b[2J.csv" in sys.stderr.getvalue()
