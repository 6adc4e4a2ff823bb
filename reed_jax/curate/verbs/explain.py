"""`reed explain`: why a model judges triples as it does."""

import logging
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.evidence.reasons import Reason, Reasoner, in_words
from reed_jax.curate.fitted import Fitted, as_fitted
from reed_jax.curate.judging.column_effects import column_effects
from reed_jax.curate.judging.judge import Cases
from reed_jax.curate.verbs.cases import embeds_names, rows_of
from reed_jax.curate.verbs.predict import results
from reed_jax.curate.verbs.tables import check_table_target
from reed_jax.data.sources import input_files
from reed_jax.data.triple_sets import name_rows, named, read_ignoring_labels
from reed_jax.io.entity_tables import read_names
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import ROLES, TripleTable, with_extras
from reed_jax.io.writing import check_fits, write_table
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import ReadKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import Vocabulary, among

_LOG = logging.getLogger("reed_jax")
_LEAST_EFFECT = 0.1  # in log odds, for a column to be worth stating


def shown_names(vocabulary: Vocabulary, names: dict[str, list[str]]) -> Vocabulary:
    return Vocabulary(*(tuple(names.get(x, [x])[0] for x in kind) for kind in vocabulary))


def name_columns(table: TripleTable, names: dict[str, list[str]]) -> dict[str, Any]:
    """head_name, relation_name and tail_name, if there are any names."""
    if not names:
        return {}
    shown = named(shown_names(table.vocabulary, names), table.triples)
    return {f"{role}_name": shown[role].to_numpy() for role in ROLES}


def _model_reasons(fitted: Fitted, cases: Cases) -> tuple[np.ndarray, list[list[Reason]]]:
    """The scores, and what ReED and the columns said."""
    judge, triples = fitted.judge, cases.triples
    reasons: list[list[Reason]] = [[] for _ in triples]
    has_facts = np.isin(triples[:, ::2], fitted.dataset.train.positives[:, ::2]).all(axis=1)
    has_facts &= np.isin(triples[:, 1], fitted.dataset.train.triples[:, 1])
    trained, rows = among(triples, fitted.dataset.train.triples), np.flatnonzero(has_facts)
    drawn = trained & among(triples, fitted.dataset.full.triples[fitted.generated])
    for row, margin in zip(rows, fitted.model.margins(triples[rows]), strict=True):
        text = f"ReED's embeddings alone score it {margin:+.1f}."
        if drawn[row]:
            text += " In training it was drawn at random as a false example, so that says little."
        elif trained[row]:
            text += " They were trained on this very triple, so that says little."
        reasons[row].append(Reason(margin > 0, 0.0, text))
    if judge is None:
        return fitted.model.margins(triples), reasons
    known = judge.observe(cases)
    for name, effects in column_effects(judge, known).items():
        assert cases.columns is not None
        for row in np.flatnonzero(np.abs(effects) >= _LEAST_EFFECT):
            cell, effect = cases.columns[name].iloc[row], effects[row]
            text = f"Its {name} is {cell or 'blank'}, which moves the score by {effect:+.1f}."
            reasons[row].append(Reason(effect > 0, np.tanh(abs(effect)), text))
    return judge.weigh(known), reasons


def _graph_reasons(
    fitted: Fitted, triples: np.ndarray, shown: Vocabulary
) -> Iterator[list[Reason]]:
    dataset = fitted.dataset
    judge = fitted.judge
    if judge is None or "evidence" not in judge.chosen:
        _LOG.warning(
            "This model does not judge by the graph's evidence, so the rules shown are a second "
            "opinion, and not the cause of its scores."
        )
    sizes = (dataset.num_entities, dataset.num_relations)
    facts = judge.observer.facts if judge else Facts(dataset.train.positives, *sizes)
    return Reasoner(facts.whole, shown).reasons(triples)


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
    entity_features: Any = None,
    names: Any = None,
    **options: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """The rows of `predict`, with the reasons `for` and `against` each triple, one to a line.

    A reason is a rule with its counts and the training facts that it rests on, ReED's own score, or
    a column that moved the score. The last column, `reasons`, has them as dictionaries of `side`,
    `text` and `facts`; it is not written to `out`. `names` is a table, or a mapping, of readable
    names for ids. The other arguments are as in `predict`.
    """
    (reading,) = share_out(options, ReadOptions)
    target = check_table_target(out, overwrite, input_files(triples, entity_features, names))
    fitted, table = as_fitted(model), read_ignoring_labels(triples, ReadOptions(**reading))
    if target:
        check_fits(target, len(table), table)
    vocabulary = fitted.dataset.vocabulary
    texts = read_names(names, [x for kind in (*vocabulary, *table.vocabulary) for x in kind])
    rows = rows_of(fitted, table, entity_features, texts if embeds_names(fitted) else None)
    shown = shown_names(vocabulary, texts)
    scores = np.full(len(table), np.nan)
    records: list[list[dict[str, Any]]] = [[] for _ in scores]
    if len(rows.judged):
        scores[rows.judged], reasons = _model_reasons(fitted, rows.cases)
        for place, found in enumerate(_graph_reasons(fitted, rows.cases.triples, shown)):
            ordered = sorted(found + reasons[place], key=lambda reason: -reason.strength)
            records[rows.judged[place]] = [_record(x, vocabulary, shown) for x in ordered]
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
