"""The generic encoder and decoders against the dense equations."""

import numpy as np
import pytest
import scipy.linalg

from reed_jax.options.config import AGGREGATORS
from tests.models.generic import check_decoder, check_encoder, diffusion, unit
from tests.models.problems import (
    DIM,
    EDGE_RELATIONS,
    ENTITIES,
    FEATURES,
    close,
    network_of,
    outputs,
)

ACTIVATIONS = {"phi": "leaky-relu", "rho": "elu", "psi": "tanh"}
BOTH = tuple(FEATURES)
CASES = {
    "one-hot": {"aggregator": "sum"},
    "embedding": {"inputs": "embedding", "aggregator": "symmetric", "decoder": "sm"},
    "features": {"features": BOTH, "aggregator": "relation-mean"},
    "entity features": {"features": BOTH[:1], "layers": 1, "phi": "relu"},
    "weights by layer": {"layers": 3, "layer_aggregators": ("sum", "symmetric", "mean")},
    "floor": {"entity_floor": 0.8, "decoder": "sm"},
    "shared": {"sharing": "shared"},
    "shared features": {"sharing": "shared", "features": BOTH, "decoder": "sm", "layers": 1},
    "basis": {"sharing": "basis"},
    "basis features": {"sharing": "basis", "features": BOTH, "decoder": "sm", "layers": 1},
    "block": {"sharing": "block", "features": BOTH},
    "block embedding": {"sharing": "block", "decoder": "sm", "layers": 1},
    "chunked": {"chunk": 13},
    "chunked basis": {"chunk": 13, "sharing": "basis", "layers": 1},
}


def run(case):
    return outputs(**ACTIVATIONS | CASES[case], widths=(10, 12))


@pytest.mark.parametrize("case", CASES)
def test_model_equals_the_dense_equations(case):
    options, out = ACTIVATIONS | CASES[case], run(case)
    default = [options.get("aggregator", "mean")] * options.get("layers", 2)
    diffusions = map(diffusion, options.get("layer_aggregators", default))
    check_encoder(out, diffusions, *(options[k] for k in ACTIVATIONS), options.get("entity_floor"))
    check_decoder(out)


def test_inputs_are_identities_tables_or_the_features():
    assert run("one-hot").layers[0] == (None, None)
    embedded = run("embedding")
    for actual, name in zip(embedded.layers[0], ("entities", "relations"), strict=True):
        close(actual, embedded.params[name])
    for actual, given in zip(run("features").layers[0], FEATURES.values(), strict=True):
        close(actual, given)


def test_floor_gives_long_rows_unit_length_and_leaves_short_ones_shorter():
    lengths = np.linalg.norm([rows.entities for rows in run("floor").layers[1:]], axis=2)
    assert lengths.max() == pytest.approx(1) and lengths.min() < 0.99


@pytest.mark.parametrize("decoder", ["td", "sm"])
@pytest.mark.parametrize("inputs", ["one-hot", "embedding"])
def test_without_layers_the_decoder_reads_the_inputs(decoder, inputs):
    out = outputs(layers=0, decoder=decoder, inputs=inputs, entity_floor=1.1)
    close(out.layers[0].entities, unit(out.params.get("entities", np.eye(ENTITIES)), 1.1))
    check_decoder(out)


def test_sharing_ties_the_matrices_as_documented():
    shared, basis, block = (run(case) for case in ("shared", "basis", "block"))
    one = shared.params["layer1/W_r"]
    close(shared.messages[1][0], np.broadcast_to(one, (EDGE_RELATIONS, DIM, DIM)))
    mixtures, bases = (basis.params[f"layer1/W_r.{part}"] for part in ("mixtures", "bases"))
    close(basis.messages[1][0], np.tensordot(mixtures, bases, 1))
    close(block.messages[0][0], [scipy.linalg.block_diag(*b) for b in block.params["layer0/W_r"]])


@pytest.mark.parametrize("aggregator", AGGREGATORS)
@pytest.mark.parametrize("self_loops", [True, False])
def test_graph_lists_the_entries_of_every_diffusion_matrix(aggregator, self_loops):
    graph = network_of(encoder="ramp" if self_loops else "r-gcn", aggregator=aggregator).graph
    actual = np.zeros((EDGE_RELATIONS, ENTITIES, ENTITIES))
    where = tuple(map(np.asarray, (graph.edges.relations, graph.receivers, graph.senders)))
    np.add.at(actual, where, np.asarray(graph.edges.weights)[:, 0])
    close(actual, diffusion(aggregator, self_loops), 1e-6)
    assert (np.diff(where[1]) >= 0).all()
