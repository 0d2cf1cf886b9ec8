"""The risks of a fitted estimator, in whichever way its library gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_scalar, gen_batches

from skadprog._numerics.survival import competing_risks
from skadprog._pipelines import last_step
from skadprog._risks.follow_up import check_follow_up

MOST_CELLS = 1_000_000  # rows by times, of the survival curves that are held at once


def predicted_risks(estimator: Any, X: Any, horizons: NDArray, event: int) -> NDArray:
    """Shape (rows, horizons)."""
    check_scalar(event, "event", Integral, min_val=1)
    model, X = last_step(estimator, X)
    name = type(model).__name__
    if isinstance(model, CauseSpecific):
        return model.risks(X, horizons, event)
    if hasattr(model, "risk"):
        # A user's own model may know of neither several horizons nor other events.
        options = {} if event == 1 else {"event": event}
        return np.column_stack([model.risk(X, horizon, **options) for horizon in horizons])
    if hasattr(model, "predict_cumulative_incidence"):
        events = sorted(model.event_ids_)
        if event not in events:
            raise ValueError(f"`event` is {event}, which this {name} did not see in `fit`.")
        return model.predict_cumulative_incidence(X, times=horizons)[:, events.index(event)]
    if not hasattr(model, "predict_survival_function"):
        raise ValueError(
            f"A {name} gives no risk. Use a fitted estimator that has `risk`, `predict_cumulative_incidence` "
            "or `predict_survival_function`."
        )
    if event != 1:
        raise ValueError(f"A {name} knows one kind of event, so `event` must be 1; got {event}.")
    return CauseSpecific({1: model}).risks(X, horizons, 1)


@dataclass(frozen=True)
class CauseSpecific:
    """An estimator of scikit-survival for each event, all fitted on the same durations."""

    models: Mapping[int, Any]

    def risks(self, X: Any, horizons: NDArray, event: int) -> NDArray:
        if event not in self.models:
            raise ValueError(f"`event` is {event}, but the events in `fit` were {list(self.models)}.")
        steps = [last_step(model, X) for model in self.models.values()]
        first_model, _ = steps[0]
        times = first_model.unique_times_
        check_follow_up(np.zeros(len(times)), times, horizons.max())
        passed = np.searchsorted(times, horizons, side="right")
        risks = []
        for rows in gen_batches(np.shape(X)[0], MOST_CELLS // len(times) + 1):
            free = [_free(model, _safe_indexing(features, rows)) for model, features in steps]
            curves = competing_risks(np.array(free))[list(self.models).index(event)]
            risks.append(np.where(passed > 0, curves[:, passed - 1], 0.0))
        return np.vstack(risks)


def _free(model: Any, X: Any) -> NDArray:
    """The chance of being free of the model's event, of shape (rows, times)."""
    if hasattr(model, "coef_") and hasattr(model, "predict_cumulative_hazard_function"):
        # A Cox model's own curve is a power of that for features of 0, which may round to 0 or 1.
        return np.exp(-model.predict_cumulative_hazard_function(X, return_array=True))
    return model.predict_survival_function(X, return_array=True)
