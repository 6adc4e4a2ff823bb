"""Learns from labels how to weigh the sources: ReED, the graph's evidence, and columns.

A *part* reads some of the sources. It is a logistic regression, whose weights are drawn towards
what the graph alone suggests, averaged with boosted trees. With few labels the trees get no share
and the weights stay near their start. Cross-validation sets the share, and chooses among the parts.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from reed_jax.curate.judging.trees import Trees, cross_validate, fit_trees
from reed_jax.evaluation.minimizing import minimize

FOLDS = 5
_LEAST_TO_VALIDATE = 3  # examples of each label
_LEAST_FOR_TREES = 40
_LOOSENESS = (0.3, 1.0, 3.0)  # multiples of the sources' spreads, among which validation chooses
_TREE_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_OFFSET_SPREAD = 3.0


class Source(NamedTuple):
    """Numbers about some triples, in the two forms that a part reads."""

    linear: sparse.csr_array  # [n, k], each column on a scale of about 1
    means: np.ndarray  # [k] the weights before any label
    spreads: np.ndarray  # [k] how far labels are expected to move them
    numbers: np.ndarray  # [n, m] for the trees

    def take(self, rows: np.ndarray) -> "Source":
        return self._replace(linear=self.linear[rows], numbers=self.numbers[rows])


Sources = Mapping[str, Source]


def side_by_side(sources: Sequence[Source]) -> Source:
    linear, means, spreads, numbers = zip(*sources, strict=True)
    return Source(sparse.hstack(linear, "csr"), *map(np.hstack, (means, spreads, numbers)))


def _joined(sources: Sources, names: Sequence[str]) -> Source:
    """Every part reads the relation, which comes first."""
    return side_by_side([sources[name] for name in ("relation", *names)])


def _logistic(source: Source, labels: np.ndarray, looseness: float) -> np.ndarray:
    """The most probable weights, and last the offset, under a normal prior."""
    read = np.flatnonzero(np.bincount(source.linear.indices, minlength=len(source.means)))
    spreads = np.append(looseness * source.spreads[read], _OFFSET_SPREAD)
    design = sparse.hstack([source.linear[:, read], np.ones((len(labels), 1))], "csr")
    start, signs = source.linear @ source.means, 2.0 * labels - 1
    # In units of its own curvature each weight is about as hard to move, which speeds the search.
    units = (1 / spreads**2 + (design * design).sum(axis=0) / 8) ** -0.5
    design, precisions = (design * units).tocsr(), (units / spreads) ** 2
    transposed = design.T.tocsr()

    def objective(moves: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (start + design @ moves)
        loss = np.logaddexp(0, -margins).sum() + (precisions * moves**2).sum() / 2
        return loss, precisions * moves - transposed @ (signs * special.expit(-margins))

    best = minimize(objective, np.zeros(len(units)), options={"maxiter": 100, "ftol": 1e-6})
    weights = np.append(source.means, 0.0)
    weights[np.append(read, -1)] += best * units
    return weights


def _apply(weights: np.ndarray, source: Source) -> np.ndarray:
    return source.linear @ weights[:-1] + weights[-1]


def _rarer(labels: np.ndarray) -> int:
    """How many examples have the rarer label."""
    return int(min(labels.sum(), (~labels).sum()))


def _losses(log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, -log_odds * (2.0 * labels - 1))


@dataclasses.dataclass(frozen=True)
class Part:
    reads: tuple[str, ...]  # the names of its sources
    weights: np.ndarray
    trees: Trees = dataclasses.field(default_factory=Trees)
    tree_share: float = 0.0

    def log_odds(self, sources: Sources) -> np.ndarray:
        source = _joined(sources, self.reads)
        linear, trees = _apply(self.weights, source), self.trees.log_odds(source.numbers)
        return linear + self.tree_share * (trees - linear)


def _fit_part(
    sources: Sources, reads: tuple[str, ...], labels: np.ndarray, folds: np.ndarray, seed: int
) -> tuple[Part, np.ndarray]:
    """The part, and each example's log odds by one that was fitted without its fold."""
    source = _joined(sources, reads)

    def held_out(looseness: float) -> np.ndarray:
        log_odds = np.zeros(len(labels))
        for fold in np.unique(folds):
            held = folds == fold
            weights = _logistic(source.take(~held), labels[~held], looseness)
            log_odds[held] = _apply(weights, source.take(held))
        return log_odds

    tried = {looseness: held_out(looseness) for looseness in _LOOSENESS}
    looseness = min(tried, key=lambda each: _losses(tried[each], labels).sum())
    weights, linear = _logistic(source, labels, looseness), tried[looseness]
    if not reads or _rarer(labels) < _LEAST_FOR_TREES:
        return Part(reads, weights), linear
    rounds, by_trees = cross_validate(source.numbers, labels, folds, seed)
    mixed = {share: linear + share * (by_trees - linear) for share in _TREE_SHARES}
    share = min(mixed, key=lambda each: _losses(mixed[each], labels).sum())
    trees = fit_trees(source.numbers, labels, rounds, seed) if share else Trees()
    return Part(reads, weights, trees, share), mixed[share]


def _best(held_out: Mapping[str, np.ndarray], labels: np.ndarray) -> str:
    """The last part, which reads the most, unless another beats it by more than chance would."""
    losses = {name: _losses(log_odds, labels) for name, log_odds in held_out.items()}
    whole, errors = list(losses)[-1], 0.5 if _rarer(labels) >= _LEAST_FOR_TREES else 2.0

    def excess(name: str) -> float:
        gaps = losses[name] - losses[whole]
        return gaps.mean() + errors * gaps.std() / np.sqrt(len(gaps))

    return min(reversed(losses), key=excess)


def parts_of(sources: Sources) -> dict[str, tuple[str, ...]]:
    """Each source alone, all but the columns, and all: the one that reads the most is last."""
    names = tuple(name for name in sources if name != "relation")
    plain = tuple(name for name in names if name != "columns")
    choices = dict.fromkeys([(), *((name,) for name in names), plain, names])
    return {"+".join(reads) or "relation": reads for reads in sorted(choices, key=len)}


class Combined(NamedTuple):
    parts: dict[str, Part]
    chosen: str
    chosen_without_columns: str
    held_out: dict[str, np.ndarray]  # each part's, for the counted examples; none if too few


def combine(
    sources: Sources,
    parts: Mapping[str, tuple[str, ...]],
    labels: np.ndarray,
    seed: int,
    originals: np.ndarray | None = None,
) -> Combined:
    """Fits `parts`, which name their sources, the one that reads the most last.

    An example may be an altered copy of another: `originals` then gives the row that each stems
    from. A copy stays in its original's fold, and has no say in the choice.
    """
    originals = np.arange(len(labels)) if originals is None else originals
    counted = originals == np.arange(len(labels))
    plain = [name for name, reads in parts.items() if "columns" not in reads]
    if _rarer(labels[counted]) < _LEAST_TO_VALIDATE:
        weights = {n: _logistic(_joined(sources, r), labels, 1.0) for n, r in parts.items()}
        fitted = {name: Part(parts[name], weights[name]) for name in parts}
        return Combined(fitted, list(parts)[-1], plain[-1], {})
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels, ~counted))
    folds = (np.argsort(order) % FOLDS)[originals]
    fitted, held_out = {}, {}
    for name, reads in parts.items():
        fitted[name], log_odds = _fit_part(sources, reads, labels, folds, seed)
        held_out[name] = log_odds[counted]
    without_columns = _best({name: held_out[name] for name in plain}, labels[counted])
    return Combined(fitted, _best(held_out, labels[counted]), without_columns, held_out)
