"""A run whose model is sharded over several devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from reed_jax.errors import InputError
from reed_jax.models.leaves import Weights
from reed_jax.precision import host_device
from reed_jax.records import Labelled
from reed_jax.training.inputs import Overrides, TrainingArrays
from reed_jax.training.loop import State, init_state, run_steps
from reed_jax.training.placement import to_host
from reed_jax.training.run import Run
from reed_jax.training.sharding import AXIS, ShardedLoss, shard_arrays, state_shardings
from reed_jax.training.untrained import Untrained


def sharded_steps(shardings: Any, mesh: Mesh) -> Any:
    """`run_steps` under `jit`, leaving the state with these `shardings`."""
    results = (shardings, NamedSharding(mesh, PartitionSpec()))
    return jax.jit(run_steps, static_argnums=(0, 1), donate_argnums=4, out_shardings=results)


class ShardedRun(Run):
    """Gives `Run`'s result up to rounding. Under `jax.distributed`, every process runs it.

    With neighbour sampling each device makes its own draws, so only the distribution is the same.
    """

    def __init__(
        self,
        untrained: Untrained,
        train: Labelled,
        valid: Labelled,
        devices: Sequence[jax.Device],
        *,
        weights: Any = None,
        overrides: Overrides | None = None,
    ) -> None:
        config = untrained.config
        self.num_devices = len(devices)
        if config.bound_penalty:
            raise InputError("The bound penalty needs the whole graph. Train on one device.")
        if untrained.network.architecture.aggregate is not None:
            raise InputError("This aggregator needs all of a node's messages. Train on one device.")
        if config.dim % len(devices):
            raise InputError(
                f"Sharding gives each of {len(devices)} devices an equal slice of the width, which "
                f"is {config.dim}. Use --dim {config.dim + -config.dim % len(devices)}."
            )
        self._mesh = Mesh(np.array(devices), (AXIS,))
        loss = ShardedLoss(self._mesh, train.size, int(train.labels.sum()))
        super().__init__(
            untrained, train, valid, weights=weights, overrides=overrides, objective=loss
        )

    def _start(
        self, arrays: TrainingArrays, weights: Weights | None
    ) -> tuple[TrainingArrays, State]:
        host_device()  # without one, fails now and not after training
        arrays = shard_arrays(arrays, self._mesh)
        arguments = (arrays.network, self.traced, jax.device_get(weights))
        start = functools.partial(init_state, self.static)
        self._shardings = state_shardings(jax.eval_shape(start, *arguments), self._mesh)
        return arrays, jax.jit(start, out_shardings=self._shardings)(*arguments)

    def _whole(self, tree: Any) -> Any:
        return jax.tree.map(jax.numpy.asarray, to_host(tree))

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        steps = sharded_steps(self._shardings, self._mesh)
        return steps.lower(self.static, self.objective, *arguments).compile(self.compiler_options())
