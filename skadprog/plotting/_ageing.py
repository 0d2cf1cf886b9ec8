"""Healthy ageing, and one subject's distance from it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
        age, given, known = _roles(model, visits)
        scores = _transform(model, visits, known)
        names = choose(markers, known, scores.columns[scores.notna().any()][:3])
        complete = visits.data[[age, *given]].notna().all(axis=1).to_numpy()
        if not complete.any():
            raise ValueError(f"No visit of this subject has all of {[age, *given]}. Fill them in.")

        rows = visits.data[complete]
        values = _by_age(visits, age, names)[complete]
        others = None
        if reference is not None:
            others = _by_age(check_visits(model, reference, reset=False), age, names)
        ages = _ages_to_draw(model, values, others)
        if isinstance(model, NormativeModel):
            healthy = model.quantile(ages, FAN, rows[given].iloc[-1].to_dict())[names]
            expected = model.quantile(values.index, 0.5, rows[given])[names].droplevel("quantile", axis=1)
        else:
            line = _healthy_line(model, visits, rows, age, ages, known)[names]
            healthy = line.set_axis(pd.MultiIndex.from_product([names, [0.5]]), axis=1)
            expected = values - scores.loc[complete, names].to_numpy()
        return cls(healthy, values, expected, others).plot(**options)

    @property
    def _n_panels(self) -> int:
        return self.visits.shape[1]

    def _draw(self) -> None:
        for ax, (name, values) in zip(self.axes_, self.visits.items(), strict=True):
            if self.reference is not None:
                cloud(ax, self.reference.index.to_numpy(), self.reference[name].to_numpy(), GREY)
            healthy = self.healthy[name]
            if healthy.shape[1] > 1:
                entries = fan(ax, healthy, "Healthy median")
            else:
                (line,) = ax.plot(healthy[0.5], color=BLUE, linewidth=2)
                entries = [("Healthy ageing", line)]
            expected = self.expected[name].to_numpy()
            stems = ax.vlines(values.index, expected, values.to_numpy(), color=RED, zorder=3)
            (points,) = ax.plot(values.dropna(), "o-", color=INK, linewidth=1, markersize=5, zorder=4)
            label(ax, f"Age ({self._units.get('Age', 'years')})", self._marker(name))
            if ax is self.axes_[self._columns - 1]:
                legend(ax, [*entries, ("Subject", points), ("Residual", stems)], beside=True)


def _roles(model: Any, visits: Visits) -> tuple[Hashable, list[Hashable], list[Hashable]]:
    """The column of age, the other columns that health depends on, and the markers."""
    called_age = [name for name in visits.columns if str(name).lower() == "age"]
    age = (visits.find(model.age, "age") or called_age or visits.columns)[0]
    roles = [model.covariates, model.by, getattr(model, "site", None)]
    given = [name for role in roles for name in visits.find(role, "covariates") if name != age]
    taken = {age, *given, *visits.find(model.passthrough, "passthrough")}
    return age, given, [name for name in visits.columns if name not in taken]


def _ages_to_draw(model: Any, values: pd.DataFrame, others: pd.DataFrame | None) -> NDArray:
    around_subject = [values.index.min() - 5, values.index.max() + 5]
    ages = [*getattr(model, "age_range_", around_subject), *values.index]
    if others is not None:
        ages.extend(others.index.dropna())
    return np.linspace(min(ages), max(ages), N_STEPS)


def _healthy_line(
    model: Any, visits: Visits, rows: pd.DataFrame, age: Hashable, ages: NDArray, markers: list[Hashable]
) -> pd.DataFrame:
    """The subject's level rests on their first visits, so the line is read off made-up later ones."""
    first_values = rows[markers].astype(float).bfill().iloc[0]
    later = rows.iloc[[-1] * len(ages)].copy()
    later[markers] = np.tile(first_values, (len(ages), 1))
    later[age] = ages
    record = pd.concat([visits.data, later])
    record.index = pd.MultiIndex.from_product([[0], range(len(record))])
    residuals = _transform(model, as_visits(record), markers).to_numpy()[-len(ages) :]
    return (later[markers] - residuals).set_axis(ages)


def _by_age(visits: Visits, age: Hashable, names: list[Hashable]) -> pd.DataFrame:
    return pd.DataFrame(visits.numeric(names), visits.numeric([age])[:, 0], names)


def _transform(model: Any, visits: Visits, markers: list[Hashable]) -> pd.DataFrame:
    """The markers' residuals or z-scores, which come first whatever `set_output` says."""
    return pd.DataFrame(np.asarray(model.transform(visits))[:, : len(markers)].astype(float), columns=markers)
