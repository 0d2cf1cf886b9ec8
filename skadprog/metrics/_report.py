"""The table that validates risks for a paper."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import central
from skadprog._numerics.validation import Estimate, Verdicts, expected
from skadprog._risks.judged import Judged
from skadprog._table.risks import distinct_spans, read_groups

MEASURES = ("brier", "auc", "slope", "observed", "expected", "brier_difference", "auc_difference")
COLUMNS = ["subjects", "events", *(name + end for name in MEASURES for end in ("", "_lower", "_upper"))]
FEWEST_OUTCOMES = 10  # subjects with the event, and without it; with fewer, the intervals do not cover
PLACES_NAMED = 5  # in one warning
TOO_FEW = (
    f"Fewer than {FEWEST_OUTCOMES} subjects have the event, or are known not to have it, so the measures "
    "are NaN. Merge groups, or choose another horizon."
)
TOO_SHORT = "Follow-up ends before the horizon, so the measures are NaN. Merge groups, or use a shorter one."
NO_OVERLAP = (
    "The risks are all the same, or part those with the event from the others perfectly. So the slope is "
    "NaN, and in the second case so is the interval of the AUC."
)


def risk_report(
    y: Any,
    risks: Any,
    horizon: Any = None,
    event: int = 1,
    by: Any = None,
    landmark: Any = None,
    coverage: float = 0.95,
    random_state: Any = None,
) -> pd.DataFrame:
    """The accuracy, ranking and calibration of held-out risks, with intervals and paired comparisons.

    Every visit before an event is judged, with the weights of `risk_brier_score`. The intervals are over
    subjects, so repeated visits do not narrow them. They take the risks as given, and leave out how much a
    model would change if it were trained again.

    Parameters
    ----------
    y : outcome, or the table of `label_onset`
        Indexed by (subject, time); without those keys each row is another person. NaN leaves a visit out.
    risks : dict
        Each model's name and its risks, as from `out_of_fold`: a row for each row of `y`, and a column for
        each horizon. The first model is the one that the others are compared with.
    horizon : float or list of floats, default=None
        The spans of time that the risks are about. By default, the columns of the first model's table.
    event : int, default=1
        The event that the risks are about. After any other, it can no longer come.
    by : array-like of shape (n_visits,), default=None
        A group for each visit, such as sex or site. Each is judged as a cohort of its own.
    landmark : float or list of floats, default=None
        A time on the clock of the visits; with dates, in years from each subject's first visit. Everyone
        who is still at risk then is judged once, by their last visit so far. The horizon runs from the
        landmark.
    coverage : float, default=0.95
        Of the intervals.
    random_state : int, RandomState or None, default=None
        It changes nothing, since the intervals come from a formula and not from resampling.

    Returns
    -------
    report : DataFrame
        Indexed by ``model`` and ``horizon``, then by ``landmark`` if that is a list, and by ``group`` if
        `by` is given. ``subjects`` were judged, and ``events`` of them had the event within the horizon.
        ``brier`` is the Brier score, ``auc`` the area under the ROC curve, ``slope`` the calibration slope,
        ``observed`` the Aalen-Johansen share with the event, and ``expected`` the mean risk.
        ``brier_difference`` and ``auc_difference`` are this model's less the first's. Each measure has a
        ``_lower`` and an ``_upper`` end. With fewer than 10 subjects who have the event, or 10 who do not,
        all but ``expected`` are NaN, and a warning says so.

        ``subjects`` and ``events`` count people. Without a `landmark` the measures are over visits, so
        ``observed`` may be far from ``events / subjects``.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> y = pd.DataFrame({"event": 1, "duration": [1, 1, 1, 1, 9, 9, 9, 9] * 10})
    >>> risk = np.tile([0.75, 0.75, 0.75, 0.25, 0.75, 0.25, 0.25, 0.25], 10)
    >>> report = risk_report(y, {"test": risk}, horizon=5)
    >>> report.loc[("test", 5), ["auc", "auc_lower", "auc_upper"]].round(2).tolist()
    [0.75, 0.64, 0.83]
    """
    levels = central(coverage)
    judged = Judged.from_predictions(y, risks, horizon, event)
    parts = _by_landmark(judged, landmark)
    if by is not None:
        parts = dict(_by_group(parts, by))
    names = ["horizon"]
    if pd.api.types.is_list_like(landmark):
        names.append("landmark")
    if by is not None:
        names.append("group")

    rows: dict[Hashable, dict] = defaultdict(dict)
    keys_by_reason = defaultdict(list)
    for k, span in enumerate(judged.horizons.tolist()):
        for labels, part in parts.items():
            key = (span, *labels)
            for model, row, reason in _judge(part, k, levels):
                rows[model][(model, *key)] = row
                if reason is not None:
                    keys_by_reason[reason].append((model, *key) if reason == NO_OVERLAP else key)
    for reason, keys in keys_by_reason.items():
        _warn(reason, keys, ["model", *names] if reason == NO_OVERLAP else names)

    table = {key: row for model in rows.values() for key, row in model.items()}
    index = _ordered_index(list(table), ["model", *names])
    return pd.DataFrame(list(table.values()), index, COLUMNS)


def _by_landmark(judged: Judged, landmark: Any) -> dict[tuple, Judged]:
    """The rows to judge, under the labels that they add to the report's index."""
    if landmark is None:
        return {(): judged}
    times = distinct_spans(judged.visits, landmark, "landmark").tolist()
    listed = pd.api.types.is_list_like(landmark)
    return {(time,) if listed else (): judged.at_landmark(time) for time in times}


def _by_group(parts: dict[tuple, Judged], by: Any) -> Iterator[tuple[tuple, Judged]]:
    for labels, part in parts.items():
        codes, groups = read_groups(part.visits, by, part.rows)
        members = pd.Series(part.rows).groupby(codes[part.rows]).indices
        for code, kept in sorted(members.items()):
            yield (*labels, groups[code]), part.take(kept)


def _judge(part: Judged, k: int, levels: NDArray) -> Iterator[tuple[Hashable, dict, str | None]]:
    """For each model at horizon `k`: its name, its row, and why some of that is NaN."""
    subject = part.subject
    verdicts = part.verdicts(part.horizons[k])
    counts = {"subjects": subject[-1] + 1, "events": len(np.unique(subject[verdicts.case]))}
    reason = None
    if not verdicts.censoring.reaches_horizon:
        reason = TOO_SHORT
    elif min(counts["events"], len(np.unique(subject[verdicts.control]))) < FEWEST_OUTCOMES:
        reason = TOO_FEW
    first: dict[str, Estimate] = {}
    for model, risks in part.risks.items():
        found = {"expected": expected(risks[:, k])}
        if reason is None:
            found |= _measures(verdicts, risks[:, k])
            if not first:
                first = found
            found |= {f"{name}_difference": found[name] - first[name] for name in ("brier", "auc")}
        row = dict(counts)
        for name, estimate in found.items():
            row[name] = estimate.value
            row[f"{name}_lower"], row[f"{name}_upper"] = estimate.interval(subject, levels)
        no_slope = reason is None and np.isnan(row["slope"])
        yield model, row, NO_OVERLAP if no_slope else reason


def _measures(verdicts: Verdicts, risk: NDArray) -> dict[str, Estimate]:
    return {
        "brier": verdicts.brier(risk),
        "auc": verdicts.auc(risk),
        "slope": verdicts.slope(risk),
        "observed": verdicts.observed(),
    }


def _warn(reason: str, keys: list[tuple], names: list[str]) -> None:
    places = [
        ", ".join(f"{name} {label!r}" for name, label in zip(names, key, strict=True))
        for key in dict.fromkeys(keys)
    ]
    where = "; ".join(places[:PLACES_NAMED])
    if len(places) > PLACES_NAMED:
        where += f"; and {len(places) - PLACES_NAMED} more"
    warnings.warn(f"For {where}: {reason}", UserWarning, stacklevel=3)


def _ordered_index(keys: list[tuple], names: list[str]) -> pd.MultiIndex:
    """With each level in the order given, so that pandas takes the rows as sorted and looks them up."""
    columns = [pd.Series(labels).factorize() for labels in zip(*keys, strict=True)]
    codes, levels = zip(*columns, strict=True)
    return pd.MultiIndex(levels, codes, names=names)
