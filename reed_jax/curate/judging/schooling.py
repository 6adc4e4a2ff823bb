"""Makes a judge around a trained model, from labels that no part of it was trained on."""

import dataclasses
import logging
from collections.abc import Callable

import numpy as np

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.judging.combining import Combined, combine, parts_of
from reed_jax.curate.judging.entity_vectors import EntityVectors
from reed_jax.curate.judging.judge import Cases, Judge, observe
from reed_jax.curate.judging.observer import Observer, learn_from_graph
from reed_jax.curate.judging.sources import Known, Scales
from reed_jax.evaluation.classification import classification_metrics
from reed_jax.models.model import Model
from reed_jax.options.judge import FitJudgeOptions
from reed_jax.records import Labelled, among

_LOG = logging.getLogger("reed_jax")
_MOST_EXAMPLES = 30_000
_ENOUGH_EXAMPLES = 3000  # at which no further model is trained just to score more of them
_CROSS_FOLDS = 4
_NEW_SHARE = 0.1  # of the examples should have a new entity, if need be in altered copies


@dataclasses.dataclass(frozen=True)
class Schooling:
    """How a judge is made around a trained model."""

    options: FitJudgeOptions
    model: Model
    train: Labelled  # what `model` was trained on
    retrain: Callable[[Labelled], Model]  # trains a model like it on part of that
    vectors: EntityVectors | None = None

    def _observer(self, model: Model, train: Labelled) -> Observer:
        facts = Facts(train.positives, *map(len, model.vocabulary))
        table = self.vectors and self.vectors.table
        seed = model.config.seed
        trees = learn_from_graph(facts, table, seed) if self.options.evidence else None
        return Observer(facts, model, trees)

    def _examples(
        self, observer: Observer, cases: Cases, rows: np.ndarray
    ) -> tuple[Known, np.ndarray, np.ndarray]:
        """What is known of the cases `rows`, and of copies with an end made out to be new.

        Returns too the row of `cases` behind each example, and whether it is a copy.
        """
        has_facts = np.isin(cases.triples[rows][:, ::2], observer.facts.triples[:, ::2])
        wanted = round(_NEW_SHARE * len(rows)) - int((~has_facts.all(axis=1)).sum())
        copied = np.random.default_rng(0).permutation(rows)[: max(wanted, 0)]
        origins = np.concatenate([rows, copied])
        shown = cases.take(origins)
        shown = shown._replace(vectors=self.vectors and self.vectors.of_ids(shown.triples))
        places = np.arange(len(copied))
        shown.triples[len(rows) + places, 2 * (places % 2)] = -1
        is_copy = np.arange(len(origins)) >= len(rows)
        return observe(observer, self.vectors, shown), origins, is_copy

    def judge(self, cases: Cases, labels: np.ndarray) -> Judge:
        """Learns from labelled `cases`, each as seen by an observer that never trained on it."""
        observer, seed = self._observer(self.model, self.train), self.model.config.seed
        order = np.random.default_rng([seed, 3]).permutation(len(labels))
        trained = among(cases.triples, self.train.triples)[order]
        fresh = order[~trained][:_MOST_EXAMPLES]
        found = [self._examples(observer, cases, fresh)] if len(fresh) else []
        count = len(fresh)
        for fold, rows in enumerate(np.array_split(order[trained], _CROSS_FOLDS)):
            rest = self.train.take(~among(self.train.triples, cases.triples[rows]))
            if count < _ENOUGH_EXAMPLES and len(rows) and rest.labels.any():
                _LOG.info("Training without part %d of the labels, to judge them.", fold + 1)
                without = self._observer(self.retrain(rest), rest)
                found.append(self._examples(without, cases, rows[:_MOST_EXAMPLES]))
                count += len(rows)
        if not found:
            return self._without_labels(observer)
        known = Known.join([each[0] for each in found])
        origins, is_copy = (np.concatenate([each[i] for each in found]) for i in (1, 2))
        places = np.zeros(len(labels), int)
        places[origins[~is_copy]] = np.flatnonzero(~is_copy)
        scales = Scales.of(known, len(self.model.vocabulary.relations))
        sources = scales.sources(known)
        combined = combine(sources, parts_of(sources), labels[origins], seed, places[origins])
        return self._judge(observer, scales, combined, labels[origins[~is_copy]])

    def _without_labels(self, observer: Observer) -> Judge:
        """The evidence keeps its starting weight. ReED has no scale to be read on, and no say."""
        known = observe(observer, self.vectors, Cases(self.train.triples[:1]))
        none, labels = known.take(np.zeros(0, int)), np.zeros(0, bool)
        scales = Scales.of(none, len(self.model.vocabulary.relations))
        sources = scales.sources(none)
        return self._judge(observer, scales, combine(sources, parts_of(sources), labels, 0), labels)

    def _judge(
        self, observer: Observer, scales: Scales, combined: Combined, labels: np.ndarray
    ) -> Judge:
        parts, chosen, without_columns, held_out = combined
        metrics = {name: classification_metrics(x, labels) for name, x in held_out.items()}
        validation = {"labels": len(labels), "parts": metrics}
        made = (self.options, observer, self.vectors, scales, parts)
        return Judge(*made, chosen, without_columns, validation)
