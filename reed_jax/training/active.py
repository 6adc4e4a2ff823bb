"""The gradient of the paper's loss, through the few triples that still have one.

A triple that meets the margin adds exactly zero to the hinge loss's gradient, and for most of a
run nearly all do. Every triple is scored at each step. The backward pass then takes the cheapest
route that holds the *active* ones: none at all, a few tiles of them, or all the triples.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax.backends import best_layout, current_device
from reed_jax.models.decoders import Encoded
from reed_jax.models.forward import all_representations, for_decoder
from reed_jax.models.losses import hinge
from reed_jax.ops import Pairs, Queries
from reed_jax.ops.layouts import Tiles, Tiling, pack
from reed_jax.options.config import Config
from reed_jax.pytrees import Params
from reed_jax.training.inputs import TracedOptions, TrainingArrays

_HEIGHT = 32  # of a tile of active triples
# A smaller or shorter run would spend longer compiling the routes than it saves.
_LEAST_TRIPLES = 4096
_LEAST_STEPS = 200


def pays(config: Config, num_triples: int) -> bool:
    """Whether the loss is the paper's and nothing else, on a CPU, in a run that is long enough."""
    is_plain_hinge = config.loss == "hinge" and not (
        config.contrasts or config.dropout or config.cubic_penalty or config.bound_penalty
    )
    is_full_batch = config.batches == 1 and not config.neighbours and config.updates == "all"
    is_long = num_triples >= _LEAST_TRIPLES and config.epochs >= _LEAST_STEPS
    on_cpu = current_device().platform == "cpu" and best_layout(config.layout) == "buckets"
    return is_plain_hinge and is_full_batch and is_long and on_cpu


def _capacity(num_triples: int, num_relations: int) -> int:
    """How many tiles the short route has. Each costs about what a relation does on the long."""
    return max(1, min(max(16, num_relations // 3), num_triples // (8 * _HEIGHT)))


def _tiles_needed(relations: Array, active: Array, num_relations: int) -> Array:
    counts = jnp.bincount(relations, active.astype(jnp.int32), length=num_relations)
    return jnp.sum((counts + _HEIGHT - 1) // _HEIGHT)


def _active_tiles(
    triples: Array, slopes: Array, num_relations: int, capacity: int
) -> tuple[Queries, Array]:
    """The active triples in `capacity` tiles, and their slopes. Padding has slope 0."""
    size = capacity * _HEIGHT
    (places,) = jnp.nonzero(slopes, size=size, fill_value=-1)
    # Unused places go to a last relation, whose tiles are cut off. Place 0 is then padding.
    relations = jnp.where(places >= 0, triples[places, 1], num_relations)
    (packed,), _ = pack(places + 1, relations, num_relations + 1, _HEIGHT)
    places = packed.entities[:capacity] - 1
    owners = jnp.minimum(packed.relations[:capacity], num_relations - 1)

    def pairs(entities: Array) -> Pairs:
        tiling = Tiling((Tiles(owners, entities),), None)
        return Pairs(entities.ravel(), jnp.repeat(owners, _HEIGHT), tiling)

    queries = Queries(pairs(triples[places, 0]), pairs(triples[places, 2]))
    return queries, jnp.where(places >= 0, slopes[places], 0).ravel()


def _zeros_like(tree: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, tree)


def loss_and_gradient(
    params: Params, arrays: TrainingArrays, traced: TracedOptions
) -> tuple[Array, Params]:
    """The mean hinge loss over all the training triples, and its exact gradient."""
    architecture = arrays.network.architecture
    num_relations = architecture.num_relations
    encoder_params = {leaf.name: params[leaf.name] for leaf in architecture.encoder_leaves}
    decoder_params = {leaf.name: params[leaf.name] for leaf in architecture.decoder.leaves}

    def encode(params: Params) -> Encoded:
        final = all_representations(arrays.network, params, arrays.layout)[-1]
        return for_decoder(arrays.network, final)

    def margins_and_pullback(queries: Any) -> Any:
        margins = functools.partial(architecture.decoder.margins, queries=queries)
        return jax.vjp(margins, decoder_params, encoded)

    def mean_loss(margins: Array) -> Array:
        return jnp.mean(hinge(margins, arrays.labels, traced.margin))

    encoded, through_encoder = jax.vjp(encode, encoder_params)
    margins, through_all_triples = margins_and_pullback(arrays.queries)
    loss, slopes = jax.value_and_grad(mean_loss)(margins)

    capacity = _capacity(len(margins), num_relations)

    def through_active_triples(slopes: Array) -> Any:
        queries, slopes = _active_tiles(arrays.triples, slopes, num_relations, capacity)
        return margins_and_pullback(queries)[1](slopes)

    routes = [
        lambda _: _zeros_like((decoder_params, encoded)),
        through_active_triples,
        through_all_triples,
    ]
    needed = _tiles_needed(arrays.triples[:, 1], slopes != 0, num_relations)
    route = (needed > 0).astype(int) + (needed > capacity)
    decoder_grads, by_encoded = jax.lax.switch(route, routes, slopes)
    (grads,) = jax.lax.cond(
        needed > 0, through_encoder, lambda _: (_zeros_like(encoder_params),), by_encoded
    )
    for name, grad in decoder_grads.items():  # a method may read one leaf in both halves
        grads[name] = grads[name] + grad if name in grads else grad
    return loss, grads
