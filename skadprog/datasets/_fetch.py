"""Download a public cohort, and give it in the form that the estimators take."""

import os
import textwrap
import warnings
from http.client import HTTPException
from pathlib import Path

import pandas as pd
from sklearn.datasets import fetch_file, get_data_home
from sklearn.utils import Bunch

from skadprog._arguments import check_choice
from skadprog._extras import require
from skadprog.datasets._studies import STUDIES, Study

REPOSITORIES = "https://raw.githubusercontent.com/cran"


def fetch_cohort(name: str, data_home: str | os.PathLike | None = None) -> Bunch:
    """A real cohort with repeated visits, from the public repository of an R package (extra: files).

    The file is downloaded once, from a fixed commit, and checked against its SHA-256. The data are not part
    of skadprog: ``DESCR`` gives their licence, and the study to credit.

    Parameters
    ----------
    name : {"paquid", "liver", "transplant", "kidney"}
        Dementia in old people; death from a liver disease, with which a transplant competes; death after a
        heart transplant; or the failure of a transplanted kidney.
    data_home : str or path, default=None
        The folder that keeps the file. By default, ``skadprog`` in scikit-learn's data folder. Without a
        network, the error names the file to place there.

    Returns
    -------
    cohort : Bunch
        ``visits`` is a visit table, with time in years, of the ``markers`` and ``covariates`` alone.
        ``outcome`` has the `event` and `duration` of each visit. ``bounds`` has the range of each bounded
        score, and ``DESCR`` describes the study.

    Examples
    --------
    >>> cohort = fetch_cohort("liver")  # doctest: +SKIP
    >>> cohort.visits.shape  # doctest: +SKIP
    (1945, 9)
    """
    check_choice(name, "name", list(STUDIES))
    study = STUDIES[name]
    rdata = require("rdata", "files")
    folder = Path(get_data_home(), "skadprog") if data_home is None else Path(data_home)
    path = _download(study, folder)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unknown encoding")  # the text is ASCII
        objects = rdata.read_rda(path)
    return as_cohort(study, study.table(objects))


def as_cohort(study: Study, raw: pd.DataFrame) -> Bunch:
    """From the table as its package has it."""
    table = study.tidy(raw).astype({"subject": int, "time": float})
    table["duration"] = table["end"] - table["time"]
    table = table.set_index(["subject", "time"]).sort_index()
    visits = table[study.markers + study.covariates].rename(columns=str)
    numbers = visits.select_dtypes(exclude="category").columns
    return Bunch(
        visits=visits.astype(dict.fromkeys(numbers, float)),
        outcome=table[["event", "duration"]].rename(columns=str).astype(float),
        markers=list(study.markers),
        covariates=list(study.covariates),
        bounds=dict(study.bounds),
        DESCR=_description(study),
    )


def _address(study: Study) -> str:
    return f"{REPOSITORIES}/{study.package}/{study.commit}/data/{study.file}"


def _download(study: Study, folder: Path) -> Path:
    folder = folder.expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Retries would only keep someone who is offline waiting.
        return fetch_file(_address(study), folder, study.file, study.sha256, n_retries=0)
    except (OSError, HTTPException) as error:
        raise OSError(
            f"Could not get {study.file} ({error}). Try again, or download {_address(study)} elsewhere and "
            f"place it at {folder / study.file}."
        ) from error


def _description(study: Study) -> str:
    paragraphs = [
        f"{study.about} Time is in years, and age is that at the visit.",
        f"Please cite: {study.credit}",
        f"From the R package {study.package} {study.version}, whose licence is {study.licence}.",
    ]
    return "\n\n".join([*map(textwrap.fill, paragraphs), _address(study)])
