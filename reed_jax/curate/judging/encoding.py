"""Puts features into the forms that `combining` reads, each with its weight before any label."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from reed_jax.curate.judging.combining import Source, side_by_side
from reed_jax.curate.judging.features import GRAPH_SCORE, REED_SCORES, SLIP_SCORE, Features
from reed_jax.curate.judging.names import ODDNESS, name_features
from reed_jax.curate.judging.user_columns import Column, direction_of

# What only a fixed pool shows: how like a fact a candidate is, and how many others share its ends.
LIKENESS, CROWD = "likeness_to_facts", "crowd"
_SCORES = ["relation", GRAPH_SCORE, SLIP_SCORE, LIKENESS, *REED_SCORES, *ODDNESS]
_IN_LOG_ODDS = (GRAPH_SCORE, *ODDNESS)  # the other numbers are read in deviations
_KNOTS = (np.arange(41) + 0.5) / 41
_MOST_CATEGORIES = 2000  # of one kind

# The weights before any label.
_STARTS = {GRAPH_SCORE: 0.3, SLIP_SCORE: 0.15, LIKENESS: 1.0, **dict.fromkeys(REED_SCORES, 0.15)}
_STARTS |= dict.fromkeys(ODDNESS, -0.3)
_COLUMN_START = 0.7  # if its title says which way it points
# How far labels are expected to move a weight.
_SPREAD = 0.2
_DETAIL_SPREAD = 0.05  # for each of the many numbers that the graph's score already sums up
_SLOPE_SPREAD = 0.1  # of a relation's own weight for a score, about the common one
_RELATION_SPREAD = 1.0
_COLUMN_SPREAD, _CATEGORY_SPREAD = 1.0, 0.5
_NAME_SPREAD = 0.4


def _marks(ids: np.ndarray, count: int, values: np.ndarray | None = None) -> sparse.csr_array:
    """[n, count], with 1 or the row's value in the column of its id. The id -1 marks none."""
    rows = np.flatnonzero(ids >= 0)
    values = np.ones(len(ids)) if values is None else values
    return sparse.csr_array((values[rows], (rows, ids[rows])), (len(ids), count))


def _from_zero(linear: Any, spread: float, numbers: np.ndarray | None = None) -> Source:
    """A source whose weights start at zero. The trees read only `numbers`."""
    size, count = linear.shape
    numbers = np.zeros((size, 0), np.float32) if numbers is None else numbers
    return Source(sparse.csr_array(linear), np.zeros(count), np.full(count, spread), numbers)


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
class Encoding:
    """How numbers, names and columns are read. It is learned from triples, and from no label."""

    num_relations: int
    columns: list[Column]
    quantiles: dict[str, list[float]]
    categories: dict[str, list[str]]  # of the names

    @staticmethod
    def of(features: Features, num_relations: int) -> "Encoding":
        numbers = {str(name): x.to_numpy() for name, x in features.numbers.items()}
        cells = {} if features.columns is None else dict(features.columns.items())
        columns = [Column.of(str(name), each) for name, each in cells.items()]
        for column in columns:
            numbers |= column.read(cells[column.name])[0]
        categories = {}
        for sizes, texts in (
            () if features.names is None else name_features(features.names).values()
        ):
            numbers |= {str(name): x.to_numpy() for name, x in sizes.items()}
            for name, values in texts.items():
                counts = values.value_counts().sort_index().sort_values(kind="stable")
                categories[str(name)] = list(counts.index[counts > 1][-_MOST_CATEGORIES:])
        quantiles = {name: _quantiles(np.asarray(x, float)) for name, x in numbers.items()}
        return Encoding(num_relations, columns, quantiles, categories)

    def _scaled(self, name: str, values: np.ndarray) -> np.ndarray:
        return values if name in _IN_LOG_ODDS else _in_deviations(values, self.quantiles[name])

    def _of_numbers(self, numbers: pd.DataFrame, spread: float) -> Source:
        scaled = [self._scaled(str(name), x.to_numpy(float)) for name, x in numbers.items()]
        linear = np.reshape(scaled, (len(scaled), len(numbers))).T
        source = _from_zero(linear, spread, numbers.to_numpy(np.float32))
        return source._replace(means=np.array([_STARTS.get(name, 0.0) for name in numbers], float))

    def _of_scores(self, scores: pd.DataFrame, relations: np.ndarray) -> Source:
        """The scores, whether they exist, and a slope for each relation."""
        common = self._of_numbers(scores, _SPREAD)
        missing = _from_zero(scores.iloc[:, :1].isna().to_numpy(float), _CATEGORY_SPREAD)
        own = _marks(relations, self.num_relations, common.linear.mean(axis=1))
        return side_by_side([common, missing, _from_zero(own, _SLOPE_SPREAD)])

    def _of_column(self, column: Column, cells: pd.Series) -> Source:
        numbers, marked = column.read(cells)
        frame = pd.DataFrame(numbers, pd.RangeIndex(len(cells)))
        marked = sparse.hstack([marked, sparse.csr_array(frame.isna().to_numpy(float))], "csr")
        commonest = marked[:, :24].astype(np.float32).toarray()
        own = self._of_numbers(frame, _COLUMN_SPREAD)
        if column.has_numbers:
            own.means[0] = direction_of(column.name) * _COLUMN_START
        return side_by_side([own, _from_zero(marked, _CATEGORY_SPREAD, commonest)])

    def _of_names(self, sizes: pd.DataFrame, texts: pd.DataFrame) -> Source:
        sources = [self._of_numbers(sizes, _SPREAD)]
        for name, values in texts.items():
            known = pd.Index(self.categories[str(name)], dtype=object)
            sources.append(_from_zero(_marks(known.get_indexer(values), len(known)), _NAME_SPREAD))
        return side_by_side(sources)

    def sources(self, features: Features) -> dict[str, Source]:
        """By name. A source that comes in pieces has each as "source/piece"."""
        numbers, names, columns = features
        relations = numbers["relation"].to_numpy(int)
        marked, ids = _marks(relations, self.num_relations), relations[:, None].astype(np.float32)
        sources = {"relation": _from_zero(marked, _RELATION_SPREAD, ids)}
        if REED_SCORES[0] in numbers:
            sources["reed"] = self._of_scores(numbers[REED_SCORES], relations)
        if GRAPH_SCORE in numbers:
            crowds = [name for name in numbers if name.startswith(CROWD)]
            details = numbers.drop(columns=_SCORES + crowds, errors="ignore")
            score = self._of_scores(numbers[[GRAPH_SCORE]], relations)
            sources["evidence"] = side_by_side([score, self._of_numbers(details, _DETAIL_SPREAD)])
            if LIKENESS in numbers:
                sources["evidence/likeness"] = self._of_numbers(numbers[[LIKENESS]], _SPREAD)
            if crowds:  # in a pool, the labels show whether there are slips
                sources["evidence/slips"] = self._of_numbers(numbers[[SLIP_SCORE]], _SPREAD)
                sources["names/crowds"] = self._of_numbers(numbers[crowds], _SPREAD)
        if names is not None and self.categories:
            for piece, (sizes, texts) in name_features(names).items():
                sources[f"names/{piece}"] = self._of_names(sizes, texts)
            sources["names/oddness"] = self._of_numbers(numbers[ODDNESS], _SPREAD)
        if columns is not None:
            sources |= {
                f"columns/{x.name}": self._of_column(x, columns[x.name]) for x in self.columns
            }
        return sources
