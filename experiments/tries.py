"""Shares delta among a folder's runs, so that all their guarantees hold together.

A *try* is the runs that one command adds. The j-th try gets delta / (j (j + 1)), in equal parts.
These sum to less than delta however many follow, so the user may stop at any one, and keep the
best run. A run's part is recorded before it starts, so resuming changes nothing.
"""

import dataclasses
import json
from collections.abc import Sequence

from experiments.grid import Job
from experiments.hosts import on_first_host
from experiments.store import Store
from reed_jax import InputError
from reed_jax.io import write_file

FORMAT_VERSION = 1


def _read(store: Store) -> list[list[str]]:
    path = store.folder / "tries.json"
    if not path.exists():
        return []
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] == FORMAT_VERSION:
            return [list(keys) for keys in content["tries"]]
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(
        f"{path} is damaged, or from a later release. It counts the tries, which every new "
        "guarantee pays for. Restore it, or choose another --out."
    )


def _recorded(keys: Sequence[str], store: Store) -> list[list[str]]:
    """Every try, with those of `keys` that are in none as a new one."""
    with store.lock("tries"):
        tries = _read(store)
        known = {key for each in tries for key in each}
        # Runs that were copied here, or stored by an earlier release, were a try too.
        others = {record["row"]["key"] for record in store.records()} - known - set(keys)
        new = set(keys) - known
        if new:
            tries += [sorted(each) for each in (others, new) if each]
            content = {"format_version": FORMAT_VERSION, "tries": tries}
            write_file(store.folder / "tries.json", json.dumps(content).encode())
    return tries


def with_shares(jobs: Sequence[Job], store: Store) -> list[Job]:
    """The jobs that are about to run, each with its share of delta."""
    tries = on_first_host(lambda: _recorded([job.key for job in jobs], store))
    shares = {k: 1 / (j * (j + 1) * len(keys)) for j, keys in enumerate(tries, 1) for k in keys}
    return [dataclasses.replace(job, share=shares[job.key]) for job in jobs]
