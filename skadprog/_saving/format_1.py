"""The migration of format 1's joint model, which is nearly a special case of format 2's course model."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.states import States
from skadprog._numerics.splines import Spline
from skadprog._numerics.tolerances import SLACK
from skadprog._saving.plain import Fields, Saved

N_PIECES = 48  # of the hazards that stand for its risks
N_SHIFTS = 9  # features of format 2's forecasts
N_CORE = 4  # and of its visits, before the covariates
BOOSTED_HORIZON = 1.5  # timescales, at which format 1 learned its correction of risks


def time_warp_regressor(fields: Fields) -> Saved:
    if "warps_" not in fields:
        return Saved("TimeWarpRegressor/2", fields)
    kept = {name: value for name, value in fields.items() if name != "follow_up_"}
    # The length of follow-up was all that the file kept of how far the cohort could see.
    earliest, _ = fields["model_"].fields["progress_range_"]
    longest = float(np.fmax(fields["follow_up_"][1], -earliest))
    if fields["warps_"].tag == "JointWarps/1":
        kept["warps_"] = _stager(fields["warps_"].fields, longest)
    added = {"horizon_": longest, "overdue_": 0.0, "events_": [1], "effects_": None, "converged_": True}
    return Saved("TimeWarpRegressor/2", kept | added)


def boosted_forecaster(fields: Fields) -> Saved:
    if "stager_" not in fields:
        return Saved("BoostedForecaster/2", fields)
    kept = dict(fields)
    stager = time_warp_regressor(fields["stager_"].fields)
    parts = dict(stager.fields["warps_"].fields)
    correction = kept.pop("correction_")
    model = fields["stager_"].fields["warps_"].fields["model"].fields
    course = parts["course"].fields
    if correction is not None:
        own = {name: value for name, value in correction.fields.items() if name != "scores"}
        correction = Saved("ForecastCorrection/2", own | {"markers": course["markers"]})
    parts |= {
        "forecasts": _forecasts(kept.pop("forecasts_").fields, course, model),
        "horizon": BOOSTED_HORIZON * course["dynamics"].fields["timescale"],
        "staging": kept.pop("staging_"),
        "risks": kept.pop("risk_"),
        "correction": correction,
    }
    return Saved("BoostedForecaster/2", kept | {"stager_": stager, "warps_": Saved("Boosted/1", parts)})


def _stager(old: Fields, longest: float) -> Saved:
    model, onsets, risks = (old[name].fields for name in ("model", "onsets", "risks"))
    timescale = risks["timescale"]
    m = len(model["scores"].fields["step"])
    events = Saved("Events/1", {"noticed": old["noticed"], "final": onsets["final"]})
    course = _course(model, timescale, events)
    n_covariates = len(course["prior"].fields["tilt"]) - 1
    n_features = N_CORE + n_covariates + 2 * m
    levels = Saved("QuantileMap/1", old["staging"].fields)
    onset_times = onsets | {"timescale": timescale, "coef": np.zeros(2 + n_features), "levels": levels}
    hazards = {
        "threshold": Saved("Threshold/1", {"states": course["states"], "timescale": timescale}),
        "edges": (longest or timescale) * np.linspace(0, 1, N_PIECES + 1) ** 2,
        "causes": np.array([1]),
        "baseline": np.zeros((1, N_PIECES)),
        "coef": np.zeros((1, 2, 1 + n_features)),
        "logistic": risks["coef"],
    }
    parts = {
        "course": Saved("Course/1", course),
        "shift": Saved("Shift/1", {"coef": np.zeros((m, N_SHIFTS)), "latest": np.zeros(3)}),
        "forecasts": _forecasts(old["forecasts"].fields, course, model),
        "surprises": None,
        "onset_times": Saved("OnsetTimes/2", onset_times),
        "hazards": Saved("LogisticHazards/1", hazards),
    }
    return Saved("Stager/1", parts)


def _course(old: Fields, timescale: float, events: Saved) -> Fields:
    coef, matrices = _joined(old, timescale)
    spline = old["dynamics"].fields["spline"]
    never = np.zeros(coef.shape[1], dtype=bool)
    covariances = Saved("Covariances/1", {"matrices": matrices, "timescale": timescale, "yes_no": never})
    dynamics = {"spline": spline, "coef": coef, "covariances": covariances}
    states = States(**old["grid"].fields)
    traits = np.column_stack([states.p0 / states.p0.std(), np.log(states.r)])  # for `adapt` to tilt
    n_covariates = len(coef) - Spline(**spline.fields).size
    tilt = np.zeros((1 + n_covariates, 2))
    return {
        "states": old["grid"],
        "prior": Saved("Prior/1", {"base": np.log(old["prior"]), "traits": traits, "tilt": tilt}),
        "markers": Saved("Markers/1", old["scores"].fields | {"graded": never}),
        "factors": None,
        "dynamics": Saved("Dynamics/2", dynamics | {"timescale": timescale, "smoothness": 1.0}),
        "events": events,
    }


def _joined(old: Fields, timescale: float) -> tuple[NDArray, NDArray]:
    """Blocks of markers become one matrix. A block's power becomes extra variance along its curves."""
    dynamics = old["dynamics"].fields
    m = len(old["scores"].fields["step"])
    spline = Spline(**dynamics["spline"].fields)
    across_onset = np.diff(spline(np.array([-timescale, timescale])), axis=0)[0]
    coef = np.zeros((dynamics["coef"].shape[1], m))
    matrices = np.zeros((3, m, m))
    for block, members in enumerate(old["blocks"].fields["members"]):
        real = members >= 0
        markers = members[real]
        coef[:, markers] = dynamics["coef"][block][:, real]
        own = dynamics["covariances"][:, block][:, real][:, :, real]
        change = across_onset @ coef[: spline.size, markers]
        information = np.linalg.solve(own, change) @ change
        along = np.outer(change, change) / (information + SLACK)[:, None, None]
        matrices[:, markers[:, None], markers] = own + (1 / old["temper"][block] - 1) * along
    return coef, matrices


def _forecasts(old: Fields, course: Fields, model: Fields) -> Saved:
    """The variance that stands for a block's power is taken out of the forecasts again."""
    members = model["blocks"].fields["members"]
    timescale = old["timescale"]
    before = np.einsum("kbmm->kbm", model["dynamics"].fields["covariances"])[:, members >= 0]
    after = np.einsum("kmm->km", course["dynamics"].fields["covariances"].fields["matrices"])
    change = np.array([0, timescale / 2, 1.5])  # the usual error of a forecast, in A, C and B
    before = before[:, np.argsort(members[members >= 0])]  # in the markers' order
    narrower = np.log(change @ before / (change @ after)) / 2
    coef = np.column_stack([old["coef"], -narrower / 2, np.zeros_like(narrower)])
    coef[:, 0] += narrower
    shape = Saved("QuantileMap/1", old["shape"].fields)
    fields = {"markers": course["markers"], "coef": np.array([coef, coef]), "shape": shape}
    return Saved("ForecastMap/2", fields | {"timescale": timescale})
