"""Our objects as plain data, and walks through a model of either kind."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

Fields = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Saved:
    """One of our objects without its class. Files name this class, so it must neither move nor change."""

    tag: str
    fields: Fields
    parameters: tuple[str, ...] = ()  # which of the fields are arguments of an estimator


def parts(model: Any, stop: Collection[int] = ()) -> Iterator[Any]:
    """Every object in a model, once, in an order that files rely on. Ids in `stop` are passed over."""
    seen = set(stop)
    waiting = [model]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, list | tuple):
            waiting.extend(part)
        elif isinstance(part, np.ndarray):
            if part.dtype == object:
                waiting.extend(np.asarray(part).flat)
        elif isinstance(part, dict):
            waiting += part.values()
        else:
            fields = part.fields if isinstance(part, Saved) else getattr(part, "__dict__", {})
            waiting += [value for _, value in sorted(fields.items())]


def replace_parts(model: Any, chosen: Callable[[Any], bool], convert: Callable[[Any, Callable], Any]) -> Any:
    """Put `convert(part, descend)` in the place of each chosen part; `descend` does the same further down.

    What holds a chosen part is changed in place. A part that occurs twice is converted once.
    """
    done: dict[int, tuple[Any, Any]] = {}  # keeps each part alive, so that its id stays its own

    def descend(part: Any) -> Any:
        if id(part) not in done:
            done[id(part)] = (part, part)  # until it is converted, for a part that holds itself
            converted = convert(part, descend) if chosen(part) else _fill(part, descend)
            done[id(part)] = (part, converted)
        _, converted = done[id(part)]
        return converted

    return descend(model)


def is_from(package: str, part: Any) -> bool:
    return type(part).__module__.startswith(f"{package}.")


def _fill(part: Any, descend: Callable) -> Any:
    if type(part) is tuple:
        return tuple(map(descend, part))
    if isinstance(part, list):
        part[:] = map(descend, part)
    elif isinstance(part, dict):
        part.update({key: descend(value) for key, value in part.items()})
    elif isinstance(part, np.ndarray):
        cells = np.asarray(part)
        if cells.dtype == object:
            for position in np.ndindex(cells.shape):
                cells[position] = descend(cells[position])
    elif hasattr(part, "__dict__") and not isinstance(part, type | ModuleType | FunctionType):
        descend(vars(part))
    return part
