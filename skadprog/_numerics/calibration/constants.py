"""The numbers that the calibration does not learn, each with its reason.

Times are in timescales, and scores in SDs of the cohort. A penalty is that of a ridge regression on features
of about unit size, so it counts as about so many observations of no effect.
"""

import numpy as np

# --- How much held-out data is used. More would add time and no accuracy ---

MOST_VISITS = 30_000
MOST_FORECASTS = 15_000
MOST_FORECAST_VALUES = 500_000  # forecasts times markers
SPARE_FORECASTS = 1000  # allowed beyond that, so that a table of very many markers still has enough
MOST_MISFIT_VISITS = 4000
FORECASTS_PER_VISIT = 3
MOST_VALUES_PER_SUBJECT = 2  # a subject's errors repeat each other, so they count as no more than this

# --- Features of a visit. Each is bounded, so that no correction can run away ---

LONGEST_FOLLOW_UP = 10.0
NOISE_WEIGHT = 2.0  # brings a visit's noise to about unit size
BEND_WIDTH = 0.5  # a score's slope on the hazard may change within about this much of the cohort's median
FORECAST_SCORE_LIMIT = 3.0
SPREAD_SCORE_LIMIT = 2.5  # tighter, since the spread is exponential in the squared score
FASTEST_RATE = 2.6
LONGEST_HORIZON = 3.0
# These horizons are logged, so they need a shortest too.
SHORTEST_SPREAD_HORIZON = 0.1
SHORTEST_GRADE_HORIZON = 0.05
USUAL_LOG_HORIZON = -0.5  # centres the grades' feature

# --- Forecasts ---

SHIFT_PENALTY = 30.0
SOONEST_SHARE = 0.05  # of the horizons in training; at shorter ones, a shift would be an extrapolation
SPREAD_PENALTY = 60.0
OVERALL_SPREAD_PENALTY = 10.0  # weaker, since a rare marker's spread is often a third off
HALF_NORMAL_MEAN = np.sqrt(2 / np.pi)  # the mean size of a standard normal error
HALF_NORMAL_SHAPE = 1.7  # that size is about a gamma of this shape
LARGEST_ERROR = 5.0  # in mean sizes, so that one slip does not widen everyone's interval
SPREAD_ROUNDS = 6  # of Fisher scoring
LONGEST_SPREAD_STEP = 0.5  # of a coefficient in one round, so that the exponential cannot overshoot
MEAN_NODES = np.linspace(-4, 4, 49)  # the normal scores over which a forecast is averaged
MOST_NODE_VALUES = 250_000  # that are averaged at once, so that they stay in the processor's cache

# --- Grades ---

LEAST_GRADE_CHANCE = 1e-3  # added to the course's chances, whose normal tails are too thin
# Choosing these two for each cohort, as the hazards do, gave worse chances.
GRADE_MOVE_PENALTY = 40.0
GRADE_CONTEXT_PENALTY = 80.0

# --- The shape of errors ---

QUANTILE_LEVELS = np.array([0.01, 0.05, 0.12, 0.25, 0.5, 0.75, 0.88, 0.95, 0.99])  # where it is learned
QUANTILE_PRIOR_SIZE = 30.0  # the belief in the pooled shape, and in the normal, is worth so many errors
FEWEST_FOR_TAILS = 3  # subjects; with fewer, Student's t would have no mean
FARTHEST_ERROR = 8.0  # as a normal score: further out, the share below it rounds to 1

# --- The threshold of onset ---

# The times at which its chance is tabulated: densest near the first visit, and far beyond any follow-up.
THRESHOLD_TIMES = np.sinh(np.linspace(-np.arcsinh(60), np.arcsinh(60), 96))
LEAST_THRESHOLD_HAZARD = 0.003  # below it the threshold is not believed
EARLIEST_MISSED_ONSET = 0.25  # of the follow-up, so that an onset that went unrecorded has time at risk
GUMBEL_VARIANCE = np.pi**2 / 6  # of the log of the cumulative hazard at which an event comes
STRAY_NODES, STRAY_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)  # for a sum over how far a path strays

# --- Hazards ---

N_PIECES = 12  # of time after a visit, in each of which a hazard is constant
LATENESS = 1 - 2 * np.linspace(1, 0, N_PIECES) ** 2  # from −1 to 1: what a visit says fades fastest at first
ONSET_QUANTILE_POWER = 1.3  # above 1, so that early pieces hold fewer onsets than late ones
MOST_EVENTS_IN_A_PIECE = 100  # expected; more would change no risk, and could overflow
# The usual penalty of the state, a covariate, a marker, its bend and a slope's fading.
HAZARD_PENALTIES = np.array([5.0, 10.0, 30.0, 100.0, 30.0])
LEVEL_PENALTY = 0.01  # of the log hazard's level, which the data should decide
PIECE_PENALTY = 1.0  # of each piece's step from that level
STRATUM_PENALTY = 0.1  # of a grade's effect and its fading: weak, as a diagnosis can be worth a factor of 100
RARE_ONSET = 0.1  # its rate in the mildest grade, over that in the others; above it, strata only add noise
HALF_CREDIBLE_EVENTS = 25  # they fix a hazard to a fifth; with fewer, cohorts differ mostly by chance
ROUGH_GAIN = 0.1  # in log-likelihood, at which a regression is good enough to start another
FINAL_GAIN = 1e-4
MOST_POISSON_ROUNDS = 40
LONGEST_POISSON_STEP = 2.0  # in any row's log rate; a longer one could overflow

# --- Ridge regressions ---

LOG_PENALTY_FACTORS = np.log([1 / 16, 1 / 3, 2, 12, 80])  # by which a group's usual penalty may be off
PENALTY_SWEEPS = 2  # over the groups, whose best factors depend little on each other
LEAST_REPEATS = 0.5  # the scatter of few subjects may be small by chance
MEDIAN_SOFTNESS = 0.25  # errors below this count as in least squares, which makes the loss smooth
MEDIAN_ROUNDS = (3, 5)  # of reweighting, before and after the penalties are chosen

# --- The time of an onset that the study sees ---

ONSET_BINS = 128
ONSET_OUTLIERS = 0.005  # the share of onsets at each end that do not set the bins' range
ONSET_MARGIN = 2.5  # by which the bins reach beyond the others
ONSET_BANDWIDTH = 0.5  # about half of Silverman's rule, since follow-up gives the seen times sharp ends
NEVER_SEEN_WEIGHT = 1e-4  # of a time at which no onset was seen, where 1 is usual
LEAST_COHORT_MASS = 1e-6  # of a bin, so that an onset where the model expects none has a finite weight
LEAST_ONSET_MASS = 1e-290  # of a bin, for one visit: times the least weight, it is still a number
MOST_EXTREME_LEVEL = 1e-5  # of an onset in its own distribution, so that its normal score is finite
ONSET_STATE_PENALTY = 30.0  # and of the covariates
ONSET_MARKER_PENALTY = 100.0  # stronger, since the state already holds most of what the markers say
FEWEST_ONSETS_TO_ADAPT = 30  # with fewer, another cohort keeps the times of onset that were learned

# --- Mixing predictions ---

STACKING_STEPS = 8  # the weights that are tried are multiples of one over this
