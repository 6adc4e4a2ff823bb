"""Parameters: named leaves, each stored once, and the norms of the matrices they hold."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.serialization
import jax
import jax.numpy as jnp
import jraph
from jax import Array

Params = dict[str, Array]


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


flax.serialization.register_serialization_state(
    UnreadNorms, dict, lambda like, stored: UnreadNorms({k: stored[k] for k in like}, like.stamp)
)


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
        return len(self.shape) == 2

    @property
    def block_sides(self) -> tuple[int, int]:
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
    """Squared Frobenius norm of each of the leaf's matrices, unread rows included."""
    squares = block_squares(weights.params[leaf.name])
    if leaf.compact:
        read = jraph.segment_sum(squares, owners[leaf.name], leaf.num_matrices)
        return read + weights.rest[leaf.name]
    return jnp.sum(squares, keepdims=True) if leaf.is_table else squares


def init_leaf(key: Array, leaf: Leaf) -> Array:
    return leaf.mean + leaf.deviation * jax.random.normal(key, leaf.shape)


def init_rest(key: Array, leaf: Leaf, owners: Array) -> Array:
    """Draws the squared norm of the unread entries from its chi-squared law."""
    height, width = leaf.sides
    unread = (height - jnp.bincount(owners, length=leaf.num_matrices)) * width
    draws = jax.random.chisquare(key, jnp.maximum(unread, 1).astype(float))
    return jnp.where(unread > 0, leaf.deviation**2 * draws, 0.0)
