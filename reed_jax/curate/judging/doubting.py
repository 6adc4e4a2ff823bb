"""Scores every fact of a graph without a label, as a sum of terms. A low score is doubtful."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special, stats

from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.judging.examples import FACT, LIKE_ERRORS, Examples, GraphTrees, fold_examples
from reed_jax.curate.judging.features import reed_scores
from reed_jax.curate.judging.names import UsualKinds
from reed_jax.curate.judging.user_columns import Column, direction_of
from reed_jax.models.model import Model
from reed_jax.records import among, first_rows, rows_in

_LARGE = 100_000  # facts, from which fewer models are trained
_MOST_EXAMPLES = 120_000
_SLIP_RATE = 0.1  # for each swap
_ENOUGH_EDGES = 3  # of a fact's rarer end, at which the graph's verdict counts for half
_RARITY_WEIGHT = 0.65
_RARE = 0.25  # of a relation's facts, below which loops or mutual facts are doubted
# Of all the numeric columns together, in deviations: beside a sparse graph, and a dense one.
_COLUMN_WEIGHTS = (5.0, 1.0)
_OPPOSED = 10  # standard errors
_CATEGORY_DOUBT = 20  # average facts that are added to a category


def _matrix(
    graph: FoldedGraph, group: list[Examples], train: Callable[[np.ndarray], Model], evidence: bool
) -> np.ndarray:
    """The numbers for some folds' examples, with ReED's from a model trained on the other folds."""
    others = graph.triples[~np.isin(graph.folds, [fold.fold for fold in group])]
    triples = np.concatenate([fold.triples for fold in group])
    numbers = pd.concat([fold.evidence for fold in group]).to_numpy()
    scores = reed_scores(train(others), others, triples).to_numpy()
    return np.hstack([numbers if evidence else numbers[:, :1], scores])


def _held_out_log_odds(
    graph: FoldedGraph, train: Callable[[np.ndarray], Model], *, evidence: bool, seed: int
) -> np.ndarray:
    """For each of `graph.triples`, its log odds against a swap and against a slip: [n, 2].

    Neither the evidence, nor the embeddings, nor the trees that score a fact have learned from it
    as an example. `train` fits embeddings to some facts.
    """
    rng = np.random.default_rng([seed, 4])
    each = list(fold_examples(graph, rng, LIKE_ERRORS, most=None))
    count = 5 if len(graph.triples) < _LARGE else 2
    groups = [each[index::count] for index in range(count)]
    matrix = np.concatenate([_matrix(graph, group, train, evidence) for group in groups])
    ordered = [(index, fold) for index, group in enumerate(groups) for fold in group]
    owners = np.concatenate([np.full(len(x.kinds), index) for index, x in ordered])
    triples = np.concatenate([fold.triples for _, fold in ordered])
    kinds = np.concatenate([fold.kinds for _, fold in ordered])
    log_odds = np.zeros((len(graph.triples), 2))
    for index in range(count):
        rows = rng.permutation(np.flatnonzero(owners != index))[:_MOST_EXAMPLES]
        trees = GraphTrees.fit(matrix[rows], kinds[rows], seed)
        own = (owners == index) & (kinds == FACT)
        log_odds[rows_in(triples[own], graph.triples)] = trees.log_odds(matrix[own])
    return log_odds


def _group_sizes(keys: np.ndarray) -> np.ndarray:
    """How many rows of `keys`, [n, 3], equal each."""
    groups = rows_in(keys, keys[first_rows(keys)])
    return np.bincount(groups)[groups]


def _counted_terms(facts: np.ndarray, names: pd.DataFrame) -> dict[str, np.ndarray]:
    """How unusual each fact is for its relation."""
    sizes, is_loop = _group_sizes(facts * [0, 1, 0]), facts[:, 0] == facts[:, 2]
    # An extractor is seldom wrong about an end that most of the relation's facts share.
    shared = np.maximum(_group_sizes(facts * [1, 1, 0]), _group_sizes(facts * [0, 1, 1]))
    rarity = np.log((shared - 0.5) / (sizes + 5))
    is_mutual = among(facts[:, ::-1], facts) & ~is_loop  # its reverse vouches for its ends
    terms = {"rarity": np.where(is_mutual, 0, rarity - np.median(rarity))}
    for name, flags in (("loop", is_loop), ("mutual", is_mutual)):
        shares = (np.bincount(facts[:, 1], flags)[facts[:, 1]] + 1) / sizes
        terms[name] = 2 * flags * np.minimum(np.log(shares / _RARE), 0)
    return terms | {"kinds": -UsualKinds(names).oddness(names).to_numpy().sum(axis=1)}


def _column_terms(
    columns: pd.DataFrame, others: np.ndarray, weight: float
) -> dict[str, np.ndarray]:
    """`others` is the sum of the other terms, and `weight` is shared among the numbers.

    A higher number is better, unless its title or `others` clearly say the opposite. A category is
    as doubtful as its facts are on average.
    """
    read = {str(name): Column.of(str(name), x).read(x) for name, x in columns.items()}
    count, others = sum(len(numbers) for numbers, _ in read.values()), others - others.mean()
    terms = {}
    for name, (numbers, marked) in read.items():
        term = np.zeros(len(others))
        for values in numbers.values():
            ranks = stats.rankdata(values, nan_policy="omit") / (np.sum(~np.isnan(values)) + 1)
            deviates = np.nan_to_num(special.ndtri(ranks))
            is_opposed = deviates @ others < -_OPPOSED * np.linalg.norm(others)
            term += (direction_of(name) or (-1 if is_opposed else 1)) * weight / count * deviates
        if not numbers:
            term += marked @ (marked.T @ others / (marked.sum(axis=0) + _CATEGORY_DOUBT))
        terms[f"columns/{name}"] = term
    return terms


def doubt_terms(
    graph: FoldedGraph,
    names: pd.DataFrame,
    columns: pd.DataFrame | None,
    train: Callable[[np.ndarray], Model],
    *,
    evidence: bool,
    seed: int,
) -> pd.DataFrame:
    """A row for each of `graph.triples`, as `names` and `columns` have. Its sum is the score."""
    facts = graph.triples
    swaps, slips = _held_out_log_odds(graph, train, evidence=evidence, seed=seed).T
    log_odds = -np.logaddexp(-swaps, np.log(_SLIP_RATE) - slips)
    terms = {"graph": log_odds}
    edges = np.bincount(facts[:, ::2].ravel())[facts[:, ::2]].min(axis=1) - 1.0
    trust = edges**3 / (edges**3 + _ENOUGH_EDGES**3)
    if evidence:  # with few edges at an end, only a clear objection counts, and rarity stands in
        terms = _counted_terms(facts, names)
        terms["graph"] = trust * log_odds + (1 - trust) * np.minimum(log_odds + 1, 0)
        terms["rarity"] *= _RARITY_WEIGHT * (1 - trust)
    if columns is not None:
        weight = float(np.interp(trust.mean(), (0, 1), _COLUMN_WEIGHTS))
        terms |= _column_terms(columns, np.sum(list(terms.values()), axis=0), weight)
    return pd.DataFrame(terms)
