"""How well risks come true by a horizon, and how surely the subjects show it.

Each measure comes with every row's influence: its derivative by the number of times that the row counts.
Summed within subjects, which are independent, the influences give the variance (the infinitesimal jackknife).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, root
from scipy.special import expit, logit, ndtr, ndtri, stdtrit

from skadprog._numerics.normal import density
from skadprog._numerics.survival import Censoring

LEAST_RISK = 1e-6  # a risk of 0 or 1 has no log odds


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: NDArray  # per row; NaN if the rows cannot show the uncertainty
    is_share: bool = False  # whether it must lie between 0 and 1

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    def interval(self, subject: NDArray, levels: NDArray) -> NDArray:
        """The ends at the quantiles `levels`. `subject` numbers the rows' subjects from 0, with no gap."""
        totals = self._totals(subject)
        n = len(totals)
        if n < 2:
            return np.full(len(levels), np.nan)
        error = np.sqrt(totals @ totals * n / (n - 1))
        return self._ends(subject, stdtrit(n - 1, levels), error)

    def _totals(self, subject: NDArray) -> NDArray:
        return np.bincount(subject, self.influence)

    def _ends(self, subject: NDArray, quantiles: NDArray, error: float) -> NDArray:
        margins = quantiles * error
        if not (self.is_share and 0 < self.value < 1):
            return self.value + margins
        # A share is surer the nearer it is to 0 or 1. Its probit is not.
        probit = ndtri(self.value)
        return ndtr(probit + margins / density(probit))


@dataclass(frozen=True)
class Area(Estimate):
    """An AUC. Its interval is Wilson's kind: each end is judged by the error that would hold at that end.

    The error of a high AUC comes from the rare cases with a low risk. A small sample often has none, and
    then shows both too high an area and too small an error. So the error is measured at the estimate, but
    how it changes from there is taken from Hanley and McNeil's formula.
    """

    sides: tuple[NDArray, NDArray] = field(kw_only=True)  # each row's share of the cases, and of the controls

    def _ends(self, subject: NDArray, quantiles: NDArray, error: float) -> NDArray:
        if np.isnan(error):
            return np.full(len(quantiles), np.nan)
        # 1 / cases + 1 / controls, in effective numbers of subjects
        scarcity = float(np.square([np.bincount(subject, shares) for shares in self.sides]).sum())

        def excess(area: float, quantile: float) -> float:
            """Above 0 where `area` lies outside the interval."""
            change = _area_error(area, scarcity) - _area_error(self.value, scarcity)
            return abs(area - self.value) - abs(quantile) * (error + change)

        ends = []
        for quantile in quantiles:
            end = 1.0 if quantile > 0 else 0.0
            if excess(end, quantile) > 0:
                end = brentq(excess, self.value, end, args=(quantile,))
            ends.append(end)
        return np.array(ends)


@dataclass(frozen=True)
class Slope(Estimate):
    """A regression's slope. Its error has Mancl and DeRouen's correction for small samples.

    A subject pulls the line towards itself, and so hides a part of its residual. Its score is therefore
    divided by the information of the others alone.
    """

    scores: NDArray = field(kw_only=True)  # (2, rows): for the intercept, and for the slope
    information: NDArray = field(kw_only=True)  # (3, rows): the entries 00, 01 and 11 of the Hessian

    def _totals(self, subject: NDArray) -> NDArray:
        scores = np.array([np.bincount(subject, entry) for entry in self.scores])
        own = np.array([np.bincount(subject, entry) for entry in self.information])
        return _slope_step(own.sum(axis=1, keepdims=True) - own, scores)


@dataclass(frozen=True)
class Verdicts:
    """What came of each row by the horizon."""

    case: NDArray  # whether the cause came by then, and came first
    censoring: Censoring

    @classmethod
    def of(
        cls, event: NDArray, duration: NDArray, horizon: float, cause: int, stratum: NDArray | None = None
    ) -> Self:
        """Without a `stratum` for each row, any row may stand in for any other."""
        if stratum is None:
            stratum = np.zeros(len(event), dtype=int)
        case = (event == cause) & (duration <= horizon)
        return cls(case, Censoring.of(event, duration, horizon, stratum))

    @property
    def weight(self) -> NDArray:
        return self.censoring.weights

    @property
    def control(self) -> NDArray:
        """The rows that are known to be no case."""
        return ~self.case & (self.weight > 0)

    @property
    def differ(self) -> bool:
        return bool(self.case.any() and self.control.any())

    def observed(self) -> Estimate:
        """The Aalen-Johansen estimate of the share of cases."""
        return self._mean(self.case)

    def brier(self, risk: NDArray) -> Estimate:
        return self._mean((risk - self.case) ** 2)

    def auc(self, risk: NDArray) -> Estimate:
        """The chance that a case has a higher risk than a control. A tie counts half."""
        if not self.differ:
            return self._unknown()
        cases = self._shares(self.case)
        controls = self._shares(self.control)
        _, rank = np.unique(risk, return_inverse=True)
        controls_below = _share_below(rank, controls)
        cases_above = 1 - _share_below(rank, cases)
        auc = float(np.clip(cases @ controls_below, 0, 1))
        direct = cases * (controls_below - auc) + controls * (cases_above - auc)
        if self._are_parted(risk) and np.ptp(risk[self.weight > 0]):
            direct[:] = np.nan  # no pair shows how often the order could be the other way
        return Area(auc, self.censoring.influence(direct), sides=(cases, controls))

    def slope(self, risk: NDArray) -> Estimate:
        """Of the outcome's log odds on the risk's: below 1 if risks are too extreme.

        NaN where the risks of cases and controls do not overlap, since no finite slope then fits best.
        """
        odds = logit(risk.clip(LEAST_RISK, 1 - LEAST_RISK))
        if not self.differ or self._are_parted(odds):
            return self._unknown()
        spread = odds.std()
        centred = odds - odds.mean()
        design = np.stack([np.ones(len(odds)), centred / spread])
        weight = self.weight / self.weight.sum()

        def score(coefficients: NDArray) -> tuple[NDArray, NDArray]:
            """The gradient of the logistic regression's loss, and its Hessian."""
            chance = expit(coefficients @ design)
            curvature = weight * chance * (1 - chance)
            return design @ (weight * (chance - self.case)), (design * curvature) @ design.T

        coefficients = root(score, np.zeros(2), jac=True, method="lm").x
        chance = expit(coefficients @ design)
        residual = weight * (self.case - chance)
        scores = np.array([self.censoring.influence(residual * centred**power) for power in (0, 1)])
        information = np.array([weight * chance * (1 - chance) * centred**power for power in (0, 1, 2)])
        influence = _slope_step(information.sum(axis=1), scores)
        return Slope(float(coefficients[1] / spread), influence, scores=scores, information=information)

    def _mean(self, values: NDArray) -> Estimate:
        weight = self.weight / self.weight.sum()
        mean = float(weight @ values)
        return Estimate(mean, self.censoring.influence(weight * (values - mean)), is_share=True)

    def _shares(self, rows: NDArray) -> NDArray:
        """The weights of these rows, scaled to add up to 1."""
        return self.weight * rows / self.weight[rows].sum()

    def _are_parted(self, risk: NDArray) -> bool:
        cases = risk[self.case]
        controls = risk[self.control]
        return bool(cases.min() >= controls.max() or cases.max() <= controls.min())

    def _unknown(self) -> Estimate:
        return Estimate(np.nan, np.full(len(self.case), np.nan))


def expected(risk: NDArray) -> Estimate:
    """The mean risk. It is known for every row, and so needs no weights."""
    mean = float(risk.mean())
    return Estimate(mean, (risk - mean) / len(risk), is_share=True)


def net_benefit(risk: NDArray, thresholds: NDArray, verdicts_of: Callable[[NDArray], Verdicts]) -> NDArray:
    """Per row, the cases treated less the others treated, who count by the odds of each threshold.

    A row is treated if its risk reaches the threshold. The share of cases is estimated among the treated
    alone, by `verdicts_of` their mask, and is NaN if their follow-up ends before the horizon.
    """
    counts = np.array([np.count_nonzero(risk >= threshold) for threshold in thresholds])
    shares = np.zeros(len(thresholds))
    # Thresholds that treat as many rows treat the same ones.
    for count in np.unique(counts[counts > 0]):
        alike = counts == count
        verdicts = verdicts_of(risk >= thresholds[alike][0])
        shares[alike] = verdicts.observed().value if verdicts.censoring.reaches_horizon else np.nan
    gains = (shares - thresholds) / (1 - thresholds)
    return np.where(counts, counts / len(risk) * gains, 0.0)


def _area_error(area: float, scarcity: float) -> float:
    """Hanley and McNeil's standard error, with the mean of their terms for cases and for controls."""
    of_cases = area * (1 - area) ** 2 / (2 - area)
    of_controls = area**2 * (1 - area) / (1 + area)
    return np.sqrt(scarcity * (of_cases + of_controls) / 2)


def _slope_step(information: NDArray, scores: NDArray) -> NDArray:
    """The slope's part of a Newton step, by Cramer's rule. Infinite where nothing tells of the slope."""
    determinant = information[0] * information[2] - information[1] ** 2
    numerator = information[0] * scores[1] - information[1] * scores[0]
    return np.divide(numerator, determinant, out=np.full(len(numerator), np.inf), where=determinant > 0)


def _share_below(rank: NDArray, shares: NDArray) -> NDArray:
    """For each row, the sum of `shares` over the rows of lower rank, and half of it over those of its own."""
    totals = np.bincount(rank, shares)
    return (np.cumsum(totals) - totals / 2)[rank]
