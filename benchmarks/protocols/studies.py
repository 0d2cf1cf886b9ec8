"""Four cohorts in one form, and the visits on which each task is scored.

Beside ADNI, DATA/cohorts holds data sets of R packages, written with write.csv:

    paquid.csv         paquid, of lcmm
    pbcseq.csv         pbcseq, of survival
    framingham.csv     framingham, of riskCommunicator: the NHLBI's teaching data, not for findings on health
    paquid_deaths.csv  Paquid, of timeROC
    renal.csv.gz       renal, of joineRML: its three tables of tests joined by `id` and `day`, with `surv`

A table is indexed by subject and years since entry. Beside markers and covariates it has the outcome (`event`
and `duration`), `converted`, `progress`, the subject's `fold`, and whether the visit is scored `at_risk`.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from protocols import adni as adni_tables

DAYS = 365.25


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


def _labelled(raw, subject, time, event, end):
    table = raw.assign(subject=subject, time=time, event=event, duration=end - time)
    table["at_risk"] = table["duration"] > 0
    table["progress"] = -table["duration"][table["event"] == 1]
    table["converted"] = (table["progress"] >= 0).astype(float)
    table["fold"] = table["subject"] % adni_tables.N_FOLDS
    return table.set_index(["subject", "time"]).sort_index()


def adni(data):
    """Memory clinics. Onset is dementia, and the visits with MCI are at risk."""
    raw = adni_tables.load(data).reset_index()
    subject, time = raw["subject"], raw["time"]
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
    raw = _read(data, "paquid")
    entry = raw["age_init"]
    table = _labelled(raw, raw["ID"], raw["age"] - entry, raw["dem"], raw["agedem"] - entry)
    bounds = {name: (0, top) for name, top in dict(MMSE=30, BVRT=15, IST=40, HIER=3, CESD=60).items()}  # noqa: C408
    return Study(
        table, list(bounds), ["age", "CEP", "male"], ["MMSE", "IST", "BVRT"], [3.0, 5.0, 10.0], bounds
    )


def liver(data):
    """Primary biliary cirrhosis. Onset is death, and a transplant competes."""
    raw = _read(data, "pbcseq")
    time, event = raw["day"] / DAYS, np.array([0, 2, 1])[raw["status"]]
    table = _labelled(raw.assign(age=raw["age"] + time), raw["id"], time, event, raw["futime"] / DAYS)
    markers = ["bili", "albumin", "protime", "ast", "platelet", "alk.phos", "edema", "ascites"]
    return Study(table, markers, ["age"], ["bili", "albumin", "platelet"], [1.0, 3.0, 5.0])


def framingham(data):
    """Adults who were free of cardiovascular disease at entry. That is onset, and death competes."""
    raw = _read(data, "framingham").query("TIMECVD > 0")
    raw = raw.assign(age=raw["AGE"], male=raw["SEX"].eq(1).astype(int))
    event = np.where(raw["CVD"] == 1, 1, 2 * raw["DEATH"])
    table = _labelled(raw, raw["RANDID"], raw["TIME"] / DAYS, event, raw["TIMECVD"] / DAYS)
    markers = ["SYSBP", "DIABP", "TOTCHOL", "BMI", "GLUCOSE", "HEARTRTE"]
    return Study(table, markers, ["age", "male", "CURSMOKE", "DIABETES"], ["SYSBP", "TOTCHOL"], [5.0, 10.0])


def paquid_deaths(data):
    """One row per person. Onset is dementia, and death competes."""
    raw = _read(data, "paquid_deaths")
    table = _labelled(raw, raw.index, 0.0, raw["status"], raw["time"])
    return Study(table, ["DSST", "MMSE"], [], [], [10.0], {"MMSE": (0, 30)})


def kidney(data):
    """Health records of kidney grafts, with about 180 tests each. Onset is the graft's failure."""
    raw = pd.read_csv(Path(data, "cohorts", "renal.csv.gz"))
    raw = raw[raw["day"] / DAYS < raw["fuyears"]]
    time = raw["day"] / DAYS
    raw = raw.assign(age=raw["age"] + time, male=raw["gender"].eq("male").astype(int))
    table = _labelled(raw, raw["id"], time, raw["failure"], raw["fuyears"])
    return Study(table, ["gfr", "haematocrit", "proteinuria"], ["age", "male"], ["gfr"], [1.0, 5.0])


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
