"""A trial: whom to enrol, and what the treatment did."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skadprog.plotting._base import (
    AS_TYPED,
    BLUE,
    GUIDE,
    INK,
    Display,
    label,
    legend,
    line_style,
    symbol,
    wrap,
)
from skadprog.trials import enrichment
from skadprog.trials._effect import Trial
from skadprog.trials._inputs import Marker, name_of
from skadprog.trials._planning import SHARES

LABEL_SIZE = (0.14, 0.06)  # the width and height of a point's label, as shares of the panel


@dataclass(eq=False, repr=False)
class EnrichmentDisplay(Display):
    """The number to treat against the number to screen, as fewer of the candidates are enrolled.

    Parameters
    ----------
    plans : DataFrame
        As from `skadprog.trials.enrichment`.
    marker : str, or mapping of markers to weights
        The endpoint, for the title.

    Examples
    --------
    >>> import pandas as pd
    >>> plans = pd.DataFrame({"screen": [500, 560], "treat": [500, 280]}, [1.0, 0.5])
    >>> EnrichmentDisplay(plans, "MMSE").plot().ax_.get_xlabel()
    'Number to screen (per arm)'
    """

    plans: pd.DataFrame
    marker: Marker
    _panel_size = (4.2, 3.2)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        marker: Marker,
        duration: float,
        *,
        slowing: float = 0.25,
        power: float = 0.8,
        alpha: float = 0.05,
        dropout: float = 0.0,
        shares: ArrayLike = SHARES,
        equal_var: bool = False,
        **options: Any,
    ) -> Self:
        """Draw a point for each share of the candidates.

        Parameters
        ----------
        estimator, X, marker, duration, slowing, power, alpha, dropout, shares, equal_var
            As in `skadprog.trials.enrichment`.
        **options
            `ax`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        plans = enrichment(
            estimator, X, marker, duration, slowing, power, alpha, dropout, shares=shares, equal_var=equal_var
        )
        return cls(plans, marker).plot(**options)

    def _draw(self) -> None:
        ax = self.ax_
        points = self.plans.sort_index(ascending=False)[["screen", "treat"]]
        ax.plot(*points.to_numpy().T, "o-", color=BLUE, markersize=5)
        ax.set(xlim=(0, 1.15 * points["screen"].max()), ylim=(0, 1.12 * points["treat"].max()))
        last_labelled = np.full(2, np.inf)
        for share, point in zip(points.index, points.to_numpy(), strict=True):
            distance = np.abs(point - last_labelled) / points.max().to_numpy()
            if (distance > LABEL_SIZE).any():
                ax.annotate(f"{share:.0%}", point, (5, 4), textcoords="offset points", fontsize="small")
                last_labelled = point
        title = f"{wrap(name_of(self.marker), 48)}\nby the share of candidates enrolled"
        ax.set_title(title, fontsize="medium", **AS_TYPED)
        label(ax, "Number to screen (per arm)", "Number to treat (per arm)")


@dataclass(eq=False, repr=False)
class TreatmentEffectDisplay(Display):
    """Each arm's adjusted mean change with its interval, and an arrow for the time that a treatment saved.

    Parameters
    ----------
    changes : DataFrame
        Indexed by (arm, time), the control first, with ``change``, ``change_lower`` and ``change_upper``.
    effects : DataFrame
        As from `skadprog.trials.treatment_effect`.
    marker : str, or mapping of markers to weights
        The endpoint, for the labels.
    duration : float
        The time at which the arms are compared.
    coverage : float, default=0.95
        That of the intervals, for the labels.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train = make_cohort(100, random_state=0).visits
    >>> stager = TimeWarpRegressor().fit(train[["FAQ"]], label_onset(train))
    >>> trial = make_cohort(400, max_visits=3, slowing={"placebo": 0, "drug": 0.5}, random_state=1).visits
    >>> X = trial[["FAQ", "arm"]]
    >>> display = TreatmentEffectDisplay.from_estimator(stager, X, "arm", "FAQ", "placebo")
    >>> display.changes.index.unique("arm").tolist()
    ['placebo', 'drug']
    """

    changes: pd.DataFrame
    effects: pd.DataFrame
    marker: Marker
    duration: float
    coverage: float = 0.95
    _panel_size = (6.4, 3.3)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        arm: Any,
        marker: Marker,
        control: Hashable,
        *,
        coverage: float = 0.95,
        duration: float | None = None,
        **options: Any,
    ) -> Self:
        """Analyse the trial, and draw it.

        Parameters
        ----------
        estimator, X, arm, marker, control, coverage, duration
            As in `skadprog.trials.treatment_effect`.
        **options
            `ax`, `time_unit` and `units`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        trial = Trial.of(estimator, X, arm, marker, control, duration)
        effects = trial.effects(coverage)
        return cls(trial.changes(coverage), effects, marker, trial.duration, coverage).plot(**options)

    def _draw(self) -> None:
        ax = self.ax_
        ax.axhline(0, **GUIDE)
        entries = []
        for k, (arm, path) in enumerate(self.changes.groupby(level=0, sort=False)):
            is_control = k == 0
            path = path.droplevel(0)
            colour = INK if is_control else line_style(k - 1)["color"]
            style = line_style(k) | {"color": colour}
            ax.fill_between(
                path.index, path["change_lower"], path["change_upper"], color=colour, alpha=0.13, lw=0
            )
            (line,) = ax.plot(path["change"], marker=symbol(k), markersize=4, **style)
            if is_control:
                entries.append((arm, line))
            else:
                entries.append((f"{arm}\n{self._result(arm)}", line))
                self._draw_time_saved(arm, path["change"], colour)
        endpoint = self._marker(name_of(self.marker))
        label(ax, self._time("Time from randomisation"), f"Mean change in {endpoint}")
        legend(ax, entries, beside=True)
        ax.get_legend().set_title(f"With {100 * self.coverage:g}% intervals", {"size": "small"})
        ax.get_legend().set_alignment("left")

    def _draw_time_saved(self, arm: Hashable, change: pd.Series, colour: str) -> None:
        saved = self.effects.loc[arm, "time_saved"]
        if 0 < saved <= self.duration:
            level = np.interp(self.duration, change.index, change)
            arrow = {"arrowstyle": "<->", "color": colour, "shrinkA": 0, "shrinkB": 0}
            self.ax_.annotate("", (self.duration, level), (self.duration - saved, level), arrowprops=arrow)

    def _result(self, arm: Hashable) -> str:
        effect = self.effects.loc[arm]
        lines = []
        slowing = effect[["slowing", "slowing_lower", "slowing_upper"]]
        if np.isfinite(slowing).all():
            lines.append("{:.0%} slower ({:.0%} to {:.0%})".format(*slowing).replace("-", "−"))
        saved = effect[["time_saved", "time_saved_lower", "time_saved_upper"]]
        if np.isfinite(saved).all():
            estimate, lower, upper = (f"{value:.2f}".replace("-", "−") for value in saved)
            amount = f"{estimate} {self._time_unit} saved" if self._time_unit else f"Time saved {estimate}"
            lines.append(f"{amount} ({lower} to {upper})")
        lines.append("p < 0.001" if effect["p"] < 0.001 else f"p = {effect['p']:.2g}")
        return "\n".join(lines)
