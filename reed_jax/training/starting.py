"""The state that a run starts from. It is made on the host, so a chip compiles only the step."""

import jax

from reed_jax.backends import current_device
from reed_jax.models.initial import draw_weights
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network
from reed_jax.precision import host_device
from reed_jax.training.inputs import StaticOptions, TracedOptions
from reed_jax.training.loop import State, init_state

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
            weights = draw_weights(network, traced.seed)
        state = _init_state(static, network, traced, weights)
    return jax.device_put(jax.device_get(state)) if is_elsewhere else state
