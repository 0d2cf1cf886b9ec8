"""A stager with its three corrections."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from skadprog._numerics.calibration.forecasts import ForecastMap
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.landmarks import Exposure
from skadprog._numerics.calibration.own_onset import OwnOnset
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.posterior import Posterior, Prediction
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.tolerances import SLACK, TINY
from skadprog._numerics.workers import Workers
from skadprog.progression._boosting.corrections import ForecastCorrection, RiskCorrection, StagingCorrection
from skadprog.progression._boosting.features import Features
from skadprog.progression._boosting.stack import FEWEST_SUBJECTS

HORIZON = 1.5  # timescales; the horizon at which risk is learned, if follow-up is long enough
MOST_OF_FOLLOW_UP = 0.7  # and its largest share of the follow-up, near whose end few outcomes are known
MOST_CELLS = 100_000  # forecasts of one marker that the learners train on, or answer at once


@dataclass(frozen=True)
class Boosted(Stager):
    horizon: float
    staging: StagingCorrection
    risks: RiskCorrection
    correction: ForecastCorrection | None

    @classmethod
    def over(cls, stager: Stager, held: HeldOut, key: NDArray, workers: Workers) -> "Boosted":
        """`key` holds the markers whose histories every learner sees."""
        records = held.records
        unit = stager.course.dynamics.timescale
        horizon = min(HORIZON * unit, MOST_OF_FOLLOW_UP * stager.hazards.edges[-1])
        own = stager.own_onset(records, held.posterior)
        features = Features.of(stager, own, horizon)
        parts = parts_of(stager)
        progress = held.onsets.progress(records) / unit
        staging = StagingCorrection.learn(features, progress, records.subject, key, workers)
        outcomes = _outcomes(own, held, horizon)
        risks = RiskCorrection.learn(features, outcomes, records.subject, key, workers)

        n_cells = len(held.origin) * records.values.shape[1]
        pairs = slice(None, None, n_cells // MOST_CELLS + 1)
        held = replace(
            held, origin=held.origin[pairs], target=held.target[pairs], prediction=held.prediction.take(pairs)
        )
        origin = held.origin
        correction = None
        if len(np.unique(records.subject[origin])) >= FEWEST_SUBJECTS:
            prediction = stager.shift(held.prediction, unit)
            correction, corrected = ForecastCorrection.learn(
                features.take(origin),
                prediction,
                held.truth,
                records.subject[origin],
                key,
                stager.forecasts,
                workers,
            )
            parts["forecasts"] = ForecastMap.learn(stager.course, corrected, held)
        return cls(**parts, horizon=horizon, staging=staging, risks=risks, correction=correction)

    def _since_if_seen(self, records: Records, posterior: Posterior, q: NDArray) -> NDArray:
        plain = super().own_onset(records, posterior)
        shift = self.staging(self._features(plain)) * self.course.dynamics.timescale
        return plain.within_limits(self.since_seen(plain, q) + shift[:, None])

    def own_onset(self, records: Records, posterior: Posterior) -> OwnOnset:
        """The odds of onset move alike up to the horizon that was learned; later hazards stay as they are."""
        plain = super().own_onset(records, posterior)
        rates = plain.rates.copy()
        widths = np.diff(self.hazards.edges)
        total = np.cumsum(rates[0] * widths, axis=1) + TINY  # the cumulative hazard
        log_odds = total + np.log(-np.expm1(-total))
        log_odds += self.risks(self._features(plain))[:, None]
        moved_total = np.logaddexp(0, log_odds)
        moved = np.diff(moved_total, prepend=0).clip(0) / widths
        within_horizon = np.diff(self.hazards.edges.clip(max=self.horizon))
        rates[0] += (moved - rates[0]) * within_horizon / widths
        return replace(plain, rates=rates)

    def _corrected(
        self, records: Records, queries: Queries, posterior: Posterior, plain: Prediction
    ) -> Prediction:
        shifted = super()._corrected(records, queries, posterior, plain)
        if self.correction is None:
            return shifted
        features = self._features(super().own_onset(records, posterior))
        batches = gen_batches(len(queries.origin), MOST_CELLS // plain.mean.shape[1])
        parts = [self.correction(features.take(queries.origin[some]), shifted.take(some)) for some in batches]
        return Prediction.join(parts)

    def _features(self, plain: OwnOnset) -> Features:
        """The learners were not told who had converted."""
        untold = replace(plain.records, converted=None)
        return Features.of(self, replace(plain, records=untold), self.horizon)


def parts_of(stager: Stager) -> dict:
    return {field.name: getattr(stager, field.name) for field in fields(Stager)}


def _outcomes(own: OwnOnset, held: HeldOut, horizon: float) -> NDArray:
    """For each visit before an event, whether onset came in time; NaN for the others.

    Where follow-up ends too soon to tell, it is the stager's probability given that much.
    """
    fates = Exposure.of(own.course, held)
    hazards = own.hazards
    rates = own.rates[:, fates.rows]
    until_the_end = np.minimum(fates.duration, horizon)
    spans = np.column_stack([until_the_end, np.full(len(fates.rows), horizon)])
    risks = np.array([hazards.incidence(rates, spans, event) for event in hazards.causes])
    onset_by_the_end, onset_by_horizon = risks[0].T
    free_at_the_end = 1 - risks[:, :, 0].sum(axis=0)
    onset_later = (onset_by_horizon - onset_by_the_end) / (free_at_the_end + SLACK)
    onset_in_time = (fates.event == 1) & (fates.duration <= horizon)
    outcome = np.where(fates.event > 0, onset_in_time, onset_later)

    # A visit may have several fates, each with a weight. It counts if it is more likely at risk than not.
    n_rows = len(held.records.time)
    weight = np.bincount(fates.rows, fates.weight, n_rows)
    total = np.bincount(fates.rows, fates.weight * outcome, n_rows)
    return np.divide(total, weight, out=np.full(n_rows, np.nan), where=weight > 0.5)
