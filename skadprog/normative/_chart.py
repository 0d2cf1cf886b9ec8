"""Growth charts: the norms as a table that needs no Python."""

import csv
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._files import replace_when_complete
from skadprog._numerics.ageing.norms import Norms
from skadprog._numerics.lms import to_lambda
from skadprog._table.columns import Columns

MOST_ROWS = 20_000_000  # several GB, as a table


def chart(roles: Columns, models: list[Norms], age: NDArray, q: NDArray) -> pd.DataFrame:
    """A row per stratum, site, marker and age."""
    sites = roles.sites or [None]
    keys: dict[str, Any] = {"stratum": roles.strata, "site": sites, "marker": roles.markers, "age": age}
    size = np.prod([len(labels) for labels in keys.values()])
    if size > MOST_ROWS:
        raise ValueError(f"The chart would have {size:,} rows; the limit is {MOST_ROWS:,}. Give fewer ages.")
    parts = [_page(roles, model, age, site, q) for model in models for site in range(len(sites))]
    index = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    unused = [key for key, column in (("stratum", roles.by), ("site", roles.site)) if column is None]
    return index.drop(columns=unused).join(pd.concat(parts, ignore_index=True))


def write_chart(table: pd.DataFrame, path: str | PathLike) -> None:
    """As CSV. The byte-order mark tells spreadsheets that it is UTF-8."""
    text = {key: table[key].map(_as_text) for key in ("stratum", "site", "marker") if key in table}
    with replace_when_complete(path) as draft:
        table.assign(**text).to_csv(draft, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC)


def _page(roles: Columns, model: Norms, age: NDArray, site: int, q: NDArray) -> pd.DataFrame:
    curves = model.curves
    scales = curves.scales
    average_person = np.tile(model.x_mean, (len(age), 1))
    eta = model.eta(age, average_person, np.full(len(age), site))
    mu, log_sigma, skew = eta
    columns = {"L": to_lambda(skew), "M": mu, "S": np.exp(log_sigma)}
    columns |= {"centre": scales.centre, "spread": scales.spread, "knee": scales.knee}
    for name, mean, effect in zip(roles.covariates.columns[1:], model.x_mean, curves.effects, strict=True):
        columns |= {f"at {name}": mean, f"M per {name}": effect}
    columns |= {f"P{100 * share:.10g}": curves.value(ndtri(share), eta) for share in q}
    by_marker = {name: np.broadcast_to(cells, mu.shape).T.ravel() for name, cells in columns.items()}
    return pd.DataFrame(by_marker)


def _as_text(label: Any) -> Any:
    """An apostrophe stops a spreadsheet from running a label as a formula."""
    return f"'{label}" if isinstance(label, str) and label.lstrip().startswith(tuple("=+-@")) else label
