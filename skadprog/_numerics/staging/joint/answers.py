"""The calibrated joint model: every answer that a user gets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.staging import warps
from skadprog._numerics.staging.calibration import QuantileMap, RiskMap
from skadprog._numerics.staging.joint.forecast_map import ForecastMap
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.joint.onset_times import OnsetTimes
from skadprog._numerics.staging.warps import WarpGrid, normalise


@dataclass(frozen=True)
class JointWarps:
    model: JointModel
    onsets: OnsetTimes
    staging: QuantileMap
    risks: RiskMap
    forecasts: ForecastMap
    noticed: float  # see `log_labels`

    @property
    def grid(self) -> WarpGrid:
        return self.model.grid

    def log_posteriors(self, records: Records) -> Iterator[tuple[NDArray, NDArray]]:
        for batch in self.model.steps(records):
            for step in batch:
                yield step.rows, self.model.log_posterior(step.loglik)

    def warp(self, log_weights: NDArray, time: NDArray) -> NDArray:
        weights = normalise(log_weights)
        rate = weights @ self.grid.r
        return np.column_stack([weights @ self.grid.p0 + rate * time, rate])

    def since_onset(self, log_weights: NDArray, time: NDArray, q: NDArray) -> NDArray:
        return self.onsets.since(normalise(log_weights), time, ndtr(self.staging(q)[:, 0].clip(-6, 6)))

    def risk(self, log_weights: NDArray, time: NDArray, horizons: NDArray) -> NDArray:
        return self.risks(warps.risk(self.grid, normalise(log_weights), time, horizons), time, horizons)

    def forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        return self.forecasts(self.model.predict(records, queries), q)
