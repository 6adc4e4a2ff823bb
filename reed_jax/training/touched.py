"""Steps that read and write only the rows of the entity table that a batch touches.

Such a step costs the same whatever the number of entities. A row that is not touched keeps its
value and its Adam moments, and gets no weight decay, so the result is not that of full updates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax import ops
from reed_jax.models.forward import input_representations, run_layers
from reed_jax.models.ramp import Representations
from reed_jax.models.shortcuts import replaced_entities
from reed_jax.pytrees import Params, path_name
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.neighbours import sample_neighbourhoods
from reed_jax.training.objective import (
    Examples,
    decoder_loss,
    draw_examples,
    dropout_hook,
    numbered_by_place,
)


class Touched(NamedTuple):
    """The rows of a table that a step works on, as a small table of its own."""

    name: str  # of the leaf
    ids: Array  # [n] the entity in each place; an entity may have several
    places: Array  # [n] for each place, the one place that stands for its entity

    @staticmethod
    def of(name: str, ids: Array, num_entities: int) -> "Touched":
        last_places = (
            jnp.zeros(num_entities, jnp.int32).at[ids].max(jnp.arange(len(ids), dtype=jnp.int32))
        )
        return Touched(name, ids, last_places[ids])

    def read(self, tree: Any) -> Any:
        """`tree`, with the table and each of its moments cut down to the touched rows."""

        def cut(path: Any, array: Array) -> Array:
            return ops.take(array, self.ids) if path_name(path) == self.name else array

        return jax.tree.map_with_path(cut, tree)

    def write(self, whole: Any, part: Any) -> Any:
        """Puts the new value of what `read` returned back into `whole`."""
        stands_for_entity = self.places == jnp.arange(len(self.ids))

        def put(path: Any, array: Array, new: Array) -> Array:
            if path_name(path) != self.name:
                return new
            targets = jnp.where(stands_for_entity, self.ids, len(array))
            return array.at[targets].set(new, mode="drop", wrap_negative_indices=False)

        return jax.tree.map_with_path(put, whole, part)


def _entities_of(examples: Examples) -> Array:
    """The triples' heads and tails, the facts' likewise, and the entities set against those."""
    columns = [examples.triples[:, 0], examples.triples[:, 2]]
    if examples.facts is not None:
        columns += [examples.facts[:, 0], examples.facts[:, 2]]
        if examples.negatives is not None:
            columns.append(replaced_entities(examples.facts, examples.negatives)[1])
    if examples.rivals is not None:
        columns.append(examples.rivals.entities)
    return jnp.concatenate(columns)


def _renumbered(examples: Examples, places: Array) -> Examples:
    """The examples, with each entity of `_entities_of` replaced by its entry of `places`."""

    def with_ends(triples: Array, ends: Array) -> Array:
        heads, tails = jnp.split(ends, 2)
        return jnp.stack([heads, triples[:, 1], tails], axis=1)

    end = 2 * len(examples.triples)
    renumbered = examples._replace(triples=with_ends(examples.triples, places[:end]))
    if examples.facts is None:
        return renumbered
    of_facts, new = jnp.split(places[end:], [2 * len(examples.facts)])
    facts = with_ends(examples.facts, of_facts)
    if examples.negatives is None:
        rivals = examples.rivals and examples.rivals._replace(entities=new)
        return renumbered._replace(facts=facts, rivals=rivals)
    differs = examples.negatives != examples.facts[:, None]
    negatives = jnp.where(differs, new.reshape(len(facts), -1, 1), facts[:, None])
    return renumbered._replace(facts=facts, negatives=negatives)


def touched_loss(
    static: StaticOptions, arrays: TrainingArrays, traced: TracedOptions, batch: Batch, key: Array
) -> tuple[Touched, Callable[[Params], Array]]:
    """The rows that a batch touches, and `batch_loss` as a function of `Touched.read(params)`."""
    network = arrays.network
    architecture = network.architecture
    assert architecture.entity_table is not None
    table = architecture.entity_table.name
    keys = jax.random.split(key, 3)
    examples = draw_examples(static, arrays, traced, batch, keys[0])
    sampled = arrays.starts is not None
    if arrays.starts is not None:
        roots, examples = numbered_by_place(examples)
        sample = (arrays.starts, roots, static.neighbours)
        nodes, edge_lists = sample_neighbourhoods(keys[1], network, *sample)
        touched = Touched.of(table, nodes, network.num_entities)
    else:
        touched = Touched.of(table, _entities_of(examples), network.num_entities)
        examples = _renumbered(examples, touched.places)
        edge_lists = []

    def loss(params: Params) -> Array:
        entities, relations = input_representations(network, params)
        assert entities is not None
        inputs = Representations(
            ops.take(entities, touched.places) if sampled else entities, relations
        )
        hook = dropout_hook(static, traced, keys[2])
        final = run_layers(architecture, params, inputs, edge_lists, hook=hook)[-1]
        return decoder_loss(params, static, arrays, traced, examples, final)

    return touched, loss
