"""Scores every fact of a graph as if it were a candidate that the graph did not yet hold."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.judging.embedding_scores import embedding_scores
from reed_jax.curate.judging.lessons import LIKE_ERRORS, Lesson, lessons
from reed_jax.curate.judging.trees import fit_while_gaining
from reed_jax.models.model import Model
from reed_jax.records import rows_in

_LARGE = 100_000  # facts, from which fewer models are trained
_MOST_EXAMPLES = 120_000
_HELD_SHARE = 0.12


def _matrix(
    facts: Facts, group: list[Lesson], train: Callable[[np.ndarray], Model], evidence: bool
) -> np.ndarray:
    """The numbers for some folds' examples, with ReED's from a model trained on the other folds."""
    others = facts.triples[~np.isin(facts.folds, [lesson.fold for lesson in group])]
    triples = np.concatenate([lesson.triples for lesson in group])
    numbers = pd.concat([lesson.evidence for lesson in group]).to_numpy()
    scores = embedding_scores(train(others), others, triples).to_numpy()
    return np.hstack([numbers if evidence else numbers[:, :1], scores])


def held_out_log_odds(
    facts: Facts, train: Callable[[np.ndarray], Model], *, evidence: bool, seed: int
) -> np.ndarray:
    """For each of `facts.triples`, its log odds against a corruption.

    Neither the evidence, nor the embeddings, nor the trees that score a fact have learned from it
    as an example. `train` fits embeddings to some facts.
    """
    rng = np.random.default_rng([seed, 4])
    each = list(lessons(facts, rng, most=None, how=LIKE_ERRORS))
    count = 5 if len(facts.triples) < _LARGE else 2
    groups = [each[index::count] for index in range(count)]
    matrix = np.concatenate([_matrix(facts, group, train, evidence) for group in groups])
    ordered = [(index, lesson) for index, group in enumerate(groups) for lesson in group]
    owners = np.concatenate([np.full(len(x.labels), index) for index, x in ordered])
    triples = np.concatenate([lesson.triples for _, lesson in ordered])
    labels = np.concatenate([lesson.labels for _, lesson in ordered])
    log_odds = np.zeros(len(facts.triples))
    for index in range(count):
        rows = rng.permutation(np.flatnonzero(owners != index))[:_MOST_EXAMPLES]
        held = rng.random(len(rows)) < _HELD_SHARE
        trees = fit_while_gaining(matrix[rows], labels[rows], held, seed)
        own = (owners == index) & labels
        log_odds[rows_in(triples[own], facts.triples)] = trees.log_odds(matrix[own])
    return log_odds
