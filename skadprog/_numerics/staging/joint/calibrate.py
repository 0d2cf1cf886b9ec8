"""Calibrate the joint model on subjects that were left out of its last update."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.staging.calibration import QuantileMap, RiskMap
from skadprog._numerics.staging.joint.answers import JointWarps
from skadprog._numerics.staging.joint.forecast_map import ForecastMap
from skadprog._numerics.staging.joint.labels import guess_unlabelled
from skadprog._numerics.staging.joint.learn import Learned
from skadprog._numerics.staging.joint.model import JointModel, Prediction
from skadprog._numerics.staging.joint.onset_times import OnsetTimes
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.warps import WarpGrid, normalise, risk
from skadprog._numerics.workers import Workers

FLATTERY = 0.45  # chosen on simulated cohorts of 25 to 150 converters
ROWS = 12_000  # more held-out visits than this would add time and no accuracy


@dataclass(frozen=True)
class HeldOut:
    records: Records
    onsets: Onsets
    weights: NDArray  # (rows, nodes)
    prediction: Prediction  # of the later visits of `Records.pairs`


def calibrate(learned: Learned, records: Records, onsets: Onsets, workers: Workers) -> JointWarps:
    model, timescale = learned.model, learned.timescale
    held = _hold_out(learned, records, onsets, workers)
    times = onsets.time[onsets.seen]
    final = len(times) >= 10 and bool((times >= onsets.followed[onsets.seen]).all())
    onset_times = OnsetTimes.learn(model, times, timescale, final)
    truth = held.records.values[held.records.pairs()[1]]
    return JointWarps(
        model,
        onset_times,
        _staging_map(onset_times, held),
        _risk_map(model.grid, held, learned.noticed, timescale),
        ForecastMap.learn(model.scores, held.prediction, truth, held.records.worth(len(truth)), timescale),
        learned.noticed,
    )


def _hold_out(learned: Learned, records: Records, onsets: Onsets, workers: Workers) -> HeldOut:
    stride = len(records.time) // ROWS + 1
    folds = [(subjects[::stride], model) for subjects, model in learned.folds]
    tasks = ((model, records.take(subjects)) for subjects, model in folds)
    weights, predictions = zip(*workers.map(_predict_fold, tasks, len(folds), "Calibrating"), strict=True)
    subjects = np.concatenate([subjects for subjects, _ in folds])
    held = records.take(subjects), onsets.take(subjects)
    return HeldOut(*held, np.concatenate(weights), Prediction.join(predictions))


def _predict_fold(model: JointModel, records: Records) -> tuple[NDArray, Prediction]:
    posterior = np.empty((len(records.time), len(model.prior)))
    prediction = model.predict(records, Queries.between(records, *records.pairs()), posterior)
    return normalise(posterior), prediction


def _staging_map(onset_times: OnsetTimes, held: HeldOut) -> QuantileMap:
    rows = held.onsets.seen[held.records.subject]
    levels = onset_times.level(
        held.weights[rows], held.records.time[rows], held.onsets.time[held.records.subject][rows]
    )
    worth = min(2 * held.onsets.seen.sum() / max(rows.sum(), 1), 1)
    errors = QuantileMap.learn(ndtri(levels.clip(1e-5, 1 - 1e-5))[:, None], worth).errors
    # These converters also shaped the times of onset and everyone else's warps, so they flatter the model.
    away = errors - errors[len(errors) // 2]
    return QuantileMap(errors + away * np.abs(away) * FLATTERY / np.sqrt(held.onsets.seen.sum() + 1))


def _risk_map(grid: WarpGrid, held: HeldOut, noticed: float, timescale: float) -> RiskMap:
    """Each visit before onset is one observation of a censored time to onset."""
    records = held.records
    onsets = guess_unlabelled(grid, held.onsets, held.weights[records.last], noticed).take(records.subject)
    gaps = np.diff(records.time)[np.diff(records.subject) == 0]
    precision = np.median(gaps) / 2 if len(gaps) else 0.1 * timescale  # to which an onset is dated
    window = np.where(
        onsets.seen, np.add.outer([-precision, precision], onsets.time), [onsets.after, onsets.by]
    )
    rows = onsets.ahead_of(records.time)
    time, horizons = records.time[rows], np.maximum(window - records.time, 0).T[rows]
    risks = risk(grid, held.weights[rows], time, horizons)
    return RiskMap.learn(risks, time, horizons, records.worth(len(records.time)), timescale)
