"""How forecasts from a first visit fared in the training cohort, in the markers' own units.

A trial's size goes with the variance of a change over the square of its mean. Forecasts are calibrated for
their quantiles, mostly from several visits, and can miss those two moments by a tenth. So with f and s the
mean and SD of a forecast, and u its features:

    E y = f + s · uᵀβ        var y = s² · (1 + uᵀγ)

How surely the subjects fix β and γ is how surely they fix a plan, also where the model is wrong.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.constants import MEAN_NODES, MOST_FORECAST_VALUES, MOST_FORECASTS
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Prediction
from skadprog._numerics.moments import correlations, moments, rough_nodes
from skadprog._numerics.normal import WILD
from skadprog._numerics.records import Queries, Records, newness
from skadprog._numerics.staying import staying_weights

DRAWS = 40
PENALTY = 30.0  # the model counts as so many visits: its means are seldom off by more than a fifth of an SD
WEAK_PENALTY = 10.0  # intervals allow for a third of an SD
KNOTS = (0.1, 0.5, 0.9)  # the quantiles of the horizons at which the corrections bend
N_COMMON = 3  # the terms that all grades share
DEGREE = 2  # within a grade, those with the worst scores decline more than a line allows
LEAST_LOG_GAP = 0.1  # horizons that are closer than this are the same visit
LARGEST_ERROR = 10.0  # SDs; a trial's variance has the rare steep declines in it, but no slips of typing
VARIANCE_OF_SQUARE = 2.0  # of a standard normal
LEAST_VARIANCE = 0.1  # of the forecast's
ENOUGH_SUBJECTS = 200  # for the mean of the course's correlations, which differ little between people


@dataclass(frozen=True)
class Features:
    """What the error of a forecast may depend on."""

    horizons: NDArray
    stage: int  # the place, among the rated markers, of the one that goes most with progress
    n_grades: int  # trials enrol by such a marker, so each of its grades has terms of its own
    degree: int = 0  # of those, as a polynomial in the forecast score

    @classmethod
    def learn(cls, course: Course, prediction: Prediction) -> "Features":
        horizons = np.quantile(prediction.ahead, KNOTS)
        horizons = horizons[np.diff(np.log(horizons), prepend=-np.inf) > LEAST_LOG_GAP]
        if not len(course.rated):
            return cls(horizons, 0, 0)
        stage = int(np.abs(prediction.link[:, course.rated]).mean(axis=0).argmax())
        highest = np.fmax.reduce(prediction.grades[:, stage, 0], initial=0)
        return cls(horizons, stage, round(highest) + 1, DEGREE)

    @property
    def size(self) -> int:
        return (N_COMMON + self.n_grades * (1 + self.degree)) * len(self.horizons)

    def nearness(self, ahead: NDArray) -> NDArray:
        """(queries, horizons). Before the first, errors fade with the time in which they could arise."""
        knots = np.log(self.horizons)
        shares = np.array([np.interp(np.log(ahead), knots, each) for each in np.eye(len(knots))])
        return (shares * np.minimum(ahead / self.horizons[0], 1)).T

    def of(self, prediction: Prediction, marker: int, nearness: NDArray) -> NDArray:
        """(queries, size). Each term counts apart at each of the horizons."""
        score = prediction.mean[:, marker]
        change = (score - prediction.now[:, marker]) / prediction.spread[:, marker]
        grades = [prediction.grades[:, self.stage, 0].round() == grade for grade in range(self.n_grades)]
        powers = [score**power / math.factorial(power) for power in range(1 + self.degree)]
        by_grade = [power * grade for power in powers for grade in grades]
        terms = np.column_stack([np.ones(len(score)), change, score, *by_grade]).clip(-WILD, WILD)
        return (terms[:, :, None] * nearness[:, None]).reshape(len(terms), self.size)

    def prior(self, terms: NDArray) -> NDArray:
        """(size, size): the information in one of the visits that the model counts as.

        For a grade's own terms, that is an average visit of the grade (Zellner's g-prior). Scores differ
        little within a grade, so a penalty on the bare coefficients would leave its parabola all but flat.
        """
        prior = np.eye(self.size)
        n_cells = self.n_grades * len(self.horizons)
        for cell in range(n_cells):
            powers = np.arange(N_COMMON * len(self.horizons) + cell, self.size, n_cells)
            own = terms[:, powers]
            products = own.T @ own + np.eye(len(powers))  # one more visit, for a grade that has few
            prior[np.ix_(powers, powers)] = products / products[0, 0]
        return prior


@dataclass(frozen=True)
class Backtest:
    features: Features
    coef: NDArray  # (markers, 2, features): β and γ
    errors: NDArray  # (markers, 2, features, draws): how far off they may be, jointly for all markers
    excess: NDArray  # (horizons, kept, kept): the correlations of the errors, less the course's

    @classmethod
    def learn(cls, engine: Calibrated, held: HeldOut) -> "Backtest | None":
        """None if nobody came twice.

        The forecasts are the fitted model's own. Held-out ones would add a model's errors of estimation to
        the variance, and those are no part of a trial's.
        """
        course = engine.course
        later = _later_rows(held.records)
        if not len(later):
            return None
        people, subject = np.unique(held.records.subject[later], return_inverse=True)
        firsts = held.records.select(held.records.first[people])
        queries = Queries(subject, held.records.time[later], held.records.x[later])
        _, plain, prediction = engine.predict(firsts, queries)
        means, spreads = moments(engine.forecasts, prediction, rough_nodes(len(later)))
        misses = (held.records.values[later] - means).clip(-LARGEST_ERROR * spreads, LARGEST_ERROR * spreads)

        features = Features.learn(course, prediction)
        nearness = features.nearness(queries.ahead)
        weights = staying_weights(held, course.events.final)[later]
        rng = np.random.default_rng(0)  # the subjects' order is canonical
        signs = rng.choice([-1.0, 1.0], (len(people), DRAWS))[subject]
        mean_draws, variance_draws = rng.standard_normal((2, features.size, DRAWS))
        found = np.empty((means.shape[1], 2, features.size, 1 + DRAWS))
        for marker in range(means.shape[1]):
            rows = np.flatnonzero(~np.isnan(misses[:, marker]) & (spreads[:, marker] > 0))
            terms = features.of(prediction, marker, nearness)[rows]
            visits = _Visits(terms, features.prior(terms), nearness[rows], weights[rows], signs[rows])
            spread = spreads[rows, marker]
            found[marker, 0], residuals = visits.regress(misses[rows, marker], spread, mean_draws, 1.0)
            surplus = residuals**2 - spread**2
            found[marker, 1], _ = visits.regress(surplus, spread**2, variance_draws, VARIANCE_OF_SQUARE)

        kept = np.flatnonzero(course.kept)
        shares = nearness.T * weights
        seen, counts = _seen_correlations(misses[:, kept], shares)
        expected = _expected_correlations(course, firsts, queries, plain.spread, spreads, shares)
        excess = (seen - expected) * counts / (counts + WEAK_PENALTY) * (1 - np.eye(len(kept)))
        return cls(features, found[..., 0], found[..., 1:].astype(np.float32), excess)

    def corrections(self, course: Course, prediction: Prediction, chosen: NDArray, n_draws: int) -> NDArray:
        """(2, queries, 1 + draws, chosen): uᵀβ and uᵀγ as estimated, and then as they might be."""
        nearness = self.features.nearness(prediction.ahead)
        # For someone with a past, the forecasts' own calibration holds.
        new = newness(prediction.time, course.dynamics.timescale)
        result = np.zeros((2, len(new), 1 + n_draws, len(chosen)))
        for place, marker in enumerate(chosen.tolist()):
            terms = self.features.of(prediction, marker, nearness)
            result[:, :, 1:, place] = terms @ self.errors[marker, ..., :n_draws]
            result[..., place] += (new * (self.coef[marker] @ terms.T))[..., None]
        return result

    def added_correlations(self, course: Course, ahead: NDArray, chosen: NDArray) -> NDArray:
        """(queries, chosen, chosen). Markers that the filter takes through factors get none."""
        picks = np.flatnonzero(course.kept)[:, None] == chosen
        return np.tensordot(self.features.nearness(ahead), picks.T @ self.excess @ picks, 1)


def outlook(
    engine: Calibrated,
    backtest: Backtest | None,
    weights: NDArray,
    n_draws: int,
    records: Records,
    queries: Queries,
) -> NDArray:
    """(queries, 1 + draws, 2), for a weighted sum of markers: what its forecast lacks, and its variance."""
    course = engine.course
    chosen = np.flatnonzero(weights)
    _, plain, prediction = engine.predict(records, queries)
    _, spreads = moments(engine.forecasts, prediction, MEAN_NODES[None])
    parts = weights[chosen] * spreads[:, None, chosen]  # (queries, 1, chosen)
    together = correlations(course, records, queries, plain.spread, chosen)
    shifts = stretches = np.zeros(parts.shape)
    if backtest is not None:
        shifts, stretches = backtest.corrections(course, prediction, chosen, n_draws)
        together = (together + backtest.added_correlations(course, queries.ahead, chosen)).clip(-1, 1)
    stretched = parts * np.sqrt(np.maximum(1 + stretches, LEAST_VARIANCE))
    variances = np.vecdot(stretched @ together, stretched).clip(0)
    return np.stack([np.vecdot(parts, shifts), variances], axis=2)


@dataclass(frozen=True)
class _Visits:
    """The later visits at which one marker was measured."""

    terms: NDArray
    prior: NDArray
    nearness: NDArray
    weights: NDArray
    signs: NDArray  # (visits, draws), the same for all of a subject's visits

    def regress(self, y: NDArray, size: NDArray, draws: NDArray, noise: float) -> tuple[NDArray, NDArray]:
        """Fit y = size · terms · coef. Gives coef beside its errors (terms, 1 + draws), and the residuals.

        The sums are in the marker's unit, as a trial's are, but every horizon counts alike. `noise` is the
        variance of y / size. An error is the step to a weaker penalty, plus a wild bootstrap's draw, plus
        the prior's `draws`, which remain where there are no visits.
        """
        shares = self.nearness / self.nearness.sum(axis=1, keepdims=True)
        usual = shares @ (size @ shares / np.maximum(shares.sum(axis=0), 1e-9))
        weighted = self.terms.T * (self.weights / usual / noise)
        information = (weighted * size) @ self.terms
        coef = np.linalg.solve(information + PENALTY * self.prior, weighted @ y)
        residuals = y - size * (self.terms @ coef)
        from_penalty = (PENALTY - WEAK_PENALTY) * self.prior @ coef[:, None]
        from_subjects = (weighted * residuals) @ self.signs
        from_prior = np.linalg.cholesky(WEAK_PENALTY * self.prior) @ draws
        pull = from_penalty + from_subjects + from_prior
        errors = np.linalg.solve(information + WEAK_PENALTY * self.prior, pull)
        return np.column_stack([coef, errors]), residuals


def _later_rows(records: Records) -> NDArray:
    """Those after the first visit; of only some subjects, if there are more than calibration takes."""
    later = np.flatnonzero(records.time > 0)
    most = min(MOST_FORECASTS, MOST_FORECAST_VALUES // records.values.shape[1] + 1000)
    subject = np.unique(records.subject[later], return_inverse=True)[1]
    return later[subject % (len(later) // most + 1) == 0]


def _seen_correlations(misses: NDArray, shares: NDArray) -> tuple[NDArray, NDArray]:
    """(horizons, markers, markers): over the visits that have both markers; and what those count for.

    A fast decline shows in all markers at once, and more so in their own units than in their scores.
    `shares` (horizons, visits) weight the visits.
    """
    measured = ~np.isnan(misses)
    misses = np.nan_to_num(misses)
    products = np.array([(misses.T * share) @ misses for share in shares])
    squares = np.array([(misses.T**2 * share) @ measured for share in shares])
    counts = np.array([(measured.T * share) @ measured for share in shares])
    return _normalised(products, squares), counts


def _expected_correlations(
    course: Course, firsts: Records, queries: Queries, of_scores: NDArray, of_values: NDArray, shares: NDArray
) -> NDArray:
    """The course's, for the kept markers. The forecasts have the SDs `of_scores` and `of_values`."""
    kept = np.flatnonzero(course.kept)
    n_subjects = len(firsts.time)
    some = np.arange(0, n_subjects, n_subjects // ENOUGH_SUBJECTS + 1)
    rows, asked = queries.within(some)
    each = correlations(course, firsts.select(some), asked, of_scores[rows], kept)
    spreads = of_values[np.ix_(rows, kept)]
    covariances = spreads[:, :, None] * each * spreads[:, None]
    pooled = np.tensordot(shares[:, rows], covariances, 1)
    return _normalised(pooled, np.diagonal(pooled, axis1=1, axis2=2)[..., None])


def _normalised(products: NDArray, squares: NDArray) -> NDArray:
    scales = np.sqrt(squares * squares.mT)
    return products / np.where(scales > 0, scales, np.inf)
