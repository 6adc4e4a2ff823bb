"""Parameters: named leaves, each stored once, and the norms of the matrices they hold."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.pytrees import STAMP_MARK, Params, UnreadNorms, arrays_by_name, check_stamp, only

_PADDED_DRAW = 2**20  # numbers in a leaf, up to which its draw is padded to share a program


def stamped(rest: Params, stamp: str | None) -> Params:
    return rest if stamp is None else UnreadNorms(rest, stamp)


class Weights(NamedTuple):
    """The parameter pytree.

    On one-hot inputs most rows of a W_r are never read. They get no gradient, so a compact leaf
    keeps only the rows that are read, and `rest` holds the squared norm of the others, one number
    per matrix. Only weight normalization changes it. `rest` also remembers which graph read
    those rows, and the weights are refused on another.
    """

    params: Params
    rest: Params


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One named parameter array, drawn from N(mean, deviation^2).

    With two axes it is a table: one matrix, whose rows are looked up one at a time. With more it
    is a stack of matrices along the first axis, each the remaining axes folded to two. Either way,
    an entry of the first axis is a *block*.

    A compact leaf holds the rows that are read of `compact = (count, height)` matrices.
    """

    name: str
    shape: tuple[int, ...]
    deviation: float
    mean: float = 0.0
    compact: tuple[int, int] | None = None

    @property
    def is_table(self) -> bool:
        """Whether it is one matrix whose rows are looked up, and not a stack of matrices."""
        return len(self.shape) == 2

    @property
    def block_sides(self) -> tuple[int, int]:
        """The rows and columns of one entry of the first axis."""
        return math.prod(self.shape[1:-1]), self.shape[-1]

    @property
    def num_matrices(self) -> int:
        """This leaf's share of N_w."""
        if self.compact:
            return self.compact[0]
        return 1 if self.is_table else self.shape[0]

    @property
    def sides(self) -> tuple[int, int]:
        """Rows and columns of each matrix, unread rows included."""
        if not self.is_table:
            return self.block_sides
        return (self.compact[1] if self.compact else self.shape[0]), self.shape[1]


def block_owners(leaf: Leaf, owners: Mapping[str, Array]) -> Array:
    """The matrix that each block belongs to. `owners` has the answer for compact leaves."""
    if leaf.compact:
        return owners[leaf.name]
    return jnp.zeros(leaf.shape[0], int) if leaf.is_table else jnp.arange(leaf.shape[0])


def block_squares(array: Array) -> Array:
    """Squared Frobenius norm of each block."""
    return jnp.sum(jnp.square(array), axis=tuple(range(1, array.ndim)))


def squared_norms(leaf: Leaf, weights: Weights, owners: Mapping[str, Array]) -> Array:
    """Squared Frobenius norm of each of the leaf's matrices, unread rows included.

    A compact leaf that `owners` lacks has one row of each of its first matrices.
    """
    squares = block_squares(weights.params[leaf.name])
    if leaf.compact and leaf.name not in owners:
        return jnp.pad(squares, (0, leaf.num_matrices - len(squares))) + weights.rest[leaf.name]
    if leaf.compact:
        read = jraph.segment_sum(squares, owners[leaf.name], leaf.num_matrices)
        return read + weights.rest[leaf.name]
    return jnp.sum(squares, keepdims=True) if leaf.is_table else squares


def init_leaf(key: Array, leaf: Leaf) -> Array:
    return leaf.mean + leaf.deviation * jax.random.normal(key, leaf.shape)


def _unread_entries(leaf: Leaf, owners: Array) -> Array:
    height, width = leaf.sides
    return (height - jnp.bincount(owners, length=leaf.num_matrices)) * width


def _chi_squared(key: Array, unread: Array) -> Array:
    draws = jax.random.chisquare(key, jnp.maximum(unread, 1).astype(float))
    return jnp.where(unread > 0, draws, 0.0)


def init_rest(key: Array, leaf: Leaf, owners: Array) -> Array:
    """Draws the squared norm of the unread entries from its chi-squared law."""
    return leaf.deviation**2 * _chi_squared(key, _unread_entries(leaf, owners))


def _grouped(sizes: Mapping[int, int], together_up_to: int = 0) -> list[list[int]]:
    """The keys of `sizes`, grouped by equal size. All the small ones form one group."""
    groups: dict[int, list[int]] = {}
    for index, size in sizes.items():
        groups.setdefault(size if size > together_up_to else 0, []).append(index)
    return list(groups.values())


def init_leaves(
    key: Array, leaves: Sequence[Leaf], owners: Mapping[str, Array]
) -> tuple[Params, Params]:
    """`init_leaf` and `init_rest` for each leaf, from the two halves of `fold_in(key, its index)`.

    A draw compiles slowly, so leaves share one under `vmap`. With JAX's default generator a short
    draw is the start of a long one, so small leaves of different sizes can share one too.
    """
    keys = jax.vmap(lambda index: jax.random.split(jax.random.fold_in(key, index)))(
        jnp.arange(len(leaves))
    )
    is_default = "threefry2x32" in str(jax.random.key_impl(key))
    can_pad = is_default and jax.threefry_partitionable.value
    sizes = {index: math.prod(leaf.shape) for index, leaf in enumerate(leaves)}
    params, rest = {}, {}
    for group in _grouped(sizes, _PADDED_DRAW if can_pad else 0):
        normal = functools.partial(jax.random.normal, shape=(max(sizes[i] for i in group),))
        draws = jax.vmap(normal)(keys[np.array(group), 0])
        for row, index in enumerate(group):
            leaf = leaves[index]
            # Scaled before it is cut, the draw is rounded under `jit` just as `init_leaf`'s is.
            scaled = leaf.mean + leaf.deviation * draws
            params[leaf.name] = scaled[row, : sizes[index]].reshape(leaf.shape)
    for group in _grouped({i: leaf.num_matrices for i, leaf in enumerate(leaves) if leaf.compact}):
        unread = jnp.stack([_unread_entries(leaves[i], owners[leaves[i].name]) for i in group])
        squares = jax.vmap(_chi_squared)(keys[np.array(group), 1], unread)
        for index, draws in zip(group, squares, strict=True):
            rest[leaves[index].name] = leaves[index].deviation ** 2 * draws
    return dict(sorted(params.items())), dict(sorted(rest.items()))


def rest_variable_name(leaf: Leaf, stamp: str | None) -> str:
    return f"{leaf.name}{STAMP_MARK}{stamp or ''}"


def find_rest(tree: Any, leaves: Sequence[Leaf], stamp: str | None) -> Params:
    """`Weights.rest` in `tree`. Unread rows change no score, so any that are missing count as 0."""
    check_stamp(tree, stamp)
    found, rest = arrays_by_name(tree), {}
    for leaf in leaves:
        if leaf.compact:
            shape = (leaf.num_matrices,)
            fitting = [x for x in found.get(leaf.name, []) if jnp.shape(x) == shape]
            rest[leaf.name] = only(leaf.name, fitting) if fitting else jnp.zeros(shape)
    return stamped(rest, stamp)
