"""The means, SDs and correlations of forecasts, in the markers' own units."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import MEAN_NODES
from skadprog._numerics.calibration.forecasts import ForecastMap
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Prediction
from skadprog._numerics.normal import density, even_draws
from skadprog._numerics.records import Queries, Records

BATCH_VALUES = 500_000
FEW_NODES = 10


def rough_nodes(n_queries: int) -> NDArray:
    """Few for each query, but other ones for each, so that their errors cancel in a cohort."""
    places = np.arange(FEW_NODES) + even_draws(np.arange(n_queries))[:, None]
    return MEAN_NODES[-1] * (2 * places / FEW_NODES - 1)


def moments(forecasts: ForecastMap, prediction: Prediction, nodes: NDArray) -> NDArray:
    """The means and SDs (2, queries, markers), summed over evenly spaced normal scores.

    The `nodes` have one row, or one for each query.
    """
    markers = forecasts.markers
    n_queries, n_markers = prediction.mean.shape
    result = np.empty((2, n_queries, n_markers))
    size = BATCH_VALUES // (nodes.shape[1] * n_markers) + 1
    for start in range(0, n_queries, size):
        some = slice(start, start + size)
        z = (nodes if len(nodes) == 1 else nodes[some])[..., None]
        values = markers.inverse(forecasts.scores(prediction.take(some), z))
        if markers.graded.any():
            values = np.where(markers.graded, markers.nearest_level(values), values)
        shares = density(z).mT
        shares /= shares.sum(axis=2, keepdims=True)
        means = shares @ values
        variances = shares @ (values - means) ** 2
        result[0, some] = means[:, 0]
        result[1, some] = np.sqrt(variances[:, 0])
    return result


def correlations(
    course: Course, records: Records, queries: Queries, spreads: NDArray, chosen: NDArray
) -> NDArray:
    """(queries, chosen, chosen), of the markers' scores. `spreads` are all the scores' SDs, by the course."""
    if len(chosen) < 2:
        return np.ones((len(queries.origin), len(chosen), len(chosen)))
    order = np.argsort(queries.origin, kind="stable")
    ahead = course.clock(records).ahead(queries)
    reduced = course.reduce(records)
    *_, between, within = course.filter(records, reduced, queries.origin[order], ahead[order])
    _, drift, noise = course.dynamics.covariances.matrices
    covariance = (between[:, :-1, :-1] + within)[np.argsort(order)]
    covariance += drift * queries.ahead[:, None, None] + noise
    loadings = course.per_marker(np.eye(len(noise)))
    scaled = loadings[:, chosen] / spreads[:, None, chosen]
    # What the factors leave of a marker is its own, and counts only on the diagonal.
    return np.where(np.eye(len(chosen), dtype=bool), 1.0, scaled.mT @ covariance @ scaled)
