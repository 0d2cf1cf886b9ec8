"""A small course model built by hand, against the multivariate normal that it stands for."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from skadprog._numerics.course import em, expectation
from skadprog._numerics.course.covariances import Covariances
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.events import Events, Evidence
from skadprog._numerics.course.grid import Layout
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.simulate import Paths
from skadprog._numerics.course.states import States
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.splines import Spline
from skadprog._numerics.workers import Workers

LEVEL = np.array([[0.3, 0.12], [0.12, 0.2]])
DRIFT = np.array([[0.04, -0.015], [-0.015, 0.06]])
NOISE = np.array([[0.1, 0.05], [0.05, 0.15]])
FIRST_TEST = np.array([0.25, 0.0])
TIME = np.array([0, 0.7, 2, 4.5])


@pytest.fixture(scope="module")
def course():
    """Two markers that are their own scores, of which one rises and one falls; a covariate; and practice."""
    states = States(np.linspace(-5.5, 1.5, 8), np.array([0.1, 0.6, 1, 1.5]), 0.2)
    spline = Spline(np.array([-5.0, -1, 3, 8]))
    place = np.linspace(-1, 1, spline.size)
    coef = np.vstack([np.column_stack([2 * place, -1.5 * np.tanh(2 * place)]), [0.3, -0.2], FIRST_TEST])
    covariances = Covariances(np.array([LEVEL, DRIFT, NOISE]), 2.0, np.zeros(2, dtype=bool))
    knots = np.tile(np.linspace(-1e3, 1e3, 11), (2, 1))
    open_ends = np.outer([-np.inf, np.inf], [1, 1])
    layout = Layout(np.arange(-5, 2) / 2, np.log(states.rates[1:]), states.starts > 0, stable=True)
    entries = np.linspace(-3, 1, 100)
    x = np.random.default_rng(0).normal(size=(100, 1))
    prior = Prior.around(layout, x, entries, entries > -2, np.arange(100) < 5)
    effects = {"sooner": [0.4], "faster": [-0.2], "steadier": [0.3], "log_enrolment": [-0.5], "stable": [-2]}
    prior = prior.at(np.concatenate(prior.terms._replace(**effects)))
    return Course(
        states,
        prior,
        Markers(knots, knots, open_ends, np.zeros(2), np.full(2, np.nan), *np.zeros((2, 2), dtype=bool)),
        None,
        Dynamics(spline, coef, covariances, 2.0, 1.0),
        Events(),
    )


@pytest.fixture
def patient():
    values = np.array([[-0.9, 0.8], [np.nan, 1.1], [np.nan, np.nan], [0.9, -0.3]])
    return Records(values, np.array([[0.5], [0.6], [0.8], [1.2]]), TIME, np.array([4]))


def joint_normal(course, time, x):
    """Of all visits' scores in one vector: the mean in each state, and the covariance."""
    progress = course.states.p0[:, None] + np.outer(course.states.r, time)
    means = np.array(
        [
            (
                course.dynamics.mean(row) + x @ course.dynamics.coef[-2:-1] + np.outer(time == 0, FIRST_TEST)
            ).ravel()
            for row in progress
        ]
    )
    shared = np.minimum.outer(time, time)
    same = np.eye(len(time))
    return means, np.kron(np.ones_like(same), LEVEL) + np.kron(shared, DRIFT) + np.kron(same, NOISE)


def log_joint(course, patient, means, covariance, n_visits):
    """Of each state and the first visits."""
    z = patient.values[:n_visits].ravel()
    seen = np.flatnonzero(~np.isnan(z))
    density = stats.multivariate_normal(z[seen], covariance[np.ix_(seen, seen)]).logpdf(means[:, seen])
    return np.log(course.prior.weights(patient.x[:1])[0]) + density


def test_the_filter_gives_the_weights_and_densities_of_the_joint_normal(course, patient):
    normal = joint_normal(course, TIME, patient.x)
    expected = np.array([log_joint(course, patient, *normal, n) for n in (1, 2, 3, 4)])
    posterior = course.infer(patient)
    assert_allclose(posterior.weights, special.softmax(expected, axis=1), atol=0.002)
    assert_allclose(posterior.log_density.cumsum(), special.logsumexp(expected, axis=1), atol=0.005)


def test_a_prediction_has_the_moments_of_the_conditional_normal(course, patient):
    x = np.vstack([patient.x, [1.5]])
    means, covariance = joint_normal(course, np.append(TIME, 7), x)
    weights = special.softmax(log_joint(course, patient, means, covariance, 4))
    seen = np.flatnonzero(~np.isnan(patient.values))
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, -2:])
    each = means[:, -2:] + (patient.values.ravel()[seen] - means[:, seen]) @ gain
    variance = (
        np.diag(covariance[-2:, -2:] - covariance[-2:, seen] @ gain) + weights @ (each - weights @ each) ** 2
    )
    prediction = course.predict(patient, Queries(np.array([3]), np.array([2.5]), x[-1:]))[1]
    assert_allclose(prediction.mean[0], weights @ each, atol=0.005)
    assert_allclose(prediction.spread[0] ** 2, variance, rtol=0.005)


def test_a_value_at_a_ceiling_has_the_probability_of_all_beyond_it(course):
    capped = replace(course.markers, bounds=np.array([[-np.inf, -np.inf], [0.5, np.inf]]))
    beyond = 0.5 + (np.arange(400) + 0.5) / 100

    def visits(first):
        n = len(first)
        return Records(np.column_stack([first, np.zeros(n)]), np.zeros((n, 1)), np.zeros(n), np.ones(n, int))

    found = replace(course, markers=capped).infer(visits([0.5]))
    each = course.infer(visits(beyond))
    chances = np.exp(each.log_density) / 100
    assert np.exp(found.log_density[0]) == pytest.approx(chances.sum(), rel=0.002)
    assert_allclose(found.weights[0], chances @ each.weights / chances.sum(), atol=0.002)


def drawn(course, n_subjects, rng):
    """A cohort from the model itself, with every onset dated. Each state is drawn from on its own."""
    x = rng.normal(size=(n_subjects, 1))
    n_visits = len(TIME)
    state = np.array([rng.choice(len(row), p=row) for row in course.prior.weights(x)])
    values = np.empty((n_subjects, n_visits, 2))
    for each in np.unique(state):
        who = state == each
        n = who.sum()
        certain = np.eye(len(course.states.r))[each]
        prior = SimpleNamespace(weights=lambda x, certain=certain: np.tile(certain, (len(x), 1)))
        blank = Records(np.full((n, 2), np.nan), x[who], np.zeros(n), np.ones(n, int))
        queries = Queries(np.arange(n).repeat(n_visits), np.tile(TIME, n), x[who].repeat(n_visits, axis=0))
        paths = Paths.of(replace(course, prior=prior), blank, queries)
        drawn_states = paths.states_at(paths.weights(0.0), rng.random((n, 1)))
        values[who] = paths.draw(drawn_states, rng).reshape(n, -1, 2)
    values[:, 0] += FIRST_TEST
    records = Records(
        values.reshape(-1, 2),
        x.repeat(n_visits, axis=0),
        np.tile(TIME, n_subjects),
        np.full(n_subjects, n_visits),
    )
    states = course.states
    start = states.p0[state]
    spread = states.spread[state]
    ends = np.where(start < 0, [start / spread, start * -np.inf], [start * -np.inf, start / spread])
    onset = (spread * stats.truncnorm(*ends).rvs(random_state=rng) - start) / states.r[state]
    return records, records.time - onset[records.subject]


@pytest.mark.parametrize("name", ["prior", "curves", "covariances", "events"])
def test_the_e_step_gives_the_gradient_of_the_penalised_likelihood(course, name):
    rng = np.random.default_rng(1)  # draws no wild value, whose clipping the gradient takes as fixed
    records, progress = drawn(course, 24, rng)
    records.values[rng.random(records.values.shape) < 0.2] = np.nan
    progress[records.subject % 3 == 0] = np.nan
    chunks = expectation.prepare(course, records, Onsets.of(records, progress, progress * np.nan))
    field = name if name in ("prior", "events") else "dynamics"
    part = getattr(course, field)
    direction = rng.normal(size=len(part.parameters))
    if field == "dynamics":
        rises, matrices = np.split(direction, [part.coef.size])
        matrices = matrices.reshape(3, 2, 2)
        direction = np.append(rises * (name == "curves"), (matrices + matrices.mT) * (name == "covariances"))

    def objective(step):
        moved = part.at(part.parameters + step * direction)
        return (
            sum(expectation.expect(replace(course, **{field: moved}), chunk).loglik for chunk in chunks)
            - moved.penalty()
        )

    sums = em.refit(course, records, Onsets.of(records, progress, progress * np.nan), Workers(1, False)).sums
    slope = part.slope(*getattr(sums, field)).gradient @ direction
    assert slope == pytest.approx((objective(1e-4) - objective(-1e-4)) / 2e-4, rel=0.01)


@pytest.mark.parametrize("n_covariates", [0, 1])
def test_the_prior_gives_each_subjects_gradient_by_every_parameter(course, rng, n_covariates):
    layout = replace(course.prior.layout, n_bumps=4)
    x = rng.normal(size=(6, n_covariates))
    ill = np.arange(6) < 3
    prior = type(course.prior).around(layout, x, rng.normal(size=6), ill, np.zeros(6, dtype=bool))
    prior = prior.with_subtypes(np.zeros((1 + n_covariates, 2)))
    prior = prior.at(prior.parameters + rng.normal(0, 0.3, len(prior.parameters)))
    likelihood = rng.random(prior.weights(x).shape)
    posterior = prior.weights(x) * likelihood
    scores = prior.given(x).scores(posterior / posterior.sum(axis=1, keepdims=True))
    never_learned = prior.places.untied
    for place in np.setdiff1d(np.arange(len(prior.parameters)), never_learned):
        step = 1e-5 * (np.arange(len(prior.parameters)) == place)
        lower, upper = (
            np.vecdot(prior.at(prior.parameters + s).weights(x), likelihood) for s in (-step, step)
        )
        assert_allclose(scores[:, place], np.log(upper / lower) / 2e-5, atol=1e-6)


def test_the_e_step_gives_the_gradient_through_a_clock_that_a_covariate_drives(course):
    records, progress = drawn(course, 300, np.random.default_rng(1))
    records = replace(records, x=records.x + (records.time > 1)[:, None])
    course = replace(course, driving=(0,))
    onsets = Onsets.of(records, progress, progress * np.nan)
    # The gradient takes the clipping of a wild value as fixed, so only those with none can match exactly.
    clock = course.clock(records)
    reduced = course.reduce(records)
    labelled = course.prior.weights(records.x[records.first])
    labelled = labelled * course.events.likelihood(Evidence.of(course.states, clock.of_onsets(onsets)[0]))
    labelled /= labelled.sum(axis=1, keepdims=True)
    counted = course.filter(records, reduced, prior=labelled).means[:, 2]
    clipped = (counted != course.cells(records, reduced, clock).lower).any(axis=1)
    tame = np.flatnonzero(~np.logical_or.reduceat(clipped, records.first))
    assert len(tame) > 0.9 * 300
    chunks = expectation.prepare(course, records.take(tame), onsets.take(tame), 1)
    prior = course.prior
    direction = np.arange(len(prior.parameters)) == prior.places.faster
    lower, middle, upper = (
        expectation.expect(replace(course, prior=prior.at(prior.parameters + step * direction)), chunks[0])
        for step in (-0.02, 0, 0.02)
    )
    assert middle.prior[0] @ direction == pytest.approx((upper.loglik - lower.loglik) / 0.04, rel=0.02)


def test_the_e_step_gives_each_subjects_gradient_through_a_clock_that_a_covariate_drives(course, monkeypatch):
    records, progress = drawn(course, 24, np.random.default_rng(1))
    later = 1.0 * (records.time > 1)[:, None]
    records = replace(records, x=records.x + later, values=records.values + course.dynamics.effects(later))
    # So that a step crosses many of the points at which the curves are tabulated.
    monkeypatch.setattr("skadprog._numerics.course.dynamics.CURVE_POINTS", 2**14)
    course = replace(course, driving=(0,), dynamics=replace(course.dynamics))
    prior = course.prior
    (chunk,) = expectation.prepare(course, records, Onsets.of(records, progress, progress * np.nan), 1)
    places = np.arange(len(prior.parameters))
    direction = places == prior.named(places).faster
    lower, middle, upper = (
        expectation.smooth(replace(course, prior=prior.at(prior.parameters + step * direction)), chunk)
        for step in (-0.005, 0, 0.005)
    )
    slopes = (upper.loglik - lower.loglik) / 0.01
    wrong = np.abs(middle.prior_scores @ direction - slopes) > 0.03 * slopes.std()
    assert wrong.sum() <= 1  # one has a wild value, whose clipping the gradient takes as fixed


def test_the_parameters_are_recovered_from_the_models_own_draws(course, rng):
    records, progress = drawn(course, 2500, rng)
    truth = course.dynamics
    prior = course.prior
    covariances = replace(truth.covariances, matrices=np.outer([0.5, 0.1, 0.3], np.eye(2)).reshape(3, 2, 2))
    start = replace(
        course,
        prior=prior.at(prior.usual),
        dynamics=replace(truth, coef=0 * truth.coef, covariances=covariances),
    )
    onsets = Onsets.of(records, progress, progress * np.nan)
    fit = em.run_em(start, expectation.prepare(start, records, onsets), 1e-5, 200, Workers(1, False))
    found = fit.course.dynamics
    at = np.linspace(-4, 5, 10)
    x = np.array([[-1.0], [1]])
    assert fit.converged
    assert_allclose(found.mean(at), truth.mean(at), atol=0.07)
    assert_allclose(found.coef[-2:], truth.coef[-2:], atol=0.03)
    for matrix, true in zip(found.covariances.matrices, (LEVEL, DRIFT, NOISE), strict=True):
        assert_allclose(matrix, true, atol=0.12 * true.max())
    for trait in (course.states.p0, course.states.r):
        assert_allclose(fit.course.prior.weights(x) @ trait, prior.weights(x) @ trait, atol=0.1 * trait.std())


def test_the_prior_is_that_of_people_drawn_from_its_regressions_and_then_enrolled(course, rng):
    prior = replace(course.prior, floor=0.0)
    n = 400_000
    terms = prior.terms
    x = np.array([1.5]) - prior.mean_x
    since = rng.normal(terms.centre + x @ terms.sooner, np.exp(terms.log_scale), n)
    spread = np.hypot(np.exp(terms.log_spread), 0.12)
    log_rate = rng.normal((x - prior.pinned_x) @ terms.faster, spread, n)
    stable = rng.random(n) < special.expit(terms.stable + x @ terms.steadier)
    enrolled = stable | (since < 0) | (rng.random(n) < np.exp(terms.log_enrolment))
    rate = np.where(stable, 0, 1 + np.abs(log_rate[:, None] - prior.layout.log_rates).argmin(axis=1))
    start = since * course.states.rates[rate]
    start[rng.random(n) < special.expit(terms.healthy @ np.append(1, x))] = -np.inf
    centre = terms.stable_centre
    scale = np.exp(terms.stable_log_scale)
    start[stable] = stats.truncnorm(-np.inf, -centre / scale, centre, scale).rvs(
        stable.sum(), random_state=rng
    )
    cells = rate * len(course.states.starts) + np.digitize(start, prior.layout.edges)
    shares = np.bincount(cells[enrolled], minlength=len(course.states.r)) / enrolled.sum()
    assert_allclose(prior.weights(np.array([[1.5]]))[0], shares, atol=4 * np.sqrt(0.1 / n))


def test_a_wild_score_counts_as_one_three_sds_from_what_the_other_implies(course):
    def visits(first):
        n = len(first)
        return Records(
            np.column_stack([first, np.full(n, 0.5)]), np.zeros((n, 1)), np.zeros(n), np.ones(n, int)
        )

    means, covariance = joint_normal(course, np.zeros(1), np.zeros((1, 1)))
    weights = course.prior.weights(np.zeros((1, 1)))[0]
    mean = weights @ means
    total = covariance + np.cov(means.T, aweights=weights, ddof=0)
    implied = mean[0] + total[0, 1] / total[1, 1] * (0.5 - mean[1])
    sd = np.sqrt(total[0, 0] - total[0, 1] ** 2 / total[1, 1])
    edge = visits([implied + 3 * sd])
    expected = special.softmax(log_joint(course, edge, means, covariance, 1))
    found = course.infer(visits(implied + sd * np.array([2.5, 3.5, 40, 1e6]))).weights
    assert_allclose(found[1:], [expected] * 3, atol=0.002)
    assert np.abs(found[0] - expected).max() > 0.01


def test_a_markers_map_gives_normal_scores_and_leads_back(rng):
    y = np.column_stack([rng.lognormal(size=5000), rng.beta(2, 5, 5000)])
    markers = Markers.learn(y, np.outer([-np.inf, np.inf], [1, 1]), np.zeros(2, dtype=bool))
    assert_allclose(markers.inverse(markers.forward(y)), y)
    q = np.array([[0.02], [0.2], [0.5], [0.9]])
    assert_allclose(markers.forward(np.quantile(y, q[:, 0], axis=0)) - stats.norm.ppf(q), 0, atol=0.08)
