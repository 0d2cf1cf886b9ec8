"""Whether the markers change with time, beyond what practice explains. Without onsets, that is the clock."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.records import Records
from skadprog._numerics.scales import Scales, resolution

USUAL_PRACTICE = 0.25  # SDs that a cognitive test gains at a second sitting (Calamia et al. 2012)
FEWEST_THIRDS = 0.1  # the share of those seen again who must come a third time, to tell practice from change
FALSE_CLOCKS = 0.02  # the chance of finding a change where there is none
FALSE_DIRECTIONS = 0.05  # and of taking practice for one, where the disease adds nothing to it


class Trends(NamedTuple):
    """Per score, from a regression within subjects on time and on being unpractised."""

    slopes: NDArray
    errors: NDArray
    first_test: NDArray

    @classmethod
    def of(cls, records: Records, z: NDArray, practice: NDArray) -> "Trends":
        """`practice` holds the SD of each score's practice effect, before any data."""
        measured = ~np.isnan(z)
        unpractised = Repeats.of(records, measured, 0.0).unpractised
        time, first, z = (
            _within(records, np.where(measured, each, np.nan))
            for each in (records.time[:, None], unpractised[:, None], z)
        )
        unit = np.sqrt(np.square(time).sum(axis=0)) + 1e-100
        design = np.array([time / unit, first])
        noise = np.square(z).sum(axis=0) / np.maximum(measured.sum(axis=0) - len(records.counts), 1)
        penalty = (noise + 1e-9) / np.maximum(practice, 1e-6) ** 2
        squares = np.einsum("ank,bnk->kab", design, design) + 1e-9 * np.eye(2)
        squares[:, 1, 1] += penalty
        inverse = np.linalg.inv(squares)
        coef = np.einsum("kab,bnk,nk->ak", inverse, design, z, optimize=True)

        residuals = z - np.einsum("ank,ak->nk", design, coef)
        influence = np.add.reduceat(np.einsum("kb,bnk->nk", inverse[:, 0], design) * residuals, records.first)
        variance = np.square(influence).sum(axis=0) + (inverse[:, 0, 1] * penalty * practice) ** 2
        # With few subjects, their scatter understates the error.
        variance += inverse[:, 0, 0] * noise / np.maximum(np.count_nonzero(influence, axis=0), 1) * 4
        return cls(coef[0] / unit, np.sqrt(variance) / unit, coef[1])

    @property
    def evidence(self) -> NDArray:
        return self.slopes / (self.errors + 1e-100)


def possible_practice(records: Records, bounds: NDArray) -> NDArray:
    """Per marker. With two visits each, only what looks like a test's score is suspected of it."""
    if _has_third_visits(records):
        return np.full(records.values.shape[1], USUAL_PRACTICE)
    coarse = resolution(np.sort(records.values, axis=0)) > 0
    return USUAL_PRACTICE * (coarse | np.isfinite(bounds).any(axis=0))


def changes_with_time(records: Records, practice: NDArray) -> bool:
    """Whether any marker clearly does, or the main axis along which people differ."""
    z = Scales.learn(records.values).fenced(records.values)
    z -= np.nansum(z, axis=0) / np.maximum((z == z).sum(axis=0), 1)
    axis = np.linalg.svd(records.means(z), full_matrices=False).Vh[0]
    main = np.nan_to_num(z) @ axis / (~np.isnan(z) @ axis**2 + 1e-100)
    main = np.where(np.isnan(z).all(axis=1), np.nan, main / (main.std() + 1e-100))
    z, practice = np.column_stack([z, main]), np.append(practice, practice.max())
    chances = FALSE_CLOCKS / 2 / np.append(np.full(len(axis), len(axis)), 1)
    clear = -ndtri(chances / 2)
    plain, beyond = (Trends.of(records, z, each).evidence for each in (0 * practice, practice))
    # A clear change needs less proof that it goes on the same way after the second visit.
    changed = (np.abs(plain) > clear) & _has_third_visits(records)
    going_on = np.sign(plain) * beyond > -ndtri(FALSE_DIRECTIONS / max(changed.sum(), 1))
    return bool(((np.abs(beyond) > clear) | (changed & going_on)).any())


def _has_third_visits(records: Records) -> bool:
    return bool((records.counts > 2).sum() >= FEWEST_THIRDS * (records.counts > 1).sum())


def _within(records: Records, values: NDArray) -> NDArray:
    return np.nan_to_num(values - records.means(values)[records.subject])
