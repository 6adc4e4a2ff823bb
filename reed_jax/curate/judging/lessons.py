"""Examples that a graph gives without any label: its facts, and corruptions of them.

Each example's evidence comes from the graph without the fold of the fact behind it. So a fact
looks as it would have before it was added.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import FOLDS, Facts
from reed_jax.curate.evidence.vectors import Vectors
from reed_jax.records import Dataset, among, first_rows

_PLAUSIBLE_SHARE = 0.3  # of the validation facts
_NEW_SHARE = 0.08  # of the facts, whose examples have an end that is made out to be new


class Corruptions(NamedTuple):
    """How false examples are made."""

    # The shares whose new end is any entity, any of those in that place, and that of another fact.
    kinds: tuple[float, float, float]
    beside: float  # the share whose fact stays in the graph


LIKE_CANDIDATES = Corruptions((0.2, 0.4, 0.4), beside=0.0)
# An error that got into a graph was plausible, and often stands beside the right fact.
LIKE_ERRORS = Corruptions((0.05, 0.25, 0.7), beside=0.5)
_PLAUSIBLE = Corruptions((0.0, 0.5, 0.5), beside=0.0)


class Lesson(NamedTuple):
    """The examples of one fold."""

    fold: int
    triples: np.ndarray
    labels: np.ndarray
    evidence: pd.DataFrame


def _some(rng: np.random.Generator, relations: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each relation, the entity of a random one of `pairs`, [relation, entity], that has it."""
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    first, end = (np.searchsorted(pairs[:, 0], relations, side) for side in ("left", "right"))
    return pairs[rng.integers(first, end), 1]


class Corrupter:
    """Replaces an end by any entity, by any of those in its place, or by that of another fact."""

    def __init__(self, facts: Facts, how: Corruptions) -> None:
        self._facts, self._how = facts, how
        self._pairs = {end: facts.triples[:, [1, end]] for end in (0, 2)}
        self._distinct = {end: np.unique(pairs, axis=0) for end, pairs in self._pairs.items()}

    def corrupt(self, rng: np.random.Generator, triples: np.ndarray) -> np.ndarray:
        """A corruption of each of `triples`, or of any other fact. It may be a fact itself."""
        corrupted = triples.copy()
        if self._how.beside:
            is_beside = rng.random(len(triples)) < self._how.beside
            corrupted[is_beside] = rng.choice(self._facts.triples, is_beside.sum())
        relations = corrupted[:, 1]
        ends = np.where(rng.random(len(triples)) < self._head_shares(relations), 0, 2)
        kinds = rng.choice(3, len(triples), p=self._how.kinds)
        for end in (0, 2):
            anyone = rng.integers(self._facts.sizes[0], size=len(triples))
            alike = _some(rng, relations, self._distinct[end])
            common = _some(rng, relations, self._pairs[end])
            corrupted[ends == end, end] = np.choose(kinds, [anyone, alike, common])[ends == end]
        return corrupted

    def _head_shares(self, relations: np.ndarray) -> np.ndarray:
        """Another head for a many-to-one relation often makes a true triple, so it is rare."""
        size = self._facts.sizes[1]
        heads, tails = (np.bincount(self._distinct[end][:, 0], minlength=size) for end in (0, 2))
        return np.clip(tails / np.maximum(heads + tails, 1), 0.1, 0.9)[relations]


def plausible_errors(dataset: Dataset, seed: int) -> np.ndarray:
    """Some validation facts, each with an end replaced by one that the relation has there.

    Generated negatives are mostly of the wrong type. A judge that met no others would accept any
    triple of the right type.
    """
    facts, true = dataset.train.positives, dataset.valid.positives
    true = true[np.isin(true[:, 1], facts[:, 1])]
    graph = Facts(facts, dataset.num_entities, dataset.num_relations)
    rng = np.random.default_rng([seed, 5])
    errors = Corrupter(graph, _PLAUSIBLE).corrupt(rng, true)
    errors = errors[first_rows(errors)]
    seen = np.concatenate([dataset.train.triples, dataset.valid.triples])
    errors = rng.permutation(errors[~among(errors, seen)])
    return errors[: round(_PLAUSIBLE_SHARE * len(true))]


def lessons(
    facts: Facts,
    rng: np.random.Generator,
    *,
    most: int | None,
    vectors: np.ndarray | None = None,
    how: Corruptions = LIKE_CANDIDATES,
) -> Iterator[Lesson]:
    """Lessons on about `most` facts, some with an end made out to be new; or on all as they are."""
    corrupter, wanted = Corrupter(facts, how), len(facts.triples) if most is None else most
    for fold in range(FOLDS):
        true = rng.permutation(facts.triples[facts.folds == fold])[:wanted]
        wanted -= len(true)
        if not len(true):
            return
        sources = np.tile(np.arange(len(true)), 2)
        triples = np.concatenate([true, corrupter.corrupt(rng, true)])
        labels = np.arange(len(triples)) < len(true)
        kept = labels | ~among(triples, facts.triples)
        triples, labels, sources = triples[kept], labels[kept], sources[kept]
        shown = triples.copy()
        if most is not None:
            shown[:, ::2][(rng.random((len(true), 2)) < _NEW_SHARE / 2)[sources]] = -1
        ends = None if vectors is None else Vectors(vectors, triples[:, ::2])
        yield Lesson(fold, triples, labels, facts.without(fold).evidence(shown, ends))
