"""The compiled arithmetic under the filter, against numpy."""

import numpy as np
import pytest
from numba import TypingError, njit
from numpy.testing import assert_allclose, assert_array_equal

from skadprog._numerics.course.arrays import padded, padded_copy
from skadprog._numerics.course.inverses import inverses
from skadprog._numerics.course.lanes import load
from skadprog._numerics.course.matrices import add_product, moments
from skadprog._numerics.course.piecewise import interpolate
from skadprog._numerics.course.visit import _exp

WIDTHS = [1, 7, 16, 17, 33]


@njit
def call_add_product(total, factor, a, b):
    add_product(total, factor, a, b)


@njit
def call_moments(values, weights, mean, covariance, centred):
    moments(values, weights, mean, covariance, centred)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("n_rows", "depth"), [(0, 3), (1, 1), (3, 0), (4, 5), (6, 2), (13, 40)])
@pytest.mark.parametrize("order", "CF")
def test_a_product_is_added_to_its_own_rows_only(n_rows, depth, width, order):
    rng = np.random.default_rng(0)
    a = np.asarray(rng.normal(size=(n_rows + 2, depth + 2)), order=order)
    b = rng.normal(size=(depth, width))
    before = rng.normal(size=(n_rows + 4, width))
    total = padded_copy(before)
    call_add_product(total[:n_rows], -0.5, a, padded_copy(b))
    assert_allclose(total[:n_rows, :width], before[:n_rows] - 0.5 * a[:n_rows, :depth] @ b, atol=1e-13)
    assert_array_equal(total[n_rows:, :width], before[n_rows:])
    assert not total[:, width:].any()


@pytest.mark.parametrize("width", WIDTHS)
def test_moments_keep_their_digits_far_from_zero(width):
    rng = np.random.default_rng(0)
    values = 1e6 + rng.normal(size=(30, width))
    weights = rng.dirichlet(np.ones(30))
    mean = padded(width)
    covariance = padded(width, width)
    call_moments(padded_copy(values), weights, mean, covariance, padded(30, width))
    assert_allclose(mean[:width], weights @ values)
    assert_allclose(covariance[:, :width], np.cov(values.T, aweights=weights, ddof=0), atol=1e-9)


def test_lanes_refuse_an_array_whose_rows_are_not_contiguous():
    with pytest.raises(TypingError, match="contiguous"):
        njit(lambda matrix: load(matrix, 0, 0))(padded(16, 16).T)


def test_the_exponential_is_right_to_rounding():
    x = -np.append(0, np.geomspace(1e-9, 700, 2000))
    exp = njit(lambda x: _exp(x))
    assert_allclose([exp(each) for each in x], np.exp(x), rtol=1e-12)
    assert 0 <= exp(-np.inf) < 1e-300


@pytest.mark.parametrize("width", WIDTHS)
def test_inverses_are_those_of_numpy(width):
    roots = np.random.default_rng(0).normal(size=(5, width, width + 3))
    matrices = roots @ roots.mT
    assert_allclose(inverses(np.tril(matrices)), np.linalg.inv(matrices), atol=1e-10)


def test_interpolation_is_that_of_numpy_at_knots_gaps_and_beyond_the_ends():
    source = np.array([[-2.0, 0.0, 0.0, 1.0, 5.0], [1.0, 2.0, 3.0, 4.0, 4.5]])
    target = np.array([[0.0, 1.0, 2.0, 4.0, 5.0], [-3.0, -1.0, 0.0, 0.0, 9.0]])
    x = np.append(np.arange(-3, 6, 0.25), [np.nan, np.inf, -np.inf])
    values = np.column_stack([x, x])
    interpolate(values, source, target)
    for k in range(2):
        assert_allclose(values[:, k], np.interp(x, source[k], target[k]), atol=1e-14)
