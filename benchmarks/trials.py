"""Planning and analysing trials, and explaining one patient, on real and simulated cohorts.

Run: python benchmarks/trials.py DATA [--parts ...] [--cache FILE]
The cache holds models that were fitted on real people: keep it with DATA.
"""

from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from _common import parser, show, timed
from protocols import studies
from sklearn.metrics import roc_auc_score
from statsmodels.stats.power import NormalIndPower

from skadprog import DiseaseCourseMixture, QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort, read_visits
from skadprog.trials import enrichment, sample_size, treatment_effect

YEARS, SLOWING = 2.0, 0.25


class Cohorts:
    """The studies, and for each fold a stager that has not seen it."""

    def __init__(self, data, cache):
        self.data, self.cache = data, cache
        self.models = joblib.load(cache) if cache and cache.exists() else {}
        self.adni = studies.adni(data)

    def folds(self, name):
        study = studies.STUDIES[name](self.data)
        for fold, test in study.table.groupby("fold"):
            if (name, fold) not in self.models:
                self.models[name, fold] = fit(study, study.table[study.table["fold"] != fold])
                if self.cache:
                    joblib.dump(self.models, self.cache)
            yield self.models[name, fold], test[study.columns]


def fit(study, train, more=()):
    stager = TimeWarpRegressor(covariates=study.covariates, bounds=study.bounds)
    return stager.fit(train[[*study.columns, *more]], train[["event", "duration"]], train["converted"])


def simulated_stager(markers, covariates=("age",), n_subjects=1000):
    cohort = make_cohort(n_subjects, random_state=0)
    bounds = {name: cohort.bounds[name] for name in markers if name in cohort.bounds}
    stager = TimeWarpRegressor(QuantileProgressionModel(list(covariates), bounds))
    return stager.fit(cohort.visits[[*covariates, *markers]], label_onset(cohort.visits))


def real_size(rows, formula):
    effect = SLOWING * rows["change"].mean() / np.sqrt(smf.ols(formula, rows).fit().scale)
    return NormalIndPower().solve_power(abs(effect), alpha=0.05, power=0.8)


def planning(cohorts):
    """Patients with MCI at baseline who were measured at month 24. Planned sizes are means over the folds."""
    table, sizes, plans = cohorts.adni.table, {}, {}
    for marker in "CDRSB", "ADAS13", "MMSE":
        end = table.query("viscode == 'm24'")[marker].dropna().droplevel("time")
        start = table.query("viscode == 'bl' and dx == 'MCI'").dropna(subset=marker)
        start = start[start.index.isin(end.index, level="subject")]
        rows, planned, enriched = [], [], []
        for model, test in cohorts.folds("adni"):
            X = test.loc[test.index.intersection(start.index)]
            now, forecast = model.forecast_mean(X, [0, YEARS])[marker].to_numpy().reshape(-1, 2).T
            baseline = X[marker].droplevel("time")
            change = end[baseline.index] - baseline
            columns = {"baseline": baseline, "forecast": forecast, "expected": forecast - now}
            rows.append(pd.DataFrame(columns | {"change": change}))
            # A fold is too few for a steady mean, so each model plans for everyone. It sees no later visit.
            planned.append(sample_size(model, start[X.columns], marker, YEARS))
            enriched.append(enrichment(model, start[X.columns], marker, YEARS, shares=[0.7, 0.5, 0.3]))
        rows, planned = pd.concat(rows), pd.DataFrame(planned).mean()
        residual = smf.ols("change ~ baseline + forecast", rows).fit().resid
        weighted = (rows["expected"] * residual).std() / (rows["expected"] * rows["change"]).mean()
        sizes[marker] = {
            "patients": len(rows),
            "baseline, real": real_size(rows, "change ~ baseline"),
            "baseline, planned": planned["baseline"],
            "forecast, real": real_size(rows, "change ~ baseline + forecast"),
            "forecast, planned": planned["forecast"],
            "weighted, real": NormalIndPower().solve_power(SLOWING / abs(weighted), alpha=0.05, power=0.8),
        }
        for share, plan in (sum(enriched) / len(enriched)).iterrows():
            passes = rows[np.sign(rows["change"].mean()) * (rows["expected"] - plan["threshold"]) >= 0]
            plans[marker, share] = {**plan, "treat, real": real_size(passes, "change ~ baseline + forecast")}
    show("Subjects per arm, for 25% slowing over 24 months", pd.DataFrame(sizes).T, 0)
    show("Enrichment", pd.DataFrame(plans).T, 2)


def level(cohorts, n_splits=2000):
    """The real visits of patients with MCI over two years, in arms that are drawn by lot."""
    table, (own, _), rng = cohorts.adni.table, next(cohorts.folds("adni")), np.random.default_rng(0)
    patients = table.query("viscode == 'bl' and dx == 'MCI'").index.get_level_values("subject")
    trial = table[table.index.isin(patients, level="subject")].query("fold == 0 and time < 2.3")
    subject, shares = pd.factorize(trial.index.get_level_values("subject"))[0], {}
    for name, model in {
        "other folds": own,
        "a simulated cohort": simulated_stager(["CDRSB", "MMSE", "FAQ"]),
    }.items():
        X = trial[model.feature_names_in_]
        arms = (rng.permutation(subject.max() + 1)[subject] % 2 for _ in range(n_splits))
        p = np.array([treatment_effect(model, X, arm, "CDRSB", 0)["p"].item() for arm in arms])
        shares[name] = {
            "patients": subject.max() + 1,
            "p < 0.05": np.mean(p < 0.05),
            "p < 0.01": np.mean(p < 0.01),
        }
    show(f"{n_splits} random splits, by what the model was fitted on", pd.DataFrame(shares).T)


def simulation(_, n_trials=400):
    """Patients with MCI, seen twice a year, whose rate the drug lowers by 25%.

    The true share of each marker's change that this prevents comes from a very large trial with no drop-out.
    """
    model = simulated_stager(["CDRSB", "MMSE", "ADAS13", "FAQ", "hippocampus"])
    columns, rng, results = list(model.feature_names_in_), np.random.default_rng(0), {}

    def patients(n_subjects, **options):
        arms = {"placebo": 0, "drug": SLOWING}
        visits = make_cohort(n_subjects, missing=0, slowing=arms, random_state=1, **options).visits
        return visits.loc[visits["dx"].eq("MCI").groupby("subject").transform("first"), [*columns, "arm"]]

    large = patients(600_000, max_visits=2, interval=YEARS, jitter=0, dropout=0)
    change = large[columns].diff()[1::2].groupby(large["arm"]).mean()
    shares, candidates = 1 - change.loc["drug"] / change.loc["placebo"], large[columns][:10_000:2]
    for dropout in 0, 0.6:
        pool = patients(150_000, max_visits=5, interval=0.5, jitter=0.1, dropout=dropout)
        people = pool.groupby("subject")["arm"].agg(["first", "size"])
        left, rows = people["size"].lt(5).mean(), pool.groupby("subject").indices
        for marker in "ADAS13", "CDRSB":
            n = sample_size(model, candidates, marker, YEARS, shares[marker], dropout=left)["forecast"]
            effects = []
            for _ in range(n_trials):
                drawn = people.groupby("first").sample(n, random_state=rng).index
                trial = pool.iloc[np.concatenate([rows[subject] for subject in drawn])]
                effects.append(treatment_effect(model, trial, "arm", marker, "placebo", duration=YEARS))
            effects = pd.concat(effects)
            found = {"per arm": n, "power": effects["p"].lt(0.05).mean(), "true slowing": shares[marker]}
            for name, truth in ("slowing", shares[marker]), ("time_saved", SLOWING * YEARS):
                covered = effects[f"{name}_lower"].le(truth) & effects[f"{name}_upper"].ge(truth)
                found |= {name: effects[name].mean(), f"{name}, covered": covered.mean()}
            results[marker, f"{left:.0%} leave"] = found
    show(f"{n_trials} simulated trials", pd.DataFrame(results).T)


def cdisc(cohorts):
    path = Path(cohorts.data, "cohorts", "cdisc_adas.csv")
    visits = read_visits(path, "USUBJID", "ADY")
    X = visits[["ACTOT", "ACITM01", "ACITM04", "ACITM07"]]
    model = DiseaseCourseMixture().fit(X)  # blind to the arms
    effects = treatment_effect(model, X, visits["TRTP"], "ACTOT", "Placebo", duration=24 * 7 / 365.25)
    rows = pd.read_csv(path).query("PARAMCD == 'ACTOT' and AVISIT == 'Week 24' and ANL01FL == 'Y'")
    ancova = smf.ols("CHG ~ TRTP + BASE", rows[rows["DTYPE"].isna()]).fit()
    terms = [f"TRTP[T.{arm}]" for arm in effects.index]
    theirs = {"ANCOVA": ancova.params[terms].to_numpy(), "its SE": ancova.bse[terms].to_numpy()}
    show("CDISC's pilot trial at week 24", effects.filter(regex="^diff|^p$").assign(**theirs))


def misfit(cohorts):
    shares, rng, found = {}, np.random.default_rng(0), []
    for name in studies.STUDIES:
        p = pd.concat([model.misfit(X) for model, X in cohorts.folds(name)])
        shares[name] = {"below 0.01": p.lt(0.01).mean(), "below 0.05": p.lt(0.05).mean()}
    show("Held-out visits by misfit", pd.DataFrame(shares).T)
    for model, X in cohorts.folds("adni"):
        # One later visit of each subject gets the markers of another subject's, and keeps its covariates.
        chosen = X[X.groupby("subject").cumcount() > 0].groupby("subject").sample(random_state=rng).index
        swapped, markers, order = X.copy(), cohorts.adni.markers, chosen[rng.permutation(len(chosen))]
        swapped.loc[order, markers] = np.roll(X.loc[order, markers], 1, axis=0)
        scanned = [table.loc[chosen, markers].notna().sum(axis=1) > 6 for table in (X, swapped)]
        for truth, table in enumerate([X, swapped]):
            found.append(
                pd.DataFrame({"swapped": truth, "p": model.misfit(table)[chosen], "scan": scanned[truth]})
            )
    found = pd.concat(found)
    parts = {"all": found, "with a scan": found[found["scan"]], "scores only": found[~found["scan"]]}
    auc = {
        name: {"visits": len(rows) // 2, "AUC": roc_auc_score(rows["swapped"], -rows["p"])}
        for name, rows in parts.items()
    }
    show("Finding a swapped visit in ADNI", pd.DataFrame(auc).T)


def explain(cohorts):
    table = cohorts.adni.table
    noise = np.random.default_rng(0).normal(size=len(table))
    cases = {
        "noise": noise,
        "ADAS13": table["ADAS13"],
        "FAQ": table["FAQ"],
        "Left Hippocampus": table["Left Hippocampus"],
    }
    model, X = next(cohorts.folds("adni"))
    before, parts = model.explain(X).abs().mean(), {}
    for name, added in cases.items():
        bounds = cohorts.adni.bounds | {"added": cohorts.adni.bounds.get(name, (None, None))}
        wider = table.assign(added=added)
        model = fit(replace(cohorts.adni, bounds=bounds), wider[wider["fold"] != 0], ["added"])
        after = model.explain(wider.loc[X.index, model.feature_names_in_]).abs().mean()
        parts[name] = {
            "alone": before.get(name),
            "with its copy": after.get(name),
            "added": after["added"],
            "all markers": after.sum(),
        }
    show("Mean size of a part in years, when noise or a marker's copy is added", pd.DataFrame(parts).T)


def next_test(cohorts):
    """First visits that have every marker. Two are shown, drawn by lot, and then one more."""
    markers, rng, errors, choices = cohorts.adni.markers, np.random.default_rng(0), [], []
    for model, test in cohorts.folds("adni"):
        X = test.groupby("subject").head(1).dropna(subset=markers)
        shown = rng.random((len(X), len(markers))).argsort(axis=1) < 2
        few, full = X.assign(**X[markers].where(shown)), model.transform(X)["progress"]
        after = {name: model.transform(few.assign(**{name: X[name]}))["progress"] - full for name in markers}
        errors.append(pd.DataFrame(after).abs().mask(shown))
        choices.append(model.next_test(few).mask(shown).idxmax(axis=1))
    errors, choices = pd.concat(errors), pd.concat(choices)
    ranked = errors[errors.mean().sort_values().index]
    results = {
        "next_test's choice": errors.to_numpy()[
            np.arange(len(errors)), errors.columns.get_indexer(choices)
        ].mean(),
        f"the best marker not yet shown ({ranked.columns[0]} first)": ranked.bfill(axis=1).iloc[:, 0].mean(),
        "a random marker": errors.mean(axis=1).mean(),
    }
    show(
        f"Distance from the full-data progress, in years, at {len(errors)} visits",
        pd.Series(results, name="error"),
    )


def speed(cohorts):
    (model, X), table = next(cohorts.folds("adni")), cohorts.adni.table
    counts, times = X.groupby("subject").size(), {}
    for n in 1, int(counts.median()), counts.max():
        patient = X.loc[[counts.idxmax()]][:n]
        calls = (model.explain, model.misfit, model.next_test)
        times[f"{n} visit(s)"] = {
            call.__name__: 1000 * timed(lambda f=call, x=patient: f(x), 10)[1] for call in calls
        }
    show("One patient with 16 markers, in ms", pd.DataFrame(times).T, 1)
    candidates = table.query("viscode == 'bl' and dx == 'MCI'")[X.columns]
    seconds = timed(lambda: sample_size(model, candidates, "CDRSB", YEARS), 3)[1]
    show(f"sample_size for {len(candidates)} candidates", pd.Series({"seconds": seconds}, name="time"))


PARTS = {
    part.__name__: part for part in (planning, level, simulation, cdisc, misfit, explain, next_test, speed)
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options.add_argument("--cache", type=Path)
    arguments = options.parse_args()
    cohorts = Cohorts(arguments.data, arguments.cache)
    for part in arguments.parts:
        PARTS[part](cohorts)
