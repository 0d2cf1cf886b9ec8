"""The cohorts and the calls that `speed.py` times.

Names that the first release lacks are looked up only when called, so that it can be timed too.
"""

import io
import runpy
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
from sklearn.base import clone

import skadprog
from skadprog import bootstrap, cohort, datasets, metrics, model_selection, plotting, progression, tadpole
from skadprog.atlas import ProgressionAtlas


class Size(NamedTuple):
    n_subjects: int
    fewest_visits: int
    most_visits: int
    marker_counts: list[int]


SIZES = {
    "patient": Size(1, 3, 3, [16]),
    "small": Size(200, 1, 10, [16]),
    "adni": Size(2000, 1, 10, [16, 166]),
    "tenfold": Size(20_000, 1, 10, [16, 166]),
    "biobank": Size(100_000, 1, 4, [300, 16]),
    "vertices": Size(500, 1, 5, [20_000]),
    "sparse": Size(200, 10, 10, [16]),
    "dense": Size(200, 100, 100, [16]),
}
USUAL_GAPS = 0.2  # the share of values that are missing
LONGEST_FOLLOW_UP = 10  # years; more visits than that come closer together
MOST_DISEASE_MARKERS = 166  # wider tables are only for the models of healthy ageing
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
SUBTYPES = {"course": 1, "mixture": 2, "three subtypes": 3}


@dataclass(frozen=True)
class Cohort:
    X: Any  # `table`, in the form that was asked for
    form: str
    table: pd.DataFrame
    diagnoses: pd.Series
    y: np.ndarray
    converted: np.ndarray
    marker: str | int  # the one that moves most, as `X` names it

    @property
    def dx(self):
        return self.diagnoses.to_numpy()

    @property
    def n_markers(self):
        return self.table.shape[1] - 1

    @property
    def keyed(self):
        return self.form != "array"


class Case(NamedTuple):
    name: str
    prepare: Callable[[], Callable]  # does what is not to be timed, and returns the call


def ready(name, function, *arguments, **options):
    """A case that needs no preparation."""
    return Case(name, lambda: partial(function, *arguments, **options))


def with_model(name, function, model, *arguments, **options):
    """A case whose first argument is a fitted estimator, which `model()` gives."""
    return Case(name, lambda: partial(function, model(), *arguments, **options))


def method_of(name, model, method, arguments):
    """A case for a method of the fitted estimator that `model()` gives."""
    return Case(name, lambda: partial(getattr(model(), method), *arguments))


def draw(size, n_markers, seed, gaps=USUAL_GAPS, form="index", n_subtypes=1):
    """Markers that follow one sigmoid each, with a personal level, a shared factor and noise."""
    n_subjects = size.n_subjects
    rng = np.random.default_rng([seed, n_subjects])
    subject, time = _schedule(size, rng)
    start = rng.uniform(-12, 1, n_subjects)
    rate = rng.gamma(4, 0.2, n_subjects)
    progress = start[subject] + rate[subject] * time

    disease = np.random.default_rng(seed)  # the same for cohorts of every size
    middles = disease.normal(0, 2, (n_subtypes, n_markers))
    heights = disease.normal(0, 2, n_markers)
    values = heights * np.tanh((progress[:, None] - middles[subject % n_subtypes]) / 5)
    levels = rng.normal(size=(n_subjects, n_markers))
    shared = rng.normal(size=(n_subjects, 1))
    values += (levels + shared)[subject]
    values += rng.normal(0, 0.3, values.shape)
    values[rng.random(values.shape) < gaps] = np.nan
    age = rng.normal(72, 7, n_subjects)[subject] + time

    index = pd.MultiIndex.from_arrays([subject, time], names=["subject", "time"])
    columns = ["age", *(f"m{k}" for k in range(n_markers))]
    table = pd.DataFrame(np.column_stack([age, values]), index, columns)
    labels = np.select([progress > 0, progress > -6], ["AD", "MCI"], "CN")
    diagnoses = pd.Series(labels, index, name="dx")
    onset = cohort.label_onset(diagnoses)
    if form == "array":  # its rows count as separate people, and are refused if they look like visits
        order = rng.permutation(len(table))
        table = table.iloc[order]
        diagnoses = diagnoses.iloc[order]
        onset = onset.iloc[order]
    y = onset["progress"].to_numpy()
    converted = onset["converted"].to_numpy()
    position = 1 + int(np.abs(heights).argmax())
    marker = position if form == "array" else columns[position]
    return Cohort(_in_form(table, form), form, table, diagnoses, y, converted, marker)


def _schedule(size, rng):
    """Each visit's subject and time."""
    counts = rng.integers(size.fewest_visits, size.most_visits + 1, size.n_subjects)
    subject = np.repeat(np.arange(size.n_subjects), counts)
    first_rows = counts.cumsum() - counts
    number = np.arange(len(subject)) - first_rows[subject]
    usual_gap = min(1, LONGEST_FOLLOW_UP / size.most_visits)
    own_gap = usual_gap * rng.uniform(0.8, 1.2, size.n_subjects)
    return subject, number * own_gap[subject]


def _in_form(table, form):
    if form == "index":
        return table
    if form == "array":
        return table.to_numpy()
    if form == "columns":
        return table.reset_index()
    import polars

    return polars.DataFrame({name: column.to_numpy() for name, column in table.reset_index().items()})


def fit(name, data):
    if name in HEALTHY:
        return clone(HEALTHY[name]).fit(data.X, data.dx)
    if name in SUBTYPES:
        return skadprog.DiseaseCourseMixture(SUBTYPES[name], covariates=[0]).fit(data.X)
    model = clone(DISEASE[name])
    if name == "classifier":
        return model.fit(data.X, data.dx, progress=data.y, converted=data.converted)
    if name == "curves":
        return model.fit(data.X, data.y)
    return model.fit(data.X, data.y, converted=data.converted)


def methods(name, data):
    """The arguments of each public method that a fitted estimator has."""
    X = data.X
    y = data.y
    progress = np.linspace(-5, 5, 100)
    ahead = [1, 2]

    def of_visits(*names):
        return {method: [X] for method in names}

    onset = {
        **of_visits("predict", "predict_interval"),
        "risk": [X, [1, 3]],
        "forecast": [X, ahead],
        "score": [X, y],
    }
    stages = {"transform": [X], "posterior": [X[:2000]]}
    course = {
        **of_visits("score_samples", "misfit", "explain", "next_test", "impute"),
        "forecast_mean": [X, ahead],
        "forecast_proba": [X, ahead, data.marker, [0]],
        "time_to": [X, data.marker, 0],
        "sample": [X, ahead, 10],
        "curves": [progress, 0.5],
        "summary": [],
    }
    mixture = {
        **of_visits("predict", "predict_proba", "score"),
        "forecast": [X, ahead],
        "ordering": [],
    }
    normative = {
        **of_visits("transform", "centiles", "change_scores", "score"),
        "quantile": [70 + progress, 0.5],
        "growth_chart": [[70, 80]],
    }
    curves = {
        **{method: [X, y] for method in ("cdf", "zscore", "logpdf", "score")},
        "transform": [X],
        "quantile": [progress, 0.5],
        "sample": [progress],
    }
    if name in SUBTYPES:
        return mixture | stages | course
    return {
        "null": {"transform": [X], "summary": []},
        "correction": {"transform": [X]},
        "normative": normative,
        "curves": curves,
        "independent": onset | stages,
        "joint": onset | stages | course,
        "boosted": onset | course,
        "classifier": {**of_visits("predict", "predict_proba"), "score": [X, data.dx]},
    }[name]


class Models:
    """Estimators by name, each fitted once, when it is first needed. `cohort_for(name)` gives its data."""

    def __init__(self, cohort_for):
        self.cohort_for = cohort_for
        self.fitted = {}

    def train(self, name):
        self.fitted[name] = fit(name, self.cohort_for(name))

    def get(self, name):
        if name not in self.fitted:
            self.train(name)
        return self.fitted[name]

    def later(self, name):
        return partial(self.get, name)


def cases(size, data, usual, folder):
    """Every `Case` for a cohort of the size that has this name.

    Where a size is not one to train on, models are trained on `usual()`, a cohort of ADNI's size.
    """
    healthy = [] if size == "biobank" and data.n_markers == 16 else list(HEALTHY)
    disease = []
    if data.n_markers <= MOST_DISEASE_MARKERS:
        disease = [*DISEASE, "course", "mixture"] if data.keyed else list(DISEASE)
    borrowed = {"patient": healthy + disease, "biobank": disease}.get(size, [])
    models = Models(lambda name: usual() if name in borrowed else data)

    for name in healthy + disease:
        if name not in borrowed:
            yield from _learning(name, data, models)
        yield from _answers(name, data, models, scored=size != "patient")
    if size != "patient" and data.keyed:
        for splitter in (skadprog.SubjectKFold(5), skadprog.SubjectShuffleSplit(10)):
            yield ready(f"{type(splitter).__name__}.split", _splits, splitter, data)
    if size in ("patient", "biobank", "vertices") or data.form != "index":
        return
    yield from _metrics(data, models)
    yield from _tools(data)
    yield from _files(data, models, Path(folder))
    yield from _displays(data, models)
    yield from _outcomes(data)
    yield from _trials(data, models)
    if size == "adni" and data.n_markers == 16:
        n_subjects = SIZES[size].n_subjects
        yield from _readers(n_subjects, Path(folder))
        yield from _studies(n_subjects)
        yield _atlas(n_images=n_subjects // 100)


def _learning(name, data, models):
    yield ready(f"{name}.fit", models.train, name)
    if name in HEALTHY:
        yield ready(f"{name}.fit_transform", clone(HEALTHY[name]).fit_transform, data.X, data.dx)
    if name in ("joint", "boosted"):
        yield with_model(f"{name}.adapt", _adapted, models.later(name), data.X, data.y, data.converted)


def _answers(name, data, models, scored):
    for method, arguments in methods(name, data).items():
        if method == "score" and not scored:
            continue
        # Without subjects nobody was followed. `score` still times `predict`, for those whose onset is seen.
        own_onset = name in ("joint", "boosted") and method in ("predict", "predict_interval")
        if not data.keyed and (own_onset or method in ("change_scores", "risk")):
            continue
        yield method_of(f"{name}.{method}", models.later(name), method, arguments)


def _metrics(data, models):
    X = data.X
    stager = models.later("joint")
    of_staging = ["staging_error", "staging_coverage"]
    of_forecasts = ["forecast_error", "forecast_pinball_loss", "forecast_coverage"]
    for name in of_staging + of_forecasts:
        yield with_model(f"metrics.{name}", getattr(metrics, name), stager, X, data.y)
    for name in ("risk_brier_score", "risk_auc"):
        metric = partial(getattr(metrics, name), horizon=3, converted=data.converted)
        yield with_model(f"metrics.{name}", metric, stager, X, data.y)
    for metric in (metrics.density_area, metrics.mean_curve_error):
        yield with_model(f"metrics.{metric.__name__}", _against_itself, models.later("curves"), metric)
    mixture = skadprog.DiseaseCourseMixture(2, covariates=[0])
    yield ready("metrics.subtype_replication", metrics.subtype_replication, mixture, X, n_splits=1)
    yield ready("metrics.lead_time", metrics.lead_time, data.diagnoses, data.dx)


def _tools(data):
    X = data.X
    for tool in (cohort.label_onset, cohort.diagnosis_groups, cohort.reference_mask):
        yield ready(f"cohort.{tool.__name__}", tool, data.diagnoses)
    yield ready("datasets.join_visits", datasets.join_visits, X, data.diagnoses.to_frame())
    yield ready("progression.naive_forecast", progression.naive_forecast, X, [1, 2], X)
    resampled = partial(bootstrap.confidence_bands, at=[0])
    yield ready("bootstrap.confidence_bands", resampled, CURVES, X, data.y, n_resamples=20)
    yield ready("bootstrap.ranking_intervals", bootstrap.ranking_intervals, CURVES, X, data.y, n_resamples=20)


def _files(data, models, folder):
    def reading():
        path = folder / "visits.csv"
        data.X.assign(dx=data.diagnoses).to_csv(path, float_format="%.4f")
        return partial(datasets.read_visits, path, time="time", unit="years")

    yield Case("datasets.read_visits", reading)
    yield with_model("save and load", _saved_and_loaded, models.later("joint"), folder / "model")


def _displays(data, models):
    X = data.X
    most_visited = {"subject": X.groupby("subject").size().idxmax()}
    displays = {  # the estimator, the further arguments, and the options
        "QuantileFan": ("curves", [X, data.y], {}),
        "Abnormality": ("curves", [], {}),
        "MarkerRanking": ("curves", [], {}),
        "Worm": ("curves", [X, data.y], {}),
        "Ageing": ("normative", [X], most_visited),
        "Forecast": ("joint", [X], most_visited),
        "Posterior": ("joint", [X], most_visited),
        "ProgressByGroup": ("joint", [X, data.diagnoses], {}),
        "IntervalCalibration": ("joint", [X, data.y], {}),
        "RiskCalibration": ("joint", [X, data.converted], {"horizon": 3}),
        "Patient": ("joint", [X], most_visited),
        "CovariateEffects": ("joint", [], {}),
        "Subtype": ("mixture", [], {}),
        "Enrichment": ("joint", [X, data.marker, 2], {}),
        "TreatmentEffect": ("joint", [X, _arms(X), data.marker, 0], {}),
    }
    for name, (estimator, arguments, options) in displays.items():
        display = getattr(plotting, f"{name}Display")
        yield with_model(f"plotting.{name}", _drawn, models.later(estimator), display, arguments, options)


def _outcomes(data):
    """Onset and a competing event, as `event` and `duration`."""
    visits = data.table.index.to_frame()
    onset = visits["time"] - data.y
    last_visit = visits["time"].groupby(level="subject").transform("max")
    status = np.select([onset.notna(), visits["subject"] % 5 == 0], [1, 2])
    table = data.table.assign(status=status, futime=onset.fillna(last_visit + 0.5))
    y = cohort.label_outcome(table)
    stager = DISEASE["joint"]
    yield ready("cohort.label_outcome", cohort.label_outcome, table)
    yield ready("outcomes.fit", clone(stager).fit, data.X, y)
    yield method_of("outcomes.risk", partial(clone(stager).fit, data.X, y), "risk", [data.X, [1, 3], 2])
    yield ready(
        "model_selection.out_of_fold", model_selection.out_of_fold, stager, data.X, y, cv=2, horizon=3
    )


def _trials(data, models):
    from skadprog import trials

    X = data.X
    stager = models.later("joint")
    for plan in (trials.sample_size, trials.enrichment):
        yield with_model(f"trials.{plan.__name__}", plan, stager, X, data.marker, 2)
    yield with_model("trials.treatment_effect", trials.treatment_effect, stager, X, _arms(X), data.marker, 0)


def _readers(n_subjects, folder):
    def reading(name):
        fixtures = runpy.run_path(Path(__file__).parents[1] / "tests/datasets/conftest.py")
        study = fixtures["Study"](folder, n_subjects)
        paths = getattr(study, name)()
        setattr(study, name, lambda: paths)  # so that the writing is not timed
        return partial(study.read, name)

    for name in ("adnimerge", "ucsf", "freesurfer", "bids", "oasis", "nacc", "wide"):
        yield Case(f"readers.{name}", partial(reading, name))


def _studies(n_subjects):
    """What needs sites, dates or two onsets, on `make_cohort` with as many subjects."""
    visits = datasets.make_cohort(n_subjects, random_state=0).visits
    days = 365 * visits.index.get_level_values("time")
    visits["date"] = pd.Timestamp("2005") + pd.to_timedelta(days, "D")
    visits["Ventricles_ICV"] = visits["ventricles"] / 1500
    X = visits[["ADAS13", "Ventricles_ICV", "dx"]]

    @cache
    def stager():
        return skadprog.TimeWarpRegressor().fit(X, cohort.label_onset(visits))

    submit = partial(tadpole.make_submission, visits=visits, subjects=range(n_subjects))
    truth = pd.DataFrame({"RID": range(n_subjects), "CognitiveAssessmentDate": "2019-03-20", "ADAS13": 20})
    yield with_model("tadpole.make_submission", submit, stager)
    yield Case("tadpole.score_submission", lambda: partial(tadpole.score_submission, submit(stager()), truth))

    scans = visits[["age", "site", "cortex", "ventricles"]]
    norms = partial(skadprog.NormativeModel(site="site").fit, scans)
    yield with_model("normative.adapt", _adapted, norms, scans[:200].assign(site="new"))

    impairment = cohort.label_onset(visits, before="CN", after="MCI")["progress"]
    dementia = cohort.label_onset(visits, before="MCI", after="AD")["progress"]
    yield ready("progression.join_onsets", progression.join_onsets, X, impairment, dementia)


def _atlas(n_images):
    """Of balls that grow."""
    distance = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    radii = np.linspace(7, 12, n_images)
    balls = [nibabel.Nifti1Image(np.clip(radius - distance, 0, 1), np.eye(4)) for radius in radii]
    return ready("atlas.fit and predict", lambda: ProgressionAtlas().fit(balls, radii).predict(10))


def _arms(X):
    return X.index.get_level_values("subject").to_numpy() % 2


def _splits(splitter, data):
    return list(splitter.split(data.X, data.dx))


def _against_itself(curves, metric):
    return metric(curves, curves, np.linspace(-4, 4, 50))


def _adapted(model, *arguments):
    return deepcopy(model).adapt(*arguments)


def _saved_and_loaded(model, path):
    skadprog.save(model, path)
    return skadprog.load(path)


def _drawn(model, display, arguments, options):
    from matplotlib import pyplot

    display.from_estimator(model, *arguments, **options).figure_.savefig(io.BytesIO())
    pyplot.close("all")
