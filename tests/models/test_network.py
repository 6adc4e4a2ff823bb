"""A network's graph is the truth, and weights or triples that do not fit it are refused."""

import pickle

import flax.serialization
import jax
import jraph
import numpy as np
import pytest

import reed_jax
from reed_jax import Config, InputError, build_network
from tests import small
from tests.models.problems import ENTITIES, FACTS, FEATURES, RELATIONS, TRIPLES, close, weights_of

CONFIG = Config(dim=4, layers=2, aggregator="sum")
# The same graph with its entities renamed, so that every shape is the same.
RENAMED = np.stack([(FACTS[:, 0] + 1) % ENTITIES, FACTS[:, 1], (FACTS[:, 2] + 1) % ENTITIES], 1)
encode = jax.jit(reed_jax.encode)


def on_features(facts, features):
    return build_network(CONFIG, facts, ENTITIES, RELATIONS, entity_features=features)


def test_a_batch_of_graphs_encodes_each_as_it_does_alone(float64):
    features = FEATURES["entity_features"]
    first, second = on_features(FACTS, features), on_features(RENAMED[:9], features[::-1])
    both = first.replace(
        graph=jraph.batch([first.graph, second.graph]),
        features=first.features._replace(entities=np.concatenate([features, features[::-1]])),
    )
    weights = weights_of(first)
    alone = [encode(network, weights).entities for network in (first, second)]
    close(encode(both, weights).entities, np.concatenate(alone))

    lacks_features = first.replace(graph=both.graph)
    with pytest.raises(InputError, match="Give a row of H for every node"):
        reed_jax.encode(lacks_features, weights)
    assert np.isnan(encode(lacks_features, weights).entities).all()


def test_new_senders_change_the_result_as_the_layer_says(float64):
    network = build_network(CONFIG.replace(layers=1), FACTS, ENTITIES, RELATIONS, **FEATURES)
    params = weights_of(network).params
    graph = network.graph._replace(senders=network.graph.senders[::-1])
    changed = encode(network.replace(graph=graph), params).entities
    layer = reed_jax.RampParams(*(params[f"layer0/{x}"] for x in reed_jax.RampParams._fields))
    expected, _ = reed_jax.ramp_layer(
        layer._replace(W_0=layer.W_0[0], U_0=layer.U_0[0]),
        graph._replace(nodes=FEATURES["entity_features"]),
        FEATURES["relation_features"],
        "sum",
    )
    close(changed, expected.nodes)
    assert not np.allclose(changed, encode(network, params).entities)


@pytest.fixture(scope="module")
def one_hot():
    network, other = (build_network(CONFIG, x, ENTITIES, RELATIONS) for x in (FACTS, RENAMED))
    return network, other, jax.jit(reed_jax.init_weights)(network, jax.random.key(0))


@pytest.mark.parametrize(
    "carried",
    [
        lambda weights: weights,
        lambda weights: reed_jax.Weights(*jax.tree.map(lambda x: 2 * x, weights)),
        lambda weights: pickle.loads(pickle.dumps(weights)),
        lambda x: flax.serialization.from_bytes(x, flax.serialization.to_bytes(x)),
    ],
)
def test_one_hot_weights_are_refused_on_another_graph_of_the_same_size(one_hot, carried):
    network, other, weights = one_hot
    weights = carried(weights)
    shapes = [[leaf.shape for leaf in x.architecture.leaves] for x in (network, other)]
    assert shapes[0] == shapes[1]
    for function in (
        reed_jax.encode,
        lambda *both: reed_jax.scores(*both, TRIPLES),
        lambda *both: reed_jax.explicit_bound(*both, 5, 13, 0.5),
        lambda *both: reed_jax.tight_bound(*both, TRIPLES, 5, 0.5),
    ):
        with pytest.raises(InputError, match="made for another graph"):
            jax.eval_shape(function, other, weights)
    assert jax.eval_shape(reed_jax.scores, network, weights, TRIPLES).shape == (13, 2)


def test_restored_weights_keep_their_own_graph(one_hot):
    _, other, weights = one_hot
    like = jax.eval_shape(reed_jax.init_weights, other, jax.random.key(0))
    restored = flax.serialization.from_bytes(like, flax.serialization.to_bytes(weights))
    with pytest.raises(InputError, match="made for another graph"):
        reed_jax.encode(other, restored)


def test_a_one_hot_network_runs_on_part_of_its_graph_and_on_no_other(one_hot):
    network, other, weights = one_hot
    graph, kept = network.graph, np.arange(len(network.graph.senders)) % 3 > 0
    ends = {name: getattr(graph, name)[kept] for name in ("senders", "receivers")}
    part = graph._replace(edges=jax.tree.map(lambda x: x[kept], graph.edges), **ends)
    muted = graph._replace(edges=graph.edges._replace(weights=kept[:, None] * graph.edges.weights))
    results = [encode(network.replace(graph=x), weights).entities for x in (part, muted)]
    close(*results, 1e-4)

    with pytest.raises(InputError, match="has no weights"):
        reed_jax.encode(network.replace(graph=other.graph), weights)
    assert np.isnan(encode(network.replace(graph=other.graph), weights).entities).all()


@pytest.mark.parametrize("triples", [TRIPLES[:, :2], TRIPLES.T, TRIPLES[0], 1.0 * TRIPLES])
def test_triples_of_another_shape_or_type_are_refused(one_hot, triples):
    network, _, weights = one_hot
    for function in (reed_jax.scores, lambda *first: reed_jax.tight_bound(*first, 2, 0.5)):
        with pytest.raises(InputError, match="head, relation and tail ids"):
            jax.eval_shape(function, network, weights, triples)


def test_weights_of_another_architecture_are_refused(one_hot):
    network, _, weights = one_hot
    wider = build_network(CONFIG.replace(dim=5), FACTS, ENTITIES, RELATIONS)
    with pytest.raises(InputError, match=r"must have shape \[3, 5, 5\], but has \[3, 4, 4\]"):
        reed_jax.scores(wider, weights, TRIPLES)
    with pytest.raises(InputError, match="2 arrays named"):
        reed_jax.scores(network, [weights.params, weights.params], TRIPLES)
    with pytest.raises(InputError, match="no array named"):
        reed_jax.scores(network, {}, TRIPLES)


def test_scores_treat_ids_as_the_layer_does():
    network, weights = small.model(layers=1)
    good, run = np.array([[0, 1, 2], [10, 2, 3]]), jax.jit(reed_jax.scores)
    for bad in ([[0, 1, 11]], [[-1, 1, 2]], [[0, 3, 2]], [[2**32 + 1, 1, 2]]):
        with pytest.raises(InputError, match="but ids run from 0"):
            jax.eval_shape(lambda bad=bad: reed_jax.scores(network, weights, np.array(bad)))
    assert np.isnan(run(network, weights, good + 1)).all()
    close(run(network, weights, good.astype(np.uint8)), run(network, weights, good))


def test_half_precision_weights_are_summed_in_float32():
    star = np.stack([np.arange(1, 3001), np.zeros(3000, int), np.zeros(3000, int)], axis=1)
    network = reed_jax.build_network(Config(layers=1, dim=2, inputs="embedding"), star, 3001, 1)
    ones = {x.name: np.ones(x.shape, jax.numpy.bfloat16) for x in network.architecture.leaves}
    close(jax.jit(reed_jax.encode)(network, ones).entities[0], [6, 6], 1e-4)
