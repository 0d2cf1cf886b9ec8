"""Stages, thresholds, gaps and drawn events: `forecast_proba`, `time_to`, `impute` and `sample`."""

from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skadprog import DiseaseCourseMixture, TimeWarpRegressor
from skadprog.cohort import label_onset

GRADES = ["none", "mild", "severe"]
DRAWS = 4000


def graded(study):
    """`late` is only rated, a column is constant, and one is a yes/no in numbers."""
    grade = pd.cut(study.X["late"], [0, 1.4, 2.5, np.inf], labels=GRADES)
    return study.X[["early", "gene", "school"]].assign(
        grade=grade, constant=1.0, sign=1.0 * (study.X["noise"] > 0)
    )


@pytest.fixture(scope="module")
def fatal(population):
    """Onset ends the visits, and so does a competing event."""
    study, new = population(400, 0, death=0.04), population(400, 1, death=0.04)
    model = study.stager.fit(graded(study), study.y)
    return SimpleNamespace(model=model, X=graded(new), first=graded(new)[new.first], marker="grade")


@pytest.fixture(scope="module")
def clinic(train, new):
    """The diagnosis is a marker, and visits go on after onset."""
    known, X = (study.X[["age", "MMSE", "FAQ"]].assign(dx=study.dx) for study in (train, new))
    model = TimeWarpRegressor(covariates=["age"]).fit(known, label_onset(known))
    return SimpleNamespace(model=model, known=known, X=X, first=X[new.visit == 0], marker="dx")


@pytest.fixture(scope="module")
def mortal(clinic):
    """As `clinic`, but half of those with no onset die soon after their last visit."""
    X = clinic.known.loc[:149]
    onset, time = label_onset(X), X.index.to_frame()["time"]
    event = np.where(onset["progress"].notna(), 1, 2 * (X.index.get_level_values(0) % 2))
    duration = (-onset["progress"]).fillna(time.groupby(level=0).transform("max") + 0.5 - time)
    y = pd.DataFrame(
        {"event": event, "duration": duration.mask(onset["progress"].isna() & (X["dx"] == "AD"))}
    )
    return SimpleNamespace(model=clone(clinic.model).fit(X, y), first=clinic.first, marker="dx")


def aneurysms(n_subjects, seed):
    """Diameters that grow steadily, and the true time from each visit until 55 mm."""
    rng, time = np.random.default_rng(seed), np.arange(5.0)
    pace = 2 * np.exp(rng.normal(0, 0.3, (n_subjects, 1)))
    until = rng.normal(6, 5, (n_subjects, 1)) - time
    index = pd.MultiIndex.from_product([range(n_subjects), time], names=["subject", "time"])
    diameter = 55 - pace * until + rng.normal(0, 1.5, until.shape)
    return pd.DataFrame({"diameter": diameter.ravel()}, index), pd.Series(until.ravel(), index)


@pytest.fixture(scope="module")
def growth():
    return DiseaseCourseMixture().fit(aneurysms(200, 0)[0])


def shares(draws):
    """Of each value, for every subject and time."""
    return pd.get_dummies(draws).groupby(["subject", "time"]).mean()


def test_the_chances_of_stages_beat_a_logistic_model_of_the_present_stage(clinic):
    def task(X):
        later = X[X.groupby("subject").cumcount() > 0]
        entry = pd.get_dummies(X["dx"].groupby("subject").transform("first").loc[later.index]).to_numpy()
        time = later.index.get_level_values("time").to_numpy()[:, None]
        return np.hstack([entry, entry * np.sqrt(time)]), later["dx"].cat.codes

    def ranked_score(chances):
        return ((chances.cumsum(axis=1) - (truth.to_numpy()[:, None] <= [0, 1, 2])) ** 2).sum(axis=1).mean()

    features, truth = task(clinic.X)
    chances = clinic.model.forecast_proba(clinic.first, truth.index, "dx")
    assert chances.columns.tolist() == ["CN", "MCI", "AD"]
    assert chances.index.equals(truth.index)
    rival = LogisticRegression(C=100).fit(*task(clinic.known)).predict_proba(features)
    assert ranked_score(chances.to_numpy()) < ranked_score(rival)


def test_grades_that_stick_get_the_chances_of_their_markov_chain():
    """Nobody steps back, and a rating has no noise: a normal score with its drift can say neither."""
    rng, n = np.random.default_rng(0), 600
    moves = np.array([[0.8, 0.2, 0], [0, 0.85, 0.15], [0, 0, 1]])
    grades = [rng.choice(3, n, p=[0.6, 0.3, 0.1])]
    for _ in range(5):
        grades.append((rng.random((n, 1)) > moves[grades[-1]].cumsum(axis=1)).sum(axis=1))
    index = pd.MultiIndex.from_product([range(n), range(6)], names=["subject", "time"])
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(np.ravel(grades, "F"), GRADES, True)}, index)
    model = DiseaseCourseMixture().fit(X)
    chances = model.forecast_proba(X.query("time <= 2"), [1, 3], "grade").to_numpy().reshape(n, 2, 3)
    truth = np.stack([moves, np.linalg.matrix_power(moves, 3)], axis=1)[grades[2]]
    # A share among the 200 or so people at one grade has a standard error of up to 0.035.
    assert np.abs(chances - truth).mean() < 0.035
    assert chances[truth == 0].mean() < 0.035


def test_a_drawn_marker_that_strays_from_the_course_brings_the_onset_forward():
    """The hazard follows a marker that wanders, and has no course."""
    rng, n = np.random.default_rng(0), 500
    wander = rng.normal(0, 0.6, (n, 8)).cumsum(axis=1)
    dies = rng.random((n, 8)) < 0.06 * np.exp(wander.clip(-2, 2))
    end = np.where(dies.any(axis=1), dies.argmax(axis=1) + rng.random(n), 8)
    subject, time = np.nonzero(np.arange(8) < end[:, None])
    index = pd.MultiIndex.from_arrays([subject, time], names=["subject", "time"])
    X = pd.DataFrame({"wander": wander[subject, time]}, index)
    y = pd.DataFrame({"event": end[subject] < 8, "duration": end[subject] - time}, index)
    model, first = TimeWarpRegressor().fit(X, y), X.query("time == 0")[:10]

    draws = model.sample(first, [1], DRAWS, random_state=0, events=True).dropna()
    steps = draws["wander"] - draws["wander"].groupby("subject").transform("mean")
    drawn = steps[(draws["event"] == 1) & (draws["duration"] <= 2)].mean()
    true = (wander[:, 1:6] - wander[:, :5])[(end[:, None] - np.arange(5) - 1) // 2 == 0]
    assert drawn == pytest.approx(true.mean(), abs=3 * true.std() / np.sqrt(len(true)))
    chances = model.forecast_proba(first, [4], "wander", [-1, 0, 1], events=True).iloc[:, :4]
    later = model.sample(first, [4], DRAWS, random_state=0, events=True)["wander"]
    assert_allclose(shares(pd.cut(later, [-np.inf, -1, 0, 1, np.inf])), chances, atol=0.03)


def test_with_the_diagnosis_risks_are_right_for_the_healthy_and_for_those_with_mci(clinic, new):
    first, truth = clinic.first, new.truth[new.visit == 0]
    risk, ill = clinic.model.risk(first, 5), truth["progress"] + 5 * truth["rate"] >= 0
    for dx in "CN", "MCI":
        rows = first["dx"] == dx
        # Chance acts on the training cohort too, which is about as large.
        error = np.sqrt(2 * (risk * (1 - risk))[rows].mean() / rows.sum())
        assert abs(risk[rows].mean() - ill[rows].mean()) < 3 * error


def test_the_risk_of_the_healthy_starts_at_nothing_since_they_must_pass_a_stage_first():
    """Each stage lasts an exponential time, of 100 and of 3 years on average."""
    rng, n, slow, fast = np.random.default_rng(0), 1500, 1 / 100, 1 / 3
    waits = rng.exponential([[1 / slow], [1 / fast]], (2, n)) * [rng.random(n) < 0.7, np.ones(n)]
    mild, ill = waits.cumsum(axis=0)
    subject, time = np.nonzero(np.arange(7) < ill[:, None] + 2)
    index = pd.MultiIndex.from_arrays([subject, time], names=["subject", "time"])
    score = rng.normal(size=len(time)) + (time - ill[subject]).clip(-3) / 2
    X = pd.DataFrame({"mild": time >= mild[subject], "score": score}, index)
    y = pd.DataFrame({"event": ill[subject] < 6, "duration": ill[subject].clip(max=6) - time}, index)
    first, horizons = X.query("time == 0 and not mild"), np.array([0.5, 2, 5])
    model = TimeWarpRegressor().fit(X, y)
    risks = model.risk(first, horizons).mean()
    truth = 1 - (fast * np.exp(-slow * horizons) - slow * np.exp(-fast * horizons)) / (fast - slow)
    assert (np.abs(risks - truth) < 3 * np.sqrt(truth * (1 - truth) / len(first))).all()
    # In truth the first half year has a sixtieth of the risk of five years. A steady hazard gives a tenth.
    assert risks.iloc[0] < 2 * truth[0] / truth[-1] * risks.iloc[-1]
    assert (model.risk(first.assign(mild=True), horizons) > model.risk(first, horizons)).all(axis=None)


def test_stages_and_the_events_that_end_the_visits_add_up(fatal):
    model, X = fatal.model, fatal.X[:60]
    table = model.forecast_proba(X, [4], "grade", events=True)
    assert table.columns.tolist() == [*GRADES, "event 1", "event 2"]
    assert_allclose(table.sum(axis=1), 1)
    for event in 1, 2:
        assert_allclose(table[f"event {event}"], model.risk(X, 4, event).groupby("subject").last())
    living = table[GRADES].div(table[GRADES].sum(axis=1), axis=0)
    assert_allclose(living, model.forecast_proba(X, [4], "grade"))


def test_events_take_the_names_that_they_are_given(fatal):
    model, X = fatal.model, fatal.first[:3]
    named = model.forecast_proba(X, [4], "grade", events={2: "moved"})
    assert named.columns.tolist() == [*GRADES, "event 1", "moved"]
    assert_allclose(named["moved"], model.risk(X, 4, event=2))
    with pytest.raises(ValueError, match=r"`events` names \[3\].* are \[1, 2\]"):
        model.forecast_proba(X, [4], "grade", events={3: "dead"})


def test_drawn_events_have_codes_so_names_are_refused(fatal):
    with pytest.raises(TypeError, match="events must be"):
        fatal.model.sample(fatal.first[:3], [1], events={2: "moved"})


def test_a_number_with_two_levels_needs_no_edges(fatal):
    model, X = fatal.model, fatal.first[:9]
    chances = model.forecast_proba(X, [2], "sign")
    assert chances.columns.tolist() == [0, 1]
    assert_allclose(chances, model.forecast_proba(X, [2], "sign", [0.5]))
    assert_allclose(chances[1], model.forecast_mean(X, [2])["sign"])


def test_an_onset_that_does_not_end_the_visits_gets_no_column(clinic, mortal):
    for study, endings in (clinic, []), (mortal, ["event 2"]):
        table = study.model.forecast_proba(study.first[:3], [2], "dx", events=True)
        assert table.columns.tolist() == ["CN", "MCI", "AD", *endings]


@pytest.mark.parametrize(("name", "events"), [("fatal", False), ("fatal", True), ("mortal", True)])
def test_draws_match_the_chances_of_every_person(name, events, request):
    study = request.getfixturevalue(name)
    model, X = study.model, study.first[:12]
    chances = model.forecast_proba(X, [1, 5], study.marker, events=events)
    draws = model.sample(X, [1, 5], DRAWS, random_state=0, events=events)
    drawn = draws[study.marker].astype(object)
    if events:
        drawn = drawn.fillna(draws["event"].map("event {}".format))
    assert_allclose(shares(drawn).reindex(columns=chances.columns, fill_value=0), chances, atol=0.03)


def test_draws_and_bands_have_the_quantiles_of_the_forecast(model, new):
    X, q = new.X.loc[:5], np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    forecast = model.forecast(X, [4], q)
    draws = model.sample(X, [4], DRAWS, random_state=0)
    for marker, step in ("hippocampus", 0), ("FAQ", 1):
        # A score is drawn in whole points, and lies on a bound for many quantiles at once.
        drawn, ends = draws[marker].to_numpy().reshape(DRAWS, -1, 1), forecast[marker].to_numpy()
        allowed = 4 * np.sqrt(q * (1 - q) / DRAWS)
        assert ((drawn < ends - step / 2).mean(axis=0) <= q + allowed).all()
        assert ((drawn <= ends + step / 2).mean(axis=0) >= q - allowed).all()
    edges = forecast["hippocampus"].iloc[0]
    assert_allclose(model.forecast_proba(X, [4], "hippocampus", edges).iloc[0].cumsum(), [*q, 1])
    bands = model.forecast_proba(X, [4], "MMSE", [18, 24, 30])
    assert_allclose(shares(pd.cut(draws["MMSE"], bands.columns)), bands, atol=0.03)


def test_a_single_draw_has_the_distribution_of_the_forecast_too(joint, new):
    X, q = new.X[new.visit == 0], np.array([0.1, 0.5, 0.9])
    drawn = joint.sample(X, [6], random_state=0)[["ventricles"]].to_numpy()
    below = (drawn < joint.forecast(X, [6], q)["ventricles"]).mean()
    assert (np.abs(below - q) < 3 * np.sqrt(q * (1 - q) / len(X))).all()


def test_draws_have_events_as_often_as_the_risk_says_and_are_sicker_before(fatal):
    model, X = fatal.model, fatal.first[:12]
    draws = model.sample(X, [1, 4], DRAWS, random_state=0, events=True)
    soon, later = (draws.xs(time, level="time") for time in (1.0, 4.0))
    assert_array_equal(soon["event"], later["event"])
    assert_allclose(soon["duration"] - later["duration"], 3)
    assert_allclose(soon.loc[soon["event"] == 0, "duration"], model.longest_horizon_ - 1)
    for event in 1, 2:
        came = (later["event"] == event) & (later["duration"] <= 0)
        assert_allclose(came.groupby("subject").mean(), model.risk(X, 4, event), atol=4 * 0.5 / DRAWS**0.5)
    ended = (draws["event"] > 0) & (draws["duration"] <= 0)
    assert draws[model.markers_].isna().eq(ended, axis=0).all(axis=None)
    rank = soon["early"].groupby("subject").rank(pct=True)[later["duration"] <= 0]
    ranks = rank.groupby(later["event"]).agg(["mean", "sem"])
    assert ranks.loc[1, "mean"] > 0.5 + 10 * ranks.loc[1, "sem"]


def test_slowing_puts_off_the_drawn_onsets(clinic):
    model, X = clinic.model, clinic.first.query("dx == 'MCI'")[:6]
    halved, halted = (model.sample(X, [4], 1000, slowing, 0, events=True) for slowing in (0.5, 1))
    came = (halved["event"] == 1) & (halved["duration"] <= 0)
    assert_allclose(came.groupby("subject").mean(), model.risk(X, 2), atol=4 * 0.5 / 1000**0.5)
    assert halved["dx"].notna().all()
    assert (halted["event"] == 0).all()


def test_time_to_dates_a_threshold_with_no_labels(growth):
    record, truth = aneurysms(400, 1)
    X, until = (table.groupby("subject").tail(1) for table in (record, truth))
    low, median, high = growth.time_to(record, "diameter", 55).loc[X.index].to_numpy().T
    # Of 400 new subjects, and of the 200 from whom the spread was learned.
    assert abs(((low <= until) & (until <= high)).mean() - 0.9) < 3 * np.sqrt(0.09 / 400 + 0.09 / 200)
    assert np.abs(median - until).mean() < np.abs((55 - X["diameter"]) / 2 - until).mean()


def test_time_to_is_when_the_forecast_reaches_the_value(joint, new):
    X = new.X[new.y.between(-4, -2)].groupby("subject").tail(1)
    for marker, value in ("ADAS13", 28), ("MMSE", 23):  # one rises, and one falls
        wait = joint.time_to(X, marker, value, 0.5)[0.5]
        wait = wait[wait.between(0, 5)]
        at = pd.MultiIndex.from_arrays(
            [wait.index.get_level_values(0), wait + wait.index.get_level_values(1)]
        )
        assert len(at) > 20
        below = joint.forecast_proba(X, at, marker, [value]).iloc[:, 0]
        assert below.between(0.3, 0.7).all()


def test_time_to_a_grade_is_negative_for_those_in_it_and_infinite_for_the_healthy(clinic):
    X = clinic.X[:400]
    mci, ad = (clinic.model.time_to(X, "dx", grade) for grade in ("MCI", "AD"))
    assert (mci <= ad).all(axis=None)
    assert ad[0.5].lt(0).eq(X["dx"] == "AD").mean() > 0.97
    assert mci[0.5].lt(0).eq(X["dx"] != "CN").mean() > 0.97
    assert (ad.loc[X["dx"] == "CN", 0.95] == np.inf).mean() > 0.9


def test_a_curve_that_turns_is_dated_by_its_first_crossing(joint, new):
    """`ventricles` is not measured here, so its curve can be changed without changing the stage."""
    fitted, k = joint._course, joint.markers_.index("ventricles")
    dynamics = fitted.engine.course.dynamics
    coef, size = dynamics.coef.copy(), dynamics.spline.size
    coef[size - 3 : size, k] = coef[0, k]
    coef[size:, k] = 0  # nor does age take it back up
    peaking, course = copy(joint), replace(fitted.engine.course, dynamics=replace(dynamics, coef=coef))
    peaking._course = replace(fitted, engine=replace(fitted.engine, course=course))
    X = new.X[new.y.between(-3, 0)][:30].assign(ventricles=np.nan)
    value = peaking.curves(-3, 0.5)["ventricles"].iloc[0, 0]
    later = peaking.forecast(X, [12], 0.5)["ventricles", 0.5]
    fallen = later.index[later < value]
    assert len(fallen) > 3
    times = peaking.time_to(pd.concat([X, X.reindex(fallen)]), "ventricles", value, 0.5)
    assert (times.loc[fallen, 0.5] < 0).all()


def test_gaps_are_filled_better_than_by_a_line_and_the_rest_is_kept(model, new):
    X, values = new.X, new.X["MMSE"].dropna()
    time = values.index.to_frame()["time"]
    (y0, t0), (y1, t1) = ([each.groupby(level=0).shift(k) for each in (values, time)] for k in (1, -1))
    line = (y0 + (y1 - y0) * (time - t0) / (t1 - t0))[values.groupby("subject").cumcount() == 1].dropna()
    holed = X.assign(MMSE=X["MMSE"].mask(X.index.isin(line.index)))
    before, filled = holed.copy(), model.impute(holed)
    assert_frame_equal(holed, before)
    assert_frame_equal(filled.where(holed.notna()), holed)
    assert set(filled["MMSE"]) <= set(range(31))
    assert (filled["MMSE"] - values)[line.index].abs().mean() < (line - values)[line.index].abs().mean()


def test_a_filled_value_is_the_conditional_mean_under_the_dense_covariance(joint, new):
    """Two volumes at four visits, with no filter: every state's normal distribution is written out."""
    names, course = ["hippocampus", "ventricles"], joint._course.engine.course
    who = new.X[names].notna().all(axis=1).groupby("subject").head(4).groupby("subject").sum().idxmax()
    X = new.X.loc[[who]][:4].assign(**dict.fromkeys(joint.markers_[2:], np.nan))
    X.iloc[1, 1] = X.iloc[2, 1:3] = np.nan
    time, states = X.index.get_level_values("time").to_numpy(), course.states
    x = joint._course.columns.standardise(X[["age"]].to_numpy())
    z = course.markers.forward(X[joint.markers_].to_numpy())[:, :2].ravel()
    level, drift, noise = course.dynamics.covariances.matrices[:, :2, :2]
    covariance = np.kron(np.ones((4, 4)), level) + np.kron(np.minimum.outer(time, time), drift)
    covariance += np.kron(np.eye(4), noise)
    curves = [course.dynamics.mean(states.p0 + states.r * t) for t in time]
    shifts = course.dynamics.effects(x) + np.outer(time == 0, course.dynamics.first_test)
    means = (np.stack(curves, axis=1) + shifts)[..., :2].reshape(-1, 8)
    seen = ~np.isnan(z)
    errors, of_seen = z[seen] - means[:, seen], covariance[seen][:, seen]
    weights = course.prior.weights(x[:1])[0] * multivariate_normal(cov=of_seen).pdf(errors)
    expected = weights @ (means + errors @ np.linalg.solve(of_seen, covariance[seen])) / weights.sum()
    filled = course.markers.forward(joint.impute(X)[joint.markers_].to_numpy())[:, :2].ravel()
    assert_allclose(filled, expected, atol=0.005)  # the filter looks its curves up in a table


def test_only_impute_looks_at_later_visits_and_can_be_told_not_to(clinic, new):
    model, X = clinic.model, clinic.X[:80].assign(FAQ=clinic.X["FAQ"][:80].where(new.visit[:80] != 1))
    early = X[new.visit[:80] <= 1]
    so_far = model.impute(early).groupby("subject").tail(1)
    assert_frame_equal(model.impute(X, history="past").loc[so_far.index], so_far)
    assert not model.impute(X).loc[so_far.index].equals(so_far)
    assert_allclose(model.time_to(X, "FAQ", 9).loc[early.index], model.time_to(early, "FAQ", 9))


def test_answers_keep_the_form_and_order_of_the_table_and_ignore_the_batch(fatal):
    model, X = fatal.model, fatal.X[:90].mask(np.eye(6, dtype=bool)[np.resize([0, 3, 4], 90)])
    flat, one = X.reset_index().sample(frac=1, random_state=0), X.loc[[2]]
    filled = model.impute(flat)
    assert filled.dtypes.equals(flat.dtypes)
    assert_frame_equal(filled.sort_index().set_index(["subject", "time"]), model.impute(X))
    assert (filled["constant"] == 1).all()
    assert_frame_equal(model.impute(one), model.impute(X).loc[[2]])
    times = model.time_to(X, "early", 3)
    assert_allclose(model.time_to(flat, "early", 3).sort_index(), times)
    assert_allclose(model.time_to(one, "early", 3), times.loc[[2]])


def test_a_mixture_gives_chances_and_fills_gaps_but_knows_no_events(growth):
    X = aneurysms(400, 2)[0]
    past = X.query("time < 3")
    chance = growth.forecast_proba(past, [2], "diameter", [55]).iloc[:, 1]
    gaps = (X["diameter"] >= 55)[chance.index] - chance
    assert abs(gaps.mean()) < 3 * gaps.sem() * np.sqrt(1 + 400 / 200)
    middle = X.eval("time == 2")
    errors = (growth.impute(X.mask(middle)) - X)[middle]
    assert errors.std().item() < 1.5 * np.sqrt(1 + 1 / 2)  # that of the neighbours' mean
    with pytest.raises(ValueError, match="knows no events"):
        growth.sample(past, [1], events=True)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, X: m.forecast_proba(X, 1, "mood"), r"`marker` is 'mood'.*\['MMSE', 'FAQ', 'dx'\]"),
        (lambda m, X: m.time_to(X, "age", 80), "`marker` is 'age'"),
        (lambda m, X: m.time_to(X, ["dx"], "AD"), "`marker` is"),
        (lambda m, X: m.time_to(X, "dx", "dementia"), r"'dementia'.*\['CN', 'MCI', 'AD'\]"),
        (lambda m, X: m.time_to(X, "dx", "CN"), "'dx' rises with the disease, so 'CN' is where it starts"),
        (lambda m, X: m.time_to(X, "MMSE", 30), "'MMSE' falls with the disease"),
        (lambda m, X: m.time_to(X, "MMSE", 31), "`value` is 31, but 'MMSE' has the bounds"),
        (lambda m, X: m.time_to(X, "MMSE", "low"), "one finite number; got 'low'"),
        (lambda m, X: m.time_to(X, "MMSE", np.nan), "one finite number"),
        (lambda m, X: m.time_to(X, "MMSE", 20, [5, 95]), "`quantiles`"),
        (lambda m, X: m.forecast_proba(X, 1, "MMSE"), "'MMSE' is a number.*`edges`"),
        (lambda m, X: m.forecast_proba(X, 1, "dx", [1]), "need no `edges`"),
        (lambda m, X: m.forecast_proba(X, 1, "MMSE", [24, 18]), r"numbers that rise.*\[24, 18\]"),
        (lambda m, X: m.forecast_proba(X, 1, "MMSE", [18, 18]), "numbers that rise"),
        (lambda m, X: m.forecast_proba(X, 1, "MMSE", [18, np.nan]), "numbers that rise"),
        (lambda m, X: m.forecast_proba(X, 1, "MMSE", []), "numbers that rise"),
        (lambda m, X: m.forecast_proba(X, 1, "MMSE", [18, 35]), "`edges` has 35, but 'MMSE' has the bounds"),
        (lambda m, X: m.forecast(X, 365), "looks ahead by 365.*unit of the visits' times"),
        (lambda m, X: m.forecast(X.rename(lambda t: pd.Timestamp(int(3e16 * t)), level=1), 365), "by 365"),
        (lambda m, X: m.sample(X, 365), "looks ahead by 365"),
        (lambda m, X: m.forecast_proba(X, 20, "dx", events=True), "by 20.*supports risks only up to"),
        (lambda m, X: m.sample(X, 20, events=True), "supports risks only up to"),
        (lambda m, X: m.sample(X, X.index, events=True), "subject 0 at 0.0, before their last visit"),
        (lambda m, X: m.impute(X, history="later"), "`history`"),
    ],
)
def test_a_bad_question_is_an_error_that_names_it(clinic, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(clinic.model, clinic.X[:20])


def test_a_marker_that_did_not_vary_has_no_threshold(fatal):
    with pytest.raises(ValueError, match="'constant' did not vary"):
        fatal.model.time_to(fatal.first, "constant", 2)


def test_an_amyloid_clock_dates_the_positive_and_spares_the_others():
    """Most never accumulate, so the cohort's ranks would bend the marker's scale."""
    rng, time = np.random.default_rng(0), np.array([0.0, 2.0, 4.0])
    since = np.where(rng.random((400, 1)) < 0.4, rng.uniform(-5, 20, (400, 1)), -np.inf) + time
    rising = 21 + rng.lognormal(np.log(5), 0.2, (400, 1)) * since
    values = np.maximum(rising, rng.normal(0, 5, (400, 1))) + rng.normal(0, 5, since.shape)
    index = pd.MultiIndex.from_product([range(400), time], names=["subject", "time"])
    X, truth = pd.DataFrame({"centiloids": values.ravel()}, index), -since[:, -1]
    low, median, high = DiseaseCourseMixture().fit(X).time_to(X, "centiloids", 21).to_numpy()[2::3].T
    positive = truth < 0
    at_the_true_mean_pace = (21 - values[:, -1]) / 5
    ours, plain = (np.abs(each.clip(-40, 0) - truth)[positive] for each in (median, at_the_true_mean_pace))
    assert ours.mean() < plain.mean()
    covered = ((low <= truth) & (truth <= high))[positive]
    assert abs(covered.mean() - 0.9) < 3 * np.sqrt(0.09 / len(covered))
    assert (median[np.isinf(truth)] < 5).mean() < 0.05
    assert np.isinf(high[np.isinf(truth)]).mean() > 0.95


def test_a_lone_first_value_far_along_the_course_is_not_taken_for_a_slip():
    rng = np.random.default_rng(0)
    time = np.array([0.0, 2.0, 4.0])
    since = np.where(rng.random((400, 1)) < 0.15, rng.uniform(-5, 25, (400, 1)), -np.inf) + time
    values = np.maximum(21 + 5 * since, rng.normal(0, 5, (400, 1))) + rng.normal(0, 5, since.shape)
    index = pd.MultiIndex.from_product([range(400), time], names=["subject", "time"])
    X = pd.DataFrame({"centiloids": values.ravel()}, index)
    far = values[:, 0] > values[:, 0].mean() + 3.5 * values[:, 0].std()
    assert far.sum() >= 5
    rates = DiseaseCourseMixture().fit(X).transform(X)["rate"].to_numpy()[2::3]
    # All move at one rate. A first value that was clipped would make the next look like a leap.
    assert rates[far].mean() == pytest.approx(rates[since[:, 0] > 0].mean(), rel=0.25)


def test_a_level_that_wandered_over_the_value_is_dated_within_the_visits():
    rng = np.random.default_rng(0)
    level = np.cumsum(np.column_stack([rng.normal(0, 0.2, 300), rng.normal(0.2, 1, (300, 8))]), axis=1)
    index = pd.MultiIndex.from_product([range(300), np.arange(9.0)], names=["subject", "time"])
    X = pd.DataFrame({"size": (level + rng.normal(0, 0.2, level.shape)).ravel()}, index)
    dates = 8 + DiseaseCourseMixture().fit(X).time_to(X, "size", 2, quantiles=0.5).to_numpy()[8::9, 0]
    beyond = level > 2
    passed_once = (np.diff(beyond).sum(axis=1) == 1) & (level[:, -1] > 3)
    between_visits = beyond.argmax(axis=1) - 0.5
    assert np.abs(dates - between_visits)[passed_once].mean() < 0.5
