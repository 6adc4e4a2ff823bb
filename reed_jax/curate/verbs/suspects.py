"""`reed suspects`: the facts of a graph, the most doubtful first."""

import logging
from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.evidence.reasons import Reason, Reasoner, in_words
from reed_jax.curate.judging.doubting import held_out_log_odds
from reed_jax.curate.verbs.explain import name_columns, shown_names
from reed_jax.curate.verbs.fit import Progress
from reed_jax.curate.verbs.tables import check_table_target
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
from reed_jax.options.keywords import SuspectsKeywords
from reed_jax.options.verbs import SuspectsOptions, share_out
from reed_jax.records import Labelled, Vocabulary, rows_in
from reed_jax.training.certifying import train_without_validation
from reed_jax.training.defaults import practical_config_for

_LOG = logging.getLogger("reed_jax")
_LEAST_FACTS = 50
_MOST_REASONS = 3


def _stated(reasons: list[Reason], is_doubted: bool, shown: Vocabulary) -> str:
    """The strongest reasons, those on the side of the score first."""
    ordered = sorted(reasons, key=lambda reason: reason.supports == is_doubted)[:_MOST_REASONS]
    lines = [f"{'For' if x.supports else 'Against'}: {in_words(x, shown)}" for x in ordered]
    if is_doubted and not any(reason.supports for reason in reasons):
        lines.append("No rule of the graph speaks for it.")
    elif is_doubted and all(reason.supports for reason in reasons):
        lines.insert(0, "No single rule speaks against it, but the evidence as a whole does.")
    return "\n".join(lines) or "No rule of the graph speaks against it."


def _reasons(facts: Facts, triples: np.ndarray, scores: np.ndarray, shown: Vocabulary) -> list[str]:
    found = Reasoner(facts.whole, shown, cites_holders=False).reasons(triples)
    return [_stated(x, score < 0, shown) for x, score in zip(found, scores, strict=True)]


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

        score     its log odds against a corruption, by a judge that never learned from it
        reasons   what the rest of the graph says of it
        note      whether an end has no other fact, so that little can be said

    The order is a guide to what to check first, and no guarantee. Rows labelled false are left
    out. `names` is as in `explain`. `options` are `evidence` and the fields of `Config` and
    `ReadOptions`.
    """
    own, chosen, reading = share_out(options, SuspectsOptions, Config, ReadOptions)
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

    facts, evidence = Facts(table.triples, *map(len, vocabulary)), SuspectsOptions(**own).evidence
    scores = held_out_log_odds(facts, train, evidence=evidence, seed=config.seed)
    order = np.argsort(scores, kind="stable")
    table, scores = table.take(rows_in(facts.triples[order], table.triples)), scores[order]
    ends = table.triples[:, ::2]
    is_lone = np.bincount(ends.ravel())[ends] == 1 + (ends[:, :1] == ends[:, 1:])
    notes = np.array(["", "new head", "new tail", "new head, tail"], object)[is_lone @ [1, 2]]
    reasons = _reasons(facts, table.triples, scores, shown_names(vocabulary, texts))
    columns = {"score": scores, **name_columns(table, texts), "reasons": reasons, "note": notes}
    frame = with_extras(named(vocabulary, table.triples, **columns), table.extras)
    if target:
        write_table(frame, target, overwrite=overwrite)
    return frame
