"""The paper's factors and order terms, against the poster's formulas written out in NumPy."""

import math

import jax
import numpy as np
import pytest

import reed_jax
from reed_jax import log_order_term, log_simplified_term, measure_factors
from tests import small

M, N, MARGIN, DELTA = 80, 120, 0.5, 0.05
measure = jax.jit(measure_factors, static_argnums=(2, 3))


def dense_adjacency(network):
    graph = network.graph
    s = np.zeros((2 * small.RELATIONS + 1, small.ENTITIES, small.ENTITIES))
    where = (graph.edges.relations, graph.receivers, graph.senders)
    np.add.at(s, tuple(map(np.asarray, where)), graph.edges.weights[:, 0])
    return s


@pytest.mark.parametrize(
    ("decoder", "layers", "inputs", "aggregator"),
    [
        ("td", 2, "features", "mean"),
        ("sm", 3, "features", "sum"),
        ("td", 1, "one-hot", "sum"),
        ("sm", 0, "one-hot", "mean"),
    ],
)
def test_terms_equal_the_printed_formulas(decoder, layers, inputs, aggregator, float64):
    network, weights = small.model(
        decoder=decoder, layers=layers, inputs=inputs, aggregator=aggregator
    )
    name = "true/Ubar_r"  # the longest matrix by far
    weights.params[name] = weights.params[name].at[1].multiply(20)
    s = np.linalg.norm(weights.params[name][1])
    k_r = np.abs(dense_adjacency(network)).sum(axis=2).max(axis=1)
    x_ent, x_rel = (1 if x is None else np.linalg.svd(x)[1][0] for x in network.features)
    kappa = k_r.sum()
    tau = 1 + kappa
    eta = tau**layers * x_ent + kappa * x_rel * sum(tau**i for i in range(layers))
    zeta = 2 * eta + x_rel
    n_w = layers * (2 + 2 * 7) + (6 if decoder == "td" else 2) * 3
    d = 11 if inputs == "one-hot" else 5
    theta = 3 * math.log(M) * math.sqrt(M * (1 - M / N))
    power = 1 if decoder == "td" else 2
    growth = zeta**2 * s ** (2 * layers) if decoder == "td" else eta**4 * s ** (4 * layers)
    inside = n_w * layers**2 * growth * d * math.log(n_w * d) / MARGIN**2 + math.log(theta / DELTA)
    simple = layers * (kappa * s) ** (power * layers) * math.sqrt(n_w * math.log(n_w))

    f = measure(network, weights, M, N)

    assert (f.N_w, f.d, f.L) == (n_w, d, layers)
    np.testing.assert_allclose(f.k_r, k_r)
    np.testing.assert_allclose(
        [f.s, f.kappa, f.tau, f.eta, f.zeta, f.theta], [s, kappa, tau, eta, zeta, theta]
    )
    np.testing.assert_allclose(
        np.exp(log_order_term(f, MARGIN)), math.sqrt((1 / M - 1 / N) * inside)
    )
    np.testing.assert_allclose(np.exp(log_simplified_term(f)), simple)

    n, c = (layers + 1, zeta) if decoder == "td" else (2 * layers + 1, eta**2)
    radius = s * math.expm1(math.log1p(MARGIN / (4 * c * s**n)) / n)
    sigma = radius / math.sqrt(2 * d * math.log(4 * n_w * d))
    kl = n_w * s**2 / (2 * sigma**2)
    gap = math.sqrt((1 - M / N) / (2 * M) * (2 * kl + math.log(4 * theta / DELTA)))
    bound = jax.jit(reed_jax.explicit_bound, static_argnums=(2, 3))(network, weights, M, N, MARGIN)
    np.testing.assert_allclose(np.exp([bound.log_sigma, bound.log_kl]), [sigma, kl], rtol=1e-9)
    assert gap * 1.001 < np.exp(bound.log_gap) < gap * 1.003  # the grid of sigma costs the rest


def test_unread_rows_count_in_s():
    network, weights = small.model(layers=1)
    weights.rest["layer0/W_r"] = weights.rest["layer0/W_r"].at[2].set(400.0)
    read = weights.params["layer0/W_r"][network.owners["layer0/W_r"] == 2]
    assert measure(network, weights, M, N).s == pytest.approx(math.sqrt(400 + (read**2).sum()))


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"layers": 0, "decoder": "transe"}, 3),  # the entities, and two tables of translations
        ({"layers": 0, "decoder": "transr"}, 3 + 2 * 3),  # M_r serves both ends, and counts once
        ({"layers": 1, "decoder": "sm", "sharing": "shared"}, 4 + 2),
        ({"layers": 1, "decoder": "distmult", "encoder": "wgcn"}, 1 + 2 + 2),
        ({"layers": 1, "decoder": "distmult", "encoder": "compgcn-sub"}, 2 + 3 + 1 + 2),
    ],
)
def test_a_shared_matrix_counts_once(options, count):
    assert (
        jax.eval_shape(lambda *x: measure_factors(*x, M, N), *small.model(**options)).N_w == count
    )


def test_deep_networks_do_not_overflow_float32():
    network, weights = small.model(decoder="sm", layers=12, aggregator="sum", sharing="shared")
    weights = jax.tree.map(lambda x: x * 100, weights)
    bound = jax.jit(reed_jax.explicit_bound, static_argnums=(2, 3))(network, weights, M, N, MARGIN)
    assert math.log(np.finfo(np.float32).max) < bound.log_gap < np.inf


def test_small_weights_make_depth_lower_the_terms():
    """So the condition under which test_monotonicity.py has them rise is needed."""
    f = measure(*small.model(), M, N).replace(s=0.05)
    assert log_order_term(f.replace(L=3), MARGIN) < log_order_term(f, MARGIN)
    assert log_simplified_term(f.replace(L=3)) < log_simplified_term(f)
