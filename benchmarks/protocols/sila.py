"""Sampled iterative local approximation (Betthauser et al. 2022), written anew."""

import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess

N_VALUES = 150
STEP = 0.25
MOST_STEPS = 200
SPANS = np.arange(0.05, 0.55, 0.05)  # of the smoother, among which the best fit of the slopes is taken


def lines(values):
    """Each subject's lowest and highest value and their slope, if they have two scans."""
    table = values.rename("value").reset_index()
    people = table.groupby("subject")
    time = table["time"] - people["time"].transform("mean")
    sums = table.assign(product=time * table["value"], square=time**2).groupby("subject").sum()
    found = people["value"].agg(["min", "max"]).assign(slope=sums["product"] / sums["square"])
    return found.dropna().to_numpy().T


def sampled_rates(values):
    """The mean slope of those whose scans span each of evenly spaced values, smoothed by robust LOESS."""
    low, high, slope = lines(values)
    grid = np.linspace(low.min(), high.max(), N_VALUES)
    spans = (low <= grid[:, None]) & (grid[:, None] <= high)
    grid = grid[spans.sum(axis=1) > 1]
    spans = spans[spans.sum(axis=1) > 1]
    rates = spans @ slope / spans.sum(axis=1)
    smoothed = [lowess(rates, grid, span, return_sorted=False) for span in SPANS]
    errors = [((np.interp((low + high) / 2, grid, each) - slope) ** 2).sum() for each in smoothed]
    return grid, smoothed[np.nanargmin(errors)]


def curve(values, threshold):
    """Times and values by Euler's method, each way from the threshold, while the sampled rate is positive."""
    grid, rates = sampled_rates(values)
    points = {0.0: threshold}
    for step in STEP, -STEP:
        value = threshold
        for k in range(1, MOST_STEPS):
            rate = np.interp(value, grid, rates, left=0, right=0)
            if rate <= 0:
                break
            value += step * rate
            points[k * step] = value
    return np.array(sorted(points.items())).T


def time_to(values, threshold):
    """From each subject's last scan, with all of their scans laid on the curve, which goes on straight."""
    times, levels = curve(values, threshold)
    pace = (levels[-1] - np.interp(times[-1] - 3, times, levels)) / 3
    times = np.append(times, times[-1] + 50)
    levels = np.append(levels, levels[-1] + 50 * pace)
    shifts = np.arange(times[0], times[-1], STEP / 5)

    def best_shift(scans):
        before = scans.index.get_level_values("time").to_numpy()
        expected = np.interp(shifts[:, None] + before - before.max(), times, levels)
        return shifts[((expected - scans.to_numpy()) ** 2).sum(axis=1).argmin()]

    return -values.groupby("subject").apply(best_shift)
