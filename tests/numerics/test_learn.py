"""The bookkeeping of the stochastic EM: who is drawn, how sums are combined, and what is held out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog._numerics.records import Records
from skadprog._numerics.staging.joint import calibrate, learn
from skadprog._numerics.staging.joint.start import broad_prior
from skadprog._numerics.staging.joint.statistics import Statistics
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.workers import Workers

RECORDS = Records(
    np.random.default_rng(0).normal(size=(120, 1)),
    np.empty((120, 0)),
    np.tile([0, 2, 4.0], 40),
    np.full(40, 3),
)
ONSETS = Onsets(
    np.append(np.full(30, np.nan), np.linspace(1, 3, 10)), *np.outer([-np.inf, np.inf, 4], np.ones(40))
)


@pytest.fixture
def run(monkeypatch):
    """Learning with an E-step that counts its subjects, and an M-step that changes nothing."""
    e_steps, m_steps = [], []

    def collect(model, records, onsets, noticed, chance):
        e_steps.append((model.prior, onsets.seen, chance))
        counts = np.array([np.sum(~onsets.seen), np.sum(onsets.seen)])
        return Statistics(0, 0, 0, counts, counts * [0.2, 1]), np.zeros((1, counts.sum(), len(model.prior)))

    def update(model, sums, *settings):
        m_steps.append(sums.posterior.tolist())
        return model

    monkeypatch.setattr(learn, "collect", collect)
    monkeypatch.setattr(learn, "update", update)
    monkeypatch.setattr(learn, "SAMPLE", (15, 10))
    monkeypatch.setattr(learn, "CHUNK", 8)
    monkeypatch.setattr(learn, "DRAWS", 120)
    learned = learn.learn(RECORDS, ONSETS, np.array([[-np.inf], [np.inf]]), True, 1.0, Workers())
    return learned, e_steps, m_steps


def test_converters_come_first_then_a_sample_then_all_but_each_fold_and_at_last_everyone(run):
    assert run[2] == [[0, 10]] * 2 + [[15, 10]] * 6 + [[22, 8]] * 2 + [[23, 7]] * 2 + [[30, 10]]


def test_the_prior_after_the_warm_up_mixes_the_two_groups_by_their_shares(run):
    learned, ((first, *_), *_), _ = run
    assert_allclose(learned.model.prior, 0.25 * first + 0.75 * broad_prior(learned.model.grid))


def test_the_share_of_noticed_onsets_is_the_whole_cohorts_with_one_imagined_onset(run):
    assert run[0].noticed == pytest.approx((10 + 0.9) / (10 + 0.2 * 30 + 1))


def test_the_last_two_rounds_draw_one_warp_from_each_third_of_the_posterior(run):
    chances = [chance for *_, chance in run[1]]
    assert_array_equal(np.bincount([len(each) for chance in chances for each in chance.T]), [0, 145, 0, 65])
    assert (np.floor(3 * chances[-1].T) == [0, 1, 2]).all()


def test_a_sample_is_evenly_spread_and_the_next_round_takes_others():
    first, second = (learn._sample([np.arange(3500), np.arange(7)], round_) for round_ in (0, 1))
    assert_array_equal(first[0] // 10, np.arange(350))
    assert_array_equal(first[1], np.arange(7))
    assert not np.intersect1d(first[0], second[0]).size


def test_calibration_thins_a_large_cohort_to_its_limit_of_visits(run, monkeypatch):
    monkeypatch.setattr(calibrate, "ROWS", 70)
    assert len(calibrate._hold_out(run[0], RECORDS, ONSETS, Workers()).records.time) == 60


def test_the_powers_are_judged_on_a_limited_number_of_subjects_under_the_models_prior(monkeypatch):
    calls = []
    monkeypatch.setattr(learn, "best_temper", lambda log_prior, *_: calls.append(log_prior) or np.ones(1))
    monkeypatch.setattr(learn, "JUDGES", 25)
    learn.learn(RECORDS, ONSETS, np.array([[-np.inf], [np.inf]]), True, 1.0, Workers())
    assert_allclose(np.exp(calls[-1]).sum(axis=1), np.ones(20))
