"""Ordinary regressors on a summary of each subject's history: the rivals in staging and forecasts."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skadprog import HistoryFeatures

REGRESSORS = {
    "ridge": make_pipeline(
        SimpleImputer(add_indicator=True), StandardScaler(), RidgeCV(np.logspace(0, 4, 9))
    ),
    "boosting": HistGradientBoostingRegressor(
        loss="absolute_error", learning_rate=0.04, max_iter=250, max_depth=5, max_features=0.4, random_state=0
    ),
}


def history(visits, markers, others):
    """At each visit: every marker's last value, mean and slope so far, then the columns `others`.

    Among these, "followed" is the time since entry.
    """
    X = visits.assign(followed=visits.index.get_level_values("time"))[[*markers, *others]]
    features = HistoryFeatures(covariates=others, fill=False).fit_transform(X)
    return features.rename(columns={f"{marker}_last": marker for marker in markers})


def pairs(features, later, target):
    """Each visit in `features` with each later value of `target`, indexed by the later visit.

    It adds the time `ahead`, the `change` since the last value, and the `fold`.
    """
    values = later[[target, "fold"]].dropna().set_axis(["future", "fold"], axis=1)
    values = values.rename_axis(["subject", "when"]).reset_index()
    both = features[features[target].notna()].reset_index().merge(values, on="subject")
    both["ahead"], both["change"] = both["when"] - both.pop("time"), both.pop("future") - both[target]
    return both[both["ahead"] > 0].set_index(["subject", "when"]).rename_axis(["subject", "time"])


def held_out(train, test, truth, models=REGRESSORS, method="predict"):
    """A column per model: its answers for `test`, fitted on the other folds of `train`.

    Every column but "fold" and `truth` is a feature.
    """
    columns = train.columns.drop(["fold", truth])
    answers = pd.DataFrame(np.nan, test.index, list(models))
    for name, model in models.items():
        for fold, asked in test.groupby("fold"):
            known = train[train["fold"] != fold]
            answer = getattr(model.fit(known[columns], known[truth]), method)(asked[columns])
            answers.loc[asked.index, name] = answer if answer.ndim == 1 else answer[:, 1]
    return answers


def staged(table, markers, others):
    """Each regressor's time from onset, at the visits where it is known."""
    known = table.dropna(subset="progress")
    rows = history(known, markers, others).join(known[["fold", "progress"]])
    return held_out(rows, rows, "progress")


def forecast(train, test, target, models=REGRESSORS):
    """The last value, and each regressor's forecast, for the `pairs` in `test`."""
    change = held_out(train, test, "change", models)
    change.insert(0, "last value", 0.0)
    return change.add(test[target], axis=0)
