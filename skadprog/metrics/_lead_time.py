"""How long before the clinic a classifier was right, and what that cost in false alarms."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog.cohort._diagnoses import onset_labels
from skadprog.cohort._stages import first_time, read_column, stage_codes, stage_order


@dataclass(frozen=True)
class LeadTime:
    """The result of :func:`lead_time`. A mean over nobody is NaN.

    Parameters
    ----------
    lead_time : float
        Time from the first alarm to the clinic's diagnosis, averaged over converters. A converter who
        was missed counts as 0.
    lead_per_alarm : float
        Time to the clinic's diagnosis, averaged over converters' visits with an alarm. This is our
        reading of the "advancement" of Gavidia-Bovadilla et al. (2017). It ignores misses.
    detected : float
        Share of converters with an alarm before the clinic's diagnosis.
    false_alarms : float
        Share of non-converters with an alarm at any visit.
    n_converters, n_nonconverters : int
        The subjects behind these figures.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.metrics import lead_time
    >>> visits = pd.DataFrame({"subject": 1, "time": [0, 1, 3], "dx": ["MCI", "MCI", "AD"]})
    >>> result = lead_time(visits, ["MCI", "AD", "AD"])
    >>> result.detected, result.n_converters
    (1.0, 1)
    """

    lead_time: float
    lead_per_alarm: float
    detected: float
    false_alarms: float
    n_converters: int
    n_nonconverters: int


def lead_time(
    visits: Any,
    predicted: Any,
    diagnosis: Hashable = "dx",
    *,
    before: Hashable = "MCI",
    after: Hashable = "AD",
    stages: Sequence | None = None,
) -> LeadTime:
    """Measure how long before the clinic a classifier announced a stage, with its false alarms.

    An alarm is a prediction of `after`, or of a later stage, at a visit before onset. Always raising
    one gives the longest lead time of all, so read it beside the false alarms. An alarm is false if
    the subject does not convert within the record; with longer follow-up some would prove true.

    Parameters
    ----------
    visits : visit table, or Series of diagnoses indexed by (subject, time)
        Whole records, with the diagnosis made at each visit (not the last diagnosis).
    predicted : array-like with one label per visit
        Predictions for held-out subjects. NaN leaves a visit unscored: use it to select a fold, a sex
        or an age group without hiding a later conversion.
    diagnosis, before, after, stages
        As in :func:`skadprog.cohort.label_onset`, whose rules say who converts.

    Returns
    -------
    result : LeadTime
        Times have the unit of the visits' times; years for dates.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.metrics import lead_time
    >>> visits = pd.DataFrame(
    ...     {"subject": [1, 1, 1, 2], "time": [0, 1, 3, 0], "dx": ["MCI", "MCI", "AD", "MCI"]}
    ... )
    >>> result = lead_time(visits, ["MCI", "AD", "AD", "MCI"])
    >>> result.lead_time, result.false_alarms
    (2.0, 0.0)
    """
    table, diagnoses = read_column(visits, diagnosis, "diagnosis")
    if table.keys is None:
        raise ValueError("Lead time needs repeated visits. Index the diagnoses by subject and time.")
    order = stage_order(diagnoses, stages, (before, after))
    converted = onset_labels(visits, diagnosis, before, after, order)["converted"].to_numpy()
    labels = table.per_row(pd.Series(predicted, dtype=object), "predicted")
    stage = stage_codes(table, pd.Series(labels), order, "prediction")

    scored = (converted == 0) & (stage >= 0)
    alarm = scored & (stage >= order.index(after))
    clinic = first_time(table, converted == 1)
    converts = np.isfinite(clinic)
    first = scored & (table.time == first_time(table, scored))  # one row for each scored subject
    first_alarm = first_time(table, alarm)
    converters = first & converts
    others = first & ~converts
    return LeadTime(
        lead_time=_mean(np.maximum(clinic[converters] - first_alarm[converters], 0)),
        lead_per_alarm=_mean((clinic - table.time)[alarm & converts]),
        detected=_mean(np.isfinite(first_alarm[converters])),
        false_alarms=_mean(np.isfinite(first_alarm[others])),
        n_converters=int(converters.sum()),
        n_nonconverters=int(others.sum()),
    )


def _mean(values: NDArray) -> float:
    return float(values.mean()) if len(values) else np.nan
