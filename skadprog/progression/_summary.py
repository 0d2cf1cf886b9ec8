"""The tables of what a fitted course says of the disease."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._arguments import central
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.abnormality import rough_turning_points, turning_points
from skadprog._numerics.course.effects import ONSET, RATE, Doubt, Estimates
from skadprog.progression._fitted import FittedCourse

Part = TypeVar("Part")
CORNER_ALLOWANCE = 0.05  # the SD, as a share of the course, that smooth curves may miss a corner by
REASONS = {
    Doubt.CONSTANT: "it is the same for everyone at {visits}",
    Doubt.COLLINEAR: "it follows from the other covariates at {visits}. Drop one of them",
    Doubt.ONE_RATE: 'everyone has one rate. That needs repeated visits, and warp="affine"',
    Doubt.FEW_ONSETS: "too few onsets were seen",
    Doubt.ONE_SIDED: "all who had an onset lie at one end of it, so the interval is open on one side",
    Doubt.WEAK: "the cohort says almost nothing of it. Use fewer covariates, or more people",
}


def course_summary(fitted: FittedCourse, coverage: float) -> pd.DataFrame:
    effects = _saved(fitted.found.effects, "summary")
    names = fitted.columns.covariates.columns
    kinds = {"onset": ONSET, "rate": RATE} if isinstance(fitted.engine, Stager) else {"rate": RATE}
    figures = _per_unit(fitted, effects, coverage)
    labels = []
    columns = []
    for name, kind in kinds.items():
        _warn(names, effects.doubts[:, kind], name, "their first visit")
        with np.errstate(over="ignore"):
            values = np.exp(figures[..., kind]) if kind == RATE else figures[..., kind]
        labels += [name, f"{name}_lower", f"{name}_upper"]
        columns.append(values.T)
    return pd.DataFrame(np.hstack(columns), pd.Index(names, name="covariate"), labels)


def marker_summary(fitted: FittedCourse, coverage: float) -> pd.DataFrame:
    shifts = _saved(fitted.found.shifts, "summary")
    names = fitted.columns.covariates.columns
    _warn(names, shifts.doubts[:, 0], "markers", "every visit")
    figures = fitted.runner.widen(_per_unit(fitted, shifts, coverage), np.nan)
    keys = pd.MultiIndex.from_product([names, fitted.columns.markers], names=["covariate", "marker"])
    return pd.DataFrame(figures.reshape(3, -1).T, keys, ["shift", "shift_lower", "shift_upper"])


def marker_ordering(fitted: FittedCourse, coverage: float) -> pd.DataFrame:
    course = fitted.joint.course
    findings = fitted.found
    turn = fitted.runner.widen(turning_points(course), np.inf).ravel()
    if findings.rough_draws is None:
        lower, upper = _ends_of_earlier_formats(fitted, turn, coverage)
    else:
        turns = rough_turning_points(course, findings.rough_draws, findings.progress_range)
        lower, upper = _ends(fitted, turns, coverage)
    ends = {"lower": np.minimum(lower, turn), "upper": np.maximum(upper, turn)}
    subtypes = range(len(findings.shares))
    keys = pd.MultiIndex.from_product([subtypes, fitted.columns.markers], names=["subtype", "marker"])
    return pd.DataFrame({"progress": turn, **ends}, keys).sort_values(["subtype", "progress"], kind="stable")


def _ends(fitted: FittedCourse, turns: NDArray, coverage: float) -> NDArray:
    turns = fitted.runner.widen(turns, np.inf).reshape(len(turns), -1)
    return np.quantile(turns, central(coverage), axis=0, method="inverted_cdf")


def _ends_of_earlier_formats(fitted: FittedCourse, turn: NDArray, coverage: float) -> tuple[NDArray, NDArray]:
    """Those models have only smooth curves, so their intervals are widened for corners."""
    course = fitted.joint.course
    others = [replace(course.dynamics, coef=coef) for coef in _saved(fitted.found.draws, "ordering")]
    turns = np.array([turning_points(course, other) for other in others])
    lower, upper = _ends(fitted, turns, coverage)

    allowance = _z(coverage) * np.ptp(fitted.found.progress_range) * CORNER_ALLOWANCE
    finite_lower = np.where(np.isinf(lower), 0, lower)
    centre = np.where(np.isinf(turn), finite_lower, turn)
    below = np.hypot(np.maximum(centre - lower, 0), allowance)
    above = np.hypot(np.maximum(upper - centre, 0), allowance)
    earliest = -np.inf if fitted.timed else 0
    widened_lower = np.where(np.isinf(lower), lower, np.maximum(centre - below, earliest))
    return widened_lower, centre + above


def _z(coverage: float) -> float:
    """The half-width of a central normal interval, in SDs."""
    _, upper = central(coverage)
    return ndtri(upper)


def _per_unit(fitted: FittedCourse, estimates: Estimates, coverage: float) -> NDArray:
    """(estimate and both ends, covariates, ...)."""
    spread = np.where(np.isinf(fitted.columns.spread), 1, fitted.columns.spread)
    lower, upper = estimates.interval(_z(coverage))
    return np.array([estimates.values, lower, upper]) / spread[:, None]


def _saved(part: Part | None, method: str) -> Part:
    if part is None:
        raise ValueError(f"This model was saved by an earlier release, and lacks `{method}`. Fit it again.")
    return part


def _warn(names: list[Hashable], doubts: NDArray, what: str, visits: str) -> None:
    for doubt, reason in REASONS.items():
        chosen = [name for name, each in zip(names, doubts, strict=True) if each == doubt]
        if chosen:
            message = f"The data do not bound the effect of {chosen} on the {what}: {reason}."
            warnings.warn(message.replace("{visits}", visits), UserWarning, stacklevel=4)
