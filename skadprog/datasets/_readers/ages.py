"""Ages keep time with the visits, so each can complete or check the other."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.times import PER_YEAR

CAPS = (89, 90)  # for privacy, studies give all higher ages as one of these
LATENESS = 0.25  # the share of follow-up by which a planned time may miss the real one
# The share of the subjects who may disagree by slips of the pen. Times in no named unit are more suspect.
SLIPS = 0.5
SLIPS_WITHOUT_UNIT = 0.1
FEWEST_SUSPECT = 3  # subjects


def capped(ages: pd.Series) -> pd.Series:
    oldest = ages.max()
    return ages == (oldest if oldest in CAPS else np.nan)


def with_age_at_visit(visits: pd.DataFrame, in_years: bool) -> pd.DataFrame:
    """Advance an `age` that stands still over the years, and refuse times that the ages contradict.

    The rows are sorted by subject and time.
    """
    if "age" not in visits:
        return visits
    subject = visits.index.codes[0]
    age = visits["age"].to_numpy()
    time = visits.index.get_level_values(1).to_numpy()
    known = ~np.isnan(age)
    changes_within_subjects = (np.diff(subject[known]) == 0) & (np.diff(age[known]) != 0)
    if changes_within_subjects.any():
        rows = np.flatnonzero(known & ~capped(visits["age"]).to_numpy())
        _, starts, counts = np.unique(subject[rows], return_index=True, return_counts=True)
        first = rows[starts[counts > 1]]
        last = rows[(starts + counts - 1)[counts > 1]]
        rounding = 1.0 if (age[known] % 1 == 0).all() else 0.5  # years
        names = visits.index.levels[0][subject[first]]
        _check(names, time[last] - time[first], age[last] - age[first], rounding, in_years)
        return visits

    _, starts, own = np.unique(subject, return_index=True, return_inverse=True)
    at_entry = age[starts[own]]
    since = time - time[starts[own]]
    if not (since[~np.isnan(at_entry)] > 1).any():
        return visits
    if not in_years:
        raise ValueError(
            "`age` never changes within a subject, so it is the age at the first visit. To advance it, "
            'say what the time is counted in: unit="years", "months", "weeks" or "days".'
        )
    announce(
        "`age` never changes within a subject. It was taken as the age at the first visit, and advanced."
    )
    visits["age"] = np.where(np.isnan(at_entry), age, at_entry + since)
    return visits


def _check(subjects: pd.Index, time: NDArray, rise: NDArray, rounding: float, in_years: bool) -> None:
    """Compare each subject's `time` and `rise` in age, from their first visit to their last."""

    def disagree(years: NDArray) -> NDArray:
        return np.abs(rise - years) > rounding + LATENESS * np.maximum(rise, years)

    wrong = disagree(time)
    if not wrong.any():
        return
    k = wrong.argmax()
    case = f"subject {subjects[k]} grows {rise[k]:.3g} years older while the time moves by {time[k]:.4g}"
    slips = SLIPS if in_years or wrong.sum() < FEWEST_SUSPECT else SLIPS_WITHOUT_UNIT
    if wrong.mean() <= slips:
        announce(f"Times and ages disagree for {some(subjects[wrong])}: {case}. Check their rows.")
        return
    misfit = {unit: np.abs(rise - time / n).sum() for unit, n in PER_YEAR.items()}
    best = min(misfit, key=lambda unit: misfit[unit])
    if not in_years and best != "year" and disagree(time / PER_YEAR[best]).mean() < 0.5:
        raise ValueError(f'The time is not in years: {case}. The ages fit {best}s; pass unit="{best}s".')
    raise ValueError(
        f"Times and ages disagree for {wrong.sum()} of {len(wrong)} subjects: {case}. Check `unit`, or let "
        "`time` name the ages. If `age` is not the age at the visit in years, convert or rename it."
    )
