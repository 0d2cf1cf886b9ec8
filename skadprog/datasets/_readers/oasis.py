"""The Open Access Series of Imaging Studies: the table of OASIS-2, and the CDR table of OASIS-3.

Names and labels are those that the tables themselves use.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import key, some
from skadprog.datasets._readers.files import read_table
from skadprog.datasets._readers.labels import SEX_CODES
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.table import visit_table, with_columns, with_demographics, with_shared_names
from skadprog.datasets._readers.times import PER_YEAR

MARKERS = ("MMSE", "eTIV", "nWBV", "ASF", "CDRSUM", "CDR")
DAYS = ("MR Delay", "days_to_visit")
OTHER_NAMES = {"M/F": "Sex", "Gender": "Sex", "CDRTOT": "CDR"}
LEFT_OUT = re.compile(r"group|ageatdeath|visit|dx\dcode")  # the future, and the numbers of labels
LAYOUT = Layout(
    "Subject ID",
    names=[*MARKERS, *OTHER_NAMES, "Age", "age at visit", "Sex", "EDUC", "SES"],
    text=["MRI ID", "Hand", "OASIS_session_label", "dx1", "APOE"],
    clocks=DAYS,
    use=lambda name: not LEFT_OUT.fullmatch(key(name)),
    subject_pattern="subjectid|oasisid",
)
# OASIS-3's diagnoses of AD go on with what comes with it, as in "AD dem w/depresss, not contribut".
ALZHEIMERS = re.compile(r"(ad dem|dat\b)(?!.*cannot be primary)", re.IGNORECASE)
# Not those that begin with "uncertain" or "incipient".
OTHER_DEMENTIA = re.compile(
    r"dlbd|vascular dem|frontotemporal dem|dementia/pd|non.ad dem|ad dem cannot be primary", re.IGNORECASE
)


def read_oasis(path: Any, *, demographics: Any = None, **options: Any) -> pd.DataFrame:
    """Read the longitudinal table of OASIS-2, or the CDR table (UDSb4) of OASIS-3.

    Parameters
    ----------
    path : str, path or DataFrame
        The table.
    demographics : str, path or DataFrame, optional
        OASIS-3's table of demographics, for sex, education and APOE.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    visits : DataFrame
        Indexed by subject and years from entry, with ``age``, ``sex``, ``education`` and ``dx``: CN at a
        ``CDR`` of 0, MCI at 0.5 and AD above. In OASIS-3 the clinician's ``dx1`` tells AD, also at 0.5,
        from ``other dementia``. ``CDR`` is a marker: drop it to classify ``dx``, which is made from it.
        ``Group`` tells the future, and is left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_oasis
    >>> path = Path(mkdtemp()) / "oasis_longitudinal.csv"
    >>> _ = path.write_text("Subject ID,Group,MR Delay,CDR,MMSE\\nOAS2_9001,Converted,1461,0.5,27\\n")
    >>> read_oasis(path).reset_index()
         subject  time   dx  MMSE  CDR
    0  OAS2_9001   4.0  MCI  27.0  0.5
    """
    settings = Options(**options)
    table, subject = _read(path, LAYOUT, settings)
    days = next((name for name in DAYS if name in table), None)
    if days is None or "CDR" not in table:
        raise ValueError(
            f"The table needs 'MR Delay' and 'CDR', or 'days_to_visit' and 'CDRTOT'; it has {some(table)}. "
            "Read other tables with read_visits."
        )
    if demographics is not None:
        layout = replace(LAYOUT, whole=False, use=lambda name: False)
        people, who = _read(demographics, layout, settings)
        table = with_demographics(table, subject, people, who)
    years = cells.numbers(table.pop(days)) / PER_YEAR["day"]
    sex = table.get("Sex")
    visits = with_columns(
        table,
        dx=_diagnosis(table),
        Sex=None if sex is None else cells.decoded(sex, SEX_CODES),
        SES=cells.text(table["SES"]) if "SES" in table else None,
        **{name: cells.numbers(table[name]) for name in MARKERS if name in table},
    )
    return visit_table(with_shared_names(visits), subject, years, settings)


def _read(source: Any, layout: Layout, options: Options) -> tuple[pd.DataFrame, pd.Series]:
    table = read_table(source, layout, options)
    subject = table.pop(layout.subject_in(table.columns))
    new_names = {old: new for old, new in OTHER_NAMES.items() if new not in table}
    return table.rename(columns=new_names), subject


def _diagnosis(table: pd.DataFrame) -> pd.Series:
    cdr = cells.numbers(table["CDR"])
    cells.refuse(cdr, ~cdr.isin([0, 0.5, 1, 2, 3, np.nan]), "but a CDR is 0, 0.5, 1, 2 or 3.")
    dx = cdr.map({0: "CN", 0.5: "MCI", 1: "AD", 2: "AD", 3: "AD"}).astype(object)
    if "dx1" not in table:
        return dx
    cause = table["dx1"]
    alzheimers = cells.matches(cause, ALZHEIMERS.match)
    other = cells.matches(cause, OTHER_DEMENTIA.match)
    dx = dx.mask(alzheimers & (cdr > 0), "AD")
    dx = dx.mask(other & (cdr > 0), "other dementia")
    return dx.mask(cause.notna() & ~alzheimers & (cdr >= 1), "other dementia")
