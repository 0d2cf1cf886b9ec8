"""What each correction of the course model gains: every error without it, over the same error with it.

Run: python benchmarks/ablation.py DATA   (two minutes)
It uses three inner folds of the subjects in folds 1 to 4, on which the settings were chosen.
"""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from _common import parser, show
from cohorts import fit, tasks
from protocols import studies
from scipy.special import ndtri

from skadprog._numerics.calibration.quantiles import LEVELS, QuantileMap

TAILS = np.array([0.05, 0.95])


def changed(part, **fields):
    return lambda warps: replace(warps, **{part: replace(getattr(warps, part), **_made(warps, part, fields))})


def _made(warps, part, fields):
    return {name: make(getattr(getattr(warps, part), name)) for name, make in fields.items()}


def normal(shape):
    return QuantileMap(ndtri(LEVELS)[:, None] + 0 * shape.errors)


WITHOUT = {
    "nothing": lambda warps: warps,
    "the forecasts' shift": changed("shift", coef=np.zeros_like),
    "their spread and shape": changed("forecasts", coef=np.zeros_like, shape=normal),
    "survivors' weights": changed("course", events=lambda events: replace(events, final=False)),
    "the regression of a seen onset": changed("onset_times", coef=np.zeros_like),
    "midway dating": None,
    "the hazards": None,
}


def answers(model, study, test, without):
    model, X, (past, future) = copy(model), test[study.columns], studies.halves(test)
    model.warps_ = (WITHOUT[without] or WITHOUT["nothing"])(model.warps_)
    model.midway_ &= without != "midway dating"
    fan, risks = (
        model.forecast(past[study.columns], future.index, [0.05, 0.5, 0.95]),
        model.risk(X, study.horizons),
    )
    if without == "the hazards":  # the threshold's own risk
        time = X.index.get_level_values("time").to_series(X.index)
        time, weights = (
            (time - time.groupby("subject").transform("first")).to_numpy(),
            model.posterior(X).to_numpy(),
        )
        free = [
            np.vecdot(weights, model.warps_.course.states.onset_after(time + h)) for h in (0, *study.horizons)
        ]
        risks[:] = 1 - np.array(free[1:]).T / (free[0][:, None] + 1e-300)
    found = {("staging", "years"): pd.Series(model.predict(X, onset_seen=True), X.index), "fan": fan}
    found |= {("forecast", target): fan[target, 0.5] for target in study.targets}
    return found | {("risk", horizon): risks[horizon] for horizon in study.horizons}


def errors(study, folds):
    found, scores = {key: pd.concat([fold[key] for fold in folds]) for key in folds[0]}, {}
    for task in tasks(study):
        if task.kind != "AUC":
            scores[task.kind, task.key[1]] = task.score(task.rows_of(found[task.key]), 1)
        if task.kind == "forecast":
            missed = task.truth.to_numpy()[:, None] - task.rows_of(found["fan"][task.key[1]][TAILS])
            scores["intervals", task.key[1]] = np.maximum(TAILS * missed, (TAILS - 1) * missed).mean()
    return pd.Series(scores)


def main():
    data, ratios = parser(__doc__).parse_args().data, {}
    for name, load in studies.STUDIES.items():
        study = load(data)
        study = replace(study, table=study.table[study.table["fold"] > 0])
        fold = study.table.index.get_level_values("subject") // 5 % 3
        fits = [
            (fit("TimeWarpRegressor", study, study.table[fold != k]), study.table[fold == k])
            for k in range(3)
        ]
        table = {
            each: errors(study, [answers(model, study, test, each) for model, test in fits])
            for each in WITHOUT
        }
        table = pd.DataFrame(table)
        ratios[name] = table.div(table.pop("nothing"), axis=0).groupby(level=0).mean().stack()
    ratios = pd.DataFrame(ratios).swaplevel().sort_index()
    show(
        "Error without each correction, over the error with it", ratios[(ratios - 1).abs().max(axis=1) > 5e-4]
    )


if __name__ == "__main__":
    main()
