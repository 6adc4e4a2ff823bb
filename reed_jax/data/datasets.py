"""From a source to a `Dataset`: merge, generate negatives, split."""

import dataclasses
import logging
from typing import Any, Unpack

import numpy as np

from reed_jax.data.negatives import sample_negatives
from reed_jax.data.sources import parse_options, read_source, source_name
from reed_jax.data.splits import canonical, generator, split_again, split_pool, with_parts
from reed_jax.data.triple_sets import labelled_rows
from reed_jax.errors import InputError
from reed_jax.io.entity_tables import read_entity_features
from reed_jax.io.triple_table import TRUE, TripleTable
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.keywords import DataKeywords
from reed_jax.records import SPLITS, Dataset, Labelled

_LOG = logging.getLogger("reed_jax")


def load_dataset(
    source: Any, *, entity_features: Any = None, **options: Unpack[DataKeywords]
) -> Dataset:
    """Reads a known name, a file, a folder, rows of names, a DataFrame or a Dataset, and splits it.

    `options` are fields of `ReadOptions` and `SplitOptions`. Without a label column every row is a
    fact. A source, or a split of its own, that lacks false triples gets one per fact. Given splits
    then keep their row order; otherwise the whole pool is split, as the bounds assume. A Dataset is
    returned as it is unless `split` is uniform or cover.

    `entity_features` is a file or a DataFrame with a row for each entity: its name, then numbers.
    They leave the split as it is, since they may come from its training triples. A guarantee needs
    a split drawn after them, by `split="uniform"` or `resplit`.
    """
    reading, splitting = parse_options(options)
    is_loaded = isinstance(source, Dataset)
    dataset = source if is_loaded else _load(source, reading, splitting)
    if entity_features is not None:
        features = read_entity_features(entity_features, dataset.vocabulary.entities)
        dataset = dataclasses.replace(dataset, entity_features=features)
    if splitting.split in ("auto", "given"):
        return dataset
    has_features = dataset.entity_features is not None or dataset.relation_features is not None
    return split_again(dataset, splitting) if is_loaded or has_features else dataset


def _load(source: Any, reading: ReadOptions, splitting: SplitOptions) -> Dataset:
    name, table = source_name(source), read_source(source, reading)
    keep = _keeps_splits(table, name, splitting)
    if not keep:  # in one pool a leak is a mere duplicate
        reading = reading.replace(leaks="first")
    table, known = _labelled_rows(table, reading)
    pool = Labelled(table.triples, table.labels == TRUE)
    parts = [pool] if table.splits is None else [pool.take(table.splits == i) for i in range(3)]
    if not (parts[0] if keep else pool).labels.any():
        raise InputError(f"{name} has no true triple to train on. Check its labels and splits.")
    parts, generated = _with_negatives(parts, table, known, splitting.split_seed)
    sampled = np.concatenate([np.zeros((0, 3), np.int32), *generated.values()])
    train, valid, test = (
        parts if keep else (Labelled.join(parts), Labelled.empty(), Labelled.empty())
    )
    dataset = Dataset(
        name,
        table.vocabulary,
        train,
        valid,
        test,
        split_seed=splitting.split_seed,
        generated_negatives=tuple(generated),
        entity_features=table.entity_features,
        relation_features=table.relation_features,
        generated_triples=sampled,
    )
    return dataset if keep else with_parts(dataset, split_pool(train, splitting), splitting)


def _keeps_splits(table: TripleTable, name: str, options: SplitOptions) -> bool:
    if options.split == "given" and table.splits is None:
        raise InputError(
            f"{name} has no splits of its own. Use --split uniform, a split column, or a folder"
            " with train, valid and test files."
        )
    held_out = table.splits is not None and bool(table.splits.any())
    return options.split == "given" or (options.split == "auto" and held_out)


def _labelled_rows(table: TripleTable, options: ReadOptions) -> tuple[TripleTable, np.ndarray]:
    """The distinct labelled rows, and every triple mentioned, which no negative may equal."""
    merged, blank = labelled_rows(dataclasses.replace(table, extras={}), options, options.leaks)
    if blank:
        _LOG.warning("Left out %s triples whose label is blank.", f"{blank:,}")
    merged = merged.compacted()
    known = table.triples if merged.vocabulary is table.vocabulary else table.ids(merged.vocabulary)
    return merged, known[(known >= 0).all(axis=1)]


def _with_negatives(
    parts: list[Labelled], table: TripleTable, known: np.ndarray, seed: int
) -> tuple[list[Labelled], dict[str, np.ndarray]]:
    """Completes the parts that hold only facts, and returns each one's new negatives too."""
    rng = generator(seed, "negatives")
    completed, generated = [], {}
    entities, relations = map(len, table.vocabulary)
    for split, part in zip(SPLITS, parts, strict=False):
        if part.size and part.labels.all():
            false = sample_negatives(canonical(part).triples, entities, relations, rng, known=known)
            known = np.concatenate([known, false])
            part = Labelled.join([part, Labelled(false, np.zeros(len(false), bool))])
            generated[split] = false
            _LOG.info("Generated %d negatives for %s.", len(false), split if parts[1:] else "all")
        completed.append(part)
    return completed, generated
