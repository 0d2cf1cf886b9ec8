"""The three corrections: to staging, to risk and to forecasts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.calibration.forecasts import ForecastMap
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.posterior import Prediction
from skadprog._numerics.workers import Workers
from skadprog.progression._boosting.features import MOST_SCORE, RISK_FLOOR, Features
from skadprog.progression._boosting.stack import Stack, View, dealt_in_turn

RIDGE = 3000.0  # the penalty of the linear forecasts: it takes thousands of visits to move them
RISK_RIDGE = RIDGE / 3
SHARED_MARKERS = 6  # the best, whose last values inform the forecast of every marker
HORIZON_RANGE = (0.05, 3)  # in timescales, beyond which the linear forecasts extrapolate no further

# Learners know little of extremes, so what they learn from and what they may change are bounded.
MOST_LOG_ODDS_SHIFT = 1
MOST_FORECAST_SHIFT = 2  # in the stager's predictive SDs, as are the next two
MOST_LINEAR_ERROR = 3
MOST_TREE_ERROR = 8  # wider, since absolute errors resist outliers


def boosting(*, trees: int, rate: float, leaf: int, depth: int | None, loss: str = "absolute_error") -> Any:
    """Few bins, and a share of the features at each split, make the trees quick and unlike each other."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(
        loss=loss,
        max_iter=trees,
        learning_rate=rate,
        min_samples_leaf=leaf,
        max_depth=depth,
        max_features=0.3,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )


@dataclass(frozen=True)
class StagingCorrection:
    stack: Stack
    key: NDArray

    @classmethod
    def learn(
        cls, features: Features, progress: NDArray, subjects: NDArray, key: NDArray, workers: Workers
    ) -> "StagingCorrection":
        rows = np.flatnonzero(~np.isnan(progress))
        features = features.take(rows)
        learners = [boosting(trees=100, rate=0.09, leaf=20, depth=4)]
        views = cls._views(features, key)
        stack, _ = Stack.learn(
            learners, views, features.since_onset, progress[rows], subjects[rows], workers, power=1, n_folds=4
        )
        return cls(stack, key)

    def __call__(self, features: Features) -> NDArray:
        """How far to move the time since onset, in timescales."""
        return self.stack(self._views(features, self.key), features.since_onset) - features.since_onset

    @staticmethod
    def _views(features: Features, key: NDArray) -> list[View]:
        return [View(features.record(key), np.zeros(len(features.stage)))]


@dataclass(frozen=True)
class RiskCorrection:
    """Learned at one horizon, and applied as a shift of the odds up to it, so risk still never falls."""

    stack: Stack
    key: NDArray

    @classmethod
    def learn(
        cls, features: Features, outcome: NDArray, subjects: NDArray, key: NDArray, workers: Workers
    ) -> "RiskCorrection":
        from sklearn.linear_model import Ridge

        rows = np.flatnonzero(~np.isnan(outcome))
        features = features.take(rows)
        learners = [boosting(trees=80, rate=0.06, leaf=40, depth=4, loss="squared_error"), Ridge(RISK_RIDGE)]
        risk = expit(features.log_odds)
        views = cls._views(features, key)
        stack, _ = Stack.learn(
            learners, views, risk, outcome[rows], subjects[rows], workers, power=2, n_folds=4
        )
        return cls(stack, key)

    def __call__(self, features: Features) -> NDArray:
        """How far to move the log-odds."""
        stacked = self.stack(self._views(features, self.key), expit(features.log_odds))
        shift = logit(stacked.clip(RISK_FLOOR, 1 - RISK_FLOOR)) - features.log_odds
        return shift.clip(-MOST_LOG_ODDS_SHIFT, MOST_LOG_ODDS_SHIFT)

    @staticmethod
    def _views(features: Features, key: NDArray) -> list[View]:
        risk = expit(features.log_odds)
        # How far the risk moves with its log-odds, as a share of how far a risk of a half does.
        leverage = 4 * (risk * (1 - risk))[:, None]
        return [
            View(features.record(key), np.zeros(len(risk))),
            View(features.complete(key) * leverage, risk),
        ]


@dataclass(frozen=True)
class ForecastCorrection:
    """Errors are measured in the stager's predictive SDs, so that one set of trees serves every marker."""

    stack: Stack
    key: NDArray
    linear: Any  # a ridge regression with one output per marker
    markers: Markers
    timescale: float

    @classmethod
    def learn(
        cls,
        features: Features,
        prediction: Prediction,
        truth: NDArray,
        subjects: NDArray,
        key: NDArray,
        forecasts: ForecastMap,
        workers: Workers,
    ) -> tuple["ForecastCorrection", Prediction]:
        """The correction, and the out-of-fold `prediction` corrected. Each argument has a row per query."""
        from sklearn.linear_model import Ridge
        from sklearn.model_selection import PredefinedSplit, cross_val_predict

        self = cls(Stack([], np.ones(1)), key, Ridge(RIDGE), forecasts.markers, forecasts.timescale)
        lower, upper = ((end - prediction.mean) / prediction.spread for end in self.markers.observe(truth))
        errors = np.nan_to_num(typical_scores(lower, upper).clip(-MOST_LINEAR_ERROR, MOST_LINEAR_ERROR))
        wide = self._wide(features, prediction)
        folds = PredefinedSplit(dealt_in_turn(subjects, 2))
        linear = cross_val_predict(self.linear, wide, errors, cv=folds).reshape(errors.shape)
        self.linear.fit(wide, errors)

        base, views = self._cells(features, prediction, linear)
        misses = self.markers.forward(truth) - self._bounded(prediction.mean)
        target = (misses / prediction.spread).ravel().clip(-MOST_TREE_ERROR, MOST_TREE_ERROR)
        cells = np.flatnonzero(~np.isnan(target))
        learners = [boosting(trees=trees, rate=0.2, leaf=100, depth=None) for trees in (50, 80)]
        views = [view.take(cells) for view in views]
        owners = subjects[cells // truth.shape[1]]
        stack, held_out = Stack.learn(
            learners, views, base[cells], target[cells], owners, workers, power=1, n_folds=2
        )

        shift = np.zeros(truth.shape)
        shift.flat[cells] = held_out
        return replace(self, stack=stack), _shifted(prediction, shift)

    def __call__(self, features: Features, prediction: Prediction) -> Prediction:
        linear = self.linear.predict(self._wide(features, prediction)).reshape(prediction.mean.shape)
        base, views = self._cells(features, prediction, linear)
        shift = self.stack(views, base).reshape(linear.shape)
        return _shifted(prediction, shift.clip(-MOST_FORECAST_SHIFT, MOST_FORECAST_SHIFT))

    def _bounded(self, z: NDArray) -> NDArray:
        return np.clip(z, *self.markers.forward(self.markers.bounds))

    def _wide(self, features: Features, prediction: Prediction) -> NDArray:
        horizon = np.log(np.clip(prediction.ahead / self.timescale, *HORIZON_RANGE))
        return np.column_stack([features.complete(self.key), horizon])

    def _cells(
        self, features: Features, prediction: Prediction, linear: NDArray
    ) -> tuple[NDArray, list[View]]:
        """A row per query and marker: the stager's and the linear answer, and the trees' two views.

        One set of trees starts from the stager's answer, and the other from the last value.
        """
        mean = prediction.mean
        spread = prediction.spread
        last, average, slope, now = np.moveaxis(features.markers, 2, 0)
        marker = np.arange(mean.shape[1])
        own = [marker, last, average - last, slope, mean - last, mean - now, now - last, mean, spread]
        ahead = prediction.ahead[:, None] / self.timescale
        best_last_values = features.markers[:, self.key[:SHARED_MARKERS], 0]
        shared = np.hstack([features.stage, features.context, ahead, best_last_values])
        own_cells = np.stack(np.broadcast_arrays(*own), axis=2).reshape(mean.size, -1)
        cells = np.hstack([own_cells, shared.repeat(len(marker), axis=0)])

        # Each answer as a shift from the stager's, in its SDs.
        centre = self._bounded(mean)
        no_shift = np.zeros(mean.size)
        to_linear = (self._bounded(mean + spread * linear) - centre) / spread
        to_last = np.nan_to_num((last - centre) / spread).clip(-MOST_SCORE, MOST_SCORE)
        base = np.column_stack([no_shift, to_linear.ravel()])
        return base, [View(cells, no_shift), View(cells, to_last.ravel())]


def _shifted(prediction: Prediction, shift: NDArray) -> Prediction:
    return replace(prediction, mean=prediction.mean + prediction.spread * shift)
