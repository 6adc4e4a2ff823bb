"""The bounds of a stack of public layers are those of the same model built from a `Config`."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from flax import linen as nn

import reed_jax
from reed_jax import Activation, InputError
from tests import small
from tests.models.problems import close

DATA = small.dataset(features=True)
TRIPLES = DATA.full.triples
GRAPH = reed_jax.add_inverses_and_self_loops(
    reed_jax.triples_to_graph(DATA.train.positives[:14], DATA.entity_features), small.RELATIONS
)


def as_stack(params, num_layers, kind):
    def layer(index):
        W_0, W_r, U_r, U_0 = (params[f"layer{index}/{x}"] for x in reed_jax.RampParams._fields)
        return reed_jax.RampParams(W_0[0], W_r, U_r, U_0[0])

    sides = (jnp.stack([params[f"false/{x}"], params[f"true/{x}"]]) for x in kind._fields)
    return [layer(index) for index in range(num_layers)], kind(*sides)


@jax.jit
def results(network, weights):
    factors = reed_jax.measure_factors(network, weights, 80, 120)
    return (
        reed_jax.scores(network, weights, TRIPLES),
        reed_jax.log_order_term(factors, 0.5),
        reed_jax.log_simplified_term(factors),
        reed_jax.explicit_bound(network, weights, 80, 120, 0.5).log_gap,
        reed_jax.tight_bound(network, weights, TRIPLES, 80, 0.5).log_gap,
    )


@pytest.mark.parametrize(
    ("kind", "inputs", "layers"),
    [(reed_jax.TDParams, "features", 2), (reed_jax.SMParams, "embedding", 1)],
)
def test_a_stack_is_the_trained_model(kind, inputs, layers, float64):
    settings = {"aggregator": "symmetric", "rho": "tanh"}
    decoder = kind.__name__[:2].lower()
    network, weights = small.model(decoder=decoder, inputs=inputs, layers=layers, **settings)
    stack, scoring = as_stack(weights.params, layers, kind)
    learned = ["nodes", "relations"] if inputs == "embedding" else []
    graph = GRAPH._replace(nodes=weights.params.get("entities", GRAPH.nodes))
    relations = weights.params.get("relations", DATA.relation_features)

    described = reed_jax.stack_network(
        stack, scoring, graph, relations, learned=learned, **settings
    )
    assert described[0].architecture == network.architecture
    expected = results(network, weights)
    jax.tree.map(close, results(*described), expected)

    @jax.jit
    def by_hand(graph, relations):
        for layer in stack:
            graph, relations = reed_jax.ramp_layer(layer, graph, relations, **settings)
        if decoder == "td":
            return reed_jax.td_scores(scoring, graph.nodes, relations, TRIPLES)
        return reed_jax.sm_scores(scoring, graph.nodes, TRIPLES)

    close(by_hand(graph, relations), expected[0])


def describe(**options):
    layers, decoder = as_stack(small.model(inputs="features")[1].params, 2, reed_jax.TDParams)
    options = {"aggregator": "mean", "learned": [], **options}
    return reed_jax.stack_network(layers, decoder, GRAPH, DATA.relation_features, **options)


def test_the_factors_follow_edge_weights_and_a_declared_constant():
    weights = np.linspace(-2, 1, len(GRAPH.senders))
    sine = Activation(lambda x: jnp.sin(3 * x), 3.0)
    factors = jax.jit(reed_jax.measure_factors, static_argnums=(2, 3))(
        *describe(aggregator=[weights, "mean"], phi=sine, psi=jax.nn.relu), 80, 120
    )
    diffusion = np.zeros((2, 7, small.ENTITIES))
    for layer, each in enumerate(
        [np.abs(weights), 1 / np.bincount(GRAPH.receivers)[GRAPH.receivers]]
    ):
        np.add.at(diffusion[layer], (GRAPH.edges, GRAPH.receivers), each)
    close(factors.k_r, diffusion.max(axis=(0, 2)), 1e-5)
    close(factors.kappa, 3 * diffusion.max(axis=(0, 2)).sum(), 1e-5)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"aggregator": jraph.segment_max}, "weighted sum of its messages"),
        ({"aggregator": ["mean", jraph.segment_max]}, "weighted sum of its messages"),
        ({"aggregator": ["mean"] * 3}, "each of the 2 layers"),
        ({"phi": jax.nn.gelu}, "Lipschitz constant of phi"),
        ({"rho": Activation(jax.nn.sigmoid, 0.25)}, r"rho\(0\) = 0, but it is 0.5"),
        ({"psi": Activation(jax.nn.gelu, 1.0)}, "psi has a slope of 1.12"),
        ({"psi": Activation(lambda x: x * x, 100.0)}, "psi has a slope of"),
        ({"phi": Activation(lambda x: x - x.mean(-1, keepdims=True), 1.0)}, "each entry alone"),
        ({"phi": Activation(lambda x: jax.nn.standardize(x, 0), 1.0)}, "each entry alone"),
        ({"learned": "nodes"}, "must be a list"),
    ],
)
def test_what_the_proof_does_not_cover_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        describe(**options)


class Linen(nn.Module):
    residual: bool
    aggregator: str = "mean"

    @nn.compact
    def __call__(self, triples):
        graph, relations = GRAPH, DATA.relation_features
        for name in ("first", "second"):
            before = graph.nodes
            graph, relations = reed_jax.linen.RampLayer(5, self.aggregator, name=name)(
                graph, relations
            )
            if self.residual:
                graph = graph._replace(nodes=nn.LayerNorm()(before + graph.nodes))
        return reed_jax.linen.SMDecoder(small.RELATIONS, name="decoder")(graph.nodes, triples)


@pytest.mark.parametrize(
    "module", [Linen(False), Linen(True), Linen(False, "sum")], ids=["plain", "residual", "sum"]
)
def test_a_module_is_bounded_only_if_it_is_the_stack(module):
    variables = jax.jit(module.init)(jax.random.key(0), TRIPLES)

    def s(variables, compared=True):
        params = variables["params"]
        network, weights = reed_jax.stack_network(
            *([params["first"], params["second"]], params["decoder"]),
            *(GRAPH, DATA.relation_features, "mean"),
            learned=[],
            scores=(lambda triples: module.apply(variables, triples)) if compared else None,
        )
        return reed_jax.measure_factors(network, weights, 80, 120).s

    with pytest.raises(InputError, match="Pass it too, to be compared"):
        s(variables, compared=False)
    is_the_stack = module == Linen(False)
    assert np.isfinite(jax.jit(s)(variables)) == is_the_stack
    if module.residual:
        with pytest.raises(InputError, match="the bound would be for another model"):
            s(variables)


@pytest.mark.parametrize("matrices", ["shared", "diagonal"])
def test_shared_and_diagonal_matrices_are_described_as_they_run(matrices):
    relations = np.cos(np.arange(35)).reshape(7, 5)

    @jax.jit
    def described(key):
        layer = reed_jax.init_ramp(key, 7, 5, 5, 5, matrices=matrices)
        decoder = reed_jax.init_sm(key, small.RELATIONS, 5)
        H = reed_jax.ramp_layer(layer, GRAPH, relations)[0].nodes
        stack = reed_jax.stack_network([layer], decoder, GRAPH, relations, "mean", learned=[])
        by_hand = reed_jax.sm_scores(decoder, H, TRIPLES)
        return reed_jax.scores(*stack, TRIPLES), by_hand, reed_jax.measure_factors(*stack, 80, 120)

    scores, by_hand, factors = described(jax.random.key(0))
    close(scores, by_hand, 1e-4)
    assert factors.N_w == 4 + 2 * small.RELATIONS
