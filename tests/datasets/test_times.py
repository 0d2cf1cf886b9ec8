"""Times from labels, dates and numbers, and their check against ages."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skadprog.datasets import read_visits


def times(visits):
    return visits.index.get_level_values("time")


def long(when, **columns):
    return pd.DataFrame({"subject": "a", "when": when, "x": 1.0, **columns})


def wide(labels):
    return pd.DataFrame({"subject": ["a"], **{f"x_{label}": 1.0 for label in labels}})


@pytest.mark.parametrize(
    ("labels", "unit", "per_year"),
    [("W1 W2 W3", "weeks", 365.25 / 7), ("M1 M2 M3", "months", 12), ("y1 y2 y3", "years", 1)],
)
def test_a_letter_is_a_unit_only_when_the_user_says_so(labels, unit, per_year):
    for table, time in [(long(labels.split()), "when"), (wide(labels.split()), None)]:
        with pytest.raises(ValueError, match=f'count visits.*unit="{unit}"'):
            read_visits(table, time=time)
        assert_allclose(times(read_visits(table, time=time, unit=unit)) * per_year, [1, 2, 3])


@pytest.mark.parametrize(
    ("labels", "days"),
    [
        (["bl", "m06"], [0, 182.625]),
        (["M0", "M1", "M12"], [0, 30.4375, 365.25]),
        (["d0000", "d0731"], [0, 731]),
        (["Week 1", "wk2"], [7, 14]),
    ],
)
def test_labels_that_cannot_be_counting_visits(labels, days):
    assert_allclose(times(read_visits(long(labels), time="when")) * 365.25, days)
    assert_allclose(times(read_visits(wide(labels))) * 365.25, days)


def test_two_vitamins_are_not_two_days():
    assert list(read_visits(wide(["D2", "D3"]))) == ["x_D2", "x_D3"]


@pytest.mark.parametrize(
    ("when", "unit", "message"),
    [
        ([0, 24, 48], None, 'unit="months"'),
        ([0, 730, 1461], None, 'unit="days"'),
        ([0, 24, 48], "years", "disagree for 1 of 1"),
        (["W1", "W2", "W3"], "weeks", "disagree for 1 of 1"),
        ([0, 0.5, 1], None, "disagree for 1 of 1"),
    ],
)
def test_times_that_the_ages_contradict_are_refused(when, unit, message):
    with pytest.raises(ValueError, match=message):
        read_visits(long(when, age=[70, 72, 74]), time="when", unit=unit)


@pytest.mark.parametrize(
    ("when", "age"),
    [([0, 0.02], [70, 71]), ([0, 1.9], [70, 71]), ([0, 1, 9], [87, 88, 89]), (["bl", "m12"], [70.1, 71.7])],
)
def test_rounded_capped_and_late_ages_pass(when, age):
    assert read_visits(long(when, age=age), time="when")["age"].tolist() == age


def test_the_number_of_a_visit_is_not_its_time():
    ages = [age for gap in [1, 1, 2, 2, 1, 4, 5, 3] for age in (70, 70 + gap)]
    with pytest.raises(ValueError, match="disagree for 3 of 8"):
        read_visits(long([1, 2] * 8, subject=sorted("abcdefgh" * 2), age=ages), time="when")


def test_one_wrong_age_is_named():
    table = long([0, 1] * 3, subject=list("aabbcc"), age=[70, 71, 60, 16, 80, 81])
    with pytest.warns(UserWarning, match="disagree for 'b':"):
        read_visits(table, time="when")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["23/04/68", "23/04/69"], ["1968-04-23", "1969-04-23"]),
        (["23/04/99", "23/04/01"], ["1999-04-23", "2001-04-23"]),
        (["23 Apr 48", "23 Apr 62", "23 Apr 90"], ["1948-04-23", "1962-04-23", "1990-04-23"]),
        (["23.04.1955", "23.04.58"], ["1955-04-23", "1958-04-23"]),
        (["23.04.20", "23.04.45"], ["2020-04-23", "2045-04-23"]),
        (["02/2011", "3/2012"], ["2011-02-01", "2012-03-01"]),
        (["Feb-11", "Mar-12"], ["2011-02-01", "2012-03-01"]),
    ],
)
def test_short_dates(typed, meant):
    assert read_visits(long(typed), time="when")["date"].tolist() == pd.to_datetime(meant).tolist()


@pytest.mark.parametrize(
    ("when", "name", "end", "unit"),
    [
        ([0, 730.5], "futime", 1461, "days"),
        (["2012-01-01", "2013-01-01"], "futime", "2016-01-01", None),
        (["bl", "m12"], "months to death", 48, None),
    ],
)
def test_the_end_of_follow_up_comes_on_the_clock_of_the_visits(when, name, end, unit):
    assert_allclose(read_visits(long(when, **{name: end}), time="when", unit=unit, end=name)[name], 4)


def test_a_wide_file_with_an_end_and_gaps():
    table = pd.DataFrame(
        {"subject": ["a", "b"], "sex": ["F", None], "died": "2016-01-01", "x_v1": 1, "x_v2": 2}
    )
    visits = read_visits(table.assign(date_v1="2012-01-01", date_v2="2013-01-01"), time="date", end="died")
    assert_allclose(visits["died"], [4] * 4)


def test_an_end_in_no_known_unit_is_refused():
    with pytest.raises(ValueError, match=r"'futime'.*unit is unknown"):
        read_visits(long(["bl", "m12"], futime=48), time="when", end="futime")
