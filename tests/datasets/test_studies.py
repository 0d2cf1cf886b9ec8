"""What is particular to the tables of CDISC, REDCap, PPMI, ADNI, OASIS-3, NACC and FreeSurfer."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog.datasets import (
    read_adnimerge,
    read_freesurfer,
    read_nacc,
    read_oasis,
    read_ucsf_freesurfer,
    read_visits,
    select_markers,
)

ADAM = """SITEID,USUBJID,TRTP,AGE,AVISIT,ADY,ADT,PARAMCD,PARAM,AVAL,BASE,CHG,ANL01FL,DTYPE
7,a,Placebo,70,Baseline,1,2014-01-02,TOTAL,Sum,13,13,,Y,
7,a,Placebo,70,Baseline,1,2014-01-02,RECALL,Words,3,3,,Y,
7,a,Placebo,70,Week 8,57,2014-02-27,TOTAL,Sum,15.5,13,2.5,Y,
7,a,Placebo,70,Week 16,113,2014-04-24,TOTAL,Sum,15.5,13,2.5,Y,LOCF
"""


def times(visits):
    return visits.index.get_level_values("time")


@pytest.mark.parametrize("time", ["ADY", "ADT", "AVISIT"])
@pytest.mark.parametrize("text", [ADAM, "Title\n\n" + ADAM.replace(",", ";").replace(".", ",") + ";;\n"])
def test_cdisc_gives_a_column_per_test_and_nothing_carried_forward(write, text, time):
    with pytest.warns(UserWarning, match="1 rows.*LOCF"):
        visits = read_visits(write(text), "USUBJID", time)
    assert_allclose(times(visits), [0, 56 / 365.25])
    assert_allclose(visits["age"], 70 + times(visits))
    assert_array_equal(select_markers(visits), [[13, 3], [15.5, np.nan]])
    assert visits[["site", "TRTP"]].to_numpy().tolist() == [["7", "Placebo"]] * 2


def test_cdisc_takes_the_flagged_result_of_a_window(write):
    path = write(ADAM.replace("Week 16", "Week 8").replace("15.5,13,2.5,Y,LOCF", "20,13,7,,"))
    with pytest.warns(UserWarning, match="ANL01FL"):
        assert read_visits(path, "USUBJID", "AVISIT")["TOTAL"].tolist() == [13, 15.5]
    assert read_visits(path, "USUBJID", "ADY")["TOTAL"].tolist() == [13, 15.5, 20]


def test_sdtm_tests_of_one_day_are_one_visit(write):
    text = "USUBJID,LBSEQ,LBTESTCD,LBSTRESN,LBDTC\na,1,ALB,4,2014-01-02T09:00\na,2,BILI,1,2014-01-02T14:30\n"
    visits = read_visits(write(text), "USUBJID", "LBDTC")
    assert visits.drop(columns="date").to_dict("list") == {"ALB": [4], "BILI": [1]}


def test_any_table_with_a_row_per_test(write):
    path = write("id,years,what,result,unit\na,0,x,1,mg\na,0,x,2,mg\na,0,dx,MCI,\na,1,x,99,mg\na,1,y,99,ml\n")
    arguments = {"test": "what", "value": "result", "missing": {"x": [99]}}
    with pytest.warns(UserWarning, match="left out: 'unit'"), pytest.raises(ValueError, match="repeated="):
        read_visits(path, "id", "years", **arguments)
    with pytest.warns(UserWarning, match="left out|merged"):
        visits = read_visits(path, "id", "years", repeated="mean", **arguments)
    assert visits["dx"].iloc[0] == "MCI"
    assert_array_equal(visits[["x", "y"]], [[1.5, np.nan], [np.nan, 99]])


@pytest.mark.parametrize(
    ("column", "events"),
    [
        ("redcap_event_name", ["baseline_arm_1", "month_6_arm_1", "1_year_arm_2"]),
        ("Event Name", ["Baseline (Arm 1: Drug)", "Month 6 (Arm 1: Drug)", "1 year (Arm 2: Placebo)"]),
    ],
)
def test_redcap_events(write, column, events):
    text = "record_id,{},sex,mmse,tests_complete\n1,{},F,29,2\n1,{},,28,1\n2,{},M,26,0\n"
    visits = read_visits(write(text.format(column, *events)), "record_id", column)
    assert times(visits).tolist() == [0, 0.5, 1]
    assert visits[["sex", "arm"]].to_numpy().tolist() == [["F", "1"], ["F", "1"], ["M", "2"]]
    assert list(select_markers(visits)) == ["mmse"]


def test_a_repeating_redcap_form_takes_the_date_of_its_event(write):
    text = "id,redcap_event_name,redcap_repeat_instance,date,x\n1,v1_arm_1,,2012-01-01,\n1,v1_arm_1,1,,5\n"
    with pytest.warns(UserWarning, match="merged"):
        assert select_markers(read_visits(write(text), "id", "date")).to_dict("list") == {"x": [5]}


def test_ppmi_events_follow_the_schedule_or_else_the_dates(write):
    rows = ["SC,01/2011,1,9", "BL,02/2011,1,9", "U01,08/2011,101,101", "V06,03/2013,2,9", "V13,02/2017,3,9"]
    text = "REC_ID,PATNO,EVENT_ID,INFODT,NP3GAIT,NP3TOT\n" + "".join(f"5,1,{row}\n" for row in rows)
    visits = read_visits(write(text), "PATNO", "EVENT_ID")
    assert_allclose(times(visits), [-31 / 365.25, 0, 181 / 365.25, 2, 6])
    assert_array_equal(select_markers(visits).T, [[1, 1, np.nan, 2, 3], [9, 9, 101, 9, 9]])


def test_dxsum_with_ptdemog(write):
    diagnoses = write(
        "RID,VISCODE,VISCODE2,EXAMDATE,DXCURREN,DIAGNOSIS,DXDDUE,DXMDES,ID,USERDATE\n"
        "1,bl,bl,2007-02-15,1,,-4,-4,11,2007-03-01\n1,y1,,2019-02-15,,3,1,1,12,2019-03-01\n"
        "2,v11,m24,2012-07-15,,3,2,1,13,2012-08-01\n2,v21,m36,-4,,-4,,,14,2013-08-01\n"
    )
    people = write(
        "RID,PTGENDER,PTDOB,PTDOBYY,PTEDUCAT\n1,-4,,,-4\n1,2,02/1939,1939-01-01,16\n2,1,,1940,12\n", "PTDEMOG"
    )
    visits = read_adnimerge(diagnoses, demographics=people)
    assert_allclose(times(visits), [0, 12, 2, 3])
    assert_allclose(visits["age"], [68, 80, 72, np.nan])
    assert visits["dx"].fillna("?").tolist() == ["CN", "AD", "other dementia", "?"]
    assert visits[["sex", "education"]].to_numpy().tolist() == [["F", 16]] * 2 + [["M", 12]] * 2
    assert list(select_markers(visits)) == []


def test_adni_codes_are_missing_unless_the_score_can_be_negative(write):
    path = write("RID,VISCODE,MMSE,MMSCORE,ADNI_MEM,BASETP5_UCSFFSL\n1,bl,-4,-1,-1,1\n2,bl,27,28,-0.5,0\n")
    assert_array_equal(select_markers(read_adnimerge(path)), [[np.nan, np.nan, -1], [27, 28, -0.5]])


@pytest.mark.parametrize("later", [70, 72])
def test_adni_age_is_advanced_once(write, later):
    assert read_adnimerge(write(f"RID,Years_bl,AGE\n1,0,70\n1,2,{later}\n"))["age"].tolist() == [70, 72]


def test_ucsf_does_not_take_a_year_into_a_later_phase_for_month_12(write):
    path = write(
        "RID,VISCODE,VISCODE2,EXAMDATE,OVERALLQC,ST29SV\n1,m12,m12,2007-02-01,Pass,2\n1,y1,,2019-02-01,,1\n"
    )
    assert times(read_ucsf_freesurfer(path)).tolist() == [1, 13]


def test_oasis_3(write):
    rows = [
        "0,Cognitively normal",
        "0.5,uncertain dementia",
        "0.5,AD Dementia",
        "1,AD dem w/depresss",
        "2,DLBD",
    ]
    text = "".join(f"OAS39001,{1461 * k:04},{60 + 4 * k},{k},{row},1\n" for k, row in enumerate(rows))
    path = write("OASISID,days_to_visit,age at visit,CDRSUM,CDRTOT,dx1,dx1_code\n" + text)
    visits = read_oasis(
        path, demographics=write("OASISID,GENDER,EDUC,AgeatDeath\nOAS39001,2,12,80\n", "people")
    )
    assert times(visits).tolist() == [0, 4, 8, 12, 16]
    assert visits["dx"].tolist() == ["CN", "MCI", "AD", "AD", "other dementia"]
    assert visits[["age", "sex", "education"]].iloc[-1].tolist() == [76, "F", 12]
    assert list(visits.select_dtypes("number")) == ["age", "education", "CDRSUM"]


@pytest.mark.parametrize("name", ["M/F", "Sex", "gender"])
def test_oasis_2_has_sex_by_any_name(write, name):
    assert read_oasis(write(f"Subject ID,MR Delay,CDR,{name}\na,0,0,F\n"))["sex"].item() == "F"


def test_nacc_calls_dementia_ad_only_where_it_contributes(write):
    path = write("NACCID,NACCFDYS,NACCUDSD,NACCALZD,NACCALZP\na,0,8,0,7\nb,0,4,1,3\nc,0,4,1,2\n")
    assert read_nacc(path)["dx"].tolist() == ["mild behavioural impairment", "other dementia", "AD"]


@pytest.mark.parametrize(
    ("one", "other", "names"),
    [
        ("Measure:volume", "Measure:mean", ["x", "x (Measure:mean)"]),
        ("lh.Yeo_7.area", "rh.Yeo_7.area", ["x (lh.Yeo_7.area)", "x (rh.Yeo_7.area)"]),
    ],
)
def test_freesurfer_batches_in_any_order(write, one, other, names):
    rows = [(one, "a", 1), (one, "b", 2), (other, "a", 3), (other, "b", 4)]
    paths = [write(f"{measure} x\n{scan} {x}\n", str(x)) for measure, scan, x in rows]
    for order in permutations(paths):
        assert read_freesurfer(order)[names].to_numpy().tolist() == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match="'a' has different values"):
        read_freesurfer([*paths, write(f"{one} x\na 9\n")])


def test_freesurfer_transposed_with_ages_in_the_third_column(write):
    stats = write("Measure:volume p_1.long.p p_2.long.p\nLeft-Amygdala 1500 0\nCSF 900 950\n")
    scans = read_freesurfer(stats, write("fsid fsid-base age\np_1 p 70\np_2 p 71.5\n", "qdec"))
    assert_array_equal(scans[["age", "Left-Amygdala", "CSF"]], [[70, 1500, 900], [71.5, np.nan, 950]])
