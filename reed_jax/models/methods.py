"""The named methods, each a choice of families, and the registry that users add to."""

import dataclasses
import math
from collections.abc import Callable

from reed_jax.errors import InputError
from reed_jax.models import matrices, structured
from reed_jax.models.decoders import Distance
from reed_jax.models.family import Family
from reed_jax.models.ramp import Layer
from reed_jax.models.spaces import Space, protocol_deviation
from reed_jax.options.config import DECODER_NAMES, ENCODER_NAMES


@dataclasses.dataclass(frozen=True)
class EncoderMethod:
    layer: Callable[[Space], Layer]
    aggregator: str = "mean"
    phi: str = "leaky-relu"
    self_loops: bool = True
    reads_relations: bool = True


@dataclasses.dataclass(frozen=True)
class DecoderMethod:
    # Called once for each of the two scores: a `Distance` makes a TD decoder, a `Family` an SM one.
    side: Callable[[Space], Distance | Family]
    floor: float | None = None


def ramp(at: Space) -> Layer:
    return Layer(
        at.matrix("W_0", at.entities, at.out),
        at.matrices("W_r", at.entities, at.out),
        at.matrices("U_r", at.relations, at.out),
        at.matrix("U_0", at.relations, at.relation_out),
    )


def r_gcn(at: Space) -> Layer:
    return Layer(at.matrix("W_0", at.entities, at.out), at.matrices("W_r", at.entities, at.out))


def wgcn(at: Space) -> Layer:
    shared = at.matrix("W_0", at.entities, at.out)
    scales = at.leaf("alpha", at.count // 2, 1, deviation=0.02, mean=0.1)
    return Layer(shared, matrices.Scaled((shared, scales)))


def _compgcn(family: type[matrices.Directed], *, subtracts: bool = False) -> EncoderMethod:
    def layer(at: Space) -> Layer:
        if at.entities.one_hot or at.relations.one_hot or at.relations.width != at.width:
            raise InputError(
                "CompGCN composes entities with relations, so both need dense inputs of one "
                "width. Use --inputs embedding."
            )
        leaves = (at.leaf("W_dir", 3, at.width, at.out, deviation=at.width**-0.5),)
        minus = matrices.Directed(leaves, at.count, sign=-1.0) if subtracts else None
        return Layer(None, family(leaves, at.count), minus, at.matrix("U_0", at.relations, at.out))

    return EncoderMethod(layer, aggregator="symmetric", phi="tanh")


def td(at: Space) -> Distance:
    deviation = protocol_deviation((2 * at.count + 1) * at.width, at.out)
    return Distance(
        at.matrices("Wbar_r", at.entities, at.out, deviation),
        at.matrices("Ubar_r", at.relations, at.out, deviation),
        at.matrices("V_r", at.entities, at.out, deviation),
    )


def sm(at: Space) -> Family:
    count = 2 * at.count + 1
    deviation = protocol_deviation(count * at.width, at.width // count)
    return at.matrices("Ubar_r", at.entities, at.width, deviation)


def _translation(at: Space) -> Family:
    """A table of vectors, or a linear map of R where the encoder provides relations."""
    if at.relations.one_hot:
        return matrices.Lookup(at.vectors("translation", at.width**-0.5))
    return matrices.Shared((at.matrix("translation", at.relations, at.width),))


def transe(at: Space) -> Distance:
    return Distance(structured.Identity(()), _translation(at), structured.Identity(()))


def transh(at: Space) -> Distance:
    plane = structured.Hyperplane(at.vectors("normal", at.width**-0.5))
    return Distance(plane, _translation(at), plane)


def transr(at: Space) -> Distance:
    projection = rescal(at)
    return Distance(projection, _translation(at), projection)


def rotate(at: Space) -> Distance:
    at.require_multiple("RotatE", 2)
    angles = at.vectors("angles", math.pi / 2, width=at.width // 2)
    return Distance(structured.Rotation(angles), None, structured.Identity(()))


def pairre(at: Space) -> Distance:
    head, tail = (structured.Diagonal(at.vectors(end, 1.0)) for end in ("head", "tail"))
    return Distance(head, None, tail)


def rescal(at: Space) -> Family:
    return matrices.Dense((at.leaf("M_r", at.count, at.width, at.width, deviation=at.width**-0.5),))


def _bilinear(name: str, family: type[Family], multiple: int = 1) -> DecoderMethod:
    def side(at: Space) -> Family:
        at.require_multiple(name, multiple)
        spreads = family is structured.Circulant  # each entry of r meets every coordinate
        return family(at.vectors("r", at.width**-0.5 if spreads else 0.5))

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
    "pairre": DecoderMethod(pairre, floor=structured.UNIT_FLOOR),
    "sm": DecoderMethod(sm),
    "rescal": DecoderMethod(rescal),
    "distmult": _bilinear("DistMult", structured.Diagonal),
    "hole": _bilinear("HolE", structured.Circulant),
    "complex": _bilinear("ComplEx", structured.Complex, 2),
    "analogy": _bilinear("ANALOGY", structured.Analogy, 4),
    "simple": _bilinear("SimplE", structured.Crossed, 2),
    "quate": _bilinear("QuatE", structured.Quaternion, 4),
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


def register_decoder(name: str, side: Callable[[Space], Distance | Family]) -> None:
    """Makes `decoder=name` build each of its two scores with `side`."""
    _claim(name, DECODER_NAMES)
    DECODERS[name] = DecoderMethod(side)
