"""Normalization, batches, negatives and losses, each against a direct computation."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special

import reed_jax
from reed_jax import Config, Weights
from reed_jax.models.leaves import squared_norms
from reed_jax.models.losses import margin_errors
from reed_jax.training.inputs import (
    Batch,
    StaticOptions,
    TracedOptions,
    batch_stream,
    training_arrays,
)
from reed_jax.training.negatives import build_sampler, corrupt
from reed_jax.training.neighbours import edge_starts, encode_sampled
from reed_jax.training.objective import _dropout, batch_loss
from tests import small

TRAIN = small.dataset().train
KEY = jax.random.key(0)


def norms(network, weights):
    squares = [squared_norms(x, weights, network.owners) for x in network.architecture.leaves]
    return np.sqrt(np.concatenate(squares))


@pytest.mark.parametrize("mode", ["rescale", "clip", "none"])
def test_normalization_is_an_optax_transform(mode):
    network, weights = small.model(layers=1)
    optimizer = optax.chain(
        optax.sgd(0.1), reed_jax.normalize_weights(network, weights.rest, mode, 1.5)
    )
    updates, state = jax.jit(optimizer.update)(
        weights.params, optimizer.init(weights.params), weights.params
    )
    stepped = norms(
        network, weights._replace(params=jax.tree.map(lambda x: 0.9 * x, weights.params))
    )
    assert stepped.min() < 1.5 < stepped.max()
    expected = {
        "rescale": np.full_like(stepped, 1.5),
        "clip": np.minimum(stepped, 1.5),
        "none": stepped,
    }
    after = Weights(optax.apply_updates(weights.params, updates), state[-1].rest)
    np.testing.assert_allclose(norms(network, after), expected[mode], rtol=1e-5)


def test_a_tie_or_a_nan_is_an_error():
    margins, labels = (
        np.array([0.5, 0.6, -0.5, -0.6, np.nan, np.nan, 0]),
        np.array([1, 1, 0, 0, 1, 0, 1], bool),
    )
    assert margin_errors(margins, labels, 0.5).tolist() == [
        True,
        False,
        True,
        False,
        True,
        True,
        True,
    ]
    assert margin_errors(margins, labels).tolist() == [False] * 4 + [True] * 3


def test_each_epoch_uses_each_triple_once_and_resumes_in_place():
    config = Config(layers=0, batches=7, negatives=1)
    batches = list(itertools.islice(batch_stream(TRAIN, config, 0), 14))
    for epoch in (batches[:7], batches[7:]):
        for rows, size in zip(
            zip(*epoch, strict=True), (TRAIN.size, TRAIN.labels.sum()), strict=True
        ):
            assert sorted(x for x in np.concatenate(rows) if x >= 0) == list(range(size))
    assert not np.array_equal(batches[0].labelled, batches[7].labelled)
    np.testing.assert_array_equal(
        next(batch_stream(TRAIN, config, 9)).labelled, batches[9].labelled
    )


@pytest.mark.parametrize("kind", ["uniform", "relation", "mixed"])
def test_negatives_are_corruptions_and_never_excluded_triples(kind):
    facts, pool = TRAIN.positives, small.dataset().unseen.triples
    sampler = build_sampler(facts, pool, small.RELATIONS)
    triples, usable = jax.device_get(
        jax.jit(corrupt, static_argnums=(3, 4, 5))(KEY, sampler, facts, 400, kind, small.ENTITIES)
    )
    assert ((triples != facts[:, None]).sum(axis=2) <= 1).all()
    expected = set()
    for (h, r, t), end in itertools.product(facts.tolist(), (0, 2)):
        options = (
            facts[facts[:, 1] == r, end].tolist() if kind == "relation" else range(small.ENTITIES)
        )
        expected |= {(e, r, t) if end == 0 else (h, r, e) for e in options}
    assert set(map(tuple, triples.reshape(-1, 3).tolist())) == expected
    allowed = expected - set(map(tuple, np.concatenate([facts, pool]).tolist()))
    used = set(map(tuple, triples[usable].tolist()))
    assert used <= allowed
    assert len(used) > 0.95 * len(allowed)


@pytest.mark.parametrize(
    "options",
    [{"loss": "hinge"}, {"loss": "cross-entropy", "negatives": 3}, {"loss": "one-vs-all"}],
    ids=lambda options: options["loss"],
)
def test_a_batch_loss_equals_the_sum_written_out(options):
    network, weights = small.model(layers=0, decoder="transr")
    config = Config(batches=7, contrast_weight=0.3, margin=0.2, **options)
    arrays = training_arrays(network, config, TRAIN)
    batch = list(itertools.islice(batch_stream(TRAIN, config, 0), 7))[-1]
    assert -1 in batch.labelled
    every = np.stack(np.indices((small.ENTITIES, small.RELATIONS, small.ENTITIES)), axis=-1)
    table = np.diff(jax.jit(reed_jax.scores)(network, weights, every.reshape(-1, 3))).reshape(
        every.shape[:3]
    )
    triples, labels = TRAIN.take(batch.labelled[batch.labelled >= 0])
    signed = np.where(labels, 1, -1) * table[*triples.T]
    total = np.sum(
        np.maximum(0.2 - signed, 0) if config.loss == "hinge" else np.log1p(np.exp(-signed))
    )
    if config.negatives:
        facts, key = TRAIN.positives[np.maximum(batch.facts, 0)], jax.random.split(KEY, 3)[0]
        fresh, usable = corrupt(key, arrays.sampler, facts, 3, "uniform", small.ENTITIES)
        each = np.log1p(np.exp(table[*np.asarray(fresh).transpose(2, 0, 1)])) * usable
        total += 0.3 * each[batch.facts >= 0].sum() / 3
    if config.loss == "one-vs-all":
        for h, r, t in TRAIN.positives[batch.facts[batch.facts >= 0]]:
            total -= (
                0.3
                * (special.log_softmax(table[h, r])[t] + special.log_softmax(table[:, r, t])[h])
                / 2
            )
    arguments = (StaticOptions.of(config), arrays, TracedOptions.of(config), batch, KEY)
    actual = jax.jit(batch_loss, static_argnums=1)(weights.params, *arguments)
    np.testing.assert_allclose(actual, total / len(labels), rtol=1e-4)


def test_dropout_drops_its_rate_and_keeps_the_mean():
    dropped = _dropout(KEY, jnp.asarray(0.3))(0, jnp.ones((301, 201)))
    np.testing.assert_allclose([np.mean(dropped == 0), np.mean(dropped)], [0.3, 1], atol=0.01)


def test_sampled_neighbourhoods_average_to_the_whole_graph():
    """Without activations the encoder is linear in each layer's draw, so the mean is exact."""
    network, weights = small.model(layers=2, inputs="embedding", phi="identity", encoder="r-gcn")
    roots, starts = jnp.array([3, 10, 3, 7]), edge_starts(network)
    draws = jax.jit(
        jax.vmap(
            lambda key: encode_sampled(key, network, weights.params, starts, roots, 3).entities
        )
    )(jax.random.split(KEY, 4000))
    error = np.abs(draws.mean(axis=0) - jax.jit(reed_jax.encode)(network, weights).entities[roots])
    assert (error <= 5 * draws.std(axis=0) / 4000**0.5 + 1e-4).all()
    assert draws[:, 0].std() > 0


def test_a_sampled_batch_scores_the_right_triples():
    network, weights = small.model(layers=0, decoder="complex")
    losses = []
    for neighbours in (0, 2):
        config = Config(negatives=2, neighbours=neighbours)
        arguments = (
            StaticOptions.of(config),
            training_arrays(network, config, TRAIN),
            TracedOptions.of(config),
        )
        losses.append(
            jax.jit(batch_loss, static_argnums=1)(
                weights.params, *arguments, Batch(None, None), KEY
            )
        )
    np.testing.assert_allclose(*losses, rtol=1e-5)
