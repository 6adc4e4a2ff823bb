"""The loss of one batch."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from reed_jax import ops
from reed_jax.bounds.tight import log_gap_estimate
from reed_jax.models.checks import check_shape
from reed_jax.models.decoders import Decoder, Encoded
from reed_jax.models.forward import Hook, all_representations, for_decoder
from reed_jax.models.leaves import Params
from reed_jax.models.losses import cross_entropy, hinge
from reed_jax.models.ramp import Propagate
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.negatives import corrupt
from reed_jax.training.neighbours import encode_sampled


def _select(array: Array, rows: Array | None) -> tuple[Array, Array]:
    """The batch's rows of `array`, and a mask that is False for padding."""
    if rows is None:
        return array, jnp.ones(len(array), bool)
    return array[jnp.maximum(rows, 0)], rows >= 0


def _dropout(key: Array, rate: Array) -> Hook:
    def hook(index: int, rows: Array) -> Array:
        # Eight random bits for an entry cost a quarter of a float's.
        cut = jnp.minimum(jnp.round(rate * 256), 255)
        words = jax.random.bits(
            jax.random.fold_in(key, index), (math.ceil(rows.size / 4),), jnp.uint32
        )
        draws = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[: rows.size]
        return jnp.where(draws.reshape(rows.shape) >= cut, rows * (256 / (256 - cut)), 0)

    return hook


def one_vs_all(decoder: Decoder, params: Params, encoded: Encoded, facts: Array) -> Array:
    """For each fact, the softmax cross-entropy of its tail and of its head among all entities."""
    heads, relations, tails = facts.T
    loss = optax.softmax_cross_entropy_with_integer_labels
    of_tails = loss(decoder.completions(params, encoded, heads, relations, "tail"), tails)
    of_heads = loss(decoder.completions(params, encoded, tails, relations, "head"), heads)
    return (of_tails + of_heads) / 2


def _cubes(decoder: Decoder, params: Params, encoded: Encoded, triples: Array) -> Array:
    """For each triple, sum |x|^3 over its entities' rows and its relation's decoder blocks."""

    def of_blocks(array: Array) -> Array:
        return jnp.sum(jnp.abs(array.reshape(len(array), -1)) ** 3, axis=1)

    own = {leaf.name for leaf in decoder.leaves if leaf.shape[0] == decoder.num_relations}
    relations = sum(
        (of_blocks(params[name]) for name in sorted(own)), jnp.zeros(decoder.num_relations)
    )
    entities = of_blocks(encoded.entities)
    return entities[triples[:, 0]] + relations[triples[:, 1]] + entities[triples[:, 2]]


def _positions(groups: list[Array]) -> list[Array]:
    """Renumbers the entities of `groups` by their place among all the heads, then all the tails."""
    total = sum(map(len, groups))
    start = 0
    result = []
    for triples in groups:
        rows = start + jnp.arange(len(triples), dtype=triples.dtype)
        result.append(jnp.stack([rows, triples[:, 1], total + rows], axis=1))
        start += len(triples)
    return result


class Examples(NamedTuple):
    """A batch's triples. Each has a weight, which is 0 for padding."""

    triples: Array  # [n, 3]
    labels: Array
    weights: Array
    facts: Array | None = None  # [p, 3]
    fact_weights: Array | None = None  # [p] for the one-vs-all loss, or [p, count] for negatives
    negatives: Array | None = None  # [p, count, 3]


def draw_examples(
    static: StaticOptions, arrays: TrainingArrays, traced: TracedOptions, batch: Batch, key: Array
) -> Examples:
    """Weights the batch so that its loss is a mean over the labelled triples.

    A fact's negatives share `contrast_weight` times that fact's weight.
    """
    triples, counted = _select(arrays.triples, batch.labelled)
    share = 1 / jnp.sum(counted, dtype=traced.margin.dtype)
    examples = Examples(triples, _select(arrays.labels, batch.labelled)[0], counted * share)
    if arrays.facts is None:
        return examples
    facts, counted = _select(arrays.facts, batch.facts)
    weights = counted * share * traced.contrast_weight
    if arrays.sampler is not None:
        how = (static.negatives, static.sampler, arrays.network.num_entities)
        negatives, usable = corrupt(key, arrays.sampler, facts, *how)
        examples = examples._replace(negatives=negatives)
        weights = usable * weights[:, None] / static.negatives
    return examples._replace(facts=facts, fact_weights=weights)


def triple_losses(
    static: StaticOptions, traced: TracedOptions, margins: Array, labels: Array
) -> Array:
    """The loss of each triple: the caller's own, or the one that the config names."""
    if static.overrides.loss is not None:
        losses = static.overrides.loss(margins, labels.astype(margins.dtype))
        check_shape("The result of `loss`", losses, margins.shape, "Return each triple's loss.")
        return losses
    if static.loss == "hinge":
        return hinge(margins, labels, traced.margin)
    return cross_entropy(margins, labels)


def examples_loss(
    params: Params,
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    examples: Examples,
    keys: Array,
    propagate: Propagate = ops.propagate,
) -> Array:
    """The weighted sum of the examples' losses, and the penalties.

    The first of two `keys` serves neighbour sampling or the bound penalty, and the second dropout.
    """
    network = arrays.network
    decoder = network.architecture.decoder
    triples, labels, weights, facts, fact_weights, negatives = examples
    groups = [triples] if negatives is None else [triples, negatives.reshape(-1, 3)]
    hook = _dropout(keys[1], traced.dropout) if static.drops_out else None
    if arrays.starts is None:
        layers = all_representations(network, params, arrays.layout, hook=hook, propagate=propagate)
    else:
        roots = jnp.concatenate([group[:, end] for end in (0, 2) for group in groups])
        sample = (arrays.starts, roots, static.neighbours)
        layers = [encode_sampled(keys[0], network, params, *sample, hook)]
        groups = _positions(groups)
    encoded = for_decoder(network.architecture, layers[-1])

    def of_false(margins: Array) -> Array:
        return triple_losses(static, traced, margins.ravel(), jnp.zeros(margins.size, bool))

    margins = decoder.margins(params, encoded, arrays.queries or ops.Queries.of(groups[0]))
    each = triple_losses(static, traced, margins, labels)
    if static.cubes:
        each += traced.cubic_penalty * labels * _cubes(decoder, params, encoded, groups[0])
    total = jnp.sum(each * weights)
    if facts is not None and fact_weights is not None:
        if negatives is None:
            each = one_vs_all(decoder, params, encoded, facts)
        elif arrays.starts is None:
            each = of_false(decoder.corrupted_margins(params, encoded, facts, negatives))
        else:  # each end of a negative has a sampled neighbourhood of its own
            each = of_false(decoder.margins(params, encoded, ops.Queries.of(groups[1])))
        total += jnp.sum(each * fact_weights.ravel())
    if arrays.noise is not None:
        log_gap = log_gap_estimate(keys[0], network, params, arrays.noise, layers)
        total += traced.bound_penalty * log_gap
    return total


def batch_loss(
    params: Params,
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    batch: Batch,
    key: Array,
) -> Array:
    keys = jax.random.split(key, 3)
    examples = draw_examples(static, arrays, traced, batch, keys[0])
    return examples_loss(params, static, arrays, traced, examples, keys[1:])
