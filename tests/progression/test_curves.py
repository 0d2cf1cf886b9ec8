from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from skadprog import QuantileProgressionModel, SubjectKFold

ORACLES = Path(__file__).parents[1] / "oracles"
RNG = np.random.default_rng(0)
P = RNG.uniform(-4, 4, 4000)
AGE, SEX = RNG.normal(70, 8, len(P)), RNG.choice(["F", "M"], len(P))
TRUTH = {
    "linear": lambda p: stats.norm(50 - 3 * p, 4),
    "widening": lambda p: stats.norm(10 * np.tanh(p / 2), np.exp(0.8 + 0.2 * p)),
    "gamma": lambda p: stats.gamma(5, scale=np.exp(p / 5)),
    "lab": lambda p: stats.lognorm(1.0, scale=np.exp(p / 2)),
    "flat": lambda p: stats.norm(0 * p, 1),
    "ceiling": lambda p: stats.norm(29.3 - p, 2),
}
X = pd.DataFrame({name: law(P).rvs(random_state=RNG) for name, law in TRUTH.items()})
X["ceiling"] = X["ceiling"].clip(upper=30)
X = X.mask(RNG.random(X.shape) < 0.1)


@pytest.fixture(scope="module")
def curves():
    return QuantileProgressionModel(bounds={"ceiling": (None, 30)}).fit(X, P)


@pytest.mark.parametrize("marker", TRUTH)
def test_quantiles_are_those_of_the_true_distribution(curves, marker):
    at, q = np.linspace(-3, 3, 7), np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    found = curves.quantile(at, q)[marker].to_numpy()
    levels = TRUTH[marker](at[:, None]).cdf(found)
    capped = (found == 30) & (levels < q + 0.045)
    assert (capped | (np.abs(levels - q) < 0.045)).all()


def test_quantiles_agree_with_vgam():
    data, vgam = (
        pd.read_csv(ORACLES / "curves.csv"),
        pd.read_csv(ORACLES / "curves_vgam.csv", index_col=[0, 1]),
    )
    curves = QuantileProgressionModel().fit(data.drop(columns="progress"), data["progress"])
    for marker in curves.markers_:
        expected = vgam.loc[marker]
        width = (expected["0.9"] - expected["0.1"]).to_numpy()[:, None]
        assert (
            np.abs(
                (curves.quantile(expected.index, [0.1, 0.5, 0.9])[marker].to_numpy() - expected) / width
            ).max(axis=None)
            < 0.07
        )


def test_intervals_cover_in_each_third_of_the_range(curves):
    inside = curves.cdf(X, P)["widening"].dropna().between(0.05, 0.95)
    assert_allclose(inside.groupby(pd.qcut(P, 3)[inside.index], observed=True).mean(), 0.9, atol=0.02)


@given(
    progress=st.floats(-1e6, 1e6), q=st.lists(st.floats(1e-9, 1 - 1e-9), min_size=2, max_size=6, unique=True)
)
def test_quantiles_are_finite_ordered_and_bounded_anywhere(curves, progress, q):
    found = curves.quantile(progress, sorted(q))
    assert np.isfinite(found).all(axis=None)
    assert (np.diff(found.to_numpy().reshape(len(TRUTH), -1)) >= 0).all()
    assert (found["ceiling"] <= 30).all(axis=None)


@given(progress=st.floats(-20, 20), q=st.floats(0.001, 0.999))
def test_cdf_inverts_quantile(curves, progress, q):
    values = curves.quantile(progress, q).droplevel("quantile", axis=1)
    assert_allclose(curves.cdf(values, [progress]), np.where(values == 30, 1, q), atol=1e-8)


def test_the_density_is_the_slope_of_the_cdf_and_a_tail_at_the_bound(curves):
    rows, p = X.dropna()[:200], P[X.notna().all(axis=1)][:200]
    slope = (curves.cdf(rows, p) - curves.cdf(rows - 1e-7, p)) / np.where(rows == 30, 1, 1e-7)
    assert_allclose(np.exp(curves.logpdf(rows, p)), slope, rtol=1e-3)


def test_beyond_the_range_the_median_levels_off_as_published():
    line = QuantileProgressionModel().fit((2 * P + RNG.normal(0, 0.5, len(P)))[:, None], P)
    beyond = np.array([0, 1, 4, 1000])
    expected = 8 + 8 * (1 - np.exp(-2 * beyond / 8))
    assert_allclose(line.quantile(4 + beyond, 0.5).to_numpy().ravel(), expected, rtol=0.06)
    assert_allclose(line.quantile(-4 - beyond, 0.5).to_numpy().ravel(), -expected, rtol=0.06)
    fatal = QuantileProgressionModel().fit((2 * P + RNG.normal(0, 0.5, len(P)))[:, None], P - 4)
    assert fatal.quantile(1000, 0.5).iloc[0, 0] == pytest.approx(16, rel=0.06)


def test_discriminability_follows_its_formula(curves):
    at = np.linspace(-4, 4, 50)
    expected = (TRUTH["linear"](at).cdf(62) - TRUTH["linear"](at).cdf(38)).mean()
    assert curves.discriminability_["linear"] == pytest.approx(expected, abs=0.02)
    assert curves.discriminability_.index[-1] == "flat"


def test_transform_gives_the_progress_at_which_a_value_is_the_median(curves):
    values = pd.DataFrame({"linear": [56.0, 47.0, 1000.0, np.nan]}).reindex(columns=X.columns)
    assert_allclose(curves.transform(values)["linear"], [-2, 1, -4, np.nan], atol=0.1)


def test_samples_follow_the_curves(curves):
    drawn = curves.sample(np.full(3000, 2.0), random_state=0)
    assert stats.kstest(drawn["gamma"], TRUTH["gamma"](2.0).cdf).statistic < 0.04
    assert drawn["ceiling"].max() == 30


def test_covariates_shift_the_median_and_categories_go_by_label():
    table = pd.DataFrame(
        {"volume": X["linear"] - 0.5 * (AGE - 70) + 6 * (SEX == "M"), "age": AGE, "sex": SEX}
    )
    curves = QuantileProgressionModel(covariates=["age", "sex"]).fit(table, P)
    found = curves.quantile([0, 0], 0.5, covariates={"age": [60, 80], "sex": ["M", "F"]})
    assert_allclose(found.to_numpy().ravel(), [61, 45], atol=0.5)
    assert curves.quantile(0, 0.5, covariates={"age": 70}).iloc[0, 0] == pytest.approx(53, abs=0.5)
    recoded = table.astype({"sex": pd.CategoricalDtype(["M", "F"])})
    assert_allclose(curves.zscore(recoded, P), curves.zscore(table, P))
    with pytest.raises(ValueError, match="'sex' is 'male'"):
        curves.transform(table.replace({"M": "male"}))
    with pytest.raises(ValueError, match="height"):
        curves.quantile(0, 0.5, covariates={"height": 1})


def test_each_marker_uses_its_own_rows_and_unknown_progress_is_left_out(curves):
    rows = X["gamma"].notna()
    y = np.where(np.arange(len(P)) % 2, P, np.nan)
    alone, beside = (
        QuantileProgressionModel().fit(X[["gamma"]], y),
        QuantileProgressionModel().fit(X[1::2], P[1::2]),
    )
    assert_allclose(alone.quantile([-2, 2], 0.9)["gamma"], beside.quantile([-2, 2], 0.9)["gamma"])
    assert alone.score(X[["gamma"]], y) == pytest.approx(
        TRUTH["gamma"](P).logpdf(X["gamma"])[1::2][rows[1::2]].mean(), abs=0.01
    )


def test_a_wild_value_does_not_bend_the_curves(curves):
    wild = X.assign(linear=X["linear"].mask(X.index == 3, 1e9))
    found = QuantileProgressionModel().fit(wild, P).quantile([-3, 0, 3], [0.1, 0.9])["linear"]
    assert_allclose(found, curves.quantile([-3, 0, 3], [0.1, 0.9])["linear"], atol=0.3)


def test_a_search_finds_that_a_bent_marker_needs_bent_curves(cohort):
    table = cohort.visits[["CDRSB"]].assign(constant=1.0, empty=np.nan)
    search = GridSearchCV(QuantileProgressionModel(), {"smoothness": [1e6, 1.0]}, cv=SubjectKFold(3))
    assert search.fit(table, cohort.truth["progress"]).best_params_ == {"smoothness": 1.0}


def test_markers_that_do_not_converge_are_named():
    with pytest.warns(ConvergenceWarning, match="'widening'"):
        assert QuantileProgressionModel(max_iter=2).fit(X, P).n_iter_ == 2


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, P * np.nan, "no known progress"),
        ({}, P * 0, "one value"),
        ({}, SEX, "pass `progress=`"),
        ({"bounds": {"ceiling": (0, 29)}}, P, r"'ceiling' is .* outside its bounds"),
        ({"bounds": {"MMSE": (0, 30)}}, P, "'MMSE', which X does not have"),
        ({"bounds": {"flat": (1, 0)}}, P, "floor below the ceiling"),
        ({"bounds": (0, 30)}, P, "must map each marker"),
        ({"bounds": {"flat": (0, 1)}, "covariates": "flat"}, P, "is a covariate"),
        ({"covariates": list(TRUTH)}, P, "at least one marker"),
        ({"covariates": "flat"}, np.where(X["flat"].isna(), P, np.nan), "has the covariates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_settings_are_refused(settings, y, message):
    with pytest.raises(ValueError, match=message):
        QuantileProgressionModel(**settings).fit(X, y)


def test_scores_average_zero_although_most_values_are_at_the_floor():
    progress, noise = np.random.default_rng(0).normal(size=(2, 3000))
    X = pd.DataFrame({"m": np.maximum(0.3 * progress + noise, 0.6)})
    model = QuantileProgressionModel(bounds={"m": (0.6, None)}).fit(X, progress)
    assert model.zscore(X, progress)["m"].mean() == pytest.approx(0, abs=0.03)
