"""Which of other libraries' objects a file may hold, and whether they came back sound."""

import importlib
import re
from typing import Any

import numpy as np
import sklearn.metrics
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit

from skadprog._saving.plain import Saved, is_from, parts

SPLITTERS = (BaseCrossValidator, BaseShuffleSplit)
# What fitted pipelines and searches hold, besides what skops trusts. None of it evaluates text or opens a
# file. scipy's distributions must stay out: restoring one executes a string from its state.
VETTED = {
    f"{Saved.__module__}.{Saved.__name__}",
    "_loss.CyHalfMultinomialLoss",  # as scikit-learn 1.6 names it
    "builtins.range",
    "numpy.dtype",
    "pandas.Interval",
    "pandas._libs.interval.Interval",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",  # see check_trees
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.tree._tree.Tree",  # see check_trees
    "sklearn.utils._bunch.Bunch",
}
# Where a file's other names may point. `is_safe` says which of the things defined there are accepted.
PACKAGES = re.compile(r"sklearn\.(metrics|model_selection|_loss)(\._?[a-z]\w*)+")
MADE_UP_ROWS = 16  # files hold the answers to them, so they must never change


def is_safe(name: str) -> bool:
    """Whether a file may name this. What the name stands for decides, and it must be defined right there."""
    module, _, attribute = name.rpartition(".")
    if name in VETTED:
        return True
    if not PACKAGES.fullmatch(module) or ".tests" in module:
        return False
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError):
        return False
    if module == "sklearn._loss._loss":  # compiled; some releases misstate its classes' module
        return isinstance(found, type) and attribute.startswith("Cy")
    if f"{getattr(found, '__module__', '')}.{getattr(found, '__name__', '')}" != name:
        return False
    if not isinstance(found, type):  # of functions, only the metrics that a search's scorer holds
        return attribute in sklearn.metrics.__all__ and attribute.endswith(("_score", "_error", "_loss"))
    return issubclass(found, SPLITTERS) or module.startswith("sklearn._loss.")  # the losses of boosted trees


def check_trees(model: Any) -> None:
    """scikit-learn follows a tree's indices without looking, so a wrong one would crash or hang Python."""
    for part in parts(model):
        for predictors in getattr(part, "__dict__", {}).get("_predictors", []):  # of histogram boosting
            for predictor in predictors:
                nodes = predictor.nodes
                split = nodes["is_leaf"] == 0
                _check_tree(split, nodes["left"], nodes["right"], nodes["feature_idx"], part.n_features_in_)
        if is_from("sklearn.tree", part) and hasattr(part, "capacity"):
            if part.node_count > part.capacity:
                raise ValueError("a tree is damaged")
            split = part.children_left != -1
            _check_tree(split, part.children_left, part.children_right, part.feature, part.n_features)


def _check_tree(split: NDArray, left: NDArray, right: NDArray, feature: NDArray, n_features: int) -> None:
    """Each array has an entry per node. `split` marks those that are no leaves."""
    children = np.array([left, right])[:, split]
    lead_onwards = (children > np.flatnonzero(split)) & (children < len(split))
    features_exist = (feature[split] >= 0) & (feature[split] < n_features)
    if not (len(split) and lead_onwards.all() and features_exist.all()):
        raise ValueError("a tree is damaged")


def learners(plain: Any) -> list:
    """The fitted scikit-learn regressors inside our own objects."""
    held: list = []
    for part in parts(plain):
        if isinstance(part, Saved):
            for _, value in sorted(part.fields.items()):
                held += value if isinstance(value, list | tuple) else [value]
    return [each for each in held if _is_fitted_learner(each)]


def _is_fitted_learner(part: Any) -> bool:
    return is_from("sklearn", part) and hasattr(part, "predict") and hasattr(part, "n_features_in_")


def answers(plain: Any) -> list:
    """What those learners say of made-up rows. It shows whether another scikit-learn reads them rightly."""
    found = []
    for learner in learners(plain):
        # Two primes scatter the numbers from 0 to 100, in the same way under every numpy.
        scattered = np.arange(MADE_UP_ROWS * learner.n_features_in_) * 7919 % 101
        rows = (scattered / 25 - 2).reshape(MADE_UP_ROWS, -1)  # from -2 to 2
        predictions = learner.predict(rows).reshape(MADE_UP_ROWS, -1)
        found.append(predictions.sum(axis=1).tolist())
    return found


def check_answers(plain: Any, saved: list) -> None:
    now = answers(plain)
    if len(now) != len(saved) or not all(map(np.allclose, now, saved)):
        raise ValueError("its learners no longer give the answers that they gave when it was saved")
