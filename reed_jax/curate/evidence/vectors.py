"""Evidence from given vectors of the entities, such as their names' embeddings.

Unlike the rest, it is there for an entity that is new to the graph.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from reed_jax.curate.evidence.graph import Graph
from reed_jax.curate.evidence.traits import Traits

_LEADING = 8  # coordinates that count as evidence themselves


class Vectors(NamedTuple):
    """The vectors of some triples' ends."""

    table: np.ndarray  # float32 [rows, width], the graph's entities first; zero where none is given
    ends: np.ndarray  # [triples, 2] the rows of each head and tail

    def take(self, rows: np.ndarray) -> "Vectors":
        return self._replace(ends=self.ends[rows])


def unit(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1. A row of zeros has no direction, and becomes NaN."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.nan)


def resemblance(
    graph: Graph, traits: Traits, triples: np.ndarray, vectors: Vectors
) -> dict[str, np.ndarray]:
    """Cosines: of the two ends, and of each with those that the graph has in its place."""
    known = vectors.table[: graph.size - 1]
    heads, relations, tails = triples.T
    own = [unit(vectors.table[rows]) for rows in vectors.ends.T]

    def cosines(rows: np.ndarray, groups: sparse.csr_array, chosen: np.ndarray) -> np.ndarray:
        distinct, ranks = np.unique(chosen, return_inverse=True)
        return np.vecdot(rows, unit(groups[distinct][:, :-1] @ known)[ranks])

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
