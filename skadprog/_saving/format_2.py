"""The migration of format 2's course models. Each function only rearranges the file's numbers."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.states import States
from skadprog._numerics.tolerances import TINY
from skadprog._saving.plain import Fields, Saved

MOST_HAZARD = 1000.0  # where the threshold's hazard levelled off


def time_warp_regressor(fields: Fields) -> Saved:
    if "warps_" not in fields:
        return Saved("TimeWarpRegressor/3", fields)
    kept = _without(fields, "markers_", "events_", "effects_")
    curves = fields["model_"].fields
    engine = kept.pop("warps_")
    findings = None
    if engine.tag != "IndependentWarps/1":
        findings = _findings(np.ones(1), curves["progress_range_"])
    follow_up = {
        "longest": kept.pop("horizon_"),
        "overdue": kept.pop("overdue_"),
        "midway": kept.pop("midway_"),
    }
    course = {
        "columns": curves["columns_"],
        "runner": kept.pop("runner_"),
        "pace": kept.pop("pace_"),
        "engine": engine,
        "findings": findings,
        "follow_up": Saved("FollowUp/1", follow_up),
    }
    return Saved("TimeWarpRegressor/3", kept | {"_course": Saved("FittedCourse/1", course)})


def boosted_forecaster(fields: Fields) -> Saved:
    if "stager_" not in fields:
        return Saved("BoostedForecaster/3", fields)
    stager = time_warp_regressor(fields["stager_"].fields)
    course = _changed(stager.fields["_course"], engine=fields["warps_"])
    kept = _without(fields, "warps_", "markers_")
    return Saved("BoostedForecaster/3", kept | {"stager_": stager, "_course": course})


def mixture(fields: Fields) -> Saved:
    """Its subtypes were numbered on the way out. Now they are kept in that order."""
    if "warps_" not in fields:
        return Saved("DiseaseCourseMixture/2", fields)
    kept = _without(fields, "markers_")
    order = kept.pop("order_")
    engine = kept.pop("warps_")
    old = engine.fields["course"]
    prior = old.fields["prior"]
    dynamics = old.fields["dynamics"]
    size = len(dynamics.fields["spline"].fields["breaks"]) + 2
    terms = _by_subtype(order, size, len(dynamics.fields["coef"]))
    states = _by_subtype(order, prior.fields["base"].size, len(prior.fields["traits"]))
    ordered = _changed(
        old,
        prior=_changed(prior, traits=prior.fields["traits"][states]),
        dynamics=_changed(dynamics, coef=dynamics.fields["coef"][terms]),
    )
    draws = _unpractised(kept.pop("draws_")[:, terms])
    course = {
        "columns": kept.pop("columns_"),
        "runner": kept.pop("runner_"),
        "pace": kept.pop("pace_"),
        "engine": _changed(engine, course=ordered),
        "findings": _findings(kept.pop("weights_"), kept.pop("progress_range_"), draws),
        "timed": kept.pop("timed_"),
    }
    return Saved("DiseaseCourseMixture/2", kept | {"_course": Saved("FittedCourse/1", course)})


def calibrated(fields: Fields) -> Saved:
    return Saved("Calibrated/2", _with_wider_shift(fields))


def stager(fields: Fields) -> Saved:
    return Saved("Stager/2", _stager(fields))


def boosted(fields: Fields) -> Saved:
    return Saved("Boosted/2", _stager(fields))


def dynamics(fields: Fields) -> Saved:
    """It knew no practice, and only its last scores could turn."""
    m = fields["coef"].shape[1]
    turning = tuple(range(m - fields.get("n_free", 0), m))
    changed = {"coef": _unpractised(fields["coef"]), "turning": turning}
    return Saved("Dynamics/3", _without(fields, "n_free") | changed)


def prior(fields: Fields) -> Saved:
    traits = fields["traits"]
    constant = fields["tilt"][0]
    table = {"base": np.resize(fields["base"], len(traits)), "traits": traits, "tilt": fields["tilt"][1:]}
    parameters = {"parameters": constant, "usual": constant, "leeway": np.zeros_like(constant)}
    return Saved("TabulatedPrior/1", table | parameters)


def threshold(fields: Fields) -> Saved:
    return Saved("Threshold/2", fields | {"most": MOST_HAZARD})


def _stager(fields: Fields) -> Fields:
    """Its kernel was each state's chance of an onset in each bin, times how often that bin was seen."""
    old = fields["onset_times"].fields
    chances = States(**fields["course"].fields["states"].fields).onset_between(old["edges"])
    seen = old["kernel"].sum(axis=0) / (chances + TINY).sum(axis=0)
    weights = {"seen": np.array([seen, seen]), "shares": np.array([1.0, 0.0])}
    onset_times = Saved("OnsetTimes/3", _without(old, "kernel", "final") | weights)
    kept = _without(_with_wider_shift(fields), "span")
    return kept | {"onset_times": onset_times, "hazards": _hazards(fields)}


def _hazards(stager: Fields) -> Saved:
    """They were straight in each score, and faded evenly."""
    old = stager["hazards"]
    dynamics = stager["course"].fields["dynamics"].fields
    coef = np.pad(old.fields["coef"], ((0, 0), (0, 0), (0, dynamics["coef"].shape[1])))
    added = {"coef": coef, "lateness": np.linspace(-1, 1, len(old.fields["edges"]) - 1)}
    return Saved("Hazards/2" if old.tag == "Hazards/1" else old.tag, old.fields | added)


def _with_wider_shift(fields: Fields) -> Fields:
    """The forecasts' shift has gained a feature for the last visit's noise, and one for each covariate."""
    n_added = len(fields["course"].fields["prior"].fields["tilt"])
    shift = fields["shift"].fields
    coef = np.pad(shift["coef"], ((0, 0), (0, n_added)))
    return fields | {"shift": Saved("Shift/2", shift | {"coef": coef})}


def _findings(shares: NDArray, progress_range: tuple, draws: NDArray | None = None) -> Saved:
    """The effects of format 2 were wrong, so `summary` asks for a refit."""
    known = {"shares": shares, "progress_range": progress_range, "draws": draws}
    return Saved("Findings/1", known | {"effects": None, "shifts": None})


def _unpractised(coef: NDArray) -> NDArray:
    """With a row of zeros for the first test."""
    return np.concatenate([coef, np.zeros_like(coef[..., :1, :])], axis=-2)


def _by_subtype(order: NDArray, size: int, total: int) -> NDArray:
    """Rows that put blocks of this size in that order. Those after the blocks stay."""
    blocks = (size * order[:, None] + np.arange(size)).ravel()
    return np.append(blocks, np.arange(len(blocks), total))


def _changed(saved: Saved, **fields: object) -> Saved:
    return Saved(saved.tag, saved.fields | fields)


def _without(fields: Fields, *names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}
