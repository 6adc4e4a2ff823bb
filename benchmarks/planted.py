"""Generates knowledge graphs of any size with a structure that a model can find."""

import numpy as np

import reed_jax

NUM_RELATIONS, _CLUSTERS = 32, 16
_HELD_OUT = 0.01  # for validation, and again for testing
_CHUNK = 2**22  # triples that are drawn at once


def _distinct_rows(triples: np.ndarray, num_entities: int) -> np.ndarray:
    """bool [n]: false for every copy of a repeated triple. It is sparing with memory."""
    keys = triples[:, 0].astype(np.int64)
    for column, size in ((1, NUM_RELATIONS), (2, num_entities)):
        keys *= size
        keys += triples[:, column]
    ordered = np.sort(keys)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return np.ones(len(keys), bool)
    return repeated[np.searchsorted(repeated[:-1], keys)] != keys


def planted_graph(num_entities: int, num_triples: int, seed: int = 0) -> reed_jax.Dataset:
    """Each entity is in one of 16 hidden clusters, and each relation joins two of them.

    A true triple takes both its entities from its relation's clusters, and a false one takes one of
    them from another cluster. Half the triples are true, so the commoner label errs on half.
    """
    rng = np.random.default_rng(seed)
    members = rng.permutation(num_entities)[: num_entities // _CLUSTERS * _CLUSTERS]
    members = members.reshape(_CLUSTERS, -1).astype(np.int32)
    ends = np.stack([rng.permutation(NUM_RELATIONS) % _CLUSTERS for _ in range(2)], axis=1)

    def draw(size: int) -> reed_jax.Labelled:
        relations = rng.integers(NUM_RELATIONS, size=size, dtype=np.int32)
        labels = rng.random(size) < 0.5
        clusters = ends[relations]
        shifts = np.where(labels, 0, rng.integers(1, _CLUSTERS, size))
        clusters[np.arange(size), rng.integers(2, size=size)] += shifts
        heads, tails = members[
            clusters % _CLUSTERS, rng.integers(members.shape[1], size=(size, 2))
        ].T
        return reed_jax.Labelled(np.stack([heads, relations, tails], axis=1), labels)

    size = int(num_triples * 1.05)
    full = reed_jax.Labelled.join([draw(min(_CHUNK, size - i)) for i in range(0, size, _CHUNK)])
    full = full.take(_distinct_rows(full.triples, num_entities)).take(slice(num_triples))
    held = int(_HELD_OUT * num_triples)
    names = (tuple(map(str, range(count))) for count in (num_entities, NUM_RELATIONS))
    parts = (slice(2 * held, None), slice(held), slice(held, 2 * held))
    train, valid, test = (full.take(part) for part in parts)
    return reed_jax.Dataset("planted", reed_jax.Vocabulary(*names), train, valid, test, "uniform")
