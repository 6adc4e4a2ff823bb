"""Checks what a guarantee assumes: the draw, what the model reads, and the triples to count."""

import dataclasses
import inspect
import math
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy import stats

from reed_jax.bounds.measured import Sizes
from reed_jax.data.splits import is_as_drawn
from reed_jax.errors import InputError
from reed_jax.graphs import OWN_AGGREGATORS
from reed_jax.models.forward import scores
from reed_jax.models.model import Model, check_rebuildable
from reed_jax.models.network import Network, init_weights
from reed_jax.models.own import hidden_data
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Labelled, among

_KINDS_OF_GRAPH = 3  # no facts, the whole pool, or a start of the training list
_NOT_UNIFORM = (
    "The training triples are not known to be a uniform draw from the pool, in random order. "
    "`resplit` and `--split uniform` make one."
)
_LATE_FEATURES = (
    "The features were added after the split, so they could come from its training triples. "
    "`resplit` and `--split uniform` draw a split after them."
)
_HIDDEN_DATA = (
    "The model's code reads {} that the library did not hand it, which could come from this split. "
    "Give data as the features, and compute other tables with jax.numpy inside the model."
)
_DATA = (Dataset, Labelled, np.ndarray, jax.Array, pd.DataFrame, pd.Series)
_UNLIKELY = 1e-6  # a chance so low that a graph cannot have been fixed before the draw
_GRAPH_IS_DATA = (
    "The message graph may depend on the triples that were counted, so the figures hold only as "
    "if it had been fixed before they were drawn."
)


class Counting(NamedTuple):
    sizes: Sizes
    log_graphs: float  # what the choice of the graph costs
    caveats: tuple[str, ...]  # the assumptions that are not known to hold


def outside_data(network: Network, config: Config) -> str | None:
    """What a `TripleModel` or a registered method reads that the library did not hand it."""
    if own := network.architecture.own:
        return own.hidden_data
    if not config.own_methods:
        return None
    # Edge weights are worked out in NumPy, where only the function's own names can be seen.
    weigh = getattr(OWN_AGGREGATORS.get(str(config.aggregator)), "weights", None)
    if config.layers and inspect.isfunction(weigh):
        names = inspect.getclosurevars(weigh)
        for name, value in {**names.nonlocals, **names.globals}.items():
            if isinstance(value, _DATA):
                return f"`{name}`"
    weights = jax.eval_shape(init_weights, network, jax.random.key(0))
    program = jax.make_jaxpr(scores)(network, weights, np.zeros((3, 3), np.int32))
    return hidden_data(program, "bf")  # the library's own families hold tables of indices


def check_draw(dataset: Dataset, network: Network, config: Config) -> tuple[str, tuple[str, ...]]:
    """How the training triples were chosen, as in `certify_pool`, and any other caveats."""
    hidden = outside_data(network, config)
    caveats = (_HIDDEN_DATA.format(hidden),) if hidden else ()
    if dataset.split != "uniform":
        return dataset.split, caveats
    if is_as_drawn(dataset):
        return "recorded", caveats
    if not is_as_drawn(dataclasses.replace(dataset, entity_features=None, relation_features=None)):
        return "altered", caveats
    reads_features = any(x is not None and x.size for x in network.features)
    return "recorded", (*caveats, _LATE_FEATURES) if reads_features else caveats


def _favours_training(facts: np.ndarray, dataset: Dataset) -> bool:
    """Whether the graph holds far more of the training triples than a uniform draw would give."""
    held, m = among(dataset.full.triples, facts), dataset.train.size
    return stats.hypergeom.sf(held[:m].sum() - 1, len(held), held.sum(), m) < _UNLIKELY


def _is_whole_pool(facts: np.ndarray, dataset: Dataset) -> bool:
    pool = dataset.full.triples
    return len(facts) == len(pool) and bool(among(pool, facts).all())


def _leading_triples(facts: np.ndarray, dataset: Dataset) -> int | None:
    """The shortest start of the training list whose true triples are `facts`, if there is one."""
    rows = np.flatnonzero(dataset.train.labels)[: len(facts)]
    if len(rows) < len(facts) or not among(dataset.train.triples[rows], facts).all():
        return None
    return int(rows[-1]) + 1


def _is_built_from_facts(model: Model, dataset: Dataset) -> bool:
    """Edge weights or features of a user's own could hold anything, such as labels."""
    try:
        check_rebuildable(model, "bounded", (dataset.entity_features, dataset.relation_features))
    except InputError:
        return False
    return True


def count_triples(model: Model, dataset: Dataset, graph_is_fixed: bool = False) -> Counting:
    """Sets aside the start of the training list that gave the graph its facts (Lemma 1).

    Where that would prove nothing, every training triple is counted, and a caveat says why.
    """
    m = dataset.train.size
    everything = Sizes(0, m, dataset.unseen.size)
    sampling, caveats = check_draw(dataset, model.network, model.config)
    uniform = sampling == "recorded"
    caveats = caveats if uniform else (_NOT_UNIFORM, *caveats)
    aside = model.config.set_aside(m)
    has_its_facts = np.array_equal(model.facts, dataset.train.take(slice(aside)).positives)
    if graph_is_fixed and not (model.config.on_query and has_its_facts):
        if not (uniform and _favours_training(model.facts, dataset)):
            return Counting(everything, 0.0, caveats)
    elif model.network.architecture.query:
        if uniform and aside < m and has_its_facts and _is_built_from_facts(model, dataset):
            return Counting(Sizes(aside, m - aside, everything.unseen), 0.0, caveats)
    elif _is_built_from_facts(model, dataset):
        if not len(model.facts) or _is_whole_pool(model.facts, dataset):
            return Counting(everything, math.log(_KINDS_OF_GRAPH), caveats)
        leading = _leading_triples(model.facts, dataset)
        if uniform and leading is not None and leading < m:
            sizes = Sizes(leading, m - leading, everything.unseen)
            return Counting(sizes, math.log(_KINDS_OF_GRAPH * m), caveats)
    return Counting(everything, 0.0, (*caveats, _GRAPH_IS_DATA))
