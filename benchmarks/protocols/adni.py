"""The ADNI cohort, its folds, and the two tasks on fixed visits.

DATA/adni holds metadata.csv, volumes.csv and manifold_features.csv, as published with the code of
Schmidt-Richberg et al. (2016): github.com/aschmiri/DiseaseProgressionModel, folder data, commit 6093b075.
They derive from the Alzheimer's Disease Neuroimaging Initiative.
"""

from pathlib import Path

import pandas as pd

N_FOLDS = 5
CEILINGS = {"CDRSB": 18, "ADAS11": 70, "ADAS13": 85, "MMSE": 30, "FAQ": 30, "RAVLT": 75}
BOUNDS = {score: (0, ceiling) for score, ceiling in CEILINGS.items()}
COGNITIVE = list(BOUNDS)


def _paired(parts):
    return [f"{side} {part}" for part in parts.split(", ") for side in ("Right", "Left")]


VOLUMES = [
    "3rd Ventricle",
    "4th Ventricle",
    *_paired("Accumbens Area, Amygdala"),
    "Brain Stem",
    *_paired("Caudate, Cerebellum Exterior, Cerebellum White Matter, Cerebral White Matter"),
    "CSF",
    *_paired("Hippocampus, Inf Lat Vent, Lateral Ventricle, Pallidum, Putamen, Thalamus Proper, Ventral DC"),
    "Cerebellar Vermis",
    "Left Basal Forebrain",
    "Right Basal Forebrain",
    *_paired("Cortex"),
]
KEY_VOLUMES = _paired("Hippocampus, Amygdala, Inf Lat Vent, Lateral Ventricle, Cortex")
MANIFOLD = [f"D{k + 1}" for k in range(20)]
MARKERS = COGNITIVE + KEY_VOLUMES
TARGETS = ["CDRSB", "MMSE", "FAQ", "ADAS13", "Right Hippocampus"]


def load(data):
    """The visits that have a marker, indexed by subject and by years since their first.

    `progress` is known for those who came with MCI and left with AD. It counts from midway between their
    first visit with AD and the diagnosed visit before it.
    """
    scores, volumes, manifold = (
        pd.read_csv(Path(data, "adni", f"{name}.csv"), index_col=["RID", "VISCODE"])
        for name in ("metadata", "volumes", "manifold_features")
    )
    markers = COGNITIVE + VOLUMES + MANIFOLD
    raw = scores.join(volumes[VOLUMES]).join(manifold[MANIFOLD]).reset_index()
    raw = raw[raw[markers].notna().any(axis=1)]
    subject = raw["RID"]
    date = pd.to_datetime(raw["ScanDate"])
    visits = pd.DataFrame(
        {
            "subject": subject,
            "time": (date - date.groupby(subject).transform("min")).dt.days / 365.25,
            "viscode": raw["VISCODE"],
            "age": raw["AGE.scan"],
            "apoe4": raw["ApoE4"],
            "dx": raw["DX.scan"].replace(["EMCI", "LMCI"], "MCI"),
            "dx_fine": raw["DX.scan"],
            "fold": subject % N_FOLDS,
        }
    ).sort_values(["subject", "time"])
    diagnosed = visits[visits["dx"].notna()]
    people = diagnosed.groupby("subject")
    midway = (diagnosed["time"] + people["time"].shift()) / 2
    converts = (people["dx"].first() == "MCI") & (people["dx"].last() == "AD")
    onset = midway[diagnosed["dx"] == "AD"].groupby(diagnosed["subject"]).first().where(converts)
    visits["progress"] = visits["time"] - visits["subject"].map(onset)
    return visits.join(raw[markers]).set_index(["subject", "time"])


def forecast_task(table, target):
    """Months 0, 12 and 24, and `target` at month 36, of the patients who have it at all four."""
    yearly = table[table["viscode"].isin(["bl", "m12", "m24", "m36"])].dropna(subset=target)
    people = yearly.groupby("subject")
    yearly = yearly[people["viscode"].transform("nunique").eq(4) & people["dx"].transform("first").ne("CN")]
    return yearly.query("viscode != 'm36'"), yearly.query("viscode == 'm36'")[target]


def conversion_task(table, years=3.0):
    """First visits with MCI, and whether AD began within `years`, where follow-up is long enough to tell."""
    followed = table.index.to_frame()["time"].groupby(level="subject").transform("max")
    converts = (table["progress"] >= -years).rename("converts")
    asked = (
        table.groupby("subject").cumcount().eq(0) & table["dx"].eq("MCI") & (converts | (followed >= years))
    )
    return table[asked], converts[asked]
