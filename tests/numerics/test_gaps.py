import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular

from skadprog._numerics.ageing.mixed import fit_mixed
from skadprog._numerics.gaps import gap_costs


def test_the_cost_is_that_of_generalised_least_squares_at_each_gap(rng):
    series = np.repeat(np.arange(24), 3)  # most subjects are seen around both onsets
    subject, early = (series + 1) // 2, series % 2 == 1
    time, x = rng.uniform(-4, 4, 72), rng.normal(size=(72, 1))
    y = (
        np.tanh(time - 2 * early)[:, None]
        + x
        + rng.normal(size=(24, 2))[series]
        + rng.normal(0, 0.4, (72, 2))
    )
    y[::7, 1] = np.nan
    gaps, weights = np.array([0.5, 2, 3]), np.stack([np.ones(13), rng.integers(0, 3, 13)])
    cubic = np.vander(time, 4)
    fit, _ = fit_mixed(np.hstack([cubic[:, :3], cubic * early[:, None], x]).T, y.T, np.full(24, 3))

    def cost(gap, weight, marker):
        rows, ratio = ~np.isnan(y[:, marker]), fit.subject_cov[marker].item() / fit.residual_var[marker]
        root = np.linalg.cholesky((np.eye(72) + ratio * np.equal.outer(series, series))[rows][:, rows])
        columns = np.column_stack([np.vander(time - gap * early, 4), x, y[:, marker]])[rows]
        white = np.sqrt(weight[subject[rows], None]) * solve_triangular(root, columns, lower=True)
        return weight[subject[rows]].sum() * np.log(np.linalg.lstsq(white[:, :-1], white[:, -1])[1][0])

    expected = [[cost(gap, weight, 0) + cost(gap, weight, 1) for weight in weights] for gap in gaps]
    assert_allclose(gap_costs(y, x, time, early, subject, gaps, weights), expected, rtol=1e-4)


def test_covariates_that_say_nothing_new_change_no_cost(rng):
    subject, (time, y, x) = np.repeat(np.arange(20), 3), rng.normal(size=(3, 60, 1))
    rest = (time[:, 0], subject < 10, subject, np.array([0.5, 2]), np.ones((1, 20)))
    padded = np.hstack([1e5 * x, 1e5 * x, 0 * x])
    assert_allclose(gap_costs(y, padded, *rest), gap_costs(y, x, *rest), rtol=1e-6)
