"""Generates false triples by replacing the head or the tail of a fact."""

import logging

import numpy as np

from reed_jax.errors import InputError
from reed_jax.records import triple_keys

_LOG = logging.getLogger("reed_jax")
_ROUNDS = 20


class _Taken:
    """The triples that a new negative may not equal."""

    def __init__(self, parts: list[np.ndarray], num_entities: int, num_relations: int) -> None:
        self._sizes = (num_entities, num_relations)
        self._keys = np.concatenate([triple_keys(part, *self._sizes) for part in parts])
        self._keys.sort()

    def free(self, triples: np.ndarray) -> np.ndarray:
        """The rows that are not taken; of equal rows, the first."""
        keys, rows = np.unique(triple_keys(triples, *self._sizes), return_index=True)
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return rows[self._keys[places] != keys]

    def add(self, triples: np.ndarray) -> None:
        keys = np.sort(triple_keys(triples, *self._sizes))
        self._keys = np.insert(self._keys, np.searchsorted(self._keys, keys), keys)


def sample_negatives(
    facts: np.ndarray,
    num_entities: int,
    num_relations: int,
    rng: np.random.Generator,
    *,
    known: np.ndarray | None = None,
) -> np.ndarray:
    """One negative per fact: int32 [n, 3], distinct, and neither a fact nor among `known`.

    Each is its fact with the head or the tail, at even odds, replaced by a uniform entity. Where
    draws keep failing, the free replacements are listed, so the search always ends. Facts that have
    none left get no negative, with a warning; if no fact has one, that is an error.
    """
    taken = _Taken([facts] if known is None else [facts, known], num_entities, num_relations)
    negatives, waiting = facts.astype(np.int32), np.arange(len(facts))
    for column in [None] * _ROUNDS + [2, 0]:
        if not waiting.size:
            break
        if column is None:
            rows, found = _draw(facts[waiting], taken, num_entities, rng)
        else:
            rows, found = _enumerate(facts[waiting], column, taken, num_entities, rng)
        negatives[waiting[rows]] = found
        taken.add(found)
        waiting = np.delete(waiting, rows)
    _report_shortage(len(waiting), len(facts))
    return np.delete(negatives, waiting, axis=0)


def _draw(
    facts: np.ndarray, taken: _Taken, num_entities: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One blind try per fact. Returns the rows that succeeded, and their negatives."""
    size, tries = len(facts), facts.copy()
    tries[np.arange(size), 2 * rng.integers(2, size=size)] = rng.integers(num_entities, size=size)
    rows = taken.free(tries)
    return rows, tries[rows]


def _enumerate(
    facts: np.ndarray, column: int, taken: _Taken, num_entities: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Shares out the free values of `column` among facts that agree in the other two."""
    _, groups, sizes = np.unique(
        np.delete(facts, column, axis=1), axis=0, return_inverse=True, return_counts=True
    )
    rows, found = [], []
    for members in np.split(np.argsort(groups.ravel(), kind="stable"), np.cumsum(sizes)[:-1]):
        tries = np.tile(facts[members[0]], (num_entities, 1))
        tries[:, column] = np.arange(num_entities)
        chosen = rng.permutation(taken.free(tries))[: len(members)]
        rows.append(members[: len(chosen)])
        found.append(tries[chosen])
    return np.concatenate(rows), np.concatenate(found)


def _report_shortage(missing: int, wanted: int) -> None:
    if not missing:
        return
    report = (
        f"The graph is too dense to supply a negative for {missing:,} of {wanted:,} facts: every"
        " other head or tail gives a known triple or a negative already in use."
    )
    if missing == wanted:
        raise InputError(f"{report} Supply false triples in a label column.")
    _LOG.warning("%s Going on with %s negatives.", report, f"{wanted - missing:,}")
