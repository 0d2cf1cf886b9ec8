"""The Parkinson's Progression Markers Initiative.

The names, the code 101 and the states of an exam are from the PPMI Data User Guide (September 2024), and from
the data dictionary's table NUPDRS3. The months of the visits are those in the labels of the event codes.
"""

import re

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import key
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.layout import Options
from skadprog.datasets._readers.series import split_columns
from skadprog.datasets._readers.table import with_columns
from skadprog.datasets._readers.times import PER_YEAR, elapsed, on_schedule

EVENT = ("eventid", "clinicalevent")
# The labels end at V20 and R19; later visits go on yearly. A remote visit is six months after its namesake.
IN_CLINIC = dict(enumerate([3, 6, 9, *range(12, 60, 6), *range(60, 400, 12)], 1))
MONTHS = {
    **dict.fromkeys(["BL", "SCBL"], 0),
    **{f"V{number:02}": months for number, months in IN_CLINIC.items()},
    **{f"R{number:02}": months + 6 for number, months in IN_CLINIC.items() if months % 12 == 0},
    "R01": 6,
    **{f"P{months}": months for months in range(78, 151, 12)},  # by phone
}
IDS = ("recid", "projectid")
QUALIFIERS = ("type", "projectid")  # of a biospecimen's test: the fluid, and the project with its assay
ITEM = re.compile(r"np[1-4](?!.*tot)\w+|nhy")  # of the MDS-UPDRS, and the Hoehn and Yahr stage
UNABLE_TO_RATE = 101
MOTOR_EXAM = re.compile(r"np3\w+|nhy")
STATE_OF_PAGE = {"NUPDR3OF": "OFF", "NUPDR3ON": "ON"}


def is_ppmi(subject: str) -> bool:
    return key(subject) == "patno"


def from_ppmi(table: pd.DataFrame, subject: str, time: str, options: Options) -> pd.DataFrame:
    """Times for the events, and no record number or code among the markers. Other tables pass unchanged."""
    if not is_ppmi(subject):
        return table
    names = cells.by_key(table.columns)
    items = [name for name in table.columns if ITEM.fullmatch(key(name))]
    ratings = {name: table[name].mask(table[name] == UNABLE_TO_RATE) for name in items}
    id_columns = [names[name] for name in IDS if name in names]
    ids = {name: cells.text(table[name]) for name in id_columns}
    table = table.assign(**ratings, **ids)
    if key(time) in EVENT:
        table = _with_times(table, subject, time, names.get("infodt"), options)
    return table if options.splits_by("PDSTATE") else _by_state(table, subject, time)


def _with_times(
    table: pd.DataFrame, subject: str, time: str, day: str | None, options: Options
) -> pd.DataFrame:
    event = cells.each(cells.text(table[time]), str.upper)
    planned = event.map(MONTHS).astype(float) / PER_YEAR["month"]
    screening = planned.mask(event == "SC", 0.0)  # for those who have no planned visit with a date
    years = screening
    if day is not None:
        date = read_dates(table[day], options.dayfirst)
        first_day = date.groupby([table[subject], event]).transform("min")
        date = date.mask(planned.notna(), first_day)  # the exams of one visit may fall in two months
        actual = elapsed(table[subject], date)
        years = on_schedule(table[subject], planned, actual)
        years = years.fillna(on_schedule(table[subject], screening, actual))
        table = with_columns(table.drop(columns=day), date=date)
    moment = cells.combinations(table[subject], years).where(years.notna())
    if cells.varies(event, moment):
        table = table.assign(**{f"{time} code": event})  # such as SC and BL, for a message to name
    return table.assign(**{time: years})


def _by_state(table: pd.DataFrame, subject: str, time: str) -> pd.DataFrame:
    """Motor exams on medication get other columns than the rest."""
    names = cells.by_key(table.columns)
    given = table.reindex(columns=[names.get(name, name) for name in ("pdstate", "pagname", "pdtrtmnt")])
    state, page, treated = (cells.each(cells.text(column), str.upper) for _, column in given.items())
    state = cells.filled(state, page.map(STATE_OF_PAGE))
    state = state.mask(state.isna() & treated.isin(["0", "NO"]), "OFF")
    if (state == "ON").nunique() < 2:
        return table
    exam = [name for name in table.columns if MOTOR_EXAM.fullmatch(key(name))]
    visit = cells.combinations(table[subject], table[time])
    rest = table.drop(columns=names.get("pdstate", []))
    return split_columns(rest, state.to_frame("PDSTATE"), exam, visit)
