"""Turns a `Config` and a graph's sizes into the static description of a model."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from reed_jax.backends import in_float64
from reed_jax.errors import InputError
from reed_jax.graphs import AggregateFunction, function_of
from reed_jax.models.decoders import (
    Decoder,
    Distance,
    FreeForm,
    FreeFormDecoder,
    Semantic,
    Translational,
)
from reed_jax.models.family import Family, is_built_in
from reed_jax.models.leaves import Leaf
from reed_jax.models.matrices import Lookup
from reed_jax.models.methods import DECODERS, ENCODERS
from reed_jax.models.own import OwnDecoder
from reed_jax.models.query import QueryRamp
from reed_jax.models.ramp import NAMED, Activations, Layer
from reed_jax.models.shortcuts import LinearSemantic, LinearTranslational
from reed_jax.models.spaces import Rows, Space
from reed_jax.options.config import Config


class Sizes(NamedTuple):
    num_entities: int
    num_relations: int  # without inverses and the self-loop
    num_sources: int  # distinct (sender, relation) pairs in the message graph
    entity_features: int | None = None  # their width, if the data has any
    relation_features: int | None = None


def _in_name_order(leaves: list[Leaf]) -> tuple[Leaf, ...]:
    return tuple(sorted(set(leaves), key=lambda leaf: leaf.name))


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Everything that is fixed at trace time. Runs with equal architectures share compilations."""

    num_entities: int
    num_relations: int  # those that are scored
    num_edge_relations: int  # those on edges: with inverses and the self-loop
    entity_table: Leaf | None  # a learned H^(0)
    relation_table: Leaf | None  # a learned R^(0)
    layers: tuple[Layer, ...]
    activations: Activations
    decoder: Decoder
    stamp: str | None = None  # with a `stored_leaf`, a hash of the pairs that it has rows for
    aggregate: AggregateFunction | None = None  # what replaces the sum of a node's messages

    def with_stamp(self, stamp: str) -> "Architecture":
        return dataclasses.replace(self, stamp=stamp)

    @property
    def own(self) -> OwnDecoder | None:
        """The user's `TripleModel`, if that is the whole model."""
        return self.decoder if isinstance(self.decoder, OwnDecoder) else None

    @property
    def query(self) -> QueryRamp | None:
        """RAMP on the query, if that is the whole model."""
        return self.decoder if isinstance(self.decoder, QueryRamp) else None

    @property
    def decoder_reads_graph(self) -> bool:
        """Whether the decoder is a whole model, which passes its own messages."""
        return bool(self.own or self.query)

    @property
    def stored_leaf(self) -> Leaf | None:
        """The first W_r, if it is compact: it has a row for each (sender, relation) of a graph."""
        family = self.layers[0].entity_message if self.layers else None
        return family.leaves[0] if isinstance(family, Lookup) else None

    @property
    def encoder_leaves(self) -> tuple[Leaf, ...]:
        tables = [table for table in (self.entity_table, self.relation_table) if table]
        return _in_name_order([*tables, *(leaf for layer in self.layers for leaf in layer.leaves)])

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        """Every leaf once, however many families read it, in name order."""
        return _in_name_order([*self.encoder_leaves, *self.decoder.leaves])

    @property
    def num_parameters(self) -> int:
        """How many numbers are trained; unread rows of compact leaves are not."""
        return sum(math.prod(leaf.shape) for leaf in self.leaves)


_NOT_ON_QUERY = (
    *("inputs", "phi", "rho", "psi", "entity_floor", "sampler", "rivals", "neighbours"),
    *("dropout", "cubic_penalty", "bound_penalty", "updates"),
)


def _automatic_inputs(config: Config, has_features: bool) -> str:
    if has_features:
        return "features"
    looks_up = config.layers and config.encoder == "ramp" and not config.neighbours
    return "one-hot" if looks_up and config.sharing != "block" else "embedding"


def _resolve_query(config: Config) -> Config:
    aggregator = config.aggregator or "symmetric"
    if config.sharing not in ("none", "shared"):
        raise InputError(
            f"--encoder query-ramp has no --sharing {config.sharing}. Use none, for weights of "
            "each relation, or shared, for relation-free ones."
        )
    if function_of(aggregator):
        raise InputError(
            f"--encoder query-ramp sums its messages, and the aggregator {aggregator!r} is another "
            "function of them. Use symmetric, mean or sum."
        )
    for name in _NOT_ON_QUERY:
        if getattr(config, name) != getattr(Config, name):
            flag = "--" + name.replace("_", "-")
            raise InputError(f"--encoder query-ramp has no use for {flag}. Leave it out.")
    return config.replace(aggregator=aggregator, decoder=Config.decoder)


def resolve(config: Config, *, has_features: bool) -> Config:
    """Replaces each option that means "choose for me" by the choice."""
    if config.on_query:
        return _resolve_query(config)
    method = ENCODERS[config.encoder]
    inputs = _automatic_inputs(config, has_features) if config.inputs == "auto" else config.inputs
    if inputs == "features" and not has_features:
        raise InputError("The data has no entity features. Use --inputs one-hot or embedding.")
    if inputs == "one-hot" and config.neighbours:
        raise InputError("--neighbours needs dense inputs. Use --inputs embedding.")
    if inputs == "one-hot" and not config.layers and config.decoder not in ("td", "sm"):
        raise InputError(
            f"--decoder {config.decoder} without layers needs an entity table. Use --inputs "
            "embedding, or --layers 1 or more."
        )
    aggregator = config.aggregator or method.aggregator
    if config.layers and config.neighbours and function_of(aggregator):
        raise InputError(
            f"--neighbours estimates a sum of messages, and the aggregator {aggregator!r} is "
            "another function of them. Use --neighbours 0."
        )
    return config.replace(inputs=inputs, aggregator=aggregator, phi=config.phi or method.phi)


def input_table(name: str, count: int, width: int, scale: float = 1.0) -> Leaf:
    """A learned H^(0) or R^(0)."""
    return Leaf(name, (count, width), scale * width**-0.5)


def _inputs(config: Config, sizes: Sizes) -> tuple[Rows, Rows, Leaf | None, Leaf | None]:
    """The rows of H^(0) and R^(0), and their tables where they are learned."""
    dim, count = config.dim, 2 * sizes.num_relations + 1
    entities = Rows(sizes.num_entities, sizes.num_sources if config.layers else None)
    relations = Rows(count, count)
    entity_table = relation_table = None
    if config.inputs == "features":
        entities = Rows(sizes.entity_features or 0)
        relations = Rows(sizes.relation_features) if sizes.relation_features else relations
    if config.inputs == "embedding":
        entities = Rows(dim)
        entity_table = input_table("entities", sizes.num_entities, dim, config.initial_scale)
        if config.layers and ENCODERS[config.encoder].reads_relations:
            relations, relation_table = Rows(dim), input_table("relations", count, dim)
    return entities, relations, entity_table, relation_table


def _decoder(name: str, spaces: list[Space]) -> Decoder:
    """The decoder with one score for each space, by its fastest route that is exact."""
    method, count = DECODERS[name], spaces[0].count
    sides: Any = tuple(method.side(space) for space in spaces)
    if all(isinstance(side, FreeForm) for side in sides):
        return FreeFormDecoder(count, sides)
    if all(isinstance(side, Distance) for side in sides):
        families = [family for side in sides for family in (side.head, side.tail)]
    elif all(isinstance(side, Family) for side in sides):
        families = list(sides)
    else:
        raise InputError(
            f"The decoder {name!r} gave {' and '.join(type(side).__name__ for side in sides)}. "
            "Return a Distance, a Family or a FreeForm, and the same kind for both scores."
        )
    for family in families:
        check_rows_apart(family, spaces[0])
    linear = all(allows_shortcuts(family, spaces[0]) for family in families)
    if isinstance(sides[0], Distance):
        return (LinearTranslational if linear else Translational)(count, sides, method.floor)
    return (LinearSemantic if linear else Semantic)(count, sides)


def build_architecture(
    config: Config, sizes: Sizes, *, relation_dim: int | None = None, decoder_dim: int | None = None
) -> Architecture:
    """Builds the model that a resolved `config` names.

    R' and TD's difference vector have width `config.dim` unless given their own.
    """
    entities, relations, entity_table, relation_table = _inputs(config, sizes)
    dim, num_relations = config.dim, sizes.num_relations
    num_edge_relations = 2 * num_relations + 1
    layers = []
    for index in range(config.layers):
        widths = (entities, relations, dim, relation_dim or dim)
        space = Space(config, f"layer{index}", num_edge_relations, *widths)
        layer = ENCODERS[config.encoder].layer(space)
        check_rows_apart(layer.entity_message, space)
        layers.append(layer)
        entities = Rows(dim)
        relations = Rows(layer.relation_self.shape[-1]) if layer.relation_self else relations

    if relations.one_hot:
        relations = Rows(relations.width, num_relations)
    spaces = [
        Space(config, side, num_relations, entities, relations, decoder_dim or dim, 0)
        for side in ("false", "true")
    ]
    phi, rho, psi = (NAMED[str(name)] for name in (config.phi, config.rho, config.psi))
    return Architecture(
        num_entities=sizes.num_entities,
        num_relations=num_relations,
        num_edge_relations=num_edge_relations,
        entity_table=entity_table,
        relation_table=relation_table,
        layers=tuple(layers),
        activations=Activations(phi, rho, psi, config.entity_floor),
        decoder=_decoder(config.decoder, spaces),
        aggregate=function_of(config.aggregator) if layers else None,
    )


_SCALES = (1e-3, 1.0, 1e4)  # a clip or a saturation shows only at some sizes


def _draw_factors(family: Family, space: Space, rng: np.random.Generator) -> Any:
    """Random factors of one relation."""
    params = {leaf.name: jax.ShapeDtypeStruct(leaf.shape, float) for leaf in family.leaves}
    relations = jax.ShapeDtypeStruct((space.count, space.relations.width), float)
    shapes = jax.eval_shape(family.factors, params, None if space.relations.one_hot else relations)
    return jax.tree.map(lambda x: jnp.asarray(rng.normal(size=x.shape[1:]), x.dtype), shapes)


def _close(left: Any, right: Any, tolerance: float) -> bool:
    return bool(np.max(np.abs(left - right)) <= tolerance * np.max(np.abs(right)))


def check_rows_apart(family: Family, space: Space) -> None:
    """Refuses a `multiply` that mixes its rows, which are whatever a tile happens to hold."""
    if is_built_in(type(family)) or space.entities.one_hot:
        return
    rng = np.random.default_rng(0)
    with jax.ensure_compile_time_eval(), in_float64():
        factors = _draw_factors(family, space, rng)
        rows = jnp.asarray(rng.normal(size=(3, space.width)))
        together = np.asarray(family.multiply(factors, rows))[1:2]
        alone = np.asarray(family.multiply(factors, rows[1:2]))
    if np.isfinite(alone).all() and not _close(together, alone, 1e-2):
        raise InputError(
            f"{type(family).__name__}.multiply gives a row another result beside other rows. Treat "
            "each row alone: take no mean, norm or sum along the first axis."
        )


def allows_shortcuts(family: Family, space: Space) -> bool:
    """Whether `multiply` is linear in the rows, and in the factors if `linear` says so."""
    if is_built_in(type(family)):
        return True
    replaces_multiply = any(
        vars(kind).keys() & {"project", "apply"}
        for kind in type(family).__mro__
        if not is_built_in(kind)
    )
    if replaces_multiply:
        return False
    rng = np.random.default_rng(0)

    def is_linear(function: Any, x: Any, y: Any, scale: float) -> bool:
        mixed = jax.tree.map(lambda a, b: scale * (a - 0.7 * b), x, y)
        return _close(function(mixed), scale * (function(x) - 0.7 * function(y)), 1e-9)

    with jax.ensure_compile_time_eval(), in_float64():
        factors, other_factors = (_draw_factors(family, space, rng) for _ in range(2))
        rows, other_rows = jnp.asarray(rng.normal(size=(2, 3, space.width)))
        trials = [(lambda x: family.multiply(factors, x), rows, other_rows)]
        if family.linear:
            trials.append((lambda x: family.multiply(x, rows), factors, other_factors))
        return all(is_linear(*trial, scale) for trial in trials for scale in _SCALES)
