"""The named methods, each a choice of families, and the registry that users add to."""

import dataclasses
import math
from collections.abc import Callable

from reed_jax.errors import InputError
from reed_jax.graphs import (
    OWN_AGGREGATORS,
    AggregateFunction,
    OwnAggregator,
    WeightFunction,
)
from reed_jax.layers import protocol_deviation
from reed_jax.models import matrices
from reed_jax.models.decoders import Distance, FreeForm
from reed_jax.models.family import Family
from reed_jax.models.ramp import Layer
from reed_jax.models.spaces import Space
from reed_jax.options.config import AGGREGATORS, DECODER_NAMES, ENCODER_NAMES


@dataclasses.dataclass(frozen=True)
class EncoderMethod:
    layer: Callable[[Space], Layer]
    aggregator: str = "mean"
    phi: str = "leaky-relu"
    self_loops: bool = True
    reads_relations: bool = True


@dataclasses.dataclass(frozen=True)
class DecoderMethod:
    side: Callable[[Space], Distance | Family | FreeForm]
    floor: float | None = None


def ramp(space: Space) -> Layer:
    return Layer(
        space.matrix("W_0", space.entities, space.out),
        space.matrices("W_r", space.entities, space.out),
        space.matrices("U_r", space.relations, space.out),
        space.matrix("U_0", space.relations, space.relation_out),
    )


def r_gcn(space: Space) -> Layer:
    return Layer(
        space.matrix("W_0", space.entities, space.out),
        space.matrices("W_r", space.entities, space.out),
    )


def wgcn(space: Space) -> Layer:
    shared = space.matrix("W_0", space.entities, space.out)
    scales = space.leaf("alpha", space.count // 2, 1, deviation=0.02, mean=0.1)
    return Layer(shared, matrices.Scaled((shared, scales)))


def _compgcn(family: type[matrices.Directed], *, subtracts: bool = False) -> EncoderMethod:
    def layer(space: Space) -> Layer:
        if (
            space.entities.one_hot
            or space.relations.one_hot
            or space.relations.width != space.width
        ):
            raise InputError(
                "CompGCN composes entities with relations, so both need dense inputs of one "
                "width. Use --inputs embedding."
            )
        leaves = (space.leaf("W_dir", 3, space.width, space.out, deviation=space.width**-0.5),)
        minus = matrices.Directed(leaves, space.count, sign=-1.0) if subtracts else None
        return Layer(
            None,
            family(leaves, space.count),
            minus,
            space.matrix("U_0", space.relations, space.out),
        )

    return EncoderMethod(layer, aggregator="symmetric", phi="tanh")


def td(space: Space) -> Distance:
    deviation = protocol_deviation((2 * space.count + 1) * space.width, space.out)
    return Distance(
        space.matrices("Wbar_r", space.entities, space.out, deviation),
        space.matrices("Ubar_r", space.relations, space.out, deviation),
        space.matrices("V_r", space.entities, space.out, deviation),
    )


def sm(space: Space) -> Family:
    count = 2 * space.count + 1
    deviation = protocol_deviation(count * space.width, space.width // count)
    return space.matrices("Ubar_r", space.entities, space.width, deviation)


def _translation(space: Space) -> Family:
    """A table of vectors, or a linear map of R where the encoder provides relations."""
    if space.relations.one_hot:
        return matrices.Lookup(space.vectors("translation", space.width**-0.5))
    return matrices.Shared((space.matrix("translation", space.relations, space.width),))


def transe(space: Space) -> Distance:
    return Distance(matrices.Identity(()), _translation(space), matrices.Identity(()))


def transh(space: Space) -> Distance:
    plane = matrices.Hyperplane(space.vectors("normal", space.width**-0.5))
    return Distance(plane, _translation(space), plane)


def transr(space: Space) -> Distance:
    projection = rescal(space)
    return Distance(projection, _translation(space), projection)


def rotate(space: Space) -> Distance:
    space.require_multiple("RotatE", 2)
    angles = space.vectors("angles", math.pi / 2, width=space.width // 2)
    return Distance(matrices.Rotation(angles), None, matrices.Identity(()))


def pairre(space: Space) -> Distance:
    head, tail = (matrices.Diagonal(space.vectors(end, 1.0)) for end in ("head", "tail"))
    return Distance(head, None, tail)


def rescal(space: Space) -> Family:
    return matrices.Dense(
        (space.leaf("M_r", space.count, space.width, space.width, deviation=space.width**-0.5),)
    )


def _bilinear(name: str, family: type[Family], multiple: int = 1) -> DecoderMethod:
    def side(space: Space) -> Family:
        space.require_multiple(name, multiple)
        if space.config.relation_start == "identity":  # the true score less the false one is x . y
            return family(space.vectors("r", 0.07, mean=0.5 if space.prefix == "true" else -0.5))
        spreads = family is matrices.Circulant  # each entry of r meets every coordinate
        return family(space.vectors("r", space.width**-0.5 if spreads else 0.5))

    return DecoderMethod(side)


ENCODERS = {
    "ramp": EncoderMethod(ramp),
    "r-gcn": EncoderMethod(r_gcn, "relation-mean", "relu", self_loops=False, reads_relations=False),
    "wgcn": EncoderMethod(wgcn, "sum", "tanh", self_loops=False, reads_relations=False),
    "compgcn-sub": _compgcn(matrices.Directed, subtracts=True),
    "compgcn-mult": _compgcn(matrices.DirectedProduct),
    "compgcn-corr": _compgcn(matrices.DirectedCorrelation),
}
DECODERS = {
    "td": DecoderMethod(td),
    "transe": DecoderMethod(transe),
    "transh": DecoderMethod(transh),
    "transr": DecoderMethod(transr),
    "rotate": DecoderMethod(rotate),
    "pairre": DecoderMethod(pairre, floor=matrices.UNIT_FLOOR),
    "sm": DecoderMethod(sm),
    "rescal": DecoderMethod(rescal),
    "distmult": _bilinear("DistMult", matrices.Diagonal),
    "hole": _bilinear("HolE", matrices.Circulant),
    "complex": _bilinear("ComplEx", matrices.Complex, 2),
    "analogy": _bilinear("ANALOGY", matrices.Analogy, 4),
    "simple": _bilinear("SimplE", matrices.Crossed, 2),
    "quate": _bilinear("QuatE", matrices.Quaternion, 4),
}


def _claim(name: str, names: list[str]) -> None:
    if name in names:
        raise InputError(f"A method named {name!r} exists already. Choose another name.")
    names.append(name)


def register_encoder(
    name: str,
    layer: Callable[[Space], Layer],
    *,
    aggregator: str = "mean",
    phi: str = "leaky-relu",
    self_loops: bool = True,
    reads_relations: bool = True,
) -> None:
    """Makes `encoder=name` build each layer with `layer`.

    `aggregator` and `phi` are its defaults. Without `reads_relations`, no R is learned for it.
    """
    _claim(name, ENCODER_NAMES)
    ENCODERS[name] = EncoderMethod(layer, aggregator, phi, self_loops, reads_relations)


def register_decoder(name: str, side: Callable[[Space], Distance | Family | FreeForm]) -> None:
    """Makes `decoder=name` build each of its two scores with `side`.

    `side` returns a `Distance` for a TD score, a `Family` for an SM score, or a `FreeForm`.
    """
    _claim(name, DECODER_NAMES)
    DECODERS[name] = DecoderMethod(side)


def register_aggregator(
    name: str, *, weights: WeightFunction | None = None, function: AggregateFunction | None = None
) -> None:
    """Makes `aggregator=name` combine a node's messages in one of two ways.

    `weights(graph, num_nodes)` gives each edge a fixed weight, and a node sums its weighted
    messages. The graph has `senders`, `receivers`, and relation ids as its `edges`, with inverse
    edges and self-loops. The margin bounds cover such an aggregator.

    `function(messages, receivers, num_nodes)` returns a row for each node, as `jraph.segment_max`
    does. The margin bounds, order terms, neighbour sampling and sharding refuse it.
    """
    if (weights is None) == (function is None):
        raise InputError(f"Give the aggregator {name!r} either `weights` or `function`.")
    _claim(name, AGGREGATORS)
    OWN_AGGREGATORS[name] = OwnAggregator(weights, function)
