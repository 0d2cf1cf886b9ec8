"""Risks at fixed times after entry, so that each person counts once however often they were tested."""

import numpy as np
import pandas as pd
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

JUDGED = (2.0, 5.0, 8.0)
LEARNED = np.arange(1.0, 13)


def history(table, landmark):
    """The tests so far of those who are still followed, and free of the event."""
    time = table.index.get_level_values("time")
    return table[(time <= landmark) & (time + table["duration"] > landmark)]


def standing(study, table, landmark):
    """A row for each of them just after the landmark, with no marker: it says only that they are well."""
    last = history(table, landmark).groupby("subject").tail(1).reset_index("time")
    waited = landmark + 1e-4 - last["time"]
    rows = last[[*study.covariates, "event", "fold"]].assign(time=landmark + 1e-4)
    rows = rows.assign(age=last["age"] + waited, duration=last["duration"] - waited)
    return rows.set_index("time", append=True)


def half_yearly(table):
    """The first test of each half year, from the sixth month on: as a statistician might thin them."""
    half = table.index.get_level_values("time") // 0.5
    return table[half > 0].groupby(["subject", half[half > 0]]).head(1)


def risks(model, study, table):
    """A row per judged landmark and subject, and a column per horizon."""
    found = {}
    for landmark in JUDGED:
        X = pd.concat([history(table, landmark), standing(study, table, landmark)]).sort_index()
        found[landmark] = model.risk(X[study.columns], study.horizons).groupby("subject").last()
    return pd.concat(found)


def cox_risks(study):
    """Held out, from one model over all landmarks: on each marker's last value, year's mean and change."""
    rows = pd.concat({landmark: _cox_rows(study, landmark) for landmark in LEARNED})
    X = rows.drop(columns=["event", "duration", "fold"])
    X = (X - X.mean()) / X.std()
    end = max(study.horizons) + 0.5
    y = Surv.from_arrays(rows["event"].eq(1) & (rows["duration"] <= end), rows["duration"].clip(upper=end))
    found = pd.DataFrame(np.nan, rows.index, study.horizons)
    for fold in rows["fold"].unique():
        test = rows["fold"] == fold
        curves = CoxPHSurvivalAnalysis(alpha=10).fit(X[~test], y[~test]).predict_survival_function(X[test])
        found[test] = [1 - curve(study.horizons) for curve in curves]
    return found.loc[list(JUDGED)]


def _cox_rows(study, landmark):
    tests = history(study.table, landmark)[study.markers]
    tests = tests.assign(gfr=np.log(tests["gfr"]))
    ago = landmark - tests.index.get_level_values("time")
    last = tests.groupby("subject").last()
    recent = tests[ago <= 1].groupby("subject").mean().combine_first(last)
    earlier = tests[(ago >= 1) & (ago <= 3)].groupby("subject").mean()
    features = last.join([recent.add_suffix(" mean"), (recent - earlier).fillna(0).add_suffix(" change")])
    people = standing(study, study.table, landmark).droplevel("time")
    return features.fillna(features.median()).join(people).assign(landmark=landmark)
