"""How much a candidate looks like the graph's facts, and unlike the other candidates.

True candidates resemble facts. So where a pool holds more than its share of some kind of triple,
the excess is likely to be false. Unlike generated negatives, that shows the pool's own kinds of
mistake, and it needs no label.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from reed_jax.curate.evidence.gathering import FOLDS, Facts
from reed_jax.curate.judging.combining import Source
from reed_jax.curate.judging.trees import fit_trees

_MOST_EXAMPLES = 30_000  # of facts, and of candidates
_GROUPS = 3  # a candidate is scored by trees that did not learn from its group
_ROUNDS = 60
_LIMIT = 3.0  # in log odds: a pool may differ from the graph for other reasons than being false
_STARTS, _SPREADS = np.array([0.5, 1.2]), np.array([0.3, 0.5])  # of its value, and of its rank


def likeness_to_facts(
    facts: Facts, pool: np.ndarray, evidence: pd.DataFrame, seed: int
) -> np.ndarray:
    """float32 log odds for each of `pool`, about a median of 0. `evidence` is `facts`' on it."""
    rng = np.random.default_rng([seed, 4])
    order = rng.permutation(len(pool))
    groups = np.argsort(order) % _GROUPS
    folds = np.unique(facts.folds)[: max(FOLDS * _MOST_EXAMPLES // len(facts.triples), 1)]
    matrices, owners = [], []
    # Both kinds are seen from the same smaller graph, or its size alone would tell them apart.
    for fold, rows in zip(folds, np.array_split(order[:_MOST_EXAMPLES], len(folds)), strict=True):
        true = rng.permutation(facts.triples[facts.folds == fold])[:_MOST_EXAMPLES]
        matrices.append(facts.without(fold).evidence(np.concatenate([true, pool[rows]])).to_numpy())
        owners.append(np.concatenate([np.full(len(true), -1), groups[rows]]))
    matrix, owner = np.concatenate(matrices), np.concatenate(owners)
    log_odds = np.zeros(len(pool))
    for group in np.unique(groups):
        trees = fit_trees(matrix[owner != group], owner[owner != group] < 0, _ROUNDS, seed)
        log_odds[groups == group] = trees.log_odds(evidence[groups == group].to_numpy())
    return np.clip(log_odds - np.median(log_odds), -_LIMIT, _LIMIT).astype(np.float32)


def likeness_source(likeness: np.ndarray) -> Source:
    """The value levels off among the candidates that are nearly all true. Its rank does not."""
    deviations = special.ndtri(stats.rankdata(likeness) / (len(likeness) + 1))
    linear = np.stack([likeness, np.clip(deviations, -_LIMIT, _LIMIT)], axis=1)
    return Source(sparse.csr_array(linear), _STARTS, _SPREADS, likeness[:, None])
