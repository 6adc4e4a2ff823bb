"""Flax NNX modules. They hold the parameters; the pure functions do the rest."""

from collections.abc import Mapping

import jraph
from flax import nnx
from jax import Array

from reed_jax import layers
from reed_jax.graphs import AggregateFunction, Aggregator, Layout
from reed_jax.layers import (
    Function,
    RampParams,
    SMParams,
    TDParams,
    init_ramp,
    init_sm,
    init_td,
)
from reed_jax.models.forward import encode, scores
from reed_jax.models.leaves import rest_variable_name
from reed_jax.models.network import Network, init_weights
from reed_jax.models.query import init_query_ramp, query_scores
from reed_jax.models.ramp import Representations

__all__ = ["QueryRamp", "RampLayer", "ReedModule", "SMDecoder", "TDDecoder"]


def _add_params(module: nnx.Module, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        setattr(module, name, nnx.Param(array))


def _arrays(module: nnx.Module, names: tuple[str, ...]) -> list[Array]:
    return [getattr(module, name)[...] for name in names]


class RampLayer(nnx.Module):
    """`ramp_layer` with its parameters. The sizes are those of `init_ramp`.

    An `aggregator` given in a call, such as edge weights, replaces the module's own.
    """

    def __init__(
        self,
        num_relations: int,
        entity_dim: int,
        relation_dim: int,
        dim: int,
        *,
        aggregator: str | AggregateFunction = "mean",
        phi: str | Function = "leaky-relu",
        rho: str | Function = "identity",
        psi: str | Function = "identity",
        relation_out_dim: int | None = None,
        matrices: str = "full",
        rngs: nnx.Rngs,
    ) -> None:
        sizes = (num_relations, entity_dim, relation_dim, dim)
        params = init_ramp(
            rngs.params(), *sizes, relation_out_dim=relation_out_dim, matrices=matrices
        )
        _add_params(self, params._asdict())
        self.aggregator = aggregator
        self.phi = phi
        self.rho = rho
        self.psi = psi

    def __call__(
        self,
        graph: jraph.GraphsTuple,
        relations: Array,
        aggregator: Aggregator | None = None,
        *,
        layout: Layout | None = None,
    ) -> tuple[jraph.GraphsTuple, Array]:
        return layers.ramp_layer(
            RampParams(*_arrays(self, RampParams._fields)),
            graph,
            relations,
            self.aggregator if aggregator is None else aggregator,
            phi=self.phi,
            rho=self.rho,
            psi=self.psi,
            layout=layout,
        )


class QueryRamp(nnx.Module):
    """`query_scores` with its parameters. They are relation-free unless given `num_relations`."""

    def __init__(
        self,
        layers: int = 3,
        dim: int = 16,
        num_relations: int | None = None,
        *,
        aggregator: str | AggregateFunction = "symmetric",
        rngs: nnx.Rngs,
    ) -> None:
        params = init_query_ramp(rngs.params(), layers=layers, dim=dim, num_relations=num_relations)
        _add_params(self, params)
        self.names, self.aggregator = tuple(params), aggregator

    def __call__(
        self,
        graph: jraph.GraphsTuple,
        head: Array,
        relation: Array,
        aggregator: Aggregator | None = None,
    ) -> Array:
        params = dict(zip(self.names, _arrays(self, self.names), strict=True))
        aggregator = self.aggregator if aggregator is None else aggregator
        return query_scores(params, graph, head, relation, aggregator)


class TDDecoder(nnx.Module):
    """`td_scores` with its parameters. The sizes are those of `init_td`."""

    def __init__(
        self, num_relations: int, entity_dim: int, relation_dim: int, dim: int, *, rngs: nnx.Rngs
    ) -> None:
        params = init_td(rngs.params(), num_relations, entity_dim, relation_dim, dim)
        _add_params(self, params._asdict())

    def __call__(self, entities: Array, relations: Array, triples: Array) -> Array:
        params = TDParams(*_arrays(self, TDParams._fields))
        return layers.td_scores(params, entities, relations, triples)


class SMDecoder(nnx.Module):
    """`sm_scores` with its parameters. The sizes are those of `init_sm`."""

    def __init__(self, num_relations: int, entity_dim: int, *, rngs: nnx.Rngs) -> None:
        _add_params(self, init_sm(rngs.params(), num_relations, entity_dim)._asdict())

    def __call__(self, entities: Array, triples: Array) -> Array:
        return layers.sm_scores(SMParams(*_arrays(self, SMParams._fields)), entities, triples)


class Rest(nnx.Variable):
    """An entry of `Weights.rest`. It is not trained."""


class ReedModule(nnx.Module):
    """The weights of a network, as `init_weights` draws them. A call gives `scores`."""

    def __init__(self, network: Network, *, rngs: nnx.Rngs) -> None:
        architecture = network.architecture
        params, rest = init_weights(network, rngs.params())
        _add_params(self, params)
        for leaf in architecture.leaves:
            if leaf.compact:
                setattr(self, rest_variable_name(leaf, architecture.stamp), Rest(rest[leaf.name]))

    def encode(self, network: Network, *, layout: Layout | None = None) -> Representations:
        """The final H and R."""
        return encode(network, self, layout=layout)

    def __call__(self, network: Network, triples: Array, *, layout: Layout | None = None) -> Array:
        return scores(network, self, triples, layout=layout)
