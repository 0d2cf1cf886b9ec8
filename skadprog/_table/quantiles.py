"""The table in which every estimator gives the quantiles of its markers."""

from collections.abc import Hashable
from functools import lru_cache

import pandas as pd
from numpy.typing import NDArray


def quantile_table(values: NDArray, index: pd.Index, markers: list, q: NDArray) -> pd.DataFrame:
    """From `values` (rows, quantiles, markers), a table with the columns (marker, quantile)."""
    columns = _columns(tuple(q), *markers).copy()
    by_marker = values.mT.reshape(len(index), len(columns))
    return pd.DataFrame(by_marker, index, columns, copy=False)


@lru_cache(maxsize=8, typed=True)
def _columns(q: tuple[float, ...], *markers: Hashable) -> pd.MultiIndex:
    """Building them takes a quarter of the time of one patient's forecast."""
    return pd.MultiIndex.from_product([list(markers), list(q)], names=["marker", "quantile"])
