"""What every estimator promises: scikit-learn's API, and the visit table."""

import datetime
import pickle
from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skadprog import (
    AgeCorrection,
    BoostedForecaster,
    DiseaseCourseMixture,
    HistoryFeatures,
    NormativeModel,
    NullModelResidualTransformer,
    QuantileProgressionModel,
    TimeWarpRegressor,
)
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort

# Subtypes are fitted here to small cohorts that have none.
pytestmark = pytest.mark.filterwarnings("ignore:These subtypes are not distinct")

COHORT = make_cohort(70, max_visits=5, random_state=3)
MARKERS = ["hippocampus", "caudate", "ADAS13"]
X = COHORT.visits[["age", *MARKERS]]
PROGRESS = label_onset(COHORT.visits)["progress"]
CURVES = QuantileProgressionModel(covariates=["age"])
ESTIMATORS = {
    "null": NullModelResidualTransformer(),
    "age correction": AgeCorrection(),
    "normative": NormativeModel(),
    "history": HistoryFeatures(covariates=["age"]),
    "curves": CURVES,
    "independent": TimeWarpRegressor(CURVES, method="independent"),
    "joint": TimeWarpRegressor(CURVES),
    "boosted": BoostedForecaster(TimeWarpRegressor(CURVES)),
    "mixture": DiseaseCourseMixture(2, covariates=["age"], n_init=2),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
every_transformer = pytest.mark.parametrize("name", [name for name in ESTIMATORS if name != "boosted"])
every_stager = pytest.mark.parametrize("name", ["independent", "joint", "boosted"])
every_joint_model = pytest.mark.parametrize("name", ["joint", "boosted"])
seeds = st.integers(0, 2**32 - 1)
refitting = settings(max_examples=settings().max_examples // 5)


def fit(name, X=X, y=PROGRESS):
    return clone(ESTIMATORS[name]).fit(X, y)


fitted = cache(fit)


def answers(estimator, X, year=1.0):
    """Everything that an estimator says per row."""
    if isinstance(estimator, DiseaseCourseMixture):
        stages = np.asarray(estimator.transform(X)) / [year, 1]
        return np.column_stack(
            [stages, estimator.predict_proba(X), estimator.explain(X) / year, estimator.misfit(X)]
        )
    if not hasattr(estimator, "risk"):
        return np.asarray(estimator.transform(X))
    times = [estimator.predict(X), estimator.predict_interval(X), estimator.predict(X, onset_seen=True)]
    shares = [estimator.risk(X, [year, 3 * year])]
    if hasattr(estimator, "misfit"):
        times += [estimator.explain(X)]
        shares += [estimator.misfit(X), estimator.next_test(X)]
    return np.column_stack([np.column_stack(times) / year, *shares])


def same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def rekeyed(table, subject=None, time=None):
    subject = table.index.get_level_values(0) if subject is None else subject
    time = table.index.get_level_values(1) if time is None else time
    return table.set_axis(pd.MultiIndex.from_arrays([subject, time], names=["subject", "time"]))


@parametrize_with_checks(
    [
        QuantileProgressionModel(),
        TimeWarpRegressor(),
        TimeWarpRegressor(method="independent"),
        BoostedForecaster(),
        DiseaseCourseMixture(),
        HistoryFeatures(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_estimator
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_key_columns_mean_the_same_as_an_index(name, library):
    columns = pytest.importorskip(library).DataFrame(X.reset_index().to_dict("list"))
    model = fit(name, columns, PROGRESS.to_numpy())
    assert list(model.feature_names_in_) == list(X.columns)
    same(answers(model, columns), answers(fitted(name), X))


@every_estimator
def test_rows_without_keys_are_separate_people(name):
    alone = rekeyed(X, subject=np.arange(len(X)))
    same(answers(fitted(name), X.reset_index(drop=True)), answers(fitted(name), alone))


@every_estimator
def test_dates_are_years_since_the_first_visit(name):
    subject, years = (X.index.get_level_values(level) for level in (0, 1))
    dates = pd.Timestamp("2001-03-04", tz="Asia/Tokyo") + pd.to_timedelta(subject * 40 + years * 365.25, "D")
    same(answers(fitted(name), rekeyed(X, time=dates)), answers(fitted(name), X))


@every_transformer
def test_a_visit_table_in_gives_a_visit_table_out(name):
    shuffled = X.sample(frac=1, random_state=0)
    result = fitted(name).transform(shuffled)
    assert result.index.equals(shuffled.index)
    assert list(result.columns) == list(fitted(name).get_feature_names_out())
    assert_frame_equal(fitted(name).transform(shuffled.reset_index()), result)


@every_transformer
def test_set_output_is_obeyed(name):
    polars = pytest.importorskip("polars")
    pytest.importorskip("pyarrow")
    model = pickle.loads(pickle.dumps(fitted(name))).set_output(transform="polars")
    assert isinstance(model.transform(X), polars.DataFrame)


@every_estimator
def test_inputs_are_left_as_they_were(name):
    table, y = X.copy(), PROGRESS.copy()
    answers(fit(name, table, y), table)
    assert_frame_equal(table, X)
    assert y.equals(PROGRESS)


@every_estimator
def test_a_dropped_index_is_an_error_that_names_the_remedy(name):
    with pytest.raises(ValueError, match=r'set_output\(transform="pandas"\)'):
        make_pipeline(StandardScaler(), clone(ESTIMATORS[name])).fit(X, PROGRESS)


@every_estimator
@pytest.mark.parametrize("names", [["subject", "time"], [None, None]])
def test_one_subject_without_their_level_is_an_error_that_names_the_remedy(name, names):
    table = X.rename_axis(names)
    model = fitted(name)
    with pytest.raises(ValueError, match=r"X.loc\[\[subject\]\]"):
        answers(model, table.loc[0])
    with pytest.raises(ValueError, match="a marker may be all NaN"):
        answers(model, table.drop(columns="caudate"))


@every_estimator
def test_labels_in_another_order_than_the_rows_are_an_error(name):
    with pytest.raises(ValueError, match=r"another order.*y.loc\[X.index\]"):
        fit(name, X.sort_values("age"))


@every_stager
def test_answers_line_up_with_a_table_that_has_key_columns(name):
    table = X.reset_index()[::-1]
    beside = table.join(fitted(name).predict_interval(table)).assign(risk=fitted(name).risk(table, 2))
    same(beside["risk"], fitted(name).risk(X, 2)[::-1])
    same(beside["upper"], fitted(name).predict_interval(X)["upper"][::-1])


@every_stager
@pytest.mark.parametrize("factor", [365.25, 1 / 365.25])
def test_another_unit_of_time_than_in_fit_is_an_error(name, factor):
    with pytest.raises(ValueError, match="the unit of `fit`"):
        fitted(name).predict(rekeyed(X, time=X.index.get_level_values(1) * factor))
    with pytest.raises(ValueError, match="is a duration"):
        fitted(name).risk(X, pd.Timedelta(days=factor))


@every_estimator
def test_a_fitted_estimator_holds_no_ids_and_no_rows(name):
    named = rekeyed(X, subject=[f"patient-{k}" for k in X.index.get_level_values(0)])
    saved = pickle.dumps(fit(name, named, PROGRESS.to_numpy()))
    assert b"patient-" not in saved
    values = X["hippocampus"].dropna().to_numpy()
    assert sum(value.tobytes() in saved for value in values) <= 4  # a median, or an end of the range


@every_estimator
@refitting
@given(seed=seeds)
def test_row_order_and_subject_names_change_nothing(name, seed):
    rng = np.random.default_rng(seed)
    rows, names = rng.permutation(len(X)), np.char.add("s", rng.permutation(70).astype(str))
    other = rekeyed(X, subject=names[X.index.get_level_values(0)]).iloc[rows]
    same(answers(fit(name, other, PROGRESS.to_numpy()[rows]), other), answers(fitted(name), X)[rows])


@every_estimator
@refitting
@given(power=st.floats(-9, 9))
def test_the_units_of_markers_change_nothing(name, power):
    other = X.assign(hippocampus=X["hippocampus"] * 10**power, ADAS13=X["ADAS13"] / 10**power)
    result = answers(fit(name, other), other)
    if name in ("null", "age correction"):  # these answer in the marker's unit
        result = result / [10**power, 1, 10**-power]
    if name == "history":
        result = result / [*[10**power, 1, 10**-power] * 3, 1]
    same(result, answers(fitted(name), X))


@every_estimator
@refitting
@given(year=st.sampled_from([365.25, 12.0, 0.1, 31557600.0]))
def test_the_unit_of_time_changes_nothing(name, year):
    other = rekeyed(X, time=X.index.get_level_values(1) * year)
    result = answers(fit(name, other, PROGRESS.to_numpy() * year), other, year)
    if name == "history":  # its slopes are per unit of time
        result = result * [*[1] * 6, *[year] * 3, 1]
    same(result / year if name == "curves" else result, answers(fitted(name), X))


@every_estimator
@given(subjects=st.lists(st.integers(0, 69), min_size=1, max_size=4, unique=True), n_visits=st.integers(1, 5))
def test_neither_other_subjects_nor_later_visits_change_an_answer(name, subjects, n_visits):
    rows = X.index.get_level_values(0).isin(subjects) & (X.groupby("subject").cumcount() < n_visits)
    assert_allclose(answers(fitted(name), X[rows]), answers(fitted(name), X)[rows], rtol=1e-8, atol=1e-9)


def outcome(year=1.0):
    """The follow-up of the others ends a year after their last visit, and for a fifth of them in death."""
    subject, time = (X.index.to_frame()[key] for key in ("subject", "time"))
    left = time.groupby(level="subject").transform("max") + 1 - time
    event = np.where(PROGRESS.notna(), 1, 2 * (subject % 5 == 0))
    return pd.DataFrame({"event": event, "duration": (-PROGRESS).fillna(left) * year})


def later_answers(model, X, at):
    return np.hstack([model.forecast(X, at), model.forecast_mean(X, at)])


@every_stager
def test_with_outcomes_too_the_order_of_rows_and_the_unit_of_time_change_nothing(name):
    rows, y = np.random.default_rng(0).permutation(len(X)), outcome()
    other = rekeyed(X, time=X.index.get_level_values(1) * 12).iloc[rows]
    model, monthly = fit(name, X, y), fit(name, other, outcome(12).iloc[rows].set_axis(other.index))
    assert_frame_equal(y, outcome())
    same(answers(monthly, other, 12), answers(model, X)[rows])
    same(later_answers(monthly, other.sort_index(), 24), later_answers(model, X, 2))
    if name != "independent":
        same(monthly.risk(other, 24, event=2), model.risk(X, 2, event=2).iloc[rows])
        same(monthly.score_samples(other), model.score_samples(X)[rows])
        same(monthly.summary() / ([12] * 3 + [1] * 3), model.summary())


@every_stager
def test_an_outcome_in_another_order_than_the_rows_is_an_error(name):
    with pytest.raises(ValueError, match="another order"):
        fit(name, X.sort_values("age"), outcome())


@every_joint_model
def test_the_density_follows_the_unit_of_a_marker(name):
    other = X.assign(hippocampus=X["hippocampus"] * 1000)
    change = fit(name, other).score_samples(other) - fitted(name).score_samples(X)
    same(change, -np.log(1000) * X["hippocampus"].notna())


@every_joint_model
def test_answers_about_one_patient_keep_the_rows_and_name_the_markers(name):
    shuffled, model = X[:40].sample(frac=1, random_state=0), fitted(name)
    for table in (model.explain(shuffled), model.next_test(shuffled)):
        assert table.index.equals(shuffled.index)
        assert list(table.columns) == MARKERS
    assert model.misfit(shuffled).index.equals(shuffled.index)


@every_joint_model
def test_an_adapted_model_holds_no_ids_and_leaves_its_input_alone(name):
    named = rekeyed(X, subject=[f"patient-{k}" for k in X.index.get_level_values(0)])
    table, y = named.copy(), outcome().set_axis(named.index)
    assert b"patient-" not in pickle.dumps(deepcopy(fitted(name)).adapt(table, y))
    assert_frame_equal(table, named)
    assert_frame_equal(y, outcome().set_axis(named.index))


@every_joint_model
@pytest.mark.parametrize(
    ("method", "arguments"),
    [(method, [X]) for method in ("score_samples", "misfit", "explain", "next_test", "adapt")]
    + [(method, [X, 1]) for method in ("risk", "forecast", "forecast_mean", "sample")]
    + [("curves", [0, 0.5]), ("summary", [])],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_method_asks_for_fit_first(name, method, arguments):
    with pytest.raises(NotFittedError):
        getattr(clone(ESTIMATORS[name]), method)(*arguments)


def spoiled(column, value):
    table = X.astype({column: object}) if isinstance(value, str) else X.copy()
    table.iloc[7, table.columns.get_loc(column)] = value
    return table


@every_estimator
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (spoiled("caudate", np.inf), "'caudate' is infinite for subject"),
        (spoiled("caudate", "n/a"), r"'caudate' holds text \('n/a' for subject"),
        (spoiled("age", "ninety"), "'age' holds text"),
        (X.iloc[[0, *range(len(X) - 1)]], r"repeated \(subject, time\): subject 0"),
        (X.reset_index().drop(columns="time"), "no 'time' key"),
        (X.reset_index().replace({"subject": {3: np.nan}}), "subject is missing in row"),
        (X.reset_index().astype({"time": str}), "number or a date"),
        (X.assign(seen=datetime.datetime(2020, 1, 1)), "'seen' holds datetime"),
        (X.drop(columns="age"), "age"),
        (X.assign(Time=1.0), "also a column 'Time'"),
        (X.iloc[:, [0, 1, 1]], "several columns named 'hippocampus'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_an_error_that_names_the_cause(name, table, message):
    with pytest.raises(ValueError, match=message):
        fit(name, table, PROGRESS.to_numpy())


@every_stager
def test_a_subject_without_a_covariate_is_fitted_and_staged_at_the_mean(name):
    gappy = X.assign(age=X["age"].mask(X.index.get_level_values(0) % 9 == 4))
    learned_from = PROGRESS.notna() | (name != "independent")
    model, mean = fit(name, gappy), gappy["age"][learned_from].mean()
    same(answers(model, gappy), answers(model, gappy.fillna({"age": mean})))
    without = fit(name, gappy.dropna(subset="age"), PROGRESS[gappy["age"].notna()])
    assert np.abs(answers(model, X) - answers(without, X)).max() > 0.01


@every_stager
def test_constant_and_empty_markers_are_harmless(name):
    wider = X.assign(constant=3.0, empty=np.nan)
    model = fit(name, wider)
    same(model.predict(wider.assign(constant=4.0, empty=1.0)), fitted(name).predict(X))
    forecast = model.forecast(wider, 1.0)
    assert (forecast["constant"] == 3).all(axis=None)
    assert forecast["empty"].isna().all(axis=None)
