"""Whatever a file holds, a reader gives a valid visit table or an error of its own."""

import traceback
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skadprog import datasets

# A reader, and two good rows under its header.
FILES = {
    "adnimerge": (
        datasets.read_adnimerge,
        "RID,Years_bl,VISCODE,EXAMDATE,AGE,DX,DXCHANGE,SITE,TAU "
        "1,0,bl,2010-01-13,70,CN,1,2,90 1,2,m24,,70,,4,2,<80",
    ),
    "ucsf": (
        datasets.read_ucsf_freesurfer,
        "RID,VISCODE,EXAMDATE,RUNDATE,OVERALLQC,ST10CV 1,sc,2010-01-13,,Pass,9 1,m12,2011-01-13,,Pass,-4",
    ),
    "oasis": (datasets.read_oasis, "Subject.ID,MR.Delay,CDR,Age,M/F,MMSE a,0,0,70,F,30 a,400,1,71,F,20"),
    "nacc": (
        datasets.read_nacc,
        "NACCID,VISITYR,VISITMO,VISITDAY,SEX,NACCUDSD,NACCALZD,VEG a,2010,1,2,1,1,8,9 a,2012,1,2,1,4,1,95",
    ),
    "freesurfer": (datasets.read_freesurfer, "Measure:volume,CSF,eTIV a,1.5,9 b,0,8"),
    "bids": (
        lambda path: datasets.read_bids(path.parent),
        "participant_id,session_id,acq_time,age,x a,ses-M0,2010-01-13,70,1 a,ses-M12,2011-01-13,71,2",
    ),
    "long": (datasets.read_visits, "subject,time,age,dx,x a,2010-01-13,70,CN,1 a,2012-01-13,70,AD,2"),
    "dxsum": (
        datasets.read_adnimerge,
        "RID,VISCODE2,EXAMDATE,DIAGNOSIS,PTGENDER,PTDOBMM,PTDOBYY 1,bl,2010-01-13,1,2,3,1940 1,m24,,3,,,",
    ),
    "cdisc": (
        partial(datasets.read_visits, subject="USUBJID", time="ADY"),
        "USUBJID,ADY,ADT,AGE,PARAMCD,AVAL,DTYPE,ANL01FL a,1,2010-01-13,70,x,1,,Y a,9,2010-01-21,70,y,2,,",
    ),
    "ppmi": (
        partial(datasets.read_visits, subject="PATNO", time="EVENT_ID"),
        "PATNO,EVENT_ID,INFODT,NP3GAIT 1,BL,02/2011,1 1,U01,05/2011,101",
    ),
    "sdtm": (
        partial(datasets.read_visits, subject="USUBJID", time="VISIT", repeated="last"),
        "USUBJID,VISIT,LBDY,LBDTC,LBTESTCD,LBSPEC,LBSTRESC,LBSTRESN a,Baseline,1,2010-01-13,x,CSF,1,1 "
        "a,Unscheduled,9,2010-01-21,x,blood,<2,",
    ),
    "states": (
        partial(datasets.read_visits, subject="PATNO", time="EVENT_ID", repeated="first"),
        "PATNO,EVENT_ID,INFODT,PDSTATE,NP3GAIT 1,V04,02/2011,ON,1 1,V04,02/2011,OFF,2",
    ),
    "redcap": (
        partial(datasets.read_visits, subject="id", time="date", end="died", repeated="mean"),
        "id,redcap_event_name,date,died,x a,v1_arm_1,2010-01-13,2015-01-01,1 a,v1_arm_1,,,2",
    ),
    "wide": (datasets.read_visits, "subject,age,dx_bl,x_bl,dx_m12,x_m12 a,70,CN,1,AD,2 b,71,CN,3,,"),
}
CELLS = st.sampled_from(
    [
        *["", " ", "NA", "a", "A", "0", "1", "01", "-4", "1e-9", "1e9", "1e400", "-inf", "9" * 30, "True"],
        *["1,5", "1,234", ">5", "<", "89+", "-", ".", "e", "m12", "Total", "#REF!", '"', "x\ny", "٣", "½"],
        *["03/04/2011", "31/02/2011", "2010-01-13", "0001-01-01", "2011-01-01T10:00+05:30", "May"],
    ]
)


def read_quietly(read, table, **arguments):
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        Path(folder, "participants.tsv").write_text("participant_id\nsub-a\n")
        table.to_csv(Path(folder, "sessions.tsv"), index=False, **arguments)
        return read(Path(folder, "sessions.tsv"))


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_any_cells_give_a_valid_table_or_our_own_error(name, data):
    read, text = FILES[name]
    header, *rows = [line.split(",") for line in text.split()]
    table = pd.DataFrame(data.draw(st.lists(st.sampled_from(rows), min_size=1, max_size=3)), columns=header)
    for _ in range(data.draw(st.integers(0, 4))):
        table.loc[data.draw(st.sampled_from(range(len(table)))), data.draw(st.sampled_from(header))] = (
            data.draw(CELLS)
        )
    table = table.drop(columns=data.draw(st.lists(st.sampled_from(header), max_size=2)))
    try:
        visits = read_quietly(read, table, sep=data.draw(st.sampled_from(",;\t")))
    except ValueError as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if Path(datasets.__file__).parent not in Path(origin.filename).parents or "raise " not in origin.line:
            raise
    else:
        assert 0 < len(visits) <= 2 * len(table)
        assert visits.index.is_unique
        assert visits.index.get_level_values("subject").notna().all()
        assert np.isfinite(visits.index.get_level_values("time")).all()


@given(
    values=st.dictionaries(
        st.tuples(st.sampled_from(["007", "12", "NA", "Zoë", "a b", "1e3"]), st.integers(-3, 3)),
        st.floats(1e-9, 1e9) | st.floats(-1e9, -1e-9) | st.just(np.nan),
        min_size=1,
    ),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
)
def test_numbers_of_any_size_come_back(values, marks):
    table = pd.DataFrame(
        [(*keys, x, 0.5) for keys, x in values.items()], columns=["subject", "time", "x", "y"]
    )
    visits = read_quietly(datasets.read_visits, table, sep=marks[0], decimal=marks[1])
    assert visits.index.tolist() == sorted(values)
    assert_allclose(visits["x"], [values[keys] for keys in sorted(values)], rtol=1e-9)


POINTS = st.sets(st.tuples(st.sampled_from("ab"), st.integers(0, 12)), max_size=8).map(
    lambda points: sorted(points | {("a", 6)})
)


@given(left=POINTS, right=POINTS, reach=st.integers(0, 4))
@pytest.mark.filterwarnings("ignore:.*matched no visit")
def test_the_join_equals_a_search_of_all_pairs(left, right, reach):
    offers = {visit: [] for visit in left}
    for subject, time in right:
        gap, visit = min(((abs(time - v[1]), v) for v in left if v[0] == subject), default=(np.inf, None))
        if gap <= reach:
            offers[visit].append((gap, time))
    visits, source = (pd.DataFrame(points, columns=["subject", "time"]) for points in (left, right))
    joined, unmatched = datasets.join_visits(visits, source.assign(y=source["time"]), tolerance=reach)
    assert_array_equal(joined["y"], [min(offers[visit], default=(0, np.nan))[1] for visit in left])
    assert len(unmatched) == len(left) + len(right) - 2 * joined["y"].count()
