"""Each site's shift of μ and factor on σ², shrunk towards what sites are like (empirical Bayes)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skadprog._numerics.ageing.mixed import reciprocal
from skadprog._numerics.normal import tail_moments

# Few sites say little about how sites vary, so one imagined site joins them, this far from the typical one:
# in SDs of the marker for μ, and as a share of σ².
IMAGINED = np.array([[0.5], [0.2]])
LEAST_FACTOR = 0.01  # for tied values
ROUNDS = 20  # of the alternation between the sites' effects and their spread


@dataclass(frozen=True)
class Controls:
    """Healthy visits, measured from curves that know no site. All but `site` are (rows, markers)."""

    z: NDArray
    sigma: NDArray
    side: NDArray
    weight: NDArray  # 0 for gaps; a subject's sum to 1
    site: NDArray


@dataclass(frozen=True)
class Sites:
    """The first axis holds the shift of μ and the factor on σ²; the last holds the markers."""

    effects: NDArray  # (2, sites, markers)
    mean: NDArray  # (2, 1, markers): the typical site
    variance: NDArray  # (2, 1, markers): between sites
    unit: NDArray  # (markers,): the usual σ²

    def of(self, site: NDArray) -> tuple[NDArray, NDArray]:
        """The shifts (rows, markers) of μ and of log σ. Site −1 is the typical one."""
        level, factor = np.concatenate([self.effects, self.mean], axis=1)[:, site]
        return level, np.log(factor) / 2

    def add(self, controls: Controls, n_sites: int) -> "Sites":
        """With new sites, which `controls` number from 0, after the known ones."""
        effects = fit_sites(controls, n_sites, self).effects
        return replace(self, effects=np.concatenate([self.effects, effects], axis=1))


def fit_sites(controls: Controls, n_sites: int, known: Sites | None = None) -> Sites:
    """Learn the effects and, unless it is `known`, how they vary. A site without values is a typical one."""
    site = controls.site
    sigma = controls.sigma
    weight = controls.weight
    censored = controls.side != 0
    by_site = csr_array((np.ones(len(site)), (site, np.arange(len(site)))), (n_sites, len(site)))
    z = np.where(weight > 0, controls.z, 0.0)
    tail_variance = np.zeros(weight.shape)
    people = by_site @ weight
    precision = by_site @ (weight / sigma**2)
    unit = people.sum(axis=0) * reciprocal(precision.sum(axis=0)) if known is None else known.unit
    imagined = (np.stack([unit, np.ones(len(unit))]) * IMAGINED**2)[:, None]
    level = np.zeros(people.shape)
    factor = np.ones(people.shape)
    if known is None:
        mean = np.stack([level[:1], factor[:1]])
        variance = imagined
    else:
        mean = known.mean
        variance = known.variance

    for step in range(ROUNDS):
        if censored.any():  # a value at a bound stands for the tail beyond it
            centre = (level[site] / sigma)[censored]
            scale = np.sqrt(factor[site][censored])
            tail, width = tail_moments((controls.z[censored] - centre) / scale, controls.side[censored])
            z[censored] = centre + scale * tail
            tail_variance[censored] = scale**2 * width
        if censored.any() or step == 0:
            sums = by_site @ (weight * z / sigma)
            squares = by_site @ (weight * (z**2 + tail_variance))
        level_variance = variance[0] / (1 + variance[0] * precision / factor)
        squares_about_level = squares - 2 * level * sums + precision * (level**2 + level_variance)
        spread = squares_about_level * reciprocal(people)
        # Each site's level and factor from its own values alone, and how precise those are.
        raw = np.stack([sums * reciprocal(precision), np.maximum(spread, LEAST_FACTOR)])
        precisions = np.stack([precision / factor, people / (2 * mean[1] ** 2)])
        if known is None:
            mean, variance = _between(raw, precisions, variance, imagined)
            mean[1] = np.maximum(mean[1], LEAST_FACTOR)
        level, factor = mean + (raw - mean) * variance * precisions / (1 + variance * precisions)
    # What is not known of a site's level widens the spread of its next visitors.
    widened = factor + level_variance * reciprocal(unit)
    return Sites(np.stack([level, widened]), mean, variance, unit)


def _between(
    raw: NDArray, precisions: NDArray, variance: NDArray, imagined: NDArray
) -> tuple[NDArray, NDArray]:
    """A step towards the mean and variance of the effects, from their `raw` estimates."""
    weight = precisions / (1 + variance * precisions)
    mean = (weight * raw).sum(axis=1, keepdims=True) * reciprocal(weight.sum(axis=1, keepdims=True))
    reliability = variance * weight
    squares = ((reliability * (raw - mean)) ** 2).sum(axis=1, keepdims=True)
    return mean, (squares + imagined) / np.maximum(reliability.sum(axis=1, keepdims=True), 1)
