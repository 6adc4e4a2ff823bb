"""The translational-distance (TD) and semantic-matching (SM) decoders.

Each gives a triple two scores, f[0] for false and f[1] for true. Their difference is the margin.
"""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax.models.family import Family
from reed_jax.models.leaves import Leaf, Params
from reed_jax.models.norms import Bound, capped, capped_bound, safe_sqrt
from reed_jax.models.structured import Identity
from reed_jax.ops.layouts import Pairs, Queries, pack_pairs, pack_triples, single_relation
from reed_jax.ops.rows import Products, take

End = Literal["head", "tail"]
_OTHER: dict[End, End] = {"head": "tail", "tail": "head"}


class Encoded(NamedTuple):
    """What a decoder reads."""

    entities: Array  # H [entities, width]
    relations: Array | None  # R [original relations, width]; None if one-hot


@dataclasses.dataclass(frozen=True)
class Decoder(abc.ABC):
    num_relations: int

    @property
    @abc.abstractmethod
    def leaves(self) -> tuple[Leaf, ...]: ...

    @abc.abstractmethod
    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        """f(h, r, t)[j] for each triple."""

    @abc.abstractmethod
    def completions(
        self, params: Params, encoded: Encoded, known: Array, relations: Array, missing: End
    ) -> Array:
        """Margins [n, entities] with every entity at the `missing` end of each of n pairs."""

    @abc.abstractmethod
    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        """Bounds |f[j]| for each triple, from bounds on the blocks and on the rows of H and R."""

    def scores(self, params: Params, encoded: Encoded, queries: Queries) -> Array:
        """Both scores of each triple, [n, 2]."""
        return jnp.stack([self.score(j, params, encoded, queries) for j in (0, 1)], axis=1)

    def margins(self, params: Params, encoded: Encoded, queries: Queries) -> Array:
        """f[1] - f[0] for each triple."""
        return self.score(1, params, encoded, queries) - self.score(0, params, encoded, queries)

    def corrupted_margins(
        self, params: Params, encoded: Encoded, facts: Array, negatives: Array
    ) -> Array:
        """Margins [n, k] of `negatives`, [n, k, 3]: each of n facts with one end replaced."""
        queries = pack_triples(negatives.reshape(-1, 3), self.num_relations)
        return self.margins(params, encoded, queries).reshape(negatives.shape[:2])


def _norms(
    family: Family, blocks: Mapping[str, Bound], relations: Bound, ids: Array
) -> Bound | float:
    norms = family.norm(blocks, relations)
    return norms if isinstance(norms, int | float) else norms[ids]


# Gathering the rows again for the gradient is faster than storing them.
@jax.checkpoint
def _squared_sums(left: Products, right: Products) -> Array:
    return jnp.sum(jnp.square(left.rows() + right.rows()), axis=1)


@jax.checkpoint
def _dots(left: Products, entities: Array, ids: Array) -> Array:
    return jnp.sum(left.rows() * take(entities, ids), axis=1)


def _replaced(facts: Array, negatives: Array) -> tuple[Array, Array]:
    """Each negative's kept end, among the facts' heads and then tails, and its new entity."""
    new_head = negatives[..., 0] != facts[:, :1]
    kept = jnp.arange(len(facts))[:, None] + len(facts) * new_head
    return kept.ravel(), jnp.where(new_head, negatives[..., 0], negatives[..., 2]).ravel()


@jax.checkpoint
def _each_dots(tables: list[Array], slots: Array, entities: Array, ids: Array) -> list[Array]:
    rows = take(entities, ids)
    return [jnp.sum(take(table, slots) * rows, axis=1) for table in tables]


def _distances(tables: list[Array], slots: Array, entities: Array, ids: Array) -> list[Array]:
    """||table[slots] - entities[ids]|| for each table. The square is expanded, for speed."""
    lengths = take(jnp.sum(jnp.square(entities), axis=1), ids)
    return [
        safe_sqrt(take(jnp.sum(jnp.square(table), axis=1), slots) - 2 * cross + lengths)
        for table, cross in zip(tables, _each_dots(tables, slots, entities, ids), strict=True)
    ]


class Distance(NamedTuple):
    """The matrices of one TD score."""

    head: Family  # Wbar_r
    translation: Family | None  # Ubar_r
    tail: Family  # V_r


@dataclasses.dataclass(frozen=True)
class Translational(Decoder):
    """f(h, r, t)[j] = -|| H[h] Wbar_r^j + R[r] Ubar_r^j - H[t] V_r^j ||_2.

    The gradient at distance zero is zero. With `floor`, rows of H become x / max(||x||, floor).
    """

    sides: tuple[Distance, Distance]
    floor: float | None = None

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaf for side in self.sides for f in side if f for leaf in f.leaves)

    def _normalized(self, encoded: Encoded) -> Encoded:
        if self.floor is None:
            return encoded
        return encoded._replace(entities=capped(encoded.entities, self.floor))

    def _moved(self, j: int, params: Params, encoded: Encoded, pairs: Pairs, end: End) -> Products:
        """H[h] Wbar_r + R[r] Ubar_r for heads, and H[t] V_r - R[r] Ubar_r for tails."""
        head, translation, tail = self.sides[j]
        products = (head if end == "head" else tail).project(params, *encoded, pairs)
        if translation is None:
            return products
        shifts = translation.own(params, encoded.relations, encoded.relations)
        return products.shifted(shifts if end == "head" else -shifts, pairs.relations)

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        entities, relations = encoded = self._normalized(encoded)
        heads = self._moved(j, params, encoded, queries.heads, "head")
        # Negating H is cheaper than negating a row for every triple.
        tails = self.sides[j].tail.project(params, -entities, relations, queries.tails)
        return -safe_sqrt(_squared_sums(heads, tails))

    def corrupted_margins(
        self, params: Params, encoded: Encoded, facts: Array, negatives: Array
    ) -> Array:
        """Where entities are not projected, as in TransE, only a fact's own ends are moved."""
        if not all(isinstance(f, Identity) for side in self.sides for f in (side.head, side.tail)):
            return super().corrupted_margins(params, encoded, facts, negatives)
        encoded, (kept, new) = self._normalized(encoded), _replaced(facts, negatives)
        ends = list(zip(pack_triples(facts, self.num_relations), _OTHER, strict=True))
        moved = [
            jnp.concatenate([self._moved(j, params, encoded, *end).rows() for end in ends])
            for j in (0, 1)
        ]
        false, true = _distances(moved, kept, encoded.entities, new)
        return (false - true).reshape(negatives.shape[:2])

    def completions(
        self, params: Params, encoded: Encoded, known: Array, relations: Array, missing: End
    ) -> Array:
        """Expands ||q - x M_r||^2, so that no array is [n, entities, width]."""
        encoded = self._normalized(encoded)
        pairs = pack_pairs(known, relations, self.num_relations)
        each_row = pack_pairs(jnp.arange(len(known)), relations, self.num_relations)

        def distances(j: int) -> Array:
            far = getattr(self.sides[j], missing)
            targets = self._moved(j, params, encoded, pairs, _OTHER[missing]).rows()
            pull = jax.vjp(
                lambda rows: far.project(params, rows, encoded.relations, each_row).rows(),
                jnp.zeros_like(encoded.entities, shape=(len(known), encoded.entities.shape[1])),
            )[1]
            cross = pull(targets)[0] @ encoded.entities.T
            lengths = self._squared_lengths(far, params, encoded, relations)
            return safe_sqrt(jnp.sum(jnp.square(targets), 1, keepdims=True) - 2 * cross + lengths)

        return distances(0) - distances(1)

    def _squared_lengths(
        self, family: Family, params: Params, encoded: Encoded, relations: Array
    ) -> Array:
        """||H[v] M_r||^2 as [n, entities], computed one distinct relation at a time."""
        everyone = jnp.arange(len(encoded.entities))

        def one(relation: Array) -> Array:
            pairs = single_relation(everyone, relation)
            return jnp.sum(jnp.square(family.project(params, *encoded, pairs).rows()), axis=1)

        if not family.leaves:
            return one(relations[0])[None]
        size = min(len(relations), self.num_relations)
        distinct, ranks = jnp.unique(relations, size=size, return_inverse=True)
        return jax.lax.map(jax.checkpoint(one), distinct)[ranks]

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        (head, translation, tail), (h, r, t) = self.sides[j], triples.T
        entities = capped_bound(entities, self.floor) if self.floor else entities
        total = entities[h] * _norms(head, blocks, relations, r)
        total += entities[t] * _norms(tail, blocks, relations, r)
        if translation is None:
            return total
        return total + relations[r] * _norms(translation, blocks, relations, r)


@dataclasses.dataclass(frozen=True)
class Semantic(Decoder):
    """f(h, r, t)[j] = H[h] Ubar_r^j H[t]^T."""

    sides: tuple[Family, Family]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaf for side in self.sides for leaf in side.leaves)

    def _difference(self, params: Params, encoded: Encoded, pairs: Pairs, end: End) -> Products:
        """H[e] (Ubar_r^1 - Ubar_r^0) for heads, and with the transpose for tails."""
        (false, true), transpose = self.sides, end == "tail"
        if true.linear and dataclasses.replace(false, leaves=true.leaves) == true:
            factors = (side.factors(params, encoded.relations) for side in (true, false))
            difference = jax.tree.map(jnp.subtract, *factors)
            return true.apply(difference, encoded.entities, pairs, transpose=transpose)
        minus, plus = (
            side.apply(
                side.factors(params, encoded.relations),
                encoded.entities,
                pairs,
                transpose=transpose,
            )
            for side in self.sides
        )
        return Products(plus.rows() - minus.rows())

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        heads = self.sides[j].project(params, *encoded, queries.heads)
        return _dots(heads, encoded.entities, queries.tails.entities)

    def margins(self, params: Params, encoded: Encoded, queries: Queries) -> Array:
        """One product in place of two, on whichever end has fewer distinct pairs."""
        heads, tails = queries
        end: End = "tail" if tails.num_rows < heads.num_rows else "head"
        near, far = (heads, tails) if end == "head" else (tails, heads)
        return _dots(self._difference(params, encoded, near, end), encoded.entities, far.entities)

    def corrupted_margins(
        self, params: Params, encoded: Encoded, facts: Array, negatives: Array
    ) -> Array:
        """Two products for each fact, one for each end, in place of one for each negative."""
        if negatives.shape[1] <= 2:
            return super().corrupted_margins(params, encoded, facts, negatives)
        heads, tails = pack_triples(facts, self.num_relations)
        from_heads = self._difference(params, encoded, heads, "head").rows()
        from_tails = self._difference(params, encoded, tails, "tail").rows()
        kept, new = _replaced(facts, negatives)
        moved = Products(jnp.concatenate([from_heads, from_tails]), kept)
        return _dots(moved, encoded.entities, new).reshape(negatives.shape[:2])

    def completions(
        self, params: Params, encoded: Encoded, known: Array, relations: Array, missing: End
    ) -> Array:
        pairs = pack_pairs(known, relations, self.num_relations)
        return self._difference(params, encoded, pairs, _OTHER[missing]).rows() @ encoded.entities.T

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        h, r, t = triples.T
        return entities[h] * entities[t] * _norms(self.sides[j], blocks, relations, r)
