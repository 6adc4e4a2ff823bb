"""The activations phi, rho and psi, and what the bounds must know about them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.errors import InputError
from reed_jax.options.declare import suggestion

Function = Callable[[Array], Array]


class Activation(NamedTuple):
    """An elementwise function that is zero at zero, with its Lipschitz constant, for the bounds."""

    function: Function
    lipschitz: float

    def __call__(self, rows: Array) -> Array:
        return self.function(rows)


def identity(rows: Array) -> Array:
    return rows


NAMED = {
    "identity": Activation(identity, 1.0),
    "relu": Activation(jax.nn.relu, 1.0),
    "leaky-relu": Activation(jax.nn.leaky_relu, 1.0),
    "tanh": Activation(jnp.tanh, 1.0),
    "elu": Activation(jax.nn.elu, 1.0),
}


class Activations(NamedTuple):
    phi: Activation  # after a layer
    rho: Activation  # on the aggregated messages
    psi: Activation  # on a message's input
    floor: float | None = None  # c, if entity rows become x / max(||x||, c) after phi


def as_activation(given: str | Function) -> Activation:
    """Looks a name or a known function up. Any other function gets an infinite constant."""
    if isinstance(given, Activation):
        return given
    if isinstance(given, str) and given in NAMED:
        return NAMED[given]
    if isinstance(given, str) or not callable(given):
        raise InputError(f"Unknown activation {given!r}. {suggestion(given, NAMED)}")
    known = (activation for activation in NAMED.values() if activation.function is given)
    return next(known, Activation(given, np.inf))


def provable_activation(symbol: str, given: str | Function) -> Activation:
    """`as_activation`, for a function that the bounds' proof covers.

    A declared constant is tried on a grid. That catches a slip, and proves nothing.
    """
    activation = as_activation(given)
    if activation in NAMED.values():
        return activation
    if not 0 < activation.lipschitz < np.inf:
        raise InputError(
            f"The bounds need the Lipschitz constant of {symbol}. Pass "
            f"{symbol}=reed_jax.Activation(function, lipschitz), or one of: {', '.join(NAMED)}."
        )
    outer = np.geomspace(10.1, 1e4, 100)
    grid = np.concatenate([-outer[::-1], np.arange(-320, 321) / 32, outer]).astype(np.float32)
    table = np.stack([grid, np.roll(grid, 100), 3 * grid[::-1] + 1])
    with jax.ensure_compile_time_eval():
        together = np.asarray(activation(jnp.asarray(table)), float)
        alone = jax.vmap(activation.function)(jnp.asarray(table).reshape(-1, 1, 1))
    apart = np.asarray(alone, float).reshape(table.shape)
    values = apart[0]
    if not np.allclose(together, apart, rtol=1e-4, atol=1e-6):
        raise InputError(f"The bounds need {symbol} to act on each entry alone, and it does not.")
    at_zero = values[grid == 0].item()
    if at_zero != 0:
        raise InputError(
            f"The bounds need {symbol}(0) = 0, but it is {at_zero:.3g}. Subtract that value."
        )
    slope = np.max(np.abs(np.diff(values) / np.diff(grid)))
    if not slope <= activation.lipschitz * (1 + 1e-4):
        raise InputError(
            f"{symbol} has a slope of {slope:.4g}, above the Lipschitz constant "
            f"{activation.lipschitz} that was declared. Declare one that holds everywhere."
        )
    return activation
