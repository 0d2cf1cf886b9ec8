"""What a statistician would fit to a study instead. It needs scikit-survival."""

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from protocols import learners
from protocols.studies import halves
from skadprog._numerics.survival import competing_risks

MOST_PAIRS = 20_000
HAZARDS = {
    "Cox": make_pipeline(
        SimpleImputer(strategy="median"),
        QuantileTransformer(n_quantiles=100, output_distribution="normal"),
        CoxPHSurvivalAnalysis(alpha=30),
    ),
    "forest": make_pipeline(
        SimpleImputer(strategy="median"),
        RandomSurvivalForest(100, min_samples_leaf=20, max_samples=0.5, random_state=0),
    ),
}


def answers(study):
    """Held-out answers by (kind of task, what is asked), each with a column per rival."""
    found = {
        ("staging", "years"): learners.staged(study.table, study.markers, ["followed", *study.covariates])
    }
    found |= {("forecast", target): forecasts(study, target) for target in study.targets}
    risks = pd.concat({name: landmark_risks(study, model) for name, model in HAZARDS.items()}, axis=1)
    return found | {("risk", horizon): risks.xs(horizon, axis=1, level=1) for horizon in study.horizons}


def features(study, visits):
    return learners.history(visits, study.markers, ["followed", *study.covariates])


def forecasts(study, target):
    past, future = halves(study.table)
    train = learners.pairs(features(study, study.table), study.table, target)
    test = learners.pairs(features(study, past).groupby("subject").tail(1), future, target)
    return learners.forecast(train.sample(min(len(train), MOST_PAIRS), random_state=0), test, target)


def landmark_risks(study, model):
    """Every visit at risk is a row, and each cause has its own hazard. A column per horizon."""
    rows = study.table.query("at_risk")
    X = features(study, study.table).loc[rows.index]
    step = min(study.horizons) / 10
    steps = np.ceil(rows["duration"] / step)
    causes = sorted(set(rows["event"]) - {0})
    risks = pd.DataFrame(np.nan, rows.index, study.horizons)
    for fold in rows["fold"].unique():
        test = rows["fold"] == fold
        cumulative = []
        for cause in causes:
            model.fit(X[~test], Surv.from_arrays(rows["event"][~test] == cause, steps[~test]))
            cumulative.append(model.predict_cumulative_hazard_function(X[test], return_array=True))
        onsets = competing_risks(np.exp(-np.array(cumulative)))[0]
        for horizon in study.horizons:
            risks.loc[test, horizon] = onsets[:, model[-1].unique_times_ <= round(horizon / step)][:, -1]
    return risks
