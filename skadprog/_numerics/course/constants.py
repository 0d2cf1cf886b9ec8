"""The numbers that the course model does not learn, each with its reason.

Times are in timescales, and scores in SDs of the cohort. Import them by name, with `from ... import`: that is
how `compiler` knows to compile a loop again when one changes.
"""

import numpy as np

# --- Guards of arithmetic ---

ROUNDING = 1e-9  # a number of unit size that is smaller than this may be only an error of rounding
LEAST_SHARE = 1e-12  # keeps a share, a loss or a variance above 0, where a subtraction may round it away
NEARLY_ZERO = 1e-6  # keeps a regression regular, and is too small to change its fit
LEVEL_ROUNDING = 1e-6  # of a step: an edge that a user typed this near to a marker's level is on it
LEAST_SURVIVAL = 1e-200  # the chance of being free of onset stops here, so that its log is finite
LEAST_LOG_WEIGHT = -300.0  # of a state, relative to the likeliest, so that no weight is 0
SCORE_LIMIT = 4.0  # scores are clipped here in first guesses and in features, so that no slip sways them
WIDE_SCORE_LIMIT = 5.0  # and here where the tails matter; fewer than one in a million lie beyond

# --- From values to scores ---

MAP_KNOTS = 9  # enough to follow a skewed marker, and too few to follow chance
FARTHEST_SCORE = 1e3  # where a map's straight ends stop
MOST_GRADES = 7  # a number with no more levels than this is a grade
FEWEST_RANKED = 25  # with fewer values a map is straight, since their ranks would bend it by chance
# The outermost values may be outliers, so they do not shape a map. At each end that is so many values, but
# at least and at most these shares of all.
OUTER_VALUES = 3
OUTER_SHARES = (0.005, 0.2)
LEAST_KNOT_SPAN = 0.5  # if the other values span less than this, the outermost count after all
LEVEL_TOLERANCE = 1e-3  # of a step: a value this near to a level is on it
SHARE_ON_LEVELS = 0.99  # levels are evenly spaced if so many values are on them; the rest may be slips
STRAIGHT_MAP_BONUS = 2.0  # in log-likelihood: a straight map has fewer parameters, so it wins a near tie

# --- The grid of states ---

# Nine rates from a sixth to six times the usual one. Their logs are closest around it, 0.28 apart.
LOG_RATES = 0.6 * np.sinh(np.linspace(-1, 1, 9) * np.arcsinh(3))
STABLE_RATE = 0.08  # half the slowest of those
# Starts and knots are evenly spaced in the asinh of their distance from the grid's centre.
START_SPACING = 0.21
ONE_RATE_SPACING = START_SPACING / 4  # with one rate, the starts alone must fit each subject
NO_REFERENCE_SPACING = 0.12  # the median patient may then be healthy, and far from the others
KNOT_SPACING = 0.55
CELL_SD = 0.4  # the SD of progress within a state's cell, as a share of the cell's width
CURVE_POINTS = 1024  # at which the curves are tabulated for the compiled loops

# --- The prior over states ---

PSEUDO_SUBJECTS = 3.0  # so many are spread over all states, so that none is ruled out
LEAST_RATE_SD = 0.12  # of the log rate: with less, its mean would jump from one rate of the grid to the next
LEAST_ENTRY_SD = 0.5  # of the guessed times of entry, so that learning does not start from one cell
ABSENT_LOG_ODDS = -50.0  # of a group that does not exist
GUESSED_STABLE_SHARE = 0.6  # of the patients who had no onset; learning starts from it
# The mean of each term before any data, where it is not 0 and the cohort does not suggest one.
TERM_MEANS = {"log_spread": np.log(0.4), "stable": -1.0}
# The SD of each term around that mean. It keeps the fit finite where the data say nothing.
TERM_SDS = {
    "centre": 4.0,
    "log_scale": 0.7,
    "log_enrolment": 3.0,
    "log_spread": 0.7,
    "stable": 1.5,
    "steadier": 1.0,
    "stable_centre": 2.0,
    "stable_log_scale": 0.7,
    "sooner": 2.0,
    "faster": 0.3,
    "healthy": 1.5,
    "subtypes": 1.5,
    "bumps": 0.7,
}
MOST_LOG_SPEED = 3.0  # of the disease's clock, so that a slip in a covariate cannot run a course in a day

# --- The prior of the curves ---

# A curve's roughness is a weighted sum of its squared derivatives.
CURVATURE_WEIGHT = 10.0
SLOPE_WEIGHT = 0.5
FREE_ROUGHNESS = 0.05  # what any combination of markers may have without evidence
FREE_DEPARTURE = 0.15  # the size that any departure of a subtype from the common curves may have so
DEPARTURE_ROUGHNESS_WEIGHT = 0.3  # how much a departure's roughness adds to its size
COMMON_START_PRECISION = 1e4  # all subtypes start from the same scores
COEFFICIENT_PRECISION = 0.01  # of a curve's coefficient: just enough to keep it finite
EFFECT_PRECISION = 1.0  # of a covariate's effect on a score, which is seldom over one SD
PRACTICE_SCALE = 0.03  # of Cauchy's prior on practice, which most markers lack and some have much of
# Each leg of a curve that turns must be this long. The errors take everyone's progress as known, and the best
# of many places is picked, so the first limit is strict.
TURN_IN_ERRORS = 4.0
TURN_IN_SDS = 0.5  # among people at one progress

# --- The prior of the covariances ---

UNCORRELATED_SUBJECTS = 15.0  # the belief that markers are uncorrelated is worth so many subjects
TYPICAL_VARIANCES = np.array([0.2, 0.02, 0.1])  # of a score's level, drift and noise; worth one subject
YES_NO_SUBJECTS = 300.0  # a yes/no has no scale of its own, so its typical noise is worth this many more
LEAST_VARIANCE = 1e-4  # of any combination of scores, so that copies of a marker leave the matrices regular

# --- Events and repeated tests ---

USUALLY_NOTICED = 0.9  # the share of onsets during follow-up that are recorded; worth one onset
RULED_OUT = 1e-4  # a state that explains a label this much worse than the best one does
LEAST_TEST_WEIGHT = 1e-4  # however soon a test follows the last, so that its noise stays finite

# --- The filter ---

LEAST_WEIGHT = 1e-10  # a state with less is dropped for good
NEGLIGIBLE_IN_FORECAST = 1e-6  # and with less than this, it is left out of a forecast
# In learning the limits are looser, since errors average out in a sum over subjects.
LEAST_WEIGHT_IN_LEARNING = 1e-6
NEGLIGIBLE_IN_SUMS = 3e-3  # as a share of the subject's top weight
MOST_CLIPPING_SWEEPS = 2000  # near copies of a marker settle slowly
SETTLED_MOVE = 1e-8  # SDs by which a last sweep may move a clipped score
STAND_IN_SWEEPS = 3  # of expectation propagation, which settles fast where the factors are few
# The table of the normal distribution. Outside it, Φ rounds to 0 or to 1.
LOWEST_Z = -30.0
HIGHEST_Z = 9.0
POINTS_PER_SD = 256
MOST_LANES = 16  # numbers that the compiled loops take in one step, on any processor; see `lanes`

# --- Learning ---

N_FOLDS = 8  # with fewer, who shares a fold with whom would show in the risks
SUBJECTS_PER_CHUNK = 350  # at most, in one task
# Parameters have no unit, and are rounded. A long climb would otherwise blow up the rounding errors by which
# another order of rows, or another unit, differs.
PARAMETER_DECIMALS = 4
CLOCK_NUDGE = 1e-5  # of an effect on the clock, for a derivative
PLAIN_ROUNDS = 3  # the first steps are too long to tell the curvature
ROUNDS_PER_INFORMATION = 5  # after those, the curves' information is renewed so seldom, since it is costly
REMEMBERED_STEPS = 30  # about as many as a climb takes
LEAST_SECANT_COSINE = 0.2  # an exact quadratic has no less, if EM misjudges it by up to a factor of 100
SHORTEST_RETREAT = 0.1  # of a step that went too far
COVARIANCE_STEP = 1.4  # EM's step takes the levels as known, so it falls short, by about this factor
SMALL_GAINS_TO_STOP = 3  # in a row, since one may be a pause on a ridge
# Chance alone gains half a unit of log-likelihood per parameter, so with many of them a larger gain is small.
# For `tol`, a cohort counts as at least this large. With 10, effects stopped over a standard error short.
SUBJECTS_PER_PARAMETER = 3
ROUGH_SAMPLE = 400  # subjects from whom a course is first learned roughly, at least
ROUGH_SAMPLE_ILL = 50  # and onsets among them
ROUGH_TOL = 3e-3  # enough to tell a gain that matters
EFFECTS_TOL = 3e-4  # of a second course that only gives the effects; with more, they stop short
FEWEST_STABLE = 0.25  # a smaller share may be no more than the tail of skewed onsets
# The grid shows if a subject's posterior holds fewer rates than this, and than this share of the cohort's.
FEWEST_RATES = 2.5
SHARP_RATE_SHARE = 2 / 3
NOISE_MEMORY = 0.2  # of the spacing in training, within which tests share noise: weeks, for yearly visits

# --- The longest step of one round of learning, beyond which the slope says little ---

LONGEST_DYNAMICS_STEP = 4.0  # of a coefficient, or of the log of a covariance
LONGEST_NOTICED_STEP = 2.0  # of the log-odds that an onset is recorded
MOST_NOTICED_LOG_ODDS = 15.0  # those stop here either way, so that the penalty stays finite
LONGEST_TERM_STEPS = (0.5, 2.0)  # a term of the prior moves by its SD at most, kept within these
LEAST_INFORMATION = 1e-3  # on a covariance in any direction, so that one that nobody shows hardly moves
MOST_ACTIVE_SET_ROUNDS = 12  # of finding the flat parts of monotone curves; the search may cycle

# --- Many markers as a few factors ---

MOST_MARKERS = 24  # up to this many go into the filter as they are
MOST_KEPT = 12  # of more, this many with bounds or grades still do
COMPONENTS_WITH_ONSETS = 6  # more would fit the markers' spread better, and stage worse
COMPONENTS_WITHOUT_ONSETS = 10  # more than one course needs, since subtypes lie along them
COMPLETION_ROUNDS = 4  # of guessing where in its interval each score lies
CLEAR_TREND = 3.0  # SDs beyond chance, for the markers' change with time or progress to get a factor
CLIPPING_ROUNDS = 8  # a wild score drags the factors along, by less in each round
LEAST_UNEXPLAINED = 1e-3  # added to the share of a marker that the factors leave, which is a divisor
LEAST_FACTOR_VARIANCE = 0.05  # a factor keeps this much, even if the markers' own variances explain it all
FACTOR_PRECISION = 1e-4  # keeps the factors finite at a visit that measured too few markers to fix them
# Moments are noisy, so a marker's own variance is never given wholly to its level, drift or noise.
LEAST_LEVEL_SHARE = 0.01
MOST_LEVEL_SHARE = 0.9
MOST_DRIFT_SHARE = 0.8  # of the change between two visits
MOST_CHANGE = 4.0  # half a squared change counts as so many of the marker's variances at most
VALUES_PER_BATCH = 2**15  # of one visit's scores, so that they stay in the processor's cache

# --- Where learning starts ---

MOST_START_ROWS = 20_000  # more would add time, and not improve a first guess
OUTLYING_SHARE = 0.02  # of the visits at each end of progress, which do not stretch the grid
# The timescale is so many SDs of the times of onset, but at least this share of the SD of progress.
TIMESCALE_IN_ONSET_SDS = 1.5
LEAST_TIMESCALE_SHARE = 0.2
# The time in which severity rises by one SD is kept within so many follow-ups. No cohort tells of far more
# time than it spans, and markers that hardly move would stretch the grid without end.
FOLLOW_UPS_PER_SD = np.array([1 / 3, 6])
LONG_FOLLOW_UP = 0.9  # the quantile that stands for that follow-up
GUESS_IN_ERRORS = 2.0  # a guess changes the scale only by what is left after so many standard errors
THRESHOLD_SD = 0.1  # of the progress at which onset is seen
GRID_LEAD = 6.0  # from the grid's beginning to the converters' first visits; even the fast stay well so long
# Where onsets are rare, most people are far from one. Under a constant hazard, two mean waits hold 86%.
WAITS_ON_GRID = 2.0
LONGEST_LEAD = 30.0  # however rare they are; each doubling costs states
GRID_OVERHANG = (0.5, 40.0)  # from the converters' last visits to the last start, at least and at most
GUESS_MARGIN = 1.3  # the grid reaches this much further than the latest entry that is only guessed
CURVE_OVERHANG = 3.5  # from the last start to the curves' end, since people move on after entry
STRAIGHTENING_SEGMENTS = 3  # of the rough curve around which a marker's map is judged
# Variances of a score that count as one more row, so that a marker with no rows has some.
GUESSED_VARIANCE = 1.0
GUESSED_CHANGE_VARIANCE = 0.4  # between two visits
GUESSED_RESIDUAL_VARIANCE = 0.5  # around the curves
FIRST_LEVEL_SHARE = 0.7  # of the variance that lasts between visits; the curves will take the rest
# Of the variance that does not last, most is noise.
FIRST_NOISE_SHARE = 0.8
FIRST_DRIFT_SHARE = 0.3
ONE_VISIT_NOISE_SHARE = 1 / 3  # where nobody was seen twice, the data cannot tell noise from level
LEAST_FIRST_LEVEL = 0.02  # a variance that starts at 0 would stay there
LEAST_FIRST_VARIANCE = 1e-3  # covariances from pairs with gaps may have negative eigenvalues
FIRST_SHRINKAGE = 0.1  # of those covariances, towards their diagonal
SEVERITY_SHRINKAGE = 0.1  # draws the severity of a visit with few markers towards the cohort's
LEVEL_PACE = 0.5  # of severity's: a component of the markers that changes more slowly is mostly a level
SUBJECTS_PER_BAND = 30  # of severity; they give the pace at which it rises there
MOST_BANDS = 10
SEVERITY_POINTS = 200  # over which the time to travel through those bands is added up
LEAST_PACE = 0.15  # of the fastest band's: below it, severity says little of time

# --- A cohort with no onsets ---

# The unit here is the time in which the disease's part of severity rises by one SD.
LEAST_SHARED_VARIANCE = 0.1  # that part's share; a cohort cannot tell a smaller one from 0
GRID_REACH = 2.5  # units either side of the median patient, which hold nearly everyone
GRID_CORE = 0.75  # units within which the starts are densest
ENTRY_BUMPS = 8  # in how the starts are spread; held to a normal shape, they would bend time to take it
# If nobody was seen twice, progress is a rank from 0 to 1.
RANK_STAGES = 16
RANK_SEGMENTS = 7
RANK_TIMESCALE = 0.18
RANK_SMOOTHNESS = 0.3  # with stiffer curves, a second subtype would pay merely by bending them
USUAL_PRACTICE = 0.25  # SDs that a cognitive test gains at a second sitting (Calamia et al. 2012)
FEWEST_THIRDS = 0.1  # the share of those seen again who must come a third time, to tell practice from change
FALSE_CHANGE_RATE = 0.02  # the chance of finding a change with time where there is none
FALSE_DIRECTION_RATE = 0.05  # and of taking practice for one, where the disease adds nothing to it
SMALL_SAMPLE_INFLATION = 4.0  # with n subjects, their scatter understates a variance by about this over n

# --- Finding and counting subtypes ---

MOST_SUBTYPES = 12  # that `n_subtypes="auto"` tries
MOST_SEARCH_VISITS = 3000  # from which the starts are found and compared; more seldom change the winner
TRIAL_ROUNDS = 5  # a course that only starts another need not converge
LEAST_SUBTYPE_GAIN = 10.0  # in held-out log-likelihood; in simulations, chance gave up to about this
MOST_INDISTINCT_COUNTS = 2  # in a row, before the search stops: two subtypes may blur what three tell apart
MOST_SUBTYPE_SUBJECTS = 1500  # a gap between subtypes that only more could show is too slight to report
N_NEIGHBOURS = 2  # with which each subtype is compared: in a continuum it has one on either side
LINE_POSITIONS = np.linspace(-3, 3, 13)  # along the line through two subtypes, which lie at −1 and 1
LEAST_HILL_SD = 0.1  # a narrower continuum would fall between those positions
MOST_HILL_LOG_SD = 5.0  # such a hill is flat along the line already, and a wider one could overflow
LEAST_LINE_LIKELIHOOD = 1e-9  # so that one patient far from the line cannot decide the comparison
PLATEAU_STEEPNESS = 5.0  # of a uniform continuum's ends, which must be smooth for the optimiser
CLEAR_GAP = np.log(20)  # a log-likelihood ratio that a continuum reaches by chance at most once in 20
# Skewed noise makes its long tail look like a small subtype, with a gap that grows with the cohort. In
# simulations such a tail held under this share of the patients, and gave under this ratio for each of them.
TAIL_SHARE = 0.25
TAIL_GAP_PER_PATIENT = 0.02
CLEAR_SPREADING = 2.0  # standard errors by which the errors must grow with progress

# --- Standard errors and intervals ---

FIXED_PRECISION = 1e9  # of a parameter that is not learned
LEAST_INDEPENDENT_SHARE = 0.5  # so that a cohort with more parameters than subjects has finite errors
PROBES = np.array([-8, -4, 4, 8])  # standard errors away, to see past the likelihood's ripples
LONGEST_PROBE = 0.03  # of a standard error of the log rate; further out, the likelihood is no parabola
# The shares of their penalties that stay when a last step takes off the bias.
EFFECT_PENALTY_SHARE = 0.01  # so that all effects are finite
CURVE_PENALTY_SHARE = 0.1  # a drug that the sick take would otherwise stand in for a bend in the curves
DRAW_PENALTY_SHARE = 0.03  # in the curves that are drawn for intervals
N_CURVE_DRAWS = 200  # ten lie beyond each end of a 90% interval
COLLINEAR_VARIANCE = 1e-10  # a combination of covariates with this share of the largest variance is constant
COLLINEAR_WEIGHT = 1e-4  # and a covariate with more weight in it takes part
STABLE_EFFECT_P_VALUE = 0.01  # below it, the covariates clearly change who is stable
SLOPE_HALF_WIDTH = 0.05  # of the span of scores over which a map's slope is taken, to smooth its corners

# --- Another cohort: the SDs by which it may differ ---

COHORT_LEVEL_SCALE = 0.1  # Cauchy's: cohorts of one kind differ so much in a score, and others by any amount
COHORT_LOG_ODDS_SD = 0.7  # of being stable, healthy or of a subtype
COHORT_ENTRY_SDS = {"centre": 0.5, "log_scale": 0.15, "log_enrolment": 1.5}
COHORT_RATE_SDS = {"log_rate": 0.1, "log_spread": 0.15, "stable": COHORT_LOG_ODDS_SD}

# --- Answers ---

SEEN_PROGRESS = (0.005, 0.995)  # the quantiles of the visits between which a cohort shows the course
ABNORMAL_CENTILE = 0.95  # of health, beyond which a value is abnormal
FALL_PAST_PEAK = 0.1  # SDs below its highest so far, at which a curve is past its peak
UNSEEN_PROGRESS_WEIGHT = 0.01  # where nobody was seen, a drawn curve is mostly its prior
ORDERING_SEGMENTS = 100  # in which a curve is searched for where it turns abnormal
# The times at which a crossing is tried, as shares of the furthest. Steps start near a hundredth, and grow by
# a third, since a far crossing is less sure.
CROSSING_TIMES = np.sinh(np.linspace(-1, 1, 29) * np.arcsinh(20)) / 20
# To save time, a state with less weight is left out: of the time of a crossing, and of a draw's rank.
NEGLIGIBLE_IN_CROSSING = 1e-4
NEGLIGIBLE_IN_RANK = 1e-5
RANK_NODES = 48  # with more draws than this, their ranks are interpolated between so many
MOST_RANK_TERMS = 4_000_000  # that are summed at once, to bound the memory
PATH_NODES = 6  # of the quadrature in `explain`, which is then within about 2% on real cohorts
PATH_NUDGE = 1e-3  # a share of its way, for a derivative
ROWS_AT_ONCE = 10_000  # of its copies of the visits, to bound the memory
