"""The one-vs-all loss on a few entities, the *rivals*, that are drawn for the whole batch.

They cost one matrix product, whatever the number of entities.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax import ops
from reed_jax.models.decoders import Decoder, Encoded, End
from reed_jax.ops.layouts import distinct_pairs
from reed_jax.pytrees import Params

_LEFT_OUT = -1e9  # a margin that adds nothing to a softmax; infinity could give a NaN gradient


class RivalRates(NamedTuple):
    log_rates: Array  # [entities] how often each is drawn, against a uniform draw
    head_shares: Array  # [relations] the weight of finding the head; the tail has the rest


class Rivals(NamedTuple):
    entities: Array  # [k]
    log_rates: Array  # [k]


def rival_rates(facts: np.ndarray, num_entities: int, num_relations: int) -> RivalRates:
    """A many-to-one relation is seldom asked for its head, since most other heads are true too."""
    degrees = np.bincount(facts[:, ::2].ravel(), minlength=num_entities)
    heads, tails = (
        np.bincount(distinct_pairs(facts[:, end], facts[:, 1])[1], minlength=num_relations)
        for end in (0, 2)
    )
    log_rates = np.log((1 + degrees / degrees.mean()) / 2)
    head_shares = np.sqrt(tails) / np.maximum(np.sqrt(heads) + np.sqrt(tails), 1)
    return RivalRates(jnp.asarray(log_rates), jnp.asarray(head_shares))


def draw_rivals(key: Array, rates: RivalRates, facts: Array, count: int) -> Rivals:
    """Half are any entities, and half are ends of any facts, so that hubs meet each other."""
    coins, draws = jax.random.bits(key, (2, count), jnp.uint32)
    anyone = (draws % len(rates.log_rates)).astype(facts.dtype)
    ends = facts[draws % len(facts), coins & 2]
    entities = jnp.where(coins & 1, ends, anyone)
    return Rivals(entities, rates.log_rates[entities])


def one_vs_rivals(
    decoder: Decoder, params: Params, encoded: Encoded, facts: Array, rates: Array, rivals: Rivals
) -> Array:
    """[facts, 2]: the softmax cross-entropy of each fact's head and of its tail among the rivals.

    `rates` are the log rates of those ends. Each margin is lowered by its entity's log rate, so
    that being drawn often does not count against a hub.
    """
    heads, relations, tails = facts.T
    own = decoder.margins(params, encoded, ops.Queries.of(facts))[:, None] - rates

    def competition(known: Array, answers: Array, missing: End) -> Array:
        margins = decoder.completions(params, encoded, known, relations, missing, rivals.entities)
        is_answer = rivals.entities[None] == answers[:, None]
        others = jnp.where(is_answer, _LEFT_OUT, margins - rivals.log_rates[None])
        return jax.nn.logsumexp(others, axis=1)

    others = [competition(tails, heads, "head"), competition(heads, tails, "tail")]
    return jax.nn.softplus(jnp.stack(others, axis=1) - own)
