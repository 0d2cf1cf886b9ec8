"""What every display shares: panels, colours, labels and the fan."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog._extras import require

# The palette of Okabe and Ito, without its yellow. Lines differ in their dashes too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
BLUE, RED, INK, GREY = COLOURS[0], COLOURS[1], COLOURS[-1], "#8C8C8C"
DASHES = ("-", "--", "-.", ":")
FAN = (0.05, 0.25, 0.5, 0.75, 0.95)
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}  # or a$b_c$ would be a formula
MOST_PANELS = 60


class Display(ABC):
    """Holds the numbers behind a figure, and draws them."""

    _panel_size = (3.6, 3.0)

    def plot(self, ax: Any = None, *, time_unit: str | None = None, units: Mapping | None = None) -> Self:
        """Draw the figure. It is kept as `figure_`, its panels as `axes_`, and the first of them as `ax_`.

        Parameters
        ----------
        ax : Axes or list of Axes, default=None
            Where to draw: one for each panel, or one to divide among them. By default, a new figure.
        time_unit : str, default=None
            The unit of the visits' times, such as "years", for the labels. A model does not know it.
        units : dict, default=None
            The unit of each marker, such as ``{"hippocampus": "ml"}``, for the labels.

        Returns
        -------
        display : object
            This display.
        """
        self._time_unit, self._units = time_unit, dict(units or {})
        self.axes_ = _panels(ax, self._n_panels, self._panel_size, self._columns)
        self.ax_, self.figure_ = self.axes_[0], self.axes_[0].figure
        for panel in self.axes_:
            panel.spines[["top", "right"]].set_visible(False)
        self._draw()
        return self

    @abstractmethod
    def _draw(self) -> None: ...

    @property
    def _n_panels(self) -> int:
        return 1

    @property
    def _columns(self) -> int:
        return self._n_panels if self._n_panels < 4 else int(np.ceil(np.sqrt(self._n_panels)))

    def _time(self, label: str) -> str:
        return f"{label} ({self._time_unit or 'unit of visit times'})"

    def _stage(self, timed: bool) -> str:
        """The label of a mixture's progress."""
        return self._time("Progress") if timed else "Progress (share of patients less far on)"

    def _marker(self, name: Hashable) -> str:
        return f"{name} ({self._units[name]})" if name in self._units else str(name)


def _panels(ax: Any, n: int, size: tuple[float, float], columns: int) -> np.ndarray:
    rows = -(-n // columns)
    if ax is None:
        figsize = size[0] * columns + 0.8 * (n == 1), size[1] * rows + 0.4 * (n == 1)
        figure = require("matplotlib.pyplot", "plot").figure(figsize=figsize, layout="constrained")
        return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(n)])
    axes = np.ravel(ax)
    if len(axes) == n:
        return axes
    if len(axes) != 1 or axes[0].get_subplotspec() is None:
        raise ValueError(f"There are {n} panels to draw, but `ax` has {len(axes)}. Give {n}, or one subplot.")
    figure, grid = axes[0].figure, axes[0].get_subplotspec().subgridspec(rows, columns)
    axes[0].remove()
    return np.array([figure.add_subplot(grid[k]) for k in range(n)])


def wrap(name: Any, width: int = 32) -> str:
    return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in str(name).splitlines())


def label(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(wrap(x, 48), **AS_TYPED)
    ax.set_ylabel(wrap(y), **AS_TYPED)


def name_grades(ax: Any, grades: list | None) -> None:
    """Put the labels of a graded marker at their positions."""
    if grades:
        ax.set_yticks(range(len(grades)), [wrap(grade, 14) for grade in grades], **AS_TYPED)
        ax.set_ylim(-0.3, len(grades) - 0.7)


def legend(ax: Any, entries: Sequence[tuple[Any, Any]], beside: bool = False) -> None:
    """Of (name, artist) pairs: above the panel or beside it, where it covers nothing."""
    above = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "ncols": 3,
        "columnspacing": 1,
        "handlelength": 1.4,
        "borderaxespad": 0,
    }
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else above
    artists = [artist for _, artist in entries]
    box = ax.legend(artists, ["?"] * len(entries), fontsize="small", frameon=False, **place)
    # Names are set afterwards, since matplotlib leaves out those that start with an underscore.
    for text, (name, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=wrap(name), **AS_TYPED)


def mark_onset(ax: Any, progress: pd.Index) -> None:
    if progress.min() <= 0 <= progress.max():
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")


def line_style(k: int) -> dict[str, str]:
    return {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)]}


def fan(ax: Any, quantiles: pd.DataFrame, name: str = "Median") -> list[tuple[str, Any]]:
    """Draw the columns `FAN` over the index, and return the legend's entries."""
    x, (lowest, low, median, high, highest) = quantiles.index, quantiles[list(FAN)].to_numpy().T
    outer = ax.fill_between(x, lowest, highest, color=BLUE, alpha=0.15, linewidth=0)
    inner = ax.fill_between(x, low, high, color=BLUE, alpha=0.27, linewidth=0)
    return [(name, ax.plot(x, median, color=BLUE, linewidth=2, zorder=3)[0]), ("50%", inner), ("90%", outer)]


def cloud(ax: Any, x: Any, y: Any, colour: str = INK) -> Any:
    """Points that fade as they grow in number. Very many become an image, to keep a PDF small."""
    n = max(int(np.count_nonzero(~np.isnan(x + y))), 1)
    alpha = float(np.clip(9 / np.sqrt(n), 0.04, 0.7))
    return ax.scatter(x, y, s=7, color=colour, alpha=alpha, linewidths=0, rasterized=n > 5000)
