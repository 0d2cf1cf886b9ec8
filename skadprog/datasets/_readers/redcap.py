"""REDCap's longitudinal projects. The columns `redcap_...` are as the manual of REDCapR describes them."""

import re

import pandas as pd

from skadprog.datasets._readers import cells

# month_6_arm_1 in an export of raw data; Month 6 (Arm 1: Drug) in one of labels.
REDCAP_EVENT = re.compile(r"(.+?)(?:_arm_(\d+)[a-z]?| \(arm (\d+):.*\))?", re.IGNORECASE)
REDCAP_STATUS = re.compile(r".+[_ ]complete|(redcap_)?repeat.instance", re.IGNORECASE)


def from_redcap(table: pd.DataFrame, subject: str, time: str) -> pd.DataFrame:
    """Events without their arm, and no status of a form among the markers. Other tables pass unchanged."""
    names = cells.by_key(table.columns)
    event = names.get("redcapeventname") or names.get("eventname")
    if event is None:
        return table
    if event == time:
        parts = cells.each(table[event], REDCAP_EVENT.fullmatch)
        arms = cells.each(parts, lambda match: match[2] or match[3])
        new = {time: cells.each(parts, lambda match: match[1])}
        if arms.nunique() > 1 and "arm" not in names:
            new["arm"] = arms
    else:  # a repeating form has rows of its own, without the event's date
        times = table[time].groupby([table[subject], table[event]])
        only_time = times.transform("first").where(times.transform("nunique") == 1)
        new = {time: table[time].fillna(only_time)}
    new |= {name: cells.text(table[name]) for name in table.columns if REDCAP_STATUS.fullmatch(name)}
    group = names.get("redcapdataaccessgroup") or names.get("dataaccessgroup")
    table = table.assign(**new)
    return table if "site" in names else table.rename(columns={group: "site"})
