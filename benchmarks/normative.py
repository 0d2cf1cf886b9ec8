"""Normative models: calibration, change scores, sites, PCNtoolkit and confidence bands."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, show, timed
from null_models import classifier
from protocols import adni
from scipy.special import ndtri
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from skadprog import NormativeModel, QuantileProgressionModel, SubjectShuffleSplit
from skadprog.bootstrap import confidence_bands

Q = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def held_out(X, table):
    """z-scores and change scores of every visit, by models of the controls in the other folds."""
    parts = [
        NormativeModel(change=True).fit(X[(table["dx"] == "CN") & (table["fold"] != k)]).transform(rows)
        for k, rows in X.groupby(table["fold"])
    ]
    scores = pd.concat(parts).loc[X.index]
    markers = X.columns.drop("age")
    return scores[markers], scores.drop(columns=markers).set_axis(markers, axis=1)


def calibration(X, table):
    controls = table["dx"] == "CN"
    z, change = held_out(X, table)
    rows = {
        name: {
            "within 0.1 in mean and SD": ((s.mean().abs() <= 0.1) & ((s.std() - 1).abs() <= 0.1)).sum(),
            "largest |mean|": s.mean().abs().max(),
            "lowest SD": s.std().min(),
            "highest SD": s.std().max(),
        }
        for name, s in (("z", z[controls]), ("change", change[controls]))
    }
    show("Held-out controls", rows)
    below = 100 * (z[controls] < ndtri(0.05)).mean(axis=1)
    thirds = below.groupby(pd.cut(X.loc[controls, "age"], 3, precision=0), observed=True).mean()
    show("Below the 5th centile, %", {"share": {"all": below.mean(), **thirds}}, 1)

    always = controls.groupby("subject").transform("all")
    converter = table["progress"].notna()
    rows = {}
    for marker in "Left Hippocampus", "Right Hippocampus":
        kept = (always | converter) & change[marker].notna()
        scores = {"change score": change[marker], "difference of z": z[marker].groupby("subject").diff()}
        rows[marker] = {name: roc_auc_score(converter[kept], -s[kept]) for name, s in scores.items()}
    show("Converters against controls, AUC over follow-up visits", rows)


def diagnosis(X, table):
    """Visits with AD or CN are classified. A patient's earlier visits with MCI may serve as their past."""
    X = X[table["dx"].notna()]
    dx = table["dx"].dropna()
    rows = []
    for train, test in SubjectShuffleSplit(10, test_size=0.4, random_state=0).split(X, dx):
        train = X.iloc[train]
        test = X.iloc[test]
        a, b = (part.index[dx[part.index] != "MCI"] for part in (train, test))
        norms = NormativeModel(passthrough=["age"], reference_label="CN", change=True)
        scores = pd.concat([norms.fit_transform(train, dx[train.index]), norms.transform(test)])
        short = pd.concat([norms.fit_transform(X.loc[a], dx[a]), norms.transform(X.loc[b])])
        features = {
            "raw volumes": X,
            "z-scores": scores[X.columns],
            "with change scores": scores.fillna(0),
            "the same, MCI visits withheld": short.fillna(0),
        }
        rows.append(
            {k: classifier().fit(f.loc[a], dx[a]).score(f.loc[b], dx[b]) for k, f in features.items()}
        )
    splits = pd.DataFrame(rows)
    gain = splits.sub(splits["raw volumes"], axis=0)
    # The splits overlap, so the variance is corrected as by Nadeau and Bengio (2003).
    rows = {"accuracy": splits.mean(), "SE of the gain": gain.std() * np.sqrt(1 / 10 + 0.4 / 0.6)}
    show("SVM, AD against CN", rows | {"splits won": (gain > 0).sum()})


def pcntoolkit(X, table, python):
    controls = X.assign(fold=table["fold"])[table["dx"] == "CN"].sort_values("fold", kind="stable")
    with tempfile.TemporaryDirectory() as folder:
        controls.to_csv(Path(folder, "visits.csv"), index=False)
        command = [
            python.absolute(),
            "-Wignore",
            Path(__file__).resolve().parent / "peers" / "pcntoolkit_fold.py",
            str(Q.tolist()),
        ]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        theirs = json.loads(Path(folder, "result.json").read_text())
    fold = controls.pop("fold")
    ours = {"seconds": [], "quantiles": []}
    for k, test in controls.groupby(fold):
        model = NormativeModel()
        train = controls[fold != k]
        ours["seconds"].append(timed(lambda m=model, a=train, b=test: m.fit(a).transform(b))[1])
        ours["quantiles"] += model.quantile(test["age"], Q).to_numpy().reshape(len(test), -1, len(Q)).tolist()
    y = controls.drop(columns="age").to_numpy()
    rows = {}
    for name, run in ("skadprog", ours), (f"PCNtoolkit {theirs['version']}", theirs):
        error = (y[..., None] - run["quantiles"]) / y.std(axis=0)[:, None]
        rows[name] = {
            "pinball loss, SDs": np.maximum(Q * error, (Q - 1) * error).mean(),
            "below the 5th centile": (error[..., 0] < 0).mean(),
            "seconds per fold": np.median(run["seconds"]),
            "times ours": np.median(run["seconds"]) / np.median(ours["seconds"]),
        }
    show("Beside warped Bayesian linear regression", rows, 4)


def study(rng, effects, site, ill):
    """One visit each. Sites differ in age, level and spread; the disease lowers each marker by 1 SD."""
    age = rng.normal(64 + 1.5 * site, 6)
    deviation = rng.normal(size=(len(site), effects.shape[2])) - ill[:, None]
    log = effects[0, site] + np.exp(effects[1, site]) * deviation - ((age[:, None] - 40) / 30) ** 2
    return pd.DataFrame(np.exp(0.1 * log)).add_prefix("m").assign(age=age, site=site)


def sites():
    runs = []
    site = np.arange(8).repeat(200)
    for seed in range(100, 110):
        rng = np.random.default_rng(seed)
        effects = rng.normal(size=(2, 9, 10)) * np.array([0.6, 0.15])[:, None, None]
        ill = rng.random(len(site)) < np.where(site < 2, 0.7, 0.05)
        train = study(rng, effects, site, ill)
        test = study(rng, effects, site, ill)
        model = NormativeModel(site="site").fit(train, reference=~ill)
        blind = NormativeModel().fit(train.drop(columns="site"), reference=~ill)
        z = model.transform(test)
        row = {}
        for name, scores in ("with", z), ("without", blind.transform(test.drop(columns="site"))):
            row[f"site told from z {name} `site`"] = cross_val_score(
                RandomForestClassifier(50, class_weight="balanced", random_state=0),
                scores[~ill],
                site[~ill],
                cv=3,
                scoring="balanced_accuracy",
            ).mean()
        row["patients' z, where they cluster"] = z[ill & (site < 2)].mean(axis=None)
        row["patients' z, elsewhere"] = z[ill & (site >= 2)].mean(axis=None)
        few, many = (study(rng, effects, np.full(n, 8), np.zeros(n)) for n in (20, 2000))
        row["new site, |mean z| per marker without `site`"] = (
            blind.transform(many.drop(columns="site")).mean().abs().mean()
        )
        means = model.adapt(few).transform(many).mean()
        row["new site, |mean z| per marker"] = means.abs().mean()
        row["new site, markers within 0.3"] = (means.abs() < 0.3).mean()
        row["new site, |mean z| of all markers"] = abs(means.mean())
        runs.append(row)
    show("Eight sites, ten studies; chance is 0.125", pd.DataFrame(runs).agg(["mean", "min", "max"]).T)


def bands():
    """The truth is known: 200 subjects, three visits each, and 100 independent markers for 100 trials."""
    rng = np.random.default_rng(100)
    at = np.array([60.0, 70, 80])
    rows = {}
    subject = np.arange(200).repeat(3)
    time = np.tile([0.0, 1, 2], 200)
    age = rng.uniform(55, 83, 200)[subject] + time
    z = 0.9 * rng.normal(size=(200, 100))[subject] + np.sqrt(0.19) * rng.normal(size=(600, 100))

    def truth(age, z):
        return np.exp(0.1 * (z - ((age[:, None] - 40) / 30) ** 2))

    X = pd.DataFrame(truth(age, z), pd.MultiIndex.from_arrays([subject, time])).add_prefix("m")
    cases = {
        "normative": (NormativeModel(), X.assign(age=age)),
        "progression": (QuantileProgressionModel(), X, age),
    }
    for name, case in cases.items():
        result = confidence_bands(*case, at=at, q=[0.05, 0.5], n_resamples=100, random_state=0)
        _, lower, upper = np.moveaxis(result.to_numpy().reshape(3, 100, 2, 3), -1, 0)
        true = truth(at, ndtri([0.05, 0.5]))[:, None]
        rows[name] = pd.Series(((lower < true) & (true < upper)).mean(axis=(0, 1)), ["5th centile", "median"])
    show("Coverage of 95% bands", rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--pcntoolkit", type=Path, help="the python of an environment with PCNtoolkit")
    names = ["calibration", "diagnosis", "sites", "bands"]
    arguments.add_argument("--parts", nargs="*", choices=names, default=names)
    options = arguments.parse_args()
    table = adni.load(options.data).dropna(subset=["age", *adni.VOLUMES])
    X = table[["age", *adni.VOLUMES]]
    parts = {
        "calibration": partial(calibration, X, table),
        "diagnosis": partial(diagnosis, X, table),
        "sites": sites,
        "bands": bands,
    }
    for name in options.parts:
        parts[name]()
    if options.pcntoolkit:
        pcntoolkit(X, table, options.pcntoolkit)
