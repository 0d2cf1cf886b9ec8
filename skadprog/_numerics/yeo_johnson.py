"""The Yeo-Johnson transform ψ(u; λ), for 0 < λ < 2, where it maps the real line onto itself.

With L = sign(u) · log(1 + |u|), both of its branches read ψ = (exp(k·L) − 1) / k, k = λ − 1 + sign(u).
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.scales import MOST_EXPONENT


def signed_log(u: NDArray) -> NDArray:
    """L, which is all that ψ needs of u. The log of the Jacobian dψ/du is (λ − 1) · L."""
    return np.copysign(np.log1p(np.abs(u)), u)


def forward(L: NDArray, lam: NDArray) -> NDArray:
    k = _power(L, lam)
    return np.expm1(k * L) / k


def by_lambda(L: NDArray, lam: NDArray, psi: NDArray) -> NDArray:
    """∂ψ/∂λ, given ψ."""
    return L * psi + (L - psi) / _power(L, lam)


def inverse(psi: NDArray, lam: NDArray) -> NDArray:
    k = _power(psi, lam)
    size_of_log = np.abs(np.log1p(k * psi) / k)
    return np.copysign(np.expm1(np.minimum(size_of_log, MOST_EXPONENT)), psi)


def _power(signed: NDArray, lam: NDArray) -> NDArray:
    """k, for values with the sign of `signed`."""
    return lam + (np.copysign(1.0, signed) - 1)
