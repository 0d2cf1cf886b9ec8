"""Every estimator in scikit-learn's tools, against loops written by hand.

The tools run with metadata routing off and on, and with the keys in the index and in columns.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
    cross_val_predict,
    cross_validate,
    learning_curve,
    permutation_test_score,
)
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from skadprog import (
    AgeCorrection,
    BoostedForecaster,
    NormativeModel,
    NullModelResidualTransformer,
    QuantileProgressionModel,
    SubjectKFold,
    TimeWarpRegressor,
)
from skadprog.datasets import make_cohort
from skadprog.metrics import risk_brier_score, scorer, staging_error
from skadprog.progression import ProgressClassifier

COHORT = make_cohort(36, max_visits=3, missing=0, random_state=1)
VISITS = COHORT.visits.sample(frac=1, random_state=0)
X = VISITS[["age", "hippocampus", "ADAS13"]]
ILL = (VISITS["dx"] != "CN").astype(int)
TRUTH = COHORT.truth.loc[X.index]
PROGRESS = (TRUTH["progress"] / TRUTH["rate"]).groupby("subject").transform("min").clip(-15)
PROGRESS += X.index.get_level_values("time")
CV = SubjectKFold(2)
CURVES = QuantileProgressionModel(covariates=["age"])
STAGER = TimeWarpRegressor(CURVES, warp="translation")


def then(step, last):
    return Pipeline([("ours", step), ("last", last)])


@dataclass(frozen=True)
class Task:
    model: object
    y: pd.Series
    grid: dict


def reference_task(transformer):
    model = then(transformer(reference_label=0), LogisticRegression())
    return Task(model, ILL, {"ours__passthrough": [None, ["age"]]})


TASKS = {
    "null": reference_task(NullModelResidualTransformer),
    "age correction": reference_task(AgeCorrection),
    "normative": reference_task(NormativeModel),
    "curves": Task(then(CURVES, LinearRegression()), PROGRESS, {"ours__smoothness": [1.0, 30.0]}),
    "stager": Task(STAGER, PROGRESS, {"method": ["joint", "independent"]}),
    "boosted": Task(BoostedForecaster(STAGER), PROGRESS, {"stager__model__smoothness": [1.0, 30.0]}),
    "classifier": Task(
        ProgressClassifier(TimeWarpRegressor(CURVES, warp="translation", method="independent")),
        ILL,
        {"stager__model__smoothness": [1.0, 30.0]},
    ),
}
TRANSFORMERS = {name: TASKS[name].model[0] for name in list(TASKS)[:4]} | {"stager": STAGER}
SETTINGS = ["index", "columns, routing", "columns", "index, routing"]


def every(names):
    """The estimators that are slow to fit take two settings, which differ in both respects."""
    slow = ["stager", "boosted", "classifier"]
    pairs = [(name, setting) for name in names for setting in SETTINGS[: 2 if name in slow else 4]]
    return pytest.mark.parametrize(("name", "table"), pairs, indirect=["table"])


every_task, every_transformer = every(TASKS), every(TRANSFORMERS)
every_classifier = every(name for name in TASKS if TASKS[name].y is ILL)
every_setting = pytest.mark.parametrize("table", SETTINGS, indirect=True)


@pytest.fixture
def table(request):
    with config_context(enable_metadata_routing="routing" in request.param):
        yield X if "index" in request.param else X.reset_index()


def indexed(table):
    """The manual's advice for tools that shuffle columns or join tables."""
    return table.set_index(["subject", "time"]) if "subject" in table else table


def like(table, y):
    return y.set_axis(table.index)


def same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


def by_hand(model, y, **params):
    """For each fold, the model fitted on the others, and its rows."""
    return [
        (
            clone(model).fit(X.iloc[train], y.iloc[train], **{k: v.iloc[train] for k, v in params.items()}),
            test,
        )
        for train, test in CV.split(X, y)
    ]


@cache
def folds(name, candidate=0):
    task = TASKS[name]
    return by_hand(clone(task.model).set_params(**{k: v[candidate] for k, v in task.grid.items()}), task.y)


@cache
def whole(name):
    return clone(TASKS[name].model).fit(X, TASKS[name].y)


def scores(name, candidate=0):
    return [model.score(X.iloc[test], TASKS[name].y.iloc[test]) for model, test in folds(name, candidate)]


def held_out(fitted, method="predict"):
    results = np.concatenate([getattr(model, method)(X.iloc[test]) for model, test in fitted])
    return results[np.argsort(np.concatenate([test for _, test in fitted]))]


def method_of(name):
    return "predict_proba" if is_classifier(TASKS[name].model) else "predict"


@every_task
def test_cross_validate(name, table):
    result = cross_validate(TASKS[name].model, table, like(table, TASKS[name].y), cv=CV, error_score="raise")
    same(result["test_score"], scores(name))


@every_task
def test_cross_val_predict(name, table):
    task, method = TASKS[name], method_of(name)
    result = cross_val_predict(task.model, table, like(table, task.y), cv=CV, method=method)
    same(result, held_out(folds(name), method))


@every_task
@pytest.mark.parametrize(
    "kind", [GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV]
)
def test_searches(name, kind, table):
    task = TASKS[name]
    arguments = {
        RandomizedSearchCV: {"n_iter": 2},
        HalvingGridSearchCV: {"min_resources": len(X)},
        HalvingRandomSearchCV: {"min_resources": len(X), "n_candidates": 2},
    }.get(kind, {})
    search = kind(task.model, task.grid, cv=CV, refit=False, error_score="raise", **arguments)
    results = search.fit(table, like(table, task.y)).cv_results_
    ((parameter, values),) = task.grid.items()
    expected = [np.mean(scores(name, values.index(each[parameter]))) for each in results["params"]]
    assert len(expected) == 2
    same(results["mean_test_score"], expected)


@every_task
def test_learning_curve(name, table):
    task, expected = TASKS[name], []
    (train, test), _ = CV.split(X, task.y)
    result = learning_curve(
        task.model, table, like(table, task.y), cv=[(train, test)], train_sizes=[30], error_score="raise"
    )
    model = clone(task.model).fit(X.iloc[train[:30]], task.y.iloc[train[:30]])
    for rows in (train[:30], test):
        expected.append(model.score(X.iloc[rows], task.y.iloc[rows]))
    same(np.ravel(result[1:]), expected)


@every_task
def test_permutation_test_on_one_visit_each(name, table):
    first, task = X.index.get_level_values("time") == 0, TASKS[name]
    y = like(table, task.y)[first]
    score, (shuffled,), _ = permutation_test_score(task.model, table[first], y, cv=CV, n_permutations=1)
    assert score > shuffled


@every_task
def test_permutation_importance(name, table):
    y, model = TASKS[name].y, whole(name)
    result = permutation_importance(model, indexed(table), y, n_repeats=1, random_state=0)
    rng = np.random.RandomState(np.random.RandomState(0).randint(2**31))
    shuffled = X.assign(ADAS13=X["ADAS13"].to_numpy()[rng.permutation(len(X))])
    same(result.importances_mean[-1], model.score(X, y) - model.score(shuffled, y))


@every_task
def test_stacking(name, table):
    task, method = TASKS[name], method_of(name)
    kind, last = (
        (StackingClassifier, LogisticRegression())
        if task.y is ILL
        else (StackingRegressor, LinearRegression())
    )
    stack = kind([("ours", task.model)], last, cv=CV).fit(table, like(table, task.y))
    features, final = (
        result.reshape(len(X), -1)[:, -1:]
        for result in (held_out(folds(name), method), getattr(whole(name), method)(X))
    )
    same(getattr(stack, method)(table), getattr(last.fit(features, task.y), method)(final))


@every_classifier
@pytest.mark.parametrize("ensemble", [True, False])
def test_calibration(name, ensemble, table):
    def by_hand(method):
        def response(fitted):
            return getattr(fitted, method)(X).reshape(len(X), -1)[:, -1]

        def calibrated(fitted, rows, raw):
            isotonic = IsotonicRegression(out_of_bounds="clip").fit(raw[rows], ILL.iloc[rows])
            return isotonic.predict(response(fitted))

        if ensemble:
            return np.mean(
                [calibrated(fitted, test, response(fitted)) for fitted, test in folds(name)], axis=0
            )
        return calibrated(whole(name), slice(None), held_out(folds(name), method).reshape(len(X), -1)[:, -1])

    model = CalibratedClassifierCV(TASKS[name].model, method="isotonic", cv=CV, ensemble=ensemble)
    found = model.fit(table, like(table, ILL)).predict_proba(table)[:, 1]
    # From release 1.10 on, scikit-learn calibrates probabilities where it has the choice.
    probabilities = name == "classifier" or [int(part) for part in sklearn.__version__.split(".")[:2]] >= [
        1,
        10,
    ]
    same(found, by_hand("predict_proba" if probabilities else "decision_function"))


@every_transformer
@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("kind", [ColumnTransformer, FeatureUnion])
def test_side_by_side_with_a_foreign_step(name, kind, output, table):
    y, ours = TASKS[name].y, clone(TRANSFORMERS[name])
    table = indexed(table) if output == "pandas" else table
    steps = [("ours", ours, list(table)), ("scaled", StandardScaler(), ["ADAS13"])]
    both = kind(steps if kind is ColumnTransformer else [step[:2] for step in steps])
    both.set_output(transform=output)
    results = both.fit_transform(table, like(table, y)), both.transform(table)
    scaled = (X["ADAS13"] - X["ADAS13"].mean()) / X["ADAS13"].std(ddof=0)
    for result, expected in zip(results, (ours.fit_transform(X, y), ours.transform(X)), strict=True):
        assert result.shape[1] == len(both.get_feature_names_out())
        same(np.asarray(result)[:, [0, 1, -1]], np.column_stack([expected, scaled]))


@every(["stager", "boosted"])
def test_conversions_and_unknown_progress_reach_fit_and_our_scorers(name, table):
    y, converted = PROGRESS.where(PROGRESS.groupby("subject").transform("max") > 0), 1.0 * (PROGRESS >= 0)
    model = clone(TASKS[name].model)
    if get_config()["enable_metadata_routing"]:
        model.set_fit_request(converted=True)
    risk = {"horizon": 1, "converted": converted}
    scoring = {"staging": scorer(staging_error), "risk": scorer(risk_brier_score, **risk)}
    params = {"converted": like(table, converted)}
    result = cross_validate(model, table, like(table, y), cv=CV, scoring=scoring, params=params)
    for k, (fitted, test) in enumerate(by_hand(model, y, converted=converted)):
        same(-result["test_staging"][k], staging_error(fitted, X.iloc[test], y.iloc[test]))
        same(-result["test_risk"][k], risk_brier_score(fitted, X.iloc[test], y.iloc[test], **risk))


@every_setting
@pytest.mark.parametrize(
    ("step", "argument", "values"),
    [
        (CURVES, "progress", PROGRESS),
        (STAGER, "progress", PROGRESS),
        (AgeCorrection(), "reference", ILL == 0),
    ],
    ids=["curves", "stager", "reference"],
)
def test_arguments_of_fit_reach_a_step_in_front_of_a_classifier(step, argument, values, table):
    model, key = then(clone(step), LogisticRegression()), f"ours__{argument}"
    if get_config()["enable_metadata_routing"]:
        model[0].set_fit_request(**{argument: True})
        key = argument
    params = {key: like(table, values)}
    result = cross_val_predict(model, table, like(table, ILL), cv=CV, params=params, method="predict_proba")
    for train, test in CV.split(X, ILL):
        ours = clone(step)
        features = ours.fit_transform(X.iloc[train], **{argument: values.iloc[train]})
        last = LogisticRegression().fit(features, ILL.iloc[train])
        same(result[test], last.predict_proba(ours.transform(X.iloc[test])))


@every_setting
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_our_steps_chain_with_their_keys_in_any_output(output, table):
    if output == "polars":
        pytest.importorskip("polars")
    steps = [
        NullModelResidualTransformer(),
        QuantileProgressionModel(),
        TimeWarpRegressor(method="independent"),
    ]
    features = X
    for step in steps:
        features = clone(step).fit_transform(features, PROGRESS)
    pipeline = clone(make_pipeline(*steps)).set_output(transform=output)
    same(pipeline.fit_transform(table, PROGRESS.to_numpy()), features)
    same(pipeline.transform(table), features)


def test_key_columns_that_an_earlier_step_rescaled_are_an_error():
    pipeline = make_pipeline(StandardScaler(), STAGER).set_output(transform="pandas")
    with pytest.raises(ValueError, match=r"rescaled the keys.*set_index"):
        clone(pipeline).fit(X.reset_index(), PROGRESS.to_numpy())


RENUMBERING = {
    "predictions": lambda model, y: cross_val_predict(model, X, y, cv=CV, method="predict_proba"),
    "stacking": lambda model, y: StackingClassifier([("a", model)], cv=CV).fit(X, y).predict_proba(X),
    "voting": lambda model, y: VotingClassifier([("a", model)], voting="soft").fit(X, y).predict_proba(X),
    "calibration": lambda model, y: (
        CalibratedClassifierCV(model, cv=CV, ensemble=False).fit(X, y).predict_proba(X)
    ),
}


@pytest.mark.parametrize("tool", RENUMBERING)
def test_a_label_that_renumbering_removed_is_an_error_and_zero_keeps_its_class(tool):
    with pytest.raises(ValueError, match="code the reference class as 0"):
        RENUMBERING[tool](then(AgeCorrection(reference_label="CN"), LogisticRegression()), VISITS["dx"])
    model = then(AgeCorrection(reference_label=0), LogisticRegression())
    same(RENUMBERING[tool](model, 7 * ILL), RENUMBERING[tool](model, ILL))


def test_a_numeric_label_picks_its_class():
    expected, bare = AgeCorrection().fit(X[ILL == 0]).transform(X), ILL.to_numpy()
    for label, y in [(1, 1 - ILL), (1, list(1 - bare)), (0, bare), (True, 1 - bare), ([0, 1], 2 * bare)]:
        same(AgeCorrection(reference_label=label).fit(X, y).transform(X), expected)


RARE = X.assign(clinic=np.where(X.index.get_level_values("subject") == 0, "rare", "usual"))


@pytest.mark.parametrize(
    "step",
    [
        AgeCorrection(covariates=["clinic"]),
        NormativeModel(site="clinic"),
        clone(CURVES).set_params(covariates=["clinic"]),
    ],
    ids=["covariate", "site", "curves"],
)
def test_a_category_in_one_fold_alone_is_an_error_that_names_it(step):
    with pytest.raises(ValueError, match=r"'clinic' is 'rare'.*merge rare categories"):
        cross_validate(then(step, LinearRegression()), RARE, PROGRESS, cv=CV, error_score="raise")


def test_the_classifiers_own_folds_survive_a_rare_category():
    model = clone(TASKS["classifier"].model).set_params(stager__model__covariates=["age", "clinic"])
    assert model.fit(RARE, ILL, progress=PROGRESS).score(RARE, ILL) > max(ILL.mean(), 1 - ILL.mean())


def test_fit_keeps_to_one_thread_and_restores_the_users_limit():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    class Spy(QuantileProgressionModel):
        def fit(self, X, y):
            seen.append(threads())
            return super().fit(X, y)

    seen, progress = [], np.linspace(-3, 3, 40)
    with threadpool_limits(2):
        before = threads()
        TimeWarpRegressor(Spy(), method="independent").fit(
            (progress + np.sin(9 * progress))[:, None], progress
        )
        assert (seen, threads()) == ([{1}], before)
