"""One model over many devices.

Each device keeps a slice of the columns of every large leaf and of its Adam moments, and works on a
share of the edges and of each batch. A step gathers the parameters, sums each layer's messages over
the devices, and scatters the gradients back.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from reed_jax.models.graphs import Spread, as_graph
from reed_jax.models.leaves import Params
from reed_jax.ops.layouts import Pairs, pack_pairs
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.objective import Examples, draw_examples, examples_loss
from reed_jax.training.placement import placed

AXIS = "shards"
_WHOLE, _ROWS = PartitionSpec(), PartitionSpec(AXIS)


def state_shardings(shapes: Any, mesh: Mesh) -> Any:
    """Splits each matrix by columns, or else by rows. One that neither divides stays whole."""

    def sharding(array: jax.ShapeDtypeStruct) -> NamedSharding:
        axes = [i for i in (array.ndim - 1, 0) if array.ndim > 1 and not array.shape[i] % mesh.size]
        return NamedSharding(mesh, PartitionSpec(*[None] * axes[0], AXIS) if axes else _WHOLE)

    return jax.tree.map(sharding, shapes)


def _padded(array: Any, multiple: int, numpy: Any = jnp) -> Any:
    return numpy.pad(array, [(0, -len(array) % multiple)] + [(0, 0)] * (array.ndim - 1))


def shard_arrays(arrays: TrainingArrays, mesh: Mesh) -> TrainingArrays:
    """Deals out the triples and the edges, padded with edges of weight 0.

    Neighbour sampling may ask for any edge, so it keeps the edge list whole on every device.
    """

    def dealt(tree: Any) -> Any:
        rows = jax.tree.map(lambda x: _padded(np.asarray(x), mesh.size, np), tree)
        return placed(rows, NamedSharding(mesh, _ROWS))

    def whole(tree: Any) -> Any:
        return placed(tree, NamedSharding(mesh, _WHOLE))

    network, graph = arrays.network, arrays.network.graph
    edges, deals_edges = graph.edges, arrays.starts is None and len(graph.senders) > 0
    columns = (edges.weights, graph.senders, edges.sources.relations, edges.rows, graph.receivers)
    weights, senders, relations, rows, receivers = (dealt if deals_edges else whole)(columns)
    edges = edges._replace(
        weights=weights,
        sources=Pairs(senders, relations, (), rows),
        rows=rows,
        row_relations=whole(edges.row_relations),
        spread=Spread(AXIS) if deals_edges else None,
    )
    graph = jraph.GraphsTuple(None, edges, receivers, senders, None, None, None)
    network = whole(network.replace(graph=None)).replace(graph=graph)
    triples, labels, facts = dealt((arrays.triples, arrays.labels, arrays.facts))
    sampler, starts = whole((arrays.sampler, arrays.starts))
    return TrainingArrays(network, triples, labels, None, facts, sampler, starts, None)


@dataclasses.dataclass(frozen=True)
class ShardedLoss:
    """`batch_loss` on a arrays from `shard_arrays`."""

    mesh: Mesh
    num_triples: int  # before padding
    num_facts: int

    def __call__(
        self,
        params: Params,
        static: StaticOptions,
        arrays: TrainingArrays,
        traced: TracedOptions,
        batch: Batch,
        key: Array,
    ) -> Array:
        keys, network = jax.random.split(key, 3), arrays.network
        if batch.labelled is None:
            batch = Batch(jnp.arange(self.num_triples), jnp.arange(self.num_facts))
        examples = draw_examples(static, arrays, traced, batch, keys[0])
        examples = jax.tree.map(lambda x: _padded(x, self.mesh.size), examples)
        graph, architecture = network.graph, network.architecture
        columns = (graph.edges._replace(row_relations=None), graph.receivers)
        shared = (
            params,
            traced,
            keys[1:],
            graph.edges.row_relations,
            arrays.starts,
            network.replace(graph=None),
        )

        def share(shared: Any, columns: Any, examples: Examples) -> Array:
            (params, traced, keys, row_relations, starts, network), (edges, receivers) = (
                shared,
                columns,
            )
            if starts is not None:  # other entities on each device, so other draws
                keys = jax.vmap(jax.random.fold_in, (0, None))(keys, jax.lax.axis_index(AXIS))
            if edges.spread:
                sources = pack_pairs(*edges.sources[:2], architecture.num_edge_relations)  # type: ignore[call-arg]
                edges = edges._replace(sources=sources)
            edges = edges._replace(row_relations=row_relations)
            network = network.replace(graph=as_graph(edges, receivers, architecture.num_entities))
            local = arrays._replace(network=network, starts=starts)
            return examples_loss(params, static, local, traced, examples, keys)[None]

        specs = (_WHOLE, _ROWS if graph.edges.spread else _WHOLE, _ROWS)
        run = jax.shard_map(share, mesh=self.mesh, in_specs=specs, out_specs=_ROWS, check_vma=False)
        return jnp.sum(run(shared, columns, examples))
