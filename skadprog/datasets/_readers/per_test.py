"""A row per test, as in CDISC's tables, becomes a row per visit."""

import re

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.times import PER_YEAR, unit_in

STUDY_DAY = re.compile(r"(a|[a-z]{2})dy")
DATE = re.compile(r"adt|[a-z]{2}dtc")
# These describe a test or a row, even where a visit has only one.
OF_A_TEST = re.compile(
    r"param.*|parcat.*|aval.*|base.*|p?chg.*|dtype|ablfl|anl\d\dfl|aseq|ageu"
    r"|[a-z]{2}(test|s?cat|orres|orresu|stresc|stresu|seq|stat|blfl|drvfl)"
)


def cdisc_columns(table: pd.DataFrame) -> tuple[str, str] | None:
    """The columns with the name and the result of a test: ADaM's, or those of an SDTM domain."""
    names = {key(name): name for name in table.columns}
    pairs = [
        ("paramcd", "aval"),
        ("param", "aval"),
        *((k, f"{k[:2]}stresn") for k in names if k[2:] == "testcd"),
    ]
    return next(((names[test], names[value]) for test, value in pairs if {test, value} <= set(names)), None)


def widen(table: pd.DataFrame, subject: str, time: str, test: str, value: str) -> pd.DataFrame:
    """A column per test. A test that a visit has twice makes a second row, for `repeated` to settle."""
    typed: dict[str, str] = {}
    names = cells.each(cells.text(table[test], {""}), lambda name: typed.setdefault(name.casefold(), name))
    cells.refuse(
        table[value],
        names.isna() & cells.text(table[value]).notna(),
        f"but {test!r} is empty. Name the test.",
    )
    if clash := [name for name in names.dropna().unique() if key(name) in (key(subject), key(time))]:
        raise ValueError(
            f"Column {test!r} has a test named {clash[0]!r}, like a key of the table. Rename it."
        )
    visit = _codes(table[subject]) * (len(table) + 1) + _codes(table[time])
    turn = names.groupby([visit, names], dropna=False).cumcount()
    row = table.index.to_series().groupby([visit, turn]).transform("first")
    results = pd.DataFrame({"row": row, "test": names, "value": table[value]})[names.notna()]
    results = results.pivot(index="row", columns="test", values="value")[names.dropna().unique()]
    others = table.columns.difference([subject, time, test, value], sort=False)
    varying = [name for name in others if _varies(table[name], row) or name in results]
    if varying:
        announce(f"Columns that differ between the tests of a visit were left out: {some(varying)}.")
    described = table.drop(columns=[test, value, *varying])
    described = described.mask(described.isin([""])).groupby(row).first()
    return described.join(results.rename_axis(columns=None))


def measurements(table: pd.DataFrame, subject: str, time: str, test: str, value: str) -> pd.DataFrame:
    """The rows of a CDISC table that were measured, and the columns that describe a visit or a subject."""
    names = {key(name): name for name in table.columns}
    if "dtype" in names and (derived := cells.text(table[names["dtype"]]).dropna()).size:
        announce(
            f"{len(derived)} rows were left out, as their DTYPE ({some(derived.unique())}) says that they "
            "were carried forward or derived, and not measured."
        )
        table = table.drop(index=derived.index)
    if "anl01fl" in names:  # the trial's own choice among the results in one window
        chosen = cells.text(table[names["anl01fl"]]).isin(["Y", "y"])
        spare = ~chosen & chosen.groupby([table[subject], table[time], table[test]]).transform("any").eq(True)
        if spare.any():
            announce(f"{spare.sum()} repeated results were left out, keeping those that ANL01FL marks.")
            table = table[~spare]
    # Tests are taken at different hours of one visit.
    new = {
        name: cells.each(table[name], lambda cell: re.sub(r"T\d.*", "", str(cell)))
        for name in table.columns
        if DATE.fullmatch(key(name)) and table[name].dtype.kind == "O"
    }
    unwanted = [
        name
        for name in table.columns.difference([subject, time, test, value], sort=False)
        if OF_A_TEST.fullmatch(key(name))
        or (_is_numeric(table[name]) and _varies(table[name], table[subject]))
    ]
    if {"age", "ageu"} <= set(names) and _is_numeric(table[names["age"]]):
        per_year = table[names["ageu"]].astype(object).map(lambda unit: PER_YEAR[unit_in(unit) or "year"])
        new[names["age"]] = cells.numbers(table[names["age"]]) / per_year
    date = next(filter(DATE.fullmatch, names), key(time))
    shared = {"siteid": "site"} | ({} if date == key(time) else {date: "date"})
    renamed = {names[old]: name for old, name in shared.items() if old in names and name not in names}
    return table.assign(**new).drop(columns=unwanted).rename(columns=renamed)


def from_day_one(days: pd.Series) -> pd.Series:
    """Study days have no 0: day 1 is the start, and day -1 the day before."""
    days = cells.numbers(days)
    return days - (days > 0)


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.to_numeric(cells.text(column).dropna().drop_duplicates(), errors="coerce").notna().all())


def _codes(column: pd.Series) -> pd.Series:
    return pd.Series(pd.factorize(cells.text(column, {""}))[0], column.index)


def _varies(column: pd.Series, within: pd.Series) -> bool:
    return bool(cells.text(column).groupby(within).nunique().max() > 1)
