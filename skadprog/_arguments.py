"""Checks of the plain arguments that several estimators take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from skadprog._numerics.tolerances import SLACK

MOST_SHOWN = 20  # names or labels that one message lists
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


def seeds_from(random_state: Any, size: int) -> NDArray:
    """A seed for each of several tasks, so that it does not matter in which order they run."""
    return check_random_state(random_state).randint(N_SEEDS, size=size)


def rounded_down(limit: float, digits: int) -> float:
    """A limit for a message. The figure shown is itself allowed."""
    if limit <= 0:
        return 0.0
    unit = 10 ** (np.floor(np.log10(limit)) - (digits - 1))
    return float(np.floor(limit / unit + SLACK) * unit)
