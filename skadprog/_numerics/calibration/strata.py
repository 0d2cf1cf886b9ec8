"""A hazard of onset for each grade of the marker that says most, such as a diagnosis.

Someone who is rated healthy must first pass through the grades between, so their hazard starts near 0 and
then rises. One baseline for all cannot have that shape. It differs at entry, for which people are screened.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.landmarks import Landmarks
from skadprog._numerics.calibration.poisson import STEP, Pieces, Poisson

WEAK = 0.1  # the penalty of a grade's effect, and of its fading; a diagnosis can be worth a factor of 100
RARE = 0.1  # of onset in the mildest grade, over that in the others; above it, strata only add noise
NEWNESS = np.linspace(0, 1, 11)  # to which visits are rounded, so that they add up to a small table


@dataclass(frozen=True)
class Strata:
    place: int  # among the course's `rated` markers
    log_factors: NDArray  # (grades, 2, pieces): after a first visit, and long after it

    @classmethod
    def learn(cls, visits: Landmarks, pieces: Pieces, log_rates: NDArray) -> "Strata | None":
        """What to add to these `log_rates` (rows, pieces), such that a worse grade never lowers one."""
        grades = visits.grades[pieces.rows]
        links = np.array([_correlation(each, log_rates[pieces.rows, 0]) for each in grades.T])
        if not links.any():
            return None
        place = int(np.abs(links).argmax())
        known = ~np.isnan(grades[:, place])
        grade = grades[known, place].round().astype(int)
        events = (pieces.ended * (pieces.event == 1))[known]
        spent = pieces.spent[known]
        mildest = grade == (grade.min() if links[place] > 0 else grade.max())
        rate_in_mildest = events[mildest].sum() / spent[mildest].sum()
        rate_in_others = events[~mildest].sum() / spent[~mildest].sum()
        if rate_in_mildest >= RARE * rate_in_others:
            return None

        newness = np.abs(visits.newness[pieces.rows[known], None] - NEWNESS).argmin(axis=1)
        shape = grade.max() + 1, len(NEWNESS), len(pieces.lateness)
        cell = np.ravel_multi_index((grade, newness, pieces.piece[known]), shape)
        expected = spent * np.exp(log_rates[pieces.rows, pieces.piece][known])
        events, expected = (np.bincount(cell, each, np.prod(shape)) for each in (events, expected))
        return cls(place, _fitted(events, expected, shape[0], np.sign(links[place]), pieces.lateness))

    def __call__(self, visits: Landmarks) -> NDArray:
        """(rows, pieces); 0 until a grade is known."""
        grades = visits.grades[:, self.place]
        grade = np.nan_to_num(grades).round().clip(0, len(self.log_factors) - 1).astype(int)
        first, later = self.log_factors[grade].swapaxes(0, 1)
        return ~np.isnan(grades[:, None]) * (later + visits.newness[:, None] * (first - later))

    def at(self, pieces: NDArray) -> "Strata":
        return replace(self, log_factors=self.log_factors[..., pieces])


def _fitted(events: NDArray, expected: NDArray, n_grades: int, worse: float, lateness: NDArray) -> NDArray:
    """From the totals by grade, newness and piece. Each grade lies some steps below the worst."""
    n_pieces = len(lateness)
    in_time = np.column_stack([np.ones(n_pieces), lateness, np.eye(n_pieces)])
    milder = worse * (np.arange(n_grades - 1) + 0.5 - np.arange(n_grades)[:, None]) > 0
    by_visit = np.column_stack([NEWNESS, 1 - NEWNESS])
    design = np.column_stack([np.ones(len(events)), -np.kron(np.kron(milder, by_visit), in_time)])
    n_steps = 2 * (n_grades - 1)
    penalty = np.append(WEAK, np.tile([WEAK, WEAK, *[STEP] * n_pieces], n_steps))
    limits = np.pad(np.kron(np.eye(n_steps), in_time), ((0, 0), (1, 0)))
    coef = Poisson(design, events, expected).solve(0 * penalty, penalty, limits, np.zeros(len(limits)), 1e-4)
    steps = (limits @ coef).clip(0).reshape(n_grades - 1, 2, n_pieces)
    return coef[0] - np.tensordot(milder, steps, 1)


def _correlation(grades: NDArray, log_rates: NDArray) -> float:
    known = ~np.isnan(grades)
    if not known.any() or not np.ptp(grades[known].round()) or not np.ptp(log_rates[known]):
        return 0.0
    return float(np.corrcoef(grades[known], log_rates[known])[0, 1] * known.mean())
