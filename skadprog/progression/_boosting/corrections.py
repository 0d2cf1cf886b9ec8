"""The three corrections: to staging, to risk and to forecasts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.calibration.forecasts import ForecastMap
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Prediction
from skadprog._numerics.workers import Workers
from skadprog.progression._boosting.features import Features
from skadprog.progression._boosting.stack import Stack, View, subject_folds

RIDGE = 3000.0


def boosting(trees: int, rate: float, leaf: int, depth: int | None, loss: str = "absolute_error") -> Any:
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
        learners = [boosting(100, 0.09, 20, 4)]
        views = cls._views(features, key)
        stack, _ = Stack.learn(
            learners, views, features.stage[:, 0], progress[rows], subjects[rows], 1, 4, workers
        )
        return cls(stack, key)

    def __call__(self, features: Features) -> NDArray:
        """How far to move the time since onset, in timescales."""
        return self.stack(self._views(features, self.key), features.stage[:, 0]) - features.stage[:, 0]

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
        learners = [boosting(80, 0.06, 40, 4, "squared_error"), Ridge(RIDGE / 3)]
        risk = expit(2 * features.stage[:, -1])
        views = cls._views(features, key)
        return cls(Stack.learn(learners, views, risk, outcome[rows], subjects[rows], 2, 4, workers)[0], key)

    def __call__(self, features: Features) -> NDArray:
        """How far to move the log-odds."""
        odds = 2 * features.stage[:, -1]
        stacked = self.stack(self._views(features, self.key), expit(odds))
        # Learners of a probability know little of its extremes: move the odds by a bounded factor.
        return (logit(stacked.clip(1e-3, 1 - 1e-3)) - odds).clip(-1, 1)

    @staticmethod
    def _views(features: Features, key: NDArray) -> list[View]:
        risk = expit(2 * features.stage[:, -1])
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
        ends = ((end - prediction.mean) / prediction.spread for end in self.markers.observe(truth))
        errors = np.nan_to_num(typical_scores(*ends).clip(-3, 3))
        wide = self._wide(features, prediction)
        folds = PredefinedSplit(subject_folds(subjects, 2))
        linear = cross_val_predict(self.linear, wide, errors, cv=folds).reshape(errors.shape)
        self.linear.fit(wide, errors)

        base, views = self._cells(features, prediction, linear)
        target = ((self.markers.forward(truth) - self._bounded(prediction.mean)) / prediction.spread).ravel()
        cells = np.flatnonzero(~np.isnan(target))
        learners = [boosting(50, 0.2, 100, None), boosting(80, 0.2, 100, None)]
        views = [view.take(cells) for view in views]
        owners = subjects[cells // truth.shape[1]]
        stack, held_out = Stack.learn(
            learners, views, base[cells], target[cells].clip(-8, 8), owners, 1, 2, workers
        )
        shift = np.zeros(truth.shape)
        shift.flat[cells] = held_out
        return replace(self, stack=stack), replace(
            prediction, mean=prediction.mean + prediction.spread * shift
        )

    def __call__(self, features: Features, prediction: Prediction) -> Prediction:
        linear = self.linear.predict(self._wide(features, prediction)).reshape(prediction.mean.shape)
        base, views = self._cells(features, prediction, linear)
        shift = self.stack(views, base).reshape(linear.shape).clip(-2, 2)
        return replace(prediction, mean=prediction.mean + prediction.spread * shift)

    def _bounded(self, z: NDArray) -> NDArray:
        return np.clip(z, *self.markers.forward(self.markers.bounds))

    def _wide(self, features: Features, prediction: Prediction) -> NDArray:
        horizon = np.log(np.clip(prediction.ahead / self.timescale, 0.05, 3))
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
        shared = np.hstack([features.stage, features.context, ahead, features.markers[:, self.key[:6], 0]])
        cells = np.hstack(
            [
                np.stack(np.broadcast_arrays(*own), axis=2).reshape(mean.size, -1),
                shared.repeat(len(marker), axis=0),
            ]
        )
        centre = self._bounded(mean)
        linear, last = ((z - centre) / spread for z in (self._bounded(mean + spread * linear), last))
        base = np.column_stack([np.zeros(mean.size), linear.ravel()])
        return base, [View(cells, base[:, 0]), View(cells, np.nan_to_num(last).clip(-4, 4).ravel())]
