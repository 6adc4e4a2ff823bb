"""`reed predict`: verdicts on triples, and the best ways to complete one."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.fitted import Fitted, as_fitted
from reed_jax.curate.judging.notes import name_notes
from reed_jax.curate.verbs.cases import GAP, rows_of, scores_of, warn_of_unknown_names
from reed_jax.data.sources import input_files
from reed_jax.data.triple_sets import (
    ids_of,
    labels_in,
    name_rows,
    named,
    read_ignoring_labels,
)
from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import ROLES, TripleTable, with_extras
from reed_jax.io.writing import RDF_SUFFIXES, check_fits, check_target, write_table
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import CompleteKeywords, ReadKeywords
from reed_jax.options.verbs import CompleteOptions, share_out
from reed_jax.records import among

_LOG = logging.getLogger("reed_jax")
_SHORTLIST = 50  # of ReED's best completions, which a judge then puts in its own order


def results(fitted: Fitted, ids: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """The columns that follow a triple's names. An id of -1 is a name that the model lacks."""
    dataset = fitted.dataset
    is_given = ~fitted.generated[: dataset.train.size]
    return {
        "score": scores,
        "verdict": pd.arrays.BooleanArray(scores > 0, np.isnan(scores)),
        "known": labels_in(ids, dataset.full.take(~fitted.generated)),
        "note": name_notes(ids, dataset.train.triples[is_given]),
    }


def _write(frame: pd.DataFrame, target: Path, overwrite: bool, base: str | None) -> None:
    """RDF has no place for a note, so a triple that needs one stays out of it."""
    is_new = frame["note"].str.startswith("unknown") & frame["verdict"].fillna(False)
    if target.name.lower().endswith(tuple(RDF_SUFFIXES)) and is_new.any():
        _LOG.warning(
            "%s true rows have a new entity, which RDF cannot mark, and are left out. Write a "
            "table to see them.",
            f"{is_new.sum():,}",
        )
        frame = frame[~is_new]
    write_table(frame, target, overwrite=overwrite, base=base)


def _target(out: PathLike | None, overwrite: bool, base: str | None, *sources: Any) -> Path | None:
    if out is None:
        return None
    return check_target(out, overwrite=overwrite, inputs=input_files(*sources), base=base)


def predict(
    model: Fitted | PathLike,
    triples: Any,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    base: str | None = None,
    entity_features: Any = None,
    names: Any = None,
    **options: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """One row for each row of `triples`, in order: head, relation, tail and these columns.

        score     above zero says true; missing if the model has nothing to go on
        verdict   True, False or missing
        known     the triple's label in the data that the model was fit on, if it has one
        note      the names that are unknown, or that no training triple has

    The other columns of `triples` follow, as text; its labels play no part. With `out`, the rows
    are written as by `write_table`. `options` are the fields of `ReadOptions`.

    `entity_features` and `names` describe new entities, to a model that was fit with features or
    with a text model.
    """
    (reading,) = share_out(options, ReadOptions)
    target = _target(out, overwrite, base, triples, entity_features, names)
    fitted, table = as_fitted(model), read_ignoring_labels(triples, ReadOptions(**reading))
    if target:
        check_fits(target, len(table), table)
    rows = rows_of(fitted, table, entity_features, names)
    warn_of_unknown_names(table, rows)
    if count := int(among(rows.ids, fitted.dataset.train.positives).sum()):
        _LOG.warning(
            "The model was trained on %s of these rows as facts, so it leans to calling them true "
            "even if they are wrong. To find wrong facts in a graph, use `reed suspects`.",
            f"{count:,}",
        )
    found = results(fitted, rows.ids, scores_of(fitted, rows))
    frame = with_extras(named(table.vocabulary, table.triples, **found), table.extras)
    if target:
        _write(frame, target, overwrite, base)
    return frame


def _queries(table: TripleTable | None, asked: CompleteOptions) -> list[tuple[Any, ...]]:
    """Triples of names, each with None at one end."""
    single = (asked.head, asked.relation, asked.tail)
    if table is None:
        if asked.relation is None or single.count(None) != 1:
            raise InputError("To complete a triple, give --relation and either --head or --tail.")
        return [single]
    if any(name is not None for name in single):
        raise InputError("Give either a file of queries or --head, --relation and --tail.")
    rows = name_rows(table.vocabulary, table.triples)
    for row, (head, _, tail) in enumerate(rows):
        if (head == GAP) == (tail == GAP):
            raise InputError(
                f"{table.where(row)}: {rows[row]} is not a query. Put {GAP} in place of either "
                "the head or the tail, or leave out --top to score whole triples."
            )
    return [(None, r, t) if h == GAP else (h, r, None) for h, r, t in rows]


def _best(
    fitted: Fitted, queries: np.ndarray, gap: int, asked: CompleteOptions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each query, the best entities for column `gap` and their scores."""
    model, given = fitted.model, 2 - gap
    count = asked.top if fitted.judge is None else max(asked.top, _SHORTLIST)
    hidden = fitted.dataset.full.triples[~fitted.generated & asked.new_only]
    batches = model.scorer.completions(queries[:, given], queries[:, 1], "tail" if gap else "head")
    for query, margins in zip(queries, (row for batch in batches for row in batch), strict=True):
        taken = hidden[(hidden[:, given] == query[given]) & (hidden[:, 1] == query[1]), gap]
        order = np.argsort(-margins, kind="stable")
        entities = order[~np.isin(order, taken)][:count]
        yield entities, model.thresholds.apply(margins[entities], query[1])


def _rejudged(
    fitted: Fitted, queries: np.ndarray, gap: int, asked: CompleteOptions
) -> list[tuple[np.ndarray, np.ndarray]]:
    """`_best`, by the scores that `predict` gives."""
    shortlists = list(_best(fitted, queries, gap, asked))
    if fitted.judge is None or not shortlists:
        return shortlists
    lists = [entities for entities, _ in shortlists]
    triples = np.repeat(queries, [len(entities) for entities in lists], axis=0)
    triples[:, gap] = np.concatenate(lists)
    scores = np.split(fitted.scores(triples), np.cumsum([len(each) for each in lists])[:-1])
    best = [np.argsort(-each, kind="stable")[: asked.top] for each in scores]
    return [(e[rows], s[rows]) for e, s, rows in zip(lists, scores, best, strict=True)]


def complete(
    model: Fitted | PathLike,
    queries: Any = None,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    base: str | None = None,
    **options: Unpack[CompleteKeywords],
) -> pd.DataFrame:
    """The `top` best completions of each query, with `predict`'s columns after `query` and `rank`.

    Ask with `relation` and either `head` or `tail`, or with `queries`: triples that have "?" at
    one end. `new_only` leaves out the triples whose label is known. A query with an unknown name
    gets one marked row. Other `options` are the fields of `ReadOptions`.
    """
    chosen, reading = share_out(options, CompleteOptions, ReadOptions)
    asked = CompleteOptions(**chosen)
    target = _target(out, overwrite, base, queries)
    table = None if queries is None else read_ignoring_labels(queries, ReadOptions(**reading))
    rows, fitted = _queries(table, asked), as_fitted(model)
    if target:
        check_fits(target, len(rows) * min(asked.top, fitted.dataset.num_entities), table)
    frame = _completions(fitted, rows, asked)
    if table is not None:
        frame = with_extras(frame, table.take(frame["query"].to_numpy() - 1).extras)
    if target:
        write_table(frame, target, overwrite=overwrite, base=base)
    return frame


def _completions(
    fitted: Fitted, rows: list[tuple[Any, ...]], asked: CompleteOptions
) -> pd.DataFrame:
    vocabulary, gaps = fitted.dataset.vocabulary, np.array([row.index(None) for row in rows])
    ids = ids_of(rows, vocabulary)
    ids[np.arange(len(rows)), gaps] = 0
    answerable = ids.min(axis=1) >= 0
    answers = [(np.zeros(1, int), np.full(1, np.nan))] * len(rows)
    for gap in (0, 2):
        places = np.flatnonzero(answerable & (gaps == gap))
        for place, answer in zip(places, _rejudged(fitted, ids[places], gap, asked), strict=True):
            answers[place] = answer
    entities, scores = map(np.concatenate, zip(*answers, strict=True))
    owners = np.repeat(np.arange(len(rows)), [len(found) for found, _ in answers])
    cells, found = (np.arange(len(owners)), gaps[owners]), answerable[owners]
    triples, names = ids[owners], np.array(rows, object)[owners]
    triples[cells] = entities
    names[cells] = np.where(found, np.array(vocabulary.entities, object)[entities], GAP)
    ranks = pd.arrays.IntegerArray(cells[0] - np.searchsorted(owners, owners) + 1, ~found)
    columns = {"query": owners + 1, "rank": ranks, **dict(zip(ROLES, names.T, strict=True))}
    return pd.DataFrame(columns | results(fitted, triples, scores))
