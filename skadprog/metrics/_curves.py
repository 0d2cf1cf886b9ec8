"""How far one set of progression curves lies from another."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from skadprog._numerics.normal import density

SCORES = np.linspace(-4.5, 4.5, 181)  # at which curves are compared; under 1 value in 100,000 lies beyond
LEVELS = ndtr(SCORES)


def density_area(curves: Any, reference: Any, progress: ArrayLike) -> pd.Series:
    """The area between two models' densities, averaged over `progress`: 0 if equal, 2 if disjoint.

    Parameters
    ----------
    curves, reference : fitted QuantileProgressionModel or stager, or TrueCurves
        `reference` must have every marker of `curves`. Covariates are at their training means.
    progress : array-like
        Where to compare them.

    Returns
    -------
    area : Series
        One value for each marker of `curves`.

    Examples
    --------
    >>> from skadprog import QuantileProgressionModel
    >>> from skadprog.datasets import make_known_curves
    >>> from skadprog.metrics import density_area
    >>> study = make_known_curves(sampling="uniform", random_state=0)
    >>> curves = QuantileProgressionModel().fit(study.visits, study.progress)
    >>> bool(density_area(curves, study.curves, [-1000, 0, 1000]).max() < 0.15)
    True
    """
    areas = {}
    for name, (first, second) in _quantiles(curves, reference, progress).items():
        areas[name] = np.mean([_area(*at_progress) for at_progress in zip(first, second, strict=True)])
    return pd.Series(areas, name="area")


def mean_curve_error(curves: Any, reference: Any, progress: ArrayLike) -> pd.Series:
    """The absolute difference between two models' mean curves, averaged over `progress`.

    Parameters
    ----------
    curves, reference, progress
        As in `density_area`.

    Returns
    -------
    error : Series
        One value for each marker of `curves`, in the marker's unit.

    Examples
    --------
    >>> from skadprog.datasets import TrueCurves
    >>> from skadprog.metrics import mean_curve_error
    >>> mean_curve_error(TrueCurves(), TrueCurves(), [0]).tolist()
    [0.0, 0.0, 0.0]
    """
    weights = density(SCORES)
    errors = {}
    for name, (first, second) in _quantiles(curves, reference, progress).items():
        difference_of_means = np.average(first - second, axis=1, weights=weights)
        errors[name] = np.abs(difference_of_means).mean()
    return pd.Series(errors, name="error")


def _quantiles(curves: Any, reference: Any, progress: ArrayLike) -> dict[Any, tuple[NDArray, NDArray]]:
    """For each marker, both models' quantiles, of shape (progress, levels)."""
    first = _quantile_table(curves, progress)
    second = _quantile_table(reference, progress)
    markers = first.columns.unique("marker")
    known = second.columns.unique("marker")
    absent = [name for name in markers if name not in known]
    if absent:
        raise ValueError(f"`reference` has no curves for {absent}. Fit both models on the same columns.")
    return {name: (first[name].to_numpy(), second[name].to_numpy()) for name in markers}


def _quantile_table(model: Any, progress: ArrayLike) -> pd.DataFrame:
    method = model.curves if hasattr(model, "curves") else model.quantile
    return method(progress, LEVELS)


def _area(first: NDArray, second: NDArray) -> float:
    """∫ |f − g| is the total variation of F − G, which also counts the mass at a floor or ceiling."""
    edges = np.union1d(first, second)
    difference = np.interp(edges, first, LEVELS, 0, 1) - np.interp(edges, second, LEVELS, 0, 1)
    return np.abs(np.diff(difference, prepend=0, append=0)).sum()
