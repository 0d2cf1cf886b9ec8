"""Staging, forecasts and risk by warping each subject's clock onto the disease's."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import check_choice
from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.adapt import adapt_course
from skadprog._numerics.course.effects import covariate_effects
from skadprog._numerics.course.em import learn
from skadprog._numerics.course.start import onset_window, start_from_onsets
from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.runner import Runner
from skadprog._numerics.scales import varies
from skadprog._numerics.workers import one_thread
from skadprog._table.columns import Columns
from skadprog._table.visits import Visits, check_visits, feature_names, keeps_keys
from skadprog.progression._base import Forecaster
from skadprog.progression._course import is_joint, workers_of
from skadprog.progression._curves import QuantileProgressionModel
from skadprog.progression._inputs import Labels, require_range
from skadprog.progression._learning import check_learning, learn_markers, warn_unless_converged


@keeps_keys
class TimeWarpRegressor(TransformerMixin, Forecaster):
    """Where is this person in the disease, how fast do they move, and what comes next?

    A subject's progress is ``start + rate * time``. The estimator weighs every such warp by how well it
    lays the subject's visits on the markers' curves. Every answer is about the subject, not the population,
    and by default uses only the visit in question and the earlier ones.

    Parameters
    ----------
    model : QuantileProgressionModel, default=None
        Says which columns are covariates, the markers' bounds and how smooth the curves are. It is cloned.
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
    max_iter : int, default=200
        The most rounds of EM. A `ConvergenceWarning` says if they were too few.
    tol : float, default=1e-4
        EM stops once rounds gain less log-likelihood per subject than this.

    Attributes
    ----------
    model_ : QuantileProgressionModel
        The published method's curves, fitted on the visits with a known time from onset. They rank the
        markers. For the curves that the joint method stages with, call `curves`.
    markers_ : list
        The marker columns.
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
    >>> from skadprog import QuantileProgressionModel, TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(150, random_state=0)
    >>> X, onset = cohort.visits[["age", *cohort.scores]], label_onset(cohort.visits)
    >>> curves = QuantileProgressionModel(covariates=["age"], bounds=cohort.bounds)
    >>> stager = TimeWarpRegressor(curves).fit(X, onset["progress"], converted=onset["converted"])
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
        max_iter: int = 200,
        tol: float = 1e-4,
    ) -> None:
        self.model = model
        self.warp = warp
        self.method = method
        self.history = history
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.max_iter = max_iter
        self.tol = tol

    def _fit(self, visits: Visits, y: Any, name: str, converted: Any) -> None:
        check_choice(self.warp, "warp", ["affine", "translation"])
        check_choice(self.method, "method", ["joint", "independent"])
        check_choice(self.history, "history", ["past", "all"])
        if not isinstance(self.model, QuantileProgressionModel | None):
            raise ValueError(f"`model` must be a QuantileProgressionModel or None; got {self.model!r}.")
        check_learning(self, visits)
        labels, joint, affine = (
            Labels.read(visits, y, converted, name),
            self.method == "joint",
            self.warp == "affine",
        )
        require_range(labels.progress, name)
        self.model_ = QuantileProgressionModel() if self.model is None else clone(self.model)
        self.markers_ = self.model_.fit(visits, labels.progress).markers_
        if not self.model_.curves_.scales.varies.any():
            raise ValueError(
                f"None of the markers {self.markers_[:20]} varies among the visits with a known progress. "
                "Add a marker that does."
            )
        records, onsets = labels.training_records(self.columns_, visits)
        least, most = records.extremes()
        self.pace_, self.runner_ = records.covariate_pace(), Runner(varies(least, most) | (not joint), least)
        records = self.runner_.narrow(records)
        self._note_follow_up(records, onsets)
        if joint:
            self._fit_joint(records, onsets, affine)
        else:
            self.warps_ = IndependentWarps.learn(self.model_.curves_, records, onsets, affine)
            self.n_iter_, self.converged_, self.events_ = self.model_.n_iter_, True, [1]

    def _fit_joint(self, records: Records, onsets: Onsets, affine: bool) -> None:
        markers, workers = learn_markers(self.columns_, self.runner_, records), workers_of(self)
        start = start_from_onsets(records.thinned(), onsets, markers, affine, self.model_.smoothness)
        fit, chunks = learn(start, records, onsets, self.tol, self.max_iter, workers)
        warn_unless_converged(fit)
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.effects_ = covariate_effects(fit.course, chunks, onset_window(onsets, start.dynamics.timescale))
        pace = np.average(start.states.r, weights=fit.sums.weights[1])
        fit = replace(fit, course=replace(fit.course, pace=float(pace)))
        held = HeldOut.of(fit, records, onsets, workers)
        self.warps_ = Stager.of(Calibrated.learn(fit.course, held), held)
        self.events_ = self.warps_.hazards.causes.tolist()

    def _note_follow_up(self, records: Records, onsets: Onsets) -> None:
        self.midway_ = self.method == "joint" and onsets.dated_midway(records)
        self.horizon_ = onsets.longest_horizon
        self.overdue_ = float(onsets.overdue.sum() / max((onsets.time > 0).sum(), 1))

    @available_if(is_joint)
    def adapt(self, X: Any, y: Any = None, converted: ArrayLike | None = None) -> Self:
        """Move the model to another cohort, without the training data.

        It learns that cohort's level of each marker and its mix of stages and rates. Given onsets, it learns
        the hazards too. The shape of the curves, the noise and the covariates' effects stay.

        Parameters
        ----------
        X : visit table
            Visits of the new cohort, with the columns seen in `fit`.
        y : array-like of shape (n_visits,), or outcome, default=None
            As in `fit`.
        converted : array-like of shape (n_visits,), default=None
            As in `fit`.

        Returns
        -------
        self : object
            The model, which now answers for the new cohort. Copy it first to keep the old one.
        """
        visits, workers = check_visits(self, X, reset=False), workers_of(self)
        records, onsets = Labels.read(visits, y, converted).training_records(self.columns_, visits)
        records, old = self.runner_.narrow(records), self.warps_
        onsets = replace(onsets, unseen=onsets.unseen & (y is not None))
        with one_thread():
            fit = adapt_course(old.course, records, onsets, self.tol, self.max_iter, workers)
            warn_unless_converged(fit)
            moved = replace(old, course=fit.course)
            if (onsets.seen | (onsets.ends()[1] > 0)).any() or (y is not None and onsets.longest_horizon):
                moved = Stager.of(moved, HeldOut.of(fit, records, onsets, workers), old)
                self._note_follow_up(records, onsets)
        self.warps_, self.events_ = moved, moved.hazards.causes.tolist()
        return self

    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """The place and pace of each visit among the whole cohort.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        stages : DataFrame, or ndarray if X is one
            `progress`, which is 0 at onset, and `rate`. Converters average rate 1. One visit says little
            about the rate, so it gets about the cohort's.
        """
        visits, warps = self._per_row(X, partial(self._engine.warp, whole=self._whole))
        return visits.like_input(warps, ["progress", "rate"])

    def posterior(self, X: Any) -> pd.DataFrame:
        """The probability of each warp.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        weights : DataFrame
            A row per visit, with columns (rate, start). `start` is the progress at the subject's first visit.
            Each warp stands for the cell around it.
        """
        visits, weights = self._per_row(X, partial(self._engine.weights, whole=self._whole))
        return visits.table(weights, pd.MultiIndex.from_product(self.warps_.axes, names=["rate", "start"]))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """The columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked.

        Returns
        -------
        names : ndarray
            ``["progress", "rate"]``.
        """
        check_is_fitted(self)
        feature_names(self, [], input_features)
        return np.array(["progress", "rate"], dtype=object)

    @property
    def columns_(self) -> Columns:
        """The role of each column."""
        return self.model_.columns_
