"""The E-step: draw each subject's warp from its posterior, and sum what the M-step needs."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records
from skadprog._numerics.staging.joint.filter import Step
from skadprog._numerics.staging.joint.labels import log_labels, within_follow_up
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.warps import normalise


@dataclass(frozen=True)
class Statistics:
    """Sums over subjects. The score of a covariance is (seen − expected) / 2."""

    normal: NDArray  # (b, m·k + 1, m·k + 1): the normal equations of the mean, the residual last
    seen: NDArray  # (3, b, m, m), for A, C and B
    expected: NDArray
    posterior: NDArray  # (2, nodes), of subjects without and with a seen onset
    onsets: NDArray  # (2,), onsets during follow-up: expected among the unlabelled, and recorded

    def plus(self, other: "Statistics", times: float = 1.0) -> "Statistics":
        return Statistics(*(getattr(self, f.name) + times * getattr(other, f.name) for f in fields(self)))


def collect(
    model: JointModel, records: Records, onsets: Onsets, noticed: float, chance: NDArray
) -> tuple[Statistics, NDArray]:
    """The sums, and `JointModel.log_likelihood`.

    `chance` (draws, subjects) holds numbers between 0 and 1, each of which picks a warp.
    """
    grid, (n_blocks, k, m) = model.grid, model.dynamics.coef.shape
    labels = log_labels(grid, onsets, noticed)
    loglik, weights = np.empty((n_blocks, *labels.shape)), np.empty_like(labels)
    normal, moments = np.zeros((n_blocks, m * k + 1, m * k + 1)), np.zeros((2, 3, n_blocks, m, m))
    for batch in model.steps(records, labels):
        steps = list(batch)
        who = records.subject[steps[0].rows]
        loglik[:, who] = steps[0].loglik
        weights[who] = normalise(model.log_posterior(steps[0].loglik) + labels[who])
        for draw in chance:
            node = (weights[who, :-1].cumsum(axis=1) < draw[who, None]).sum(axis=1)
            residuals = _add_normal_equations(normal, model, records, steps, node)
            _add_moments(moments, records, steps, residuals)
    normal, moments = normal / len(chance), moments / len(chance)

    unlabelled = onsets.unlabelled
    within = within_follow_up(grid, onsets.followed[unlabelled])
    missed = np.vecdot(weights[unlabelled], (1 - noticed) * within / (1 - noticed * within)).sum()
    recorded = ((onsets.time > 0) & (onsets.time <= onsets.followed)).sum()
    posterior = np.array([~onsets.seen, onsets.seen]) @ weights
    return Statistics(normal, moments[0], moments[1], posterior, np.array([missed, recorded])), loglik


def _add_normal_equations(
    normal: NDArray, model: JointModel, records: Records, steps: list[Step], node: NDArray
) -> list[NDArray]:
    """Generalised least squares: pass the design through the same filter as the data.

    Returns each step's innovations of the residuals, times their precision.
    """
    dynamics, grid = model.dynamics, model.grid
    n_blocks, k, m = dynamics.coef.shape
    marker, column = np.arange(m)[:, None], np.arange(m * k).reshape(m, k)
    level, residuals = np.zeros((n_blocks, len(node), m, m * k + 1)), []
    for step in steps:
        s = len(step.rows)
        progress = grid.p0[node[:s]] + grid.r[node[:s]] * records.time[step.rows]
        design = np.hstack([dynamics.spline(progress), records.x[step.rows]])
        innovation = -level[:, :s]
        innovation[:, :, marker, column] += design[:, None]
        innovation[..., -1] += step.observed - design @ dynamics.coef
        weighted = step.precision @ innovation
        normal += innovation.reshape(n_blocks, s * m, -1).mT @ weighted.reshape(n_blocks, s * m, -1)
        if step is not steps[-1]:
            level[:, :s] += step.gain.mT @ innovation
        residuals.append(weighted[..., -1].copy())
    return residuals


def _add_moments(moments: NDArray, records: Records, steps: list[Step], residuals: list[NDArray]) -> None:
    """The disturbance smoother (Durbin and Koopman): r is the score of the level, and N its variance."""
    seen, expected = moments
    r, N = np.zeros_like(residuals[0]), np.zeros_like(steps[0].precision)
    for visit, step in reversed(list(enumerate(steps))):
        s, gain = len(step.rows), step.gain
        noise = residuals[visit] - np.vecdot(gain, r[:, :s, None])
        carried = gain @ N[:, :s]
        noise_variance = step.precision + carried @ gain.mT
        seen[2] += noise.mT @ noise
        expected[2] += noise_variance.sum(axis=1)
        r[:, :s] += noise
        N[:, :s] += noise_variance - carried - carried.mT
        # The level enters with covariance A at the first visit, and gains C · Δt before each later one.
        gap = records.time[step.rows] - records.time[step.rows - 1] if visit else np.ones(s)
        seen[min(visit, 1)] += (r[:, :s].mT * gap) @ r[:, :s]
        expected[min(visit, 1)] += np.einsum("s,bsij->bij", gap, N[:, :s])
