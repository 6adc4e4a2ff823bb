"""The evidence against loops over Python sets."""

import itertools

import numpy as np
import pandas as pd
import pytest

from reed_jax.curate.evidence import paths, traits
from reed_jax.curate.evidence.gathering import FoldedGraph, MinedGraph, Vectors
from reed_jax.curate.evidence.graph import Graph

N, R = 14, 3
EVERYTHING = np.array(list(itertools.product(range(N), range(R), range(N))))


@pytest.fixture(scope="module", params=[0, 1])
def world(request):
    order = np.random.default_rng(request.param).permutation(EVERYTHING)
    facts, asked = order[:70], order[70:150]
    edges = {(h, r, t) for h, r, t in facts.tolist()}
    edges |= {(t, r + R, h) for h, r, t in edges}
    return facts, edges, asked, MinedGraph(Graph(facts, N, R)).evidence(asked)


def test_counts_and_path_rules(world):
    facts, edges, asked, found = world
    steps = list(itertools.product(range(2 * R), repeat=2))

    def joined(x, y, a, b):
        return sum((x, a, z) in edges and (y, b, z) in edges for z in range(N) if z not in (x, y))

    def confidence(r, a, b):
        support = sum(joined(x, y, a, b) for x, q, y in facts.tolist() if q == r and x != y)
        pairs = itertools.product([e for e in edges if e[1] == a], [e for e in edges if e[1] == b])
        return support / (sum(one[2] == two[2] and one != two for one, two in pairs) + 3)

    rules = {(r, a, b): confidence(r, a, b) for r in range(R) for a, b in steps}
    for (h, r, t), row in zip(asked.tolist(), found.itertuples(), strict=True):
        each = [rules[r, a, b] for a, b in steps for _ in range(joined(h, t, a, b) * (h != t))]
        assert row.paths == len(each)
        assert row.path_rule == pytest.approx(max(each, default=-1), rel=1e-5)
        assert 1 - np.exp(-row.path_rules) == pytest.approx(1 - np.prod(1 - np.r_[each]), abs=1e-5)
        assert row.reverse == ((t, r, h) in edges)
        assert row.head_uses == sum(e[:2] == (h, r) for e in edges)
        assert row.tail_uses == sum(e[1:] == (r, t) for e in edges)
        assert row.tail_degree == sum(e[0] == t for e in edges)


def test_rules_with_a_constant(world):
    _, edges, asked, found = world
    for (h, r, t), row in zip(asked.tolist(), found.itertuples(), strict=True):
        for entity, claim, value in (
            (h, (r, t), row.head_trait_rule),
            (t, (r + R, h), row.tail_trait_rule),
        ):
            own = [e[1:] for e in edges if e[0] == entity]
            groups = [[x for x in range(N) if (x, *e) in edges and x != entity] for e in own]
            shares = [sum((x, *claim) in edges for x in g) / (len(g) + 2) for g in groups if g]
            assert value == pytest.approx(max(shares, default=np.nan), nan_ok=True)


def test_a_fact_is_no_evidence_for_itself(world):
    """The same numbers come from a graph that never had it, whatever else is asked with it."""
    facts = FoldedGraph(world[0], N, R)
    together = facts.evidence(np.concatenate([facts.triples, world[2]]))
    for row in (0, 33, 69):
        others = facts.triples[facts.folds != facts.folds[row]]
        alone = MinedGraph(Graph(others, N, R)).evidence(facts.triples[[row]])
        np.testing.assert_allclose(together.iloc[row], alone.iloc[0], atol=1e-6)
    pd.testing.assert_frame_equal(together[70:].reset_index(drop=True), world[3], atol=1e-6)


def test_a_fact_keeps_its_reverse():
    pairs = np.random.default_rng(0).integers(300, size=(400, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    facts = FoldedGraph(np.insert(np.concatenate([pairs, pairs[:, ::-1]]), 1, 0, axis=1), 300, 1)
    assert facts.evidence(facts.triples)["reverse"].all()


def test_closeness_follows_the_dense_walk():
    ring = np.array([(i, 0, (i + 1) % 40) for i in range(40)])
    asked = np.array([(0, 0, t) for t in (2, 5, 20)])
    step = (np.eye(40) + np.roll(np.eye(40), 1, 1) + np.roll(np.eye(40), -1, 1)) / 3
    walk = np.linalg.matrix_power(step, 11) - 1 / 40
    cosines = walk[asked[:, 2]] @ walk[0] / (walk[0] @ walk[0])
    found = MinedGraph(Graph(ring, 40, 1)).evidence(asked)["closeness_11"]
    np.testing.assert_allclose(found, cosines, atol=0.15)


def test_a_new_entity_has_its_vector_and_no_edges():
    table = np.array([[1, 0], [1, 0], [0, 1], [0, 1], [3, 4]], np.float32)
    mined = MinedGraph(Graph(np.array([(0, 0, 2), (1, 0, 2)]), 4, 1))
    row = mined.evidence(np.array([(-1, 0, 2)]), Vectors(table, np.array([(4, 2)]))).iloc[0]
    assert (row.head_degree, row.tail_uses) == (0, 2)
    assert (row.ends_resemble, row.head_resembles_holders) == pytest.approx((0.8, 0.6))


def test_work_on_hubs_and_many_relations_is_bounded():
    """Two hubs share 3,000 neighbours under 3,000 relations: nine million paths go through each."""
    spokes = np.arange(3000)
    facts = np.concatenate([np.stack([spokes + 2, spokes, 0 * spokes + h], 1) for h in (0, 1)])
    mined = MinedGraph(Graph(facts[:, [2, 1, 0]], 3002, 3000))
    asked = np.array([(0, 0, 1)])
    assert len(mined.paths.two_edges(asked).rows) == paths.MOST_EDGES
    assert len(mined.traits.rules(*asked.T).rows) == traits.MOST_TRAITS
