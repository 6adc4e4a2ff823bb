"""Families of full matrices: free, shared, decomposed, and looked up by one-hot rows."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.models.family import Family, check_not_table
from reed_jax.models.leaves import Params
from reed_jax.models.norms import Bound
from reed_jax.ops import LazyRows, Pairs, take
from reed_jax.ops.tuned import row_times_matrix


class Dense(Family):
    """M_r is free. One leaf, [relations, a, b]."""

    tiled = linear = True

    def multiply(self, factors: Array, rows: Array) -> Array:
        return rows @ factors

    def _multiply_row(self, factors: Array, row: Array) -> Array:
        if type(self).multiply is Dense.multiply:
            return row_times_matrix(row, factors)
        return super()._multiply_row(factors, row)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return blocks[self.leaves[0].name]


class Block(Dense):
    """M_r is block diagonal. One leaf, [relations, blocks, a / blocks, b / blocks].

    The blocks stacked on top of each other have at least the norm of the largest.
    """

    def multiply(self, factors: Array, rows: Array) -> Array:
        parts = rows.reshape(len(rows), len(factors), -1)
        return jnp.einsum("nka,kab->nkb", parts, factors).reshape(len(rows), -1)


class Basis(Dense):
    """M_r = sum_k c[r, k] B_k. Leaves: c, [relations, bases], and B, [bases, a, b]."""

    def factors(self, params: Params, relations: Array | None) -> Array:
        mixtures, bases = (params[leaf.name] for leaf in self.leaves)
        return jnp.einsum("rk,kab->rab", mixtures, bases)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        mixtures, bases = (blocks[leaf.name] for leaf in self.leaves)
        return mixtures * bases.max() * math.sqrt(self.leaves[1].shape[0])

    def project(
        self, params: Params, entities: Array | None, relations: Array | None, pairs: Pairs
    ) -> LazyRows:
        if entities is not None:
            return super().project(params, entities, relations, pairs)
        mixtures, bases = (params[leaf.name] for leaf in self.leaves)
        rows = jnp.einsum("nk,knb->nb", mixtures[pairs.relations], bases[:, pairs.entities])
        return LazyRows(rows)


class Shared(Dense):
    """M_r = W for every r. One leaf: [1, a, b], or a table [a, b] if the inputs are one-hot."""

    def _times(self, factors: Array, rows: Array | None, *, transpose: bool = False) -> Array:
        """rows @ W, once for all relations. One-hot rows look W's own rows up."""
        if rows is None:
            if type(self).multiply is not Dense.multiply:
                self._given(rows)
            return factors
        check_not_table(factors)
        return (self._multiply_transposed if transpose else self.multiply)(factors[0], rows)

    def apply(
        self, factors: Array, entities: Array, pairs: Pairs, *, transpose: bool = False
    ) -> LazyRows:
        return LazyRows(self._times(factors, entities, transpose=transpose), pairs.entities)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return blocks[self.leaves[0].name].max()

    def project(
        self, params: Params, entities: Array | None, relations: Array | None, pairs: Pairs
    ) -> LazyRows:
        return LazyRows(self._times(self.factors(params, relations), entities), pairs.entities)

    def own(self, params: Params, rows: Array | None, relations: Array | None) -> Array:
        return self._times(self.factors(params, relations), rows)

    def dense(self, params: Params, relations: Array | None, count: int, width: int) -> Array:
        factors = self.factors(params, relations)
        matrix = factors if factors.ndim == 2 else self._times(factors, jnp.eye(width))
        return jnp.broadcast_to(matrix, (count, *matrix.shape))


class Scaled(Shared):
    """M_r = alpha_r W, with one alpha for a relation and its inverse (WGCN).

    Leaves: W as in `Shared`, and alpha, [original relations, 1]. For encoders only.
    """

    def _index(self) -> np.ndarray:
        count = self.leaves[1].shape[0]
        return np.arange(2 * count + 1) % count

    def _scales(self, params: Params) -> Array:
        return params[self.leaves[1].name][self._index()]

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return blocks[self.leaves[1].name][self._index()] * super().norm(blocks, relations)

    def project(
        self, params: Params, entities: Array | None, relations: Array | None, pairs: Pairs
    ) -> LazyRows:
        scales = take(self._scales(params), pairs.relations)
        return LazyRows(scales * super().project(params, entities, relations, pairs).rows())

    def dense(self, params: Params, relations: Array | None, count: int, width: int) -> Array:
        return self._scales(params)[:, None] * super().dense(params, relations, count, width)


class Lookup(Dense):
    """Free matrices on one-hot inputs. One table, holding the rows that are read.

    For W_r these are the graph's distinct (sender, relation) pairs, and the encoder looks them up.
    For U_r it is row r of each matrix.
    """

    def project(
        self, params: Params, entities: Array | None, relations: Array | None, pairs: Pairs
    ) -> LazyRows:
        assert pairs.stored is not None
        return LazyRows(params[self.leaves[0].name], *pairs.stored)

    def own(self, params: Params, rows: Array | None, relations: Array | None) -> Array:
        return params[self.leaves[0].name]


@dataclasses.dataclass(frozen=True)
class Directed(Dense):
    """M_r = sign W_dir(r), where dir is original, inverse or self-loop. One leaf, [3, a, b]."""

    count: int  # relations, with inverses and the self-loop
    sign: float = 1.0

    def _directions(self) -> np.ndarray:
        return np.arange(self.count) // (self.count // 2)

    def factors(self, params: Params, relations: Array | None) -> Any:
        return self.sign * params[self.leaves[0].name][self._directions()]

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return blocks[self.leaves[0].name][self._directions()]


class DirectedProduct(Directed):
    """M_r = diag(R[r]) W_dir(r)."""

    def factors(self, params: Params, relations: Array | None) -> Array:
        assert relations is not None
        return relations[:, :, None] * super().factors(params, relations)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return relations * super().norm(blocks, relations)


class DirectedCorrelation(Directed):
    """M_r = C W_dir(r), with C[i, k] = R[r][(i + k) mod a] and ||C|| <= sqrt(a) ||R[r]||."""

    def factors(self, params: Params, relations: Array | None) -> Array:
        assert relations is not None
        steps = np.arange(relations.shape[1])
        circulants = relations[:, (steps[:, None] + steps) % len(steps)]
        return circulants @ super().factors(params, None)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return relations * super().norm(blocks, relations) * math.sqrt(self.leaves[0].shape[1])
