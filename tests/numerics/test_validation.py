import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from skadprog._numerics.validation import Verdicts


@pytest.mark.parametrize("measure", [Verdicts.brier, Verdicts.auc, Verdicts.slope])
def test_influence_is_the_change_from_counting_a_row_more_and_less(measure, rng):
    """With ties in everything. Among many copies of the rows, one more or less is a small step."""
    n, copies = 30, 40
    event = rng.integers(0, 3, n)
    duration = rng.integers(1, 7, n).astype(float)
    risk = rng.integers(1, 9, n) / 10
    stratum = np.arange(n) % 2

    def estimate(counts):
        rows = np.repeat(np.arange(n), counts)
        return measure(Verdicts.of(event[rows], duration[rows], 5, 1, stratum[rows]), risk[rows])

    steps = np.eye(n, dtype=int)
    changes = [(estimate(copies + step).value - estimate(copies - step).value) * copies / 2 for step in steps]
    # A central difference errs by about the square of its step.
    assert_allclose(estimate(1).influence, changes, atol=np.abs(changes).max() / copies**2)


def test_the_interval_of_a_high_auc_covers_with_few_cases(rng):
    case = np.arange(200) < 16
    verdicts = Verdicts.of(np.ones(200), np.where(case, 1, 9), 5, 1)
    truth = 0.93
    risks = rng.normal(np.sqrt(2) * norm.ppf(truth) * case, 1, (1000, 200))
    ends = np.array([verdicts.auc(risk).interval(np.arange(200), np.array([0.025, 0.975])) for risk in risks])
    assert 0.92 < np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) < 0.98
