"""What a training step is given, divided by what forces a new compilation and what does not."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.bounds.tight import NoisePlan, noise_plan
from reed_jax.errors import InputError
from reed_jax.models.graphs import check_ids
from reed_jax.models.network import Network
from reed_jax.ops.layouts import Queries, bucket_triples
from reed_jax.options.config import Config
from reed_jax.records import Labelled
from reed_jax.training.negatives import Sampler, build_sampler
from reed_jax.training.neighbours import edge_starts


@dataclasses.dataclass(frozen=True)
class StaticOptions:
    """The options that shape the compiled step."""

    loss: str
    negatives: int
    sampler: str
    neighbours: int
    normalization: str
    schedule: str
    products: str
    drops_out: bool
    decays: bool
    cubes: bool

    @staticmethod
    def of(config: Config) -> "StaticOptions":
        shared = {k: v for k, v in config.as_dict().items() if k in StaticOptions.__annotations__}
        switches = (config.dropout, config.weight_decay, config.cubic_penalty)
        drops_out, decays, cubes = (weight > 0 for weight in switches)
        return StaticOptions(**shared, drops_out=drops_out, decays=decays, cubes=cubes)


class TracedOptions(NamedTuple):
    """The options that are traced: one compilation serves all their values, and `vmap` several."""

    learning_rate: Array
    margin: Array
    norm: Array
    weight_decay: Array
    dropout: Array
    contrast_weight: Array
    cubic_penalty: Array
    bound_penalty: Array
    steps: Array
    seed: Array

    @staticmethod
    def of(config: Config) -> "TracedOptions":
        reals = (
            np.asarray(getattr(config, name), jnp.result_type(float))
            for name in TracedOptions._fields[:-2]
        )
        return TracedOptions(
            *reals, np.int32(config.epochs * config.batches), np.int32(config.seed)
        )  # type: ignore[arg-type,call-arg]


class TrainingArrays(NamedTuple):
    """The arrays that training reads. A part that the static does not need is None."""

    network: Network
    triples: Array
    labels: Array
    layout: Queries | None  # all of `triples`, for full-batch training
    facts: Array | None  # the true ones, to set against other entities
    sampler: Sampler | None
    starts: Array | None  # for neighbour sampling
    plan: NoisePlan | None  # for the bound penalty
    extra: Any = None  # for an objective of the caller's own


class Batch(NamedTuple):
    """Row numbers in `TrainingArrays.triples` and `TrainingArrays.facts`. -1 is padding; None is all rows."""

    labelled: Array | None
    facts: Array | None


def training_arrays(
    network: Network, config: Config, train: Labelled, pool: np.ndarray | None = None
) -> TrainingArrays:
    """Lays `train` out for `config`.

    `pool` holds the other triples that the model will be asked about, without labels. They are
    never drawn as negatives, and the bound penalty covers their scores.
    """
    architecture = network.architecture
    pool = np.zeros((0, 3), np.int32) if pool is None else pool
    for triples in (train.triples, pool):
        check_ids(triples, architecture.num_entities, architecture.num_relations)
    if train.size < config.batches:
        raise InputError(
            f"--batches {config.batches} needs that many training triples, but there are "
            f"{train.size}. Use fewer batches or more triples."
        )
    facts, sampled = train.positives, config.neighbours > 0
    contrasts = len(facts) > 0 and config.contrasts
    fixed = config.batches == 1 and not sampled
    everything = np.concatenate([train.triples, pool]) if config.bound_penalty else None
    samples = contrasts and config.negatives > 0
    return TrainingArrays(
        network=network,
        triples=jnp.asarray(train.triples, jnp.int32),
        labels=jnp.asarray(train.labels),
        layout=bucket_triples(train.triples) if fixed else None,
        facts=jnp.asarray(facts, jnp.int32) if contrasts else None,
        sampler=build_sampler(facts, pool, architecture.num_relations) if samples else None,
        starts=edge_starts(network) if sampled else None,
        plan=None if everything is None else jax.jit(noise_plan)(network, everything),
    )


def _shuffled(size: int, batches: int, seed: list[int]) -> np.ndarray:
    """A random partition of range(size), as [batches, rows]. Sizes differ by one at most."""
    rows = np.full(math.ceil(size / batches) * batches, -1, np.int32)
    rows[:size] = np.random.default_rng(seed).permutation(size)
    return rows.reshape(-1, batches).T


def batch_stream(train: Labelled, config: Config, step: int) -> Iterator[Batch]:
    """The batches from `step` on. Each epoch's order depends only on the seed and its number."""
    sizes = (train.size, int(train.labels.sum()) if config.contrasts else 0)
    epoch, skip = divmod(step, config.batches)
    while True:
        orders = [
            None
            if not size or config.batches == 1
            else _shuffled(size, config.batches, [config.seed, epoch, stream])
            for stream, size in enumerate(sizes)
        ]
        for index in range(skip, config.batches):
            yield Batch(*(None if order is None else order[index] for order in orders))
        epoch, skip = epoch + 1, 0
