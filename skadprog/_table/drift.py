"""How covariates move within a subject. That fills their gaps, and tells whether time has its old unit."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._numerics.records import Records, latest_flagged, next_flagged
from skadprog._table.clock import as_clock
from skadprog._table.covariates import is_category
from skadprog._table.names import is_age
from skadprog._table.units import MANY_SUBJECTS
from skadprog._table.visits import Visits

TYPOS = 0.02  # a covariate that changes in no larger a share of the subjects is a constant one
LONGEST_GAP = 2.5  # between typical visits, if fractional times are to be years rather than months or weeks

# How far a change of age may be off by rounding, in years.
ROUNDED_TO_YEARS = 1.0
ROUNDED_TO_MONTHS = 0.2
# A covariate is a clock if this share of the subjects keep its pace, to within rounding and a tenth.
KEEPING_SHARE = 0.9
PACE_TOLERANCE = 0.1
# A clock contradicts the unit of time if this share of the subjects are off by this factor, the same way.
CONTRADICTING_SHARE = 0.8
OTHER_PACE = 3  # the nearest units, weeks and months, differ by more
BEYOND_ROUNDING = 1.5  # times the rounding, from which a change counts

# Without a clock, follow-up is compared with that of `fit`. These are factors.
FAR_LONGER = 20  # than the longest: another unit, whatever the visits look like
LONGER_IN_MANY = 2  # than the longest: suspect, where many subjects were followed
LONGER_IN_FEW = 5
SPARSER = 4  # than the typical time between visits, which confirms that suspicion
FAR_SHORTER = 50  # than the median
RETEST_VISITS = 3  # a short follow-up with no more visits than this may be a retest


@dataclass(frozen=True)
class Drift:
    """What `fit` saw. The default knows nothing, so it fills no gap and refuses no table."""

    paces: dict[Hashable, float] = field(default_factory=dict)  # per unit of time; NaN if it just changes
    clocks: list[Hashable] = field(default_factory=list)  # those that keep their pace in everyone, like age
    follow_up: tuple[float, float, float] | None = None  # see `_follow_up`

    @classmethod
    def learn(cls, visits: Visits, names: Sequence[Hashable], age: Hashable | None = None) -> "Drift":
        if visits.n_subjects == len(visits):
            return cls({name: 0.0 for name in names if name != age and not is_age(name)})
        paces = {}
        clocks = []
        for name in names:
            column = visits.data[name]
            if is_category(column) or pd.api.types.infer_dtype(column).startswith("date"):  # as of a batch
                codes, _ = pd.factorize(column)
                given = _given(visits, np.where(codes < 0, np.nan, codes))
                paces[name] = 0.0 if _is_constant(given) else np.nan
                continue
            given = _given(visits, visits.numeric([name])[:, 0])
            given_once_each = len(given.counts) > 0 and given.counts.max() == 1
            if given_once_each and (name == age or is_age(name)):
                followed = visits.counts[visits.subject[column.notna().to_numpy()]] > 1
                paces[name] = _pace_of_age(visits, name) if followed.any() else np.nan
            elif _is_constant(given):
                paces[name] = 0.0
            else:
                paces[name] = float(given.covariate_pace()[0]) or np.nan
            if paces[name] != 0 and _keeps_pace(given, paces[name]):
                clocks.append(name)
        return cls(paces, clocks, _follow_up(visits))

    def carry(self, visits: Visits) -> Visits:
        """With each subject's known values in their gaps. What just changes is carried forward only."""
        if visits.n_subjects == len(visits):
            return visits
        gappy = [name for name in self.paces if visits.data[name].hasnans]
        if not gappy:
            return visits
        if any(name in self.clocks for name in gappy):
            self.check_unit(visits)
        data = visits.data.copy(deep=False)
        for name in gappy:
            column = data[name]
            pace = self.paces[name]
            source = nearest_given(visits, column.notna().to_numpy(), backwards=not np.isnan(pace))
            if pace == 0 or np.isnan(pace):
                data[name] = column.iloc[source].set_axis(data.index)
            else:
                data[name] = visits.numeric([name])[source, 0] + pace * (visits.time - visits.time[source])
        return replace(visits, data=data)

    def check_unit(self, visits: Visits) -> None:
        """Refuse times that seem to have another unit than in `fit`. Age tells best; else, their scale."""
        if self.follow_up is None or visits.n_subjects == len(visits):
            return
        confirmations = [self._agrees(visits, name) for name in self.clocks]  # each may raise
        if not any(confirmations):
            self._check_scale(visits, *self.follow_up)

    def _agrees(self, visits: Visits, name: Hashable) -> bool:
        """Whether this covariate confirms the unit of time. It raises if it contradicts it."""
        given = _given(visits, visits.numeric([name])[:, 0])
        if not len(given.time) or given.x.min() == given.x.max():  # as in a what-if table
            return False
        change, elapsed = _changes(given)
        expected = self.paces[name] * elapsed
        margin = BEYOND_ROUNDING * _rounding(given)
        telling = np.maximum(np.abs(change), np.abs(expected)) > margin
        ratio = change[telling] / expected[telling]
        wrong = np.abs(change - expected)[telling] > margin
        too_slow = (ratio >= 0) & (ratio < 1 / OTHER_PACE)
        too_fast = ratio > OTHER_PACE
        for side in (too_slow, too_fast):
            if (wrong & side).sum() > CONTRADICTING_SHARE * len(ratio):
                raise ValueError(
                    f"Within subjects, {name!r} moves {np.median(ratio) * self.paces[name]:.3g} per unit of "
                    f"time, and in `fit` it moved {self.paces[name]:.3g}. Give both in the unit of `fit`; "
                    f"dates count as years. If {name!r} is known for one visit only, leave it NaN in the "
                    "others."
                )
        return len(ratio) > 0 and not wrong.all()

    def _check_scale(self, visits: Visits, gap: float, median: float, longest: float) -> None:
        span = visits.elapsed.max()
        many_followed = (visits.counts > 1).sum() >= MANY_SUBJECTS
        suspect = span > (LONGER_IN_MANY if many_followed else LONGER_IN_FEW) * longest
        too_long = span > FAR_LONGER * longest or (suspect and _typical_gap(visits) > SPARSER * gap)
        too_short = span < median / FAR_SHORTER and (visits.counts > RETEST_VISITS).sum() >= MANY_SUBJECTS
        if too_long or too_short:
            raise ValueError(
                f"The longest follow-up in X is {span:.3g}, and in `fit` it was {longest:.3g}. Give time in "
                "the unit of `fit`; dates count as years. If the times are right, pass fewer visits of each "
                "subject, or fit with age as a covariate, which then vouches for the unit."
            )


def nearest_given(visits: Visits, given: NDArray, backwards: bool) -> NDArray:
    """For each row, its subject's latest `given` row; else, if `backwards`, their first; else itself."""
    order = visits.order
    ends = np.cumsum(visits.counts)[visits.subject[order]]
    starts = ends - visits.counts[visits.subject[order]]
    source = latest_flagged(given[order], starts)
    if backwards:
        source = np.where(source >= 0, source, next_flagged(given[order], ends - 1))
    rows = np.empty_like(order)
    rows[order] = np.where(source >= 0, order[source], order)
    return rows


def _given(visits: Visits, values: NDArray) -> Records:
    """The rows that have a value, with that value as their one covariate."""
    rows = visits.order[~np.isnan(values[visits.order])]
    counts = np.bincount(visits.subject[rows])
    return Records(np.empty((len(rows), 0)), values[rows, None], visits.time[rows], counts[counts > 0])


def _changes(given: Records) -> tuple[NDArray, NDArray]:
    """The change of value and of time, from first to last, of each subject who has two."""
    first = given.first[given.counts > 1]
    last = given.last[given.counts > 1]
    return given.x[last, 0] - given.x[first, 0], given.time[last] - given.time[first]


def _is_constant(given: Records) -> bool:
    values = given.x[:, 0]
    first_values = values[given.first[given.subject]]
    changed = np.unique(given.subject[values != first_values])
    return len(changed) <= TYPOS * (given.counts > 1).sum()


def _rounding(given: Records) -> float:
    """How far a change of age may be off: it is given in whole years, or to the month at least."""
    return ROUNDED_TO_YEARS if (given.x % 1 == 0).all() else ROUNDED_TO_MONTHS


def _keeps_pace(given: Records, pace: float) -> bool:
    change, elapsed = _changes(given)
    close = np.abs(change - pace * elapsed) <= _rounding(given) + PACE_TOLERANCE * np.abs(change)
    return not np.isnan(pace) and close.sum() >= KEEPING_SHARE * len(close)


def _pace_of_age(visits: Visits, name: Hashable) -> float:
    """Nobody has two ages, so it is 1 if the times are plainly in years."""
    assert visits.keys is not None
    dated = as_clock(visits.keys.levels[1]).dtype.kind in "mM"
    if not dated and ((visits.elapsed % 1 == 0).all() or _typical_gap(visits) > LONGEST_GAP):
        raise ValueError(
            f"Column {name!r} is given for one visit of each subject, and the times of X do not show their "
            "unit. Give the age at every visit: that age plus the years since."
        )
    return 1.0


def _typical_gap(visits: Visits) -> float:
    gaps = np.diff(visits.elapsed[visits.order])
    return float(np.median(gaps[gaps > 0]))


def _follow_up(visits: Visits) -> tuple[float, float, float]:
    """The typical time between visits, and the median and longest follow-up of those who came again."""
    spans = visits.elapsed[visits.last][visits.counts > 1]
    return _typical_gap(visits), float(np.median(spans)), float(spans.max())
