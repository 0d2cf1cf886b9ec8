"""Any table of visits: long, wide, or with a row per test."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

import pandas as pd

from skadprog.datasets._readers import cdisc, per_test, ppmi
from skadprog.datasets._readers.cells import key, some
from skadprog.datasets._readers.files import Cells, load, tidy
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.redcap import from_redcap
from skadprog.datasets._readers.repeats import PerTest
from skadprog.datasets._readers.series import named_in_split
from skadprog.datasets._readers.table import renamed, spread_from_entry, timed, visit_table, with_columns
from skadprog.datasets._readers.times import PER_YEAR, unit_in
from skadprog.datasets._readers.wide import lengthen


def read_visits(
    path: Any,
    subject: str = "subject",
    time: str | None = None,
    *,
    unit: str | None = None,
    end: str | Sequence[str] = (),
    test: str | None = None,
    value: str | None = None,
    rename: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a table with a row per visit (long), per subject (wide) or per test.

    Parameters
    ----------
    path : str, path or DataFrame
        A text file, which may be compressed; an Excel, Parquet, Stata, SAS, SPSS or R file; or a pandas or
        polars frame. The separator, the decimal mark and a title above the header are found.
    subject : str, default="subject"
        The column of ids, which are kept as text. Names match whatever their case and punctuation.
    time : str, optional
        The column of times: dates, numbers, or labels such as ``bl`` and ``m12``. In a wide file it is
        the stem of such columns: ``"date"`` for ``date_v1``, ``date_v2``. By default it is ``time``; without
        that column, times come from names such as ``MMSE_m12``, or else everyone was seen once.
    unit : {"years", "months", "weeks", "days"}, optional
        What numeric times count, or what the letter in labels such as ``w4`` stands for. Times become years.
        By default the column's name tells, as in ``months_bl``. If it does not, the numbers stay as they
        are, unless the ages show that they are not years.
    end : str or list of str, default=()
        Columns on the clock of `time`, such as the day or the date when follow-up ended. They are converted
        as the times are, ready for :func:`skadprog.cohort.label_outcome`.
    test, value : str, optional
        For a row per test, the columns with its name and its result. CDISC's are found without them.
    rename : dict, optional
        New names for columns (or stems), such as ``{"Alter": "age"}``.
    **options
        These are the same for every reader.

        missing : list, or dict of lists by column
            Codes for "not measured", besides empty cells, ``NA``, ``N/A``, ``NaN``, ``NULL``, Stata's
            dots, and numbers such as -999 far from the other values. ``{"x": []}`` keeps those numbers in x.
        dayfirst : bool
            Whether 03/04/2011 is in April, where no date in the column tells.
        decimal : {".", ","}
            The decimal mark, where no number in the file tells.
        encoding : str
            For text that is not UTF-8, also within a SAS, SPSS or R file.
        sheet : str or int
            The Excel sheet or R object, where several have the columns.
        repeated : {"first", "last", "mean"}
            Which row holds where rows of one subject and time disagree. By default that is an error.
        split : str or list of str
            Columns that tell series apart, such as the eye. Each series gets a column, as in ``IOP (left)``.

    Returns
    -------
    visits : DataFrame
        Indexed by (subject, time) and sorted. Those of ``date``, ``age`` (at the visit), ``sex``,
        ``education``, ``site`` and ``dx`` (CN, MCI, AD) that the file has come first. Words for sex
        become F and M. Codes, such as 0 and 1, become text as they stand.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_visits
    >>> path = Path(mkdtemp()) / "clinic.csv"
    >>> _ = path.write_text("ID;Age;MMSE_bl;MMSE_m18\\n007;71,5;29;26\\n")
    >>> read_visits(path, subject="id").reset_index()
      subject  time   age  MMSE
    0     007   0.0  71.5  29.0
    1     007   1.5  73.0  26.0
    """
    if unit is not None and str(unit).removesuffix("s") not in PER_YEAR:
        raise ValueError(f"`unit` must be 'years', 'months', 'weeks' or 'days'; got {unit!r}.")
    if (test is None) != (value is None):
        raise ValueError("`test` and `value` go together: the columns with a test's name and its result.")
    settings = Options(**options)
    when = time or "time"
    rename = dict(rename or {})
    ends = [end] if isinstance(end, str) else list(end)
    results = [test, value] if test and value else []
    layout = Layout(subject, [*ends, *results], text=["site"], clocks=[when, *ends])

    table, is_cdisc, tests = _read(path, layout, time, results, unit, settings)
    once = ["age"] if is_cdisc else []  # the standard's AGE is that at the start
    if when not in table:
        table, once = lengthen(table, subject, time, unit)
    table = from_redcap(table, subject, when)
    table = ppmi.from_ppmi(table, subject, when, settings)
    if ppmi.is_ppmi(subject) and key(when) in ppmi.EVENT:
        unit = "years"
    elif is_cdisc and cdisc.STUDY_DAY.fullmatch(key(when)):
        unit = "days"
        table = table.assign(**{name: cdisc.from_day_one(table[name]) for name in layout.clocks})
    absent = [name for name in rename if key(name) not in map(key, table.columns)]
    if absent:
        raise ValueError(f"`rename` names {some(absent)}, but the file has {some(table.columns)}.")

    visits, clock = timed(table.drop(columns=ends), subject, when, unit, rename, settings)
    end_times = {rename.get(name, name): clock.convert(table[name], settings) for name in ends}
    visits = with_columns(visits, **end_times)
    given_once = renamed(pd.DataFrame(columns=once), rename).columns.intersection(visits.columns)
    if clock.dates is not None:
        given_once = given_once.difference(["date"])
    years = clock.times if clock.in_years else None
    visits = spread_from_entry(visits, table[subject], years, given_once)
    return visit_table(visits, table[subject], clock.times, settings, clock.in_years, tests)


def _read(
    source: Any, layout: Layout, time: str | None, results: Sequence[str], unit: str | None, options: Options
) -> tuple[pd.DataFrame, bool, PerTest | None]:
    """The table with a column per measure, whether it is one of CDISC's, and its tests if they were rows."""
    stored = load(source, layout, options)
    standard = cdisc.result_columns(stored.table)
    is_cdisc = standard is not None
    pair = results or standard
    if not pair:
        return tidy(stored, layout, options), False, None
    if time and time not in stored.table:
        raise ValueError(f"`time` names {time!r}, but the file has the columns {some(stored.table)}.")
    keys = per_test.Keys(layout.subject, time or "time", *pair)
    table, tests = _from_tests(stored, keys, is_cdisc, unit, layout, options)
    return table, is_cdisc, tests


def _from_tests(
    stored: Cells, keys: per_test.Keys, is_cdisc: bool, unit: str | None, layout: Layout, options: Options
) -> tuple[pd.DataFrame, PerTest]:
    """A table with a row per test, as one with a column per series."""
    table = stored.table if keys.time in stored.table else with_columns(stored.table, time="baseline")
    chosen = named_in_split(table.drop(columns=list(astuple(keys))), options.splits())
    known = list(per_test.QUALIFIERS)
    if ppmi.is_ppmi(keys.subject):
        known += ppmi.QUALIFIERS
    qualifiers = [name for name in table.columns if key(name) in known]
    if is_cdisc:
        table = cdisc.measured_rows(table, keys)
        table = cdisc.with_visit_times(table, keys, unit_in(unit), options)
        qualifiers += cdisc.qualifiers(table)
    by = [name for name in dict.fromkeys([*chosen, *qualifiers]) if name not in astuple(keys)]
    table = per_test.with_series(table, keys, by)
    unwanted: set[str] = set()
    if is_cdisc:
        table, unwanted = cdisc.with_descriptions(cdisc.chosen_rows(table, keys), keys)
        ids = [name for name in table.columns if key(name) in cdisc.IDS]
        layout = replace(layout, text=[*layout.text, *ids], codes=lambda name, values: ())
    table, tests = per_test.widen(table, keys, unwanted.difference(layout.clocks))
    return tidy(replace(stored, table=table), layout, options), tests
