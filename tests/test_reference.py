"""Every case in tests/reference holds what the authors' PyTorch model computed, in float64."""

import json
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from reed_jax.evaluation.generalization import measure
from reed_jax.models.architecture import resolve
from reed_jax.models.forward import encode, scores
from reed_jax.models.leaves import Weights
from reed_jax.models.network import build_network
from reed_jax.ops.layouts import distinct_pairs
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Labelled, Vocabulary
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

CASES = sorted((pathlib.Path(__file__).parent / "reference").glob("*.json"))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-7)


def named(weights):
    """The file's matrices under the names of our leaves."""
    for index, layer in enumerate(weights["layers"]):
        yield from ((f"layer{index}/{name}", np.array(x)) for name, x in layer.items())
    for name, sides in weights["decoder"].items():
        yield from (
            (f"{side}/{name}", np.array(x))
            for side, x in zip(("false", "true"), sides, strict=True)
        )


def read_rows(leaf, edges):
    """The (matrix, row) of each row of a compact leaf."""
    if leaf.name.endswith("/W_r"):
        senders, relations, _ = distinct_pairs(edges[:, 0], edges[:, 1])
        return relations, senders
    return np.arange(leaf.shape[0]), np.arange(leaf.shape[0])


def compact(network, dense, edges):
    params, rest = {}, {}
    for leaf in network.architecture.leaves:
        array = dense[leaf.name].copy()
        if leaf.compact:
            params[leaf.name] = jnp.asarray(array[read_rows(leaf, edges)])
            array[read_rows(leaf, edges)] = 0
            rest[leaf.name] = jnp.asarray(np.sum(array**2, axis=(1, 2)))
        else:
            params[leaf.name] = jnp.asarray(array.reshape(leaf.shape))
    return Weights(params, rest)


def written_out(leaf, weights, start, dense, edges):
    """Unread rows are their initial values, scaled as their squared norm says."""
    if not leaf.compact:
        return np.reshape(weights.params[leaf.name], dense[leaf.name].shape)
    growth = np.sqrt(weights.rest[leaf.name] / np.maximum(start.rest[leaf.name], 1e-300))
    array = dense[leaf.name] * growth[:, None, None]
    array[read_rows(leaf, edges)] = weights.params[leaf.name]
    return array


def test_there_are_cases():
    assert len(CASES) >= 6


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_equals_the_authors_model(path, float64):
    case = json.loads(path.read_text())
    dense, after, edges = (
        dict(named(case["weights"])),
        case["after_10_steps"],
        np.array(case["message_edges"]),
    )
    sizes = case["num_entities"], case["num_relations"]
    features = {
        k: case[x] and np.array(case[x])
        for k, x in [("entity_features", "X_ent"), ("relation_features", "X_rel")]
    }
    config = Config(
        decoder=case["decoder"],
        aggregator=case["aggregator"],
        layers=case["num_layers"],
        dim=len(case["H"][0]),
        inputs="features" if case["X_ent"] else "one-hot",
        margin=case["margin"],
        norm=case["s"],
        learning_rate=case["learning_rate"],
        epochs=10,
    )
    facts = edges[edges[:, 1] < sizes[1]]
    widths = {"relation_dim": len(case["R"][0]), "decoder_dim": dense["true/Ubar_r"].shape[-1]}
    network = build_network(config, facts, *sizes, **features, **widths)
    graph = network.graph
    built = np.stack([graph.senders, graph.edges.relations, graph.receivers], axis=1)
    assert sorted(built.tolist()) == (sorted(edges.tolist()) if config.layers else [])
    assert {leaf.name for leaf in network.architecture.leaves} == dense.keys()
    start, train = (
        compact(network, dense, edges),
        Labelled(np.array(case["triples"]), np.array(case["labels"], bool)),
    )

    entities, relations = jax.jit(encode)(network, start)
    assert_close(entities, case["H"])
    assert_close(np.eye(2 * sizes[1] + 1) if relations is None else relations, case["R"])
    assert_close(jax.jit(scores)(network, start, train.triples), case["scores"])

    vocabulary = Vocabulary(*(tuple(map(str, range(n))) for n in sizes))
    dataset = Dataset("case", vocabulary, train, Labelled.empty(), Labelled.empty())
    untrained = Untrained(
        resolve(config, has_features=bool(case["X_ent"])), vocabulary, facts, network
    )
    model = Run(untrained, train, weights=start).finish()

    assert_close(model.history.losses, after["hinge_losses"])
    final = dict(named(after["weights"]))
    for leaf in network.architecture.leaves:
        assert_close(written_out(leaf, model.weights, start, dense, edges), final[leaf.name])
    assert_close(jax.jit(scores)(network, model.weights, train.triples), after["scores"])
    assert_close(model.margins(train.triples), np.diff(after["scores"])[:, 0])
    errors = measure(model, dataset)
    assert_close(errors["empirical_loss"], after["margin_loss"])
    assert_close(errors["expected_loss"], after["zero_one_loss"])
