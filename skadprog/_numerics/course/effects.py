"""What the covariates do to onset, to the rate and to the markers, and how surely the cohort says so."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space
from scipy.special import chdtrc

from skadprog._numerics.course.information import Information
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.normal import density
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records

ONSET, RATE = range(2)
KEPT = 0.01  # the share of their penalty that the effects keep, so that all stay finite
CURVES_KEPT = 0.1  # and the curves: a drug that the sick take would otherwise stand in for a bend in them
LONGEST_PROBE = 0.03  # of an error of the log rate; further out, the likelihood is no parabola
CLEAR = 0.01  # a p-value
OTHER_TERMS = 4  # of the prior that onsets must settle: centre, scale, enrolment and the rates' spread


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
    course, x = information.course, records.x[records.first]
    prior = course.prior
    places = prior.named(np.arange(len(prior.parameters)))
    chosen = np.column_stack([places.sooner, places.faster])
    values, errors = (each[chosen] for each in _unpenalised(information, chosen.ravel()))
    for k in np.flatnonzero(course.changed(records)):
        errors[k, RATE] *= information.roughness(places.faster[k], min(errors[k, RATE], LONGEST_PROBE))

    doubts = np.where(errors > prior.leeway[chosen], Doubt.WEAK, Doubt.NONE)
    ill = onsets.ill
    if 0 < onsets.seen.sum() <= x.shape[1] + OTHER_TERMS:
        doubts[:] = Doubt.FEW_ONSETS
    if len(course.states.rates) == 1:
        doubts[:, RATE] = Doubt.ONE_RATE
    # A covariate that changes shows its effect on the rate within people too.
    later = np.where(course.drives, records.x, x[records.subject])
    structural = np.column_stack([_design_doubts(x), _design_doubts(later)])
    doubts = np.where(structural, structural, doubts)
    unit = np.array([course.dynamics.timescale, 1])
    estimates = Estimates.of(values * unit, errors * unit, doubts)

    # If only people at one end of a covariate had an onset, no effect in that direction is too large.
    for k in np.flatnonzero(np.isin(doubts[:, ONSET], [Doubt.NONE, Doubt.WEAK]) & ill.any()):
        for end, side in (x[:, k].min(), estimates.below), (x[:, k].max(), estimates.above):
            if (x[ill, k] == end).all():
                estimates.values[k, ONSET] = values[k, ONSET] * unit[ONSET]
                side[k, ONSET] = np.inf
                doubts[k, ONSET] = Doubt.ONE_SIDED
    return estimates


def decide_who_progresses(information: Information) -> bool:
    """Whether the covariates clearly change the share of stable people, by Wald's test."""
    prior = information.course.prior
    places = prior.named(np.arange(len(prior.parameters))).steadier
    if not (prior.has_stable and len(places)):
        return False
    covariance = information.covariance()[np.ix_(places, places)]
    steadier = prior.terms.steadier
    return bool(chdtrc(len(places), steadier @ np.linalg.solve(covariance, steadier)) < CLEAR)


def marker_effects(information: Information, records: Records) -> Estimates:
    """(covariates, markers): the shift of each marker in its own unit, averaged over the visits."""
    course = information.course
    dynamics, factors = course.dynamics, course.factors
    p, m = dynamics.n_covariates, dynamics.coef.shape[1]
    places = slice(-(p + 1) * m, -m)
    covariance = information.covariance()[places, places].reshape(p, m, p, m) * information.independent_share
    shifts = dynamics.coef[dynamics.n_curve_terms : -1]
    own: NDArray | float = 0.0
    if factors is not None:
        # What the factors leave of each marker had a regression of its own.
        shifts = factors.expand(shifts, None, factors.effects[1:])
        centred = records.x - records.x.mean(axis=0)
        precision = np.diag(np.linalg.inv(centred.T @ centred + np.eye(p)))
        level, _, noise = factors.variances
        own = np.outer(precision, level * records.counts.mean() + noise)
    errors = np.sqrt(course.variances(np.einsum("kikj->kij", covariance), own))
    slopes = _mean_slopes(course.markers, records.values)
    doubts = _design_doubts(records.x)[:, None].repeat(len(slopes), axis=1)
    return Estimates.of(shifts * slopes, errors * slopes, doubts)


def _unpenalised(information: Information, effects: NDArray) -> tuple[NDArray, NDArray]:
    """The prior's parameters and their errors, a Newton step on, with `effects` and curves held less."""
    prior, dynamics = information.course.prior, information.course.dynamics
    size = len(prior.parameters)
    released = np.zeros(len(information.scatter))
    released[effects] = (1 - KEPT) * prior.precision[effects]
    covariance = information.covariance(CURVES_KEPT, released)[:size]
    curves = (1 - CURVES_KEPT) * dynamics.curve_penalty() @ dynamics.coef.ravel()
    pull = np.append(released[:size] * prior.parameters, curves)
    return prior.parameters + covariance @ pull, np.sqrt(np.diag(covariance) * information.independent_share)


def _design_doubts(x: NDArray) -> NDArray:
    """Per column: whether it is constant, or a combination of the others."""
    centred = x - x.mean(axis=0)
    constant = np.ptp(x, axis=0) < 1e-9
    collinear = np.zeros(len(constant), dtype=bool)
    if not constant.all():
        collinear = (np.abs(null_space(centred.T @ centred, 1e-10)) > 1e-4).any(axis=1)
    return np.select([constant, collinear], [Doubt.CONSTANT, Doubt.COLLINEAR], Doubt.NONE)


def _mean_slopes(markers: Markers, values: NDArray) -> NDArray:
    """How far each marker's mean moves with its score. A grade moves as people cross its edges."""
    lower, upper = markers.observe(values)
    z, nudge = typical_scores(lower, upper), 0.05
    slopes = np.nanmean(markers.inverse(z + nudge) - markers.inverse(z - nudge), axis=0) / (2 * nudge)
    for k in np.flatnonzero(markers.graded):
        slopes[k] = markers.step[k] * density(np.unique(upper[np.isfinite(upper[:, k]), k])).sum()
    return slopes
