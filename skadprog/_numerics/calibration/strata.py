"""A hazard of onset for each grade of the marker that says most, such as a diagnosis.

Someone who is rated healthy must first pass through the grades between, so their hazard starts near 0 and
then rises. One baseline for all cannot have that shape. It differs at entry, for which people are screened.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import PIECE_PENALTY, RARE_ONSET, STRATUM_PENALTY
from skadprog._numerics.calibration.design import Design
from skadprog._numerics.calibration.landmarks import Landmarks
from skadprog._numerics.calibration.pieces import ExtraTerms, Pieces
from skadprog._numerics.calibration.poisson import Limits


@dataclass(frozen=True)
class Strata:
    place: int  # among the course's `rated` markers
    log_factors: NDArray  # (grades, 2, pieces): after a first visit, and long after it

    def __call__(self, visits: Landmarks) -> NDArray:
        """(rows, pieces); 0 until a grade is known."""
        grades = visits.grades[:, self.place]
        grade = np.nan_to_num(grades).round().clip(0, len(self.log_factors) - 1).astype(int)
        first, later = self.log_factors[grade].swapaxes(0, 1)
        log_factors = later + visits.newness[:, None] * (first - later)
        return np.where(np.isnan(grades[:, None]), 0.0, log_factors)

    def at(self, pieces: NDArray) -> "Strata":
        return replace(self, log_factors=self.log_factors[..., pieces])


@dataclass(frozen=True)
class Ladder:
    """The strata as a regression. Each grade lies some steps below the worst, and no step is negative."""

    place: int
    below: NDArray  # (grades, steps): whether the grade is on the milder side of the step
    in_time: NDArray  # (pieces, terms): a step's level, its trend, and each piece's own part

    @classmethod
    def of(cls, visits: Landmarks, pieces: Pieces, log_rates: NDArray, edges: NDArray) -> "Ladder | None":
        """For the marker that goes most with these `log_rates` of onset, if onset is rare at its mildest."""
        grades = visits.grades[pieces.rows]
        links = np.array([_correlation(each, log_rates[pieces.rows, 0]) for each in grades.T])
        if not links.any():
            return None
        place = int(np.abs(links).argmax())
        worse = np.sign(links[place])
        grade = grades[:, place].round()
        if not _rare_at_mildest(worse * grade, pieces):
            return None

        n_grades = int(np.nanmax(grade)) + 1
        steps = np.arange(n_grades - 1) + 0.5
        below = worse * (steps - np.arange(n_grades)[:, None]) > 0
        middles = (edges[1:] + edges[:-1]) / 2
        trend = 2 * np.sqrt(middles / edges[-1]) - 1  # a step shrinks fastest at first, and goes on shrinking
        return cls(place, below, np.column_stack([np.ones(len(trend)), trend, np.eye(len(trend))]))

    def terms(self, visits: Landmarks, pieces: Pieces) -> ExtraTerms:
        grades = visits.grades[pieces.rows, self.place]
        below = self.below[np.nan_to_num(grades).round().astype(int)] * ~np.isnan(grades[:, None])
        newness = visits.newness[pieces.rows]
        by_visit = np.column_stack([newness, 1 - newness])
        values = -np.einsum("es,ev->esv", below, by_visit).reshape(len(grades), -1)

        n_curves = 2 * self.below.shape[1]
        matrices = np.array([np.kron(np.eye(n_curves), terms) for terms in self.in_time])
        penalty = np.append([STRATUM_PENALTY] * 2, [PIECE_PENALTY] * len(self.in_time))
        heights = np.kron(np.eye(n_curves), self.in_time)
        return ExtraTerms(
            Design(values, pieces.piece, matrices),
            np.tile(penalty, n_curves),
            Limits(heights, np.zeros(len(heights))),
        )

    def strata(self, coef: NDArray) -> Strata:
        heights = coef.reshape(self.below.shape[1], 2, -1) @ self.in_time.T
        return Strata(self.place, -np.tensordot(self.below, heights.clip(0), 1))


def _rare_at_mildest(severity: NDArray, pieces: Pieces) -> bool:
    onsets = pieces.events(1)
    mildest = severity == np.nanmin(severity)
    others = severity > np.nanmin(severity)
    rate_at_mildest = onsets[mildest].sum() / pieces.spent[mildest].sum()
    rate_at_others = onsets[others].sum() / pieces.spent[others].sum()
    return bool(rate_at_mildest < RARE_ONSET * rate_at_others)


def _correlation(grades: NDArray, log_rates: NDArray) -> float:
    known = ~np.isnan(grades)
    if not known.any() or not np.ptp(grades[known].round()) or not np.ptp(log_rates[known]):
        return 0.0
    return float(np.corrcoef(grades[known], log_rates[known])[0, 1] * known.mean())
