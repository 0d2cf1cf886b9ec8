"""The filter and the smoother against the dense multivariate normal that they stand for."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.splines import Spline
from skadprog._numerics.staging.joint import filter as kalman
from skadprog._numerics.staging.joint.blocks import Blocks
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.joint.scores import NormalScores
from skadprog._numerics.staging.joint.statistics import collect
from skadprog._numerics.staging.joint.tempering import best_temper
from skadprog._numerics.staging.joint.update import _covariances
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.warps import WarpGrid, normalise

RNG = np.random.default_rng(0)
TIME, X = np.array([0, 0.7, 2.0, 2.6]), RNG.normal(size=(4, 1))
VALUES = np.array([[0.3, -0.2], [np.nan, 0.4], [1.1, 0.2], [0.9, np.nan]])
RECORDS, SEEN = Records(VALUES, X, TIME, np.array([4])), ~np.isnan(VALUES.ravel())
COVARIANCES = np.array([[[0.6, 0.2], [0.2, 0.5]], [[0.1, -0.03], [-0.03, 0.05]], [[0.2, 0.1], [0.1, 0.3]]])
SPLINE, COEF = Spline(np.array([-4.0, 0, 8])), RNG.normal(0, 0.5, (6, 2))
IDENTITY = np.tile([-1e3, 1e3], (2, 1))
MODEL = JointModel(
    NormalScores(IDENTITY, IDENTITY, np.tile([[-np.inf], [np.inf]], 2), np.zeros(2), np.full(2, np.nan)),
    Blocks(np.array([[0, 1]])),
    kalman.Dynamics(SPLINE, COEF[None], COVARIANCES[:, None]),
    WarpGrid(np.array([-3.0, -1, 0.5]), np.array([0.5, 1.5]), 0.2),
    np.full(6, 1 / 6),
    np.ones(1),
)


@pytest.fixture(autouse=True)
def _gaussian(monkeypatch):
    monkeypatch.setattr(kalman, "TAILS", 1e9)


def patterns(time):
    return np.ones((len(time),) * 2), np.minimum.outer(time, time), np.eye(len(time))


def dense(time):
    return sum(np.kron(pattern, matrix) for pattern, matrix in zip(patterns(time), COVARIANCES, strict=True))


def design(node, time=TIME, x=X):
    return np.hstack([SPLINE(MODEL.grid.p0[node] + MODEL.grid.r[node] * time), x])


def dense_weights():
    laws = (
        stats.multivariate_normal((design(g) @ COEF).ravel()[SEEN], dense(TIME)[SEEN][:, SEEN])
        for g in range(6)
    )
    return normalise(np.array([law.logpdf(VALUES.ravel()[SEEN]) for law in laws]))


def test_the_likelihood_of_each_warp_is_the_dense_normals():
    assert_allclose(normalise(MODEL.log_likelihood(RECORDS)[0, 0]), dense_weights(), atol=2e-3)


def test_a_prediction_is_the_mixture_of_conditional_normals():
    time, x = np.append(TIME, 4.0), np.vstack([X, [0.5]])
    full, past = dense(time), np.flatnonzero(SEEN)
    regression = full[-2:, past] @ np.linalg.inv(full[past][:, past])
    means = np.array([(design(g, time, x) @ COEF).ravel() for g in range(6)])
    means = means[:, -2:] + (VALUES.ravel()[past] - means[:, past]) @ regression.T
    mean = dense_weights() @ means
    variance = np.diag(full[-2:, -2:] - regression @ full[past, -2:]) + dense_weights() @ (means - mean) ** 2
    prediction = MODEL.predict(RECORDS, Queries(np.array([3]), np.array([1.4]), x[-1:]))
    assert_allclose([prediction.mean[0], prediction.spread[0] ** 2], [mean, variance], atol=2e-3)
    assert_allclose(prediction.rate, dense_weights() @ MODEL.grid.r, atol=2e-3)


def test_the_sums_are_least_squares_and_the_scores_of_the_covariances():
    unknown = Onsets(*np.array([[np.nan], [-np.inf], [np.inf], [2.6]]))
    sums, _ = collect(MODEL, RECORDS, unknown, 0.0, np.zeros((1, 1)))  # chance 0 picks the first node
    precision = np.zeros((8, 8))
    precision[np.ix_(SEEN, SEEN)] = np.linalg.inv(dense(TIME)[SEEN][:, SEEN])
    residual = np.nan_to_num(VALUES - design(0) @ COEF).ravel()
    columns = np.column_stack([np.einsum("jk,ab->jabk", design(0), np.eye(2)).reshape(8, -1), residual])
    assert_allclose(sums.normal[0], columns.T @ precision @ columns, atol=1e-10)
    u = precision @ residual
    for k, pattern in enumerate(patterns(TIME)):
        assert_allclose(
            sums.seen[k, 0], np.einsum("jk,jakb->ab", pattern, np.outer(u, u).reshape(4, 2, 4, 2))
        )
        assert_allclose(sums.expected[k, 0], np.einsum("jk,jakb->ab", pattern, precision.reshape(4, 2, 4, 2)))


def test_repeated_updates_recover_the_covariances(rng):
    n = 4000
    values = rng.multivariate_normal((design(0) @ COEF).ravel(), dense(TIME), n).reshape(-1, 2)
    records = Records(values, np.tile(X, (n, 1)), np.tile(TIME, n), np.full(n, 4))
    unknown = Onsets(*np.repeat([[np.nan], [-np.inf], [np.inf], [2.6]], n, axis=1))
    found = 0.3 * np.tile(np.eye(2), (3, 1, 1, 1))
    for _ in range(8):
        model = replace(MODEL, dynamics=kalman.Dynamics(SPLINE, COEF[None], found))
        found = _covariances(found, collect(model, records, unknown, 0.0, np.zeros((1, n)))[0], 1.0)
    assert_allclose(found[:, 0], COVARIANCES, atol=0.05)


def test_a_censored_value_moves_the_level_as_its_tail_does(rng):
    scores = replace(MODEL.scores, bounds=np.array([[0.0, -np.inf], [np.inf, np.inf]]))
    flat = replace(
        MODEL, scores=scores, dynamics=kalman.Dynamics(SPLINE, 0 * COEF[None], COVARIANCES[:, None])
    )
    (step,) = next(flat.steps(Records(np.array([[0.0, 0.5]]), X[:1], TIME[:1], np.array([1]))))
    level, noise = (rng.multivariate_normal([0, 0], COVARIANCES[k], 2_000_000) for k in (0, 2))
    alike = level[((level + noise)[:, 0] < 0) & (np.abs((level + noise)[:, 1] - 0.5) < 0.03)]
    assert_allclose(step.level[0, 0, 0], alike.mean(axis=0), atol=0.01)
    assert_allclose(step.variance[0, 0], np.cov(alike.T), atol=0.01)


def test_evidence_counted_four_times_is_tempered_to_a_quarter(rng):
    nodes, truth = np.linspace(-4, 4, 41), rng.normal(size=(3000, 1))
    loglik = -0.5 * (truth + rng.normal(size=truth.shape) - nodes) ** 2
    temper = best_temper(-0.5 * nodes**2, 4 * loglik[None], -0.5 * ((truth - nodes) / 0.15) ** 2)
    assert temper == pytest.approx(0.25, rel=0.15)


def test_the_labels_join_the_posterior_and_the_sums_are_the_mean_over_draws():
    records = Records(np.tile(VALUES, (2, 1)), np.tile(X, (2, 1)), np.tile(TIME, 2), np.array([4, 4]))
    onsets = Onsets(np.array([np.nan, 1.5]), np.full(2, -np.inf), np.full(2, np.inf), np.full(2, 2.6))
    low, high, both = (
        collect(MODEL, records, onsets, 0.7, np.outer(draws, [1, 1]))[0]
        for draws in ([0.01], [0.99], [0.01, 0.99])
    )
    grid = MODEL.grid
    onset = stats.norm(-grid.p0 / grid.r, grid.spread / grid.r)
    during = onset.cdf(2.6) - onset.cdf(0)
    joint = dense_weights() * [1 - 0.7 * during, onset.pdf(1.5)]
    assert_allclose(both.posterior, joint / joint.sum(axis=1, keepdims=True), atol=2e-3)
    assert_allclose(both.onsets, [0.3 * dense_weights() @ during / joint[0].sum(), 1], atol=2e-3)
    for found, expected in zip(astuple(both.plus(both).plus(low, -1)), astuple(high), strict=True):
        assert_allclose(found, expected, atol=1e-10)


def test_a_value_is_an_outlier_only_if_the_warps_that_the_label_allows_make_it_one():
    label, record = np.log([[1e-99] * 5 + [1]]), Records(VALUES[:1] + 5, X[:1], TIME[:1], np.array([1]))
    (labelled,) = next(MODEL.steps(record, label))
    (certain,) = next(replace(MODEL, prior=np.exp(label[0])).steps(record))
    assert_allclose(labelled.level, certain.level)


def test_with_little_evidence_the_powers_are_pulled_towards_a_shared_fifth():
    nodes, truth = np.linspace(-4, 4, 21), np.random.default_rng(0).normal(size=(12, 1))
    noise = np.random.default_rng(1).normal(size=(2, 12, 1))
    loglik, labels = -((truth + noise - nodes) ** 2), stats.norm.pdf(truth, nodes, 0.4)

    def loss(log_temper):
        posterior = special.softmax(np.tensordot(np.exp(log_temper), loglik, 1) - nodes**2 / 2, axis=1)
        prior = stats.norm(np.log(0.1), np.sqrt(2))
        return -np.log(np.vecdot(posterior, labels)).sum() - prior.logpdf(log_temper).sum()

    found = best_temper(-(nodes**2) / 2, loglik, np.log(labels))
    assert_allclose(np.log(found), optimize.minimize(loss, np.zeros(2)).x, atol=0.051)
