"""Which of other libraries' objects a file may hold, and whether they came back sound."""

import importlib
import re
from typing import Any

import numpy as np
import sklearn.metrics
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


def is_safe(name: str) -> bool:
    """Whether a file may name this. What the name stands for decides, and it must be defined right there."""
    module, _, attribute = name.rpartition(".")
    if name in VETTED or not PACKAGES.fullmatch(module) or ".tests" in module:
        return name in VETTED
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
        trees = []
        for predictors in getattr(part, "__dict__", {}).get("_predictors", []):
            for nodes in (predictor.nodes for predictor in predictors):
                split = nodes["is_leaf"] == 0
                trees.append(
                    (split, nodes["left"], nodes["right"], nodes["feature_idx"], part.n_features_in_)
                )
        if is_from("sklearn.tree", part) and hasattr(part, "capacity"):
            if part.node_count > part.capacity:
                raise ValueError("a tree is damaged")
            left = part.children_left
            right = part.children_right
            trees.append((left != -1, left, right, part.feature, part.n_features))
        for split, left, right, feature, n_features in trees:
            children = np.array([left, right])[:, split]
            feature = feature[split]
            onwards = (children > np.flatnonzero(split)) & (children < len(split))
            if not (len(split) and onwards.all() and ((feature >= 0) & (feature < n_features)).all()):
                raise ValueError("a tree is damaged")


def learners(plain: Any) -> list:
    """The fitted scikit-learn regressors inside our own objects."""
    return [
        learner
        for part in parts(plain)
        if isinstance(part, Saved)
        for _, value in sorted(part.fields.items())
        for learner in (value if isinstance(value, list | tuple) else [value])
        if is_from("sklearn", learner) and hasattr(learner, "predict") and hasattr(learner, "n_features_in_")
    ]


def answers(plain: Any) -> list:
    """What those learners say of made-up rows. It shows whether another scikit-learn reads them rightly."""
    found = []
    for learner in learners(plain):
        rows = (np.arange(16 * learner.n_features_in_) * 7919 % 101 / 25 - 2).reshape(16, -1)
        found.append(learner.predict(rows).reshape(16, -1).sum(axis=1).tolist())
    return found


def check_answers(plain: Any, saved: list) -> None:
    now = answers(plain)
    if len(now) != len(saved) or not all(map(np.allclose, now, saved)):
        raise ValueError("its learners no longer give the answers that they gave when it was saved")
