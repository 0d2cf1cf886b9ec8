"""Would it help to act on the risks?"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from skadprog._arguments import check_probabilities
from skadprog._numerics.validation import net_benefit
from skadprog._risks.judged import Judged
from skadprog.plotting._base import AS_TYPED, GREY, INK, Display, label, legend, line_style

ALL = "Treat all"
NONE = "Treat none"


@dataclass(eq=False, repr=False)
class DecisionCurveDisplay(Display):
    """The net benefit of treating those whose risk reaches a threshold, beside treating all and none.

    Net benefit is the share who are treated and have the event, less the share who are treated and do not,
    times the odds of the threshold. A model helps at the thresholds where its curve lies above both others.
    The shares are Aalen-Johansen estimates among the treated, so they allow for drop-out and competing
    events.

    Parameters
    ----------
    net_benefit : DataFrame
        Indexed by ``horizon`` and ``threshold``, with a column for each model, "Treat all" and "Treat none".
    event : int, default=1
        The event that the risks are about.

    Examples
    --------
    >>> import pandas as pd
    >>> y = pd.DataFrame({"event": [1, 1, 0, 0], "duration": [1, 2, 4, 5]})
    >>> risks = {"test": [0.9, 0.8, 0.6, 0.1]}
    >>> display = DecisionCurveDisplay.from_predictions(y, risks, horizon=3, thresholds=[0.5])
    >>> display.net_benefit.loc[3, 0.5].round(2).to_dict()
    {'test': 0.25, 'Treat all': 0.0, 'Treat none': 0.0}
    """

    net_benefit: pd.DataFrame
    event: int = 1
    _panel_size = (4.4, 3.3)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        horizon: ArrayLike,
        converted: Any = None,
        event: int = 1,
        landmark: float | None = None,
        thresholds: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Draw the curve of one model, with a panel for each horizon.

        Parameters
        ----------
        estimator, X, y, horizon, converted, event
            As in `skadprog.metrics.risk_brier_score`.
        landmark, thresholds, **options
            As in `from_predictions`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        judged = Judged.from_estimator(estimator, X, y, horizon, converted, event)
        return cls(_net_benefits(judged, landmark, thresholds), event).plot(**options)

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        risks: Any,
        *,
        horizon: ArrayLike | None = None,
        event: int = 1,
        landmark: float | None = None,
        thresholds: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Draw the curves of several models' held-out risks, with a panel for each horizon.

        Parameters
        ----------
        y, risks, horizon, event
            As in `skadprog.metrics.risk_report`.
        landmark : float, default=None
            The time at which each person is decided on, as in `skadprog.metrics.risk_report`. By default
            each visit before an event is a decision.
        thresholds : array-like, default=None
            The risks from which one would treat, between 0 and 1. By default, up to the 95th centile of the
            risks.
        **options
            `ax`, `time_unit` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        judged = Judged.from_predictions(y, risks, horizon, event)
        return cls(_net_benefits(judged, landmark, thresholds), event).plot(**options)

    @property
    def _n_panels(self) -> int:
        return len(self.net_benefit.index.unique("horizon"))

    def _draw(self) -> None:
        panels = self.net_benefit.groupby("horizon", sort=False)
        for ax, (horizon, table) in zip(self.axes_, panels, strict=True):
            percent = 100 * table.index.get_level_values("threshold")
            models = table.columns.drop([ALL, NONE])
            styles: dict[Any, dict] = {name: line_style(k) for k, name in enumerate(models)}
            styles[ALL] = {"color": GREY, "linewidth": 1}
            styles[NONE] = {"color": INK, "linewidth": 1, "linestyle": ":"}
            entries = [(name, ax.plot(percent, 100 * table[name], **styles[name])[0]) for name in styles]
            # Treating all falls without limit, and would flatten the rest.
            top = 100 * table.max(axis=None) or 1
            ax.set_ylim(-0.2 * top, 1.1 * top)
            ax.set_title(self._risk_title(self.event, horizon), fontsize="medium", **AS_TYPED)
            label(ax, "Risk threshold (%)", "Net benefit (events per 100)")
        legend(self.axes_[-1], entries, beside=True)


def _net_benefits(judged: Judged, landmark: float | None, thresholds: ArrayLike | None) -> pd.DataFrame:
    if {ALL, NONE} & judged.risks.keys():
        raise ValueError(f"{ALL!r} and {NONE!r} are drawn in any case. Give the models other names.")
    if pd.api.types.is_list_like(landmark):
        raise ValueError(f"`landmark` must be one time; got {landmark!r}. Draw a display for each.")
    if landmark is not None:
        judged = judged.at_landmark(judged.visits.spans(landmark, "landmark").item())
    tables = {}
    for k, horizon in enumerate(judged.horizons):
        risks = {name: table[:, k] for name, table in judged.risks.items()}
        if thresholds is None:
            levels = _usual_thresholds(list(risks.values()))
        else:
            levels = np.unique(check_probabilities(thresholds, "thresholds"))
        risks[ALL] = np.ones(len(judged.rows))
        risks[NONE] = np.zeros(len(judged.rows))
        verdicts_of = partial(judged.verdicts, horizon)
        curves = {name: net_benefit(risk, levels, verdicts_of) for name, risk in risks.items()}
        tables[horizon] = pd.DataFrame(curves, levels)
    benefits = pd.concat(tables, names=["horizon", "threshold"])
    if unknown := benefits.columns[benefits.isna().any()].tolist():
        warnings.warn(
            f"At some thresholds, nobody whom {unknown} would treat is followed to the horizon, so the net "
            "benefit is NaN. Use lower `thresholds`, or a shorter horizon.",
            UserWarning,
            stacklevel=3,
        )
    return benefits


def _usual_thresholds(risks: list[NDArray]) -> NDArray:
    """Whole percentages, or tenths of them for a rare event. Above the last, too few are treated to tell."""
    top = np.quantile(risks, 0.95, axis=1).max()
    parts = 100 if top > 0.1 else 1000
    last = np.clip(int(top * parts), 2, parts - 1)
    return np.arange(1, last + 1) / parts
