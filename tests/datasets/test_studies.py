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
    assert list(visits.select_dtypes("number")) == ["age", "education", "CDRSUM", "CDR"]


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


def test_adni_leaves_out_only_what_its_dictionary_names(write):
    kept = ["pT217_F", "pT217_AB42_F", "DXA_FAT", "STATUS_SCORE", "KIT_LIGAND", "NFL_bl", "D1", "MMSE"]
    dropped = ["PTHAND", "DXMPTR1", "BATCH_UPENNBIOMK9_04_19_17", "MMSE.bl", "Month_bl"]
    path = write(f"RID,VISCODE2,{','.join(kept + dropped)}\n1,bl{',0.25' * len(kept + dropped)}\n")
    assert select_markers(read_adnimerge(path)).to_dict("list") == {name: [0.25] for name in kept}


def test_the_other_readers_keep_or_name_a_column_that_they_do_not_know(write):
    scans = write("RID,VISCODE,EXAMDATE,OVERALLQC,IMAGEUID,ST29SV,WMH\n1,bl,2010-01-13,Pass,7,3500,4.5\n")
    assert list(select_markers(read_ucsf_freesurfer(scans))) == ["ST29SV", "WMH"]
    ratings = write("OASISID,days_to_visit,CDRTOT,memory,dx1_code\na,0,0.5,1,3\n")
    assert list(select_markers(read_oasis(ratings))) == ["CDR", "memory"]
    with pytest.warns(UserWarning, match="1 columns.*'BPSYS'.*`extra`"):
        read_nacc(write("NACCID,NACCFDYS,NACCMMSE,BPSYS,NACCDIED\na,0,29,120,0\n"))


@pytest.mark.parametrize("others", ["", "3,bl,17.5,62\n", "".join(f"{k},bl,9,{k}\n" for k in range(3, 30))])
@pytest.mark.filterwarnings("ignore:.*has no such code")
def test_adni_codes_do_not_depend_on_the_other_rows(write, others):
    rows = "1,bl,-4,-4\n1,m12,-5,-1\n2,bl,-1,-5\n2,m12,19,-9\n"
    visits = read_adnimerge(write("RID,VISCODE2,NfL_Q,CENTILOIDS\n" + rows + others))
    assert_array_equal(visits[["NfL_Q", "CENTILOIDS"]][:4].T, [[np.nan] * 3 + [19], [-4, -1, -5, -9]])


def test_adni_names_an_unknown_column_whose_codes_may_be_values(write):
    path = write("RID,VISCODE2,own,MMSE\n1,bl,-4,-99\n2,bl,-2,999\n3,bl,-999,28\n")
    with pytest.warns(UserWarning, match="'own', ADNI's codes -4|-999 in 'own'|'MMSE' holds 999") as caught:
        visits = read_adnimerge(path)
    assert len(caught) == 3
    assert_array_equal(visits[["own", "MMSE"]].T, [[np.nan, -2, np.nan], [np.nan, 999, 28]])
    assert read_adnimerge(path, missing={"own": [], "MMSE": [999]})["own"].tolist() == [-4, -2, -999]


@pytest.mark.parametrize(
    ("answers", "dx"),
    [
        ("2,-4,-4,-4", "MCI"),
        ("3,-4,1,-4", "other dementia"),
        ("Dementia,,Yes,", "other dementia"),
        ("3,-4,-4,3", "other dementia"),
        ("3,1,1,-4", "AD"),
        ("3,-4,-4,-4", "AD"),
    ],
)
def test_adni_1_has_its_own_marks_of_another_dementia(write, answers, dx):
    path = write(f"RID,VISCODE2,DIAGNOSIS,DXAD,DXOTHDEM,DXPCOG\n1,bl,{answers}\n")
    assert read_adnimerge(path)["dx"].item() == dx


def test_adni_pet_is_dated_by_its_scan(write):
    path = write(
        "RID,VISCODE,VISCODE2,SCANDATE,SUMMARY_SUVR\n1,bl,bl,2018-05-02,0.9\n1,4_init,,2022-05-02,1\n"
    )
    visits = read_adnimerge(path)
    assert times(visits).tolist() == [0, 4]
    assert visits["date"].dt.year.tolist() == [2018, 2022]


def test_oasis_3_tells_other_dementias_from_mci(write):
    labels = ["DLBD, primary", "Vascular Demt- primary", "Non AD dem- Other primary", "AD Dementia"]
    labels += ["uncertain, possible NON AD dem", "Incipient Non-AD dem"]
    rows = "".join(f'a{k},0,0.5,"{label}"\n' for k, label in enumerate(labels))
    dx = read_oasis(write("OASISID,days_to_visit,CDRTOT,dx1\n" + rows))["dx"]
    assert dx.tolist() == ["other dementia"] * 3 + ["AD", "MCI", "MCI"]


def test_ppmi_late_and_remote_visits(write):
    path = write("PATNO,EVENT_ID,MCATOT\n1,BL,28\n1,R01,27\n1,R04,26\n1,R13,25\n1,V21,21\n")
    assert times(read_visits(path, "PATNO", "EVENT_ID")).tolist() == [0, 0.5, 1.5, 6.5, 14]


@pytest.mark.parametrize("event", ["R04", "U01", "V08"])
def test_ppmi_visits_keep_the_order_of_their_dates(write, event):
    rows = f"1,BL,03/2021,28\n1,V04,03/2022,27\n1,{event},04/2023,25\n1,V06,08/2023,24\n"
    visits = read_visits(write("PATNO,EVENT_ID,INFODT,MCATOT\n" + rows), "PATNO", "EVENT_ID")
    assert visits["MCATOT"].tolist() == [28, 27, 25, 24]


@pytest.mark.parametrize(
    ("name", "days"),
    [("ADY", [-9, 1, 29, 64]), ("ADT", ["2014-01-01", "2014-01-10", "2014-02-07", "2014-03-14"])],
)
def test_adam_places_a_visit_whose_name_gives_no_time(write, name, days):
    labels = ["Screening 1", "Baseline", "Unscheduled", "Week 8"]
    rows = "".join(f"a,MEM,{20 - k},{label},{k},{days[k]}\n" for k, label in enumerate(labels))
    visits = read_visits(write(f"USUBJID,PARAMCD,AVAL,AVISIT,AVISITN,{name}\n{rows}"), "USUBJID", "AVISIT")
    assert_allclose(times(visits) * 365.25, [-9, 0, 28, 56])
    assert select_markers(visits).to_dict("list") == {"MEM": [20, 19, 18, 17]}


def test_adam_counts_the_results_that_it_cannot_place(write):
    path = write("USUBJID,PARAMCD,AVAL,AVISIT\na,MEM,21,Screening\na,GAIT,2,Screening\na,MEM,20,Baseline\n")
    with pytest.warns(UserWarning, match="2 rows with no time.*row 2, 3"):
        assert read_visits(path, "USUBJID", "AVISIT")["MEM"].tolist() == [20]


def test_adam_has_no_codes_among_its_markers_but_keeps_a_further_measurement(write):
    header = "USUBJID,SUBJID,TRTP,TRTPN,AVISITN,VISITNUM,ADY,PARAMCD,PARAMN,AVAL,WEIGHT\n"
    path = write(header + "a,7,Drug,54,0,3,1,MEM,1,20,70\nb,8,Drug,54,0,3,1,MEM,1,25,82\n")
    assert list(select_markers(read_visits(path, "USUBJID", "ADY"))) == ["WEIGHT", "MEM"]


def test_sdtm_results_that_are_only_text(write):
    rows = "a,READ,Positive,,1\na,NFL,12,12,1\nb,NFL,<5,,1\nc,NFL,clotted,,1\n"
    path = write("USUBJID,LBTESTCD,LBSTRESC,LBSTRESN,LBDY\n" + rows)
    with pytest.warns(UserWarning, match="limit"), pytest.warns(UserWarning, match="'clotted'.*'NFL'"):
        visits = read_visits(path, "USUBJID", "LBDY")
    assert visits["READ"].iloc[0] == "Positive"
    assert_array_equal(visits["NFL"], [12, 5, np.nan])


def test_redcap_labels_that_several_forms_share(write):
    header = "Record ID,Event Name,Total,Complete?,Total,Complete?\n"
    path = write(header + "1,Baseline,27,Complete,1.1,Complete\n1,Month 6,25,Complete,1.0,Incomplete\n")
    with pytest.warns(UserWarning, match=r"numbered: 'Total \(2\)'\.$"):
        visits = read_visits(path, "Record ID", "Event Name")
    assert select_markers(visits).to_dict("list") == {"Total": [27, 25], "Total (2)": [1.1, 1.0]}
    with pytest.raises(ValueError, match="several columns named 'Total'"):
        read_visits(path, "Record ID", "Total")
