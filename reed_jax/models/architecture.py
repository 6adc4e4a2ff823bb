"""Turns a `Config` and a graph's sizes into the static description of a model."""

import dataclasses
import math
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.models.decoders import Decoder, Distance, Semantic, Translational
from reed_jax.models.leaves import Leaf
from reed_jax.models.methods import DECODERS, ENCODERS
from reed_jax.models.ramp import ACTIVATION_FUNCTIONS, Activations, Layer
from reed_jax.models.spaces import Rows, Space
from reed_jax.options.config import Config


class Sizes(NamedTuple):
    num_entities: int
    num_relations: int  # without inverses and the self-loop
    num_sources: int  # distinct (sender, relation) pairs in the message graph
    entity_features: int | None = None  # their width, if the data has any
    relation_features: int | None = None


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Everything that is fixed at trace time. Runs with equal architectures share compilations."""

    num_entities: int
    num_relations: int
    entity_table: Leaf | None  # a learned H^(0)
    relation_table: Leaf | None  # a learned R^(0)
    layers: tuple[Layer, ...]
    activations: Activations
    decoder: Decoder

    @property
    def num_edge_relations(self) -> int:
        return 2 * self.num_relations + 1

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        """Every leaf once, however many families read it, in name order."""
        tables = filter(None, (self.entity_table, self.relation_table))
        layers = (leaf for layer in self.layers for leaf in layer.leaves)
        return tuple(sorted({*tables, *layers, *self.decoder.leaves}, key=lambda leaf: leaf.name))

    @property
    def num_parameters(self) -> int:
        """How many numbers are trained; unread rows of compact leaves are not."""
        return sum(math.prod(leaf.shape) for leaf in self.leaves)


def resolve(config: Config, *, has_features: bool) -> Config:
    """Replaces each option that means "choose for me" by the choice."""
    method, inputs = ENCODERS[config.encoder], config.inputs
    if inputs == "auto":
        looks_up = config.layers and config.encoder == "ramp" and not config.neighbours
        one_hot = looks_up and config.sharing != "block"
        inputs = "features" if has_features else "one-hot" if one_hot else "embedding"
    if inputs == "features" and not has_features:
        raise InputError("The data has no entity features. Use --inputs one-hot or embedding.")
    if inputs == "one-hot" and config.neighbours:
        raise InputError("--neighbours needs dense inputs. Use --inputs embedding.")
    if inputs == "one-hot" and not config.layers and config.decoder not in ("td", "sm"):
        raise InputError(
            f"--decoder {config.decoder} without layers needs an entity table. Use --inputs "
            "embedding, or --layers 1 or more."
        )
    aggregator, phi = config.aggregator or method.aggregator, config.phi or method.phi
    return config.replace(inputs=inputs, aggregator=aggregator, phi=phi)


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
        entities, entity_table = Rows(dim), Leaf("entities", (sizes.num_entities, dim), dim**-0.5)
        if config.layers and ENCODERS[config.encoder].reads_relations:
            relations, relation_table = Rows(dim), Leaf("relations", (count, dim), dim**-0.5)
    return entities, relations, entity_table, relation_table


def build_architecture(
    config: Config, sizes: Sizes, *, relation_dim: int | None = None, decoder_dim: int | None = None
) -> Architecture:
    """Builds the model that a resolved `config` names.

    R' and TD's difference vector have width `config.dim` unless given their own.
    """
    entities, relations, entity_table, relation_table = _inputs(config, sizes)
    dim, layers = config.dim, []
    for index in range(config.layers):
        count = 2 * sizes.num_relations + 1
        at = Space(config, f"layer{index}", count, entities, relations, dim, relation_dim or dim)
        layers.append(layer := ENCODERS[config.encoder].layer(at))
        entities = Rows(dim)
        relations = Rows(layer.relation_self.shape[-1]) if layer.relation_self else relations

    count, method = sizes.num_relations, DECODERS[config.decoder]
    if relations.one_hot:
        relations = Rows(relations.width, count)
    false, true = (
        method.side(Space(config, prefix, count, entities, relations, decoder_dim or dim, 0))
        for prefix in ("false", "true")
    )
    decoder: Decoder
    if isinstance(false, Distance) and isinstance(true, Distance):
        decoder = Translational(count, (false, true), method.floor)
    else:
        decoder = Semantic(count, (false, true))  # type: ignore[arg-type]

    phi, rho, psi = (ACTIVATION_FUNCTIONS[str(n)] for n in (config.phi, config.rho, config.psi))
    activations = Activations(phi, rho, psi, config.entity_floor)
    return Architecture(
        sizes.num_entities, count, entity_table, relation_table, tuple(layers), activations, decoder
    )
