"""How much each of a curator's columns moved a score."""

import numpy as np

from reed_jax.judging.judge import Judge
from reed_jax.judging.sources import Known


def column_effects(judge: Judge, known: Known) -> dict[str, np.ndarray]:
    """For each column: the log odds, less their mean with typical cells in its place."""
    if known.columns is None:
        return {}
    own, effects = judge.weigh(known), {}
    for column in judge.scales.columns:
        others = [
            judge.weigh(known._replace(columns=known.columns.assign(**{column.name: cell})))
            for cell in column.examples
        ]
        effects[column.name] = own - np.mean(others, axis=0)
    return effects
