"""The public layer and decoders, on a caller's own graphs, against loops over edges in NumPy."""

import functools
import sys

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import reed_jax
from reed_jax import InputError, ramp_layer
from reed_jax.options.config import AGGREGATORS
from tests.models.problems import close
from tests.models.test_contract import shapes

pytestmark = pytest.mark.usefixtures("float64")

RELATIONS, A, K, D, NEW_K = 4, 3, 2, 5, 6
_rng = np.random.default_rng(0)
PARAMS = reed_jax.RampParams(
    *(_rng.normal(size=x) for x in [(A, D), (RELATIONS, A, D), (RELATIONS, K, D), (K, NEW_K)])
)
R = _rng.normal(size=(RELATIONS, K))
ACTIVATIONS = {"phi": jnp.arcsinh, "rho": jnp.cos, "psi": jax.nn.sigmoid}


def random_graph(seed, nodes=7, edges=23):
    """It has repeated edges, in no order, and its last node has none."""
    rng = np.random.default_rng(seed)
    triples = rng.integers(0, [nodes - 1, RELATIONS, nodes - 1], (edges, 3))
    triples[1:2] = triples[:1]
    return reed_jax.triples_to_graph(triples, rng.normal(size=(nodes, A)))


GRAPH = random_graph(1)


def expected_nodes(graph, aggregator="mean", params=PARAMS):
    edges = list(zip(graph.senders, graph.edges, graph.receivers, strict=True))
    H, total = graph.nodes, np.zeros((len(graph.nodes), D))

    def psi(x):
        return 1 / (1 + np.exp(-x))

    for v in range(len(H)):
        incoming = [(i, u, r) for i, (u, r, to) in enumerate(edges) if to == v]
        messages = [psi(H[u]) @ params.W_r[r] + psi(R[r]) @ params.U_r[r] for _, u, r in incoming]
        for message, (i, u, r) in zip(messages, incoming, strict=True):
            if not isinstance(aggregator, str):
                total[v] += aggregator[i] * message
            elif aggregator == "max":
                total[v] = np.max(messages, axis=0)
            else:
                total[v] += (
                    message
                    / {
                        "sum": 1,
                        "mean": len(incoming),
                        "relation-mean": sum(other == r for *_, other in incoming),
                        "symmetric": np.sqrt(len(incoming) * np.sum(graph.senders == u)),
                    }[aggregator]
                )
    return np.arcsinh(H @ params.W_0 + np.cos(total))


def nodes_of(params, graph, aggregator="mean", **options):
    return ramp_layer(params, graph, R, aggregator, **ACTIVATIONS, **options)[0].nodes


@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_a_named_aggregator_equals_the_equation_traced_or_not(aggregator):
    layer = functools.partial(ramp_layer, aggregator=aggregator, **ACTIVATIONS)
    for graph, relations in (jax.jit(layer)(PARAMS, GRAPH, R), layer(PARAMS, GRAPH, R)):
        close(graph.nodes, expected_nodes(GRAPH, aggregator))
        close(relations, R @ PARAMS.U_0)
        jax.tree.map(np.testing.assert_array_equal, graph[1:], GRAPH[1:])


def test_edge_weights_are_in_the_callers_order():
    weights = _rng.normal(size=23)
    close(jax.jit(nodes_of)(PARAMS, GRAPH, weights), expected_nodes(GRAPH, weights))


def test_a_function_aggregates_as_a_segment_function_does():
    def maximum(messages, receivers, num_nodes):
        return jnp.nan_to_num(jraph.segment_max(messages, receivers, num_nodes), neginf=0)

    run = jax.jit(nodes_of, static_argnums=2)
    close(run(PARAMS, GRAPH, maximum), expected_nodes(GRAPH, "max"))
    close(run(PARAMS, GRAPH, jraph.segment_mean), expected_nodes(GRAPH, "mean"))


def test_a_graph_without_edges():
    graph = random_graph(0, edges=0)
    for aggregator in ("relation-mean", "symmetric"):
        close(jax.jit(nodes_of, static_argnums=2)(PARAMS, graph, aggregator), expected_nodes(graph))


def test_vmap_over_graphs_and_over_parameters():
    graphs = [random_graph(seed) for seed in range(3)]
    params = [jax.tree.map(lambda x, scale=scale: scale * x, PARAMS) for scale in (1, -0.5)]
    stacks = [jax.tree.map(lambda *xs: np.stack(xs), *each) for each in (params, graphs)]
    actual = jax.jit(jax.vmap(jax.vmap(nodes_of, (None, 0)), (0, None)))(*stacks)
    close(actual, [[expected_nodes(graph, "mean", p) for graph in graphs] for p in params])


@pytest.mark.parametrize("aggregator", ["relation-mean", "symmetric"])
def test_padded_batches_share_one_trace_and_keep_their_graphs_apart(aggregator):
    traces = []

    @jax.jit
    def run(graph):
        traces.append(graph)
        return graph._replace(nodes=nodes_of(PARAMS, graph, aggregator))

    for sizes in ([(4, 9), (7, 23)], [(9, 30), (3, 0), (5, 4)]):
        graphs = [random_graph(seed, *size) for seed, size in enumerate(sizes)]
        padded = jraph.pad_with_graphs(jraph.batch_np(graphs), n_node=20, n_edge=40, n_graph=5)
        results = jraph.unbatch_np(jax.tree.map(np.array, run(padded)))
        for result, graph in zip(results, graphs, strict=False):
            close(result.nodes, expected_nodes(graph, aggregator))
    assert len(traces) == 1


@pytest.mark.parametrize("kind", ["buckets", "tiles", "plain"])
def test_a_layout_changes_no_result_and_serves_no_other_graph(kind):
    layout, other = reed_jax.lay_out(GRAPH, kind), random_graph(2)
    run = jax.jit(lambda graph, layout: nodes_of(PARAMS, graph, layout=layout))
    close(run(GRAPH, layout), expected_nodes(GRAPH))
    assert np.isnan(run(other, layout)).all()
    with pytest.raises(InputError, match="another graph's"):
        nodes_of(PARAMS, other, layout=layout)
    with pytest.raises(InputError, match="another graph's"):
        run(random_graph(2, edges=5), layout)


def test_no_array_has_a_matrix_for_each_edge():
    edges, d = 4000, 32
    triples = np.random.default_rng(0).integers(0, [50, 9, 50], (edges, 3))
    graph = reed_jax.triples_to_graph(triples, np.ones((50, d)))
    params = jax.eval_shape(lambda: reed_jax.init_ramp(jax.random.key(0), 9, d, d, d))

    def total(params, graph):
        return ramp_layer(params, graph, np.ones((9, d)))[0].nodes.sum()

    traced = jax.make_jaxpr(jax.grad(total))(params, graph)
    assert edges * d <= max(map(np.prod, shapes(traced.jaxpr))) < 2 * edges * d


def test_the_dtype_is_kept():
    params, nodes, relations = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, jnp.bfloat16), (PARAMS, GRAPH.nodes, R)
    )
    graph, new = jax.eval_shape(ramp_layer, params, GRAPH._replace(nodes=nodes), relations)
    assert graph.nodes.dtype == new.dtype == jnp.bfloat16


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("aggregator", ["mean", jraph.segment_mean])
def test_half_precision_sums_at_a_hub_do_not_stall(dtype, aggregator):
    n, one = 5000, np.ones((1, 1))
    star = np.stack([np.ones(n, int), np.zeros(n, int), np.zeros(n, int)], axis=1)

    def mean(nodes):
        params = reed_jax.RampParams(
            *(jnp.asarray(x, dtype) for x in (0 * one, [one], [0 * one], one))
        )
        graph = reed_jax.triples_to_graph(star, nodes)
        return ramp_layer(params, graph, jnp.ones((1, 1), dtype), aggregator)[0].nodes[0, 0]

    value, gradient = jax.jit(jax.value_and_grad(mean))(jnp.ones((2, 1), dtype))
    assert (value.dtype, value, gradient[1, 0]) == (dtype, 1, 1)


def test_half_precision_distances_do_not_overflow():
    params = reed_jax.TDParams(*(x * np.ones((2, 1, 1, 16), np.float16) for x in (1, 0, 0)))
    rows = np.full((1, 1), 100, np.float16)
    assert (jax.jit(reed_jax.td_scores)(params, rows, rows, np.zeros((1, 3), int)) == -400).all()


@pytest.mark.parametrize("form", ["diagonal", "shared"])
def test_diagonal_and_shared_matrices_equal_the_full_ones_that_they_stand_for(form):
    if form == "shared":
        short = PARAMS._replace(W_r=PARAMS.W_r[:1], U_r=PARAMS.U_r[:1])
        full = PARAMS._replace(**{k: np.repeat(getattr(short, k), 4, 0) for k in ("W_r", "U_r")})
    else:
        short = reed_jax.RampParams(
            PARAMS.W_0[:, :A], PARAMS.W_r[:, 0, :A], PARAMS.U_r[..., :A], PARAMS.U_0
        )
        full = short._replace(W_r=np.stack([np.diag(row) for row in short.W_r]))
    close(jax.jit(nodes_of)(short, GRAPH), jax.jit(nodes_of)(full, GRAPH))


def test_a_call_runs_few_of_our_functions():
    """So that a reader can follow it from the equation down."""
    called = set()

    def note(frame, event, _):
        code = frame.f_code
        if event == "call" and frame.f_globals["__name__"].startswith("reed_jax"):
            called.add((code.co_filename, code.co_qualname.partition(".<locals>")[0]))

    graph = random_graph(3, edges=19)  # a new shape, so that nothing is cached
    sys.setprofile(note)
    try:
        jax.eval_shape(ramp_layer, PARAMS, graph, R)
    finally:
        sys.setprofile(None)
    assert 5 < len(called) <= 20 and len({file for file, _ in called}) <= 5


def test_a_graph_refuses_ids_that_would_reach_the_next_one_of_a_batch():
    bad, nodes = np.array([[0, 0, 2]]), np.ones((2, A))
    with pytest.raises(InputError, match="receiver id 2, but ids run from 0 to 1"):
        reed_jax.triples_to_graph(bad, nodes)

    @jax.jit
    def batched(triples):
        graph = reed_jax.triples_to_graph(triples, nodes)
        return nodes_of(PARAMS, graph._replace(nodes=np.ones((4, A))))

    assert np.isnan(batched(bad)).all() and np.isfinite(batched(bad // 2)).all()
    narrow = reed_jax.triples_to_graph(np.uint8([[0, 0, 199]]), np.ones((200, 1)))
    assert jraph.batch_np([narrow, narrow]).receivers.tolist() == [199, 399]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32])
def test_narrow_ids_are_read_as_they_are_among_many_entities(dtype):
    H, triples = _rng.normal(size=(300, A)), np.array([[0, 2, 127], [100, 0, 3]])
    sm = reed_jax.SMParams(_rng.normal(size=(2, 3, A, A)))

    @jax.jit
    def run(triples):
        graph = reed_jax.triples_to_graph(triples, H)._replace(senders=triples[:, 0])
        return reed_jax.sm_scores(sm, H, triples), nodes_of(PARAMS, graph, "relation-mean")

    jax.tree.map(close, run(triples.astype(dtype)), run(triples))


def test_initial_weights_have_the_protocols_deviation():
    params = jax.jit(lambda key: reed_jax.init_ramp(key, 9, 30, 20, 50))(jax.random.key(0))
    assert [x.shape for x in params] == [(30, 50), (9, 30, 50), (9, 20, 50), (20, 50)]
    expected = [2 / np.sqrt(sum(x.shape[-2:])) for x in params]
    np.testing.assert_allclose([np.std(x) for x in jax.device_get(params)], expected, rtol=0.08)


def edge_set(graph):
    return sorted(np.stack([graph.senders, graph.edges, graph.receivers], axis=1).tolist())


@pytest.mark.parametrize(("inverses", "self_loops"), [(True, True), (True, False), (False, True)])
def test_the_helper_adds_edges_to_each_graph_of_a_batch(inverses, self_loops):
    graphs = [random_graph(0, 4, 9), random_graph(1, 3, 0), random_graph(2)]
    add = functools.partial(
        reed_jax.add_inverses_and_self_loops,
        num_relations=RELATIONS,
        inverses=inverses,
        self_loops=self_loops,
    )
    for function in (add, jax.jit(add)):
        results = jraph.unbatch_np(jax.tree.map(np.array, function(jraph.batch_np(graphs))))
        for result, graph in zip(results, graphs, strict=True):
            edges = edge_set(graph)
            expected = edges + [[v, r + RELATIONS, u] for u, r, v in edges if inverses]
            loop = 2 * RELATIONS if inverses else RELATIONS
            expected += [[v, loop, v] for v in range(len(graph.nodes)) if self_loops]
            assert edge_set(result) == sorted(expected)


def test_the_decoders_equal_their_equations():
    H, triples = GRAPH.nodes, np.array([[0, 2, 6], [3, 0, 3], [5, 1, 1]])
    td = reed_jax.TDParams(*(_rng.normal(size=(2, 3, rows, D)) for rows in (A, K, A)))
    sm = reed_jax.SMParams(_rng.normal(size=(2, 3, A, A)))
    distances = [
        np.linalg.norm(
            H[h] @ td.Wbar_r[:, r] + R[r] @ td.Ubar_r[:, r] - H[t] @ td.V_r[:, r], axis=1
        )
        for h, r, t in triples
    ]
    close(jax.jit(reed_jax.td_scores)(td, H, R, triples), -np.array(distances))
    products = [H[h] @ sm.Ubar_r[:, r] @ H[t] for h, r, t in triples]
    close(jax.jit(reed_jax.sm_scores)(sm, H, triples), products)
    with pytest.raises(InputError, match="Triple 0 has relation id 3"):
        reed_jax.sm_scores(sm, H, np.array([[0, 3, 0]]))
    assert np.isnan(jax.jit(reed_jax.td_scores)(td, H, R, triples + 1)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": GRAPH.edges + 1}, r"relation id 4, but ids run from 0 to 3\. Count inverses"),
        ({"senders": GRAPH.senders - 1}, "sender id -1"),
        ({"receivers": GRAPH.receivers + 2}, "receiver id 7"),
    ],
)
def test_an_id_out_of_range_raises_or_gives_nan(changes, message):
    with pytest.raises(InputError, match=message):
        ramp_layer(PARAMS, GRAPH._replace(**changes), R)
    assert np.isnan(jax.jit(nodes_of)(PARAMS, GRAPH._replace(**changes))).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph": GRAPH._replace(nodes=None)}, r"`graph.nodes` must be an array \[nodes, 3\]"),
        ({"graph": GRAPH._replace(nodes=GRAPH.nodes.T)}, r"\[nodes, 3\], but has \[3, 7\]"),
        ({"graph": GRAPH._replace(edges=GRAPH.edges[:, None])}, r"`graph.edges` .* \[23\]"),
        ({"graph": GRAPH._replace(edges=1.0 * GRAPH.edges)}, "must be an integer array"),
        ({"relations": R[:3]}, r"`relations` must have shape \[4, 2\]"),
        ({"params": jax.tree.map(lambda x: x[None], PARAMS)}, "vmap"),
        ({"aggregator": "max"}, "Choose from: sum, mean"),
        ({"aggregator": np.ones(22)}, r"`aggregator` must have shape \[23\]"),
        ({"aggregator": lambda messages, *_: messages}, "one row for each node"),
        ({"phi": "rleu"}, "Did you mean 'relu'"),
    ],
)
def test_a_wrong_argument_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(
            lambda: ramp_layer(**{"params": PARAMS, "graph": GRAPH, "relations": R, **changes})
        )
