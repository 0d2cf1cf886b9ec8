"""Reach the methods that pipelines and searches do not pass on."""

from typing import Any

from sklearn.pipeline import Pipeline


def last_step(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """The estimator inside a search or at the end of a pipeline, and `X`, if given, as it reaches it."""
    if hasattr(estimator, "best_estimator_"):
        return last_step(estimator.best_estimator_, X)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    if X is not None and len(estimator) > 1:
        X = estimator[:-1].transform(X)
    return last_step(estimator[-1], X)
