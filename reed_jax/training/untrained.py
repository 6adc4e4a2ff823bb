"""A model before it has weights: the network that a `Config` names for some data."""

import logging
from typing import Any, NamedTuple

import numpy as np

from reed_jax.backends import with_supported_products
from reed_jax.data.negatives import sample_negatives
from reed_jax.data.splits import generator
from reed_jax.errors import InputError
from reed_jax.models.architecture import resolve
from reed_jax.models.network import Network, build_network, own_network
from reed_jax.models.own import TripleModel
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Labelled, Vocabulary, among
from reed_jax.training.cost import check_counts_fit


def updating_all(config: Config, reason: str) -> Config:
    """`config` with full updates, and a note if it asked for less."""
    if config.updates == "touched":
        logging.getLogger("reed_jax").warning("Each step updates every row, since %s.", reason)
    return config.replace(updates="all")


def _for_own_model(config: Config) -> Config:
    """Turns off the options that reach inside a built-in model."""
    if config.neighbours or config.bound_penalty:
        raise InputError(
            "`neighbours` and `bound_penalty` need a built-in model. Set them to 0; "
            "`train_on_bound` trains a `TripleModel` on a bound."
        )
    inside = {"dropout": 0.0, "cubic_penalty": 0.0, "normalization": "none", "updates": "all"}
    return config.replace(encoder="ramp", layers=0, inputs="auto", **inside)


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
        model: TripleModel | None = None,
    ) -> "Untrained":
        """Builds the message graph from the first `graph_share` of the training facts."""
        if model is not None:
            config = _for_own_model(config)
        config = resolve(config, has_features=entity_features is not None)
        config = with_supported_products(config)
        if config.reads_every_entity:
            config = updating_all(config, config.reads_every_entity)
        if config.on_query:
            check_counts_fit(*map(len, vocabulary))
        reads_graph = config.layers or model or config.on_query
        count = int(len(training_facts) * config.graph_share) if reads_graph else 0
        build: Any = build_network if model is None else own_network
        network = build(
            config if model is None else model,
            training_facts[:count],
            len(vocabulary.entities),
            len(vocabulary.relations),
            entity_features=entity_features,
            relation_features=relation_features,
        )
        if (own := network.architecture.own) and own.hidden_data:
            logging.getLogger("reed_jax").warning(
                "The model reads %s besides its arguments, so no bound on it is a guarantee.",
                own.hidden_data,
            )
        return Untrained(config, vocabulary, training_facts[:count], network)

    def examples(self, train: Labelled, is_generated: np.ndarray, known: np.ndarray) -> Labelled:
        """`train`, with no false triple that a model could tell from how it was made.

        `is_generated` marks the negatives that were made before the split. Many share an end with
        a fact of the graph, and a model that learns to see that scores well even on noise. So they
        are replaced by new ones, made from facts outside the graph, and unlike any of `known`.
        """
        architecture = self.network.architecture
        if not (architecture.decoder_reads_graph and len(self.facts) and is_generated.any()):
            return train
        kept = train.take(~is_generated)
        if architecture.query and self.config.contrasts:  # it makes its own
            return kept
        facts = train.positives[~among(train.positives, self.facts)]
        if not len(facts):
            raise InputError(
                "Every training fact is in the message graph, where the model can see what each "
                "false triple was made from. Use a `graph_share` below 1."
            )
        false = sample_negatives(
            np.resize(facts, (is_generated.sum(), 3)),
            len(self.vocabulary.entities),
            len(self.vocabulary.relations),
            generator(self.config.seed, "training negatives"),
            known=np.concatenate([kept.triples, self.facts, known]),
        )
        return Labelled.join([kept, Labelled(false, np.zeros(len(false), bool))])

    @staticmethod
    def of(dataset: Dataset, config: Config, model: TripleModel | None = None) -> "Untrained":
        if config.on_query and model is None and dataset.split == "uniform":
            # The bound then knows in advance which triples it can count.
            facts = dataset.train.take(slice(config.set_aside(dataset.train.size))).positives
            whole = Untrained.build(config.replace(graph_share=1.0), dataset.vocabulary, facts)
            return whole._replace(config=whole.config.replace(graph_share=config.graph_share))
        features = (dataset.entity_features, dataset.relation_features)
        return Untrained.build(
            config, dataset.vocabulary, dataset.train.positives, *features, model
        )


def network_for(dataset: Dataset, config: Config, *, model: TripleModel | None = None) -> Network:
    """The network that `train(dataset, config, model=model)` trains.

    Its message graph is the first `config.graph_share` of the training facts.
    """
    return Untrained.of(dataset, config, model).network
