"""The size of each column's values in `fit`, against which another unit stands out."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.scales import sorted_quantiles

SAMPLE = 2000  # rows, at most, that are looked at
MANY_SUBJECTS = 5  # from which what they all share is no accident
# A disease may move a marker manyfold, so it takes a factor near 100 to tell a unit from a very ill patient.
# A factor near 10 will do for a quantity that varies little, if it is a covariate or shows in many subjects.
FAR = 70.0
NEAR = 7.0
NARROW = 5  # a quantity varies little if its 99th centile is less than so many times its 1st
MOST_POINTS = 700  # whole numbers that are typically larger are no score on a test
LARGEST_SINGLE = 1e37  # that single precision holds


@dataclass(frozen=True)
class Sizes:
    """Per column, in single precision: they need not be exact, and should not be anyone's value."""

    low: NDArray  # the 1st centile; not positive where values near 0 are natural
    typical: NDArray  # the median size of the values that are not 0
    high: NDArray  # the 99th centile of size

    @classmethod
    def learn(cls, values: NDArray) -> "Sizes":
        values = _sample(values)
        low = sorted_quantiles(np.sort(values, axis=0), [0.01])
        typical, high = sorted_quantiles(np.sort(_sizes(values), axis=0), [0.5, 0.99])
        sizes = np.vstack([low, typical, high]).clip(-LARGEST_SINGLE, LARGEST_SINGLE)
        return cls(*sizes.astype(np.float32))

    def check(self, values: NDArray, subject: NDArray, names: list[Hashable], covariates: bool) -> None:
        """Refuse a column in which nearly every value is manyfold larger, or smaller, than in `fit`."""
        sizes = _sizes(_sample(values))
        n_odd = ((sizes > NEAR * self.typical) | (sizes < self.typical / NEAR)).sum(axis=0)
        mostly_odd = 2 * n_odd > (sizes > 0).sum(axis=0)
        for k in np.flatnonzero(mostly_odd).tolist():
            rows = sizes[:, k] > 0
            many = len(np.unique(_sample(subject)[rows])) >= MANY_SUBJECTS
            if self._is_other_unit(k, sizes[rows, k], many, covariates):
                raise ValueError(
                    f"Column {names[k]!r} is about {np.median(sizes[rows, k]):.3g} throughout X, and in "
                    f"`fit` it was about {self.typical[k]:.3g}. Give it in the unit of `fit`. If the values "
                    "are right, pass them in one table with as many visits that have usual ones."
                )

    def _is_other_unit(self, k: int, sizes: NDArray, many: bool, covariate: bool) -> bool:
        low = float(self.low[k])
        typical = float(self.typical[k])
        high = float(self.high[k])
        varies_little = high < NARROW * low
        factor = NEAR if varies_little and (many or covariate) else FAR
        if sizes.min() >= typical / factor and sizes.max() <= factor * typical:  # spares the slow quantiles
            return False
        least, middle, most = np.quantile(sizes, [0.1, 0.5, 0.9])
        margin = 1 if many else NEAR / 2  # one person may well lie in a long tail
        if middle > typical:
            return bool(middle > factor * typical and least > margin * high)
        # Points on a test fall to 1 or 2 in severe disease, whereas a larger unit would give fractions.
        if (sizes % 1 == 0).all() and typical < MOST_POINTS:
            return False
        if middle >= typical / factor:
            return False
        if high > NEAR**2 * low:  # a few tiny values are natural
            return bool(many and most < typical / NEAR)
        return bool(most < low / margin)


def _sample(values: NDArray) -> NDArray:
    return values[:: len(values) // SAMPLE + 1]


def _sizes(values: NDArray) -> NDArray:
    return np.where(values == 0, np.nan, np.abs(values))
