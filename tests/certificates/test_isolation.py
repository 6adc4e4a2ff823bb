"""A learner cannot tell the certifying labels, or which triples are certifying."""

import collections
import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks.cheap_learners import Table, Voter, synthetic_pool
from reed_jax.certificates.split import default_holdout_share, hold_out, whole_pool
from reed_jax.errors import InputError
from reed_jax.records import Labelled
from tests.certificates.problems import LABELLED, METHODS, SIZE, UNSEEN, Spy, certify


def shown(**arguments):
    """What the learner is given before it may see a certifying label, as bytes."""
    spy = Spy()
    certify(spy, **arguments)
    calls = [spy.calls[name] for name in ("family", "fit") if name in spy.calls]
    arrays = [array for train, pool in calls for array in (*train, pool)]
    assert all(array.base is None and not array.flags.writeable for array in arrays)
    train = Labelled.join([train for train, _ in calls])
    return tuple(array.tobytes() for array in arrays), train


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_inputs_ignore_the_certifying_labels(method):
    before, train = shown(**method)
    certifying = ~np.isin(LABELLED.triples[:, 0], train.triples[:, 0])
    assert certifying.sum() > 200
    flipped = Labelled(LABELLED.triples, LABELLED.labels ^ certifying)
    assert shown(labelled=flipped, **method)[0] == before


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_inputs_ignore_which_triples_are_certifying_and_which_unseen(method):
    pool, rng = synthetic_pool(8), np.random.default_rng(0)
    by_train = collections.defaultdict(list)
    for rows in itertools.combinations(range(8), 4):
        rest = np.setdiff1d(range(8), rows)
        labelled, unseen = (pool.take(rng.permutation(part)) for part in (rows, rest))
        inputs, train = shown(labelled=labelled, unlabelled=unseen.triples, **method)
        by_train[frozenset(train.triples[:, 0])].append(inputs)
    assert max(map(len, by_train.values())) > 3
    assert all(len(set(inputs)) == 1 for inputs in by_train.values())


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"method": "holdout"}, ["fit"]),
        ({"method": "disagreement"}, ["fit", "refit"]),
        ({"method": "best"}, ["fit", "family", "posterior"]),
        ({"method": "pac-bayes", "prior": "label-free"}, ["family", "posterior"]),
        ({"method": "best", "prior": "label-free"}, ["family", "fit", "posterior"]),
    ],
)
def test_certifying_labels_come_last(options, order):
    spy = Spy()
    certify(spy, **options)
    assert list(spy.calls) == order


def test_with_one_seed_the_three_parts_are_a_uniform_partition():
    """Holding out the same ranks of every labelled set would fail this."""
    pool, counts = synthetic_pool(12), np.zeros(12)
    for rows in map(list, itertools.combinations(range(12), 6)):
        whole = whole_pool(pool.take(rows), np.delete(pool.triples, rows, axis=0))
        counts[hold_out(whole, 1 / 6, seed=0).certifying.triples[:, 0]] += 1
    assert counts.sum() == 924
    assert stats.chisquare(counts).pvalue > 0.01


def test_the_seed_changes_the_split():
    assert shown(certify_seed=1)[0] != shown(certify_seed=0)[0]


def test_holdout_share_follows_the_sizes_unless_it_is_given():
    assert [default_holdout_share(m) for m in (200, 625, 2500, 10**6)] == [0.6, 0.4, 0.2, 0.2]
    sizes = [certify(holdout_share=s).certificate.num_certifying for s in (1e-9, 0.1, 0.9999)]
    assert sizes == [1, 50, 499]


def test_a_refit_that_overwrites_g_changes_neither_its_bound_nor_the_acceptance():
    class Overwriter(Voter):
        def refit(self, start, labelled, unlabelled):
            start.weights[:] *= -1
            return start

    honest = certify(precision=0.7)
    result = certify(Overwriter(SIZE), method="disagreement", precision=0.7)
    assert result.certificate.terms["disagreements"] == UNSEEN.size
    assert result.certificate.bound == 1
    assert result.certificate.holdout_baseline == honest.certificate.bound
    assert result.acceptance == honest.acceptance


def test_a_network_that_learns_outside_its_weights_is_refused():
    class Smuggler(Voter):
        hidden = 0

        def family(self, *arguments):
            return super().family(*arguments)._replace(classifier=lambda w: Table(w + self.hidden))

        def posterior(self, family, train, certifying, *rest):
            self.hidden = self.learn(self.initial, certifying)
            return super().posterior(family, train, certifying, *rest)

    with pytest.raises(InputError, match="outside its weights"):
        certify(Smuggler(SIZE), method="pac-bayes")


def test_a_prior_moved_after_it_was_declared_is_charged_as_declared():
    class Mover(Voter):
        def posterior(self, family, *arguments):
            posterior = super().posterior(family, *arguments)
            family.priors[posterior.prior].mean[:] = posterior.gaussian.mean
            return posterior

    options = {"method": "pac-bayes", "prior": "label-free"}
    assert certify(Mover(SIZE), **options).certificate == certify(**options).certificate
