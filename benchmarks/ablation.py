"""What each correction of the course model gains: every error without it, over the same error with it.

Run: python benchmarks/ablation.py DATA   (three minutes)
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

from skadprog._numerics.calibration.constants import QUANTILE_LEVELS
from skadprog._numerics.calibration.quantiles import QuantileMap

TAILS = np.array([0.05, 0.95])


def normal(shape):
    return QuantileMap(ndtri(QUANTILE_LEVELS)[:, None] + 0 * shape.errors)


# For each correction, the fields of the fitted course that hold it, and how to switch each off.
WITHOUT = {
    "nothing": {},
    "the forecasts' shift": {"engine.shift.coef": np.zeros_like},
    "their spread and shape": {"engine.forecasts.coef": np.zeros_like, "engine.forecasts.shape": normal},
    "survivors' weights": {"engine.course.events.final": lambda _: False},
    "the regression of a seen onset": {"engine.onset_times.coef": np.zeros_like},
    "the hazards in a seen onset": {"engine.onset_times.shares": lambda _: np.array([1.0, 0.0])},
    "the width of a seen onset": {"engine.onset_times.levels": normal},
    "midway dating": {"follow_up.midway": lambda _: False},
    "the hazards": {},
}


def changed(part, path, change):
    name, _, rest = path.partition(".")
    old = getattr(part, name)
    return replace(part, **{name: changed(old, rest, change) if rest else change(old)})


def thresholds_risk(model, X, horizons):
    time = X.index.get_level_values("time").to_series(X.index)
    elapsed = (time - time.groupby("subject").transform("first")).to_numpy()
    weights = model.posterior(X).to_numpy()
    states = model._course.engine.course.states
    now, *later = (np.vecdot(weights, states.onset_after(elapsed + horizon)) for horizon in (0, *horizons))
    return pd.DataFrame(1 - np.transpose(later) / (now[:, None] + 1e-300), X.index, horizons)


def answers(model, study, test, without):
    model = copy(model)
    X = test[study.columns]
    for path, change in WITHOUT[without].items():
        model._course = changed(model._course, path, change)
    past, future = studies.halves(test)
    fan = model.forecast(past[study.columns], future.index, [0.05, 0.5, 0.95])
    risks = (thresholds_risk if without == "the hazards" else type(model).risk)(model, X, study.horizons)
    found = {("staging", "years"): pd.Series(model.predict(X, onset_seen=True), X.index), "fan": fan}
    found["ends"] = model.predict_interval(X, onset_seen=True)
    found |= {("forecast", target): fan[target, 0.5] for target in study.targets}
    return found | {("risk", horizon): risks[horizon] for horizon in study.horizons}


def pinball(task, ends):
    missed = task.truth.to_numpy()[:, None] - task.rows_of(ends)
    return np.maximum(TAILS * missed, (TAILS - 1) * missed).mean()


def errors(study, folds):
    found = {key: pd.concat([fold[key] for fold in folds]) for key in folds[0]}
    scores = {}
    for task in tasks(study):
        if task.kind != "AUC":
            scores[task.kind, task.key[1]] = task.score(task.rows_of(found[task.key]), 1)
        if task.kind == "forecast":
            scores["intervals", task.key[1]] = pinball(task, found["fan"][task.key[1]][TAILS])
        if task.kind == "staging":
            scores["staging intervals", "years"] = pinball(task, found["ends"])
    return pd.Series(scores)


def main():
    data = parser(__doc__).parse_args().data
    ratios = {}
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
