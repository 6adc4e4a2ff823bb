"""One tiny problem in which every axis has its own size, and a model's outputs on it."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from reed_jax import Config, Network, Weights, build_network
from reed_jax.backends import in_float64
from reed_jax.models.decoders import Distance
from reed_jax.models.forward import all_representations, for_decoder, in_chunks
from reed_jax.models.matrices import Lookup
from reed_jax.ops.layouts import lay_out_triples

ENCODERS = ("r-gcn", "wgcn", "compgcn-sub", "compgcn-mult", "compgcn-corr")
TRANSLATIONAL = ("transe", "transh", "transr", "rotate", "pairre")
SEMANTIC = ("rescal", "distmult", "hole", "complex", "analogy", "simple", "quate")
DECODERS = TRANSLATIONAL + SEMANTIC

ENTITIES, RELATIONS, DIM = 11, 3, 8
EDGE_RELATIONS = 2 * RELATIONS + 1
_rng = np.random.default_rng(0)
# The last entity is isolated; one fact is repeated, and one joins an entity to itself.
FACTS = np.concatenate(
    [_rng.integers(0, [10, 3, 10], (14, 3)), [[1, 2, 4], [1, 2, 4], [5, 0, 5]]], dtype=np.int32
)
TRIPLES = np.concatenate([_rng.integers(0, [11, 3, 11], (12, 3)), [[10, 1, 10]]], dtype=np.int32)
FEATURES = {
    "entity_features": _rng.normal(size=(ENTITIES, 6)),
    "relation_features": _rng.normal(size=(EDGE_RELATIONS, 4)),
}


def close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def network_of(*, features=(), layer_aggregators=None, widths=(None, None), **options) -> Network:
    return build_network(
        Config(**{"dim": DIM, "bases": 5, "blocks": 2, **options}),
        FACTS,
        ENTITIES,
        RELATIONS,
        **{name: FEATURES[name] for name in features},
        layer_aggregators=layer_aggregators,
        relation_dim=widths[0],
        decoder_dim=widths[1],
    )


def weights_of(network: Network) -> Weights:
    rng, leaves = np.random.default_rng(1), network.architecture.leaves
    return Weights({leaf.name: 0.4 * rng.normal(size=leaf.shape) for leaf in leaves}, {})


def named(method: str) -> dict[str, Any]:
    """Options that try one named encoder, or one decoder as a shallow model."""
    if method in ENCODERS:
        return {"encoder": method, "decoder": "distmult"}
    return {"layers": 0, "decoder": method}


class Outputs(NamedTuple):
    """Everything but `network` is in NumPy."""

    network: Network
    params: dict[str, np.ndarray]
    layers: list[Any]  # (H, R) after 0, 1, ..., L layers
    messages: list[Any]  # `Family.dense` of W_r and U_r in each layer
    sides: list[Any]  # the same for the families of each score
    scores: np.ndarray


def _dense(family, params, relations, count, width):
    if family is None:
        return None
    if isinstance(family, Lookup):  # it stores some rows, which the oracle puts in place
        return params[family.leaves[0].name]
    return family.dense(params, relations, count, width)


def _widths(rows):
    one_hot = (ENTITIES, EDGE_RELATIONS)
    return [n if x is None else x.shape[1] for x, n in zip(rows, one_hot, strict=True)]


def _compute(network, params, queries, chunk):
    architecture = network.architecture
    layers = all_representations(network, params, propagate=in_chunks(chunk))
    messages, sides = [], []
    for layer, rows in zip(architecture.layers, layers, strict=False):
        families = zip((layer.entity_message, layer.relation_message), _widths(rows), strict=True)
        messages.append([_dense(f, params, rows.relations, EDGE_RELATIONS, n) for f, n in families])
    encoded = for_decoder(network, layers[-1])
    d, k = _widths(encoded.rows)
    for side in architecture.decoder.sides:
        families = zip(side, (d, k, d), strict=True) if isinstance(side, Distance) else [(side, d)]
        sides.append([_dense(f, params, encoded.relations, RELATIONS, n) for f, n in families])
    return layers, messages, sides, architecture.decoder.scores(params, encoded, queries)


@functools.cache
def outputs(*, chunk=None, **options) -> Outputs:
    """Runs a model on TRIPLES in float64."""
    with in_float64():
        network = network_of(**options)
        params = weights_of(network).params
        results = jax.jit(_compute, static_argnums=3)(
            network, params, lay_out_triples(TRIPLES, "buckets"), chunk
        )
    return Outputs(network, params, *jax.tree.map(np.asarray, results))
