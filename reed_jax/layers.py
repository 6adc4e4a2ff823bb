"""The RAMP layer and the TD and SM decoders of Lee, Hwang and Whang (ICML 2024), written out.

They are pure functions of plain arrays. Vectors are rows, and there are no biases. Half-precision
inputs are computed in float32, and rounded once at the end: in bfloat16 a sum stops growing at 256
times its terms. The trained models in `models/` run faster forms, which the tests tie to these.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax import ops
from reed_jax.checks import at_least_float32, check_shape, checked_triples, nan_unless
from reed_jax.errors import InputError
from reed_jax.graphs import Aggregator, Layout, checked_edges, edge_weights, fits_graph, function_of
from reed_jax.ops.layouts import pack
from reed_jax.options.declare import suggestion
from reed_jax.pytrees import params_of

Function = Callable[[Array], Array]
ACTIVATIONS: dict[str, Function] = {
    "identity": jax.nn.identity,
    "relu": jax.nn.relu,
    "leaky-relu": jax.nn.leaky_relu,
    "tanh": jnp.tanh,
    "elu": jax.nn.elu,
}


class RampParams(NamedTuple):
    """The matrices of a RAMP layer, for entity width a, relation width k and output width d.

    W_r and U_r may each be full, as below; shared by all relations, with a first axis of 1; or
    diagonal, as [relations, d], if the rows that they multiply have width d.
    """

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


def ramp_layer(
    params: RampParams,
    graph: jraph.GraphsTuple,
    relations: Array,
    aggregator: Aggregator = "mean",
    *,
    phi: str | Function = "leaky-relu",
    rho: str | Function = "identity",
    psi: str | Function = "identity",
    layout: Layout | None = None,
) -> tuple[jraph.GraphsTuple, Array]:
    """Applies one relation-aware message-passing layer. Returns the graph with H', and R'.

        H' = phi(H W_0 + rho(sum_r S_r psi(M_r) [W_r; U_r])),    R' = R U_0

    Row u of M_r joins H[u] to R[r], and S_r[v, u] is the weight of the edge u -> v with relation r.
    `graph.nodes` is H, `graph.edges` holds the relation ids, and `relations` is R. No edge is
    added.

    `aggregator` is "sum", "mean", "relation-mean" or "symmetric"; or a weight for each edge, to sum
    with; or a function of (messages, receivers, number of nodes), as `jraph.segment_max` is. An
    activation is a function or a name. `layout` is `lay_out(graph)`, for a graph that is fixed.

    An id out of range raises `InputError`. If it is traced, H' is NaN.
    """
    if not isinstance(params, RampParams):
        params = params_of(RampParams, params)
    check_ramp(params, getattr(graph, "nodes", None), relations)
    u, r, v, valid = checked_edges(graph, len(graph.nodes), len(relations))
    if layout is not None:
        valid &= fits_graph(layout, graph)
    phi, rho, psi = activation(phi), activation(rho), activation(psi)
    (W_0, W_r, U_r, U_0, H, R), dtype = at_least_float32(*params, graph.nodes, relations)

    from_relations = _own_products(psi(R), U_r)
    messages = _products(psi(H), u, W_r, r, from_relations, layout)  # one row for each edge
    aggregate = function_of(aggregator)
    if aggregate is None:
        S = jnp.asarray(edge_weights(aggregator, graph, len(H)), messages.dtype)
        received = jraph.segment_sum(S[:, None] * messages, v, len(H))
    else:
        received = aggregate(messages, v, len(H))
        remedy = "Return one row for each node."
        check_shape("The aggregator's result", received, (len(H), W_0.shape[1]), remedy)
    new_H = phi(H @ W_0 + rho(received))
    new_R = R @ U_0

    return graph._replace(nodes=nan_unless(valid, new_H).astype(dtype)), new_R.astype(dtype)


def td_scores(params: TDParams, entities: Array, relations: Array, triples: Array) -> Array:
    """The translational-distance scores [n, 2] of ids [n, 3], for false (j = 0) and true.

        f(h, r, t)[j] = -|| H[h] Wbar_r[j] + R[r] Ubar_r[j] - H[t] V_r[j] ||_2

    `entities` is H and `relations` is R, whose rows beyond the scored relations are ignored. The
    gradient at distance zero is zero. Ids are checked as in `ramp_layer`.
    """
    params = params_of(TDParams, params)
    count = check_td(params, entities, relations)
    triples, valid = checked_triples(triples, len(entities), count)
    (Wbar_r, Ubar_r, V_r, H, R), dtype = at_least_float32(*params, entities, relations[:count])
    h, r, t = triples.T

    def f(j: int) -> Array:
        heads = _products(H, h, Wbar_r[j], r, _own_products(R, Ubar_r[j]))
        tails = _products(H, t, V_r[j], r)
        return -row_norms(heads - tails)

    return nan_unless(valid, jnp.stack([f(0), f(1)], axis=1)).astype(dtype)


def sm_scores(params: SMParams, entities: Array, triples: Array) -> Array:
    """The semantic-matching scores [n, 2] of ids [n, 3], for false (j = 0) and true.

        f(h, r, t)[j] = H[h] Ubar_r[j] H[t]^T

    `entities` is H. Ids are checked as in `ramp_layer`.
    """
    params = params_of(SMParams, params)
    triples, valid = checked_triples(triples, len(entities), check_sm(params, entities))
    (Ubar_r, H), dtype = at_least_float32(*params, entities)
    h, r, t = triples.T

    def f(j: int) -> Array:
        return jnp.sum(_products(H, h, Ubar_r[j], r) * H[t], axis=1)

    return nan_unless(valid, jnp.stack([f(0), f(1)], axis=1)).astype(dtype)


def _own_products(rows: Array, matrices: Array) -> Array:
    """rows[r] @ matrices[r], for each relation r."""
    if matrices.ndim == 2:
        return rows * matrices
    return (rows[:, None] @ matrices)[:, 0]


def _products(
    rows: Array,
    ids: Array,
    matrices: Array,
    r: Array,
    shifts: Array | None = None,
    layout: Layout | None = None,
) -> Array:
    """rows[ids[i]] @ matrices[r[i]] + shifts[r[i]], for each i."""
    if shifts is None:
        shifts = jnp.zeros((len(matrices), matrices.shape[-1]), rows.dtype)
    if matrices.ndim == 2:
        return rows[ids] * matrices[r] + shifts[r]
    if len(matrices) == 1 or not len(ids):
        return (rows @ matrices[0])[ids] + shifts[r]
    if layout is not None:
        products = ops.project(lambda matrix, some: some @ matrix, matrices, rows, layout)
        return products.shifted(shifts, r).rows()
    # Gathering a matrix for each i would take too much memory. So the rows are sorted into tiles
    # that share a relation, and each tile is one product.
    (tiles,), slots = pack(ids, r, len(matrices))
    tiled = ops.take(rows, tiles.entities) @ ops.take(matrices, tiles.relations)
    tiled += ops.take(shifts, tiles.relations)[:, None]
    return ops.take(tiled.reshape(-1, tiled.shape[2]), slots)


def safe_sqrt(squares: Array) -> Array:
    """The square root, with gradient 0 at 0. A NaN stays a NaN."""
    zero = squares <= 0
    return jnp.where(zero, 0.0, jnp.sqrt(jnp.where(zero, 1.0, squares)))


def row_norms(rows: Array) -> Array:
    return safe_sqrt(jnp.sum(jnp.square(rows), axis=-1))


def activation(given: str | Function) -> Function:
    """The function that `given` is or names."""
    if callable(given):
        return given
    if not isinstance(given, str) or given not in ACTIVATIONS:
        raise InputError(f"Unknown activation {given!r}. {suggestion(given, ACTIVATIONS)}")
    return ACTIVATIONS[given]


_USE_VMAP = "Map over a stack of parameters with vmap."


def check_ramp(params: RampParams, nodes: Any, relations: Any) -> None:
    check_shape("W_0", params.W_0, ("entity_dim", "dim"), _USE_VMAP)
    check_shape("U_0", params.U_0, ("relation_dim", "relation_out_dim"))
    (a, d), k = params.W_0.shape, len(params.U_0)
    check_shape("`graph.nodes`", nodes, ("nodes", a), "Give rows of the layer's `entity_dim`.")
    remedy = "Give a row of the layer's `relation_dim` for each of its `num_relations`."
    check_shape("`relations`", relations, ("relations", k), remedy)
    count = len(relations)
    for name, matrices, width in (("W_r", params.W_r, a), ("U_r", params.U_r, k)):
        is_diagonal = width == d and jnp.shape(matrices) == (count, d)
        if is_diagonal or jnp.shape(matrices) == (1, width, d):
            continue
        if jnp.shape(matrices)[1:] == (width, d):
            check_shape("`relations`", relations, (len(matrices), k), remedy)
        forms = f"A shared matrix is [1, {width}, {d}], and square diagonals are [{count}, {d}]."
        check_shape(name, matrices, (count, width, d), forms)


def check_td(params: TDParams, entities: Any, relations: Any) -> int:
    """Returns the number of relations that are scored."""
    check_shape("Wbar_r", params.Wbar_r, (2, "relations", "entity_dim", "dim"), _USE_VMAP)
    _, count, a, d = params.Wbar_r.shape
    check_shape("V_r", params.V_r, (2, count, a, d))
    check_shape("Ubar_r", params.Ubar_r, (2, count, "relation_dim", d))
    k = params.Ubar_r.shape[2]
    check_shape("`entities`", entities, ("entities", a), "Give rows of the decoder's `entity_dim`.")
    check_shape("`relations`", relations, ("relations", k), "Give rows of its `relation_dim`.")
    if len(relations) < count:
        raise InputError(
            f"The decoder scores {count} relations, but `relations` has {len(relations)} rows. "
            "Give a row for each."
        )
    return count


def check_sm(params: SMParams, entities: Any) -> int:
    """Returns the number of relations that are scored."""
    check_shape("`entities`", entities, ("entities", "entity_dim"))
    a = entities.shape[1]
    check_shape("Ubar_r", params.Ubar_r, (2, "relations", a, a), "Give the entities' width.")
    return params.Ubar_r.shape[1]


class Normal(NamedTuple):
    """The law of one field's initial weights."""

    shape: tuple[int, ...]
    deviation: float

    def draw(self, key: Array) -> Array:
        return self.deviation * jax.random.normal(key, self.shape)


def protocol_deviation(a: int, b: int) -> float:
    """The paper's initial deviation for an a x b matrix."""
    return 2 / math.sqrt(a + b)


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or size < 1:
            raise InputError(f"`{name}` must be a whole number of at least 1, but is {size!r}.")


def ramp_laws(
    count: int, a: int, k: int, d: int, new_k: int | None, matrices: str
) -> dict[str, Normal]:
    new_k = d if new_k is None else new_k
    check_sizes(num_relations=count, entity_dim=a, relation_dim=k, dim=d, relation_out_dim=new_k)
    if matrices not in ("full", "shared", "diagonal"):
        raise InputError(f"`matrices` must be full, shared or diagonal, but is {matrices!r}.")
    if matrices == "diagonal" and not a == k == d:
        raise InputError(
            f"Diagonal matrices keep the width, but H has {a}, R has {k} and `dim` is {d}. Make "
            "them equal, as with a dense layer before this one."
        )

    def of_relations(width: int) -> Normal:
        if matrices == "diagonal":
            return Normal((count, d), 1.0)
        return Normal((count if matrices == "full" else 1, width, d), protocol_deviation(width, d))

    return {
        "W_0": Normal((a, d), protocol_deviation(a, d)),
        "U_0": Normal((k, new_k), protocol_deviation(k, new_k)),
        "W_r": of_relations(a),
        "U_r": of_relations(k),
    }


def td_laws(count: int, a: int, k: int, d: int) -> dict[str, Normal]:
    check_sizes(num_relations=count, entity_dim=a, relation_dim=k, dim=d)
    deviation = protocol_deviation((2 * count + 1) * a, d)
    widths = {"Wbar_r": a, "Ubar_r": k, "V_r": a}
    return {name: Normal((2, count, width, d), deviation) for name, width in widths.items()}


def sm_laws(count: int, a: int) -> dict[str, Normal]:
    check_sizes(num_relations=count, entity_dim=a)
    deviation = protocol_deviation((2 * count + 1) * a, a // (2 * count + 1))
    return {"Ubar_r": Normal((2, count, a, a), deviation)}


def _draw(key: Array, laws: Mapping[str, Normal]) -> dict[str, Array]:
    keys = jax.random.split(key, len(laws))
    return {name: law.draw(keys[i]) for i, (name, law) in enumerate(laws.items())}


def init_ramp(
    key: Array,
    num_relations: int,
    entity_dim: int,
    relation_dim: int,
    dim: int,
    *,
    relation_out_dim: int | None = None,
    matrices: str = "full",
) -> RampParams:
    """Draws a layer that maps H [nodes, entity_dim] and R [num_relations, relation_dim] to `dim`.

    `num_relations` counts every id on an edge, inverses and the self-loop too. R' has width `dim`
    unless `relation_out_dim` is given. `matrices` makes W_r and U_r "full", "shared" or "diagonal".
    An a x b matrix is normal, with deviation 2 / sqrt(a + b), and a diagonal has deviation 1.
    """
    laws = ramp_laws(num_relations, entity_dim, relation_dim, dim, relation_out_dim, matrices)
    return RampParams(**_draw(key, laws))


def init_td(
    key: Array, num_relations: int, entity_dim: int, relation_dim: int, dim: int
) -> TDParams:
    """Draws a TD decoder for `num_relations` scored relations, with distances in width `dim`."""
    return TDParams(**_draw(key, td_laws(num_relations, entity_dim, relation_dim, dim)))


def init_sm(key: Array, num_relations: int, entity_dim: int) -> SMParams:
    """Draws an SM decoder for `num_relations` scored relations."""
    return SMParams(**_draw(key, sm_laws(num_relations, entity_dim)))
