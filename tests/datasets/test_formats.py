"""Each study's reader, against the cohort that its file was written from and against the format's traps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog.datasets import (
    read_adnimerge,
    read_bids,
    read_freesurfer,
    read_nacc,
    read_oasis,
    read_ucsf_freesurfer,
    select_markers,
)

ADNI = ["CDRSB", "ADAS13", "MMSE", "FAQ", "Ventricles", "Hippocampus", "ICV"]
LAB = ["MMSE", "ADAS13", "hippocampus"]


@pytest.mark.parametrize(
    ("name", "markers", "age_within"),
    [
        ("adnimerge", [*ADNI, "ABETA"], 1e-4),
        ("tadpole", [*ADNI, "ST29SV_UCSFFSX_11_02_15_UCSFFSX51_08_01_16"], 1e-4),
        ("bids", LAB, 1e-4),
        ("oasis", ["MMSE", "nWBV", "CDR"], 1),
        ("nacc", ["NACCMMSE", "CDRSUM", "TRAILA"], 1),
        ("long", LAB, 1e-4),
    ],
)
def test_a_file_gives_back_its_cohort_and_only_markers(study, name, markers, age_within):
    visits, rows = study.read(name), study.rows
    assert visits.index.names == ["subject", "time"]
    assert_array_equal(pd.factorize(visits.index.get_level_values(0))[0] + 1, rows["subject"])
    assert_allclose(visits.index.get_level_values(1), rows["time"], atol=1e-6)
    assert_allclose(visits["age"], rows["age"], atol=age_within)
    assert_array_equal(visits[["sex", "dx"]], rows[["sex", "dx"]])
    assert_array_equal(visits["NACCMMSE" if name == "nacc" else "MMSE"], rows["MMSE"])
    if name != "oasis":
        assert_array_equal(visits["date"].dt.normalize(), rows["date"])
    assert list(select_markers(visits)) == markers


def test_the_cohort_has_converters(study):
    dx = study.rows.groupby("subject")["dx"]
    assert ((dx.first() == "MCI") & (dx.last() == "AD")).sum() >= 5


def test_a_wide_file_gives_back_its_cohort(study):
    visits, rows = study.read("wide"), study.rows
    assert_array_equal(visits.index.get_level_values(1), rows["visit"])
    assert_allclose(visits["age"], rows["entry_age"] + rows["visit"])
    assert_array_equal(visits[LAB], rows[LAB])


def test_adnimerge_from_r_with_old_diagnoses(write):
    text = (
        '"","RID","Years.bl","AGE","DX","DX.bl","TAU","TAU.bl","RAVLT.forgetting"\n'
        '"1",2,0,70,NA,"SMC","<80","<80",-4\n'
        '"2",2,1,70,"NL to MCI","SMC",">1300","<80",-1\n'
        '"3",2,2,70,NA,"SMC",NA,"<80",3\n'
        '"4",2,3,70,"Dementia to MCI","SMC","250.5","<80",3\n'
    )
    visits = read_adnimerge(write(text))
    assert list(visits) == ["age", "dx", "TAU", "RAVLT_forgetting"]
    assert visits["dx"].astype(object).fillna("?").tolist() == ["CN", "MCI", "?", "MCI"]
    assert_array_equal(visits["TAU"], [80, 1300, np.nan, 250.5])
    assert_array_equal(visits["RAVLT_forgetting"], [-4, -1, 3, 3])


def test_tadpole_d3_has_its_time_in_the_visit_code(write):
    visits = read_adnimerge(write("RID,VISCODE,AGE,ST10CV_UCSFFSX_11_02_15\n5,m30,70,-4\n"))
    assert visits.index.tolist() == [(5, 2.5)]
    assert_array_equal(visits.drop(columns="VISCODE"), [[72.5, np.nan]])


def test_two_visit_codes_on_one_day_are_one_visit(write):
    with pytest.warns(UserWarning, match="merged"):
        visits = read_adnimerge(write("RID,VISCODE,Years_bl,MMSE,FAQ\n1,bl,0,29,\n1,m0,0,,2\n"))
    assert visits.to_numpy().tolist() == [["bl", 29, 2]]


def test_every_dxchange_code(write):
    text = "RID,Years_bl,DXCHANGE\n" + "".join(f"{code},0,{code}\n" for code in range(1, 10))
    assert " ".join(read_adnimerge(write(text))["dx"]) == "CN MCI AD MCI AD AD CN MCI CN"


def test_ucsf_gives_back_its_cohort(study):
    scans = study.read("ucsf")
    assert list(scans) == ["date", "ST29SV", "ST37SV"]
    assert_allclose(scans.index.get_level_values(1), study.rows["time"])
    assert_array_equal(scans["ST37SV"], (500 * study.rows["ventricles"]).round())


def test_ucsf_keeps_the_latest_run_that_did_not_fail(write):
    path = write(
        "RID,VISCODE,EXAMDATE,RUNDATE,OVERALLQC,ST10CV\n"
        "1,sc,2006-01-01,2009-05-01,Pass,2\n1,sc,2006-01-01,2008-05-01,Pass,1\n"
        "1,sc,2006-01-01,2010-05-01,Fail,3\n1,m12,2007-01-01,2010-05-01,,4\n"
    )
    with pytest.warns(UserWarning, match="1 repeated"), pytest.warns(UserWarning, match="1 scans.*fail"):
        assert read_ucsf_freesurfer(path)["ST10CV"].tolist() == [2, 4]
    with pytest.warns(UserWarning, match="left out"):
        assert read_ucsf_freesurfer(path, qc=["Pass"])["ST10CV"].tolist() == [2]


def test_freesurfer_gives_back_its_cohort(study):
    scans, rows = study.read("freesurfer"), study.rows
    assert list(scans.filter(like="eTIV")) == ["eTIV"]
    assert_allclose(scans.index.get_level_values(1), rows["time"], atol=1e-6)
    assert_array_equal(scans["lh_entorhinal_thickness"], rows["entorhinal"])
    assert_array_equal(scans["dx"], rows["dx"])


@pytest.mark.parametrize("gap", ["\t", ",", " ", ";"])
def test_freesurfer_zero_is_absent_unless_it_can_be_real(write, gap):
    text = "Measure:volume Left-Amygdala WM-hypointensities\nann 0.0 0.0\nbob 1500.5 12.5\n"
    assert_array_equal(read_freesurfer(write(text.replace(" ", gap))), [[np.nan, 0], [1500.5, 12.5]])


def test_freesurfer_with_hundreds_of_structures(write):
    stats = write(f"Measure:volume {' '.join(f's{k}' for k in range(200))}\na1{' 1.5' * 200}\n")
    assert read_freesurfer(stats, write("fsid fsid-base years\na1 a 0\n", "qdec")).shape == (1, 201)


def test_freesurfer_keeps_two_measures_of_one_structure(write):
    tables = [write("Measure:volume CSF\nann 900\n", "a"), write("Measure:mean CSF\nann 40\n", "b")]
    assert read_freesurfer(tables).iloc[0].to_dict() == {"CSF": 900, "CSF (Measure:mean)": 40}


def test_freesurfer_announces_scans_on_one_side_only(write):
    stats = write("Measure:volume CSF\na1.long.a 900\nb1.long.b 800\n")
    qdec = write("# by hand\nfsid  fsid-base months\na1 a 0\n# moved\na2   a 6\n", "qdec")
    with pytest.warns(UserWarning, match="not list.*b1"), pytest.warns(UserWarning, match="no stats.*a2"):
        scans = read_freesurfer(stats, qdec, time="months")
    assert scans.index.tolist() == [("a", 0), ("a", 0.5)]
    with pytest.raises(ValueError, match="Pass `qdec`"):
        read_freesurfer(stats)


def test_bids_with_labels_for_times_and_a_phenotype_table(write):
    root = write("participant_id\tage\tdiagnosis\nsub-01\t89+\tAD\nsub-02\tn/a\tCN\n", "participants.tsv")
    write("session_id\tMMSE\nses-M00\t28\nses-M012\tn/a\n", "sub-01/sub-01_sessions.tsv")
    write("Session_ID\tmmse\nses-M12\t30\n", "sub-02/sub-02_sessions.tsv")
    write("participant_id\tsession_id\tFAQ\nsub-01\tses-M012\t7\n", "phenotype/faq.tsv")
    visits = read_bids(root.parent, missing={"FAQ": [99]})
    assert visits.index.tolist() == [("sub-01", 0), ("sub-01", 1), ("sub-02", 1)]
    assert_array_equal(
        visits[["age", "MMSE", "FAQ"]].T, [[89, 90, np.nan], [28, np.nan, 30], [np.nan, 7, np.nan]]
    )
    assert "dx" not in visits
    assert visits["subject_dx"].tolist() == ["AD", "AD", "CN"]


def test_bids_obeys_the_unit_of_age(write):
    write('{"age": {"Units": "months"}}', "participants.json")
    assert read_bids(write("participant_id\tage\nsub-01\t846\n", "participants.tsv"))["age"].item() == 70.5


def test_bids_sessions_need_a_time(write):
    path = write("participant_id\nsub-01\nsub-02\n", "participants.tsv")
    write("participant_id\tsession_id\nsub-01\tses-1\nsub-01\tses-2\n", "sessions.tsv")
    with pytest.warns(UserWarning, match="no session.*sub-02"), pytest.raises(ValueError, match="acq_time"):
        read_bids(path)
    write("participant_id\tsession_id\tage\nsub-01\tses-1\t70\nsub-01\tses-2\t72\n", "sessions.tsv")
    with pytest.warns(UserWarning, match="no session"):
        assert read_bids(path).index.tolist() == [("sub-01", 0), ("sub-01", 2)]


def test_nacc_codes_go_by_column(write):
    path = write(
        "NACCID,VISITYR,VISITMO,VISITDAY,NACCAGE,EDUC,NACCUDSD,NACCALZD,NACCMMSE,WAIS,TRAILA,BPSYS,NACCYOD\n"
        "A,2012,1,1,88,99,2,0,88,88,95,888,2020\nA,2016,1,1,92,12,4,0,-4,96,995,120,2020\n"
    )
    visits = read_nacc(path, extra={"BPSYS": [888]})
    assert visits.index.tolist() == [("A", 0), ("A", 4)]
    assert visits.pop("dx").tolist() == ["impaired, not MCI", "other dementia"]
    assert list(visits) == ["date", "age", "education", "NACCMMSE", "TRAILA", "WAIS", "BPSYS"]
    assert_array_equal(visits.iloc[:, 1:].fillna(-1), [[88, 12, -1, 95, 88, -1], [92, 12, -1, -1, -1, 120]])


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_adnimerge, "RID,MMSE\n1,30\n", "Years_bl"),
        (read_adnimerge, "RID,Years_bl\nabc,0\n", "'abc' in row 2.*whole number"),
        (read_ucsf_freesurfer, "RID,EXAMDATE,OVERALLQC\n1,2010-01-01,Fail\n", "No scan is left"),
        (read_oasis, "Subject ID,MR Delay,CDR\na,0,5\n", "CDR is 0, 0.5"),
        (read_oasis, "RID,Years_bl\n1,0\n", "no header.*'Subject ID'.*has 'RID'"),
        (read_oasis, "OASISID,days_to_visit,MMSE\na,0,30\n", "'CDRTOT'.*read_visits"),
        (read_nacc, "NACCID,NACCMMSE\na,30\n", "NACCFDYS"),
        (read_nacc, "NACCID,NACCFDYS,NACCUDSD\na,0,4\n", "NACCALZD"),
        (read_freesurfer, "Measure:volume CSF\na 1\na 2\n", "second run"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(write, read, text, message):
    with pytest.raises(ValueError, match=message):
        read(write(text))
