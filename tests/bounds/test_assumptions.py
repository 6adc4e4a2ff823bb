"""Ways in which an honest user could break a guarantee's assumptions. None may pass for one.

The labels are coins, so any true bound on the unseen error is near one half.
"""

import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import reed_jax
from reed_jax import Config
from reed_jax.models.losses import signed
from tests import small

SIZE = 1500
CONFIG = Config(
    decoder="sm", layers=1, dim=4, norm=2, graph_share=0, epochs=200, learning_rate=0.05
)


@functools.cache
def coins():
    """Each entity is in one triple."""
    triples = np.arange(SIZE, dtype=np.int32)[:, None] * np.int32([1, 0, 1])
    pool = reed_jax.Labelled(triples, np.random.default_rng(0).random(SIZE) < 0.5)
    vocabulary = reed_jax.Vocabulary(tuple(f"e{i}" for i in range(SIZE)), ("r",))
    parts = (pool.take(slice(1200)), reed_jax.Labelled.empty(), pool.take(slice(1200, None)))
    return reed_jax.resplit(reed_jax.Dataset("coins", vocabulary, *parts), 1)


def error(model, part):
    return np.mean((model.margins(part.triples) > 0) != part.labels)


def claims(data):
    """Whether each of the two is a guarantee, and whether it is true."""
    certified = reed_jax.certify_split(data, CONFIG)
    certificate, model = certified.certificate, reed_jax.train(data, CONFIG)
    measured = reed_jax.measured_bound(model, deviations=0.05, draws=4)
    return [
        (certificate.is_guarantee, error(certified.model, data.unseen) <= certificate.bound),
        (measured.is_guarantee, error(model, data.unseen) <= measured.weights.unseen),
    ]


def test_features_made_from_the_training_facts_need_a_split_drawn_after_them():
    marked = np.isin(np.arange(SIZE), coins().train.positives[:, 0])
    table = pd.DataFrame(
        {"name": coins().vocabulary.entities, "a": 1.0 * marked, "b": 1.0 * ~marked}
    )
    data = reed_jax.load_dataset(coins(), entity_features=table)
    np.testing.assert_array_equal(data.test.triples, coins().test.triples)
    assert claims(data) == [(False, False)] * 2

    # Even the seed of the split that they came from draws another.
    again = reed_jax.load_dataset(
        data, split="uniform", split_seed=1, valid_share=0, test_share=0.2
    )
    assert claims(again) == [(True, True)] * 2
    given = dataclasses.replace(data, split="given")
    assert reed_jax.resplit(given, 1).test.triples.tolist() != data.test.triples.tolist()
    unread = CONFIG.replace(inputs="embedding", epochs=0)
    assert reed_jax.certify_split(data, unread).certificate.is_guarantee


def test_a_split_of_ones_own_does_not_pass_for_the_one_that_was_drawn():
    pool = coins().full.take(np.argsort(coins().full.labels, kind="stable"))
    own = dataclasses.replace(
        coins(), train=pool.take(slice(600)), test=pool.take(slice(600, None))
    )
    result = reed_jax.certify_split(own, CONFIG.replace(layers=0, decoder="distmult", epochs=1))
    assert (result.certificate.is_guarantee, result.certificate.sampling) == (False, "altered")


def test_only_the_centre_that_the_library_draws_gives_a_guarantee():
    config = CONFIG.replace(layers=0, decoder="distmult", normalization="none", epochs=200)
    first = reed_jax.train(coins(), config)
    second = reed_jax.train(coins(), config, weights=first.weights)
    result = reed_jax.measured_bound(second, centre=first.weights, draws=4)
    assert result.weights.unseen < error(second, coins().unseen) and not result.is_guarantee
    drawn = reed_jax.initial_weights(second.network, config)
    assert reed_jax.measured_bound(second, centre=drawn, draws=4).is_guarantee


def test_a_graph_of_training_facts_is_not_taken_for_a_fixed_one():
    config = CONFIG.replace(epochs=0, graph_share=0.5)
    model = reed_jax.train(coins(), config)
    vouched = functools.partial(
        reed_jax.measured_bound, graph_is_fixed=True, deviations=1.0, draws=1
    )
    assert not vouched(model).is_guarantee
    assert vouched(model, reed_jax.resplit(coins(), 2)).is_guarantee


def test_no_earlier_split_comes_back():
    loaded = reed_jax.load_dataset(small.dataset(), split="uniform", split_seed=3)
    splits = list(itertools.accumulate([7, 3, 7, 7, 0, 0, 3], reed_jax.resplit, initial=loaded))
    splits.append(reed_jax.load_dataset(loaded, split="uniform"))
    assert len({split.test.triples.tobytes() for split in splits}) == len(splits)
    config = Config(layers=0, decoder="distmult", dim=2, epochs=0)
    assert all(reed_jax.certify_split(split, config).certificate.is_guarantee for split in splits)


def test_the_measured_bound_does_not_depend_on_the_number_of_threads():
    """BLAS shares a long sum among its threads, which changes the last bits."""
    model = reed_jax.train(coins(), CONFIG.replace(layers=0, decoder="distmult", dim=32, epochs=5))
    bounds = []
    for threads in (1, 2):
        with threadpoolctl.threadpool_limits(threads):
            bounds.append(reed_jax.measured_bound(model, draws=2).bound)
    assert bounds[0] == bounds[1]


def test_training_on_the_bound_takes_any_config():
    config = Config(layers=0, decoder="complex", dim=2, loss="one-vs-all", rivals=4, epochs=2)
    model, _ = reed_jax.train_on_bound(coins(), config.replace(optimizer="adagrad"))
    assert (model.config.rivals, len(model.history.losses)) == (0, 2)


def test_training_labels_that_were_edited_after_the_draw_are_noticed(tmp_path):
    train, config = coins().train, Config(layers=0, decoder="distmult", dim=2, epochs=0)
    edited = dataclasses.replace(coins(), train=train._replace(labels=train.triples[:, 0] % 2 == 0))
    assert reed_jax.is_as_drawn(coins()) and not reed_jax.is_as_drawn(edited)
    assert reed_jax.is_as_drawn(reed_jax.resplit(edited, 2))
    reed_jax.save_model(reed_jax.train(edited, config), tmp_path)
    assert not reed_jax.is_as_drawn(reed_jax.load_model(tmp_path).dataset)


def test_labels_of_0_and_1_are_bools_and_others_are_refused():
    train = coins().train
    data = dataclasses.replace(coins(), train=train._replace(labels=train.labels.astype(np.uint8)))
    assert data.fingerprint == coins().fingerprint
    assert signed(np.ones(2), np.uint8([0, 1])).tolist() == [-1, 1]
    with pytest.raises(reed_jax.InputError, match="must be bools"):
        dataclasses.replace(coins(), train=train._replace(labels=2 * train.labels - 1))
