"""The age correction of Schmidt-Richberg et al. (2016)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.ageing.mixed import MixedModels, fit_mixed
from skadprog._numerics.records import Records
from skadprog._table.columns import Columns
from skadprog.normative._base import ReferenceTransformer


class AgeCorrection(ReferenceTransformer):
    """Remove the linear effect of healthy ageing from each marker, and keep its scale.

    Each marker is regressed on age by least squares, over the first reference visit of each subject.
    `transform` subtracts that line, which is the population's, and adds back the mean of those visits
    (Schmidt-Richberg et al. 2016). The result reads as the value at the reference's mean age.

    Parameters
    ----------
    age : str, int or None, default=None
        The column with the age at each visit. By default the one called age; in an array, the first.
    covariates : list of str or int, default=None
        Other columns to correct for, numeric or categorical.
    by : str, int or None, default=None
        A column, such as sex, for each of whose values a separate line is fitted.
    passthrough : list of str or int, default=None
        Columns to append to the output unchanged. They are not markers.
    reference_label : label or list of labels, default=None
        The value of `y` that marks the controls.

    Examples
    --------
    >>> import pandas as pd
    >>> controls = pd.DataFrame({"age": [60, 70, 80], "hippocampus": [7.5, 7.0, 6.5]})
    >>> AgeCorrection().fit(controls).transform(pd.DataFrame({"age": [90], "hippocampus": [5.0]}))
       hippocampus
    0          6.0
    """

    def __init__(
        self,
        *,
        age: Any = None,
        covariates: Any = None,
        by: Any = None,
        passthrough: Any = None,
        reference_label: Any = None,
    ) -> None:
        self.age = age
        self.covariates = covariates
        self.by = by
        self.passthrough = passthrough
        self.reference_label = reference_label

    def _fit_stratum(self, sample: Records, roles: Columns, whole: MixedModels | None = None) -> MixedModels:
        baseline = sample.select(sample.first)  # with one visit each, the mixed model is least squares
        lines, _ = fit_mixed(baseline.x.T, baseline.values.T, baseline.counts)
        return lines

    def _apply(self, model: MixedModels, sample: Records) -> NDArray:
        return model.residuals(sample.x.T, sample.values.T).T + model.mean

    def _unfitted(self, model: MixedModels) -> NDArray:
        return np.isnan(model.residual_var)
