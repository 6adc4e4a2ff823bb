"""Checks of a caller's arrays. Shapes are checked while tracing, and ids wherever they are known.

JAX cannot raise on a traced value. There an id out of range makes the result NaN, since a gather
would silently read another row.
"""

from collections.abc import Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.errors import InputError


def is_traced(*arrays: Any) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in jax.tree.leaves(arrays))


def check_shape(name: str, array: Any, axes: Sequence[int | str], remedy: str = "") -> None:
    """Refuses an array of another shape. An axis that is given by name may have any size."""
    wanted = f"[{', '.join(map(str, axes))}]"
    if not hasattr(array, "shape"):
        found = "None" if array is None else f"a {type(array).__name__}"
        raise InputError(f"{name} must be an array {wanted}, but is {found}. {remedy}".strip())
    try:
        chex.assert_shape(array, [None if isinstance(axis, str) else axis for axis in axes])
    except AssertionError:
        message = f"{name} must have shape {wanted}, but has {list(array.shape)}. {remedy}"
        raise InputError(message.strip()) from None


def check_integers(name: str, array: Any, axes: Sequence[int | str], remedy: str = "") -> None:
    check_shape(name, array, axes, remedy)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise InputError(f"{name} must be an integer array, but has type {array.dtype}. {remedy}")


def as_triples(triples: Any) -> Any:
    """`triples` as an integer array [n, 3]. NumPy stays NumPy."""
    if not hasattr(triples, "dtype"):
        triples = jnp.asarray(triples) if is_traced(triples) else np.asarray(triples)
    check_integers("`triples`", triples, ("n", 3), "Give one row of head, relation and tail ids.")
    return triples


def checked_ids(item: str, kind: str, ids: Any, count: int, remedy: str) -> tuple[Any, Any]:
    """The ids as int32, and whether all are below `count`. If that is known and false, raises."""
    if isinstance(ids, jax.core.Tracer):
        wide: Any = ids if ids.dtype.itemsize >= 4 else ids.astype(jnp.int32)
        return wide.astype(jnp.int32), jnp.all((wide >= 0) & (wide < count))
    ids = np.asarray(ids)
    bad = np.flatnonzero((ids < 0) | (ids >= count))
    if bad.size:
        raise InputError(
            f"{item} {bad[0]} has {kind} id {ids[bad[0]]}, but ids run from 0 to {count - 1}. "
            f"{remedy}"
        )
    return ids.astype(np.int32, copy=False), True


def check_triples(triples: Any, num_entities: int, num_relations: int) -> Array | bool:
    """Checks the shape of `triples`, and their ids as `checked_ids` does."""
    triples = as_triples(triples)
    columns = triples.T if is_traced(triples) else np.asarray(triples).T
    kinds = {"head": num_entities, "relation": num_relations, "tail": num_entities}
    valid: Array | bool = True
    for ids, (kind, count) in zip(columns, kinds.items(), strict=True):
        valid &= checked_ids("Triple", kind, ids, count, "Use the model's own vocabulary.")[1]
    return valid


def checked_triples(triples: Any, num_entities: int, num_relations: int) -> tuple[Array, Any]:
    """`triples` as int32, and the result of `check_triples`."""
    valid = check_triples(triples, num_entities, num_relations)
    return jnp.asarray(as_triples(triples).astype(np.int32)), valid


def at_least_float32(*arrays: Any) -> tuple[list[Array], Any]:
    """The arrays in a type that long sums are safe in, and the type that they had in common."""
    dtype = jnp.result_type(1.0, *arrays)
    return [jnp.asarray(array, jnp.promote_types(dtype, jnp.float32)) for array in arrays], dtype


def holds(condition: Any, message: str) -> Array | bool:
    """Returns a traced `condition`. One that is known and false raises `message`."""
    if is_traced(condition):
        return condition
    if not condition:
        raise InputError(message)
    return True


def nan_unless(valid: Array | bool, values: Array) -> Array:
    """Multiplies, so that gradients become NaN as well."""
    if valid is True:
        return values
    return values * jnp.where(valid, 1, jnp.nan).astype(values.dtype)
