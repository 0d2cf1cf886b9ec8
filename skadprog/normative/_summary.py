"""Mixed models as a table, with tests and confidence intervals."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from skadprog._numerics.ageing.mixed import MixedModels, reciprocal
from skadprog._table.columns import Columns


def age_p(lines: MixedModels) -> NDArray:
    """Each marker's two-sided p-value for no change with age."""
    t = np.abs(lines.coef[:, 1]) * reciprocal(lines.se[:, 1])
    return 2 * stdtr(lines.df[:, 1], -t)


def summarise(
    roles: Columns, lines: MixedModels, variant: NDArray, coverage: float | None, correction: str | None
) -> pd.DataFrame:
    """The rows of `NullModelResidualTransformer.summary` for one stratum."""
    terms = ["intercept", "age", *roles.covariates.columns[1:]]
    p = age_p(lines)
    columns = [
        *zip(terms, lines.coef.T, strict=True),
        ("age_se", lines.se[:, 1]),
        ("age_p", p),
        ("subject_var", lines.subject_cov[:, 0, 0]),
        ("residual_var", lines.residual_var),
        ("variant", variant),
    ]
    if lines.subject_cov.shape[1] == 2:
        columns += [
            ("slope_var", lines.subject_cov[:, 1, 1]),
            ("subject_slope_cov", lines.subject_cov[:, 0, 1]),
        ]
    if coverage is not None:
        margins = stdtrit(lines.df, (1 + coverage) / 2) * lines.se
        for term, coef, margin in zip(terms, lines.coef.T, margins.T, strict=True):
            columns += [(f"{term}_lower", coef - margin), (f"{term}_upper", coef + margin)]
    if correction is not None:
        columns.append(("age_p_adjusted", _adjusted(p, correction)))
    index = pd.Index(roles.markers, name="marker", tupleize_cols=False)
    return pd.concat([pd.Series(values, index, name=name) for name, values in columns], axis=1)


def _adjusted(p: NDArray, method: str) -> NDArray:
    from statsmodels.stats.multitest import multipletests

    adjusted = p.copy()
    tested = ~np.isnan(p)
    if tested.any():
        _, adjusted[tested], *_ = multipletests(p[tested], method=method)
    return adjusted
