"""Five years of monthly forecasts, in the challenge's format."""

import warnings
from collections.abc import Collection
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import MOST_SHOWN
from skadprog._files import replace_when_complete
from skadprog._numerics.workers import one_thread
from skadprog._table.clock import YEAR
from skadprog._table.visits import Visits, as_visits
from skadprog.progression._positions import grades_in
from skadprog.tadpole._diagnosis import diagnosis_chances, markers
from skadprog.tadpole._format import MONTHS, PROBABILITIES, SUBMISSION_KEYS, TARGETS

NARROW = 0.05  # the quantile of the intervals' widths that an interval of no width gets


@one_thread()
def make_submission(
    forecaster: Any,
    visits: pd.DataFrame,
    path: str | PathLike | None = None,
    *,
    start: str = "2018-01",
    subjects: Collection | None = None,
    history: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Forecast diagnosis, ADAS13 and ventricle volume for each of 60 months.

    Markers are the forecaster's medians and quartiles. The probabilities of CN, MCI and AD are its
    `forecast_proba` of the marker ``dx``. If it has no such marker, a stager with its settings and columns is
    fitted with one.

    Parameters
    ----------
    forecaster : TimeWarpRegressor or BoostedForecaster
        Fitted in years, with the markers ``ADAS13`` and ``Ventricles_ICV`` (ventricles over ICV), and best
        with ``dx``.
    visits : DataFrame
        As from `read_adnimerge`: by RID and years, with ``date``, ``dx`` and the forecaster's columns.
    path : path, default=None
        Also write the table to this CSV file. The challenge wants ``TADPOLE_Submission_<team>.csv``.
    start : str, default="2018-01"
        The first month. The subjects must have no visit from then on.
    subjects : list of RIDs, default=None
        By default those marked in the column ``D2``, or without it everyone.
    history : DataFrame, default=None
        For a forecaster with no ``dx``: the visits to fit that stager on. By default `visits`.

    Returns
    -------
    submission : DataFrame
        60 rows per subject, with the challenge's twelve columns.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.tadpole import make_submission
    >>> visits = make_cohort(50, random_state=0).visits.eval("Ventricles_ICV = ventricles / 1500")
    >>> visits["date"] = pd.Timestamp("2008") + pd.to_timedelta(365 * visits.index.get_level_values(1), "D")
    >>> stager = TimeWarpRegressor().fit(visits[["ADAS13", "Ventricles_ICV", "dx"]], label_onset(visits))
    >>> make_submission(stager, visits, subjects=[1, 2]).shape
    (120, 12)
    """
    check_is_fitted(forecaster)
    absent = [name for name in TARGETS if name not in getattr(forecaster, "markers_", [])]
    if absent:
        raise ValueError(
            f"The forecaster has no marker {absent}. Fit a TimeWarpRegressor or BoostedForecaster with both "
            'ADAS13 and Ventricles_ICV, which is visits["Ventricles"] / visits["ICV"].'
        )
    graded = [name for name in TARGETS if name in grades_in(forecaster)]
    if graded:
        raise ValueError(f"{graded} must be numbers, not grades. Convert them with astype(float), and refit.")
    table = _checked(visits, "visits", ["date", "dx", *TARGETS])
    absent = [name for name in forecaster.feature_names_in_ if name not in table.columns]
    if absent:
        warnings.warn(f"`visits` lacks {absent[:MOST_SHOWN]}, which count as not measured.", stacklevel=3)
    chosen = _chosen(table, subjects)
    months = pd.period_range(start, periods=MONTHS, freq="M")
    at = _times(chosen, months.to_timestamp())
    forecast = forecaster.forecast(markers(forecaster, chosen), at, [0.5, 0.25, 0.75])
    training = table if history is None else _checked(history, "history", ["dx"])

    rid = at.get_level_values(0)
    month_number = np.arange(len(at)) % MONTHS + 1
    month_name = np.resize(months.strftime("%Y-%m"), len(at))
    submission = pd.DataFrame(dict(zip(SUBMISSION_KEYS, [rid, month_number, month_name], strict=True)))
    submission[PROBABILITIES] = diagnosis_chances(forecaster, chosen, at, training)
    for name, columns in TARGETS.items():
        best, lower, upper = forecast[name].to_numpy().T
        width = upper - lower
        if not (width > 0).any():
            raise ValueError(f"The forecaster has no spread in {name}. Fit it on visits where that varies.")
        # The challenge weighs each error by 1 / width, so an interval on a floor cannot stay a point.
        margin = np.where(width == 0, np.quantile(width[width > 0], NARROW) / 2, 0.0)
        submission[columns] = np.column_stack([best, lower - margin, upper + margin])
    if submission["Ventricles_ICV"].median() >= 1:
        raise ValueError(
            "Ventricles_ICV must be a fraction, such as 0.02. Divide Ventricles by ICV, and refit."
        )
    if path is not None:
        with replace_when_complete(path) as draft:
            submission.to_csv(draft, index=False)
    return submission


def _checked(visits: Any, name: str, columns: list[str]) -> Visits:
    table = as_visits(visits)
    table.find(columns, name)
    kinds = [] if table.keys is None else [dtype.kind for dtype in table.keys.dtypes]
    if not kinds or kinds[0] not in "iu" or kinds[1] not in "iuf":
        raise ValueError(f"`{name}` must be indexed by whole-number RIDs and years, as read_adnimerge gives.")
    return table


def _chosen(table: Visits, subjects: Collection | None) -> Visits:
    rid = table.index.get_level_values(0)
    if subjects is None:
        subjects = rid[(table.data["D2"] == 1).to_numpy()] if "D2" in table.data else rid
    absent = sorted(set(subjects) - set(rid), key=str)
    if absent:
        raise ValueError(f"`subjects` has {absent[:MOST_SHOWN]}, who have no visit in `visits`.")
    if not len(subjects):
        raise ValueError("There is nobody to forecast. Name them in `subjects`.")
    return table.take(rid.isin(subjects))


def _times(visits: Visits, months: pd.DatetimeIndex) -> pd.MultiIndex:
    """The first day of each month on each subject's clock, which is the day that the challenge scores."""
    if visits.data["date"].dtype.kind != "M":
        raise ValueError("Column 'date' must hold dates. Convert it with pandas.to_datetime.")
    rid = visits.index.get_level_values(0)
    to_start = ((months[0] - visits.data["date"]) / YEAR).to_numpy(dtype=float)
    start_by_visit = pd.Series(visits.time + to_start, rid).iloc[visits.order]
    start = start_by_visit.groupby(level=0).last()
    if start.isna().any():
        raise ValueError(f"Subject {start.isna().idxmax()} has no visit with a date. Fill one in.")
    late = (to_start <= 0) | (visits.time > start[rid].to_numpy())
    if late.any():
        raise ValueError(
            f"The visit of {visits.describe(int(np.argmax(late)))} is not before {months[0]:%Y-%m}, "
            "so it would tell the future. Drop such visits, or give a later `start`."
        )
    years_after_start = ((months - months[0]) / YEAR).to_numpy()
    time = np.add.outer(start.to_numpy(), years_after_start)
    return pd.MultiIndex.from_arrays([start.index.repeat(len(months)), time.ravel()])
