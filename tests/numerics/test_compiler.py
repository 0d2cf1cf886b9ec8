"""The cache of compiled code, on a tiny package with the layout of `_numerics`."""

import importlib
import shutil
import sys

import numba
import pytest

from skadprog._numerics.course import compiler

HEAD = "from tiny.course.compiler import compiled\n"
CALLED = HEAD + "from tiny.constants import STEP\n@compiled\ndef step(x):\n    return x + STEP\n"
CALLER = HEAD + "from tiny.course.called import step\n@compiled\ndef loop(x):\n    return 2 * step(x)\n"


@pytest.fixture
def course(tmp_path, monkeypatch):
    course = tmp_path / "tiny" / "course"
    course.mkdir(parents=True)
    shutil.copy(compiler.__file__, course)
    (course.parent / "constants.py").write_text("STEP = 1")
    (course / "called.py").write_text(CALLED)
    (course / "caller.py").write_text(CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's cache misses an edit within a second
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    yield course
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
        del sys.modules[name]


def fresh_loop():
    """The function as a new process would find it."""
    forget()
    return importlib.import_module("tiny.course.caller").loop


def answer_and_whether_cached():
    loop = fresh_loop()
    return loop(10), bool(loop.stats.cache_hits)


@pytest.mark.parametrize(
    ("file", "text", "answer"),
    [("called.py", CALLED.replace("x + STEP", "x - STEP"), 18), ("../constants.py", "STEP = 5", 30)],
    ids=["function", "constant"],
)
def test_an_edit_to_another_file_is_compiled_once(course, file, text, answer):
    assert answer_and_whether_cached() == (22, False)
    (course / file).write_text(text)
    assert answer_and_whether_cached() == (answer, False)
    assert answer_and_whether_cached() == (answer, True)


@pytest.mark.parametrize(("files", "share"), [("*.nbi", 0.5), ("*.nbc", 0.5), ("*.nb?", 0)])
def test_a_cut_off_cache_is_replaced(course, files, share):
    fresh_loop()(10)
    for path in (course / "__pycache__").glob(files):
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert answer_and_whether_cached() == (22, False)
    assert answer_and_whether_cached() == (22, True)


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder is not set by the environment")
def test_with_nowhere_to_write_the_code_stays_in_memory(course, monkeypatch):
    blocked = course / "__pycache__"
    blocked.touch()  # a file in the folder's place, since permissions do not bind root
    monkeypatch.setenv("HOME", str(blocked))
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    loop = fresh_loop()
    assert loop(10) == 22
    assert loop.stats.cache_path is None


def test_a_folder_that_is_lost_after_the_import_does_no_harm(course):
    loop = fresh_loop()
    shutil.rmtree(course / "__pycache__")
    (course / "__pycache__").touch()
    assert loop(10) == 22
