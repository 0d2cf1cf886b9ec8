import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.runner import _chunks
from skadprog._numerics.workers import Workers

TIME = np.array([0, 2, 0, 0, 1, 3, 7.0])
RECORDS = Records(np.zeros((7, 20)), np.zeros((7, 0)), TIME, np.array([2, 1, 4]))


def test_the_latest_visit_is_the_last_one_by_that_time():
    found = RECORDS.latest(np.array([0, 0, 1, 2, 2, 2]), np.array([1.9, 2, -1, 0, 3.5, 99]))
    assert_array_equal(found, [0, 1, -1, 3, 5, 6])


def test_subjects_with_more_visits_come_first():
    assert [chunk.tolist() for chunk in RECORDS.chunks(2)] == [[2, 0], [1]]
    batches = [[rows.tolist() for rows in batch] for batch in RECORDS.batches(2)]
    assert batches == [[[3, 0], [4, 1], [5], [6]], [[2]]]


def test_a_chunk_holds_the_subjects_that_fit_in_memory():
    records = Records(np.zeros((120, 80)), None, None, np.full(30, 4))
    assert [len(chunk) for chunk in _chunks(records, Workers(memory=10 * 4 * 40_000))] == [10, 10, 10]


@pytest.mark.parametrize("each", [1, 3])
def test_pairs_skip_a_share_of_the_later_visits_that_is_the_square_of_a_uniform_draw(each):
    counts = np.arange(20, 90)
    records = Records(None, None, np.zeros(counts.sum()), counts)
    origin, target = records.pairs(each)
    later = np.concatenate([np.arange(count)[::-1] for count in counts])
    assert_array_equal(np.bincount(origin, minlength=len(later)), np.minimum(later, each))
    assert_array_equal(records.subject[origin], records.subject[target])
    skipped, spare = (target - origin - 1), later[origin] - each
    assert skipped.min() == 0
    first = (np.diff(origin, prepend=-1) > 0) & (spare >= 0)
    assert np.mean(skipped[first] == 0) == pytest.approx(np.mean((spare[first] + 1) ** -0.5), abs=0.01)
    assert np.mean((skipped[first] + 0.5) / (spare[first] + 1)) == pytest.approx(1 / 3, abs=0.02)


def test_thinning_keeps_the_first_visit_of_each_span_and_fills_its_gaps_from_those_passed_over():
    values = np.array([[1, 10], [2, 20], [3, np.nan], [4, np.nan], [5, np.nan], [np.nan, np.nan]])
    records = Records(
        values, values[:, :0], np.array([0, 0.2, 0.9, 1.1, 2.5, 0]), np.array([5, 1]), spacing=1.0
    )
    thinned = records.thinned()
    assert_array_equal(thinned.time, [0, 1.1, 2.5, 0])
    assert_array_equal(thinned.values, [[1, 10], [4, 20], [5, np.nan], [np.nan, np.nan]])


def test_only_a_covariate_that_moves_one_way_in_most_subjects_has_a_pace():
    x = np.column_stack([70 + 12 * TIME, -TIME / 2, [0, 1, 0, 0, 2, 0, 1], [0, 0, 0, 0, 0, 1, 1], np.ones(7)])
    assert_allclose(Records(None, x, TIME, RECORDS.counts).covariate_pace(), [12, -0.5, 0, 0, 0])


def test_queries_look_ahead_from_their_origin_and_are_found_by_it():
    queries = Queries.between(RECORDS, np.array([4, 0, 4, 5]), np.array([6, 1, 5, 6]))
    chosen, part = queries.within(np.array([3, 4, 5]))
    assert_array_equal([chosen, part.origin, part.ahead], [[0, 2, 3], [1, 1, 2], [6, 2, 4]])


@pytest.mark.parametrize(("onset", "midway"), [(2.0, True), (2.02, True), (2.1, False), (3.0, False)])
def test_a_study_that_dates_onsets_midway_is_recognised(onset, midway):
    records = Records(None, None, np.tile(TIME[3:], 6), np.full(6, 4))
    assert Onsets(np.full(6, onset), None, None, np.full(6, 7.0), *[None] * 4).dated_midway(records) is midway


def test_a_subjects_pairs_do_not_depend_on_who_comes_before():
    origin, target = Records(None, None, np.zeros(40), np.full(2, 20)).pairs()
    assert_array_equal(*np.split(target - origin, 2))


def test_accumulating_starts_anew_with_each_subject():
    records = Records(np.empty((5, 0)), np.empty((5, 0)), np.array([0.0, 1, 0, 1, 2]), np.array([2, 3]))
    assert records.accumulate(np.fmax, np.array([4, 1, 2, np.nan, 3])).tolist() == [4, 4, 2, 2, 3]
