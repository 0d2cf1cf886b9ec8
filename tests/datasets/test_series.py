"""Two series never become one, and no row borrows the cells of a row that it contradicts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skadprog.datasets import read_adnimerge, read_visits

pytestmark = pytest.mark.filterwarnings("ignore:.* rows that repeat", "ignore:Series that differ")
ON_OFF = """PATNO,EVENT_ID,PAG_NAME,PDSTATE,NP3PSTBL,NP3TOT
1,BL,NUPDRS3,,0,20
1,V04,NUPDRS3,OFF,101,38
1,V04,NUPDRS3A,ON,0,16
1,V06,NUPDR3ON,,1,18
1,V06,NUPDR3OF,,2,44
"""
EYES = "id,years,eye,drops,IOP,acuity\na,0,left,no,21,\na,0,right,yes,15,0.8\na,1,left,no,23,0.5\n"


def series(visits):
    return {name: column.dropna().tolist() for name, column in visits.select_dtypes("number").items()}


@pytest.mark.parametrize("name", ["NVCAT", "NVSPEC", "NVMETHOD", "NVLAT", "NVSTRESU", "tracer"])
@pytest.mark.parametrize("day", [1, 4])
def test_one_test_code_of_two_series(write, name, day):
    rows = f"a,SUVR,amyloid,1.1,1\na,SUVR,tau,2.4,{day}\na,SUVR,Amyloid,1.2,180\na,UPSIT,smell,30,180\n"
    path = write(f"USUBJID,NVTESTCD,{name},NVSTRESN,NVDY\n{rows}")
    with pytest.warns(UserWarning, match=f"differ in '{name}'"):
        visits = read_visits(path, "USUBJID", "NVDY")
    assert series(visits) == {"SUVR (amyloid)": [1.1, 1.2], "SUVR (tau)": [2.4], "UPSIT": [30]}


def test_a_test_that_was_not_done_makes_no_series(write):
    path = write("USUBJID,LBTESTCD,LBSTRESN,LBSTRESU,LBDY\na,NFL,12,ng/L,1\na,NFL,,,90\n")
    assert_array_equal(read_visits(path, "USUBJID", "LBDY")["NFL"], [12, np.nan])


def test_the_flag_of_one_series_does_not_remove_another(write):
    path = write("USUBJID,PARAMCD,ATPT,AVAL,ADY,ANL01FL\na,BP,lying,130,1,Y\na,BP,standing,110,1,\n")
    assert series(read_visits(path, "USUBJID", "ADY")) == {"BP (lying)": [130], "BP (standing)": [110]}


def test_what_else_tells_two_results_apart_is_named_and_can_split_them(write):
    path = write("USUBJID,LBTESTCD,LBNAM,LBSTRESN,LBDY\na,NFL,here,12,1\na,NFL,there,19,1\na,TAU,here,80,1\n")
    with pytest.raises(ValueError, match=r"apart by 'LBNAM'.*`split`"):
        read_visits(path, "USUBJID", "LBDY")
    split = read_visits(path, "USUBJID", "LBDY", split="lbnam")
    assert series(split) == {"NFL (here)": [12], "NFL (there)": [19], "TAU": [80]}
    assert series(read_visits(path, "USUBJID", "LBDY", repeated="last")) == {"NFL": [19], "TAU": [80]}


def test_two_results_in_words_must_agree_too(write):
    path = write("USUBJID,NVTESTCD,NVSTRESC,NVDY\na,READ,Positive,1\na,READ,Negative,1\n")
    with pytest.raises(ValueError, match="differ in 'READ'"):
        read_visits(path, "USUBJID", "NVDY")


@pytest.mark.parametrize("repeated", [None, "first", "mean"])
def test_ppmi_exams_on_and_off_medication(write, repeated):
    visits = read_visits(write(ON_OFF), "PATNO", "EVENT_ID", repeated=repeated)
    assert series(visits) == {
        "NP3PSTBL": [0],
        "NP3PSTBL (OFF)": [2],
        "NP3PSTBL (ON)": [0, 1],
        "NP3TOT": [20],
        "NP3TOT (OFF)": [38, 44],
        "NP3TOT (ON)": [16, 18],
    }


def test_ppmi_counts_the_untreated_as_off(write):
    text = "PATNO,INFODT,PDTRTMNT,PDSTATE,NP3TOT\n1,03/2021,0,,20\n1,03/2022,1,OFF,38\n"
    assert read_visits(write(text), "PATNO", "INFODT")["NP3TOT"].tolist() == [20, 38]
    both = read_visits(write(text + "1,03/2023,1,ON,16\n"), "PATNO", "INFODT")
    assert series(both.filter(like="NP3")) == {"NP3TOT (OFF)": [20, 38], "NP3TOT (ON)": [16]}


def test_ppmi_biospecimens_by_clinical_event_and_fluid(write):
    rows = "1,BL,CSF,tau,180,125\n1,V04,CSF,tau,190,125\n1,V06,Plasma,tau,3,159\n"
    path = write("PATNO,CLINICAL_EVENT,TYPE,TESTNAME,TESTVALUE,PROJECTID\n" + rows)
    visits = read_visits(path, "PATNO", "CLINICAL_EVENT", test="TESTNAME", value="TESTVALUE")
    assert visits.index.get_level_values("time").tolist() == [0, 1, 2]
    assert series(visits) == {"tau (CSF)": [180, 190], "tau (Plasma)": [3]}


def test_adni_has_suvrs_by_tracer_but_one_scale_of_centiloids(write):
    path = write("RID,VISCODE2,TRACER,SUMMARY_SUVR,CENTILOIDS\n1,bl,FBP,1.1,20\n1,m24,FBB,1.3,45\n")
    expected = {"SUMMARY_SUVR (FBB)": [1.3], "SUMMARY_SUVR (FBP)": [1.1], "CENTILOIDS": [20, 45]}
    assert series(read_adnimerge(path)) == expected


def test_any_label_that_tells_rows_apart_is_named_and_can_split_them(write):
    with pytest.raises(ValueError, match=r"apart by 'eye', 'drops'.*`split`"):
        read_visits(write(EYES), "id", "years")
    visits = read_visits(write(EYES), "id", "years", split="eye")
    expected = {"IOP (left)": [21, 23], "IOP (right)": [15], "acuity (left)": [0.5], "acuity (right)": [0.8]}
    assert series(visits) == expected
    assert visits[["drops (left)", "drops (right)"]].iloc[0].tolist() == ["no", "yes"]
    with pytest.raises(ValueError, match="`split` names 'ear'"):
        read_visits(write(EYES), "id", "years", split="ear")


@pytest.mark.parametrize(("repeated", "row"), [("first", [1, np.nan, 7, np.nan]), ("last", [2, 5, 7, 9])])
def test_of_rows_that_disagree_one_holds_as_a_whole(write, repeated, row):
    path = write("subject,time,x,y,other_form,z\na,0,1,,,\na,0,,,7,\na,0,2,5,,9\n")
    with pytest.warns(UserWarning, match=f"1 of the rows disagree with the {repeated}"):
        assert_array_equal(read_visits(path, repeated=repeated), [row])


def test_two_ppmi_events_at_one_time_are_named(write):
    path = write("PATNO,EVENT_ID,INFODT,NP3TOT\n1,SC,03/2021,18\n1,BL,03/2021,20\n")
    with pytest.raises(ValueError, match="apart by 'EVENT_ID code'"):
        read_visits(path, "PATNO", "EVENT_ID")
