import dataclasses
import io
import json
import os
import pickle
import re
import runpy
import statistics
import tracemalloc
import zipfile
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import skadprog
from skadprog import AgeCorrection, NullModelResidualTransformer, SubjectKFold, load, save
from skadprog._numerics.course.model import Course
from skadprog._saving import archive, audit, migrations, registry
from skadprog._saving.objects import take_apart
from skadprog._saving.plain import Saved, parts
from skadprog.datasets import make_cohort
from skadprog.metrics import risk_auc, scorer

# Subtypes are fitted here to small cohorts that have none.
pytestmark = pytest.mark.filterwarnings("ignore:These subtypes are not distinct")

HERE = Path(__file__).parent
SCRIPT = runpy.run_path(str(HERE / "make_models.py"))
STORED = sorted(HERE.glob("models/*/*.skops"))
COURSES = ("stager", "wide_stager", "boosted", "classifier", "mixture")
# How far the answers of a course may move: in probabilities, in SDs of the forecasts, and in years. Format 3
# read the curves at the nearest of some 30 points a year, where today's code goes between them.
MOVES = {"format_1": (0.02, 0.05, 0.15), "format_2": (0.01, 0.03, 0.15), "format_3": (0.001, 0.003, 0.015)}
MIGRATED = [path for path in STORED if path.stem in COURSES and path.parent.name in MOVES]


@pytest.fixture(scope="module")
def visits():
    return make_cohort(70, random_state=0).visits.rename(index="patient-{:03}".format, level=0)


@pytest.fixture(scope="module")
def X(visits):
    return visits[SCRIPT["COLUMNS"]]


@pytest.fixture(scope="module")
def saved(visits, tmp_path_factory):
    """name: (model, calls, path)"""
    folder, models = tmp_path_factory.mktemp("models"), SCRIPT["fit_models"](visits)
    for name, (model, _) in models.items():
        save(model, folder / name)
    return {name: (*pair, folder / name) for name, pair in models.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


def members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def with_header(source, path, model=None, **changes):
    """A copy of a saved file with other entries in its header, or with another model."""
    content = members(source)
    header = json.loads(content.pop("skadprog.json")) | changes
    if model is not None:
        content = members(io.BytesIO(skops.io.dumps(model)))
    with zipfile.ZipFile(path, "w") as file:
        for name, data in (content | {"skadprog.json": json.dumps(header)}).items():
            file.writestr(name, data)
    return path


def opened(stored):
    """The model, its visits, and the calls with their results."""
    own = stored.with_suffix(".csv")
    X = pd.read_csv(own if own.exists() else own.with_stem("visits"), index_col=[0, 1])
    return load(stored), X, json.loads(stored.with_suffix(".json").read_text())


@pytest.mark.parametrize(
    "stored",
    [path for path in STORED if path not in MIGRATED],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_models_of_every_release_open_and_answer_as_they_did(stored):
    model, X, calls = opened(stored)
    for method, arguments, expected in calls:
        assert_allclose(SCRIPT["output"](model, method, arguments, X), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("stored", MIGRATED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_course_models_of_earlier_formats_answer_nearly_as_they_did(stored):
    model, X, calls = opened(stored)
    first = stored.parent.name == "format_1"
    chances, sds, years = MOVES[stored.parent.name]
    for method, arguments, expected in calls:
        seen = {"onset_seen": True} if first and method in ("predict", "predict_interval") else {}
        found = getattr(model, method)(*(X if each == "X" else each for each in arguments), **seen)
        allowed = chances if method in ("risk", "predict_proba") else years
        if method == "forecast":
            allowed = sds * X.std()[found.columns.get_level_values("marker")].to_numpy()
        if method == "predict_interval" and stored.parent.name == "format_2":
            found = found.clip(lower=-model.longest_horizon_)  # where its far end used to stop
        assert np.shape(found) == np.shape(expected)
        found, expected = (np.nan_to_num(np.asarray(each), posinf=1e3) for each in (found, expected))
        assert np.mean(np.abs(found - expected) / allowed) < 1, method


@pytest.mark.parametrize(
    ("stored", "method"),
    [
        ("format_1/stager", "misfit"),
        ("format_1/boosted", "misfit"),
        ("format_1/stager", "summary"),
        ("format_2/stager", "summary"),
        ("format_2/stager", "ordering"),
        ("format_2/mixture", "summary"),
    ],
)
def test_what_an_old_file_cannot_answer_asks_for_a_refit(stored, method):
    model, X, _ = opened(HERE / f"models/{stored}.skops")
    with pytest.raises(ValueError, match="Fit it again"):
        getattr(model, method)(*[X] * (method == "misfit"))


@pytest.mark.parametrize("stored", MIGRATED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_model_opens_without_running_it_and_can_be_saved_again(stored, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Course, "filter", None)
        model, X, ((method, arguments, _), *_) = opened(stored)
    save(model, path)
    assert_allclose(*(SCRIPT["output"](each, method, arguments, X) for each in (load(path), model)))


def test_every_estimator_has_a_stored_model(saved):
    packages = [skadprog.normative, skadprog.preprocessing, skadprog.progression, skadprog.atlas]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert {type(model) for model, *_ in saved.values()} == estimators
    assert set(saved) <= {path.stem for path in STORED if path.parent == STORED[-1].parent}


def test_every_public_fitted_attribute_is_documented(saved):
    conventional = {"feature_names_in_", "n_features_in_"}
    old_models = [load(path) for path in STORED if path.stem in ("curves", "classifier")]
    for model in [*old_models, *(model for model, *_ in saved.values())]:
        public = {name for name in dir(model) if name.endswith("_") and not name.startswith("_")}
        documented = set(re.findall(r"\w+", type(model).__doc__))
        assert public - conventional <= documented, type(model).__name__


def test_a_loaded_model_gives_the_same_answers(saved, X):
    for model, calls, path in saved.values():
        again = load(path)
        assert repr(again) == repr(model)
        for call in calls.items():
            assert_allclose(*(SCRIPT["output"](m, *call, X[:20]) for m in (again, model)), atol=1e-10)


def test_files_hold_no_subject_ids_and_no_rows(saved, X):
    """A marker's quantiles may be single values of it, but no file has one visit's age and its markers."""
    rows = X[["age", "hippocampus", "caudate"]].dropna().to_numpy()
    for name, (*_, path) in saved.items():
        content = members(path)
        assert not any(
            b"patient-" in data or "patient-".encode("utf-32-le") in data for data in content.values()
        )
        arrays = [np.load(io.BytesIO(data)) for key, data in content.items() if key.endswith(".npy")]
        assert not any({len(X), len(rows), 70} & set(a.shape) for a in arrays if not a.dtype.names), name
        numbers = np.concatenate([a.ravel() for a in arrays if a.dtype.kind == "f"])
        assert not np.isin(rows, numbers).all(axis=1).any(), name


def test_what_a_model_has_cached_is_not_written(saved, X, path):
    model = deepcopy(saved["published_stager"][0])
    expected = model.predict(X[:20])
    ours = [part for part in parts(model) if dataclasses.is_dataclass(part)]
    cached = [(part, name) for part in ours for name in vars(part) if name not in part.__dataclass_fields__]
    assert cached
    for part, name in cached:
        vars(part)[name] = "stale"
    save(model, path)
    assert b"stale" not in members(path)["schema.json"]
    assert all(vars(part)[name] == "stale" for part, name in cached)  # the caller's model is left alone
    assert_allclose(load(path).predict(X[:20]), expected)


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler(), SelectKBest(k=2), SVC()],
        [RandomForestClassifier(3)],
        [HistGradientBoostingClassifier(max_iter=2)],
        [CalibratedClassifierCV(LogisticRegression(), cv=2)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_searches_over_pipelines(steps, X, visits, path):
    pipeline = make_pipeline(NullModelResidualTransformer(reference_label="CN"), SimpleImputer(), *steps)
    grid, scoring = {"nullmodelresidualtransformer__min_change": range(1, 2)}, ["accuracy", "f1_macro"]
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="accuracy", cv=SubjectKFold(2))
    save(search.fit(X, visits["dx"]), path)
    assert_array_equal(load(path).predict(X), search.predict(X))


def test_columns_named_by_an_index_binned_strata_and_frozen_steps(X, visits, path):
    X = X.assign(school=pd.cut(visits["education"], [0, 14, 30]))
    frozen = FrozenEstimator(AgeCorrection(by="school", passthrough=X.columns[:1]).fit(X))
    save(frozen, path)
    pd.testing.assert_frame_equal(load(path).transform(X), frozen.transform(X))


@pytest.mark.parametrize(
    "function", [os.getcwd, eval, skadprog.save, skadprog.datasets.read_visits, pickle.loads, Path]
)
def test_functions_are_refused_also_our_own(function, saved, path):
    model = FunctionTransformer(function)
    with pytest.raises(ValueError, match=f"{function.__name__}.*not know to be safe"):
        save(model, path)
    assert not path.exists()
    with pytest.raises(ValueError, match="not know to be safe"):
        load(with_header(saved["curves"][2], path, model))


@pytest.mark.parametrize(
    "name",
    [
        "skadprog._saving.models.Path",
        "skadprog._saving.models.os.system",
        "skadprog._numerics.workers.Workers",
        "skadprog._extras.require",
        "skadprog_other.module.Model",
        "skadprog.absent.Model",
        "sklearn.metrics._scorer.get_scorer",
        "sklearn.model_selection._validation.cross_val_score",
    ],
)
def test_a_familiar_prefix_earns_no_trust(name):
    assert not audit.is_safe(name)


def test_trust_can_be_given_by_name(path):
    names = ["statistics.fmean"]
    save(FunctionTransformer(statistics.fmean), path, trusted=names)
    assert load(path, trusted=names).transform([1, 3]) == 2
    with pytest.raises(ValueError, match=r"statistics\.fmean"):
        load(path)


def test_a_search_with_distributions_names_the_way_out(path):
    search = RandomizedSearchCV(skadprog.QuantileProgressionModel(), {"smoothness": loguniform(0.1, 10)})
    with pytest.raises(ValueError, match="best_estimator_"):
        save(search, path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_cut_off_file(share, saved, path):
    data = saved["curves"][2].read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match=r"model\.skops is cut off"):
        load(path)


def test_a_changed_byte(saved, path):
    data = bytearray(saved["curves"][2].read_bytes())
    data[100] ^= 0xFF
    path.write_bytes(data)
    with pytest.raises(ValueError, match="cannot be restored"):
        load(path)


@pytest.mark.parametrize("write", [pickle.dumps, skops.io.dumps, lambda _: b"RID,MMSE\n1,30\n"])
def test_a_foreign_file(write, path):
    path.write_bytes(write(AgeCorrection()))
    with pytest.raises(ValueError, match=r"not written by skadprog\.save"):
        load(path)


def test_a_newer_file(saved, path):
    with pytest.raises(ValueError, match=r"newer skadprog 9\.0.*Upgrade"):
        load(with_header(saved["curves"][2], path, format=archive.FORMAT + 1, skadprog="9.0"))


def test_a_file_past_the_size_limit(saved, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        load(saved["curves"][2])


def with_zeros(source, path, member, megabytes):
    path.write_bytes(source.read_bytes())
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
        file.open(member, "w") as out,
    ):
        for _ in range(megabytes):
            out.write(bytes(2**20))
    return path


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused_unread(saved, path):
    with_zeros(saved["curves"][2], path, "zeros.npy", 200)
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"unpacks to 209,7.*the limit is.*without compression"):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_one_array_named_over_and_over_is_refused(path):
    save(AgeCorrection(age=[np.zeros(10**5)]), path)
    content = members(path)
    schema = json.loads(content["schema.json"])
    arrays = schema["content"]["content"]["fields"]["content"]["age"]["content"]
    arrays += [arrays[0] | {"__id__": k} for k in range(1, 200)]
    with zipfile.ZipFile(path, "w") as file:
        for name, data in (content | {"schema.json": json.dumps(schema)}).items():
            file.writestr(name, data)
    with pytest.raises(ValueError, match="arrays take more than the limit"):
        load(path)


def test_an_endless_schema_is_refused(saved, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("skadprog.json", members(saved["curves"][2])["skadprog.json"])
        file.writestr("schema.json", "[" + "[]," * 5_000_000 + "[]]")
    with pytest.raises(ValueError, match="lists more than the limit"):
        load(path)


def test_an_honest_model_that_packs_very_well_is_saved(path, monkeypatch):
    monkeypatch.setattr(archive, "FREE_BYTES", 10**5)
    save(AgeCorrection(age=np.zeros(10**6)), path)
    assert load(path).age.shape == (10**6,)


def test_files_name_none_of_our_classes(saved):
    for *_, path in saved.values():
        modules = set(re.findall(r'"__module__": "(skadprog.*)"', members(path)["schema.json"].decode()))
        assert modules == {"skadprog._saving.plain"}


def test_no_tag_is_both_built_and_migrated_and_no_class_has_two():
    assert not registry.CLASSES.keys() & migrations.MIGRATIONS.keys()
    assert len(set(registry.CLASSES.values())) == len(registry.CLASSES)


@pytest.mark.parametrize("old", [True, False])
def test_a_class_may_be_renamed_and_gain_a_field_with_a_default(old, saved, monkeypatch):
    renamed = dataclasses.make_dataclass("Knots", ["breaks", ("degree", int, 3)])
    monkeypatch.setitem(registry.CLASSES, "Spline/1", renamed)
    spline = load(HERE / "models/format_1/curves.skops" if old else saved["curves"][2])._curves.spline
    assert (type(spline), spline.degree) == (renamed, 3)


def test_a_migration_gets_plain_data_and_needs_no_old_class(monkeypatch):
    def flatten(fields):
        breaks = fields["curves_"].fields["spline"].fields["breaks"]
        return Saved("AgeCorrection/1", {"age": breaks, "by": fields["curves_"].fields["scales"].tag})

    path = HERE / "models/format_1/curves.skops"
    expected = load(path)._curves.spline.breaks
    for tag in ("Curves/1", "Spline/1", "Scales/1"):
        monkeypatch.delitem(registry.CLASSES, tag)
    monkeypatch.setitem(migrations.MIGRATIONS, "QuantileProgressionModel/1", flatten)
    model = load(path)
    assert_array_equal(model.age, expected)
    assert (model.by, model.passthrough) == ("Scales/1", None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.fields["_models"][0].fields.pop("coef"), r"MixedModels/1 lacks \['coef'\]"),
        (lambda model: model.fields["_models"][0].fields.update(x=1), r"has \['x'\].*upgrade"),
        (lambda model: model.fields.pop("_models"), r"AgeCorrection/1 lacks \['_models'\]"),
        (lambda model: vars(model).update(parameters=("age", "robust")), r"has \['robust'\].*upgrade"),
        (lambda model: vars(model).update(tag="AgeCorrection/9"), "'AgeCorrection/9'.*upgrade"),
    ],
)
def test_what_is_missing_or_unknown_is_named(change, message, saved, path):
    model, _, source = saved["age_correction"]
    plain = take_apart(deepcopy(model))
    change(plain)
    with pytest.raises(ValueError, match=message):
        load(with_header(source, path, plain))


def test_another_scikit_learn_is_checked_on_our_learners_and_announced_for_others(saved, path, X):
    model, _, source = saved["boosted"]
    other = {"scikit-learn": "1.0"}
    assert_allclose(load(with_header(source, path, **other)).predict(X[:5]), model.predict(X[:5]))
    answers = np.array(json.loads(members(source)["skadprog.json"])["answers"])
    with pytest.raises(ValueError, match=r"no longer give.*scikit-learn 1\.0"):
        load(with_header(source, path, answers=(answers + 0.01).tolist(), **other))
    save(make_pipeline(AgeCorrection(), StandardScaler()).fit(X), path)
    with pytest.warns(InconsistentVersionWarning):
        load(with_header(path, path, **other))


@pytest.mark.parametrize(("field", "value"), [("left", 0), ("right", 10**6), ("feature_idx", 3)])
def test_a_damaged_tree_is_refused(field, value, saved, path):
    rows = np.random.default_rng(0).normal(size=(100, 3))
    model = HistGradientBoostingClassifier(max_iter=1).fit(rows, rows[:, 0] > 0)
    model._predictors[0][0].nodes[field][0] = value
    with pytest.raises(ValueError, match="tree is damaged"):
        load(with_header(saved["curves"][2], path, model))


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    save(AgeCorrection(age="old"), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.skops"):
        save(AgeCorrection(age="new"), path)
    assert load(path).age == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_a_private_file_stays_private(path):
    path.touch(0o600)
    save(AgeCorrection(), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_swapped_arguments(path):
    with pytest.raises(ValueError, match=r"save\(model, path\)"):
        save(path, AgeCorrection())


def test_estimators_display_in_a_notebook(saved):
    for model, _, path in saved.values():
        for shown, status in [(clone(model), "Not fitted"), (model, "Fitted"), (load(path), "Fitted")]:
            page = shown._repr_mimebundle_()["text/html"]
            assert type(model).__name__ in page
            assert f"<span>{status}</span>" in page
            assert "patient-" not in page
    assert "<b>x" not in AgeCorrection(age="<b>x")._repr_html_()


@pytest.mark.parametrize("verbose", [True, False])
def test_staging_shows_progress_when_asked(verbose, saved, X, visits, capsys):
    model = clone(saved["classifier"][0].stager).set_params(verbose=verbose)
    model.fit(X, **skadprog.cohort.label_onset(visits))
    fitting = capsys.readouterr()
    model.forecast(X, [1])
    for printed in (fitting, capsys.readouterr()):
        assert ("0%|" in printed.err) if verbose else not printed.err
        assert not printed.out


def test_a_search_whose_scorer_names_subjects_is_refused(X, tmp_path):
    scoring = scorer(risk_auc, horizon=2, converted=X["age"] > 80)
    with pytest.raises(ValueError, match="best_estimator_"):
        save(GridSearchCV(skadprog.TimeWarpRegressor(), {}, scoring=scoring), tmp_path / "search")


@pytest.mark.parametrize("as_label", [pd.Timestamp, lambda text: pd.Timestamp(text).date()])
def test_dates_as_sites(cohort, tmp_path, as_label):
    X = cohort.visits[["age", "hippocampus"]].iloc[:300]
    X = X.assign(batch=[as_label("2020-01-01"), as_label("2021-01-01")] * 150)
    model = skadprog.NormativeModel(site="batch").fit(X)
    skadprog.save(model, tmp_path / "norms.skops")
    pd.testing.assert_frame_equal(skadprog.load(tmp_path / "norms.skops").transform(X), model.transform(X))
