"""Invented subjects, written in each study's format."""

import pandas as pd
import pytest

from skadprog import datasets


class Study:
    """A simulated cohort with converters, and a method per format that writes it and returns the path.

    `rows` is the truth: a row per visit, sorted by subject and time. `read(name)` writes and reads a format.
    """

    def __init__(self, folder, n_subjects=40):
        self.folder = folder
        rows = datasets.make_cohort(n_subjects, max_visits=6, random_state=0).visits.round(3).reset_index()
        rows["subject"] += 1
        rows["visit"] = rows.groupby("subject").cumcount()
        rows["days"] = (rows["time"] * 365.25).round().astype(int)
        rows["time"] = rows["days"] / 365.25
        rows["entry_age"] = rows.groupby("subject")["age"].transform("first").round(1)
        rows["age"] = rows["entry_age"] + rows["time"]
        rows["date"] = pd.Timestamp("2010-01-04") + pd.to_timedelta(17 * rows["subject"] + rows["days"], "D")
        rows["code"] = [f"m{12 * visit:02}" if visit else "bl" for visit in rows["visit"]]
        rows["dx"] = rows["dx"].astype(str)
        rows["final_dx"] = rows.groupby("subject")["dx"].transform("last")
        rows["site"] = rows["site"].str[-1]
        self.rows = rows

    def read(self, name):
        read = {
            "adnimerge": datasets.read_adnimerge,
            "tadpole": datasets.read_adnimerge,
            "ucsf": datasets.read_ucsf_freesurfer,
            "freesurfer": lambda paths: datasets.read_freesurfer(*paths),
            "bids": datasets.read_bids,
            "oasis": datasets.read_oasis,
            "nacc": datasets.read_nacc,
            "long": lambda path: datasets.read_visits(path, subject="ID", time="Visit date"),
            "wide": lambda path: datasets.read_visits(path, subject="ID"),
        }
        return read[name](getattr(self, name)())

    def _save(self, name, columns, **arguments):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True, parents=True)
        pd.DataFrame(columns).to_csv(path, index=False, **arguments)
        return path

    def _ids(self, pattern):
        return self.rows["subject"].map(pattern.format)

    def _first(self, name):
        return self.rows.groupby("subject")[name].transform("first")

    def _adni(self):
        rows = self.rows
        return {
            "RID": rows["subject"],
            "PTID": self._ids("999_S_{:04}"),
            "VISCODE": rows["code"],
            "SITE": rows["site"],
            "EXAMDATE": rows["date"],
            "DX_bl": self._first("dx").replace("MCI", "LMCI"),
            "AGE": rows["entry_age"],
            "PTGENDER": rows["sex"].map({"F": "Female", "M": "Male"}),
            "PTEDUCAT": rows["education"].astype(int),
            "APOE4": rows["subject"] % 3,
            **rows[["CDRSB", "ADAS13", "MMSE", "FAQ"]],
            "Ventricles": (1000 * rows["ventricles"]).round(),
            "Hippocampus": (1000 * rows["hippocampus"]).round(),
            "ICV": 1_400_000 + 3000 * rows["subject"] + 700 * (rows.index % 7),
            "MMSE_bl": self._first("MMSE"),
            "Years_bl": rows["time"].round(6),
            "M": 12 * rows["visit"],
            "update_stamp": "2021-06-30 04:19:56.0",
        }

    def adnimerge(self):
        abeta = (6.5 * self.rows["abeta"]).round(1)
        own = {
            "DX": self.rows["dx"].replace("AD", "Dementia"),
            "ABETA": abeta.astype(object).mask(abeta > 1700, ">1700"),
        }
        return self._save("ADNIMERGE.csv", self._adni() | own)

    def tadpole(self):
        now = self.rows["dx"]
        before = now.groupby(self.rows["subject"]).shift().fillna(now)
        changes = ["CNCN", "MCIMCI", "ADAD", "CNMCI", "MCIAD", "CNAD", "MCICN", "ADMCI", "ADCN"]
        own = {
            "D1": 1,
            "D2": (self.rows["final_dx"] != "AD").astype(int),
            "DXCHANGE": (before + now).map(changes.index) + 1,
            "IMAGEUID_UCSFFSX_11_02_15_UCSFFSX51_08_01_16": 7000 + self.rows.index,
            "ST29SV_UCSFFSX_11_02_15_UCSFFSX51_08_01_16": (500 * self.rows["hippocampus"]).round(),
        }
        return self._save("TADPOLE_D1_D2.csv", self._adni() | own, na_rep=" ")

    def ucsf(self):
        """Each scan is ten days before its visit."""
        rows = self.rows
        columns = {
            "RID": rows["subject"],
            "VISCODE": "v" + rows["visit"].astype(str),
            "VISCODE2": rows["code"].replace("bl", "scmri"),
            "EXAMDATE": rows["date"] - pd.Timedelta(days=10),
            "IMAGEUID": 7000 + rows.index,
            "RUNDATE": "2019-11-25",
            "OVERALLQC": "Pass",
            "ST29SV": (500 * rows["hippocampus"]).round().fillna(-4),
            "ST37SV": (500 * rows["ventricles"]).round().fillna(-1),
        }
        return self._save("UCSFFSX51.csv", columns)

    def freesurfer(self):
        """The stats tables, and the qdec table."""
        rows, base = self.rows, self._ids("p{:03}")
        fsid = base + "_" + rows["code"]
        runs, etiv = fsid + ".long." + base, 1_400_000.5 + 3000 * rows["subject"]
        volumes = 500 * rows[["hippocampus", "ventricles"]].fillna(0)
        volumes = volumes.round(1).set_axis(["Left-Hippocampus", "Left-Lateral-Ventricle"], axis=1)
        thickness = {"lh_entorhinal_thickness": rows["entorhinal"].fillna(0)}
        qdec = {"fsid": fsid, "fsid-base": base, "years": rows["time"].round(6), "age": rows["age"].round(4)}
        tables = [
            self._save("aseg.txt", {"Measure:volume": runs, **volumes, "eTIV": etiv}, sep="\t"),
            self._save("lh.aparc.txt", {"lh.aparc.thickness": runs, **thickness, "eTIV": etiv}, sep="\t"),
        ]
        return tables, self._save("long.qdec.table.dat", {**qdec, **rows[["sex", "dx"]]}, sep=" ")

    def bids(self):
        rows = self.rows.assign(participant_id=self._ids("sub-{:02}"))
        rows["session_id"] = [f"ses-M{12 * visit:03}" for visit in rows["visit"]]
        rows["acq_time"] = rows["date"].dt.strftime("%Y-%m-%dT09:30:00")
        people = rows.loc[rows["visit"] == 0, ["participant_id", "age", "sex", "education"]]
        for name, own in rows.rename(columns={"dx": "diagnosis"}).groupby("participant_id"):
            own = own[["session_id", "acq_time", "diagnosis", "MMSE", "ADAS13", "hippocampus"]]
            self._save(f"bids/{name}/{name}_sessions.tsv", own, sep="\t", na_rep="n/a")
        return self._save("bids/participants.tsv", people, sep="\t").parent

    def oasis(self):
        rows = self.rows
        group = rows["final_dx"].map({"CN": "Nondemented"}).fillna("Demented")
        columns = {
            "Subject ID": self._ids("OAS2_9{:03}"),
            "Group": group.mask(rows["final_dx"] != self._first("dx"), "Converted"),
            "Visit": rows["visit"] + 1,
            "MR Delay": rows["days"],
            "M/F": rows["sex"],
            "Age": rows["age"].astype(int),
            "EDUC": rows["education"].astype(int),
            "SES": 1 + rows["subject"] % 5,
            "MMSE": rows["MMSE"],
            "CDR": rows["dx"].map({"CN": 0, "MCI": 0.5, "AD": 1}),
            "nWBV": (rows["cortex"] / 600).round(3),
        }
        return self._save("oasis_longitudinal.csv", columns)

    def nacc(self):
        rows = self.rows
        columns = {
            "NACCID": self._ids("NACC9{:05}"),
            "NACCADC": rows["site"],
            "VISITMO": rows["date"].dt.month,
            "VISITDAY": rows["date"].dt.day,
            "VISITYR": rows["date"].dt.year,
            "NACCAVST": rows.groupby("subject")["visit"].transform("size"),
            "NACCFDYS": rows["days"],
            "SEX": rows["sex"].map({"M": 1, "F": 2}),
            "EDUC": rows["education"].astype(int),
            "NACCAGE": rows["age"].astype(int),
            "NACCUDSD": rows["dx"].map({"CN": 1, "MCI": 3, "AD": 4}),
            "NACCALZD": rows["dx"].map({"CN": 8, "MCI": 0, "AD": 1}),
            "NACCMMSE": rows["MMSE"].fillna(97).astype(int),
            "CDRSUM": rows["CDRSB"].fillna(-4),
            "TRAILA": (20 + 1.5 * rows["ADAS13"]).round().fillna(996).astype(int),
            "NACCDIED": (rows["final_dx"] == "AD").astype(int),
        }
        return self._save("investigator_nacc.csv", columns)

    def long(self):
        rows = self.rows
        columns = {
            "ID": self._ids("{:03}"),
            "Visit date": rows["date"],
            "Age": rows["age"].round(4),
            "Gender": rows["sex"],
            "Diagnosis": rows["dx"],
            **rows[["MMSE", "ADAS13", "hippocampus"]],
        }
        return self._save("long.csv", columns)

    def wide(self):
        """Times are the planned ones: whole years."""
        rows = self.rows.assign(ID=self._ids("{:03}"))
        table = rows.pivot(index="ID", columns="code", values=["dx", "MMSE", "ADAS13", "hippocampus"])
        table.columns = table.columns.map("_".join)
        once = rows.groupby("ID")[["age", "sex"]].first()
        return self._save("wide.csv", pd.concat([once, table], axis=1).reset_index())


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.fixture
def write(tmp_path):
    """Save text as a file, and return its path."""

    def write(text, name="visits.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write
