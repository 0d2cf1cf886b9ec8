"""What those who left a trial would have measured, judged by those who were like them and stayed.

For each window, those who left last are predicted first. They then count among the donors for those who left
before them. That is right if leaving depends on anything that was recorded until then.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.histories import Histories

FEWEST = 3  # subjects of an arm from whom anything is learned
# The ridge penalty of each kind of term, per term of that kind. It counts as so many subjects, so it steadies
# a small trial and leaves a large one alone.
MAIN, LATEST, EARLIER, FINER = 0.01, 0.5, 1.0, 5.0


@dataclass(frozen=True)
class Regression:
    """Of the endpoint in one window, on what some leavers had shown."""

    target: int
    windows: NDArray  # per column, the last that is used
    donors: NDArray
    leavers: NDArray

    def operators(self, histories: Histories, x: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The terms of the donors and of the leavers, and the map from donors' values to coefficients."""
        rows = np.append(self.donors, self.leavers)
        arms = histories.arms[rows]
        latest, earlier = (_standardised(each[rows]) for each in histories.known(self.windows))
        main = np.column_stack([_standardised(x[rows]), latest[:, 0]])
        by_arm = ((arms - arms.mean(axis=0))[:, :, None] * latest[:, None]).reshape(len(rows), -1)
        finer = np.hstack([by_arm, _standardised(np.abs(latest))])
        kinds = [(arms, 0.0), (main, MAIN), (latest[:, 1:], LATEST), (earlier, EARLIER), (finer, FINER)]
        penalty = np.concatenate([np.full(terms.shape[1], each * terms.shape[1]) for terms, each in kinds])
        donors, leavers = np.vsplit(np.hstack([terms for terms, _ in kinds]), [len(self.donors)])
        return donors, leavers, np.linalg.inv(donors.T @ donors + np.diag(penalty)) @ donors.T


@dataclass(frozen=True)
class Missed:
    """The visits that subjects missed after their last value of the endpoint."""

    histories: Histories
    x: NDArray  # (subjects, covariates), from the randomisation
    values: NDArray  # (subjects, windows): the endpoint, as measured or predicted
    predicted: NDArray  # true where it is predicted
    steps: list[tuple[Regression, NDArray]]  # in the order in which they were made, with the residuals

    @classmethod
    def predict(cls, histories: Histories, x: NDArray) -> "Missed":
        values = histories.values[..., 0].copy()
        steps = []
        for target in range(1, values.shape[1]):
            for regression in _regressions(histories, target):
                donors, leavers, solver = regression.operators(histories, x)
                outcome = values[regression.donors, target]
                coef = solver @ outcome
                values[regression.leavers, target] = leavers @ coef
                leverage = np.vecdot(donors, solver.T)
                # A fit draws near to its own donors, so their residuals understate its errors.
                residuals = (outcome - donors @ coef) / np.sqrt((1 - leverage).clip(1e-6))
                steps.append((regression, residuals))
        return cls(histories, x, values, ~np.isnan(values) & ~histories.measured[..., 0], steps)

    def rows(self) -> tuple[NDArray, NDArray, NDArray]:
        """The value, time and subject of each. Its time is the mean of the real ones in its window."""
        subject, window = np.nonzero(self.predicted)
        counts = self.histories.measured[..., 0].sum(axis=0)
        times = np.nansum(self.histories.times, axis=0) / np.maximum(counts, 1)
        return self.values[subject, window], times[window].round(12), subject

    def influence(self, weights: NDArray) -> NDArray:
        """(subjects, sums): what each subject's luck, as a donor, adds to weighted sums over the `rows`."""
        carried = np.zeros((*self.values.shape, weights.shape[1]))
        carried[self.predicted] = weights
        influence = np.zeros((len(carried), weights.shape[1]))
        for regression, residuals in reversed(self.steps):
            _, leavers, solver = regression.operators(self.histories, self.x)
            passed = solver.T @ (leavers.T @ carried[regression.leavers, regression.target])
            carried[regression.donors, regression.target] += passed
            influence[regression.donors] += passed * residuals[:, None]
        return influence


def _regressions(histories: Histories, target: int) -> list[Regression]:
    """One for each pair of a last window with the endpoint, and a last one with any marker."""
    measured = histories.measured
    complete = measured[:, target, 0].copy()
    if (complete @ histories.arms).min() < FEWEST:
        return []
    left = np.flatnonzero(histories.last < target)
    last_seen = (histories.seen[left, :target] * np.arange(target)).max(axis=1)
    pairs = np.column_stack([histories.last[left], last_seen])
    regressions = []
    for last, seen in np.unique(pairs, axis=0)[::-1]:
        leavers = left[(pairs == [last, seen]).all(axis=1)]
        donors = complete & measured[:, last, 0] & histories.seen[:, seen]
        if (donors @ histories.arms).min() < FEWEST:
            donors = complete
        # The donors' fresh values would say nothing of a column that the leavers lack.
        windows = np.where(measured[leavers, seen].mean(axis=0) > 0.5, seen, last)
        regressions.append(Regression(target, windows, np.flatnonzero(donors), leavers))
        complete[leavers] = True
    return regressions


def _standardised(values: NDArray) -> NDArray:
    """A constant column becomes 0."""
    spread = values.std(axis=0)
    varies = spread > 1e-9 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, spread, np.inf)
