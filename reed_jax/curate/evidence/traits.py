"""Evidence from what entities have in common.

A *trait* is a step to a given entity, such as "was born in Paris". A triple claims one trait for
its head and one for its tail. Each trait that an end already has gives a rule: of the other
entities that have it, so many have the claimed trait too.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from reed_jax.curate.evidence.graph import Counts, Graph, largest, spans

MOST_TRAITS = 48  # of an entity, the commonest first, so that a hub costs no more than that
_MOST_COMPARED = 12  # holders of the claimed trait, for the likeness of the most alike
_DOUBT = 2  # holders that are added to a rule's count


class Rules(NamedTuple):
    """For some claims, one rule for each trait that the claim's entity shares with another."""

    rows: np.ndarray  # the claim
    traits: np.ndarray
    support: np.ndarray  # other holders of the trait that have the claimed one
    comparable: np.ndarray  # other holders that take the claim's step to anywhere
    total: np.ndarray  # other holders
    base: np.ndarray  # the share of all who take the step that have the claimed trait

    @property
    def confidence(self) -> np.ndarray:
        """Among the comparable holders, drawn towards `base`."""
        return (self.support + _DOUBT * self.base) / (self.comparable + _DOUBT)

    @property
    def log_lift(self) -> np.ndarray:
        return np.log(self.confidence / self.base)


class Traits:
    """A trait's id is the place, in `graph.uses`, of its entity and the step back from it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.num_holders = graph.uses.values
        shape = (graph.size, len(self.num_holders))
        traits = self.id_of(graph.steps, graph.targets)
        ones = np.ones(len(traits), np.float32)
        self.holders = sparse.csr_array((ones, (traits, graph.sources)), shape[::-1])

        order = np.lexsort((-self.num_holders[traits], graph.sources))
        is_early = np.arange(len(order)) - graph.starts[graph.sources] < MOST_TRAITS
        kept = order[is_early & (self.num_holders[traits[order]] > 1)]
        self._kept = sparse.csr_array((ones[kept], (graph.sources[kept], traits[kept])), shape)
        self._totals = np.bincount(traits[kept], minlength=shape[1])
        self._comparable = Counts.from_sparse((graph.use_matrix > 0).T @ self._kept)

        weighted = self._kept * np.log1p(graph.size / np.maximum(self.num_holders, 1))
        lengths = np.sqrt((weighted * weighted).sum(axis=1))
        self._profiles = (weighted * (1 / np.maximum(lengths, 1e-9))[:, None]).tocsr()

    def id_of(self, steps: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._graph.uses.places(targets, self._graph.inverse(steps))

    def meaning(self, trait: int) -> tuple[int, int]:
        """The trait's step and its target."""
        target, back = np.divmod(self._graph.uses.keys[trait], self._graph.num_steps)
        return int(self._graph.inverse(back)), int(target)

    def holders_of(self, trait: int) -> np.ndarray:
        return self.holders.indices[self.holders.indptr[trait] : self.holders.indptr[trait + 1]]

    def targets_of(self, entity: int, step: int) -> np.ndarray:
        """Where the step leads from the entity."""
        return self.holders_of(self._graph.uses.places(np.array([entity]), np.array([step]))[0])

    def rules(self, entities: np.ndarray, steps: np.ndarray, targets: np.ndarray) -> Rules:
        graph, claimed = self._graph, self.id_of(steps, targets)
        distinct, ranks = np.unique(claimed, return_inverse=True)
        together = Counts.from_sparse(self.holders[distinct] @ self._kept)
        starts = self._kept.indptr
        rows, places = spans(starts[entities], starts[entities + 1] - starts[entities])
        traits = self._kept.indices[places]
        takes_step = graph.uses.at(entities, steps) > 0
        return Rules(
            rows,
            traits,
            support=together.at(ranks[rows], traits),
            comparable=self._comparable.at(steps[rows], traits) - takes_step[rows],
            total=self._totals[traits] - 1,
            base=((self.num_holders[claimed] + 0.5) / (graph.step_users[steps] + 1))[rows],
        )

    def likeness(
        self, entities: np.ndarray, steps: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each claim and some holders of its trait: the claim, the holder, and the cosine."""
        claimed = self.id_of(steps, targets)
        counts = np.minimum(self.num_holders[claimed], _MOST_COMPARED)
        rows, places = spans(self.holders.indptr[claimed], counts)
        others = self.holders.indices[places]
        products = self._profiles[entities[rows]] * self._profiles[others]
        return rows, others, np.asarray(products.sum(axis=1)).ravel()

    def evidence(
        self, entities: np.ndarray, steps: np.ndarray, targets: np.ndarray
    ) -> dict[str, np.ndarray]:
        size, rules = len(entities), self.rules(entities, steps, targets)
        rows, lifts = rules.rows, rules.log_lift

        def mean(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
            sizes = np.bincount(owners, minlength=size)
            return np.bincount(owners, values, size) / np.where(sizes, sizes, np.nan)

        typed = (rules.comparable + 0.1) / (rules.total + 1)
        pairs, _, cosines = self.likeness(entities, steps, targets)
        return {
            "trait_rule": largest(rows, rules.support / (rules.total + _DOUBT), size, np.nan),
            "trait_confidence": largest(rows, rules.confidence, size, np.nan),
            "mean_trait_confidence": mean(rows, rules.confidence),
            "highest_lift": largest(rows, lifts, size, np.nan),
            "lowest_lift": -largest(rows, -lifts, size, np.nan),
            "mean_lift": mean(rows, lifts),
            "supporting_traits": mean(rows, rules.support > 0),
            "trait_support": largest(rows, rules.support, size, np.nan),
            "pooled_confidence": mean(rows, rules.support) / (mean(rows, rules.comparable) + 1),
            "fits_relation": mean(rows, np.log(typed)),
            "most_alike": largest(pairs, cosines, size, np.nan),
            "mean_alike": mean(pairs, cosines),
        }
