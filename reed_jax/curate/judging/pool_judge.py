"""Ranks a fixed pool of candidates, and learns again as its labels come in.

The embeddings and the graph's trees see no label of the pool. Labels reach only the last, cheap
step, so a new round of them costs seconds.
"""

import dataclasses
import functools
import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from reed_jax.curate.evidence.gathering import FOLDS, FoldedGraph
from reed_jax.curate.judging.combining import combine, log_losses
from reed_jax.curate.judging.encoding import CROWD, LIKENESS, Encoding
from reed_jax.curate.judging.examples import learn_from_graph
from reed_jax.curate.judging.features import GRAPH_SCORE, Candidates, Features, Featurizer
from reed_jax.curate.judging.trees import fit_trees
from reed_jax.curate.judging.user_columns import Column, direction_of
from reed_jax.data.triple_sets import named
from reed_jax.io.atomic import write_file
from reed_jax.options.config import Config
from reed_jax.records import Labelled, Vocabulary, triple_keys
from reed_jax.training.certifying import train_without_validation
from reed_jax.training.defaults import practical_config_for
from reed_jax.version import __version__

_LEAST_FACTS = 50  # for a graph to learn from
_MOST_ENCODED = 50_000  # candidates that set the encoding
_LEAST_CANDIDATES = 300  # to tell the pool from the graph
_MOST_EXAMPLES = 30_000  # of facts, and of candidates, to do that
_GROUPS = 3  # a candidate's likeness comes from trees that did not learn from its group
_ROUNDS = 60
_LEAST_LIKENESS = -1.5
_CROWDS = {"head": [0], "tail": [2], "head_relation": [0, 1], "relation_tail": [1, 2]}
_CAUTION = 2.0  # the gap in held-out log loss at which one part weighs e times another
_UNTESTED_MERIT = 3.0
_CACHE_FORMAT = 3


def likeness_to_facts(
    graph: FoldedGraph, pool: np.ndarray, evidence: pd.DataFrame, seed: int
) -> np.ndarray:
    """For each of `pool`, the log odds that it is a fact and no candidate, were both as common.

    True candidates resemble facts. So where a pool holds more than its share of some kind of
    triple, the excess is likely to be false. Unlike generated negatives, that shows the pool's own
    kinds of mistake, and it needs no label. `evidence` is the graph's on the pool.
    """
    rng = np.random.default_rng([seed, 4])
    order = rng.permutation(len(pool))
    groups = np.argsort(order) % _GROUPS
    folds = np.unique(graph.folds)[: max(FOLDS * _MOST_EXAMPLES // len(graph.triples), 1)]
    matrices, owners = [], []
    # Both kinds are seen from the same smaller graph, or its size alone would tell them apart.
    for fold, rows in zip(folds, np.array_split(order[:_MOST_EXAMPLES], len(folds)), strict=True):
        true = rng.permutation(graph.triples[graph.folds == fold])[:_MOST_EXAMPLES]
        matrices.append(graph.without(fold).evidence(np.concatenate([true, pool[rows]])).to_numpy())
        owners.append(np.concatenate([np.full(len(true), -1), groups[rows]]))
    matrix, owner = np.concatenate(matrices), np.concatenate(owners)
    log_odds = np.zeros(len(pool))
    for group in np.unique(groups):
        is_fact = owner[owner != group] < 0
        trees = fit_trees(matrix[owner != group], is_fact, _ROUNDS, seed)
        found = trees.log_odds(evidence[groups == group].to_numpy())
        log_odds[groups == group] = found - special.logit(is_fact.mean())
    return log_odds.astype(np.float32)


@dataclasses.dataclass(eq=False)
class PoolJudge:
    """`known` are triples from outside the pool. `columns` has a row of text for each candidate.

    Without a graph in `known`, the evidence about a candidate comes from the other candidates.
    What is learned without labels is kept in the folder `cache`.
    """

    vocabulary: Vocabulary
    known: Labelled
    pool: np.ndarray
    config: Config | None = None
    _: dataclasses.KW_ONLY
    columns: pd.DataFrame | None = None
    evidence: bool = True
    seed: int = 0
    cache: Path | None = None
    progress: Callable[[int, int], None] | None = None

    @property
    def _has_graph(self) -> bool:
        return int(self.known.labels.sum()) >= _LEAST_FACTS

    @property
    def ranks_without_labels(self) -> bool:
        """Whether the ranking deserves any trust before the first label."""
        cells = {} if self.columns is None else dict(self.columns.items())
        confidences = (Column.of(name, x) for name, x in cells.items() if direction_of(name))
        return self._has_graph or any(column.has_numbers for column in confidences)

    def _numbers(self) -> pd.DataFrame:
        facts, model, sizes = self.pool, None, list(map(len, self.vocabulary))
        if self._has_graph:
            config = self.config or practical_config_for(
                {"seed": self.seed},
                num_entities=len(self.vocabulary.entities),
                num_training=self.known.size,
                validates=False,
                has_features=False,
            )
            facts = self.known.positives
            model = train_without_validation(
                config, self.vocabulary, self.known, pool=self.pool, progress=self.progress
            )
        graph = FoldedGraph(facts, *sizes)
        trees = learn_from_graph(graph, None, self.seed) if self.evidence else None
        featurizer = Featurizer(self.vocabulary, graph, model, trees)
        numbers = featurizer.features(Candidates(self.pool)).numbers
        if not self.evidence:
            return numbers
        if self._has_graph and len(self.pool) >= _LEAST_CANDIDATES:
            evidence = numbers.iloc[:, : list(numbers).index(GRAPH_SCORE)]
            likeness = likeness_to_facts(graph, self.pool, evidence, self.seed)
            # If few candidates are like facts, the pool differs for other reasons than being false.
            if np.quantile(likeness, 0.75) > _LEAST_LIKENESS:
                numbers[LIKENESS] = likeness
        for name, columns in _CROWDS.items():
            keys = triple_keys(self.pool * np.isin(np.arange(3), columns), *sizes)
            _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
            numbers[f"{CROWD}_{name}"] = counts[groups].astype(np.float32)
        return numbers

    def _cached(self, folder: Path) -> pd.DataFrame:
        sizes, config = list(map(len, self.vocabulary)), self.config and self.config.as_dict()
        options = [sizes, self.known.size, config, self.evidence, self.seed]
        digest = hashlib.sha256(json.dumps([__version__, _CACHE_FORMAT, options]).encode())
        for array in (*self.known, self.pool):
            digest.update(array.astype(np.int32).tobytes())
        path = folder / f"judge-{digest.hexdigest()[:24]}.parquet"
        try:
            return pd.read_parquet(path, page_checksum_verification=True)
        except (OSError, ValueError):
            numbers, content = self._numbers(), io.BytesIO()
        numbers.to_parquet(content, use_dictionary=False, write_page_checksum=True)
        folder.mkdir(parents=True, exist_ok=True)
        write_file(path, content.getvalue())
        for stale in set(folder.glob("judge-*.parquet")) - {path}:
            stale.unlink(missing_ok=True)
        return numbers

    @functools.cached_property
    def _features(self) -> Features:
        numbers = self._numbers() if self.cache is None else self._cached(self.cache)
        names = named(self.vocabulary, self.pool) if self.evidence else None
        return Features(numbers, names, self.columns)

    @functools.cached_property
    def _encoding(self) -> Encoding:
        rows = np.random.default_rng(0).permutation(len(self.pool))[:_MOST_ENCODED]
        return Encoding.of(self._features.take(rows), len(self.vocabulary.relations))

    def log_odds(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """float64 for every candidate, having learned the `labels` of the candidates `rows`."""
        labelled, labels = self._features.take(np.asarray(rows, int)), np.asarray(labels, bool)
        sources = self._encoding.sources(labelled)
        parts, held_out, _ = combine(sources, labels, self.seed, every_part=False)
        # A mean of the parts is steadier than the one that happened to do best. Until labels can
        # tell, the evidence is trusted if it comes from a graph, and not from the pool itself.
        is_trusted = [("evidence" in part.reads) == self._has_graph for part in parts.values()]
        merits = np.array(is_trusted) * (1.0 if held_out else _UNTESTED_MERIT)
        if held_out:
            merits -= [log_losses(held_out[name], labels).sum() / _CAUTION for name in parts]
        chunks = map(self._encoding.sources, self._features.chunks())
        each = np.hstack([[part.log_odds(x) for part in parts.values()] for x in chunks])
        return special.softmax(merits) @ each
