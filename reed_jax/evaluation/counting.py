"""Finds the training triples that a bound may count: those that the message graph never saw."""

import math
from typing import NamedTuple

import numpy as np

from reed_jax.bounds.measured import Sizes
from reed_jax.data.splits import is_as_drawn
from reed_jax.errors import InputError
from reed_jax.models.model import Model
from reed_jax.models.rebuilding import check_rebuildable
from reed_jax.records import Dataset, among

_KINDS_OF_GRAPH = 3  # no facts, the whole pool, or a start of the training list
_NOT_UNIFORM = (
    "The training triples are not known to be a uniform draw from the pool, in random order. "
    "`resplit` and `--split uniform` make one."
)
_GRAPH_IS_DATA = (
    "The message graph may depend on the triples that were counted, so the figures hold only as "
    "if it had been fixed before they were drawn."
)


class Counting(NamedTuple):
    sizes: Sizes
    log_graphs: float  # what the choice of the graph costs
    caveats: tuple[str, ...]  # the assumptions that are not known to hold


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
    uniform = is_as_drawn(dataset)
    caveats = () if uniform else (_NOT_UNIFORM,)
    if graph_is_fixed:
        return Counting(everything, 0.0, caveats)
    if _is_built_from_facts(model, dataset):
        if not len(model.facts) or _is_whole_pool(model.facts, dataset):
            return Counting(everything, math.log(_KINDS_OF_GRAPH), caveats)
        leading = _leading_triples(model.facts, dataset)
        if uniform and leading is not None and leading < m:
            sizes = Sizes(leading, m - leading, everything.unseen)
            return Counting(sizes, math.log(_KINDS_OF_GRAPH * m), ())
    return Counting(everything, 0.0, (*caveats, _GRAPH_IS_DATA))
