"""Hard input gives a right, finite answer, or a clear error of ours where the data call for that one.

``HYPOTHESIS_PROFILE=long`` runs 10,000 cases. The readers have a sweep of their own.
"""

import dis
import re
import warnings
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cache, cached_property, partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from skadprog import (
    AgeCorrection,
    BoostedForecaster,
    DiseaseCourseMixture,
    NormativeModel,
    NullModelResidualTransformer,
    QuantileProgressionModel,
    SubjectKFold,
    SubjectShuffleSplit,
    TimeWarpRegressor,
    cohort,
    metrics,
)
from skadprog.progression import ProgressClassifier, join_onsets, naive_forecast
from skadprog.progression._positions import positions

# Subtypes are fitted here to small cohorts that have none.
pytestmark = pytest.mark.filterwarnings("ignore:These subtypes are not distinct")

SHAPES = {
    "plain": lambda m, rng: m,
    "ties": lambda m, rng: m.round(),
    "binary": lambda m, rng: 1.0 * (m > 0),
    "floor": lambda m, rng: np.maximum(m - 1, 0),
    "skewed": lambda m, rng: np.exp(4 * m),
    "constant": lambda m, rng: np.full(len(m), 0.1),
    "near-constant": lambda m, rng: 1 + m * 10.0 ** rng.integers(-16, -8),
    "one differs": lambda m, rng: 1.0 * (np.arange(len(m)) == rng.integers(len(m))),
    "outlier": lambda m, rng: np.where(np.arange(len(m)) == rng.integers(len(m)), rng.choice([-1e9, 1e9]), m),
    "one value": lambda m, rng: np.where(np.arange(len(m)) == rng.integers(len(m)), m, np.nan),
    "empty": lambda m, rng: m * np.nan,
    "noise-free": None,
    "duplicate": None,
}
TEXT = {
    "float64": "category",
    "float32": object,
    "Float64": "string",
    "object": object,
}  # by dtype of numbers
if find_spec("pyarrow"):
    TEXT["double[pyarrow]"] = "large_string[pyarrow]"
IDS = {
    "integer": lambda codes: codes,
    "huge": lambda codes: 2**62 - codes,
    "nullable": lambda codes: pd.array(codes, "Int64"),
    "text": lambda codes: [f"pé {code}" for code in codes],
    "mixed": lambda codes: pd.array([code if code % 2 else str(code) for code in codes.tolist()], object),
    "categorical": lambda codes: pd.Categorical(codes, range(99, -1, -1)),
}
AGES = {
    "plain": lambda entry, time: entry + time,
    "fixed": lambda entry, time: entry,
    "same": lambda entry, time: 70.1 + 0 * time,
    "same at entry": lambda entry, time: 70 + time,
    "near-constant": lambda entry, time: 70 + entry * 1e-11,
    "tiny": lambda entry, time: (entry + time) * 1e-9,
    "huge": lambda entry, time: (entry + time) * 1e9,
    "outlier": lambda entry, time: np.append(1e9, (entry + time)[1:]),
}
START = pd.Timestamp("2001-03-24 12:00")
CLOCKS = {
    "years": lambda years: years,
    "float32": lambda years: years.astype("float32"),
    "calendar": lambda years: 2000 + years,
    "nullable": lambda years: pd.array(years, "Float64"),
    "durations": lambda years: pd.to_timedelta(years * 365.25, "D"),
    "dates": lambda years: START + pd.to_timedelta(years * 365.25, "D"),
    "zoned": lambda years: CLOCKS["dates"](years).tz_localize("UTC").tz_convert("Europe/Oslo"),
}
if find_spec("pyarrow"):
    CLOCKS["arrow"] = lambda years: CLOCKS["dates"](years).astype("timestamp[ns][pyarrow]")
UNITS = {"days": 365.25, "seconds": 2.0**25, "aeons": 2.0**-30}
CLOCKS |= dict.fromkeys(UNITS, CLOCKS["years"])


@dataclass(frozen=True)
class Case:
    """A recipe for a small cohort. `plain` has floats and integer ids; `dressed` has the same data."""

    seed: int = 0
    n_subjects: int = 30
    max_visits: int = 4
    markers: tuple = (("plain", 0), ("plain", 0))  # shape, and power of ten
    gaps: float = 0.0
    known: float = 0.7
    far: float = 0.0  # added to one subject's progress
    spacing: str = "uneven"
    age: str = "plain"
    group: str = "even"
    bounded: bool = False
    dtype: str = "float64"
    whole: bool = False  # integer dtypes where the values allow
    ids: str = "integer"
    clock: str = "years"
    key_columns: bool = False
    outcome: bool = False  # the stagers' `y` says how and when follow-up ended

    @cached_property
    def plain(self):
        rng, n = np.random.default_rng(self.seed), self.n_subjects
        subject = np.repeat(np.arange(n), rng.integers(1, self.max_visits + 1, n))
        steps = {"uneven": [0.5, 0.75, 1, 2], "even": [1.0], "wild": [2**-9, 1, 16]}[self.spacing]
        time = pd.Series(rng.choice(steps, len(subject))).groupby(subject).cumsum()
        time = (time - time.groupby(subject).transform("first")).to_numpy()
        progress = time + rng.uniform(-6, 2, n)[subject].round(0 if self.spacing == "even" else 3)
        entry = rng.uniform(60, 85, n)[subject]
        table = pd.DataFrame({"age": AGES[self.age](entry, time)})
        for k, (shape, power) in enumerate(self.markers):
            m = np.tanh(progress / 5) * 3 + rng.normal(size=n)[subject] + rng.normal(0, 0.4, len(subject))
            m = {"noise-free": progress, "duplicate": table.iloc[:, -1]}.get(shape, m)
            table[f"m{k}"] = (SHAPES[shape] or SHAPES["plain"])(m, rng) * 10.0**power
        if self.dtype == "float32":
            table = table.astype("float32").astype(float)
        table = table.mask(rng.random(table.shape) < self.gaps * np.append(0.2, np.ones(len(self.markers))))
        groups = {"even": subject % 2, "rare": 1 * (subject == 0), "one": 0 * subject}[self.group]
        table["group"] = np.array(["a", "b"])[groups]
        table["dx"] = np.array(["CN", "MCI", "AD"])[np.digitize(progress, [-3, 0])]
        table["dx"] = table["dx"].mask(rng.random(len(table)) < self.gaps / 2)
        seen = (rng.random(n) < self.known)[subject]
        table["progress"] = np.where(seen, progress + self.far * (subject == 0), np.nan) * self.year
        table["converted"] = 1.0 * (progress >= 0)
        table.index = pd.MultiIndex.from_arrays([subject, time * self.year], names=["subject", "time"])
        return table.sample(frac=1, random_state=0)

    @cached_property
    def dressed(self):
        table, numbers = self.plain, self.plain.select_dtypes("number").columns
        if self.dtype in TEXT:
            table = table.astype(dict.fromkeys(table, TEXT[self.dtype]) | dict.fromkeys(numbers, self.dtype))
        else:
            columns = {name: column.to_numpy(copy=True) for name, column in table.items()}
            for column in columns.values():
                column.setflags(write=False)
            table = pd.DataFrame(columns, copy=False)
        if self.whole:
            integers = {"Float64": "Int64", "double[pyarrow]": "int64[pyarrow]"}.get(self.dtype, "int64")
            whole = (self.plain[numbers] % 1 == 0) & (self.plain[numbers].abs() < 2**53)
            table = table.astype(dict.fromkeys(numbers[whole.all()], integers))
        subject, time = (self.plain.index.get_level_values(level).to_numpy() for level in (0, 1))
        keys = [IDS[self.ids](subject), CLOCKS[self.clock](time)]
        table = table.set_axis(pd.MultiIndex.from_arrays(keys, names=["subject", "time"]))
        return table.reset_index() if self.key_columns else table

    @property
    def y(self):
        """Follow-up without an onset ends at the last visit or later, for some in a competing event."""
        if not self.outcome:
            return self.dressed["progress"]
        keys, progress = self.plain.index.to_frame(), self.plain["progress"]
        left = keys["time"].groupby(level="subject").transform("max") - keys["time"]
        event = np.where(progress.notna(), 1, 2 * (keys["subject"] % 4 == 1))
        duration = (-progress).fillna(left + self.year * (keys["subject"] % 3))
        return pd.DataFrame({"event": event, "duration": duration.to_numpy()}, self.dressed.index)

    @property
    def year(self):
        return UNITS.get(self.clock, 1.0)

    @property
    def names(self):
        return [f"m{k}" for k in range(len(self.markers))]

    @property
    def bounds(self):
        low, high = self.plain["m0"].min(), self.plain["m0"].max()
        return {"m0": (low, high if high > low else None)} if self.bounded else None

    def tables(self, *others):
        """The markers and these columns: dressed, and plain."""
        columns = [*self.names, *others]
        return self.dressed[["subject", "time"] * self.key_columns + columns], self.plain[columns]

    def strangers(self, *others):
        """New visits that are unlike any in `fit`: every number is 1e9, -1e9, 0 or 1e-9."""
        table = self.tables(*others)[1].copy()
        numbers = [name for name in table if name != "group" and not (self.bounded and name == "m0")]
        table[numbers] = np.random.default_rng(0).choice([1e9, -1e9, 0, 1e-9], table[numbers].shape)
        return table


def one_of(options):
    return st.sampled_from(list(options))


cases = st.builds(
    Case,
    seed=st.integers(0, 2**16),
    n_subjects=one_of([16, 1, 2, 3, 4, 6, 9, 13, 24, 36, 60]),
    max_visits=one_of([3, 1, 2, 5]),
    markers=st.lists(st.tuples(one_of(SHAPES), one_of([0, -9, -3, 9])), min_size=1, max_size=3).map(tuple),
    gaps=one_of([0.0, 0.1, 0.6]),
    known=one_of([0.7, 1.0, 0.2]),
    far=one_of([0.0, 0.0, -1000.0, 2.0**20]),
    spacing=one_of(["uneven", "even", "wild"]),
    age=one_of(AGES),
    group=one_of(["even", "rare", "one"]),
    bounded=st.booleans(),
    dtype=one_of([*TEXT, "read-only"]),
    whole=st.booleans(),
    ids=one_of(IDS),
    clock=one_of(CLOCKS),
    key_columns=st.booleans(),
    outcome=st.booleans(),
)


def share(thousands):
    """The long profile runs this many thousand cases of a test."""
    return settings(max_examples=max(round(thousands * settings().max_examples), 20))


def raised_by_us(error):
    """By a `raise` in the package, and not by a compiled function that it called."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    operation = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    return last.tb_frame.f_globals["__name__"].startswith("skadprog.") and operation == "RAISE_VARARGS"


@contextmanager
def refusable(case, expected):
    """Let an error of ours pass if its message is among those `expected`. Yields the warnings.

    `expected` maps the start of a message to whether the data give a reason for it.
    """
    with warnings.catch_warnings(record=True) as caught:
        if case != Case():
            warnings.filterwarnings("always", "The (curves|norms) of|REML did not", ConvergenceWarning)
            warnings.filterwarnings("always", "The reference rows.* will be NaN")
        try:
            yield caught
        except ValueError as error:
            reasons = [text for text, due in expected.items() if due and re.search(text, str(error))]
            if not (reasons and raised_by_us(error)):
                raise
            event(f"refused: {reasons[0]}")


OTHER_UNIT = "Give it in the unit of `fit`"
OTHER_CLOCK = "the unit of `fit`; dates count as years"


def with_strangers(case):
    """Only for `Case.strangers`: by chance, all values of a column may be too large or too small."""
    return refusable(case, {OTHER_UNIT: True, OTHER_CLOCK: True})


def followed(table):
    """Per column, the number of subjects with two values."""
    return (table.notna().groupby("subject").sum() > 1).sum()


def flat(table):
    """Whether no column varies by more than rounding."""
    return not (table.max() - table.min() > 1e-11 * table.abs().max()).any()


def age_refusals(case):
    ages = case.plain["age"].groupby("subject").count()
    return {"'age' is given for one visit of each subject": ages.max() == 1 and case.max_visits > 1}


def reference_refusals(case, role, label):
    table = case.plain
    healthy = table if label is None else table[table["dx"].isin(np.ravel(label))]
    usable = healthy.dropna(subset="age").dropna(subset=case.names, how="all")
    strata = (
        [usable[usable["group"] == group] for group in set(healthy["group"])] if "by" in role else [usable]
    )
    return age_refusals(case) | {
        "There are no reference rows": healthy.empty,
        "Too few reference rows": any(len(rows) < 4 for rows in strata),
        "which `fit` did not see": set(healthy["group"]) != {"a", *table["group"]},
        "Change scores need": any(
            (followed(rows[case.names]) < 10).all()
            or flat(rows[case.names].loc[:, followed(rows[case.names]) >= 10])
            for rows in strata
        ),
    }


def progress_refusals(case, names=()):
    known = case.plain.dropna(subset="progress")
    ages = case.plain["age"].groupby("subject").transform("count")[case.plain["progress"].notna()]
    wrong = known["converted"] != (known["progress"] >= 0)
    return (age_refusals(case) if names else {}) | {
        "There is no known progress": known.empty,
        "has one value": known["progress"].nunique() == 1,
        "has the covariates": bool(names) and (known["age"].isna().all() or not ages.any()),
        "None of the markers": flat(known[case.names]),
        "No row has both a marker and a known progress": known[case.names].isna().all(axis=None),
        "`converted` contradicts": wrong.mean() > 0.5,
    }


def finite(result, where=True):
    values = np.asarray(result, dtype=float)
    assert np.isfinite(values[np.broadcast_to(where, values.shape)]).all(), result


def agree(method, tables, where=True):
    """The answer is finite, and containers and dtypes play no part in it."""
    dressed, plain = (np.asarray(method(table), dtype=float) for table in tables)
    finite(plain, where)
    assert_allclose(dressed, plain, rtol=1e-6, atol=1e-9)
    return plain


def ordered(quantiles, case, where):
    """Three quantiles of each marker are finite, in order and within bounds."""
    values = quantiles.to_numpy().reshape(len(quantiles), -1, 3)
    finite(values, np.asarray(where)[:, None])
    assert not (np.diff(values) < -1e-12 * np.abs(values[..., 1:])).any()
    low, high = np.array(case.bounds["m0"] if case.bounded else (None, None), dtype=float)
    assert not ((values[:, 0] < low) | (values[:, 0] > high)).any()


def between(values, low, high):
    values = np.asarray(values, dtype=float)
    assert not ((values < low) | (values > high)).any(), values


def fit_reference(model, case, label, caught):
    """Returns the tables, the cells that must have a result, and the markers that nothing warned of."""
    tables = case.tables("age", "group")
    result = model.set_params(reference_label=label).fit_transform(tables[0], label and case.dressed["dx"])
    warned = "".join(str(each.message) for each in caught if "NaN" in str(each.message))
    fitted = np.array([repr(name) not in warned for name in case.names])
    measured = case.plain[case.names].notna().to_numpy() & case.plain[["age"]].notna().to_numpy()
    finite(result, measured & fitted)
    ageless = case.plain["age"].isna().groupby("subject").transform("all").to_numpy()[:, None]
    blank = case.plain[case.names].isna().to_numpy() | ageless
    assert np.isnan(agree(model.transform, tables, measured & fitted)[blank]).all()
    with with_strangers(case):
        finite(model.transform(case.strangers("age", "group")), measured & fitted)
    assert model.get_feature_names_out().tolist() == case.names
    return tables, measured & fitted, fitted


roles = one_of([{"covariates": ["group"]}, {"by": "group"}])
labels = one_of([None, "CN", ["CN", "MCI"]])
NEARLY_COLLINEAR = Case(  # age and group, with a marker that leaves no noise
    270,
    4,
    3,
    (("ties", 0), ("constant", 9), ("near-constant", 9)),
    0.1,
    1.0,
    0.0,
    "wild",
    "near-constant",
    "rare",
)


@share(1.2)
@given(cases, roles, labels, one_of(["inferred", "published", "population"]), st.booleans())
@example(Case(), {"by": "group"}, None, "inferred", False)
@example(NEARLY_COLLINEAR, {"covariates": ["group"]}, "CN", "inferred", False)
def test_null_model(case, role, label, level, random_slope):
    model = NullModelResidualTransformer(**role, level=level, random_slope=random_slope)
    with refusable(case, reference_refusals(case, role, label)) as caught:
        fitted = fit_reference(model, case, label, caught)[2]
        summary = model.summary(coverage=0.9, correction="fdr_bh")
        variances = summary[["subject_var", "residual_var"]]
        finite(variances, np.resize(fitted, len(summary))[:, None])
        between(variances, 0, np.inf)
        between(summary[["age_p", "age_p_adjusted"]], 0, 1)


@share(0.7)
@given(cases, roles, labels)
@example(Case(), {"by": "group"}, None)
def test_age_correction(case, role, label):
    with refusable(case, reference_refusals(case, role, label)) as caught:
        fit_reference(AgeCorrection(**role), case, label, caught)


@share(0.9)
@given(cases, roles | st.just({"site": "group"}), labels)
@example(Case(), {"site": "group"}, None)
def test_normative_model(case, role, label):
    model = NormativeModel(**role, bounds=case.bounds)
    with refusable(case, reference_refusals(case, role, label)) as caught:
        (X, plain), cells, fitted = fit_reference(model, case, label, caught)
        between(agree(model.centiles, (X, plain), cells), 0, 100)
        ordered(model.quantile([0, 70, 1e9], [0.01, 0.5, 0.99], {"group": "a"}), case, fitted)
        chart = model.growth_chart([70])
        finite(chart.select_dtypes("number"), np.resize(fitted, len(chart))[:, None])
        if cells.any():
            finite(model.score(X))
        if "site" in role:
            finite(model.adapt(X.assign(group="new")).transform(X.assign(group="new")), cells)
        assert not np.isinf(agree(model.change_scores, (X, plain), False)).any()


covariates = one_of([(), ("age",), ("age", "group")])


def curves_of(case, names):
    return QuantileProgressionModel(covariates=list(names), bounds=case.bounds)


@share(1.2)
@given(cases, covariates)
@example(Case(), ("age", "group"))
def test_curves(case, names):
    tables, y = case.tables(*names), case.dressed["progress"]
    measured, known = case.plain[case.names].notna().to_numpy(), case.plain[["progress"]].notna().to_numpy()
    learned = (measured & known).any(axis=0)
    with refusable(case, progress_refusals(case, names)):
        model = curves_of(case, names).fit(tables[0], y)
        between(
            agree(model.transform, tables, measured),
            *np.add(model.progress_range_, np.multiply([-1e-9, 1e-9], np.ptp(model.progress_range_))),
        )
        for method in (model.zscore, model.logpdf, model.cdf):
            finite(method(tables[0], y), measured & known)
            with with_strangers(case):
                finite(method(case.strangers(*names), y.array), measured & known)
        with with_strangers(case):
            finite(model.transform(case.strangers(*names)), measured)
        between(model.cdf(tables[0], y), 0, 1)
        ordered(model.quantile([-1e9, 0, 1e9], [0.01, 0.5, 0.99]), case, learned)
        finite(model.sample([-3, 0, 50], random_state=0), learned)
        finite(model.discriminability_)
        between(model.discriminability_, 0, 1)
        finite(model.score(tables[0], y))


def check_forecaster(model, case, names):
    tables, converted = case.tables(*names), case.dressed["converted"] if case.seed % 2 else None
    model.fit(tables[0], case.y, converted=converted)
    agree(partial(model.predict, onset_seen=True), tables)
    finite(model.score(tables[0], case.y))
    if hasattr(model, "adapt") and case.seed % 5 < 2:
        model.adapt(tables[0], *[case.y, converted][: 2 * (case.seed % 5)])
    if case.seed % 3:
        check_answers(model, case, tables[0])
    else:
        with with_strangers(case):
            check_answers(model, case, case.strangers(*names))


def spans_ahead(model, case):
    """Now, soon, and as far as is allowed or as dates reach."""
    followed = model._fitted.longest_follow_up
    return np.array([0, 0.1, 1]) * min(10 * followed or np.inf, 100 * case.year)


def check_questions(model, X, ahead, learned):
    finite(positions(model.impute(X)[model.markers_]), learned)
    fitted = model._fitted
    for k in np.flatnonzero(fitted.runner.modelled)[[0, -1]]:
        name, middle = model.markers_[k], model.curves(0, 0.5).iloc[0, k]
        edges = None if name in fitted.columns.grades else [middle]
        chances = model.forecast_proba(X, ahead, name, edges)
        between(chances, 0, 1)
        assert_allclose(chances.sum(axis=1), 1)
        if edges and middle not in fitted.columns.bounds[:, k]:
            low, median, high = model.time_to(X, name, middle).to_numpy().T
            assert ((low <= median) & (median <= high)).all()


def check_answers(model, case, X):
    ahead = spans_ahead(model, case)
    overdue = (case.plain["progress"].groupby("subject").max() < 0).any() and not case.outcome
    for onset_seen in (False, True):
        with refusable(case, {"lay after the subject's last visit": overdue and not onset_seen}):
            interval = model.predict_interval(X, onset_seen=onset_seen)
            finite(interval)
            assert (interval["lower"] <= interval["upper"]).all()
    with refusable(case, {"lay after the subject's last visit": overdue}):
        horizons, events = (
            model.longest_horizon_ * np.array([0, 0.1, 1]),
            getattr(model, "stager_", model).events_,
        )
        risks = np.array([model.risk(X, horizons, event) for event in events])
        finite(risks)
        between(risks, 0, 1)
        between(risks.sum(axis=0), 0, 1 + 1e-9)
        between(np.diff(risks), -1e-9, 1)
    learned = case.plain[case.names].notna().any()
    if getattr(model, "method", None) == "independent":  # it learns from known progress alone
        learned = case.plain.dropna(subset="progress")[case.names].notna().any()
    ordered(model.forecast(X, ahead), case, learned)
    ordered(model.curves([-1e9, 0, 1e9], [0.01, 0.5, 0.99]), case, learned)
    finite(model.forecast_mean(X, ahead), learned)
    if hasattr(model, "sample"):
        finite(model.sample(X, ahead, n_draws=2, slowing=0.3, random_state=0), learned)
        check_questions(model, X, ahead, learned)
        misfit, shares = model.misfit(X), model.next_test(X)
        finite(np.column_stack([model.score_samples(X), model.explain(X), misfit, shares]))
        between(np.column_stack([misfit, shares]), 0, 1)
        with warnings.catch_warnings(record=True, action="always") as caught:
            summary = model.summary()
        assert bool(caught) != np.isfinite(summary).all(axis=None)
        for kind in ("onset", "rate"):
            centre = summary[kind].fillna(1)
            assert centre.between(summary[f"{kind}_lower"], summary[f"{kind}_upper"]).all()
    if hasattr(model, "posterior"):
        finite(model.transform(X))
        assert_allclose(model.posterior(X).sum(axis=1), 1, rtol=1e-5)


warps = one_of(["affine", "translation"])


@share(0.4)
@given(cases, covariates, warps, one_of(["past", "all"]))
@example(Case(), ("age", "group"), "affine", "past")
def test_independent_stager(case, names, warp, history):
    with refusable(case, progress_refusals(case, names)):
        check_forecaster(TimeWarpRegressor(curves_of(case, names), warp, "independent", history), case, names)


@share(0.4)
@given(cases, covariates, warps, one_of(["past", "all"]))
@example(Case(), ("age", "group"), "affine", "past")
@example(Case(1, outcome=True), ("age", "group"), "affine", "past")
def test_joint_stager(case, names, warp, history):
    with refusable(case, progress_refusals(case, names)):
        check_forecaster(TimeWarpRegressor(curves_of(case, names), warp, "joint", history), case, names)


@share(0.2)
@given(cases, covariates)
@example(Case(), ("age", "group"))
@example(Case(1, outcome=True), ("age", "group"))
def test_boosted_forecaster(case, names):
    with refusable(case, progress_refusals(case, names)):
        check_forecaster(BoostedForecaster(TimeWarpRegressor(curves_of(case, names))), case, names)


@share(0.4)
@given(cases, covariates, st.integers(1, 3), one_of([None, "CN"]))
@example(Case(), ("age", "group"), 2, "CN")
@example(Case(max_visits=1), ("age",), 2, "CN")
def test_mixture(case, names, n_subtypes, label):
    model = DiseaseCourseMixture(
        n_subtypes, covariates=list(names), bounds=case.bounds, reference_label=label, n_init=2
    )
    tables, table = case.tables(*names), case.plain.sort_index()
    healthy = table["dx"].eq(label).groupby("subject")
    patients = healthy.size()[~healthy.first()]
    expected = (age_refusals(case) if names else {}) | {
        "There are no reference rows": not healthy.any().any(),
        "That is too few for": len(patients) < max(2, n_subtypes),
        "nothing tells early from late": not (patients > 1).any() and not healthy.first().any(),
        "clearly changes with time": case != Case() and not healthy.first().any(),
        "None of the markers": flat(table[case.names]),
        "has the covariates": bool(names) and table["age"].isna().all(),
    }
    with refusable(case, expected):
        model.fit(tables[0], label and case.dressed["dx"])
        agree(model.transform, tables)
        assert_allclose(agree(model.predict_proba, tables).sum(axis=1), 1, rtol=1e-5)
        assert (model.ordering().eval("lower <= progress <= upper")).all()
        learned, ahead = table[case.names].notna().any(), spans_ahead(model, case)
        ordered(model.curves([-1e9, 0, 1e9], [0.01, 0.5, 0.99], subtype=n_subtypes - 1), case, learned)
        with with_strangers(case):
            for X in (tables[0], case.strangers(*names)):
                finite(np.column_stack([model.score_samples(X), model.explain(X), model.misfit(X)]))
                if model.timed_:
                    ordered(model.forecast(X, ahead), case, learned)
                    finite(model.sample(X, ahead, slowing=0.3, random_state=0), learned)
                    check_questions(model, X, ahead, learned)


@share(0.2)
@given(cases, covariates, st.booleans())
@example(Case(), ("age", "group"), True)
def test_classifier(case, names, timed):
    tables, dx = case.tables(*names), case.dressed["dx"]
    model = ProgressClassifier(TimeWarpRegressor(curves_of(case, names)))
    labelled = case.plain.dropna(subset="dx")
    untimed = {
        "None of the markers": flat(labelled[case.names]),
        "has the covariates": bool(names) and labelled["age"].isna().all(),
    }
    expected = progress_refusals(case, names) if timed else untimed | (age_refusals(case) if names else {})
    expected |= {"`y` has one class": dx.nunique() == 1, "`y` is missing in every row": labelled.empty}
    if timed:  # the stager of a fold learns from two thirds of the subjects
        known = case.plain.dropna(subset="progress")[case.names]
        usual = (
            known.ne(known.mode().iloc[0]) & known.notna() if known.notna().any(axis=None) else known.notna()
        )
        expected["None of the markers"] |= usual.any(axis=1).groupby("subject").any().sum() < 4
    with refusable(case, expected):
        model.fit(tables[0], dx, progress=case.dressed["progress"] if timed else None)
        assert_allclose(agree(model.predict_proba, tables).sum(axis=1), 1)
        assert set(model.predict(tables[0])) <= set(dx.dropna())
        finite(model.thresholds_)
        between(model.score(tables[0], dx), 0, 1)


@share(1.8)
@given(cases, st.booleans(), st.integers(2, 5), one_of([None, "dx", "progress", "converted", "m0"]))
@example(Case(), True, 5, "dx")
def test_splitters(case, partition, n_splits, target):
    splitter = SubjectKFold(n_splits) if partition else SubjectShuffleSplit(n_splits, random_state=0)
    subject = case.plain.index.get_level_values(0)
    with refusable(case, {"Cannot (make|split)": case.n_subjects < (n_splits if partition else 2)}):
        splits = list(splitter.split(case.dressed, target and case.dressed[target]))
        assert len(splits) == n_splits
        for train, test in splits:
            assert min(len(train), len(test)) > 0
            assert len(train) + len(test) == len(subject)
            assert set(subject[train]).isdisjoint(subject[test])
        if partition:
            assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), range(len(subject)))


COHORT_FUNCTIONS = {
    "onset": lambda table: cohort.label_onset(table).round(6),
    "last diagnosis": cohort.last_diagnosis,
    "groups": cohort.diagnosis_groups,
    "reference": cohort.reference_mask,
    "age groups": cohort.age_groups,
    "csf": lambda table: cohort.csf_profile(table, {"abeta": 70, "tau": 1}, abeta="age", tau=None),
    "cut-offs": lambda table: cohort.estimate_csf_cutoffs(table, abeta="m0", tau="age").values(),
    "lead time": lambda table: np.round(astuple(metrics.lead_time(table, table["dx"].to_numpy()[::-1])), 6),
}


@share(2)
@given(cases, one_of(COHORT_FUNCTIONS))
@example(Case(), "onset")
@pytest.mark.filterwarnings("ignore:The onset of .* could not be dated")
def test_cohort_functions(case, name):
    table, ages = case.plain, case.plain["age"].dropna()
    complete = table.dropna(subset=["m0", "age"]).index.get_level_values(0).nunique()
    expected = {
        "a concentration is positive": (table["m0"] <= 0).any() and name == "cut-offs",
        "Estimating cut-offs takes": complete < 30,
        "does not have two modes": name == "cut-offs",  # nothing here is drawn with two
        "No diagnosis is": "CN" not in set(table["dx"].dropna()),
        "The age is": not ages.between(1, 130).all(),
        "The median abeta is": not 10 < ages.median() < 500,
    }
    with refusable(case, expected):
        results = [COHORT_FUNCTIONS[name](table) for table in (case.dressed, case.plain)]
        dressed, plain = (pd.DataFrame(result).astype(object) for result in results)
        assert_array_equal(dressed.where(dressed.notna(), None), plain.where(plain.notna(), None))


@share(0.4)
@given(cases)
@example(Case())
def test_naive_forecast_and_joined_onsets(case):
    (X, plain), y = case.tables(), case.plain["progress"].to_numpy()
    with refusable(case, {"Nobody in `cohort` had": not followed(plain).all()}):
        had = plain.notna().groupby("subject", sort=False).any()
        finite(naive_forecast(X, [1], X), had)
    converters = case.plain["progress"].dropna().index.get_level_values(0).nunique()
    ordinary = (case.markers[0][0], case.gaps, case.far, case.spacing) == ("plain", 0, 0, "uneven")
    unclear = {"Each needs at least": converters < 5, "no clear gap": converters < 20 or not ordinary}
    with refusable(case, progress_refusals(case) | unclear):
        timeline = join_onsets(X, y + 3 * case.year, y)
        assert 0 <= timeline.interval[0] <= timeline.gap <= timeline.interval[1]
        finite(timeline.progress, ~np.isnan(y))


@cache
def ordinary_stager(n_markers):
    case = Case(markers=(("plain", 0),) * n_markers, outcome=True)
    return TimeWarpRegressor().fit(case.plain[case.names], case.y)


SCORED = ["staging_error", "staging_coverage", "forecast_error", "forecast_pinball_loss", "forecast_coverage"]


@share(0.6)
@given(cases, one_of([*SCORED, "risk_brier_score", "risk_auc", "density_area", "mean_curve_error"]))
@example(Case(), "risk_auc")
@example(Case(n_subjects=6, max_visits=2, markers=(("empty", 0),)), "forecast_coverage")
def test_metrics_of_hard_held_out_subjects(case, name):
    stager, metric, y = ordinary_stager(len(case.markers)), getattr(metrics, name), case.dressed["progress"]
    later = case.plain.sort_index()[case.names]
    visit = later.groupby("subject").cumcount()
    later = later[visit >= visit.groupby("subject").transform("size") / 2]
    waiting, time = case.plain["converted"] == 0, case.plain.index.to_frame()["time"]
    ahead, until = time.groupby("subject").transform("max") - time, -case.plain["progress"]
    expected = progress_refusals(case) | {
        OTHER_UNIT: any(
            power or shape in ("skewed", "outlier", "duplicate") for shape, power in case.markers
        ),
        OTHER_CLOCK: case.clock in UNITS or case.spacing == "wild",
        "No subject has a later visit": later.empty,
        "the longest that this follow-up can show": np.fmax(ahead, until)[waiting].max() <= 2,
        "An AUC needs": not (until.between(0, 2, "neither").any() and (until > 2).any()),
        "no risk to check": not (waiting & (ahead > 0)).any() and not (until > 0).any(),
        "has later values to score": not (later.notna().any() & (case.plain[case.names].std() > 0)).any(),
    }
    with refusable(case, expected):
        if name in ("density_area", "mean_curve_error"):
            curves = curves_of(case, ()).fit(case.tables()[0], y)
            learned = case.plain.dropna(subset="progress")[case.names].notna().any()
            finite(metric(curves, stager.model_, [-3, 0]), learned)
            return
        arguments = {} if name in SCORED else {"horizon": 2, "converted": case.dressed["converted"].array}
        agree(lambda X: metrics.scorer(metric, **arguments)(stager, X, y.array), case.tables())
