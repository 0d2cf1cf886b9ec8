"""Null models: agreement and speed beside lme4 and statsmodels, and the choice of `level`."""

import json
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, show, timed
from protocols import adni
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from statsmodels.regression.mixed_linear_model import MixedLM

from skadprog import NullModelResidualTransformer, SubjectKFold, SubjectShuffleSplit
from skadprog.datasets import make_cohort

LMER = """
suppressMessages(library(lme4))
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
fit <- function(marker) suppressWarnings(lmer(reformulate(c("age", arguments[2]), marker), d))
invisible(fit(names(d)[4]))
seconds <- system.time(fits <- lapply(names(d)[-(1:3)], fit))[["elapsed"]]
rows <- lapply(fits, function(m) unname(c(coef(summary(m))[, 1:2], VarCorr(m)$subject[1], sigma(m)^2)))
cat(jsonlite::toJSON(list(seconds = seconds, rows = rows), digits = NA, auto_unbox = TRUE))
"""


def lmer(table, random):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "visits.csv"))
        Path(folder, "fit.R").write_text(LMER)
        run = subprocess.run(
            ["Rscript", "fit.R", "visits.csv", random], cwd=folder, capture_output=True, check=True
        )
    result = json.loads(run.stdout)
    return np.array(result["rows"]), result["seconds"]


def statsmodels(table):
    design = np.vander(table["age"], 2)
    subject = table.index.get_level_values(0).to_numpy()
    with warnings.catch_warnings(action="ignore"):
        return [MixedLM(table[marker].to_numpy(), design, subject).fit() for marker in table.columns[1:]]


def peers(visits):
    rows = {}
    # On age in years, lmer's search for a random slope stops far from the optimum.
    scaled = visits.assign(age=(visits["age"] - visits["age"].mean()) / visits["age"].std())
    for random, slope, controls in ("(1 | subject)", False, visits), ("(age | subject)", True, scaled):
        theirs, their_seconds = lmer(controls, random)
        null, seconds = timed(partial(NullModelResidualTransformer(random_slope=slope).fit, controls), 10)
        ours = null.summary()[["intercept", "age", "subject_var", "residual_var"]].to_numpy()
        rows[random] = {
            "coefficients, % of an SE": 100 * np.abs((ours[:, :2] - theirs[:, :2]) / theirs[:, 2:4]).max(),
            "variances, %": 100 * np.abs(ours[:, 2:] / theirs[:, 4:] - 1).max(),
            "fit, s": seconds,
            "lmer, s": their_seconds,
            "times faster than lmer": their_seconds / seconds,
        }
        if not slope:
            _, loop = timed(partial(statsmodels, controls))
            rows[random] |= {"statsmodels, s": loop, "times faster than statsmodels": loop / seconds}
    show(f"{len(controls)} visits of controls: worst difference from lme4, and time", rows, 4)


def classifier(*steps):
    return make_pipeline(*steps, StandardScaler(), SVC())


def residuals(**arguments):
    return NullModelResidualTransformer(passthrough=["age"], reference_label="CN", **arguments)


def accuracies(X, dx, n_splits):
    """A row per split: the accuracy on raw volumes, and what each `level` adds to it."""
    columns = {}
    cv = SubjectShuffleSplit(n_splits, test_size=0.4, random_state=0)
    for patients in "AD", "MCI":
        kept = dx.isin(["CN", patients])
        score = partial(cross_val_score, X=X[kept], y=dx[kept], cv=cv)
        raw = columns[patients, "raw"] = score(classifier())
        for level in "inferred", "published", "population":
            columns[patients, level] = score(classifier(residuals(level=level))) - raw
    return pd.DataFrame(columns)


def levels(X, dx):
    splits = accuracies(X, dx, 10)
    # The splits overlap, so the variance is corrected as by Nadeau and Bengio (2003).
    table = {"ADNI": splits.mean(), "ADNI SE": splits.std() * np.sqrt(1 / 10 + 0.4 / 0.6)}
    for n in 150, 500:
        cohorts = [make_cohort(n, missing=0, random_state=seed) for seed in range(100, 120)]
        runs = pd.concat(accuracies(c.visits[["age", *c.volumes]], c.visits["dx"], 1) for c in cohorts)
        table |= {f"{n} simulated": runs.mean(), f"{n} SE": runs.sem()}
    show("SVM against controls: accuracy on raw volumes, and the gain of each level", table)


def search_step(X, dx):
    rows = {}
    for name, kept in ("AD and CN", dx.isin(["CN", "AD"])), ("three classes", dx.notna()):
        table = X[kept]
        y = dx[kept]
        null = residuals()
        svm = classifier()
        (train, test), split = timed(partial(next, SubjectShuffleSplit(test_size=0.4).split(table, y)))
        features, fit = timed(partial(null.fit_transform, table.iloc[train], y.iloc[train]), 5)
        held, transform = timed(partial(null.transform, table.iloc[test]), 5)
        theirs = (
            timed(partial(svm.fit, features, y.iloc[train]), 5)[1] + timed(partial(svm.predict, held), 5)[1]
        )
        rows[name] = {"ours": 1000 * (split + fit + transform), "scaler and SVM": 1000 * theirs}
    show("One split of a search, ms", rows, 1)
    show("One patient, ms", {"transform": [1000 * timed(partial(null.transform, X.iloc[:3]), 50)[1]]}, 2)


def leakage():
    cohort = make_cohort(300, missing=0, random_state=0)
    X = cohort.visits[cohort.volumes]
    coin = np.random.default_rng(0).integers(2, size=300)[X.index.get_level_values("subject")]
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    splitters = {"by row": ShuffleSplit(5, test_size=0.2, random_state=0), "by subject": SubjectKFold()}
    rows = {
        name: {how: cross_val_score(model, X, y, cv=cv).mean() for how, cv in splitters.items()}
        for name, y in [("a coin per subject", coin), ("diagnosis", cohort.visits["dx"])]
    }
    show("Accuracy of the nearest neighbour on simulated volumes", rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    parts = ["peers", "levels", "search", "leakage"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    table = adni.load(options.data).dropna(subset=["age", *adni.VOLUMES])
    X = table[["age", *adni.VOLUMES]]
    dx = table["dx"]
    if "peers" in options.parts:
        peers(X[dx == "CN"])
    if "levels" in options.parts:
        levels(X, dx)
    if "search" in options.parts:
        search_step(X, dx)
    if "leakage" in options.parts:
        leakage()
