"""A hazard for onset and for each competing event, from what is known at a visit.

    log λ(u) = a(u) + (b + u · d) · features           u: the piece of time after the visit

Every visit before an event is one observation, as in a landmark model.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.landmarks import CORE, Exposure
from skadprog._numerics.calibration.ridge import chosen_penalty
from skadprog._numerics.calibration.threshold import Threshold

PIECES = 12
FADING = 3  # the kind of the coefficients d, after those of `feature_kinds`
USUAL = np.array([5.0, 10.0, 30.0, 30.0])  # the penalty of each kind
LEAST_HAZARD, MOST_HAZARD = 0.003, 1000.0  # per timescale; beyond these the threshold is not believed


@dataclass(frozen=True)
class Hazards:
    threshold: Threshold
    edges: NDArray  # of the pieces, from 0; the last piece goes on
    causes: NDArray  # the events' codes, onset first
    baseline: NDArray  # (causes, pieces)
    coef: NDArray  # (causes, 2, 1 + features): b and d, the threshold's first

    @classmethod
    def learn(
        cls,
        threshold: Threshold,
        free: NDArray,
        time: NDArray,
        features: NDArray,
        kinds: NDArray,
        exposure: Exposure,
        centre: NDArray | None = None,
    ) -> "Hazards":
        """Onset's coefficients are shrunk towards `centre`; by default, towards the threshold's own risk."""
        edges, causes = (
            _edges(exposure, threshold.timescale),
            np.union1d(1, exposure.event[exposure.event > 0]),
        )
        case, piece = np.nonzero(exposure.duration[:, None] > edges[:-1])
        rows, ends = exposure.rows[case], exposure.duration[case] <= edges[piece + 1]
        spent = (np.minimum(exposure.duration[case], edges[piece + 1]) - edges[piece]) * exposure.weight[case]
        features = np.column_stack([_own_risk(threshold, free, time, edges)[rows, piece], features[rows]])
        mean = features.sum(axis=0) / max(len(features), 1)
        features -= mean
        late = _late(PIECES)
        design = np.hstack(
            [np.ones((len(rows), 1)), np.eye(PIECES)[piece], features, features * late[piece, None]]
        )
        kinds = np.concatenate([[CORE] * (PIECES + 2), kinds, [FADING] * len(mean)])
        usual = np.append([0.01] + [1.0] * PIECES, USUAL[kinds[PIECES + 1 :]])
        fits = []
        for cause in causes:
            events, start = (
                (ends & (exposure.event[case] == cause)) * exposure.weight[case],
                np.zeros(len(usual)),
            )
            if cause == 1:
                start[PIECES + 1 :] = np.eye(1, 2 * len(mean)) if centre is None else centre.ravel()
            start[0] = np.log((events.sum() + 0.5) / (spent @ np.exp(design @ start) + 1e-3 * edges[-1]))
            fits.append(_poisson(design, events, spent, exposure.subject[case], start, usual, kinds))
        level, steps, coef = np.split(np.array(fits), [1, PIECES + 1], axis=1)
        coef = coef.reshape(len(causes), 2, -1)
        return cls(
            threshold, edges, causes, level + steps - coef @ mean @ np.array([late * 0 + 1, late]), coef
        )

    def rates(self, free: NDArray, time: NDArray, features: NDArray) -> NDArray:
        """(causes, rows, pieces), from `Threshold.free` and `visit_features`."""
        coef = self.coef[:, 0, :, None] + self.coef[:, 1, :, None] * _late(len(self.edges) - 1)
        own = _own_risk(self.threshold, free, time, self.edges)
        log = self.baseline[:, None] + own * coef[:, :1] + features @ coef[:, 1:]
        return np.exp(np.minimum(log, np.log(100 / self.edges[1])))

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


def _own_risk(threshold: Threshold, free: NDArray, time: NDArray, edges: NDArray) -> NDArray:
    """The log of the threshold's mean hazard up to the end of each piece.

    Given no onset so far, only slow states would be left of someone far past the threshold. So the chance
    of being past it counts too, which keeps a larger fall from lowering the risk.
    """
    log_free = threshold.log_free(free, time[:, None] + edges)
    hazard = (log_free[:, :1] - log_free[:, 1:]).clip(0) / edges[1:] * threshold.timescale
    return np.log((hazard - threshold.past * log_free[:, :1]).clip(0, MOST_HAZARD) + LEAST_HAZARD)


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


def _late(n_pieces: int) -> NDArray:
    return np.linspace(-1, 1, n_pieces)


def _poisson(
    design: NDArray,
    events: NDArray,
    time: NDArray,
    subject: NDArray,
    centre: NDArray,
    usual: NDArray,
    kinds: NDArray,
) -> NDArray:
    """Newton's method, first with the usual penalties and then with those that suit these data."""
    coef, penalty = centre, usual
    for chosen in (False, True):
        for _ in range(40):
            expected = time * np.exp(design @ coef)
            weighted = design * np.sqrt(expected)[:, None]
            information, gradient = (
                weighted.T @ weighted,
                (events - expected) @ design - penalty * (coef - centre),
            )
            step = np.linalg.solve(information + np.diag(penalty), gradient)
            if step @ gradient < (1e-4 if chosen else 0.1):
                break
            coef = coef + step / max(1, (design @ step).max(initial=0) / 2)
        if not chosen and len(events):
            penalty = chosen_penalty(
                design, events - expected, information, coef - centre, subject, usual, kinds
            )
    return coef
