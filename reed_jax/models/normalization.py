"""Weight normalization, which gives each matrix Frobenius norm s, and the normalized start."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from reed_jax.backends import host_device
from reed_jax.errors import InputError
from reed_jax.layers import RampParams, TDParams
from reed_jax.models.leaves import Weights, find_rest, squared_norms, stamped
from reed_jax.models.network import Network, init_weights
from reed_jax.options.config import Config
from reed_jax.pytrees import Params, find_params, path_name


def matrix_scales(squares: Array, norm: Array | float, mode: str) -> Array:
    """The factor for each matrix. A zero matrix has no direction, and stays as it is."""
    exact = jnp.where(squares == 0, 1.0, norm / jnp.sqrt(jnp.where(squares == 0, 1.0, squares)))
    return jnp.minimum(exact, 1.0) if mode == "clip" else exact


def normalized(network: Network, weights: Weights, mode: str, norm: Array | float) -> Weights:
    """The weights with each matrix at Frobenius norm s (rescale), or at most s (clip)."""
    if mode == "none":
        return weights
    params, rest = {}, {}
    stored = network.architecture.stored_leaf
    owners = {stored.name: network.owners[stored.name]} if stored else {}
    for leaf in network.architecture.leaves:
        scales = matrix_scales(squared_norms(leaf, weights, owners), norm, mode)
        if leaf.compact:
            rest[leaf.name] = weights.rest[leaf.name] * scales**2
            scales = scales[owners[leaf.name]] if leaf == stored else scales[: leaf.shape[0]]
        along_first_axis = (-1,) + (1,) * (len(leaf.shape) - 1)
        params[leaf.name] = weights.params[leaf.name] * scales.reshape(along_first_axis)
    return Weights(params, stamped(rest, network.architecture.stamp))


# Maps a leaf's path and value to its normalized value, or to None if it is not a matrix of ours.
Target = Callable[[Any, Array], Array | None]
_SYMBOLS = {*RampParams._fields, *TDParams._fields}


class NormalizationState(NamedTuple):
    rest: Params  # the current `Weights.rest`


def _network_target(
    network: Network, moved: Any, rest: Params, mode: str, norm: Array | float
) -> tuple[Target, Params]:
    """Normalizes the network's leaves wherever they are in `moved`."""
    params = find_params(moved, {leaf.name: leaf.shape for leaf in network.architecture.leaves})
    params, rest = normalized(network, Weights(params, rest), mode, norm)

    def replaced(path: Any, array: Array) -> Array | None:
        new = params.get(path_name(path))
        return new if new is not None and new.shape == array.shape else None

    return replaced, rest


def _layers_target(moved: Any, mode: str, norm: Array | float) -> Target:
    """Normalizes the matrices, on the last two axes, of the leaves that have a layer's names."""
    if not any(path_name(path) in _SYMBOLS for path, _ in jax.tree.leaves_with_path(moved)):
        raise InputError(
            f"No parameter is named {', '.join(sorted(_SYMBOLS))}. For the weights of a network, "
            "pass the network to `normalize_weights`."
        )

    def replaced(path: Any, array: Array) -> Array | None:
        if path_name(path) not in _SYMBOLS:
            return None
        return array * matrix_scales(jnp.sum(array**2, axis=(-2, -1), keepdims=True), norm, mode)

    return replaced


def normalize_weights(
    network: Network | None = None,
    rest: Any = None,
    normalization: str = "rescale",
    norm: Array | float | None = None,
    *,
    shrink: Array | float = 1.0,
) -> optax.GradientTransformation:
    """Changes each update so that each matrix gets Frobenius norm s (rescale) or at most s (clip).

    The parameters may be any pytree, such as a Flax module's, and its other leaves are left alone.
    The matrices are those of `network`; without one, those of every RAMP layer and decoder.
    A layer's diagonals count as one matrix, as they do in the bounds.

    `rest` is a network's initial `Weights.rest`, or a pytree that holds it, and the state carries
    it on. `shrink` is the factor by which weight decay, earlier in the chain, scales the weights;
    the unread rows get it here.
    """
    if normalization not in ("rescale", "clip", "none"):
        raise InputError(f"normalization must be rescale, clip or none, but is {normalization!r}.")
    if norm is None and normalization != "none":
        raise InputError("Give `norm`, the Frobenius norm s, as in normalize_weights(norm=10.0).")

    def init(params: Any) -> NormalizationState:
        if network is None:
            return NormalizationState({})
        architecture = network.architecture
        # A copy, since a training step may donate the state and the caller's `rest` must survive.
        found = find_rest(rest, architecture.leaves, architecture.stamp)
        return NormalizationState(jax.tree.map(jnp.array, found))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, NormalizationState]:
        if params is None:
            raise InputError("Weight normalization needs the weights: pass `params` to `update`.")
        unread = jax.tree.map(lambda squares: squares * shrink**2, state.rest)
        if norm is None or normalization == "none":
            return updates, NormalizationState(unread)
        # In half precision the squares overflow, and a large correction is lost in rounding.
        params = jax.tree.map(lambda x: x.astype(jnp.promote_types(x.dtype, jnp.float32)), params)
        moved = optax.apply_updates(params, updates)
        if network is None:
            target = _layers_target(moved, normalization, norm)
        else:
            target, unread = _network_target(network, moved, unread, normalization, norm)

        def change(path: Any, before: Array, update: Array, after: Array) -> Array:
            wanted = target(path, after)
            return update if wanted is None else wanted - before

        return jax.tree.map_with_path(change, params, updates, moved), NormalizationState(unread)

    return optax.GradientTransformation(init, update)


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
