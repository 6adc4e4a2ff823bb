"""Runs the jobs that a store lacks, on one device or many."""

import collections
import concurrent.futures
import contextlib
import itertools
import math
import os
import queue
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental import multihost_utils

import reed_jax
from experiments.grid import Job
from experiments.progress import Progress
from experiments.records import make_record
from experiments.reuse import are_done
from experiments.store import Store
from experiments.tries import with_shares

_MAX_HEIGHT = 32  # runs stacked on one device


def _keys(jobs: Sequence[Job]) -> list[str]:
    return [job.key for job in jobs]


def _train(jobs: Sequence[Job], devices: Any, progress: Progress) -> list[Any]:
    """A model or an error for each job. One run's failure must not end the sweep."""
    dataset = jobs[0].dataset
    configs = [job.config for job in jobs]
    report = progress.of(_keys(jobs), training_share=0.5 if jobs[0].certify else 0.98)
    try:
        if len(jobs) == len(devices) == 1:
            return [reed_jax.train(dataset, configs[0], progress=report)]
        return reed_jax.train_many(dataset, configs, devices=devices, progress=report)
    except Exception as error:
        return [error] * len(jobs)


def _finish(job: Job, outcome: "reed_jax.Model | Exception", store: Store) -> None:
    model_folder = store.model_folder(job.key) if store.keeps_models else None
    store.write(job.key, make_record(job, outcome, model_folder))


def _stacks(jobs: Sequence[Job], size: Callable[[list[Job]], int]) -> list[list[Job]]:
    """Cuts each group of compatible jobs into stacks, keeping their order as far as it can."""
    groups = collections.defaultdict(list)
    for job in jobs:
        groups[job.dataset.fingerprint, reed_jax.stack_key(job.config)].append(job)
    sized = [(group, size(group)) for group in groups.values()]
    stacks = [group[i : i + n] for group, n in sized for i in range(0, len(group), n)]
    places = {job.key: place for place, job in enumerate(jobs)}
    return sorted(stacks, key=lambda stack: places[stack[0].key])


def _height(group: list[Job], memory: float) -> int:
    """The height of as few equal stacks as fit. On a CPU stacking does not pay."""
    if jax.default_backend() == "cpu" or group[0].config.patience:
        return 1
    most = max(1, min(_MAX_HEIGHT, int(reed_jax.available_memory() // memory)))
    share = math.ceil(len(group) / jax.local_device_count())
    return math.ceil(share / math.ceil(share / most))


def _run_locally(stacks: list[list[Job]], store: Store, workers: int, progress: Progress) -> int:
    """Each worker thread keeps to one device. Runs that another process holds come last."""
    free: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in itertools.islice(itertools.cycle(jax.local_devices()), workers):
        free.put(device)

    def work(stack: list[Job], wait: bool) -> None:
        device = free.get()
        try:
            with store.claim(_keys(stack), wait=wait) as keys, jax.default_device(device):
                if jobs := [job for job in stack if job.key in keys]:
                    for job, outcome in zip(jobs, _train(jobs, [device], progress), strict=True):
                        _finish(job, outcome, store)
                        tried.add(job.key)
                    progress.move(_keys(jobs), 1)
        finally:
            free.put(device)

    tried: set[str] = set()
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        try:
            for wait in (False, True):
                left = [[job for job in stack if job.key not in tried] for stack in stacks]
                list(pool.map(work, left, itertools.repeat(wait)))
        finally:
            progress.stopped = True
            pool.shutdown(cancel_futures=True)
    return len(tried)


def _run_across_hosts(stacks: list[list[Job]], store: Store, progress: Progress) -> None:
    """Every process trains its share of each stack, and only the first measures and writes."""
    for stack in stacks:
        outcomes = _train(stack, jax.devices(), progress)
        if jax.process_index() == 0:
            with store.claim(_keys(stack), wait=True) as keys:
                for job, outcome in zip(stack, outcomes, strict=True):
                    if job.key in keys:
                        _finish(job, outcome, store)
        progress.move(_keys(stack), 1)
        multihost_utils.sync_global_devices("stack written")


def run_jobs(
    jobs: Sequence[Job], store: Store, *, workers: int | None = None, stack: int | None = None
) -> int:
    """Checks that each missing job can run, runs and stores them, and returns how many it ran.

    `workers` runs go on at once: by default two for each accelerator, or one for each core of a CPU
    up to four, as memory allows. `stack` runs share a device through `vmap`.
    """
    leads = jax.process_index() == 0
    jobs = [job for job, done in zip(jobs, are_done(jobs, store), strict=True) if not done]
    costs = {job.key: job.cost for job in jobs}
    memory = max((cost.memory_bytes for cost in costs.values()), default=1)
    workers_on_a_device = math.ceil((workers or 1) / jax.local_device_count())
    _check_room(memory, min(len(jobs), (stack or 1) * workers_on_a_device))
    if leads:
        store.create()
    if not jobs:
        return 0
    jobs = with_shares(jobs, store)
    progress = Progress({key: cost.seconds + 0.1 for key, cost in costs.items()})
    with contextlib.closing(progress):
        if jax.process_count() > 1:
            stacks = _stacks(jobs, lambda _: (stack or 1) * jax.device_count())
            _run_across_hosts(stacks, store, progress)
            return len(jobs)
        stacks = _stacks(jobs, lambda group: stack or _height(group, memory))
        workers = workers or _default_workers(memory * max(map(len, stacks)))
        return _run_locally(stacks, store, workers, progress)


def _check_room(memory: float, runs: int) -> None:
    if runs > 1 and runs * memory > (available := reed_jax.available_memory()):
        raise reed_jax.InputError(
            f"{runs} runs at once need up to {runs * memory / 1e9:.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available. Lower --workers or --stack."
        )


def _default_workers(memory: float) -> int:
    if jax.default_backend() != "cpu":
        # With two on a device, one can train while the other compiles or measures on the host.
        return jax.local_device_count() * (2 if 2 * memory <= reed_jax.available_memory() else 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = max(jax.local_device_count(), min(4, cores or 1))
    return max(1, min(wanted, int(reed_jax.available_memory() // memory)))
