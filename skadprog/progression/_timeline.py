"""One timeline through two onsets, such as that of mild impairment and that of dementia."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from skadprog._numerics.gaps import gap_costs
from skadprog._numerics.workers import one_thread
from skadprog._table.columns import Columns
from skadprog._table.folds import blend, subject_folds
from skadprog._table.visits import as_visits
from skadprog.progression._inputs import check_clock, require_range

N_GAPS = 150  # steps from no gap to the longest that is tried
N_DRAWS = 200  # resamples of the subjects
INTERVAL = (0.05, 0.95)
FEWEST_CONVERTERS = 5  # at each onset


@dataclass(frozen=True)
class Timeline:
    """What `join_onsets` finds.

    Parameters
    ----------
    gap : float
        The time from the earlier onset to the later one.
    interval : tuple of float
        A 90% bootstrap interval of the gap, over subjects. An end is 0 or infinite where the markers set
        no limit.
    progress : pandas.Series
        Each visit's time from the later onset, which for subjects with only the earlier one is inferred.
        It is the `y` of the progression estimators.

    Examples
    --------
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.progression import join_onsets
    >>> visits = make_cohort(500, random_state=0).visits
    >>> mci, dementia = label_onset(visits, before="CN", after="MCI"), label_onset(visits)
    >>> timeline = join_onsets(visits[["MMSE", "FAQ"]], mci["progress"], dementia["progress"])
    >>> timeline.progress.index.equals(visits.index)
    True
    """

    gap: float
    interval: tuple[float, float]
    progress: pd.Series


@one_thread()
def join_onsets(
    X: Any, earlier: ArrayLike, later: ArrayLike, *, covariates: Any = None, random_state: Any = 0
) -> Timeline:
    """Put the converters of two onsets on one timeline, with the gap that their markers imply.

    Few people are followed through both onsets, and those are the fastest. So the gap is found from the
    markers: it is the shift at which both groups lie best on one smooth curve per marker, each subject at a
    level of their own. This assumes that people at the earlier onset are on their way to the later one.

    Parameters
    ----------
    X : visit table
        Markers and covariates.
    earlier, later : array-like of shape (n_visits,)
        Time from each onset, NaN where it was not seen, as from `skadprog.cohort.label_onset`.
    covariates : list of column names, default=None
        Columns that shift the markers, such as age. Every other column is a marker.
    random_state : int, RandomState or None, default=0
        Seed of the bootstrap. The value of the gap does not depend on it.

    Returns
    -------
    timeline : Timeline

    Examples
    --------
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.progression import join_onsets
    >>> cohort = make_cohort(500, random_state=0)
    >>> mci = label_onset(cohort.visits, before="CN", after="MCI")["progress"]
    >>> dementia = label_onset(cohort.visits)["progress"]
    >>> round(join_onsets(cohort.visits[cohort.scores], mci, dementia).gap)
    6
    """
    visits = as_visits(X)
    visits.check_length()
    clocks = np.array([visits.floats_per_row(earlier, "earlier"), visits.floats_per_row(later, "later")])
    for name, clock in zip(["earlier", "later"], clocks, strict=True):
        require_range(clock, name)
        check_clock(visits, clock)
    columns = Columns.learn(visits, covariates, None, ~np.isnan(clocks).all(axis=0))
    values = columns.values(visits)
    x = np.nan_to_num(columns.design(visits))

    # Someone with both onsets counts in both groups, so that neither loses its fastest members.
    onset, rows = np.nonzero(~np.isnan(clocks)[:, visits.order])
    rows = visits.order[rows]
    sizes = [len(np.unique(visits.subject[rows[onset == k]])) for k in (0, 1)]
    if min(sizes) < FEWEST_CONVERTERS:
        raise ValueError(
            f"{sizes[0]} subjects have the earlier onset and {sizes[1]} the later one. "
            f"Each needs at least {FEWEST_CONVERTERS}. Anchor the curves on one onset alone."
        )
    time = clocks[onset, rows]
    early = onset == 0

    # Subjects are numbered so that the draws depend on no order or name.
    place = subject_folds(visits, visits.n_subjects, blend(values)[:, None])
    _, subject = np.unique(place[visits.subject[rows]], return_inverse=True)
    n = subject.max() + 1
    draws = check_random_state(random_state).multinomial(n, np.full(n, 1 / n), N_DRAWS)
    weights = np.vstack([np.ones(n), draws])

    longest = 2 * (np.ptp(time[early]) + np.ptp(time[~early]))
    gaps = np.linspace(0, longest, N_GAPS + 1)
    ranks = pd.DataFrame(values[rows]).rank(pct=True).to_numpy()  # skew, units and outliers drop out
    costs = gap_costs(ranks, x[rows], time, early, subject, gaps, weights)
    gap, interval = _best_gap(gaps, costs)
    progress = np.where(np.isnan(clocks[1]), clocks[0] - gap, clocks[1])
    return Timeline(gap, interval, pd.Series(progress, visits.data.index, name="progress"))


def _best_gap(gaps: NDArray, costs: NDArray) -> tuple[float, tuple[float, float]]:
    """And its interval. `costs` has a row per gap, and a column for the cohort, then for each resample."""
    best, *best_of_draws = costs.argmin(axis=0)
    gain = costs[0] - costs[best]  # over no gap at all; markers of noise also have a best gap
    if best == N_GAPS or gain[0] <= gain[1:].std():
        raise ValueError(
            f"The markers show no clear gap between 0 and {gaps[-1]:.3g}. Check that `earlier` and `later` "
            "are not swapped, and that X has markers that change around both onsets."
        )
    # The lowest point of the parabola through the best gap and its neighbours.
    before, at, after = costs[best - 1 : best + 2, 0]
    step = gaps[1]
    curvature = before - 2 * at + after
    gap = float(gaps[best] + step * (before - after) / (2 * curvature))

    open_ended = np.append(gaps[:-1], np.inf)  # the longest stands for any beyond it
    low, high = np.quantile(open_ended[best_of_draws], INTERVAL, method="nearest")
    return gap, (min(float(low), gap), max(float(high), gap))
