"""Steps that every `fit` of the course model takes."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from skadprog._numerics.course.em import Fit
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.records import Records
from skadprog._numerics.runner import Runner
from skadprog._table.columns import Columns
from skadprog._table.visits import Visits

MOST_MARKERS = 2000


def check_learning(estimator: Any, visits: Visits) -> None:
    check_scalar(estimator.max_iter, "max_iter", Integral, min_val=1)
    check_scalar(estimator.tol, "tol", Real, min_val=0)
    if len(visits.columns) > MOST_MARKERS:
        raise ValueError(
            f"X has {len(visits.columns)} columns, and staging takes at most {MOST_MARKERS}. Keep the "
            "best by QuantileProgressionModel.discriminability_, or average them into regions."
        )


def learn_markers(columns: Columns, runner: Runner, records: Records) -> Markers:
    graded = np.array([name in columns.grades for name in columns.markers])
    return Markers.learn(
        records.thinned().values, columns.bounds[:, runner.modelled], graded[runner.modelled]
    )


def warn_unless_converged(fit: Fit) -> None:
    if not fit.converged:
        message = (
            f"The course of the disease did not converge in {fit.n_iter} rounds. Raise `max_iter` or `tol`."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
