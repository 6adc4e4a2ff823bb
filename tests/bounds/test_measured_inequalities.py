"""The measured bound's mathematics, without a model."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from benchmarks import measured_coverage
from benchmarks.coverage import allowed_violations
from reed_jax.bounds import log_exact_constant, measured
from reed_jax.bounds.measured import Measurements, Sizes
from reed_jax.bounds.noise import (
    Gaussians,
    Problem,
    choose_deviations,
    draw_network,
    fit_gaussians,
    log_grid_size,
    measure_noise,
)

quick = settings(max_examples=50)


@pytest.mark.parametrize("shape", [(), (3, 5)])
def test_the_density_ratio_and_the_kl_are_those_of_the_two_normal_laws(shape):
    rng = np.random.default_rng(0)
    centre, deviation = rng.normal(size=(3, 5)), np.asarray(rng.uniform(0.1, 0.4, shape))
    leaf = Gaussians.fitted(centre + rng.normal(0, 0.5, (3, 5)), deviation, centre)
    posterior = stats.norm(leaf.mean, deviation)
    prior = stats.norm(leaf.prior_mean, leaf.prior_deviation)
    draws, ratios = map(np.array, zip(*(leaf.draw(rng) for _ in range(4000)), strict=True))

    expected = (posterior.logpdf(draws) - prior.logpdf(draws)).sum(axis=(1, 2))
    np.testing.assert_allclose(ratios, expected)
    assert leaf.kl() == pytest.approx(expected.mean(), abs=4 * stats.sem(expected))
    assert stats.kstest(posterior.cdf(draws).ravel(), "uniform").pvalue > 0.001


def test_every_prior_that_the_data_can_choose_is_paid_for():
    rng = np.random.default_rng(0)
    centre, priors = rng.normal(size=9), set()
    for scale, log_deviation in itertools.product(np.arange(-1, 3, 0.1), np.arange(-20, 9, 0.2)):
        leaf = Gaussians.fitted(scale * centre, np.exp(log_deviation), centre)
        priors.add((leaf.prior_mean.tobytes(), leaf.prior_deviation))
    assert len(priors) == round(math.exp(log_grid_size(9)))


@pytest.mark.parametrize("size", [30, 3000])
def test_the_grid_costs_a_few_nats_more_than_the_best_prior(size):
    rng = np.random.default_rng(size)
    centre = rng.normal(size=size)
    leaf = Gaussians.fitted(0.83 * centre + rng.normal(0, 0.7, size), np.array(0.4), centre)

    def kl(prior):
        return leaf._replace(prior_mean=prior[0] * centre, prior_deviation=np.exp(prior[1])).kl()

    assert 0 <= leaf.kl() - optimize.minimize(kl, [1.0, 0.0]).fun < 2


@pytest.mark.parametrize("draws", [1, 5, 40])
@pytest.mark.parametrize("low", [0.0, 0.2])
def test_the_monte_carlo_bound_fails_no_more_often_than_delta(draws, low):
    """Exactly, for samples that are `low` or else `high`. A rare 1 is the worst case."""
    worst = 0.0
    for high, chance in itertools.product([0.5, 0.99, 1.0], np.geomspace(0.02, 0.99, 100)):
        samples = (np.where(np.arange(draws) < k, high, low) for k in range(draws + 1))
        bounds = np.array([measured.mean_upper_bound(x, 0.1) for x in samples])
        chances = stats.binom.pmf(np.arange(draws + 1), draws, chance)
        worst = max(worst, chances[bounds < low + chance * (high - low)].sum())
    assert 0.07 < worst <= 0.1


@quick
@given(st.lists(st.integers(0, 4), min_size=1, max_size=7), st.floats(0, 1))
def test_the_transfer_to_the_weights_is_the_worst_case_over_all_labels(counts, noisy_error):
    agreements = np.array(counts) / 4
    wrong = np.array(list(itertools.product([0, 1], repeat=len(counts))))
    possible = np.where(wrong, agreements, 1 - agreements).mean(axis=1) <= noisy_error + 1e-6
    found = measured.transferred_error(noisy_error, agreements)
    if possible.any():
        assert found == pytest.approx(wrong[possible].mean(axis=1).max())
        assert found <= noisy_error + np.mean(1 - agreements) + 1e-5


def measurements(sizes, error=0.1, kl=20.0, agreement=0.9, choices=5.0, draws=8):
    errors = np.full(draws, error)
    agreements = np.full(sizes.pool, agreement)
    return Measurements(sizes, error, kl, choices, np.full(draws, kl), errors, errors, agreements)


def test_each_form_against_its_formula():
    t, n, u = sizes = Sizes(300, 700, 500)
    seen = measurements(sizes)._replace(
        log_ratios=np.array([12.0, 20.0]),
        counted_errors=np.array([0.08, 0.12]),
        training_errors=np.array([0.06, 0.10]),
        training_error=0.03,
        kl=15.0,
    )
    cost = log_exact_constant(n, n + u) + 5 + math.log(4 / 0.05)

    def root(q, budget):
        def excess(r):
            p = (n * q + u * r) / (n + u)
            kl = special.rel_entr([q, r], p) + special.rel_entr([1 - q, 1 - r], 1 - p)
            return n * kl[0] + u * kl[1] - budget

        return optimize.brentq(excess, q, 1)

    def both(training, unseen):
        return pytest.approx((((t + n) * training + u * unseen) / 1500, unseen))

    on_set_aside = (1000 * 0.08 - n * 0.1) / t
    on_rest = 0.1 + math.sqrt(u / (n + u) / (2 * n) * (16 + cost))
    expected = (t * on_set_aside + (n + u) * on_rest) / 1500 + 0.1
    assert measured.additive_bound(seen, 0.05) == pytest.approx(expected)
    most_wrong = math.floor(u * (root(0.1, 16 + cost) - 0.1) / 0.8)
    assert measured.weights_bounds(seen, 0.05) == both(0.03, most_wrong / u)
    counted, training = (1 - math.sqrt(0.05 / 4 * x) for x in (0.92 * 0.88, 0.94 * 0.9))
    assert measured.noisy_bounds(seen, 0.05) == both(training, root(counted, 15 + cost))
    assert measured.draw_bounds(seen, 1, 0.05) == both(0.1, root(0.12, 20 + math.log(2) + cost))


def all_bounds(sizes, delta=0.05, **values):
    seen = measurements(sizes, **values)
    forms = [measured.weights_bounds, measured.noisy_bounds]
    pairs = [form(seen, delta) for form in forms] + [measured.draw_bounds(seen, 0, delta)]
    return np.array([measured.additive_bound(seen, delta), *np.ravel(pairs)])


pools = st.builds(Sizes, st.integers(0, 300), st.integers(1, 3000), st.integers(1, 1000))
RANGES = {"error": (0, 1), "kl": (0, 1e5), "choices": (0, 100), "delta": (1e-9, 0.999)}
points = st.fixed_dictionaries({name: st.floats(*ends) for name, ends in RANGES.items()})


@quick
@pytest.mark.parametrize("name", RANGES)
@given(pools, points, points)
def test_no_bound_falls_as_errors_kl_choices_or_confidence_rise(name, sizes, point, other):
    ends = sorted([point[name], other[name]], reverse=name == "delta")
    low, high = (all_bounds(sizes, **point | {name: end}) for end in ends)
    assert (low <= high + 1e-9).all()


@quick
@given(pools, points, st.floats(0, 1), st.floats(0, 1), st.integers(1, 300), st.integers(1, 300))
def test_agreement_and_more_draws_never_hurt(sizes, point, one, other, draws, more):
    less, greater = (all_bounds(sizes, **point, agreement=x)[0] for x in sorted([one, other]))
    assert greater <= less + 1e-9
    few, many = (all_bounds(sizes, **point, draws=k)[3:5] for k in (draws, draws + more))
    assert (many <= few + 1e-9).all()


@quick
@given(pools, points)
def test_a_model_that_fits_is_never_bounded_above_the_memoriser(sizes, point):
    seen = measurements(sizes, point["error"], point["kl"])._replace(training_error=0.0)
    assert measured.weights_bounds(seen, point["delta"]).overall <= sizes.unseen / sizes.pool + 1e-9


@quick
@given(st.floats(0, 5), st.floats(0, 5), st.floats(0.01, 3), st.floats(0.01, 3))
def test_the_kl_grows_with_the_distance_and_falls_with_the_noise(a, b, c, d):
    """Up to the nat that rounding sigma to its grid can cost."""

    def kl(distance, deviation):
        weights = distance * np.resize([1.0, -1.0], 400)
        return Gaussians.fitted(weights, np.array(deviation), np.ones(400)).kl()

    assert kl(min(a, b), c) <= kl(max(a, b), c) + 1.1
    assert kl(a, max(c, d)) <= kl(a, min(c, d)) + 1.1


def test_ties_and_nans_are_errors_and_disagreements():
    clean = np.array([1.0, 1.0, 0.0, -1.0, np.nan, 1.0])
    noisy = np.array([-1.0, np.nan, 0.0, -2.0, np.nan, 3.0])
    weights = {"a": np.zeros(4), "b": np.zeros(100)}
    labels = np.array([True, True, False, False])
    problem = Problem(lambda _: noisy, weights, weights, labels, Sizes(1, 3, 2), log_graphs=7.0)
    seen = measure_noise(problem, clean, fit_gaussians(weights, 1.0, weights), [0, 1])
    assert seen.agreements.tolist() == [0, 0, 0, 1, 0, 1]
    assert (seen.training_error, *seen.training_errors) == (1 / 4, 3 / 4, 3 / 4)
    assert seen.counted_errors.tolist() == [2 / 3, 2 / 3]
    assert seen.log_choices == pytest.approx(7 + math.log(3 * 17 * 11 * 81))


def test_the_search_finds_deviations_near_the_best():
    """One leaf counts a hundred times as much as the other, and a third reaches no score."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 200))
    weights = {"a": rng.normal(size=100), "b": rng.normal(size=100) / 100, "c": np.ones(5000)}

    def margins(params):
        return x @ np.concatenate([params["a"], 100 * params["b"]])

    clean, centre = margins(weights), {name: 0 * w for name, w in weights.items()}
    problem = Problem(margins, weights, centre, clean[:2000] > 0, Sizes(0, 2000, 1000))

    def bound(deviations):
        gaussians = fit_gaussians(weights, deviations, centre)
        return measured.additive_bound(measure_noise(problem, clean, gaussians, range(8)), 0.05)

    found = choose_deviations(problem, clean, 0.05, rng)
    assert found["a"] / found["b"] == pytest.approx(100, rel=0.3)
    best = min(bound({"a": x, "b": x / 100, "c": 50}) for x in np.geomspace(0.05, 1, 8))
    assert bound(found) < best + 0.03
    drawn, _ = draw_network(fit_gaussians(weights, found, centre), 0)
    assert np.std(drawn["c"]) == pytest.approx(found["c"], rel=0.05)


@pytest.mark.parametrize("name", measured_coverage.CASES)
def test_the_bounds_cover_the_truth_unless_an_assumption_is_broken(name):
    case = measured_coverage.CASES[name]
    violations, bound, truth = measured_coverage.simulate(case, 40)
    assert (violations <= allowed_violations(40)) == case.is_honest
    if case == measured_coverage.Case(100):
        assert truth < bound < 0.3
