import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit, cross_val_score

from skadprog import SubjectKFold, SubjectShuffleSplit
from skadprog.datasets import make_cohort

COHORT = make_cohort(120, random_state=0)
X, DX = COHORT.visits[["age"]], COHORT.visits["dx"]
SUBJECT = X.index.get_level_values("subject").to_numpy()
PROGRESS = COHORT.truth["progress"].where(SUBJECT % 10 == 0)
SPLITTERS = [
    SubjectShuffleSplit(4, test_size=0.25, random_state=0),
    SubjectKFold(4),
    SubjectKFold(4, shuffle=True, random_state=0),
]
TARGETS = [None, DX, DX.mask(X["age"] > 80).astype("category"), PROGRESS, DX == "AD", X[["age", "age"]]]


class Doorman(ClassifierMixin, BaseEstimator):
    """Refuses to score anyone whom it was trained on."""

    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), set(X.index.get_level_values("subject"))
        return self

    def decision_function(self, X):
        assert self.seen_.isdisjoint(X.index.get_level_values("subject"))
        return X["age"].to_numpy() - 75

    def predict(self, X):
        return self.decision_function(X) > 0


def held_out(splitter, X, y=None, subject=SUBJECT):
    return [set(subject[test]) for _, test in splitter.split(X, y)]


@pytest.mark.parametrize("splitter", SPLITTERS)
@given(seed=st.integers(0, 2**31), y=st.sampled_from(TARGETS))
def test_subjects_stay_on_one_side_and_the_same_side_in_any_row_order(splitter, seed, y):
    order = np.random.default_rng(seed).permutation(len(X))
    for train, test in splitter.split(X, y):
        assert set(SUBJECT[train]).isdisjoint(SUBJECT[test])
        assert (len(set(SUBJECT[test])), len(train) + len(test)) == (30, len(X))
    shuffled = held_out(splitter, X.iloc[order], None if y is None else y.iloc[order], SUBJECT[order])
    assert shuffled == held_out(splitter, X, y)


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize("y", [DX, DX.map({"CN": 0.0, "MCI": 1.0, "AD": 2.0}), PROGRESS])
def test_each_course_of_labels_keeps_its_share_of_subjects(splitter, y):
    course = (
        (y.notna() if y is PROGRESS else y).groupby("subject").agg(lambda labels: str(sorted(set(labels))))
    )
    for subjects in held_out(splitter, X, y):
        assert (
            course[list(subjects)].value_counts().sub(course.value_counts() / 4, fill_value=0).abs().max() < 1
        )


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize("structured", [False, True])
def test_each_event_keeps_its_share_of_subjects(splitter, structured):
    event = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [100, 12, 8])) % (3 - structured)
    y = pd.DataFrame({"Event": event[SUBJECT], "Duration": 3 - X.index.get_level_values("time")})
    y = np.rec.fromarrays([y["Event"] > 0, y["Duration"]]) if structured else y.mask(y["Duration"] < 0)
    for subjects in held_out(splitter, X, y):
        assert np.bincount(event[list(subjects)]).tolist() == (np.bincount(event) / 4).tolist()


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_keys_in_columns_or_in_groups_give_the_same_split(splitter):
    expected = held_out(splitter, X, DX)
    assert held_out(splitter, X.reset_index(), DX) == expected
    assert (
        held_out(
            splitter, pytest.importorskip("polars").DataFrame(X.reset_index().to_dict("list")), DX.tolist()
        )
        == expected
    )
    assert [set(SUBJECT[test]) for _, test in splitter.split(X.to_numpy(), DX, SUBJECT)] == expected


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_groups_keep_whole_sites_together(splitter):
    site = COHORT.visits["site"].to_numpy()
    for train, test in splitter.split(X, DX, site):
        assert (len(set(site[train])), len(set(site[test]))) == (3, 1)


@given(st.integers(2, 120))
def test_folds_test_everyone_once_and_none_is_empty(n_splits):
    folds = held_out(SubjectKFold(n_splits), X, DX)
    assert sorted(subject for fold in folds for subject in fold) == list(range(120))
    assert {len(fold) for fold in folds} <= {120 // n_splits, 120 // n_splits + 1}


def test_every_subject_has_the_same_chance_of_each_side():
    splitter = SubjectShuffleSplit(400, test_size=30, train_size=0.5, random_state=0)
    assert isinstance(splitter, GroupShuffleSplit)
    splits = list(splitter.split(X, DX))
    for side, share in enumerate([0.5, 0.25]):
        counts = np.bincount(np.concatenate([np.unique(SUBJECT[split[side]]) for split in splits]))
        assert counts.sum() == 400 * 120 * share
        assert np.abs(counts / 400 - share).max() < 0.1


def test_a_score_in_whole_numbers_is_not_taken_for_classes():
    assert held_out(SubjectKFold(), X, X["age"].round().astype(int)) == held_out(SubjectKFold(), X)


@pytest.mark.parametrize("routing", [False, True])
def test_nested_searches_and_calibration_never_see_a_subject_twice(routing):
    y = (DX == "AD").to_numpy()
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(Doorman(), {"setting": [0, 1]}, cv=SubjectShuffleSplit(2), error_score="raise")
        calibrated = [
            CalibratedClassifierCV(Doorman(), cv=SubjectKFold(2), ensemble=flag) for flag in (True, False)
        ]
        for model in search, *calibrated:
            # scikit-learn 1.6.0 fails on `params=None` with routing on.
            assert (
                cross_val_score(model, X, y, cv=SubjectKFold(2), error_score="raise", params={}).min() > 0.3
            )
        groups = {"params": {"groups": SUBJECT}} if routing else {"groups": SUBJECT}
        assert np.isfinite(cross_val_score(search, X, y, cv=SubjectKFold(2), **groups)).all()


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize(
    ("table", "groups", "message"),
    [
        (X.to_numpy(), None, "no subjects"),
        (X.reset_index(drop=True), None, "no subjects"),
        (X.loc[[0]], None, "1 subjects"),
        (X, X["age"] > 75, r"Subject \d+ is in 2 of the `groups`"),
        (X, np.where(SUBJECT == 0, np.nan, SUBJECT), "group is missing in row 0"),
        (pd.DataFrame({"subject": ["a", None], "time": 0}), None, "subject is missing in row 1"),
        (X, SUBJECT[1:], "inconsistent numbers"),
    ],
)
def test_bad_input_is_named(splitter, table, groups, message):
    with pytest.raises(ValueError, match=message):
        next(splitter.split(table, groups=groups))
