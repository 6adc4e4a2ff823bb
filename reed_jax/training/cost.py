"""What a training step will cost, from sizes alone, so that a job too large is never started."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import jax
import psutil

from reed_jax.errors import InputError
from reed_jax.models.decoders import Translational
from reed_jax.models.frontier import Frontiers
from reed_jax.models.network import Network
from reed_jax.models.query import PROFILES, STATISTICS
from reed_jax.models.scorer import EDGE_CHUNK
from reed_jax.ops.layouts import tile_height
from reed_jax.options.config import Config
from reed_jax.records import Labelled

MEMBERSHIPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Addresses that compiling and running will reserve and never fill: threads' stacks and arenas.
_RESERVED_BYTES = 0.3e9


def host_memory() -> float:
    """Bytes, including those that the process holds already."""
    held = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available + held.rss, *_group_limits(held.rss)]
    if sys.platform != "win32":
        import resource

        addresses = resource.getrlimit(resource.RLIMIT_AS)[0]  # `ulimit -v`
        if addresses != resource.RLIM_INFINITY:
            limits.append(addresses - (held.vms - held.rss) - _RESERVED_BYTES)
        if (data := resource.getrlimit(resource.RLIMIT_DATA)[0]) != resource.RLIM_INFINITY:
            limits.append(data)
    return max(min(limits), 0)


def _groups() -> Iterator[tuple[Path, str, str]]:
    """Each control group around this process, its limit's file, and its word for memory in use."""
    lines = MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield GROUPS / level, "memory.max", "anon"
            elif "memory" in controllers.split(","):  # version 1
                yield GROUPS / "memory" / level, "memory.limit_in_bytes", "total_rss"


def _group_limits(own: int) -> Iterator[int]:
    """Each limit, less what the group's other processes hold. Cached files can be dropped."""
    for folder, limit_file, in_use in _groups():
        with contextlib.suppress(OSError, ValueError):  # it is out of sight, or its limit is "max"
            limit = int((folder / limit_file).read_text())
            yield limit
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield limit - (int(counts.get(in_use, 0)) - own)


_RUNTIME_BYTES = 600e6  # Python, JAX and the compiler
_BYTES_PER_TRIPLE = 200  # the host's copies and layouts of a triple or an edge
_BYTES_PER_EPOCH = 16  # its loss, and a copy for a checkpoint
_SCORING_BYTES_PER_WEIGHT = 20  # in float32, and in float64 for NumPy and for JAX
# Two CPU cores reach about these rates on a whole step.
_FLOPS_PER_SECOND = 120e9
_BYTES_PER_SECOND = 12e9
_FRONTIER_NUMBERS_PER_SECOND = 100e6


class Cost(NamedTuple):
    """The estimated memory and time of training one model, from `check_job`."""

    memory_bytes: float  # the peak of the whole process
    seconds: float  # of all the epochs on two CPU cores, within a factor of about two


def _gathered_weights(rows: float, relations: int, size: float) -> float:
    """The numbers that the tiles of `rows` changing pairs gather, `size` for each tile."""
    return min(rows, rows / tile_height(math.ceil(rows), relations) + relations) * size


def _query_cost(network: Network, config: Config, train: Labelled) -> Cost:
    """A pack is small, so the memory is that of the counts, and of one query's whole frontier."""
    ranks, graph = config.loss == "one-vs-all", network.graph
    asked = (train.labels.sum() if ranks else train.size) / config.batches
    asked = min(asked, config.queries or math.inf) * (1 + config.negatives / 2)
    numbers = Frontiers(network).mean_sizes(ranks).sum() * config.dim + graph.globals[0].size * 4
    seconds = config.epochs * config.batches * asked * numbers / _FRONTIER_NUMBERS_PER_SECOND
    largest = config.layers * len(graph.senders) * config.dim * 6
    held = 2 * (graph.nodes.size + graph.globals.size) + largest
    host = _RUNTIME_BYTES + _BYTES_PER_TRIPLE * (train.size + len(graph.senders)) / 2
    return Cost(float(host + 4 * held), float(seconds))


def estimate_cost(network: Network, config: Config, train: Labelled) -> Cost:
    """Counts the arrays that one step holds, in float32, and the products it takes."""
    if network.architecture.query:
        return _query_cost(network, config, train)
    architecture, d = network.architecture, config.dim
    decoder, entities = architecture.decoder, architecture.num_entities
    edges, parameters = len(network.graph.senders), architecture.num_parameters
    width = entities if config.inputs == "one-hot" and not config.layers else d
    facts = train.labels.sum() / config.batches
    rows = train.size / config.batches + facts * config.negatives
    changing = rows if config.batches > 1 else facts * config.negatives
    translational = isinstance(decoder, Translational)

    numbers = rows * (d * 6 if translational else width * 4)
    flops = 0.0
    stacks = [] if architecture.own else [x for x in set(decoder.leaves) if not x.is_table]
    matrix_size: float = sum(math.prod(x.shape[1:]) for x in stacks)
    matrix_size *= 2 / 3 if translational else 1 / 2
    numbers += 2 * _gathered_weights(changing, architecture.num_relations, matrix_size)
    flops += 6 * matrix_size * (changing + (rows - changing) / 3)
    if config.loss == "one-vs-all":
        rivals = config.rivals or entities
        numbers += facts * rivals * (14 if translational else 5)
        flops += 12 * facts * rivals * width * (2 if translational else 1)

    nodes = 2 * rows
    for _ in range(config.layers):
        messages = nodes * config.neighbours if config.neighbours else edges
        numbers += d * (3 * messages + 4 * (nodes if config.neighbours else entities))
        if config.neighbours:
            numbers += 2 * _gathered_weights(messages, architecture.num_edge_relations, d * d)
        flops += 6 * d * d * (messages if config.neighbours else messages / 3)
        nodes += messages
    numbers += entities * width if width != d else 0

    copies = 6 + 2 * (config.patience > 0)
    updated = float(parameters)
    if config.updates == "touched" and not config.reads_every_entity:
        updated += (nodes - entities) * d
        numbers += 6 * nodes * d
        copies -= 2  # the table has no gradient and no update of its own size
    host = _RUNTIME_BYTES + _BYTES_PER_TRIPLE * (train.size + edges) / 2
    step = flops / _FLOPS_PER_SECOND + 4 * (numbers + 6 * updated) / _BYTES_PER_SECOND
    host += _BYTES_PER_EPOCH * config.epochs
    memory = host + 4 * (numbers + copies * parameters)
    return Cost(float(memory), float(step * config.epochs * config.batches))


def _scoring_bytes(network: Network, config: Config, train: Labelled) -> float:
    """The host's peak while it scores a trained model in float64, wherever that was trained."""
    architecture, edges = network.architecture, len(network.graph.senders)
    rows = min(edges, EDGE_CHUNK) + 3 * architecture.num_entities if architecture.layers else 0
    arrays = _SCORING_BYTES_PER_WEIGHT * architecture.num_parameters + 8 * rows * config.dim
    return _RUNTIME_BYTES + _BYTES_PER_TRIPLE * (train.size + edges) / 2 + arrays


def _given_memory() -> float | None:
    given = os.environ.get("REED_MEMORY_GB")
    try:
        return float(given) * 1e9 if given else None
    except ValueError:
        raise InputError(f"REED_MEMORY_GB must be a number, but is {given!r}.") from None


def available_memory() -> float:
    """Bytes that this process may use: the accelerator's, or the host's within any limit."""
    if (given := _given_memory()) is not None:
        return given
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit + _RUNTIME_BYTES
    return host_memory()


def _check_host(network: Network, config: Config, train: Labelled) -> None:
    """An accelerator may have more memory than its host, which must score the model."""
    needed, available = _scoring_bytes(network, config, train), _given_memory() or host_memory()
    if needed > available:
        raise InputError(
            f"Scoring this model needs about {needed / 1e9:.1f} GB of the host's memory, and "
            f"{available / 1e9:.1f} GB is available. Use a smaller --dim (it is {config.dim}). "
            "Set REED_MEMORY_GB to correct the limit."
        )


def check_counts_fit(num_entities: int, num_relations: int) -> None:
    """RAMP on the query keeps dense tables of counts, which are checked before they are made."""
    count = 2 * num_relations
    needed = _RUNTIME_BYTES + 4 * 3 * count * (PROFILES * num_entities + STATISTICS * count)
    if needed > (available := available_memory()):
        raise InputError(
            f"--encoder query-ramp needs about {needed / 1e9:.1f} GB of memory to count "
            f"{num_entities:,} entities by {num_relations:,} relations, and {available / 1e9:.1f} "
            "GB is available. Merge rare relations, or use another encoder."
        )


def check_memory(network: Network, config: Config, train: Labelled, devices: int = 1) -> None:
    """Refuses a job that cannot fit, and names the options that would shrink it."""
    needed = estimate_cost(network, config, train).memory_bytes
    on_a_chip = jax.default_backend() != "cpu"
    if needed <= (available := available_memory() * (devices if on_a_chip else 1)):
        if on_a_chip:
            _check_host(network, config, train)
        return
    remedies = [
        f"a smaller --dim (it is {config.dim})",
        f"more --batches (there are {config.batches})",
    ]
    if config.on_query:
        remedies[1] = f"fewer --layers (there are {config.layers})"
    if config.inputs == "one-hot":
        remedies.append("--inputs embedding")
    if config.layers and not config.on_query:
        remedies.append("fewer --neighbours" if config.neighbours else "--neighbours 4")
    has_matrices = not config.on_query and (config.layers or config.decoder in ("td", "sm"))
    if config.sharing == "none" and has_matrices:
        remedies.append("--sharing block")
    raise InputError(
        f"This job needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is "
        f"available. Use {', or '.join(remedies)}. Set REED_MEMORY_GB to correct the limit."
    )
