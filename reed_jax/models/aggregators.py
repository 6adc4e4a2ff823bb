"""Aggregators: how a node combines the messages on its incoming edges."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax import ops
from reed_jax.errors import InputError
from reed_jax.models.checks import check_shape
from reed_jax.models.graphs import edge_relations
from reed_jax.models.ramp import Propagate
from reed_jax.ops.indexing import occurrences, pair_ranks
from reed_jax.ops.plain import Send
from reed_jax.options.config import AGGREGATORS
from reed_jax.options.declare import suggestion

# Called as jraph's segment functions are: messages [edges, d], receivers, and the node count.
AggregateFunction = Callable[[Array, Array, int], Array]
Aggregator = str | Array | np.ndarray | AggregateFunction
# Maps a graph, whose `edges` are relation ids, and its node count to a weight for each edge.
WeightFunction = Callable[[jraph.GraphsTuple, int], Any]


class OwnAggregator(NamedTuple):
    """A registered aggregator. It has one of the two."""

    weights: WeightFunction | None
    function: AggregateFunction | None


OWN_AGGREGATORS: dict[str, OwnAggregator] = {}


def function_of(aggregator: Any) -> AggregateFunction | None:
    """The function that `aggregator` is or names, or None if it takes a weighted sum."""
    if isinstance(aggregator, str) and aggregator in OWN_AGGREGATORS:
        return OWN_AGGREGATORS[aggregator].function
    return aggregator if callable(aggregator) else None


def through(aggregate: AggregateFunction) -> Propagate:
    """Passes the weighted messages to `aggregate`, in place of summing them."""

    def propagate(send: Send, edges: ops.EdgeList) -> Array:
        messages = send(edges.sources).rows()
        messages *= edges.weights[:, None].astype(messages.dtype)
        received = aggregate(messages, edges.receivers, edges.num_receivers)
        shape = (edges.num_receivers, messages.shape[1])
        check_shape("The aggregator's result", received, shape, "Return one row for each node.")
        return received

    return propagate


def _own_weights(name: str, graph: jraph.GraphsTuple, num_nodes: int) -> Any:
    weigh = OWN_AGGREGATORS[name].weights
    if weigh is None:
        raise InputError(
            f"The aggregator {name!r} is a function, and has no edge weights. Give it to every "
            "layer, as the config's `aggregator`."
        )
    weights = weigh(graph._replace(edges=edge_relations(graph)), num_nodes)
    remedy = "Return a weight for each edge."
    check_shape(f"The weights of the aggregator {name!r}", weights, (len(graph.senders),), remedy)
    return 1.0 * weights


def edge_weights(aggregator: Any, graph: jraph.GraphsTuple, num_nodes: int) -> Any:
    """The entry of S_r for each edge from u to v: those given, or those of a named aggregator.

    sum: 1. mean: 1 / in-degree(v), over all relations. relation-mean: 1 / in-degree(v) within the
    edge's relation. symmetric: 1 / sqrt(out-degree(u) in-degree(v)). NumPy stays NumPy.
    """
    senders, receivers = graph.senders, graph.receivers
    if not isinstance(aggregator, str):
        remedy = "Give a name, a function, or a weight for each edge, inverses and loops included."
        check_shape("`aggregator`", aggregator, (len(senders),), remedy)
        return jnp.asarray(aggregator)
    if aggregator == "sum":
        return np.ones(len(senders))
    if aggregator == "mean":
        return 1 / occurrences(receivers, num_nodes)
    if aggregator == "relation-mean":
        return 1 / occurrences(pair_ranks(receivers, edge_relations(graph)), len(senders))
    if aggregator == "symmetric":
        return occurrences(senders, num_nodes) ** -0.5 * occurrences(receivers, num_nodes) ** -0.5
    if aggregator in OWN_AGGREGATORS:
        return _own_weights(aggregator, graph, num_nodes)
    raise InputError(f"Unknown aggregator {aggregator!r}. {suggestion(aggregator, AGGREGATORS)}")
