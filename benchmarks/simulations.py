"""Staging, forecasts and risk on simulated cohorts from outside the model's family, against the truth.

Run: python benchmarks/simulations.py [scenario ...] [--boosted]
"""

import argparse

import numpy as np
import pandas as pd
from _common import show, timed
from sklearn.metrics import roc_auc_score

from skadprog import BoostedForecaster, QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort

Q = [0.05, 0.25, 0.5, 0.75, 0.95]


def usual(cohort, rng):
    return cohort.visits[["age", *cohort.volumes, *cohort.scores, "abeta", "tau"]]


def one_marker(cohort, rng):
    return cohort.visits[["age", "ADAS13"]]


def many_markers(cohort, rng):
    """Noisy mixtures of the volumes, each with a personal offset: heavily correlated, like real regions."""
    volumes = np.log(cohort.visits[cohort.volumes])
    subject = cohort.visits.index.codes[0]
    mixed = volumes.to_numpy() @ np.random.default_rng(0).dirichlet([0.3] * volumes.shape[1], 196).T
    mixed += rng.normal(0, 0.04, (subject.max() + 1, 196))[subject] + rng.normal(0, 0.02, mixed.shape)
    regions = pd.DataFrame(np.exp(mixed), volumes.index).add_prefix("region")
    return pd.concat([cohort.visits[["age", *cohort.scores]], regions], axis=1)


def coarse(cohort, rng):
    visits = cohort.visits
    return visits[["age"]].assign(
        walking=(visits["CDRSB"] // 3).clip(upper=4),
        speech=visits["FAQ"] // 10,
        falls=(visits["ADAS13"] // 30).clip(upper=1),
    )


def skewed(cohort, rng):
    visits = cohort.visits
    noise = rng.lognormal(0, 0.3, (3, len(visits)))
    return visits[["age"]].assign(
        enzyme=np.exp(visits["ADAS13"] / 7) * noise[0],
        protein=visits["hippocampus"] ** -8 * noise[1],
        antibody=(visits["ventricles"] / 40) ** 4 * noise[2],
    )


# name: columns, training subjects, most visits, whether onset ends the visits, whether `converted` is given
SCENARIOS = {
    "usual": (usual, 600, 8, False, True),
    "no converted": (usual, 600, 8, False, False),
    "40 converters": (usual, 150, 8, False, True),
    "one marker": (one_marker, 600, 8, False, True),
    "200 markers": (many_markers, 300, 8, False, True),
    "50 visits": (usual, 150, 50, False, True),
    "coarse scores": (coarse, 600, 8, False, True),
    "skewed labs": (skewed, 600, 8, False, True),
    "onset is death": (usual, 600, 8, True, True),
}


def draw(columns, n_subjects, max_visits, fatal, seed):
    cohort = make_cohort(n_subjects, max_visits=max_visits, interval=8 / max_visits, random_state=seed)
    X, onset = columns(cohort, np.random.default_rng(seed)), label_onset(cohort.visits)
    rows = onset["converted"] == 0 if fatal else onset["converted"].notna()
    bounds = {name: limits for name, limits in cohort.bounds.items() if name in X}
    return X[rows], onset[rows], cohort.truth[rows], bounds


def judge(model, stager, X, onset, truth):
    y, known, last = (
        onset["progress"],
        onset["progress"].notna(),
        ~X.index.get_level_values(0).duplicated("last"),
    )
    interval, warp = model.predict_interval(X, onset_seen=True), stager.transform(X)
    visit = X.groupby("subject").cumcount()
    moving = last & (visit >= 3) & (truth["group"] != "control")

    past, future = X[visit < 3], X[visit.between(3, 5)].drop(columns="age")
    forecast = model.forecast(past, future.index, Q)
    low, lower, median, upper, high = (forecast.xs(q, axis=1, level=1) for q in Q)
    carried = (
        past.groupby("subject")
        .last()
        .loc[future.index.get_level_values(0), future.columns]
        .set_axis(future.index)
    )
    seen = future.notna() & carried.notna()

    def coverage(a, b):
        """Of the intervals that touch no floor or ceiling, where a tie could fall on either side."""
        clear = seen & (a > X.min()[future.columns]) & (b < X.max()[future.columns])
        return ((future >= a) & (future <= b))[clear].stack().astype(float).mean()

    free = (onset["converted"] == 0) & (visit < 4)
    risk, event = model.risk(X, 3)[free], (-truth["progress"] / truth["rate"] <= 3)[free]
    return {
        "staging error": (model.predict(X, onset_seen=True) - y).abs().mean(),
        "its 90%": y.between(interval["lower"], interval["upper"])[known].mean(),
        "r progress": warp["progress"][moving].corr(truth["progress"]),
        "r rate": warp["rate"][moving].corr(truth["rate"]),
        "error / last value": ((median - future).abs()[seen].mean() / (carried - future).abs().mean()).mean(),
        "50%": coverage(lower, upper),
        "90%": coverage(low, high),
        "AUC": roc_auc_score(event, risk),
        "mean risk": risk.mean(),
        "true share": event.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--boosted", action="store_true")
    parser.add_argument("--seed", type=int, default=100)
    arguments, rows = parser.parse_args(), {}
    for name in arguments.scenarios:
        columns, n_subjects, max_visits, fatal, censored = SCENARIOS[name]
        X, onset, _, bounds = draw(columns, n_subjects, max_visits, fatal, arguments.seed)
        model = TimeWarpRegressor(QuantileProgressionModel(covariates=["age"], bounds=bounds))
        model = BoostedForecaster(model) if arguments.boosted else model
        converted = onset["converted"] if censored else None
        _, seconds = timed(lambda: model.fit(X, onset["progress"], converted=converted))  # noqa: B023
        test = draw(columns, 6400 // max_visits, max_visits, fatal, arguments.seed + 1)[:3]
        converters = onset["progress"].dropna().index.get_level_values(0).nunique()
        rows[name] = {
            "converters": converters,
            **judge(model, getattr(model, "stager_", model), *test),
            "fit, s": seconds,
        }
    show("Simulated cohorts, judged on new subjects", pd.DataFrame(rows).T, 2)


if __name__ == "__main__":
    main()
