"""Each certificate equals its formula, worked out here from what the learner saw."""

import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.cheap_learners import NUM_RELATIONS, Drifter, Table, Voter
from reed_jax.bounds.holdout import max_unseen_errors
from reed_jax.bounds.transductive import divergence, log_exact_constant
from reed_jax.certificates import Gaussian, Posterior
from reed_jax.certificates.one_draw import draw
from reed_jax.errors import DivergedError, InputError
from reed_jax.records import Labelled
from tests.certificates.problems import LABELLED, METHODS, SIZE, UNSEEN, Spy, certify


def errors(model, labelled):
    return int(np.sum((model.margins(labelled.triples) > 0) != labelled.labels))


def test_holdout_counts_errors_on_the_triples_that_the_learner_did_not_see():
    spy = Spy()
    result = certify(spy, delta=0.1)
    held = LABELLED.take(~np.isin(LABELLED.triples[:, 0], spy.calls["fit"][0].triples[:, 0]))
    k = errors(result.model, held)
    tails = stats.hypergeom.cdf(k, held.size + 400, k + np.arange(401), held.size)
    assert result.certificate.bound == np.flatnonzero(tails > 0.1).max() / 400
    assert result.certificate.holdout_baseline == result.certificate.bound


def test_disagreement_adds_the_unseen_triples_on_which_the_models_differ():
    result, baseline = certify(Drifter(SIZE), method="disagreement"), certify().certificate
    flipped = np.sum(UNSEEN.triples[:, 1] == 0)
    assert result.certificate.max_errors == baseline.max_errors + flipped
    assert result.certificate.holdout_baseline == baseline.bound
    np.testing.assert_array_equal(
        result.reference_margins, result.reference.margins(UNSEEN.triples)
    )


@pytest.mark.parametrize("prior", ["learned", "label-free"])
def test_pac_bayes_inverts_form_a_for_the_returned_network(prior):
    spy = Spy()
    result = certify(spy, method="pac-bayes", prior=prior, delta=0.1)
    _, certifying, u, offset = spy.calls["posterior"]
    n, w, bound = certifying.size, result.model.weights, result.certificate.max_errors
    q, p = spy.chosen.gaussian, spy.priors[spy.chosen.prior]
    log_ratio = np.sum(stats.norm.logpdf(w, *q) - stats.norm.logpdf(w, *p))
    assert offset == pytest.approx(log_exact_constant(n, n + 400) + math.log(2 / 0.1))
    assert result.certificate.terms["budget"] == pytest.approx(log_ratio + offset)
    rate = errors(result.model, certifying) / n
    at, past = (divergence(rate, count / u, n, n + u) for count in (bound, bound + 1))
    assert at <= log_ratio + offset < past
    assert (n == 500) == (prior == "label-free") == (result.certificate.holdout_baseline is None)


def test_the_draw_follows_the_posterior_and_its_ratio_averages_to_the_kl():
    q, p = Gaussian(np.array([1.0, -2.0]), np.array([0.5, 3.0])), Gaussian(np.zeros(2), 2.0)
    weights, ratios, kls = map(np.array, zip(*(draw(q, p, s) for s in range(2000)), strict=True))
    assert stats.kstest(((weights - q.mean) / q.std).ravel(), "norm").pvalue > 0.01
    assert abs(ratios.mean() - kls[0]) < 3 * stats.sem(ratios)
    assert ratios[0] == pytest.approx(
        np.sum(stats.norm.logpdf(weights[0], *q) - stats.norm.logpdf(weights[0], *p))
    )


def test_another_posterior_gets_other_noise_from_the_same_seed():
    p = Gaussian(np.zeros(3), np.ones(3))
    first, second = (draw(Gaussian(p.mean + x, p.std), p, 0)[0] - x for x in (0, 1e-6))
    assert np.abs(first - second).max() > 0.1


class PoorFit(Voter):
    def fit(self, train, pool):
        return Table(self.initial)


@pytest.mark.parametrize(("learner", "winner"), [(Voter, "holdout"), (PoorFit, "pac-bayes")])
def test_best_keeps_the_lower_bound_and_pays_half_of_delta(learner, winner):
    best = certify(learner(SIZE), method="best", prior="label-free", delta=0.1)
    alone = certify(learner(SIZE), method=winner, prior="label-free", delta=0.05)
    assert (best.certificate.method, best.certificate.delta) == (winner, 0.1)
    assert best.certificate.bound == alone.certificate.bound
    np.testing.assert_array_equal(best.margins, alone.margins)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_results_follow_the_input_order_and_depend_on_nothing_else_in_it(method):
    result = certify(precision=0.7, **method)
    back = slice(None, None, -1)
    turned = certify(None, LABELLED.take(back), UNSEEN.triples[back], precision=0.7, **method)
    np.testing.assert_array_equal(result.verdicts, result.model.margins(UNSEEN.triples) > 0)
    np.testing.assert_array_equal(turned.margins[back], result.margins)
    np.testing.assert_array_equal(turned.accepted[back], result.accepted)
    assert (turned.certificate, turned.acceptance) == (result.certificate, result.acceptance)


def test_margins_are_computed_once_on_the_whole_sorted_pool():
    batches = []

    class Batched(Voter):
        def fit(self, train, pool):
            return self

        def margins(self, triples):
            batches.append(triples)
            return np.arange(len(triples)) - 99.5

    result = certify(Batched(SIZE), precision=0.5)
    (pool,) = batches
    assert len(pool) == result.certificate.num_certifying + 400
    np.testing.assert_array_equal(pool[(result.margins + 99.5).astype(int)], UNSEEN.triples)
    np.testing.assert_array_equal(pool, np.unique(pool, axis=0))


@pytest.mark.parametrize("undecided", [0.0, np.nan])
def test_a_tie_or_nan_is_an_error_and_a_disagreement(undecided):
    table = Table(np.full(NUM_RELATIONS + SIZE, undecided))
    first, second = Voter(SIZE), Voter(SIZE)
    first.fit = second.refit = lambda *_: table
    result = certify(first, precision=0.1)
    assert result.certificate.terms["certifying_errors"] == result.certificate.num_certifying
    assert (result.certificate.bound, result.accepted.any()) == (1, False)
    assert certify(second, method="disagreement").certificate.terms["disagreements"] == 400


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_two_labels_and_one_unseen_triple_give_a_vacuous_number(method):
    certificate = certify(None, LABELLED.take(slice(2)), UNSEEN.triples[:1], **method).certificate
    assert certificate.bound == max_unseen_errors(0, 1, 1, 0.05) == 1
    assert not certificate.beats_majority


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unlabelled": []}, "needs unlabelled triples"),
        ({"labelled": Labelled.empty()}, "at least 1 labelled"),
        ({"labelled": LABELLED.take(slice(1))}, "a labelled triple each"),
        ({"labelled": LABELLED.take([0, 1, 0])}, "both labelled row 0 and labelled row 2"),
        ({"unlabelled": UNSEEN.triples[[4, 4]]}, "both unlabelled row 0 and unlabelled row 1"),
        ({"unlabelled": LABELLED.triples[7:8]}, "both labelled row 7 and unlabelled row 0"),
        ({"unlabelled": UNSEEN.triples + 0.5}, "integer ids"),
        ({"unlabelled": np.array([[2**32, 0, 0]])}, "Row 0 of the unlabelled"),
        ({"labelled": Labelled(LABELLED.triples, 2 * LABELLED.labels - 1)}, "one bool per"),
        ({"sampling": "atested"}, "Did you mean 'attested'"),
        ({"delta": 1.0}, "--delta must be above 0 and below 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        certify(**arguments)


ZEROS = np.zeros(NUM_RELATIONS + SIZE)


@pytest.mark.parametrize(
    ("posterior", "error", "message"),
    [
        (Posterior(0, Gaussian(ZEROS + np.nan, 1.0)), DivergedError, "not finite"),
        (Posterior(0, Gaussian(ZEROS + 1e200, 1.0)), DivergedError, "too far"),
        (Posterior(0, Gaussian(ZEROS, 0.0)), InputError, "above 0"),
        (Posterior(0, Gaussian(ZEROS[1:], 1.0)), InputError, "flat vector"),
        (Posterior(-1, Gaussian(ZEROS, 1.0)), InputError, "Choose 0 to 1"),
    ],
)
def test_a_bad_posterior_is_refused(posterior, error, message):
    learner = Voter(SIZE)
    learner.posterior = lambda *_: posterior
    with pytest.raises(error, match=message):
        certify(learner, method="pac-bayes")
