"""The chance of each stage beside R's msm, and what the other questions cost beside a forecast.

Run: python benchmarks/stages.py DATA [--cohorts ...] [--parts ...]
The part "msm" needs Rscript with msm, and ten minutes.
"""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, show, timed
from protocols import graded
from scipy.stats import CensoredData, ecdf
from sklearn.model_selection import PredefinedSplit

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.model_selection import out_of_fold

# With every marker, msm would have hundreds of parameters. These are usual predictors in each cohort.
MSM_COVARIATES = {
    "adni": ["age", "apoe4", "CDRSB", "ADAS13", "FAQ"],
    "paquid": ["age", "MMSE", "IST"],
    "liver": ["age", "log(bili)", "albumin"],
    "transplant": ["age", "dage", "sex", "ihd"],
}
FATAL = ("liver", "transplant")  # whose onset is death
TESTS = ["MMSE", "FAQ", "ADAS13"]
cpu_timed = partial(timed, clock=time.process_time)


def fit(study, train):
    model = TimeWarpRegressor(covariates=study.covariates, bounds=study.bounds)
    return model.fit(train[study.columns], train[["event", "duration"]], converted=train["converted"])


def msm_visits(name, table, train):
    """The rated visits, with covariates that are carried into their gaps, and standardised."""

    def covariates(visits):
        columns = {f"x{k}": visits.eval(term) for k, term in enumerate(MSM_COVARIATES[name])}
        return pd.DataFrame(columns).groupby("subject").ffill()

    known = covariates(train)
    x = ((covariates(table) - known.mean()) / known.std()).fillna(0)
    return x.assign(state=table["stage"].cat.codes + 1).query("state > 0").reset_index()


def msm(name, train, tasks):
    """Its chances for each task, and the CPU seconds of its fit."""
    n_stages = len(train["stage"].cat.categories)
    visits = msm_visits(name, train, train)
    if name in FATAL:
        last = train.query("event == 1 and duration > 0").groupby("subject").tail(1).reset_index()
        died = (last["time"] + last["duration"]).set_axis(last["subject"])
        deaths = visits[visits["subject"].isin(died.index)].groupby("subject").tail(1)
        deaths = deaths.assign(time=deaths["subject"].map(died), state=n_stages + 1)
        visits = pd.concat([visits, deaths]).sort_values(["subject", "time"])
    queries = []
    for _, past, truth in tasks:
        origin = msm_visits(name, past, train).groupby("subject").last()
        origin = origin.loc[truth.index.get_level_values("subject")]
        queries.append(origin.assign(ahead=truth.index.get_level_values("time") - origin["time"].to_numpy()))
    with tempfile.TemporaryDirectory() as folder:
        visits[visits.duplicated("subject", keep=False)].to_csv(Path(folder, "train.csv"), index=False)
        pd.concat(queries).to_csv(Path(folder, "test.csv"), index=False)
        command = ["Rscript", Path(__file__).parent / "peers" / "msm.R", folder, str(n_stages)]
        seconds, failed = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
        chances = pd.read_csv(Path(folder, "chances.csv")).to_numpy()
    if failed:
        print(f"msm did not converge in a fold of {name}.")
    return np.split(chances, [len(queries[0])]), seconds


def beside_msm(name, study):
    scores = []
    seconds = []
    for fold, test in study.table.groupby("fold"):
        train = study.table[study.table["fold"] != fold]
        tasks = list(graded.tasks(test))
        model, ours = cpu_timed(partial(fit, study, train))
        rivals, theirs = msm(name, train, tasks)
        seconds.append({"msm": theirs, "ours": ours})
        for (task, past, truth), rival in zip(tasks, rivals, strict=True):
            chances = {"msm": rival, "ours": model.forecast_proba(past[study.columns], truth.index, "stage")}
            each = {who: graded.ranked_scores(truth, np.asarray(found)) for who, found in chances.items()}
            scores.append(pd.DataFrame(each).assign(task=task))
    rows = {task: with_ratio(found[["msm", "ours"]]) for task, found in pd.concat(scores).groupby("task")}
    rows["fit, CPU s"] = pd.DataFrame(seconds).mean()
    rows["fit, CPU s"]["ratio"] = rows["fit, CPU s"]["ours"] / rows["fit, CPU s"]["msm"]
    show(
        f"{name}: ranked probability scores",
        pd.DataFrame(rows).T[["msm", "ours", "ratio", "lower", "upper"]],
        4,
    )


def with_ratio(scores):
    """The means, and ours over msm's with a 95% interval from a bootstrap of subjects."""
    totals = scores.groupby("subject").sum().to_numpy()
    theirs, ours = totals[np.random.default_rng(0).integers(len(totals), size=(2000, len(totals)))].sum(1).T
    lower, upper = np.quantile(ours / theirs, [0.025, 0.975])
    means = scores.mean()
    return pd.Series({**means, "ratio": means["ours"] / means["msm"], "lower": lower, "upper": upper})


def agreement(name, study, n_draws=4000):
    """The largest gap, over the people of a fold, between the shares of draws and `forecast_proba`."""
    model = fit(study, study.table.query("fold > 0"))
    first = study.table.query("fold == 0").groupby("subject").head(1)[study.columns]
    gaps = {}
    for events in False, True:
        chances = model.forecast_proba(first, [5], "stage", events=events)
        draws = model.sample(first, [5], n_draws, random_state=0, events=events)
        stage = draws["stage"].astype(object)
        stage = stage.fillna(draws["event"].map("event {}".format)) if events else stage
        shares = pd.get_dummies(stage).groupby(["subject", "time"]).mean()
        gaps[f"{events=}"] = [shares.sub(chances, fill_value=0).abs().max(axis=None)]
    show(f"{name}: {n_draws} draws for each of {len(first)} people, five years on", gaps)


def speed(name, study, n_subjects=20_000):
    """On people drawn from the cohort, with a fifth of their stages blanked for `impute`."""
    model = fit(study, study.table)
    rng = np.random.default_rng(0)
    drawn = pd.DataFrame({"subject": rng.choice(study.table.index.unique("subject"), n_subjects)})
    X = drawn.reset_index().merge(study.table[study.columns].reset_index()).drop(columns="subject")
    X = X.rename(columns={"index": "subject"}).set_index(["subject", "time"])
    X["stage"] = X["stage"].mask(rng.random(len(X)) < 0.2)
    calls = {
        "forecast": partial(model.forecast, X, [5]),
        "forecast_proba": partial(model.forecast_proba, X, [5], "stage"),
        "with events": partial(model.forecast_proba, X, [5], "stage", events=True),
        "time_to": partial(model.time_to, X, "stage", 2),
        "impute": partial(model.impute, X),
    }
    seconds = pd.Series({call: cpu_timed(function, 3)[1] for call, function in calls.items()})
    table = {"CPU s": seconds, "over forecast": seconds / seconds["forecast"]}
    show(f"{name}: {n_subjects:,} subjects, {len(X):,} visits", table, 2)


def known_diagnosis(study, horizons=(3, 5, 7)):
    """The mean risk of dementia at entry beside Kaplan and Meier's, with and without the diagnosis in X."""
    table = study.table
    onset = label_onset(table, "stage", before=1, after=2)
    first = table.groupby("subject").head(1)
    followed = table.eval("time").groupby("subject").max().to_numpy()
    wait = -onset.loc[first.index, "progress"].to_numpy()
    skipped = np.isnan(wait) & (onset["converted"].groupby("subject").max() == 1).to_numpy()
    risks = {}
    for name, extra in {"without": [], "with": ["stage"]}.items():
        model = TimeWarpRegressor(covariates=["age"], bounds={key: study.bounds[key] for key in TESTS})
        X = table[["age", *TESTS, *extra]]
        folds = PredefinedSplit(table["fold"])
        risks[name] = out_of_fold(model, X, onset, cv=folds, horizon=horizons).loc[first.index]
    found = {}
    for stage, dx in enumerate(["healthy", "MCI"]):
        rows = (first["stage"] == stage).to_numpy() & ~skipped
        spans = CensoredData.right_censored(np.fmin(wait, followed)[rows], np.isnan(wait)[rows])
        means = pd.DataFrame({name: risk[rows].mean() for name, risk in risks.items()})
        found[dx] = means.assign(observed=ecdf(spans).cdf.evaluate(horizons))
    show("adni: the risk of dementia", pd.concat(found))


PARTS = {"msm": beside_msm, "agreement": agreement, "speed": speed}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cohorts", nargs="+", choices=graded.STUDIES, default=list(graded.STUDIES))
    arguments.add_argument("--parts", nargs="+", choices=[*PARTS, "diagnosis"], default=[*PARTS, "diagnosis"])
    options = arguments.parse_args()
    cohorts = {name: graded.STUDIES[name](options.data) for name in options.cohorts}
    small = graded.liver(options.data)
    fit(small, small.table)  # so that no time includes compiling
    for part in filter(PARTS.__contains__, options.parts):
        for name, study in cohorts.items():
            PARTS[part](name, study)
    if "diagnosis" in options.parts:
        known_diagnosis(graded.adni(options.data))
