import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog._table.outcomes import read_outcome
from skadprog._table.visits import as_visits
from skadprog.cohort import label_outcome

INDEX = pd.MultiIndex.from_product([range(12), [0.0, 2.0, 4.0]], names=["subject", "time"])
TIME = INDEX.get_level_values("time").to_numpy()
EVENT, END = np.tile([0, 1, 0, 2], 3).repeat(3), np.tile([4, 3.3, 9.1, 5], 3).repeat(3)
Y = pd.DataFrame({"event": EVENT, "duration": END - TIME}, INDEX, dtype=float)
VISITS = pd.DataFrame({"status": EVENT, "futime": END, "age": 70 + TIME}, INDEX)


def read(y, X=VISITS):
    return np.column_stack(read_outcome(as_visits(X), y, "y"))


def dates(years):
    return pd.Timestamp("2001-03-01") + pd.to_timedelta(years * 365.25, "D")


def test_tables_and_structured_arrays_are_outcomes():
    assert_array_equal(read(Y.rename(columns=str.upper).iloc[:, ::-1].assign(other="a")), Y)
    assert_array_equal(read(Y.convert_dtypes()), Y)
    assert_allclose(read(Y.assign(duration=pd.to_timedelta(Y["duration"] * 365.25, "D"))), Y)
    array = np.rec.fromarrays([EVENT == 1, END - TIME], names=["died", "days"])
    assert_array_equal(read(array), Y.replace({"event": {2: 0}}))
    assert_array_equal(read(pytest.importorskip("polars").DataFrame(Y.to_dict("list"))), Y)


@pytest.mark.parametrize("y", [None, TIME, list(TIME), Y["duration"], Y[["duration"]], Y.to_numpy()])
def test_other_targets_are_not(y):
    assert read_outcome(as_visits(VISITS), y, "y") is None


def test_rows_after_onset_may_be_unknown():
    landmarks = Y.mask(Y["duration"] <= 0)
    assert_array_equal(read(landmarks), landmarks)
    assert_array_equal(read(landmarks.assign(event=EVENT)), landmarks)
    assert np.isnan(read(Y * np.nan)).all()


@pytest.mark.parametrize("decimals", [0, 1])
def test_durations_may_be_rounded(decimals):
    time = TIME / 2 + np.random.default_rng(0).uniform(0, 0.5, len(TIME))
    X = pd.DataFrame({"subject": INDEX.get_level_values(0), "time": time})
    y = pd.DataFrame({"event": EVENT, "duration": (END - time).round(decimals)})
    assert_array_equal(read(y, X), y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.assign(event=EVENT - 1), "is -1 for subject 0"),
        (Y.assign(event=EVENT / 2), "is 0.5 for subject 1"),
        (Y.assign(event="dead"), "holds text.*label_outcome"),
        (Y.assign(event=EVENT * (TIME == 4)), "subject 1 at time 4.0, but 0"),
        (Y.assign(duration=END), "not from the first"),
        (Y.assign(duration=TIME - END), "time left"),
        (Y.assign(duration=12 * (END - TIME)), "falls by 12 per unit"),
        (Y.assign(duration=END - TIME + (np.arange(36) == 7)), "subject 2 at time 2.0.*one end"),
        (Y.assign(duration=np.inf), "infinite"),
        (Y.rename(columns={"duration": "time"}), "one `event` and one `duration`"),
        (Y.iloc[::-1], "another order"),
        (Y.iloc[1:], "35 values"),
    ],
)
def test_an_impossible_outcome_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        read(y)


@pytest.mark.parametrize(
    ("visits", "arguments"),
    [
        (VISITS, {}),
        (VISITS.convert_dtypes(), {}),
        (VISITS.assign(status=VISITS["status"].where(TIME == 4), futime=np.where(TIME, np.nan, END)), {}),
        (VISITS.assign(futime=70 + END), {"on": "age"}),
        (VISITS.assign(futime=70 + END, age=np.where(TIME, np.nan, 70)), {"on": "age"}),
        (VISITS.assign(futime=dates(END), seen=dates(TIME)), {"on": "seen"}),
        (VISITS.reset_index().assign(time=dates(TIME), futime=dates(END)), {}),
        (VISITS.assign(status=np.array([0, 2, 1])[EVENT]), {"onset": 2, "competing": 1}),
        (
            VISITS.assign(status=pd.Categorical(np.tile(["well", "AD", "moved", "died"], 3).repeat(3))),
            {"onset": ["AD", "FTD"], "competing": [["killed", "died"]], "censored": ["well", "moved"]},
        ),
    ],
)
def test_every_way_to_record_follow_up_gives_the_same_outcome(visits, arguments):
    order = np.random.default_rng(0).permutation(len(visits))
    outcome = label_outcome(visits.iloc[order], **arguments)
    assert outcome.index.equals(visits.index[order])
    assert_allclose(outcome, Y.iloc[order], atol=1e-9)
    assert (outcome["duration"] == 0).sum() == 3  # exactly: a rounding error would put these at risk


def test_one_row_per_person_needs_no_keys_and_gaps_stay_unknown():
    people = pd.DataFrame({"ill": [True, False, None, True], "age": 70, "last": [75, 72, 80, None]})
    expected = [[1, 5], [0, 2], [np.nan] * 2, [np.nan] * 2]
    assert_array_equal(label_outcome(people, "ill", "last", on="age"), expected)
    assert_array_equal(label_outcome(people.assign(last=people["last"] - 70), "ill", "last"), expected)


def test_of_a_flag_and_a_time_per_event_the_first_that_happened_counts():
    rows = [
        [1, 3, 1, 5],
        [1, 6, 1, 5],
        [1, 4, 1, 4],
        [0, 5, 1, 5],
        [1, 7, 0, 6],
        [0, 9, 0, 8],
        [1, 2, None, 3],
    ]
    people = pd.DataFrame(rows, columns=["ill", "ill_at", "died", "died_at"])
    expected = [[1, 3], [2, 5], [1, 4], [2, 5], [1, 7], [0, 8], [np.nan] * 2]
    assert_array_equal(label_outcome(people, ["ill", "died"], ["ill_at", "died_at"]), expected)


def test_an_end_may_differ_between_visits_by_rounding():
    computed = (END - TIME / 0.3) + TIME / 0.3
    assert (computed != END).any()
    assert_allclose(label_outcome(VISITS.assign(futime=computed)), Y, atol=1e-12)


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({"futime": END + TIME}, {}, "'futime' is .* for subject 0.*one value per subject"),
        ({"status": "dead"}, {}, r"holds \['dead'\]"),
        ({"status": -EVENT}, {}, r"holds \[-1, -2\], as for subject 1"),
        ({}, {"onset": 2}, r"holds \[0, 1\]"),
        ({}, {"onset": 2, "censored": 0}, r"holds \[1\]"),
        ({}, {"onset": 2, "competing": 2}, "twice"),
        ({}, {"competing": 2}, "need `onset`"),
        ({"status": EVENT % 2}, {"onset": 3, "competing": 1}, r"`onset` is 3.*only \[0, 1\]"),
        ({"status": EVENT % 2}, {"onset": 1, "competing": "died"}, r"`competing` is 'died'.*only \[0, 1\]"),
        ({"died": 0}, {"event": ["status", "died"]}, "one time for each event"),
        ({"died": 0}, {"event": ["status", "died"], "end": ["futime"] * 2}, r"'status' holds \[0, 1, 2\]"),
        ({"died": 0}, {"event": ["status", "died"], "end": ["futime"] * 2, "onset": 1}, "leave out"),
        ({}, {"end": "last"}, "`end` names the column 'last'"),
        ({"futime": dates(END)}, {}, "holds dates, but 'time' holds numbers"),
        ({"futime": "2001-03-01"}, {}, "'futime' must hold numbers or dates"),
        ({"futime": 70 + END, "age": 70}, {"on": "age"}, "not at entry"),
        ({"futime": END * 365}, {}, "far beyond.*read_visits.*end='futime'"),
        ({"status": np.tile([1, 2, 4], 12)}, {"onset": 4}, "death is a state on a last row.*stages.md"),
        ({"futime": END / 12}, {}, "well before"),
    ],
)
def test_follow_up_that_cannot_be_read_is_named(columns, arguments, message):
    with pytest.raises(ValueError, match=message):
        label_outcome(VISITS.assign(**columns), **arguments)
