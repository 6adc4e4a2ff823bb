"""Trains models on a data set of ids."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.records import Dataset
from reed_jax.training.cost import Cost, check_memory, estimate_cost
from reed_jax.training.run import Run, untrained_model
from reed_jax.training.sharded_run import ShardedRun


def start_run(dataset: Dataset, config: Config, devices: Sequence[jax.Device] | None = None) -> Run:
    """The run that `train` finishes.

    The bound penalty covers the unseen triples' scores, so it is shown them, without labels.
    Otherwise training knows nothing of the test triples.
    """
    if devices is not None and len(devices) > 1:
        return ShardedRun(dataset, untrained_model(dataset, config), devices)
    pool = np.unique(dataset.unseen.triples, axis=0) if config.bound_penalty else None
    return Run(dataset, untrained_model(dataset, config), pool=pool)


def train(
    dataset: Dataset,
    config: Config,
    *,
    devices: Sequence[jax.Device] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Model:
    """Trains exactly what `config` says. `progress` is told the steps taken and the most there are.

    With several `devices`, of one process or many, the model is sharded over them.
    Raises `DivergedError` if the loss or a weight stops being finite.
    """
    run = start_run(dataset, config, devices)
    return run.finish(lambda run: progress(run.step, run.steps) if progress else None)


def check_job(dataset: Dataset, config: Config) -> Cost:
    """Estimates a job's memory and time, or raises `InputError` if the job cannot run."""
    config, _, network = untrained_model(dataset, config)
    check_memory(network, config, dataset.train)
    return estimate_cost(network, config, dataset.train)
