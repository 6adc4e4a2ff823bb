"""The state that a run starts from. It is made on the host, so a chip compiles only the step."""

import functools

import jax
from jax import Array

from reed_jax.backends import current_device
from reed_jax.models.leaves import Params, Weights
from reed_jax.models.network import Network
from reed_jax.precision import host_device
from reed_jax.training.inputs import StaticOptions, TracedOptions
from reed_jax.training.loop import State, init_state, seeded_weights


@jax.jit
def _draw_params(network: Network, seed: Array) -> Params:
    return seeded_weights(network, seed).params


# These are a few numbers from a long program, which would take seconds to optimize.
@functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
def _draw_rest(network: Network, seed: Array) -> Params:
    return seeded_weights(network, seed).rest


_init_state = jax.jit(init_state, static_argnums=0)


def starting_state(
    static: StaticOptions, network: Network, traced: TracedOptions, weights: Weights | None
) -> State:
    """`init_state`, on the default device."""
    host, own = host_device(), current_device()
    if own.platform == host.platform:
        host = own
    is_elsewhere = host != own
    if is_elsewhere:
        network, weights = jax.device_get((network, weights))
    with jax.default_device(host):
        if weights is None:
            rest = _draw_rest(network, traced.seed) if network.owners else {}
            weights = Weights(_draw_params(network, traced.seed), rest)
        state = _init_state(static, network, traced, weights)
    return jax.device_put(jax.device_get(state)) if is_elsewhere else state
