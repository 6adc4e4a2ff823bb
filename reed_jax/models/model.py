"""A trained model."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network
from reed_jax.models.scorer import Scorer
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Vocabulary


class Thresholds(NamedTuple):
    """A triple's score is slope (margin - cut), with its relation's slope and cut.

    Fitted slopes make the score an estimate of the log odds, so that it compares across relations.
    """

    cuts: np.ndarray  # [relations]
    slopes: np.ndarray  # [relations], above 0

    @staticmethod
    def zero(num_relations: int) -> "Thresholds":
        return Thresholds(np.zeros(num_relations), np.ones(num_relations))

    def apply(self, margins: Any, relations: Any) -> Any:
        return self.slopes[relations] * (margins - self.cuts[relations])

    def raised(self, offset: float) -> "Thresholds":
        """Thresholds that give every triple `offset` less."""
        return self._replace(cuts=self.cuts + offset / self.slopes)


class History(NamedTuple):
    losses: tuple[float, ...] = ()  # the mean training loss of each epoch
    checks: tuple[tuple[int, float], ...] = ()  # the epoch and the metric of each validation check
    kept_epoch: int = 0  # the epoch that the weights come from
    compile_seconds: float = 0.0
    train_seconds: float = 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A network with trained weights, and the names of its entities and relations."""

    config: Config  # with no choice left to "auto"
    vocabulary: Vocabulary
    facts: np.ndarray  # [n, 3] the triples that the message graph is built from
    network: Network
    weights: Weights
    thresholds: Thresholds
    history: History = History()  # noqa: RUF009
    dataset: Dataset | None = dataclasses.field(default=None, repr=False)  # its data, if known

    @functools.cached_property
    def scorer(self) -> Scorer:
        """Holds the encoder's output, so that it is computed once."""
        return Scorer(self.network, self.weights)

    def margins(self, triples: np.ndarray) -> np.ndarray:
        """f[1] - f[0] through the relation's threshold, for ids [n, 3]. Above zero says true.

        Computed in float64 on the host.
        """
        return self.thresholds.apply(self.scorer.margins(triples), np.asarray(triples)[:, 1])


def data_of(model: Model, dataset: Dataset | None) -> Dataset:
    """`dataset`, if it has the model's ids; or, for None, the model's own."""
    dataset = model.dataset if dataset is None else dataset
    if dataset is None:
        raise InputError(
            "This model does not hold its data. Pass that too, or Fitted.of(model, dataset)."
        )
    if model.vocabulary != dataset.vocabulary:
        raise InputError(
            "The model has other entities or relations. Pass the data it was fit on, or use "
            "`transfer` for a model on features."
        )
    return dataset
