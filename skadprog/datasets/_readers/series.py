"""A column that holds several series, such as those of two tracers, becomes a column for each."""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.labels import SHARED_KEYS


def named_in_split(table: pd.DataFrame, split: Sequence[str]) -> list[str]:
    """The table's spelling of the columns that the user named."""
    columns = cells.by_key(table.columns)
    absent = [name for name in split if key(name) not in columns]
    if absent:
        raise ValueError(f"`split` names {some(absent)}, but the columns are {some(table.columns)}.")
    return [columns[key(name)] for name in split]


def split_columns(
    table: pd.DataFrame, by: pd.DataFrame, names: Collection[str], visit: pd.Series
) -> pd.DataFrame:
    """Split the columns `names`, and any other that differs within a visit, by the labels in `by`."""
    labels = _joined(by[name] for name in by)
    repeated = visit.duplicated(keep=False)
    rows = {label: labels == label for label in sorted(labels.unique())}
    parts = []
    for name, column in table.items():
        is_shared = key(name) in SHARED_KEYS
        if is_shared or not (name in names or cells.varies(column[repeated], visit[repeated])):
            parts.append(column)
            continue
        for label, own in rows.items():
            if column[own].notna().any():
                parts.append(column.where(own).rename(_named(name, label)))
    split = pd.concat(parts, axis=1)
    _announce(by.columns, split.columns.difference(table.columns, sort=False))
    return split


def split_tests(table: pd.DataFrame, test: str, by: Sequence[str], measured: pd.Series) -> pd.DataFrame:
    """Move those labels in the columns `by` that tell a test's series apart into the name of the test."""
    tests = table[test][measured]
    series = tests
    telling = {}
    for name in by:
        label = _label(table[name][measured])
        differs = label.groupby(series).transform("nunique") > 1
        if differs.any():
            telling[name] = label.where(differs)
            series = series + "\n" + label
    if not telling:
        return table
    named = tests.combine(_joined(telling.values()), _named)
    _announce(telling, named[named != tests].unique())
    return table.drop(columns=list(telling)).assign(**{test: named})


def _label(column: pd.Series) -> pd.Series:
    return cells.filled(cells.in_one_case(cells.text(column)), "")


def _joined(columns: Iterable[pd.Series]) -> pd.Series:
    labels = pd.concat(map(_label, columns), axis=1)
    return pd.Series([", ".join(filter(None, row)) for row in labels.to_numpy()], labels.index, object)


def _named(name: str, label: str) -> str:
    return f"{name} ({label})" if label else name


def _announce(by: Iterable[str], columns: Iterable[str]) -> None:
    listed = some(columns)
    if listed:
        announce(f"Series that differ in {some(by)} have a column each: {listed}.")
