"""A model without its weights: an architecture, a message graph and the inputs."""

import hashlib
from collections.abc import Sequence
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.checks import check_shape, check_triples
from reed_jax.errors import InputError
from reed_jax.graphs import (
    Edges,
    Layout,
    add_inverses_and_self_loops,
    edge_weights,
    function_of,
    lay_out,
    triples_to_graph,
)
from reed_jax.models.architecture import Architecture, Sizes, build_architecture, resolve
from reed_jax.models.decoders import Decoder
from reed_jax.models.leaves import Weights, find_rest, init_leaves, stamped
from reed_jax.models.methods import ENCODERS
from reed_jax.models.own import TripleModel, own_decoder
from reed_jax.models.query import QueryRamp, query_graph
from reed_jax.models.ramp import NAMED, Activations, Representations
from reed_jax.ops.layouts import Pairs, StoredRows, distinct_pairs, find_pairs, pair_ranks
from reed_jax.options.config import Config
from reed_jax.pytrees import find_params


class Network(flax.struct.PyTreeNode):
    """An architecture with its graph and inputs. Pass it to `jit` as an argument.

    `graph` is all that says who sends to whom: `replace` it, or the features, to change the model.
    Its `edges` has each edge's `relations` id and its `weights`, [edges, 1 or layers].
    """

    architecture: Architecture = flax.struct.field(pytree_node=False)
    graph: jraph.GraphsTuple
    features: Representations  # X_ent and X_rel; None where one-hot or learned
    owners: dict[str, Array]  # for each compact leaf, the matrix that each row belongs to
    # If the first W_r is compact: the (entities, relations) that its rows stand for, sorted.
    stored_pairs: tuple[Array, Array] | None = None

    @property
    def num_entities(self) -> int:
        """The number of rows of H: that of the features, if there are any."""
        features = self.features.entities
        return self.architecture.num_entities if features is None else len(features)


def _message_graph(
    facts: np.ndarray, num_entities: int, num_relations: int, self_loops: bool, names: Sequence[str]
) -> jraph.GraphsTuple:
    """The graph in NumPy, sorted by receiver, with a column of weights for each name."""
    graph = triples_to_graph(facts, num_entities)
    graph = add_inverses_and_self_loops(graph, num_relations, self_loops=self_loops)
    weights: Any = np.stack([edge_weights(name, graph, num_entities) for name in names], axis=1)
    order = np.argsort(graph.receivers, kind="stable")
    return graph._replace(
        edges=Edges(weights[order], graph.edges[order]),
        senders=graph.senders[order],
        receivers=graph.receivers[order],
    )


def _inputs(
    entity_features: Any, relation_features: Any, num_entities: int, num_relations: int
) -> Representations:
    if entity_features is not None:
        check_shape("`entity_features`", entity_features, (num_entities, "width"))
    if relation_features is not None:
        remedy = "Give rows for the relations, then their inverses, then the self-loop."
        rows = 2 * num_relations + 1
        check_shape("`relation_features`", relation_features, (rows, "width"), remedy)
    features = (entity_features, relation_features)
    return Representations(*(None if x is None else jnp.asarray(x, float) for x in features))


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
    if config.on_query:
        return _query_network(config, facts, num_entities, num_relations)
    if layer_aggregators is not None and len(layer_aggregators) != config.layers:
        raise InputError(f"Give one aggregator for each of the {config.layers} layers.")
    facts = np.asarray(facts) if config.layers else np.zeros((0, 3), np.int32)
    check_triples(facts, num_entities, num_relations)
    self_loops = config.layers > 0 and ENCODERS[config.encoder].self_loops
    if layer_aggregators and function_of(config.aggregator):
        raise InputError(
            f"The aggregator {config.aggregator!r} is a function, so all layers use it."
        )
    names = layer_aggregators or [
        "sum" if function_of(config.aggregator) else str(config.aggregator)
    ]
    graph = _message_graph(facts, num_entities, num_relations, self_loops, names)

    if config.inputs != "features":
        entity_features = relation_features = None
    inputs = _inputs(entity_features, relation_features, num_entities, num_relations)

    senders, relations, _ = distinct_pairs(graph.senders, graph.edges.relations)
    sizes = Sizes(
        num_entities,
        num_relations,
        len(senders),
        *(None if array is None else array.shape[1] for array in inputs),
    )
    architecture = build_architecture(
        config, sizes, relation_dim=relation_dim, decoder_dim=decoder_dim
    )
    owners = {leaf.name: np.arange(leaf.shape[0]) for leaf in architecture.leaves if leaf.compact}
    stored_pairs = None
    if architecture.stored_leaf is not None:
        owners[architecture.stored_leaf.name] = relations
        stored_pairs = (senders, relations)
        digest = hashlib.sha256(np.stack(stored_pairs).astype("<i4").tobytes()).hexdigest()
        architecture = architecture.with_stamp(digest[:16])
    return Network(architecture, *jax.device_put((graph, inputs, owners, stored_pairs)))


def own_graph(graph: jraph.GraphsTuple, features: Representations) -> jraph.GraphsTuple:
    """A network's graph as a `TripleModel` is handed it."""
    nodes, relations = features
    return graph._replace(nodes=nodes, edges=graph.edges.relations, globals=relations)


def own_network(
    model: TripleModel,
    facts: np.ndarray,
    num_entities: int,
    num_relations: int,
    *,
    entity_features: np.ndarray | None = None,
    relation_features: np.ndarray | None = None,
) -> Network:
    """The network in which `model` is handed the graph of `facts`."""
    check_triples(facts, num_entities, num_relations)
    graph = jax.device_put(_message_graph(facts, num_entities, num_relations, True, ["sum"]))
    if entity_features is None:
        entity_features = np.zeros((num_entities, 0))
    inputs = _inputs(entity_features, relation_features, num_entities, num_relations)
    decoder = own_decoder(model, own_graph(graph, inputs), num_relations)
    return Network(_only(decoder, num_entities), graph, inputs, {})


def _query_network(
    config: Config, facts: np.ndarray, num_entities: int, num_relations: int
) -> Network:
    """It reads no features: `graph.nodes` and `graph.globals` are counted from the facts."""
    graph = query_graph(facts, num_entities, num_relations)
    weights = edge_weights(config.aggregator, graph, num_entities)
    graph = graph._replace(edges=Edges(weights[:, None], graph.edges))
    options = (config.sharing == "shared", str(config.aggregator), config.max_degree, config.hide)
    ranks = config.loss == "one-vs-all"
    decoder = QueryRamp(num_relations, config.layers, config.dim, *options, config.counts, ranks)
    inputs = _inputs(np.zeros((num_entities, 0)), None, num_entities, num_relations)
    return Network(_only(decoder, num_entities), jax.device_put(graph), inputs, {})


def _only(decoder: Decoder, num_entities: int) -> Architecture:
    """A decoder that is the whole model."""
    return Architecture(
        num_entities=num_entities,
        num_relations=decoder.num_relations,
        num_edge_relations=2 * decoder.num_relations + 1,
        entity_table=None,
        relation_table=None,
        layers=(),
        activations=Activations(NAMED["identity"], NAMED["identity"], NAMED["identity"]),
        decoder=decoder,
    )


def init_weights(network: Network, key: Array) -> Weights:
    """Draws initial weights. As in the protocol, they are not yet normalized."""
    if own := network.architecture.own:
        return Weights(own.draw(key, own_graph(network.graph, network.features)), {})
    params, rest = init_leaves(key, network.architecture.leaves, network.owners)
    return Weights(params, stamped(rest, network.architecture.stamp))


def find_weights(network: Network, tree: Any) -> Weights:
    """The network's `Weights`, out of any pytree that holds them under their names.

    That may be a Linen module's variables, an NNX module or its state, with other leaves beside
    them. For a `TripleModel` it may be what `init` gives.
    Refuses leaves of another shape, and one-hot weights of another graph.
    """
    architecture = network.architecture
    if architecture.own:
        tree = architecture.own.named(tree.params if isinstance(tree, Weights) else tree)
    rest = find_rest(tree, architecture.leaves, architecture.stamp)
    return Weights(find_params(tree, {leaf.name: leaf.shape for leaf in architecture.leaves}), rest)


def stored_rows(network: Network) -> tuple[StoredRows, Array]:
    """Each edge's row of a compact first W_r, and whether it has one."""
    assert network.stored_pairs is not None
    graph = network.graph
    slots, found = find_pairs(network.stored_pairs, (graph.senders, graph.edges.relations))
    return StoredRows(slots, network.stored_pairs[1]), found


def edge_sources(network: Network, layout: Layout | None = None) -> Pairs:
    """Each edge's (sender, relation), with whatever the layout has worked out already."""
    graph = network.graph
    sources = layout or Pairs(graph.senders, graph.edges.relations)
    if network.stored_pairs is not None and sources.stored is None:
        return sources._replace(stored=stored_rows(network)[0])
    return sources


def lay_out_network(network: Network, kind: str) -> Layout:
    """`lay_out`, with the stored rows of a network that is as `build_network` made it."""
    layout = lay_out(network, kind)
    if network.stored_pairs is None:
        return layout
    ranks = pair_ranks(np.asarray(layout.entities), np.asarray(layout.relations))
    return layout._replace(stored=StoredRows(jax.device_put(ranks), network.stored_pairs[1]))
