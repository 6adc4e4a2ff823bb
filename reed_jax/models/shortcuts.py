"""Faster routes to the decoders' margins, for families that are linear in their rows.

Each method gives the result of the one that it overrides, which the tests compare it with.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax import ops
from reed_jax.layers import safe_sqrt
from reed_jax.models.decoders import Encoded, End, Semantic, Translational
from reed_jax.models.family import Family
from reed_jax.models.matrices import Dense, Identity
from reed_jax.ops import LazyRows, Pairs, Queries, take
from reed_jax.ops.layouts import joined_ends, single_relation
from reed_jax.pytrees import Params

_OTHER_END: dict[End, End] = {"head": "tail", "tail": "head"}


def replaced_entities(facts: Array, negatives: Array) -> tuple[Array, Array]:
    """Each negative's kept end, among the facts' heads and then tails, and its new entity."""
    new_head = negatives[..., 0] != facts[:, :1]
    kept = jnp.arange(len(facts))[:, None] + len(facts) * new_head
    return kept.ravel(), jnp.where(new_head, negatives[..., 0], negatives[..., 2]).ravel()


def _only(encoded: Encoded, among: Array | None) -> Encoded:
    return encoded if among is None else encoded._replace(entities=take(encoded.entities, among))


def _squared_lengths(rows: Array) -> Array:
    return jnp.sum(jnp.square(rows), axis=1)


@jax.checkpoint
def _each_dots(tables: list[Array], slots: Array, entities: Array, ids: Array) -> list[Array]:
    rows = take(entities, ids)
    return [jnp.sum(take(table, slots) * rows, axis=1) for table in tables]


def _distances(tables: list[Array], slots: Array, entities: Array, ids: Array) -> list[Array]:
    """||table[slots] - entities[ids]|| for each table. The square is expanded, for speed."""
    lengths = take(_squared_lengths(entities), ids)
    return [
        safe_sqrt(take(_squared_lengths(table), slots) - 2 * cross + lengths)
        for table, cross in zip(tables, _each_dots(tables, slots, entities, ids), strict=True)
    ]


class LinearTranslational(Translational):
    @property
    def _has_free_matrices(self) -> bool:
        """Whether Wbar_r and V_r are free and of one shape, and both scores have a Ubar_r."""
        families = [family for side in self.sides for family in (side.head, side.tail)]
        shapes = {leaf.shape for family in families for leaf in family.leaves}
        is_dense = all(type(family) is Dense for family in families)
        return is_dense and len(shapes) == 1 and all(side.translation for side in self.sides)

    def margins(self, params: Params, encoded: Encoded, queries: Queries) -> Array:
        """On tiles of one height, one product serves both ends of both scores: few kernels."""
        ends = joined_ends(queries, self.num_relations) if self._has_free_matrices else None
        if ends is None:
            return super().margins(params, encoded, queries)
        H, R = self.normalized(encoded).rows
        of_heads = jnp.concatenate([side.head.factors(params, R) for side in self.sides], axis=2)
        of_tails = jnp.concatenate([side.tail.factors(params, R) for side in self.sides], axis=2)
        projected = self.sides[0].head.apply(jnp.concatenate([of_heads, of_tails]), H, ends)
        shifts = [side.translation.own(params, R, R) for side in self.sides if side.translation]
        only_heads = ((0, self.num_relations), (0, 0))
        scored = jnp.hstack([rows[: self.num_relations] for rows in shifts])
        moved = projected.shifted(jnp.pad(scored, only_heads), ends.relations)
        heads, tails = moved.rows().reshape(2, len(queries.heads.entities), 2, -1)
        distances = safe_sqrt(jnp.sum(jnp.square(heads - tails), axis=2))
        return distances[:, 0] - distances[:, 1]

    def corrupted_margins(
        self, params: Params, encoded: Encoded, facts: Array, negatives: Array
    ) -> Array:
        """Where entities are not projected, as in TransE, only a fact's own ends are moved."""
        families = [family for side in self.sides for family in (side.head, side.tail)]
        if any(type(family) is not Identity for family in families):
            return super().corrupted_margins(params, encoded, facts, negatives)
        encoded = self.normalized(encoded)
        heads, tails = Queries.of(facts)

        def both_ends(j: int) -> Array:
            from_heads = self.moved(j, params, encoded, heads, "head").rows()
            from_tails = self.moved(j, params, encoded, tails, "tail").rows()
            return jnp.concatenate([from_heads, from_tails])

        kept, new = replaced_entities(facts, negatives)
        false, true = _distances([both_ends(0), both_ends(1)], kept, encoded.entities, new)
        return (false - true).reshape(negatives.shape[:2])

    def completions(
        self,
        params: Params,
        encoded: Encoded,
        known: Array,
        relations: Array,
        missing: End,
        among: Array | None = None,
    ) -> Array:
        """Expands ||q - x M_r||^2, so that no array is [n, entities, width]."""
        encoded = self.normalized(encoded)
        sought = _only(encoded, among)
        H, R = sought.rows
        given = Pairs(known, relations)
        each_target = Pairs(jnp.arange(len(known)), relations)

        def distances(j: int) -> Array:
            far: Family = getattr(self.sides[j], missing)
            targets = self.moved(j, params, encoded, given, _OTHER_END[missing]).rows()

            def project(rows: Array) -> Array:
                return far.project(params, rows, R, each_target).rows()

            _, times_transpose = jax.vjp(project, jnp.zeros_like(H, shape=(len(known), H.shape[1])))
            cross = times_transpose(targets)[0] @ H.T
            lengths = self._projected_lengths(far, params, sought, relations)
            return safe_sqrt(_squared_lengths(targets)[:, None] - 2 * cross + lengths)

        return distances(0) - distances(1)

    def _projected_lengths(
        self, family: Family, params: Params, encoded: Encoded, relations: Array
    ) -> Array:
        """||H[v] M_r||^2 as [n, entities], computed one distinct relation at a time."""
        if type(family) is Identity:
            return _squared_lengths(encoded.entities)[None]
        everyone = jnp.arange(len(encoded.entities))

        @jax.checkpoint
        def under(relation: Array) -> Array:
            pairs = single_relation(everyone, relation)
            return _squared_lengths(family.project(params, *encoded.rows, pairs).rows())

        size = min(len(relations), self.num_relations)
        distinct, ranks = jnp.unique(relations, size=size, return_inverse=True)
        return jax.lax.map(under, distinct)[ranks]


class LinearSemantic(Semantic):
    def _difference(self, params: Params, encoded: Encoded, pairs: Pairs, end: End) -> LazyRows:
        """H[e] (Ubar_r^1 - Ubar_r^0) for heads, and with the transpose for tails."""
        H, R = encoded.rows
        false, true = self.sides
        false_factors, true_factors = false.factors(params, R), true.factors(params, R)
        transpose = end == "tail"
        same_kind = dataclasses.replace(false, leaves=true.leaves) == true
        if true.linear and same_kind:
            difference = jax.tree.map(jnp.subtract, true_factors, false_factors)
            return true.apply(difference, H, pairs, transpose=transpose)
        plus = true.apply(true_factors, H, pairs, transpose=transpose)
        minus = false.apply(false_factors, H, pairs, transpose=transpose)
        return LazyRows(plus.rows() - minus.rows())

    def margins(self, params: Params, encoded: Encoded, queries: Queries) -> Array:
        """One product in place of two, on whichever end has fewer distinct pairs."""
        heads, tails = queries
        end: End = "tail" if tails.num_rows < heads.num_rows else "head"
        near, far = (heads, tails) if end == "head" else (tails, heads)
        projected = self._difference(params, encoded, near, end)
        return ops.dots(projected, LazyRows(encoded.entities, far.entities))

    def corrupted_margins(
        self, params: Params, encoded: Encoded, facts: Array, negatives: Array
    ) -> Array:
        """Two products for each fact, one for each end, in place of one for each negative."""
        if negatives.shape[1] <= 2:
            return super().corrupted_margins(params, encoded, facts, negatives)
        heads, tails = Queries.of(facts)
        from_heads = self._difference(params, encoded, heads, "head").rows()
        from_tails = self._difference(params, encoded, tails, "tail").rows()
        kept, new = replaced_entities(facts, negatives)
        projected = LazyRows(jnp.concatenate([from_heads, from_tails]), kept)
        return ops.dots(projected, LazyRows(encoded.entities, new)).reshape(negatives.shape[:2])

    def completions(
        self,
        params: Params,
        encoded: Encoded,
        known: Array,
        relations: Array,
        missing: End,
        among: Array | None = None,
    ) -> Array:
        projected = self._difference(params, encoded, Pairs(known, relations), _OTHER_END[missing])
        return projected.rows() @ _only(encoded, among).entities.T
