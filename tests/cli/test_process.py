import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import typer

import downslope

DELIVERIES = Path(__file__).parents[2] / "examples" / "deliveries.csv"
FIT = "fit", str(DELIVERIES), "--target", "hours", "--holdout", "0", "--out", "m"
PROGRAM = sys.executable, "-m", "downslope"
posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")


def test_the_version(run):
    assert run("--version").out == f"downslope {downslope.__version__}\n"


def test_patterns_are_not_expanded_on_windows(run, monkeypatch):
    given, main = {}, typer.core.TyperGroup.main
    monkeypatch.setattr(typer.core.TyperGroup, "main", lambda *a, **k: given.update(k) or main(*a, **k))
    run("--version")
    assert given["windows_expand_args"] is False


@posix
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_temporary_file(tmp_path, ending):
    number, scratch = signal.Signals[ending], tmp_path / "scratch"
    scratch.mkdir()
    program = (
        "import os, signal; from downslope.cli import main; from downslope.cli.commands import fit;"
        f"signal.signal({number}, signal.SIG_DFL);"
        "fit.Job.fit_all = lambda _: (print(len(os.listdir('scratch')), flush=True),"
        f" signal.raise_signal({number})); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "fit", "-", "--target", "hours"],
        input=DELIVERIES.read_bytes(),
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, b"1\n", b"")
    assert not list(scratch.iterdir())


@posix
@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("<&- >&- 2>&-", 0), ("2</dev/null", 0), ("1</dev/null", 2)]
)
def test_a_closed_or_unwritable_stream_does_not_cost_the_model(tmp_path, redirection, status):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *PROGRAM, *FIT]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == status
    assert all(line.startswith(("Note:", "Error:")) for line in done.stderr.splitlines())
    assert (tmp_path / "m").is_file()


def full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_temporary_folder_is_named(run, monkeypatch):
    monkeypatch.setattr(shutil, "copyfileobj", full)
    with DELIVERIES.open() as table:
        monkeypatch.setattr(sys, "stdin", table)
        assert "TMPDIR" in run("fit", "-", "--target", "hours", status=2).err


def test_a_full_disk_names_the_file_and_leaves_nothing(run, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Path, "write_bytes", full)
    monkeypatch.setattr(Path, "write_text", full)
    assert "No space left on device: 'm'" in run(*FIT, status=2).err
    assert "lesson.html" in run("learn", "--no-open", status=2).err
    assert not list(tmp_path.iterdir())
