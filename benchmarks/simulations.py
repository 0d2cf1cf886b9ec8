"""Staging, forecasts and risk on simulated cohorts from outside the model's family, against the truth.

Run: python benchmarks/simulations.py [scenario ...] [--boosted] [--parts PART ...]
The other parts are effects (five minutes), rare, long_records and stability.
"""

import argparse

import numpy as np
import pandas as pd
from _common import show, timed
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skadprog import BoostedForecaster, QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset, label_outcome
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
    X = columns(cohort, np.random.default_rng(seed))
    onset = label_onset(cohort.visits)
    rows = onset["converted"] == 0 if fatal else onset["converted"].notna()
    bounds = {name: limits for name, limits in cohort.bounds.items() if name in X}
    return X[rows], onset[rows], cohort.truth[rows], bounds


def judge(model, stager, X, onset, truth):
    y = onset["progress"]
    known = onset["progress"].notna()
    last = ~X.index.get_level_values(0).duplicated("last")
    interval = model.predict_interval(X, onset_seen=True)
    warp = stager.transform(X)
    visit = X.groupby("subject").cumcount()
    moving = last & (visit >= 3) & (truth["group"] != "control")

    past = X[visit < 3]
    future = X[visit.between(3, 5)].drop(columns="age")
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
    risk = model.risk(X, 3)[free]
    event = (-truth["progress"] / truth["rate"] <= 3)[free]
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


def scenarios(arguments):
    rows = {}
    for name in arguments.scenarios:
        columns, n_subjects, max_visits, fatal, censored = SCENARIOS[name]
        X, onset, _, bounds = draw(columns, n_subjects, max_visits, fatal, arguments.seed)
        model = TimeWarpRegressor(covariates=["age"], bounds=bounds)
        model = BoostedForecaster(model) if arguments.boosted else model
        converted = onset["converted"] if censored else None
        y = onset["progress"]
        if fatal:  # the others were followed to their last visit
            time = X.index.get_level_values("time").to_series(X.index)
            left = time.groupby("subject").transform("max") - time
            y = pd.DataFrame({"event": 1 * y.notna(), "duration": (-y).fillna(left)})
        _, seconds = timed(lambda: model.fit(X, y, converted=converted))  # noqa: B023
        test = draw(columns, 6400 // max_visits, max_visits, fatal, arguments.seed + 1)[:3]
        converters = onset["progress"].dropna().index.get_level_values(0).nunique()
        rows[name] = {
            "converters": converters,
            **judge(model, getattr(model, "stager_", model), *test),
            "fit, s": seconds,
        }
    show("Simulated cohorts, judged on new subjects", pd.DataFrame(rows).T, 2)


# The true effect of each covariate: the years by which onset comes sooner, and the ratio of rates.
EFFECTS = pd.DataFrame(
    {"onset": [1.0, 0, 0, 0], "rate": [1, 1.25, 1, 1]}, ["sooner", "faster", "shifts a marker", "idle"]
)


def observed(rng, onset, rate, leaves, n_visits, years=10.0):
    """Three markers on sigmoids of personal timing, with heavy-tailed noise, until each person leaves."""
    n = len(onset)
    schedule = (np.arange(n_visits) + np.c_[np.zeros(n), rng.uniform(-0.3, 0.3, (n, n_visits - 1))]) * years
    who, visit = np.nonzero(schedule / n_visits <= leaves[:, None])
    time = schedule[who, visit] / n_visits
    progress = rate[who] * (time - onset[who])
    course = 4 * expit((progress[:, None] - [-3, -1, 1] + rng.normal(0, 0.4, (n, 3))[who]) / 2.5)
    values = course + rng.normal(0, 0.3, (n, 3))[who] + 0.2 * rng.standard_t(5, course.shape)
    index = pd.MultiIndex.from_arrays([who, time], names=["subject", "time"])
    ends = pd.DataFrame({"status": (onset <= leaves)[who], "futime": np.minimum(onset, leaves)[who]}, index)
    X = pd.DataFrame(values, index, ["early", "middle", "late"])
    return X.assign(late=np.exp(X["late"] / 2)), label_outcome(ends), who


def effects(arguments):
    summaries = []
    for seed in range(arguments.seed, arguments.seed + arguments.cohorts):
        rng = np.random.default_rng(seed)
        n = 400
        x = pd.DataFrame(rng.normal(size=(n, 4)), columns=EFFECTS.index)
        onset = (1 + rng.gamma(4, 1.5, n) - x @ EFFECTS["onset"]).to_numpy()
        rate = (rng.gamma(12, 1 / 12, n) * np.exp(x @ np.log(EFFECTS["rate"]))).to_numpy()
        X, y, who = observed(rng, onset, rate, rng.uniform(4, 12, n), 7)
        X = X.join(x.iloc[who].set_axis(X.index))
        X["middle"] += 0.5 * X["shifts a marker"]
        summaries.append(TimeWarpRegressor(covariates=list(x)).fit(X, y).summary())
    found = pd.concat(summaries)
    for kind, truth in EFFECTS.items():
        estimate = found[kind]
        low = found[f"{kind}_lower"]
        high = found[f"{kind}_upper"]
        true = truth[found.index]
        table = {
            "truth": truth,
            "mean": estimate.groupby(level=0).mean(),
            "SD": estimate.groupby(level=0).std(),
            "SD by the intervals": (high - low).groupby(level=0).mean() / 3.92,
            "covered": true.between(low, high).groupby(level=0).mean(),
        }
        show(f"Effects on {kind} in {arguments.cohorts} cohorts; 90 to 98% should be covered", table)


def rare(arguments):
    law = stats.weibull_min(1.5, scale=122)
    rows = {}

    def study(n, rng):
        onset = law.rvs(n, random_state=rng)
        return *observed(rng, onset, rng.gamma(12, 1 / 12, n), rng.uniform(3, 12, n), 6)[:2], onset

    for seed in range(arguments.seed, arguments.seed + 5):
        rng = np.random.default_rng(seed)
        X, y, _ = study(1000, rng)
        new, _, onset = study(20_000, rng)
        model = TimeWarpRegressor().fit(X, y)
        horizons = model.longest_horizon_ * np.array([0.1, 0.3, 0.6, 1])
        risks = model.risk(new.groupby("subject").head(1), horizons)
        errors = risks - (onset[:, None] <= horizons)
        fifths = errors.groupby(pd.qcut(risks.iloc[:, -1].rank(method="first"), 5), observed=True).mean()
        rows[seed] = {
            "onsets": y["event"].groupby("subject").first().sum(),
            "longest horizon": horizons[-1],
            "true risk there": law.cdf(horizons[-1]),
            "worst error of the mean": errors.mean().abs().max(),
            "in a fifth": fifths.abs().max(axis=None),
        }
    show("Onset in about 15 of 1,000; errors should be below 0.02", pd.DataFrame(rows).T)


def clinic(n_subjects, seed, n_visits=8):
    cohort = make_cohort(n_subjects, max_visits=n_visits, interval=max(8 / n_visits, 0.01), random_state=seed)
    X = cohort.visits[["age", "hippocampus", "ventricles", *cohort.scores]]
    return X, label_onset(cohort.visits), cohort.truth


def fitted(X, onset, **settings):
    curves = QuantileProgressionModel(covariates=["age"], bounds=make_cohort(1).bounds)
    return TimeWarpRegressor(curves, **settings).fit(X, onset)


def long_records(arguments):
    def judged(training, X, onset, truth):
        model, seconds = timed(lambda: fitted(*training))
        time = X.index.get_level_values("time")
        future = X[(time > 4) & (time < 6)].drop(columns="age")
        median = model.forecast(X[time < 3], future.index, 0.5).droplevel(1, axis=1)
        return {
            "staging error": (model.predict(X, onset_seen=True) - onset["progress"]).abs().mean(),
            "r progress": model.transform(X)["progress"].corr(truth["progress"]),
            "forecast error, SD": ((median - future).abs().mean() / future.std()).mean(),
            "rounds": model.n_iter_,
            "fit, s": seconds,
        }

    # The same people each time: the shorter records are the longer ones, thinned.
    dense = (clinic(80, arguments.seed, 400), clinic(150, arguments.seed + 1, 400))
    rows = {}
    for n_visits in (60, 400):
        kept = [X.groupby("subject").cumcount() * n_visits % 400 < n_visits for X, *_ in dense]
        train, test = ([part[k] for part in study] for study, k in zip(dense, kept, strict=True))
        rows[f"{n_visits} visits each"] = judged(train[:2], *test)
    usual = clinic(300, arguments.seed)
    test = clinic(600, arguments.seed + 1)
    many = clinic(40, 0, 2400)
    longest = many[0][many[1]["progress"].notna()].groupby("subject").size().idxmax()
    one = [part.loc[[longest]][:1600].rename(index={longest: -1}, level=0) for part in many]
    rows["8 visits each"] = judged(usual[:2], *test)
    both = [pd.concat(parts) for parts in zip(usual, one, strict=True)]
    rows[f"and one with {len(one[0])}"] = judged(both[:2], *test)
    show("Long records", pd.DataFrame(rows).T)


def stability(arguments):
    rows = {}
    for seed in range(arguments.seed, arguments.seed + 5):
        X, onset, _ = clinic(1000, seed)
        new, later, _ = clinic(300, seed + 1000)
        model = fitted(X, onset)
        free = new[later["converted"] == 0]
        subject = X.index.get_level_values("subject")
        rng = np.random.default_rng(seed)
        converter = rng.choice(subject[onset["progress"].notna()])
        anyone = rng.integers(1000)
        others = {
            "without a converter": fitted(X[subject != converter], onset[subject != converter]),
            "without anyone": fitted(X[subject != anyone], onset[subject != anyone]),
            "tol / 10": fitted(X, onset, tol=model.tol / 10),
            "another cohort": fitted(*clinic(1000, seed + 500)[:2]),
        }
        risks = model.risk(free, [1, 3, 5])
        progress = model.transform(new)["progress"]
        for name, other in others.items():
            risk_moves = (other.risk(free, risks.columns) - risks).abs()
            progress_moves = (other.transform(new)["progress"] - progress).abs()
            rows[seed, name] = {
                "largest move of a risk": risk_moves.max(axis=None),
                "mean move of a risk": risk_moves.mean(axis=None),
                "mean move of progress": progress_moves.mean(),
                "rounds": other.n_iter_,
                "rounds of the first fit": model.n_iter_,
            }
    show("1,000 subjects; risks should move by under 0.03, progress by under 0.05", pd.DataFrame(rows).T)


PARTS = {part.__name__: part for part in (scenarios, effects, rare, long_records, stability)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["scenarios"])
    parser.add_argument("--boosted", action="store_true", help="in the scenarios")
    parser.add_argument("--cohorts", type=int, default=200, help="for the effects")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
