"""All that is known about triples without their labels: evidence, ReED's scores and names."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from reed_jax.curate.evidence.gathering import FoldedGraph, Vectors
from reed_jax.curate.judging.examples import GraphTrees
from reed_jax.curate.judging.names import EntityVectors, UsualKinds
from reed_jax.data.triple_sets import named
from reed_jax.models.decoders import End
from reed_jax.models.model import Model
from reed_jax.records import Labelled, Vocabulary, among

REED_SCORES = ["reed_margin", "reed_among_tails", "reed_among_heads"]
GRAPH_SCORE, SLIP_SCORE = "graph_score", "slip_score"  # the log odds by each of `GraphTrees`
_RIVALS = 512
_CHUNK = 2**16  # triples


class Candidates(NamedTuple):
    """Triples to judge, with whatever else the user gave for them."""

    triples: np.ndarray  # [n, 3], with -1 for a new name
    columns: pd.DataFrame | None = None
    vectors: Vectors | None = None  # by default, those of the known entities
    names: pd.DataFrame | None = None  # head, relation and tail; by default, those of the ids

    def take(self, rows: np.ndarray) -> "Candidates":
        vectors = self.vectors and self.vectors.take(rows)
        return Candidates(
            self.triples[rows], _at(self.columns, rows), vectors, _at(self.names, rows)
        )


class Features(NamedTuple):
    """What a judge reads of some triples."""

    numbers: pd.DataFrame  # the relation's id; and any evidence and scores
    names: pd.DataFrame | None = None  # head, relation and tail, if they count as evidence
    columns: pd.DataFrame | None = None  # the user's, as text

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.numbers.iloc[rows], _at(self.names, rows), _at(self.columns, rows))

    def chunks(self) -> Iterator["Features"]:
        size = len(self.numbers)
        return map(self.take, np.array_split(np.arange(size), -(-size // _CHUNK)))

    @staticmethod
    def join(parts: Sequence["Features"]) -> "Features":
        numbers, *others = zip(*parts, strict=True)
        return Features(
            pd.concat(numbers), *(None if x[0] is None else pd.concat(x) for x in others)
        )


def _at(table: pd.DataFrame | None, rows: np.ndarray) -> pd.DataFrame | None:
    return None if table is None else table.iloc[rows]


def _rivals(degrees: np.ndarray) -> np.ndarray:
    """The entities with the most edges, and as many more that are spread evenly over the rest."""
    ranked = np.argsort(-degrees, kind="stable")
    if len(ranked) <= _RIVALS:
        return ranked
    spread = np.linspace(_RIVALS // 2, len(ranked) - 1, _RIVALS // 2).astype(int)
    return np.concatenate([ranked[: _RIVALS // 2], ranked[spread]])


def _competition(model: Model, pairs: np.ndarray, missing: End, rivals: np.ndarray) -> np.ndarray:
    """For each (entity, relation), a soft maximum of the margins of `rivals` at the other end."""
    count = len(model.vocabulary.relations)
    distinct, ranks = np.unique(pairs[:, 0].astype(int) * count + pairs[:, 1], return_inverse=True)
    batches = model.scorer.completions(*np.divmod(distinct, count), missing, rivals)
    return np.concatenate([special.logsumexp(margins, axis=1) for margins in batches])[ranks]


def reed_scores(model: Model, facts: np.ndarray, triples: np.ndarray) -> pd.DataFrame:
    """The margin before any threshold, and how far it is above those of other tails and heads.

    `facts` are those that the model learned from. An entity that none of them has, or whose id is
    -1, has no learned vector, so its triples get NaN.
    """
    degrees = np.bincount(facts[:, ::2].ravel(), minlength=len(model.vocabulary.entities))
    has_vector = np.append((degrees > 0) | (model.config.inputs == "features"), False)
    rows = np.flatnonzero(has_vector[triples[:, ::2]].all(axis=1))
    scores = np.full((len(triples), len(REED_SCORES)), np.nan, np.float32)
    if len(rows):
        known, rivals = triples[rows], _rivals(degrees)
        margins = model.scorer.margins(known)
        of_tails = _competition(model, known[:, [0, 1]], "tail", rivals)
        of_heads = _competition(model, known[:, [2, 1]], "head", rivals)
        scores[rows] = np.stack([margins, margins - of_tails, margins - of_heads], axis=1)
    return pd.DataFrame(scores, columns=REED_SCORES)


@dataclasses.dataclass(frozen=True, eq=False)
class Featurizer:
    """All that a judge learns without labels."""

    vocabulary: Vocabulary
    graph: FoldedGraph
    model: Model | None  # trained on the graph
    trees: GraphTrees | None  # None leaves the evidence and the names out
    vectors: EntityVectors | None = None
    # Triples that were only held out to test the model. Their facts are evidence for all others.
    held_out: Labelled = dataclasses.field(default_factory=Labelled.empty)

    @functools.cached_property
    def _whole_graph(self) -> FoldedGraph:
        facts = np.concatenate([self.graph.triples, self.held_out.positives])
        return FoldedGraph(facts, *self.graph.sizes) if self.held_out.size else self.graph

    def graphs(self, triples: np.ndarray) -> Iterator[tuple[np.ndarray, FoldedGraph]]:
        """Shares out the rows of `triples`, each to the graph that gives its evidence."""
        is_held_out = among(triples, self.held_out.triples)
        if is_held_out.any():
            yield np.flatnonzero(is_held_out), self.graph
        if not is_held_out.all():
            yield np.flatnonzero(~is_held_out), self._whole_graph

    @functools.cached_property
    def _kinds(self) -> UsualKinds:
        return UsualKinds(named(self.vocabulary, self.graph.triples))

    def features(self, candidates: Candidates) -> Features:
        """The costly half of judging, for at least one triple."""
        triples, columns, vectors, names = candidates
        # No part that reads the graph judges a new relation, so any other can stand in for it.
        ids = np.where([False, True, False], np.maximum(triples, 0), triples)
        tables = []
        if self.trees is not None:
            names = named(self.vocabulary, triples) if names is None else names
            ends = self.vectors and (vectors or self.vectors.of_ids(ids))
            evidence = pd.concat(
                graph.evidence(ids[rows], ends and ends.take(rows)).set_axis(rows)
                for rows, graph in self.graphs(ids)
            ).sort_index()
            scores = self.trees.log_odds(evidence.to_numpy())
            scored = pd.DataFrame(scores, columns=[GRAPH_SCORE, SLIP_SCORE])
            tables += [evidence.drop(columns="relation"), scored, self._kinds.oddness(names)]
        if self.model is not None:
            tables.append(reed_scores(self.model, self.graph.triples, ids))
        numbers = pd.concat([pd.DataFrame({"relation": triples[:, 1]}), *tables], axis=1)
        return Features(numbers.astype(np.float32), names if self.trees else None, columns)
