"""Checks of the plain arguments that several estimators take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

N_SEEDS = 2**31  # the most that a RandomState can draw from on every platform


def check_choice(value: Any, name: str, choices: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"`{name}` must be one of {list(choices)}; got {value!r}.")


def check_probabilities(values: Any, name: str) -> NDArray:
    """One or several probabilities, strictly between 0 and 1, as a flat array."""
    q = np.atleast_1d(np.asarray(values, dtype=float))
    if q.ndim != 1 or not len(q) or not ((q > 0) & (q < 1)).all():
        raise ValueError(f"`{name}` must lie strictly between 0 and 1, such as 0.9 for 90%; got {values!r}.")
    return q


def central(coverage: float) -> NDArray:
    """The two quantiles that enclose a central interval."""
    share = check_probabilities(coverage, "coverage")
    if len(share) != 1:
        raise ValueError(f"`coverage` must be one number; got {coverage!r}.")
    return 0.5 + share * [-0.5, 0.5]


def generator(random_state: Any) -> np.random.Generator:
    """numpy's generator, seeded by a `random_state` as scikit-learn takes it."""
    return np.random.default_rng(check_random_state(random_state).randint(N_SEEDS))
