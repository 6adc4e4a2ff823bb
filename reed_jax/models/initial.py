"""The weights that a seed draws. Training starts from them, and the measured bound's prior too."""

import functools

import jax
import numpy as np
from jax import Array

from reed_jax.models.leaves import Params, Weights
from reed_jax.models.network import Network, init_weights
from reed_jax.models.normalizing import normalized
from reed_jax.options.config import Config
from reed_jax.precision import host_device


def seeded_weights(network: Network, seed: Array) -> Weights:
    return init_weights(network, jax.random.fold_in(jax.random.key(seed), 0))


@jax.jit
def _draw_params(network: Network, seed: Array) -> Params:
    return seeded_weights(network, seed).params


# These are a few numbers from a long program, which would take seconds to optimize.
@functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
def _draw_rest(network: Network, seed: Array) -> Params:
    return seeded_weights(network, seed).rest


def draw_weights(network: Network, seed: Array | np.int32) -> Weights:
    """`seeded_weights`, compiled. Call it outside `jit`."""
    rest = _draw_rest(network, seed) if network.owners else {}
    return Weights(_draw_params(network, seed), rest)


_normalized = jax.jit(normalized, static_argnums=2)


def initial_weights(network: Network, config: Config) -> Weights:
    """The weights that `config.seed` draws, normalized as each training step would leave them.

    They depend on the network's shapes and on nothing else of the data, so they can centre a prior.
    """
    network = jax.device_get(network)
    with jax.default_device(host_device()):
        drawn = draw_weights(network, np.int32(config.seed))
        return jax.device_get(_normalized(network, drawn, config.normalization, config.norm))
