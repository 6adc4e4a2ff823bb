"""Weight normalization: gives each matrix Frobenius norm s, or at most s."""

import jax.numpy as jnp
from jax import Array

from reed_jax.models.leaves import Weights, squared_norms, stamped
from reed_jax.models.network import Network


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
