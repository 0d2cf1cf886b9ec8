"""One timeline through two onsets, such as that of mild impairment and that of dementia."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skadprog._numerics.gaps import gap_costs
from skadprog._numerics.workers import one_thread
from skadprog._table.columns import Columns
from skadprog._table.folds import blend, subject_folds
from skadprog._table.visits import as_visits
from skadprog.progression._inputs import check_clock, require_range

N_GAPS = 150
N_DRAWS = 200
FEWEST = 5  # subjects at each onset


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
    if min(sizes) < FEWEST:
        raise ValueError(
            f"{sizes[0]} subjects have the earlier onset and {sizes[1]} the later one. "
            f"Each needs at least {FEWEST}. Anchor the curves on one onset alone."
        )
    place = subject_folds(
        visits, visits.n_subjects, blend(values)[:, None]
    )  # the draws depend on no order or name
    time = clocks[onset, rows]
    subject = np.unique(place[visits.subject[rows]], return_inverse=True)[1]
    n = subject.max() + 1
    draws = check_random_state(random_state).multinomial(n, np.full(n, 1 / n), N_DRAWS)
    gaps = np.linspace(0, 2 * (np.ptp(time[onset == 0]) + np.ptp(time[onset == 1])), N_GAPS + 1)
    ranks = pd.DataFrame(values[rows]).rank(pct=True).to_numpy()  # skew, units and outliers drop out
    costs = gap_costs(ranks, x[rows], time, onset == 0, subject, gaps, np.vstack([np.ones(n), draws]))
    best = costs.argmin(axis=0)
    gain = costs[0] - costs[best[0]]  # over no gap at all; markers of noise also have a best gap
    if best[0] == N_GAPS or gain[0] <= gain[1:].std():
        raise ValueError(
            f"The markers show no clear gap between 0 and {gaps[-1]:.3g}. Check that `earlier` and `later` "
            "are not swapped, and that X has markers that change around both onsets."
        )
    before, at, after = costs[best[0] - 1 : best[0] + 2, 0]
    gap = float(gaps[best[0]] + gaps[1] * (before - after) / (2 * (before - 2 * at + after)))
    low, high = np.quantile(np.append(gaps[:-1], np.inf)[best[1:]], [0.05, 0.95], method="nearest")
    progress = np.where(np.isnan(clocks[1]), clocks[0] - gap, clocks[1])
    interval = min(float(low), gap), max(float(high), gap)
    return Timeline(gap, interval, pd.Series(progress, visits.data.index, name="progress"))
