"""The Linen modules create the pure functions' weights, and give their results."""

import jax
import numpy as np
import pytest

import reed_jax
from tests.models.problems import TRIPLES, close, network_of, weights_of


def variables_of(module, network, *arguments):
    """The variables that `init` declares, filled with known weights."""
    declared = jax.eval_shape(module.init, jax.random.key(0), network, *arguments)
    params = weights_of(network).params
    return declared, jax.tree.map_with_path(
        lambda path, _: params[path[-1].key.split("@")[0]], declared
    )


@pytest.mark.parametrize("options", [{}, {"encoder": "wgcn", "decoder": "transh"}])
def test_modules_equal_the_pure_functions(options, float64):
    network, module = network_of(layers=1, **options), reed_jax.ReedModule()
    weights, (declared, variables) = weights_of(network), variables_of(module, network, TRIPLES)
    assert module.weights(declared) == jax.eval_shape(
        reed_jax.init_weights, network, jax.random.key(0)
    )

    @jax.jit
    def run(network, variables, weights):
        parts = {
            part: {kind: each[part] for kind, each in variables.items() if part in each}
            for part in ("encoder", "decoder")
        }
        final = reed_jax.EncoderModule().apply(parts["encoder"], network)
        scores = reed_jax.DecoderModule().apply(parts["decoder"], network, final, TRIPLES)
        pure = reed_jax.scores(network, weights, TRIPLES)
        whole = module.apply(variables, network, TRIPLES)
        return (final.entities, scores, whole), (
            reed_jax.encode(network, weights).entities,
            pure,
            pure,
        )

    for actual, expected in zip(*run(network, variables, weights), strict=True):
        close(actual, expected)


def test_init_draws_each_leaf_with_its_own_deviation():
    network, module = network_of(layers=0, decoder="distmult", dim=400), reed_jax.ReedModule()
    params = module.weights(jax.jit(module.init)(jax.random.key(0), network, TRIPLES)).params
    deviations = {name: np.std(np.asarray(x)) for name, x in params.items()}
    assert deviations == pytest.approx({"entities": 0.05, "false/r": 0.5, "true/r": 0.5}, rel=0.1)
    assert not np.array_equal(params["false/r"], params["true/r"])
