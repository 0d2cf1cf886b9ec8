import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import CumIncidenceRight

from skadprog._numerics.survival import censoring_weights, incidence, longest_horizon, visit_strata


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


def test_strata_merge_from_the_late_end_until_enough_subjects_are_followed():
    """Of nine subjects, three are enough. The last three visits have four such rows, but of two subjects."""
    subject, visit = np.indices((9, 6)).reshape(2, -1)
    followed = subject < np.array([9, 3, 3, 2, 2, 0])[visit]
    stratum = visit_strata(subject, visit / 10, followed)
    assert np.array_equal(stratum, np.array([2, 1, 0, 0, 0, 0])[visit])


def test_one_row_a_subject_is_one_stratum_whenever_it_was():
    assert not visit_strata(np.arange(100), np.arange(100.0), np.ones(100, dtype=bool)).any()
