"""The one training loop: runs of optimizer steps, compiled together."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from reed_jax.backends import PRECISIONS, current_device, host_device
from reed_jax.checks import check_shape
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network
from reed_jax.models.normalization import draw_weights, normalized, seeded_weights
from reed_jax.pytrees import Params
from reed_jax.training import active
from reed_jax.training.adagrad import scale_by_row_adagrad
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.objective import batch_loss
from reed_jax.training.touched import touched_loss

MAX_STEPS = 100  # in one call of `run_steps`

Objective = Callable[[Params, StaticOptions, TrainingArrays, TracedOptions, Batch, Array], Array]


class State(NamedTuple):
    """All that changes in training. A checkpoint has the leaves in this order, but no `step`."""

    params: Params
    optimizer: Any  # the Optax state
    rest: Params  # `Weights.rest`
    step: Array  # how many have been taken

    @property
    def weights(self) -> Weights:
        return Weights(self.params, self.rest)


def _learning_rate(static: StaticOptions, traced: TracedOptions, step: Array | int) -> Array:
    rate = traced.learning_rate
    if static.schedule == "constant":
        return rate
    progress = (step / traced.steps).astype(rate.dtype)
    return rate * (1 + jnp.cos(jnp.pi * progress)) / 2


def _optimizer(
    static: StaticOptions, traced: TracedOptions, step: Array | int
) -> optax.GradientTransformationExtraArgs:
    """The caller's optimizer, or else the config's with decoupled weight decay."""
    if static.overrides.optimizer is not None:
        return static.overrides.optimizer
    return optax.chain(
        optax.scale_by_adam() if static.optimizer == "adam" else scale_by_row_adagrad(),
        optax.add_decayed_weights(traced.weight_decay) if static.decays else optax.identity(),
        optax.scale(-_learning_rate(static, traced, step)),
    )


def init_state(
    static: StaticOptions, network: Network, traced: TracedOptions, weights: Weights | None
) -> State:
    """Starts from `weights`, or from those that the seed draws."""
    if weights is None:
        weights = seeded_weights(network, traced.seed)
    # Copies, since each step gives up the buffers of its state.
    params, rest = jax.tree.map(lambda x: jnp.array(x, float), weights)
    return State(params, _optimizer(static, traced, 0).init(params), rest, jnp.zeros((), jnp.int32))


def _descend(
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    state: State,
    data_loss: Callable[[Params], Array],
) -> tuple[State, Array]:
    """One step of the optimizer on `data_loss` and the caller's penalty."""

    def loss_at(params: Params) -> Array:
        if static.overrides.penalty is None:
            return data_loss(params)
        penalty = static.overrides.penalty(arrays.network, Weights(params, state.rest))
        check_shape("The result of `penalty`", jnp.asarray(penalty), (), "Return a number.")
        return data_loss(params) + penalty

    with jax.default_matmul_precision(PRECISIONS[static.products]):
        if static.skips_inactive:
            loss, grads = active.loss_and_gradient(state.params, arrays, traced)
        else:
            loss, grads = jax.value_and_grad(loss_at)(state.params)
        # Optimizers that search along a line, or watch the loss, ask for the last three arguments.
        updates, optimizer_state = _optimizer(static, traced, state.step).update(
            grads, state.optimizer, state.params, value=loss, grad=grads, value_fn=loss_at
        )
    params: Any = optax.apply_updates(state.params, updates)
    rest = state.rest
    if static.decays:
        shrink = 1 - _learning_rate(static, traced, state.step) * traced.weight_decay
        rest = jax.tree.map(lambda squares: squares * shrink**2, rest)
    return State(params, optimizer_state, rest, state.step + 1), loss


def step_key(traced: TracedOptions, step: Array | int) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(traced.seed), 1), step)


def train_step(
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    state: State,
    batch: Batch,
    objective: Objective = batch_loss,
) -> tuple[State, Array]:
    """One step of the optimizer, then weight normalization. Returns the loss before the step."""
    key = step_key(traced, state.step)
    if static.updates_touched:
        touched, loss_of_rows = touched_loss(static, arrays, traced, batch, key)
        part, loss = _descend(static, arrays, traced, touched.read(state), loss_of_rows)
        return touched.write(state, part), loss

    def data_loss(params: Params) -> Array:
        return objective(params, static, arrays, traced, batch, key)

    state, loss = _descend(static, arrays, traced, state, data_loss)
    params, rest = normalized(arrays.network, state.weights, static.normalization, traced.norm)
    return state._replace(params=state.params | params, rest=rest), loss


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
        state, losses = carry
        batch = jax.tree.map(lambda rows: rows[index], batches)
        state, loss = train_step(static, arrays, traced, state, batch, objective)
        return state, losses.at[index].set(loss)

    return jax.lax.fori_loop(0, count, body, (state, jnp.zeros(MAX_STEPS)))


def next_batches(stream: Iterator[Batch], count: int) -> Batch:
    """The next `count` batches, stacked and padded to MAX_STEPS."""
    batches = list(itertools.islice(stream, count))
    padding = [batches[-1]] * (MAX_STEPS - count)
    return jax.tree.map(lambda *rows: np.stack(rows), *batches, *padding)


compiled_steps = functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=4)(run_steps)


_init_state = jax.jit(init_state, static_argnums=0)


def starting_state(
    static: StaticOptions, network: Network, traced: TracedOptions, weights: Weights | None
) -> State:
    """`init_state`, on the default device. It runs on the host: a chip compiles only the step."""
    host, own = host_device(), current_device()
    if own.platform == host.platform:
        host = own
    is_elsewhere = host != own
    if is_elsewhere:
        network, weights = jax.device_get((network, weights))
    with jax.default_device(host):
        if weights is None:
            weights = draw_weights(network, traced.seed)
        state = _init_state(static, network, traced, weights)
    return jax.device_put(jax.device_get(state)) if is_elsewhere else state
