"""Examples that a graph gives without any label: its facts, and false triples made from them.

A false triple is a *swap*, a fact with one end replaced, or a *slip*, a fact that is read
backwards, made a loop or given another relation. Each example's evidence comes from the graph
without one fold of its facts. So a fact looks as it would have before it was added.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import FOLDS, FoldedGraph, Vectors
from reed_jax.curate.judging.trees import Trees, fit_while_gaining
from reed_jax.data.negatives import EndSwapper, one_in_each
from reed_jax.records import among

FACT, SWAP, SLIP = range(3)
_MOST_FACTS = 50_000  # that a judge's trees learn from
_SPARSE = 0.1  # of the ends of the facts
_MOST_SLIPS = 1500  # in a fold
_NEW_SHARE = 0.08  # of the facts, whose examples have an end that is made out to be new


class Recipe(NamedTuple):
    """How the swaps are made."""

    swap_kinds: tuple[float, float, float]  # as `EndSwapper.swap` takes them
    beside: float  # the share of the swaps whose fact stays in the graph


LIKE_CANDIDATES = Recipe((0.2, 0.4, 0.4), beside=0.0)
# An error that got into a graph was plausible, and often stands beside the right fact.
LIKE_ERRORS = Recipe((0.05, 0.25, 0.7), beside=0.5)


class Examples(NamedTuple):
    """The examples of one fold."""

    fold: int
    triples: np.ndarray
    kinds: np.ndarray  # FACT, SWAP or SLIP
    evidence: pd.DataFrame


def _slips(rng: np.random.Generator, facts: np.ndarray, graph: np.ndarray) -> np.ndarray:
    """One for each of `facts`. Where the relation allows it, the slip is a fact too."""
    heads, _, tails = facts.T
    looped = np.where(rng.random(len(facts)) < 0.5, heads, tails)
    loops, any_relation, like_relation = facts.copy(), facts.copy(), facts.copy()
    loops[:, 0] = loops[:, 2] = looped
    any_relation[:, 1] = rng.choice(graph[:, 1], len(facts))
    like_relation[:, 1] = graph[one_in_each(rng, tails, graph[:, 2], np.ones(len(graph))), 1]
    kinds = rng.choice(4, len(facts), p=(0.4, 0.15, 0.25, 0.2))
    return np.choose(kinds[:, None], [facts[:, ::-1], loops, any_relation, like_relation])


def fold_examples(
    graph: FoldedGraph,
    rng: np.random.Generator,
    recipe: Recipe,
    *,
    most: int | None,
    vectors: np.ndarray | None = None,
) -> Iterator[Examples]:
    """On about `most` facts, some with an end made out to be new; or on all, as they are."""
    facts, wanted = graph.triples, len(graph.triples) if most is None else most
    if not len(facts):
        return

    def sources(own: np.ndarray, beside: float) -> np.ndarray:
        return np.where(rng.random((len(own), 1)) < beside, rng.choice(facts, len(own)), own)

    # Where many ends have no other fact, a new end from outside the fold would stand out.
    is_sparse = np.mean(np.bincount(facts[:, ::2].ravel())[facts[:, ::2]] == 1) > _SPARSE
    for fold in range(FOLDS):
        held = facts[graph.folds == fold]
        true = rng.permutation(held)[:wanted]
        wanted -= len(true)
        if not len(true):
            return
        swapper = EndSwapper(held if is_sparse else facts, facts)
        swaps = swapper.swap(rng, sources(true, recipe.beside), recipe.swap_kinds)
        count = min(len(true), _MOST_SLIPS)
        triples = np.concatenate([true, swaps, _slips(rng, sources(true[:count], 0.5), facts)])
        kinds = np.repeat([FACT, SWAP, SLIP], [len(true), len(true), count])
        shown = triples.copy()
        if most is not None:
            is_new = rng.random((len(true), 2)) < _NEW_SHARE / 2
            shown[:, ::2][np.tile(is_new, (3, 1))[: len(shown)]] = -1
        kept = (kinds == FACT) | ~among(triples, facts)
        ends = None if vectors is None else Vectors(vectors, triples[kept][:, ::2])
        yield Examples(
            fold, triples[kept], kinds[kept], graph.without(fold).evidence(shown[kept], ends)
        )


class GraphTrees(NamedTuple):
    """Trees that tell a graph's facts from false triples."""

    swaps: Trees
    slips: Trees

    @staticmethod
    def fit(matrix: np.ndarray, kinds: np.ndarray, seed: int) -> "GraphTrees":
        """Each sets one kind of false example against about as many facts."""
        facts = np.random.default_rng([seed, 7]).permutation(np.flatnonzero(kinds == FACT))
        slips = np.flatnonzero(kinds == SLIP)
        each = (np.flatnonzero(kinds != SLIP), np.append(facts[: len(slips)], slips))
        return GraphTrees(*(fit_while_gaining(matrix[x], kinds[x] == FACT, seed) for x in each))

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        """[n, 2]: against being a swap, and against being a slip."""
        return np.column_stack([trees.log_odds(matrix) for trees in self])


def learn_from_graph(graph: FoldedGraph, vectors: np.ndarray | None, seed: int) -> GraphTrees:
    """These trees see only the evidence, since ReED knows the facts by heart."""
    rng = np.random.default_rng([seed, 2])
    folds = list(fold_examples(graph, rng, LIKE_CANDIDATES, most=_MOST_FACTS, vectors=vectors))
    if not folds:
        return GraphTrees(Trees(), Trees())
    matrix = np.concatenate([examples.evidence.to_numpy() for examples in folds])
    return GraphTrees.fit(matrix, np.concatenate([examples.kinds for examples in folds]), seed)
