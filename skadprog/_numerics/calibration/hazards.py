"""A hazard for onset and for each competing event, from what is known at a visit.

    log λ(u) = a(u) + (b + u · d) · features           u: how late a piece of time after the visit is

Every visit before an event is one observation, as in a landmark model.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.landmarks import Exposure, Landmarks
from skadprog._numerics.calibration.poisson import Pieces
from skadprog._numerics.calibration.strata import Strata
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.onsets import FEWEST_LEFT

PIECES = 12
LATENESS = 1 - 2 * np.linspace(1, 0, PIECES) ** 2  # from −1 to 1: what a visit says fades fastest at first


@dataclass(frozen=True)
class Hazards:
    threshold: Threshold
    edges: NDArray  # of the pieces, from 0; the last piece goes on
    causes: NDArray  # the events' codes, onset first
    baseline: NDArray  # (causes, pieces)
    coef: NDArray  # (causes, 2, 1 + features): b and d, the threshold's first
    lateness: NDArray  # u, per piece
    strata: Strata | None = field(default=None, kw_only=True)

    @classmethod
    def usual(cls, threshold: Threshold, exposure: Exposure, n_features: int) -> "Hazards":
        """Before any data: onset alone, with the threshold's own hazard."""
        coef = np.zeros((1, 2, 1 + n_features))
        coef[0, 0, 0] = 1
        return cls(
            threshold,
            _edges(exposure, threshold.timescale),
            np.array([1]),
            np.zeros((1, PIECES)),
            coef,
            LATENESS,
        )

    def learned(self, visits: Landmarks, exposure: Exposure, kinds: NDArray) -> Self:
        """From a cohort, with these hazards as the centre of the penalties."""
        pieces = self._entries(visits, exposure, kinds)
        hazards = self._moved(visits, exposure, pieces, known=np.empty(0))
        strata = Strata.learn(visits, pieces, hazards.log_rates(visits)[0])
        if strata is None:
            return hazards
        # Strata can only set grades further apart. The rest is learned again, to take back what is too much.
        return replace(self, strata=strata)._moved(visits, exposure, pieces, known=np.empty(0))

    def adapted(self, visits: Landmarks, exposure: Exposure, kinds: NDArray) -> Self:
        """Moved as far as another cohort's events warrant. No cause is lost, and no horizon."""
        followed = np.unique(exposure.subject[exposure.duration > self.edges[-1]])
        stretched = self
        if len(followed) >= FEWEST_LEFT and exposure.longest > self.edges[-1]:
            edges = self.edges * exposure.longest / self.edges[-1]
            old = np.searchsorted(self.edges[1:-1], (edges[1:] + edges[:-1]) / 2)
            strata = None if self.strata is None else self.strata.at(old)
            stretched = replace(self, edges=edges, baseline=self.baseline[:, old], strata=strata)
        return stretched._moved(visits, exposure, stretched._entries(visits, exposure, kinds), self.causes)

    def _entries(self, visits: Landmarks, exposure: Exposure, kinds: NDArray) -> Pieces:
        own = self.threshold.log_hazard(visits.free, visits.readings(self.edges), self.edges)
        return Pieces.of(exposure, self.edges, self.lateness, own, visits.features, kinds)

    def _moved(self, visits: Landmarks, exposure: Exposure, pieces: Pieces, known: NDArray) -> Self:
        """The hazards of the `known` causes move only on clear evidence."""
        causes = np.union1d(self.causes, exposure.event[exposure.event > 0])
        baseline = np.zeros((len(causes), *self.baseline.shape[1:]))
        coef = np.zeros((len(causes), *self.coef.shape[1:]))
        baseline[np.isin(causes, self.causes)] = self.baseline
        coef[np.isin(causes, self.causes)] = self.coef
        start = replace(self, causes=causes, baseline=baseline, coef=coef)

        fits = [
            pieces.changes(cause, log_rates, coef[k], cautious=cause in known)
            for k, (cause, log_rates) in enumerate(zip(causes, start.log_rates(visits), strict=True))
        ]
        steps, slopes = zip(*fits, strict=True)
        return replace(start, baseline=baseline + steps, coef=coef + slopes)

    def log_rates(self, visits: Landmarks) -> NDArray:
        """(causes, rows, pieces)."""
        coef = self.coef[:, 0, :, None] + self.coef[:, 1, :, None] * self.lateness
        own = self.threshold.log_hazard(visits.free, visits.readings(self.edges), self.edges)
        log_rates = self.baseline[:, None] + own * coef[:, :1] + visits.features @ coef[:, 1:]
        if self.strata is not None:
            log_rates[0] += self.strata(visits)
        return log_rates

    def rates(self, visits: Landmarks) -> NDArray:
        return np.exp(np.minimum(self.log_rates(visits), np.log(100 / self.edges[1])))

    def later(self, rates: NDArray, waited: NDArray) -> NDArray:
        """The rates that are left after each row has `waited` without an event."""
        widths = np.append(np.diff(self.edges)[:-1], np.inf)
        spent = np.clip((waited[:, None] + self.edges)[..., None] - self.edges[:-1], 0, widths)
        return np.vecdot(np.diff(spent, axis=1), rates[:, :, None]) / np.diff(self.edges)

    def incidence(self, rates: NDArray, horizons: NDArray, event: int = 1) -> NDArray:
        """The chance (rows, horizons) that this event comes first, and within each horizon."""
        total, reached, whole = self._pieces(rates, event)
        k = np.atleast_2d(np.searchsorted(self.edges[1:-1], horizons))
        total, reached, whole = (np.take_along_axis(each, k, 1) for each in (total, reached, whole))
        return np.minimum(whole + reached * -np.expm1(-total * (horizons - self.edges[k])), 1)

    def horizon(self, rates: NDArray, risks: NDArray) -> NDArray:
        """The inverse for onset: when each of the `risks` (rows, k) is reached, or infinity."""
        total, reached, whole = self._pieces(rates, 1)
        k = (whole[:, None, 1:-1] < risks[..., None]).sum(axis=2)
        total, reached, whole = (np.take_along_axis(each, k, 1) for each in (total, reached, whole))
        left = 1 - (risks - whole) / (reached + 1e-300)
        return np.where(left > 0, self.edges[k] - np.log(left.clip(1e-300, 1)) / total, np.inf)

    def _pieces(self, rates: NDArray, event: int) -> tuple[NDArray, NDArray, NDArray]:
        """Per piece: total hazard; the chance of reaching it times this event's share; risk before it."""
        total = rates.sum(axis=0) + 1e-100
        spent = total * np.diff(self.edges)
        reached = (
            np.exp(spent - np.cumsum(spent, axis=1)) * rates[np.searchsorted(self.causes, event)] / total
        )
        return (
            total,
            reached,
            np.cumsum(np.column_stack([np.zeros(len(total)), reached * -np.expm1(-spent)]), axis=1),
        )


def _edges(exposure: Exposure, timescale: float) -> NDArray:
    """Pieces that are short at first, when the state says most, and that each hold some events."""
    times, shares = (
        exposure.duration[(exposure.event == 1) & (exposure.weight == 1)],
        np.linspace(0, 1, PIECES + 1),
    )
    edges = (exposure.longest or timescale) * shares**2
    if len(times):
        edges[1:-1] = (np.quantile(np.minimum(times, edges[-1]), shares[1:-1] ** 1.3) + edges[1:-1]) / 2
    return edges
