"""Every program that runs on a chip, lowered for stand-in devices as the library lowers it."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import reed_jax
from benchmarks.chips.shapes import on_one
from reed_jax import Config, Dataset
from reed_jax.models.scorer import encode_for_decoder, margins_of
from reed_jax.training import queries
from reed_jax.training.loop import compiled_steps
from reed_jax.training.run import Run
from reed_jax.training.sharding import AXIS, ShardedLoss, sharded_steps
from reed_jax.training.side_by_side import stacked_steps
from reed_jax.training.train import start_run

_STACKED_RUNS = 9  # as in the default sweep


def _step_arguments(run: Run) -> tuple[Any, ...]:
    return (run.arrays, run.traced, run.state, *run.next_work())


def _step(data: Dataset, config: Config, devices: list[Any]) -> Any:
    run = start_run(data, config)
    return compiled_steps.lower(run.static, run.objective, *on_one(_step_arguments(run), devices))


def _step_of_fit(data: Dataset, config: Config, devices: list[Any], **options: Any) -> Any:
    own: dict[str, Any] = {"layout": config.layout, "updates": "touched", "batches": 8}
    return _step(data, reed_jax.practical_config(data, **own, **options), devices)


def _stacked_step(data: Dataset, config: Config, devices: list[Any]) -> Any:
    run = start_run(data, config)
    batches, count = run.next_work()
    mesh = Mesh(np.array(devices[:1]), ("runs",))

    def described(tree: Any, leading: tuple[int, ...], spec: PartitionSpec) -> Any:
        sharding = NamedSharding(mesh, spec)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(leading + x.shape, x.dtype, sharding=sharding), tree
        )

    each = (run.arrays.network.graph.edges.weights, run.traced, run.state, batches)
    shared = described((run.arrays, count), (), PartitionSpec())
    stacked = described(each, (_STACKED_RUNS,), PartitionSpec("runs"))
    return stacked_steps.lower(run.static, mesh, *shared, *stacked)


def _sharded_step(data: Dataset, config: Config, devices: list[Any]) -> Any:
    """Lays the run out on four CPU devices, and gives each array its place on the chips."""
    run = start_run(data, config, jax.devices()[:4])
    mesh = Mesh(np.array(devices), (AXIS,))

    def described(array: Any) -> jax.ShapeDtypeStruct:
        spec = array.sharding.spec if hasattr(array, "sharding") else PartitionSpec()
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=NamedSharding(mesh, spec))

    arguments = jax.tree.map(described, _step_arguments(run))
    steps = sharded_steps(jax.tree.map(lambda x: x.sharding, arguments[2]), mesh)
    loss = ShardedLoss(mesh, data.train.size, int(data.train.labels.sum()))
    return steps.lower(run.static, loss, *arguments)


def _query_gradient(data: Dataset, config: Config, devices: list[Any]) -> Any:
    """RAMP on the query's work on the first pack of frontiers."""
    run = start_run(data, reed_jax.practical_config(data, encoder="query-ramp", queries=1))
    with mock.patch.object(queries, "_add_gradient", wraps=queries._add_gradient) as watched:
        run.next_work()
    arguments = watched.call_args.args
    return queries._add_gradient.lower(*arguments[:3], *on_one(arguments[3:], devices))


def _model(data: Dataset, config: Config) -> tuple[reed_jax.Network, Any]:
    network = reed_jax.network_for(data, config)
    return network, jax.eval_shape(reed_jax.init_weights, network, jax.random.key(0))


def _encoding(data: Dataset, config: Config, devices: list[Any]) -> Any:
    with jax.default_matmul_precision("highest"):
        return encode_for_decoder.lower(*on_one(_model(data, config), devices))


def _scoring(data: Dataset, config: Config, devices: list[Any]) -> Any:
    network, weights = _model(data, config)
    encoded = encode_for_decoder.eval_shape(network, weights)
    arguments = on_one((weights.params, encoded, data.valid.triples), devices)
    with jax.default_matmul_precision("highest"):
        return margins_of.lower(network.architecture.decoder, *arguments)


def _bounds(data: Dataset, config: Config, devices: list[Any]) -> Any:
    m, N, margin = data.train.size, data.full.size, config.margin

    def total(weights: Any, network: Any, triples: jax.Array) -> jax.Array:
        return (
            reed_jax.log_order_term(reed_jax.measure_factors(network, weights, m, N), margin)
            + reed_jax.explicit_bound(network, weights, m, N, margin).log_gap
            + reed_jax.tight_bound(network, weights, triples, m, margin).log_gap
        )

    network, weights = _model(data, config)
    return jax.jit(jax.grad(total)).lower(*on_one((weights, network, data.full.triples), devices))


def _public_layer(data: Dataset, config: Config, devices: list[Any]) -> Any:
    count, dim = 2 * data.num_relations + 1, config.dim
    graph = reed_jax.triples_to_graph(data.train.positives, np.ones((data.num_entities, dim)))
    graph = reed_jax.add_inverses_and_self_loops(graph, data.num_relations)
    params = jax.eval_shape(lambda: reed_jax.init_ramp(jax.random.key(0), count, dim, dim, dim))

    def total(params: Any, graph: Any, relations: jax.Array) -> jax.Array:
        return reed_jax.ramp_layer(params, graph, relations)[0].nodes.sum()

    return jax.jit(jax.grad(total)).lower(*on_one((params, graph, np.ones((count, dim))), devices))


PROGRAMS: dict[str, Callable[[Dataset, Config, list[Any]], Any]] = {
    "step": _step,
    "mini-batch": lambda data, config, devices: _step(data, config.replace(batches=8), devices),
    "touched": _step_of_fit,
    "stacked": _stacked_step,
    "sharded": _sharded_step,
    "query": _query_gradient,
    "encoding": _encoding,
    "scoring": _scoring,
    "bounds": _bounds,
    "layer": _public_layer,
}
