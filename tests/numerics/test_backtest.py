import numpy as np
from numpy.testing import assert_allclose

from skadprog._numerics.backtest import N_COMMON, Features


def test_a_grades_parabola_is_shrunk_by_its_size_among_the_grades_own_visits():
    """However narrow their scores are, so that those with the worst can be told from the others."""
    rng = np.random.default_rng(0)
    grade = np.arange(100_000) % 2
    score = rng.normal(np.array([0.0, 1.0])[grade], np.array([1.0, 0.3])[grade])
    by_grade = [score**power * (grade == each) for power in range(3) for each in range(2)]
    terms = np.column_stack([np.zeros((len(score), N_COMMON)), *by_grade])
    prior = Features(np.array([1.0]), stage=0, n_grades=2, degree=2).prior(terms)
    # (score - 1) / 0.3 is a standard normal in the second grade, so its mean square is 1.
    coef = np.concatenate([np.zeros(N_COMMON), [0, -1, 0, 1, 0, 0]]) / 0.3
    assert_allclose(coef @ prior @ coef, 1, rtol=0.02)


def test_a_grade_that_nobody_had_is_still_shrunk():
    features = Features(np.array([1.0, 3.0]), stage=0, n_grades=3, degree=2)
    prior = features.prior(np.zeros((0, features.size)))
    assert np.linalg.eigvalsh(prior).min() > 0
