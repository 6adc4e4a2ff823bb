"""Forward mode and second derivatives of the scores and every bound, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import reed_jax
from reed_jax import Config
from reed_jax.bounds import smooth_unseen_error_bound
from tests import small


def terms(network, weights, data, layout=None):
    triples, m = data.full.triples, data.train.size
    factors = reed_jax.measure_factors(network, weights, m, len(triples), sharpness=8.0)
    return jnp.stack(
        [
            jnp.mean(jnp.sin(reed_jax.scores(network, weights, triples, layout=layout))),
            reed_jax.log_order_term(factors, 0.5),
            reed_jax.explicit_bound(network, weights, m, len(triples), 0.5).log_gap,
            reed_jax.tight_bound(network, weights, triples, m, 0.5).log_gap,
        ]
    )


def along_a_line(function, tree):
    """`function` at `tree` plus t times a random direction, as a function of t."""
    rng = np.random.default_rng(3)
    direction = jax.tree.map(lambda x: rng.normal(size=x.shape) * np.abs(x).mean(), tree)
    return lambda t: function(jax.tree.map(lambda x, v: x + t * v, tree, direction))


def check_two_derivatives(line, step=1e-6):
    """The slope is taken in reverse mode and then differentiated forwards, as `hessian` does."""

    def value_and_slope(t):
        value, pull_back = jax.vjp(line, t)
        return value, jax.vmap(pull_back)(jnp.eye(len(value)))[0]

    evaluate = jax.jit(lambda t: jax.jvp(value_and_slope, (t,), (1.0,)))
    (_, backward), (forward, curvature) = evaluate(0.0)
    ahead, behind = (np.array(evaluate(t)[0]) for t in (step, -step))
    slopes, curvatures = (ahead - behind) / (2 * step)
    assert (np.abs(curvature) > 1e-9).all()
    np.testing.assert_allclose(forward, backward, rtol=1e-8)
    np.testing.assert_allclose(forward, slopes, rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(curvature, curvatures, rtol=1e-4, atol=1e-7)


def test_in_the_weights(float64):
    network, weights = small.model(layers=1, decoder="td", inputs="embedding", phi="tanh")
    layout = reed_jax.lay_out(network, "buckets")
    line = along_a_line(lambda p: terms(network, p, small.dataset(), layout), weights.params)
    check_two_derivatives(line)


@pytest.mark.slow
def test_in_the_weights_of_two_layers_on_umls(float64):
    data = reed_jax.load_dataset("umls")
    network = reed_jax.network_for(data, Config(dim=3, layers=2, decoder="td", phi="tanh"))
    layout, rng = reed_jax.lay_out(network, "buckets"), np.random.default_rng(0)
    assert len(layout.tiling.groups) > 1
    params = {x.name: rng.normal(0, 0.5, x.shape) for x in network.architecture.leaves}
    check_two_derivatives(along_a_line(lambda p: terms(network, p, data, layout), params))


def test_in_the_features_and_edge_weights(float64, optimized):
    """JAX 0.12.2 gives NaN here if it compiles without optimizing, though not op by op."""
    network, weights = small.model(layers=1, decoder="sm", inputs="features", phi="tanh")
    edges = network.graph.edges

    def of_inputs(inputs):
        features, edge_weights = inputs
        graph = network.graph._replace(edges=edges._replace(weights=edge_weights))
        changed = network.replace(graph=graph, features=features)
        return terms(changed, weights, small.dataset(features=True))

    # Equal weights would tie in the largest sum of a relation, which has no derivative there.
    uneven = np.random.default_rng(0).uniform(0.5, 1.5, edges.weights.shape)
    check_two_derivatives(along_a_line(of_inputs, (network.features, uneven)))


@pytest.mark.parametrize("budget", [3.0, 40.0, 900.0])
def test_the_hessian_of_the_smooth_bound(budget, float64):
    def bound(point):
        return smooth_unseen_error_bound(*point, 300, 400)

    point, steps = np.array([0.1, budget]), 1e-6 * np.diag([1, budget])
    gradient = jax.jit(jax.grad(bound))
    expected = [(gradient(point + h) - gradient(point - h)) / (2 * h.sum()) for h in steps]
    np.testing.assert_allclose(jax.jit(jax.hessian(bound))(point), expected, rtol=1e-5)
