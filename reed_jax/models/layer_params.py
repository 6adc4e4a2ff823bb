"""The parameters of the public layers, named by the paper's symbols: their shapes and draws."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models import methods
from reed_jax.models.checks import check_shape
from reed_jax.models.decoders import Semantic, Translational
from reed_jax.models.leaves import Leaf, Params, init_leaf
from reed_jax.models.ramp import Layer
from reed_jax.models.shortcuts import LinearSemantic, LinearTranslational
from reed_jax.models.spaces import Rows, Space
from reed_jax.models.weights import find_params
from reed_jax.options.config import Config


class RampParams(NamedTuple):
    """The matrices of a RAMP layer, for entity width a, relation width k and output width d."""

    W_0: Array  # [a, d] on a node's own row
    W_r: Array  # [relations, a, d] on a sender's row
    U_r: Array  # [relations, k, d] on the relation's row
    U_0: Array  # [k, k'] from R to R'


class TDParams(NamedTuple):
    """The matrices of the translational-distance decoder. The first axis is false, then true."""

    Wbar_r: Array  # [2, relations, a, d] on the head
    Ubar_r: Array  # [2, relations, k, d] on the relation
    V_r: Array  # [2, relations, a, d] on the tail


class SMParams(NamedTuple):
    """The matrices of the semantic-matching decoder. The first axis is false, then true."""

    Ubar_r: Array  # [2, relations, a, a]


Kind = TypeVar("Kind", RampParams, TDParams, SMParams)
_SIDES = ("false", "true")


def params_of(kind: type[Kind], tree: Any) -> Kind:
    """Reads `kind` out of a dict, a Flax module's parameters or any pytree with its names."""
    return kind(**find_params(tree, dict.fromkeys(kind._fields)))


def _space(prefix: str, count: int, a: int, k: int, d: int, new_k: int = 0) -> Space:
    return Space(Config(), prefix, count, Rows(a), Rows(k), d, new_k)


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or size < 1:
            raise InputError(f"`{name}` must be a whole number of at least 1, but is {size!r}.")


def _symbol(leaf: Leaf) -> str:
    return leaf.name.rpartition("/")[2]


def ramp_leaves(
    num_relations: int, entity_dim: int, relation_dim: int, dim: int, relation_out_dim: int | None
) -> Mapping[str, Leaf]:
    """The shape and initial deviation of each field of `RampParams`."""
    sizes = {"entity_dim": entity_dim, "relation_dim": relation_dim, "dim": dim}
    sizes["relation_out_dim"] = dim if relation_out_dim is None else relation_out_dim
    _check_sizes(num_relations=num_relations, **sizes)
    layer = methods.ramp(_space("layer", num_relations, *sizes.values()))
    single = (layer.entity_self, layer.relation_self)
    return {
        _symbol(leaf): Leaf(leaf.name, leaf.shape[1:], leaf.deviation) if leaf in single else leaf
        for leaf in layer.leaves
    }


def _for_both_scores(leaves: list[Leaf]) -> Mapping[str, Leaf]:
    return {_symbol(leaf): Leaf(leaf.name, (2, *leaf.shape), leaf.deviation) for leaf in leaves}


def td_leaves(
    num_relations: int, entity_dim: int, relation_dim: int, dim: int
) -> Mapping[str, Leaf]:
    """The shape and initial deviation of each field of `TDParams`."""
    sizes = {"entity_dim": entity_dim, "relation_dim": relation_dim, "dim": dim}
    _check_sizes(num_relations=num_relations, **sizes)
    families = methods.td(_space("side", num_relations, *sizes.values()))
    return _for_both_scores([family.leaves[0] for family in families if family])


def sm_leaves(num_relations: int, entity_dim: int) -> Mapping[str, Leaf]:
    """The shape and initial deviation of each field of `SMParams`."""
    _check_sizes(num_relations=num_relations, entity_dim=entity_dim)
    family = methods.sm(_space("side", num_relations, entity_dim, 0, entity_dim))
    return _for_both_scores(list(family.leaves))


def _draw(key: Array, leaves: Mapping[str, Leaf]) -> Params:
    keys = jax.random.split(key, len(leaves))
    return {name: init_leaf(keys[i], leaf) for i, (name, leaf) in enumerate(leaves.items())}


def init_ramp(
    key: Array,
    num_relations: int,
    entity_dim: int,
    relation_dim: int,
    dim: int,
    *,
    relation_out_dim: int | None = None,
) -> RampParams:
    """Draws a layer that maps H [nodes, entity_dim] and R [num_relations, relation_dim] to `dim`.

    `num_relations` counts every id on an edge, inverses and the self-loop too. R' has width `dim`
    unless `relation_out_dim` is given. An a x b matrix is normal, with deviation 2 / sqrt(a + b).
    """
    leaves = ramp_leaves(num_relations, entity_dim, relation_dim, dim, relation_out_dim)
    return RampParams(**_draw(key, leaves))


def init_td(
    key: Array, num_relations: int, entity_dim: int, relation_dim: int, dim: int
) -> TDParams:
    """Draws a TD decoder for `num_relations` scored relations, with distances in width `dim`."""
    return TDParams(**_draw(key, td_leaves(num_relations, entity_dim, relation_dim, dim)))


def init_sm(key: Array, num_relations: int, entity_dim: int) -> SMParams:
    """Draws an SM decoder for `num_relations` scored relations."""
    return SMParams(**_draw(key, sm_leaves(num_relations, entity_dim)))


_USE_VMAP = "Map over a stack of parameters with vmap."


def describe_layer(params: Any, prefix: str, nodes: Any, relations: Any) -> tuple[Layer, Params]:
    """Checks a layer against the shapes of its inputs, and returns it as families and leaves."""
    W_0, W_r, U_r, U_0 = params_of(RampParams, params)
    check_shape("W_r", W_r, ("relations", "entity_dim", "dim"), _USE_VMAP)
    count, a, d = W_r.shape
    check_shape("W_0", W_0, (a, d))
    check_shape("U_r", U_r, (count, "relation_dim", d))
    k = U_r.shape[1]
    check_shape("U_0", U_0, (k, "relation_out_dim"))
    check_shape("`graph.nodes`", nodes, ("nodes", a), "Give rows of the layer's `entity_dim`.")
    remedy = "Give a row of the layer's `relation_dim` for each of its `num_relations`."
    check_shape("`relations`", relations, (count, k), remedy)
    arrays = {"W_0": W_0[None], "W_r": W_r, "U_r": U_r, "U_0": U_0[None]}
    layer = methods.ramp(_space(prefix, count, a, k, d, U_0.shape[1]))
    return layer, {f"{prefix}/{name}": array for name, array in arrays.items()}


def _by_side(params: TDParams | SMParams) -> Params:
    fields = params._asdict().items()
    return {f"{side}/{name}": x[j] for name, x in fields for j, side in enumerate(_SIDES)}


def describe_td(params: Any, entities: Any, relations: Any) -> tuple[Translational, Params]:
    """As `describe_layer`, for a TD decoder."""
    params = params_of(TDParams, params)
    check_shape("Wbar_r", params.Wbar_r, (2, "relations", "entity_dim", "dim"), _USE_VMAP)
    _, count, a, d = params.Wbar_r.shape
    check_shape("V_r", params.V_r, (2, count, a, d))
    check_shape("Ubar_r", params.Ubar_r, (2, count, "relation_dim", d))
    k = params.Ubar_r.shape[2]
    check_shape("`entities`", entities, ("entities", a), "Give rows of the decoder's `entity_dim`.")
    check_shape("`relations`", relations, ("relations", k), "Give rows of its `relation_dim`.")
    if relations.shape[0] < count:
        raise InputError(
            f"The decoder scores {count} relations, but `relations` has {relations.shape[0]} rows. "
            "Give a row for each."
        )
    false, true = (methods.td(_space(side, count, a, k, d)) for side in _SIDES)
    return LinearTranslational(count, (false, true)), _by_side(params)


def describe_sm(params: Any, entities: Any) -> tuple[Semantic, Params]:
    """As `describe_layer`, for an SM decoder."""
    params = params_of(SMParams, params)
    check_shape("`entities`", entities, ("entities", "entity_dim"))
    a = entities.shape[1]
    check_shape("Ubar_r", params.Ubar_r, (2, "relations", a, a), "Give the entities' width.")
    count = params.Ubar_r.shape[1]
    false, true = (methods.sm(_space(side, count, a, 0, a)) for side in _SIDES)
    return LinearSemantic(count, (false, true)), _by_side(params)
