"""A row per test becomes a row per visit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.repeats import PerTest
from skadprog.datasets._readers.series import split_tests

# What people call a column that tells the series of one test apart.
QUALIFIERS = ("specimen", "tracer", "assay", "method", "unit", "units")


@dataclass(frozen=True)
class Keys:
    """The columns that say whose result a row holds, when, and of what."""

    subject: str
    time: str
    test: str
    value: str


def with_series(table: pd.DataFrame, keys: Keys, qualifiers: Sequence[str]) -> pd.DataFrame:
    """The table with a name in the column of tests for each series."""
    names = cells.in_one_case(cells.text(table[keys.test], {""}))
    measured = cells.text(table[keys.value]).notna()
    cells.refuse(table[keys.value], names.isna() & measured, f"but {keys.test!r} is empty. Name the test.")
    return split_tests(table.assign(**{keys.test: names}), keys.test, qualifiers, measured)


def widen(table: pd.DataFrame, keys: Keys, unwanted: Collection[str]) -> tuple[pd.DataFrame, PerTest]:
    """A column per test. A test that a visit has twice makes a second row, for `repeated` to settle."""
    names = table[keys.test]
    tests = names.dropna().unique()
    clash = [name for name in tests if key(name) in (key(keys.subject), key(keys.time))]
    if clash:
        raise ValueError(
            f"Column {keys.test!r} has a test named {clash[0]!r}, like a key of the table. Rename it."
        )
    visit = cells.combinations(table[keys.subject], table[keys.time])
    untimed = cells.text(table[keys.time]).isna()
    # Rows with no time stay apart, to be counted when they are left out.
    visit = visit.mask(untimed, -untimed.cumsum())
    record = cells.combinations(visit, names)
    turn = record.groupby(record).cumcount().where(names.notna(), 0)  # how often the visit had that test
    row = table.index.to_series().groupby([visit, turn]).transform("first")  # in the result
    results = pd.DataFrame({"row": row, "test": names, "value": table[keys.value]})[names.notna()]
    results = results.pivot(index="row", columns="test", values="value")[tests]

    others = table.columns.difference([keys.subject, keys.time, keys.test, keys.value], sort=False)
    twice = record.duplicated(keep=False) & names.notna()
    differences = [name for name in others if cells.varies(table[name][twice], record[twice])]
    wanted = others.difference(list(unwanted), sort=False)
    varying = [name for name in wanted if cells.varies(table[name], row) or name in results]
    if varying:
        announce(f"Columns that differ between the tests of a visit were left out: {some(varying)}.")
    described = table.drop(columns=[keys.test, keys.value, *unwanted, *varying])
    text = described.select_dtypes(exclude=["datetime", "datetimetz", "timedelta"])
    described = described.assign(**text.mask(text.isin([""])))
    described = described.groupby(row).first()
    return described.join(results.rename_axis(columns=None)), PerTest(set(tests), differences)
