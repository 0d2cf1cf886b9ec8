"""Whether a trial's candidates may have been chosen by something that the model cannot see.

A forecast is for anyone in the training cohort with such values: the healthy and the very ill too. It holds
for a group that was chosen by those values, but not for one that was chosen by a diagnosis which X lacks. X
shows that a group was chosen, but not by what. So a plan can warn, and cannot correct itself.
"""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from skadprog._table.grades import measured
from skadprog.progression._course import view_of
from skadprog.progression._positions import grades_in
from skadprog.trials._inputs import Endpoint

MOST_CANDIDATES = 400  # more would add time, and no certainty
N_STAGES = 8  # the spans of progress, which are equally common in the cohort
LEVELS = (np.arange(40) + 0.5) / 40  # the quantiles that stand for a distribution of progress
ROUNDS = 50  # of EM
# Of the log-likelihood, per candidate. A model of 300 people gains about this on their own population.
USUAL_GAIN = 0.02
FALSE_ALARMS = 0.01


def warn_if_selected(endpoint: Endpoint) -> None:
    if not _shows_criterion(endpoint) and _differ_from_cohort(endpoint):
        warnings.warn(
            "These candidates are at other stages of the disease than the cohort in `fit`, and no marker "
            "sets them apart as a diagnosis would. If they were chosen by columns of X alone, the plan "
            "holds. If they were chosen by anything else, it can be twice too large or too small: add "
            "that criterion to X as an ordered categorical, and fit again.",
            stacklevel=5,
        )


def _shows_criterion(endpoint: Endpoint) -> bool:
    """Whether the candidates all lack some grade of a marker, or all have one value of it."""
    markers = endpoint.model.markers_
    grades = grades_in(endpoint.model)
    visits = endpoint.visits
    for name, values in zip(markers, measured(visits, markers, grades)[visits.last].T, strict=True):
        known = values[~np.isnan(values)]
        n_possible = len(grades[name]) if name in grades else 2
        if len(known) > len(values) / 2 and len(np.unique(known)) < n_possible:
            return True
    return False


def _differ_from_cohort(endpoint: Endpoint) -> bool:
    """A likelihood-ratio test of the cohort's mix of stages against any other, at the first visits."""
    view = view_of(endpoint.model)
    first = endpoint.visits.first
    some = np.linspace(0, len(first), min(len(first), MOST_CANDIDATES), endpoint=False).astype(int)
    visits = endpoint.visits.take(first[some])
    no_markers = visits.data.copy()
    no_markers[endpoint.model.markers_] = np.nan
    posterior = view.progress_quantiles(visits, LEVELS)
    prior = view.progress_quantiles(replace(visits, data=no_markers), LEVELS)
    edges = np.quantile(prior, np.arange(1, N_STAGES) / N_STAGES)
    gain = _best_gain(_stage_shares(posterior, edges), _stage_shares(prior, edges))
    by_chance = chdtri(N_STAGES - 1, FALSE_ALARMS) / 2
    return gain > USUAL_GAIN * len(visits) + by_chance


def _stage_shares(quantiles: NDArray, edges: NDArray) -> NDArray:
    """(candidates, stages). None is 0."""
    counts = np.eye(N_STAGES)[np.digitize(quantiles, edges)].sum(axis=1)
    return np.maximum(counts / len(LEVELS), 1e-6)


def _best_gain(posterior: NDArray, prior: NDArray) -> float:
    """Of the log-likelihood, when each stage's prior may be multiplied by a factor (Saerens et al. 2002)."""
    factors = np.ones(N_STAGES)
    for _ in range(ROUNDS):
        seen = (1 / (posterior @ factors)) @ posterior
        expected = (1 / (prior @ factors)) @ prior
        factors *= seen / expected
    return float(np.log(posterior @ factors / (prior @ factors)).sum())
