"""Gathers all the evidence about triples, from a graph that never holds the triple itself.

A saved judge's trees read these numbers, so a change to one of them needs a new format version.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from reed_jax.curate.evidence.graph import Graph
from reed_jax.curate.evidence.paths import PathRules
from reed_jax.curate.evidence.traits import Traits
from reed_jax.records import among, first_rows, rows_in

FOLDS = 10
_CHUNK = 2**14  # triples
_ROUNDS = (2, 5, 11)  # of averaging, for the closeness
_WIDTH, _BLOCKS = 64, 4  # its vectors are averaged a block of columns at a time, to save memory
_LEADING = 8  # coordinates of given vectors that count as evidence themselves


def _of_end(graph: Graph, entities: np.ndarray, steps: np.ndarray) -> dict[str, np.ndarray]:
    """`steps` lead from `entities` to the other end."""
    degrees, uses = graph.degrees[entities], graph.uses.at(entities, steps)
    edges, users = graph.step_edges[steps], graph.step_users[steps]
    singles = graph.step_singles[steps]
    return {
        "degree": degrees,
        "uses": uses,
        "opposite_uses": graph.uses.at(entities, graph.inverse(steps)),
        "share_of_degree": uses / (degrees + 1),
        "share_of_relation": uses / (edges + 1),
        "functionality": singles / (users + 1),
        # Good and Turing's estimate of the chance that the relation's next fact has a new user.
        "novelty": (singles + 0.5) / (edges + 1),
    }


def _counts(graph: Graph, triples: np.ndarray) -> dict[str, np.ndarray]:
    heads, relations, tails = triples.T
    of_heads = _of_end(graph, heads, relations)
    of_tails = _of_end(graph, tails, graph.inverse(relations))
    loops = graph.facts[graph.facts[:, 0] == graph.facts[:, 2], 1]
    loops = np.bincount(loops, minlength=graph.num_relations)[relations]
    is_loop = (heads == tails) & (heads < graph.size - 1)
    return {
        "relation_facts": graph.step_edges[relations],
        "loop": np.where(is_loop, loops / (graph.step_edges[relations] + 1), -1),
        **{f"head_{name}": values for name, values in of_heads.items()},
        **{f"tail_{name}": values for name, values in of_tails.items()},
    }


def _signs(size: int, block: int) -> np.ndarray:
    """From the generator's raw bits, which no version of NumPy may change."""
    words = np.random.PCG64(block).random_raw(size * _WIDTH // 64).astype("<u8")
    return np.unpackbits(words.view(np.uint8)).reshape(size, _WIDTH).astype(np.float32) * 2 - 1


def _dots(vectors: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    parts = [slice(start, start + _CHUNK) for start in range(0, len(heads), _CHUNK)]
    return np.concatenate([np.vecdot(vectors[heads[p]], vectors[tails[p]]) for p in parts])


def _closeness(graph: Graph, triples: np.ndarray) -> dict[str, np.ndarray]:
    """Whether the ends lie in one region of the graph, even with no short path between them.

    Each entity starts with a random vector, and repeatedly takes the mean of its own and its
    neighbours'. Entities that are near end with like vectors.
    """
    heads, _, tails = triples.T
    shares = (1 / (graph.degrees + 1)).astype(np.float32)
    edges = (shares[graph.sources], (graph.sources, graph.targets))
    average = sparse.csr_array(edges, (graph.size, graph.size)) + sparse.diags_array(shares)
    weights = (graph.degrees / max(graph.degrees.sum(), 1)).astype(np.float32)
    dots, squares = np.zeros((len(_ROUNDS), len(triples))), np.zeros((len(_ROUNDS), graph.size))
    for block in range(_BLOCKS):
        vectors = _signs(graph.size, block)
        for index, rounds in enumerate(np.diff(_ROUNDS, prepend=0)):
            for _ in range(rounds):
                vectors = average @ vectors
            vectors -= weights @ vectors  # what all entities come to share
            dots[index] += _dots(vectors, heads, tails)
            squares[index] += np.vecdot(vectors, vectors)
    cosines = dots / np.sqrt(squares[:, heads] * squares[:, tails] + 1e-30)
    cosines[:, (graph.degrees[heads] == 0) | (graph.degrees[tails] == 0)] = np.nan
    return {f"closeness_{rounds}": row for rounds, row in zip(_ROUNDS, cosines, strict=True)}


class Vectors(NamedTuple):
    """The vectors of some triples' ends."""

    table: np.ndarray  # float32 [rows, width], the graph's entities first; zero where none is given
    ends: np.ndarray  # [triples, 2] the rows of each head and tail

    def take(self, rows: np.ndarray) -> "Vectors":
        return self._replace(ends=self.ends[rows])


def _unit(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1. A row of zeros has no direction, and becomes NaN."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.nan)


def _resemblance(
    graph: Graph, traits: Traits, triples: np.ndarray, vectors: Vectors
) -> dict[str, np.ndarray]:
    """Cosines: of the two ends, and of each with those that the graph has in its place.

    Unlike the rest of the evidence, they exist for an entity that is new to the graph.
    """
    known = vectors.table[: graph.size - 1]
    heads, relations, tails = triples.T
    own = [_unit(vectors.table[rows]) for rows in vectors.ends.T]

    def cosines(rows: np.ndarray, groups: sparse.csr_array, chosen: np.ndarray) -> np.ndarray:
        distinct, ranks = np.unique(chosen, return_inverse=True)
        return np.vecdot(rows, _unit(groups[distinct][:, :-1] @ known)[ranks])

    users = (graph.use_matrix > 0).T.tocsr()
    found = {"ends_resemble": np.vecdot(*own)}
    sides = (("head", relations, tails), ("tail", graph.inverse(relations), heads))
    for rows, (end, steps, targets) in zip(own, sides, strict=True):
        claimed = traits.id_of(steps, targets)
        found[f"{end}_resembles_users"] = cosines(rows, users, steps)
        found[f"{end}_resembles_holders"] = cosines(rows, traits.holders, claimed)
        leading = vectors.table[vectors.ends[:, int(end == "tail")], :_LEADING]
        leading[np.isnan(rows[:, 0])] = np.nan
        found |= {f"{end}_vector_{i}": column for i, column in enumerate(leading.T)}
    return found


class MinedGraph:
    """One graph with its rules. Its `evidence` is only for triples that it does not hold."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.paths, self.traits = graph, PathRules(graph), Traits(graph)

    def _of_chunk(self, triples: np.ndarray, vectors: Vectors | None) -> pd.DataFrame:
        graph, (heads, relations, tails) = self.graph, triples.T
        of_heads = self.traits.evidence(heads, relations, tails)
        of_tails = self.traits.evidence(tails, graph.inverse(relations), heads)
        found = {
            "relation": relations,
            **_counts(graph, triples),
            **self.paths.evidence(triples),
            **{f"head_{name}": values for name, values in of_heads.items()},
            **{f"tail_{name}": values for name, values in of_tails.items()},
            **({} if vectors is None else _resemblance(graph, self.traits, triples, vectors)),
        }
        return pd.DataFrame(found, dtype=np.float32)

    def evidence(self, triples: np.ndarray, vectors: Vectors | None = None) -> pd.DataFrame:
        """A row of numbers for each of at least one triple. NaN is a number that does not exist."""
        triples = self.graph.ids(triples)
        order = np.lexsort((triples[:, 2], triples[:, 1]))  # so that a chunk claims few traits
        parts = [
            self._of_chunk(triples[rows], vectors and vectors.take(rows)).set_axis(rows)
            for rows in np.array_split(order, -(-len(order) // _CHUNK))
        ]
        near = pd.DataFrame(_closeness(self.graph, triples), dtype=np.float32)
        return pd.concat([pd.concat(parts).sort_index(), near], axis=1)


class FoldedGraph:
    """A graph's facts, dealt into folds. A fact is judged on the graph without its fold.

    Facts about one pair, or about one entity with few edges, go to different folds. So a fact
    seldom loses the very facts that would vouch for it.
    """

    def __init__(self, facts: np.ndarray, num_entities: int, num_relations: int) -> None:
        facts = facts[first_rows(facts)]
        self.sizes = (num_entities, num_relations)
        heads, _, tails = facts.T
        degrees = np.bincount(facts[:, ::2].ravel(), minlength=num_entities)
        rank = np.argsort(np.argsort(degrees, kind="stable"))
        rarer = np.where(rank[heads] < rank[tails], heads, tails)
        # The other ends come in a random order, or the folds would follow the order of the names.
        shuffled = np.random.PCG64(0).random_raw(num_entities)
        others = shuffled[heads + tails - rarer] * (shuffled[rarer] | np.uint64(1))
        self.triples = facts[np.lexsort((others, rarer))]
        self.folds = np.arange(len(facts)) % FOLDS

    @functools.cached_property
    def whole(self) -> MinedGraph:
        return MinedGraph(Graph(self.triples, *self.sizes))

    def without(self, fold: int) -> MinedGraph:
        return MinedGraph(Graph(self.triples[self.folds != fold], *self.sizes))

    def graphs_without(self, triples: np.ndarray) -> Iterator[tuple[np.ndarray, MinedGraph]]:
        """Shares out the rows of `triples`, each to a graph that does not hold it."""
        folds, held = np.full(len(triples), -1), among(triples, self.triples)
        folds[held] = self.folds[rows_in(triples[held], self.triples)]
        for fold in np.unique(folds):
            yield np.flatnonzero(folds == fold), self.whole if fold < 0 else self.without(fold)

    def evidence(self, triples: np.ndarray, vectors: Vectors | None = None) -> pd.DataFrame:
        """For ids [n, 3], with n > 0 and -1 for a new entity. No row depends on the other rows."""
        parts = [
            mined.evidence(triples[rows], vectors and vectors.take(rows)).set_axis(rows)
            for rows, mined in self.graphs_without(triples)
        ]
        return pd.concat(parts).sort_index()
