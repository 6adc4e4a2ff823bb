"""Makes a judge around a trained model, from labels that no part of it was trained on."""

import dataclasses
import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.judging.encoding import Encoding
from reed_jax.curate.judging.examples import learn_from_graph
from reed_jax.curate.judging.features import Candidates, Features, Featurizer
from reed_jax.curate.judging.judge import Judge, Weigher
from reed_jax.curate.judging.names import EntityVectors
from reed_jax.data.negatives import held_out_negatives
from reed_jax.data.triple_sets import named
from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.options.judge import FitJudgeOptions, JudgeOptions
from reed_jax.records import Labelled, Vocabulary, among, first_rows, rows_in
from reed_jax.training.certifying import train_without_validation

_LOG = logging.getLogger("reed_jax")
_MOST_EXAMPLES = 30_000
_ENOUGH_EXAMPLES = 3000  # at which no further model is trained just to score more of them
_CROSS_FOLDS = 4
_NEW_SHARE = 0.1  # of the examples should have a new entity, if need be in altered copies
_LARGEST_OFFSET = 1.5


class _Batch(NamedTuple):
    """Labelled examples as one featurizer sees them."""

    features: Features
    labels: np.ndarray
    originals: np.ndarray  # the row that each is a copy of, or its own


def _batch(featurizer: Featurizer, candidates: Candidates, labels: np.ndarray) -> _Batch:
    """The candidates, and copies of some with an end made out to be new."""
    size, vectors = len(labels), featurizer.vectors
    has_facts = np.isin(candidates.triples[:, ::2], featurizer.graph.triples[:, ::2]).all(axis=1)
    wanted = max(round(_NEW_SHARE * size) - int((~has_facts).sum()), 0)
    originals = np.append(np.arange(size), np.random.default_rng(0).permutation(size)[:wanted])
    triples, columns, _, _ = candidates.take(originals)
    ends, names = vectors and vectors.of_ids(triples), named(featurizer.vocabulary, triples)
    triples[size + np.arange(wanted), 2 * (np.arange(wanted) % 2)] = -1
    features = featurizer.features(Candidates(triples, columns, ends, names))
    return _Batch(features, labels[originals], originals)


def _joined(batches: list[_Batch]) -> _Batch:
    features, labels, originals = zip(*batches, strict=True)
    starts = np.cumsum([0, *map(len, labels)])
    shifted = [rows + start for rows, start in zip(originals, starts, strict=False)]
    return _Batch(Features.join(features), np.concatenate(labels), np.concatenate(shifted))


def _offsets(facts: np.ndarray, num_relations: int) -> np.ndarray:
    """Generated negatives make every relation half false. Real candidates are not like that.

    Where a relation pairs an entity with one other, every guess but one is wrong. Where it pairs it
    with many, a plausible triple that the graph lacks is often true. And wrong guesses are spread
    more evenly over the relations than facts are.
    """
    sizes = np.bincount(facts[:, 1], minlength=num_relations + 1) + 1
    heads, tails = (
        np.bincount(facts[first_rows(facts * kept), 1], minlength=num_relations + 1) + 1
        for kept in ([1, 1, 0], [0, 1, 1])
    )
    errors = np.maximum(heads, tails) / sizes**1.25
    log_odds = np.log(np.average(errors, weights=sizes) / errors)
    return np.clip(log_odds, -_LARGEST_OFFSET, _LARGEST_OFFSET)


def fit_judge(
    options: FitJudgeOptions,
    model: Model,
    train: Labelled,
    retrain: Callable[[Labelled], Model],
    candidates: Candidates,
    labels: np.ndarray,
    *,
    vectors: EntityVectors | None = None,
    is_generated: bool = False,
) -> Judge:
    """Learns from labelled `candidates`, each as seen by a model and a graph that lack it.

    `model` was trained on `train`, and `retrain` trains one like it on a part of that. If the false
    triples are generated, the candidates that are in `train` are facts, and get their own here.
    """
    vocabulary, seed = model.vocabulary, model.config.seed
    num_relations, rng = len(vocabulary.relations), np.random.default_rng([seed, 3])

    def featurizer_for(model: Model, train: Labelled) -> Featurizer:
        graph = FoldedGraph(train.positives, *map(len, vocabulary))
        trees = (
            learn_from_graph(graph, vectors and vectors.table, seed) if options.evidence else None
        )
        return Featurizer(vocabulary, graph, model, trees, vectors)

    featurizer, order = featurizer_for(model, train), rng.permutation(len(labels))
    trained = among(candidates.triples, train.triples)[order]
    fresh = order[~trained][:_MOST_EXAMPLES]
    batches = [_batch(featurizer, candidates.take(fresh), labels[fresh])] if len(fresh) else []
    used = [fresh]
    for fold, rows in enumerate(np.array_split(order[trained], _CROSS_FOLDS)):
        rest = train.take(~among(train.triples, candidates.triples[rows]))
        if sum(map(len, used)) < _ENOUGH_EXAMPLES and len(rows) and rest.labels.any():
            _LOG.info("Training without part %d of the labels, to judge them.", fold + 1)
            used.append(rows[:_MOST_EXAMPLES])
            held, held_labels = candidates.take(used[-1]), labels[used[-1]]
            if is_generated:
                known = np.concatenate([train.triples, candidates.triples])
                false = held_out_negatives(held.triples[held_labels], known, rng)
                held = Candidates(np.concatenate([held.triples, false]))
                held_labels = np.pad(held_labels, (0, len(false)))
            batches.append(_batch(featurizer_for(retrain(rest), rest), held, held_labels))
    if not batches:  # the evidence keeps its starting weight, and ReED has no scale to be read on
        none = np.zeros(0, int)
        features = featurizer.features(Candidates(train.triples[:1])).take(none)
        batches.append(_Batch(features, labels[none], none))
    features, learned, originals = _joined(batches)
    encoding = Encoding.of(features, num_relations)
    weigher = Weigher.fit(
        encoding, features, learned, seed, originals=originals, is_generated=is_generated
    )
    if is_generated:
        offsets = _offsets(train.positives, num_relations)
        return Judge(options, featurizer, weigher, train.triples, offsets)
    rows, counts = np.concatenate(used), np.zeros((num_relations, 2), int)
    np.add.at(counts, (candidates.triples[rows, 1], labels[rows].astype(int)), 1)
    return Judge(options, featurizer, weigher, train.triples, np.zeros(num_relations + 1), counts)


@dataclasses.dataclass(frozen=True, eq=False)
class JudgedPool:
    """A `Classifier` of the pool. `model` and `judge` are what a `Fitted` holds."""

    model: Model
    judge: Judge
    candidates: Callable[[np.ndarray], Candidates]

    def margins(self, triples: np.ndarray) -> np.ndarray:
        return self.judge.log_odds(self.candidates(triples))


@dataclasses.dataclass(frozen=True, eq=False)
class JudgeLearner:
    """`known` are triples from outside the pool. `columns` has a row for each of `candidates`."""

    config: Config
    vocabulary: Vocabulary
    known: Labelled
    options: JudgeOptions
    candidates: np.ndarray | None = None
    columns: pd.DataFrame | None = None
    progress: Callable[[int, int], None] | None = None

    def _with_columns(self, triples: np.ndarray) -> Candidates:
        if self.candidates is None or self.columns is None:
            return Candidates(triples)
        return Candidates(triples, self.columns.iloc[rows_in(triples, self.candidates)])

    def fit(self, train: Labelled, pool: np.ndarray) -> JudgedPool:
        """Beside a larger graph, the labels are worth most to the judge, and ReED goes without."""

        def retrain(some: Labelled) -> Model:
            return train_without_validation(
                self.config, self.vocabulary, some, pool=pool, progress=self.progress
            )

        has_graph = self.known.labels.sum() >= train.size
        seen = self.known if has_graph else Labelled.join([self.known, train])
        model, options = retrain(seen), FitJudgeOptions(**self.options.as_dict())
        labelled = self._with_columns(train.triples)
        judge = fit_judge(options, model, seen, retrain, labelled, train.labels)
        return JudgedPool(model, judge, self._with_columns)
