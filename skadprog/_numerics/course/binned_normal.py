"""Normal distributions that are cut into cells, and the derivatives of the cells' shares."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.normal import density
from skadprog._numerics.tolerances import TINY


class BinnedNormal(NamedTuple):
    """The cells lie along the last axis, and the outer ones take the tails.

    `by_share` stands for the derivatives of some function by each cell's share.
    """

    edges: NDArray  # between the cells, in SDs from the mean
    shares: NDArray  # of the cells, among the people who are enrolled
    enrolment: NDArray | float = 1.0  # how readily the people in each cell are enrolled
    enrolled: NDArray = np.ones(1)  # the share of all people who are enrolled

    @classmethod
    def of_everyone(cls, edges: NDArray) -> "BinnedNormal":
        return cls(edges, _cell_shares(edges))

    @classmethod
    def of_enrolled(cls, edges: NDArray, enrolment: NDArray) -> "BinnedNormal":
        shares = _cell_shares(edges)
        enrolled = (shares @ enrolment)[..., None] + TINY
        shares *= enrolment
        shares /= enrolled
        return cls(edges, shares, enrolment, enrolled)

    def relative(self, by_share: NDArray) -> NDArray:
        """The derivatives, given that one cell's gain is the others' loss."""
        return by_share - np.vecdot(by_share, self.shares)[..., None]

    def pulls(self, by_share: NDArray) -> NDArray:
        """The derivatives by a move of each edge to the left."""
        return np.diff(by_share * self.enrolment / self.enrolled) * density(self.edges)

    def scores(self, pulls: NDArray) -> tuple[NDArray, NDArray]:
        """Each subject's derivatives by the mean, in SDs, and by the log of the SD."""
        edge_axes = tuple(range(1, pulls.ndim))
        by_mean = pulls.sum(axis=edge_axes)
        by_log_sd = (pulls * self.edges).sum(axis=edge_axes)
        return by_mean, by_log_sd


def _cell_shares(edges: NDArray) -> NDArray:
    """The probabilities of a standard normal below, between and above the edges."""
    below = ndtr(edges)
    shares = np.ones((*edges.shape[:-1], edges.shape[-1] + 1))
    shares[..., :-1] = below
    shares[..., 1:] -= below
    return shares
