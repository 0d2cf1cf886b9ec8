"""The cohorts and the calls that `speed.py` times.

Names that the first release lacks are looked up only when called, so that it can be timed too.
"""

import io
import runpy
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pandas as pd
from sklearn.base import clone

import skadprog
from skadprog import bootstrap, cohort, datasets, metrics, model_selection, plotting, progression, tadpole
from skadprog.atlas import ProgressionAtlas

SIZES = {  # subjects, fewest and most visits, markers
    "patient": (1, 3, 3, [16]),
    "small": (200, 1, 10, [16]),
    "adni": (2000, 1, 10, [16, 166]),
    "tenfold": (20_000, 1, 10, [16, 166]),
    "biobank": (100_000, 1, 4, [300, 16]),
    "vertices": (500, 1, 5, [20_000]),
    "sparse": (200, 10, 10, [16]),
    "dense": (200, 100, 100, [16]),
}
FORMS = ["index", "columns", "polars", "array"]
CURVES = skadprog.QuantileProgressionModel(covariates=[0])
HEALTHY = {
    "null": skadprog.NullModelResidualTransformer(reference_label="CN"),
    "correction": skadprog.AgeCorrection(reference_label="CN"),
    "normative": skadprog.NormativeModel(reference_label="CN"),
}
DISEASE = {
    "curves": CURVES,
    "independent": skadprog.TimeWarpRegressor(CURVES, method="independent"),
    "joint": skadprog.TimeWarpRegressor(CURVES),
    "boosted": skadprog.BoostedForecaster(skadprog.TimeWarpRegressor(CURVES)),
    "classifier": progression.ProgressClassifier(skadprog.TimeWarpRegressor(CURVES)),
}
SUBTYPES = {"course": 1, "mixture": 2}


def draw(n_subjects, fewest, most, n_markers, gaps, form, seed):
    """Markers that follow one sigmoid each, with a personal level, a shared factor and noise."""
    shapes, rng = np.random.default_rng(seed), np.random.default_rng([seed, n_subjects])
    counts = rng.integers(fewest, most + 1, n_subjects)
    who = np.repeat(np.arange(n_subjects), counts)
    time = (np.arange(len(who)) - np.repeat(counts.cumsum() - counts, counts)) * min(1, 10 / most)
    time = time * rng.uniform(0.8, 1.2, n_subjects)[who]
    progress = rng.uniform(-12, 1, n_subjects)[who] + rng.gamma(4, 0.2, n_subjects)[who] * time
    values = np.tanh((progress[:, None] - shapes.normal(0, 2, n_markers)) / 5) * shapes.normal(
        0, 2, n_markers
    )
    values += (rng.normal(size=(n_subjects, n_markers)) + rng.normal(size=(n_subjects, 1)))[who]
    values += rng.normal(0, 0.3, values.shape)
    values[rng.random(values.shape) < gaps] = np.nan
    index = pd.MultiIndex.from_arrays([who, time], names=["subject", "time"])
    table = pd.DataFrame(np.column_stack([rng.normal(72, 7, n_subjects)[who] + time, values]), index)
    table.columns = ["age", *(f"m{k}" for k in range(n_markers))]
    dx = pd.Series(np.select([progress > 0, progress > -6], ["AD", "MCI"], "CN"), index, name="dx")
    onset = cohort.label_onset(dx)
    if form == "array":  # its rows count as separate people, and are refused if they look like visits
        order = rng.permutation(len(table))
        table, dx, onset = (each.iloc[order] for each in (table, dx, onset))
    X = {"index": table, "array": table.to_numpy()}.get(form)
    if X is None:
        X = table.reset_index()
        if form == "polars":
            import polars

            X = polars.DataFrame({name: column.to_numpy() for name, column in X.items()})
    y, converted = onset["progress"].to_numpy(), onset["converted"].to_numpy()
    return SimpleNamespace(
        X=X, table=table, dx=dx.to_numpy(), diagnoses=dx, y=y, converted=converted, form=form
    )


def fit(name, data):
    if name in HEALTHY:
        return clone(HEALTHY[name]).fit(data.X, data.dx)
    if name in SUBTYPES:
        return skadprog.DiseaseCourseMixture(SUBTYPES[name], covariates=[0]).fit(data.X)
    if name == "classifier":
        return clone(DISEASE[name]).fit(data.X, data.dx, progress=data.y, converted=data.converted)
    return clone(DISEASE[name]).fit(
        data.X, data.y, **({} if name == "curves" else {"converted": data.converted})
    )


def methods(name, data):
    """The arguments of each public method that a fitted estimator has."""
    X, y, at = data.X, data.y, np.linspace(-5, 5, 100)
    staging = {
        "predict": [X],
        "predict_interval": [X],
        "risk": [X, [1, 3]],
        "forecast": [X, [1, 2]],
        "score": [X, y],
    }
    stager = staging | {"transform": [X], "posterior": [X[:2000]]}
    course = {m: [X] for m in ("score_samples", "misfit", "explain", "next_test")} | {
        "forecast_mean": [X, [1, 2]],
        "sample": [X, [1, 2], 10],
        "curves": [at, 0.5],
    }
    onsets = course | {"summary": []}
    mixture = course | {m: [X] for m in ("predict", "predict_proba", "transform", "score")}
    mixture |= {"forecast": [X, [1, 2]], "ordering": []}
    return {
        "null": {"transform": [X], "summary": []},
        "correction": {"transform": [X]},
        "normative": {m: [X] for m in ("transform", "centiles", "change_scores", "score")}
        | {"quantile": [70 + at, 0.5], "growth_chart": [[70, 80]]},
        "curves": {m: [X, y] for m in ("cdf", "zscore", "logpdf", "score")}
        | {"transform": [X], "quantile": [at, 0.5], "sample": [at]},
        "independent": stager,
        "joint": stager | onsets,
        "boosted": staging | onsets,
        "course": mixture,
        "mixture": mixture,
        "classifier": {"predict": [X], "predict_proba": [X], "score": [X, data.dx]},
    }[name]


def cases(size, data, usual, folder):
    """(name, prepare): `prepare()` does what is not to be timed, and returns the call.

    Where a size is not one to train on, models are trained on `usual()`, a cohort of ADNI's size.
    """
    n_markers, keyed, models = data.table.shape[1] - 1, data.form != "array", {}
    healthy = [] if size == "biobank" and n_markers == 16 else list(HEALTHY)
    disease = [*DISEASE, *(SUBTYPES if keyed else [])] if n_markers <= 166 else []
    borrowed = [*HEALTHY, *disease] if size == "patient" else disease if size == "biobank" else []

    def train(name):
        models[name] = fit(name, usual() if name in borrowed else data)

    def model(name):
        if name not in models:
            train(name)
        return models[name]

    for name in healthy + disease:
        if name not in borrowed:
            yield f"{name}.fit", lambda name=name: partial(train, name)
            if name in HEALTHY:
                yield (
                    f"{name}.fit_transform",
                    lambda name=name: partial(clone(HEALTHY[name]).fit_transform, data.X, data.dx),
                )
            if name in ("joint", "boosted"):
                yield f"{name}.adapt", lambda name=name: partial(adapted, model(name), data)
        for method, arguments in methods(name, data).items():
            if (method != "score" or size != "patient") and (
                keyed or method not in ("change_scores", "risk")
            ):
                yield (
                    f"{name}.{method}",
                    lambda n=name, m=method, a=arguments: partial(getattr(model(n), m), *a),
                )
    if size != "patient" and keyed:
        for splitter in (skadprog.SubjectKFold(5), skadprog.SubjectShuffleSplit(10)):
            yield (
                f"{type(splitter).__name__}.split",
                lambda s=splitter: lambda: list(s.split(data.X, data.dx)),
            )
    if size not in ("patient", "biobank", "vertices") and data.form == "index":
        yield from tools(data, model, Path(folder))
        yield from outcomes(data)
        yield from trial_calls(data, model)
        if size == "adni" and n_markers == 16:
            yield from studies(data.table.index[-1][0] + 1, Path(folder))


def tools(data, model, folder):
    X, y, dx = data.X, data.y, data.diagnoses
    risk = {"horizon": 3, "converted": data.converted}
    for metric in (
        "staging_error",
        "staging_coverage",
        "forecast_error",
        "forecast_pinball_loss",
        "forecast_coverage",
        "risk_brier_score",
        "risk_auc",
    ):
        extra = risk if metric.startswith("risk") else {}
        yield (
            f"metrics.{metric}",
            lambda m=metric, e=extra: partial(getattr(metrics, m), model("joint"), X, y, **e),
        )
    for metric in (metrics.density_area, metrics.mean_curve_error):
        yield (
            f"metrics.{metric.__name__}",
            lambda m=metric: partial(m, model("curves"), model("curves"), np.linspace(-4, 4, 50)),
        )

    @cache
    def written():
        X.assign(dx=dx).to_csv(folder / "visits.csv", float_format="%.4f")
        return folder / "visits.csv"

    plain = {
        "metrics.subtype_replication": partial(
            metrics.subtype_replication, skadprog.DiseaseCourseMixture(2, covariates=[0]), X, n_splits=1
        ),
        "metrics.lead_time": partial(metrics.lead_time, dx, data.dx),
        "cohort.label_onset": partial(cohort.label_onset, dx),
        "cohort.diagnosis_groups": partial(cohort.diagnosis_groups, dx),
        "cohort.reference_mask": partial(cohort.reference_mask, dx),
        "datasets.join_visits": partial(datasets.join_visits, X, dx.to_frame()),
        "progression.naive_forecast": partial(progression.naive_forecast, X, [1, 2], X),
        "bootstrap.confidence_bands": partial(
            bootstrap.confidence_bands, CURVES, X, y, at=[0], n_resamples=20
        ),
        "bootstrap.ranking_intervals": partial(bootstrap.ranking_intervals, CURVES, X, y, n_resamples=20),
    }
    yield from ((name, lambda call=call: call) for name, call in plain.items())
    yield "datasets.read_visits", lambda: partial(datasets.read_visits, written(), time="time", unit="years")
    yield "save and load", lambda: partial(saved_and_loaded, model("joint"), folder / "model")

    subject = {"subject": X.groupby("subject").size().idxmax()}
    displays = {
        "QuantileFan": ("curves", [X, y], {}),
        "Abnormality": ("curves", [], {}),
        "MarkerRanking": ("curves", [], {}),
        "Worm": ("curves", [X, y], {}),
        "Ageing": ("normative", [X], subject),
        "Forecast": ("joint", [X], subject),
        "Posterior": ("joint", [X], subject),
        "ProgressByGroup": ("joint", [X, dx], {}),
        "IntervalCalibration": ("joint", [X, y], {}),
        "RiskCalibration": ("joint", [X, data.converted], {"horizon": 3}),
        "Patient": ("joint", [X], subject),
        "CovariateEffects": ("joint", [], {}),
        "Subtype": ("mixture", [], {}),
        "Enrichment": ("joint", [X, "m0", 2], {}),
        "TreatmentEffect": ("joint", [X, arms(X), "m0", 0], {}),
    }
    for name, (estimator, arguments, options) in displays.items():
        display = getattr(plotting, f"{name}Display")
        yield (
            f"plotting.{name}",
            lambda d=display, e=estimator, a=arguments, o=options: partial(drawn, d, model(e), a, o),
        )


def outcomes(data):
    """Onset and a competing event, as `event` and `duration`."""
    visits = data.table.index.to_frame()
    onset, last = visits["time"] - data.y, visits["time"].groupby(level="subject").transform("max")
    status = np.select([onset.notna(), visits["subject"] % 5 == 0], [1, 2])
    label = partial(cohort.label_outcome, data.table.assign(status=status, futime=onset.fillna(last + 0.5)))
    y, stager = label(), DISEASE["joint"]
    yield "cohort.label_outcome", lambda: label
    yield "outcomes.fit", lambda: partial(clone(stager).fit, data.X, y)
    yield "outcomes.risk", lambda: partial(clone(stager).fit(data.X, y).risk, data.X, [1, 3], event=2)
    yield (
        "model_selection.out_of_fold",
        lambda: partial(model_selection.out_of_fold, stager, data.X, y, cv=2, horizon=3),
    )


def trial_calls(data, model):
    from skadprog import trials

    for call in (trials.sample_size, trials.enrichment):
        yield f"trials.{call.__name__}", lambda call=call: partial(call, model("joint"), data.X, "m0", 2)
    yield (
        "trials.treatment_effect",
        lambda: partial(trials.treatment_effect, model("joint"), data.X, arms(data.X), "m0", 0),
    )


def arms(X):
    return X.index.get_level_values("subject").to_numpy() % 2


def adapted(model, data):
    return deepcopy(model).adapt(data.X, data.y, data.converted)


def studies(n_subjects, folder):
    """What needs files, sites, dates or images, on `make_cohort` with as many subjects."""

    def reader(name):
        study = runpy.run_path(Path(__file__).parents[1] / "tests/datasets/conftest.py")["Study"](
            folder, n_subjects
        )
        paths = getattr(study, name)()
        setattr(study, name, lambda: paths)  # so that the writing is not timed
        return partial(study.read, name)

    for name in ("adnimerge", "ucsf", "freesurfer", "bids", "oasis", "nacc", "wide"):
        yield f"readers.{name}", partial(reader, name)

    visits = datasets.make_cohort(n_subjects, random_state=0).visits.eval(
        "Ventricles_ICV = ventricles / 1500"
    )
    visits["date"] = pd.Timestamp("2005") + pd.to_timedelta(365 * visits.index.get_level_values(1), "D")
    X, scans = visits[["ADAS13", "Ventricles_ICV", "dx"]], visits[["age", "site", "cortex", "ventricles"]]
    stager = cache(lambda: skadprog.TimeWarpRegressor().fit(X, cohort.label_onset(visits)))
    submit = cache(lambda: partial(tadpole.make_submission, stager(), visits, subjects=range(n_subjects)))
    truth = pd.DataFrame({"RID": range(n_subjects), "CognitiveAssessmentDate": "2019-03-20", "ADAS13": 20})
    yield "tadpole.make_submission", submit
    yield "tadpole.score_submission", lambda: partial(tadpole.score_submission, submit()(), truth)
    norms, new = skadprog.NormativeModel(site="site"), scans[:200].assign(site="new")
    yield "normative.adapt", lambda: partial(lambda fitted: deepcopy(fitted).adapt(new), norms.fit(scans))
    onsets = [
        cohort.label_onset(visits, before=a, after=b)["progress"] for a, b in (("CN", "MCI"), ("MCI", "AD"))
    ]
    yield "progression.join_onsets", lambda: partial(progression.join_onsets, X, *onsets)

    distance, radii = (
        np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0),
        np.linspace(7, 12, n_subjects // 100),
    )
    balls = [nibabel.Nifti1Image(np.clip(radius - distance, 0, 1), np.eye(4)) for radius in radii]
    yield "atlas.fit and predict", lambda: lambda: ProgressionAtlas().fit(balls, radii).predict(10)


def saved_and_loaded(model, path):
    skadprog.save(model, path)
    return skadprog.load(path)


def drawn(display, model, arguments, options):
    from matplotlib import pyplot

    display.from_estimator(model, *arguments, **options).figure_.savefig(io.BytesIO())
    pyplot.close("all")
