"""Learns from labels how to weigh the sources: ReED, the graph's evidence, names and columns.

A *part* reads the relation and some of the sources. It is a logistic regression, whose weights are
drawn towards their starts, averaged with boosted trees. With few labels the trees get no share.
Cross-validation sets the share, and puts the parts in order.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from reed_jax.curate.judging.trees import Trees, cross_validate, fit_trees
from reed_jax.evaluation.minimizing import minimize

_FOLDS = 5
# Examples of each label that cross-validation needs: to report on the parts, and to weigh them.
_LEAST_TO_REPORT, _LEAST_TO_CHOOSE = 3, 20
_UNTESTED_LOOSENESS = 0.5
_LEAST_FOR_TREES = 40
_LOOSENESS = (0.3, 1.0, 3.0)  # multiples of the sources' spreads, among which validation chooses
_TREE_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_ERRORS = 0.5  # standard errors by which a part must beat the whole
_OFFSET_SPREAD = 3.0
_TRUST_SPREAD = 0.8  # of the factor on all the starting weights together, about 1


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


def _read(sources: Sources, reads: Sequence[str]) -> dict[str, Source]:
    """Every part reads the relation, which comes first."""
    return {name: x for name, x in sources.items() if name.split("/")[0] in ("relation", *reads)}


def _logistic(source: Source, labels: np.ndarray, looseness: float) -> np.ndarray:
    """The most probable weights, and last the offset, under a normal prior.

    The starting weights share one more factor, so a few labels can take all their trust away.
    """
    read = np.flatnonzero(np.bincount(source.linear.indices, minlength=len(source.means)))
    spreads = np.append(looseness * source.spreads[read], [_OFFSET_SPREAD, _TRUST_SPREAD])
    start, signs = source.linear @ source.means, 2.0 * labels - 1
    common = np.column_stack([np.ones(len(labels)), start])
    design = sparse.hstack([source.linear[:, read], common], "csr")
    # In units of its own curvature each weight is about as hard to move, which speeds the search.
    units = (1 / spreads**2 + (design * design).sum(axis=0) / 8) ** -0.5
    design, precisions = (design * units).tocsr(), (units / spreads) ** 2
    transposed = design.T.tocsr()

    def objective(moves: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (start + design @ moves)
        loss = np.logaddexp(0, -margins).sum() + (precisions * moves**2).sum() / 2
        return loss, precisions * moves - transposed @ (signs * special.expit(-margins))

    best = minimize(objective, np.zeros(len(units)), options={"maxiter": 100, "ftol": 1e-6})
    *moves, trust = best * units
    weights = np.append((1 + trust) * source.means, 0.0)
    weights[np.append(read, -1)] += moves
    return weights


def _apply(weights: np.ndarray, source: Source) -> np.ndarray:
    return source.linear @ weights[:-1] + weights[-1]


def _rarer(labels: np.ndarray) -> int:
    """How many examples have the rarer label."""
    return int(min(labels.sum(), (~labels).sum()))


def log_losses(log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, -log_odds * (2.0 * labels - 1))


@dataclasses.dataclass(frozen=True)
class Part:
    reads: tuple[str, ...]  # the names of its sources
    weights: np.ndarray
    typical: dict[str, float]  # the mean of each source's term in the regression
    trees: Trees = dataclasses.field(default_factory=Trees)
    tree_share: float = 0.0

    def log_odds(self, sources: Sources) -> np.ndarray:
        source = side_by_side(list(_read(sources, self.reads).values()))
        linear, trees = _apply(self.weights, source), self.trees.log_odds(source.numbers)
        return linear + self.tree_share * (trees - linear)

    def effects(self, sources: Sources) -> pd.DataFrame:
        """`log_odds` as a sum. The relation sets the start, and each other source moves it."""
        read = _read(sources, self.reads)
        linear = _terms(self.weights, read)
        linear -= [self.typical.get(name, 0.0) for name in read]
        linear["relation"] += self.weights[-1] + sum(self.typical.values())
        by_trees = self.trees.effects(np.hstack([source.numbers for source in read.values()]))
        ends = np.cumsum([source.numbers.shape[1] for source in read.values()])
        *own, common = (columns.sum(axis=1) for columns in np.split(by_trees, ends, axis=1))
        own[0] += common
        return linear + self.tree_share * (np.transpose(own) - linear)


def _terms(weights: np.ndarray, read: Sources) -> pd.DataFrame:
    """What each source adds to the regression."""
    each = np.split(weights, np.cumsum([len(source.means) for source in read.values()]))
    return pd.DataFrame({name: read[name].linear @ x for name, x in zip(read, each, strict=False)})


def _regression(
    read: Sources, reads: tuple[str, ...], labels: np.ndarray, looseness: float
) -> Part:
    weights = _logistic(side_by_side(list(read.values())), labels, looseness)
    return Part(reads, weights, _terms(weights, read).mean().fillna(0.0).to_dict())


def _fit_part(
    sources: Sources, reads: tuple[str, ...], labels: np.ndarray, folds: np.ndarray, seed: int
) -> tuple[Part, np.ndarray]:
    """The part, and each example's log odds by one that was fitted without its fold."""
    read = _read(sources, reads)
    source = side_by_side(list(read.values()))

    def held_out(looseness: float) -> np.ndarray:
        log_odds = np.zeros(len(labels))
        for fold in np.unique(folds):
            held = folds == fold
            weights = _logistic(source.take(~held), labels[~held], looseness)
            log_odds[held] = _apply(weights, source.take(held))
        return log_odds

    tried = {looseness: held_out(looseness) for looseness in _LOOSENESS}
    looseness = min(tried, key=lambda each: log_losses(tried[each], labels).sum())
    part, linear = _regression(read, reads, labels, looseness), tried[looseness]
    if not reads or _rarer(labels) < _LEAST_FOR_TREES:
        return part, linear
    rounds, by_trees = cross_validate(source.numbers, labels, folds, seed)
    mixed = {share: linear + share * (by_trees - linear) for share in _TREE_SHARES}
    share = min(mixed, key=lambda each: log_losses(mixed[each], labels).sum())
    trees = fit_trees(source.numbers, labels, rounds, seed) if share else Trees()
    return dataclasses.replace(part, trees=trees, tree_share=share), mixed[share]


def _in_order(held_out: Mapping[str, np.ndarray], labels: np.ndarray) -> list[str]:
    """The last part reads the most, and leads unless another beats it by more than chance would."""
    losses = {name: log_losses(log_odds, labels) for name, log_odds in held_out.items()}
    whole = list(losses)[-1]

    def excess(name: str) -> float:
        gaps = losses[name] - losses[whole]
        return gaps.mean() + _ERRORS * gaps.std() / np.sqrt(len(gaps))

    return sorted(reversed(losses), key=excess)


def _parts(sources: Sources, every_part: bool) -> dict[str, tuple[str, ...]]:
    """The sources of each part, by its name. The one that reads the most is last."""
    names = tuple(dict.fromkeys(name.split("/")[0] for name in sources if name != "relation"))
    left_out = [("reed", "evidence", "names"), ("reed", "evidence")]
    if every_part:  # a triple may lack its columns, or be one that ReED was trained on
        left_out += [names, ("columns",), ("reed",), ("reed", "columns")]
    choices: list[tuple[str, ...]] = [(name,) for name in names if every_part]
    choices += [tuple(name for name in names if name not in out) for out in (*left_out, ())]
    return {"+".join(reads) or "relation": reads for reads in sorted(choices, key=len)}


def _folds(relations: np.ndarray, labels: np.ndarray, counted: np.ndarray, seed: int) -> np.ndarray:
    """Each label is dealt out by relation, so that a fold leaves every rate much as it is."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), relations))
    folds = np.zeros(len(labels), int)
    for label in (False, True):
        rows = order[(counted & (labels == label))[order]]
        folds[rows] = np.arange(len(rows)) % _FOLDS
    return folds


class Combined(NamedTuple):
    parts: dict[str, Part]  # the best first
    held_out: dict[str, np.ndarray]  # each part's log odds for the counted examples; none if few
    counted: np.ndarray  # bool: the examples that are no copies


def combine(
    sources: Sources,
    labels: np.ndarray,
    seed: int,
    originals: np.ndarray | None = None,
    every_part: bool = True,
) -> Combined:
    """Fits a part on all the sources, one without the graph, one without names too, or every part.

    An example may be an altered copy of another: `originals` then gives the row that each stems
    from. A copy stays in its original's fold, and has no say in the order.
    """
    originals = np.arange(len(labels)) if originals is None else originals
    counted, parts = originals == np.arange(len(labels)), _parts(sources, every_part)
    if _rarer(labels[counted]) < (_LEAST_TO_REPORT if every_part else _LEAST_TO_CHOOSE):
        most_first = reversed(parts.items())
        fitted = {
            name: _regression(_read(sources, x), x, labels, _UNTESTED_LOOSENESS)
            for name, x in most_first
        }
        return Combined(fitted, {}, counted)
    folds = _folds(sources["relation"].numbers[:, 0], labels, counted, seed)[originals]
    fitted, held_out = {}, {}
    for name, reads in parts.items():
        fitted[name], log_odds = _fit_part(sources, reads, labels, folds, seed)
        held_out[name] = log_odds[counted]
    return Combined({x: fitted[x] for x in _in_order(held_out, labels[counted])}, held_out, counted)
