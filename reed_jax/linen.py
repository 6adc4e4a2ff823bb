"""Flax Linen modules. They create the parameters; the pure functions do the rest."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import flax.linen as nn
import jraph
from jax import Array

from reed_jax import layers
from reed_jax.checks import check_shape
from reed_jax.graphs import Aggregator, Layout
from reed_jax.layers import (
    Function,
    RampParams,
    SMParams,
    TDParams,
    ramp_laws,
    sm_laws,
    td_laws,
)
from reed_jax.models.forward import decode, encode
from reed_jax.models.leaves import Leaf, Weights, init_leaf, init_rest, rest_variable_name, stamped
from reed_jax.models.network import Network
from reed_jax.models.query import query_leaves, query_scores
from reed_jax.models.ramp import Representations
from reed_jax.pytrees import Params, StoredAsLeaf, check_stamp, named_arrays

__all__ = [
    "DecoderModule",
    "EncoderModule",
    "QueryRamp",
    "RampLayer",
    "ReedModule",
    "SMDecoder",
    "TDDecoder",
]


def _params(module: nn.Module, laws: Mapping[str, layers.Normal]) -> Params:
    return {name: module.param(name, law.draw) for name, law in laws.items()}


def _width(name: str, rows: Any) -> int:
    check_shape(name, rows, ("rows", "width"))
    return rows.shape[1]


class RampLayer(nn.Module):
    """`ramp_layer` with its parameters, whose input sizes are read off the first call.

    An `aggregator` given in a call, such as edge weights, replaces the module's own.
    """

    dim: int
    aggregator: Aggregator = "mean"
    phi: str | Function = "leaky-relu"
    rho: str | Function = "identity"
    psi: str | Function = "identity"
    relation_out_dim: int | None = None
    matrices: str = "full"

    @nn.compact
    def __call__(
        self,
        graph: jraph.GraphsTuple,
        relations: Array,
        aggregator: Aggregator | None = None,
        *,
        layout: Layout | None = None,
    ) -> tuple[jraph.GraphsTuple, Array]:
        entity_dim = _width("`graph.nodes`", getattr(graph, "nodes", None))
        relation_dim = _width("`relations`", relations)
        sizes = (len(relations), entity_dim, relation_dim, self.dim, self.relation_out_dim)
        return layers.ramp_layer(
            RampParams(**_params(self, ramp_laws(*sizes, self.matrices))),
            graph,
            relations,
            self.aggregator if aggregator is None else aggregator,
            phi=self.phi,
            rho=self.rho,
            psi=self.psi,
            layout=layout,
        )


class QueryRamp(nn.Module):
    """`query_scores` with its parameters. They are relation-free unless given `num_relations`."""

    layers: int = 3
    dim: int = 16
    num_relations: int | None = None
    aggregator: Aggregator = "symmetric"

    @nn.compact
    def __call__(
        self,
        graph: jraph.GraphsTuple,
        head: Array,
        relation: Array,
        aggregator: Aggregator | None = None,
    ) -> Array:
        leaves = query_leaves(self.layers, self.dim, self.num_relations)
        params = {leaf.name: self.param(leaf.name, init_leaf, leaf) for leaf in leaves}
        aggregator = self.aggregator if aggregator is None else aggregator
        return query_scores(params, graph, head, relation, aggregator)


class TDDecoder(nn.Module):
    """`td_scores` with its parameters, for `num_relations` scored relations."""

    num_relations: int
    dim: int

    @nn.compact
    def __call__(self, entities: Array, relations: Array, triples: Array) -> Array:
        widths = (_width("`entities`", entities), _width("`relations`", relations))
        params = TDParams(**_params(self, td_laws(self.num_relations, *widths, self.dim)))
        return layers.td_scores(params, entities, relations, triples)


class SMDecoder(nn.Module):
    """`sm_scores` with its parameters, for `num_relations` scored relations."""

    num_relations: int

    @nn.compact
    def __call__(self, entities: Array, triples: Array) -> Array:
        laws = sm_laws(self.num_relations, _width("`entities`", entities))
        return layers.sm_scores(SMParams(**_params(self, laws)), entities, triples)


def _network_params(module: nn.Module, network: Network, leaves: Iterable[Leaf]) -> Params:
    """Declares the leaves in `params`, and the norms of their unread rows in `rest`."""
    stamp = network.architecture.stamp
    check_stamp(module.variables.get("rest", {}), stamp)
    by_name = {leaf.name: leaf for leaf in leaves}

    def draw_rest(leaf: Leaf) -> Array:
        return init_rest(module.make_rng("params"), leaf, network.owners[leaf.name])

    for leaf in by_name.values():
        if leaf.compact and module.is_initializing():
            module.variable("rest", StoredAsLeaf(rest_variable_name(leaf, stamp)), draw_rest, leaf)
    return {
        name: module.param(name, functools.partial(init_leaf, leaf=leaf))
        for name, leaf in by_name.items()
    }


class EncoderModule(nn.Module):
    """Maps a network to its final H and R."""

    @nn.compact
    def __call__(self, network: Network, *, layout: Layout | None = None) -> Representations:
        params = _network_params(self, network, network.architecture.encoder_leaves)
        return encode(network, params, layout=layout)


class DecoderModule(nn.Module):
    """Maps H, R and triples [n, 3] to scores [n, 2]."""

    @nn.compact
    def __call__(self, network: Network, final: Representations, triples: Array) -> Array:
        params = _network_params(self, network, network.architecture.decoder.leaves)
        return decode(network, params, final, triples)


class ReedModule(nn.Module):
    """Maps a network and triples [n, 3] to scores [n, 2]."""

    @nn.compact
    def __call__(self, network: Network, triples: Array, *, layout: Layout | None = None) -> Array:
        final = EncoderModule(name="encoder")(network, layout=layout)
        return DecoderModule(name="decoder")(network, final, triples)

    @staticmethod
    def weights(variables: dict[str, dict[str, Params]]) -> Weights:
        """This module's variables as `Weights`. The library's functions take either."""
        params = {name: array for name, array, _ in named_arrays(variables.get("params", {}))}
        unread = list(named_arrays(variables.get("rest", {})))
        stamp = unread[0][2] if unread else None
        return Weights(params, stamped({name: array for name, array, _ in unread}, stamp))
