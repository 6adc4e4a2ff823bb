"""Checks that a model's config and facts give its network back, as saving and moving it need."""

from typing import Any

import jax
import numpy as np

from reed_jax.errors import InputError
from reed_jax.models.model import Model
from reed_jax.models.network import Network, build_network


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
    *own_ids, own_weights = _sorted_edges(own)
    *ids, weights = _sorted_edges(rebuilt)
    if own.architecture.layers and not all(map(np.array_equal, own_ids, ids)):
        return "edges"
    if own.architecture != rebuilt.architecture:
        return "layers, widths, activations or decoder"
    if own.architecture.layers and not np.allclose(own_weights, weights, rtol=1e-5, atol=0):
        return "edge weights"
    return None


def check_rebuildable(model: Model, fate: str, features: Any = None) -> None:
    """Refuses a model that would come back as another. `features` are by default its own."""
    features = features or model.network.features
    rebuilt = build_network(
        model.config,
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
