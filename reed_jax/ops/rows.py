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
    relations: Array | None = None  # the relation of each row of the table, if it has just one

    def rows(self) -> Array:
        return self.table if self.slots is None else take(self.table, self.slots)

    def scaled(self, factor: Array | float) -> "LazyRows":
        return self._replace(table=factor * self.table)

    def shifted(self, shifts: Array, relations: Array) -> "LazyRows":
        """Adds shifts[r] to each pair's row. `relations` is the pairs' own, [n]."""
        if self.relations is None:
            return LazyRows(self.rows() + take(shifts, relations))
        return self._replace(table=self.table + take(shifts, self.relations))
