"""The loss of one batch."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from reed_jax import ops
from reed_jax.bounds.tight import log_gap_estimate
from reed_jax.checks import check_shape
from reed_jax.models.decoders import Decoder, Encoded
from reed_jax.models.forward import Hook, all_representations, for_decoder
from reed_jax.models.losses import cross_entropy, hinge
from reed_jax.models.ramp import Propagate, Representations
from reed_jax.pytrees import Params
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.negatives import corrupt
from reed_jax.training.neighbours import encode_sampled
from reed_jax.training.rivals import Rivals, draw_rivals, one_vs_rivals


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


def dropout_hook(static: StaticOptions, traced: TracedOptions, key: Array) -> Hook | None:
    return _dropout(key, traced.dropout) if static.drops_out else None


def one_vs_all(decoder: Decoder, params: Params, encoded: Encoded, facts: Array) -> Array:
    """For each fact, the softmax cross-entropy of its tail and of its head among all entities."""
    heads, relations, tails = facts.T
    loss = optax.softmax_cross_entropy_with_integer_labels
    of_tails = loss(decoder.completions(params, encoded, heads, relations, "tail"), tails)
    of_heads = loss(decoder.completions(params, encoded, tails, relations, "head"), heads)
    return (of_tails + of_heads) / 2


def _cubes(
    decoder: Decoder, params: Params, encoded: Encoded, triples: Array, ends: Array | float = 1.0
) -> Array:
    """For each triple, sum |x|^3 over its entities' rows and its relation's decoder blocks.

    `ends` weights each triple's head and tail.
    """

    def of_blocks(array: Array) -> Array:
        return jnp.sum(jnp.abs(array.reshape(len(array), -1)) ** 3, axis=1)

    own = {leaf.name for leaf in decoder.leaves if leaf.shape[0] == decoder.num_relations}
    relations = sum(
        (of_blocks(params[name]) for name in sorted(own)), jnp.zeros(decoder.num_relations)
    )
    entities = of_blocks(encoded.entities)[triples[:, ::2]] * ends
    return entities[:, 0] + relations[triples[:, 1]] + entities[:, 1]


class Examples(NamedTuple):
    """A batch's triples. Each has a weight, which is 0 for padding."""

    triples: Array  # [n, 3]
    labels: Array
    weights: Array
    facts: Array | None = None  # [p, 3]
    fact_weights: Array | None = None  # [p] for one-vs-all, [p, 2] with rivals, or [p, count]
    negatives: Array | None = None  # [p, count, 3]
    rivals: Rivals | None = None
    fact_rates: Array | None = None  # [p, 2] with rivals, the log rates of the facts' ends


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
    elif arrays.rates is not None:
        rivals = draw_rivals(key, arrays.rates, arrays.facts, static.rivals)
        examples = examples._replace(
            rivals=rivals, fact_rates=arrays.rates.log_rates[facts[:, ::2]]
        )
        of_heads = arrays.rates.head_shares[facts[:, 1]]
        weights = weights[:, None] * jnp.stack([of_heads, 1 - of_heads], axis=1)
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


def numbered_by_place(examples: Examples) -> tuple[Array, Examples]:
    """All the heads and then all the tails, and the examples with their places there as ids.

    Each end then has a row of its own, so a negative shares none with its fact.
    """
    negatives = jnp.zeros((0, 3), examples.triples.dtype)
    if examples.negatives is not None:
        negatives = examples.negatives.reshape(-1, 3)
    heads, relations, tails = jnp.concatenate([examples.triples, negatives]).T
    places = jnp.arange(len(heads), dtype=heads.dtype)
    renumbered = jnp.stack([places, relations, len(heads) + places], axis=1)
    triples, negatives = jnp.split(renumbered, [len(examples.triples)])
    examples = examples._replace(triples=triples, facts=None)
    if examples.negatives is not None:
        examples = examples._replace(negatives=negatives.reshape(examples.negatives.shape))
    return jnp.concatenate([heads, tails]), examples


def decoder_loss(
    params: Params,
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    examples: Examples,
    final: Representations,
    key: Array | None = None,
) -> Array:
    """The weighted sum of the examples' losses, whose entity ids are rows of `final`."""
    decoder = arrays.network.architecture.decoder
    encoded = for_decoder(arrays.network, final, key)
    triples, labels, weights, facts, fact_weights, negatives, rivals, fact_rates = examples
    margins = decoder.margins(params, encoded, arrays.queries or ops.Queries.of(triples))
    each = triple_losses(static, traced, margins, labels)
    if static.cubes and rivals is None:
        each += traced.cubic_penalty * labels * _cubes(decoder, params, encoded, triples)
    total = jnp.sum(each * weights)
    if fact_weights is None:
        return total
    if negatives is None:
        assert facts is not None
        if rivals is None or fact_rates is None:
            each = one_vs_all(decoder, params, encoded, facts)
        else:
            each = one_vs_rivals(decoder, params, encoded, facts, fact_rates, rivals)
        if static.cubes and fact_rates is not None:
            # A hub is in many facts, and the full penalty of each would cancel its being common.
            cubes = _cubes(decoder, params, encoded, facts, jnp.exp(-jnp.maximum(fact_rates, 0)))
            each += traced.cubic_penalty / traced.contrast_weight * cubes[:, None]
        return total + jnp.sum(each * fact_weights)
    if facts is None:
        margins = decoder.margins(params, encoded, ops.Queries.of(negatives.reshape(-1, 3)))
    else:
        margins = decoder.corrupted_margins(params, encoded, facts, negatives).ravel()
    each = triple_losses(static, traced, margins, jnp.zeros(len(margins), bool))
    return total + jnp.sum(each * fact_weights.ravel())


def examples_loss(
    params: Params,
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    examples: Examples,
    keys: Array,
    propagate: Propagate = ops.propagate,
) -> Array:
    """Encodes the examples' entities, and returns their loss with the bound penalty.

    The first of two `keys` serves neighbour sampling or the bound penalty, and the second dropout.
    """
    network = arrays.network
    hook = dropout_hook(static, traced, keys[1])
    if arrays.starts is None:
        layers = all_representations(network, params, arrays.layout, hook=hook, propagate=propagate)
    else:
        roots, examples = numbered_by_place(examples)
        sample = (arrays.starts, roots, static.neighbours)
        layers = [encode_sampled(keys[0], network, params, *sample, hook)]
    total = decoder_loss(params, static, arrays, traced, examples, layers[-1], keys[1])
    if arrays.noise is None:
        return total
    log_gap = log_gap_estimate(keys[0], network, params, arrays.noise, layers)
    return total + traced.bound_penalty * log_gap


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
