"""What the covariates do to onset, to the rate and to the markers, and how surely the cohort says so."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space
from scipy.special import chdtrc

from skadprog._numerics.course.constants import (
    COLLINEAR_VARIANCE,
    COLLINEAR_WEIGHT,
    CURVE_PENALTY_SHARE,
    EFFECT_PENALTY_SHARE,
    EFFECT_PRECISION,
    LONGEST_PROBE,
    ROUNDING,
    SLOPE_HALF_WIDTH,
    STABLE_EFFECT_P_VALUE,
)
from skadprog._numerics.course.factors import Factors
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import density
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records

ONSET, RATE = range(2)  # the columns of `course_effects`
SETTLED_BY_ONSETS = ("centre", "log_scale", "log_enrolment", "log_spread")  # beside the effects


class Doubt(IntEnum):
    """Why an effect has no estimate, or no finite interval."""

    NONE = 0
    CONSTANT = 1
    COLLINEAR = 2
    ONE_RATE = 3
    FEW_ONSETS = 4
    ONE_SIDED = 5
    WEAK = 6


@dataclass(frozen=True)
class Estimates:
    """Per SD of each covariate, which lies along the first axis."""

    values: NDArray
    below: NDArray  # the standard error on each side
    above: NDArray
    doubts: NDArray

    @classmethod
    def of(cls, values: NDArray, errors: NDArray, doubts: NDArray) -> "Estimates":
        known = doubts == Doubt.NONE
        errors = np.where(known, errors, np.inf)
        return cls(np.where(known, values, np.nan), errors, errors.copy(), doubts)

    def interval(self, z: float) -> tuple[NDArray, NDArray]:
        centre = np.nan_to_num(self.values)
        return centre - z * self.below, centre + z * self.above


def course_effects(information: Information, records: Records, onsets: Onsets) -> Estimates:
    """(covariates, 2): how much sooner onset comes, and the log of the factor on the rate."""
    course = information.course
    terms = course.prior.places
    places = np.column_stack([terms.sooner, terms.faster])
    parameters, all_errors = _unpenalised(information, places.ravel())
    errors = all_errors[places]
    for k in np.flatnonzero(course.changed(records)):
        errors[k, RATE] *= information.sandwich_factor(places[k, RATE], min(errors[k, RATE], LONGEST_PROBE))

    doubts = _course_doubts(course, records, onsets, weak=errors > course.prior.leeway[places])
    unit = np.array([course.dynamics.timescale, 1])
    values = parameters[places] * unit
    estimates = Estimates.of(values, errors * unit, doubts)
    if onsets.ill.any():
        _open_one_side(estimates, values, records.x[records.first], onsets.ill)
    return estimates


def _course_doubts(course: Course, records: Records, onsets: Onsets, weak: NDArray) -> NDArray:
    """(covariates, 2). A later reason replaces an earlier one."""
    x = records.x[records.first]
    doubts = np.where(weak, Doubt.WEAK, Doubt.NONE)
    if 0 < onsets.seen.sum() <= x.shape[1] + len(SETTLED_BY_ONSETS):
        doubts[:] = Doubt.FEW_ONSETS
    if len(course.states.rates) == 1:
        doubts[:, RATE] = Doubt.ONE_RATE
    # A covariate that changes shows its effect on the rate within people too.
    for_rate = np.where(course.drives, records.x, x[records.subject])
    of_design = np.column_stack([_design_doubts(x), _design_doubts(for_rate)])
    return np.where(of_design != Doubt.NONE, of_design, doubts)


def _open_one_side(estimates: Estimates, values: NDArray, x: NDArray, ill: NDArray) -> None:
    """If only people at one end of a covariate had an onset, no effect in that direction is too large."""
    estimable = np.isin(estimates.doubts[:, ONSET], [Doubt.NONE, Doubt.WEAK])
    all_lowest = estimable & (x[ill] == x.min(axis=0)).all(axis=0)
    all_highest = estimable & (x[ill] == x.max(axis=0)).all(axis=0)
    estimates.below[all_lowest, ONSET] = np.inf
    estimates.above[all_highest, ONSET] = np.inf
    one_sided = all_lowest | all_highest
    estimates.values[one_sided, ONSET] = values[one_sided, ONSET]
    estimates.doubts[one_sided, ONSET] = Doubt.ONE_SIDED


def decide_who_progresses(information: Information) -> bool:
    """Whether the covariates clearly change the share of stable people, by Wald's test."""
    prior = information.course.prior
    places = prior.places.steadier
    if not prior.has_stable or len(places) == 0:
        return False
    covariance = information.covariance[np.ix_(places, places)]
    effects = prior.terms.steadier
    chi_squared = effects @ np.linalg.solve(covariance, effects)
    return bool(chdtrc(len(places), chi_squared) < STABLE_EFFECT_P_VALUE)


def marker_effects(information: Information, records: Records) -> Estimates:
    """(covariates, markers): the shift of each marker in its own unit, averaged over the visits."""
    course = information.course
    shifts = course.dynamics.covariate_coef
    n_covariates, n_scores = shifts.shape
    if n_covariates == 0:
        nothing = np.empty((0, records.values.shape[1]))
        return Estimates.of(nothing, nothing, nothing.astype(int))

    places = slice(-n_scores - shifts.size, -n_scores)  # only the effects of a first test come after them
    covariance = information.covariance[places, places] * information.independent_share
    per_covariate = np.einsum("kikj->kij", covariance.reshape(*shifts.shape, *shifts.shape))
    own: NDArray | float = 0.0
    if course.factors is not None:
        shifts = course.factors.expand(shifts, None, course.factors.effects[1:])
        own = _own_shift_variances(course.factors, records)
    errors = np.sqrt(course.variances(per_covariate, own))

    slopes = _mean_slopes(course.markers, records.values)
    doubts = _design_doubts(records.x)[:, None].repeat(len(slopes), axis=1)
    return Estimates.of(shifts * slopes, errors * slopes, doubts)


def _own_shift_variances(factors: Factors, records: Records) -> NDArray:
    """(covariates, summarised markers). What the factors leave of each marker had a regression of its own."""
    centred = records.x - records.x.mean(axis=0)
    information = centred.T @ centred + EFFECT_PRECISION * np.eye(centred.shape[1])
    per_visit = factors.own_level * records.counts.mean() + factors.own_noise  # a subject's level repeats
    return np.outer(np.diag(np.linalg.inv(information)), per_visit)


def _unpenalised(information: Information, effects: NDArray) -> tuple[NDArray, NDArray]:
    """The prior's parameters and their errors, after a Newton step that takes off most of some penalties.

    Those are the penalties of the curves, and of the parameters at the places `effects`.
    """
    prior = information.course.prior
    coef = information.course.dynamics.coef.ravel()
    size = len(prior.parameters)
    released = np.zeros(len(information.scatter))
    released[effects] = (1 - EFFECT_PENALTY_SHARE) * prior.precision[effects]
    covariance = information.relaxed_covariance(CURVE_PENALTY_SHARE, released)[:size]

    pull_of_prior = released[:size] * prior.parameters
    pull_of_curves = (1 - CURVE_PENALTY_SHARE) * information.curve_penalty @ coef
    step = covariance @ np.append(pull_of_prior, pull_of_curves)
    return prior.parameters + step, np.sqrt(np.diag(covariance) * information.independent_share)


def _design_doubts(x: NDArray) -> NDArray:
    """Per column: whether it is constant, or a combination of the others."""
    constant = np.ptp(x, axis=0) < ROUNDING
    collinear = np.zeros(len(constant), dtype=bool)
    if not constant.all():
        centred = x - x.mean(axis=0)
        constant_combinations = null_space(centred.T @ centred, rcond=COLLINEAR_VARIANCE)
        collinear = (np.abs(constant_combinations) > COLLINEAR_WEIGHT).any(axis=1)
    return np.select([constant, collinear], [Doubt.CONSTANT, Doubt.COLLINEAR], Doubt.NONE)


def _mean_slopes(markers: Markers, values: NDArray) -> NDArray:
    """How far each marker's mean moves with its score. A grade moves as people cross its edges."""
    lower, upper = markers.observe(values)
    z = typical_scores(lower, upper)
    rises = markers.inverse(z + SLOPE_HALF_WIDTH) - markers.inverse(z - SLOPE_HALF_WIDTH)
    slopes = np.nanmean(rises, axis=0) / (2 * SLOPE_HALF_WIDTH)
    for k in np.flatnonzero(markers.graded):
        edges = np.unique(upper[np.isfinite(upper[:, k]), k])
        slopes[k] = markers.step[k] * density(edges).sum()
    return slopes
