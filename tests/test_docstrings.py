"""Every public name says what it takes and what it gives, and has an example."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

validate = pytest.importorskip("numpydoc.validate").validate

API = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
# numpydoc's codes for: no docstring, an unknown section, no summary, a parameter that is left out or
# unknown, no Returns, no Yields, and no example.
FAULTS = {"GL08", "GL06", "SS01", "PR01", "PR02", "RT01", "YD01", "EX01"}


def faults(name):
    return {code: f"{name}: {message}" for code, message in validate(name)["errors"] if code in FAULTS}


def our_methods(cls):
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        if name[0] != "_" and inspect.unwrap(method).__module__.startswith("skadprog"):
            yield name


@pytest.mark.parametrize("name", re.findall(r"^ +(skadprog\.[\w.]+)$", API, re.MULTILINE))
def test_docstring_has_parameters_returns_and_an_example(name):
    module, _, last = name.rpartition(".")
    public, found = getattr(importlib.import_module(module), last), list(faults(name).values())
    for method in our_methods(public) if inspect.isclass(public) else ():
        # The example of the class serves its methods.
        found += [message for code, message in faults(f"{name}.{method}").items() if code != "EX01"]
    assert not found, "\n".join(found)
