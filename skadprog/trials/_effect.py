"""What a treatment did."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import central
from skadprog._numerics.arms import LEAST_KNOT_GAP, Paths, usual_end
from skadprog._numerics.dropout import FEWEST_PER_ARM
from skadprog._numerics.workers import one_thread
from skadprog.trials._inputs import Endpoint, Marker, read_arms, read_duration

ENDS = ("", "_lower", "_upper")


def treatment_effect(
    model: Any,
    X: Any,
    arm: Any,
    marker: Marker,
    control: Hashable,
    coverage: float = 0.95,
    *,
    duration: float | None = None,
) -> pd.DataFrame:
    """Compare each treated arm of a randomised trial with the control.

    It is an analysis of repeated measures, adjusted for the marker's baseline value and for the model's
    forecast from the baseline visit. The model gives only that covariate: a poor one costs power, and the
    test stays valid. Visits may be at any times. The visits that someone missed by leaving are predicted from
    those who stayed, so leaving may depend on anything in `X` until then. The errors allow for that.

    Parameters
    ----------
    model : TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture
        Fitted on other subjects; or a mixture fitted on all arms of this trial together, blind to which is
        which. It may end a pipeline, or be in a search.
    X : visit table
        The trial. Each subject's first visit is the randomisation, so leave out screening visits.
    arm : str, or array-like of shape (n_visits,)
        The arm of each visit's subject, or the column of `X` that has it.
    marker : str, or mapping of markers to weights
        The endpoint: one marker, or a weighted sum. Grades count by their position. After the randomisation,
        a visit that lacks a part lacks the sum.
    control : label
        The arm that the others are compared with.
    coverage : float, default=0.95
        The confidence level of the intervals.
    duration : float, default=None
        The time after randomisation at which the arms are compared. By default, that of the usual last
        visit. The result has it in ``attrs["duration"]``.

    Returns
    -------
    effects : DataFrame
        A row per treated arm. ``difference`` is its mean less the control's. ``slowing`` is the share of the
        control's mean change that was prevented. ``time_saved`` is how much sooner the control reached the
        arm's mean. Each has a ``_lower`` and an ``_upper`` end; those of the last two are infinite if the
        control did not clearly change. ``p`` is two-sided, and not corrected for the number of arms.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.trials import treatment_effect
    >>> train = make_cohort(100, random_state=0).visits
    >>> stager = TimeWarpRegressor().fit(train[["MMSE", "FAQ"]], label_onset(train))
    >>> trial = make_cohort(400, max_visits=3, slowing={"placebo": 0, "drug": 0.5}, random_state=1).visits
    >>> treatment_effect(stager, trial[["MMSE", "FAQ"]], trial["arm"], "FAQ", "placebo").index.tolist()
    ['drug']
    """
    return Trial.of(model, X, arm, marker, control, duration).effects(coverage)


@dataclass(frozen=True)
class Trial:
    paths: Paths
    arms: list  # the control first
    duration: float

    @classmethod
    @one_thread()
    def of(cls, model: Any, X: Any, arm: Any, marker: Marker, control: Hashable, duration: Any) -> Self:
        X, codes, arms = read_arms(X, arm, control)
        endpoint = Endpoint.of(model, X, marker)
        records = endpoint.records()
        values = endpoint.values[endpoint.visits.order]
        later = (records.time > 0) & ~np.isnan(values)
        if not later.any():
            raise ValueError(
                f"Nobody has {endpoint.name} after their first visit. Give all visits of the trial."
            )
        last = np.maximum.reduceat(np.where(later, records.time, 0), records.first)
        span = usual_end(last[last > 0]) if duration is None else read_duration(endpoint.visits, duration)
        _require_stayers(endpoint, last, codes, arms, span)
        start = Endpoint.of(model, X, marker, endpoint.visits.first).expected(span)
        change = np.where(records.time > 0, values - start.baseline[records.subject], 0)
        if not change[later].any():
            raise ValueError(
                f"{endpoint.name} changes in nobody, so there is nothing to compare. Choose another."
            )
        records = replace(records, time=records.time / span)
        covariates = np.column_stack([start.baseline, start.later])
        return cls(Paths.fit(records, change, codes, covariates), arms, span)

    @one_thread()
    def effects(self, coverage: float) -> pd.DataFrame:
        central(coverage)
        rows = []
        for arm in range(1, len(self.arms)):
            difference, p = self.paths.difference(arm, coverage)
            slowing = self.paths.saved(arm, coverage, straight=True)
            time_saved = self.duration * self.paths.saved(arm, coverage, straight=False)
            rows.append([*difference, *slowing, *time_saved, p])
        names = [kind + end for kind in ("difference", "slowing", "time_saved") for end in ENDS]
        table = pd.DataFrame(rows, pd.Index(self.arms[1:], name="arm"), [*names, "p"])
        table.attrs["duration"] = self.duration
        return table

    @one_thread()
    def changes(self, coverage: float) -> pd.DataFrame:
        """Each arm's mean change from baseline with its interval, indexed by (arm, time)."""
        times = self.paths.knots * self.duration
        index = pd.MultiIndex.from_product([self.arms, times], names=["arm", "time"])
        bands = self.paths.bands(coverage).reshape(3, -1).T
        return pd.DataFrame(bands, index, ["change" + end for end in ENDS])


def _require_stayers(endpoint: Endpoint, last: NDArray, codes: NDArray, arms: list, span: float) -> None:
    """Each subject has the time of their `last` value, and the code of their arm."""
    stayed = np.bincount(codes[last >= (1 - LEAST_KNOT_GAP) * span], minlength=len(arms))
    smallest = stayed.argmin()
    if stayed[smallest] < FEWEST_PER_ARM:
        seen = last[codes == smallest].max()
        latest = f" It was last measured there at time {seen:.3g}." if seen else ""
        raise ValueError(
            f"Arm {arms[smallest]!r} has {stayed[smallest]} subject(s) with {endpoint.name} up to about "
            f"time {span:.3g}, and needs {FEWEST_PER_ARM}.{latest} Give a shorter `duration`, or leave "
            "that arm out."
        )
