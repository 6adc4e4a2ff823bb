"""From the rows of a table to what a saved model can judge of them."""

import logging
from typing import Any, NamedTuple

import numpy as np

from reed_jax.curate.evidence.vectors import Vectors
from reed_jax.curate.fitted import Fitted
from reed_jax.curate.judging.columns import columns_for
from reed_jax.curate.judging.entity_vectors import embed_names
from reed_jax.curate.judging.judge import Cases, Judge
from reed_jax.data.triple_sets import ids_for
from reed_jax.errors import InputError
from reed_jax.io.entity_tables import read_entity_features, read_names
from reed_jax.io.triple_table import TripleTable

_LOG = logging.getLogger("reed_jax")
GAP = "?"  # in place of the end that a query asks for


class Rows(NamedTuple):
    ids: np.ndarray  # [n, 3], with -1 for a name that the model lacks
    judged: np.ndarray  # the rows that it can score
    cases: Cases  # those rows


def _vectors(
    fitted: Fitted, judge: Judge, table: TripleTable, ids: np.ndarray, features: Any, names: Any
) -> Vectors | None:
    """The known entities keep the vectors that they were fit with."""
    given, text_model = fitted.dataset.entity_features, judge.options.text_model
    is_new, ends = ids[:, ::2] < 0, ids[:, ::2].copy()
    if judge.vectors is None or not is_new.any():
        return None
    own_ids, places = np.unique(table.triples[:, ::2][is_new], return_inverse=True)
    ends[is_new] = len(judge.vectors.table) + places
    new = tuple(table.vocabulary.entities[i] for i in own_ids)
    numbers = None if given is None else np.full((len(new), given.shape[1]), np.nan)
    if numbers is not None and features is not None:
        read = read_entity_features(features, new, complete=False)
        if read.shape[1] not in (0, numbers.shape[1]):
            raise InputError(
                f"--entity-features has {read.shape[1]} numbers for an entity, and the model was "
                f"fit with {numbers.shape[1]}. Give the same columns."
            )
        numbers = read if read.size else numbers
    if text_model is None:
        return judge.vectors.with_new(numbers, None, ends)
    texts = read_names(names, (*new, *fitted.dataset.vocabulary.entities))
    return judge.vectors.with_new(numbers, embed_names(text_model, new, texts), ends)


def embeds_names(fitted: Fitted) -> bool:
    return fitted.judge is not None and fitted.judge.options.text_model is not None


def rows_of(
    fitted: Fitted, table: TripleTable, entity_features: Any = None, names: Any = None
) -> Rows:
    """A row needs a known relation. A new entity needs a judge, and something for it to go on."""
    ids, judge = ids_for(table, fitted.dataset), fitted.judge
    reads_features = judge and judge.vectors and fitted.dataset.entity_features is not None
    if entity_features is not None and not reads_features:
        raise InputError(
            "This model cannot use --entity-features on new entities. Fit it with "
            "--entity-features and with evidence, or leave the option out."
        )
    if names is not None and not embeds_names(fitted):
        raise InputError(
            "Here --names describes new entities to a model that was fit with --text-model, and "
            "this one was not. Leave the option out, or use `reed explain` to see the names."
        )
    if judge is None:
        judged = np.flatnonzero((ids >= 0).all(axis=1))
        return Rows(ids, judged, Cases(ids[judged]))
    columns = columns_for(table, judge.column_names)
    vectors = _vectors(fitted, judge, table, ids, entity_features, names)
    is_informed = (ids[:, ::2] >= 0).any(axis=1) | (columns is not None)
    if vectors is not None:
        is_informed |= np.isin(vectors.ends, np.flatnonzero(vectors.table.any(axis=1))).any(axis=1)
    is_gap = np.array([name == GAP for name in table.vocabulary.entities])[table.triples[:, ::2]]
    is_query = (is_gap & (ids[:, ::2] < 0)).any(axis=1)
    judged = np.flatnonzero(is_informed & (ids[:, 1] >= 0) & ~is_query)
    return Rows(ids, judged, Cases(ids, columns, vectors).take(judged))


def scores_of(fitted: Fitted, rows: Rows) -> np.ndarray:
    """A score for each row, or NaN."""
    scores = np.full(len(rows.ids), np.nan)
    if fitted.judge is None:
        scores[rows.judged] = fitted.model.margins(rows.cases.triples)
    else:
        scores[rows.judged] = fitted.judge.log_odds(rows.cases)
    return scores


def warn_of_unknown_names(table: TripleTable, rows: Rows) -> None:
    is_judged = np.isin(np.arange(len(table)), rows.judged)
    outcomes = {"get no score": ~is_judged, "are judged from what else is known": is_judged}
    for outcome, chosen in outcomes.items():
        if (unknown := (rows.ids < 0) & chosen[:, None]).any():
            row, column = np.argwhere(unknown)[0]
            name, count = table.names(row)[column], f"{unknown.any(axis=1).sum():,}"
            advice = " To complete such rows, give --top." if name == GAP else ""
            _LOG.warning(
                "Rows with an unknown name %s: %s. The first is %r (%s).%s",
                *(outcome, count, name, table.where(row), advice),
            )
