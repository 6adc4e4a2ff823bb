"""Evidence that two entities lie in one region of the graph, even with no short path between.

Each entity starts with a random vector, and repeatedly takes the mean of its own and its
neighbours'. Entities that are near end with like vectors.
"""

import numpy as np
from scipy import sparse

from reed_jax.curate.evidence.graph import Graph

_ROUNDS = (2, 5, 11)
_WIDTH, _BLOCKS = 64, 4  # the vectors are averaged a block of columns at a time, to save memory
_CHUNK = 2**16  # triples


def _signs(size: int, block: int) -> np.ndarray:
    """From the generator's raw bits, which no version of NumPy may change."""
    words = np.random.PCG64(block).random_raw(size * _WIDTH // 64).astype("<u8")
    return np.unpackbits(words.view(np.uint8)).reshape(size, _WIDTH).astype(np.float32) * 2 - 1


def _dots(vectors: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    parts = [slice(start, start + _CHUNK) for start in range(0, len(heads), _CHUNK)]
    return np.concatenate([np.vecdot(vectors[heads[p]], vectors[tails[p]]) for p in parts])


def closeness(graph: Graph, triples: np.ndarray) -> dict[str, np.ndarray]:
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
