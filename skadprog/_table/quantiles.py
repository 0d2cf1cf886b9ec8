"""The table in which every estimator gives the quantiles of its markers."""

import pandas as pd
from numpy.typing import NDArray


def quantile_table(values: NDArray, index: pd.Index, markers: list, q: NDArray) -> pd.DataFrame:
    """From `values` (rows, quantiles, markers), a table with the columns (marker, quantile)."""
    columns = pd.MultiIndex.from_product([markers, q], names=["marker", "quantile"])
    by_marker = values.mT.reshape(len(index), len(columns))
    return pd.DataFrame(by_marker, index, columns, copy=False)
