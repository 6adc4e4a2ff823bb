"""The built-in families: full matrices, and those that one vector per relation describes.

A full matrix is free, shared, decomposed, or looked up by one-hot rows. `Identity` and the families
after it are applied without building a matrix. Unless it says otherwise, each of those reads one
table, [relations, width].
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.models.family import Bound, Family, capped, capped_bound, check_not_table
from reed_jax.ops import LazyRows, Pairs, take
from reed_jax.ops.tuned import row_times_matrix
from reed_jax.pytrees import Params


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


# Normal vectors, quaternions and PairRE's entities have unit length wherever they are longer
# than this. Exact normalization has no Lipschitz constant, so no bound would hold for it.
UNIT_FLOOR = 0.05


class Identity(Family):
    """M_r = I. No leaves."""

    def factors(self, params: Params, relations: Array | None) -> None:
        return None

    def multiply(self, factors: None, rows: Array) -> Array:
        return rows

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> float:
        return 1.0


class Diagonal(Family):
    """M_r = diag(r). It and its subclasses are linear in r, with ||M_r|| <= ||r||."""

    linear = True

    def multiply(self, factors: Array, rows: Array) -> Array:
        return rows * factors[None]

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return blocks[self.leaves[0].name]


def _complex_product(vector: Array, rows: Array) -> Array:
    (a, b), (c, d) = jnp.split(rows, 2, axis=1), jnp.split(vector[None], 2, axis=1)
    return jnp.concatenate([a * c - b * d, a * d + b * c], axis=1)


class Complex(Diagonal):
    """Multiplies by r as complex numbers; real parts come first, then imaginary parts."""

    def multiply(self, factors: Array, rows: Array) -> Array:
        return _complex_product(factors, rows)


class Analogy(Diagonal):
    """Scalars on the first half of the width, and complex numbers on the second."""

    def multiply(self, factors: Array, rows: Array) -> Array:
        (scalars, pairs), (left, right) = jnp.split(factors, 2), jnp.split(rows, 2, axis=1)
        return jnp.concatenate([left * scalars[None], _complex_product(pairs, right)], axis=1)


class Crossed(Diagonal):
    """M_r = [[0, diag r], [diag r_inv, 0]] / 2, on rows [head role, tail role] (SimplE)."""

    def multiply(self, factors: Array, rows: Array) -> Array:
        return jnp.roll(rows * factors[None], len(factors) // 2, axis=1) / 2

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return super().norm(blocks, relations) * 0.5


class Circulant(Diagonal):
    """M_r[i, j] = r[(j - i) mod d], by FFT. Its norm is at most sqrt(d) ||r||."""

    def multiply(self, factors: Array, rows: Array) -> Array:
        return jnp.fft.irfft(jnp.fft.rfft(rows) * jnp.fft.rfft(factors)[None], len(factors))

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return super().norm(blocks, relations) * math.sqrt(self.leaves[0].shape[1])


class Rotation(Complex):
    """Turns each complex coordinate by an angle. One table of angles, [relations, width / 2]."""

    linear = False

    def factors(self, params: Params, relations: Array | None) -> Array:
        angles = params[self.leaves[0].name]
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles)], axis=1)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return (1.0 + blocks[self.leaves[0].name]).at_most(1.0)


class Hyperplane(Family):
    """M_r = I - n^T n, for the normal vector n at unit length (TransH)."""

    def factors(self, params: Params, relations: Array | None) -> Array:
        return capped(params[self.leaves[0].name], UNIT_FLOOR)

    def multiply(self, factors: Array, rows: Array) -> Array:
        return rows - jnp.sum(rows * factors[None], axis=1, keepdims=True) * factors[None]

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        normal = capped_bound(blocks[self.leaves[0].name], UNIT_FLOOR)
        return (1.0 + normal * normal).at_most(1.0)


class Quaternion(Family):
    """The Hamilton product with unit quaternions. A row is its 1, i, j and k parts in turn."""

    linear = True

    def factors(self, params: Params, relations: Array | None) -> Array:
        table = params[self.leaves[0].name]
        units = capped(table.reshape(len(table), 4, -1).swapaxes(1, 2), UNIT_FLOOR)
        return units.swapaxes(1, 2).reshape(table.shape)

    def multiply(self, factors: Array, rows: Array) -> Array:
        a, b, c, d = jnp.split(rows, 4, axis=1)
        p, q, u, v = jnp.split(factors[np.newaxis], 4, axis=1)
        parts = [
            a * p - b * q - c * u - d * v,
            a * q + b * p + c * v - d * u,
            a * u - b * v + c * p + d * q,
            a * v + b * u - c * q + d * p,
        ]
        return jnp.concatenate(parts, axis=1)

    def norm(self, blocks: Mapping[str, Bound], relations: Bound) -> Bound:
        return capped_bound(blocks[self.leaves[0].name], UNIT_FLOOR)
