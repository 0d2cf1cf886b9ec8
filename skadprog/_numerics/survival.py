"""Outcomes at a horizon, where some subjects leave before it.

`event` is 0 for censored and 1 or more for a cause; `duration` is the time until then. Neither has gaps.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import CensoredData, ecdf


def longest_horizon(event: NDArray, duration: NDArray) -> float:
    """How far the outcomes can be seen. If nobody was censored, they are known for ever."""
    return float(duration.max()) if (event == 0).any() else np.inf


def censoring_weights(event: NDArray, duration: NDArray, horizon: float) -> NDArray:
    """The inverse probability that each outcome at `horizon` is known; 0 where it is not."""
    # Kaplan-Meier for leaving the study. An event at the same moment comes first.
    ended = event > 0
    stayed = ecdf(CensoredData.right_censored(np.where(ended, _just_before(duration), duration), ended)).sf
    share = stayed.evaluate(_just_before(np.minimum(duration, horizon)))
    return np.divide(1, share, out=np.zeros(len(share)), where=ended | (duration >= horizon))


def incidence(event: NDArray, duration: NDArray, horizon: float, cause: int = 1) -> float:
    """The Aalen-Johansen estimate of the share with `cause` by `horizon`; with one cause, Kaplan-Meier's."""
    return float(
        censoring_weights(event, duration, horizon) @ ((event == cause) & (duration <= horizon))
    ) / len(event)


def _just_before(time: NDArray) -> NDArray:
    return np.nextafter(time, -np.inf)
