"""Planning and analysing trials, and explaining one patient, on real and simulated cohorts.

Run: python benchmarks/trials.py DATA [--parts ...] [--cache FILE]
The cache holds models that were fitted on real people: keep it with DATA. The part "mmrm" needs
Rscript with mmrm.
"""

import subprocess
import tempfile
import warnings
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

YEARS = 2.0
SLOWING = 0.25
ENDPOINTS = {name: {name: 1} for name in ("CDRSB", "ADAS13", "MMSE")}
ENDPOINTS["composite"] = {"CDRSB": 1, "ADAS13": 0.2, "MMSE": -0.5}
SIMULATED = ["CDRSB", "MMSE", "ADAS13", "FAQ", "hippocampus", "dx"]


class Cohorts:
    """The studies, and for each fold a stager that has not seen it."""

    def __init__(self, data, cache):
        self.data = data
        self.cache = cache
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


def simulated_stager(markers, seed=0, n_subjects=1000):
    cohort = make_cohort(n_subjects, random_state=seed)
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


def size_for(difference, variance):
    return NormalIndPower().solve_power(abs(difference) / np.sqrt(variance), alpha=0.05, power=0.8)


def real_size(rows, covariates):
    """For arms that vary alike."""
    return size_for(SLOWING * rows["change"].mean(), smf.ols(f"change ~ {covariates}", rows).fit().scale)


def narrowing(rows, covariates):
    """The real variance when all but `SLOWING` of the mean change has come, over that at month 24.

    It is interpolated between months 18 and 24, among the patients who have both.
    """
    rows = rows.dropna(subset="sooner")
    to_come = 1 - rows["sooner"].mean() / rows["change"].mean()
    sooner, later = (smf.ols(f"{name} ~ {covariates}", rows).fit().scale for name in ("sooner", "change"))
    return 1 - SLOWING / to_come * (1 - sooner / later)


def relative_error(rows, covariates, n_draws=200):
    """The SD of the log of `real_size`, by the bootstrap."""
    draws = (rows.sample(frac=1, replace=True, random_state=seed) for seed in range(n_draws))
    return np.std([np.log(real_size(draw, covariates)) for draw in draws])


def scores_by_month(patients, n_draws=20):
    """A column per (score, visit): as measured, and with gaps drawn from regressions on all visits."""
    visits = patients[patients["viscode"].isin(["bl", "m06", "m12", "m18", "m24"])].reset_index()
    wide = visits.pivot(index="subject", columns="viscode", values=["CDRSB", "ADAS13", "MMSE", "FAQ"])
    wide = wide.astype(float)
    draws = {}
    for seed in range(n_draws):
        filled = IterativeImputer(sample_posterior=True, random_state=seed).fit_transform(wide.to_numpy())
        draws[seed] = pd.DataFrame(filled, wide.index, wide.columns)
    return {"measured": wide, "all": pd.concat(draws)}


def planning(cohorts):
    """Patients with MCI at baseline: those measured at month 24, and all. Plans are means over the folds."""
    table = cohorts.adni.table
    folds = list(cohorts.folds("adni", ["dx"]))
    first = table.query("viscode == 'bl' and dx == 'MCI'")
    patients = table[table.index.isin(first.index.get_level_values("subject"), level="subject")]
    first = first[folds[0][1].columns]
    means = pd.concat(m.forecast_mean(X.loc[X.index.intersection(first.index)], [0, YEARS]) for m, X in folds)
    now, later = (means[k::2].droplevel("time") for k in (0, 1))

    def planned(plan, *arguments, **options):
        """A fold is too few for a steady mean, so each model plans for everyone. It sees no later visit."""
        return sum(plan(model, *arguments, **options) for model, _ in folds) / len(folds)

    sizes = {}
    plans = {}
    for (name, weights), (who, scores) in product(ENDPOINTS.items(), scores_by_month(patients).items()):
        start = pd.DataFrame(
            {"baseline": total(first.droplevel("time"), weights), "forecast": total(later, weights)}
        )
        start["expected"] = start["forecast"] - total(now, weights)
        ends = {month: total(scores.xs(month, axis=1, level="viscode"), weights) for month in ("m18", "m24")}
        rows = pd.DataFrame(ends).join(start)
        rows = rows.eval("change = m24 - baseline").eval("sooner = m18 - baseline").dropna(subset="change")
        X = first[first.index.isin(rows.index.get_level_values("subject"), level="subject")]
        alike = planned(sample_size, X, weights, YEARS, coverage=0.9, equal_var=True)
        slowed = planned(sample_size, X, weights, YEARS)
        for analysis, covariates in ("baseline", "baseline"), ("forecast", "baseline + forecast"):
            real = real_size(rows, covariates)
            sizes[who, name, analysis] = {
                "patients": len(X),
                "equal_var: real": real,
                "its error, %": 100 * relative_error(rows, covariates) if who == "measured" else np.nan,
                **alike.loc[analysis],
                "default: real": real * (1 + narrowing(rows, covariates)) / 2,
                "planned": slowed[analysis],
            }
        if (name, who) == ("CDRSB", "measured"):
            enriched = planned(enrichment, X, weights, YEARS, shares=[0.7, 0.5, 0.3], equal_var=True)
            for share, plan in enriched.iterrows():
                passes = rows[rows["expected"] >= plan["threshold"]]
                plans[share] = {**plan, "treat, real": real_size(passes, "baseline + forecast")}
    sizes = pd.DataFrame(sizes).T.sort_index()
    sizes["equal_var, %"] = 100 * sizes["n"] / sizes["equal_var: real"]
    sizes["default, %"] = 100 * sizes["planned"] / sizes["default: real"]
    show("Subjects per arm, for 25% slowing over 24 months", sizes, 0)
    show("Enrichment, with equal_var", pd.DataFrame(plans).T, 2)


def level(cohorts, n_splits=2000):
    """The real visits of patients with MCI over two years, in arms that are drawn by lot."""
    table = cohorts.adni.table
    own, _ = next(cohorts.folds("adni"))
    rng = np.random.default_rng(0)
    patients = table.query("viscode == 'bl' and dx == 'MCI'").index.get_level_values("subject")
    trial = table[table.index.isin(patients, level="subject")].query("fold == 0 and time < 2.3")
    subject, _ = pd.factorize(trial.index.get_level_values("subject"))
    models = {"other folds": own, "a simulated cohort": simulated_stager(["CDRSB", "MMSE", "FAQ"])}
    shares = {}
    for name, model in models.items():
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


def simulation(_, n_cohorts=20, n_trials=50, n_candidates=2000):
    """Patients with MCI, seen twice a year, whose rate the drug lowers by 25%. Each cohort plans its trials.

    The true share of each marker's change that this prevents, and the size that is needed to show it, come
    from a very large trial with no drop-out.
    """
    models = [simulated_stager(SIMULATED, seed) for seed in range(n_cohorts)]
    rng = np.random.default_rng(0)
    large = simulated_patients(600_000, SLOWING, max_visits=2, interval=YEARS, jitter=0, dropout=0, missing=0)
    start, end = (large[k::2].droplevel("time") for k in (0, 1))
    entrants = large[::2].drop(columns="arm")
    candidates = [entrants[k * n_candidates :][:n_candidates] for k in range(n_cohorts)]
    results = {}
    for dropout, marker in product([0, 0.6], ["ADAS13", "CDRSB"]):
        rows = start.assign(baseline=start[marker], change=end[marker] - start[marker])
        change = rows.groupby("arm")["change"].mean()
        share = 1 - change["drug"] / change["placebo"]
        needed = size_for(share * change["placebo"], smf.ols("change ~ arm + baseline", rows).fit().scale)
        schedule = {"max_visits": 5, "interval": 0.5, "jitter": 0.1, "dropout": dropout, "missing": 0}
        pool = simulated_patients(150_000, SLOWING, **schedule)
        left = pool.groupby("subject").size().lt(5).mean()
        plans = []
        effects = []
        for model, X in zip(models, candidates, strict=True):
            plans.append(sample_size(model, X, marker, YEARS, share, coverage=0.9).loc["baseline"])
            n = sample_size(model, X, marker, YEARS, share, dropout=left)["forecast"]
            for trial in drawn_trials(pool, n, n_trials, rng):
                effect = treatment_effect(model, trial, "arm", marker, "placebo", duration=YEARS)
                effects.append(effect.assign(n=n))
        plans = pd.DataFrame(plans)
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


def judged_enrichment(model, marker, start, end, n_candidates=500):
    """The plans for some of the patients, against what all of them who pass each threshold need."""
    X = start[model.feature_names_in_]
    means = model.forecast_mean(X, [0, YEARS])[marker].to_numpy()
    change = end[marker].to_numpy() - start[marker]
    rows = pd.DataFrame({"baseline": start[marker], "change": change, "forecast": means[1::2]})
    way = np.sign(change.mean())
    candidates = X[:: len(X) // n_candidates]
    with warnings.catch_warnings(record=True, action="always") as warned:
        plans = enrichment(model, candidates, marker, YEARS, shares=[1, 0.3], coverage=0.9, equal_var=True)
    for share, plan in plans.iterrows():
        passes = way * np.diff(means)[::2] >= way * plan["threshold"]
        needed = real_size(rows[passes], "baseline + forecast")
        yield {
            "share": share,
            "planned / needed": plan["treat"] / needed,
            "treat, covered": plan["treat_lower"] <= needed <= plan["treat_upper"],
            "screen, covered": plan["screen_lower"] <= needed / passes.mean() <= plan["screen_upper"],
            "no upper end": np.isinf(plan["treat_upper"]),
            "warned of selection": any("other stages" in str(each.message) for each in warned),
        }


def selection(_, n_with=100, n_without=20, n_patients=12_000):
    """Plans for patients with MCI, from cohorts of 300 with the diagnosis in X, and from some without it."""
    large = simulated_patients(240_000, 0, max_visits=2, interval=YEARS, jitter=0, dropout=0, missing=0)
    results = []
    for name, more, n_cohorts in ("with", ["dx"], n_with), ("without", [], n_without):
        for seed in range(n_cohorts):
            model = simulated_stager(["ADAS13", "MMSE", "hippocampus", *more], seed, n_subjects=300)
            # Each cohort is judged on other patients, so that their luck averages out.
            firsts = 2 * np.random.default_rng(seed).choice(len(large) // 2, n_patients, replace=False)
            firsts.sort()
            for marker in "MMSE", "ADAS13":
                judged = judged_enrichment(model, marker, large.iloc[firsts], large.iloc[firsts + 1])
                results += [{"diagnosis": name, "marker": marker, **each} for each in judged]
    by_case = pd.DataFrame(results).groupby(["diagnosis", "marker", "share"])
    ratios = by_case["planned / needed"].quantile([0.5, 0.05, 0.95]).unstack()
    show("Planned over needed: quantiles, by the diagnosis in X and the share enrolled", ratios, 2)
    show("Shares of the cohorts, with 90% intervals", by_case.mean().drop(columns="planned / needed"), 2)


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
    rng = np.random.default_rng(0)
    shares = {}
    found = []
    for name in studies.STUDIES:
        p = pd.concat([model.misfit(X) for model, X in cohorts.folds(name)])
        shares[name] = {"below 0.01": p.lt(0.01).mean(), "below 0.05": p.lt(0.05).mean()}
    show("Held-out visits by misfit", pd.DataFrame(shares).T)
    for model, X in cohorts.folds("adni"):
        # One later visit of each subject gets the markers of another subject's, and keeps its covariates.
        chosen = X[X.groupby("subject").cumcount() > 0].groupby("subject").sample(random_state=rng).index
        markers = cohorts.adni.markers
        order = chosen[rng.permutation(len(chosen))]
        swapped = X.copy()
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
    before = model.explain(X).abs().mean()
    parts = {}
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
    markers = cohorts.adni.markers
    rng = np.random.default_rng(0)
    errors = []
    choices = []
    for model, test in cohorts.folds("adni"):
        X = test.groupby("subject").head(1).dropna(subset=markers)
        shown = rng.random((len(X), len(markers))).argsort(axis=1) < 2
        few = X.assign(**X[markers].where(shown))
        full = model.transform(X)["progress"]
        after = {name: model.transform(few.assign(**{name: X[name]}))["progress"] - full for name in markers}
        errors.append(pd.DataFrame(after).abs().mask(shown))
        choices.append(model.next_test(few).mask(shown).idxmax(axis=1))
    errors = pd.concat(errors)
    choices = pd.concat(choices)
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
    model, X = next(cohorts.folds("adni"))
    counts = X.groupby("subject").size()
    times = {}
    for n in 1, int(counts.median()), counts.max():
        patient = X.loc[[counts.idxmax()]][:n]
        calls = (model.explain, model.misfit, model.next_test)
        times[f"{n} visit(s)"] = {
            call.__name__: 1000 * timed(lambda f=call, x=patient: f(x), 10)[1] for call in calls
        }
    show("One patient with 16 markers, in ms", pd.DataFrame(times).T, 1)
    model, X = next(cohorts.folds("adni", ["dx"]))
    candidates = cohorts.adni.table.query("viscode == 'bl' and dx == 'MCI'")[X.columns]
    seconds = timed(lambda: sample_size(model, candidates, "CDRSB", YEARS), 3)[1]
    show(f"sample_size for {len(candidates)} candidates", pd.Series({"seconds": seconds}, name="time"))


TRIALS = (planning, selection, level, leaving, simulation, mmrm, cdisc)
ONE_PATIENT = (misfit, explain, next_test, speed)
PARTS = {part.__name__: part for part in (*TRIALS, *ONE_PATIENT)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options.add_argument("--cache", type=Path)
    arguments = options.parse_args()
    cohorts = Cohorts(arguments.data, arguments.cache)
    for part in arguments.parts:
        PARTS[part](cohorts)
