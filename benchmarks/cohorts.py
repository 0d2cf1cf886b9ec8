"""Staging, forecasts and risk on four cohorts and in health records, beside the best of the usual rivals.

Run: python benchmarks/cohorts.py DATA [--cohorts ...] [--estimators ...] [--parts ...] [--cache FILE]
The rivals need scikit-survival, and five minutes. The cache holds answers for real people: keep it with DATA.
"""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from _common import parser, show
from protocols import landmarks, rivals, studies
from sklearn.metrics import roc_auc_score

from skadprog import BoostedForecaster, TimeWarpRegressor
from skadprog._numerics.survival import censoring_weights, incidence

ESTIMATORS = {"TimeWarpRegressor": lambda stager: stager, "BoostedForecaster": BoostedForecaster}
OUTCOME = ["event", "duration"]
# JMbayes2 0.6-5 with its defaults, on the liver cohort's folds: see docs/benchmarks/cohorts.md.
JMBAYES2 = {
    "Brier 1": 0.0621,
    "AUC 1": 0.882,
    "Brier 3": 0.1058,
    "AUC 3": 0.879,
    "Brier 5": 0.1333,
    "AUC 5": 0.856,
    "fit, CPU s": 32,
    "risk, CPU s": 37,
}


def fit(estimator, study, train):
    model = ESTIMATORS[estimator](TimeWarpRegressor(covariates=study.covariates, bounds=study.bounds))
    return model.fit(train[study.columns], train[OUTCOME], converted=train["converted"])


def held_out(estimator, study):
    """Our answers for every fold, under the keys of `rivals.answers` and a few more."""
    folds = []
    for fold, test in study.table.groupby("fold"):
        X = test[study.columns]
        start = time.process_time()
        model = fit(estimator, study, study.table[study.table["fold"] != fold])
        fitted = time.process_time()
        risks = model.risk(X, study.horizons)
        seconds = {"fit, CPU s": fitted - start, "risk, CPU s": time.process_time() - fitted}
        answers = {("risk", horizon): risks[horizon] for horizon in study.horizons}
        answers["seconds"] = pd.DataFrame([seconds])
        answers["staging", "years"] = pd.Series(model.predict(X, onset_seen=True), X.index)
        answers["own time"] = pd.Series(model.predict(X), X.index)
        if study.targets:
            past, future = studies.halves(test)
            answers["quantiles"] = fan = model.forecast(past[study.columns], future.index, [0.05, 0.5, 0.95])
            answers |= {("forecast", target): fan[target, 0.5] for target in study.targets}
        folds.append(answers)
    return {key: pd.concat([answers[key] for answers in folds]) for key in folds[0]}


def rivals_of(name, study, cache):
    kept = joblib.load(cache) if cache and cache.exists() else {}
    if name not in kept:
        kept[name] = rivals.answers(study)
        if cache:
            joblib.dump(kept, cache)
    return kept[name]


@dataclass
class Task:
    """One row of the table: what is asked, and how the answers are scored."""

    kind: str
    key: tuple
    truth: pd.Series
    weight: np.ndarray

    def score(self, answers, counts=1):
        """`counts` says how often each visit is drawn."""
        truth = self.truth.to_numpy()
        weight = self.weight * counts
        if self.kind == "AUC":
            return roc_auc_score(truth, answers, sample_weight=weight)
        return np.average(np.abs(answers - truth) ** (2 if self.kind == "Brier" else 1), weights=weight)

    def rows_of(self, answers):
        return answers.loc[self.truth.index].to_numpy()

    def compare(self, ours, theirs, counts=1):
        """The difference in AUC, or the ratio of errors."""
        first = self.score(ours, counts)
        second = self.score(theirs, counts)
        return first - second if self.kind == "AUC" else first / second

    def interval(self, ours, theirs, n_resamples):
        """Of `compare`, over resampled subjects."""
        subject, names = self.truth.index.get_level_values("subject").factorize()
        draws = np.random.default_rng(0).multinomial(
            len(names), np.full(len(names), 1 / len(names)), n_resamples
        )
        return np.quantile([self.compare(ours, theirs, draw[subject]) for draw in draws], [0.025, 0.975])


def tasks(study):
    truths = {("staging", "years"): study.table["progress"].dropna()}
    truths |= {("forecast", target): studies.forecast_truth(study.table, target) for target in study.targets}
    for key, truth in truths.items():
        yield Task(key[0], key, truth, np.ones(len(truth)))
    rows = study.table.query("at_risk")
    for horizon in study.horizons:
        yield from (risk_task(kind, rows, horizon) for kind in ("Brier", "AUC"))


def risk_task(kind, rows, horizon):
    case = (rows["event"].eq(1) & (rows["duration"] <= horizon)).astype(float)
    return Task(kind, ("risk", horizon), case, censoring_weights(*rows[OUTCOME].to_numpy().T, horizon))


def accuracy(chosen, ours, cache, n_resamples):
    cells = {}
    gaps = {}
    for name, study in chosen.items():
        others = rivals_of(name, study, cache)
        for task in tasks(study):
            row = name, task.kind, f"{task.key[1]:g} y" if task.key[0] == "risk" else task.key[1]
            scores = pd.Series({rival: task.score(task.rows_of(x)) for rival, x in others[task.key].items()})
            best = scores.idxmax() if task.kind == "AUC" else scores.idxmin()
            theirs = task.rows_of(others[task.key][best])
            cells[row] = {}
            gaps[row] = {}
            cells[row]["best rival"] = f"{scores[best]:.4g} ({best})"
            for estimator, answers in ours[name].items():
                mine = task.rows_of(answers[task.key])
                form = "+.3f" if task.kind == "AUC" else ".3f"
                gap = task.compare(mine, theirs)
                low, high = task.interval(mine, theirs, n_resamples)
                cells[row][estimator] = f"{task.score(mine):.4g}  {gap:{form}} ({low:{form}}, {high:{form}})"
                gaps[row][estimator] = gap
    title = "Held-out figures; then error over the best rival's, or AUC less theirs, with its 95% interval"
    show(title, pd.DataFrame.from_dict(cells, orient="index"))
    if any(ours.values()):
        kinds = pd.DataFrame.from_dict(gaps, orient="index").groupby(level=1, sort=False)
        worst = kinds.max()
        worst.loc["AUC"] = kinds.min().loc["AUC"]
        show("Over all tasks of a kind", pd.concat({"mean": kinds.mean(), "worst": worst}, axis=1))


def observed(rows, horizon):
    return incidence(*rows[OUTCOME].to_numpy().T, horizon)


def mean_risks(chosen, ours):
    result = {}
    for name, study in chosen.items():
        rows = study.table.query("at_risk")
        groups = {"all": rows}
        if name == "paquid":
            quarters = rows.groupby(pd.qcut(rows["age"], 4, precision=0), observed=True)
            groups |= {f"age {ages}": group for ages, group in quarters}
        if name == "adni":
            groups |= {f"{alleles:g} APOE4": group for alleles, group in rows.groupby("apoe4")}
        for horizon in study.horizons:
            for label, group in groups.items():
                means = {key: found["risk", horizon][group.index].mean() for key, found in ours[name].items()}
                result[name, horizon, label] = {"observed": observed(group, horizon)} | means
    show("Mean risk, by horizon in years", pd.DataFrame.from_dict(result, orient="index"))


def coverage(chosen, ours):
    result = {}
    for name, study in chosen.items():
        truth = pd.concat({target: studies.forecast_truth(study.table, target) for target in study.targets})
        for estimator, answers in ours[name].items():
            fan = pd.concat({target: answers["quantiles"][target] for target in study.targets}).loc[
                truth.index
            ]
            for label, ends in ("ends in", "both"), ("ends out", "neither"):
                result.setdefault((estimator, label), {})[name] = truth.between(
                    fan[0.05], fan[0.95], ends
                ).mean()
    show("Coverage of the forecasts' 90% intervals", result)


def own_times(study, ours):
    first = study.table.groupby("subject").head(1)
    ill, well = (first.index[first["dx"] == dx] for dx in ("AD", "CN"))
    result = {
        estimator: {
            f"share past onset, of {len(ill)} with dementia": (answers["own time"][ill] > 0).mean(),
            f"median years from onset, of {len(well)} controls": answers["own time"][well].median(),
        }
        for estimator, answers in ours.items()
    }
    show("`predict` at entry to ADNI", result)


def beside_jmbayes2(study, ours):
    result = {"JMbayes2": JMBAYES2}
    risks = [task for task in tasks(study) if task.key[0] == "risk"]
    for estimator, answers in ours.items():
        scores = {
            f"{task.kind} {task.key[1]:g}": task.score(task.rows_of(answers[task.key])) for task in risks
        }
        result[estimator] = scores | answers["seconds"].mean().to_dict()
    show("The liver cohort, with the times of one fold", result, 4)


def records(data, estimators):
    study = studies.kidney(data)
    found = {"Cox": landmarks.cox_risks(study)}
    inputs = {name: (name, study.table) for name in estimators}
    inputs["half-yearly tests"] = "TimeWarpRegressor", landmarks.half_yearly(study.table)
    for name, (estimator, table) in inputs.items():
        found[name] = pd.concat(
            landmarks.risks(fit(estimator, study, table[table["fold"] != fold]), study, test)
            for fold, test in table.groupby("fold")
        )
    briers = {}
    means = {}
    for landmark in landmarks.JUDGED:
        rows = landmarks.standing(study, study.table, landmark).droplevel("time")
        for horizon in study.horizons:
            task = risk_task("Brier", rows, horizon)
            risks = {name: task.rows_of(each.loc[landmark][horizon]) for name, each in found.items()}
            briers[landmark, horizon] = {name: task.score(risk) for name, risk in risks.items()}
            means[landmark, horizon] = {"observed": observed(rows, horizon)} | dict(
                pd.DataFrame(risks).mean()
            )
    briers = pd.DataFrame(briers).T
    show("Kidney grafts: Brier score, by years since the transplant and horizon", briers, 4)
    show("Its mean ratio to the Cox model's", {"ratio": briers.div(briers["Cox"], axis=0).mean()})
    show("Kidney grafts: mean risk", pd.DataFrame(means).T)


def deaths(data, estimators):
    study = studies.paquid_deaths(data)
    result = {}
    rows = study.table.query("at_risk")
    (horizon,) = study.horizons
    for estimator in estimators:
        rows = rows.assign(risk=held_out(estimator, study)["risk", horizon])
        fifths = rows.groupby(pd.qcut(rows["risk"].rank(method="first"), 5, labels=False) + 1)
        result[estimator, "predicted"] = fifths["risk"].mean()
        result[estimator, "Aalen-Johansen"] = {fifth: observed(group, horizon) for fifth, group in fifths}
    show("Ten-year risk of dementia where death competes, by fifth of risk", result)


def adapt(data):
    adni = replace(studies.adni(data), markers=["MMSE"], covariates=["age"], bounds={"MMSE": (0, 30)})
    paquid = studies.paquid(data).table
    train, test = (paquid[paquid.index.get_level_values("subject") % 2 == half] for half in (0, 1))

    def mean_risk(model):
        return model.risk(test[adni.columns], 5.0)[test["at_risk"]].mean()

    model = fit("TimeWarpRegressor", adni, adni.table)
    result = {"observed": observed(test.query("at_risk"), 5.0), "ADNI's model": mean_risk(model)}
    result["adapted"] = mean_risk(model.adapt(train[adni.columns], train[OUTCOME], train["converted"]))
    show("Five-year risk in half of PAQUID, from MMSE and age; adapted on the other half", {"mean": result})


def main():
    arguments = parser(__doc__)
    parts = ["table", "records", "deaths", "adapt"]
    for option, names in ("--cohorts", studies.STUDIES), ("--estimators", ESTIMATORS), ("--parts", parts):
        arguments.add_argument(option, nargs="*", choices=list(names), default=list(names))
    arguments.add_argument("--cache", type=Path, help="a file that keeps the rivals' answers between runs")
    arguments.add_argument("--resamples", type=int, default=500, help="for the bootstrap intervals")
    options = arguments.parse_args()
    if "table" in options.parts:
        chosen = {name: studies.STUDIES[name](options.data) for name in options.cohorts}
        ours = {name: {each: held_out(each, chosen[name]) for each in options.estimators} for name in chosen}
        accuracy(chosen, ours, options.cache, options.resamples)
        mean_risks(chosen, ours)
        coverage(chosen, ours)
        if "adni" in chosen:
            own_times(chosen["adni"], ours["adni"])
        if "liver" in chosen:
            beside_jmbayes2(chosen["liver"], ours["liver"])
    if "records" in options.parts:
        records(options.data, options.estimators)
    if "deaths" in options.parts:
        deaths(options.data, options.estimators)
    if "adapt" in options.parts:
        adapt(options.data)


if __name__ == "__main__":
    main()
