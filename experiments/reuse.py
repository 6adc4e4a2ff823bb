"""Decides which stored runs a sweep may use in place of training, and says so."""

import dataclasses
import logging
from collections.abc import Sequence

import reed_jax
from experiments.grid import Job
from experiments.hosts import on_first_host
from experiments.own_methods import code_of, config_of
from experiments.store import Store
from experiments.twins import identity, without_twins

_LOG = logging.getLogger("reed_jax")


def are_done(jobs: Sequence[Job], store: Store) -> list[bool]:
    return on_first_host(lambda: [store.is_done(job.key) for job in jobs])


def with_native_products(jobs: Sequence[Job], store: Store) -> list[Job]:
    """Gives the device's own products to each job that takes them and is not stored in float32."""
    native = reed_jax.paper_config(jobs[0].source, products="native").products
    chosen = {}
    for job, done in zip(jobs, are_done(jobs, store), strict=True):
        if job.takes_native_products and not done:
            job = dataclasses.replace(job, config=job.config.replace(products=native))
        chosen[job.key] = job
    return list(chosen.values())


def distinct_jobs(jobs: Sequence[Job], store: Store) -> list[Job]:
    """The jobs as they will be stored: with their products chosen, and without twins."""
    stored = on_first_host(
        lambda: [identity(x["row"]) for x in store.records() if x["row"]["status"] != "failed"]
    )
    # A twin may be stored in float32, or in the device's own products.
    jobs, idle = without_twins(jobs, stored)
    jobs, more = without_twins(with_native_products(jobs, store), stored)
    if idle | more:
        flags = ", ".join(sorted("--" + name.replace("_", "-") for name in idle | more))
        _LOG.info("Without effect in some runs: %s. One run stands for all values there.", flags)
    return jobs


def set_aside_outdated(jobs: Sequence[Job], store: Store) -> None:
    """Takes the runs of changed methods out of the results, and brings back any that fit again."""
    sources = {job.source.fingerprint[:16]: job.source for job in jobs}
    outdated: dict[str, tuple[str, ...]] = {}
    unchecked: set[str] = set()
    for row in (record["row"] for record in store.records()):
        config, source = config_of(row), sources.get(row["data_fingerprint"])
        if config is None or not config.own_methods:
            continue
        if source is None:
            unchecked.update(config.own_methods)
        elif row.get("code") != code_of(source, config):
            outdated[row["key"]] = config.own_methods
    if outdated:
        _LOG.warning(
            "The code of %s has changed, or cannot be shown to be the same. Stored runs moved to "
            "%s, and out of every table and figure: %d.",
            ", ".join(sorted({name for names in outdated.values() for name in names})),
            store.set_aside(list(outdated)),
            len(outdated),
        )
    if unchecked:
        _LOG.warning(
            "The folder also has runs of %s on other data, which may be from earlier code. Add "
            "that data to --dataset to check them.",
            ", ".join(sorted(unchecked)),
        )
    store.bring_back([job.key for job in jobs if job.code])
