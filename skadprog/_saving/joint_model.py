"""The migration of format 1's joint model to the course model, of which it is nearly a special case."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.calibration.forecasts import ForecastMap, Shift
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.landmarks import Exposure, feature_kinds, visit_features
from skadprog._numerics.calibration.onset_times import OnsetTimes
from skadprog._numerics.calibration.quantiles import QuantileMap
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.covariances import Covariances
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.simulate import draw_scores
from skadprog._numerics.course.states import States
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.splines import Spline
from skadprog._saving.plain import Saved
from skadprog.progression._boosting.boosted import parts_of

Fields = dict[str, Any]


def time_warp_regressor(fields: Fields) -> Saved:
    if "warps_" not in fields:
        return Saved("TimeWarpRegressor/2", fields)
    kept = {name: value for name, value in fields.items() if name != "follow_up_"}
    # The length of follow-up was all that the file kept of how far the cohort could see.
    span = fields["model_"].fields["progress_range_"]
    longest = float(np.fmax(fields["follow_up_"][1], -span[0]))
    if fields["warps_"].tag == "JointWarps/1":
        kept["warps_"] = _stager(fields["warps_"].fields, np.array([-longest, max(longest, span[1])]))
    added = {"horizon_": longest, "overdue_": 0.0, "events_": [1], "effects_": None, "converged_": True}
    return Saved("TimeWarpRegressor/2", kept | added)


def boosted_forecaster(fields: Fields) -> Saved:
    if "stager_" not in fields:
        return Saved("BoostedForecaster/2", fields)
    kept, stager = dict(fields), time_warp_regressor(fields["stager_"].fields)
    parts, correction = parts_of(stager.fields["warps_"]), kept.pop("correction_")
    model = fields["stager_"].fields["warps_"].fields["model"].fields
    markers, timescale = parts["course"].markers, parts["course"].dynamics.timescale
    if correction is not None:
        own = {name: value for name, value in correction.fields.items() if name != "scores"}
        correction = Saved("ForecastCorrection/2", own | {"markers": markers})
    parts |= {
        "forecasts": _forecasts(kept.pop("forecasts_").fields, parts["course"], model),
        "horizon": 1.5 * timescale,
    }
    parts |= {"staging": kept.pop("staging_"), "risks": kept.pop("risk_"), "correction": correction}
    return Saved("BoostedForecaster/2", kept | {"stager_": stager, "warps_": Saved("Boosted/1", parts)})


def _stager(old: Fields, span: NDArray) -> Stager:
    onsets, timescale = old["onsets"].fields, old["risks"].fields["timescale"]
    course = _course(old["model"].fields, timescale, Events(old["noticed"], onsets["final"]))
    forecasts = _forecasts(old["forecasts"].fields, course, old["model"].fields)
    m, unmoved = len(course.markers.step), np.zeros(2 + len(feature_kinds(course)))
    return Stager(
        course=course,
        shift=Shift(np.zeros((m, 9)), np.zeros(3)),
        forecasts=forecasts,
        surprises=QuantileMap.learn(np.empty((0, 1)), 1.0),
        onset_times=OnsetTimes(
            **onsets, timescale=timescale, coef=unmoved, levels=QuantileMap(**old["staging"].fields)
        ),
        hazards=_hazards(course, old["risks"].fields["coef"], -span[0] or timescale),
        span=span,
    )


def _course(old: Fields, timescale: float, events: Events) -> Course:
    """Blocks of markers become one matrix. A block's power becomes extra variance along its curves."""
    states, dynamics, scores = States(**old["grid"].fields), old["dynamics"].fields, old["scores"].fields
    spline, m = Spline(**dynamics["spline"].fields), len(scores["step"])
    coef, matrices = np.zeros((dynamics["coef"].shape[1], m)), np.zeros((3, m, m))
    for block, members in enumerate(old["blocks"].fields["members"]):
        real = members >= 0
        coef[:, members[real]] = dynamics["coef"][block][:, real]
        own = dynamics["covariances"][:, block][:, real][:, :, real]
        course = (spline(np.array([timescale])) - spline(np.array([-timescale])))[0] @ coef[
            : spline.size, members[real]
        ]
        along = np.outer(course, course) / (np.linalg.solve(own, course) @ course + 1e-9)[:, None, None]
        matrices[:, members[real, None], members[real]] = own + (1 / old["temper"][block] - 1) * along
    never = np.zeros(m, dtype=bool)
    tilt = np.zeros((1 + len(coef) - spline.size, 1))
    return Course(
        states,
        Prior(np.log(old["prior"]).reshape(states.shape[1:]), np.zeros((len(states.r), 1)), tilt, 10.0, 0),
        Markers(**scores, graded=never),
        None,
        Dynamics(spline, coef, Covariances(matrices, timescale, never), timescale, 1.0),
        events,
    )


def _forecasts(old: Fields, course: Course, model: Fields) -> ForecastMap:
    """The variance that stands for a block's power is taken out of the forecasts again."""
    members, timescale = model["blocks"].fields["members"], old["timescale"]
    before = np.einsum("kbmm->kbm", model["dynamics"].fields["covariances"])[:, members >= 0]
    after = np.einsum("kmm->km", course.dynamics.covariances.matrices)
    change = np.array([0, timescale / 2, 1.5])  # the usual error of a forecast, in A, C and B
    narrower = np.log(change @ before[:, np.argsort(members[members >= 0])] / (change @ after)) / 2
    coef = np.column_stack([old["coef"], -narrower / 2, 0 * narrower])
    coef[:, 0] += narrower
    return ForecastMap(course.markers, np.array([coef, coef]), QuantileMap(**old["shape"].fields), timescale)


def _hazards(course: Course, coef: NDArray, longest: float) -> Hazards:
    """Risks were a logistic function of the threshold's. Fit hazards to it, on simulated patients."""
    n, timescale, m = 200, course.dynamics.timescale, len(course.markers.step)
    time, x = np.tile(timescale * np.array([0, 0.4, 1.2]), n), np.zeros((3 * n, len(course.prior.tilt) - 1))
    blank = Records(np.full((n, m), np.nan), x[:n], np.zeros(n), np.ones(n, dtype=int))
    scores = draw_scores(
        course, blank, Queries(np.arange(n).repeat(3), time, x), 1, 0.0, np.random.default_rng(0)
    )
    records = Records(course.markers.draw(scores[:, 0]), x, time, np.full(n, 3))
    posterior, threshold = course.infer(records), Threshold(course.states, timescale, past=0.0)

    free, edges = threshold.free(posterior.weights), longest * np.linspace(0, 1, 13) ** 2
    log_free = threshold.log_free(free, time[:, None] + edges)
    own = np.clip(-np.expm1(log_free[:, 1:] - log_free[:, :1]), 1e-7, 1 - 1e-7)
    new, middle = np.exp(-2 * time[:, None] / timescale), 4 * np.sqrt(own) - 3
    terms = np.broadcast_arrays(1.0, new, logit(own), middle, new * middle, np.log(edges[1:] / timescale))
    chances = np.diff(expit(np.tensordot(coef, terms, 1)), prepend=0, append=1).clip(0)
    rows, fate = np.indices(chances.shape).reshape(2, -1)
    duration = np.append((edges[1:] + edges[:-1]) / 2, longest)[fate]
    exposure = Exposure(rows, duration, 1 * (fate < len(edges) - 1), 10 * chances.ravel(), rows, longest)
    return Hazards.learn(
        threshold, free, time, visit_features(course, records, posterior), feature_kinds(course), exposure
    )
