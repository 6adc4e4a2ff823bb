"""Describes a stack of `ramp_layer`s and a decoder as a `Network`, so that the bounds apply."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.checks import at_least_float32, check_shape, holds, nan_unless
from reed_jax.errors import InputError
from reed_jax.graphs import Aggregator, Edges, checked_edges, edge_weights, function_of
from reed_jax.layers import Function, RampParams, SMParams, TDParams, check_ramp, check_sm, check_td
from reed_jax.models import forward, methods
from reed_jax.models.architecture import Architecture, input_table
from reed_jax.models.decoders import Decoder
from reed_jax.models.family import Family
from reed_jax.models.leaves import Weights
from reed_jax.models.matrices import Diagonal, Shared
from reed_jax.models.network import Network
from reed_jax.models.ramp import Activations, Layer, Representations, provable_activation
from reed_jax.models.shortcuts import LinearSemantic, LinearTranslational
from reed_jax.models.spaces import Rows, Space
from reed_jax.options.config import Config
from reed_jax.pytrees import Params, named_arrays, params_of

_SIDES = ("false", "true")
_TOLERANCE = 1e-3  # of a triple's scores and the usual ones, by which two routes may differ


def _weighted(
    graph: jraph.GraphsTuple, num_relations: int, aggregator: Any, num_layers: int
) -> jraph.GraphsTuple:
    """The graph with a column of edge weights for all layers, or one for each."""
    senders, relations, receivers, valid = checked_edges(graph, len(graph.nodes), num_relations)
    each = aggregator if isinstance(aggregator, list | tuple) else [aggregator]
    if len(each) not in (1, max(1, num_layers)):
        raise InputError(f"Give one aggregator, or one for each of the {num_layers} layers.")
    if any(map(function_of, each)):
        raise InputError(
            "No margin bound is proved for an aggregator that is a function. The proof needs each "
            "node to take a weighted sum of its messages, with weights that no parameter changes; "
            "max and attention do not. Give a name or fixed edge weights, or make a `TripleModel`, "
            "which gets the measured bound and certificates."
        )
    columns = [jnp.asarray(edge_weights(one, graph, len(graph.nodes)), float) for one in each]
    edges = Edges(nan_unless(valid, jnp.stack(columns, axis=1)), relations)
    parts = {"senders": senders, "receivers": receivers, "edges": edges}
    return jax.tree.map(jnp.asarray, graph._replace(nodes=None, globals=None, **parts))


def _space(prefix: str, count: int, a: int, k: int, d: int, new_k: int = 0) -> Space:
    return Space(Config(), prefix, count, Rows(a), Rows(k), d, new_k)


def _layer(params: Any, prefix: str, H: Any, R: Any) -> tuple[Layer, Params]:
    """A layer as families and their leaves."""
    W_0, W_r, U_r, U_0 = params = params_of(RampParams, params)
    check_ramp(params, H, R)
    space = _space(prefix, len(R), len(W_0), len(U_0), W_0.shape[1], U_0.shape[1])
    full = methods.ramp(space)

    def family(name: str, matrices: Array, rows: Rows) -> Family:
        if matrices.ndim == 2:
            return Diagonal(space.vectors(name, 1.0))
        if len(matrices) < len(R):
            return Shared((space.matrix(name, rows, space.out),))
        return space.matrices(name, rows, space.out)

    messages = family("W_r", W_r, space.entities), family("U_r", U_r, space.relations)
    arrays = {"W_0": W_0[None], "W_r": W_r, "U_r": U_r, "U_0": U_0[None]}
    layer = Layer(full.entity_self, *messages, full.relation_self)
    return layer, {f"{prefix}/{name}": array for name, array in arrays.items()}


def _decoder(params: Any, H: Any, R: Any) -> tuple[Decoder, Params]:
    decoder: Decoder
    if any(name == "V_r" for name, _, _ in named_arrays(params)):
        params = params_of(TDParams, params)
        sizes = (check_td(params, H, R), H.shape[1], R.shape[1], params.V_r.shape[3])
        false, true = (methods.td(_space(side, *sizes)) for side in _SIDES)
        decoder = LinearTranslational(sizes[0], (false, true))
    else:
        params = params_of(SMParams, params)
        sizes = (check_sm(params, H), H.shape[1], 0, H.shape[1])
        of_false, of_true = (methods.sm(_space(side, *sizes)) for side in _SIDES)
        decoder = LinearSemantic(sizes[0], (of_false, of_true))
    fields = params._asdict().items()
    return decoder, {f"{side}/{name}": x[j] for name, x in fields for j, side in enumerate(_SIDES)}


def _is_same_function(
    network: Network, weights: Weights, scores: Callable[[Array], Array]
) -> Array | bool:
    """Compares the two on triples that hold every entity at both ends, and every relation."""
    entities, relations = network.num_entities, network.architecture.num_relations
    rng, rows = np.random.default_rng(0), max(entities, relations, 64)
    triples = jnp.stack(
        [rng.permutation(rows) % n for n in (entities, relations, entities)], axis=1
    )
    with jax.default_matmul_precision("highest"):
        theirs, ours = scores(triples), forward.scores(network, weights, triples)
    check_shape("The result of `scores`", theirs, ours.shape, "Return the decoder's two scores.")
    tolerance = max(_TOLERANCE, 4 * float(jnp.finfo(theirs.dtype).eps))
    sizes = jnp.abs(ours).max(axis=1, keepdims=True)
    return holds(
        jnp.all(jnp.abs(theirs - ours) <= tolerance * (sizes + jnp.median(sizes))),
        "`scores` is not these layers in turn and then this decoder, so the bound would be for "
        "another model. Give the aggregator and activations that it has. If it has more, such as a "
        "residual or LayerNorm, no margin bound is proved: make a `TripleModel`, which gets the "
        "measured bound and certificates.",
    )


def stack_network(
    layers: Sequence[Any],
    decoder: Any,
    graph: jraph.GraphsTuple,
    relations: Array,
    aggregator: Aggregator | Sequence[Aggregator],
    *,
    learned: Collection[str],
    phi: str | Function = "leaky-relu",
    rho: str | Function = "identity",
    psi: str | Function = "identity",
    scores: Callable[[Array], Array] | None = None,
) -> tuple[Network, Weights]:
    """Returns the network and weights that `measure_factors` and the margin bounds take.

    They are the model that applies `ramp_layer` with each of `layers` in turn, on `graph` and
    `relations`, and then `td_scores` or `sm_scores` with `decoder`. The result is differentiable in
    every real argument.

    `scores` is your own model with these parameters, as a function from triples [n, 3] to scores
    [n, 2]. If it is another function, this raises `InputError`, or under `jit` gives NaN weights.
    A Flax module's parameters need it, since they do not say what the module does with them.

    `learned` names the inputs that are trained: "nodes", "relations", both or neither. They count
    as weights. The other inputs, and any edge weights, must be fixed before the training triples
    are drawn. Attention scores are not, even when they are passed as an array.

    Raises `InputError` for an aggregator or an activation that the proof does not cover.
    """
    if isinstance(learned, str) or not set(learned) <= {"nodes", "relations"}:
        raise InputError(
            f"`learned` must be a list of 'nodes' and 'relations', or empty, but is {learned!r}."
        )
    if not isinstance(layers, list | tuple) or hasattr(layers, "_fields"):
        raise InputError("`layers` must be a list, with the parameters of one layer in each entry.")
    is_plain = (isinstance(x, RampParams | TDParams | SMParams) for x in (*layers, decoder))
    if scores is None and not all(is_plain):
        raise InputError(
            "These parameters belong to a model that may do more than apply them in turn. Pass it "
            "too, to be compared: scores=lambda triples: model.apply(variables, graph, triples)."
        )
    check_shape("`graph.nodes`", getattr(graph, "nodes", None), ("nodes", "entity_dim"))
    check_shape("`relations`", relations, ("relations", "relation_dim"))

    params: Params = {}
    tables, features = [], []
    inputs = [("nodes", "entities", graph.nodes), ("relations", "relations", relations)]
    for given, name, rows in inputs:
        is_learned = given in learned
        tables.append(input_table(name, *rows.shape) if is_learned else None)
        features.append(None if is_learned else jnp.asarray(rows, float))
        if is_learned:
            params[name] = rows

    described = []
    H: Any = graph.nodes  # from here on, only the shapes of H and R
    R: Any = relations
    for index, layer_params in enumerate(layers):
        layer, leaves = _layer(layer_params, f"layer{index}", H, R)
        described.append(layer)
        params |= leaves
        H = jax.ShapeDtypeStruct((len(H), leaves[f"layer{index}/W_0"].shape[2]), H.dtype)
        R = jax.ShapeDtypeStruct((len(R), leaves[f"layer{index}/U_0"].shape[2]), R.dtype)
    scoring, leaves = _decoder(decoder, H, R)
    params |= leaves

    architecture = Architecture(
        num_entities=len(graph.nodes),
        num_relations=scoring.num_relations,
        num_edge_relations=len(relations),
        entity_table=tables[0],
        relation_table=tables[1],
        layers=tuple(described),
        activations=Activations(
            provable_activation("phi", phi),
            provable_activation("rho", rho),
            provable_activation("psi", psi),
        ),
        decoder=scoring,
    )
    graph = _weighted(graph, len(relations), aggregator, len(layers))
    network = Network(architecture, graph, Representations(*features), {})
    weights = Weights(dict(zip(params, at_least_float32(*params.values())[0], strict=True)), {})
    if scores is None:
        return network, weights
    is_same = _is_same_function(network, weights, scores)
    return network, jax.tree.map(lambda array: nan_unless(is_same, array), weights)
