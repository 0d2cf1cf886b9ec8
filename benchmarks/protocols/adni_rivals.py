"""Ordinary learners on ADNI's tasks. Each function gives their held-out answers beside the "truth"."""

from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from protocols import adni, learners

OTHERS = ["age", "followed"]


def forecast(table, target, models=learners.REGRESSORS):
    past, truth = adni.forecast_task(table, target)
    train = learners.pairs(learners.history(table, adni.MARKERS, OTHERS), table, target)
    latest = learners.history(past, adni.MARKERS, OTHERS).groupby("subject").tail(1)
    test = learners.pairs(latest, table.loc[truth.index], target)
    return learners.forecast(train.query("0.25 <= ahead <= 2.5"), test, target, models).assign(truth=truth)


def staging(table):
    return learners.staged(table, adni.MARKERS, OTHERS).assign(truth=table["progress"])


def conversion(table):
    first, converts = adni.conversion_task(table)
    rows = first[[*adni.MARKERS, "age", "fold"]].join(converts)
    logistic = LogisticRegressionCV(scoring="neg_log_loss", l1_ratios=(0,), use_legacy_attributes=False)
    models = {
        "logistic": make_pipeline(SimpleImputer(), StandardScaler(), logistic),
        "forest": RandomForestClassifier(500, min_samples_leaf=3, random_state=0),
    }
    return learners.held_out(rows, rows, "converts", models, "predict_proba").assign(truth=converts)
