"""How much each of a curator's columns moved a score."""

import numpy as np

from reed_jax.curate.judging.columns import Column
from reed_jax.curate.judging.judge import Judge
from reed_jax.curate.judging.sources import Known

_CHUNK = 2**12  # triples


def _with_typical(judge: Judge, known: Known, column: Column, rows: np.ndarray) -> np.ndarray:
    """The mean log odds of `rows` with each of the column's examples in place of their cell."""
    cells, counts = np.unique(np.array(column.examples, object), return_counts=True)
    copies = known.take(np.repeat(rows, len(cells)))
    assert copies.columns is not None
    altered = copies.columns.copy()
    altered[column.name] = np.tile(cells, len(rows))
    scores = judge.weigh(copies._replace(columns=altered)).reshape(len(rows), -1)
    return scores @ counts / counts.sum()


def column_effects(judge: Judge, known: Known) -> dict[str, np.ndarray]:
    """For each column: the log odds, less their mean with typical cells in its place."""
    if known.columns is None:
        return {}
    own = judge.weigh(known)
    chunks = np.array_split(np.arange(len(own)), -(-len(own) // _CHUNK))
    return {
        column.name: own - np.concatenate([_with_typical(judge, known, column, x) for x in chunks])
        for column in judge.scales.columns
    }
