"""Staging, forecasts and risk by warping each subject's clock onto the disease's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import check_choice
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.scales import varies
from skadprog._numerics.staging.independent import IndependentWarps
from skadprog._numerics.staging.joint.answers import JointWarps
from skadprog._numerics.staging.joint.calibrate import calibrate
from skadprog._numerics.staging.joint.learn import learn
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.runner import Runner
from skadprog._numerics.staging.warps import WarpModel, normalise, summarise
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.visits import Visits, check_visits, feature_names, keeps_keys
from skadprog.progression._base import Forecaster
from skadprog.progression._curves import QuantileProgressionModel
from skadprog.progression._inputs import training_records

MOST_MARKERS = 2000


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

    Attributes
    ----------
    model_ : QuantileProgressionModel
        The population's curves, fitted on the visits with a known `y`.
    markers_ : list
        The marker columns.
    n_iter_ : int
        Steps that `model_` took; a `ConvergenceWarning` names any marker that needed more. The joint model
        itself always runs nine rounds.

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
    ) -> None:
        self.model = model
        self.warp = warp
        self.method = method
        self.history = history
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, visits: Visits, progress: NDArray, converted: NDArray) -> None:
        records, onsets = self._prepare(visits, progress, converted)
        if self.method == "joint":
            self._fit_joint(records, onsets)
        else:
            self.warps_: WarpModel = IndependentWarps.learn(
                self.model_.curves_, records, onsets, self._affine
            )

    def _prepare(self, visits: Visits, progress: NDArray, converted: NDArray) -> tuple[Records, Onsets]:
        """Fit what both methods need, and return the training data as they take it."""
        check_choice(self.warp, "warp", ["affine", "translation"])
        check_choice(self.method, "method", ["joint", "independent"])
        check_choice(self.history, "history", ["past", "all"])
        if not isinstance(self.model, QuantileProgressionModel | None):
            raise ValueError(f"`model` must be a QuantileProgressionModel or None; got {self.model!r}.")
        if len(visits.columns) > MOST_MARKERS:
            raise ValueError(
                f"X has {len(visits.columns)} columns, and staging takes at most {MOST_MARKERS}. Keep the "
                "best by QuantileProgressionModel.discriminability_, or average them into regions."
            )
        visits = check_visits(self, visits, reset=True)
        self.model_ = QuantileProgressionModel() if self.model is None else clone(self.model)
        self.markers_ = self.model_.fit(visits, progress).markers_
        self.n_iter_ = self.model_.n_iter_
        if not self.model_.curves_.scales.varies.any():
            raise ValueError(
                f"None of the markers {self.markers_[:20]} varies among the visits with a known progress. "
                "Add a marker that does."
            )
        records, onsets = training_records(self.model_.columns_, visits, progress, converted)
        self.pace_ = records.covariate_pace()
        self.midway_ = self.method == "joint" and onsets.dated_midway(records)
        least, most = records.extremes()
        self.runner_ = Runner(varies(least, most) | (self.method == "independent"), least)
        return self.runner_.narrow(records), onsets

    def _fit_joint(self, records: Records, onsets: Onsets) -> list[tuple[NDArray, JointWarps]]:
        """Returns folds of subjects, each with the model as it is without them."""
        bounds = self.model_.columns_.bounds[:, self.runner_.modelled]
        with one_thread():
            learned = learn(records, onsets, bounds, self._affine, self.model_.smoothness, self._workers)
            self.warps_ = warps = calibrate(learned, records, onsets, self._workers)
        return [(fold, replace(warps, model=model)) for fold, model in learned.folds]

    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """The `progress` and `rate` at each visit: place and pace among the whole cohort.

        Converters average rate 1. One visit says little about the rate, so it gets about the cohort's.
        """
        visits = check_visits(self, X, reset=False)
        return visits.like_input(
            self._per_row(visits, self._summarise(self.warps_.warp)), ["progress", "rate"]
        )

    def posterior(self, X: Any) -> pd.DataFrame:
        """The probability of each warp: a row per visit, columns (rate, start).

        `start` is the progress at the subject's first visit. Each warp stands for the cell around it.
        """
        visits = check_visits(self, X, reset=False)
        grid = self.warps_.grid
        columns = pd.MultiIndex.from_product([grid.rates, grid.starts], names=["rate", "start"])
        return visits.table(self._per_row(visits, self._summarise(_weights)), columns)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """``["progress", "rate"]``."""
        check_is_fitted(self)
        feature_names(self, [], input_features)
        return np.array(["progress", "rate"], dtype=object)

    @property
    def _affine(self) -> bool:
        return self.warp == "affine"

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose, get_config()["working_memory"] * 2**20)

    @property
    def _stager(self) -> "TimeWarpRegressor":
        return self

    def _since_onset(self, records: Records, q: NDArray) -> NDArray:
        return self._summarise(partial(self.warps_.since_onset, q=q))(records)

    def _risk(self, records: Records, horizons: NDArray) -> NDArray:
        return self._summarise(partial(self.warps_.risk, horizons=horizons))(records)

    def _forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        return self.warps_.forecast(records, queries, q)

    def _summarise(self, summary: Callable) -> Callable[[Records], NDArray]:
        return partial(summarise, self.warps_, summary=summary, whole=self.history == "all")


def _weights(log_weights: NDArray, time: NDArray) -> NDArray:
    return normalise(log_weights)
