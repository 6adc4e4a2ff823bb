"""The judge: ReED's score, the graph's evidence and a curator's columns, weighed by labels."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.vectors import Vectors
from reed_jax.curate.judging.combining import Part
from reed_jax.curate.judging.entity_vectors import EntityVectors
from reed_jax.curate.judging.observer import Observer
from reed_jax.curate.judging.sources import Known, Scales
from reed_jax.options.judge import FitJudgeOptions

_CHUNK = 2**16  # triples


class Cases(NamedTuple):
    """Triples to judge, with whatever else is known of them."""

    triples: np.ndarray  # [n, 3], with -1 for a new entity
    columns: pd.DataFrame | None = None
    vectors: Vectors | None = None  # by default, those of the known entities

    def take(self, rows: np.ndarray) -> "Cases":
        columns = None if self.columns is None else self.columns.iloc[rows]
        return Cases(self.triples[rows], columns, self.vectors and self.vectors.take(rows))


def observe(observer: Observer, vectors: EntityVectors | None, cases: Cases) -> Known:
    ends = vectors and (cases.vectors or vectors.of_ids(cases.triples))
    return Known(observer.numbers(cases.triples, ends), cases.columns)


def in_chunks(known: Known, score: Callable[[Known, np.ndarray], np.ndarray]) -> np.ndarray:
    """`score` is given some rows at a time, and their numbers."""
    size = len(known.numbers)
    chunks = np.array_split(np.arange(size), -(-size // _CHUNK))
    return np.concatenate([score(known.take(rows), rows) for rows in chunks])


@dataclasses.dataclass(frozen=True, eq=False)
class Judge:
    options: FitJudgeOptions
    observer: Observer
    vectors: EntityVectors | None
    scales: Scales
    parts: dict[str, Part]
    chosen: str
    chosen_without_columns: str
    # How many labels it learned from, and each part's metrics on them, by cross-validation.
    validation: dict[str, Any]
    stamp: str = ""  # a hash of the columns and names that it was given

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.scales.columns]

    def summary(self) -> dict[str, Any]:
        """Its options, the part that was chosen, and how each part did, ready for JSON."""
        return self.options.as_dict() | {"chosen": self.chosen} | self.validation

    def observe(self, cases: Cases) -> Known:
        """The costly half of judging, for at least one triple."""
        return observe(self.observer, self.vectors, cases)

    def weigh(self, known: Known, part: str | None = None) -> np.ndarray:
        """The log odds by one of `parts`: by default, the one that validation chose."""
        chosen = self.chosen_without_columns if known.columns is None else self.chosen
        weigher = self.parts[part or chosen]
        return in_chunks(known, lambda some, _: weigher.log_odds(self.scales.sources(some)))

    def log_odds(self, cases: Cases) -> np.ndarray:
        return self.weigh(self.observe(cases)) if len(cases.triples) else np.zeros(0)
