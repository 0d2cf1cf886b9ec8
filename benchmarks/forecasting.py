"""Forecasts, staging and risk on ADNI, beside ordinary learners, on the protocol's tasks and folds.

Run: python benchmarks/forecasting.py DATA [--parts accuracy ablation volumes speed] [--leaspy PYTHON]
`--leaspy` names the interpreter of an environment that has leaspy 2.1; that part takes a quarter of an hour.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _common import parser, show
from protocols import adni, adni_rivals
from protocols.learners import REGRESSORS
from sklearn.metrics import brier_score_loss, roc_auc_score

from skadprog import BoostedForecaster, QuantileProgressionModel, TimeWarpRegressor
from skadprog._numerics.survival import censoring_weights

Q = [0.05, 0.25, 0.5, 0.75, 0.95]
YEARS = 3.0
arguments = parser(__doc__)
arguments.add_argument("--parts", nargs="*", default=["accuracy", "ablation", "volumes", "speed"])
arguments.add_argument("--leaspy")
arguments.add_argument("--leaspy-iterations", default="3000")
arguments = arguments.parse_args()
table = adni.load(arguments.data)
COLUMNS = [*adni.MARKERS, "age"]


def stager(**settings):
    return TimeWarpRegressor(QuantileProgressionModel(covariates=["age"], bounds=adni.BOUNDS), **settings)


def fit(model, train, censored=True):
    return model.fit(train[COLUMNS], train["progress"], converted=train["dx"] == "AD" if censored else None)


def cross_validate(trained):
    """Every task's held-out answers. `trained(train)` gives a fitted model."""
    answers = {task: [] for task in [*adni.TARGETS, "staging", "conversion"]}
    for fold in range(adni.N_FOLDS):
        train = table[table["fold"] != fold]
        test = table[table["fold"] == fold]
        model = trained(train)
        for target in adni.TARGETS:
            past, truth = adni.forecast_task(test, target)
            answers[target].append(model.forecast(past[COLUMNS], truth.index, Q)[target])
        converters = test.loc[test["progress"].notna(), COLUMNS]
        ends = model.predict_interval(converters, onset_seen=True)
        answers["staging"].append(ends.assign(median=model.predict(converters, onset_seen=True)))
        risk = model.risk(adni.conversion_task(test, YEARS)[0][COLUMNS], YEARS)
        answers["conversion"].append(risk)
    return {task: pd.concat(parts).sort_index() for task, parts in answers.items()}


def conversion_weights():
    """The task keeps every early converter, but only those others who were followed for three years.

    So converters are commoner in it than among patients. Inverse-probability weights undo that.
    """
    first = table.groupby("subject").head(1).query("dx == 'MCI'")
    followed = table.reset_index().groupby("subject")["time"].max()[first.index.get_level_values("subject")]
    end = (-first["progress"]).fillna(followed.set_axis(first.index))
    weights = censoring_weights(first["progress"].notna().to_numpy(), end.to_numpy(), YEARS)
    return pd.Series(weights, first.index)[adni.conversion_task(table, YEARS)[1].index]


def weighted_brier(truth, answer):
    """`truth` is the weight, with a minus sign for those who did not convert."""
    return brier_score_loss(truth > 0, answer, sample_weight=np.abs(truth))


def absolute_error(truth, answer):
    return np.abs(truth - answer).mean()


def paired(metric, truth, ours, theirs):
    """Our figure, and a 95% interval of its difference from theirs, over resampled subjects."""
    rows = list(truth.groupby("subject").indices.values())
    truth, ours, theirs = (np.asarray(column, dtype=float) for column in (truth, ours, theirs))
    draws = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
    samples = (np.concatenate([rows[k] for k in draw]) for draw in draws)
    low, high = np.quantile(
        [metric(truth[s], ours[s]) - metric(truth[s], theirs[s]) for s in samples], [0.025, 0.975]
    )
    return f"{metric(truth, ours):.3f} ({low:+.3f}, {high:+.3f})"


def figures(answers, learners):
    """For each row of the table: the metric, the ordinary learners' answers with the truth, and ours."""
    rows = {target: (absolute_error, learners[target], answers[target][0.5]) for target in adni.TARGETS}
    risk = answers["conversion"]
    signed = (2 * learners["conversion"]["truth"] - 1) * conversion_weights()
    return rows | {
        "staging, years": (absolute_error, learners["staging"], answers["staging"]["median"]),
        "conversion AUC": (roc_auc_score, learners["conversion"], risk),
        "conversion Brier": (brier_score_loss, learners["conversion"], risk),
        "Brier, weighted for censoring": (weighted_brier, learners["conversion"].assign(truth=signed), risk),
    }


def coverage(answers, learners):
    forecast = pd.concat([answers[target].assign(truth=learners[target]["truth"]) for target in adni.TARGETS])
    truth = forecast["truth"]
    shares = {}
    for name, low, high in (("50%", 0.25, 0.75), ("90%", 0.05, 0.95)):
        ties_out, ties_in = (
            truth.between(forecast[low], forecast[high], ends).mean() for ends in ("neither", "both")
        )
        shares[f"forecast {name}, ties out to in"] = f"{ties_out:.3f} to {ties_in:.3f}"
    staged = answers["staging"]
    return shares | {
        "staging 90%": f"{learners['staging']['truth'].between(staged['lower'], staged['upper']).mean():.3f}"
    }


def accuracy(models, learners):
    result = {}
    for name, answers in models.items():
        gains = []
        for row, (metric, others, ours) in figures(answers, learners).items():
            scores = others.drop(columns="truth").apply(lambda column: metric(others["truth"], column))  # noqa: B023
            best = scores.idxmax() if metric is roc_auc_score else scores.idxmin()
            result.setdefault("best ordinary learner", {})[row] = f"{scores[best]:.3f} {best}"
            result.setdefault(name, {})[row] = paired(metric, others["truth"], ours, others[best])
            gains += [1 - metric(others["truth"], ours) / scores[best]] if row in adni.TARGETS else []
        result[name] |= {"mean gain in forecasts": f"{np.mean(gains):.1%}"} | coverage(answers, learners)
    show(
        "Held-out figures, with 95% intervals of the difference from the best learner",
        pd.DataFrame(result).fillna(""),
    )


def ablation(models, learners):
    ladder = {
        "published": cross_validate(lambda train: fit(stager(method="independent"), train)),
        "+ correlation": cross_validate(lambda train: fit(stager(), train[train["progress"].notna()], False)),
        "+ non-converters": cross_validate(lambda train: fit(stager(), train, False)),
        "+ censoring": models["TimeWarpRegressor"],
        "+ stacking": models["BoostedForecaster"],
    }
    result = {
        name: {
            row: metric(others["truth"], ours)
            for row, (metric, others, ours) in figures(answers, learners).items()
        }
        for name, answers in ladder.items()
    }
    show("What each part brings", result)


def volumes():
    """How well progress from the 35 volumes and age tells held-out CN from AD."""
    scans = table.dropna(subset=adni.VOLUMES, how="all")
    columns = [*adni.VOLUMES, "age"]
    progress = []
    for fold in range(adni.N_FOLDS):
        train = scans[scans["fold"] != fold]
        test = scans[scans["fold"] == fold]
        model = TimeWarpRegressor(covariates=["age"])
        model.fit(train[columns], train["progress"], converted=train["dx"] == "AD")
        progress.append(model.transform(test[columns])["progress"])
    staged = scans[["dx"]].assign(progress=pd.concat(progress))
    visits = {"first": staged.groupby("subject").head(1), "all": staged}
    visits = {name: rows[rows["dx"].isin(["CN", "AD"])] for name, rows in visits.items()}
    result = {name: [roc_auc_score(rows["dx"] == "AD", rows["progress"])] for name, rows in visits.items()}
    show(
        "Progress from the volumes and age: CN against AD",
        pd.DataFrame(result, ["AUC"]).add_suffix(" visits"),
    )


def cpu_seconds(function):
    start = time.process_time()
    return function(), time.process_time() - start


def speed():
    boosting = {"boosting": REGRESSORS["boosting"]}
    start = time.perf_counter()
    _, cpu = cpu_seconds(lambda: [adni_rivals.forecast(table, target, boosting) for target in adni.TARGETS])
    rows = {"boosting, five targets": np.array([time.perf_counter() - start, cpu]) / adni.N_FOLDS}
    for name, model in (("TimeWarpRegressor", stager()), ("BoostedForecaster", BoostedForecaster(stager()))):
        start = time.perf_counter()
        _, cpu = cpu_seconds(lambda: fit(model, table[table["fold"] != 0]))  # noqa: B023
        rows[name] = [time.perf_counter() - start, cpu]
    show("Seconds to fit one fold", pd.DataFrame(rows, ["wall", "CPU"]).T, 2)


def leaspy():
    train = table[table["fold"] != 0]
    past, truth = adni.forecast_task(table[table["fold"] == 0], "MMSE")
    # Leaspy wants markers that rise from 0 to 1, along age.
    values = train[adni.MARKERS]
    low = values.min()
    high = values.max()
    rises = values.corrwith(train["progress"]) > 0
    zero = low.where(rises, high)
    one = high.where(rises, low)

    def written(rows, path, markers):
        scaled = ((rows[adni.MARKERS] - zero) / (one - zero)).clip(0.001, 0.999)[markers]
        keys = pd.DataFrame({"ID": rows.index.get_level_values("subject"), "TIME": rows["age"]})
        keys.join(scaled).dropna(subset=markers or None, how="all").to_csv(path, index=False)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = Path(__file__).parent / "peers" / "leaspy_fold.py"
        written(train, folder / "train.csv", adni.MARKERS)
        written(past, folder / "past.csv", adni.MARKERS)
        written(table.loc[truth.index], folder / "asked.csv", [])
        subprocess.run(
            [arguments.leaspy, script, folder, arguments.leaspy_iterations],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        theirs = json.loads((folder / "seconds.json").read_text())
        forecast = pd.read_csv(folder / "forecast.csv")["MMSE"] * (one - zero)["MMSE"] + zero["MMSE"]
    model, fitting = cpu_seconds(lambda: fit(stager(), train))
    ours = {"fit": fitting, "stage": cpu_seconds(lambda: model.transform(past[COLUMNS]))[1]}
    result = pd.DataFrame({"Leaspy": theirs, "skadprog": ours}).assign(
        ratio=lambda d: d["Leaspy"] / d["skadprog"]
    )
    answers = (forecast.to_numpy(), model.forecast(past[COLUMNS], truth.index)["MMSE", 0.5])
    result.loc["MMSE error", ["Leaspy", "skadprog"]] = [absolute_error(truth, answer) for answer in answers]
    show(f"CPU seconds on one fold, staging {len(truth)} new subjects", result)


if {"accuracy", "ablation"} & set(arguments.parts):
    ordinary = {target: adni_rivals.forecast(table, target) for target in adni.TARGETS}
    ordinary |= {"staging": adni_rivals.staging(table), "conversion": adni_rivals.conversion(table)}
    fitted = {
        "TimeWarpRegressor": cross_validate(lambda train: fit(stager(), train)),
        "BoostedForecaster": cross_validate(lambda train: fit(BoostedForecaster(stager()), train)),
    }
    accuracy(fitted, ordinary)
    if "ablation" in arguments.parts:
        ablation(fitted, ordinary)
if "volumes" in arguments.parts:
    volumes()
if "speed" in arguments.parts:
    speed()
if arguments.leaspy:
    leaspy()
