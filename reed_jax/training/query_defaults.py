"""Settings for RAMP on the query, chosen from what its frontiers cost on the graph."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from reed_jax.models.frontier import Frontiers
from reed_jax.options.config import Config
from reed_jax.records import Dataset, among
from reed_jax.training.untrained import Untrained

_DEPTHS = (3, 4, 5, 6)
_SMALL = 10_000  # facts, up to which paths may pass through hubs
_HUB = 100  # edges; on a dense graph, twice the mean degree
_FACTS_FOR_OWN_WEIGHTS = 500  # for each relation
_EDGES = (4000, 12_000)  # in a query's frontiers, up to which a small or a large graph adds layers
_STEPS = (600, 5000)
_MOST_WORK = 2e9  # edges in the frontiers of a whole run, unless the fewest steps have more


def _hub_degree(num_facts: float, num_entities: int) -> int:
    return 0 if num_facts <= _SMALL else max(_HUB, round(4 * num_facts / num_entities))


def _stores_twins(facts: np.ndarray, held_out: np.ndarray) -> bool:
    """Whether training facts share their pair of entities far more often than held-out ones.

    A model that saw such a twin would come to rely on a hint that it will not get.
    """

    def pairs(triples: np.ndarray) -> np.ndarray:
        return np.insert(np.sort(triples[:, ::2], axis=1), 1, 0, axis=1)

    counts = np.unique(pairs(facts), axis=0, return_counts=True)[1]
    expected = counts[counts > 1].sum() / max(1, len(facts)) * len(held_out)
    return bool(expected >= 20 and among(pairs(held_out), pairs(facts)).sum() < expected / 4)


def _schedule(
    steps: int, queries: int, available: int, options: Mapping[str, Any]
) -> dict[str, Any]:
    """An epoch has at most 100 steps, so on a large graph it asks only some of the facts."""
    batches = options.get("batches", int(np.clip(available // queries, 1, 100)))
    return {"queries": queries, "batches": batches, "epochs": math.ceil(steps / batches)}


def _for_the_bound(options: Mapping[str, Any], num_entities: int, size: int) -> Config:
    """They depend on no label, so that the guarantee holds on the split that they are made for."""
    share = options.get("graph_share", Config.graph_share)
    steps = 600 if options.get("bound_prior") == "learned" else 300
    steps = steps if options.get("layers", 3) else 1000
    return Config(
        layers=3,
        dim=4,
        sharing="shared",
        max_degree=_hub_degree(share * size / 2, num_entities),
        learning_rate=0.05,
        **_schedule(steps, 128, int((1 - share) * size), options),
    )


def _for_accuracy(
    options: Mapping[str, Any], num_entities: int, size: int, validates: bool
) -> Config:
    ranks = options.get("loss", "one-vs-all") == "one-vs-all"
    return Config(
        layers=_DEPTHS[0],
        dim=16,
        sharing="shared",
        graph_share=1.0,
        max_degree=_hub_degree(size / 2, num_entities),
        loss=options.get("loss", "one-vs-all"),
        negatives=0 if ranks else 1,
        contrast_weight=10 if ranks else 1,
        learning_rate=0.01,
        monitor="mrr" if ranks else "accuracy",
        thresholds="fitted" if validates else "zero",
        **_schedule(_STEPS[0], 32 if ranks else 64, size // 2, options),
    )


def query_config(
    options: Mapping[str, Any], num_entities: int, num_training: int, validates: bool
) -> Config:
    """The settings that sizes alone give, for `options` to change."""
    Config().replace(**options)  # refuses a bad value before it is used
    if options.get("loss") == "bound":
        base = _for_the_bound(options, num_entities, num_training)
    else:
        base = _for_accuracy(options, num_entities, num_training, validates)
    return base.replace(normalization="rescale" if "norm" in options else "none", schedule="cosine")


def suited_to_graph(config: Config, dataset: Dataset, options: Mapping[str, Any]) -> Config:
    """Sets what `options` left open from the message graph's facts, which no bound counts."""
    if config.loss == "bound":
        return config
    facts = Untrained.of(dataset, config.replace(layers=0)).facts
    max_degree = options.get("max_degree", _hub_degree(len(facts), dataset.num_entities))
    edges: dict[int, float] = {}
    for layers in [options["layers"]] if "layers" in options else _DEPTHS:
        network = Untrained.of(
            dataset, config.replace(layers=layers, max_degree=max_degree)
        ).network
        mean = Frontiers(network).mean_sizes(True)[1::2].sum()
        if edges and mean > np.clip(len(facts) / 8, *_EDGES):
            break
        edges[layers] = mean
    layers = max(edges)
    steps = int(np.clip(min(len(facts) / 20, _MOST_WORK / 32 / max(1, edges[layers])), *_STEPS))
    has_many = len(facts) >= _FACTS_FOR_OWN_WEIGHTS * dataset.num_relations
    reads_validation = config.uses_validation and config.graph_share == 1
    has_twins = reads_validation and _stores_twins(facts, dataset.valid.positives)
    chosen = {
        "layers": layers,
        "sharing": "none" if has_many else "shared",
        "max_degree": max_degree,
        "hide": "pair" if has_twins else "fact",
        **_schedule(steps, config.queries or 32, dataset.train.size // 2, options),
    }
    return config.replace(**{name: x for name, x in chosen.items() if name not in options})
