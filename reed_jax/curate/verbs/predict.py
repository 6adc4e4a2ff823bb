"""`reed predict`: verdicts on triples, and the best ways to complete one."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import Vectors
from reed_jax.curate.fitted import Fitted, as_fitted
from reed_jax.curate.judging.features import Candidates
from reed_jax.curate.judging.judge import Judge
from reed_jax.curate.judging.names import embed_names, name_notes
from reed_jax.curate.judging.user_columns import columns_for
from reed_jax.data.sources import input_files
from reed_jax.data.triple_sets import (
    ids_for,
    ids_of,
    labels_in,
    name_rows,
    named,
    read_ignoring_labels,
)
from reed_jax.errors import InputError
from reed_jax.io.entity_tables import read_entity_features, read_names
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import ROLES, TripleTable, with_extras
from reed_jax.io.writing import RDF_SUFFIXES, check_fits, check_target, write_table
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import CompleteKeywords, ReadKeywords
from reed_jax.options.verbs import CompleteOptions, share_out
from reed_jax.records import among

_LOG = logging.getLogger("reed_jax")
GAP = "?"  # in place of the end that a query asks for
_SHORTLIST = 50  # of ReED's best completions, which a judge then puts in its own order


class Rows(NamedTuple):
    ids: np.ndarray  # [n, 3], with -1 for a name that the model lacks
    judged: np.ndarray  # the rows that it can score
    candidates: Candidates  # those rows


def _vectors(
    fitted: Fitted, judge: Judge, table: TripleTable, ids: np.ndarray, features: Any, names: Any
) -> Vectors | None:
    """The known entities keep the vectors that they were fit with."""
    given, text_model = fitted.dataset.entity_features, judge.options.text_model
    is_new, ends = ids[:, ::2] < 0, ids[:, ::2].copy()
    vectors = judge.featurizer.vectors
    if vectors is None or not is_new.any():
        return None
    own_ids, places = np.unique(table.triples[:, ::2][is_new], return_inverse=True)
    ends[is_new] = len(vectors.table) + places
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
        return vectors.with_new(numbers, None, ends)
    texts = read_names(names, (*new, *fitted.dataset.vocabulary.entities))
    return vectors.with_new(numbers, embed_names(text_model, new, texts), ends)


def embeds_names(fitted: Fitted) -> bool:
    return fitted.judge is not None and fitted.judge.options.text_model is not None


def rows_of(
    fitted: Fitted, table: TripleTable, entity_features: Any = None, names: Any = None
) -> Rows:
    """A judge scores every row that is not a query. ReED alone needs to know all three names."""
    ids, judge = ids_for(table, fitted.dataset), fitted.judge
    reads_features = (
        judge and judge.featurizer.vectors and fitted.dataset.entity_features is not None
    )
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
        return Rows(ids, judged, Candidates(ids[judged]))
    columns = columns_for(table, judge.column_names)
    vectors = _vectors(fitted, judge, table, ids, entity_features, names)
    is_gap = np.array([name == GAP for name in table.vocabulary.entities])[table.triples[:, ::2]]
    is_query = (is_gap & (ids[:, ::2] < 0)).any(axis=1)
    judged = np.flatnonzero(~is_query)
    given = named(table.vocabulary, table.triples)
    return Rows(ids, judged, Candidates(ids, columns, vectors, given).take(judged))


def _scores(fitted: Fitted, rows: Rows) -> np.ndarray:
    """A score for each row, or NaN."""
    scores = np.full(len(rows.ids), np.nan)
    if fitted.judge is None:
        scores[rows.judged] = fitted.model.margins(rows.candidates.triples)
    else:
        scores[rows.judged] = fitted.judge.log_odds(rows.candidates)
    return scores


def _warn_of_unknown_names(table: TripleTable, rows: Rows) -> None:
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


def _warn_of_training_facts(fitted: Fitted, ids: np.ndarray) -> None:
    """ReED alone, and a judge of format 2, cannot score a training fact without itself."""
    is_swayed = among(ids, fitted.dataset.train.positives)
    if fitted.judge is not None:
        is_swayed &= not len(fitted.judge.trained)
    if is_swayed.any() and not fitted.model.config.on_query:
        _LOG.warning(
            "The model was trained on %s of these rows as facts, so it leans to calling them true "
            "even if they are wrong. To find wrong facts in a graph, use `reed suspects`.",
            f"{is_swayed.sum():,}",
        )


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
            "%s true rows have a new name, which RDF cannot mark, and are left out. Write a "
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
    graph: Any = None,
    entity_features: Any = None,
    names: Any = None,
    **options: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """One row for each row of `triples`, in order: head, relation, tail and these columns.

        score     above zero says true; missing for a new name if the model has no judge
        verdict   True, False or missing
        known     the triple's label in the data that the model was fit on, if it has one
        note      the names that are unknown, or that no training triple has

    The other columns of `triples` follow, as text; its labels play no part. With `out`, the rows
    are written as by `write_table`. `options` are the fields of `ReadOptions`.

    `entity_features` and `names` describe new entities, to a model that was fit with features or
    with a text model. `graph` gives RAMP on the query other facts to reason from, whose entities
    may all be new. If it has splits of its own, those are its training facts.
    """
    (reading,) = share_out(options, ReadOptions)
    target = _target(out, overwrite, base, triples, graph, entity_features, names)
    fitted, table = as_fitted(model, graph), read_ignoring_labels(triples, ReadOptions(**reading))
    if target:
        check_fits(target, len(table), table)
    rows = rows_of(fitted, table, entity_features, names)
    _warn_of_unknown_names(table, rows)
    _warn_of_training_facts(fitted, rows.ids)
    found = results(fitted, rows.ids, _scores(fitted, rows))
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


def _scores_again(fitted: Fitted) -> bool:
    """RAMP on the query finds heads from the tail, where `predict` starts from the head."""
    return fitted.judge is not None or fitted.model.config.on_query


def _best(
    fitted: Fitted, queries: np.ndarray, gap: int, asked: CompleteOptions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each query, the best entities for column `gap` and their scores."""
    model, given = fitted.model, 2 - gap
    count = max(asked.top, _SHORTLIST) if _scores_again(fitted) else asked.top
    hidden = fitted.dataset.full.triples[~fitted.generated & asked.new_only]
    facts = fitted.dataset.full.positives
    reflexive = set(facts[facts[:, 0] == facts[:, 2], 1].tolist())
    batches = model.scorer.completions(queries[:, given], queries[:, 1], "tail" if gap else "head")
    for query, margins in zip(queries, (row for batch in batches for row in batch), strict=True):
        taken = hidden[(hidden[:, given] == query[given]) & (hidden[:, 1] == query[1]), gap]
        if query[1] not in reflexive:  # embeddings find every entity close to itself
            taken = np.append(taken, query[given])
        if model.config.on_query:  # a fact of its graph must be scored without its own edge
            own = model.facts[
                (model.facts[:, given] == query[given]) & (model.facts[:, 1] == query[1])
            ]
            margins[own[:, gap]] = model.scorer.margins(own)
        order = np.argsort(-margins, kind="stable")
        entities = order[~np.isin(order, taken)][:count]
        yield entities, model.thresholds.apply(margins[entities], query[1])


def _rejudged(
    fitted: Fitted, queries: np.ndarray, gap: int, asked: CompleteOptions
) -> list[tuple[np.ndarray, np.ndarray]]:
    """`_best`, by the scores that `predict` gives."""
    shortlists = list(_best(fitted, queries, gap, asked))
    if not (_scores_again(fitted) and shortlists):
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
    graph: Any = None,
    **options: Unpack[CompleteKeywords],
) -> pd.DataFrame:
    """The `top` best completions of each query, with `predict`'s columns after `query` and `rank`.

    Ask with `relation` and either `head` or `tail`, or with `queries`: triples that have "?" at
    one end. `new_only` leaves out the triples whose label is known. An entity completes itself only
    in a relation that has such a fact. A query with an unknown name gets one marked row. Other
    `options` are the fields of `ReadOptions`, and `graph` is as in `predict`.
    """
    chosen, reading = share_out(options, CompleteOptions, ReadOptions)
    asked = CompleteOptions(**chosen)
    target = _target(out, overwrite, base, queries, graph)
    table = None if queries is None else read_ignoring_labels(queries, ReadOptions(**reading))
    rows, fitted = _queries(table, asked), as_fitted(model, graph)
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
