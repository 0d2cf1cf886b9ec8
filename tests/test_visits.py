import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog._table.clock import horizons
from skadprog._table.future import read_future
from skadprog._table.visits import as_visits

DAYS = [datetime.date(2021, 1, 1), datetime.date(2020, 1, 1), datetime.date(2010, 6, 1)]
TABLE = pd.DataFrame({"subject": ["b", "b", "a"], "time": [5.0, 2.0, 7.0], "score": [1.0, 2.0, 3.0]})


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.rename(columns=str.title),
        TABLE.assign(subject=[12.1, 12.1, 12.2]),
        TABLE.set_index("subject"),
        TABLE.set_index(["subject", "time"], drop=False).drop(columns="subject"),
        TABLE.set_index(["time", "subject"]),
        TABLE.set_index(["subject", "time"]).rename_axis(["id", "month"]),
        TABLE.astype({"subject": "category", "time": "Int64", "score": "Float32"}),
    ],
)
def test_keys_are_found_wherever_they_are(table):
    visits = as_visits(table)
    assert_array_equal(visits.order, [1, 0, 2])
    assert_array_equal(visits.elapsed, [3, 0, 0])
    assert_array_equal(visits.number, [1, 0, 0])
    assert_array_equal(visits.numeric(visits.columns), [[1], [2], [3]])


@pytest.mark.parametrize(
    "time", [DAYS, pd.to_datetime(DAYS), pd.PeriodIndex(DAYS, freq="D"), pd.to_timedelta([366, 0, 0], "D")]
)
def test_dates_and_durations_become_years(time):
    assert_allclose(as_visits(TABLE.assign(time=time)).time, [366 / 365.25, 0, 0])


def test_the_future_of_a_dated_table_is_dated():
    visits = as_visits(TABLE.assign(time=pd.to_datetime(DAYS)))
    future = read_future(visits, pd.Timedelta(days=10))
    assert future.index.tolist() == [("b", pd.Timestamp("2021-01-11")), ("a", pd.Timestamp("2010-06-11"))]
    assert_allclose(future.time * 365.25, [376, 10])
    again = read_future(visits, future.index)
    assert_array_equal(again.subject, future.subject)
    assert_allclose(again.time, future.time)


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ([("c", 9.0)], "subject c, who has no visit"),
        ([("a", 6.0)], "subject a at 6.0, before their first visit"),
        ([("a", pd.Timestamp("2020"))], "both be dates"),
        ([("a", np.nan)], "missing or infinite"),
        ([("a", 8.0, 1)], "needs two"),
    ],
)
def test_a_future_that_cannot_be_forecast_is_refused(at, message):
    with pytest.raises(ValueError, match=message):
        read_future(as_visits(TABLE), pd.MultiIndex.from_tuples(at))


@pytest.mark.parametrize("spans", [-1, [], [1, np.inf], "soon"])
def test_horizons_must_be_spans_of_time(spans):
    with pytest.raises(ValueError, match="`horizon` must hold finite spans"):
        horizons(spans, "horizon")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE[:0], "no rows"),
        (TABLE.assign(time=[1, np.inf, 2]), "infinite time: subject b"),
        (TABLE.drop(columns="subject"), "no 'subject' key"),
        (TABLE.drop(columns="time").set_index("subject"), "no 'time' key"),
    ],
)
def test_unusable_keys_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        as_visits(table)


def test_values_per_row_are_checked():
    visits = as_visits(TABLE)
    assert_allclose(visits.floats_per_row(pd.array([True, None, False]), "y"), [1, np.nan, 0])
    assert_allclose(visits.floats_per_row(pd.to_timedelta([365.25, None, 0], "D"), "y"), [1, np.nan, 0])
    with pytest.raises(ValueError, match="2 values but X has 3 rows"):
        visits.floats_per_row([1, 2], "y")
    with pytest.raises(ValueError, match="no entry for subject a"):
        visits.look_up(TABLE.set_index(["subject", "time"])["score"].iloc[:2], "converted")


def test_a_number_for_an_id_that_is_text_gets_a_hint():
    visits = as_visits(TABLE.assign(subject=["3", "3", "4"]))
    with pytest.raises(ValueError, match=r"subject 3, who has no visit in X\. Did you mean '3'"):
        read_future(visits, pd.MultiIndex.from_tuples([(3, 9.0)]))


def test_a_marker_of_text_is_told_its_remedies():
    with pytest.raises(ValueError, match=r"'score' holds text.*ordered categorical.*if it is a category\.$"):
        as_visits(TABLE.assign(score="mild")).numeric(["score"])
