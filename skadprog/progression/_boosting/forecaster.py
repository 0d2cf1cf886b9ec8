"""The stager's answers, corrected by learners trained on its out-of-fold results."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.em import Fit, refit
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.estimators import check_visits
from skadprog._table.visits import Visits
from skadprog.progression._base import Forecaster
from skadprog.progression._boosting.boosted import Boosted
from skadprog.progression._fitted import FittedCourse
from skadprog.progression._inputs import Labels
from skadprog.progression._time_warp import TimeWarpRegressor

KEY_MARKERS = 16  # the best markers, whose histories every learner sees
MERIT_DECIMALS = 9  # markers whose discriminability differs by rounding alone are tied


class BoostedForecaster(Forecaster):
    """A `TimeWarpRegressor` whose answers are corrected by gradient boosting and ridge regression.

    The learners see each subject's history and the answers of a stager that was estimated without that
    subject. Their weights are chosen on held-out subjects too, so where they have nothing to add the
    stager's answers stay. It is a little more accurate than the stager alone, and several times slower.

    Parameters
    ----------
    stager : TimeWarpRegressor, default=None
        With ``method="joint"`` and ``history="past"``, the defaults. It is cloned; its `n_jobs` and
        `verbose` apply here too.

    Attributes
    ----------
    stager_ : TimeWarpRegressor
        The fitted stager, for `transform` and `posterior`.
    markers_ : list
        The marker columns.
    n_subtypes_, weights_, events_, longest_horizon_, n_iter_
        Those of `stager_`.

    Examples
    --------
    >>> from skadprog import BoostedForecaster
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(100, random_state=0)
    >>> X = cohort.visits[cohort.scores]
    >>> forecaster = BoostedForecaster().fit(X, label_onset(cohort.visits))
    >>> forecaster.risk(X, horizon=[1, 3]).columns.tolist()
    [1.0, 3.0]
    """

    def __init__(self, stager: TimeWarpRegressor | None = None) -> None:
        self.stager = stager

    def _fit(self, visits: Visits, y: Any, name: str, converted: Any) -> None:
        stager = TimeWarpRegressor() if self.stager is None else clone(self.stager)
        if not isinstance(stager, TimeWarpRegressor) or (stager.method, stager.history) != ("joint", "past"):
            raise ValueError(
                f'`stager` must be a TimeWarpRegressor with method="joint" and history="past": {stager!r}.'
            )
        stager.fit(visits, converted=converted, **{name: y})
        self._course = _boost(stager, visits, Labels.read(visits, y, converted, name), adapted=False)
        self.stager_ = stager

    def adapt(self, X: Any, y: Any = None, converted: ArrayLike | None = None) -> Self:
        """Adapt the stager to another cohort, and learn the corrections anew there.

        Parameters
        ----------
        X : visit table
            Visits of the new cohort, with the columns seen in `fit`.
        y : table, or array-like of shape (n_visits,), default=None
            As in `fit`.
        converted : array-like of shape (n_visits,), default=None
            As in `fit`.

        Returns
        -------
        self : object
            The model, which now answers for the new cohort. Copy it first to keep the old one.
        """
        visits = check_visits(self, X, reset=False)
        stager = deepcopy(self.stager_).adapt(visits, y, converted)
        self._course = _boost(stager, visits, Labels.read(visits, y, converted), adapted=True)
        self.stager_ = stager
        return self

    @property
    def n_iter_(self) -> int:
        """Rounds that the stager took."""
        return self.stager_.n_iter_

    @property
    def _workers(self) -> Workers:
        return self.stager_._workers


def _boost(stager: TimeWarpRegressor, visits: Visits, labels: Labels, adapted: bool) -> FittedCourse:
    fitted = stager._fitted
    workers = stager._workers
    records, onsets = labels.training_records(fitted.columns, visits)
    records = fitted.runner.narrow(records).spaced()
    course = fitted.joint.course
    merit = stager.model_._curves.discriminability()[fitted.runner.modelled].round(MERIT_DECIMALS)
    key = np.lexsort((course.markers.signature, -merit))[:KEY_MARKERS]
    with one_thread():
        # An adapted course has learned too little from these subjects to need leaving them out.
        fit = Fit(course, [], 0, 0.0, 0, True) if adapted else refit(course, records, onsets, workers)
        held = HeldOut.of(fit, records, onsets, workers)
        workers = replace(workers, prefer=None)  # trees hold the GIL
        engine = Boosted.over(cast(Stager, fitted.engine), held, key, workers)
    return replace(fitted, engine=engine)
