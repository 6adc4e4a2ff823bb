"""Filtered ranks of each fact's head and tail among all entities."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from reed_jax.errors import InputError
from reed_jax.models.decoders import End
from reed_jax.models.model import Model, data_of
from reed_jax.models.scorer import Scorer
from reed_jax.ops.layouts import distinct_pairs
from reed_jax.records import Dataset


def _ranks(
    scorer: Scorer, facts: np.ndarray, known: np.ndarray, missing: End
) -> Iterator[np.ndarray]:
    """Yields the ranks of a few facts at a time."""
    given, sought = (0, 2) if missing == "tail" else (2, 0)
    every = np.concatenate([facts, known])
    queries = distinct_pairs(every[:, given], every[:, 1])[2]
    shape = (queries.max() + 1, len(scorer.encoded.entities))
    answers = sparse.csr_array((np.ones(len(every), bool), (queries, every[:, sought])), shape)
    start = 0
    for margins in scorer.completions(facts[:, given], facts[:, 1], missing):
        rows = np.arange(start, start + len(margins))
        start += len(margins)
        own = margins[np.arange(len(rows)), facts[rows, sought], None]
        rivals = ~answers[queries[rows]].toarray()
        ahead = ~(margins <= own)  # a NaN never helps
        yield 1 + np.sum(ahead & rivals, 1) + np.sum((margins == own) & rivals, 1) / 2


def filtered_ranks(
    scorer: Scorer,
    facts: np.ndarray,
    known: np.ndarray,
    progress: Callable[[int, int], None] | None = None,
) -> np.ndarray:
    """Returns [facts, 2]: the rank of the head and of the tail, ties at their mean rank.

    An entity that completes another of `facts`, or one of `known`, is no rival.
    `progress` is told how many ranks are found, and how many there are.
    """
    if not len(facts):
        raise InputError("Ranking needs at least one true triple, but there is none.")
    ranks = np.empty(2 * len(facts))
    done = 0
    for missing in ("head", "tail"):
        for some in _ranks(scorer, facts, known, missing):
            ranks[done : done + len(some)] = some
            done += len(some)
            if progress:
                progress(done, len(ranks))
    return ranks.reshape(2, -1).T


def rank(
    model: Model,
    dataset: Dataset | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, float]:
    """The ranking metrics of the test facts, filtered by the facts of all three splits."""
    dataset = data_of(model, dataset)
    return ranking_metrics(
        filtered_ranks(model.scorer, dataset.test.positives, dataset.full.positives, progress)
    )


def ranking_metrics(ranks: np.ndarray) -> dict[str, float]:
    """Mean reciprocal rank, mean rank and Hits@k, over both sides."""
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
    return {"mrr": float(np.mean(1 / ranks)), "mean_rank": float(np.mean(ranks)), **hits}
