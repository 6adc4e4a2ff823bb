"""The records in which triples travel once their names have become ids."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from reed_jax.errors import InputError

SPLITS = ("train", "valid", "test")


class Labelled(NamedTuple):
    """Triples of ids with their truth values."""

    triples: np.ndarray  # int32 [n, 3]: head, relation, tail
    labels: np.ndarray  # bool [n]

    @property
    def size(self) -> int:
        """The number of triples."""
        return len(self.labels)

    @property
    def positives(self) -> np.ndarray:
        """The true triples, [n, 3]."""
        return self.triples[self.labels]

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        """Those at `rows`: indices, a mask or a slice."""
        return Labelled(self.triples[rows], self.labels[rows])

    @property
    def digest(self) -> str:
        """A hash of the triples, their labels and their order."""
        return hashlib.sha256(np.column_stack(self).astype("<i8").tobytes()).hexdigest()

    @staticmethod
    def empty() -> "Labelled":
        """No triples."""
        return Labelled(np.zeros((0, 3), np.int32), np.zeros(0, bool))

    @staticmethod
    def join(parts: Sequence["Labelled"]) -> "Labelled":
        """The triples of all the parts, in order."""
        return Labelled(*(np.concatenate(column) for column in zip(*parts, strict=True)))


class Vocabulary(NamedTuple):
    """Names in id order."""

    entities: tuple[str, ...]
    relations: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A knowledge graph, split for training. No triple is in two splits."""

    name: str
    vocabulary: Vocabulary
    train: Labelled
    valid: Labelled
    test: Labelled
    # How the split arose. Only "uniform" meets the assumption of the bounds.
    split: Literal["uniform", "random", "cover", "given"] = "given"
    split_seed: int = 0
    # The splits whose false triples were sampled rather than read.
    generated_negatives: tuple[str, ...] = ()
    entity_features: np.ndarray | None = None  # X_ent [entities, width]
    relation_features: np.ndarray | None = None  # X_rel [2 relations + 1, width]
    # int32 [n, 3]: the false triples that were sampled, wherever a split has put them.
    generated_triples: np.ndarray | None = None
    # The seeds of the splits that this one was drawn after, so that none of them comes back.
    earlier_seeds: tuple[int, ...] = ()
    # `training_labels_hash` when a uniform split was drawn, so that a later edit is noticed.
    drawn_labels_hash: str | None = None

    def __post_init__(self) -> None:
        for name in SPLITS:
            triples, labels = getattr(self, name)
            if (labels := np.asarray(labels)).dtype != bool:
                if not np.isin(labels, (0, 1)).all():
                    raise InputError(f"The {name} labels must be bools, or all 0 and 1.")
                object.__setattr__(self, name, Labelled(triples, labels.astype(bool)))
        if self.split == "uniform" and self.drawn_labels_hash is None:
            object.__setattr__(self, "drawn_labels_hash", self.training_labels_hash)

    @property
    def training_labels_hash(self) -> str:
        """A hash of the training labels, in their order."""
        return hashlib.sha256(np.asarray(self.train.labels).tobytes()).hexdigest()[:16]

    @property
    def num_entities(self) -> int:
        """Entity ids are below this."""
        return len(self.vocabulary.entities)

    @property
    def num_relations(self) -> int:
        """Relation ids are below this. Inverses and the self-loop do not count."""
        return len(self.vocabulary.relations)

    @property
    def unseen(self) -> Labelled:
        """U: every triple outside the training set."""
        return Labelled.join([self.valid, self.test])

    @property
    def full(self) -> Labelled:
        """E: the training triples, then the unseen ones."""
        return Labelled.join([self.train, self.valid, self.test])

    @property
    def generated(self) -> np.ndarray:
        """bool, for each row of `full`: whether it is a negative that was sampled.

        Without `generated_triples`, that is every negative of the splits in `generated_negatives`.
        """
        if self.generated_triples is not None:
            return among(self.full.triples, self.generated_triples)
        sampled = self.generated_negatives
        return np.concatenate([~getattr(self, s).labels & (s in sampled) for s in SPLITS])

    @functools.cached_property
    def generated_before_split(self) -> np.ndarray:
        """`generated`, if a split has since parted those negatives from their facts."""
        return self.generated & (self.split != "given")

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of everything that can change a result; the name and location are left out."""
        digest = hashlib.sha256(json.dumps([self.vocabulary, self.split]).encode())
        features = (self.entity_features, self.relation_features)
        for array in (*self.train, *self.valid, *self.test, *features):
            digest.update(repr(None if array is None else (array.shape, array.dtype.str)).encode())
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()


def triple_keys(triples: np.ndarray, num_entities: int, num_relations: int) -> np.ndarray:
    """One int64 per triple, ordered as (head, relation, tail). Keep these out of JAX's int32."""
    heads, relations, tails = triples.astype(np.int64).T
    return (heads * num_relations + relations) * num_entities + tails


def _keys(*parts: np.ndarray) -> list[np.ndarray]:
    """Keys that compare across the parts, and are ordered as their triples. Ids may be -1."""
    heads, relations, tails = (max(int(p[:, i].max(initial=0)) for p in parts) for i in range(3))
    return [triple_keys(part + 1, max(heads, tails) + 2, relations + 2) for part in parts]


def among(triples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """bool [n]: which of `triples` are rows of `others`."""
    keys, other_keys = _keys(triples, others)
    other_keys = np.append(np.sort(other_keys), -1)  # np.isin is slower, and takes more memory
    return other_keys[np.searchsorted(other_keys[:-1], keys)] == keys


def first_rows(triples: np.ndarray) -> np.ndarray:
    """The first row of each distinct triple, in the sorted order of the triples."""
    return np.unique(_keys(triples)[0], return_index=True)[1]


def rows_in(triples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The first row of `others` that equals each of `triples`, all of which must be there."""
    keys, other_keys = _keys(triples, others)
    distinct, first = np.unique(other_keys, return_index=True)
    return first[np.searchsorted(distinct, keys)]
