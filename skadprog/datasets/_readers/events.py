"""Studies that name each visit by an event: REDCap's longitudinal projects, and PPMI."""

import re

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import key
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.layout import Options
from skadprog.datasets._readers.table import with_columns
from skadprog.datasets._readers.times import elapsed, set_by

# month_6_arm_1 in an export of raw data; Month 6 (Arm 1: Drug) in one of labels.
REDCAP_EVENT = re.compile(r"(.+?)(?:_arm_(\d+)[a-z]?| \(arm (\d+):.*\))?", re.IGNORECASE)
REDCAP_STATUS = re.compile(r".+[_ ]complete|(redcap_)?repeat.instance", re.IGNORECASE)
PPMI_MONTHS = {"BL": 0} | {
    f"V{number:02}": months
    for number, months in enumerate([3, 6, 9, *range(12, 60, 6), *range(60, 157, 12)], 1)
}
PPMI_ITEM = re.compile(r"np[1-4](?!.*tot)\w+|nhy")  # of the MDS-UPDRS, and the Hoehn and Yahr stage
UNABLE_TO_RATE = 101


def from_redcap(table: pd.DataFrame, subject: str, time: str) -> pd.DataFrame:
    """Events without their arm, and no status of a form among the markers. Other tables pass unchanged."""
    names = {key(name): name for name in table.columns}
    event = names.get("redcapeventname") or names.get("eventname")
    if event is None:
        return table
    if event == time:
        parts = cells.each(table[event], REDCAP_EVENT.fullmatch)
        arms = cells.each(parts, lambda match: match[2] or match[3])
        new = {time: cells.each(parts, lambda match: match[1])}
        new |= {"arm": arms} if arms.nunique() > 1 and "arm" not in names else {}
    else:  # a repeating form has rows of its own, without the event's date
        times = table[time].groupby([table[subject], table[event]])
        new = {time: table[time].fillna(times.transform("first").where(times.transform("nunique") == 1))}
    new |= {name: cells.text(table[name]) for name in table.columns if REDCAP_STATUS.fullmatch(name)}
    group = {} if "site" in names else {names.get("redcapdataaccessgroup"): "site"}
    return table.assign(**new).rename(columns=group)


def from_ppmi(table: pd.DataFrame, subject: str, time: str, options: Options) -> pd.DataFrame:
    """Times for the events, and no record number or code among the markers. Other tables pass unchanged."""
    names = {key(name): name for name in table.columns}
    if key(subject) != "patno":
        return table
    new = {
        name: table[name].mask(table[name] == UNABLE_TO_RATE)
        for name in table.columns
        if PPMI_ITEM.fullmatch(key(name))
    }
    new |= {names["recid"]: cells.text(table[names["recid"]])} if "recid" in names else {}
    table = table.assign(**new)
    if key(time) != "eventid":
        return table
    event = cells.each(table[time], str).map(str.upper, na_action="ignore")
    years = event.map(PPMI_MONTHS).astype(float) / 12
    if "infodt" in names:  # for screening, and visits off the schedule
        date = read_dates(table.pop(names["infodt"]), options.dayfirst)
        years = years.fillna(set_by(table[subject], elapsed(table[subject], date), years))
        table = with_columns(table, date=date)
    years = years.mask(years.isna() & (event == "SC"), 0.0)
    return table.assign(**{time: years})
