"""A run whose model is sharded over several devices."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from reed_jax.errors import InputError
from reed_jax.models.leaves import Weights
from reed_jax.records import Labelled
from reed_jax.training.inputs import Overrides, TrainingArrays
from reed_jax.training.loop import State, init_state, run_steps
from reed_jax.training.placement import to_host
from reed_jax.training.run import Run
from reed_jax.training.sharding import AXIS, ShardedLoss, shard_arrays, state_shardings
from reed_jax.training.untrained import Untrained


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
        arguments = (shard_arrays(arrays, self._mesh), self.traced, jax.device_get(weights))
        shapes = jax.eval_shape(lambda *xs: init_state(self.static, *xs), *arguments)
        self._shardings = state_shardings(shapes, self._mesh)
        start = jax.jit(init_state, static_argnums=0, out_shardings=self._shardings)
        return arguments[0], start(self.static, *arguments)

    def _whole(self, tree: Any) -> Any:
        return jax.tree.map(jax.numpy.asarray, to_host(tree))

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        results = (self._shardings, NamedSharding(self._mesh, PartitionSpec()))
        steps = jax.jit(run_steps, static_argnums=(0, 1), donate_argnums=4, out_shardings=results)
        return steps.lower(self.static, self.objective, *arguments).compile()
