import os
import tempfile

import pytest

from downslope.temporary import TemporaryFolder, append_pickle, read_pickles


@pytest.mark.parametrize("end", ["close", "forget"])
def test_only_its_owner_deletes_the_folder(tmp_path, monkeypatch, end):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder, inherited = TemporaryFolder(), TemporaryFolder()
    assert not list(tmp_path.iterdir())
    path, parents = folder.new_path(), inherited.new_path()
    for value in ("a", [1]):
        append_pickle(path, value)
    assert list(read_pickles(path)) == ["a", [1]]
    with monkeypatch.context() as child:
        child.setattr(os, "getpid", lambda: -1)
        inherited.close()
    if end == "close":
        folder.close()
    else:
        del folder
    assert list(tmp_path.iterdir()) == [parents.parent]
