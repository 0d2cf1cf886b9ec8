"""ADNI's tables: ADNIMERGE, its TADPOLE extension, the separate tables, and UCSF's FreeSurfer tables."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.clock import YEAR
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.files import read_table
from skadprog.datasets._readers.labels import shared_spelling
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.table import visit_table, with_columns, with_demographics
from skadprog.datasets._readers.times import elapsed, labelled_years, set_by

ECOG = ("Mem", "Lang", "Visspat", "Plan", "Organ", "Divatt", "Total")
MARKERS = (
    *("FDG", "PIB", "AV45", "FBB", "ABETA", "TAU", "PTAU", "CDRSB", "ADAS11", "ADAS13", "ADASQ4", "MMSE"),
    *("RAVLT_immediate", "RAVLT_learning", "RAVLT_forgetting", "RAVLT_perc_forgetting", "LDELTOTAL"),
    *("DIGITSCOR", "TRABSCOR", "FAQ", "MOCA", "mPACCdigit", "mPACCtrailsB"),
    *(f"Ecog{rater}{domain}" for rater in ("Pt", "SP") for domain in ECOG),
    *("Ventricles", "Hippocampus", "WholeBrain", "Entorhinal", "Fusiform", "MidTemp", "ICV"),
)
LABELS = (
    *("PTID", "VISCODE", "VISCODE2", "COLPROT", "ORIGPROT", "PTETHCAT", "PTRACCAT", "PTMARRY", "APOE4"),
    "FLDSTRENG",
)
PERSON = ("PTGENDER", "PTEDUCAT", "PTDOB", "PTDOBMM", "PTDOBYY")
DERIVED_FROM = (
    *PERSON,
    *("AGE", "SITE", "SITEID", "EXAMDATE", "VISDATE", "EXAMDATE_bl", "Years_bl"),
    *("DX", "DX_bl", "DIAGNOSIS", "DXCURREN", "DXCHANGE", "DXDDUE"),
)
# Baseline copies, book-keeping, and the coded answers of DXSUM and PTDEMOG. TADPOLE appends the source
# table's name, as in RUNDATE_UCSFFSX_11_02_15; its BASETP columns say how many scans were to come.
NOT_MARKERS = re.compile(
    r".*[_. ]bl|m|month|x|id|dx\w+|pt(?!au)\w+|(rid|viscode2?|examdate|rundate|userdate2?|version|fsversion"
    r"|status|loni[su]id|imageuid|imagetype|fldstreng|update.stamp|phase|colprot|batch|kit|stds|comment"
    r"|[a-z]*qc|has.qc|dd.crf|language.code|basetp\d*)([_. ].*)?",
    re.IGNORECASE,
)
NOT_MEASURED = (-4, -1)
SIGNED = re.compile(r"RAVLT_(learning|forgetting|perc_forgetting)|mPACC.*")
STATUS = {"1": "CN", "2": "MCI", "3": "AD"}
DXCHANGE = {1: "CN", 7: "CN", 9: "CN", 2: "MCI", 4: "MCI", 8: "MCI", 3: "AD", 5: "AD", 6: "AD"}
UCSF_MEASURE = re.compile(r"st\d+[a-z]{2}(ucsffs.*)?")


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
        −4 and −1 become NaN, except in scores that can be negative.
        Baseline copies (``_bl``), ``DXCHANGE`` and book-keeping are left out. ``APOE4`` is text, and
        TADPOLE's ``D1`` and ``D2`` are booleans, so none of them is a marker.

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
        use=lambda name: not NOT_MARKERS.fullmatch(name),
        limits=True,
    )
    table = read_table(path, layout, settings)
    rid, source = _rid(table), table.reindex(columns=[*DERIVED_FROM, "VISCODE", "VISCODE2"])
    if demographics is not None:
        layout = _layout(
            ["PTGENDER"], PERSON, ["PTDOB", "PTDOBYY"], use=lambda name: False, whole=False, alone=True
        )
        people = read_table(demographics, layout, settings)
        source = with_demographics(source, rid, people.drop(columns="RID"), _rid(people))
    date, visited, entered = (
        read_dates(source[name], settings.dayfirst) for name in ("EXAMDATE", "VISDATE", "EXAMDATE_bl")
    )
    date = date.fillna(visited)
    years = _years(
        rid, date, _planned(source), cells.numbers(source["Years_bl"]).fillna((date - entered) / YEAR)
    )
    age = _age(rid, cells.numbers(source["AGE"]), years).fillna((date - _birth(source, settings)) / YEAR)
    dx, years = _diagnosis(source, years), years.fillna(elapsed(rid, date))
    if years.isna().all():
        raise ValueError("The file has no times. It needs Years_bl, EXAMDATE, VISDATE or VISCODE2.")
    for name in table.columns:
        if name in MARKERS:
            cells.numbers(table[name])  # refuses stray text
        elif name in ("D1", "D2"):
            table[name] = cells.numbers(table[name]) == 1
    described = {
        "date": date,
        "age": age,
        "sex": cells.decoded(source["PTGENDER"], {"1": "M", "2": "F"}),
        "education": source["PTEDUCAT"],
        "site": source["SITE" if "SITE" in table else "SITEID"],
        "dx": dx,
    }
    visits = with_columns(
        table.drop(columns=["RID", *DERIVED_FROM], errors="ignore"),
        **{name: column for name, column in described.items() if column.notna().any()},
    )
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
        intracranial volume. Of a repeated scan, the latest ``RUNDATE`` is kept. −4 and −1 become NaN.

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
        use=lambda name: UCSF_MEASURE.fullmatch(key(name)),
    )
    table = read_table(path, layout, settings)
    source = table.reindex(columns=["VISCODE", "VISCODE2", "RUNDATE"])
    scans = pd.DataFrame(
        {
            "RID": _rid(table),
            "planned": _planned(source),
            "date": read_dates(table["EXAMDATE"], settings.dayfirst),
            "run": read_dates(source["RUNDATE"], settings.dayfirst),
        }
    )
    rating = cells.each(table["OVERALLQC"], key).where(table["OVERALLQC"].notna(), "")
    passed = rating.isin([key(label) for label in ([qc] if isinstance(qc, str) else qc)])
    if not passed.all():
        counts = f"OVERALLQC is {rating[~passed].value_counts().to_dict()}. `qc` chooses the ratings to keep."
        if not passed.any():
            raise ValueError(f"No scan is left: {counts}")
        announce(f"{(~passed).sum()} scans were left out: {counts}")
    scans = scans[passed].sort_values("run", kind="stable", na_position="first")
    for same in ("planned", "date"):
        scans = scans[~scans.duplicated(["RID", same], keep="last") | scans[same].isna()]
    if len(scans) < passed.sum():
        announce(f"{passed.sum() - len(scans)} repeated scans were left out, keeping the latest RUNDATE.")
    years = _years(scans["RID"], scans["date"], scans["planned"], pd.Series(np.nan, scans.index))
    names = [name for name in table.columns if UCSF_MEASURE.fullmatch(key(name))]
    measures = table.loc[scans.index, names].apply(cells.numbers).rename(columns=str.upper)
    visits = with_columns(measures, date=scans["date"])
    return visit_table(visits, scans["RID"], years.fillna(elapsed(scans["RID"], scans["date"])), settings)


def _rid(table: pd.DataFrame) -> pd.Series:
    rid = pd.to_numeric(table["RID"], errors="coerce")
    cells.refuse(table["RID"], ~(rid.between(0, 1e9) & (rid % 1 == 0)), "but an RID is a whole number.")
    return rid.astype(np.int64)


def _layout(*columns: Any, **known: Any) -> Layout:
    return replace(Layout("RID", *columns, **known), codes=_codes, blanks=frozenset(map(str, NOT_MEASURED)))


def _codes(name: str, values: NDArray) -> Collection[float]:
    """In a score that can be negative, −4 and −1 are real values."""
    if name == "Years_bl" or SIGNED.fullmatch(name) or np.fmin.reduce(values, initial=0) == 0:
        return ()
    known = name in MARKERS or UCSF_MEASURE.fullmatch(key(name))
    return NOT_MEASURED if known or np.isin(values[values < 0], NOT_MEASURED).all() else ()


def _planned(source: pd.DataFrame) -> pd.Series:
    """The time in a visit's code. Only months count from baseline: y1 is a year into the current phase."""
    first, second = (
        labelled_years(source[name].mask(source[name].astype(str).str.match("(?i)y")), "month")
        for name in ("VISCODE2", "VISCODE")
    )
    return first.fillna(second)


def _years(rid: pd.Series, date: pd.Series, planned: pd.Series, given: pd.Series) -> pd.Series:
    """Years from baseline: as given; else by date from a visit with a known time; else as planned."""
    if given.notna().all():
        return given
    since = elapsed(rid, date)
    return given.fillna(set_by(rid, since, given)).fillna(set_by(rid, since, planned)).fillna(planned)


def _age(rid: pd.Series, age: pd.Series, years: pd.Series) -> pd.Series:
    """AGE is that at baseline, unless someone has advanced it already."""
    own = age.groupby(rid)
    advanced = (own.nunique() > 1).sum() > (own.count() > 1).sum() / 2
    return age if advanced else age + years


def _diagnosis(source: pd.DataFrame, years: pd.Series) -> pd.Series:
    """Each phase of the study has had its own column."""
    dx = source["DX"].astype(object)
    for other in (
        cells.decoded(source["DIAGNOSIS"], STATUS),
        cells.decoded(source["DXCURREN"], STATUS),
        cells.numbers(source["DXCHANGE"]).map(DXCHANGE),
        source["DX_bl"].where(years == 0),
    ):
        dx = dx.where(dx.notna(), other)
    dx, cause = shared_spelling(dx, "dx"), cells.each(cells.text(source["DXDDUE"]), key)
    return dx.mask((dx == "AD") & cause.isin(["2", "dementiaduetootheretiology"]), "other dementia")


def _birth(source: pd.DataFrame, options: Options) -> pd.Series:
    """The middle of the month of birth, or of the year if ADNI gives no month."""
    year = cells.each(cells.text(source["PTDOBYY"]), lambda cell: cell[:4])  # also written as 1931-01-01
    parts = pd.DataFrame(
        {"year": cells.numbers(year), "month": cells.numbers(source["PTDOBMM"]).fillna(7), "day": 1}
    )
    month = read_dates(source["PTDOB"], options.dayfirst)
    if (known := year.notna() & month.isna()).any():
        month = month.fillna(pd.to_datetime(parts[known], errors="coerce"))
    return month + pd.Timedelta(days=14)
