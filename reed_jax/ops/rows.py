"""Gathers, written so that XLA passes over large arrays as few times as it can."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# Ids are checked once on the host, so gathers and scatters need not check them.
_UNCHECKED = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, ids: Array) -> Array:
    return table.at[ids].get(**_UNCHECKED)  # type: ignore[arg-type]


def take_each(table: Array, groups: list[Array]) -> list[Array]:
    """`take` for each group of ids. The gradient fills one array, not one for each group."""

    def add_up(groups: list[Array], parts: list[Array]) -> tuple[Array, None]:
        total = jnp.zeros(shape, dtype)
        for ids, part in zip(groups, parts, strict=True):
            total = total.at[ids].add(part, **_UNCHECKED)  # type: ignore[arg-type]
        return total, None

    if len(groups) == 1:
        return [take(table, groups[0])]
    shape, dtype = table.shape, table.dtype
    gather = jax.custom_vjp(lambda table, groups: [take(table, ids) for ids in groups])
    gather.defvjp(lambda table, groups: (gather(table, groups), groups), add_up)
    return gather(table, groups)


@jax.custom_vjp
def row_times_matrix(row: Array, matrix: Array) -> Array:
    """row @ matrix. The gradient's outer product is elementwise, so it fuses with Adam's step."""
    return row @ matrix


row_times_matrix.defvjp(
    lambda row, matrix: (row @ matrix, (row, matrix)),
    lambda saved, grad: (saved[1] @ grad, saved[0][:, None] * grad[None]),
)


class Products(NamedTuple):
    """One row for each of n pairs, kept as a smaller table for as long as possible."""

    table: Array
    slots: Array | None = None  # [n] each pair's row of the table; None if they are in order
    relations: Array | None = None  # the relation of each row of the table, if it has just one

    def rows(self) -> Array:
        return self.table if self.slots is None else take(self.table, self.slots)

    def shifted(self, shifts: Array, relations: Array) -> "Products":
        """Adds shifts[r] to each pair's row. `relations` is the pairs' own, [n]."""
        if self.relations is None:
            return Products(self.rows() + take(shifts, relations))
        return self._replace(table=self.table + take(shifts, self.relations))
