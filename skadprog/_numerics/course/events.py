"""How likely what is known of a subject's onset is, in each state."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.course.constants import (
    LONGEST_NOTICED_STEP,
    MOST_NOTICED_LOG_ODDS,
    RULED_OUT,
    USUALLY_NOTICED,
)
from skadprog._numerics.course.part import Slope, newton
from skadprog._numerics.course.states import States
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.tolerances import TINY


@dataclass(frozen=True)
class Evidence:
    """What is known of the subjects' onsets, in each state, apart from whether a study notices one."""

    onsets: Onsets
    known: NDArray  # (subjects, states): the density of a seen onset, or the chance of what else is known
    missable: NDArray  # (unseen, states): the chance of an onset during follow-up

    @classmethod
    def of(cls, states: States, onsets: Onsets) -> "Evidence":
        seen = onsets.seen
        known = np.ones((len(seen), len(states.r)))
        known[seen] = states.onset_density(onsets.time[seen])

        was_free = ~seen & (onsets.after >= 0)
        known[was_free] = states.free_until(onsets.after[was_free])
        fell_ill = ~seen & np.isfinite(onsets.by)
        known[fell_ill] -= states.free_until(onsets.by[fell_ill])
        missable = within_follow_up(states, onsets.followed[onsets.unseen])

        # A reference subject is at the earliest start, and a patient beside them is not.
        earliest = states.p0 == states.starts[0]
        for group, allowed in (onsets.healthy > 0, earliest), (onsets.healthy < 0, ~earliest):
            known[group] *= allowed
            missable[group[onsets.unseen]] *= allowed
        return cls(onsets, known, missable)


@dataclass(frozen=True)
class Events:
    """`noticed` is the chance that an onset during follow-up is recorded.

    It gives a meaning to "onset was not seen": it probably lies before the first visit or after the last.
    """

    noticed: float = USUALLY_NOTICED
    final: bool = False  # onset ends the visits, as death does

    def likelihood(self, evidence: Evidence) -> NDArray:
        """(subjects, states), with 0 for the states that are ruled out."""
        chance = self.chances(evidence)
        chance *= chance > RULED_OUT * chance.max(axis=1, keepdims=True)
        return chance

    def chances(self, evidence: Evidence) -> NDArray:
        """(subjects, states)."""
        onsets = evidence.onsets
        chance = evidence.known * np.where(_recorded(onsets), self.noticed, 1.0)[:, None]
        chance[onsets.unseen] -= self.noticed * evidence.missable
        chance += TINY
        return chance

    def sums(self, evidence: Evidence, posterior: NDArray) -> NDArray:
        """Onsets during follow-up: how many were probably missed, and how many recorded."""
        within = evidence.missable
        missed = posterior[evidence.onsets.unseen] * (1 - self.noticed) * within / (1 - self.noticed * within)
        return np.array([missed.sum(), _recorded(evidence.onsets).sum()])

    def penalty(self) -> float:
        """Of one made-up onset, which was recorded as often as is usual."""
        return -USUALLY_NOTICED * np.log(self.noticed) - (1 - USUALLY_NOTICED) * np.log1p(-self.noticed)

    def slope(self, sums: NDArray) -> Slope:
        """By the log-odds. They stay as they are if no onset can have been missed."""
        missed, recorded = sums
        upwards = (recorded + USUALLY_NOTICED) * (1 - self.noticed)
        downwards = (missed + 1 - USUALLY_NOTICED) * self.noticed
        gradient = np.array([upwards - downwards])
        information = np.array([[max(upwards, downwards)]])
        return newton(gradient, information, held=np.array([missed == 0]))

    def limit(self, step: NDArray) -> float:
        return abs(step[0]) / LONGEST_NOTICED_STEP

    @property
    def parameters(self) -> NDArray:
        return logit([self.noticed])

    def at(self, parameters: NDArray) -> "Events":
        log_odds = parameters[0].clip(-MOST_NOTICED_LOG_ODDS, MOST_NOTICED_LOG_ODDS)
        return replace(self, noticed=float(expit(log_odds)))


def within_follow_up(states: States, followed: NDArray) -> NDArray:
    """(subjects, states): the chance that onset comes while a subject is followed."""
    return states.free_until(np.zeros(1)) - states.free_until(followed)


def _recorded(onsets: Onsets) -> NDArray:
    return (onsets.time > 0) & (onsets.time <= onsets.followed)
