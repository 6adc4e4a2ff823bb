"""Puts a pool in canonical order, and draws the certifying triples from its labelled part."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from reed_jax.bounds.transductive import check_sizes
from reed_jax.certificates.learner import Classifier
from reed_jax.errors import InputError
from reed_jax.records import Labelled


class Split(NamedTuple):
    """A learner is shown `train` and `pool`. The rest stays with the protocol."""

    train: Labelled  # sorted
    pool: np.ndarray  # int32 [n + u, 3]: every other triple, sorted
    certifying: Labelled  # sorted
    certifying_rows: np.ndarray  # [n]: where `certifying` is in `pool`
    unseen_rows: np.ndarray  # [u]: where the unlabelled triples are in `pool`, in the input's order

    @property
    def num_unseen(self) -> int:
        return len(self.unseen_rows)

    def count_errors(self, margins: np.ndarray) -> int:
        """The certifying triples that `margins`, one per row of `pool`, do not get right."""
        signs = np.where(self.certifying.labels, 1, -1)
        return int(np.sum(~(np.sign(margins[self.certifying_rows]) == signs)))


def read_only(array: np.ndarray) -> np.ndarray:
    """A copy, so that it shares no memory with data that the learner must not see."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


def private_generator(seed: int, *arrays: np.ndarray) -> np.random.Generator:
    """A stream that depends on `seed` and on the content of `arrays`.

    With the seed alone, a default seed would hold out the same ranks of every labelled set, and
    could repeat the stream with which the user drew that set or the learner its weights.
    """
    digest = hashlib.sha256(f"certify {seed}".encode())
    for array in arrays:
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return np.random.default_rng(int.from_bytes(digest.digest()))


def margins_of(classifier: Classifier, triples: np.ndarray) -> np.ndarray:
    """The classifier's margins, copied so that later training cannot change them."""
    margins = np.array(classifier.margins(triples), np.float64)
    if margins.shape != (len(triples),):
        raise InputError(
            f"The classifier gave margins of shape {margins.shape} for {len(triples)} triples. "
            "Return one number per triple."
        )
    return margins


def _checked_triples(triples: np.ndarray, name: str) -> np.ndarray:
    triples = np.asarray(triples)
    if triples.ndim != 2 or triples.shape[1] != 3 or triples.dtype.kind not in "iu":
        raise InputError(
            f"The {name} triples are {triples.dtype} of shape {triples.shape}. "
            "Pass integer ids of shape [n, 3]."
        )
    bad = np.flatnonzero(((triples < 0) | (triples > np.iinfo(np.int32).max)).any(axis=1))
    if bad.size:
        raise InputError(
            f"Row {bad[0]} of the {name} triples is {triples[bad[0]].tolist()}. "
            "Use ids from 0 to 2^31 - 1."
        )
    return triples.astype(np.int32)


def _checked_labels(labels: np.ndarray, count: int) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.dtype != bool or labels.shape != (count,):
        raise InputError(
            f"The labels are {labels.dtype} of shape {labels.shape}, for {count} triples. "
            "Pass one bool per labelled triple."
        )
    return labels


def _check_distinct(pool: np.ndarray, order: np.ndarray, num_labelled: int) -> None:
    """`pool` is sorted, and `order` gives its rows' places in labelled + unlabelled."""
    repeats = np.flatnonzero((pool[1:] == pool[:-1]).all(axis=1))
    if repeats.size:
        first, second = (
            f"labelled row {row}" if row < num_labelled else f"unlabelled row {row - num_labelled}"
            for row in order[repeats[0] : repeats[0] + 2]
        )
        raise InputError(
            f"The triple {pool[repeats[0]].tolist()} is both {first} and {second} (rows that "
            f"repeat another: {repeats.size}). A certificate needs each triple once: remove "
            "repeats from the pool, then draw the triples to label."
        )


def whole_pool(labelled: Labelled, unlabelled: np.ndarray) -> Split:
    """Checks the input, and returns the split in which every labelled triple certifies."""
    m = len(labelled.triples)
    check_sizes(m, m + len(unlabelled))
    known = _checked_triples(labelled.triples, "labelled")
    labels = _checked_labels(labelled.labels, m)
    triples = np.concatenate([known, _checked_triples(unlabelled, "unlabelled")])
    order = np.lexsort(triples.T[::-1])
    pool = read_only(triples[order])
    _check_distinct(pool, order, m)
    rows = np.flatnonzero(order < m)
    certifying = _take(Labelled(known, labels), order[rows])
    return Split(_take(certifying, rows[:0]), pool, certifying, rows, np.argsort(order)[m:])


def _take(labelled: Labelled, rows: np.ndarray) -> Labelled:
    return Labelled(*map(read_only, labelled.take(rows)))


def default_holdout_share(num_labelled: int) -> float:
    """10 / sqrt(labels), from 0.2 to 0.6: a small audit needs most of its labels to certify."""
    return min(0.6, max(0.2, 10 / math.sqrt(num_labelled)))


def hold_out(whole: Split, share: float | None, seed: int) -> Split:
    """Keeps a uniform `share` of the labelled triples to certify, and trains on the others.

    The draw reads neither the labels nor the input's order.
    """
    m = whole.certifying.size
    if m < 2:
        raise InputError(
            f"Training and certifying need a labelled triple each, but there is {m}. Label more."
        )
    n = min(max(round(m * (default_holdout_share(m) if share is None else share)), 1), m - 1)
    held = private_generator(seed, whole.certifying.triples).permutation(m) < n
    stays = np.ones(len(whole.pool), bool)
    stays[whole.certifying_rows[~held]] = False
    new_row = np.cumsum(stays) - 1
    return Split(
        train=_take(whole.certifying, ~held),
        pool=read_only(whole.pool[stays]),
        certifying=_take(whole.certifying, held),
        certifying_rows=new_row[whole.certifying_rows[held]],
        unseen_rows=new_row[whole.unseen_rows],
    )
