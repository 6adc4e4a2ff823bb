"""Puts what is known about some triples into the forms that `combining` reads."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from reed_jax.curate.judging import embedding_scores
from reed_jax.curate.judging.columns import Column
from reed_jax.curate.judging.combining import Source, side_by_side

GRAPH_SCORE = "graph_score"  # the log odds by trees that learned from the graph alone
_REED = list(embedding_scores.NAMES)
_KNOTS = (np.arange(41) + 0.5) / 41
# The weights before any label. The graph's score is in log odds, and the others in deviations.
_STARTS = {GRAPH_SCORE: 0.5, **dict.fromkeys(_REED, 0.3)}
_SPREAD = 0.3  # of a weight about its start
_DETAIL_SPREAD = 0.08  # for each of the many numbers that the graph's score already sums up
_CATEGORY_SPREAD = 0.5
_SLOPE_SPREAD = 0.15  # of a relation's own weight for a score, about the common one


class Known(NamedTuple):
    """All that is known about some triples, but for their labels."""

    numbers: pd.DataFrame  # the relation; and any evidence, graph score and ReED scores
    columns: pd.DataFrame | None = None  # the curator's, as text

    def take(self, rows: np.ndarray) -> "Known":
        return Known(*(None if x is None else x.iloc[rows] for x in self))  # type: ignore[arg-type]

    @staticmethod
    def join(parts: Sequence["Known"]) -> "Known":
        tables = zip(*parts, strict=True)
        return Known(*(None if x[0] is None else pd.concat(x) for x in tables))  # type: ignore[arg-type]


def marks(ids: np.ndarray, count: int, values: np.ndarray | None = None) -> sparse.csr_array:
    """[n, count], with 1 or the row's value in the column of its id."""
    values = np.ones(len(ids)) if values is None else values
    return sparse.csr_array((values, ids, np.arange(len(ids) + 1)), (len(ids), count))


def category_source(marked: sparse.csr_array, numbers: np.ndarray) -> Source:
    count = marked.shape[1]
    return Source(marked, np.zeros(count), np.full(count, _CATEGORY_SPREAD), numbers)


def _quantiles(values: np.ndarray) -> list[float]:
    values = values[~np.isnan(values)]
    return np.quantile(values, _KNOTS, method="nearest").tolist() if len(values) else []


def _in_deviations(values: np.ndarray, quantiles: list[float]) -> np.ndarray:
    """The normal deviate of each value's rank, so that no scale or outlier matters. NaN is 0."""
    if not quantiles:
        return np.zeros(len(values))
    distinct, groups = np.unique(quantiles, return_inverse=True)
    deviates = np.bincount(groups, special.ndtri(_KNOTS)) / np.bincount(groups)
    return np.nan_to_num(np.interp(values, distinct, deviates))


@dataclasses.dataclass(frozen=True)
class Scales:
    """How the numbers and columns are read. It is learned from triples, and from no label."""

    num_relations: int
    columns: list[Column]
    quantiles: dict[str, list[float]]

    @staticmethod
    def of(known: Known, num_relations: int) -> "Scales":
        numbers = {str(name): x.to_numpy() for name, x in known.numbers.items()}
        cells = {} if known.columns is None else dict(known.columns.items())
        columns = [Column.of(str(name), each) for name, each in cells.items()]
        for column in columns:
            numbers |= column.read(cells[column.name])[0]
        quantiles = {name: _quantiles(np.asarray(x, float)) for name, x in numbers.items()}
        return Scales(num_relations, columns, quantiles)

    def _scaled(self, name: str, values: np.ndarray) -> np.ndarray:
        return values if name == GRAPH_SCORE else _in_deviations(values, self.quantiles[name])

    def _of_numbers(self, numbers: pd.DataFrame, spread: float) -> Source:
        scaled = [self._scaled(str(name), x.to_numpy(float)) for name, x in numbers.items()]
        linear = sparse.csr_array(np.reshape(scaled, (len(scaled), len(numbers))).T)
        means = np.array([_STARTS.get(name, 0.0) for name in numbers], float)
        return Source(linear, means, np.full(len(means), spread), numbers.to_numpy(np.float32))

    def _of_scores(self, scores: pd.DataFrame, relations: np.ndarray) -> Source:
        """The scores, whether they exist, and a slope for each relation."""
        common, none = self._of_numbers(scores, _SPREAD), np.zeros((len(scores), 0), np.float32)
        missing = sparse.csr_array(scores.iloc[:, :1].isna().to_numpy(float))
        own = marks(relations, self.num_relations, common.linear.mean(axis=1))
        slopes = Source(own, np.zeros(own.shape[1]), np.full(own.shape[1], _SLOPE_SPREAD), none)
        return side_by_side([common, category_source(missing, none), slopes])

    def _of_column(self, column: Column, cells: pd.Series) -> Source:
        numbers, marked = column.read(cells)
        frame = pd.DataFrame(numbers, pd.RangeIndex(len(cells)))
        marked = sparse.hstack([marked, sparse.csr_array(frame.isna().to_numpy(float))], "csr")
        commonest = marked[:, :24].astype(np.float32).toarray()
        return side_by_side([self._of_numbers(frame, 1.0), category_source(marked, commonest)])

    def sources(self, known: Known) -> dict[str, Source]:
        numbers = known.numbers
        relations = numbers["relation"].to_numpy(int)
        ids = relations[:, None].astype(np.float32)
        sources = {"relation": category_source(marks(relations, self.num_relations), ids)}
        if _REED[0] in numbers:
            sources["reed"] = self._of_scores(numbers[_REED], relations)
        if GRAPH_SCORE in numbers:
            details = numbers.drop(columns=["relation", GRAPH_SCORE, *_REED], errors="ignore")
            score = self._of_scores(numbers[[GRAPH_SCORE]], relations)
            sources["evidence"] = side_by_side([score, self._of_numbers(details, _DETAIL_SPREAD)])
        if known.columns is not None and self.columns:
            each = [self._of_column(x, known.columns[x.name]) for x in self.columns]
            sources["columns"] = side_by_side(each)
        return sources
