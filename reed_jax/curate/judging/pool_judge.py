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
import pyarrow as pa
from scipy import sparse

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.judging.combining import Source, combine, parts_of, side_by_side
from reed_jax.curate.judging.judge import in_chunks
from reed_jax.curate.judging.observer import Observer, learn_from_graph
from reed_jax.curate.judging.pool_contrast import likeness_source, likeness_to_facts
from reed_jax.curate.judging.sources import GRAPH_SCORE, Known, Scales, category_source, marks
from reed_jax.io.atomic import write_file
from reed_jax.options.config import Config
from reed_jax.records import Labelled, Vocabulary, triple_keys
from reed_jax.training.certifying import train_without_validation
from reed_jax.training.defaults import practical_config_for
from reed_jax.version import __version__

_LEAST_FACTS = 50  # for a graph to learn from
_MOST_SCALED = 50_000  # candidates that set the scales
_KEYS = {"head": [0], "tail": [2], "head_relation": [0, 1], "relation_tail": [1, 2]}
_KEY_SPREAD = 0.8  # in log odds, of what the candidates with one key share
_LEAST_CANDIDATES = 300  # to tell the pool from the graph
_LIKENESS = "likeness_to_facts"
_OTHER_STARTS = 0.5  # of their usual weights, for the scores that the likeness partly repeats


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
    def ranks_without_labels(self) -> bool:
        """Whether the ranking deserves any trust before the first label."""
        return int(self.known.labels.sum()) >= _LEAST_FACTS

    @property
    def _has_likeness(self) -> bool:
        return self.evidence and self.ranks_without_labels and len(self.pool) >= _LEAST_CANDIDATES

    def _observe(self) -> pd.DataFrame:
        facts, model = self.pool, None
        if self.ranks_without_labels:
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
        graph = Facts(facts, *map(len, self.vocabulary))
        trees = learn_from_graph(graph, None, self.seed) if self.evidence else None
        numbers = Observer(graph, model, trees).numbers(self.pool)
        if self._has_likeness:
            evidence = numbers.iloc[:, : list(numbers).index(GRAPH_SCORE)]
            numbers[_LIKENESS] = likeness_to_facts(graph, self.pool, evidence, self.seed)
        return numbers

    def _cached(self, folder: Path) -> pd.DataFrame:
        sizes, config = list(map(len, self.vocabulary)), self.config and self.config.as_dict()
        options = [__version__, sizes, self.known.size, config, self.evidence, self.seed]
        digest = hashlib.sha256(json.dumps(options).encode())
        for array in (*self.known, self.pool):
            digest.update(array.astype(np.int32).tobytes())
        path = folder / f"judge-{digest.hexdigest()[:24]}.parquet"
        try:
            return pd.read_parquet(path, page_checksum_verification=True)
        except (OSError, pa.ArrowException):
            numbers, content = self._observe(), io.BytesIO()
        numbers.to_parquet(content, use_dictionary=False, write_page_checksum=True)
        folder.mkdir(parents=True, exist_ok=True)
        write_file(path, content.getvalue())
        for stale in set(folder.glob("judge-*.parquet")) - {path}:
            stale.unlink(missing_ok=True)
        return numbers

    @functools.cached_property
    def _numbers(self) -> pd.DataFrame:
        return self._observe() if self.cache is None else self._cached(self.cache)

    @functools.cached_property
    def _known(self) -> Known:
        return Known(self._numbers.drop(columns=_LIKENESS, errors="ignore"), self.columns)

    @functools.cached_property
    def _scales(self) -> Scales:
        rows = np.random.default_rng(0).permutation(len(self.pool))[:_MOST_SCALED]
        return Scales.of(self._known.take(rows), len(self.vocabulary.relations))

    @functools.cached_property
    def _groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each kind of key, each candidate's group and each group's size."""
        groups = []
        for columns in _KEYS.values():
            masked = self.pool * np.isin(np.arange(3), columns)
            keys = triple_keys(masked, *map(len, self.vocabulary))
            groups.append(np.unique(keys, return_inverse=True, return_counts=True)[1:])
        return groups

    @functools.cached_property
    def _likeness(self) -> Source:
        return likeness_source(self._numbers[_LIKENESS].to_numpy())

    def _company(self, rows: np.ndarray) -> Source:
        """An extractor repeats its mistakes, so candidates with an end in common fare alike."""
        sources = []
        for ids, sizes in self._groups:
            crowds = np.log(sizes[ids[rows], None]).astype(np.float32)
            shared = category_source(marks(ids[rows], len(sizes)), crowds)
            sources.append(shared._replace(spreads=np.full(len(sizes), _KEY_SPREAD)))
            centred = crowds - np.average(np.log(sizes), weights=sizes)
            sources.append(category_source(sparse.csr_array(centred), crowds[:, :0]))
        return side_by_side(sources)

    def _sources(self, known: Known, rows: np.ndarray) -> dict[str, Source]:
        sources = self._scales.sources(known)
        if self._has_likeness:
            sources = {k: x._replace(means=_OTHER_STARTS * x.means) for k, x in sources.items()}
            sources["evidence"] = side_by_side([sources["evidence"], self._likeness.take(rows)])
        return sources | {"pool": self._company(rows)} if self.evidence else sources

    def log_odds(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """float64 for every candidate, having learned the `labels` of the candidates `rows`."""
        rows, labels = np.asarray(rows, int), np.asarray(labels, bool)
        sources = self._sources(self._known.take(rows), rows)
        combined = combine(sources, parts_of(sources), labels, self.seed)
        part = combined.parts[combined.chosen]
        return in_chunks(self._known, lambda *some: part.log_odds(self._sources(*some)))
