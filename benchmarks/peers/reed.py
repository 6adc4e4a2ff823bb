"""This project, timed through `reed_jax.train` with its default environment."""

import collections
import dataclasses
import gzip
import itertools
import json
import math
import re
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

import reed_jax
from benchmarks.peers.timing import Effort, ShallowTask, Task, Timing, peak_host_bytes
from reed_jax import Config, Dataset, Model

_STEP = "run_steps"  # the name of the compiled training loop
_LEAST_STEPS = 25  # in a repeat, over which the loop's one allocation of its buffers is spread


def paper_model(name: str, dim: int | None, **options: Any) -> tuple[Dataset, Config]:
    dataset = reed_jax.load_dataset(name)
    config = reed_jax.paper_config(dataset, inputs="one-hot", **options)
    return dataset, config.replace(dim=dim or config.dim)


def _timing(seconds: list[float], compile_seconds: float) -> Timing:
    device = jax.local_devices()[0]
    on_device = (device.memory_stats() or {}).get("peak_bytes_in_use")
    return Timing(seconds, compile_seconds, peak_host_bytes(), on_device, device.device_kind)


def _time_epochs(dataset: Dataset, config: Config, effort: Effort) -> tuple[Timing, Model, float]:
    """Also returns the model before the last epoch, and that epoch's loss."""
    first = reed_jax.train(dataset, config.replace(epochs=2)).history
    epochs = max(effort.calls(first.train_seconds / 2), math.ceil(_LEAST_STEPS / config.batches))
    models: collections.deque[Model] = collections.deque(maxlen=2)
    seconds = []
    for count in range(epochs, epochs + effort.repeats):
        if len(models) == 2:
            models.popleft()  # before training, so that it does not count as memory
        models.append(reed_jax.train(dataset, config.replace(epochs=count)))
        seconds.append(models[-1].history.train_seconds / count)
    return _timing(seconds, first.compile_seconds), models[0], models[1].history.losses[-1]


def step(name: str, decoder: str, dim: int | None, effort: Effort) -> tuple[Timing, Task]:
    """One of the first full-batch steps of the paper's model at L = 2."""
    dataset, config = paper_model(name, dim, decoder=decoder)
    timing, model, loss = _time_epochs(dataset, config, effort)
    return timing, task_of(dataset, model, loss)


def whole_run(name: str, decoder: str, dim: int | None) -> Timing:
    """The mean step of the paper's 2,000, over which ever fewer triples have a gradient."""
    dataset, config = paper_model(name, dim, decoder=decoder)
    history = reed_jax.train(dataset, config).history
    return _timing([history.train_seconds / config.epochs], history.compile_seconds)


def task_of(dataset: Dataset, model: Model, loss: float) -> Task:
    graph = model.network.graph
    return Task(
        model.config.as_dict(),
        dataset.num_entities,
        dataset.num_relations,
        np.stack([graph.senders, graph.edges.relations, graph.receivers], axis=1),
        np.asarray(graph.edges.weights)[:, 0],
        *dataset.train,
        jax.tree.map(np.asarray, model.weights.params),
        loss,
    )


def epoch(
    name: str, method: str, dim: int, batch: int, negatives: int, effort: Effort
) -> tuple[Timing, ShallowTask]:
    """One epoch of a shallow method over the training facts alone."""
    dataset = reed_jax.load_dataset(name)
    dataset = dataclasses.replace(dataset, train=dataset.train.take(dataset.train.labels))
    batches = math.ceil(dataset.train.size / batch)
    config = Config(
        layers=0,
        decoder=method,
        inputs="embedding",
        dim=dim,
        loss="cross-entropy",
        negatives=negatives,
        contrast_weight=negatives,  # a negative weighs as much as a fact, as in PyKEEN
        batches=batches,
        normalization="none",
    )
    sizes = (dataset.num_entities, dataset.num_relations, dim, batches, negatives)
    task = ShallowTask(method, dataset.train.triples, *sizes, config.learning_rate)
    return _time_epochs(dataset, config, effort)[0], task


def compilations(name: str, dim: int | None) -> list[dict[str, Any]]:
    """Counts what XLA compiles in a sweep over seeds, s, margin, rate and aggregator."""
    events: list[tuple[str, float]] = []

    def listen(event: str, duration_secs: float, **details: str | int) -> None:
        if event.endswith("backend_compile_duration"):
            events.append((str(details["fun_name"]), duration_secs))

    jax.monitoring.register_event_duration_secs_listener(listen)
    dataset, base = paper_model(name, dim, epochs=1)
    axes: dict[str, tuple[Any, Any]] = {"seed": (0, 1), "norm": (10, 15), "margin": (0.5, 0.75)}
    axes |= {"learning_rate": (2e-4, 5e-4), "aggregator": ("mean", "sum")}
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    rows = []
    for decoder, layers in itertools.product(("td", "sm"), (1, 2)):
        events.clear()
        configs = (base.replace(decoder=decoder, layers=layers, **point) for point in grid)
        seconds = sum(reed_jax.train(dataset, c).history.compile_seconds for c in configs)
        others = [duration for function, duration in events if _STEP not in function]
        row = {"data": name, "decoder": decoder, "layers": layers, "runs": len(grid)}
        row |= {"step_compilations": len(events) - len(others), "step_seconds": seconds}
        rows.append(row | {"other_compilations": len(others), "other_seconds": sum(others)})
    return rows


def kernels(name: str, decoder: str, dim: int | None) -> dict[str, float]:
    """Seconds a step by kind of kernel, from JAX's profiler. Kernels may run side by side."""
    dataset, config = paper_model(name, dim, decoder=decoder, epochs=10)
    reed_jax.train(dataset, config)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            reed_jax.train(dataset, config)
        trace = next(Path(folder).rglob("perfetto_trace.json.gz")).read_bytes()
    seconds: dict[str, float] = collections.defaultdict(float)
    for event in json.loads(gzip.decompress(trace))["traceEvents"]:
        details = event.get("args", {})
        if event.get("ph") == "X" and _STEP in details.get("hlo_module", ""):
            kind = re.sub(r"\.(\d+|clone)", "", details["hlo_op"])
            if kind not in ("while", "call"):  # these contain other kernels
                seconds[kind] += event["dur"] / 1e6 / config.epochs
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))
