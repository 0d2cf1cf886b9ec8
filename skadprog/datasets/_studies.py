"""Four public studies: where each is kept, whom to credit, and how its table becomes visits."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skadprog.datasets._readers.times import DAYS_PER_YEAR

DEAD = 4  # the last state of the heart transplants


@dataclass(frozen=True)
class Study:
    """The data of an R package, at a commit of its repository."""

    package: str
    version: str
    commit: str
    file: str
    sha256: str
    licence: str
    table: Callable[[dict], pd.DataFrame]  # from the objects in the file
    tidy: Callable[[pd.DataFrame], pd.DataFrame]  # adds `subject`, `time`, `event` and `end`; in years
    markers: list[str]
    covariates: list[str]
    about: str
    credit: str
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)


def _paquid(raw: pd.DataFrame) -> pd.DataFrame:
    entry = raw["age_init"]
    return raw.assign(subject=raw["ID"], time=raw["age"] - entry, event=raw["dem"], end=raw["agedem"] - entry)


def _liver(raw: pd.DataFrame) -> pd.DataFrame:
    time = raw["day"] / DAYS_PER_YEAR
    event = raw["status"].map({0: 0, 1: 2, 2: 1})  # the package has 1 for a transplant, and 2 for death
    return raw.assign(
        subject=raw["id"], time=time, event=event, end=raw["futime"] / DAYS_PER_YEAR, age=raw["age"] + time
    )


def _transplant(raw: pd.DataFrame) -> pd.DataFrame:
    """A row in the last state is no visit: it dates a death."""
    people = raw.groupby("PTNUM")
    died = people["state"].transform("max") == DEAD
    end = people["years"].transform("max")
    raw = raw.assign(subject=raw["PTNUM"], time=raw["years"], event=died, end=end)
    visits = raw[raw["state"] < DEAD]
    codes = visits["state"].astype(int) - 1
    stage = pd.Categorical.from_codes(codes, ["none", "mild", "severe"], ordered=True)
    ischaemic = np.where(visits["pdiag"].isna(), np.nan, visits["pdiag"] == "IHD")
    return visits.assign(stage=stage, ihd=ischaemic)


def _tests_by_day(objects: dict) -> pd.DataFrame:
    """The package has a table for each kind of test, and one of people. Its years stand for whole days."""
    tables = objects["renal"]
    tests = []
    for name, marker in {"gfr": "gfr", "haem": "haematocrit", "prot": "proteinuria"}.items():
        table = tables[name].astype({"id": int})
        day = (table["years"] * DAYS_PER_YEAR).round()
        tests.append(table.assign(day=day).set_index(["id", "day"])[marker])
    people = tables["surv"].astype({"id": int})
    people["fuyears"] = (people["fuyears"] * DAYS_PER_YEAR).round() / DAYS_PER_YEAR
    return pd.concat(tests, axis=1).reset_index().merge(people, on="id")


def _kidney(raw: pd.DataFrame) -> pd.DataFrame:
    time = raw["day"] / DAYS_PER_YEAR
    raw = raw.assign(age=raw["age"] + time, male=raw["gender"] == "male")
    return raw.assign(subject=raw["id"], time=time, event=raw["failure"], end=raw["fuyears"])


STUDIES = {
    "paquid": Study(
        package="lcmm",
        version="2.2.1",
        commit="128b91446b20383ff5e65fe47f1a07bce3715242",
        file="paquid.rda",
        sha256="7f9e11d1831507c0de8b340138f4afed9211acefe8da61f7bec2dc0d643fef33",
        licence="GPL (>= 2)",
        table=lambda objects: objects["paquid"],
        tidy=_paquid,
        markers=["MMSE", "BVRT", "IST", "HIER", "CESD"],
        covariates=["age", "CEP", "male"],
        bounds={"MMSE": (0, 30), "BVRT": (0, 15), "IST": (0, 40), "HIER": (0, 3), "CESD": (0, 60)},
        about=(
            "PAQUID: 500 old people in south-western France, followed for up to 20 years from entry. Event 1 "
            "is dementia; deaths are not given. MMSE, BVRT and IST are cognitive tests, HIER is dependence "
            "in daily life, and CESD is depression. CEP is 1 for those who finished primary school."
        ),
        credit=(
            "Letenneur, Commenges, Dartigues and Barberger-Gateau (1994). International Journal of "
            "Epidemiology 23(6), 1256-61."
        ),
    ),
    "liver": Study(
        package="survival",
        version="3.8-6",
        commit="e4f35ec7d7d7da14bf678a48c4304bb57d7047bb",
        file="pbc.rda",
        sha256="86ed4d908bccc801a01053b4e619a23e92d1b1bf8000a8429c7ced7632de44e2",
        licence="LGPL (>= 2)",
        table=lambda objects: objects["pbcseq"],
        tidy=_liver,
        markers=["bili", "albumin", "protime", "ast", "platelet", "alk.phos", "edema", "ascites"],
        covariates=["age"],
        about=(
            "The Mayo Clinic's trial in primary biliary cirrhosis: 312 patients, followed from entry. Event "
            "1 is death, and event 2 a liver transplant. The markers are bilirubin, albumin, prothrombin "
            "time, aspartate aminotransferase, platelets, alkaline phosphatase, oedema and ascites."
        ),
        credit=(
            "Murtaugh, Dickson, Van Dam, Malinchoc, Grambsch, Langworthy and Gips (1994). Hepatology 20(1), "
            "126-34."
        ),
    ),
    "transplant": Study(
        package="msm",
        version="1.8.2",
        commit="90a8cfa0516fe1039420ddd66517bd119f09926a",
        file="msmdata.rda",
        sha256="ab0f594bd8f9c12482ed9a45e4dda9440a63474e738e7abaae224eba4a3eb21c",
        licence="GPL (>= 2)",
        table=lambda objects: objects["cav"],
        tidy=_transplant,
        markers=["stage"],
        covariates=["age", "dage", "sex", "ihd"],
        about=(
            "Papworth Hospital: 622 people, examined about yearly from a heart transplant on. Event 1 is "
            "death; the others are followed to their last examination. The stage grades the disease of the "
            "heart's arteries. dage is the donor's age, sex is 1 for women, and ihd is 1 if the transplant "
            "was for ischaemic heart disease."
        ),
        credit="Sharples, Jackson, Parameshwar, Wallwork and Large (2003). Transplantation 76(4), 679-82.",
    ),
    "kidney": Study(
        package="joineRML",
        version="0.4.7",
        commit="04a2e44cd4c8e207bac3fd66c05533b3446b5a24",
        file="renal.rda",
        sha256="8dc817c5e9c99a1f28eee7d4a54c676d2cd69801968047dcdda29feb3a1180dd",
        licence="GPL-3",
        table=_tests_by_day,
        tidy=_kidney,
        markers=["gfr", "haematocrit", "proteinuria"],
        covariates=["age", "male"],
        about=(
            "The University Hospital of Leuven: health records of 407 people from a kidney transplant on, "
            "with a row for each day with a test. Event 1 is the graft's failure. gfr is the glomerular "
            "filtration rate."
        ),
        credit="Rizopoulos and Ghosh (2011). Statistics in Medicine 30(12), 1366-80.",
    ),
}
