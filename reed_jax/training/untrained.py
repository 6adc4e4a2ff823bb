"""A model before it has weights: the network that a `Config` names for some data."""

import logging
from typing import NamedTuple

import numpy as np

from reed_jax.backends import with_supported_products
from reed_jax.models.architecture import resolve
from reed_jax.models.network import Network, build_network
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Vocabulary


def updating_all(config: Config, reason: str) -> Config:
    """`config` with full updates, and a note if it asked for less."""
    if config.updates == "touched":
        logging.getLogger("reed_jax").warning("Each step updates every row, since %s.", reason)
    return config.replace(updates="all")


class Untrained(NamedTuple):
    config: Config  # with no choice left to "auto"
    vocabulary: Vocabulary
    facts: np.ndarray  # those of the message graph
    network: Network

    @staticmethod
    def build(
        config: Config,
        vocabulary: Vocabulary,
        training_facts: np.ndarray,
        entity_features: np.ndarray | None = None,
        relation_features: np.ndarray | None = None,
    ) -> "Untrained":
        """Builds the message graph from the first `graph_share` of the training facts."""
        config = resolve(config, has_features=entity_features is not None)
        config = with_supported_products(config)
        if config.reads_every_entity:
            config = updating_all(config, config.reads_every_entity)
        count = int(len(training_facts) * config.graph_share) if config.layers else 0
        network = build_network(
            config,
            training_facts[:count],
            len(vocabulary.entities),
            len(vocabulary.relations),
            entity_features=entity_features,
            relation_features=relation_features,
        )
        return Untrained(config, vocabulary, training_facts[:count], network)

    @staticmethod
    def of(dataset: Dataset, config: Config) -> "Untrained":
        features = (dataset.entity_features, dataset.relation_features)
        return Untrained.build(config, dataset.vocabulary, dataset.train.positives, *features)


def network_for(dataset: Dataset, config: Config) -> Network:
    """The network that `train(dataset, config)` trains.

    Its message graph is the first `config.graph_share` of the training facts.
    """
    return Untrained.of(dataset, config).network
