import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from skadprog.datasets import make_cohort


def test_a_seed_gives_one_cohort():
    assert_frame_equal(make_cohort(20, random_state=1).visits, make_cohort(20, random_state=1).visits)
    assert not make_cohort(20, random_state=1).visits.equals(make_cohort(20, random_state=2).visits)


def test_true_progress_grows_at_the_true_rate(cohort):
    truth = cohort.truth.reset_index()
    start = truth["progress"] - truth["rate"] * truth["time"]
    assert np.allclose(start, start.groupby(truth["subject"]).transform("first"))


def test_diagnoses_and_markers_follow_progress(cohort):
    means = cohort.visits.join(cohort.truth).groupby("dx")[["progress", "ADAS13", "ventricles"]].mean()
    assert (means.loc[["CN", "MCI", "AD"]].diff()[1:] > 0).all(axis=None)
    for name, bounds in cohort.bounds.items():
        assert cohort.visits[name].dropna().between(*bounds).all()


def test_gaps_and_visits_are_as_asked():
    visits = make_cohort(400, max_visits=20, interval=0.25, missing=0.3, random_state=0).visits
    assert visits["MMSE"].isna().mean() == pytest.approx(0.3, abs=0.03)
    assert visits.reset_index().groupby("subject")["time"].diff().mean() == pytest.approx(0.25, abs=0.01)
    with pytest.raises(ValueError, match="`missing`"):
        make_cohort(missing=1.0)


def test_a_trial_slows_each_arm_from_the_first_visit_on():
    options = {"max_visits": 3, "interval": 0.5, "jitter": 0, "dropout": 0, "random_state": 0}
    plain, trial = make_cohort(40, **options), make_cohort(40, slowing={"a": 0, "b": 0.25}, **options)
    assert trial.visits.index.get_level_values("time").tolist() == [0, 0.5, 1] * 40
    assert trial.visits["arm"].value_counts().tolist() == [60, 60]
    start = plain.truth["progress"].groupby("subject").transform("first")
    moved = (plain.truth["progress"] - start) * trial.visits["arm"].map({"a": 1, "b": 0.75})
    assert (trial.truth["progress"] - start - moved).abs().max() < 1e-12


def test_subtypes_change_the_timing_of_volumes_and_nothing_else():
    plain, mixed = make_cohort(600, random_state=0), make_cohort(600, n_subtypes=3, random_state=0)
    subtype = mixed.truth["subtype"]
    assert (subtype.groupby("subject").nunique() == 1).all()
    assert_frame_equal(mixed.visits.drop(columns=plain.volumes), plain.visits.drop(columns=plain.volumes))
    ratios = (mixed.visits[plain.volumes] / plain.visits[plain.volumes]).groupby(subtype).mean()
    assert np.allclose(ratios.loc["typical"], 1)
    assert ratios.loc["cortical", "cortex"] < 1 < ratios.loc["cortical", "hippocampus"]
    assert ratios.loc["subcortical", "amygdala"] < 1 < ratios.loc["subcortical", "ventricles"]
    with pytest.raises(ValueError, match="n_subtypes"):
        make_cohort(n_subtypes=4)
