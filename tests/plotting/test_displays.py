import io
import re
import sys

import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binomtest, norm
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Bunch

from skadprog import (
    DiseaseCourseMixture,
    NormativeModel,
    NullModelResidualTransformer,
    QuantileProgressionModel,
    TimeWarpRegressor,
    plotting,
)
from skadprog.atlas import ProgressionAtlas
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.plotting import (
    AbnormalityDisplay,
    AgeingDisplay,
    AtlasDisplay,
    CovariateEffectsDisplay,
    DecisionCurveDisplay,
    EnrichmentDisplay,
    ForecastDisplay,
    IntervalCalibrationDisplay,
    MarkerRankingDisplay,
    PatientDisplay,
    PosteriorDisplay,
    ProgressByGroupDisplay,
    QuantileFanDisplay,
    RiskCalibrationDisplay,
    StageDisplay,
    SubtypeDisplay,
    TreatmentEffectDisplay,
    WormDisplay,
)
from skadprog.trials import enrichment

# Subtypes are fitted here to small cohorts that have none.
pytestmark = pytest.mark.filterwarnings("ignore:These subtypes are not distinct")

ODD = r"_a$b_c^$\x"  # hidden from legends, and a broken formula
CALLS = {
    AbnormalityDisplay: lambda s: ([s.stager], {}),
    AgeingDisplay: lambda s: ([s.norms, s.X], {"subject": s.who}),
    AtlasDisplay: lambda s: ([s.atlas], {}),
    CovariateEffectsDisplay: lambda s: ([s.adjusted], {}),
    DecisionCurveDisplay: lambda s: ([s.stager, s.X, s.y], {"horizon": 3, "converted": s.converted}),
    EnrichmentDisplay: lambda s: ([s.stager, s.X[:150], ODD, 2], {}),
    ForecastDisplay: lambda s: ([s.stager, s.X], {"subject": s.who, "n_visits": 3}),
    IntervalCalibrationDisplay: lambda s: ([s.stager, s.X[:150], s.y[:150]], {}),
    MarkerRankingDisplay: lambda s: ([s.stager], {}),
    PatientDisplay: lambda s: ([s.stager, s.X], {"subject": s.who}),
    PosteriorDisplay: lambda s: ([s.stager, s.X], {"subject": s.who}),
    ProgressByGroupDisplay: lambda s: ([s.stager, s.X[:150], s.dx[:150].replace("AD", ODD)], {}),
    QuantileFanDisplay: lambda s: ([s.stager, s.X, s.y], {}),
    RiskCalibrationDisplay: lambda s: ([s.stager, s.X, s.converted], {"horizon": 3}),
    StageDisplay: lambda s: ([s.stager, s.X[:30], ODD], {"edges": [6]}),
    SubtypeDisplay: lambda s: ([s.mixture], {}),
    TreatmentEffectDisplay: lambda s: (
        [s.stager, s.X, np.where(s.X.eval("subject % 2"), ODD, "none"), "MMSE", "none"],
        {},
    ),
    WormDisplay: lambda s: ([s.stager, s.X, s.y], {}),
}


@pytest.fixture(autouse=True)
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def s(cohort):
    X = cohort.visits[["age", "MMSE", "hippocampus", "caudate"]].rename(columns={"hippocampus": ODD})
    onset, dx = label_onset(cohort.visits), cohort.visits["dx"].astype(str)
    stager = TimeWarpRegressor(QuantileProgressionModel(covariates=["age"], bounds={"MMSE": (0, 30)}))
    corner = np.zeros((12, 14, 16))
    corner[:3, :4] = 1  # right and back, since the first axis runs leftwards
    images = [nibabel.Nifti1Image(0.1 + corner, np.diag([-2.0, 2, 2, 1]))] * 2
    return Bunch(
        X=X,
        y=onset["progress"],
        converted=onset["converted"],
        dx=dx,
        who=onset["progress"].groupby("subject").count().idxmax(),
        stager=stager.fit(X, **onset),
        adjusted=TimeWarpRegressor(QuantileProgressionModel(covariates=["age", ODD])).fit(X, **onset),
        mixture=DiseaseCourseMixture(2, covariates=["age"], n_init=1, tol=1e-2).fit(X[:400]),
        norms=NormativeModel(reference_label="CN").fit(X, dx),
        atlas=ProgressionAtlas(n_iter=0).fit(images, [-1, 1]),
    )


def test_every_display_is_swept():
    assert {kind.__name__ for kind in CALLS} == set(plotting.__all__)


@pytest.mark.parametrize("kind", CALLS)
def test_displays_draw_where_told_with_labels_as_typed(kind, s):
    arguments, options = CALLS[kind](s)
    figure = Figure((11, 7), layout="constrained")
    display = kind.from_estimator(*arguments, **options, ax=figure.add_subplot(), time_unit="$^y_$")
    assert display.figure_ is figure
    assert figure.axes == list(display.axes_)
    assert not plt.get_fignums()
    assert all(ax.has_data() and ax.get_xlabel().endswith(")") for ax in display.axes_)
    assert display.ax_.get_ylabel()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(page := io.StringIO(), format="svg")
    unnamed = kind in (AtlasDisplay, DecisionCurveDisplay, PosteriorDisplay, RiskCalibrationDisplay)
    named = f">{ODD} ≥ 6<" if kind is StageDisplay else f">{ODD}<"
    assert ("$^y_$" if unnamed else named) in page.getvalue()


@pytest.mark.parametrize("kind", [kind for kind in CALLS if kind is not AtlasDisplay])
def test_a_search_over_a_pipeline_gives_the_numbers_of_its_last_step(kind, s):
    (model, *data), options = CALLS[kind](s)
    plain = kind.from_estimator(model, *data, **options)
    pipeline = make_pipeline(FunctionTransformer(np.negative).fit(s.X), model)
    search = GridSearchCV(pipeline, {})
    search.best_estimator_ = pipeline
    piped = kind.from_estimator(search, *(-X for X in data[:1]), *data[1:], **options)
    for name in kind.__dataclass_fields__:
        ours, expected = (getattr(display, name) for display in (piped, plain))
        ours, expected = (x.forecast if name == "record" else x for x in (ours, expected))
        np.testing.assert_equal(*(x.to_numpy() if hasattr(x, "to_numpy") else x for x in (ours, expected)))


@pytest.mark.parametrize("kind", [IntervalCalibrationDisplay, QuantileFanDisplay, WormDisplay])
def test_an_outcome_stands_for_the_time_from_onset(kind, s):
    X, y = s.X[:150], s.y[:150]
    outcome = pd.DataFrame({"event": y.notna(), "duration": (-y).fillna(30 - X.index.to_frame()["time"])})
    first, second = (vars(kind.from_estimator(s.stager, X, target)) for target in (y, outcome))
    for name in kind.__dataclass_fields__:
        if name != "grades":
            pd.testing.assert_frame_equal(first[name], second[name])


def test_effects_are_drawn_beside_their_names(s):
    onset, rate = CovariateEffectsDisplay.from_estimator(s.adjusted, coverage=0.5).axes_
    names = [text.get_text() for text in onset.get_yticklabels()]
    summary = s.adjusted.summary(0.5).loc[names]
    assert set(names) == {"age", ODD}
    for ax, effect in (onset, "onset"), (rate, "rate"):
        assert_allclose(ax.lines[-1].get_xydata(), np.column_stack([summary[effect], onset.get_yticks()]))
        bars = np.array(ax.collections[0].get_segments())[..., 0]
        assert_allclose(bars, summary[[f"{effect}_lower", f"{effect}_upper"]])


def test_a_stagers_worm_is_of_the_curves_that_it_stages_with(s):
    X = s.X.groupby("subject").head(1)[:40]
    y = np.linspace(-5, 3, 40)
    X = X.assign(**{ODD: s.stager.curves(y, 0.8, {"age": X["age"]})[ODD].to_numpy()})
    assert_allclose(WormDisplay.from_estimator(s.stager, X, y).zscores[ODD], norm.ppf(0.8))


def test_the_fan_is_the_models_quantiles_over_the_data(s):
    display = QuantileFanDisplay.from_estimator(s.stager, s.X, s.y, markers=ODD, units={ODD: "ml"})
    x, median = display.ax_.lines[-1].get_data()
    assert_allclose(median, s.stager.curves(x, 0.5)[ODD][0.5])
    assert display.ax_.collections[-1].get_offsets().count(axis=0)[1] == (s.y + s.X[ODD]).count()
    assert display.ax_.get_ylabel() == f"{ODD} (ml)"


def test_abnormality_follows_the_normal_formula_in_either_direction():
    rng = np.random.default_rng(0)
    y = rng.uniform(0, 3, 6000)
    X = pd.DataFrame({"up": y + rng.normal(size=6000), "down": -50 * (y + rng.normal(size=6000))})
    shares = AbnormalityDisplay.from_estimator(QuantileProgressionModel().fit(X, y)).shares
    for name in X:
        assert_allclose(shares[name], norm.cdf(shares.index - y.min() - norm.ppf(0.95)), atol=0.08)


def test_against_the_reference_a_marker_that_moved_earlier_starts_higher_and_has_a_band():
    rng = np.random.default_rng(0)
    y, age = np.append(rng.uniform(0, 3, 1500), np.full(1500, np.nan)), rng.normal(70, 5, 3000)
    age[1500:] -= 10  # the controls are younger
    moved = np.nan_to_num(np.column_stack([2 + y / 3, y]))
    X = pd.DataFrame((moved + rng.normal(size=moved.shape)) * [1, -50], columns=["early", "late"])
    X = X.assign(early=X["early"] + age / 5, age=age)
    curves = QuantileProgressionModel(covariates=["age"]).fit(X, y)
    shown = AbnormalityDisplay.from_estimator(curves, X, y, reference=np.isnan(y), n_resamples=30)
    at = shown.shares.index.to_numpy()
    truth = norm.cdf(np.column_stack([2 + at / 3, at]) - norm.ppf(0.95))
    shares, lower, upper = (each[["early", "late"]] for each in (shown.shares, shown.lower, shown.upper))
    assert_allclose(shares, truth, atol=0.07)
    assert ((lower <= truth) & (truth <= upper)).mean(axis=None) > 0.6
    assert (upper - lower).max(axis=None) < 0.2
    assert len(shown.ax_.collections) == 2


def test_a_stager_compares_with_the_beginning_of_its_course(s):
    limit = s.stager.curves(-100, 0.05)[ODD].iloc[0, 0]
    for progress, share in AbnormalityDisplay.from_estimator(s.stager).shares[ODD].iloc[::20].items():
        assert s.stager.curves(progress, share)[ODD].iloc[0, 0] == pytest.approx(limit)


def test_the_forecast_uses_the_first_visits_in_any_row_order(s):
    own = s.X.loc[[s.who]]
    display = ForecastDisplay.from_estimator(s.stager, own[::-1], n_visits=2, horizon=3, markers="MMSE")
    assert_allclose(display.forecast.index[-1], own.index[1][1] + 3)
    assert_allclose(
        display.forecast["MMSE"][0.95].iloc[-1], s.stager.forecast(own[:2], [3], 0.95)["MMSE"].iloc[0, 0]
    )


def test_dates_in_key_columns_give_the_same_forecast(s):
    own = s.X.loc[[s.who]].reset_index()
    dated = own.assign(time=pd.Timestamp("2010") + pd.to_timedelta(365.25 * own["time"], "D"))
    forecasts = [
        ForecastDisplay.from_estimator(s.stager, X, subject=s.who, markers=ODD).forecast for X in (own, dated)
    ]
    assert_allclose(*forecasts, rtol=1e-5)


def test_the_posterior_is_centred_on_the_stagers_answer(s):
    ax = PosteriorDisplay.from_estimator(s.stager, s.X, subject=s.who).ax_
    assert_allclose(ax.lines[0].get_xydata()[0], s.stager.transform(s.X.loc[[s.who]]).iloc[-1], atol=0.05)


def test_the_posteriors_regions_are_those_of_a_normal():
    rates, starts = np.linspace(0.1, 2, 60), np.linspace(-9, 3, 120)
    weights = pd.DataFrame(np.outer(norm.pdf(rates, 1, 0.2), norm.pdf(starts, -3, 1)), rates, starts)
    regions = PosteriorDisplay(weights / weights.sum().sum()).plot().ax_.collections
    for region, share in zip(regions, [0.5, 0.9], strict=True):
        assert_allclose(
            region.get_paths()[0].vertices[:, 0].max() + 3, np.sqrt(-2 * np.log(1 - share)), rtol=0.02
        )


def test_a_fixed_rate_gives_a_density_of_progress():
    starts = np.linspace(-8, 2, 101)
    display = PosteriorDisplay(pd.DataFrame([0.1 * norm.pdf(starts, -3)], [1.0], starts), 2).plot()
    x, density = display.ax_.lines[0].get_data()
    assert_allclose(density, norm.pdf(x, -1))


@pytest.mark.parametrize("level", ["inferred", "published", "population"])
def test_residuals_end_on_the_line_of_healthy_ageing(level, cohort, s):
    X = cohort.visits[["age", "sex", "education", *cohort.volumes]]
    null = NullModelResidualTransformer(covariates=["education"], by="sex", level=level).fit(X[s.dx == "CN"])
    display = AgeingDisplay.from_estimator(
        null, X, subject=s.who, markers=["hippocampus", "caudate"], reference=X[:50]
    )
    for name, expected in display.expected.items():
        assert_allclose(display.visits[name] - expected, null.transform(X.loc[[s.who]])[name])
        line, expected = display.healthy[name][0.5], expected.dropna()
        assert_allclose(np.interp(expected.index, line.index, line), expected)


def test_centiles_are_those_of_the_subjects_sex_and_site(cohort, s):
    X = cohort.visits[["age", "sex", "site", "hippocampus"]]
    norms, own = NormativeModel(by="sex", site="site").fit(X[s.dx == "CN"]), X.loc[[s.who]]
    display = AgeingDisplay.from_estimator(norms, own)
    assert_allclose(norms.centiles(own.assign(hippocampus=display.expected.to_numpy())), 50)
    assert_allclose(
        display.healthy.iloc[:1][[("hippocampus", 0.5)]],
        norms.quantile(display.healthy.index[0], 0.5, own.iloc[0][["sex", "site"]]),
    )


def test_visits_without_a_group_are_shown_too():
    display = ProgressByGroupDisplay.from_predictions([1, -2, 0, 3], pd.Categorical(["AD", "CN", None, "AD"]))
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == [
        "CN\nn = 1",
        "(missing)\nn = 1",
        "AD\nn = 2",
    ]


def test_coverage_equals_a_count_by_hand(s):
    X, y = s.X[:300], s.y[:300]
    coverage = IntervalCalibrationDisplay.from_estimator(s.stager, X, y, markers=ODD).coverage.loc[0.8]
    ends = s.stager.predict_interval(X, 0.8, onset_seen=True)
    assert_allclose(coverage["Time from onset"], y.between(ends["lower"], ends["upper"]).sum() / y.count())
    last = (
        X.groupby("subject").tail(1).drop(X.groupby("subject").head(1).index, errors="ignore")[ODD].dropna()
    )
    ends = s.stager.forecast(X.drop(last.index), last.index, [0.1, 0.9])[ODD]
    assert_allclose(coverage[ODD], last.between(ends[0.1], ends[0.9]).mean())


def test_true_risks_lie_on_the_diagonal_despite_drop_out():
    rng = np.random.default_rng(0)
    hazard = rng.uniform(0.01, 0.6, 20_000)
    onset, leaves = rng.exponential(1 / hazard), rng.exponential(3, 20_000)
    arguments = 1 - np.exp(-3 * hazard), np.minimum(onset, leaves), onset < leaves
    bins = RiskCalibrationDisplay.from_predictions(*arguments, horizon=3).bins.query("n > 1000")
    assert len(bins) >= 3
    assert_allclose(bins["observed"], bins["predicted"], atol=0.03)


@pytest.mark.parametrize("stretch", [1, 2])
def test_the_slope_tells_risks_that_are_too_extreme_despite_deaths(stretch):
    rng = np.random.default_rng(0)
    odds, (ends, leaves) = rng.normal(-1, 1, 20_000), rng.uniform(0, [[3], [8]], (2, 20_000))
    case, risk = rng.random(20_000) < expit(odds), expit(stretch * odds)
    event = np.where(case, 1, 2 * rng.integers(2, size=20_000))
    ends[event == 0] = np.inf
    display = RiskCalibrationDisplay.from_predictions(
        risk, np.minimum(ends, leaves), event * (ends < leaves), horizon=3, n_bins=1
    )
    assert display.slope == pytest.approx(1 / stretch, abs=0.05)
    assert display.brier == pytest.approx(np.mean((risk - case) ** 2), abs=0.003)
    assert display.bins["observed"].item() == pytest.approx(case.mean(), abs=0.01)
    assert f"Slope {display.slope:.2f}, Brier score {display.brier:.3f}" in display.ax_.get_title()


@pytest.mark.parametrize(
    ("names", "shown"), [([ODD, "Cox"], [ODD, "Cox"]), ([None] * 2, ["Model 1", "Model 2"])]
)
def test_models_on_one_panel_keep_their_own_colour_and_score(names, shown):
    ax = Figure().add_subplot()
    time = [1] * 10 + [4] * 90
    for name, risk in zip(names, [0.9, 0.1], strict=True):
        RiskCalibrationDisplay.from_predictions([risk] * 100, time, [1] * 100, horizon=3, name=name, ax=ax)
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [
        f"{shown[0]}, n = 100\nBrier score 0.730",  # 0.1 * 0.1**2 + 0.9 * 0.9**2
        f"{shown[1]}, n = 100\nBrier score 0.090",
    ]
    assert len({line.get_color() for line in legend.get_lines()}) == 2
    assert ax.get_title() == "Risk of onset within 3 units of time"
    assert ax.get_xlim()[1] > 90
    RiskCalibrationDisplay.from_predictions([0.1] * 100, time, [1] * 100, horizon=2, ax=ax)
    assert "several horizons" in ax.get_title()
    ax.figure.savefig(io.BytesIO())


def test_enrichment_is_drawn_with_equal_variances_if_asked(s):
    arguments = (s.stager, s.X[:150], ODD, 2)
    drawn = EnrichmentDisplay.from_estimator(*arguments, shares=[1], equal_var=True).plans
    assert drawn.equals(enrichment(*arguments, shares=[1], equal_var=True))
    assert not drawn.equals(enrichment(*arguments, shares=[1]))


def test_a_table_of_enrichment_with_intervals_is_drawn_at_its_estimates():
    plans = pd.DataFrame({"screen": [500, 560], "treat": [500, 280]}, [1.0, 0.5])
    wider = plans.assign(screen_lower=300, screen_upper=np.inf, treat_lower=150, treat_upper=np.inf)
    (line,) = EnrichmentDisplay(wider, "MMSE").plot().ax_.lines
    assert line.get_xydata().tolist() == plans.to_numpy().tolist()


def test_without_drop_out_the_interval_is_wilsons():
    display = RiskCalibrationDisplay.from_predictions([0.2] * 10, [1] * 3 + [4] * 7, [1] * 10, horizon=3)
    assert_allclose(display.bins[["lower", "upper"]].iloc[0], binomtest(3, 10).proportion_ci(method="wilson"))
    assert np.isnan(display.slope)


def test_risk_is_checked_once_per_subject_from_diagnoses(s):
    keys = pd.MultiIndex.from_product([range(4), [0, 2, 6]])
    converted = [0, 1, 1, 0, 0, 1, 0, 0, 0, 1, 1, 1]  # onset at 1, at 4, never, and before entry
    display = RiskCalibrationDisplay.from_estimator(
        s.stager, s.X[:12].set_axis(keys), converted, horizon=3, n_bins=1
    )
    assert_allclose(display.bins[["observed", "n"]], [[1 / 3, 3]])
    ends = {"event": [1, 1, 0, 1], "duration": [1, 4, 6, -1]}
    outcome = pd.DataFrame(ends).loc[keys.get_level_values(0)].set_axis(keys)
    outcome["duration"] -= keys.get_level_values(1)
    for given in {"y": outcome}, {"converted": converted}:
        again = RiskCalibrationDisplay.from_estimator(
            s.stager, s.X[:12].set_axis(keys), **given, horizon=3, n_bins=1
        )
        assert_allclose(again.bins, display.bins)


def test_a_right_model_has_a_flat_worm_also_at_a_ceiling():
    rng = np.random.default_rng(0)
    y = rng.uniform(-1, 1, 3000)
    X = pd.DataFrame({"score": np.minimum(rng.normal(-y), 0.3)})
    display = WormDisplay.from_estimator(
        QuantileProgressionModel(bounds={"score": (None, 0.3)}).fit(X, y), X, y
    )
    expected, deviation = np.asarray(display.ax_.collections[-1].get_offsets()).T
    assert np.abs(deviation[np.abs(expected) < 2]).max() < 0.12


def test_a_shift_raises_the_worm():
    z = norm.ppf((np.arange(500) + 0.5) / 500) + 0.5
    assert_allclose(
        np.median(np.asarray(WormDisplay.from_predictions(z).ax_.collections[-1].get_offsets())[:, 1]), 0.5
    )


def test_atlas_slices_have_right_on_the_right_in_millimetres(s):
    display = AtlasDisplay.from_estimator(s.atlas, 0)
    up, across = np.nonzero(display.slices[0] > 0.6)
    assert (set(up), set(across)) == ({0, 1, 2, 3}, {9, 10, 11})
    assert display.extent == (-23, 1, -1, 27)
    assert AtlasDisplay.from_estimator(s.atlas, 0, plane="sagittal", position=-2).slices.max() > 1
    assert AtlasDisplay.from_estimator(s.atlas, 0, plane="sagittal", position=-20).slices.max() < 0.2


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda s: ForecastDisplay.from_estimator(s.stager, s.X), "Name one with `subject`"),
        (lambda s: ForecastDisplay.from_estimator(s.stager, s.X, subject="7"), "no subject '7'.*mean 7"),
        (lambda s: ForecastDisplay.from_estimator(s.stager, s.X, subject=7, n_visits=0), "n_visits"),
        (lambda s: QuantileFanDisplay.from_estimator(s.stager, markers="tau"), "'tau'.*Choose from"),
        (lambda s: QuantileFanDisplay.from_estimator(s.stager, s.X), "both X and `y`"),
        (lambda s: QuantileFanDisplay.from_estimator(s.stager, ax=Figure().subplots(2)), "3 panels"),
        (lambda s: MarkerRankingDisplay.from_estimator(make_pipeline(s.norms)), "got a NormativeModel.*cut"),
        (
            lambda s: MarkerRankingDisplay.from_estimator(s.norms),
            r"TimeWarpRegressor; got a NormativeModel\.$",
        ),
        (lambda s: QuantileFanDisplay.from_estimator(s.mixture, s.X), "got a DiseaseCourseMixture.*`curves`"),
        (lambda s: CovariateEffectsDisplay(pd.DataFrame({"onset": [1]})), "lacks the columns"),
        (lambda s: RiskCalibrationDisplay.from_estimator(s.stager, s.X, s.y, horizon=3), "`converted` is"),
        (
            lambda s: RiskCalibrationDisplay.from_predictions([0.1], [-1], [1], horizon=3),
            "`time`.* -1.*after an event",
        ),
        (lambda s: RiskCalibrationDisplay.from_predictions([10], [1], [1], horizon=3), "`risk` must.* 10"),
        (lambda s: RiskCalibrationDisplay.from_predictions([0.1], [1], [0.5], horizon=3), "`onset` must"),
        (lambda s: MarkerRankingDisplay.from_estimator(s.stager, event_name={1: "death"}), "one name"),
        (lambda s: WormDisplay.from_estimator(s.stager, s.X), "need `y`"),
        (lambda s: AtlasDisplay.from_estimator(s.atlas, 0, position=99), "from -1 to 31 mm"),
        (lambda s: RiskCalibrationDisplay.from_predictions([0.1], [1], [0], horizon=3), "show is 1"),
    ],
)
def test_bad_input_is_named(draw, message, s):
    with pytest.raises(ValueError, match=message):
        draw(s)


def test_the_page_has_the_stagers_answers(s):
    own = s.X.loc[[s.who]]
    page = PatientDisplay.from_estimator(s.stager, own[::-1], horizon=50)
    assert page.risk.index[-1] == int(s.stager.longest_horizon_)
    assert_allclose(page.risk.iloc[-1], s.stager.risk(own, page.risk.index[-1]).iloc[-1])
    progress = s.stager.transform(own)["progress"].to_numpy()
    (stage,) = (ax for ax in page.axes_ if ax.get_title("left").startswith("Stage"))
    assert_allclose(stage.lines[-1].get_ydata(), progress)
    assert stage.get_title("left").startswith(f"Stage: {progress[-1]:.1f} ")
    assert page.stage[0.05].le(progress).all()
    assert page.stage[0.95].ge(progress).all()
    first = s.stager.posterior(own).iloc[0].groupby("start").sum()
    # The median and each end of the band lie in the cell of the warp that holds its quantile.
    cells = [np.abs(first.index - end).argmin() for end in page.stage.iloc[0][[0.05, 0.5, 0.95]]]
    assert cells == np.searchsorted(first.cumsum(), [0.05, 0.5, 0.95]).tolist()
    bars = page.axes_[-1]
    drawn = {
        name.get_text(): bar.get_width()
        for name, bar in zip(bars.get_yticklabels(), bars.patches, strict=True)
    }
    assert drawn == s.stager.explain(own).iloc[-1].to_dict()
    assert "Warning" not in page.figure_.get_suptitle()


def test_the_page_has_one_time_axis_and_a_round_horizon(s):
    own = s.X.loc[[s.who]]
    page = PatientDisplay.from_estimator(s.stager, own, time_unit="years")
    over_time = page.axes_[:-1]
    assert len({(ax.get_xlabel(), ax.get_xlim()) for ax in over_time}) == 1
    risk = over_time[-1]
    horizon = int(re.search(r"within (\d+) years$", risk.get_title("left"))[1])
    last_visit = own.index[-1][1]
    assert_allclose(risk.lines[0].get_xdata()[[0, -1]], [last_visit, last_visit + horizon])


def test_a_median_of_whole_points_is_drawn_before_it_is_rounded(s):
    own = s.X.loc[[s.who]][:3]
    drawn = ForecastDisplay.from_estimator(s.stager, own, markers="MMSE", horizon=5).ax_.lines[-1].get_ydata()
    rounded = s.stager.forecast(own, np.linspace(0, 5, len(drawn)), 0.5)["MMSE", 0.5]
    assert rounded.nunique() > 1
    assert_allclose(drawn.round(), rounded)
    assert np.abs(np.diff(drawn)).max() < 0.5


@pytest.fixture(scope="module")
def graded(cohort):
    visits = cohort.visits.loc[:99].dropna(subset=["MMSE", "ADAS13"])
    X = visits[["dx"]].assign(forgets=visits["MMSE"] < 25, level=visits["ADAS13"].clip(upper=55) // 14 + 1)
    X = X.rename(columns={"forgets": ODD})
    onset = label_onset(visits)
    stager = TimeWarpRegressor().fit(X, onset)
    return Bunch(X=X, onset=onset, stager=stager, own=X[X["dx"] == "MCI"][:1])


def test_a_yes_no_marker_is_drawn_as_its_probability(graded):
    ax = ForecastDisplay.from_estimator(graded.stager, graded.own, markers=[ODD], horizon=3).ax_
    time, chance = ax.lines[-1].get_data()
    assert_allclose(chance, graded.stager.forecast_mean(graded.own, time)[ODD])
    assert not ax.collections
    assert (ax.get_ylabel(), ax.yaxis.label.get_parse_math()) == (f"Probability of {ODD}", False)

    fan = QuantileFanDisplay.from_estimator(graded.stager, markers=[ODD])
    progress = graded.onset["progress"].dropna()
    expected = np.interp(progress, *fan.ax_.lines[-1].get_data())
    standard_error = 0.5 / np.sqrt(progress.index.unique("subject").size)
    assert expected.mean() == pytest.approx(graded.X.loc[progress.index, ODD].mean(), abs=2 * standard_error)


@pytest.mark.parametrize("marker", ["dx", "level"])
def test_grades_are_ribbons_as_thick_as_they_are_likely(marker, graded):
    ax = ForecastDisplay.from_estimator(graded.stager, graded.own, markers=marker, horizon=3).ax_
    corners = [ribbon.get_paths()[0].vertices for ribbon in ax.collections]
    thickness = [np.ptp(points[points[:, 0] == 3, 1]) for points in corners]
    mean = graded.stager.forecast_mean(graded.own, [3])[marker].item()
    assert np.average(ax.get_yticks(), weights=thickness) == pytest.approx(mean, abs=0.01)


NAME_THE_EVENT = [
    AbnormalityDisplay,
    AtlasDisplay,
    CovariateEffectsDisplay,
    DecisionCurveDisplay,
    IntervalCalibrationDisplay,
    PatientDisplay,
    QuantileFanDisplay,
    RiskCalibrationDisplay,
]


@pytest.mark.parametrize("kind", NAME_THE_EVENT)
def test_the_event_has_the_name_that_it_is_given(kind, s):
    arguments, options = CALLS[kind](s)
    display = kind.from_estimator(*arguments, **options, ax=Figure().gca(), event_name="$e$")
    texts = display.figure_.findobj(Text)
    assert not any("onset" in text.get_text().lower() for text in texts)
    assert {text.get_parse_math() for text in texts if "$e$" in text.get_text()} == {False}


def test_a_band_that_would_fill_the_panel_is_named_and_left_out():
    shares = pd.DataFrame({"sure": [0.2, 0.8], "unsure": [0.3, 0.7]})
    lower = shares - [0.1, 0.3]
    upper = shares + np.array([0.1, 0.3])
    ax = AbnormalityDisplay(shares, ["sure", "unsure"], lower, upper).plot().ax_
    assert len(ax.collections) == 1
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {"sure", "unsure (very unsure)"}


def test_the_page_warns_of_an_odd_visit_and_of_an_empty_record(s):
    own = s.X.dropna().loc[[s.who]]
    odd = own.copy()
    odd.iloc[2, 1:] *= [0.2, 1.4, 0.6]
    assert (
        "not suit this patient at visit 3"
        in PatientDisplay.from_estimator(s.stager, odd).figure_.get_suptitle()
    )
    empty = PatientDisplay.from_estimator(s.stager, own[["age"]].reindex(columns=own.columns))
    assert "only the cohort's" in empty.figure_.get_suptitle()
    assert empty.parts.empty


def test_a_mixtures_page_has_its_stage_and_no_risk(s):
    mixture = DiseaseCourseMixture(covariates=["age"]).fit(s.X[:500])
    page = PatientDisplay.from_estimator(mixture, s.X, subject=s.who, markers=["MMSE", ODD])
    assert page.risk is None
    assert len(page.axes_) == 4
    # A mean lies within one standard deviation of the median; a normal's 90% band spans 3.29 of them.
    spread = (page.stage.iloc[:, -1] - page.stage.iloc[:, 0]).to_numpy() / 3.29
    mean = mixture.transform(s.X.loc[[s.who]])["progress"].to_numpy()
    assert (np.abs(mean - page.stage[0.5].to_numpy()) < spread).all()


def test_the_arrow_of_time_saved_joins_the_two_paths(s):
    trial = make_cohort(600, max_visits=4, slowing={"none": 0, "drug": 0.6}, random_state=1).visits
    X = trial.rename(columns={"hippocampus": ODD})[s.X.columns]
    display = TreatmentEffectDisplay.from_estimator(s.stager, X, trial["arm"], "MMSE", "none", duration=3)
    (arrow,), (control, treated) = display.ax_.texts, display.ax_.lines[1:]
    assert arrow.xy[0] == 3
    for (time, change), line in (arrow.xyann, control), (arrow.xy, treated):
        assert_allclose(np.interp(time, *line.get_data()), change, rtol=1e-3)


def test_an_unfitted_model():
    with pytest.raises(NotFittedError):
        MarkerRankingDisplay.from_estimator(QuantileProgressionModel())


def test_without_matplotlib_the_error_names_the_extra(s, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        MarkerRankingDisplay.from_estimator(s.stager)


def test_stages_are_stacked_for_a_person_or_as_a_groups_mean(s):
    X, options = s.X.loc[:5], {"horizon": 4, "edges": [18, 24]}
    expected = s.stager.forecast_proba(X, [4], "MMSE", [18, 24])
    group, one = (StageDisplay.from_estimator(s.stager, X, "MMSE", subject=k, **options) for k in (None, 3))
    assert_allclose(group.chances.loc[4], expected.mean())
    assert_allclose(one.chances.loc[4], expected.loc[3].iloc[0])
    names = [text.get_text() for text in one.ax_.get_legend().get_texts()]
    assert names == ["MMSE ≥ 24", "18 ≤ MMSE < 24", "MMSE < 18"]
    with pytest.raises(ValueError, match=r"`events` names \[2\]"):
        StageDisplay.from_estimator(s.stager, X, "MMSE", events={2: "dead"}, **options)


def test_the_time_in_each_stage_is_the_area_of_its_band():
    time = np.linspace(0, 3, 301)
    chances = pd.DataFrame({"well": np.exp(-time), "dead": 1 - np.exp(-time)}, time)
    display = StageDisplay.from_predictions(chances, events=["dead"])
    assert_allclose(display.time_spent, [1 - np.exp(-3), 2 + np.exp(-3)], atol=1e-4)
    with pytest.raises(ValueError, match="add up to 1"):
        StageDisplay.from_predictions(chances[["well"]])
