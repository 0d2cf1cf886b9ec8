"""BIDS data sets as the specification allows them, and as people write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog.datasets import read_bids

SESSIONS = "sub-01/sub-01_sessions.tsv"


@pytest.fixture
def bids(write, tmp_path):
    """Read files whose cells are parted by spaces, and rows by bars."""

    def read(files):
        for name, text in files.items():
            write(text.replace("|", "\n").replace(" ", "\t") if name.endswith("tsv") else text, name)
        return read_bids(tmp_path)

    return read


def times(visits):
    return visits.index.get_level_values("time")


def test_waves_take_their_times_from_the_ages(bids):
    assert_allclose(times(bids({SESSIONS: "session_id age|ses-W1 61.2|ses-W2 65.3"})), [0, 4.1])


@pytest.mark.parametrize("sessions", [{}, {SESSIONS: "session_id x|ses-a 1|ses-b 2"}])
def test_a_session_is_dated_by_its_first_scan(bids, sessions):
    files = {
        "participants.tsv": "participant_id age|sub-01 70",
        "sub-01/ses-a/sub-01_ses-a_scans.tsv": "filename acq_time|b 1901-03-09T09:00|a 1901-03-02T09:00:00",
        "sub-01/ses-b/sub-01_ses-b_scans.tsv": "filename acq_time|a 1905-03-02T09:00:00|b n/a",
    }
    visits = bids(files | sessions)
    assert_allclose(times(visits), [0, 4])
    assert_allclose(visits["age"], [70, 74])


def test_a_participant_with_no_scan_is_kept(bids):
    files = {
        "participants.tsv": "participant_id x|sub-01 1|sub-02 2",
        "sub-01/sub-01_scans.tsv": "filename acq_time|anat/a.nii 1901-03-02T09:00:00",
    }
    visits = bids(files)
    assert list(visits) == ["date", "x"]
    assert visits.index.tolist() == [("sub-01", 0), ("sub-02", 0)]


def test_each_participant_has_their_own_best_clock(bids):
    files = {
        SESSIONS: "session_id acq_time age|ses-1 1901-01-01T00:00:00 70|ses-2 1902-11-01T00:00:00 71",
        "sub-02/sub-02_sessions.tsv": "session_id acq_time age|ses-1 n/a 66|ses-2 n/a 69",
    }
    assert_allclose(times(bids(files)), [0, 669 / 365.25, 0, 3])


def test_no_time_rests_on_a_capped_age(bids):
    with pytest.warns(UserWarning, match="no time.*sub-01_ses-3"):
        visits = bids({SESSIONS: "session_id age|ses-1 85|ses-2 87.5|ses-3 89"})
    assert_allclose(times(visits), [0, 2.5])


def test_phenotypes_by_folder_by_column_and_by_participant(bids):
    files = {
        "phenotype/ses-M00/mmse.tsv": "participant_id MMSE|sub-01 29",
        "phenotype/ses-M12/mmse.tsv": "participant_id MMSE|sub-01 26",
        "phenotype/faq.tsv": "participant_id session_id FAQ|sub-01 ses-M12 4|sub-01 n/a 9",
        "phenotype/school.tsv": "participant_id education MMSE|sub-01 12 20",
    }
    with pytest.warns(UserWarning, match="faq table with no session_id"):
        visits = bids(files)
    assert_array_equal(visits[["education", "MMSE", "FAQ"]], [[12, 29, np.nan], [12, 26, 4]])
    assert visits["subject_MMSE"].tolist() == [20, 20]


@pytest.mark.parametrize(
    ("own", "ages"), [('{"x": {}}', [70, 71]), ('{"age": {"Units": "week"}}', [16.099, 16.329])]
)
def test_the_nearest_sidecar_that_describes_age_gives_its_unit(bids, own, ages):
    files = {
        SESSIONS: "session_id Age|ses-1 840|ses-2 852",
        "sessions.json": '{"Age": {"Units": "month"}}',
        "sub-01/sub-01_sessions.json": own,
    }
    assert_allclose(bids(files)["age"], ages, atol=1e-3)


@pytest.mark.parametrize("sidecar", ["{", "[]", '{"age": {"Units": "moons"}}'])
def test_a_bad_sidecar_is_named(bids, sidecar):
    with pytest.raises(ValueError, match=r"participants\.json"):
        bids({"participants.tsv": "participant_id age|sub-01 70", "participants.json": sidecar})


def test_ranges_of_age_are_text(bids):
    with pytest.warns(UserWarning, match="age_range"):
        visits = bids({"participants.tsv": "participant_id age|sub-01 60-65"})
    assert visits.iloc[0].to_dict() == {"age_range": "60-65"}


def test_an_error_names_the_participants_own_file(bids):
    files = {SESSIONS: "session_id age|ses-1 70", "sub-02/sub-02_sessions.tsv": "session_id age||ses-1 old"}
    with pytest.warns(UserWarning, match="stays text"), pytest.raises(ValueError, match="row 3 of sub-02/"):
        bids(files)
