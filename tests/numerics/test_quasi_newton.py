import numpy as np
from numpy.testing import assert_allclose

from skadprog._numerics.course.covariances import Covariances
from skadprog._numerics.course.part import newton
from skadprog._numerics.course.quasi_newton import Secant, direction


def positive_definite(rng, size):
    rows = rng.normal(size=(2 * size, size))
    return rows.T @ rows


def test_conjugate_steps_teach_the_true_curvature():
    rng = np.random.default_rng(0)
    curvature = positive_definite(rng, 5)
    gradient = rng.normal(size=5)
    _, axes = np.linalg.eigh(curvature)
    history = tuple(Secant(step, curvature @ step / 10) for step in axes.T)
    found = direction(newton(gradient, np.eye(5)), history, n_subjects=10)
    assert_allclose(found, np.linalg.solve(curvature, gradient))


def test_a_step_of_a_parameter_that_is_now_held_does_not_spoil_an_exact_step():
    rng = np.random.default_rng(1)
    curvature = positive_definite(rng, 5)
    gradient = rng.normal(size=5)
    history = tuple(Secant(step, curvature @ step) for step in rng.normal(size=(3, 5)))
    found = direction(newton(gradient, curvature, held=np.arange(5) == 0), history, n_subjects=1)
    assert_allclose(found, [0, *np.linalg.solve(curvature[1:, 1:], gradient[1:])])


def test_a_fall_at_nearly_a_right_angle_to_its_step_is_taken_for_noise():
    gradient = np.array([1.0, 1.0])
    noise = Secant(step=np.array([1.0, 0.0]), fall=np.array([0.01, 1.0]))
    assert_allclose(direction(newton(gradient, np.eye(2)), (noise,), n_subjects=1), gradient)


def test_solving_for_the_covariances_undoes_multiplying():
    rng = np.random.default_rng(2)
    matrices, seen, expected = np.array([[positive_definite(rng, 4) for _ in range(3)] for _ in range(3)])
    slope = Covariances(matrices, 2.0, np.zeros(4, dtype=bool)).slope(np.array([seen, expected]))
    vectors = rng.normal(size=(2, matrices.size))
    assert_allclose(slope.solve(slope.multiply(vectors)), vectors)
