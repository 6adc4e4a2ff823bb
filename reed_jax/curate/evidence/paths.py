"""Evidence from paths of one or two edges between a triple's ends, and the rules behind them.

A rule says that a kind of path goes with a relation. Its confidence is the share of the graph's
paths of that kind whose ends have the relation.
"""

from typing import NamedTuple

import numpy as np

from reed_jax.curate.evidence.graph import Counts, Graph, largest

MOST_EDGES = 128  # followed from the end that has fewer, so that a hub costs no more than that
_MOST_PARALLEL = 16  # edges between one pair
_DOUBT = 3  # paths that are added to a rule's count, so that a rare rule is not trusted
_CHUNK = 2**14  # triples


class Matches(NamedTuple):
    """The paths between the ends of some triples, each with its rule for the triple's relation."""

    rows: np.ndarray  # the triple
    edges: np.ndarray  # [paths, 1] from the head; or [paths, 2], from the head and from the tail
    support: np.ndarray  # paths of this kind whose ends have the relation
    total: np.ndarray  # paths of this kind

    @property
    def confidence(self) -> np.ndarray:
        return self.support / (self.total + _DOUBT)


def _meetings(graph: Graph, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of edges, from the head and from the tail, that meet at a third entity."""
    heads, _, tails = triples.T
    from_head = graph.degrees[heads] <= graph.degrees[tails]
    near = np.asarray(np.where(from_head, heads, tails))
    far = heads + tails - near
    rows, first = graph.edges_from(near, MOST_EDGES)
    places, second = graph.edges_between(far[rows], graph.targets[first], _MOST_PARALLEL)
    rows, edges = rows[places], np.stack([first[places], second], axis=1)
    middle = graph.targets[second]
    kept = (middle != heads[rows]) & (middle != tails[rows]) & (heads[rows] != tails[rows])
    return rows[kept], np.where(from_head[rows, None], edges, edges[:, ::-1])[kept]


class PathRules:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        heads, relations, tails = graph.facts.T
        rows, edges = graph.edges_between(heads, tails, _MOST_PARALLEL)
        self._direct = Counts.of(relations[rows], graph.steps[edges], graph.num_steps)
        found = [np.zeros((2, 0), np.int64)]
        self.connected_facts = np.zeros(graph.num_relations, int)  # by a path of two edges
        for start in range(0, len(heads), _CHUNK):
            rows, edges = _meetings(graph, graph.facts[start : start + _CHUNK])
            np.add.at(self.connected_facts, relations[start + np.unique(rows)], 1)
            found.append(np.stack([relations[start + rows], self._kinds(edges)]))
        owners, kinds = np.concatenate(found, axis=1)
        self._support = Counts.of(owners, kinds, graph.num_steps**2)
        self._totals = Counts.from_sparse(graph.use_matrix.T @ graph.use_matrix)

    def _kinds(self, edges: np.ndarray) -> np.ndarray:
        steps = self._graph.steps[edges]
        return steps[:, 0] * self._graph.num_steps + steps[:, 1]

    def reversed_facts(self, relations: np.ndarray) -> np.ndarray:
        """How many facts of each relation have their reverse in it."""
        return self._direct.at(relations, self._graph.inverse(relations))

    def one_edge(self, triples: np.ndarray) -> Matches:
        graph = self._graph
        rows, edges = graph.edges_between(triples[:, 0], triples[:, 2], _MOST_PARALLEL)
        steps = graph.steps[edges]
        support = self._direct.at(triples[rows, 1], steps)
        return Matches(rows, edges[:, None], support, graph.step_edges[steps])

    def two_edges(self, triples: np.ndarray) -> Matches:
        graph = self._graph
        rows, edges = _meetings(graph, triples)
        to_head, to_tail = graph.inverse(graph.steps[edges]).T
        # Where both edges are of one kind, a path that returns along its first edge is none.
        total = self._totals.at(to_head, to_tail) - (to_head == to_tail) * graph.step_edges[to_head]
        return Matches(rows, edges, self._support.at(triples[rows, 1], self._kinds(edges)), total)

    def evidence(self, triples: np.ndarray) -> dict[str, np.ndarray]:
        graph, size, relations = self._graph, len(triples), triples[:, 1]
        one, two = self.one_edge(triples), self.two_edges(triples)
        inverses = graph.inverse(relations)
        is_reverse = graph.steps[one.edges[:, 0]] == inverses[one.rows]
        middles = graph.degrees[graph.targets[two.edges[:, 0]]]
        typical = two.support / (graph.step_edges[relations[two.rows]] + 1)
        return {
            "symmetry": self.reversed_facts(relations) / (graph.step_edges[relations] + 1),
            "reverse": np.bincount(one.rows, is_reverse, size),
            "edges": np.bincount(one.rows, minlength=size),
            "edge_rule": largest(one.rows, one.confidence, size, empty=-1),
            "paths": np.bincount(two.rows, minlength=size),
            "rare_paths": np.bincount(two.rows, 1 / middles, size),
            "path_rule": largest(two.rows, two.confidence, size, empty=-1),
            "path_rules": np.bincount(two.rows, -np.log1p(-two.confidence), size),  # noisy-or
            "path_coverage": largest(two.rows, typical, size),
        }
