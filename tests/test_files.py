"""A file is replaced only by a complete one."""

import errno
import gzip
import os
import stat

import pandas as pd
import pytest

from skadprog import NormativeModel
from skadprog._files import replace_when_complete


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")
    return path


def test_the_old_file_stands_until_the_end(old):
    old.chmod(0o640)
    with replace_when_complete(old) as draft:
        draft.write_text("new")
        assert old.read_text() == "old"
    assert old.read_text() == "new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    assert list(old.parent.iterdir()) == [old]


def test_an_interruption_leaves_the_old_file_and_no_draft(old):
    def write():
        with replace_when_complete(old) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_link_stays_a_link(old):
    link = old.with_name("latest.csv")
    link.symlink_to(old)
    with replace_when_complete(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert old.read_text() == "new"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with replace_when_complete(pipe) as draft:
        assert draft == pipe
    assert pipe.is_fifo()


def test_the_name_still_chooses_the_format(tmp_path):
    with replace_when_complete(tmp_path / "table.csv.gz") as draft:
        pd.DataFrame({"x": [1]}).to_csv(draft, index=False)
    assert gzip.decompress((tmp_path / "table.csv.gz").read_bytes()).split() == [b"x", b"1"]


def test_an_error_names_the_file_and_not_the_draft(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/table\.csv'$"):
        replace_when_complete(tmp_path / "absent/table.csv").__enter__()


def test_a_full_disk_leaves_the_old_growth_chart(old, cohort, monkeypatch):
    def fill_the_disk(table, path, **arguments):
        path.write_text("mark")
        raise OSError(errno.ENOSPC, "No space left on device")

    model = NormativeModel().fit(cohort.visits[["age", "hippocampus"]])
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*table\.csv"):
        model.growth_chart(path=old)
    assert old.read_text() == "old"
