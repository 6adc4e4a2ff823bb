"""Weight normalization as an Optax transform. Chain it last, after the learning rate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.layer_params import RampParams, TDParams
from reed_jax.models.leaves import Params, Weights
from reed_jax.models.network import Network
from reed_jax.models.normalizing import matrix_scales, normalized
from reed_jax.models.weights import find_params, find_rest, path_name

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
