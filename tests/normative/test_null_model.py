import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from skadprog import AgeCorrection, NullModelResidualTransformer, SubjectKFold
from skadprog._numerics.ageing import mixed, reml
from skadprog.datasets import make_cohort
from skadprog.normative import _base, _null_model

COHORT = make_cohort(200, max_visits=5, random_state=1)
MARKERS, DX = COHORT.volumes, COHORT.visits["dx"]
X = COHORT.visits[["age", "sex", "education", *MARKERS]].copy()
X[MARKERS] = X[MARKERS].mask(np.random.default_rng(0).random(X[MARKERS].shape) < 0.1)
LEVELS = st.sampled_from(["inferred", "published", "population"])
SEEDS = st.integers(0, 2**31)


def null(**arguments):
    defaults = {"covariates": ["education"], "by": "sex", "reference_label": "CN"}
    return NullModelResidualTransformer(**defaults | arguments)


@parametrize_with_checks([NullModelResidualTransformer(), AgeCorrection()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")  # these checks mix arrays and frames on purpose
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_dataframe_column_names_consistency",
    ],
)
def test_scikit_learn_checks_of_names(check):
    getattr(estimator_checks, check)("null", NullModelResidualTransformer())


def test_output_is_the_markers_then_the_passthrough_columns():
    model = null(passthrough=["sex", "age", "caudate"])
    out = model.fit_transform(X, DX)
    expected = [name for name in MARKERS if name != "caudate"] + ["sex", "age", "caudate"]
    assert out.columns.tolist() == model.get_feature_names_out().tolist() == expected
    assert_frame_equal(out[expected[-3:]], X[expected[-3:]])
    assert_frame_equal(out.isna(), X[expected].isna())


def test_key_columns_polars_and_arrays_give_the_same():
    flat, expected = X.reset_index(), null().fit_transform(X, DX)
    for table in flat, pytest.importorskip("polars").DataFrame(flat.to_dict("list")):
        assert_frame_equal(null().fit_transform(table, DX.to_numpy()), expected)
    keyless = flat[[*MARKERS, "age"]]
    model = NullModelResidualTransformer(passthrough="age").fit(keyless)
    array = NullModelResidualTransformer(passthrough=0).fit_transform(flat[["age", *MARKERS]].to_numpy())
    assert_allclose(array, model.transform(keyless), atol=1e-9)


def test_summary_has_a_row_per_stratum_and_marker_fitted_on_that_stratum_alone():
    summary = null().fit(X, DX).summary()
    assert summary.columns.tolist() == [
        *["intercept", "age", "education", "age_se", "age_p", "subject_var", "residual_var", "variant"]
    ]
    assert summary.index.names == ["sex", "marker"]
    men = X[(X["sex"] == "M") & (DX == "CN")].drop(columns="sex")
    assert_frame_equal(summary.loc["M"], null(by=None, reference_label=None).fit(men).summary())


def test_markers_that_age_are_variant_within_both_thresholds():
    def variant(**arguments):
        return null(by=None, covariates=["sex"], **arguments).fit(X, DX).summary()["variant"]

    assert variant()[["hippocampus", "ventricles", "caudate"]].tolist() == [True, True, False]
    assert not variant(min_change=1).any()
    assert variant(min_change=0, alpha=1).all()


def test_population_residuals_follow_from_the_summary():
    model = null(level="population").fit(X, DX)
    lines = model.summary().xs("cortex", level="marker").loc[X["sex"]].set_axis(X.index)
    expected = (
        X["cortex"] - lines["intercept"] - lines["age"] * X["age"] - lines["education"] * X["education"]
    )
    assert_allclose(model.transform(X)["cortex"], expected, atol=1e-9)


def test_inferred_levels_bring_new_healthy_people_closer_to_zero():
    visits = make_cohort(1000, missing=0, random_state=0).visits.query("dx == 'CN'")[["age", *MARKERS]]
    train, test = visits.loc[:499], visits.loc[500:]
    inferred, population = (
        NullModelResidualTransformer(level=level).fit(train).transform(test)["hippocampus"].std()
        for level in ("inferred", "population")
    )
    assert inferred < 0.8 * population


@pytest.mark.parametrize("table", [X[["age", "hippocampus", "ventricles"]], X[["age", *MARKERS]].loc[:8]])
def test_without_quasi_variant_markers_or_enough_subjects_the_level_is_the_populations(table):
    expected = NullModelResidualTransformer(level="population").fit_transform(table)
    assert_frame_equal(NullModelResidualTransformer().fit_transform(table), expected)


def test_with_one_visit_each_the_level_is_the_age_adjusted_value():
    rng = np.random.default_rng(0)
    age, head = rng.uniform(60, 90, 400), rng.normal(size=400)
    table = np.column_stack([age, head - 0.2 * age, head])
    assert_allclose(NullModelResidualTransformer(level="published").fit_transform(table), 0, atol=1e-8)


def test_reference_subjects_get_out_of_fold_residuals():
    controls = [0, 1, 2, 3, 4]  # five folds of one subject each
    table = make_cohort(12, missing=0, random_state=0).visits[["age", "cortex"]]
    subject = table.index.get_level_values("subject")
    reference = subject.isin(controls) & (table.index.get_level_values("time") < 3)
    out = NullModelResidualTransformer().fit_transform(table, reference=reference)
    for left_out in range(12):
        model = NullModelResidualTransformer().fit(table[reference & (subject != left_out)])
        assert_frame_equal(out.loc[[left_out]], model.transform(table.loc[[left_out]]))


def test_noise_does_not_betray_who_was_in_the_reference():
    rng = np.random.default_rng(0)
    table, is_control = rng.normal(size=(60, 311)), np.arange(60) < 30
    out = NullModelResidualTransformer(covariates=range(1, 11)).fit_transform(table, reference=is_control)
    assert out[is_control].std() > 0.95 * out[~is_control].std()


def test_a_mask_and_a_label_select_the_rows_that_satisfy_both():
    young = X["age"] < 78
    expected = null(reference_label=None).fit(X[young & (DX != "AD")]).summary()
    assert_frame_equal(null(reference_label=["CN", "MCI"]).fit(X, DX, reference=young).summary(), expected)


@pytest.mark.parametrize("column", ["age", "sex", "education"])
def test_a_subject_who_lacks_a_covariate_is_left_out_and_has_no_residuals(column):
    lacks = X.index.get_level_values(0) % 7 == 0
    table = X.assign(**{column: X[column].mask(lacks)})
    out = null().fit_transform(table, DX)
    assert out[lacks].isna().all(axis=None)
    assert_frame_equal(out[~lacks], null().fit_transform(X[~lacks], DX[~lacks]))


@given(SEEDS, LEVELS)
def test_row_order_subject_names_and_units_change_nothing(seed, level):
    rng = np.random.default_rng(seed)
    order, units = rng.permutation(len(X)), 10 ** rng.uniform(-9, 9, len(MARKERS))
    names = rng.permutation(200).astype(str)[X.index.get_level_values(0)]
    other = X.set_axis(pd.MultiIndex.from_arrays([names, X.index.get_level_values(1) * 365.25]))
    other[MARKERS] *= units
    out = null(level=level).fit_transform(other.iloc[order], DX.to_numpy()[order])
    assert_allclose(out / units, null(level=level).fit_transform(X, DX).iloc[order], atol=1e-5)


@given(SEEDS, LEVELS)
def test_other_subjects_and_later_visits_never_change_a_row(seed, level):
    rng = np.random.default_rng(seed)
    model = null(level=level).fit(X, DX)
    subject, time = (X.index.get_level_values(key) for key in ("subject", "time"))
    kept = subject.isin(rng.choice(200, rng.integers(1, 5))) & (time <= rng.uniform(0, 3))
    assert_frame_equal(model.transform(X[kept]), model.transform(X)[kept])


@pytest.mark.parametrize("random_slope", [False, True])
def test_a_marker_is_fitted_as_if_alone_in_any_batch(random_slope, monkeypatch):
    together = null(random_slope=random_slope).fit(X, DX).summary().drop(columns="variant")
    monkeypatch.setattr(mixed, "BATCH_CELLS", 1)
    assert_allclose(
        null(random_slope=random_slope).fit(X, DX).summary()[together.columns], together, rtol=1e-4
    )


def test_batches_of_rows_keep_each_subject_whole(monkeypatch):
    expected = null(level="published").fit_transform(X, DX)
    monkeypatch.setattr(_base, "CELLS_PER_BATCH", 70)
    assert_frame_equal(null(level="published").fit_transform(X, DX), expected)


@pytest.mark.parametrize("random_slope", [False, True])
def test_degenerate_markers_have_exact_residuals(random_slope):
    level = X.index.get_level_values("subject") % 7
    table = X.assign(constant=0.1, line=3 - 0.5 * X["age"], trait=level, twin=X["caudate"])
    model = null(random_slope=random_slope).fit(table, DX)
    out = model.transform(table)
    assert_allclose(out[["constant", "line"]], 0, atol=1e-6)
    assert np.ptp((out["trait"] - level)[(X["sex"] == "F") & (X["education"] == 15)]) < 1e-3
    assert_allclose(out["twin"], out["caudate"], atol=1e-6)
    assert model.summary().loc[("F", "constant"), ["age_p", "residual_var"]].tolist() == [1, 0]


def test_a_covariate_that_says_nothing_new_is_ignored():
    table = X.assign(months=12 * X["education"], study=1)
    model = null(covariates=["education", "months", "study"]).fit(table, DX)
    assert model.summary()[["months", "study"]].isna().all(axis=None)
    assert_allclose(model.transform(table), null().fit(X, DX).transform(X), atol=1e-6)


def test_a_marker_without_reference_values_is_named_and_spoils_no_other():
    table = X.assign(tau=np.where(DX == "CN", np.nan, 1.0))
    with pytest.warns(UserWarning, match=r"too few values of \['tau'\]"):
        out = null().fit_transform(table, DX)
    assert out["tau"].isna().all()
    assert_allclose(out[MARKERS], null().fit_transform(X, DX), atol=1e-6)


def test_a_marker_that_one_reference_subject_has_keeps_its_residuals():
    table = make_cohort(12, missing=0, random_state=0).visits[["age", "cortex", "caudate"]]
    subject = table.index.get_level_values("subject")
    chosen = subject.value_counts().idxmax()
    table = table.assign(caudate=table["caudate"].where(subject == chosen))
    out = NullModelResidualTransformer().fit_transform(table, reference=np.arange(len(table)) > 0)
    assert out.loc[chosen].notna().all(axis=None)


def test_categories_go_by_label():
    model = null(by=None, covariates=["sex", "education"]).fit(X, DX)
    recoded = X.assign(sex=pd.Categorical(X["sex"], ["other", "M", "F"]))
    assert_frame_equal(model.transform(recoded), model.transform(X))
    for fitted in model, null().fit(X, DX):
        with pytest.raises(ValueError, match="'sex' is 'male'"):
            fitted.transform(X.assign(sex="male"))


def test_cross_val_predict_equals_a_loop_and_its_renumbered_labels_are_explained():
    pipe = make_pipeline(
        null(passthrough=["age"], reference_label=None), SimpleImputer(), StandardScaler(), SVC()
    )
    pipe.set_output(transform="pandas")
    reference = (DX == "CN").to_numpy()
    name = "nullmodelresidualtransformer__reference"
    arguments = {"cv": SubjectKFold(2), "method": "decision_function"}
    predicted = cross_val_predict(pipe, X, DX, params={name: reference}, **arguments)
    pipe[0].set_params(reference_label="CN")
    with pytest.raises(ValueError, match="renumber the classes"):
        cross_val_predict(pipe, X, DX, **arguments)
    for train, test in SubjectKFold(2).split(X, DX):
        assert_allclose(
            predicted[test], pipe.fit(X.iloc[train], DX.iloc[train]).decision_function(X.iloc[test])
        )


def test_a_fit_that_does_not_converge_names_its_markers(monkeypatch):
    for module in reml, _null_model:
        monkeypatch.setattr(module, "MAX_ITER", 2)
    with pytest.warns(ConvergenceWarning, match="hippocampus"):
        assert null().fit(X, DX).n_iter_ == 2


def test_a_fitted_model_does_not_grow_with_the_cohort_and_leaves_its_input_alone():
    before = X.copy()
    large = pd.concat([X.rename(index=lambda name, k=k: name + 200 * k, level=0) for k in range(5)])
    sizes = [
        len(pickle.dumps(null(reference_label=None, level="population").fit(table))) for table in (X, large)
    ]
    assert sizes[0] == sizes[1]
    out = null(passthrough=["age"]).fit_transform(X, DX)
    out.iloc[:] = 0
    assert_frame_equal(X, before)


@pytest.mark.parametrize(
    ("arguments", "table", "fit", "message"),
    [
        ({}, X.assign(cortex=np.inf), {}, "'cortex' is infinite"),
        ({}, X.assign(cortex="n/a"), {}, "'cortex' holds text"),
        ({}, X.iloc[[0, *range(len(X) - 1)]], {}, r"repeated \(subject, time\)"),
        ({}, X.reset_index().drop(columns="time"), {}, "no 'time' key"),
        ({}, X.drop(columns="education"), {}, "`covariates` names the column 'education'"),
        ({}, X.drop(columns="age"), {}, "no column 'age'"),
        ({}, X[["age", "sex", "education"]], {}, "no marker"),
        ({}, X.assign(education=np.nan), {}, "Too few reference rows where 'sex' is 'F'"),
        ({}, X.assign(sex=None), {}, "'sex' is missing in every reference row"),
        ({}, X.assign(sex=X["sex"].where(DX == "CN", "U")), {}, "'sex' is 'U'.*needs reference rows"),
        ({}, X.reset_index(drop=True), {}, "set_output"),
        ({"reference_label": None}, X.reset_index(drop=True), {}, "set_output"),
        ({"reference_label": "HC"}, X, {}, "no reference rows.*'HC'.*'CN'"),
        ({}, X, {"reference": DX == "AD"}, "no reference rows"),
        ({}, X, {"reference": np.arange(len(X))}, "must be a mask"),
        ({}, X, {"y": None}, "needs the labels"),
        ({"by": ["sex", "education"]}, X, {}, "`by` must name one column"),
        ({"level": "own"}, X, {}, "`level` must be one of"),
        ({"alpha": 5}, X, {}, "alpha"),
    ],
)
def test_bad_input_is_named(arguments, table, fit, message):
    with pytest.raises(ValueError, match=message):
        null(**arguments).fit(table, **{"y": DX} | fit)
