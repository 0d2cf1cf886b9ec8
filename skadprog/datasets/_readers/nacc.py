"""The Uniform Data Set of the National Alzheimer's Coordinating Center.

The codes are those of NACC's forms A1, B4, B6 and C2 (github.com/naccdata/uniform-data-set), and for the
names that begin with NACC, of its rules for derived variables (github.com/naccdata/nacc-attribute-deriver).
The older battery, form C1, is taken to have the codes of C2.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.files import load, tidy
from skadprog.datasets._readers.labels import SEX_CODES
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.table import visit_table, with_columns
from skadprog.datasets._readers.times import PER_YEAR, elapsed

NOT_ON_FORM = -4
NOT_TESTED = (95, 96, 97, 98)  # a physical, cognitive or other problem, or refusal
# Each score's codes for "missing". They differ: 88 is a valid WAIS score, and 95 a valid time for TRAILA.
SCORES: dict[str, Collection[float]] = {
    "NACCMMSE": (88, *NOT_TESTED),
    **dict.fromkeys(["NACCMOCA", "MOCATOTS", "NACCGDS"], (88, 99)),
    **dict.fromkeys(["CDRSUM", "CDRGLOB"], (99,)),
    **dict.fromkeys(["TRAILA", "TRAILB"], (995, 996, 997, 998)),
    **dict.fromkeys(["LOGIMEM", "MEMUNITS", "DIGIF", "DIGIFLEN", "DIGIB", "DIGIBLEN", "WAIS"], NOT_TESTED),
    **dict.fromkeys(["ANIMALS", "VEG", "BOSTON", "MINTTOTS", "UDSBENTC", "UDSBENTD", "UDSVERTN"], NOT_TESTED),
    **dict.fromkeys(["CRAFTVRS", "CRAFTURS", "CRAFTDVR", "CRAFTDRE"], NOT_TESTED),
    **dict.fromkeys(["DIGFORCT", "DIGFORSL", "DIGBACCT", "DIGBACLS"], NOT_TESTED),
}
STATUS = {1: "CN", 2: "impaired, not MCI", 3: "MCI", 4: "other dementia", 8: "mild behavioural impairment"}
DEMENTIA = 4
UNKNOWN_STATUS = 9
NOT_CONTRIBUTING = 3  # in NACCALZP
DATE = {"VISITYR": "year", "VISITMO": "month", "VISITDAY": "day"}
DESCRIPTIONS = {
    **dict.fromkeys([*DATE, "NACCFDYS", "NACCAGE", "SEX", "NACCSEX", "NACCADC", "NACCUDSD", "NACCALZD"], ()),
    "NACCALZP": (),
    "EDUC": (99,),
    "NACCNE4S": (9,),
}
# Death, autopsy and the length of follow-up tell the future; the rest is book-keeping.
LEFT_OUT = (
    *("NACCDIED", "NACCYOD", "NACCMOD", "NACCDAGE", "NACCAUTP", "NACCAVST", "NACCNVST", "NACCDAYS"),
    *("NACCVNUM", "PACKET", "FORMVER"),
)


def read_nacc(
    path: Any, *, extra: Mapping[str, Collection[float]] | None = None, **options: Any
) -> pd.DataFrame:
    """Read a NACC Uniform Data Set (UDS) file.

    Only the columns whose codes for "missing" are known are read: the summary scores of the test
    batteries, the CDR and the depression scale. A warning counts the others. Death, autopsy and the number
    of visits tell the future, and are left out.

    Parameters
    ----------
    path : str, path or DataFrame
        The investigator file.
    extra : dict, optional
        Further numeric columns, each with its codes for "missing" from NACC's data dictionary, such as
        ``{"BPSYS": [777, 888]}``. −4 always is one.
    **options
        As in :func:`read_visits`.

    Returns
    -------
    visits : DataFrame
        Indexed by ``NACCID`` and years from the first visit, with ``date``, ``age``, ``sex``, ``education``,
        ``site``, ``dx`` and ``APOE4`` (text). Besides CN, MCI and AD, ``dx`` is ``impaired, not MCI``,
        ``mild behavioural impairment`` or ``other dementia``. Dementia is AD where ``NACCALZD`` is 1, unless
        ``NACCALZP`` says that Alzheimer's disease does not contribute.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> from skadprog.datasets import read_nacc
    >>> path = Path(mkdtemp()) / "investigator_nacc.csv"
    >>> _ = path.write_text("NACCID,NACCFDYS,NACCAGE,NACCUDSD,NACCALZD,NACCMMSE\\nNACC01,0,88,4,1,88\\n")
    >>> read_nacc(path).reset_index()
      subject  time   age  dx  NACCMMSE
    0  NACC01   0.0  88.0  AD       NaN
    """
    settings = Options(**options)
    extra = extra or {}
    scores = SCORES | dict(extra)
    codes = DESCRIPTIONS | scores
    layout = Layout(
        "NACCID",
        list(extra),
        list(codes),
        text=["VISITDATE"],
        clocks=["NACCFDYS"],
        use=lambda name: False,
        codes=lambda name, values: [NOT_ON_FORM, *codes[name]],
        labelled=False,
    )
    stored = load(path, layout, settings)
    table = tidy(stored, layout, settings)
    unread = [name for name in stored.table if name not in table and name.upper() not in LEFT_OUT]
    unread = [name for name in unread if not name.startswith("Unnamed: ")]
    if unread:
        announce(
            f"{len(unread)} columns were not read, as their codes for a gap are not known: {some(unread)}. "
            "Name those that you need in `extra`."
        )
    values = pd.DataFrame({name: cells.numbers(table[name]) for name in codes if name in table}, table.index)
    source = values.reindex(columns=list(DESCRIPTIONS))

    date = read_dates(_typed_dates(table, source), settings.dayfirst)
    years = (source["NACCFDYS"] / PER_YEAR["day"]).fillna(elapsed(table["NACCID"], date))
    if years.isna().all():
        raise ValueError("The file has no times. It needs NACCFDYS, or VISITYR, VISITMO and VISITDAY.")
    dx = _diagnosis(table, source)
    sex = source["SEX"].fillna(source["NACCSEX"])
    described = {
        "date": date,
        "age": source["NACCAGE"],
        "sex": sex.map({int(code): label for code, label in SEX_CODES.items()}),
        "education": source["EDUC"],
        "site": source["NACCADC"],
        "dx": dx,
        "APOE4": cells.text(source["NACCNE4S"]),
    }
    visits = with_columns(
        values[[name for name in scores if name in values]],
        **{name: column for name, column in described.items() if column.notna().any()},
    )
    return visit_table(visits, table["NACCID"], years, settings)


def _typed_dates(table: pd.DataFrame, source: pd.DataFrame) -> pd.Series:
    if "VISITDATE" in table:
        return table["VISITDATE"]
    parts = source[list(DATE)].dropna()
    spelled = [f"{year:.0f}-{month:02.0f}-{day:02.0f}" for year, month, day in parts.to_numpy().tolist()]
    return pd.Series(spelled, parts.index, object, "/".join(DATE)).reindex(table.index)


def _diagnosis(table: pd.DataFrame, source: pd.DataFrame) -> pd.Series:
    status = source["NACCUDSD"]
    cells.refuse(status, ~status.isin([*STATUS, UNKNOWN_STATUS, np.nan]), "which is no cognitive status.")
    demented = status == DEMENTIA
    if demented.any() and "NACCALZD" not in table:
        raise ValueError("The file has no NACCALZD, which tells AD from other dementia. Export it as well.")
    alzheimers = demented & (source["NACCALZD"] == 1) & (source["NACCALZP"] != NOT_CONTRIBUTING)
    return status.map(STATUS).astype(object).mask(alzheimers, "AD")
