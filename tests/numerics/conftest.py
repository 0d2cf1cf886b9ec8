import numpy as np
import pytest

from skadprog._numerics.curves import Curves
from skadprog._numerics.scales import Scales
from skadprog._numerics.splines import Spline


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def line():
    """One marker that is N(1 + 2·progress + 0.7·x, 1.5²), for progress from −4 to 6."""
    spline, progress = Spline(np.array([-4.0, 0, 6])), np.linspace(-4, 6, 9)
    eta = np.column_stack([1 + 2 * progress, np.full(9, np.log(1.5)), np.zeros(9)])
    coef, open_ends = np.linalg.lstsq(spline(progress), eta)[0], np.array([[-np.inf], [np.inf]])
    scales = Scales(np.zeros(1), np.zeros(1), np.ones(1), open_ends, np.zeros(1), np.ones(1, dtype=bool))
    return Curves(scales, open_ends, spline, coef[..., None], np.array([[0.7]]))
