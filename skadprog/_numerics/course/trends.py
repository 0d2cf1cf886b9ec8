"""Whether the markers change with time, beyond what practice explains. Without onsets, that is the clock."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.constants import (
    FALSE_CHANGE_RATE,
    FALSE_DIRECTION_RATE,
    FEWEST_THIRDS,
    NEARLY_ZERO,
    ROUNDING,
    SMALL_SAMPLE_INFLATION,
    USUAL_PRACTICE,
)
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.records import Records
from skadprog._numerics.scales import Scales, resolution
from skadprog._numerics.tolerances import TINY


class Trends(NamedTuple):
    """Per score, from a regression within subjects on time and on being unpractised."""

    slopes: NDArray
    errors: NDArray  # of the slopes, by the scatter between subjects
    first_test: NDArray

    @classmethod
    def of(cls, records: Records, z: NDArray, practice: NDArray) -> "Trends":
        """`practice` holds the SD of each score's practice effect, before any data."""
        measured = ~np.isnan(z)
        unpractised = Repeats.of(records, measured, memory=0.0).unpractised
        time = _within_subjects(records, records.time[:, None], measured)
        first_test = _within_subjects(records, unpractised[:, None], measured)
        z = _within_subjects(records, z, measured)
        unit = np.linalg.norm(time, axis=0) + TINY
        design = np.array([time / unit, first_test])  # (terms a or b, rows n, scores k)

        # All scores are solved at once, each with its own gaps and penalty, which no library's ridge can do.
        n_free = np.maximum(measured.sum(axis=0) - len(records.counts), 1)
        noise = (z**2).sum(axis=0) / n_free
        penalty = (noise + ROUNDING) / np.maximum(practice, NEARLY_ZERO) ** 2
        squares = np.einsum("ank,bnk->kab", design, design) + ROUNDING * np.eye(2)
        squares[:, 1, 1] += penalty
        inverse = np.linalg.inv(squares)
        coef = np.einsum("kab,bnk,nk->ak", inverse, design, z, optimize=True)

        residuals = z - np.einsum("ank,ak->nk", design, coef)
        weight_in_slope = np.einsum("kb,bnk->nk", inverse[:, 0], design)
        influence = np.add.reduceat(weight_in_slope * residuals, records.first)
        from_subjects = (influence**2).sum(axis=0)
        from_practice = (inverse[:, 0, 1] * penalty * practice) ** 2
        n_subjects = np.maximum(np.count_nonzero(influence, axis=0), 1)
        from_small_sample = inverse[:, 0, 0] * noise * SMALL_SAMPLE_INFLATION / n_subjects
        errors = np.sqrt(from_subjects + from_practice + from_small_sample)
        return cls(slopes=coef[0] / unit, errors=errors / unit, first_test=coef[1])

    @property
    def evidence(self) -> NDArray:
        """Each slope in standard errors."""
        return self.slopes / (self.errors + TINY)


def possible_practice(records: Records, bounds: NDArray) -> NDArray:
    """Per marker, the SD of the practice effect that it may have.

    With two visits each, only what looks like a test's score is suspected of one.
    """
    if _has_third_visits(records):
        return np.full(records.values.shape[1], USUAL_PRACTICE)
    coarse = resolution(np.sort(records.values, axis=0)) > 0
    bounded = np.isfinite(bounds).any(axis=0)
    return np.where(coarse | bounded, USUAL_PRACTICE, 0.0)


def changes_with_time(records: Records, practice: NDArray, any_change: bool = False) -> bool:
    """Whether any marker clearly does, or the main component in which people differ.

    With `any_change`, one that `practice` could explain counts too.
    """
    z = Scales.learn(records.values).fenced(records.values)
    n_markers = z.shape[1]
    z -= np.nansum(z, axis=0) / np.maximum((~np.isnan(z)).sum(axis=0), 1)
    z = np.column_stack([z, _main_component(records, z)])
    practice = np.append(practice, practice.max())
    plain = Trends.of(records, z, np.zeros(len(practice))).evidence
    beyond_practice = Trends.of(records, z, practice).evidence

    # The main component has half of the chance of a false finding, and the markers share the other half.
    levels = FALSE_CHANGE_RATE / 2 / np.append(np.full(n_markers, n_markers), 1)
    clear = -ndtri(levels / 2)
    if (np.abs(beyond_practice) > clear).any():
        return True

    # A clear change needs less proof that it goes on the same way after the second visit.
    changed = np.abs(plain) > clear
    if any_change and changed.any():
        return True
    if not changed.any() or not _has_third_visits(records):
        return False
    goes_on = np.sign(plain) * beyond_practice > -ndtri(FALSE_DIRECTION_RATE / changed.sum())
    return bool((changed & goes_on).any())


def _main_component(records: Records, z: NDArray) -> NDArray:
    """Each row's place on the axis along which the subjects' means differ most, in SDs."""
    measured = ~np.isnan(z)
    axis = np.linalg.svd(records.means(z), full_matrices=False).Vh[0]
    component = np.nan_to_num(z) @ axis / (measured @ axis**2 + TINY)
    return np.where(measured.any(axis=1), component / (component.std() + TINY), np.nan)


def _has_third_visits(records: Records) -> bool:
    return bool((records.counts > 2).sum() >= FEWEST_THIRDS * (records.counts > 1).sum())


def _within_subjects(records: Records, values: NDArray, measured: NDArray) -> NDArray:
    """(rows, scores): the values less each subject's mean where the score was measured; else 0."""
    values = np.where(measured, values, np.nan)
    return np.nan_to_num(values - records.means(values)[records.subject])
