"""Planning and analysing trials, and explaining one patient, on real and simulated cohorts.

Run: python benchmarks/trials.py DATA [--parts ...] [--cache FILE]
The cache holds models that were fitted on real people: keep it with DATA. The part "mmrm" needs
Rscript with mmrm.
"""

import subprocess
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from _common import parser, show, timed
from protocols import studies
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import roc_auc_score
from statsmodels.stats.power import NormalIndPower

from skadprog import DiseaseCourseMixture, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort, read_visits
from skadprog.trials import enrichment, sample_size, treatment_effect

YEARS, SLOWING = 2.0, 0.25
ENDPOINTS = {name: {name: 1} for name in ("CDRSB", "ADAS13", "MMSE")}
ENDPOINTS["composite"] = {"CDRSB": 1, "ADAS13": 0.2, "MMSE": -0.5}
SIMULATED = ["CDRSB", "MMSE", "ADAS13", "FAQ", "hippocampus", "dx"]


class Cohorts:
    """The studies, and for each fold a stager that has not seen it."""

    def __init__(self, data, cache):
        self.data, self.cache = data, cache
        self.models = joblib.load(cache) if cache and cache.exists() else {}
        self.adni = studies.adni(data)
        self.adni.table["dx"] = pd.Categorical(self.adni.table["dx"], ["CN", "MCI", "AD"], ordered=True)

    def folds(self, name, more=()):
        study = self.adni if name == "adni" else studies.STUDIES[name](self.data)
        for fold, test in study.table.groupby("fold"):
            key = (name, fold, *more)
            if key not in self.models:
                self.models[key] = fit(study, study.table[study.table["fold"] != fold], more)
                if self.cache:
                    joblib.dump(self.models, self.cache)
            yield self.models[key], test[[*study.columns, *more]]


def fit(study, train, more=()):
    stager = TimeWarpRegressor(covariates=study.covariates, bounds=study.bounds)
    return stager.fit(train[[*study.columns, *more]], train[["event", "duration"]], train["converted"])


def simulated_stager(markers, seed=0):
    cohort = make_cohort(1000, random_state=seed)
    bounds = {name: cohort.bounds[name] for name in markers if name in cohort.bounds}
    stager = TimeWarpRegressor(covariates=["age"], bounds=bounds)
    return stager.fit(cohort.visits[["age", *markers]], label_onset(cohort.visits))


def simulated_patients(n_subjects, slowing, **options):
    """Those with MCI at their first visit."""
    arms = {"placebo": 0, "drug": slowing}
    visits = make_cohort(n_subjects, slowing=arms, random_state=100, **options).visits
    return visits.loc[
        visits["dx"].eq("MCI").groupby("subject").transform("first"), ["age", *SIMULATED, "arm"]
    ]


def drawn_trials(pool, per_arm, n_trials, rng):
    arms = pool.groupby("subject")["arm"].first()
    rows = pool.groupby("subject").indices
    for _ in range(n_trials):
        drawn = arms.groupby(arms).sample(per_arm, random_state=rng).index
        yield pool.iloc[np.concatenate([rows[subject] for subject in drawn])]


def total(table, weights):
    return table[list(weights)] @ pd.Series(weights)


def real_size(rows, formula):
    effect = SLOWING * rows["change"].mean() / np.sqrt(smf.ols(formula, rows).fit().scale)
    return NormalIndPower().solve_power(abs(effect), alpha=0.05, power=0.8)


def imputed_ends(patients, n_draws=20):
    """The scores at month 24, indexed by (draw, subject), with gaps drawn from regressions on all visits."""
    visits = patients[patients["viscode"].isin(["bl", "m06", "m12", "m18", "m24"])].reset_index()
    wide = visits.pivot(index="subject", columns="viscode", values=["CDRSB", "ADAS13", "MMSE", "FAQ"])
    draws = {}
    for seed in range(n_draws):
        filled = IterativeImputer(sample_posterior=True, random_state=seed).fit_transform(
            wide.to_numpy(float)
        )
        draws[seed] = pd.DataFrame(filled, wide.index, wide.columns).xs("m24", axis=1, level="viscode")
    return pd.concat(draws)


def planning(cohorts):
    """Patients with MCI at baseline: those measured at month 24, and all. Plans are means over the folds."""
    table = cohorts.adni.table
    folds = list(cohorts.folds("adni", ["dx"]))
    first = table.query("viscode == 'bl' and dx == 'MCI'")
    patients = table[table.index.isin(first.index.get_level_values("subject"), level="subject")]
    first = first[folds[0][1].columns]
    means = pd.concat(m.forecast_mean(X.loc[X.index.intersection(first.index)], [0, YEARS]) for m, X in folds)
    now, later = (means[k::2].droplevel("time") for k in (0, 1))
    ends = {"stayed": patients.query("viscode == 'm24'").droplevel("time"), "all": imputed_ends(patients)}
    sizes, plans = {}, {}
    for (name, weights), (who, end) in product(ENDPOINTS.items(), ends.items()):
        rows = pd.DataFrame(
            {"baseline": total(first.droplevel("time"), weights), "forecast": total(later, weights)}
        )
        rows["expected"] = rows["forecast"] - total(now, weights)
        rows = total(end, weights).to_frame("end").join(rows).eval("change = end - baseline").dropna()
        X = first[first.index.isin(rows.index.get_level_values("subject"), level="subject")]
        # A fold is too few for a steady mean, so each model plans for everyone. It sees no later visit.
        planned = sum(sample_size(model, X, weights, YEARS, coverage=0.9) for model, _ in folds) / len(folds)
        for analysis, formula in ("baseline", "baseline"), ("forecast", "baseline + forecast"):
            real = real_size(rows, f"change ~ {formula}")
            sizes[name, who, analysis] = {"patients": len(X), "real": real, **planned.loc[analysis]}
        if (name, who) == ("CDRSB", "stayed"):
            enriched = [enrichment(model, X, weights, YEARS, shares=[0.7, 0.5, 0.3]) for model, _ in folds]
            for share, plan in (sum(enriched) / len(folds)).iterrows():
                passes = rows[rows["expected"] >= plan["threshold"]]
                plans[share] = {**plan, "treat, real": real_size(passes, "change ~ baseline + forecast")}
    sizes = pd.DataFrame(sizes).T
    sizes["percent"] = 100 * sizes["n"] / sizes["real"]
    show("Subjects per arm, for 25% slowing over 24 months", sizes, 0)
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


def leaving(_, n_trials=2000):
    """The higher a patient's last FAQ, the likelier they are to leave. The endpoint is the CDR-SB."""
    model = simulated_stager(SIMULATED)
    rng = np.random.default_rng(0)

    def stayers(visits, odds):
        z = (visits["FAQ"] - visits["FAQ"].mean()) / visits["FAQ"].std()
        leaves = rng.random(len(z)) < expit(odds + z.fillna(0))
        return visits[leaves.groupby("subject").cumsum() == leaves]

    def effect(trial):
        return treatment_effect(model, trial, "arm", "CDRSB", "placebo", duration=YEARS).iloc[0]

    schedule = {"max_visits": 5, "interval": 0.5, "jitter": 0.1, "dropout": 0}
    treated = simulated_patients(200_000, SLOWING, **schedule)
    untreated = simulated_patients(100_000, 0, **schedule)
    whole = effect(treated)["difference"]
    results = {}
    for odds in -np.inf, -3, -2:
        pool = stayers(untreated, odds)
        found = {"effect kept": effect(stayers(treated, odds))["difference"] / whole}
        for per_arm in 20, 100:
            p = np.array([effect(trial)["p"] for trial in drawn_trials(pool, per_arm, n_trials, rng)])
            found[f"p < 0.05, {per_arm} an arm"] = np.mean(p < 0.05)
        results[f"{pool.groupby('subject').size().lt(5).mean():.0%} leave"] = found
    show(f"One large trial, and {n_trials} small ones of a drug that does nothing", pd.DataFrame(results).T)


def simulation(_, n_cohorts=10, n_trials=50):
    """Patients with MCI, seen twice a year, whose rate the drug lowers by 25%. Each cohort plans its trials.

    The true share of each marker's change that this prevents comes from a very large trial with no drop-out.
    """
    models = [simulated_stager(SIMULATED, seed) for seed in range(n_cohorts)]
    rng = np.random.default_rng(0)
    large = simulated_patients(600_000, SLOWING, max_visits=2, interval=YEARS, jitter=0, dropout=0, missing=0)
    start, end = (large[k::2].droplevel("time") for k in (0, 1))
    candidates = large[:4000:2].drop(columns="arm")
    results = {}
    for dropout, marker in product([0, 0.6], ["ADAS13", "CDRSB"]):
        rows = start.assign(baseline=start[marker], change=end[marker] - start[marker])
        change = rows.groupby("arm")["change"].mean()
        share = 1 - change["drug"] / change["placebo"]
        schedule = {"max_visits": 5, "interval": 0.5, "jitter": 0.1, "dropout": dropout, "missing": 0}
        pool = simulated_patients(150_000, SLOWING, **schedule)
        left = pool.groupby("subject").size().lt(5).mean()
        needed = real_size(rows.query("arm == 'placebo'"), "change ~ baseline")
        plans = pd.DataFrame(
            sample_size(m, candidates, marker, YEARS, coverage=0.9).loc["baseline"] for m in models
        )
        effects = []
        for model in models:
            n = sample_size(model, candidates, marker, YEARS, share, dropout=left)["forecast"]
            for trial in drawn_trials(pool, n, n_trials, rng):
                effects.append(
                    treatment_effect(model, trial, "arm", marker, "placebo", duration=YEARS).assign(n=n)
                )
        effects = pd.concat(effects)
        found = {
            "planned / needed": plans["n"].median() / needed,
            "covered": (plans["lower"].le(needed) & plans["upper"].ge(needed)).mean(),
            "per arm": effects["n"].median(),
            "power": effects["p"].lt(0.05).mean(),
            "true slowing": share,
        }
        for name, truth in ("slowing", share), ("time_saved", SLOWING * YEARS):
            covered = effects[f"{name}_lower"].le(truth) & effects[f"{name}_upper"].ge(truth)
            found |= {name: effects[name].mean(), f"{name}, covered": covered.mean()}
        results[marker, f"{left:.0%} leave"] = found
    show(f"{n_trials} simulated trials from each of {n_cohorts} cohorts", pd.DataFrame(results).T)


def mmrm(_):
    """The package's own example, with only the endpoint in X."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["Rscript", Path(__file__).parent / "peers" / "mmrm.R", folder], check=True)
        later, theirs = (pd.read_csv(Path(folder, name)) for name in ("visits.csv", "effects.csv"))
    first = later.query("VISITN == 1").assign(VISITN=0, FEV1=lambda rows: rows["FEV1_BL"])
    visits = pd.concat([first, later]).set_index(["USUBJID", "VISITN"])
    X = visits[["FEV1"]]
    model = DiseaseCourseMixture().fit(X)  # blind to the arms
    ours = [treatment_effect(model, X, visits["ARMCD"], "FEV1", "PBO", duration=k) for k in (1, 2, 3, 4)]
    table = pd.concat(ours, ignore_index=True).filter(like="difference").join(theirs[["est", "se"]])
    show("fev_data, at each visit", table.eval("apart = (difference - est) / se"))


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
    part.__name__: part
    for part in (planning, level, leaving, simulation, mmrm, cdisc, misfit, explain, next_test, speed)
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options.add_argument("--cache", type=Path)
    arguments = options.parse_args()
    cohorts = Cohorts(arguments.data, arguments.cache)
    for part in arguments.parts:
        PARTS[part](cohorts)
