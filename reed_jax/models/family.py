"""A family: one matrix per relation, as a view of some leaves, with a bound on each one's norm."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax import ops
from reed_jax.errors import InputError
from reed_jax.models.leaves import Leaf
from reed_jax.ops import LazyRows, Pairs
from reed_jax.ops.layouts import Untiled
from reed_jax.pytrees import Params


def capped(rows: Array, floor: float) -> Array:
    """x / max(||x||, c): unit length above the floor c, and (1/c)-Lipschitz everywhere."""
    squares = jnp.sum(jnp.square(rows), axis=-1, keepdims=True)
    return rows / jnp.sqrt(jnp.maximum(squares, floor**2))


class Bound(Protocol):
    """Bounds both the norm of some quantities and how far weight noise can move them.

    Write the triangle inequality and submultiplicativity with `+` and `*`, on bounds and positive
    constants, and the perturbation bound follows. The rule is that only sums, products and
    Lipschitz maps that fix zero may be written this way, since each operation also acts on the
    movement. A map with f(0) != 0 is `f(0)'s norm + its Lipschitz constant * x`.
    """

    def __add__(self, other: Self | float) -> Self: ...
    def __radd__(self, other: float) -> Self: ...
    def __mul__(self, other: Self | float) -> Self: ...
    def __rmul__(self, other: float) -> Self: ...

    def __getitem__(self, index: Any) -> Self:
        """The bounds of some blocks or relations."""

    def max(self) -> Self:
        """One bound that holds for every entry."""

    def at_most(self, size: Array | float) -> Self:
        """Adds the knowledge that, without noise, the norm is at most `size`."""


def capped_bound(rows: Bound, floor: float) -> Bound:
    """The bound of `capped(rows, floor)`."""
    return (rows * (1 / floor)).at_most(1.0)


_CHANGE_THE_MATRICES = {"multiply", "factors", "apply", "project", "own"}


def check_not_table(matrix: Array) -> None:
    if matrix.ndim == 2:
        raise InputError(
            f"A leaf of shape {matrix.shape} is a table, which the bounds read one row at a time. "
            "Give a matrix that multiplies dense rows the shape (1, rows, columns)."
        )


def matmul(rows: Array | None, matrix: Array) -> Array:
    """rows @ matrix, for a table or a stack of one matrix. None stands for one-hot rows."""
    if rows is None:
        return matrix
    check_not_table(matrix)
    return rows @ matrix.reshape(matrix.shape[-2:])


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("reed_jax.")


@dataclasses.dataclass(frozen=True)
class Family(abc.ABC):
    """Matrices M_r, one per relation. It owns no weights: `leaves` names those it reads.

    A subclass writes `multiply`, and `norm` if it wants bounds. Everything else has a default.
    """

    leaves: tuple[Leaf, ...]

    # Whether a relation's factors are too large to gather once for every row.
    tiled: ClassVar[bool] = False
    # Whether M_r is linear in the factors, so that a difference of two needs one product.
    linear: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        """An outside subclass or mixin that changes the matrices inherits no claim about them."""
        for claim in ("norm", "linear"):
            for kind in cls.__mro__:
                if claim in vars(kind):
                    break
                if not is_built_in(kind) and vars(kind).keys() & _CHANGE_THE_MATRICES:
                    setattr(cls, claim, getattr(Family, claim))
                    break

    @abc.abstractmethod
    def multiply(self, factors: Any, rows: Array) -> Array:
        """rows [n, a] @ M_r for one relation, whose slice of `factors` is given.

        A map that is not linear in the rows is computed as written, without a matrix's shortcuts.
        """

    def factors(self, params: Params, relations: Array | None) -> Any:
        """A pytree with one entry per relation along each first axis. `relations` is R."""
        return params[self.leaves[0].name]

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound | float:
        """Bounds the spectral norm of each M_r.

        `blocks[name]` bounds the spectral norm of each block of a leaf, and `relations` the length
        of each row of R. A float says that the matrices are constant.
        """
        raise InputError(
            f"{type(self).__name__} does not define `norm`, so no margin bound or order term is "
            "proved for it. Define that method; certificates work without it."
        )

    def project(
        self, params: Params, entities: Array | None, relations: Array | None, pairs: Pairs
    ) -> LazyRows:
        """entities[e] @ M_r for each pair (e, r)."""
        return self.apply(self.factors(params, relations), self._given(entities), pairs)

    def _given(self, rows: Array | None) -> Array:
        if rows is None:
            raise InputError(
                f"{type(self).__name__} cannot multiply one-hot inputs. Use --inputs embedding."
            )
        return rows

    def apply(
        self, factors: Any, entities: Array, pairs: Pairs, *, transpose: bool = False
    ) -> LazyRows:
        """`project`, from the factors. `transpose` uses M_r^T, and needs square matrices."""
        multiply = self._multiply_transposed if transpose else self.multiply
        if not self.tiled:
            pairs = pairs._replace(tiling=Untiled())
        return ops.project(multiply, factors, entities, pairs)

    def _multiply_transposed(self, factors: Any, rows: Array) -> Array:
        _, times_transpose = jax.vjp(lambda x: self.multiply(factors, x), jnp.zeros_like(rows))
        return times_transpose(rows)[0]

    def own(self, params: Params, rows: Array | None, relations: Array | None) -> Array:
        """Each relation's own row times its own matrix: rows[r] @ M_r."""
        return jax.vmap(self._multiply_row)(self.factors(params, relations), self._given(rows))

    def _multiply_row(self, factors: Any, row: Array) -> Array:
        return self.multiply(factors, row[None])[0]

    def dense(self, params: Params, relations: Array | None, count: int, width: int) -> Array:
        """The matrices written out, as [count, width, b], if `multiply` is linear in the rows."""
        each_relation = jax.vmap(self.multiply, (0, None), axis_size=count)
        return each_relation(self.factors(params, relations), jnp.eye(width))
