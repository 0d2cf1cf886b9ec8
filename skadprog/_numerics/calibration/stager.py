"""The calibrated course of a cohort with onsets: it also gives times from onset, and risks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.constants import FEWEST_ONSETS_TO_ADAPT
from skadprog._numerics.calibration.fates import Fates
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.landmarks import feature_kinds, score_columns
from skadprog._numerics.calibration.onset_times import OnsetTimes, Outlook
from skadprog._numerics.calibration.own_onset import OwnOnset
from skadprog._numerics.calibration.timing import learn_hazards, learn_onset_times
from skadprog._numerics.course.posterior import Posterior
from skadprog._numerics.course.simulate import Paths
from skadprog._numerics.records import Queries, Records


@dataclass(frozen=True)
class Stager(Calibrated):
    """The threshold says whether onset is past, and when it was. If it is not, the hazards say when."""

    onset_times: OnsetTimes
    hazards: Hazards

    def adapted(self, held: HeldOut, trusted: bool) -> "Stager":
        """With another cohort's events. Hazards that are not `trusted` are learned anew."""
        hazards = learn_hazards(self.course, held, self.hazards if trusted else None)
        if held.onsets.seen.sum() < FEWEST_ONSETS_TO_ADAPT:
            return replace(self, hazards=hazards)
        return replace(self, hazards=hazards, onset_times=learn_onset_times(self.course, hazards, held))

    def own_onset(self, records: Records, posterior: Posterior) -> OwnOnset:
        return OwnOnset.of(self.course, self.hazards, records, posterior)

    def rates(self, records: Records, posterior: Posterior) -> NDArray:
        """The hazards (causes, rows, pieces)."""
        return self.own_onset(records, posterior).rates

    def risk(self, records: Records, whole: bool, horizons: NDArray, event: int) -> NDArray:
        rates = self.rates(records, self.posterior(records, whole))
        return self.hazards.incidence(rates, horizons, event)

    @property
    def endings(self) -> NDArray:
        """The events that end the visits: every competing one, and onset if it is final."""
        return self.hazards.causes if self.course.events.final else self.hazards.causes[1:]

    def chances_with_events(self, records: Records, queries: Queries, marker: int, edges: NDArray) -> NDArray:
        """As `chances`, but of everyone. Then comes the risk of each event that ends the visits."""
        posterior, _, prediction = self.predict(records, queries)
        rates = self.rates(records, posterior)[:, queries.origin]
        risks = np.empty((len(queries.origin), len(self.endings)))
        for k, event in enumerate(self.endings):
            risks[:, k] = self.hazards.incidence(rates, queries.ahead[:, None], event)[:, 0]
        still_seen = (1 - risks.sum(axis=1, keepdims=True)).clip(min=0)
        return np.hstack([still_seen * self.forecasts.chances(prediction, marker, edges), risks])

    def sample_with_events(
        self, records: Records, queries: Queries, n_draws: int, slowing: float, rng: np.random.Generator
    ) -> NDArray:
        """As `sample`, with two more columns: the first event, and the time until it."""
        paths = Paths.of(self.course, records, queries, 1 - slowing)
        rates = self.rates(records, paths.posterior)[:, paths.origins]
        fates = Fates(self.hazards, rates, self.course.events.final, paths.speed, self._harm)

        weights = paths.weights(0.0)
        ranks = paths.ranks(n_draws, rng)
        drawn = paths.draw_with_strays(paths.states_at(weights, ranks), rng)
        event, time = fates.draw(ranks, drawn, rng)
        path = paths.path  # of each query
        event = event[path]
        duration = time[path] - queries.ahead[:, None]

        # The forecast is of those who are still seen, whose states and strays are both milder.
        z = paths.standardised(drawn.scores, fates.still_seen(paths, weights, drawn))

        values = self._values(self._treated(records, paths), z)
        ended = np.isin(event, self.endings) & (duration <= 0)
        values[ended] = np.nan
        return np.dstack([values, event, duration])

    @property
    def _harm(self) -> NDArray:
        """What each of the filter's scores adds to the log hazard of onset, beside the state."""
        of_features = self.hazards.coef[0, 0, 1:]  # the first is of the threshold's own hazard
        return of_features[score_columns(feature_kinds(self.course))]

    def since_onset(self, records: Records, whole: bool, q: NDArray, seen: bool) -> NDArray:
        """Quantiles (rows, q) of the time since onset: the subject's own, or given that it is `seen`."""
        posterior = self.posterior(records, whole)
        if seen:
            return self._since_if_seen(records, posterior, q)
        own = self.own_onset(records, posterior)
        return own.within_limits(own.since(q))

    def since_seen(self, own: OwnOnset, q: NDArray) -> NDArray:
        """Those quantiles given that onset is seen, without any boosting."""
        return own.within_limits(self.onset_times.since(self._outlook(own), q))

    def _since_if_seen(self, records: Records, posterior: Posterior, q: NDArray) -> NDArray:
        return self.since_seen(self.own_onset(records, posterior), q)

    def _outlook(self, own: OwnOnset) -> Outlook:
        return own.outlook(self.onset_times.edges, self._onset_in_states)

    @cached_property
    def _onset_in_states(self) -> NDArray:
        return self.course.states.onset_between(self.onset_times.edges)
