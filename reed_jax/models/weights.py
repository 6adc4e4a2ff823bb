"""Finds a model's leaves inside any pytree: `Weights`, Linen variables, an NNX module."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.leaves import Leaf, Params, UnreadNorms, stamped

# A Flax variable with the `rest` of a leaf is named LEAF@STAMP.
_STAMP_MARK = "@"


class StoredAsLeaf(str):
    """A name LEAF@STAMP that a checkpoint, which calls `str` on it, stores as LEAF.

    NNX needs it to differ from the parameter's name, and checkpoints of release 0.1.0 have LEAF.
    """

    def __str__(self) -> str:
        return self.partition(_STAMP_MARK)[0]


def rest_variable_name(leaf: Leaf, stamp: str | None) -> str:
    return f"{leaf.name}{_STAMP_MARK}{stamp or ''}"


def path_name(path: Sequence[Any]) -> str:
    """The last name on a path into a pytree, passing over the attribute of an NNX variable."""
    for key in reversed(path):
        name = getattr(key, "key", getattr(key, "name", ""))
        if name not in ("value", "raw_value"):
            return name if isinstance(name, str) else ""
    return ""


def _is_nnx_module(node: Any) -> bool:
    """In Flax 0.11 a bridged module is no pytree. NNX is slow to import, so this does not."""
    return "flax.nnx" in sys.modules and isinstance(node, sys.modules["flax.nnx"].Module)


def named_arrays(tree: Any) -> Iterator[tuple[str, Array, str | None]]:
    """Yields the name of each array, the array, and the stamp that it carries, if any."""
    for path, node in jax.tree.leaves_with_path(tree, is_leaf=lambda x: isinstance(x, UnreadNorms)):
        if isinstance(node, UnreadNorms):
            yield from ((name, array, node.stamp) for name, array in node.items())
        elif _is_nnx_module(node):
            yield from named_arrays(sys.modules["flax.nnx"].state(node))
        else:
            name, _, stamp = path_name(path).partition(_STAMP_MARK)
            yield name, node, stamp or None


def check_stamp(tree: Any, stamp: str | None) -> None:
    """Refuses one-hot weights that were made for another graph."""
    if stamp and any(found not in (None, stamp) for _, _, found in named_arrays(tree)):
        raise InputError(
            "These weights were made for another graph. On one-hot inputs they hold a row for each "
            "(sender, relation) of that graph, and mean nothing elsewhere. Use their own network, "
            "or train on features or with inputs='embedding'."
        )


def _only(name: str, arrays: list[Array]) -> Array:
    if len(arrays) > 1:
        raise InputError(
            f"The weights hold {len(arrays)} arrays named {name!r}. Pass the part of the tree that "
            "belongs to this model."
        )
    return arrays[0]


def _by_name(tree: Any) -> Mapping[str, list[Array]]:
    found: dict[str, list[Array]] = {}
    for name, array, _ in named_arrays(tree):
        found.setdefault(name, []).append(array)
    return found


def find_params(tree: Any, shapes: Mapping[str, tuple[int, ...] | None]) -> Params:
    """The one array in `tree` that has each name and shape. None stands for any shape."""
    found, params = _by_name(tree), {}
    for name, shape in shapes.items():
        named = found.get(name, [])
        fitting = [array for array in named if shape in (None, jnp.shape(array))]
        if not named:
            raise InputError(f"The weights have no array named {name!r}. Pass this model's own.")
        if not fitting:
            raise InputError(
                f"{name} must have shape {list(shape or ())}, but has {list(jnp.shape(named[0]))}. "
                "Pass this model's own weights, and map over a stack of them with vmap."
            )
        array = _only(name, fitting)
        params[name] = array if isinstance(array, jax.Array) else jnp.asarray(array)
    return params


def find_rest(tree: Any, leaves: Sequence[Leaf], stamp: str | None) -> Params:
    """`Weights.rest` in `tree`. Unread rows change no score, so any that are missing count as 0."""
    check_stamp(tree, stamp)
    found, rest = _by_name(tree), {}
    for leaf in leaves:
        if leaf.compact:
            shape = (leaf.num_matrices,)
            fitting = [x for x in found.get(leaf.name, []) if jnp.shape(x) == shape]
            rest[leaf.name] = _only(leaf.name, fitting) if fitting else jnp.zeros(shape)
    return stamped(rest, stamp)
