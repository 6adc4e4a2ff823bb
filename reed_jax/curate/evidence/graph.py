"""An index of a graph's facts, each read in both directions."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse


def spans(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists the ranges [start, start + count): each member's range, and the member."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def largest(owners: np.ndarray, values: np.ndarray, size: int, empty: float = 0.0) -> np.ndarray:
    """The largest value of each of `size` owners, or `empty` for one that has none."""
    best = np.full(size, -np.inf)
    np.maximum.at(best, owners, values)
    return np.where(best == -np.inf, empty, best)


class Counts(NamedTuple):
    """A sparse table of counts, by row and column."""

    keys: np.ndarray  # row * width + column, sorted, and then one key that no cell has
    values: np.ndarray
    width: int

    @staticmethod
    def of(rows: np.ndarray, columns: np.ndarray, width: int) -> "Counts":
        """Counts how often each (row, column) occurs."""
        keys, values = np.unique(rows.astype(np.int64) * width + columns, return_counts=True)
        return Counts(np.append(keys, np.iinfo(np.int64).max), np.append(values, 0), width)

    @staticmethod
    def from_sparse(matrix: sparse.sparray) -> "Counts":
        matrix = matrix.tocsr()
        matrix.sort_indices()
        height, width = matrix.shape
        keys = np.repeat(np.arange(height) * width, np.diff(matrix.indptr)) + matrix.indices
        return Counts(np.append(keys, np.iinfo(np.int64).max), np.append(matrix.data, 0), width)

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each cell's place among the keys. All the empty cells share the last."""
        keys = rows.astype(np.int64) * self.width + columns
        places = np.searchsorted(self.keys, keys)
        return np.where(self.keys[places] == keys, places, len(self.keys) - 1)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.values[self.places(rows, columns)]


class Graph:
    """Each fact (h, r, t) is two edges: h to t by the *step* r, and t to h by the step r + R.

    Edges are sorted by source and then by target. The last entity has none, so that the id -1
    stands for any entity that is new to the graph.
    """

    def __init__(self, facts: np.ndarray, num_entities: int, num_relations: int) -> None:
        self.facts = facts.astype(np.int64)
        self.size, self.num_relations = num_entities + 1, num_relations
        self.num_steps = 2 * num_relations
        heads, relations, tails = self.facts.T
        sources, targets = np.concatenate([heads, tails]), np.concatenate([tails, heads])
        steps = np.concatenate([relations, relations + num_relations])
        order = np.lexsort((steps, sources * self.size + targets))
        self.sources, self.steps, self.targets = sources[order], steps[order], targets[order]
        self._pairs = self.sources * self.size + self.targets
        self.degrees = np.bincount(sources, minlength=self.size)
        self.starts = np.cumsum(self.degrees) - self.degrees
        self.uses = Counts.of(sources, steps, self.num_steps)  # by entity and step
        self.step_edges = np.bincount(steps, minlength=self.num_steps)
        used = self.uses.keys[:-1] % self.num_steps
        self.step_users = np.bincount(used, minlength=self.num_steps)  # entities that take it
        self.step_singles = np.bincount(used[self.uses.values[:-1] == 1], minlength=self.num_steps)

    def ids(self, triples: np.ndarray) -> np.ndarray:
        """`triples` as int64, with the last entity in place of -1."""
        return np.where(triples < 0, self.size - 1, triples).astype(np.int64)

    def inverse(self, steps: np.ndarray) -> np.ndarray:
        return (steps + self.num_relations) % self.num_steps

    def edges_from(self, entities: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `most` edges of each entity: its place in `entities`, and the edge."""
        return spans(self.starts[entities], np.minimum(self.degrees[entities], most))

    def edges_between(
        self, sources: np.ndarray, targets: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `most` edges of each pair: the pair's place, and the edge."""
        pairs = sources * self.size + targets
        first = np.searchsorted(self._pairs, pairs)
        found = np.flatnonzero(first < len(self._pairs))
        found = found[self._pairs[first[found]] == pairs[found]]
        counts = np.searchsorted(self._pairs, pairs[found], "right") - first[found]
        owners, edges = spans(first[found], np.minimum(counts, most))
        return found[owners], edges

    @functools.cached_property
    def use_matrix(self) -> sparse.csr_array:
        """`uses`, as [entities, steps]."""
        cells = np.divmod(self.uses.keys[:-1], self.num_steps)
        return sparse.csr_array((self.uses.values[:-1], cells), (self.size, self.num_steps))

    def fact_of(self, edge: int) -> tuple[int, int, int]:
        source, step, target = (int(x[edge]) for x in (self.sources, self.steps, self.targets))
        if step < self.num_relations:
            return source, step, target
        return target, step - self.num_relations, source
