"""Aggregators: how a node combines the messages on its incoming edges."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.checks import check_shape
from reed_jax.models.graphs import edge_relations
from reed_jax.ops.indexing import occurrences, pair_ranks
from reed_jax.options.config import AGGREGATORS
from reed_jax.options.declare import suggestion

# Called as jraph's segment functions are: messages [edges, d], receivers, and the node count.
AggregateFunction = Callable[[Array, Array, int], Array]
Aggregator = str | Array | np.ndarray | AggregateFunction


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
    raise InputError(f"Unknown aggregator {aggregator!r}. {suggestion(aggregator, AGGREGATORS)}")
