import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import CumIncidenceRight

from skadprog._numerics.survival import censoring_weights, incidence, longest_horizon


def test_those_who_stay_share_the_weight_of_one_who_leaves():
    event, duration = np.array([1, 2, 0, 1, 0]), np.array([1.0, 2, 2, 3, 5])
    assert_allclose(censoring_weights(event, duration, 4), [1, 1, 0, 1.5, 1.5])
    assert_allclose(censoring_weights(event, duration, 2), 1)
    assert (longest_horizon(event, duration), longest_horizon(event + 1, duration)) == (5, np.inf)


@pytest.mark.parametrize("cause", [1, 2])
def test_incidence_is_that_of_statsmodels_also_with_ties(cause, rng):
    event, duration = rng.integers(0, 3, 200), rng.integers(1, 9, 200).astype(float)
    expected = CumIncidenceRight(duration, event)
    found = [incidence(event, duration, time, cause) for time in expected.times]
    assert_allclose(found, expected.cinc[cause - 1])
