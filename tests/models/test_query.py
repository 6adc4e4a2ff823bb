"""RAMP on the query: the equation in NumPy, the whole-graph form, and the frontier form."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import reed_jax
import reed_jax.linen
import reed_jax.nnx
from reed_jax import Config, InputError
from reed_jax.graphs import edge_weights
from reed_jax.models import frontier
from reed_jax.models.frontier import Frontiers, pack_scores
from reed_jax.models.query import COUNTS, PROFILES, diagonals, profile_weights, query_graph
from reed_jax.models.scorer import Scorer
from reed_jax.records import among

ENTITIES, RELATIONS = 23, 3
RNG = np.random.default_rng(0)
FACTS = RNG.integers(0, [ENTITIES - 2, RELATIONS, ENTITIES - 2], (40, 3))
# A loop, two facts about one pair, and a hub.
FACTS = np.unique([*FACTS, [4, 1, 4], [0, 0, 1], [1, 2, 0], *([7, 0, t] for t in range(9))], axis=0)
OTHERS = RNG.integers(0, [ENTITIES, RELATIONS, ENTITIES], (30, 3))
GRAPH = reed_jax.query_graph(FACTS, ENTITIES, RELATIONS)
GRAPH_EDGES = np.stack([GRAPH.senders, GRAPH.edges, GRAPH.receivers], axis=1).tolist()
PARAMS = jax.device_get(
    jax.jit(lambda key: reed_jax.init_query_ramp(key, layers=2, dim=5))(jax.random.key(0))
)
SCORES = jax.jit(reed_jax.query_scores, static_argnums=4)


def built(facts=FACTS, entities=ENTITIES, **options):
    config = Config(encoder="query-ramp", **{"dim": 4, "loss": "one-vs-all", **options})
    network = reed_jax.build_network(config, facts, entities, RELATIONS)
    rng = np.random.default_rng(1)
    leaves = network.architecture.leaves
    return network, {x.name: jnp.asarray(rng.normal(size=x.shape) / 2, float) for x in leaves}


def seen_by(triple, network):
    """The graph and the edge weights that a triple is scored on, made from the other facts."""
    model, is_hidden = network.architecture.query, (triple == FACTS).all(axis=1)
    if model.hide == "pair" and is_hidden.any():
        is_hidden = (np.sort(FACTS[:, ::2]) == np.sort(triple[::2])).all(axis=1)
    rest = query_graph(FACTS[~is_hidden], ENTITIES, RELATIONS)
    weights = np.zeros(2 * len(FACTS))
    weights[np.tile(~is_hidden, 2)] = edge_weights(model.aggregator, rest, ENTITIES)
    is_hub = np.bincount(GRAPH.senders)[GRAPH.senders] > (model.max_degree or np.inf)
    weights[is_hub & (GRAPH.senders != triple[0])] = 0
    return GRAPH._replace(nodes=rest.nodes), weights


def test_the_scores_are_the_equation():
    head, q = 7, 4
    statistics = jnp.asarray(GRAPH.globals)
    W_rs = jax.device_get(jax.jit(diagonals)(PARAMS, statistics, jnp.array([q])))
    (on_tail, on_head), biases = jax.jit(profile_weights)(PARAMS, statistics, jnp.array([q, 1]))
    S = np.zeros((2 * RELATIONS, ENTITIES, ENTITIES))
    for h, r, t in FACTS:
        S[r, t, h] = S[RELATIONS + r, h, t] = 1
    counts = S.sum(axis=1).T
    S /= np.maximum(S.sum(axis=(0, 2)), 1)[None, :, None]
    H = np.zeros((ENTITIES, 5))
    H[head] = 1
    for W_r, (W_0, W_1) in zip(W_rs, np.reshape(PARAMS["W"], (2, 2, 5, 5)), strict=True):
        x = H @ W_0 + sum(S[r] @ H @ np.diag(W_r[r]) for r in range(2 * RELATIONS)) @ W_1
        H = H + np.maximum(x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 0.1), 0)
    readout = np.asarray(PARAMS["readout"])
    profiles = GRAPH.nodes @ on_tail + GRAPH.nodes[head] @ on_head
    expected = np.maximum(H @ readout[:-1], 0) @ readout[-1] + profiles + biases.sum()

    actual = SCORES(PARAMS, GRAPH, head, q, "mean")

    np.testing.assert_allclose(actual, expected, atol=1e-4)
    np.testing.assert_allclose(GRAPH.nodes[:, ::PROFILES], np.log1p(counts) / 2, atol=1e-6)


def test_the_statistics_tell_a_relation_that_mirrors_another():
    facts = np.array([row for i in range(10) for row in ([i, 0, i + 10], [i + 10, 1, i])])
    on_the_same_pairs = reed_jax.query_graph(facts, 20, 2).globals[0, :, 4]
    np.testing.assert_allclose(on_the_same_pairs, [0.9, 0, 0, 0.9])


def test_new_names_for_entities_and_relations_change_no_score():
    entities, relations = RNG.permutation(ENTITIES), np.array([2, 0, 1])
    renamed = np.stack([entities[FACTS[:, 0]], relations[FACTS[:, 1]], entities[FACTS[:, 2]]], 1)
    graph = reed_jax.query_graph(renamed, ENTITIES, RELATIONS)
    moved = SCORES(PARAMS, graph, entities[7], relations[1])
    np.testing.assert_allclose(moved[entities], SCORES(PARAMS, GRAPH, 7, 1), atol=1e-4)


def test_the_modules_are_the_function_under_jit_and_vmap():
    heads, relations = jnp.array([7, 0, ENTITIES]), jnp.array([0, 5, 0])
    linen = reed_jax.linen.QueryRamp(layers=2, dim=5)
    shapes = jax.eval_shape(linen.init, jax.random.key(0), GRAPH, 0, 0)["params"]
    assert jax.tree.map(jnp.shape, shapes) == jax.tree.map(jnp.shape, PARAMS)
    apply = jax.jit(jax.vmap(linen.apply, (None, None, 0, 0)))
    scores = apply({"params": PARAMS}, GRAPH, heads, relations)
    np.testing.assert_allclose(scores[1], SCORES(PARAMS, GRAPH, 0, 5), atol=1e-4)
    assert np.isnan(scores[2]).all()

    module = reed_jax.nnx.QueryRamp(layers=2, dim=5, rngs=nnx.Rngs(0))
    for name, array in PARAMS.items():
        getattr(module, name)[...] = array
    np.testing.assert_allclose(jax.jit(lambda: module(GRAPH, 0, 5))(), scores[1], atol=1e-4)
    with pytest.raises(InputError, match="head id 23"):
        module(GRAPH, ENTITIES, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"layers": 0, "sharing": "shared"},
        {"layers": 1, "aggregator": "sum"},
        {"layers": 3, "aggregator": "mean", "hide": "pair", "sharing": "shared"},
        {"layers": 4, "max_degree": 6},
    ],
    ids=str,
)
def test_the_frontier_equals_the_whole_graph(options):
    network, params = built(**options)
    triples = np.concatenate([FACTS[::3], [[4, 1, 4], [0, 0, 1]], OTHERS])
    graphs, weights = zip(*(seen_by(triple, network) for triple in triples), strict=True)
    whole = jax.jit(jax.vmap(reed_jax.query_scores, (None, 0, 0, 0, 0)))(
        params, jax.tree.map(lambda *x: np.stack(x), *graphs), *triples.T[:2], np.stack(weights)
    )
    scorer = Scorer(network, params)
    expected = np.asarray(whole)[range(len(triples)), triples[:, 2]]
    np.testing.assert_allclose(scorer.margins(triples), expected, atol=2e-4)

    is_new = ~among(triples, FACTS)
    tails = np.concatenate([*scorer.completions(*triples[is_new].T[:2], "tail")])
    np.testing.assert_allclose(tails, np.asarray(whole)[is_new], atol=2e-4)


def counted_by_hand(h, q, t):
    facts = [fact for fact in FACTS.tolist() if fact != [h, q, t]]
    edges = [*facts, *([v, r + RELATIONS, u] for u, r, v in facts)]

    def unit(row):
        return row / max(np.linalg.norm(row), 0.1)

    def direction(entity, edges=GRAPH_EDGES):
        kinds = [r for u, r, _ in edges if u == entity]
        return unit(np.log1p(np.bincount(np.array(kinds, int), minlength=2 * RELATIONS)))

    def of_end(end, kind, other):
        own = direction(end, edges)
        members = {u for u, r, _ in GRAPH_EDGES if r == kind} - {end}
        peers = [own @ direction(u) for u, r, v in edges if (r, v) == (kind, other)]
        number = sum((u, r) == (end, kind) for u, r, _ in edges)
        fit = own @ unit(sum(map(direction, members)))
        return number, fit, sum(peers) / max(len(peers), 1), max(peers, default=0)

    number, fit, mean, best = np.transpose([of_end(h, q, t), of_end(t, q + RELATIONS, h)])
    of_head, of_tail = ({v for u, _, v in edges if u == end} for end in (h, t))
    return {
        "edges": np.log1p(number).sum() / 2 - 1,
        "both have edges": number.all() - 0.5,
        "fit": 2 * fit.sum() - 2,
        "worse fit": 4 * fit.min() - 2,
        "mean likeness": 2 * mean.sum() - 2,
        "best likeness": 4 * best.sum() - 5,
        "common neighbours": np.log1p(len(of_head & of_tail)) / 2,
        "linked": t in of_head,
        "reversed": [t, q, h] in facts,
    }


def test_a_classifiers_counts_are_those_counted_by_hand():
    triples = np.concatenate([FACTS, FACTS[:9, ::-1], OTHERS])
    found = Frontiers(built(layers=0, loss="hinge")[0]).find(triples, False, triples).ends
    for triple, row in zip(triples.tolist(), found, strict=True):
        for name, expected in counted_by_hand(*triple).items():
            assert row[COUNTS.index(name)] == pytest.approx(float(expected), abs=1e-4), (
                triple,
                name,
            )


def test_a_classifier_completes_a_query_with_its_margins():
    scorer = Scorer(*built(layers=2, loss="hinge"))
    new = OTHERS[~among(OTHERS, FACTS)]
    tails = np.concatenate([*scorer.completions(new[:, 0], new[:, 1], "tail")])
    np.testing.assert_allclose(tails[range(len(new)), new[:, 2]], scorer.margins(new), atol=2e-4)


def test_heads_are_found_from_the_tail():
    network, params = built(layers=2)
    (heads,) = Scorer(network, params).completions(np.array([3]), np.array([1]), "head")
    expected = SCORES(params, GRAPH, 3, RELATIONS + 1)
    np.testing.assert_allclose(heads[0], expected, atol=2e-4)


def test_the_gradient_on_the_frontier_equals_that_on_the_whole_graph():
    network, params = built(layers=2)
    triples = OTHERS[~among(OTHERS, FACTS)][:10]
    ((pack, _),) = Frontiers(network).packs(triples, False, triples)
    fast = jax.jit(jax.grad(lambda p: pack_scores(p, network.graph, pack)[0][:10].sum()))(params)
    whole = jax.vmap(lambda p, h, q, t: SCORES(p, GRAPH, h, q)[t], (None, 0, 0, 0))
    slow = jax.jit(jax.grad(lambda p: whole(p, *triples.T).sum()))(params)
    for name in params:
        np.testing.assert_allclose(fast[name], slow[name], atol=2e-3)


def test_a_frontier_that_outgrows_the_pack_is_computed_whole(monkeypatch):
    network, params = built(layers=2)
    expected = np.concatenate([*Scorer(network, params).completions(*OTHERS.T[:2], "tail")])
    monkeypatch.setattr(Frontiers, "room", lambda *_: np.array([4, 8, 8, 16, 16]))
    monkeypatch.setattr(frontier, "WORK_AT_ONCE", 1000)
    packs = [pack for pack, _ in Frontiers(network).packs(OTHERS, True, OTHERS[:0])]
    assert {len(pack.hops[1].senders) for pack in packs} >= {16, 64}
    actual = np.concatenate([*Scorer(network, params).completions(*OTHERS.T[:2], "tail")])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_memory_is_bounded_at_a_hub_of_degree_50000():
    leaves = np.arange(1, 50_001)
    facts = np.stack([leaves, leaves % RELATIONS, 0 * leaves], axis=1)
    frontiers = Frontiers(built(facts, 50_001, layers=3)[0])
    tracemalloc.start()
    edges = [
        sum(np.count_nonzero(hop.weights) for hop in pack.hops)
        for pack, _ in frontiers.packs(facts[:60], True, facts[:0])
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(edges) == 60 * (1 + 50_001 + 100_000)
    assert peak < 250e6  # the frontiers of all these queries have 9 million edges


@pytest.mark.parametrize("options", [{"sharing": "block"}, {"dropout": 0.1}, {"neighbours": 2}])
def test_options_without_a_meaning_are_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        built(**options)


def test_the_margin_bounds_are_refused():
    network, params = built(layers=1)
    with pytest.raises(InputError, match="RAMP on the query"):
        reed_jax.measure_factors(network, params, 10, 20)
    with pytest.raises(InputError, match="RAMP on the query"):
        reed_jax.tight_bound(network, params, OTHERS, 10, 0.5)
