"""A simulated memory-clinic cohort.

It is built from a mechanism, not from the estimators' own model: atrophy is multiplicative and follows
sigmoids whose timing differs between people, scores are counts of items passed, noise has heavy tails,
and the sicker drop out sooner.
"""

from collections.abc import Mapping
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.utils import Bunch, check_scalar

from skadprog._arguments import generator
from skadprog.cohort._stages import ALZHEIMER

# name: ml at age 70, log change per year of age, log change over the disease, progress at its midpoint
VOLUMES = {
    "hippocampus": (7.2, -0.009, -0.38, -2.0),
    "amygdala": (2.9, -0.007, -0.34, -1.0),
    "entorhinal": (3.8, -0.005, -0.42, -3.0),
    "cortex": (440.0, -0.004, -0.14, 2.0),
    "ventricles": (30.0, 0.028, 0.80, 1.0),
    "thalamus": (13.0, -0.005, -0.06, 2.0),
    "caudate": (7.0, 0.0, 0.0, 0.0),
    "pallidum": (3.4, 0.0, 0.0, 0.0),
    "brainstem": (21.0, 0.0, 0.0, 0.0),
}
# name: items, points per item, whether failures are counted, healthy logit of failing, its rise, midpoint
SCORES = {
    "MMSE": (30, 1.0, False, -3.6, 4.6, 1.0),
    "ADAS13": (85, 1.0, True, -2.2, 3.0, 1.0),
    "CDRSB": (36, 0.5, True, -5.4, 6.2, -1.5),
    "FAQ": (30, 1.0, True, -5.2, 7.4, -1.0),
}
# name: group, share of the people, range of progress at entry, mean rate
KINDS = {
    "healthy": ("control", 0.27, (-16, -10), 0.1),
    "preclinical": ("progressing", 0.08, (-10, -6.5), 0.9),
    "stable": ("stable", 0.2, (-5.8, -3), 0.12),
    "progressing": ("progressing", 0.45, (-5.5, 1.5), 1.0),
}
MCI_BEGINS = -6.0
CLINICIAN_SD = 0.25  # years of progress by which clinicians differ in their thresholds
LATER_CSF_MISSING = 0.85  # few agree to a second lumbar puncture
SIGMOID_WIDTH = 3  # years of progress
USUAL_AGE = 70
USUAL_EDUCATION = 15
NOISE_DEGREES = 4  # of freedom, of Student's t
# name: share of the people, and how much later than usual some volumes reach their midpoint
SUBTYPES = {
    "typical": (0.5, {}),
    "cortical": (0.3, {"cortex": -7, "ventricles": -3, "hippocampus": 6, "amygdala": 6, "entorhinal": 7}),
    "subcortical": (0.2, {"thalamus": -7, "ventricles": -7, "amygdala": -5, "entorhinal": 8, "cortex": 4}),
}


def make_cohort(
    n_subjects: int = 500,
    *,
    max_visits: int = 8,
    interval: float = 1.0,
    missing: float = 0.1,
    n_sites: int = 4,
    site_effect: float = 0.02,
    slowing: Mapping | None = None,
    jitter: float = 12**-0.5,
    dropout: float = 1.0,
    n_subtypes: int = 1,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Simulate controls, stable patients and patients who convert to dementia.

    Parameters
    ----------
    n_subjects : int, default=500
        About 35% are healthy at entry, 20% have impairment that hardly moves, and 45% are on their way
        to dementia or have it.
    max_visits : int, default=8
        Some drop out sooner.
    interval : float, default=1.0
        Mean time between visits, in years.
    missing : float, default=0.1
        Share of scans, and of single scores, that are missing. CSF is mostly taken at entry alone.
    n_sites : int, default=4
        Number of scanners.
    site_effect : float, default=0.02
        SD of a scanner's relative bias in each volume.
    slowing : dict, default=None
        Makes it a trial, such as ``{"placebo": 0, "drug": 0.25}``. Subjects are dealt evenly to these arms,
        which ``visits`` gives in ``arm``. From the first visit on, an arm's rates are lower by its share.
    jitter : float, default=0.29
        SD of the time between visits, as a share of `interval`. With 0, all keep to one schedule.
    dropout : float, default=1.0
        Scales the chance of leaving before each visit. With 0, everyone has `max_visits`.
    n_subtypes : {1, 2, 3}, default=1
        The second subtype loses cortex before the medial temporal lobe. In the third, the ventricles and the
        amygdala change first. With more than one, ``truth`` names each subject's ``subtype``.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    cohort : Bunch
        ``visits`` is indexed by (subject, time in years), with ``age``, ``sex``, ``education``, ``site``,
        ``dx`` (graded: CN, MCI, AD), ``abeta`` and ``tau`` (pg/ml, on the AlzBio3 scale), volumes (ml)
        and scores.
        ``truth`` has the same index, with ``progress``, ``rate`` and ``group``. Progress is 0 at the onset
        of dementia and grows by ``rate`` each year, so ``progress / rate`` is the time from onset.
        ``volumes`` and ``scores`` list those columns, and ``bounds`` has each score's range.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(50, random_state=0)
    >>> cohort.visits.index.names
    FrozenList(['subject', 'time'])
    >>> cohort.bounds["MMSE"]
    (0.0, 30.0)
    """
    if min(n_subjects, max_visits, n_sites) < 1 or interval < 0.01 or not 0 <= missing < 1:
        raise ValueError(
            "`n_subjects`, `max_visits` and `n_sites` must be 1 or more, `interval` 0.01 or more, "
            "and `missing` in [0, 1)."
        )
    if not (0 <= jitter <= 0.5 and dropout >= 0):
        raise ValueError("`jitter` must be from 0 to 0.5, and `dropout` 0 or more.")
    is_valid_slowing = isinstance(slowing, Mapping) and slowing and all(s < 1 for s in slowing.values())
    if slowing is not None and not is_valid_slowing:
        raise ValueError(
            f'`slowing` needs a share below 1 per arm, as {{"placebo": 0, "drug": 0.25}}; got {slowing!r}.'
        )
    check_scalar(n_subtypes, "n_subtypes", Integral, min_val=1, max_val=len(SUBTYPES))
    rng = generator(random_state)
    people = _people(rng, n_subjects, n_sites)
    if slowing is not None:
        people["arm"] = pd.Index(list(slowing))[np.arange(n_subjects) % len(slowing)]  # people come at random
        people["rate"] *= 1 - people["arm"].map(slowing)
    if n_subtypes > 1:
        shares = np.array([share for share, _ in SUBTYPES.values()])[:n_subtypes]
        # From a stream of its own, so that a seed gives the same people with any number of subtypes.
        (subtype_rng,) = rng.spawn(1)
        people["subtype"] = subtype_rng.choice(
            list(SUBTYPES)[:n_subtypes], n_subjects, p=shares / shares.sum()
        )
    who, time = _schedule(rng, people, max_visits, interval, jitter, dropout)
    rows = people.iloc[who].reset_index(drop=True)
    rows["age"] += time
    rows["progress"] += rows["rate"] * time

    volumes = _volumes(rng, rows, who, site_effect)
    volumes[rng.random(len(rows)) < missing] = np.nan
    scores = _scores(rng, rows, who, time)
    scores = scores.mask(rng.random(scores.shape) < missing)
    csf = _csf(rng, rows, who)
    csf[rng.random(len(rows)) < np.where(time == 0, 2 * missing, LATER_CSF_MISSING)] = np.nan
    judged = rows["progress"] + rng.normal(0, CLINICIAN_SD, n_subjects)[who]
    stage = np.digitize(judged, [MCI_BEGINS, 0])
    rows["dx"] = pd.Categorical.from_codes(stage, ALZHEIMER, ordered=True)
    rows["site"] = [f"site{k + 1}" for k in rows["site"]]

    index = pd.MultiIndex.from_arrays([who, time], names=["subject", "time"])
    described = rows.filter(["age", "sex", "education", "site", "dx", "arm"])
    visits = pd.concat([described, csf, volumes, scores], axis=1)
    return Bunch(
        visits=visits.set_axis(index),
        truth=rows.filter(["progress", "rate", "group", "subtype"]).set_axis(index),
        volumes=list(VOLUMES),
        scores=list(SCORES),
        bounds={name: (0.0, items * points) for name, (items, points, *_) in SCORES.items()},
    )


def _people(rng: np.random.Generator, n: int, n_sites: int) -> pd.DataFrame:
    groups, shares, entry_ranges, rates = zip(*KINDS.values(), strict=True)
    kind = rng.choice(len(KINDS), n, p=shares)
    entry_by_kind = [rng.uniform(earliest, latest, n) for earliest, latest in entry_ranges]
    own_pace = rng.gamma(9, 1 / 9, n)  # with mean 1 and SD 1/3
    return pd.DataFrame(
        {
            "group": np.array(groups)[kind],
            "progress": np.choose(kind, entry_by_kind),
            "rate": np.array(rates)[kind] * own_pace,
            "age": rng.normal(72, 7, n).clip(52, 92),
            "sex": rng.choice(["F", "M"], n),
            "education": rng.normal(15, 3, n).round().clip(6, 22),
            "site": rng.integers(n_sites, size=n),
        }
    )


def _schedule(
    rng: np.random.Generator,
    people: pd.DataFrame,
    max_visits: int,
    interval: float,
    jitter: float,
    dropout: float,
) -> tuple[NDArray, NDArray]:
    """The person and the time of each visit."""
    # Gaps follow a gamma distribution with this shape. It is rounded, so that the default's is exactly 12.
    shape = round(max(jitter, 1e-8) ** -2, 9)
    gaps = rng.gamma(shape, interval / shape, (len(people), max_visits))
    gaps[:, 0] = 0
    time = gaps.cumsum(axis=1).round(3)
    progress = people[["progress"]].to_numpy() + people[["rate"]].to_numpy() * time
    urge_to_leave = 0.5 + 3 * expit(progress - 3)  # seven times as high in severe dementia as in health
    leaves = rng.random(time.shape) < dropout * urge_to_leave / max(max_visits, 8)
    leaves[:, 0] = False
    who, visit = np.nonzero(leaves.cumsum(axis=1) == 0)
    return who, time[who, visit]


def _volumes(rng: np.random.Generator, rows: pd.DataFrame, who: NDArray, site_effect: float) -> pd.DataFrame:
    size, ageing, loss, midpoint = np.array(list(VOLUMES.values())).T
    n = who.max() + 1
    shape = (len(rows), len(size))
    spread = np.where(ageing > 0, 4.0, 1.0)  # fluid spaces vary far more than tissue
    head_size = rng.normal(0, 0.07, (n, 1))
    own_size = rng.normal(0, 0.055, (n, len(size))) * spread
    timing = rng.normal(0, 1.0, (n, len(size)))
    if "subtype" in rows:
        delays = pd.DataFrame([later for _, later in SUBTYPES.values()], list(SUBTYPES), list(VOLUMES))
        midpoint = midpoint + delays.fillna(0).loc[rows["subtype"]].to_numpy()
    scanner = rng.normal(0, site_effect, (rows["site"].max() + 1, len(size)))
    sex_effect = np.where(rows[["sex"]] == "M", 0.04, -0.04)
    education_effect = 0.002 * (rows[["education"]].to_numpy() - USUAL_EDUCATION)
    age_effect = ageing * (rows[["age"]].to_numpy() - USUAL_AGE)
    atrophy = loss * expit((rows[["progress"]].to_numpy() - midpoint + timing[who]) / SIGMOID_WIDTH)
    scan_noise = 0.008 * rng.standard_t(NOISE_DEGREES, (len(rows), 1))
    own_noise = 0.012 * rng.standard_t(NOISE_DEGREES, shape)

    healthy = np.log(size) + (head_size + own_size)[who] + sex_effect + education_effect + age_effect
    log_volume = healthy + atrophy + scanner[rows["site"]] + scan_noise + own_noise
    return pd.DataFrame(np.exp(log_volume), columns=list(VOLUMES))


def _scores(rng: np.random.Generator, rows: pd.DataFrame, who: NDArray, time: NDArray) -> pd.DataFrame:
    items, points, counts_failures, healthy, rise, midpoint = np.array(list(SCORES.values())).T
    n = who.max() + 1
    ability = rng.normal(0, 0.25, (n, 1))
    aptitude = rng.normal(0, 0.25, (n, len(items)))  # for each test
    frequency = rng.uniform(0.3, 1.2, n)
    phase = rng.uniform(0, 2 * np.pi, n)
    slow_wave = 0.15 * np.sin(time * frequency[who] + phase[who])
    form_of_the_day = slow_wave + 0.1 * rng.standard_t(NOISE_DEGREES, len(rows))
    decline = rise * expit((rows[["progress"]].to_numpy() - midpoint) / SIGMOID_WIDTH)
    age_effect = 0.01 * (rows[["age"]].to_numpy() - USUAL_AGE)
    education_effect = -0.03 * (rows[["education"]].to_numpy() - USUAL_EDUCATION)

    person = (ability + aptitude)[who]
    logit = healthy + decline + person + form_of_the_day[:, None] + age_effect + education_effect
    failed = rng.binomial(items.astype(int), expit(logit))
    return pd.DataFrame(points * np.where(counts_failures, failed, items - failed), columns=list(SCORES))


def _csf(rng: np.random.Generator, rows: pd.DataFrame, who: NDArray) -> pd.DataFrame:
    n = who.max() + 1
    atypical = rng.random(n) < 0.12  # patients without amyloid, and others with it
    amyloid = (rows["group"] == "progressing").to_numpy() ^ atypical[who]
    own_level = rng.normal(0, 1, (n, 2))[who]
    abeta_level, tau_level = (own_level + rng.normal(0, 0.3, (len(rows), 2))).T
    abeta = np.where(amyloid, 140, 245) * np.exp(0.13 * abeta_level)  # pg/ml, as by the AlzBio3 assay
    tau_rise = 0.8 * amyloid * expit((rows["progress"] - MCI_BEGINS) / 2)
    tau = 58 * np.exp(0.28 * tau_level + tau_rise)
    return pd.DataFrame({"abeta": abeta, "tau": tau})
