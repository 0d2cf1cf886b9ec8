"""How likely what is known of a subject's onset is, in each state."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.course.part import Slope, newton
from skadprog._numerics.course.states import States
from skadprog._numerics.onsets import Onsets

UNLIKELY = 1e-4  # a state that explains a label this much worse than the best one is ruled out


@dataclass(frozen=True)
class Events:
    """`noticed` is the chance that an onset during follow-up is recorded.

    It gives a meaning to "onset was not seen": it probably lies before the first visit or after the last.
    """

    noticed: float = 0.9
    final: bool = False  # onset ends the visits, as death does

    def likelihood(self, states: States, onsets: Onsets) -> NDArray:
        """(subjects, states), with 0 for the states that are ruled out."""
        chance = self.chances(states, onsets)
        return chance * (chance > UNLIKELY * chance.max(axis=1, keepdims=True))

    def chances(self, states: States, onsets: Onsets) -> NDArray:
        chance, seen = np.ones((len(onsets.time), len(states.r))), onsets.seen
        chance[seen] = states.onset_density(onsets.time[seen])
        free, ill = ~seen & (onsets.after >= 0), ~seen & np.isfinite(onsets.by)
        chance[free] = states.free_until(onsets.after[free])
        chance[ill] -= states.free_until(onsets.by[ill])
        chance[onsets.unseen] -= self.noticed * within_follow_up(states, onsets.followed[onsets.unseen])
        chance[_recorded(onsets)] *= self.noticed
        earliest = states.p0 == states.starts[0]
        chance[onsets.healthy > 0] *= earliest
        chance[onsets.healthy < 0] *= ~earliest
        return chance + 1e-100

    def sums(self, states: States, onsets: Onsets, posterior: NDArray) -> NDArray:
        """Onsets during follow-up: how many were probably missed, and how many recorded."""
        within = within_follow_up(states, onsets.followed[onsets.unseen])
        missed = posterior[onsets.unseen] * (1 - self.noticed) * within / (1 - self.noticed * within)
        return np.array([missed.sum(), _recorded(onsets).sum()])

    def penalty(self) -> float:
        """One made-up onset, nine tenths of which was recorded."""
        return -0.9 * np.log(self.noticed) - 0.1 * np.log1p(-self.noticed)

    def slope(self, sums: NDArray) -> Slope:
        missed, recorded = sums + np.array([0.1, 0.9])
        gradient = recorded * (1 - self.noticed) - missed * self.noticed
        information = max(recorded * (1 - self.noticed), missed * self.noticed)
        return newton(np.array([gradient]), np.array([[information]]), held=sums[:1] == 0)

    def limit(self, step: NDArray) -> float:
        return abs(step[0]) / 2

    @property
    def parameters(self) -> NDArray:
        return logit([self.noticed])

    def at(self, parameters: NDArray) -> "Events":
        return replace(self, noticed=float(expit(parameters[0].clip(-15, 15))))


def within_follow_up(states: States, followed: NDArray) -> NDArray:
    return states.free_until(np.zeros(1)) - states.free_until(followed)


def _recorded(onsets: Onsets) -> NDArray:
    return (onsets.time > 0) & (onsets.time <= onsets.followed)
