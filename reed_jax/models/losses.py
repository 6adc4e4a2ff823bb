"""Losses of each triple, from its margin f[1] - f[0] and its label."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def signed(margins: Any, labels: Any) -> Any:
    """f[y] - f[1 - y]."""
    return margins * (2.0 * labels - 1)


def margin_errors(margins: Any, labels: Any, margin: Array | float = 0.0) -> Any:
    """True unless f[y] > gamma + f[1 - y], so a tie or a NaN is an error. NumPy stays NumPy."""
    return ~(signed(margins, labels) > margin)


def hinge(margins: Array, labels: Array, margin: Array | float) -> Array:
    """max(0, gamma - (f[y] - f[1 - y]))."""
    return jnp.maximum(margin - signed(margins, labels), 0)


def cross_entropy(margins: Array, labels: Array) -> Array:
    """-ln softmax(f)[y]."""
    return jax.nn.softplus(-signed(margins, labels))
