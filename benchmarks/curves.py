"""The 2016 method on ADNI: curves beside VGAM, warps beside a plain search, and the design's pipelines.

Run: python benchmarks/curves.py DATA [--parts curves warps staging pipelines]    (`curves` needs R and VGAM)
"""

import json
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, show, timed
from protocols import adni
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skadprog import (
    NullModelResidualTransformer,
    QuantileProgressionModel,
    SubjectKFold,
    SubjectShuffleSplit,
    TimeWarpRegressor,
)

Q = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def vgam(train, test):
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test[["progress"]].to_csv(Path(folder, "test.csv"), index=False)
        script = Path(__file__).parent / "peers" / "vgam.R"
        result = json.loads(
            subprocess.run(["Rscript", script, folder], capture_output=True, check=True).stdout
        )
    quantiles = np.array([marker["quantiles"] for marker in result["markers"]], dtype=float).swapaxes(0, 1)
    return quantiles, np.array([marker["converged"] for marker in result["markers"]]), result["seconds"]


def pinball(test, quantiles):
    miss = test.to_numpy()[..., None] - quantiles
    return pd.DataFrame(np.maximum(Q * miss, (Q - 1) * miss).mean(axis=2), columns=test.columns).mean()


def curves(table):
    markers = adni.COGNITIVE + adni.VOLUMES + adni.MANIFOLD
    converters = table.dropna(subset="progress")
    fits = []
    seconds = []
    for fold in range(adni.N_FOLDS):
        train, test = (
            converters.loc[rows, ["progress", *markers]]
            for rows in (converters["fold"] != fold, converters["fold"] == fold)
        )
        theirs, converged, their_seconds = vgam(train, test)
        model = QuantileProgressionModel(bounds=adni.BOUNDS)
        with warnings.catch_warnings(action="error"):  # a marker that did not converge would warn
            seconds.append([their_seconds, timed(lambda: model.fit(train[markers], train["progress"]), 3)[1]])  # noqa: B023
        ours = model.quantile(test["progress"], Q).to_numpy().reshape(theirs.shape)
        finite = np.isfinite(theirs).all(axis=(0, 2))
        ratio = pinball(test[markers], ours) / pinball(test[markers], theirs)
        fits.append(pd.DataFrame({"ratio": ratio, "converged": converged & finite, "finite": finite}))
    fits = pd.concat(fits)
    theirs, ours = np.mean(seconds, axis=0)
    rows = {
        f"VGAM {name}": {
            "fits": len(ratio),
            "mean": ratio.mean(),
            "median": ratio.median(),
            "share below 1": (ratio < 1).mean(),
        }
        for name in ("converged", "finite")
        for ratio in [fits.loc[fits[name], "ratio"]]
    }
    show(f"Held-out pinball loss, ours over VGAM's; all our {len(fits)} fits converged", pd.DataFrame(rows).T)
    show("Seconds for 61 markers", {"fit": {"VGAM": theirs, "skadprog": ours, "ratio": theirs / ours}})


def plain_search(curves, visits, warps):
    """The paper's search: one warp after another, with the densities of all visits and markers at once."""
    time = visits.index.to_numpy()
    values = visits.to_numpy()
    return np.array(
        [np.nansum(curves.logpdf(values, curves.eta(start + rate * time))) for rate, start in warps]
    )


def warps(table, markers):
    X = table[markers]
    stager = TimeWarpRegressor(QuantileProgressionModel(bounds=adni.BOUNDS), method="independent")
    found, ours = timed(lambda: stager.fit(X, table["progress"]).transform(X), 3)
    grid = stager.posterior(X[:1]).columns
    subjects = X.index.unique("subject")
    sample = subjects[::87]
    theirs = 0
    lost = []
    for subject in sample:
        total, seconds = timed(lambda: plain_search(stager.model_._curves, X.loc[subject], grid))  # noqa: B023
        progress, rate = found.loc[subject].iloc[-1]
        start = progress - rate * X.loc[subject].index[-1]
        theirs += seconds * len(subjects) / len(sample)
        lost.append(total.max() - total[np.abs(np.array(grid.tolist()) - [rate, start]).sum(axis=1).argmin()])
    result = {
        "plain loop, s": theirs,
        "skadprog (with fit), s": ours,
        "ratio": theirs / ours,
        f"same optimum, of {len(sample)}": np.sum(np.array(lost) < 1e-6),
        "most log-likelihood lost": max(lost),
    }
    show(f"Affine warps of {len(X)} visits, over {len(grid)} warps", {"": result})


def staging(table, markers):
    errors = []
    columns = [*markers, "age"]
    for fold in range(adni.N_FOLDS):
        train = table[table["fold"] != fold]
        test = table[table["fold"] == fold].dropna(subset="progress")
        stager = TimeWarpRegressor(QuantileProgressionModel(["age"], adni.BOUNDS), method="independent")
        stager.fit(train[columns], train["progress"])
        errors.append(stager.predict(test[columns], onset_seen=True) - test["progress"])
    show(
        "Staging of held-out converters",
        {"published method": {"error, years": pd.concat(errors).abs().mean()}},
    )


def pipelines(table, markers):
    scans = table[table["dx"] != "MCI"].dropna(subset=adni.VOLUMES)
    null = NullModelResidualTransformer(passthrough=["age"], reference_label="CN")
    splits = SubjectShuffleSplit(10, test_size=0.4, random_state=0)
    folds = SubjectKFold(5)
    search = GridSearchCV(make_pipeline(null, StandardScaler(), SVC()), {"svc__C": [0.3, 1, 3]}, cv=splits)
    chain = make_pipeline(NullModelResidualTransformer(), QuantileProgressionModel(), TimeWarpRegressor())
    staged = Pipeline([("stage", TimeWarpRegressor()), ("classify", LogisticRegression())])
    X = table[["age", *markers]]
    progress = table["progress"]
    shared = {"cv": folds, "n_jobs": 2, "error_score": "raise"}
    runs = {
        "nested search, accuracy": lambda: cross_val_score(
            search, scans[["age", *adni.VOLUMES]], scans["dx"], **shared
        ),
        "null, curves, stager: R²": lambda: cross_val_score(chain, X, progress, **shared),
        "stager, classifier: accuracy": lambda: cross_validate(
            staged, X, table["dx"], params={"stage__progress": progress}, **shared
        )["test_score"],
    }
    results = {name: timed(run) for name, run in runs.items()}
    show(
        "Pipelines",
        pd.DataFrame(
            {name: [score.mean(), s] for name, (score, s) in results.items()}, ["score", "seconds"]
        ).T,
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="*", default=["curves", "warps", "staging", "pipelines"])
    arguments = arguments.parse_args()
    table = adni.load(arguments.data)
    markers = adni.COGNITIVE + adni.KEY_VOLUMES
    if "curves" in arguments.parts:
        curves(table)
    for part in (warps, staging, pipelines):
        if part.__name__ in arguments.parts:
            part(table, markers)


if __name__ == "__main__":
    main()
