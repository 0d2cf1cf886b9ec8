"""Numeric and categorical covariates as the columns of a design matrix."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._table.visits import Visits


@dataclass(frozen=True)
class Covariates:
    """How the covariates were coded in `fit`. Categories go by label; the first is the baseline."""

    names: list[Hashable]
    categories: dict[Hashable, list]

    @classmethod
    def learn(cls, visits: Visits, names: Sequence[Hashable]) -> "Covariates":
        categories = {name: labels(visits.data[name]) for name in names if is_category(visits.data[name])}
        return cls(list(names), categories)

    @property
    def columns(self) -> list[Hashable]:
        """A name for each column of the design, such as `age` or `sex[M]`."""
        columns: list[Hashable] = []
        for name in self.names:
            known = self.categories.get(name)
            columns += [name] if known is None else [f"{name}[{label}]" for label in known[1:]]
        return columns

    def design(self, visits: Visits) -> NDArray:
        """Shape (rows, columns), without an intercept; NaN where a row lacks the covariate."""
        blocks = [np.empty((len(visits), 0))]
        for name in self.names:
            if name in self.categories:
                codes = category_codes(visits, name, self.categories[name])[:, None]
                is_label = codes == np.arange(1, len(self.categories[name]))
                blocks.append(np.where(codes < 0, np.nan, is_label))
            else:
                blocks.append(visits.numeric([name]))
        return np.hstack(blocks)

    def without_unseen(self, visits: Visits) -> Visits:
        """The visits with a gap for each label that `fit` did not see."""
        data = visits.data.copy()
        for name, known in self.categories.items():
            data[name] = data[name].where(data[name].isin(known))
        return replace(visits, data=data)


def labels(column: pd.Series) -> list:
    """The labels that occur in a column, in an order that does not depend on its rows or its coding."""
    return sorted(column.dropna().drop_duplicates().tolist(), key=str)


def category_codes(
    visits: Visits, name: Hashable, known: list, remedy: str = "Recode it, or fit on data that have it."
) -> NDArray:
    """Each row's position in `known`, or -1 where the label is missing."""
    column = visits.data[name]
    codes = pd.Index(known, dtype=object).get_indexer(column.to_numpy(dtype=object))
    unseen = (codes < 0) & column.notna().to_numpy()
    if unseen.any():
        row = int(np.argmax(unseen))
        raise ValueError(
            f"Column {name!r} is {column.iloc[[row]].tolist()[0]!r} for {visits.describe(row)}, which `fit` "
            f"did not see; it saw {known[:MOST_SHOWN]}. {remedy} For cross-validation, merge rare categories "
            "first."
        )
    return codes


def is_category(column: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in ("mixed", "mixed-integer") and column.map(lambda value: isinstance(value, float)).any():
        return False  # numbers with stray text: `Visits.numeric` names the cell
    return kind in ("string", "categorical", "mixed", "mixed-integer", "bytes")
