"""Healthy ageing, and one subject's distance from it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.visits import Visits, as_visits
from skadprog.normative import NormativeModel, NullModelResidualTransformer
from skadprog.plotting._base import BLUE, FAN, GREY, INK, RED, Display, cloud, fan, label, legend
from skadprog.plotting._inputs import choose, inner, one_subject

N_STEPS = 60


@dataclass(eq=False, repr=False)
class AgeingDisplay(Display):
    """What healthy ageing would give for one subject, their visits, and the residuals between the two.

    Parameters
    ----------
    healthy : DataFrame
        Indexed by age, with columns (marker, quantile): the median alone, or the five quantiles of a fan.
    visits, expected : DataFrame
        The subject's measurements and their healthy values, indexed by age.
    reference : DataFrame, default=None
        Other people's measurements, indexed by age.

    Examples
    --------
    >>> from skadprog import NormativeModel
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(100, random_state=0).visits
    >>> X = visits[["age", "hippocampus"]]
    >>> norms = NormativeModel(reference_label="CN").fit(X, visits["dx"])
    >>> AgeingDisplay.from_estimator(norms, X, subject=3, units={"hippocampus": "ml"}).ax_.get_ylabel()
    'hippocampus (ml)'
    """

    healthy: pd.DataFrame
    visits: pd.DataFrame
    expected: pd.DataFrame
    reference: pd.DataFrame | None = None
    _panel_size = (4.0, 3.0)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        subject: Any = None,
        markers: Any = None,
        reference: Any = None,
        **options: Any,
    ) -> Self:
        """Draw a panel for each marker.

        Parameters
        ----------
        estimator : NormativeModel or NullModelResidualTransformer
            Fitted. The first gives centiles, and the second the line from which its residuals are measured,
            both for the covariates and the site of the subject's last visit.
        X : visit table
            With the columns seen in `fit`.
        subject : label, default=None
            Needed if X has several.
        markers : name or list of names, default=None
            By default the first three for which the subject has a residual.
        reference : visit table, default=None
            Healthy people to show behind.
        **options
            `ax` and `units`, as in `plot`. Age is in years, unless `units` has another for "Age".

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        reference = last_step(estimator, reference)[1]
        estimator, X = last_step(estimator, X)
        model = inner(estimator, (NormativeModel, NullModelResidualTransformer))
        visits = check_visits(model, one_subject(X, subject), reset=False)
        named = [name for name in visits.columns if str(name).lower() == "age"]
        age = (visits.find(model.age, "age") or named or visits.columns)[0]
        roles = [model.covariates, model.by, getattr(model, "site", None)]
        given = [name for role in roles for name in visits.find(role, "covariates") if name != age]
        taken = {age, *given, *visits.find(model.passthrough, "passthrough")}
        known = [name for name in visits.columns if name not in taken]
        scores = _transform(model, visits, known)
        names = choose(markers, known, scores.columns[scores.notna().any()][:3])
        complete = visits.data[[age, *given]].notna().all(axis=1).to_numpy()
        if not complete.any():
            raise ValueError(f"No visit of this subject has all of {[age, *given]}. Fill them in.")

        rows, values = visits.data[complete], _by_age(visits, age, names)[complete]
        others = (
            None if reference is None else _by_age(check_visits(model, reference, reset=False), age, names)
        )
        span = getattr(model, "age_range_", [values.index.min() - 5, values.index.max() + 5])
        span = [*span, *values.index, *([] if others is None else others.index.dropna())]
        ages = np.linspace(min(span), max(span), N_STEPS)
        if isinstance(model, NormativeModel):
            healthy = model.quantile(ages, FAN, rows[given].iloc[-1].to_dict())[names]
            expected = model.quantile(values.index, 0.5, rows[given])[names].droplevel("quantile", axis=1)
        else:
            # The subject's level rests on their first visits, so the line is read off made-up later ones.
            later = rows.iloc[[-1] * N_STEPS].copy()
            later[known], later[age] = np.tile(rows[known].astype(float).bfill().iloc[0], (N_STEPS, 1)), ages
            record = pd.concat([visits.data, later])
            record.index = pd.MultiIndex.from_product([[0], range(len(record))])
            line = later[names] - _transform(model, as_visits(record), known)[names].to_numpy()[-N_STEPS:]
            healthy = line.set_axis(ages).set_axis(pd.MultiIndex.from_product([names, [0.5]]), axis=1)
            expected = values - scores.loc[complete, names].to_numpy()
        return cls(healthy, values, expected, others).plot(**options)

    @property
    def _n_panels(self) -> int:
        return self.visits.shape[1]

    def _draw(self) -> None:
        for ax, (name, values) in zip(self.axes_, self.visits.items(), strict=True):
            if self.reference is not None:
                cloud(ax, self.reference.index.to_numpy(), self.reference[name].to_numpy(), GREY)
            if (healthy := self.healthy[name]).shape[1] > 1:
                entries = fan(ax, healthy, "Healthy median")
            else:
                entries = [("Healthy ageing", ax.plot(healthy[0.5], color=BLUE, linewidth=2)[0])]
            stems = ax.vlines(
                values.index, self.expected[name].to_numpy(), values.to_numpy(), color=RED, zorder=3
            )
            points = ax.plot(values.dropna(), "o-", color=INK, linewidth=1, markersize=5, zorder=4)[0]
            label(ax, f"Age ({self._units.get('Age', 'years')})", self._marker(name))
            if ax is self.axes_[self._columns - 1]:
                legend(ax, [*entries, ("Subject", points), ("Residual", stems)], beside=True)


def _by_age(visits: Visits, age: Hashable, names: list[Hashable]) -> pd.DataFrame:
    return pd.DataFrame(visits.numeric(names), visits.numeric([age])[:, 0], names)


def _transform(model: Any, visits: Visits, markers: list[Hashable]) -> pd.DataFrame:
    """The markers' residuals or z-scores, which come first whatever `set_output` says."""
    return pd.DataFrame(np.asarray(model.transform(visits))[:, : len(markers)].astype(float), columns=markers)
