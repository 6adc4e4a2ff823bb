"""One model over many devices.

Each device keeps a slice of the columns of every large leaf and of its Adam moments, and works on a
share of the edges and of each batch. A step gathers the parameters, sums each layer's messages over
the devices, and scatters the gradients back.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from reed_jax import ops
from reed_jax.backends import host_device, placed, to_host
from reed_jax.errors import InputError
from reed_jax.graphs import Edges
from reed_jax.models.leaves import Weights
from reed_jax.ops.layouts import StoredRows
from reed_jax.ops.plain import Send
from reed_jax.pytrees import Params
from reed_jax.records import Labelled
from reed_jax.training.inputs import Batch, Overrides, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.loop import State, init_state, run_steps
from reed_jax.training.objective import Examples, draw_examples, examples_loss
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

AXIS = "shards"
_WHOLE, _ROWS = PartitionSpec(), PartitionSpec(AXIS)


def state_shardings(shapes: Any, mesh: Mesh) -> Any:
    """Splits each matrix by columns, or else by rows. One that neither divides stays whole."""

    def sharding(array: jax.ShapeDtypeStruct) -> NamedSharding:
        for axis in (array.ndim - 1, 0):
            if array.ndim > 1 and array.shape[axis] % mesh.size == 0:
                return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))
        return NamedSharding(mesh, _WHOLE)

    return jax.tree.map(sharding, shapes)


def _padded(array: Any, multiple: int, mode: str = "constant") -> Any:
    numpy: Any = np if isinstance(array, np.ndarray) else jnp
    return numpy.pad(array, [(0, -len(array) % multiple)] + [(0, 0)] * (array.ndim - 1), mode)


def _deals_edges(arrays: TrainingArrays) -> bool:
    """Neighbour sampling may ask for any edge, so it keeps the edge list whole on every device."""
    return arrays.starts is None and len(arrays.network.graph.senders) > 0


def _edge_columns(arrays: TrainingArrays) -> tuple[Any, ...]:
    """Everything that has a row for each edge: the graph's, and a one-hot layer's stored slots."""
    graph = arrays.network.graph
    stored = arrays.layout and arrays.layout.stored
    slots = stored.slots if stored else None
    return graph.edges.weights, graph.edges.relations, graph.senders, graph.receivers, slots


def _with_edge_columns(arrays: TrainingArrays, columns: Any) -> TrainingArrays:
    """`arrays` with these edges, which are tiled when they are needed."""
    weights, relations, senders, receivers, slots = columns
    network = arrays.network
    graph = network.graph._replace(
        edges=Edges(weights, relations), senders=senders, receivers=receivers
    )
    stored = network.stored_pairs and StoredRows(slots, network.stored_pairs[1])
    layout = ops.Pairs(senders, relations, stored=stored)
    return arrays._replace(network=network.replace(graph=graph), layout=layout)


def _shared_part(arrays: TrainingArrays) -> TrainingArrays:
    """The arrays that every device needs whole."""
    no_edges = _with_edge_columns(arrays, (None,) * 5)
    return no_edges._replace(triples=None, labels=None, facts=None, queries=None)  # type: ignore[arg-type]


def shard_arrays(arrays: TrainingArrays, mesh: Mesh) -> TrainingArrays:
    """Deals out the triples and the edges. The last edge is repeated as padding, at weight 0."""

    def dealt(tree: Any, mode: str = "constant") -> Any:
        rows = jax.tree.map(lambda x: _padded(np.asarray(x), mesh.size, mode), tree)
        return placed(rows, NamedSharding(mesh, _ROWS))

    def whole(tree: Any) -> Any:
        return placed(tree, NamedSharding(mesh, _WHOLE))

    weights, *ids = _edge_columns(arrays)
    if _deals_edges(arrays):
        columns = (dealt(weights), *dealt(ids, "edge"))
    else:
        columns = whole((weights, *ids))
    triples, labels, facts = dealt((arrays.triples, arrays.labels, arrays.facts))
    shared = whole(_shared_part(arrays))
    return _with_edge_columns(shared, columns)._replace(triples=triples, labels=labels, facts=facts)


def _over_all_devices(send: Send, edges: ops.EdgeList) -> Array:
    return jax.lax.psum(ops.propagate(send, edges), AXIS)


@dataclasses.dataclass(frozen=True)
class ShardedLoss:
    """`batch_loss` on arrays from `shard_arrays`."""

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
        keys = jax.random.split(key, 3)
        if batch.labelled is None:
            batch = Batch(jnp.arange(self.num_triples), jnp.arange(self.num_facts))
        examples = draw_examples(static, arrays, traced, batch, keys[0])
        rivals, examples = examples.rivals, examples._replace(rivals=None)  # every device needs all
        examples = jax.tree.map(lambda x: _padded(x, self.mesh.size), examples)
        deals_edges = _deals_edges(arrays)

        def own_share(shared: Any, columns: Any, examples: Examples) -> Array:
            params, traced, keys, arrays, rivals = shared
            examples = examples._replace(rivals=rivals)
            if arrays.starts is not None:  # other entities on each device, so other draws
                keys = jax.vmap(jax.random.fold_in, (0, None))(keys, jax.lax.axis_index(AXIS))
            arrays = _with_edge_columns(arrays, columns)
            propagate = _over_all_devices if deals_edges else ops.propagate
            return examples_loss(params, static, arrays, traced, examples, keys, propagate)[None]

        specs = (_WHOLE, _ROWS if deals_edges else _WHOLE, _ROWS)
        each_share = jax.shard_map(
            own_share, mesh=self.mesh, in_specs=specs, out_specs=_ROWS, check_vma=False
        )
        shared = (params, traced, keys[1:], _shared_part(arrays), rivals)
        return jnp.sum(each_share(shared, _edge_columns(arrays), examples))


def sharded_steps(shardings: Any, mesh: Mesh) -> Any:
    """`run_steps` under `jit`, leaving the state with these `shardings`."""
    results = (shardings, NamedSharding(mesh, PartitionSpec()))
    return jax.jit(run_steps, static_argnums=(0, 1), donate_argnums=4, out_shardings=results)


class ShardedRun(Run):
    """Gives `Run`'s result up to rounding. Under `jax.distributed`, every process runs it.

    With neighbour sampling each device makes its own draws, so only the distribution is the same.
    """

    def __init__(
        self,
        untrained: Untrained,
        train: Labelled,
        valid: Labelled,
        devices: Sequence[jax.Device],
        *,
        weights: Any = None,
        overrides: Overrides | None = None,
    ) -> None:
        config = untrained.config
        self.num_devices = len(devices)
        if config.bound_penalty:
            raise InputError("The bound penalty needs the whole graph. Train on one device.")
        if untrained.network.architecture.own:
            raise InputError("The library cannot shard a `TripleModel`. Train on one device.")
        if untrained.network.architecture.aggregate is not None:
            raise InputError("This aggregator needs all of a node's messages. Train on one device.")
        if config.dim % len(devices):
            raise InputError(
                f"Sharding gives each of {len(devices)} devices an equal slice of the width, which "
                f"is {config.dim}. Use --dim {config.dim + -config.dim % len(devices)}."
            )
        self._mesh = Mesh(np.array(devices), (AXIS,))
        loss = ShardedLoss(self._mesh, train.size, int(train.labels.sum()))
        super().__init__(
            untrained, train, valid, weights=weights, overrides=overrides, objective=loss
        )

    def _start(
        self, arrays: TrainingArrays, weights: Weights | None
    ) -> tuple[TrainingArrays, State]:
        host_device()  # without one, fails now and not after training
        arrays = shard_arrays(arrays, self._mesh)
        arguments = (arrays.network, self.traced, jax.device_get(weights))
        start = functools.partial(init_state, self.static)
        self._shardings = state_shardings(jax.eval_shape(start, *arguments), self._mesh)
        return arrays, jax.jit(start, out_shardings=self._shardings)(*arguments)

    def _whole(self, tree: Any) -> Any:
        return jax.tree.map(jax.numpy.asarray, to_host(tree))

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        steps = sharded_steps(self._shardings, self._mesh)
        return steps.lower(self.static, self.objective, *arguments).compile(self.compiler_options())
