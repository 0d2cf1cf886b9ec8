"""From a reader's table to the columns that an estimator takes."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from skadprog._table.grades import grade_codes, grades_of
from skadprog._table.units import MANY_SUBJECTS
from skadprog._table.visits import Visits, as_visits
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.labels import SHARED

OUTCOME = re.compile(
    r"(?<![a-z])(conver(t|s)|progress(ed|or)|onset|death|died|deceased|surviv|censor|drop.?out|future|outcome"
    r"|(final|last|next).?(dx|diag|visit)|(time|years|months|days).?(to|until)(?![a-z]))",
    re.IGNORECASE,
)
VISIT_NUMBER = re.compile(r"a?visit(n|no|nr|num|number|dy)?")  # also as SDTM and ADaM name it
STEADY = 0.995  # the share of a column's squared changes that one pace explains, if it follows the clock


def select_markers(visits: pd.DataFrame, keep: str | Sequence[Hashable] = ()) -> pd.DataFrame:
    """The markers of a visit table, as the `X` of an estimator.

    Markers are the numeric and ordered categorical columns with any value, and the yes/no columns that change
    within someone, other than ``age``, ``sex``, ``education``, ``site`` and ``dx``. Columns that may tell the
    future are left out with a warning: those named like an outcome (``converted``, ``years_to_onset``), and
    those that within subjects stand still or only follow the clock. So are the numbers of the visits.

    Parameters
    ----------
    visits : DataFrame
        A visit table.
    keep : str or list of str, default=()
        Columns to keep in any case, such as covariates, or ``dx`` for a stager.

    Returns
    -------
    X : DataFrame
        The columns in `keep`, then the markers, indexed by (subject, time). For new visits, take
        ``new[X.columns]``.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort, select_markers
    >>> visits = make_cohort(50, random_state=0).visits
    >>> select_markers(visits, keep="age").columns[:4].tolist()
    ['age', 'abeta', 'tau', 'hippocampus']
    """
    table = as_visits(visits)
    kept = table.find(keep, "keep")
    names = [name for name in table.columns if name not in (*SHARED, *kept) and _is_measured(table, name)]
    counts = [name for name in names if VISIT_NUMBER.fullmatch(key(name))]
    if counts:
        announce(f"The numbers of the visits are no markers, and were left out: {some(counts)}.")
        names = [name for name in names if name not in counts]
    doubtful = {name: OUTCOME.search(str(name)) or _follows_clock(table, name) for name in names}
    left_out = [name for name in names if doubtful[name]]
    if left_out:
        announce(
            f"{len(left_out)} column(s) may tell the future and were left out: {some(left_out)}. They are "
            "named like an outcome, or within subjects they stand still or follow the clock. Name those that "
            "were known at each visit in `keep`, or drop them first."
        )
    markers = [name for name in names if not doubtful[name]]
    return table.data[kept + markers].set_axis(table.index)


def _is_measured(visits: Visits, name: Hashable) -> bool:
    column = visits.data[name]
    grades = grades_of(column)
    if grades == [False, True]:  # one that never changes is a flag, such as membership of a data set
        return bool(column.groupby(visits.subject).nunique().max() > 1)
    return bool((column.dtype.kind in "iuf" or grades) and column.notna().any())


def _follows_clock(visits: Visits, name: Hashable) -> bool:
    """Whether everyone's values change at one steady pace, up to rounding. A pace of 0 counts."""
    column = visits.data[name]
    grades = grades_of(column)
    values = grade_codes(visits, name, grades) if grades else column.to_numpy(dtype=float, na_value=np.nan)
    rows = visits.order[np.isfinite(values[visits.order])]
    same = np.diff(visits.subject[rows]) == 0
    n_repeated = np.count_nonzero(np.bincount(visits.subject[rows]) > 1)
    if n_repeated < MANY_SUBJECTS:  # a real marker may then stand still by chance
        return False
    change = np.diff(values[rows])[same]
    gap = np.diff(visits.time[rows])[same]
    explained = (change * gap).sum() ** 2 / (gap**2).sum()
    return bool(explained >= STEADY * (change**2).sum())
