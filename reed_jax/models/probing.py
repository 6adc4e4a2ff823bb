"""Tries a family from outside the package on random numbers, before a shortcut relies on it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from reed_jax.errors import InputError
from reed_jax.models.family import Family, is_built_in
from reed_jax.models.spaces import Space
from reed_jax.precision import in_float64

_SCALES = (1e-3, 1.0, 1e4)  # a clip or a saturation shows only at some sizes


def _draw_factors(family: Family, space: Space, rng: np.random.Generator) -> Any:
    """Random factors of one relation."""
    params = {leaf.name: jax.ShapeDtypeStruct(leaf.shape, float) for leaf in family.leaves}
    relations = jax.ShapeDtypeStruct((space.count, space.relations.width), float)
    shapes = jax.eval_shape(family.factors, params, None if space.relations.one_hot else relations)
    return jax.tree.map(lambda x: jnp.asarray(rng.normal(size=x.shape[1:]), x.dtype), shapes)


def _close(left: Any, right: Any, tolerance: float) -> bool:
    return bool(np.max(np.abs(left - right)) <= tolerance * np.max(np.abs(right)))


def check_rows_apart(family: Family, space: Space) -> None:
    """Refuses a `multiply` that mixes its rows, which are whatever a tile happens to hold."""
    if is_built_in(type(family)) or space.entities.one_hot:
        return
    rng = np.random.default_rng(0)
    with jax.ensure_compile_time_eval(), in_float64():
        factors = _draw_factors(family, space, rng)
        rows = jnp.asarray(rng.normal(size=(3, space.width)))
        together = np.asarray(family.multiply(factors, rows))[1:2]
        alone = np.asarray(family.multiply(factors, rows[1:2]))
    if np.isfinite(alone).all() and not _close(together, alone, 1e-2):
        raise InputError(
            f"{type(family).__name__}.multiply gives a row another result beside other rows. Treat "
            "each row alone: take no mean, norm or sum along the first axis."
        )


def allows_shortcuts(family: Family, space: Space) -> bool:
    """Whether `multiply` is linear in the rows, and in the factors if `linear` says so."""
    if is_built_in(type(family)):
        return True
    replaces_multiply = any(
        vars(kind).keys() & {"project", "apply"}
        for kind in type(family).__mro__
        if not is_built_in(kind)
    )
    if replaces_multiply:
        return False
    rng = np.random.default_rng(0)

    def is_linear(function: Any, x: Any, y: Any, scale: float) -> bool:
        mixed = jax.tree.map(lambda a, b: scale * (a - 0.7 * b), x, y)
        return _close(function(mixed), scale * (function(x) - 0.7 * function(y)), 1e-9)

    with jax.ensure_compile_time_eval(), in_float64():
        factors, other_factors = (_draw_factors(family, space, rng) for _ in range(2))
        rows, other_rows = jnp.asarray(rng.normal(size=(2, 3, space.width)))
        trials = [(lambda x: family.multiply(factors, x), rows, other_rows)]
        if family.linear:
            trials.append((lambda x: family.multiply(x, rows), factors, other_factors))
        return all(is_linear(*trial, scale) for trial in trials for scale in _SCALES)
