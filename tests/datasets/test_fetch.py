"""`fetch_cohort`, from a local server that has invented rows in each package's layout."""

import hashlib
import re
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skadprog import model_selection
from skadprog.datasets import _fetch, fetch_cohort
from skadprog.datasets._studies import STUDIES

rdata = pytest.importorskip("rdata")
NAN = np.nan


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    """Every address leads to the local server. `publish(name, objects)` puts a study's file there."""
    root = tmp_path / "server"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(_fetch, "REPOSITORIES", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "default"))

    def publish(name, objects):
        study = STUDIES[name]
        path = root / study.package / study.commit / "data" / study.file
        path.parent.mkdir(parents=True)
        rdata.write_rda(path, objects)
        monkeypatch.setitem(
            STUDIES, name, replace(study, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
        )
        return path

    yield publish
    server.shutdown()
    server.server_close()


def liver(**columns):
    people = {"id": [2, 1, 1, 3], "day": [0, 1461, 0, 0], "futime": [1461, 2922, 2922, 4383]}
    table = pd.DataFrame(columns or people | {"status": [1, 2, 2, 0], "age": [40.0, 50, 50, 60]})
    return {"pbcseq": table.assign(**{name: 1.0 for name in STUDIES["liver"].markers if name not in table})}


def rows(cohort, *columns):
    """Subject, time, the `columns`, event and duration."""
    return cohort.visits[list(columns)].join(cohort.outcome).reset_index()


def test_in_the_liver_cohort_death_is_the_event_and_age_moves_on(publish):
    publish("liver", liver())
    cohort = fetch_cohort("liver")
    expected = [[1, 0, 50, 1, 8], [1, 4, 54, 1, 4], [2, 0, 40, 2, 4], [3, 0, 60, 0, 12]]
    assert_allclose(rows(cohort, "age"), expected)
    assert cohort.visits.columns.tolist() == cohort.markers + cohort.covariates
    assert all(word in cohort.DESCR for word in ("Murtaugh", "LGPL", "survival"))


def test_paquid_counts_time_from_entry_and_keeps_gaps_and_visits_after_onset(publish):
    table = pd.DataFrame({"ID": 1, "age": [71.0, 76], "age_init": 70.0, "agedem": 75.0, "dem": 1})
    table = table.assign(MMSE=pd.array([28, None], "Int32"), BVRT=9, IST=20, HIER=1, CESD=3, CEP=1, male=0)
    publish("paquid", {"paquid": table})
    cohort = fetch_cohort("paquid")
    assert_allclose(rows(cohort, "MMSE"), [[1, 1, 28, 1, 4], [1, 6, NAN, 1, -1]])
    assert cohort.bounds["MMSE"] == (0, 30)


def test_a_death_after_a_heart_transplant_is_an_outcome_and_no_visit(publish):
    table = pd.DataFrame({"PTNUM": [7, 7, 7, 8, 8], "years": [0, 1, 2.5, 0, 3], "state": [1, 3, 4, 1, 2]})
    table = table.assign(
        age=50 + table["years"], dage=30, sex=0, pdiag=pd.Series(["IHD"] * 3 + [None] * 2, dtype=object)
    )
    publish("transplant", {"cav": table})
    cohort = fetch_cohort("transplant")
    expected = [[7, 0, 1, 1, 2.5], [7, 1, 1, 1, 1.5], [8, 0, NAN, 0, 3], [8, 3, NAN, 0, 0]]
    assert_allclose(rows(cohort, "ihd"), expected)
    assert cohort.visits["stage"].tolist() == ["none", "severe", "none", "mild"]
    assert cohort.visits["stage"].cat.ordered


def test_the_kidney_tests_of_one_day_make_one_visit(publish):
    def table(**columns):
        return pd.DataFrame(columns).assign(id="5").astype({"id": "category"})

    tables = {
        "gfr": table(years=[0, 4.0], gfr=[60.0, 40]),
        "haem": table(years=[4.0001], haematocrit=[35.0]),
        "prot": table(years=[8.0], proteinuria=[1.0]),
        "surv": table(fuyears=[8.0001], failure=1, age=30, gender=pd.Categorical(["male"])),
    }
    publish("kidney", {"renal": tables})
    found = rows(fetch_cohort("kidney"), "gfr", "haematocrit", "proteinuria", "age", "male")
    expected = [[0, 60, NAN, NAN, 30, 1, 1, 8], [4, 40, 35, NAN, 34, 1, 1, 4], [8, NAN, NAN, 1, 38, 1, 1, 0]]
    assert_allclose(found.drop(columns="subject"), expected)


def test_a_file_is_downloaded_once(publish, tmp_path):
    served = publish("liver", liver())
    first = fetch_cohort("liver", tmp_path / "new" / "folder")
    served.unlink()
    assert fetch_cohort("liver", str(tmp_path / "new" / "folder")).visits.equals(first.visits)


def test_the_error_of_a_failed_download_names_the_file_to_place(publish, tmp_path):
    aside = publish("liver", liver()).rename(tmp_path / "aside")
    with pytest.raises(OSError, match=r"download http://127.*/data/pbc.rda elsewhere") as error:
        fetch_cohort("liver")
    place = Path(re.search(r"place it at (.*)\.$", str(error.value))[1])
    assert place == tmp_path / "default" / "skadprog" / "pbc.rda"
    aside.rename(place)
    assert len(fetch_cohort("liver").visits) == 4


def test_a_file_with_other_content_is_refused_and_not_kept(publish, tmp_path):
    publish("liver", liver()).write_bytes(b"something else")
    with pytest.raises(OSError, match="SHA256"):
        fetch_cohort("liver", tmp_path / "home")
    assert not list((tmp_path / "home").iterdir())


def test_an_unknown_name_is_an_error_that_lists_the_cohorts():
    with pytest.raises(ValueError, match="'paquid', 'liver', 'transplant', 'kidney'"):
        fetch_cohort("adni")


def test_the_ten_lines_of_the_manual_run(publish, monkeypatch):
    pytest.importorskip("sksurv")
    monkeypatch.setattr(model_selection, "out_of_fold", partial(model_selection.out_of_fold, cv=2))  # quicker
    rng = np.random.default_rng(0)
    frailty = rng.normal(size=70)
    people = pd.DataFrame({"id": range(70), "age": rng.uniform(40, 60, 70), "frailty": frailty})
    people["futime"] = np.ceil(rng.exponential(1500 * np.exp(-frailty))).clip(max=3000)
    people["status"] = 2 * (people["futime"] < 3000)
    table = people.merge(pd.DataFrame({"day": [0, 400, 800]}), how="cross").query("day < futime")
    bili = np.exp(table["frailty"] + table["day"] / 1000 + rng.normal(0, 0.2, len(table)))
    publish("liver", liver(**table.assign(bili=bili).to_dict("list")))

    page = (Path(__file__).parents[2] / "docs/reporting.md").read_text(encoding="utf-8")
    code = re.search(r"```\{code-block\} python\n(.*?)```", page, re.DOTALL)[1]
    assert len([line for line in code.splitlines() if line]) <= 10
    names = {}
    exec(code, names)
    assert names["report"].index.unique("model").tolist() == ["Cox", "stager"]
    assert (names["report"]["auc_lower"] > 0.5).all()
