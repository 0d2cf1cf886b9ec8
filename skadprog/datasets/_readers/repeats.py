"""Rows of one subject and time become one visit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.keys import KEYS
from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.labels import SHARED


@dataclass(frozen=True)
class PerTest:
    """What is known of a table that had a row per test. Each of its cells is a record of its own."""

    names: Collection[str]
    differences: Sequence[str]  # the columns in which the repeats of a test differed


def is_measured(column: pd.Series) -> bool:
    return column.dtype.kind == "f" or column.dtype.name in ("boolean", "category")


def merge_repeats(table: pd.DataFrame, repeated: str | None, tests: PerTest | None) -> pd.DataFrame:
    twice = table.index.duplicated(keep=False)
    if not twice.any():
        return table
    rows = table[twice]
    results = {*SHARED, *(tests.names if tests else ())}
    measured = [name for name, column in rows.items() if name in results or is_measured(column)]
    numbers = [name for name in measured if rows[name].dtype.kind == "f"]
    differ = rows.groupby(level=list(KEYS)).nunique() > 1
    labels = differ.drop(columns=measured)

    if repeated in (None, "mean"):
        averaged = ["date", *numbers] if repeated else []
        _refuse(differ[measured].drop(columns=averaged, errors="ignore"), labels, tests)
    elif tests is None:
        step = -1 if repeated == "last" else 1
        preferred_first = rows[measured].iloc[::step]
        rows = rows[_compatible(preferred_first)[::step]]
    groups = rows.groupby(level=list(KEYS))
    merged = groups.last() if repeated == "last" else groups.first()
    if repeated == "mean":
        merged[numbers] = groups[numbers].mean()

    message = (
        f"{twice.sum()} rows that repeat a subject and time were merged into {len(merged)} visit(s), "
        f"for subject {some(merged.index.unique(0))}."
    )
    left_out = twice.sum() - len(rows)
    if left_out:
        message += f" {left_out} of the rows disagree with the {repeated}, and were left out."
    announce(message + _advice(labels.columns[labels.any()], tests))
    table = table[~table.index.duplicated()].copy()
    table.loc[merged.index] = merged
    return table


def _refuse(differ: pd.DataFrame, labels: pd.DataFrame, tests: PerTest | None) -> None:
    if not differ.to_numpy().any():
        return
    row, column = np.argwhere(differ.to_numpy())[0]
    subject, time = differ.index[row]
    in_conflict = differ.any(axis=1)
    advice = _advice(labels.columns[labels[in_conflict].any()], tests)
    raise ValueError(
        f"Subject {subject} has several rows at time {time:g}, which differ in {differ.columns[column]!r}."
        f"{advice} Check the time column, correct the file, or say which row holds: "
        'repeated="first", "last" or, for numbers, "mean".'
    )


def _advice(labels: pd.Index, tests: PerTest | None) -> str:
    names = dict.fromkeys([*(tests.differences if tests else ()), *labels])
    if not names:
        return ""
    return (
        f" The rows are told apart by {', '.join(map(repr, names))}. If they are different series, name that "
        "column in `split`."
    )


def _compatible(rows: pd.DataFrame) -> NDArray:
    """Which rows contradict no earlier row that is kept of their visit."""
    by_column = [pd.factorize(column)[0] for _, column in rows.items()]  # -1 for a gap
    codes = np.column_stack(by_column or [np.zeros(len(rows))])
    groups = rows.groupby(level=list(KEYS))
    visit = groups.ngroup().to_numpy()
    turn = groups.cumcount().to_numpy()
    held = np.full((groups.ngroups, codes.shape[1]), -1)
    kept = np.zeros(len(rows), bool)
    for k in range(turn.max() + 1):
        now = np.flatnonzero(turn == k)
        old = held[visit[now]]
        new = codes[now]
        fits = ((old == new) | (old < 0) | (new < 0)).all(axis=1)
        kept[now] = fits
        held[visit[now[fits]]] = np.maximum(old, new)[fits]
    return kept
