"""How one patient's answers respond to their values, and what the model says of why."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from skadprog import TimeWarpRegressor

SCORES = ["MMSE", "ADAS13", "CDRSB", "FAQ"]
WORST, WORSE = np.array([0, 85, 18, 30]), np.array([-1, 1, 1, 1])
RANGES = np.array([30, 85, 18, 30])
ENDS = {"MMSE": (30, 0), "ADAS13": (0, 85), "CDRSB": (0, 18), "FAQ": (0, 30)}
ENDS |= {"hippocampus": (15, 0.5), "ventricles": (1, 400)}
many_examples = settings(max_examples=4 * settings().max_examples)


def collapses(model, progress, gap, falls, scanned):
    """A typical first visit, and a second in which all scores have gone this far towards their worst."""
    entry = model.curves(progress, 0.5).droplevel("quantile", axis=1).iloc[0]
    index = pd.MultiIndex.from_product([range(len(falls)), [0, gap]], names=["subject", "time"])
    X = pd.DataFrame(np.nan, index, model.feature_names_in_).assign(age=72 + index.get_level_values("time"))
    measured = entry.index if scanned else SCORES
    X.loc[index[::2], measured] = entry[measured].to_numpy()
    X.loc[index[1::2], SCORES] = entry[SCORES].to_numpy() + np.outer(falls, WORST - entry[SCORES])
    return X


@many_examples
@given(
    progress=st.floats(-10, -1),
    gap=st.floats(0.25, 3),
    falls=st.lists(st.floats(0, 1), min_size=2, max_size=6).map(sorted),
    scanned=st.booleans(),
)
@example(progress=-5, gap=1, falls=[0, 0.1, 0.3, 0.6, 0.9, 1], scanned=False)
def test_a_larger_fall_of_all_scores_is_never_better_news(joint, progress, gap, falls, scanned):
    X = collapses(joint, progress, gap, falls, scanned)
    assert (np.diff(joint.transform(X)["progress"][1::2]) > -0.01).all()
    assert (np.diff(joint.risk(X, 2)[1::2]) > -0.002).all()
    assert (np.diff((joint.forecast_mean(X, 2)[SCORES] * WORSE / RANGES).mean(axis=1)) > -0.002).all()


def test_the_last_step_to_the_worst_scores_is_not_better_news_either(joint):
    nearly, worst = joint.transform(collapses(joint, -5, 3, [0.98, 1], True))["progress"][1::2]
    assert worst > nearly - 0.01


@many_examples
@given(
    visit=st.integers(0, 3),
    marker=st.sampled_from([*SCORES, "hippocampus", "ventricles"]),
    shares=st.lists(st.floats(0, 1), min_size=2, max_size=5).map(sorted),
    horizon=st.floats(0.1, 8),
)
@example(visit=2, marker="hippocampus", shares=[0, 0.2, 0.4, 0.6, 0.8, 1], horizon=2)
def test_a_worse_value_never_lowers_the_risk(joint, new, visit, marker, shares, horizon):
    """From the best that the marker can be to the worst, and for volumes far beyond any real value."""
    best, worst = ENDS[marker]
    X = new.X[new.visit <= visit][:300]
    rows = (X.groupby("subject").cumcount() == visit).to_numpy()
    tables = (X.assign(**{marker: X[marker].mask(rows, best + share * (worst - best))}) for share in shares)
    risks = np.array([joint.risk(table, horizon)[rows] for table in tables])
    assert (np.maximum.accumulate(risks) - risks).max() < 0.02


@given(
    visit=st.integers(0, 3),
    marker=st.sampled_from(["hippocampus", "ventricles"]),
    sds=st.floats(10, 1e4),
    sign=st.sampled_from([-1, 1]),
)
def test_a_wild_value_counts_the_same_however_far_out_it_lies(joint, new, visit, marker, sds, sign):
    X = new.X[:1500]
    rows = (new.visit[:1500] == visit) & X.notna().all(axis=1)
    near, far = (
        joint.transform(
            X.assign(**{marker: X[marker].mask(rows, X[marker] + sign * error * X[marker].std())})
        )
        for error in (10, sds)
    )
    assert_allclose(far[rows], near[rows], atol=1e-3)


def test_a_lasting_fall_of_one_marker_is_believed(joint):
    X = collapses(joint, -9, 1, [0], True).iloc[[0] * 6]
    X = X.set_axis(pd.MultiIndex.from_product([[0], np.arange(6.0)], names=["subject", "time"]))
    X.iloc[3:, 1:] = np.nan
    risk = joint.risk(X.assign(age=72 + np.arange(6), ADAS13=[10, 10, 10, 55, 55, 55]), 2).to_numpy()
    assert risk[2] < 0.05
    assert risk[5] > 0.5


def test_misfit_finds_a_visit_of_someone_else_and_passes_an_empty_one(joint, new):
    X = new.X[new.visit < 3]
    third, swapped, empty = (new.visit[new.visit < 3] == 2).to_numpy(), X.copy(), X.copy()
    swapped.iloc[third, 1:] = np.roll(X.iloc[third, 1:], 1, axis=0)
    empty.iloc[third, 1:] = np.nan
    own, other = joint.misfit(X)[third], joint.misfit(swapped)[third]
    assert roc_auc_score(np.repeat([1, 0], len(own)), np.append(own, other)) > 0.97
    assert (joint.misfit(empty)[third] == 1).all()


def test_the_markers_parts_add_up_to_the_differences_between_people(joint, new):
    X = new.X[:200]
    parts, blank = joint.explain(X), X[["age"]].reindex(columns=X.columns)
    moved = (joint.transform(X) - joint.transform(blank))["progress"]
    assert parts.sum(axis=1).corr(moved) > 0.99
    assert parts.sum(axis=1).std() == pytest.approx(moved.std(), rel=0.1)
    assert (joint.explain(X.assign(FAQ=np.nan))["FAQ"] == 0).all()


def test_noise_gets_no_part_and_a_duplicate_shares_its_markers(train, new):
    def parts(**more):
        X, X_new = (study.X[["hippocampus", "ADAS13"]].assign(**more) for study in (train, new))
        return TimeWarpRegressor().fit(X, train.y, converted=train.converted).explain(X_new[:300])

    rng = np.random.default_rng(0)
    noises = {f"noise {k}": lambda X: rng.normal(size=len(X)) for k in range(3)}
    plain, more = parts(), parts(**noises, copy=lambda X: X["ADAS13"])
    size = plain["ADAS13"].abs().mean()
    assert more[list(noises)].abs().mean(axis=None) < 0.05 * size
    assert (more["copy"] - more["ADAS13"]).abs().mean() < 0.05 * size
    assert (more["copy"] + more["ADAS13"] - plain["ADAS13"]).abs().mean() < 0.2 * size


def test_the_next_test_tells_more_than_a_random_one_and_as_much_as_the_best_single_one(joint, new):
    X, rng = new.X[new.visit == 0].dropna(), np.random.default_rng(0)
    markers, full = X.columns[1:], joint.transform(X)["progress"]
    hidden = rng.random((len(X), len(markers))).argsort(axis=1) >= 2

    def showing(hidden):
        return X[["age"]].join(X[markers].mask(hidden))

    shares = joint.next_test(showing(hidden))[markers].to_numpy()
    assert (shares[~hidden] == 0).all()
    assert ((shares >= 0) & (shares <= 1)).all()
    errors = np.column_stack(
        [(joint.transform(showing(hidden & (markers != name)))["progress"] - full).abs() for name in markers]
    )
    chosen = errors[np.arange(len(X)), shares.argmax(axis=1)].mean()
    assert chosen < 0.85 * errors[hidden].mean()
    assert chosen < errors.mean(axis=0).min()


def test_misfit_is_uniform_at_first_and_at_later_visits(joint, new):
    p, first = joint.misfit(new.X), np.asarray(new.visit == 0)
    for rows in first, ~first:
        assert p[rows].quantile([0.1, 0.5, 0.9]).tolist() == pytest.approx([0.1, 0.5, 0.9], abs=0.08)
