"""Rows of a table, gathered as late as possible."""

from typing import NamedTuple

from jax import Array


def take(table: Array, ids: Array) -> Array:
    """table[ids], for ids that were checked where they came in."""
    return table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


class LazyRows(NamedTuple):
    """One row for each of n pairs, kept as a smaller table until `rows` is called."""

    table: Array
    slots: Array | None = None  # [n] each pair's row of the table; None if they are in order
    # If the table is cut into equal runs of rows, each under one relation: the relation of each.
    relations: Array | None = None

    def rows(self) -> Array:
        return self.table if self.slots is None else take(self.table, self.slots)

    def scaled(self, factor: Array | float) -> "LazyRows":
        return self._replace(table=factor * self.table)

    def shifted(self, shifts: Array, relations: Array) -> "LazyRows":
        """Adds shifts[r] to each pair's row. `relations` is the pairs' own, [n]."""
        if self.relations is None or not len(self.table):
            return LazyRows(self.rows() + take(shifts, relations))
        runs = self.table.reshape(len(self.relations), -1, self.table.shape[1])
        shifted = runs + take(shifts, self.relations)[:, None]
        return self._replace(table=shifted.reshape(self.table.shape))
