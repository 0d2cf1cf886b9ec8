"""A trial: whom to enrol, and what the treatment did."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skadprog.plotting._base import AS_TYPED, BLUE, GREY, INK, Display, label, legend, line_style, wrap
from skadprog.trials import enrichment
from skadprog.trials._effect import Trial
from skadprog.trials._inputs import Marker, name_of
from skadprog.trials._planning import SHARES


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
        **options: Any,
    ) -> Self:
        """Draw a point for each share of the candidates.

        Parameters
        ----------
        estimator, X, marker, duration, slowing, power, alpha, dropout, shares
            As in `skadprog.trials.enrichment`.
        **options
            `ax`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        plans = enrichment(estimator, X, marker, duration, slowing, power, alpha, dropout, shares=shares)
        return cls(plans, marker).plot(**options)

    def _draw(self) -> None:
        ax, points = self.ax_, self.plans.sort_index(ascending=False)[["screen", "treat"]]
        ax.plot(*points.to_numpy().T, "o-", color=BLUE, markersize=5)
        ax.set(xlim=(0, 1.15 * points["screen"].max()), ylim=(0, 1.12 * points["treat"].max()))
        named = np.full(2, np.inf)
        for share, point in zip(points.index, points.to_numpy(), strict=True):
            if (np.abs(point - named) / points.max() > [0.14, 0.06]).any():  # or the labels would overlap
                ax.annotate(f"{share:.0%}", point, (5, 4), textcoords="offset points", fontsize="small")
                named = point
        ax.set_title(
            f"{wrap(name_of(self.marker), 48)}\nby the share of candidates enrolled",
            fontsize="medium",
            **AS_TYPED,
        )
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
        ax, entries = self.ax_, []
        ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
        for k, (arm, path) in enumerate(self.changes.groupby(level=0, sort=False)):
            path, style = path.droplevel(0), line_style(k - 1) if k else {"color": INK}
            style["linestyle"] = line_style(k)["linestyle"]
            ends = path["change_lower"], path["change_upper"]
            ax.fill_between(path.index, *ends, color=style["color"], alpha=0.13, linewidth=0)
            (line,) = ax.plot(path["change"], marker="os^vD"[k % 5], markersize=4, **style)
            entries.append((f"{arm}\n{self._result(arm)}" if k else arm, line))
            if k and 0 < (saved := self.effects.loc[arm, "time_saved"]) <= self.duration:
                level = np.interp(self.duration, path.index, path["change"])
                arrow = {"arrowstyle": "<->", "color": style["color"], "shrinkA": 0, "shrinkB": 0}
                ax.annotate("", (self.duration, level), (self.duration - saved, level), arrowprops=arrow)
        label(
            ax, self._time("Time from randomisation"), f"Mean change in {self._marker(name_of(self.marker))}"
        )
        legend(ax, entries, beside=True)
        ax.get_legend().set_title(f"With {100 * self.coverage:g}% intervals", {"size": "small"})
        ax.get_legend().set_alignment("left")

    def _result(self, arm: Hashable) -> str:
        effect = self.effects.loc[arm]
        lines = ["p < 0.001" if effect["p"] < 0.001 else f"p = {effect['p']:.2g}"]
        for kind, text in (
            ("slowing", "{:.0%} slower ({:.0%} to {:.0%})"),
            ("time_saved", "Time saved {:.2f} ({:.2f} to {:.2f})"),
        ):
            if np.isfinite(ends := effect[[kind, f"{kind}_lower", f"{kind}_upper"]]).all():
                lines.insert(-1, text.format(*ends).replace("-", "−"))
        return "\n".join(lines)
