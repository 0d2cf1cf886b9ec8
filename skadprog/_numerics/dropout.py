"""What those who left a trial would have measured, judged by those who were like them and stayed.

Those who left last are predicted first. They then count among the donors for those who left before them. That
is right if leaving depends on anything that was recorded until then.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.histories import Histories
from skadprog._numerics.normal import even_draws

FEWEST_PER_ARM = 3  # subjects from whom anything is learned
# Of the ridge, per term of each kind. It counts as so many subjects, so it steadies a small trial and leaves
# a large one alone.
PENALTIES = {"arms": 0.0, "main": 0.01, "latest": 0.5, "earlier": 1.0, "finer": 5.0}
SLIGHT_LEVERAGE = 0.05  # below this mean leverage, it stands in for each donor's own, which is slow to find
# Fewer leavers need fewer donors. Beyond these, more would lower the effect's variance by only about 1%.
MOST_DONORS_EACH = 30
ENOUGH_DONORS = 1500


@dataclass(frozen=True)
class Regressions:
    """Of the endpoint in later windows, on what some leavers had shown. All have the same terms."""

    windows: NDArray  # per column, the last that is used
    targets: NDArray  # the windows that are predicted
    subjects: NDArray
    donors: NDArray  # (targets, subjects), true or false
    leavers: NDArray  # likewise

    def terms(self, histories: Histories, x: NDArray) -> tuple[NDArray, NDArray]:
        """The terms (terms, subjects), and the penalty of each."""
        arms = histories.arms[self.subjects].T
        latest, earlier = histories.known(self.windows, self.subjects)
        latest = _standardised(latest)
        contrasts = arms - arms.mean(axis=1, keepdims=True)
        slopes_by_arm = (contrasts[:, None] * latest).reshape(-1, len(self.subjects))
        kinds = {
            "arms": [arms],
            "main": [_standardised(x[self.subjects].T), latest[:1]],
            "latest": [latest[1:]],
            "earlier": [_standardised(earlier)],
            "finer": [slopes_by_arm, _standardised(np.abs(latest))],
        }
        counts = np.array([sum(map(len, parts)) for parts in kinds.values()])
        penalties = counts * [PENALTIES[kind] for kind in kinds]
        terms = np.vstack([part for parts in kinds.values() for part in parts])
        return terms, penalties.repeat(counts)


@dataclass(frozen=True)
class Step:
    """What fitting some `Regressions` leaves for the errors."""

    regressions: Regressions
    inverses: NDArray  # (targets, terms, terms), of the donors' penalised products
    residuals: NDArray  # (targets, subjects); 0 but for donors


@dataclass(frozen=True)
class Missed:
    """The visits that subjects missed after their last value of the endpoint."""

    histories: Histories
    x: NDArray  # (subjects, covariates), from the randomisation
    values: NDArray  # (subjects, windows): the endpoint, as measured or predicted
    predicted: NDArray  # true where it is predicted
    steps: list[Step]  # in the order in which they were made

    @classmethod
    def predict(cls, histories: Histories, x: NDArray) -> "Missed":
        values = histories.values[..., 0].copy()
        steps = []
        for regressions in _all_regressions(histories):
            terms, penalties = regressions.terms(histories, x)
            donors = regressions.donors
            cells = np.ix_(regressions.subjects, regressions.targets)
            known = values[cells].T
            outcomes = np.where(donors, known, 0)
            inverses = np.linalg.inv(_products(terms, donors) + np.diag(penalties))
            coef = np.vecdot(inverses, (outcomes @ terms.T)[:, None])
            fitted = coef @ terms
            values[cells] = np.where(regressions.leavers, fitted, known).T
            # A fit draws near to its own donors, so their residuals understate its errors.
            leverages = _leverages(terms, penalties, inverses, donors)
            residuals = donors * (outcomes - fitted) / np.sqrt((1 - leverages).clip(1e-6))
            steps.append(Step(regressions, inverses, residuals))
        predicted = ~np.isnan(values) & ~histories.measured[..., 0]
        return cls(histories, x, values, predicted, steps)

    def rows(self) -> tuple[NDArray, NDArray, NDArray]:
        """The value, time and subject of each. Its time is the mean of the real ones in its window."""
        subject, window = np.nonzero(self.predicted)
        counts = self.histories.measured[..., 0].sum(axis=0)
        times = np.nansum(self.histories.times, axis=0) / np.maximum(counts, 1)
        return self.values[subject, window], times[window].round(12), subject

    def influence(self, weights: NDArray) -> NDArray:
        """(subjects, sums): what each subject's luck, as a donor, adds to weighted sums over the `rows`."""
        n_subjects, n_windows = self.values.shape
        carried = np.zeros((n_windows, weights.shape[1], n_subjects))
        subject, window = np.nonzero(self.predicted)
        carried[window, :, subject] = weights
        influence = np.zeros(carried.shape[1:])
        for step in reversed(self.steps):
            regressions = step.regressions
            subjects = regressions.subjects
            terms, _ = regressions.terms(self.histories, self.x)
            for k, target in enumerate(regressions.targets):
                leavers = np.flatnonzero(regressions.leavers[k])
                summed = carried[target][:, subjects[leavers]] @ terms[:, leavers].T
                passed = summed @ step.inverses[k] @ terms * regressions.donors[k]
                carried[target][:, subjects] += passed
                influence[:, subjects] += passed * step.residuals[k]
        return influence.T


def _all_regressions(histories: Histories) -> list[Regressions]:
    """The latest leavers come first."""
    groups = defaultdict(list)
    for target in range(1, histories.values.shape[1]):
        for last, seen, leavers, donors in _leavers_and_donors(histories, target):
            # The donors' fresh values would say nothing of a column that the leavers lack.
            fresh = histories.measured[leavers, seen].mean(axis=0) > 0.5
            windows = tuple(np.where(fresh, seen, last))
            groups[last, seen, windows].append((target, leavers, donors))

    found = []
    for key in sorted(groups, reverse=True):
        targets, leavers, donors = map(np.array, zip(*groups[key], strict=True))
        subjects = np.flatnonzero((leavers | donors).any(axis=0))
        found.append(
            Regressions(np.array(key[-1]), targets, subjects, donors[:, subjects], leavers[:, subjects])
        )
    return found


def _leavers_and_donors(histories: Histories, target: int) -> list[tuple[int, int, NDArray, NDArray]]:
    """As masks, for each pair of a `last` window with the endpoint and one when any marker was `seen`."""
    has_endpoint = histories.measured[..., 0]
    complete = has_endpoint[:, target].copy()
    if _too_few(histories, complete):
        return []
    last_seen = (histories.seen[:, :target] * np.arange(target)).max(axis=1)
    pairs = histories.last * target + last_seen
    found = []
    for pair in np.unique(pairs[histories.last < target])[::-1]:
        last, seen = divmod(pair, target)
        leavers = pairs == pair
        donors = complete & has_endpoint[:, last] & histories.seen[:, seen]
        if _too_few(histories, donors):
            donors = complete
        found.append((last, seen, leavers, _thinned(histories, donors, leavers.sum(), last + seen)))
        complete = complete | leavers
    return found


def _too_few(histories: Histories, chosen: NDArray) -> bool:
    return (chosen @ histories.arms).min() < FEWEST_PER_ARM


def _thinned(histories: Histories, donors: NDArray, n_leavers: int, turn: int) -> NDArray:
    """As many `donors` as are of use. Each `turn` takes others, so that their luck does not add up."""
    share = max(ENOUGH_DONORS, MOST_DONORS_EACH * n_leavers) / donors.sum()
    if share >= 1:
        return donors
    fewer = donors & (even_draws(np.arange(len(donors)), turn) < share)
    return donors if _too_few(histories, fewer) else fewer


def _products(terms: NDArray, donors: NDArray) -> NDArray:
    """(targets, terms, terms), summed over each target's donors. Those whom all share are summed once."""
    shared = donors.all(axis=0)
    common = terms.compress(shared, axis=1)
    others = (terms.compress(own, axis=1) for own in donors & ~shared)
    return common @ common.T + np.array([each @ each.T for each in others])


def _leverages(terms: NDArray, penalties: NDArray, inverses: NDArray, donors: NDArray) -> NDArray:
    """(targets, subjects), or (targets, 1) if they are slight."""
    freedom = len(terms) - np.diagonal(inverses, axis1=1, axis2=2) @ penalties
    means = freedom / donors.sum(axis=1)
    if means.max() < SLIGHT_LEVERAGE:
        return means[:, None]
    return np.array([((inverse @ terms) * terms).sum(axis=0) for inverse in inverses])


def _standardised(values: NDArray) -> NDArray:
    """Each row. A constant one becomes 0."""
    means = values.mean(axis=1, keepdims=True)
    centred = values - means
    spreads = np.sqrt(np.vecdot(centred, centred) / values.shape[1])[:, None]
    centred /= np.where(spreads > 1e-9 * np.abs(means), spreads, np.inf)
    return centred
