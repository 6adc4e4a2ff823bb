"""ReED through the certificate protocol."""

import dataclasses

import jax
import numpy as np
import pytest

import reed_jax
from reed_jax import CertifyOptions, Config
from reed_jax.certificates.split import hold_out, whole_pool
from reed_jax.training.posterior import GaussianFamily
from tests import small

DATA = reed_jax.resplit(small.dataset(), 3)
CONFIG = Config(layers=0, decoder="distmult", dim=4, epochs=60, learning_rate=0.05, norm=3)


def error(margins, labels):
    return np.mean(margins * (2 * labels - 1) <= 0)


@pytest.mark.parametrize(
    ("method", "prior"),
    [
        ("holdout", "learned"),
        ("disagreement", "learned"),
        ("pac-bayes", "learned"),
        ("pac-bayes", "label-free"),
    ],
)
def test_the_returned_model_gives_the_certified_verdicts(method, prior):
    result = reed_jax.certify_split(DATA, CONFIG, CertifyOptions(method=method, prior=prior))
    np.testing.assert_allclose(result.model.margins(DATA.unseen.triples), result.margins)
    assert error(result.margins, DATA.unseen.labels) <= result.certificate.bound
    assert result.certificate.is_guarantee
    assert prior == "label-free" or result.certificate.bound < 0.8


def test_the_reference_model_knows_neither_certifying_labels_nor_which_triples_certify():
    """Graph, negatives, penalty, early stopping and thresholds are all in play."""
    config = CONFIG.replace(layers=1, epochs=4, negatives=2, patience=2, thresholds="fitted")
    config, options = (
        config.replace(check_every=2, bound_penalty=0.1),
        CertifyOptions(holdout_share=0.2),
    )
    held = hold_out(whole_pool(DATA.train, DATA.unseen.triples), 0.2, 0).certifying.triples
    certifies = (DATA.train.triples[:, None] == held).all(axis=2).any(axis=1)
    assert certifies.sum() == 16
    flipped = DATA.train._replace(labels=DATA.train.labels ^ certifies).take(slice(None, None, -1))
    other = dataclasses.replace(DATA, train=flipped, valid=DATA.test, test=DATA.valid)
    first, second = (reed_jax.certify_split(data, config, options) for data in (DATA, other))
    jax.tree.map(np.testing.assert_array_equal, first.model.weights, second.model.weights)
    np.testing.assert_array_equal(first.model.thresholds, second.model.thresholds)
    counts = (result.certificate.terms["certifying_errors"] for result in (first, second))
    assert sum(counts) >= 16


@pytest.mark.parametrize("split", ["given", "cover"])
def test_a_split_that_is_not_uniform_gives_no_guarantee(split):
    result = reed_jax.certify_split(dataclasses.replace(DATA, split=split), CONFIG)
    assert not result.certificate.is_guarantee


def test_training_the_posterior_mends_a_poor_prior():
    centre = reed_jax.train(DATA, CONFIG.replace(epochs=1))
    family = GaussianFamily(centre, np.zeros(1))
    many = DATA.full.take(np.tile(np.arange(120), 30))  # enough labels to pay for a long move
    index, (mean, std) = family.train(many, 1000, 8.0)
    assert np.sum(((mean - family.priors[index].mean) / std) ** 2) > 10
    before, after = (
        error(m.margins(many.triples), many.labels) for m in (centre, family.classifier(mean))
    )
    assert after < before - 0.15
