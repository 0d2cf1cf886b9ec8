"""How many subtypes a cohort has: the most that both fit held-out subjects better and are distinct."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from skadprog._numerics.course.distinct import Gaps, Pair
from skadprog._numerics.course.em import Fit
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.learning import Learning
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records

LEAST_GAIN = 2.0  # in held-out log-likelihood: 4 in Akaike's criterion, the usual mark of a real difference
MOST_MISSES = 2  # numbers running whose subtypes are not distinct; two may blur what three tell apart


@dataclass(frozen=True)
class Candidate:
    """The course with some number of subtypes."""

    learning: Learning
    fit: Fit  # with the sums of each fold
    records: Records
    onsets: Onsets

    @cached_property
    def information(self) -> Information:
        return Information.of(self.fit.course, self.learning.chunks)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps.of(self.fit, self.records, self.onsets)

    def beats(self, other: "Candidate") -> bool:
        return self._held_out_loglik > other._held_out_loglik + LEAST_GAIN

    @property
    def _held_out_loglik(self) -> float:
        """Akaike's estimate of leaving out each subject in turn."""
        return self.fit.sums.loglik - self.information.effective_parameters


def most_subtypes(learn: Callable[[int], Candidate], limit: int) -> Candidate:
    best = last = learn(1)
    misses = 0
    for n_subtypes in range(2, limit + 1):
        candidate = learn(n_subtypes)
        if not candidate.beats(last):
            break
        last = candidate
        if candidate.gaps.blurred and not candidate.gaps.nearly_all:
            misses += 1
        else:
            best = candidate
            misses = 0
        if misses == MOST_MISSES:
            break
    return best


def blurred_pairs(candidate: Candidate, learn: Callable[[int], Candidate]) -> list[Pair]:
    """The subtypes that are not distinct, by the rule of `most_subtypes`."""
    n_subtypes = candidate.fit.course.states.n_subtypes
    if n_subtypes == 1 or (candidate.gaps.nearly_all and candidate.beats(learn(n_subtypes - 1))):
        return []
    return candidate.gaps.blurred
