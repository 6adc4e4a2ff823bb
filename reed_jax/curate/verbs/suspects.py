"""`reed suspects`: the facts of a graph, the most doubtful first."""

import logging
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.evidence.reasons import Reason, Reasoner, in_words
from reed_jax.curate.judging.doubting import doubt_terms
from reed_jax.curate.judging.names import ENDS, kind_of
from reed_jax.curate.judging.user_columns import used_columns
from reed_jax.curate.verbs.explain import check_table_target, name_columns, shown_names
from reed_jax.curate.verbs.fit import Progress
from reed_jax.data.sources import input_files, read_source
from reed_jax.data.triple_sets import labelled_rows, named
from reed_jax.errors import InputError
from reed_jax.io.entity_tables import read_names
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import TRUE, with_extras
from reed_jax.io.writing import check_fits, write_table
from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions
from reed_jax.options.judge import JudgeOptions
from reed_jax.options.keywords import SuspectsKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import Labelled, Vocabulary, rows_in
from reed_jax.training.certifying import train_without_validation
from reed_jax.training.defaults import practical_config_for

_LOG = logging.getLogger("reed_jax")
_LEAST_FACTS = 50
_MOST_REASONS = 3
_LEAST_TERM = 0.5  # for a term of the score to be worth stating


def _term_words(term: str, names: dict[str, str], cells: dict[str, str]) -> str:
    if term.startswith("columns/"):
        title = term.removeprefix("columns/")
        return f"Its {title} is {cells[title] or 'blank'}."
    if term == "kinds":
        kinds = " and ".join(kind_of(names[end]) for end in ENDS)
        return f"Its ends are of the kinds {kinds}, which is rare in this relation."
    return {
        "graph": "The graph's evidence, taken as a whole, makes it look like a mistake.",
        "rarity": "Few other facts of this relation share its head or its tail.",
        "loop": "It joins an entity to itself, which is rare in this relation.",
        "mutual": "The graph has it the other way round too, which is rare in this relation.",
    }[term]


def _reasons(
    graph: FoldedGraph,
    terms: pd.DataFrame,
    names: pd.DataFrame,
    cells: pd.DataFrame,
    shown: Vocabulary,
) -> Iterator[str]:
    """For each fact, the terms that lower its score most, and then the graph's strongest rules."""
    rules = Reasoner(graph.whole, shown, cites_holders=False).reasons(graph.triples)
    records = (table.to_dict("records") for table in (terms, names, cells))
    for found, own, *texts in zip(rules, *records, strict=True):
        is_doubted, reasons = sum(own.values()) < 0, []
        objections = [reason for reason in found if not reason.supports and reason.strength]
        for term in sorted(own, key=own.__getitem__):
            if own[term] < -_LEAST_TERM and term == "graph" and objections:
                reasons += objections[:2]
            elif own[term] < -_LEAST_TERM:
                reasons.append(Reason(False, 1.0, _term_words(term, *texts)))
        reasons += [reason for reason in found if reason not in reasons]
        reasons.sort(key=lambda reason: reason.supports == is_doubted)
        lines = [f"{'For' if x.supports else 'Against'}: {in_words(x, shown)}" for x in reasons]
        yield "\n".join(lines[:_MOST_REASONS]) or "Nothing speaks for it or against it."


def suspects(
    graph: Any,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    names: Any = None,
    progress: Progress | None = None,
    **options: Unpack[SuspectsKeywords],
) -> pd.DataFrame:
    """Each distinct fact of `graph` once, the most doubtful first, with these columns.

        score     the lower, the more doubtful; nothing that scores a fact has learned from it
        reasons   what lowers its score most, and what the rest of the graph says of it
        note      whether an end has no other fact, so that little can be said

    The order is a guide to what to check first, and no guarantee. Rows labelled false are left
    out. `names` is as in `explain`. `options` are `evidence`, `use` for columns such as a
    confidence, and the fields of `Config` and `ReadOptions`.
    """
    own, chosen, reading = share_out(options, JudgeOptions, Config, ReadOptions)
    target = check_table_target(out, overwrite, input_files(graph, names))
    how = ReadOptions(**reading)
    table, blank = labelled_rows(read_source(graph, how), how)
    if others := blank + int((table.labels != TRUE).sum()):
        _LOG.warning("Left out %s triples whose label is false or blank.", f"{others:,}")
    table = table.take(table.labels == TRUE)
    if len(table) < _LEAST_FACTS:
        raise InputError(
            f"{table.readings[0].source} has {len(table)} facts, too few to learn what is usual "
            f"in it. Give a graph of at least {_LEAST_FACTS}."
        )
    if target:
        check_fits(target, len(table), table)
    vocabulary = table.vocabulary
    texts = read_names(names, (*vocabulary.entities, *vocabulary.relations))
    sizes = {"num_entities": len(vocabulary.entities), "num_training": len(table)}
    config = practical_config_for(chosen, **sizes, validates=False, has_features=False)

    def train(some: np.ndarray) -> Model:
        true = Labelled(some, np.ones(len(some), bool))
        return train_without_validation(config, vocabulary, true, progress=progress)

    folded, asked = FoldedGraph(table.triples, *map(len, vocabulary)), JudgeOptions(**own)
    table = table.take(rows_in(folded.triples, table.triples))
    facts, cells = named(vocabulary, table.triples), used_columns(table, asked.use)
    terms = doubt_terms(folded, facts, cells, train, evidence=asked.evidence, seed=config.seed)
    shown, scores = shown_names(vocabulary, texts), terms.to_numpy().sum(axis=1)
    reasons = list(_reasons(folded, terms, facts, facts if cells is None else cells, shown))
    ends = table.triples[:, ::2]
    is_lone = np.bincount(ends.ravel())[ends] == 1 + (ends[:, :1] == ends[:, 1:])
    notes = np.array(["", "new head", "new tail", "new head, tail"], object)[is_lone @ [1, 2]]
    columns = {"score": scores, **name_columns(table, texts), "reasons": reasons, "note": notes}
    frame = with_extras(named(vocabulary, table.triples, **columns), table.extras)
    frame = frame.sort_values("score", kind="stable", ignore_index=True)
    if target:
        write_table(frame, target, overwrite=overwrite)
    return frame
