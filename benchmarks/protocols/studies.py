"""Four cohorts in one form, and the visits on which each task is scored.

`fetch_cohort` keeps its files in DATA/cohorts. Two more are data sets of R packages, as CSV:

    framingham.csv     framingham, of riskCommunicator: the NHLBI's teaching data, not for findings on health
    paquid_deaths.csv  Paquid, of timeROC

A table is indexed by subject and years since entry. Beside markers and covariates it has the outcome (`event`
and `duration`), `converted`, `progress`, the subject's `fold`, and whether the visit is scored `at_risk`.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from protocols import adni as adni_tables
from skadprog.datasets import fetch_cohort
from skadprog.datasets._fetch import as_cohort
from skadprog.datasets._readers.times import DAYS_PER_YEAR
from skadprog.datasets._studies import STUDIES as SOURCES

# Where DATA/cohorts has one of these exports from R and not the package's own file, nothing is downloaded.
EXPORTS = {"paquid": "paquid.csv", "liver": "pbcseq.csv", "transplant": "cav.csv", "kidney": "renal.csv.gz"}


@dataclass(frozen=True)
class Study:
    table: pd.DataFrame
    markers: list
    covariates: list
    targets: list  # the markers whose forecasts are scored
    horizons: list
    bounds: dict = field(default_factory=dict)

    @property
    def columns(self):
        return self.markers + self.covariates


def _read(data, name):
    return pd.read_csv(Path(data, "cohorts", f"{name}.csv"))


def _fetched(data, name, targets, horizons):
    folder = Path(data, "cohorts")
    source = SOURCES[name]
    if (folder / EXPORTS[name]).exists() and not (folder / source.file).exists():
        cohort = as_cohort(source, pd.read_csv(folder / EXPORTS[name]))
    else:
        cohort = fetch_cohort(name, folder)
    table = _scored(cohort.visits.join(cohort.outcome).reset_index())
    return Study(table, cohort.markers, cohort.covariates, targets, horizons, cohort.bounds)


def _labelled(raw, subject, time, event, end):
    return _scored(raw.assign(subject=subject, time=time, event=event, duration=end - time))


def _scored(table):
    table["at_risk"] = table["duration"] > 0
    table["progress"] = -table["duration"][table["event"] == 1]
    table["converted"] = (table["progress"] >= 0).astype(float)
    table["fold"] = table["subject"] % adni_tables.N_FOLDS
    return table.set_index(["subject", "time"]).sort_index()


def adni(data):
    """Memory clinics. Onset is dementia, and the visits with MCI are at risk."""
    raw = adni_tables.load(data).reset_index()
    subject = raw["subject"]
    time = raw["time"]
    end = (time - raw["progress"]).fillna(time.groupby(subject).transform("max"))
    table = _labelled(raw, subject, time, raw["progress"].notna().astype(int), end)
    undated = table["dx"].eq("AD").groupby("subject").transform("any") & table["progress"].isna()
    table.loc[undated, "duration"] = np.nan
    table["at_risk"] = table["dx"].eq("MCI") & (table["duration"] > 0)
    table["converted"] = table["dx"].eq("AD").astype(float).where(table["dx"].notna())
    return Study(
        table, adni_tables.MARKERS, ["age", "apoe4"], adni_tables.TARGETS, [1.0, 3.0], adni_tables.BOUNDS
    )


def paquid(data):
    """Old people in the population. Onset is dementia; deaths are not given."""
    return _fetched(data, "paquid", ["MMSE", "IST", "BVRT"], [3.0, 5.0, 10.0])


def liver(data):
    """Primary biliary cirrhosis. Onset is death, and a transplant competes."""
    return _fetched(data, "liver", ["bili", "albumin", "platelet"], [1.0, 3.0, 5.0])


def transplant(data):
    """People with a transplanted heart. Onset is death."""
    study = _fetched(data, "transplant", [], [])
    table = study.table.fillna({"ihd": 0.0}).reset_index()  # msm takes no gaps
    return replace(study, table=_scored(table.assign(subject=table.groupby("subject").ngroup())))


def framingham(data):
    """Adults who were free of cardiovascular disease at entry. That is onset, and death competes."""
    raw = _read(data, "framingham").query("TIMECVD > 0")
    raw = raw.assign(age=raw["AGE"], male=raw["SEX"].eq(1).astype(int))
    event = np.where(raw["CVD"] == 1, 1, 2 * raw["DEATH"])
    table = _labelled(raw, raw["RANDID"], raw["TIME"] / DAYS_PER_YEAR, event, raw["TIMECVD"] / DAYS_PER_YEAR)
    markers = ["SYSBP", "DIABP", "TOTCHOL", "BMI", "GLUCOSE", "HEARTRTE"]
    return Study(table, markers, ["age", "male", "CURSMOKE", "DIABETES"], ["SYSBP", "TOTCHOL"], [5.0, 10.0])


def paquid_deaths(data):
    """One row per person. Onset is dementia, and death competes."""
    raw = _read(data, "paquid_deaths")
    table = _labelled(raw, raw.index, 0.0, raw["status"], raw["time"])
    return Study(table, ["DSST", "MMSE"], [], [], [10.0], {"MMSE": (0, 30)})


def kidney(data):
    """Health records of kidney grafts, with about 180 tests each. Onset is the graft's failure."""
    study = _fetched(data, "kidney", ["gfr"], [1.0, 5.0])
    return replace(study, table=study.table.query("at_risk"))


STUDIES = {study.__name__: study for study in (adni, paquid, liver, framingham)}


def halves(table):
    """The earlier half of the visits of those who came again, and the later half, which is forecast."""
    people = table.groupby("subject")["fold"]
    size = people.transform("size")
    later = 2 * people.cumcount() >= size
    return table[~later & (size > 1)], table[later]


def forecast_truth(table, target):
    """The later values of `target`, of the subjects who have an earlier one."""
    past, future = halves(table)
    measured = past[target].dropna().index.get_level_values("subject")
    return future.loc[future.index.isin(measured, level="subject"), target].dropna()
