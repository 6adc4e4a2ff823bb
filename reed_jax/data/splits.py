"""Splits a labelled pool into training, validation and test triples."""

import dataclasses
import hashlib
import logging

import numpy as np

from reed_jax.errors import InputError
from reed_jax.options.data import SplitOptions
from reed_jax.records import SPLITS, Dataset, Labelled, triple_keys

_LOG = logging.getLogger("reed_jax")
Parts = tuple[Labelled, Labelled, Labelled]


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose, so that a split is independent of the negatives."""
    return np.random.default_rng([seed, *purpose.encode()])


def canonical(pool: Labelled) -> Labelled:
    """Distinct triples sorted by head, relation and tail, so that row order has no effect."""
    heads, relations, tails = (int(n) + 1 for n in pool.triples.max(axis=0, initial=0))
    return pool.take(np.argsort(triple_keys(pool.triples, max(heads, tails), relations)))


def _shuffled(pool: Labelled, seed: int, purpose: str = "split") -> Labelled:
    return canonical(pool).take(generator(seed, purpose).permutation(pool.size))


def _cut(pool: Labelled, valid: int, test: int) -> Parts:
    train = pool.size - valid - test
    ends = train + valid
    return pool.take(slice(train)), pool.take(slice(train, ends)), pool.take(slice(ends, None))


def split_pool(pool: Labelled, options: SplitOptions, purpose: str = "split") -> Parts:
    """A uniform or a cover split of distinct triples, each part in random order."""
    shares = (options.valid_share, options.test_share)
    valid, test = (max(round(share * pool.size), int(share > 0)) for share in shares)
    if valid + test >= pool.size:
        raise InputError(
            f"{pool.size} labelled triples are too few to hold out {valid} for validation and"
            f" {test} for testing. Add triples, or lower --valid-share and --test-share."
        )
    pool = _shuffled(pool, options.split_seed, purpose)
    if options.split == "cover":
        return _cover(pool, valid, test)
    return _cut(pool, valid, test)


def _cover(pool: Labelled, valid: int, test: int) -> Parts:
    """Keeps in training the first fact of each entity and relation, or else its first triple."""
    facts_first = np.argsort(~pool.labels, kind="stable")
    triples, needed = pool.triples[facts_first], np.zeros(pool.size, bool)
    needed[facts_first[np.unique(triples[:, ::2], return_index=True)[1] // 2]] = True
    needed[facts_first[np.unique(triples[:, 1], return_index=True)[1]]] = True
    spare = np.flatnonzero(~needed)
    if len(spare) < valid + test:
        _LOG.warning("Covering every entity leaves only %d triples to hold out.", len(spare))
        valid = len(spare) * valid // (valid + test)
        test = len(spare) - valid
    held_out = np.zeros(pool.size, bool)
    held_out[spare[len(spare) - valid - test :]] = True
    return _cut(pool.take(np.argsort(held_out, kind="stable")), valid, test)


def with_parts(dataset: Dataset, parts: Parts, options: SplitOptions) -> Dataset:
    """`dataset` with its pool split anew, which spreads any generated negatives over all parts."""
    generated = dataset.generated_triples
    if generated is None:
        generated = dataset.full.triples[dataset.generated]
    return dataclasses.replace(
        dataset,
        train=parts[0],
        valid=parts[1],
        test=parts[2],
        split="cover" if options.split == "cover" else "uniform",
        split_seed=options.split_seed,
        generated_negatives=SPLITS if dataset.generated_negatives else (),
        generated_triples=generated,
        drawn_labels_hash=None,
    )


def _purpose(dataset: Dataset, repeat: int) -> str:
    """Names the stream of a seed's first, second or later split of a pool.

    Features are part of it. So whatever they were made from, the split is drawn after them.
    """
    purpose = ("split", "resplit")[repeat] if repeat < 2 else f"resplit {repeat}"
    features = [x for x in (dataset.entity_features, dataset.relation_features) if x is not None]
    digests = (hashlib.sha256(np.asarray(x, "<f4").tobytes()).hexdigest() for x in features)
    return " ".join([purpose, *digests])


def split_again(dataset: Dataset, options: SplitOptions) -> Dataset:
    """`dataset` with its pool split as `options` say."""
    purpose = _purpose(dataset, 0) if options.split == "uniform" else "split"
    return with_parts(dataset, split_pool(dataset.full, options, purpose), options)


def resplit(dataset: Dataset, seed: int) -> Dataset:
    """A fresh uniform split of `dataset.full` with the same sizes, whatever order it was stored in.

    Settings may have been tuned on any earlier split, and features made from it. So a seed that
    `dataset` has been split by, and the default seed, give another split each time, and so do
    other features.
    """
    options = SplitOptions(split="uniform", split_seed=seed)
    earlier = dataset.earlier_seeds
    if dataset.split != "given":
        earlier = (*earlier, dataset.split_seed)
        earlier += () if SplitOptions.split_seed in earlier else (SplitOptions.split_seed,)
    pool = _shuffled(dataset.full, seed, _purpose(dataset, earlier.count(seed)))
    parts = _cut(pool, dataset.valid.size, dataset.test.size)
    return dataclasses.replace(with_parts(dataset, parts, options), earlier_seeds=earlier)


def is_as_drawn(dataset: Dataset) -> bool:
    """Whether the data set is, row for row, a uniform split that its seed and features give.

    Its training labels must be as they were then, too.
    """
    full, seed = dataset.full, dataset.split_seed
    if dataset.split != "uniform" or dataset.drawn_labels_hash != dataset.training_labels_hash:
        return False
    return any(
        np.array_equal(_shuffled(full, seed, _purpose(dataset, repeat)).triples, full.triples)
        for repeat in range(2 + dataset.earlier_seeds.count(seed))
    )
