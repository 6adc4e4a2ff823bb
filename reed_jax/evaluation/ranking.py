"""Filtered ranks of each fact's head and tail among all entities."""

import numpy as np
from scipy import sparse

from reed_jax.errors import InputError
from reed_jax.models.decoders import End
from reed_jax.models.model import Model, data_of
from reed_jax.models.scorer import Scorer
from reed_jax.ops.indexing import distinct_pairs
from reed_jax.records import Dataset


def _ranks(scorer: Scorer, facts: np.ndarray, known: np.ndarray, missing: End) -> np.ndarray:
    given, sought = (0, 2) if missing == "tail" else (2, 0)
    every = np.concatenate([facts, known])
    queries = distinct_pairs(every[:, given], every[:, 1])[2]
    shape = (queries.max() + 1, len(scorer.encoded.entities))
    answers = sparse.csr_array((np.ones(len(every), bool), (queries, every[:, sought])), shape)
    ranks, start = [], 0
    for margins in scorer.completions(facts[:, given], facts[:, 1], missing):
        rows = np.arange(start, start := start + len(margins))
        own = margins[np.arange(len(rows)), facts[rows, sought], None]
        rivals = ~answers[queries[rows]].toarray()
        ahead = ~(margins <= own)  # a NaN never helps
        ranks.append(1 + np.sum(ahead & rivals, 1) + np.sum((margins == own) & rivals, 1) / 2)
    return np.concatenate(ranks)


def filtered_ranks(scorer: Scorer, facts: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Returns [facts, 2]: the rank of the head and of the tail, ties at their mean rank.

    An entity that completes another of `facts`, or one of `known`, is no rival.
    """
    if not len(facts):
        raise InputError("Ranking needs at least one true triple, but there is none.")
    return np.stack([_ranks(scorer, facts, known, "head"), _ranks(scorer, facts, known, "tail")], 1)


def rank(model: Model, dataset: Dataset | None = None) -> dict[str, float]:
    """The ranking metrics of the test facts, filtered by the facts of all three splits."""
    dataset = data_of(model, dataset)
    return ranking_metrics(
        filtered_ranks(model.scorer, dataset.test.positives, dataset.full.positives)
    )


def ranking_metrics(ranks: np.ndarray) -> dict[str, float]:
    """Mean reciprocal rank, mean rank and Hits@k, over both sides."""
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / ranks)), "mean_rank": float(np.mean(ranks)), **hits}
