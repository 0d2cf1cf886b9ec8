"""CDISC's tables of findings.

The names are from the variable lists of the implementation guides: SDTMIG 3.4 for the Findings domains, and
ADaMIG 1.3 for the Basic Data Structure. As there, -- stands for the two letters of a domain.
"""

import re
from dataclasses import astuple

import pandas as pd

from skadprog._table.clock import YEAR
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.layout import Options
from skadprog.datasets._readers.per_test import Keys
from skadprog.datasets._readers.times import PER_YEAR, elapsed, labelled_years, on_schedule, unit_in

# The columns of a test's name and its result, by preference, and each result's twin for text.
RESULTS = [
    *((test, value) for value in ("aval", "avalc") for test in ("paramcd", "param")),
    ("--testcd", "--stresn"),
    ("--testcd", "--stresc"),
]
AS_TEXT = {"aval": "avalc", "--stresn": "--stresc"}
STUDY_DAY = re.compile(r"(a|[a-z]{2})dy")
DATE = re.compile(r"adt|[a-z]{2}dtc")
VISIT = ("avisit", "visit")
# What makes another series of one test. Not the laboratory (--NAM), which changes with the site.
QUALIFIERS = (
    *("--cat", "--scat", "--obj", "--tstdtl", "--spec", "--loc", "--lat", "--dir", "--pos", "--lead"),
    *("--method", "--anmeth", "--tstcnd", "--eval", "--evalid", "--tpt", "atpt", "--stresu"),
)
# A result in other forms, what is derived from it, and the number of its record.
OF_A_RESULT = re.compile(
    r"(aval|base|p?b?chg)(c|u|cat\d+n?|ca?\d+n)?|r2(base|a\d(lo|hi))|shift\d+n?|m?crit\d+(f[ln]|m[ln])?"
    r"|[ab](toxgr[lh]?n?|nrind|\dind)|a(nr|\d)(lo|hi)c?|aseq|src(dom|var|seq)|dtype|(abl|anl\d\d)f[ln]"
    r"|--(orres|orresu|stresc|stresn|ornr(lo|hi)|stnr(lo|hi|c)|nrind|llod|toxgr|stat|seq|(bl|lobx|drv)fl)"
)
# What describes a test, or times it on another clock.
OF_A_TEST = re.compile(
    r"param(cd|n|typ)?|parcat\d+n?|basetype|ageu|a?visit(n|num|dy)|taetord|aperiod|asper|areltm"
    r"|aw(range|target|tdiff|lo|hi|u)|a(st|en)?(dy|tm|dtm)"
    r"|--(test|testcd|nam|(en)?dy|tptnum|repnum|(grp|ref|sp|lnk)id|lnkgrp)"
)
LIFETIME = 150  # years
IDS = ("studyid", "subjid", "siteid")


def result_columns(table: pd.DataFrame) -> tuple[str, str] | None:
    """The columns with the name and the result of a test, if the table is one of CDISC's."""
    names = _standard_names(table)
    found = ((names[test], names[value]) for test, value in RESULTS if test in names and value in names)
    return next(found, None)


def qualifiers(table: pd.DataFrame) -> list[str]:
    names = _standard_names(table)
    return [names[name] for name in QUALIFIERS if name in names]


def measured_rows(table: pd.DataFrame, keys: Keys) -> pd.DataFrame:
    """The rows that were measured, each with its result, be that a number or text."""
    names = _standard_names(table)
    derived = cells.text(table[names["dtype"]]).dropna() if "dtype" in names else pd.Series()
    if len(derived):
        announce(
            f"{len(derived)} rows were left out, as their DTYPE ({some(derived.unique())}) says that they "
            "were carried forward or derived, and not measured."
        )
        table = table.drop(index=derived.index)
    twins = [names.get(text) for number, text in AS_TEXT.items() if names.get(number) == keys.value]
    twin = next(filter(None, twins), None)
    return table if twin is None else _with_text_results(table, keys, cells.text(table[twin]))


def _with_text_results(table: pd.DataFrame, keys: Keys, text: pd.Series) -> pd.DataFrame:
    """A result that has no number takes its `text`, if that is a limit or its test gives no numbers."""
    has_number = cells.text(table[keys.value]).notna()
    only_text = text.notna() & ~has_number
    numeric_test = table[keys.test].isin(table[keys.test][has_number].unique())
    at_limit = cells.matches(text.where(only_text), cells.LIMIT.search)
    words = only_text & numeric_test & ~at_limit
    if words.any():
        announce(
            f"{words.sum()} results in words ({some(text[words].unique())}) were read as missing, since "
            f"their tests ({some(table[keys.test][words].unique())}) give numbers."
        )
    taken = only_text & ~words
    if not taken.any():
        return table
    return table.assign(**{keys.value: table[keys.value].astype(object).mask(taken, text)})


def chosen_rows(table: pd.DataFrame, keys: Keys) -> pd.DataFrame:
    """Among the results in one window, the trial's own choice."""
    flag = _standard_names(table).get("anl01fl")
    if flag is None:
        return table
    chosen = cells.text(table[flag]).isin(["Y", "y"])
    window = cells.combinations(table[keys.subject], table[keys.time], table[keys.test])
    spare = ~chosen & chosen.groupby(window).transform("any")
    if spare.any():
        announce(f"{spare.sum()} repeated results were left out, keeping those that ANL01FL marks.")
    return table[~spare]


def with_visit_times(table: pd.DataFrame, keys: Keys, unit: str | None, options: Options) -> pd.DataFrame:
    """Dates without their hour, and a time for each visit whose name gives none, such as Screening."""
    names = _standard_names(table)
    days = {  # tests are taken at different hours of one visit
        name: cells.each(table[name], lambda cell: re.sub(r"T\d.*", "", str(cell)))
        for name in table.columns
        if DATE.fullmatch(key(name)) and table[name].dtype.kind == "O"
    }
    table = table.assign(**days)
    if key(keys.time) not in VISIT:
        return table
    labels = cells.text(table[keys.time])
    planned = labelled_years(labels, unit)
    if planned.notna().all() or pd.to_numeric(labels, errors="coerce").notna().any():
        return table
    subject = cells.text(table[keys.subject], {""})
    years = planned
    day = names.get("ady") or names.get("--dy")
    if day:
        actual = from_day_one(cells.text(table[day], options.blanks(day))) / PER_YEAR["day"]
        years = on_schedule(subject, planned, actual).fillna(actual)
    date = names.get("adt") or names.get("--dtc")
    if date and years.isna().any():
        dates = read_dates(cells.text(table[date], options.blanks(date)), options.dayfirst)
        years = years.fillna(on_schedule(subject, planned, elapsed(subject, dates)))
    cells.refuse(labels, years.abs() > LIFETIME, "whose name or study day is beyond a lifetime. Correct it.")
    return table if years.isna().all() else table.assign(**{keys.time: (years * YEAR).dt.round("s")})


def with_descriptions(table: pd.DataFrame, keys: Keys) -> tuple[pd.DataFrame, set[str]]:
    """The table with the shared names, and those of its columns that say nothing of a visit or a subject."""
    names = _standard_names(table)
    if "age" in names and "ageu" in names:
        age_column = table[names["age"]]
        age = pd.to_numeric(cells.text(age_column), errors="coerce")
        per_year = table[names["ageu"]].astype(object).map(lambda unit: PER_YEAR[unit_in(unit) or "year"])
        in_years = age_column.astype(object).mask(age.notna(), age / per_year)
        table = table.assign(**{names["age"]: in_years})

    others = {standard: name for standard, name in names.items() if name not in astuple(keys)}
    of_results = {name for standard, name in others.items() if OF_A_RESULT.fullmatch(standard)}
    unwanted = set()
    for standard, name in others.items():
        numbers_a_label = standard.endswith("n") and standard[:-1] in names  # as TRTPN does
        if OF_A_TEST.fullmatch(standard) or standard in QUALIFIERS or numbers_a_label:
            unwanted.add(name)

    date = next((name for name in table.columns if DATE.fullmatch(key(name))), keys.time)
    shared = {names.get("siteid"): "site"}
    if date != keys.time:
        shared[date] = "date"
    shared = {old: new for old, new in shared.items() if new not in names and old != keys.subject}
    return table.drop(columns=list(of_results)).rename(columns=shared), unwanted - of_results


def from_day_one(days: pd.Series) -> pd.Series:
    """Study days have no 0: day 1 is the start, and day -1 the day before."""
    days = cells.numbers(days)
    return days.mask(days > 0, days - 1)


def _standard_names(table: pd.DataFrame) -> dict[str, str]:
    """Each column by the standard's name for it, in lower case."""
    domains = {key(name)[:2] for name in table.columns if key(name)[2:] in ("testcd", "seq")}
    names = cells.by_key(table.columns)
    return names | {f"--{plain[2:]}": name for plain, name in names.items() if plain[:2] in domains}
