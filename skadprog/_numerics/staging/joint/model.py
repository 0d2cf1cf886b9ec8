"""The joint model before calibration: its posterior over warps, and its prediction of later visits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.staging.joint.blocks import Blocks
from skadprog._numerics.staging.joint.filter import Cells, Dynamics, Step, run_filter
from skadprog._numerics.staging.joint.scores import NormalScores
from skadprog._numerics.staging.warps import WarpGrid, normalise

BATCH = 36  # subjects × blocks filtered together: enough to hide numpy's overhead, few enough for the cache


@dataclass(frozen=True)
class Prediction:
    """For each query: the moments of the markers' scores, and the subject's rate."""

    mean: NDArray  # (queries, markers)
    spread: NDArray
    rate: NDArray
    ahead: NDArray

    @classmethod
    def join(cls, parts: Iterable["Prediction"]) -> "Prediction":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, queries: NDArray | slice) -> "Prediction":
        return Prediction(*(array[queries] for array in vars(self).values()))


@dataclass(frozen=True)
class JointModel:
    scores: NormalScores
    blocks: Blocks
    dynamics: Dynamics
    grid: WarpGrid
    prior: NDArray  # over the nodes, for the whole cohort
    temper: NDArray  # per block, the power of its likelihood

    def steps(self, records: Records, log_labels: NDArray | None = None) -> Iterator[Iterator[Step]]:
        """The filter's steps, batch by batch. In training, `log_labels` (subjects, nodes) joins the prior."""
        z, side = self.scores.observe(records.values)
        cells = Cells(self.blocks.split(z, np.nan), self.blocks.split(side, 0), records.x, records.time)
        for batch in records.batches(max(BATCH // len(self.blocks.members), 6)):
            known = 0 if log_labels is None else log_labels[records.subject[batch[0]]]
            yield run_filter(self.dynamics, self.grid, cells, batch, np.log(self.prior) + known, self.temper)

    def log_posterior(self, loglik: NDArray) -> NDArray:
        return np.log(self.prior) + np.einsum("b,bsg->sg", self.temper, loglik)

    def log_likelihood(self, records: Records) -> NDArray:
        """Of each subject's whole record: (blocks, subjects, nodes)."""
        loglik = np.empty((len(self.temper), len(records.counts), len(self.prior)))
        for batch in self.steps(records):
            first, *_ = batch
            loglik[:, records.subject[first.rows]] = first.loglik
        return loglik

    def predict(self, records: Records, queries: Queries, posterior: NDArray | None = None) -> Prediction:
        """Answer the queries. A given `posterior` (rows, nodes) is filled with log-weights on the way."""
        shape = (len(queries.origin), len(self.scores.step))
        result = Prediction(np.empty(shape), np.empty(shape), np.empty(shape[0]), queries.ahead)
        _, drift, noise = np.einsum("kbmm->kbm", self.dynamics.covariances)[:, :, None]
        for batch in self.steps(records):
            for step in batch:
                log_weights = self.log_posterior(step.loglik)
                if posterior is not None:
                    posterior[step.rows] = log_weights
                asked, owners = queries.starting_at(step.rows)
                for start in range(0, len(asked), BATCH):
                    chosen, s = asked[start : start + BATCH], owners[start : start + BATCH]
                    time, ahead = records.time[step.rows[s]], queries.ahead[chosen]
                    weights = normalise(log_weights[s])
                    expected = self.dynamics.mean(self.grid.progress(time + ahead))
                    expected += step.level[:, s]
                    mean = (weights[:, None] @ expected)[:, :, 0]
                    variance = (weights[:, None] @ np.square(expected, out=expected))[:, :, 0] - mean**2
                    variance += np.einsum("bsmm->bsm", step.variance)[:, s] + drift * ahead[:, None] + noise
                    result.mean[chosen] = self.blocks.join(mean + self.dynamics.effects(queries.x[chosen]))
                    result.spread[chosen] = self.blocks.join(np.sqrt(variance))
                    result.rate[chosen] = weights @ self.grid.r
        return result
