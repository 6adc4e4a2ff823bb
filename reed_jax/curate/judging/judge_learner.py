"""The judge as the learner of a hold-out certificate. It holds no label of the pool."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from reed_jax.curate.judging.judge import Cases, Judge
from reed_jax.curate.judging.schooling import Schooling
from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.options.judge import FitJudgeOptions, JudgeOptions
from reed_jax.records import Labelled, Vocabulary, rows_in
from reed_jax.training.certifying import train_without_validation


@dataclasses.dataclass(frozen=True, eq=False)
class JudgedPool:
    """A `Classifier` of the pool. `model` and `judge` are what a `Fitted` holds."""

    model: Model
    judge: Judge
    cases: Callable[[np.ndarray], Cases]

    def margins(self, triples: np.ndarray) -> np.ndarray:
        return self.judge.log_odds(self.cases(triples))


@dataclasses.dataclass(frozen=True, eq=False)
class JudgeLearner:
    """`known` are triples from outside the pool. `columns` has a row for each of `candidates`."""

    config: Config
    vocabulary: Vocabulary
    known: Labelled
    options: JudgeOptions
    candidates: np.ndarray | None = None
    columns: pd.DataFrame | None = None
    progress: Callable[[int, int], None] | None = None

    def _cases(self, triples: np.ndarray) -> Cases:
        if self.candidates is None or self.columns is None:
            return Cases(triples)
        return Cases(triples, self.columns.iloc[rows_in(triples, self.candidates)])

    def fit(self, train: Labelled, pool: np.ndarray) -> JudgedPool:
        """Beside a larger graph, the labels are worth most to the judge, and ReED goes without."""

        def retrain(some: Labelled) -> Model:
            return train_without_validation(
                self.config, self.vocabulary, some, pool=pool, progress=self.progress
            )

        has_graph = self.known.labels.sum() >= train.size
        seen = self.known if has_graph else Labelled.join([self.known, train])
        model, options = retrain(seen), FitJudgeOptions(**self.options.as_dict())
        schooling = Schooling(options, model, seen, retrain)
        return JudgedPool(
            model, schooling.judge(self._cases(train.triples), train.labels), self._cases
        )
