"""All that a judge learns without labels, and the numbers that it then gives for any triple."""

import dataclasses

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.evidence.vectors import Vectors
from reed_jax.curate.judging.embedding_scores import embedding_scores
from reed_jax.curate.judging.lessons import lessons
from reed_jax.curate.judging.sources import GRAPH_SCORE
from reed_jax.curate.judging.trees import Trees, fit_while_gaining
from reed_jax.models.model import Model

_MOST_FACTS = 50_000  # that the graph's trees learn from
_HELD_SHARE = 0.12


def learn_from_graph(facts: Facts, vectors: np.ndarray | None, seed: int) -> Trees:
    """Trees that tell the graph's facts from corruptions by their evidence. They see no ReED."""
    rng = np.random.default_rng([seed, 2])
    each = list(lessons(facts, rng, most=_MOST_FACTS, vectors=vectors))
    if not each:
        return Trees()
    matrix = np.concatenate([lesson.evidence.to_numpy() for lesson in each])
    labels = np.concatenate([lesson.labels for lesson in each])
    return fit_while_gaining(matrix, labels, rng.random(len(labels)) < _HELD_SHARE, seed)


@dataclasses.dataclass(frozen=True, eq=False)
class Observer:
    facts: Facts
    model: Model | None  # trained on `facts`
    trees: Trees | None  # from `learn_from_graph`; None leaves the evidence out

    def numbers(self, triples: np.ndarray, vectors: Vectors | None = None) -> pd.DataFrame:
        """`Known.numbers` for ids [n, 3], with n > 0. The id -1 is a new entity."""
        numbers = pd.DataFrame({"relation": triples[:, 1]}, dtype=np.float32)
        if self.trees is not None:
            numbers = self.facts.evidence(triples, vectors)
            numbers[GRAPH_SCORE] = self.trees.log_odds(numbers.to_numpy()).astype(np.float32)
        if self.model is None:
            return numbers
        scores = embedding_scores(self.model, self.facts.triples, triples)
        return pd.concat([numbers, scores], axis=1)
