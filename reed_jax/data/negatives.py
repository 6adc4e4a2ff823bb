"""Generates false triples by replacing the head or the tail of a fact."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from reed_jax.data.splits import canonical, generator
from reed_jax.errors import InputError
from reed_jax.records import SPLITS, Dataset, Labelled, among, triple_keys

_LOG = logging.getLogger("reed_jax")
_ROUNDS = 20
_HELD_OUT_KINDS = (0.2, 0.4, 0.4)  # as `EndSwapper.swap` takes them


class _Taken:
    """The triples that a new negative may not equal."""

    def __init__(self, parts: list[np.ndarray], num_entities: int, num_relations: int) -> None:
        self._sizes = (num_entities, num_relations)
        self._keys = np.concatenate([triple_keys(part, *self._sizes) for part in parts])
        self._keys.sort()

    def free(self, triples: np.ndarray) -> np.ndarray:
        """The rows that are not taken; of equal rows, the first."""
        keys, rows = np.unique(triple_keys(triples, *self._sizes), return_index=True)
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return rows[self._keys[places] != keys]

    def add(self, triples: np.ndarray) -> None:
        keys = np.sort(triple_keys(triples, *self._sizes))
        self._keys = np.insert(self._keys, np.searchsorted(self._keys, keys), keys)


def sample_negatives(
    facts: np.ndarray,
    num_entities: int,
    num_relations: int,
    rng: np.random.Generator,
    *,
    known: np.ndarray | None = None,
) -> np.ndarray:
    """One negative per fact: int32 [n, 3], distinct, and neither a fact nor among `known`.

    Each is its fact with the head or the tail, at even odds, replaced by a uniform entity. Where
    draws keep failing, the free replacements are listed, so the search always ends. Facts that have
    none left get no negative, with a warning; if no fact has one, that is an error.
    """
    taken = _Taken([facts] if known is None else [facts, known], num_entities, num_relations)
    negatives, waiting = facts.astype(np.int32), np.arange(len(facts))
    for column in [None] * _ROUNDS + [2, 0]:
        if not waiting.size:
            break
        if column is None:
            rows, found = _draw(facts[waiting], taken, num_entities, rng)
        else:
            rows, found = _enumerate(facts[waiting], column, taken, num_entities, rng)
        negatives[waiting[rows]] = found
        taken.add(found)
        waiting = np.delete(waiting, rows)
    _report_shortage(len(waiting), len(facts))
    return np.delete(negatives, waiting, axis=0)


def _draw(
    facts: np.ndarray, taken: _Taken, num_entities: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One blind try per fact. Returns the rows that succeeded, and their negatives."""
    size, tries = len(facts), facts.copy()
    tries[np.arange(size), 2 * rng.integers(2, size=size)] = rng.integers(num_entities, size=size)
    rows = taken.free(tries)
    return rows, tries[rows]


def _enumerate(
    facts: np.ndarray, column: int, taken: _Taken, num_entities: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Shares out the free values of `column` among facts that agree in the other two."""
    _, groups, sizes = np.unique(
        np.delete(facts, column, axis=1), axis=0, return_inverse=True, return_counts=True
    )
    rows, found = [], []
    for members in np.split(np.argsort(groups.ravel(), kind="stable"), np.cumsum(sizes)[:-1]):
        tries = np.tile(facts[members[0]], (num_entities, 1))
        tries[:, column] = np.arange(num_entities)
        chosen = rng.permutation(taken.free(tries))[: len(members)]
        rows.append(members[: len(chosen)])
        found.append(tries[chosen])
    return np.concatenate(rows), np.concatenate(found)


def _report_shortage(missing: int, wanted: int) -> None:
    if not missing:
        return
    report = (
        f"The graph is too dense to supply a negative for {missing:,} of {wanted:,} facts: every"
        " other head or tail gives a known triple or a negative already in use."
    )
    if missing == wanted:
        raise InputError(f"{report} Supply false triples in a label column.")
    _LOG.warning("%s Going on with %s negatives.", report, f"{wanted - missing:,}")


def one_in_each(
    rng: np.random.Generator, wanted: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each of the groups `wanted`, a row of `groups` by weight; any row if it has none."""
    order = np.argsort(groups, kind="stable")
    totals = np.append(0, np.cumsum(weights[order]))
    first, end = (np.searchsorted(groups[order], wanted, side) for side in ("left", "right"))
    first, end = np.where(first == end, 0, first), np.where(first == end, len(order), end)
    places = np.searchsorted(totals, rng.uniform(totals[first], totals[end]), "right") - 1
    return order[np.minimum(places, end - 1)]


class EndSwapper:
    """Replaces one end of a fact by an entity of the facts `donors`, a random part of `graph`.

    The new end is then as much a stranger to the rest of the graph as a donor's own. One that was
    drawn from all entities would, on a sparse graph, give a negative away by being better known.
    """

    def __init__(self, donors: np.ndarray, graph: np.ndarray) -> None:
        self._donors = donors
        self._degrees = np.bincount(graph[:, ::2].ravel())[donors[:, ::2].ravel()]
        size = int(graph[:, 1].max()) + 1
        self._uses, users = {}, {}
        for end in (0, 2):
            keys, own = (x[:, end].astype(np.int64) * size + x[:, 1] for x in (graph, donors))
            distinct, counts = np.unique(keys, return_counts=True)
            self._uses[end] = counts[np.searchsorted(distinct, own)]
            users[end] = np.bincount(distinct % size, minlength=size)
        # Another head for a many-to-one relation often makes a true triple, so it is rare.
        self._head_shares = np.clip(users[2] / np.maximum(users[0] + users[2], 1), 0.1, 0.9)

    def swap(
        self, rng: np.random.Generator, facts: np.ndarray, kinds: Sequence[float]
    ) -> np.ndarray:
        """A changed copy of each of `facts`, which are in the graph. It may be a fact itself.

        `kinds` are the shares whose new end is any entity, any of those that the relation has in
        that place, and that of another fact of the relation.
        """
        donors, relations, swapped = self._donors, facts[:, 1], facts.copy()
        ends = np.where(rng.random(len(facts)) < self._head_shares[relations], 0, 2)
        chosen = rng.choice(3, len(facts), p=kinds)
        chances = 1 / self._degrees
        anyone = rng.choice(donors[:, ::2].ravel(), len(facts), p=chances / chances.sum())
        for end in (0, 2):
            alike, common = (
                donors[one_in_each(rng, relations, donors[:, 1], weights), end]
                for weights in (1 / self._uses[end], np.ones(len(donors)))
            )
            swapped[ends == end, end] = np.choose(chosen, [anyone, alike, common])[ends == end]
        return swapped


def held_out_negatives(
    facts: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Up to one negative for each held-out fact, made of nothing but those facts.

    They are distinct, and neither loops nor among `known`. So if the facts are noise, nothing that
    was learned from other facts can tell the two apart.
    """
    found, waiting = [facts[:0]], facts
    if not len(facts):
        return facts
    swapper = EndSwapper(facts, facts)
    taken = _Taken([facts, known], *(int(max(facts.max(), known.max(initial=0))) + 1,) * 2)
    for _ in range(_ROUNDS):
        tries = swapper.swap(rng, waiting, _HELD_OUT_KINDS)
        rows = taken.free(tries)
        rows = rows[tries[rows, 0] != tries[rows, 2]]
        taken.add(tries[rows])
        found.append(tries[rows])
        waiting = np.delete(waiting, rows, axis=0)
    return np.concatenate(found)


def _is_made_of(negatives: np.ndarray, facts: np.ndarray) -> bool:
    """Whether each negative is one of `facts` with an end replaced by one of their entities."""
    pairs = [among(negatives * kept, facts * kept) for kept in ([1, 1, 0], [0, 1, 1])]
    return bool((pairs[0] | pairs[1]).all() and np.isin(negatives[:, ::2], facts[:, ::2]).all())


def _generated(dataset: Dataset) -> dict[str, np.ndarray]:
    ends = np.cumsum([dataset.train.size, dataset.valid.size])
    return dict(zip(SPLITS, np.split(dataset.generated, ends), strict=True))


def with_own_negatives(
    dataset: Dataset, splits: Sequence[str], known: np.ndarray | None = None
) -> Dataset:
    """`dataset`, with the generated negatives of `splits` drawn anew from each one's own facts.

    Negatives that were made before the split are mostly copies of training facts, which gives them
    away. The result is not a uniform split of a fixed pool, as the bounds need, so it is "random".
    No negative equals a triple of `known`.
    """
    parts, is_generated = {split: getattr(dataset, split) for split in SPLITS}, _generated(dataset)
    redrawn = [split for split in splits if is_generated[split].any()]
    if not redrawn:
        return dataset
    is_one_per_fact = dataset.generated[~dataset.full.labels].all()
    generated = [parts[s].triples[is_generated[s]] for s in parts if s not in redrawn]
    parts |= {split: parts[split].take(~is_generated[split]) for split in redrawn}
    others = [] if known is None else [known]
    for split in redrawn:
        rng, facts = generator(dataset.split_seed, split), canonical(parts[split]).positives
        taken = np.concatenate([*others, *(part.triples for part in parts.values())])
        if split == "train":
            false = sample_negatives(
                facts, dataset.num_entities, dataset.num_relations, rng, known=taken
            )
        else:
            false = held_out_negatives(facts, taken, rng)
        if not is_one_per_fact:
            false = rng.permutation(false)[: is_generated[split].sum()]
        generated.append(false)
        parts[split] = Labelled.join([parts[split], Labelled(false, np.zeros(len(false), bool))])
    return dataclasses.replace(
        dataset,
        **parts,
        split="random" if dataset.split == "uniform" else dataset.split,
        generated_triples=np.concatenate(generated),
    )


def with_fair_held_out(dataset: Dataset) -> Dataset:
    """`dataset`, with new negatives for a held-out split whose generated ones are not its own."""
    _, valid, test = _generated(dataset).values()
    held_out = {"valid": (dataset.valid, valid), "test": (dataset.test, test)}
    unfair = [
        s for s, (x, rows) in held_out.items() if not _is_made_of(x.triples[rows], x.positives)
    ]
    return with_own_negatives(dataset, unfair)
