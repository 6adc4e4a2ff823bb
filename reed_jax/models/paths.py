"""The paths that carried a score of RAMP on the query."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from reed_jax.models.frontier import Frontiers, Pack, Tables, pack_scores
from reed_jax.models.model import Model
from reed_jax.models.query import inverse
from reed_jax.pytrees import Params
from reed_jax.records import among

_EDGES = 100  # of each layer, that are searched
_BEAM = 200  # partial paths that are kept after each layer
_TRIED = 6  # paths whose effect is measured

Fact = tuple[int, int, int]


class Path(NamedTuple):
    facts: tuple[Fact, ...]  # from the head to the tail, each as the graph holds it
    effect: float  # how far the margin falls when no message passes along these facts


@jax.jit
@jax.value_and_grad
def _margin(weights: list[Any], params: Params, graph: Any, pack: Pack) -> Array:
    hops = tuple(hop._replace(weights=w) for hop, w in zip(pack.hops, weights, strict=True))
    return pack_scores(params, graph, pack._replace(hops=hops))[0][0]


def _edges(pack: Pack) -> Iterator[np.ndarray]:
    """For a pack of one query: each layer's senders, relations and receivers, [edges, 3]."""
    entities = pack.triples[:1, 0]
    for hop in pack.hops:
        yield np.stack([entities[hop.senders], hop.kinds, hop.places[hop.receivers]], axis=1)
        entities = hop.places


def _widest(head: int, tail: int, edges: list[np.ndarray], loads: list[np.ndarray]) -> list[Any]:
    """The paths whose least loaded edge has the most load. A path may rest for a layer."""
    widths: dict[tuple[Fact, ...], float] = {(): np.inf}
    for layer, load in zip(edges, loads, strict=True):
        heavy = [i for i in np.argsort(-load)[:_EDGES] if load[i] > 0]
        steps = list(zip(layer[heavy].tolist(), load[heavy].tolist(), strict=True))
        for path, width in list(widths.items()):
            visited = [head, *(v for _, _, v in path)]
            for (u, r, v), size in steps:
                if u == visited[-1] and v not in visited:
                    longer = (*path, (u, r, v))
                    widths[longer] = max(widths.get(longer, 0), min(width, size))
        widths = dict(sorted(widths.items(), key=lambda item: -item[1])[:_BEAM])
    return [path for path in widths if path and path[-1][2] == tail]


def carrying_paths(model: Model, triples: np.ndarray) -> Iterator[list[Path]]:
    """For each triple, a few paths from its head to its tail, the largest effect first.

    The gradient in the edge weights proposes them, and each is then taken out to measure it.
    """
    frontiers, shared = Frontiers(model.network), (model.weights.params, Tables.of(model.network))
    count = frontiers.count
    for triple in triples[:, None]:
        ((pack, _),) = frontiers.packs(triple, False, triple)
        edges, weights = list(_edges(pack)), [hop.weights for hop in pack.hops]
        margin, slopes = jax.device_get(_margin(weights, *shared, pack))
        loads = [np.abs(slope * w) for slope, w in zip(slopes, weights, strict=True)]
        found = []
        for path in _widest(triple[0, 0], triple[0, 2], edges, loads)[:_TRIED]:
            backwards = [(v, inverse(r, count), u) for u, r, v in path]
            gone = np.array([*path, *backwards])
            rest = [w * ~among(layer, gone) for w, layer in zip(weights, edges, strict=True)]
            effect = float(margin - _margin(rest, *shared, pack)[0])
            both = zip(path, backwards, strict=True)
            found.append(Path(tuple(min(pair, key=lambda x: x[1]) for pair in both), effect))
        yield sorted(found, key=lambda path: -abs(path.effect))
