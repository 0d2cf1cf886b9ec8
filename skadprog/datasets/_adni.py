"""ADNI's tables: ADNIMERGE, its TADPOLE extension, and the FreeSurfer tables from UCSF."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from skadprog._table.clock import YEAR
from skadprog.datasets import _cells
from skadprog.datasets._cells import announce, key, label_years
from skadprog.datasets._files import FilePath, Layout, Options, read_table
from skadprog.datasets._table import elapsed, visit_table, with_columns

ECOG = ("Mem", "Lang", "Visspat", "Plan", "Organ", "Divatt", "Total")
MARKERS = (
    *("FDG", "PIB", "AV45", "FBB", "ABETA", "TAU", "PTAU", "CDRSB", "ADAS11", "ADAS13", "ADASQ4", "MMSE"),
    *("RAVLT_immediate", "RAVLT_learning", "RAVLT_forgetting", "RAVLT_perc_forgetting", "LDELTOTAL"),
    *("DIGITSCOR", "TRABSCOR", "FAQ", "MOCA", "mPACCdigit", "mPACCtrailsB"),
    *(f"Ecog{rater}{domain}" for rater in ("Pt", "SP") for domain in ECOG),
    *("Ventricles", "Hippocampus", "WholeBrain", "Entorhinal", "Fusiform", "MidTemp", "ICV"),
)
LABELS = ("PTID", "VISCODE", "COLPROT", "ORIGPROT", "PTETHCAT", "PTRACCAT", "PTMARRY", "APOE4", "FLDSTRENG")
SHARED = {"PTGENDER": "sex", "PTEDUCAT": "education"}
DERIVED_FROM = ("AGE", "SITE", "DX", "DX_bl", "DXCHANGE", "EXAMDATE", "EXAMDATE_bl", "Years_bl")
# Baseline copies and book-keeping. TADPOLE appends the source table's name, as in RUNDATE_UCSFFSX_11_02_15.
NOT_MARKERS = re.compile(
    r".*[_. ]bl|m|month|x|(rid|viscode2?|examdate|rundate|version|fsversion|status|loni[su]id|imageuid"
    r"|imagetype|fldstreng|update.stamp|phase|colprot|batch|kit|stds|comment|[a-z]*qc)([_. ].*)?",
    re.IGNORECASE,
)
DXCHANGE = {1: "CN", 7: "CN", 9: "CN", 2: "MCI", 4: "MCI", 8: "MCI", 3: "AD", 5: "AD", 6: "AD"}
UCSF_MEASURE = re.compile(r"st\d+[a-z]{2}(ucsffs.*)?")


def read_adnimerge(path: FilePath, **options: Any) -> pd.DataFrame:
    """Read ADNIMERGE, or a TADPOLE table (D1, D2 or D3).

    Parameters
    ----------
    path : str or path
        The table as downloaded, or as exported from R.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    visits : DataFrame
        Indexed by ``RID`` and years from baseline, with ``date``, ``age`` at the visit, ``sex``,
        ``education``, ``site`` and ``dx``. CSF values at the assay's limits (``>1700``) are those limits.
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
    layout = Layout(
        "RID",
        names=[*MARKERS, *SHARED, *DERIVED_FROM, "D1", "D2"],
        text=LABELS,
        use=lambda name: not NOT_MARKERS.fullmatch(name),
        codes=_ucsf_codes,
        limits=True,
    )
    table = read_table(path, layout, settings)
    source = table.reindex(columns=[*DERIVED_FROM, "VISCODE"])
    date = _cells.dates(source["EXAMDATE"], settings.dayfirst)
    years = _cells.numbers(source["Years_bl"])
    if years.isna().any():
        years = years.fillna((date - _cells.dates(source["EXAMDATE_bl"], settings.dayfirst)) / YEAR)
        years = years.fillna(_cells.each(source["VISCODE"], label_years).astype(float))
    if years.isna().all():
        raise ValueError("The file has no times. It needs Years_bl, EXAMDATE with EXAMDATE_bl, or VISCODE.")
    dx = source["DX"].astype(object)
    for fallback in (_cells.numbers(source["DXCHANGE"]).map(DXCHANGE), source["DX_bl"].where(years == 0)):
        dx = dx.where(dx.notna(), fallback)
    for name in table.columns:
        if name in MARKERS:
            _cells.numbers(table[name])  # refuses stray text
        elif name in ("D1", "D2"):
            table[name] = _cells.numbers(table[name]) == 1
    visits = with_columns(
        table.drop(columns=["RID", *DERIVED_FROM, *SHARED], errors="ignore"),
        **{shared: table.get(name) for name, shared in SHARED.items()},
        date=date if date.notna().any() else None,
        age=_cells.numbers(table["AGE"]) + years if "AGE" in table else None,
        site=table.get("SITE"),
        dx=dx if dx.notna().any() else None,
    )
    return visit_table(visits, _rid(table), years, settings)


def read_ucsf_freesurfer(path: FilePath, *, qc: Collection[str] = ("Pass",), **options: Any) -> pd.DataFrame:
    """Read one of ADNI's FreeSurfer tables from UCSF, such as UCSFFSX51.

    Parameters
    ----------
    path : str or path
        The table.
    qc : collection of str, default=("Pass",)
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
    layout = Layout(
        "RID",
        required=["EXAMDATE", "OVERALLQC"],
        text=["VISCODE", "VISCODE2", "RUNDATE", "OVERALLQC"],
        use=lambda name: UCSF_MEASURE.fullmatch(key(name)),
        codes=_ucsf_codes,
    )
    table = read_table(path, layout, settings)
    source = table.reindex(columns=["VISCODE", "VISCODE2", "RUNDATE"])
    planned = source[["VISCODE2", "VISCODE"]].apply(_cells.each, args=(label_years,)).astype(float)
    scans = pd.DataFrame(
        {
            "RID": _rid(table),
            "planned": planned["VISCODE2"].fillna(planned["VISCODE"]),
            "date": _cells.dates(table["EXAMDATE"], settings.dayfirst),
            "run": _cells.dates(source["RUNDATE"], settings.dayfirst),
        }
    )
    rating = _cells.each(table["OVERALLQC"], key).where(table["OVERALLQC"].notna(), "")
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
    since = elapsed(scans["RID"], scans["date"])
    start = (scans["planned"] - since).loc[since.sort_values().index].groupby(scans["RID"]).transform("first")
    names = [name for name in table.columns if UCSF_MEASURE.fullmatch(key(name))]
    measures = table.loc[scans.index, names].apply(_cells.numbers).rename(columns=str.upper)
    visits = with_columns(measures, date=scans["date"])
    return visit_table(visits, scans["RID"], since + start.reindex(since.index).fillna(0), settings)


def _rid(table: pd.DataFrame) -> pd.Series:
    rid = pd.to_numeric(table["RID"], errors="coerce")
    _cells.refuse(table["RID"], ~(rid.between(0, 1e9) & (rid % 1 == 0)), "but an RID is a whole number.")
    return rid.astype(np.int64)


def _ucsf_codes(name: str) -> tuple[float, ...]:
    """In other columns −4 and −1 are real values, as in RAVLT_forgetting."""
    return (-4, -1) if UCSF_MEASURE.fullmatch(key(name)) else ()
