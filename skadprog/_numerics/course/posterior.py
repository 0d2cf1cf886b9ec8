"""What the course says of visits: the posterior after each, and its predictions of later ones."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Rows:
    """For dataclasses whose fields are arrays with a row per visit or per query."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = vars(parts[0])
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def take(self, rows: NDArray | slice) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))


class Filtered(NamedTuple):
    """What `run_filter` gives, without the covariates' effects. m counts the filter's scores."""

    weights: NDArray  # (rows, states)
    means: NDArray  # (rows, 4, m): curve plus level; the level; the two ends of the clipped scores
    fits: NDArray  # (rows, 2): the log-density and the squared distance
    levels: NDArray  # (distinct origins, states, m), if they were asked for
    mean: NDArray  # (queries, m + 1): of the scores, then of progress
    between: NDArray  # (queries, m + 1, m + 1): their covariance over the states
    within: NDArray  # (queries, m, m): the level's covariance in any one state, at the origin


@dataclass(frozen=True)
class Posterior(Rows):
    """For each row, given that visit and the earlier ones."""

    weights: NDArray  # (rows, states)
    scores: NDArray  # (rows, markers), without the visit's noise
    summary: NDArray  # the same in the filter's terms: factors, where markers are many
    noise: NDArray  # what the visit measured beyond `summary`, once clipped; 0 for a gap
    log_density: NDArray  # of the visit's scores
    distance: NDArray  # squared, of the scores from their prediction
    grades: NDArray  # (rows, rated markers, 4): the last, mean, highest and lowest grade so far, or NaN


@dataclass(frozen=True)
class Prediction(Rows):
    """For each query, the moments of the scores that will be measured: (queries, markers).

    A query's origin is the visit from which it looks ahead.
    """

    mean: NDArray
    spread: NDArray
    unsure: NDArray  # the share of the variance that comes from not knowing the state
    link: NDArray  # each score's correlation with progress
    now: NDArray  # the mean at the origin
    level: NDArray  # the part of `now` that is the subject's own, and not the curve's or the covariates'
    rate: NDArray  # (queries,)
    surprise: NDArray  # what the origin measured beyond `now`; 0 for a gap
    x: NDArray  # (queries, covariates); at the origin for those that a person's course may change
    ahead: NDArray  # (queries,): the time from the origin
    time: NDArray  # (queries,): of the origin
    summary: NDArray  # the origin's, as in `Posterior`
    grades: NDArray  # likewise
