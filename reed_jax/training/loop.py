"""The one training loop: runs of Adam steps, compiled together."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from reed_jax.models.leaves import Params, Weights
from reed_jax.models.network import init_weights
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.normalization import normalize_weights
from reed_jax.training.objective import batch_loss

MAX_STEPS = 100  # in one call of `run_steps`
_PRECISIONS = {"float32": "highest", "bfloat16": "BF16_BF16_F32"}

Objective = Callable[[Params, StaticOptions, TrainingArrays, TracedOptions, Batch, Array], Array]


class State(NamedTuple):
    params: Params
    optimizer: Any  # Adam's moments first, and the normalization's `rest` last

    @property
    def step(self) -> Array:
        return self.optimizer[0].count

    @property
    def weights(self) -> Weights:
        return Weights(self.params, self.optimizer[-1].rest)


def _optimizer(
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    rest: Params,
    step: Array | int,
) -> optax.GradientTransformation:
    rate = traced.learning_rate
    if static.schedule == "cosine":
        rate = rate * (1 + jnp.cos(jnp.pi * (step / traced.steps).astype(rate.dtype))) / 2
    shrink = 1 - rate * traced.weight_decay
    return optax.chain(
        optax.scale_by_adam(),
        optax.add_decayed_weights(traced.weight_decay) if static.decays else optax.identity(),
        optax.scale(-rate),
        normalize_weights(arrays.network, rest, static.normalization, traced.norm, shrink=shrink),
    )


def init_state(
    static: StaticOptions, arrays: TrainingArrays, traced: TracedOptions, weights: Weights | None
) -> State:
    """Starts from `weights`, or from those that the seed draws."""
    key = jax.random.fold_in(jax.random.key(traced.seed), 0)
    params, rest = weights or init_weights(arrays.network, key)
    return State(params, _optimizer(static, arrays, traced, rest, 0).init(params))


def train_step(
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    state: State,
    batch: Batch,
    objective: Objective = batch_loss,
) -> tuple[State, Array]:
    """One step of Adam, then weight normalization. Returns the loss before the step."""
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(traced.seed), 1), state.step)
    with jax.default_matmul_precision(_PRECISIONS[static.products]):
        loss, grads = jax.value_and_grad(objective)(
            state.params, static, arrays, traced, batch, key
        )
    optimizer = _optimizer(static, arrays, traced, state.weights.rest, state.step)
    updates, moments = optimizer.update(grads, state.optimizer, state.params)
    return State(optax.apply_updates(state.params, updates), moments), loss  # type: ignore[arg-type]


def run_steps(
    static: StaticOptions,
    objective: Objective,
    arrays: TrainingArrays,
    traced: TracedOptions,
    state: State,
    batches: Batch,
    count: Array,
) -> tuple[State, Array]:
    """Runs `count` steps, at most MAX_STEPS, and returns their losses in an array of that length.

    `count` is traced, so any number of epochs shares one compilation.
    """

    def body(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        batch = jax.tree.map(lambda rows: rows[index], batches)
        state, loss = train_step(static, arrays, traced, carry[0], batch, objective)
        return state, carry[1].at[index].set(loss)

    return jax.lax.fori_loop(0, count, body, (state, jnp.zeros(MAX_STEPS)))


def next_batches(stream: Iterator[Batch], count: int) -> Batch:
    """The next `count` batches, stacked and padded to MAX_STEPS."""
    batches = list(itertools.islice(stream, count))
    return jax.tree.map(lambda *rows: np.stack(rows), *batches, *batches[-1:] * (MAX_STEPS - count))


compiled_steps = functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=4)(run_steps)
