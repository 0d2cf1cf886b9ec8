"""The challenge's metrics, as its page "Performance Metrics" defines them."""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.files import read_table
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.tadpole._format import CLASSES, FORECASTS, MONTHS, PROBABILITIES, TARGETS

# Each outcome's column in D4, and that of its date.
OUTCOMES = {
    "dx": ("Diagnosis", "CognitiveAssessmentDate"),
    "ADAS13": ("ADAS13", "CognitiveAssessmentDate"),
    "Ventricles_ICV": ("Ventricles", "ScanDate"),
}
TRUTH_COLUMNS = list(dict.fromkeys(name for pair in OUTCOMES.values() for name in pair))
NOMINAL_COVERAGE = 0.5  # of the challenge's intervals


def score_submission(submission: Any, truth: Any, **options: Any) -> pd.Series:
    """Score a submission against later visits. Each meets the forecast whose month begins nearest to it.

    Parameters
    ----------
    submission : DataFrame or path
        In the challenge's format. An outcome that is left empty throughout scores NaN.
    truth : DataFrame or path
        The table D4 (``RID``, ``CognitiveAssessmentDate``, ``Diagnosis``, ``ADAS13``, ``ScanDate``,
        and ``Ventricles`` as a fraction of ICV), or a visit table with ``date``, ``dx``, ``ADAS13`` and
        ``Ventricles_ICV``. Each outcome is scored on the visits that have it.
    **options
        For files, as in :func:`skadprog.datasets.read_visits`.

    Returns
    -------
    scores : Series
        ``MAUC`` and ``BCA``, where higher is better. Then ``MAE``, ``WES`` and ``CPA`` of each marker, as in
        ``ADAS13 MAE``, where lower is better.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.tadpole import score_submission
    >>> months = pd.period_range("2018-01", periods=60, freq="M").astype(str)
    >>> adas = {"ADAS13": 20, "ADAS13 50% CI lower": 18, "ADAS13 50% CI upper": 22}
    >>> submission = pd.DataFrame({"RID": 1, "Forecast Date": months, **adas})
    >>> truth = pd.DataFrame({"RID": [1], "CognitiveAssessmentDate": "2019-03-20", "ADAS13": 23})
    >>> score_submission(submission, truth).dropna().to_dict()
    {'ADAS13 MAE': 3.0, 'ADAS13 WES': 3.0, 'ADAS13 CPA': 0.5}
    """
    settings = Options(**options)
    forecasts = _table(submission, "submission", ["Forecast Date", *FORECASTS], settings)
    forecasts["month"] = _dates(forecasts["Forecast Date"], settings)
    if isinstance(truth, pd.DataFrame) and truth.index.nlevels == 2:
        truth = _as_d4(truth)
    visits = _table(truth, "truth", TRUTH_COLUMNS, settings)
    _check_months(forecasts, visits)

    scores = _diagnosis_scores(*_match(forecasts, visits, "dx", PROBABILITIES, settings))
    for name, triple in TARGETS.items():
        scores |= _marker_scores(name, *_match(forecasts, visits, name, triple, settings))
    if np.isnan(list(scores.values())).all():
        raise ValueError("The submission and the truth have no outcome in common. Check their column names.")
    return pd.Series(scores, name="score")


def _as_d4(visits: pd.DataFrame) -> pd.DataFrame:
    """A visit table, with the columns of the challenge's test set."""
    columns = {"RID": visits.index.get_level_values(0)}
    for outcome, (value, when) in OUTCOMES.items():
        columns[value] = visits.get(outcome)
        columns[when] = visits.get("date")
    return pd.DataFrame(columns)


def _check_months(forecasts: pd.DataFrame, visits: pd.DataFrame) -> None:
    counts = forecasts.groupby("RID")["month"].nunique().reindex(visits["RID"].unique(), fill_value=0)
    if (counts < MONTHS).any():
        raise ValueError(
            f"The submission has {counts.min()} months for RID {counts.idxmin():g}. It needs {MONTHS}."
        )
    twice = forecasts.duplicated(["RID", "month"]) | forecasts["month"].isna()
    if twice.any():
        raise ValueError(
            f"The submission has a repeated or missing month for RID {forecasts['RID'][twice].iloc[0]:g}."
        )


def _table(source: Any, name: str, columns: list[str], settings: Options) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame):
        source = read_table(source, Layout("RID", names=columns), settings)
    if "RID" not in source or source["RID"].isna().any():
        raise ValueError(f"Every row of `{name}` needs a subject, in the column RID.")
    table = source.reset_index(drop=True)
    return table.reindex(columns=columns).assign(RID=cells.numbers(table["RID"]))


def _dates(column: pd.Series, settings: Options) -> pd.Series:
    return read_dates(column, settings.dayfirst).astype("datetime64[s]")


def _match(
    forecasts: pd.DataFrame, visits: pd.DataFrame, outcome: str, columns: list[str], settings: Options
) -> tuple[pd.Series, NDArray]:
    """The known values of an outcome, and the forecast of each. Both are empty if either side has none."""
    value, when = OUTCOMES[outcome]
    is_forecast = forecasts[columns].notna().any(axis=None)
    visits = visits[visits[value].notna() & is_forecast]
    if visits.empty:
        return visits[value], np.empty((0, len(columns)))
    day = _dates(visits[when], settings)
    visits = pd.DataFrame({"RID": visits["RID"], "day": day, "truth": visits[value]})
    first = forecasts["month"].min()
    last = forecasts["month"].max() + pd.offsets.MonthEnd()
    outside = ~visits["day"].between(first, last)
    if outside.any():
        raise ValueError(
            f"RID {visits['RID'][outside].iloc[0]:g} has a {value} whose {when} is missing, or outside the "
            f"forecast from {first:%Y-%m} to {last:%Y-%m}. Date that visit, or drop it from `truth`."
        )
    matched = pd.merge_asof(
        visits.sort_values("day"),
        forecasts.sort_values("month"),
        left_on="day",
        right_on="month",
        by="RID",
        direction="nearest",
    )
    answers = np.column_stack([cells.numbers(matched[name]) for name in columns])
    if np.isnan(answers).any():
        row, column = np.argwhere(np.isnan(answers))[0]
        raise ValueError(
            f"The submission lacks {columns[column]!r} for RID {matched['RID'][row]:g}. Fill it in."
        )
    return matched["truth"].rename(value), answers


def _diagnosis_scores(truth: pd.Series, weights: NDArray) -> dict[str, float]:
    """Hand and Till's AUC, and balanced accuracy of each class against the rest, over those that occur."""
    code_of = {label: code for code, name in enumerate(CLASSES) for label in (name, code)}
    codes = truth.astype(object).map(code_of)
    if codes.isna().any():
        raise ValueError(f"The truth has the diagnosis {truth[codes.isna()].iloc[0]!r}. Use {CLASSES}.")
    if (weights < 0).any() or (weights.sum(axis=1) == 0).any():
        raise ValueError("Relative probabilities must not be negative, nor all three 0.")
    actual = codes.to_numpy(dtype=int)
    shares = weights / weights.sum(axis=1, keepdims=True)
    present = np.unique(actual)
    if len(present) < 2:
        return {"MAUC": np.nan, "BCA": np.nan}
    pairs = [(own, np.isin(actual, [own, other])) for own, other in permutations(present, 2)]
    areas = [roc_auc_score(actual[rows] == own, shares[rows, own]) for own, rows in pairs]
    accuracies = [balanced_accuracy_score(actual == own, shares.argmax(axis=1) == own) for own in present]
    return {"MAUC": float(np.mean(areas)), "BCA": float(np.mean(accuracies))}


def _marker_scores(name: str, truth: pd.Series, answers: NDArray) -> dict[str, float]:
    keys = [f"{name} {key}" for key in ("MAE", "WES", "CPA")]
    actual = cells.numbers(truth).to_numpy()
    best, lower, upper = answers.T
    if not len(actual):
        return dict.fromkeys(keys, np.nan)
    if (upper <= lower).any():
        raise ValueError(
            f"The submission has an interval of {name} whose upper end is not above its lower end."
        )
    if name == "Ventricles_ICV" and max(np.median(actual), np.median(best)) >= 1:
        raise ValueError(
            "Ventricles must be a fraction of ICV, such as 0.02, in the truth and the submission."
        )
    errors = np.abs(best - actual)
    inside = (lower < actual) & (actual < upper)
    weighted_error = np.average(errors, weights=1 / (upper - lower))
    coverage_error = abs(inside.mean() - NOMINAL_COVERAGE)
    return dict(zip(keys, [errors.mean(), weighted_error, coverage_error], strict=True))
