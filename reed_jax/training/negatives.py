"""False triples drawn afresh at each step, on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.ops.layouts import distinct_pairs

# Bits in the filter for each triple that it holds: about 1 other triple in 100 is masked too.
_BITS_PER_TRIPLE = 64


class Sampler(NamedTuple):
    seen: Array  # the heads of each relation's facts, then the tails
    starts: Array  # [2 relations + 1] where each of those lists begins
    excluded: Array  # uint32 words: a bit set of the hashes of triples that must not be negatives


def _hashes(triples: Any, num_words: int) -> Any:
    """A bit position for each triple; the same in NumPy and in JAX, whose integers have 32 bits."""
    mixed = np.uint32(0)
    for column in range(3):
        mixed = (mixed ^ triples[..., column].astype(np.uint32)) * np.uint32(0x9E3779B1)
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B)
        mixed ^= mixed >> 13
    return mixed & np.uint32(32 * num_words - 1)


def build_sampler(facts: np.ndarray, excluded: np.ndarray, num_relations: int) -> Sampler:
    """A sampler that corrupts `facts`, and never yields one of them or of `excluded`."""
    ends = np.concatenate([facts[:, 0], facts[:, 2]])
    seen, lists, _ = distinct_pairs(
        ends, np.concatenate([facts[:, 1], facts[:, 1] + num_relations])
    )
    starts = np.searchsorted(lists, np.arange(2 * num_relations + 1))
    excluded = np.concatenate([facts, excluded])
    words = np.zeros(
        min(2**27, 1 << (len(excluded) * _BITS_PER_TRIPLE // 32).bit_length()), np.uint32
    )
    bits = _hashes(excluded, len(words))
    np.bitwise_or.at(words, bits >> 5, np.uint32(1) << (bits & 31))
    return Sampler(jnp.asarray(seen), jnp.asarray(starts, jnp.int32), jnp.asarray(words))


def corrupt(
    key: Array, sampler: Sampler, facts: Array, count: int, kind: str, num_entities: int
) -> tuple[Array, Array]:
    """Replaces the head or the tail of each fact, `count` times over.

    Returns the triples, [facts, count, 3], and whether each may be used as a negative.
    """
    coins, draws = jax.random.bits(key, (2, len(facts), count), jnp.uint32)
    at_tail = (coins & 1) == 1
    heads, relations, tails = facts.T[:, :, None]
    entities = (draws % num_entities).astype(facts.dtype)
    if kind != "uniform":
        lists = relations + at_tail * (len(sampler.starts) // 2)
        sizes = jnp.maximum(sampler.starts[lists + 1] - sampler.starts[lists], 1)
        offsets = (draws % sizes.astype(jnp.uint32)).astype(jnp.int32)
        seen = sampler.seen[sampler.starts[lists] + offsets].astype(facts.dtype)
        entities = seen if kind == "relation" else jnp.where((coins & 2) == 2, seen, entities)
    columns = jnp.where(at_tail, heads, entities), relations, jnp.where(at_tail, entities, tails)
    triples = jnp.stack(jnp.broadcast_arrays(*columns), axis=-1)
    bits = _hashes(triples, len(sampler.excluded))
    return triples, (sampler.excluded[bits >> 5] >> (bits & 31)) & 1 == 0
