"""Trains several runs at once: `vmap` within a device, and `shard_map` across devices and hosts."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from reed_jax.backends import placed, to_host
from reed_jax.errors import DivergedError, InputError
from reed_jax.graphs import function_of
from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.records import Dataset
from reed_jax.training.inputs import StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.loop import run_steps
from reed_jax.training.objective import batch_loss
from reed_jax.training.run import Run
from reed_jax.training.train import start_run, train

_PROBE_STEPS = 10


def stack_key(config: Config) -> Hashable:
    """Runs on one data set can be stacked if their keys are equal."""
    if not config.stacks:
        return config
    fixed = {
        k: v for k, v in config.as_dict().items() if k not in (*TracedOptions._fields, "aggregator")
    }
    fixed["aggregator"] = function_of(config.aggregator)  # edge weights may differ
    return (*fixed.items(), StaticOptions.of(config), config.bound_penalty > 0)


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=6)
def stacked_steps(
    static: StaticOptions, mesh: Mesh, arrays: TrainingArrays, count: Any, *each: Any
) -> Any:
    """`run_steps` for each (edge weights, hyperparameters, state, batches) along the first axis."""

    def one(
        arrays: TrainingArrays, count: Any, weights: Any, traced: Any, state: Any, batches: Any
    ) -> Any:
        graph = arrays.network.graph
        graph = graph._replace(edges=graph.edges._replace(weights=weights))
        arrays = arrays._replace(network=arrays.network.replace(graph=graph))
        return run_steps(static, batch_loss, arrays, traced, state, batches, count)

    # Under `vmap` every branch of a condition is taken, so skipping would only add work.
    static = dataclasses.replace(static, skips_inactive=False)
    whole, split = PartitionSpec(), PartitionSpec("runs")
    local = jax.vmap(one, (None, None, 0, 0, 0, 0))
    specs = (whole, whole, split, split, split, split)
    run = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return run(arrays, count, *each)


def _advance_together(
    runs: list[Run], mesh: Mesh, progress: Callable[[int, int], None] | None
) -> dict[int, DivergedError]:
    """Takes the runs to their last step. The last run also fills the devices that are left over."""
    whole, split = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("runs"))

    def stacked(parts: list[Any]) -> Any:
        filling = [parts[-1]] * (-len(parts) % mesh.size)
        return placed(jax.tree.map(lambda *xs: np.stack(xs), *parts, *filling), split)

    failures: dict[int, DivergedError] = {}
    first = runs[0]
    compiled = None
    arrays = placed(first.arrays, whole)
    settings = stacked([(run.arrays.network.graph.edges.weights, run.traced) for run in runs])
    states = stacked([run.state for run in runs])
    compile_seconds = 0.0
    start = time.perf_counter()
    while first.step < first.steps:
        batches, counts = zip(*(run.next_work() for run in runs), strict=True)
        arguments = (arrays, placed(counts[0], whole), *settings, states, stacked(list(batches)))
        if compiled is None:
            lowered = stacked_steps.lower(first.static, mesh, *arguments)
            compiled = lowered.compile(first.compiler_options(len(runs)))
            compile_seconds = time.perf_counter() - start
            start = time.perf_counter()
        states, losses = compiled(*arguments)
        for index, (run, own) in enumerate(zip(runs, to_host(losses), strict=False)):
            try:
                run.record(own[: counts[0]])
            except DivergedError as error:
                failures.setdefault(index, error)
        if progress:
            progress(first.step, first.steps)
    states = to_host(states)
    seconds = time.perf_counter() - start
    for index, run in enumerate(runs):
        run.state = jax.tree.map(lambda x, index=index: jax.device_put(x[index]), states)
        run.compile_seconds = compile_seconds / len(runs)
        run.train_seconds = seconds / len(runs)
    return failures


def train_many(
    dataset: Dataset,
    configs: Sequence[Config],
    *,
    devices: Sequence[jax.Device] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Model | DivergedError]:
    """Trains runs with one `stack_key` side by side, spread over `devices` (by default, all).

    Each result equals `train`'s up to rounding, or is the error of a run that diverged. Under
    `jax.distributed`, every process makes the same call and gets all the results.
    """
    if len({stack_key(config) for config in configs}) != 1:
        raise InputError(
            "Stacked runs may differ only in seed, aggregator and real-valued settings, and cannot "
            "stop early. Group them by `stack_key`."
        )
    runs, failures = [], {}
    if configs[0].stacks:
        runs = [start_run(dataset, config) for config in configs]
        mesh = Mesh(np.array(devices or jax.devices()), ("runs",))
        failures = _advance_together(runs, mesh, progress)

    def result(index: int) -> Model | DivergedError:
        try:
            if not runs:
                shared = devices or jax.devices() if configs[0].on_query else None
                return train(dataset, configs[index], devices=shared, progress=progress)
            return failures.get(index) or dataclasses.replace(runs[index].finish(), dataset=dataset)
        except DivergedError as error:
            return error

    return [result(index) for index in range(len(configs))]


def stacking_gain(dataset: Dataset, config: Config, height: int) -> float:
    """Measures how many times faster `height` runs are when stacked on one device than in turn."""
    if not config.replace(patience=0).stacks:
        return 1.0
    short = config.replace(epochs=math.ceil(_PROBE_STEPS / config.batches), patience=0)

    def seconds_each(height: int) -> float:
        times = []
        for _ in range(2):  # the first call also warms the device up
            runs = [start_run(dataset, short) for _ in range(height)]
            _advance_together(runs, Mesh(np.array(jax.local_devices()[:1]), ("runs",)), None)
            times.append(runs[0].train_seconds)
        return min(times)

    return seconds_each(1) / seconds_each(height)
