"""The study of Schmidt-Richberg et al. (2016), with the published figures beside ours."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
from _common import parser, show
from protocols import adni
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from skadprog import AgeCorrection, QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import TrueCurves, make_cohort, make_known_curves
from skadprog.metrics import density_area, mean_curve_error
from skadprog.progression import ProgressClassifier, join_onsets, naive_forecast

RUNS = 100
COMPARED_AT = np.linspace(-1500, 1500, 50)  # days, as in the authors' code
PUBLISHED_ERROR = {0: [42.7, 0.146, 0.264], 400: [42.5, 0.181, 0.293]}  # by noise in alignment
PUBLISHED_ACCURACY = {"accuracy": 0.89, "sensitivity": 0.89, "specificity": 0.89}
SAMPLINGS = ["uniform", "triangular", "longitudinal"]
GROUPS = {"CN": 160, "EMCI": 91, "LMCI": 96, "AD": 95}  # the paper's test subjects
VISITS = ["bl", "m12", "m24"]
PROBLEMS = {
    "CN / AD": {"CN": 0, "AD": 1},
    "CN / MCI": {"CN": 0, "EMCI": 1, "LMCI": 1},
    "MCI / AD": {"EMCI": 0, "LMCI": 0, "AD": 1},
    "EMCI / LMCI": {"EMCI": 0, "LMCI": 1},
}
TARGETS = {"CDRSB": "cognitive", "MMSE": "cognitive", "FAQ": "cognitive", "Right Hippocampus": "volume"}
METHODS = {
    "translation": {"method": "independent", "warp": "translation"},
    "affine": {"method": "independent", "warp": "affine"},
    "joint": {},
}


def reconstruction(metric, **design):
    """The metric in each run. The true quantiles are the slow part, so they are found once."""
    tables = {}
    errors = []

    def quantile(progress, q):
        if not tables:
            tables["true"] = TrueCurves().quantile(progress, q)
        return tables["true"]

    for run in range(RUNS):
        study = make_known_curves(random_state=run, **design)
        curves = QuantileProgressionModel().fit(study.visits, study.progress)
        errors.append(metric(curves, SimpleNamespace(quantile=quantile), COMPARED_AT))
    return pd.DataFrame(errors)


def new_subjects(seed):
    """100 with fresh noise at each visit, as in the authors' code, and 100 who keep their quantile."""
    rng = np.random.RandomState(seed)
    index = pd.MultiIndex.from_product([range(100), 180 * np.arange(5)], names=["subject", "time"])
    progress = pd.Series(rng.uniform(-2000, 2000, 100).repeat(5) + index.get_level_values("time"), index)
    kept = make_known_curves(600, random_state=rng)
    return {
        "fresh noise": (TrueCurves().sample(progress, rng).set_axis(index), progress),
        "one quantile": (kept.visits, kept.progress),
    }


def simulated_staging():
    """Days of error, from the first 1, 3 or 5 visits of new subjects."""
    rows = []
    for run in range(RUNS // 5):
        train = make_known_curves(random_state=run)
        tests = new_subjects(RUNS + run)
        sets = {name: [name] for name in train.visits} | {"all": list(train.visits)}
        for (name, markers), method in product(sets.items(), ["independent", "joint"]):
            stager = TimeWarpRegressor(method=method, warp="translation")
            stager.fit(train.visits[markers], train.progress)
            for kind, (X, progress) in tests.items():
                error = (progress - stager.predict(X[markers], onset_seen=True)).abs().groupby("time").mean()
                rows += [[kind, name, method, n, error.iloc[n - 1]] for n in (1, 3, 5)]
    table = pd.DataFrame(rows, columns=["test", "markers", "method", "visits", "error"])
    return table.pivot_table("error", ["test", "markers"], ["method", "visits"])


def simulation():
    rows = {}
    for noise, published in PUBLISHED_ERROR.items():
        errors = reconstruction(mean_curve_error, alignment_noise=noise)
        rows[noise, "published"] = pd.Series(published, errors.columns)
        rows[noise, "ours"] = errors.mean()
        rows[noise, "standard error"] = errors.sem()
    show("Error of the mean curve, by days of noise in alignment", pd.DataFrame(rows).T)
    designs = [
        *({"sampling": kind, "n_samples": n} for kind in SAMPLINGS for n in (100, 500, 1000, 1900)),
        *({"alignment_noise": days} for days in (200, 400)),
        *({"rate_noise": sd} for sd in (0.1, 0.2)),
    ]
    areas = {str(design): reconstruction(density_area, **design).mean() for design in designs}
    show("Area between the true and the fitted densities", pd.DataFrame(areas).T)
    show("Staging error in days, by visits", simulated_staging(), 0)


class Study:
    """The paper's cohorts. Converters always train; the others are held out a fold at a time."""

    def __init__(self, data):
        table = adni.load(data)
        self.table = table.assign(converted=label_onset(table)["converted"])
        image = adni.VOLUMES + adni.MANIFOLD
        self.sets = {
            "cognitive": adni.COGNITIVE,
            "volume": adni.VOLUMES,
            "manifold": adni.MANIFOLD,
            "image": image,
            "all": adni.COGNITIVE + image,
        }
        stable = table["progress"].isna() & (table.groupby("subject")["dx"].transform("nunique") == 1)
        rows = table[stable & table["viscode"].isin(VISITS)].dropna(subset=self.sets["all"])
        rows = rows[rows.groupby("subject")["viscode"].transform("size") == len(VISITS)]
        self.test = rows.assign(group=rows.groupby("subject")["dx_fine"].transform("first"))
        self.groups = self.test.loc[self.test["viscode"] == VISITS[-1], "group"]

    def folds(self, markers, method):
        """Every visit as the method sees it, an unfitted stager, and masks of training and test rows."""
        table = self.table
        X = self.table[["age", *markers]]
        for fold in range(adni.N_FOLDS):
            train = (table["fold"] != fold) | table["progress"].notna()
            test = ~train & table.index.isin(self.test.index)
            if method == "joint":
                bounds = {name: pair for name, pair in adni.BOUNDS.items() if name in markers}
                yield X, TimeWarpRegressor(QuantileProgressionModel(["age"], bounds)), train, test
            else:
                yield self.corrected(X, train), TimeWarpRegressor(**METHODS[method]), train, test

    def corrected(self, X, train):
        controls = train & (self.table["dx"] == "CN") & (self.table["viscode"] == "bl")
        return AgeCorrection().fit(X[controls]).transform(X)

    def onsets(self, rows):
        return self.table.loc[rows, ["progress", "converted"]]


def ranking(study):
    X = study.corrected(study.table[["age", *study.sets["all"]]], True)
    curves = QuantileProgressionModel().fit(X, study.table["progress"])
    show("The best markers (published: the cognitive scores, D1 and D2)", curves.discriminability_.head(10))


def applications(study):
    """Each stager is fitted once a fold, for staging, thresholds and forecasts."""
    table = study.table
    test = study.test
    patients = test[test["group"] != "CN"].index.unique("subject")
    future = table[(table["viscode"] == "m36") & table.index.isin(patients, level="subject")]
    stages = {}
    errors = {}
    for (name, markers), method in product(study.sets.items(), METHODS):
        targets = [target for target in TARGETS if target in markers and name != "image"]
        places = []
        misses = []
        naive = []
        for X, stager, train, held_out in study.folds(markers, method):
            places.append(stager.fit(X[train], **study.onsets(train)).transform(X[held_out]))
            if targets:
                at = future.index[~train[future.index]]
                truth = X.loc[at, targets]
                misses.append(stager.forecast(X[held_out], at, 0.5).droplevel(1, axis=1)[targets] - truth)
                others = X.loc[train & table["dx"].isin(["MCI", "AD"]), targets]
                naive.append(naive_forecast(X.loc[held_out, targets], at, others) - truth)
        last = pd.concat(places).join(study.groups, how="inner")
        # The paper reports the progress at the first visit, in days.
        start = last["progress"] - last["rate"] * last.index.get_level_values("time")
        stages[method, name] = last.assign(progress=365.25 * start)
        if (method, name) == ("translation", "all"):
            errors["naive", ""] = pd.concat(naive).abs()
        if targets:
            errors[method, name] = pd.concat(misses).abs()
    show_stages(stages)
    show_thresholds(stages)
    show_forecasts(errors)


def show_stages(stages):
    progress, rate = (
        pd.DataFrame({key: table.groupby("group")[column].median() for key, table in stages.items()}).T
        for column in ("progress", "rate")
    )
    progress = progress[list(GROUPS)]
    ordered = (progress.diff(axis=1).iloc[:, 1:] > 0).all(axis=1)
    show("Median progress in days (published: CN < EMCI < LMCI < AD)", progress.assign(ordered=ordered), 0)
    show("Median rate", rate[list(GROUPS)].drop("translation", level=0), 2)


def show_thresholds(stages):
    """The paper's procedure: ten-fold cross-validation of a threshold on the progress of test subjects."""
    rows = {("CN / AD", "best", "published"): PUBLISHED_ACCURACY}
    for problem, name, method in product(PROBLEMS, ["volume", "manifold", "image"], ["translation", "joint"]):
        table = stages[method, name]
        y = table["group"].map(PROBLEMS[problem]).dropna()
        years = table.loc[y.index, ["progress"]] / 365.25
        folds = StratifiedKFold(10, shuffle=True, random_state=0)
        chance = cross_val_predict(LogisticRegression(), 10 * years, y, cv=folds, method="predict_proba")
        rows[problem, name, method] = scores(y, chance[:, 1])
    show("Thresholds on progress", pd.DataFrame(rows).T)


def show_forecasts(errors):
    naive = errors["naive", ""]
    tables = {
        "error": {key: error.mean() for key, error in errors.items()},
        "standard error of the gain over naive": {
            key: (naive - error).sem() for key, error in errors.items()
        },
    }
    for title, columns in tables.items():
        show(f"Month 36 from months 0, 12 and 24: {title}", pd.DataFrame(columns).T[list(TARGETS)], 2)
    show("Subjects forecast (published: 77)", naive.count().rename("subjects"))


def scores(truth, chance):
    right = (chance > 0.5) == truth
    specificity, sensitivity = recall_score(truth, chance > 0.5, average=None)
    return {
        "accuracy": right.mean(),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "standard error": right.sem(),
        "AUC": roc_auc_score(truth, chance),
    }


def classifier(study):
    """CN against AD from end to end: curves and threshold are both learned within each training set."""
    truth = study.groups.map(PROBLEMS["CN / AD"]).dropna()
    y = truth.reindex(study.table.index)
    rows = {"published": PUBLISHED_ACCURACY}
    # Labelled training subjects show the same three visits as those in the test.
    shown = y.index.isin(study.test.index) | ~y.index.isin(truth.index.unique("subject"), level="subject")
    for method in ("translation", "joint"):
        chances = []
        for X, stager, train, test in study.folds(study.sets["image"], method):
            train = train & shown
            model = ProgressClassifier(stager).fit(X[train], y[train], **study.onsets(train))
            chances.append(pd.Series(model.predict_proba(X[test])[:, 1], X.index[test]))
        rows[method] = scores(truth, pd.concat(chances)[truth.index])
    show("ProgressClassifier, CN against AD from image markers", pd.DataFrame(rows).T)


def gap(visits, markers):
    """The gap that the markers imply, beside that of the subjects who were seen through both onsets."""
    mci = label_onset(visits, before="CN", after="MCI")["progress"]
    dementia = label_onset(visits)["progress"]
    timeline = join_onsets(visits[["age", *markers]], mci, dementia, covariates=["age"])
    both = (mci - dementia).groupby("subject").first()
    counts = {"to MCI": mci, "to AD": dementia, "both": both}
    return {
        "gap": timeline.gap,
        "lower": timeline.interval[0],
        "upper": timeline.interval[1],
        "gap where both seen": both.mean(),
        **{name: values.dropna().index.unique("subject").size for name, values in counts.items()},
    }


def timelines(study):
    rows = []
    for run in range(RUNS // 5):
        cohort = make_cohort(1000, random_state=run)
        rates = cohort.truth.query("group == 'progressing'").groupby("subject")["rate"].first()
        truth = (6 / rates).median()  # MCI begins at progress −6
        row = gap(cohort.visits, cohort.scores + cohort.volumes)
        rows.append(row | {"truth": truth, "covered": row["lower"] <= truth <= row["upper"]})
    show("Years from MCI to dementia, simulated", pd.DataFrame(rows).astype(float).agg(["mean", "std"]), 2)
    rows = {name: gap(study.table, markers) for name, markers in study.sets.items()}
    show("Years from MCI to dementia, ADNI", pd.DataFrame(rows).T, 2)


def main():
    parts = {part.__name__: part for part in (ranking, applications, classifier, timelines)}
    arguments = parser(__doc__)
    arguments.add_argument(
        "--only", nargs="+", choices=["simulation", *parts], default=["simulation", *parts]
    )
    arguments = arguments.parse_args()
    if "simulation" in arguments.only:
        simulation()
    study = Study(arguments.data)
    ours = study.groups.value_counts()
    show("Test subjects", pd.DataFrame({"published": GROUPS, "ours": ours}))
    for name, part in parts.items():
        if name in arguments.only:
            part(study)


if __name__ == "__main__":
    main()
