"""Finds a model's leaves inside any pytree: `Weights`, Linen variables, an NNX module."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import flax.serialization
import jax
import jax.numpy as jnp
from jax import Array

from reed_jax.checks import at_least_float32
from reed_jax.errors import InputError

Params = dict[str, Array]
Kind = TypeVar("Kind", bound=tuple)
# A Flax variable with the `rest` of a leaf is named LEAF@STAMP.
STAMP_MARK = "@"


@jax.tree_util.register_pytree_with_keys_class
class UnreadNorms(dict[str, Array]):
    """A `Weights.rest` that knows its graph, by a hash of the rows that the graph reads.

    The stamp is static, so it adds no leaf, and another graph is noticed even under `jit`.
    """

    def __init__(self, norms: Any = (), stamp: str | None = None) -> None:
        super().__init__(norms)
        self.stamp = stamp

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Array]], Any]:
        names = tuple(sorted(self))
        return [(jax.tree_util.DictKey(name), self[name]) for name in names], (names, self.stamp)

    @classmethod
    def tree_unflatten(cls, static: Any, arrays: Any) -> "UnreadNorms":
        names, stamp = static
        return cls(zip(names, arrays, strict=True), stamp)


def _stored(norms: UnreadNorms) -> dict[str, Any]:
    return {**norms, "stamp": norms.stamp}


def _restored(like: UnreadNorms, stored: dict[str, Any]) -> UnreadNorms:
    return UnreadNorms({name: stored[name] for name in like}, stored.get("stamp", like.stamp))


flax.serialization.register_serialization_state(UnreadNorms, _stored, _restored)


class StoredAsLeaf(str):
    """A name LEAF@STAMP that a checkpoint, which calls `str` on it, stores as LEAF.

    NNX needs it to differ from the parameter's name, and checkpoints of release 0.1.0 have LEAF.
    """

    def __str__(self) -> str:
        return self.partition(STAMP_MARK)[0]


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
            name, _, stamp = path_name(path).partition(STAMP_MARK)
            yield name, node, stamp or None


def check_stamp(tree: Any, stamp: str | None) -> None:
    """Refuses one-hot weights that were made for another graph."""
    if stamp and any(found not in (None, stamp) for _, _, found in named_arrays(tree)):
        raise InputError(
            "These weights were made for another graph. On one-hot inputs they hold a row for each "
            "(sender, relation) of that graph, and mean nothing elsewhere. Use their own network, "
            "or train on features or with inputs='embedding'."
        )


def only(name: str, arrays: list[Array]) -> Array:
    if len(arrays) > 1:
        raise InputError(
            f"The weights hold {len(arrays)} arrays named {name!r}. Pass the part of the tree that "
            "belongs to this model."
        )
    return arrays[0]


def arrays_by_name(tree: Any) -> Mapping[str, list[Array]]:
    found: dict[str, list[Array]] = {}
    for name, array, _ in named_arrays(tree):
        found.setdefault(name, []).append(array)
    return found


def _find(found: Mapping[str, list[Array]], name: str, shape: tuple[int, ...] | None) -> Array:
    named = found.get(name, [])
    fitting = [array for array in named if shape in (None, jnp.shape(array))]
    if not named:
        raise InputError(
            f"The weights have no array named {name!r}. Pass this model's own. For a model of your "
            "own, give `reed_jax.TripleModel(init, apply)` to `train`, `certify_split` or "
            "`network_for`, as `model`."
        )
    if not fitting:
        raise InputError(
            f"{name} must have shape {list(shape or ())}, but has {list(jnp.shape(named[0]))}. "
            "Pass this model's own weights, and map over a stack of them with vmap."
        )
    return only(name, fitting)


def find_params(tree: Any, shapes: Mapping[str, tuple[int, ...]]) -> Params:
    """The one array in `tree` that has each name and shape, in float32 if it was narrower."""
    found = arrays_by_name(tree)
    return {name: at_least_float32(_find(found, name, x))[0][0] for name, x in shapes.items()}


def params_of(kind: type[Kind], tree: Any) -> Kind:
    """Reads a named tuple out of a Flax module's parameters, or any pytree with its names."""
    fields: Any = kind._fields  # type: ignore[attr-defined]
    return kind(**{name: _find(arrays_by_name(tree), name, None) for name in fields})
