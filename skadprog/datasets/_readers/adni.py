"""ADNI's tables: ADNIMERGE, its TADPOLE extension, the separate tables, and UCSF's FreeSurfer tables."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.clock import YEAR
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.adni_dictionary import (
    CAUSES,
    DATES,
    DERIVED_FROM,
    DXCHANGE,
    LABELS,
    MARKERS,
    NOT_MEASURED,
    PERSON,
    SERIES,
    SIGNED,
    STATUS,
    UCSF_MEASURE,
    left_out,
)
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.files import LOW_CODES, load, read_table, tidy
from skadprog.datasets._readers.labels import SEX_CODES, shared_spelling
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.series import split_columns
from skadprog.datasets._readers.table import visit_table, with_columns, with_demographics
from skadprog.datasets._readers.times import elapsed, labelled_years, set_by

LARGEST_RID = 1e9  # far beyond any that ADNI has given
MIDDLE_MONTH = 7  # of a year
HALF_A_MONTH = pd.Timedelta(days=14)


def read_adnimerge(path: Any, *, demographics: Any = None, **options: Any) -> pd.DataFrame:
    """Read ADNIMERGE, a TADPOLE table (D1, D2 or D3), or one of ADNI's separate tables, such as DXSUM.

    Parameters
    ----------
    path : str, path or DataFrame
        The table as downloaded, or as exported from R.
    demographics : str, path or DataFrame, optional
        The table PTDEMOG, from which a separate table takes sex, education and age.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    visits : DataFrame
        Indexed by ``RID`` and years from baseline, with ``date``, ``age`` at the visit, ``sex``,
        ``education``, ``site`` and ``dx``. CSF values at the assay's limits (``>1700``) are those limits.
        −1, −4 and −5 become NaN, except in scores that can be negative, such as centiloids. Each tracer has
        its own columns of SUVRs. Baseline copies (``_bl``), the coded answers of DXSUM and PTDEMOG, and
        book-keeping are left out. ``APOE4`` is text, and TADPOLE's ``D1`` and ``D2`` are booleans, so none
        of them is a marker.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_adnimerge
    >>> path = Path(mkdtemp()) / "ADNIMERGE.csv"
    >>> _ = path.write_text("RID,Years_bl,AGE,DX,ABETA,ABETA_bl\\n1,2,70,MCI to Dementia,<200,310\\n")
    >>> read_adnimerge(path).reset_index()
       subject  time   age  dx  ABETA
    0        1   2.0  72.0  AD  200.0
    """
    settings = Options(**options)
    layout = _layout(
        names=[*MARKERS, *DERIVED_FROM, "D1", "D2"],
        text=[*LABELS, "PTDOB", "PTDOBYY"],
        limits=True,
    )
    table = _read(path, layout, settings)
    rid = _rid(table)
    source = table.reindex(columns=[*DERIVED_FROM, "VISCODE", "VISCODE2"])
    if demographics is not None:
        layout = _layout(
            ["PTGENDER"], PERSON, ["PTDOB", "PTDOBYY"], use=lambda name: False, whole=False, alone=True
        )
        people = read_table(demographics, layout, settings)
        source = with_demographics(source, rid, people.drop(columns="RID"), _rid(people))

    date = read_dates(source[DATES[0]], settings.dayfirst)
    for name in DATES[1:]:
        date = date.fillna(read_dates(source[name], settings.dayfirst))
    entered = read_dates(source["EXAMDATE_bl"], settings.dayfirst)
    given_years = cells.numbers(source["Years_bl"]).fillna((date - entered) / YEAR)
    years = _years(rid, date, _planned(source), given_years)
    age_by_birth = (date - _birth(source, settings)) / YEAR
    age = _age(rid, cells.numbers(source["AGE"]), years).fillna(age_by_birth)
    dx = _diagnosis(source, years)
    years = years.fillna(elapsed(rid, date))
    if years.isna().all():
        raise ValueError("The file has no times. It needs Years_bl, EXAMDATE, VISDATE, SCANDATE or VISCODE2.")

    for name in table.columns:
        if name in MARKERS:
            cells.numbers(table[name])  # refuses stray text
        elif name in ("D1", "D2") and cells.text(table[name]).dropna().isin(["0", "1"]).all():
            table[name] = cells.numbers(table[name]) == 1
    described = {
        "date": date,
        "age": age,
        "sex": cells.decoded(source["PTGENDER"], SEX_CODES),
        "education": source["PTEDUCAT"],
        "site": source["SITE" if "SITE" in table else "SITEID"],
        "dx": dx,
    }
    measures = table.drop(columns=["RID", *DERIVED_FROM], errors="ignore")
    visits = with_columns(
        measures, **{name: column for name, column in described.items() if column.notna().any()}
    )
    for name, pattern in SERIES.items():
        if name in visits and visits[name].nunique() > 1 and not settings.splits_by(name):
            names = [column for column in visits if pattern.fullmatch(key(column))]
            rest = visits.drop(columns=name)
            visits = split_columns(rest, visits[[name]], names, cells.combinations(rid, years))
    return visit_table(visits, rid, years, settings)


def read_ucsf_freesurfer(path: Any, *, qc: Collection[str] = ("Pass", ""), **options: Any) -> pd.DataFrame:
    """Read one of ADNI's FreeSurfer tables from UCSF, such as UCSFFSX51.

    Parameters
    ----------
    path : str, path or DataFrame
        The table.
    qc : collection of str, default=("Pass", "")
        The values of ``OVERALLQC`` to keep; ``""`` stands for scans that were not rated. A warning
        counts the scans that are left out.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    scans : DataFrame
        Indexed by ``RID`` and years from baseline, with ``date`` and the ``ST`` measures; ``ST10CV`` is the
        intracranial volume. Of a repeated scan, the latest ``RUNDATE`` is kept. −1, −4 and −5 become NaN.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_ucsf_freesurfer
    >>> path = Path(mkdtemp()) / "UCSFFSX51.csv"
    >>> header = "RID,VISCODE2,EXAMDATE,OVERALLQC,ST29SV,ST88SV\\n"
    >>> _ = path.write_text(header + "1,m12,2012-05-20,Pass,3500,-4\\n")
    >>> read_ucsf_freesurfer(path).reset_index()
       subject  time       date  ST29SV  ST88SV
    0        1   1.0 2012-05-20  3500.0     NaN
    """
    settings = Options(**options)
    layout = _layout(
        required=["EXAMDATE", "OVERALLQC"],
        text=["VISCODE", "VISCODE2", "RUNDATE", "OVERALLQC"],
    )
    table = _read(path, layout, settings)
    source = table.reindex(columns=["VISCODE", "VISCODE2", "RUNDATE"])
    scans = pd.DataFrame(
        {
            "RID": _rid(table),
            "planned": _planned(source),
            "date": read_dates(table["EXAMDATE"], settings.dayfirst),
            "run": read_dates(source["RUNDATE"], settings.dayfirst),
        }
    )
    passed = _passed_qc(table["OVERALLQC"], [qc] if isinstance(qc, str) else qc)
    scans = _latest_runs(scans[passed])
    unknown = pd.Series(np.nan, scans.index)
    years = _years(scans["RID"], scans["date"], scans["planned"], unknown)
    years = years.fillna(elapsed(scans["RID"], scans["date"]))

    names = [name for name in table.columns if UCSF_MEASURE.fullmatch(key(name))]
    measures = table.loc[scans.index, names].apply(cells.numbers).rename(columns=str.upper)
    others = table.loc[scans.index].drop(columns=[*names, *DERIVED_FROM], errors="ignore")
    others = others.select_dtypes("number").dropna(axis=1, how="all")
    visits = with_columns(pd.concat([measures, others], axis=1), date=scans["date"])
    return visit_table(visits, scans["RID"], years, settings)


def _passed_qc(ratings: pd.Series, accepted: Collection[str]) -> pd.Series:
    rating = cells.each(ratings, key).where(ratings.notna(), "")
    passed = rating.isin([key(label) for label in accepted])
    if not passed.all():
        counts = f"OVERALLQC is {rating[~passed].value_counts().to_dict()}. `qc` chooses the ratings to keep."
        if not passed.any():
            raise ValueError(f"No scan is left: {counts}")
        announce(f"{(~passed).sum()} scans were left out: {counts}")
    return passed


def _latest_runs(scans: pd.DataFrame) -> pd.DataFrame:
    """One scan for each visit, and for each day."""
    kept = scans.sort_values("run", kind="stable", na_position="first")
    for same in ("planned", "date"):
        superseded = kept.duplicated(["RID", same], keep="last") & kept[same].notna()
        kept = kept[~superseded]
    if len(kept) < len(scans):
        announce(f"{len(scans) - len(kept)} repeated scans were left out, keeping the latest RUNDATE.")
    return kept


def _read(source: Any, layout: Layout, options: Options) -> pd.DataFrame:
    stored = load(source, layout, options)
    unwanted = left_out(stored.table.columns)
    return tidy(stored, replace(layout, use=lambda name: name not in unwanted), options)


def _rid(table: pd.DataFrame) -> pd.Series:
    rid = pd.to_numeric(table["RID"], errors="coerce")
    valid = rid.between(0, LARGEST_RID) & (rid % 1 == 0)
    cells.refuse(table["RID"], ~valid, "but an RID is a whole number.")
    return rid.astype(np.int64)


def _layout(*columns: Any, **known: Any) -> Layout:
    return replace(Layout("RID", *columns, **known), codes=_codes, blanks=frozenset(map(str, NOT_MEASURED)))


def _codes(name: str, values: NDArray) -> Collection[float]:
    """The column's name alone decides, so that a value means the same whoever else is in the file."""
    has_negatives = np.fmin.reduce(values, initial=0) < 0
    if not has_negatives or SIGNED.fullmatch(name):
        return ()
    if name in MARKERS or UCSF_MEASURE.fullmatch(key(name)):
        return [*NOT_MEASURED, *LOW_CODES]
    coded = np.isin(values, NOT_MEASURED)
    if coded.any() and (values[~coded] < 0).any():
        found = np.unique(values[coded]).astype(int)
        announce(
            f"In {name!r}, ADNI's codes {some(found)} were read as not measured, though it has other "
            f"negative values. If they are real, pass missing={{{name!r}: []}}."
        )
    return NOT_MEASURED


def _planned(source: pd.DataFrame) -> pd.Series:
    """The time in a visit's code. Only months count from baseline: y1 is a year into the current phase."""
    years = []
    for name in ("VISCODE2", "VISCODE"):
        counts_years = source[name].astype(str).str.match("(?i)y")
        years.append(labelled_years(source[name].mask(counts_years), "month"))
    return years[0].fillna(years[1])


def _years(rid: pd.Series, date: pd.Series, planned: pd.Series, given: pd.Series) -> pd.Series:
    """Years from baseline: as given; else by date from a visit with a known time; else as planned."""
    if given.notna().all():
        return given
    since = elapsed(rid, date)
    years = given.fillna(set_by(rid, since, given))
    years = years.fillna(set_by(rid, since, planned))
    return years.fillna(planned)


def _age(rid: pd.Series, age: pd.Series, years: pd.Series) -> pd.Series:
    """AGE is that at baseline, unless someone has advanced it already."""
    own = age.groupby(rid)
    n_changing = (own.nunique() > 1).sum()
    n_repeated = (own.count() > 1).sum()
    return age if n_changing > n_repeated / 2 else age + years


def _diagnosis(source: pd.DataFrame, years: pd.Series) -> pd.Series:
    """Each phase of the study has had its own column."""
    dx = source["DX"].astype(object)
    for other in (
        cells.decoded(source["DIAGNOSIS"], STATUS),
        cells.decoded(source["DXCURREN"], STATUS),
        cells.numbers(source["DXCHANGE"]).map(DXCHANGE),
        source["DX_bl"].where(years == 0),
    ):
        dx = cells.filled(dx, other)
    dx = shared_spelling(dx, "dx")
    answers = {name: cells.each(cells.text(source[name]), key) for name in CAUSES}
    says = {name: answers[name].isin(labels) for name, labels in CAUSES.items()}
    other = (dx == "AD") & (says["DXDDUE"] | (says["DXPCOG"] & ~says["DXAD"]))
    other |= (dx != "CN") & says["DXOTHDEM"] & ~says["DXAD"]
    return dx.mask(other, "other dementia")


def _birth(source: pd.DataFrame, options: Options) -> pd.Series:
    """The middle of the month of birth, or of the year if ADNI gives no month."""
    year = cells.each(cells.text(source["PTDOBYY"]), lambda cell: cell[:4])  # also written as 1931-01-01
    month = cells.numbers(source["PTDOBMM"]).fillna(MIDDLE_MONTH)
    parts = pd.DataFrame({"year": cells.numbers(year), "month": month, "day": 1})
    birth = read_dates(source["PTDOB"], options.dayfirst)
    only_in_parts = year.notna() & birth.isna()
    if only_in_parts.any():
        birth = birth.fillna(pd.to_datetime(parts[only_in_parts], errors="coerce"))
    return birth + HALF_A_MONTH
