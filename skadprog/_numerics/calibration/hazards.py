"""A hazard for onset and for each competing event, from what is known at a visit.

    log λ(u) = a(u) + (b + u · d) · features           u: how late a piece of time after the visit is

Every visit before an event is one observation, as in a landmark model.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import (
    LATENESS,
    MOST_EVENTS_IN_A_PIECE,
    N_PIECES,
    ONSET_QUANTILE_POWER,
)
from skadprog._numerics.calibration.landmarks import Exposure, Landmarks
from skadprog._numerics.calibration.pieces import Change, Pieces
from skadprog._numerics.calibration.strata import Ladder, Strata
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.onsets import FEWEST_LEFT
from skadprog._numerics.records import in_each_row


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
        edges = _edges(exposure, threshold.timescale)
        return cls(threshold, edges, np.array([1]), np.zeros((1, N_PIECES)), coef, LATENESS)

    def learned(self, visits: Landmarks, exposure: Exposure, kinds: NDArray) -> Self:
        """From a cohort, with these hazards as the centre of the penalties."""
        pieces = self._entries(visits, exposure, kinds)
        start = self._with_causes(exposure)
        log_rates = start.log_rates(visits)
        ladder = Ladder.of(visits, pieces, log_rates[0], self.edges)
        of_strata = None if ladder is None else ladder.terms(visits, pieces)
        changes = [
            pieces.change(cause, log_rates[k], start.coef[k], False, of_strata if cause == 1 else None)
            for k, cause in enumerate(start.causes)
        ]
        strata = None if ladder is None else ladder.strata(changes[0].extra)
        return replace(start._changed(changes), strata=strata)

    def adapted(self, visits: Landmarks, exposure: Exposure, kinds: NDArray) -> Self:
        """Moved as far as another cohort's events warrant. No cause is lost, and no horizon."""
        start = self._stretched(exposure)._with_causes(exposure)
        pieces = start._entries(visits, exposure, kinds)
        log_rates = start.log_rates(visits)
        changes = [
            pieces.change(cause, log_rates[k], start.coef[k], cautious=cause in self.causes)
            for k, cause in enumerate(start.causes)
        ]
        return start._changed(changes)

    def _stretched(self, exposure: Exposure) -> Self:
        """Over a longer follow-up, if enough people have one."""
        followed = np.unique(exposure.subject[exposure.duration > self.edges[-1]])
        if len(followed) < FEWEST_LEFT or exposure.longest <= self.edges[-1]:
            return self
        edges = self.edges * exposure.longest / self.edges[-1]
        old = np.searchsorted(self.edges[1:-1], (edges[1:] + edges[:-1]) / 2)
        strata = None if self.strata is None else self.strata.at(old)
        return replace(self, edges=edges, baseline=self.baseline[:, old], strata=strata)

    def _with_causes(self, exposure: Exposure) -> Self:
        """With zeros for each cause that is new."""
        causes = np.union1d(self.causes, exposure.event[exposure.event > 0])
        known = np.isin(causes, self.causes)
        baseline = np.zeros((len(causes), *self.baseline.shape[1:]))
        coef = np.zeros((len(causes), *self.coef.shape[1:]))
        baseline[known] = self.baseline
        coef[known] = self.coef
        return replace(self, causes=causes, baseline=baseline, coef=coef)

    def _entries(self, visits: Landmarks, exposure: Exposure, kinds: NDArray) -> Pieces:
        return Pieces.of(exposure, self.edges, self.lateness, self._own(visits), visits.features, kinds)

    def _changed(self, changes: list[Change]) -> Self:
        baseline = self.baseline + [change.baseline for change in changes]
        coef = self.coef + [change.coef for change in changes]
        return replace(self, baseline=baseline, coef=coef)

    def _own(self, visits: Landmarks) -> NDArray:
        """The threshold's log hazard (rows, pieces)."""
        return self.threshold.log_hazard(visits.free, visits.readings(self.edges), self.edges)

    def log_rates(self, visits: Landmarks) -> NDArray:
        """(causes, rows, pieces)."""
        coef = self.coef[:, 0, :, None] + self.coef[:, 1, :, None] * self.lateness
        log_rates = self.baseline[:, None] + self._own(visits) * coef[:, :1] + visits.features @ coef[:, 1:]
        if self.strata is not None:
            log_rates[0] += self.strata(visits)
        return log_rates

    def rates(self, visits: Landmarks) -> NDArray:
        highest = np.log(MOST_EVENTS_IN_A_PIECE / self.edges[1])
        return np.exp(np.minimum(self.log_rates(visits), highest))

    def later(self, rates: NDArray, waited: NDArray) -> NDArray:
        """The rates that are left after each row has `waited` without an event."""
        widths = np.append(np.diff(self.edges)[:-1], np.inf)
        new_edges = waited[:, None] + self.edges
        spent = np.clip(new_edges[..., None] - self.edges[:-1], 0, widths)  # in each old piece, by each edge
        return np.vecdot(np.diff(spent, axis=1), rates[:, :, None]) / np.diff(self.edges)

    def incidence(self, rates: NDArray, horizons: NDArray, event: int = 1) -> NDArray:
        """The chance (rows, horizons) that this event comes first, and within each horizon."""
        piece = np.atleast_2d(np.searchsorted(self.edges[1:-1], horizons))
        found = self._by_piece(rates, event).take(piece)
        ended = -np.expm1(-found.hazard * (horizons - self.edges[piece]))
        return np.minimum(found.risk_before + found.at_stake * ended, 1)

    def horizon(self, rates: NDArray, risks: NDArray) -> NDArray:
        """The inverse for onset: when each of the `risks` (rows, k) is reached, or infinity."""
        by_piece = self._by_piece(rates, 1)
        piece = (by_piece.risk_before[:, None, 1:] < risks[..., None]).sum(axis=2)
        found = by_piece.take(piece)
        left = 1 - (risks - found.risk_before) / (found.at_stake + 1e-300)
        time = self.edges[piece] - np.log(left.clip(1e-300, 1)) / found.hazard
        return np.where(left > 0, time, np.inf)

    def _by_piece(self, rates: NDArray, event: int) -> "_ByPiece":
        hazard = rates.sum(axis=0) + 1e-100
        spent = hazard * np.diff(self.edges)
        reached = np.exp(spent - np.cumsum(spent, axis=1))
        at_stake = reached * rates[np.searchsorted(self.causes, event)] / hazard
        within = at_stake * -np.expm1(-spent)
        risk_before = np.zeros(within.shape)
        np.cumsum(within[:, :-1], axis=1, out=risk_before[:, 1:])
        return _ByPiece(hazard, at_stake, risk_before)


class _ByPiece(NamedTuple):
    """(rows, pieces), for one event."""

    hazard: NDArray  # of all causes together
    at_stake: NDArray  # the chance of reaching the piece, times the event's share of that hazard
    risk_before: NDArray

    def take(self, piece: NDArray) -> "_ByPiece":
        return _ByPiece(*(in_each_row(each, piece) for each in self))


def _edges(exposure: Exposure, timescale: float) -> NDArray:
    """Pieces that are short at first, when the state says most, and that each hold some events."""
    shares = np.linspace(0, 1, N_PIECES + 1)
    edges = (exposure.longest or timescale) * shares**2
    onsets = exposure.duration[(exposure.event == 1) & (exposure.weight == 1)]
    if len(onsets):
        by_onsets = np.quantile(np.minimum(onsets, edges[-1]), shares[1:-1] ** ONSET_QUANTILE_POWER)
        edges[1:-1] = (by_onsets + edges[1:-1]) / 2
    return edges
