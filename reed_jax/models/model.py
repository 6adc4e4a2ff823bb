"""A trained model, and the check that its config and facts give its network back."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from reed_jax.errors import InputError
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network, build_network, own_graph, own_network
from reed_jax.models.scorer import Scorer
from reed_jax.options.config import Config
from reed_jax.pytrees import Params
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


class Posterior(NamedTuple):
    """The noise that a model's weights are the mean of, or a draw from: what its bound needs."""

    means: Params  # of the leaves that have noise
    deviations: Params
    centre: Params  # every leaf of a learned prior; empty if the prior saw no data
    learned_from: str  # a hash of the triples that such a prior saw
    draws: int = 0  # how many networks were drawn, if the weights are one of them
    seed: int = 0  # of those draws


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
    posterior: Posterior | None = dataclasses.field(default=None, repr=False)

    @functools.cached_property
    def scorer(self) -> Scorer:
        """Holds the encoder's output, so that it is computed once."""
        return Scorer(self.network, self.weights)

    @property
    def params(self) -> Any:
        """The trained parameters. For a `TripleModel`, they are the pytree that `apply` takes."""
        network, own = self.network, self.network.architecture.own
        if own is None:
            return self.weights.params
        return own.tree(self.weights.params, own_graph(network.graph, network.features))

    def margins(self, triples: np.ndarray) -> np.ndarray:
        """f[1] - f[0] through the relation's threshold, for ids [n, 3]. Above zero says true.

        Computed in float64 on the host; a `TripleModel` keeps its own precision.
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


def _sorted_edges(network: Network) -> list[np.ndarray]:
    graph = jax.device_get(network.graph)
    ids = (graph.senders, graph.edges.relations, graph.receivers)
    order = np.lexsort(ids)
    return [column[order] for column in (*ids, graph.edges.weights)]


def _same_features(own: Any, rebuilt: Any) -> bool:
    if own is None or rebuilt is None:
        return own is rebuilt
    return own.shape == rebuilt.shape and np.allclose(own, rebuilt, rtol=1e-6, atol=0)


def _difference(own: Network, rebuilt: Network) -> str | None:
    if not all(map(_same_features, own.features, rebuilt.features)):
        return "input features"
    counts = ((network.graph.nodes, network.graph.globals) for network in (own, rebuilt))
    if own.architecture.query and not all(map(_same_features, *counts)):
        return "counts"
    *own_ids, own_weights = _sorted_edges(own)
    *ids, weights = _sorted_edges(rebuilt)
    passes_messages = own.architecture.layers or own.architecture.decoder_reads_graph
    if passes_messages and not all(map(np.array_equal, own_ids, ids)):
        return "edges"
    if not own.architecture.own and own.architecture != rebuilt.architecture:
        return "layers, widths, activations or decoder"
    if passes_messages and not np.allclose(own_weights, weights, rtol=1e-5, atol=0):
        return "edge weights"
    return None


def check_rebuildable(model: Model, fate: str, features: Any = None) -> None:
    """Refuses a model that would come back as another. `features` are by default its own."""
    features = features or model.network.features
    own = model.network.architecture.own
    build: Any = own_network if own else build_network
    rebuilt = build(
        own.model if own else model.config,
        model.facts,
        len(model.vocabulary.entities),
        len(model.vocabulary.relations),
        entity_features=features[0],
        relation_features=features[1],
    )
    difference = _difference(model.network, rebuilt)
    if difference is not None:
        raise InputError(
            f"This model cannot be {fate}: its {difference} are not those that its config and data "
            "give. Pass `as_model` the config that the network was built from. A network that no "
            "config describes must be rebuilt by your own code, with `model.weights` kept apart."
        )
