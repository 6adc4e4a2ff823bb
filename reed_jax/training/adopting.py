"""Makes a `Model` from weights that exist already: from a loop of your own, or another graph."""

import dataclasses
from typing import Any

import jax
import numpy as np

from reed_jax.errors import InputError
from reed_jax.evaluation.thresholds import fit_thresholds
from reed_jax.evaluation.validation import check_validation
from reed_jax.models.architecture import resolve
from reed_jax.models.forward import checked
from reed_jax.models.model import Model, Thresholds, check_rebuildable
from reed_jax.models.network import Network, find_weights
from reed_jax.options.config import Config
from reed_jax.records import SPLITS, Dataset, Vocabulary
from reed_jax.training.untrained import Untrained


def _graph_facts(network: Network) -> np.ndarray:
    """The edges of the message graph that are neither inverses nor self-loops, as triples."""
    graph = jax.device_get(network.graph)
    edges = np.stack([graph.senders, graph.edges.relations, graph.receivers], axis=1)
    return edges[edges[:, 1] < network.architecture.num_relations].astype(np.int32)


def as_model(network: Network, weights: Any, dataset: Dataset, config: Config) -> Model:
    """Turns weights that you trained into a `Model`, for `measure`, `rank` and `save_model`.

    `weights` is as in `find_weights`, and `dataset` has the ids that `network` uses. `config` is
    the one that the network was built from: `measure` reads its margin, and a saved model is built
    again from it. With `thresholds="fitted"` they are fitted here, on the validation triples.
    """
    sizes = (network.num_entities, network.architecture.num_relations)
    if sizes != (dataset.num_entities, dataset.num_relations):
        raise InputError(
            f"The network has {sizes[0]} entities and {sizes[1]} relations, and the data "
            f"{dataset.num_entities} and {dataset.num_relations}. Pass the data it was built for."
        )
    checked(network)
    if network.architecture.own:
        config = config.replace(normalization="none")
    config = resolve(config, has_features=dataset.entity_features is not None)
    model = Model(
        config,
        dataset.vocabulary,
        _graph_facts(network),
        network,
        jax.tree.map(jax.numpy.array, find_weights(network, weights)),
        Thresholds.zero(dataset.num_relations),
        dataset=dataset,
    )
    if config.thresholds == "zero":
        return model
    check_validation(config, dataset.valid)
    margins = model.margins(dataset.valid.triples)
    thresholds = fit_thresholds(margins, dataset.valid, dataset.num_relations)
    return dataclasses.replace(model, thresholds=thresholds)


def _with_relations(dataset: Dataset, relations: tuple[str, ...]) -> Dataset:
    """`dataset`, with its relations numbered as in `relations`."""
    places = {name: place for place, name in enumerate(relations)}
    unknown = [name for name in dataset.vocabulary.relations if name not in places]
    if unknown:
        raise InputError(
            f"The model has no matrices for {len(unknown)} of the data's relations, such as "
            f"{unknown[0]!r}. Rename them, or leave their triples out."
        )
    new_ids = np.array([places[name] for name in dataset.vocabulary.relations], np.int32)

    def renumbered(triples: np.ndarray) -> np.ndarray:
        return np.stack([triples[:, 0], new_ids[triples[:, 1]], triples[:, 2]], axis=1)

    changes: dict[str, Any] = {}
    for split in SPLITS:
        part = getattr(dataset, split)
        changes[split] = part._replace(triples=renumbered(part.triples))
    return dataclasses.replace(
        dataset,
        vocabulary=Vocabulary(dataset.vocabulary.entities, relations),
        generated_triples=renumbered(dataset.full.triples[dataset.generated]),
        **changes,
    )


def _transfer_query(model: Model, dataset: Dataset, graph_share: float) -> Model:
    """A relation that the model never had keeps the threshold zero."""
    if model.config.sharing != "shared":
        dataset = _with_relations(dataset, model.vocabulary.relations)
    places = {name: place for place, name in enumerate(model.vocabulary.relations)}
    thresholds = Thresholds.zero(dataset.num_relations)
    for new, name in enumerate(dataset.vocabulary.relations):
        if name in places:
            for column, old in zip(thresholds, model.thresholds, strict=True):
                column[new] = old[places[name]]
    untrained = Untrained.of(dataset, model.config.replace(graph_share=graph_share))
    return Model(*untrained, model.weights, thresholds, model.history, dataset)


def transfer(model: Model, dataset: Dataset, *, graph_share: float = 1.0) -> Model:
    """Applies a model to another graph, whose entities may all be new.

    It must be RAMP on the query, a model on features, or a `TripleModel` whose parameters do not
    depend on the entities. With relation-free weights the relations may be new too. `dataset` needs
    any `entity_features` that the model reads, of the same width. Messages pass along the first
    `graph_share` of its training facts, and nothing is trained. Relations are matched by name, and
    keep the model's ids, features and thresholds; the result's `dataset` has those ids.
    """
    if model.network.architecture.query:
        check_rebuildable(model, "moved to another graph")
        return _transfer_query(model, dataset, graph_share)
    own_entities, own_relations = model.network.features
    own = model.network.architecture.own
    if own_entities is None:
        raise InputError(
            f"This model learned its own entities (inputs={model.config.inputs!r}), so it knows "
            "nothing of others. Use encoder='query-ramp', or data with `entity_features`."
        )
    width, features = own_entities.shape[1], dataset.entity_features
    if (0 if features is None else features.shape[1]) != width:
        found = "none" if features is None else f"shape {list(features.shape)}"
        raise InputError(f"The model needs entity features of width {width}; the data has {found}.")
    check_rebuildable(model, "moved to another graph")
    dataset = dataclasses.replace(
        _with_relations(dataset, model.vocabulary.relations),
        relation_features=None if own_relations is None else np.asarray(own_relations),
    )
    untrained = Untrained.of(
        dataset, model.config.replace(graph_share=graph_share), own.model if own else None
    )
    weights = find_weights(untrained.network, model.weights)
    return Model(*untrained, weights, model.thresholds, model.history, dataset)
