"""The stager's answers, corrected by learners trained on its out-of-fold results."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.utils import gen_batches

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.staging.joint.answers import JointWarps
from skadprog._numerics.staging.joint.forecast_map import ForecastMap
from skadprog._numerics.staging.joint.labels import guess_unlabelled
from skadprog._numerics.staging.joint.model import Prediction
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.warps import normalise
from skadprog._table.visits import Visits
from skadprog.progression._base import Forecaster
from skadprog.progression._boosting.corrections import ForecastCorrection, RiskCorrection, StagingCorrection
from skadprog.progression._boosting.features import HORIZON, Features, describe
from skadprog.progression._boosting.stack import FEWEST_SUBJECTS
from skadprog.progression._time_warp import TimeWarpRegressor

KEY_MARKERS = 16  # the best markers, whose histories every learner sees
MOST_ROWS, MOST_CELLS = 30_000, 200_000  # visits, and forecasts of one marker, that the learners train on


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

    Examples
    --------
    >>> from skadprog import BoostedForecaster
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(100, random_state=0)
    >>> X, onset = cohort.visits[cohort.scores], label_onset(cohort.visits)
    >>> forecaster = BoostedForecaster().fit(X, onset["progress"], converted=onset["converted"])
    >>> forecaster.risk(X, horizon=[1, 3]).columns.tolist()
    [1.0, 3.0]
    """

    def __init__(self, stager: TimeWarpRegressor | None = None) -> None:
        self.stager = stager

    def _fit(self, visits: Visits, progress: NDArray, converted: NDArray) -> None:
        stager = TimeWarpRegressor() if self.stager is None else clone(self.stager)
        if not isinstance(stager, TimeWarpRegressor) or (stager.method, stager.history) != ("joint", "past"):
            raise ValueError(
                f'`stager` must be a TimeWarpRegressor with method="joint" and history="past": {stager!r}.'
            )
        records, onsets = stager._prepare(visits, progress, converted)
        folds = stager._fit_joint(records, onsets)
        self.stager_, self.markers_ = stager, stager.markers_

        stride = len(records.time) // MOST_ROWS + 1
        tasks = [(warps, records.take(fold[::stride]), onsets.take(fold[::stride])) for fold, warps in folds]
        features, predictions, outcomes = zip(
            *stager._workers.map(_held_out, tasks, len(tasks), "Boosting"), strict=True
        )
        subjects = np.concatenate([fold[::stride] for fold, _ in folds])
        held = records.take(subjects), onsets.take(subjects)
        self._learn(
            *held, Features.join(list(features)), Prediction.join(predictions), np.concatenate(outcomes)
        )

    def _learn(
        self, records: Records, onsets: Onsets, features: Features, prediction: Prediction, outcome: NDArray
    ) -> None:
        stager, forecasts = self.stager_, self._warps.forecasts
        merit = stager.model_.curves_.discriminability()[stager.runner_.modelled].round(9)
        key, unit = np.argsort(-merit, kind="stable")[:KEY_MARKERS], forecasts.timescale
        self.staging_ = StagingCorrection.learn(
            features, onsets.progress(records) / unit, records.subject, key
        )
        self.risk_ = RiskCorrection.learn(features, outcome, records.subject, key)
        self.correction_, self.forecasts_ = None, forecasts
        origin, target = records.pairs(3)
        pairs = slice(None, None, len(origin) * records.values.shape[1] // MOST_CELLS + 1)
        origin, truth, prediction = origin[pairs], records.values[target[pairs]], prediction.take(pairs)
        if len(np.unique(records.subject[origin])) >= FEWEST_SUBJECTS:
            self.correction_, corrected = ForecastCorrection.learn(
                features.take(origin), prediction, truth, records.subject[origin], key, forecasts
            )
            self.forecasts_ = ForecastMap.learn(
                forecasts.scores, corrected, truth, records.worth(len(truth)), unit
            )

    @property
    def _stager(self) -> TimeWarpRegressor:
        return self.stager_

    @property
    def _warps(self) -> JointWarps:
        assert isinstance(self.stager_.warps_, JointWarps)
        return self.stager_.warps_

    def _since_onset(self, records: Records, q: NDArray) -> NDArray:
        features, _, posterior = describe(self._warps, records)
        shift = self.staging_(features) * self.forecasts_.timescale
        since = self._warps.since_onset(posterior, records.time, q) + shift[:, None]
        return np.minimum(since, 0) if self._warps.onsets.final else since

    def _risk(self, records: Records, horizons: NDArray) -> NDArray:
        features, _, posterior = describe(self._warps, records)
        return expit(
            logit(self._warps.risk(posterior, records.time, horizons)) + self.risk_(features)[:, None]
        )

    def _forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        features, prediction, _ = describe(self._warps, records, queries)
        if self.correction_ is not None:
            batches = gen_batches(len(queries.origin), MOST_CELLS // prediction.mean.shape[1])
            prediction = Prediction.join(
                self.correction_(features.take(queries.origin[batch]), prediction.take(batch))
                for batch in batches
            )
        return self.forecasts_(prediction, q)


def _held_out(warps: JointWarps, records: Records, onsets: Onsets) -> tuple[Features, Prediction, NDArray]:
    """Features, forecasts of later visits, and for each visit before onset whether onset came in time.

    Where follow-up ends too soon to tell, the outcome is the stager's probability given that much.
    """
    features, prediction, posterior = describe(warps, records, Queries.between(records, *records.pairs(3)))
    weights, time = normalise(posterior[records.last]), records.time
    onsets = guess_unlabelled(warps.grid, onsets, weights, warps.noticed).take(records.subject)
    horizon = np.full(len(time), HORIZON * warps.forecasts.timescale)
    so_far, risk = warps.risk(
        posterior, time, np.column_stack([(onsets.after - time).clip(0, horizon), horizon])
    ).T
    outcome = np.where(onsets.by - time <= horizon, 1.0, (risk - so_far) / (1 - so_far + 1e-9))
    outcome = np.where(onsets.seen, onsets.time - time <= horizon, outcome)
    return features, prediction, np.where(onsets.ahead_of(time), outcome, np.nan)
