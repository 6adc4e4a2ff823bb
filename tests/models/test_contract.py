"""What holds for every method."""

import itertools

import jax
import numpy as np
import pytest

import reed_jax
from reed_jax.models import methods
from reed_jax.models.forward import for_decoder
from reed_jax.ops import Queries
from reed_jax.options import config
from tests.models.problems import (
    DECODERS,
    ENCODERS,
    ENTITIES,
    RELATIONS,
    TRIPLES,
    close,
    named,
    network_of,
    outputs,
    weights_of,
)

TIED = [
    {"layers": 0, "decoder": decoder, "sharing": sharing}
    for decoder in ("td", "sm")
    for sharing in ("shared", "basis", "block")
]
GENERIC = [{"layers": 1, "decoder": "td"}, {"layers": 1, "decoder": "sm"}]


def label(options):
    return "-".join(map(str, options.values()))


def total(weights, network):
    scores = reed_jax.scores(network, weights, TRIPLES)
    return scores.sum(), scores


def test_the_tests_and_the_options_know_every_method():
    assert {*ENCODERS, "ramp"} == {*methods.ENCODERS} == {*config.ENCODER_NAMES} - {"query-ramp"}
    assert {*DECODERS, "td", "sm"} == {*methods.DECODERS} == {*config.DECODER_NAMES}


@pytest.mark.parametrize("encoder", ["ramp", *ENCODERS])
def test_encoder_combines_with_every_decoder(encoder):
    for decoder in ("td", "sm", *DECODERS):
        network = network_of(encoder=encoder, decoder=decoder, layers=1)
        scores = jax.eval_shape(reed_jax.scores, network, weights_of(network), TRIPLES)
        assert scores.shape == (len(TRIPLES), 2), decoder


@pytest.mark.parametrize("options", [*GENERIC, *map(named, ENCODERS + DECODERS)], ids=label)
def test_jit_vmap_and_grad_keep_values_and_dtype(options, float64):
    """At zero weights every distance, and every vector that is normalized, is zero."""
    out = outputs(**options)
    stack = {name: np.stack([x, 0 * x], dtype=np.float32) for name, x in out.params.items()}
    gradient = jax.jit(jax.vmap(jax.grad(total, has_aux=True), (0, None)))
    grads, scores = jax.tree.map(np.asarray, gradient(reed_jax.Weights(stack, {}), out.network))
    assert scores.dtype == np.float32
    close(scores, [out.scores, 0 * out.scores], 1e-4)
    assert all(np.isfinite(x).all() for x in grads.params.values())
    assert any(x[0].any() for x in grads.params.values())


def check_margins(network):
    """Compares every route to a margin with the scores. Returns the weights and all the scores."""
    architecture, weights = network.architecture, weights_of(network)
    decoder, params, (heads, relations, tails) = architecture.decoder, weights.params, TRIPLES.T
    shape = (ENTITIES, RELATIONS, ENTITIES)
    everything = np.indices(shape, np.int32).reshape(3, -1).T
    negatives = np.repeat(TRIPLES[:, None], 4, axis=1)
    negatives[:, ::2, 0], negatives[:, 1::2, 2] = (0, 7), (3, 10)

    @jax.jit
    def run(network, params, everything):
        encoded = for_decoder(network, reed_jax.encode(network, reed_jax.Weights(params, {})))
        queries = Queries.of(everything)
        return (
            decoder.scores(params, encoded, queries),
            decoder.margins(params, encoded, queries),
            decoder.completions(params, encoded, heads, relations, "tail"),
            decoder.completions(params, encoded, tails, relations, "head"),
            decoder.corrupted_margins(params, encoded, TRIPLES, negatives),
        )

    scores, margins, of_tails, of_heads, corrupted = map(
        np.asarray, run(network, params, everything)
    )
    expected = (scores[:, 1] - scores[:, 0]).reshape(shape)
    close(margins, expected.ravel())
    close(corrupted, expected[*np.moveaxis(negatives, 2, 0)])
    # Completions expand a squared distance, so near zero they keep half the digits.
    close(of_tails, expected[heads, relations], 1e-7)
    close(of_heads, expected[:, relations, tails].T, 1e-7)
    return params, scores.reshape(*shape, 2)


@pytest.mark.parametrize("options", [*GENERIC, *TIED, *map(named, DECODERS)], ids=label)
def test_margins_and_completions_equal_the_difference_of_scores(options, float64):
    check_margins(network_of(**options))


def shapes(jaxpr):
    yield from (variable.aval.shape for step in jaxpr.eqns for variable in step.outvars)
    for value in jax.tree.leaves([step.params for step in jaxpr.eqns]):
        if hasattr(value, "eqns"):
            yield from shapes(value)


def squares(**options):
    """Which of d = 20 and the entity count is two axes of one array in a gradient step."""
    network = network_of(layers=0, dim=20, **options)
    traced = jax.make_jaxpr(jax.grad(total, has_aux=True))(weights_of(network), network)
    sizes = itertools.product(set(shapes(traced.jaxpr)), (20, ENTITIES))
    return {size for shape, size in sizes if shape.count(size) > 1}


@pytest.mark.parametrize("decoder", DECODERS)
def test_shallow_model_builds_only_the_matrices_that_its_method_has(decoder):
    assert squares(decoder=decoder) == ({20} if decoder in ("transr", "rescal") else set())


def test_one_hot_inputs_without_layers_do_build_entities_by_entities():
    assert ENTITIES in squares(decoder="sm", inputs="one-hot")
