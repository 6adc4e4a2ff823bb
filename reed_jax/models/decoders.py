"""The decoders' equations: translational distance (TD), semantic matching (SM), or any function.

Each gives a triple two scores, f[0] for false and f[1] for true. Their difference is the margin.
Everything here follows from `score`; `shortcuts` has faster routes for matrices.
"""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax import ops
from reed_jax.checks import check_shape
from reed_jax.errors import InputError
from reed_jax.layers import safe_sqrt
from reed_jax.models.family import Bound, Family, capped, capped_bound
from reed_jax.models.leaves import Leaf
from reed_jax.ops import LazyRows, Pairs, Queries
from reed_jax.ops.layouts import single_relation
from reed_jax.pytrees import Params

End = Literal["head", "tail"]


class Encoded(NamedTuple):
    """What a decoder reads."""

    entities: Array  # H [entities, width]
    relations: Array | None  # R [original relations, width]; None if one-hot
    graph: Any = None  # for a `TripleModel`, which passes its own messages
    key: Array | None = None  # for its dropout

    @property
    def rows(self) -> tuple[Array, Array | None]:
        return self.entities, self.relations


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
        queries = Queries.of(negatives.reshape(-1, 3))
        return self.margins(params, encoded, queries).reshape(negatives.shape[:2])

    def completions(
        self,
        params: Params,
        encoded: Encoded,
        known: Array,
        relations: Array,
        missing: End,
        among: Array | None = None,
    ) -> Array:
        """Margins [n, entities] with every entity at the `missing` end of each of n pairs.

        With the ids `among`, only those entities are tried.
        """
        everyone = jnp.arange(len(encoded.entities)) if among is None else among

        @jax.checkpoint
        def complete(query: tuple[Array, Array]) -> Array:
            entity, relation = query
            given = single_relation(jnp.full_like(everyone, entity), relation)
            sought = single_relation(everyone, relation)
            queries = Queries(given, sought) if missing == "tail" else Queries(sought, given)
            return self.margins(params, encoded, queries)

        return jax.lax.map(complete, (known, relations))


def _norms(
    family: Family, blocks: Mapping[str, Bound], relations: Bound, ids: Array
) -> Bound | float:
    norms = family.norm(blocks, relations)
    return norms if isinstance(norms, int | float) else norms[ids]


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
        families = [family for side in self.sides for family in side if family is not None]
        return tuple(leaf for family in families for leaf in family.leaves)

    def normalized(self, encoded: Encoded) -> Encoded:
        if self.floor is None:
            return encoded
        return encoded._replace(entities=capped(encoded.entities, self.floor))

    def moved(self, j: int, params: Params, encoded: Encoded, pairs: Pairs, end: End) -> LazyRows:
        """H[h] Wbar_r + R[r] Ubar_r for heads, and H[t] V_r - R[r] Ubar_r for tails."""
        H, R = encoded.rows
        head, translation, tail = self.sides[j]
        projected = (head if end == "head" else tail).project(params, H, R, pairs)
        if translation is None:
            return projected
        shifts = translation.own(params, R, R)
        return projected.shifted(shifts if end == "head" else -shifts, pairs.relations)

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        encoded = self.normalized(encoded)
        heads = self.moved(j, params, encoded, queries.heads, "head")
        tails = self.sides[j].tail.project(params, *encoded.rows, queries.tails)
        return -safe_sqrt(ops.squared_distances(heads, tails))

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        head, translation, tail = self.sides[j]
        h, r, t = triples.T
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

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        heads = self.sides[j].project(params, *encoded.rows, queries.heads)
        return ops.dots(heads, LazyRows(encoded.entities, queries.tails.entities))

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        h, r, t = triples.T
        return entities[h] * entities[t] * _norms(self.sides[j], blocks, relations, r)


class TripleRows(NamedTuple):
    """What a free-form score reads of one triple."""

    head: Array  # H[h]
    relation: Array | None  # R[r]; None if the encoder gives no R
    tail: Array  # H[t]
    relation_id: Array  # r, to look up leaves of your own


@dataclasses.dataclass(frozen=True)
class FreeForm(abc.ABC):
    """One of a triple's two scores, as any function of its rows and of `leaves`.

    A model with it trains, ranks, saves and gets certificates. No margin bound is proved for it.
    """

    leaves: tuple[Leaf, ...]

    def __post_init__(self) -> None:
        for leaf in self.leaves:
            if len(leaf.shape) < 2:
                raise InputError(
                    f"{leaf.name} has shape {leaf.shape}, so weight normalization would take each "
                    "entry for a matrix. Give a vector the shape (1, width)."
                )

    @abc.abstractmethod
    def score(self, params: Params, triple: TripleRows) -> Array:
        """The score of one triple: a scalar. `params[leaf.name]` is a leaf's array."""


@dataclasses.dataclass(frozen=True)
class FreeFormDecoder(Decoder):
    """Maps each score over the triples, so that no triple's score can depend on another."""

    sides: tuple[FreeForm, FreeForm]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaf for side in self.sides for leaf in side.leaves)

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        H, R = encoded.rows
        side, ids = self.sides[j], queries.heads.relations

        def score_one(triple: TripleRows) -> Array:
            score = side.score(params, triple)
            check_shape(f"{type(side).__name__}.score", score, (), "Return one number.")
            return score

        relations = None if R is None else ops.take(R, ids)
        heads, tails = (ops.take(H, pairs.entities) for pairs in queries)
        return jax.vmap(score_one)(TripleRows(heads, relations, tails, ids))

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        raise InputError(
            f"{type(self.sides[j]).__name__} is a free-form decoder. The margin bounds and order "
            "terms are proved only for TD and SM scores; use `certify_split` for a guarantee."
        )
