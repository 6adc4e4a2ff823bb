"""A model without its weights, and the pure functions that run it."""

from collections.abc import Callable, Iterator, Sequence

import flax.struct
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.architecture import Architecture, Sizes, build_architecture, resolve
from reed_jax.models.decoders import Encoded
from reed_jax.models.graphs import message_edges, message_graph
from reed_jax.models.leaves import Params, Weights, init_leaf, init_rest
from reed_jax.models.methods import ENCODERS
from reed_jax.models.norms import capped
from reed_jax.models.ramp import Representations, ramp_layer
from reed_jax.ops.layouts import pack_triples
from reed_jax.options.config import Config

# Applied to the rows of H after the given number of layers; training passes dropout.
Hook = Callable[[int, Array], Array]


class Network(flax.struct.PyTreeNode):
    """An architecture with its graph and inputs. Pass it to `jit` as an argument."""

    architecture: Architecture = flax.struct.field(pytree_node=False)
    graph: jraph.GraphsTuple
    features: Representations  # X_ent and X_rel; None where one-hot or learned
    owners: dict[str, Array]  # for each compact leaf, the matrix that each row belongs to


def build_network(
    config: Config,
    facts: np.ndarray,
    num_entities: int,
    num_relations: int,
    *,
    entity_features: np.ndarray | None = None,
    relation_features: np.ndarray | None = None,
    layer_aggregators: Sequence[str] | None = None,
    relation_dim: int | None = None,
    decoder_dim: int | None = None,
) -> Network:
    """Builds the network that passes messages along `facts`, an integer array [n, 3].

    Inverse edges and self-loops are added here. `layer_aggregators` gives each layer its own edge
    weights. R' and TD's difference vector have width `config.dim` unless given their own.
    """
    config = resolve(config, has_features=entity_features is not None)
    if layer_aggregators is not None and len(layer_aggregators) != config.layers:
        raise InputError(f"Give one aggregator for each of the {config.layers} layers.")
    loops = config.layers > 0 and ENCODERS[config.encoder].self_loops
    facts = np.asarray(facts)[: None if config.layers else 0]
    edges = message_edges(facts, num_entities, num_relations, self_loops=loops)
    graph = message_graph(edges, num_entities, layer_aggregators or str(config.aggregator))
    sources = graph.edges.row_relations

    given = (entity_features, relation_features) if config.inputs == "features" else (None, None)
    for array, rows, kind in zip(
        given, (num_entities, 2 * num_relations + 1), ("Entity", "Relation"), strict=True
    ):
        if array is not None and (array.ndim != 2 or len(array) != rows):
            raise InputError(f"{kind} features need shape [{rows}, width], but have {array.shape}.")
    widths = (None if array is None else array.shape[1] for array in given)
    sizes = Sizes(num_entities, num_relations, len(sources), *widths)
    architecture = build_architecture(
        config, sizes, relation_dim=relation_dim, decoder_dim=decoder_dim
    )
    from_graph = architecture.layers[0].entity_message.leaves if config.layers else ()
    owners = {
        leaf.name: sources if leaf in from_graph else jnp.arange(leaf.shape[0])
        for leaf in architecture.leaves
        if leaf.compact
    }
    features = Representations(*(None if x is None else jnp.asarray(x, float) for x in given))
    return Network(architecture, graph, features, owners)


def init_weights(network: Network, key: Array) -> Weights:
    """Draws initial weights. As in the protocol, they are not yet normalized."""
    params, rest = {}, {}
    for index, leaf in enumerate(network.architecture.leaves):
        read_key, rest_key = jax.random.split(jax.random.fold_in(key, index))
        params[leaf.name] = init_leaf(read_key, leaf)
        if leaf.compact:
            rest[leaf.name] = init_rest(rest_key, leaf, network.owners[leaf.name])
    return Weights(params, rest)


def input_representations(network: Network, params: Params) -> Representations:
    """H^(0) and R^(0)."""
    tables = (network.architecture.entity_table, network.architecture.relation_table)
    return Representations(
        *(params[t.name] if t else x for t, x in zip(tables, network.features, strict=True))
    )


def layer_outputs(
    architecture: Architecture,
    params: Params,
    current: Representations,
    graphs: Sequence[tuple[jraph.GraphsTuple, int]],
    *,
    hook: Hook | None = None,
    chunk: int | None = None,
) -> Iterator[Representations]:
    """Yields (H, R) after 0, 1, ..., L layers. Each layer has its graph and receiver count."""
    act = architecture.activations
    chunking = (chunk, architecture.num_edge_relations) if chunk else None
    if not architecture.layers:
        entities = current.entities
        if entities is None:
            entities = jnp.eye(
                architecture.num_entities, dtype=jnp.result_type(float, *params.values())
            )
        current = current._replace(entities=capped(entities, act.floor) if act.floor else entities)
    for index in range(len(architecture.layers) + 1):
        if hook and current.entities is not None:
            current = current._replace(entities=hook(index, current.entities))
        yield current
        if index < len(architecture.layers):
            layer, (graph, count) = architecture.layers[index], graphs[index]
            current = ramp_layer(
                layer, params, current, graph, act, index=index, num_receivers=count, chunk=chunking
            )


def all_representations(
    network: Network, params: Params, *, hook: Hook | None = None, chunk: int | None = None
) -> list[Representations]:
    """(H, R) after 0, 1, ..., L layers on the whole graph."""
    architecture, inputs = network.architecture, input_representations(network, params)
    graphs = [(network.graph, architecture.num_entities)] * len(architecture.layers)
    return list(layer_outputs(architecture, params, inputs, graphs, hook=hook, chunk=chunk))


def for_decoder(architecture: Architecture, final: Representations) -> Encoded:
    """Drops the inverse and self-loop relations, which are never scored."""
    entities, relations = final
    assert entities is not None
    return Encoded(entities, None if relations is None else relations[: architecture.num_relations])


def encode(network: Network, weights: Weights, *, chunk: int | None = None) -> Representations:
    """Returns H^(L) and R^(L). With `chunk`, only that many edges' messages exist at a time."""
    return all_representations(network, weights.params, chunk=chunk)[-1]


def scores(network: Network, weights: Weights, triples: Array) -> Array:
    """Returns f(h, r, t) as [n, 2], false then true, for ids [n, 3]. Ids are not checked."""
    architecture = network.architecture
    encoded = for_decoder(architecture, encode(network, weights))
    queries = pack_triples(jnp.asarray(triples), architecture.num_relations)
    return architecture.decoder.scores(weights.params, encoded, queries)
