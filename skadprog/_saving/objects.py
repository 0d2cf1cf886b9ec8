"""From our objects to plain data, and back."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from datetime import date, datetime
from typing import Any

import pandas as pd

from skadprog._fitting import declared
from skadprog._saving.migrations import migrate
from skadprog._saving.plain import Saved, is_from, replace_parts
from skadprog._saving.registry import CLASSES

# Dates may be labels, as of a batch. They are saved as text.
MOMENTS: dict[str, Any] = {"Timestamp/1": pd.Timestamp, "Date/1": date, "DateTime/1": datetime}


def take_apart(model: Any) -> Any:
    """With a `Saved` for each object of ours. It uses up `model`."""
    return replace_parts(
        model, lambda part: is_from("skadprog", part) or type(part) in MOMENTS.values(), _describe
    )


def build(plain: Any) -> Any:
    """With an object of this release for each `Saved`. It uses up `plain`."""
    return replace_parts(plain, lambda part: isinstance(part, Saved), _build)


def _describe(part: Any, descend: Callable) -> Saved:
    for tag, moment in MOMENTS.items():
        if type(part) is moment:
            return Saved(tag, {"text": part.isoformat()})
    tags = [tag for tag, cls in CLASSES.items() if cls is type(part)]
    if not tags:
        raise ValueError(f"{type(part).__name__} is not in skadprog's registry of saved classes")
    if dataclasses.is_dataclass(part):  # without what it has cached
        fields = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
        return Saved(tags[0], descend(fields))
    fields = {k: v.tolist() if isinstance(v, pd.Index) else v for k, v in vars(part).items()}
    return Saved(tags[0], descend(fields), tuple(inspect.signature(type(part)).parameters))


def _build(saved: Saved, descend: Callable) -> Any:
    if saved.tag in MOMENTS:
        return MOMENTS[saved.tag].fromisoformat(saved.fields["text"])
    saved = migrate(saved)
    if saved.tag not in CLASSES:
        raise ValueError(f"it holds a {saved.tag!r}, which this release does not know (upgrade skadprog)")
    cls = CLASSES[saved.tag]
    fields = descend(dict(saved.fields))
    parameters = inspect.signature(cls).parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    if dataclasses.is_dataclass(cls):
        _compare(saved, given=fields, known=parameters, needed=parameters.keys() - defaults)
        return cls(**fields)
    fitted = any(name.endswith("_") for name in fields)
    needed = [name for name in declared(cls) if fitted and not hasattr(cls, name)]
    _compare(saved, given=saved.parameters, known=parameters, needed=needed)
    estimator: Any = object.__new__(cls)
    vars(estimator).update(defaults | fields)
    return estimator


def _compare(saved: Saved, given: Iterable[str], known: Iterable[str], needed: Iterable[str]) -> None:
    unknown = sorted(set(given) - set(known))
    if unknown:
        raise ValueError(
            f"its {saved.tag} has {unknown}, which this release does not know (upgrade skadprog)"
        )
    lacking = sorted(set(needed) - set(saved.fields))
    if lacking:
        raise ValueError(f"its {saved.tag} lacks {lacking}")
