"""Staging, forecasts and risk by warping each subject's clock onto the disease's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from skadprog._arguments import MOST_SHOWN, check_choice
from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.runner import Runner
from skadprog._table.estimators import check_visits
from skadprog._table.visits import Visits
from skadprog.progression._base import Forecaster
from skadprog.progression._course import is_joint
from skadprog.progression._curves import QuantileProgressionModel
from skadprog.progression._fitted import FittedCourse, FollowUp
from skadprog.progression._inputs import Labels, require_range
from skadprog.progression._learning import adapt_to, check_learning, learn_course
from skadprog.progression._staging import CourseTransformer


class TimeWarpRegressor(Forecaster, CourseTransformer):
    """Where is this person in the disease, how fast do they move, and what comes next?

    A subject's progress is ``start + rate * time``. The estimator weighs every such warp by how well it
    lays the subject's visits on the markers' curves. Every answer is about the subject, not the population,
    and by default uses only the visit in question and the earlier ones.

    Parameters
    ----------
    model : QuantileProgressionModel, default=None
        The published curves, and how smooth all curves are. It is cloned. It may hold `covariates` and
        `bounds`, in place of the arguments here.
    warp : {"affine", "translation"}, default="affine"
        With "translation" every subject has rate 1.
    method : {"joint", "independent"}, default="joint"
        "joint" models the correlation between markers and between visits, learns from every subject, and
        calibrates its intervals and risks on held-out subjects. "independent" is the maximum-likelihood
        method of Schmidt-Richberg et al. (2016); its intervals and risks are far too confident.
    history : {"past", "all"}, default="past"
        "all" stages each visit from the subject's whole record. That is for looking back: in a benchmark
        it leaks the future. `forecast` never uses visits after the time that it is asked about.
    n_jobs : int, default=None
        Chunks of subjects to work on at once. The results do not depend on it.
    verbose : bool, default=False
        Show progress bars.
    covariates : list of column names, default=None
        Columns that act on onset, on the rate and on the markers, such as age. Every other one is a marker.
    bounds : dict, default=None
        ``{marker: (floor, ceiling)}``, with None for an open end.
    n_subtypes : int or "auto", default=1
        Subtypes have curves of their own, and share the covariates' effects. "auto" takes the most that both
        fit held-out subjects better and are distinct. For a number, `fit` warns if they are not distinct.
    n_init : int, default=10
        Starts of the search for subtypes.
    max_iter : int, default=200
        The most rounds of EM. A `ConvergenceWarning` says if they were too few.
    tol : float, default=3e-4
        EM stops once rounds gain less log-likelihood per subject than this. Without subtypes, a cohort
        with many markers and few subjects counts as larger than it is.
    random_state : int, RandomState or None, default=0
        Seed of the starts, and of the draws behind `ordering`.

    Attributes
    ----------
    model_ : QuantileProgressionModel
        The published method's curves, fitted on the visits with a known time from onset. They rank the
        markers. For the curves that the joint method stages with, call `curves`.
    markers_ : list
        The marker columns.
    n_subtypes_ : int
        The number of subtypes.
    weights_ : ndarray of shape (n_subtypes,)
        Each subtype's share of the cohort. Subtype 0 is the commonest.
    events_ : list of int
        The events that `risk` knows: 1 for onset, then any that compete.
    longest_horizon_ : float
        The longest horizon that `risk` answers for.
    n_iter_ : int
        Rounds taken by the model that stages.
    converged_ : bool
        Whether they were enough.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(150, random_state=0)
    >>> X = cohort.visits[["age", *cohort.scores]]
    >>> stager = TimeWarpRegressor(covariates=["age"], bounds=cohort.bounds)
    >>> stager = stager.fit(X, label_onset(cohort.visits))
    >>> stager.transform(X).columns.tolist()
    ['progress', 'rate']
    >>> stager.forecast(X.loc[[0]], at=[1, 2])["MMSE"].shape
    (2, 3)
    """

    def __init__(
        self,
        model: QuantileProgressionModel | None = None,
        warp: str = "affine",
        method: str = "joint",
        history: str = "past",
        n_jobs: int | None = None,
        verbose: bool = False,
        *,
        covariates: Any = None,
        bounds: Mapping | None = None,
        n_subtypes: int | str = 1,
        n_init: int = 10,
        max_iter: int = 200,
        tol: float = 3e-4,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.warp = warp
        self.method = method
        self.history = history
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.covariates = covariates
        self.bounds = bounds
        self.n_subtypes = n_subtypes
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit(self, visits: Visits, y: Any, name: str, converted: Any) -> None:
        check_choice(self.warp, "warp", ["affine", "translation"])
        check_choice(self.method, "method", ["joint", "independent"])
        check_choice(self.history, "history", ["past", "all"])
        check_learning(self, visits)
        if self.method == "independent" and self.n_subtypes != 1:
            raise ValueError('Only method="joint" has subtypes. Use it, or leave `n_subtypes` at 1.')
        curves = published_curves(self)
        labels = Labels.read(visits, y, converted, name)
        require_range(labels.progress, name)
        self.model_ = curves.fit(visits, labels.progress)
        if not curves._curves.scales.varies.any():
            raise ValueError(
                f"None of the markers {curves.markers_[:MOST_SHOWN]} varies among the visits with a known "
                "progress. Add a marker that does."
            )
        if self.method == "joint":
            self._fit_joint(visits, labels)
        else:
            self._fit_independent(visits, labels)

    def _fit_joint(self, visits: Visits, labels: Labels) -> None:
        # Unlike the published curves, it learns from everyone.
        every_row = np.ones(len(visits), dtype=bool)
        columns = self.model_._roles.standardised_over(visits, every_row)
        records, onsets = labels.training_records(columns, visits)
        smoothness = self.model_.smoothness
        affine = self.warp == "affine"
        self._course, fit = learn_course(self, columns, records, onsets, self._workers, smoothness, affine)
        self.n_iter_ = fit.n_iter
        self.converged_ = fit.converged

    def _fit_independent(self, visits: Visits, labels: Labels) -> None:
        columns = self.model_._roles
        records, onsets = labels.training_records(columns, visits)
        every_marker = np.ones(len(columns.markers), dtype=bool)
        least, _ = records.extremes()
        runner = Runner(every_marker, least)
        warps = IndependentWarps.learn(self.model_._curves, records, onsets, affine=self.warp == "affine")
        follow_up = replace(FollowUp.of(records, onsets), midway=False)
        self._course = FittedCourse(columns, runner, records.covariate_pace(), warps, None, follow_up)
        self.n_iter_ = self.model_.n_iter_
        self.converged_ = True

    @available_if(is_joint)
    def adapt(self, X: Any, y: Any = None, converted: ArrayLike | None = None) -> Self:
        """Move the model to another cohort, without the training data.

        It learns that cohort's level of each marker and its mix of stages. Given onsets, it learns the rates
        and the hazards too. Each moves as far as the evidence warrants, so a few people change little. The
        shape of the curves, the noise, the covariates' effects and the events that `risk` knows stay.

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
        fitted = self._fitted
        labels = Labels.read(visits, y, converted)
        records, onsets = labels.training_records(fitted.columns, visits)
        labelled = y is not None
        self._course = adapt_to(self, fitted, records, onsets, labelled, self._workers)
        return self


def published_curves(stager: TimeWarpRegressor) -> QuantileProgressionModel:
    """The stager's `model`, unfitted, with the settings from wherever they were given."""
    if not isinstance(stager.model, QuantileProgressionModel | None):
        raise ValueError(f"`model` must be a QuantileProgressionModel or None; got {stager.model!r}.")
    curves = QuantileProgressionModel() if stager.model is None else clone(stager.model)
    for name in ("covariates", "bounds"):
        setting = getattr(stager, name)
        if setting is None:
            continue
        if getattr(curves, name) is not None:
            raise ValueError(f"`{name}` is given both to the stager and to its `model`. Give it once.")
        curves.set_params(**{name: setting})
    return curves
