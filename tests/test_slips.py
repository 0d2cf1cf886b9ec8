"""Everyday slips give the right answer or an error, in every estimator. Honest tables pass."""

from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from skadprog import (
    AgeCorrection,
    BoostedForecaster,
    DiseaseCourseMixture,
    NormativeModel,
    NullModelResidualTransformer,
    QuantileProgressionModel,
    TimeWarpRegressor,
    load,
    save,
)
from skadprog._table.visits import Visits
from skadprog.bootstrap import confidence_bands, ranking_intervals
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.progression import ProgressClassifier, naive_forecast

VISITS = make_cohort(80, max_visits=6, random_state=2).visits
X, DX = VISITS[["age", "education", "sex", "hippocampus", "ADAS13"]], VISITS["dx"]
PROGRESS, MARKERS = label_onset(VISITS)["progress"], X[["hippocampus", "ADAS13"]]
FIRST = X.groupby("subject").cumcount() == 0
SUBJECT, TIME = (X.index.get_level_values(level) for level in (0, 1))
ONE = X.dropna().groupby("subject").size().idxmax() == SUBJECT

CURVES = QuantileProgressionModel(covariates=["age", "education", "sex"])
STAGER = TimeWarpRegressor(CURVES, warp="translation")
AGEING = {"covariates": ["education"], "by": "sex", "reference_label": ["CN", "MCI"]}
ESTIMATORS = {
    "null": NullModelResidualTransformer(**AGEING),
    "age correction": AgeCorrection(**AGEING),
    "normative": NormativeModel(**AGEING, change=True),
    "curves": CURVES,
    "stager": STAGER,
    "boosted": BoostedForecaster(STAGER),
    "classifier": ProgressClassifier(STAGER),
    "mixture": DiseaseCourseMixture(covariates=CURVES.covariates, reference_label="CN", tol=1e-3),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
every_reference = pytest.mark.parametrize(
    "kind", [NullModelResidualTransformer, AgeCorrection, NormativeModel]
)
every_clock = pytest.mark.parametrize("name", ["normative", "stager", "boosted", "mixture"])


def target(name):
    return PROGRESS if name in ("curves", "stager", "boosted") else DX


def fit(name, table=X):
    return clone(ESTIMATORS[name]).fit(table, target(name).to_numpy())


fitted = cache(fit)


def answer(model, table):
    method = next(name for name in ("transform", "predict_proba", "predict") if hasattr(model, name))
    return np.asarray(getattr(model, method)(table))


def retimed(table, time):
    return table.set_axis(pd.MultiIndex.from_arrays([table.index.get_level_values(0), time]))


@every_estimator
def test_covariates_typed_once_give_the_result_of_those_typed_throughout(name):
    last = X.groupby("subject").cumcount(ascending=False) == 0
    once = X.assign(education=X["education"].where(FIRST), sex=X["sex"].where(last))
    before = once.copy()
    assert_allclose(answer(fit(name, once), once), answer(fitted(name), X))
    assert once.equals(before)


@every_estimator
def test_age_typed_once_advances_with_the_clock(name):
    once = X.assign(age=X["age"].where(FIRST))
    assert_allclose(answer(fitted(name), once), answer(fitted(name), X), atol=0.02)


@every_reference
def test_age_typed_once_in_training_needs_times_that_are_plainly_years(kind):
    full = X[["age", "hippocampus"]]
    once, expected = full.assign(age=full["age"].where(FIRST)), kind().fit_transform(full)
    dates = pd.Timestamp("2010") + pd.to_timedelta(TIME * 365.25, "D")
    for table in (once, retimed(once, dates)):
        assert_allclose(kind().fit_transform(table), expected, atol=0.02)
    with pytest.raises(ValueError, match="Give the age at every visit"):
        kind().fit(retimed(once, 12 * TIME))


def test_a_covariate_that_changes_is_carried_forward_only():
    dose = np.random.default_rng(0).integers(3, size=len(X))
    model = AgeCorrection(covariates=["dose"]).fit(X[["age", "hippocampus"]].assign(dose=dose))
    patient = pd.DataFrame({"subject": 1, "time": range(4), "age": np.arange(70, 74), "hippocampus": 7.0})
    gappy, whole = (model.transform(patient.assign(dose=d)) for d in ([None, 2, None, 0], [np.nan, 2, 2, 0]))
    assert_array_equal(gappy, whole)
    assert gappy["hippocampus"].isna().tolist() == [True, False, False, False]


def test_the_bootstrap_finds_a_covariate_on_a_row_that_it_does_not_resample():
    later, y = X.assign(education=X["education"].where(FIRST)), PROGRESS.mask(FIRST)
    bands = [confidence_bands(CURVES, table, y, at=0, n_resamples=3, random_state=0) for table in (later, X)]
    assert_allclose(*bands)


@pytest.mark.parametrize(
    "model", [QuantileProgressionModel(), TimeWarpRegressor(), AgeCorrection(age="ADAS13")]
)
@pytest.mark.parametrize("key", ["RID", "participant_id", "PatientNo", "code"])
def test_an_id_is_no_marker(model, key):
    table = MARKERS.rename_axis([key, "years"]).reset_index().sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=f"'{key}' is an id"):
        model.fit(table, PROGRESS.to_numpy()[table.index])


@pytest.mark.parametrize("name", ["amyloid", "LIPID", "eNO", "uric acid"])
def test_a_marker_may_be_spelled_like_an_id(name):
    table = MARKERS.round().rename(columns={"ADAS13": name})
    assert name in QuantileProgressionModel().fit(table, PROGRESS).markers_


@every_reference
def test_the_first_of_named_columns_is_not_taken_for_age(kind):
    table = X[["hippocampus", "age"]].rename(columns={"age": "Age_at_scan"}).reset_index(drop=True)
    with pytest.raises(ValueError, match=r"Which of .*Age_at_scan.* is the age"):
        kind().fit(table)


@every_estimator
@pytest.mark.parametrize("level", ["RID", "who", None])
def test_ids_that_repeat_without_a_time_are_refused(name, level):
    with pytest.raises(ValueError, match="has no time"):
        answer(fitted(name), X.droplevel("time").rename_axis(level))


def test_joined_tables_of_separate_people_pass():
    people = X[FIRST].reset_index(drop=True)
    assert len(fitted("stager").predict(pd.concat([people, people]))) == 160


@pytest.mark.parametrize("step", [StandardScaler(), MinMaxScaler(), SimpleImputer()])
def test_keys_that_a_pipeline_dropped_are_missed_without_an_index_on_y(step):
    with pytest.raises(ValueError, match="set_output"):
        make_pipeline(step, TimeWarpRegressor()).fit(MARKERS, PROGRESS.to_numpy())


def test_separate_people_may_be_sorted_by_site_and_progress():
    rng = np.random.default_rng(0)
    y = np.sort(rng.normal(size=(40, 8))).ravel()
    TimeWarpRegressor(warp="translation").fit(y[:, None] + rng.normal(0, 0.5, (320, 3)), y)


@every_clock
@pytest.mark.parametrize("factor", [12, 52, 1 / 12])
@pytest.mark.parametrize("rows", [slice(None), ONE], ids=["cohort", "patient"])
def test_another_unit_of_time_shows_in_age(name, factor, rows):
    with pytest.raises(ValueError, match=r"'age' moves .* the unit of `fit`"):
        answer(fitted(name), retimed(X, TIME * factor)[rows])


def test_months_are_refused_only_where_time_counts():
    months, norms = retimed(X, 12 * TIME), NormativeModel(covariates=["education", "sex"]).fit(X)
    assert_array_equal(norms.transform(months), norms.transform(X))
    with pytest.raises(ValueError, match="the unit of `fit`"):
        norms.change_scores(months)
    with pytest.raises(ValueError, match="the unit of `fit`"):
        norms.transform(months.assign(age=X["age"].where(FIRST).to_numpy()))


@pytest.mark.parametrize("factor", [12, 365.25, 1 / 365.25])
def test_without_age_another_unit_of_time_shows_in_the_follow_up(factor):
    model, other = (
        TimeWarpRegressor(warp="translation").fit(MARKERS, PROGRESS),
        retimed(MARKERS, TIME * factor),
    )
    with pytest.raises(ValueError, match="the unit of `fit`"):
        model.predict(other)
    with pytest.raises(ValueError, match="the unit of `fit`"):
        naive_forecast(other, [1], MARKERS)


@every_clock
def test_retests_and_ages_in_whole_years_pass(name):
    first = X[FIRST].reset_index().assign(time=0.0)
    for table in (pd.concat([first, first.assign(time=0.02)]), X.assign(age=X["age"] // 1), X.assign(age=70)):
        assert len(answer(fitted(name), table)) == len(table)


@every_estimator
@pytest.mark.parametrize(
    ("column", "factor", "rows"),
    [
        ("hippocampus", 1000, slice(None)),
        ("hippocampus", 1000, ONE & FIRST),
        ("hippocampus", 0.001, ONE & FIRST),
        ("hippocampus", 10, slice(None)),
        ("ADAS13", 0.01, slice(None)),
        ("age", 12, ONE & FIRST),
        ("age", 365.25, FIRST),
    ],
)
def test_another_unit_of_a_column_is_named(name, column, factor, rows):
    with pytest.raises(ValueError, match=f"'{column}' is about .* the unit of `fit`"):
        answer(fitted(name), X.assign(**{column: X[column] * factor})[rows])


def test_a_clinic_of_very_ill_patients_passes_and_stands_out():
    rng = np.random.default_rng(0)
    controls = pd.DataFrame({"age": rng.uniform(60, 85, 300), "MMSE": rng.choice([27, 28, 29, 30], 300)})
    controls = controls.assign(CDRSB=rng.choice([0, 0, 0, 0.5], 300), NfL=rng.lognormal(2.5, 0.4, 300))
    ill = controls[:20].assign(MMSE=rng.integers(0, 4, 20), CDRSB=18.0, NfL=rng.lognormal(5, 0.4, 20))
    z = NormativeModel().fit(controls).transform(ill)
    assert (z * [-1, 1, 1] > 3).all(axis=None)


@every_reference
@pytest.mark.parametrize("y", [DX, DX.astype("category"), DX == "CN", DX.map({"CN": 1, "MCI": 2, "AD": 3})])
def test_diagnoses_need_a_reference_label(kind, y):
    table = X[["age", "hippocampus"]]
    with pytest.raises(ValueError, match="reference_label"):
        kind().fit(table, y)
    everyone = kind(reference_label=y.unique().tolist()).fit_transform(table, y)
    assert_array_equal(everyone, kind().fit_transform(table))


@every_reference
@pytest.mark.parametrize("codes", [{"CN": 1, "MCI": 2, "AD": 3}, {"CN": 1, "MCI": 2, "AD": 2}])
def test_a_label_that_may_have_been_renumbered_is_refused(kind, codes):
    pipe = make_pipeline(kind(reference_label=1), SimpleImputer(), LogisticRegression())
    with pytest.raises(ValueError, match="may no longer mean what it did"):
        VotingClassifier([("pipe", pipe)]).fit(X[["age", "hippocampus"]], DX.map(codes))


@every_estimator
@pytest.mark.parametrize("keys", [True, False])
def test_a_table_that_was_sorted_without_its_labels_is_refused(name, keys):
    table, y = X.reset_index(drop=not keys).sort_values("age"), target(name).reset_index(drop=True)
    with pytest.raises(ValueError, match="in another order"):
        clone(ESTIMATORS[name]).fit(table, y)


@pytest.mark.parametrize("labels", [["CN", "MCI", "AD"], ["NL", "lmci", "Dementia"], ["c", "a", "b"]])
def test_classes_run_from_mild_to_severe(labels):
    y = DX[FIRST].astype(str).map(dict(zip(["CN", "MCI", "AD"], labels, strict=True)))
    if labels[0] == "c":
        with pytest.raises(ValueError, match="ordered categorical"):
            ProgressClassifier(STAGER).fit(X[FIRST], y)
        y = y.astype(pd.CategoricalDtype(labels, ordered=True))
    assert ProgressClassifier(STAGER).fit(X[FIRST], y).stages_.tolist() == labels


@pytest.mark.parametrize("top", [100, 300])  # about 5% and 1% of the values
def test_piles_are_bounds_that_new_values_may_pass(top):
    rng = np.random.default_rng(0)
    age = rng.uniform(50, 90, 2000)
    table = pd.DataFrame({"age": age, "share": np.clip(8 * rng.lognormal((age - 70) / 12, 1.3) - 6, 0, top)})
    norms, curves = NormativeModel().fit(table), QuantileProgressionModel().fit(table[["share"]], age)
    for model in (norms, curves):
        ends = model.quantile([55, 89], [0.05, 0.999]).to_numpy()
        assert (ends.min(), ends.max()) == (0, top)
    z = norms.transform(pd.DataFrame({"age": 70, "share": [top - 1, top, 2 * top]}))["share"]
    assert z.is_monotonic_increasing


def test_a_value_beyond_a_found_bound_is_staged_as_at_it():
    table = MARKERS.assign(ADAS13=MARKERS["ADAS13"].clip(upper=MARKERS["ADAS13"].quantile(0.8)))
    model = TimeWarpRegressor(warp="translation").fit(table, PROGRESS)
    assert_array_equal(model.predict(MARKERS), model.predict(table))


GRADES = ["none", "mild", "severe"]
GRADED = MARKERS.assign(
    grade=pd.cut(VISITS["CDRSB"], [-1, 0.5, 4, 18], labels=GRADES),
    falls=(VISITS["FAQ"] > 5).astype("boolean").mask(VISITS["FAQ"].isna()),
)


def test_grades_and_yes_or_no_are_their_positions_between_bounds(tmp_path):
    codes = GRADED.assign(
        grade=GRADED["grade"].cat.codes.replace(-1, np.nan), falls=GRADED["falls"].astype(float)
    )
    plain = QuantileProgressionModel(bounds={"grade": (0, 2), "falls": (0, 1)}).fit(codes, PROGRESS)
    save(QuantileProgressionModel().fit(GRADED, PROGRESS), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model._roles.grades == {"grade": GRADES, "falls": [False, True]}
    recoded = GRADED.assign(grade=GRADED["grade"].cat.reorder_categories(GRADES[::-1]), falls=codes["falls"])
    for table in (GRADED, recoded, GRADED.astype({"grade": object, "falls": object})):
        assert_allclose(model.zscore(table, PROGRESS), plain.zscore(codes, PROGRESS))
    with pytest.raises(ValueError, match="'grade' is 'grave' for subject 0"):
        model.transform(GRADED.assign(grade="grave"))


def test_polars_has_grades_too():
    polars = pytest.importorskip("polars")
    cells = GRADED.reset_index().astype(object)
    table = polars.DataFrame(
        cells.where(cells.notna(), None).to_dict("list"), schema_overrides={"grade": polars.Enum(GRADES)}
    )
    results = [
        QuantileProgressionModel().fit_transform(each, PROGRESS.to_numpy()) for each in (table, GRADED)
    ]
    assert_allclose(*results)


@pytest.mark.parametrize("name", ["stager", "classifier"])
def test_the_order_of_the_columns_changes_nothing(name):
    turned = X.iloc[:, ::-1]
    assert_allclose(answer(fit(name, turned), turned), answer(fitted(name), X), atol=1e-4)


@every_estimator
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_refit_that_fails_leaves_the_estimator_unfitted(name, error, monkeypatch):
    def fail(*_):
        raise error

    model = clone(ESTIMATORS[name])
    vars(model).update(vars(fitted(name)))
    monkeypatch.setattr(Visits, "numeric", fail)
    with pytest.raises(error):
        model.fit(X, target(name))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    assert vars(model).keys() == vars(clone(model)).keys()


@every_estimator
def test_one_subject_with_endless_visits_is_refused(name):
    table = retimed(X.iloc[np.zeros(100_000, dtype=int)], np.arange(100_000))
    with pytest.raises(ValueError, match="Subject 0 has 100,000 visits; the limit is 10,000"):
        answer(fitted(name), table)


def test_a_long_record_passes():
    time = np.linspace(0, 4, 1600)
    table = retimed(X.iloc[np.zeros(1600, dtype=int)].assign(age=70 + time), time)
    assert len(answer(fitted("normative"), table)) == 1600


def test_endless_horizons_are_refused():
    many, model = np.linspace(0, 3, 10**6), fitted("stager")
    with pytest.raises(ValueError, match="the limit is 10,000"):
        model.risk(X[:1], many)
    for at in (many, pd.MultiIndex.from_product([[0], many])):
        with pytest.raises(ValueError, match="the limit is 10,000"):
            model.forecast(X[:1], at)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_jobs_run_under_the_multiprocessing_backend():
    def ranking(n_jobs):
        return ranking_intervals(CURVES, X, PROGRESS, n_resamples=10, n_jobs=n_jobs, random_state=0)

    with joblib.parallel_config("multiprocessing"):
        assert ranking(2).equals(ranking(None))
