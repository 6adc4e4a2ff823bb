"""What a training step is given, divided by what forces a new compilation and what does not."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from reed_jax.backends import best_layout
from reed_jax.bounds.tight import NoisePlan, noise_plan
from reed_jax.checks import check_triples
from reed_jax.errors import InputError
from reed_jax.graphs import Layout
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network, lay_out_network
from reed_jax.ops import Queries
from reed_jax.ops.layouts import lay_out_triples
from reed_jax.options.config import Config
from reed_jax.records import Labelled
from reed_jax.training.negatives import Sampler, build_sampler
from reed_jax.training.neighbours import edge_starts
from reed_jax.training.rivals import RivalRates, rival_rates

# Maps margins [n] and labels [n], 1.0 for true and 0.0 for false, to each triple's loss.
Loss = Callable[[Array, Array], Array]
Penalty = Callable[[Network, Weights], Array]


class Overrides(NamedTuple):
    """What a caller of `train` puts in place of the parts that a `Config` names."""

    optimizer: optax.GradientTransformationExtraArgs | None = None
    loss: Loss | None = None
    penalty: Penalty | None = None


@dataclasses.dataclass(frozen=True)
class StaticOptions:
    """The options that shape the compiled step."""

    loss: str
    negatives: int
    sampler: str
    rivals: int
    optimizer: str
    neighbours: int
    normalization: str
    schedule: str
    products: str
    drops_out: bool
    decays: bool
    cubes: bool
    updates_touched: bool
    overrides: Overrides
    skips_inactive: bool = False  # whether the gradient is that of `training.active`

    @staticmethod
    def of(config: Config, overrides: Overrides | None = None) -> "StaticOptions":
        return StaticOptions(
            loss=config.loss,
            negatives=config.negatives,
            sampler=config.sampler,
            rivals=config.rivals,
            optimizer=config.optimizer,
            neighbours=config.neighbours,
            normalization=config.normalization,
            schedule=config.schedule,
            products=config.products,
            drops_out=config.dropout > 0,
            decays=config.weight_decay > 0,
            cubes=config.cubic_penalty > 0,
            updates_touched=config.updates == "touched",
            overrides=overrides or Overrides(),
        )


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
        values: dict[str, Any] = {
            "steps": np.int32(config.epochs * config.batches),
            "seed": np.int32(config.seed),
        }
        for name in TracedOptions._fields:
            if name not in values:
                values[name] = np.asarray(getattr(config, name), jnp.result_type(float))
        return TracedOptions(**values)


class TrainingArrays(NamedTuple):
    """The arrays that training reads. A part that the options do not need is None."""

    network: Network
    triples: Array
    labels: Array
    layout: Layout | None = None  # of the graph, if messages pass along all of it
    queries: Queries | None = None  # all of `triples` laid out, for full-batch training
    facts: Array | None = None  # the true ones, to set against other entities
    sampler: Sampler | None = None
    starts: Array | None = None  # for neighbour sampling
    noise: NoisePlan | None = None  # for the bound penalty
    rates: RivalRates | None = None
    extra: Any = None  # for an objective other than `batch_loss`


class Batch(NamedTuple):
    """Row numbers in the training triples and in their facts. -1 is padding; None is all rows."""

    labelled: Array | None
    facts: Array | None


def training_arrays(
    network: Network, config: Config, train: Labelled, pool: np.ndarray | None = None
) -> TrainingArrays:
    """Lays `train` out for `config`, with a network from `build_network`.

    `pool` holds the other triples that the model will be asked about, without labels. They are
    never drawn as negatives, and the bound penalty covers their scores.
    """
    num_relations = network.architecture.num_relations
    pool = np.zeros((0, 3), np.int32) if pool is None else pool
    for triples in (train.triples, pool):
        check_triples(triples, network.num_entities, num_relations)
    if train.size < config.batches:
        raise InputError(
            f"--batches {config.batches} needs that many training triples, but there are "
            f"{train.size}. Use fewer batches or more triples."
        )
    arrays = TrainingArrays(
        network, *jax.device_put((np.asarray(train.triples, np.int32), train.labels))
    )
    if network.architecture.query:
        return arrays
    layout = best_layout(config.layout)
    if config.neighbours:
        arrays = arrays._replace(starts=edge_starts(network))
    else:
        arrays = arrays._replace(layout=lay_out_network(network, layout))
        if config.batches == 1 and config.updates == "all":
            arrays = arrays._replace(queries=lay_out_triples(train.triples, layout))
    facts = train.positives
    if config.contrasts and len(facts):
        arrays = arrays._replace(facts=jax.device_put(np.asarray(facts, np.int32)))
        if config.negatives:
            arrays = arrays._replace(sampler=build_sampler(facts, pool, num_relations))
        elif config.rivals:
            arrays = arrays._replace(rates=rival_rates(facts, network.num_entities, num_relations))
    if config.bound_penalty:
        everything = np.concatenate([train.triples, pool])
        arrays = arrays._replace(noise=jax.jit(noise_plan)(network, everything))
    return arrays


def _shuffled(size: int, batches: int, seed: list[int]) -> np.ndarray | None:
    """A random partition of range(size), as [batches, rows]. Sizes differ by one at most."""
    if not size or batches == 1:
        return None
    rows = np.full(math.ceil(size / batches) * batches, -1, np.int32)
    rows[:size] = np.random.default_rng(seed).permutation(size)
    return rows.reshape(-1, batches).T


def batch_stream(train: Labelled, config: Config, step: int) -> Iterator[Batch]:
    """The batches from `step` on. Each epoch's order depends only on the seed and its number."""
    sizes = (train.size, int(train.labels.sum()) if config.contrasts else 0)
    epoch, skip = divmod(step, config.batches)
    while True:
        orders = [
            _shuffled(size, config.batches, [config.seed, epoch, stream])
            for stream, size in enumerate(sizes)
        ]
        for index in range(skip, config.batches):
            yield Batch(*(None if order is None else order[index] for order in orders))
        epoch += 1
        skip = 0
