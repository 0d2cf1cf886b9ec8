"""What all readers share: from a file's columns to the visit table."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skadprog._table.keys import KEYS
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.ages import with_age_at_visit
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.labels import SHARED, graded_diagnosis, shared_spelling
from skadprog.datasets._readers.layout import Options
from skadprog.datasets._readers.repeats import PerTest, is_measured, merge_repeats
from skadprog.datasets._readers.series import named_in_split, split_columns
from skadprog.datasets._readers.times import Clock, elapsed, read_clock, unit_in

AGE = re.compile(r"age(atvisit)?(in)?(years|yrs|months|weeks|days)?")
LOST_IN_SPREADSHEETS = re.compile(r"^0+(?=\d+$)|(?<=\d)\.0$")
LIFELONG = ("sex", "education")  # often typed at one visit only


def with_shared_names(table: pd.DataFrame) -> pd.DataFrame:
    """Rename `Gender` to `sex` and so on, unless the table has that name already."""
    columns = cells.by_key(table.columns)
    names = {}
    for shared, others in SHARED.items():
        found = [columns[name] for name in (shared, *others) if name in columns]
        if found and shared not in table:
            names[found[0]] = shared
    return table.rename(columns=names) if names else table


def with_columns(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Like `assign`, which warns on tables with thousands of columns. None stands for no column."""
    new = pd.DataFrame({name: value for name, value in columns.items() if value is not None}, table.index)
    taken = table.columns.intersection(new.columns)
    return pd.concat([new, table.drop(columns=taken) if len(taken) else table], axis=1)


def renamed(table: pd.DataFrame, rename: Mapping[str, str]) -> pd.DataFrame:
    """The user's names for those columns that the table has, and then the shared names."""
    columns = cells.by_key(table.columns)
    if rename:
        table = table.rename(columns={columns.get(key(old)): new for old, new in rename.items()})
    twice = table.columns[table.columns.duplicated()]
    if len(twice):
        raise ValueError(f"`rename` gives two columns the name {some(twice)}.")
    return with_shared_names(table)


def timed(
    table: pd.DataFrame,
    subject: str,
    time: str,
    unit: str | None,
    rename: Mapping[str, str],
    options: Options,
) -> tuple[pd.DataFrame, Clock]:
    """The other columns by their shared names, and the times."""
    renamed_to_age = any(key(old) == key(time) and new == "age" for old, new in rename.items())
    is_age = renamed_to_age or AGE.fullmatch(key(time)) is not None
    unit = unit or unit_in(time)
    if is_age and not unit:
        unit = "year"
    clock = read_clock(table[subject], table[time], unit, options)
    table = table.drop(columns=[subject, time])
    if clock.dates is not None and "date" in table:
        table = table.rename(columns={"date": "other date"})
    table = with_columns(table, date=clock.dates, age=clock.times if is_age else None)
    return renamed(table, rename), clock


def with_demographics(
    table: pd.DataFrame, subject: pd.Series, people: pd.DataFrame, who: pd.Series
) -> pd.DataFrame:
    """Fill gaps with each subject's first value in a table of people."""
    absent = subject[~subject.isin(who)].dropna().unique()
    if len(absent):
        announce(f"`demographics` does not list {len(absent)} of the subjects: {some(absent)}.")
    first = people.groupby(who).first().reindex(subject).set_axis(table.index)
    own = table.reindex(columns=first.columns)
    filled = {name: cells.filled(own[name].astype(object), first[name]).infer_objects() for name in first}
    return with_columns(table, **filled)


def spread_from_entry(
    table: pd.DataFrame, subject: pd.Series, years: pd.Series | None, once: pd.Index
) -> pd.DataFrame:
    """Adjust the columns that a file gives `once` per subject, after they were copied to every visit."""
    if "age" in once and years is not None:
        table = with_columns(table, age=cells.numbers(table["age"]) + elapsed(subject, years))
    if subject.duplicated().any():  # it may be the first or the last: no visit can claim it
        table = table.rename(columns={name: f"subject_{name}" for name in ("dx", "date") if name in once})
    return table


def visit_table(
    table: pd.DataFrame,
    subject: pd.Series,
    time: pd.Series,
    options: Options,
    in_years: bool = True,
    tests: PerTest | None = None,
) -> pd.DataFrame:
    """Index a table by subject and time, with the shared columns first and in one spelling."""
    if options.split and tests is None:
        by = table[named_in_split(table, options.splits())]
        table = table.drop(columns=by.columns)
        measures = [name for name, column in table.items() if is_measured(column)]
        table = split_columns(table, by, measures, cells.combinations(subject, time))
    shared = {name: _shared_column(table, name, subject, options) for name in SHARED if name in table}
    table = with_columns(table, **shared)
    table = _indexed(table, subject, time)
    table = merge_repeats(table, options.repeated, tests)
    return with_age_at_visit(_sorted(table), in_years)


def _shared_column(table: pd.DataFrame, name: str, subject: pd.Series, options: Options) -> pd.Series:
    column = table[name]
    if name == "date":
        column = read_dates(column, options.dayfirst)
    elif name == "dx":
        column = graded_diagnosis(column)
    elif name == "sex":
        column = shared_spelling(column, name)
    elif name == "age":
        column = cells.numbers(column)
    elif name == "site":
        column = cells.text(column)
    return _carried(column, subject) if name in LIFELONG else column


def _indexed(table: pd.DataFrame, subject: pd.Series, time: pd.Series) -> pd.DataFrame:
    """The rows that have a time, under their keys."""
    clash = [name for name in table.columns if name.lower() in KEYS]
    if clash:
        raise ValueError(f"Column {clash[0]!r} would be taken for a key of the visit table. Rename it.")
    rows = subject.index[subject.isna() & time.notna()]
    if len(rows):
        raise ValueError(f"{subject.name!r} is empty in row {some(rows)}. Give every row its subject.")
    undated = time.isna().to_numpy()
    if undated.all():
        raise ValueError("No row has a time. Check the column that holds the time of the visit.")
    if undated.any():
        announce(f"{undated.sum()} rows with no time were left out: row {some(table.index[undated])}.")
        table = table[~undated]
    keys = [subject[~undated].tolist(), time[~undated].to_numpy(dtype=float)]
    table = table.set_axis(pd.MultiIndex.from_arrays(keys, names=KEYS))
    _check_ids(table.index.levels[0])
    return table


def _carried(column: pd.Series, subject: pd.Series) -> pd.Series:
    """A subject's only value, at all of their visits."""
    if column.notna().all():
        return column
    own = column.groupby(subject.to_numpy())
    has_one_value = own.transform("nunique") == 1
    return column.mask(column.isna() & has_one_value, own.transform("first"))


def _sorted(table: pd.DataFrame) -> pd.DataFrame:
    """Rows in order, and the numbers last: gathered into one block, they are copied only once."""
    index, order = table.index.sortlevel()
    described = {}
    numbers = {}
    for name, column in table.items():
        if column.dtype == float and name not in SHARED:
            numbers[name] = column.to_numpy()
        else:  # through a list, text gets pandas' own type
            column = column.take(order)
            described[name] = column.tolist() if column.dtype == object else column.array
    block = np.empty((len(numbers), len(index)))
    for values, out in zip(numbers.values(), block, strict=True):
        values.take(order, out=out, mode="clip")  # the default mode copies twice
    parts = [pd.DataFrame(described, index), pd.DataFrame(block.T, index, list(numbers), copy=False)]
    return pd.concat([part for part in parts if part.shape[1]] or parts, axis=1)


def loose_id(subject: Any) -> str:
    """An id without the case and the leading zeros that get lost in spreadsheets."""
    return LOST_IN_SPREADSHEETS.sub("", str(subject).casefold())


def _check_ids(subjects: pd.Index) -> None:
    loose = pd.Index([loose_id(subject) for subject in subjects.tolist()], dtype=object)
    alike = subjects[loose.duplicated(keep=False)]
    if len(alike):
        raise ValueError(
            f"The ids {some(sorted(alike, key=loose_id))} differ only in letter case or leading zeros. "
            "Spell each person's id in one way, and give different people different ids."
        )
