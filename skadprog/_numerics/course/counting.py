"""How many subtypes a cohort has: the most that both fit held-out subjects better and are distinct."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from skadprog._numerics.course.constants import LEAST_SUBTYPE_GAIN, MOST_INDISTINCT_COUNTS
from skadprog._numerics.course.distinct import Gaps, Pair
from skadprog._numerics.course.em import Fit
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.learning import Learning
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records


@dataclass(frozen=True)
class Candidate:
    """The course with some number of subtypes."""

    learning: Learning
    fit: Fit  # with the sums of each fold
    records: Records
    onsets: Onsets

    @cached_property
    def information(self) -> Information:
        return Information.of(self.fit.course, self.learning.chunks, self.learning.workers)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps.of(self.fit, self.records, self.onsets)

    def gain(self, other: "Candidate") -> float:
        """In held-out log-likelihood."""
        return self._held_out_loglik - other._held_out_loglik

    def blurred_pairs(self, learn: "Learner") -> list[Pair]:
        """The subtypes that are not distinct.

        Real ones may be too alike for a cohort to show the gap. They pass if it otherwise falls into groups,
        and surely fits worse with one fewer.
        """
        if self.gaps.blurred and self.gaps.suggest_groups:
            fewer = learn(self.fit.course.states.n_subtypes - 1)
            if self.gain(fewer) > LEAST_SUBTYPE_GAIN and not fewer.gaps.show_a_continuum:
                return []
        return self.gaps.blurred

    @property
    def _held_out_loglik(self) -> float:
        """Akaike's estimate of leaving out each subject in turn."""
        return self.fit.sums.loglik - self.information.effective_parameters


Learner = Callable[[int], Candidate]


def most_subtypes(learn: Learner, limit: int) -> Candidate:
    """The best candidate up to `limit`. `learn` is asked for each several times, so it should cache them."""
    best = 1
    for n_subtypes in range(2, limit + 1):
        if n_subtypes > best + MOST_INDISTINCT_COUNTS:
            break
        candidate = learn(n_subtypes)
        if candidate.gain(learn(n_subtypes - 1)) <= LEAST_SUBTYPE_GAIN:
            break
        if not candidate.blurred_pairs(learn):
            best = n_subtypes
    return learn(best)
