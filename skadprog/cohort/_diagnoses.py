"""What a subject's run of diagnoses says: onset, last diagnosis and group."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skadprog.cohort._stages import ever, first_time, last_time, read_column, stage_codes, stage_order


def label_onset(
    visits: Any,
    diagnosis: Hashable = "dx",
    *,
    before: Hashable = "MCI",
    after: Hashable = "AD",
    stages: Sequence | None = None,
) -> pd.DataFrame:
    """Find each visit's time from the onset of a stage, and whether onset had happened by then.

    Onset is midway between the first visit in the stage `after` (or a later one) and the diagnosed
    visit ahead of it. It is known for subjects who were seen in `before` ahead of that visit, also if
    they started in an earlier stage.

    The last diagnosis settles reversions. Someone who ends in a stage milder than `after` has had no
    onset. Someone who reverts and then converts again keeps the first onset. Visits without a
    diagnosis play no part in finding the onset, but get their progress.

    ``labels.attrs["undated"]`` counts the subjects whose onset could not be dated, by reason. A warning
    gives those counts if anyone passed over `before`, or has no diagnosis. People who were past onset at
    their first diagnosis are usual, and raise none on their own.

    Parameters
    ----------
    visits : visit table, or Series of diagnoses indexed by (subject, time)
        Each subject's whole record.
    diagnosis : str, default="dx"
        The column of diagnoses.
    before, after : label, default="MCI" and "AD"
        The stages on either side of the onset.
    stages : list of labels, optional
        Every stage, from mild to severe. By default the categories of an ordered categorical column;
        else CN, MCI, AD where `before` and `after` are among these; else those two alone. Any other
        diagnosis is an error.

    Returns
    -------
    labels : DataFrame with the index of `visits`
        ``progress`` is the time from onset (in years where times are dates), or NaN. ``converted`` is
        1 if onset had happened by the visit, 0 if not, and NaN where the diagnoses do not tell.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import label_onset
    >>> visits = pd.DataFrame({"subject": 1, "time": [0, 1, 3], "dx": ["MCI", "MCI", "AD"]})
    >>> label_onset(visits)
       progress  converted
    0      -2.0        0.0
    1      -1.0        0.0
    2       1.0        1.0
    """
    labels = onset_labels(visits, diagnosis, before, after, stages)
    undated = labels.attrs["undated"]
    if undated["skipped"] or undated["undiagnosed"]:
        reasons = {
            "prevalent": f"had reached {after!r} at their first diagnosis",
            "skipped": f"reached {after!r} with no earlier diagnosis of {before!r}",
            "undiagnosed": "had no diagnosis",
        }
        counts = "; ".join(f"{count} {reasons[name]}" for name, count in undated.items() if count)
        message = (
            f"The onset of {sum(undated.values())} subject(s) could not be dated: {counts}. Their `progress` "
            "is NaN, and `converted` keeps what is known."
        )
        if undated["skipped"]:
            message += f" To date those who passed over {before!r}, recode the milder stages as {before!r}."
        warnings.warn(message, stacklevel=2)
    return labels


def onset_labels(
    visits: Any, diagnosis: Hashable, before: Hashable, after: Hashable, stages: Sequence | None
) -> pd.DataFrame:
    """`label_onset`, with no warning."""
    table, labels = read_column(visits, diagnosis, "diagnosis")
    order = stage_order(labels, stages, (before, after))
    stage = stage_codes(table, labels, order)
    reached = stage >= order.index(after)
    milder = (stage >= 0) & ~reached
    ends_past_onset = last_time(table, reached) > last_time(table, milder)
    first_after = first_time(table, reached & ends_past_onset)
    ahead = table.time < first_after  # of onset
    last_before = last_time(table, milder & ahead)
    seen = ends_past_onset & ever(table, (stage == order.index(before)) & ahead)

    progress = np.full(len(table), np.nan)
    progress[seen] = table.time[seen] - (last_before[seen] + first_after[seen]) / 2
    converted = np.select([~ahead, table.time <= last_before], [1.0, 0.0], np.nan)
    onset = pd.DataFrame({"progress": progress, "converted": converted}, index=labels.index)
    undated = {
        "prevalent": ends_past_onset & np.isinf(last_before),
        "skipped": ends_past_onset & ~seen & np.isfinite(last_before),
        "undiagnosed": ~ever(table, stage >= 0),
    }
    onset.attrs["undated"] = {reason: int(rows[table.first].sum()) for reason, rows in undated.items()}
    return onset


def last_diagnosis(visits: Any, diagnosis: Hashable = "dx") -> pd.Series:
    """Give every visit its subject's last known diagnosis.

    This tells the future: it is a target for early prediction, never a feature.

    Parameters
    ----------
    visits : visit table, or Series of diagnoses indexed by (subject, time)
        Each subject's whole record.
    diagnosis : str, default="dx"
        The column of diagnoses.

    Returns
    -------
    last : Series with the index of `visits`
        NaN for subjects who were never diagnosed.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import last_diagnosis
    >>> visits = pd.DataFrame({"subject": 1, "time": [0, 1, 2], "dx": ["MCI", "AD", None]})
    >>> last_diagnosis(visits).tolist()
    ['AD', 'AD', 'AD']
    """
    table, labels = read_column(visits, diagnosis, "diagnosis")
    is_last = table.time == last_time(table, labels.notna().to_numpy())
    row = table.last.copy()  # without any diagnosis, a row that is NaN
    row[table.subject[is_last]] = np.flatnonzero(is_last)
    return labels.iloc[row[table.subject]].set_axis(labels.index).rename("last_diagnosis")


def diagnosis_groups(visits: Any, diagnosis: Hashable = "dx", *, stages: Sequence | None = None) -> pd.Series:
    """Sort subjects into stable and converting groups: sHC, sMCI, cMCI, sAD and cAD.

    A group is named after the last diagnosis, with "c" (converted) if the first was milder and "s"
    (stable) if not. CN is written HC, as by Gavidia-Bovadilla et al. (2017). Subjects who end in a
    milder stage than they once had are "reverted".

    Parameters
    ----------
    visits : visit table, or Series of diagnoses indexed by (subject, time)
        Each subject's whole record.
    diagnosis : str, default="dx"
        The column of diagnoses.
    stages : list of labels, optional
        Every stage, from mild to severe. By default the categories of an ordered categorical column,
        or else CN, MCI, AD.

    Returns
    -------
    group : categorical Series with the index of `visits`
        NaN for subjects who were never diagnosed.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import diagnosis_groups
    >>> visits = pd.DataFrame({"subject": [1, 1, 2], "time": [0, 1, 0], "dx": ["MCI", "AD", "CN"]})
    >>> diagnosis_groups(visits).tolist()
    ['cAD', 'cAD', 'sHC']
    """
    table, labels = read_column(visits, diagnosis, "diagnosis")
    order = stage_order(labels, stages)
    stage = stage_codes(table, labels, order)
    known_stage = pd.Series(np.where(stage < 0, np.nan, stage)[table.order])
    by_subject = known_stage.groupby(table.subject[table.order])
    first = by_subject.first()
    last = by_subject.last()
    worst = by_subject.max()

    # Each stage has a group that converted to it, then a stable one. Nobody converts to the first.
    short_names = ["HC" if label == "CN" else label for label in order]
    names = [f"{kind}{name}" for name in short_names for kind in ("c", "s")][1:]
    stable_code = 2 * last
    codes = stable_code.mask(first < last, stable_code - 1)
    codes = codes.mask(last < worst, len(names)).fillna(-1).to_numpy(dtype=int)
    groups = pd.Categorical.from_codes(codes[table.subject], [*names, "reverted"])
    return pd.Series(groups, index=labels.index, name="group")
