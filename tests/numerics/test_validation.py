import numpy as np
import pytest
from numpy.testing import assert_allclose

from skadprog._numerics.validation import Verdicts


@pytest.mark.parametrize("measure", [Verdicts.brier, Verdicts.auc, Verdicts.slope])
def test_influence_is_the_change_from_counting_a_row_more_and_less(measure, rng):
    """With ties in everything. Among many copies of the rows, one more or less is a small step."""
    n, copies = 30, 40
    event = rng.integers(0, 3, n)
    duration = rng.integers(1, 7, n).astype(float)
    risk = rng.integers(1, 9, n) / 10

    def estimate(counts):
        rows = np.repeat(np.arange(n), counts)
        return measure(Verdicts.of(event[rows], duration[rows], 5, 1), risk[rows])

    steps = np.eye(n, dtype=int)
    changes = [(estimate(copies + step).value - estimate(copies - step).value) * copies / 2 for step in steps]
    # A central difference errs by about the square of its step.
    assert_allclose(estimate(1).influence, changes, atol=np.abs(changes).max() / copies**2)
