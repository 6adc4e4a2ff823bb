"""Finds *twins*: runs that differ only in options without effect, and so have the same results."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.grid import Job
from reed_jax import CertifyOptions, Config, InputError

Row = Mapping[str, Any]
_OF_LAYERS = ("encoder", "aggregator", "phi", "rho", "psi", "graph_share")
_OF_CERTIFICATE = ("certify", "prior", "delta", "holdout_share", "certify_seed")
_IDENTITY = (
    *Config().as_dict(),
    *_OF_CERTIFICATE,
    "split_seed",
    "data_fingerprint",
    "code",
    "test_on",
)


def idle_options(config: Config, certify: CertifyOptions | None = None) -> tuple[str, ...]:
    """The options that change no column of this run but their own.

    If a method of the user's own reads one of them after all, its runs differ in their `code`.
    """
    has_free_layers = config.layers and config.encoder in ("ramp", "r-gcn")
    sharing = config.sharing if has_free_layers or config.decoder in ("td", "sm") else None
    is_idle = {
        **dict.fromkeys(_OF_LAYERS, not (config.layers or config.on_query)),
        **dict.fromkeys(("max_degree", "hide", "counts", "queries"), not config.on_query),
        "sharing": sharing is None,
        "bases": sharing != "basis",
        "blocks": sharing != "block",
        "norm": config.normalization == "none",
        "sampler": not config.negatives,
        "contrast_weight": not config.contrasts,
        "initial_scale": config.inputs != "embedding",
        "check_every": not config.patience,
        "updates": config.reads_every_entity is not None,
        "prior": certify is not None and certify.method in ("holdout", "disagreement"),
    }
    return tuple(name for name, idle in is_idle.items() if idle)


def identity(row: Row) -> dict[str, Any]:
    """The columns that say what was run. An option that its release lacked had its default."""
    return {name: row.get(name, getattr(Config, name, None)) for name in _IDENTITY}


def _without(row: Row, names: Sequence[str]) -> tuple[Any, ...]:
    return tuple(value for name, value in row.items() if name not in names)


def _as_twin(job: Job, row: Row, idle: Sequence[str]) -> Job:
    """`job`, with the values that `row` has for the idle options."""
    values = {name: row[name] for name in idle}
    certify = job.certify and job.certify.replace(prior=values.pop("prior", job.certify.prior))
    try:
        return dataclasses.replace(job, config=job.config.replace(**values), certify=certify)
    except InputError:  # the row names a method that is not registered here
        return job


def without_twins(jobs: Sequence[Job], stored: Sequence[Row]) -> tuple[list[Job], set[str]]:
    """Replaces each job by its stored twin, or else by the first in `jobs`, and drops repeats.

    `stored` has the `identity` of each finished run. Also returns the options that were replaced.
    """
    rows = [identity(job.description) for job in jobs]

    @functools.cache
    def first_of(ignored: tuple[str, ...], *, planned: bool = False) -> dict[Any, Row]:
        candidates = [*stored, *rows] if planned else stored
        return {_without(row, ignored): row for row in reversed(candidates)}

    chosen: dict[str, Job] = {}
    replaced: set[str] = set()
    for job, row in zip(jobs, rows, strict=True):
        idle = idle_options(job.config, job.certify)
        # A new seed joins the setting that holds the other seeds.
        twin = (
            first_of(()).get(_without(row, ()))
            or first_of(idle).get(_without(row, idle))
            or first_of((*idle, "seed"), planned=True)[_without(row, (*idle, "seed"))]
        )
        if differing := [name for name in idle if twin[name] != row[name]]:
            job = _as_twin(job, twin, differing)
            replaced.update(differing)
        chosen.setdefault(job.key, job)
    return list(chosen.values()), replaced
