"""`reed explain`: why a model judges triples as it does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.evidence.reasons import Reason, Reasoner, in_words
from reed_jax.curate.fitted import Fitted, as_fitted
from reed_jax.curate.judging.features import Candidates
from reed_jax.curate.judging.judge import Judge
from reed_jax.curate.judging.names import ENDS, kind_of
from reed_jax.curate.verbs.predict import embeds_names, results, rows_of
from reed_jax.data.sources import input_files
from reed_jax.data.triple_sets import name_rows, named, read_ignoring_labels
from reed_jax.errors import InputError
from reed_jax.io.entity_tables import read_names
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import ROLES, TripleTable, with_extras
from reed_jax.io.writing import RDF_SUFFIXES, check_fits, check_target, write_table
from reed_jax.models.model import Model
from reed_jax.models.paths import carrying_paths
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import ReadKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import Vocabulary, among

_LEAST_EFFECT = 0.2  # in log odds, for a source to be worth stating
_MOST_PATHS = 3


def check_table_target(
    out: PathLike | None, overwrite: bool, inputs: Sequence[Path]
) -> Path | None:
    """Where to write a table whose point is its columns."""
    if out is None:
        return None
    if str(out).lower().endswith(tuple(RDF_SUFFIXES)):
        raise InputError("RDF has no place for scores and reasons. Write .csv, .xlsx or .jsonl.")
    return check_target(out, overwrite=overwrite, inputs=inputs)


def shown_names(vocabulary: Vocabulary, names: dict[str, list[str]]) -> Vocabulary:
    return Vocabulary(*(tuple(names.get(x, [x])[0] for x in kind) for kind in vocabulary))


def name_columns(table: TripleTable, names: dict[str, list[str]]) -> dict[str, Any]:
    """head_name, relation_name and tail_name, if there are any names."""
    if not names:
        return {}
    shown = named(shown_names(table.vocabulary, names), table.triples)
    return {f"{role}_name": shown[role].to_numpy() for role in ROLES}


def _relation_words(judge: Judge, relation: int, name: str) -> str:
    if relation < 0 or (judge.label_counts is not None and not judge.label_counts[relation].any()):
        return f"No labelled triple has the relation {name}"
    if judge.label_counts is None:
        return f"Its relation is {name}"
    false, true = judge.label_counts[relation]
    verb = "is" if true == 1 else "are"
    return f"Of the {false + true:,} labelled {name} triples, {true:,} {verb} true"


def _slip_words(numbers: dict[str, float]) -> str:
    if numbers["loop"] >= 0:
        return "It joins an entity to itself, unlike the relation's facts"
    if numbers["reverse"]:
        return "The graph has this one-way relation the other way round"
    if numbers["edges"]:
        return "The graph joins its ends in another way, which seldom goes with this relation"
    return "Its ends look like those of another relation, or of this one read backwards"


def _source_words(source: str, names: dict[str, str], cells: dict[str, str]) -> str:
    piece = source.partition("/")[2]
    if source.startswith("columns/"):
        return f"Its {piece} is {cells[piece] or 'blank'}, which moves"
    if piece in ENDS:
        return f"The name of its {piece}, set beside the labelled ones, moves"
    head, tail = (kind_of(names[end]) for end in ENDS)
    return {
        "reed": "ReED's own margin moves",
        "evidence": "The graph's evidence moves",
        "names/both": "What its two names have in common moves",
        "names/oddness": f"Its ends are of the kinds {head} and {tail}, which moves",
    }[source]


def _causes(
    judge: Judge, candidates: Candidates, shown: Vocabulary
) -> tuple[np.ndarray, list[list[Reason]]]:
    """The scores, and the terms that add up to each. They come before the graph's rules."""
    assert candidates.names is not None
    features, causes = judge.featurizer.features(candidates), []
    scores = judge.log_odds(candidates, features)
    tables = (judge.effects(candidates, features), features.numbers, candidates.names)
    cells = candidates.names if candidates.columns is None else candidates.columns
    rows = zip(*(table.to_dict("records") for table in (*tables, cells)), strict=True)
    for score, (effects, numbers, names, own) in zip(scores, rows, strict=True):
        relation, sign, found = int(numbers["relation"]), 1 if score > 0 else -1, []
        effects = {source: x for source, x in effects.items() if not np.isnan(x)}
        deciding = max(effects, key=lambda source: sign * effects[source])
        for source, effect in effects.items():
            if abs(effect) < _LEAST_EFFECT and source != deciding:
                continue
            if source == "relation":
                name = names["relation"] if relation < 0 else shown.relations[relation]
                words = f"{_relation_words(judge, relation, name)}. The score starts at"
            elif source == "slip":
                words = f"{_slip_words(numbers)}, which moves the score by"
            else:
                words = f"{_source_words(source, names, own)} the score by"
            found.append(Reason(effect > 0, 1 + abs(effect), f"{words} {effect:+.1f}."))
        causes.append(found)
    return scores, causes


def _causes_without_judge(
    fitted: Fitted, triples: np.ndarray
) -> tuple[np.ndarray, list[list[Reason]]]:
    scores, causes = fitted.model.margins(triples), []
    for score, is_trained in zip(scores, among(triples, fitted.dataset.train.triples), strict=True):
        text = f"ReED's embeddings, which judge alone, score it {score:+.1f}."
        if fitted.model.config.on_query:
            text = f"ReED's paths and counts, which judge alone, score it {score:+.1f}."
        elif is_trained:
            text += " They were trained on this very triple, so that says little."
        causes.append([Reason(score > 0, 1 + abs(score), text)])
    return scores, causes


def _add_paths(model: Model, triples: np.ndarray, reasons: list[list[Reason]]) -> None:
    known = np.flatnonzero((triples >= 0).all(axis=1))
    for row, paths in zip(known, carrying_paths(model, triples[known]), strict=True):
        for facts, effect in paths[:_MOST_PATHS]:
            effect *= model.thresholds.slopes[triples[row, 1]]
            if abs(effect) >= _LEAST_EFFECT:
                text = f"A path between its ends moves ReED's score by {effect:+.1f}."
                reasons[row].append(Reason(effect > 0, 1 + abs(effect), text, facts))


def _reasons(
    fitted: Fitted, candidates: Candidates, shown: Vocabulary
) -> tuple[np.ndarray, list[list[Reason]]]:
    """The scores, and each one's reasons: those on the side of the verdict first, by strength."""
    judge, triples = fitted.judge, candidates.triples
    if judge is None:
        graph = FoldedGraph(fitted.dataset.train.positives, *map(len, shown))
        graphs = [(np.arange(len(triples)), graph)]
        scores, reasons = _causes_without_judge(fitted, triples)
    else:
        graphs = list(judge.featurizer.graphs(triples))
        scores, reasons = _causes(judge, candidates, shown)
    for rows, graph in graphs:
        known = rows[triples[rows, 1] >= 0]
        found = Reasoner(graph.whole, shown).reasons(triples[known])
        for row, rules in zip(known, found, strict=True):
            reasons[row] += rules
    if fitted.model.config.on_query:
        _add_paths(fitted.model, triples, reasons)
    for score, each in zip(scores, reasons, strict=True):
        each.sort(key=lambda reason: (reason.supports != (score > 0), -reason.strength))
    return scores, reasons


def _record(reason: Reason, vocabulary: Vocabulary, shown: Vocabulary) -> dict[str, Any]:
    facts = name_rows(vocabulary, np.reshape(reason.facts, (-1, 3)).astype(int))
    side = "for" if reason.supports else "against"
    return {"side": side, "text": in_words(reason, shown), "facts": [list(x) for x in facts]}


def explain(
    model: Fitted | PathLike,
    triples: Any,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    graph: Any = None,
    entity_features: Any = None,
    names: Any = None,
    **options: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """The rows of `predict`, with the reasons `for` and `against` each triple, one to a line.

    What decided the verdict comes first. A reason is a term of the score, such as the relation's
    rate among the labels or a column of yours, or a rule of the graph with its counts and facts.
    The last column, `reasons`, has them as dictionaries of `side`, `text` and `facts`; it is not
    written to `out`. `names` is a table, or a mapping, of readable names for ids. The other
    arguments are as in `predict`.
    """
    (reading,) = share_out(options, ReadOptions)
    target = check_table_target(out, overwrite, input_files(triples, graph, entity_features, names))
    fitted, table = as_fitted(model, graph), read_ignoring_labels(triples, ReadOptions(**reading))
    if target:
        check_fits(target, len(table), table)
    vocabulary = fitted.dataset.vocabulary
    texts = read_names(names, [x for kind in (*vocabulary, *table.vocabulary) for x in kind])
    rows = rows_of(fitted, table, entity_features, texts if embeds_names(fitted) else None)
    shown = shown_names(vocabulary, texts)
    scores = np.full(len(table), np.nan)
    records: list[list[dict[str, Any]]] = [[] for _ in scores]
    if len(rows.judged):
        scores[rows.judged], reasons = _reasons(fitted, rows.candidates, shown)
        for row, each in zip(rows.judged, reasons, strict=True):
            records[row] = [_record(reason, vocabulary, shown) for reason in each]
    sides = {
        side: ["\n".join(x["text"] for x in each if x["side"] == side) for each in records]
        for side in ("for", "against")
    }
    columns = results(fitted, rows.ids, scores) | name_columns(table, texts) | sides
    frame = named(table.vocabulary, table.triples, **columns, reasons=pd.Series(records))
    frame = with_extras(frame, table.extras)
    frame["reasons"] = frame.pop("reasons")
    if target:
        write_table(frame.drop(columns="reasons"), target, overwrite=overwrite)
    return frame
