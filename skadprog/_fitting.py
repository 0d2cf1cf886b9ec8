"""What every fit shares: it keeps BLAS and OpenMP to one thread, and leaves nothing behind if it fails."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn import get_config

from skadprog._numerics.workers import one_thread

Method = TypeVar("Method", bound=Callable)
SEEN = ("_columns", "_keyed")  # what `check_visits` notes of the table


def all_or_nothing(fit: Method) -> Method:
    """If `fit` fails or is interrupted, the estimator is unfitted: never half old and half new."""

    @wraps(fit)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            _forget(self)
            with one_thread():
                return fit(self, *args, **kwargs)
        except BaseException:
            _forget(self)
            raise

    return cast(Method, wrapped)


def working_memory() -> float:
    """The bytes that one task should stay within. scikit-learn's setting is in MiB."""
    return get_config()["working_memory"] * 2**20


def declared(cls: type) -> list[str]:
    """The fitted attributes that our classes annotate. A private one is known only that way."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("skadprog.")]
    annotated = [name for base in ours for name in inspect.get_annotations(base)]
    return [name for name in annotated if name.startswith("_") or name.endswith("_")]


def _forget(estimator: Any) -> None:
    private = {*SEEN, *declared(type(estimator))}
    for name in list(vars(estimator)):
        if name in private or (name.endswith("_") and not name.startswith("__")):
            delattr(estimator, name)
