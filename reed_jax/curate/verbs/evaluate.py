"""`reed evaluate`: metrics on labelled triples. Nothing is fitted here."""

from typing import Any, Unpack

import numpy as np

from reed_jax.curate.fitted import Fitted, as_fitted
from reed_jax.curate.judging.features import Candidates
from reed_jax.curate.verbs.fit import Progress
from reed_jax.curate.verbs.predict import rows_of
from reed_jax.data.merging import Repeats
from reed_jax.data.negatives import with_fair_held_out
from reed_jax.data.sources import read_source, source_name
from reed_jax.data.triple_sets import ids_for, labelled_rows
from reed_jax.errors import InputError
from reed_jax.evaluation.classification import (
    baseline_verdicts,
    calibration,
    classification_metrics,
)
from reed_jax.evaluation.ranking import filtered_ranks, ranking_metrics
from reed_jax.evaluation.reverses import reverses_note, without_reverses
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import TRUE, UNLABELLED, TripleTable
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import EvaluateKeywords
from reed_jax.options.verbs import EvaluateOptions, share_out
from reed_jax.records import SPLITS, Dataset, Labelled, among

_EXAMPLES = 5


def evaluate(
    model: Fitted | PathLike,
    data: Any = None,
    *,
    graph: Any = None,
    progress: Progress | None = None,
    entity_features: Any = None,
    names: Any = None,
    **options: Unpack[EvaluateKeywords],
) -> dict[str, Any]:
    """Scores the verdicts against labels, as a dictionary ready for JSON.

    Without `data`, or with the data that the model was fit on, this scores the model's test split.
    Other data is scored whole, or in its test split if it has one; `scored` says which. Thresholds
    and baselines come from the model's training and validation triples.

    `options` are `ranking` and the fields of `ReadOptions`. `progress` is told how many ranks are
    found, and how many there are. `graph`, `entity_features` and `names` are as in `predict`.
    """
    asked, reading = share_out(options, EvaluateOptions, ReadOptions)
    fitted, how = as_fitted(model, graph), ReadOptions(**reading)
    dataset, table = fitted.fair_dataset, None
    if isinstance(data, Dataset):
        data = with_fair_held_out(data)
    if data is not None:
        table = read_source(data, how)
    if table is not None and not (dataset.test.size and _is_own_data(fitted, table, data)):
        candidates, labels, about = _other_data(fitted, table, how, data, entity_features, names)
    elif dataset.test.size:
        candidates, labels = (
            Candidates(dataset.test.triples, fitted.test_columns),
            dataset.test.labels,
        )
        about = _own_test_split(fitted)
    else:
        raise InputError("The model has no test split. Give it labelled triples to score.")
    scored, (margins, alone) = Labelled(candidates.triples, labels), _scores(fitted, candidates)
    report = about | _metrics(fitted, scored, margins) | _overlap(fitted, scored, margins)
    report |= without_reverses(margins, scored, dataset) | _new_entities(fitted, scored, margins)
    report["calibration"] = calibration(margins, labels)
    report["parts"] = {name: classification_metrics(x, labels) for name, x in alone.items()}
    report["notes"] = _notes(report)
    if EvaluateOptions(**asked).ranking:
        report["ranking"] = ranking_metrics(_ranks(fitted, scored, table, progress))
        if unranked := int((scored.positives < 0).any(axis=1).sum()):
            report["notes"].append(f"{unranked:,} true triples with a new name are not ranked.")
    return report


def _ranks(
    fitted: Fitted, scored: Labelled, table: TripleTable | None, progress: Progress | None
) -> np.ndarray:
    """By ReED alone, which has no vector for a new entity."""
    known = [fitted.dataset.full.positives]
    if table is not None:
        ids = ids_for(table, fitted.dataset)[table.as_facts().labels == TRUE]
        known.append(ids[(ids >= 0).all(axis=1)])
    facts = scored.positives[(scored.positives >= 0).all(axis=1)]
    if len(scored.positives) and not len(facts):
        raise InputError(
            "Every true triple has a new entity, which the embeddings cannot rank. Leave out "
            "--ranking."
        )
    return filtered_ranks(fitted.model.scorer, facts, np.concatenate(known), progress)


def _scores(fitted: Fitted, candidates: Candidates) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The scores, and those by each of the judge's sources alone."""
    judge = fitted.judge
    if judge is None:
        return fitted.model.margins(candidates.triples), {}
    features, parts = judge.featurizer.features(candidates), judge.weigher.parts
    sources = ["reed", "evidence", "names", *([] if candidates.columns is None else ["columns"])]
    alone = {name: judge.weigher.log_odds(features, name) for name in sources if name in parts}
    has_ids = (candidates.triples >= 0).all(axis=1)
    alone["reed"][has_ids] = fitted.model.margins(candidates.triples[has_ids])  # as without a judge
    return judge.log_odds(candidates, features), alone


def _new_entities(fitted: Fitted, scored: Labelled, margins: np.ndarray) -> dict[str, Any]:
    is_new = ~np.isin(scored.triples[:, ::2], fitted.dataset.train.positives[:, ::2]).all(axis=1)
    right = ((margins > 0) == scored.labels)[is_new]
    return {
        "with_new_entity": len(right),
        "accuracy_with_new_entity": float(right.mean()) if right.size else None,
    }


def _is_own_data(fitted: Fitted, table: TripleTable, source: Any) -> bool:
    """Compares content, so the name, format and row order of a file do not matter.

    Rows that `--conflicts` or `--leaks` may have settled are not compared, nor generated ones.
    """
    if isinstance(source, Dataset):
        table = table.take(~source.generated)
    own, ids = fitted.dataset.full, table.ids(fitted.dataset.vocabulary)
    if not among(own.triples[~fitted.generated], ids).all():
        return False
    repeats = Repeats(table.as_facts())
    rows = repeats.rows[~repeats.conflicts & ~repeats.leaks]
    rows = rows[repeats.table.labels[rows] != UNLABELLED]
    true = repeats.table.labels[rows] == TRUE
    return bool(
        among(ids[rows[true]], own.positives).all()
        and among(ids[rows[~true]], own.triples[~own.labels]).all()
    )


def _generated_in_test(dataset: Dataset) -> int:
    return int(dataset.generated[dataset.train.size + dataset.valid.size :].sum())


def _own_test_split(fitted: Fitted) -> dict[str, Any]:
    return {
        "scored": "test split",
        "description": f"the test split of {fitted.dataset.name}, which the model was not fit on",
        "generated_negatives": _generated_in_test(fitted.fair_dataset),
        "unlabelled": 0,
        "unknown": 0,
        "unknown_names": [],
    }


def _other_data(
    fitted: Fitted, table: TripleTable, options: ReadOptions, source: Any, *about_new: Any
) -> tuple[Candidates, np.ndarray, dict[str, Any]]:
    """The distinct labelled triples that the model can judge, and what became of the rest."""
    name = source_name(source)
    description, test = f"the labelled triples of {name}", SPLITS.index("test")
    if table.splits is not None and (table.splits == test).any():
        table, description = table.take(table.splits == test), f"the test split of {name}"
    table, blank = labelled_rows(table, options)
    ids, judged, candidates = rows_of(fitted, table, *about_new)
    known = np.isin(np.arange(len(table)), judged)
    has_labels = fitted.judge is not None and fitted.judge.label_counts is not None
    is_informed = has_labels or candidates.columns is not None or candidates.vectors is not None
    if not known.any() or not (is_informed or (ids[:, ::2] >= 0).any()):
        raise InputError(
            f"The model knows nothing of the triples of {name}, such as {table.names(0)}: each has "
            "names that are new to it. It judges by the graph that it was fit on, so for another "
            "graph run `reed fit` on that one, or give a query-ramp model that --graph. "
            "If the names should be known, check with "
            "`reed inspect` how the file is read."
        )
    left_out = np.argwhere((ids < 0) & ~known[:, None])
    strangers = (table.names(row)[i] for row, i in left_out[:1000])
    examples = list(dict.fromkeys(strangers))[:_EXAMPLES]
    return (
        candidates,
        table.labels[known] == TRUE,
        {
            "scored": "given data",
            "description": description,
            "generated_negatives": _generated_in_test(source) if isinstance(source, Dataset) else 0,
            "unlabelled": blank,
            "unknown": int((~known).sum()),
            "unknown_names": examples,
        },
    )


def _metrics(fitted: Fitted, scored: Labelled, margins: np.ndarray) -> dict[str, Any]:
    """The relations that are new to the model have the id -1, and are reported together."""
    dataset, relations = fitted.dataset, scored.triples[:, 1]
    seen = Labelled.join([dataset.train, dataset.valid])
    baselines = baseline_verdicts(seen, dataset.num_relations + 1)

    def of(rows: np.ndarray) -> dict[str, Any]:
        labels = scored.labels[rows]
        return classification_metrics(margins[rows], labels) | {
            f"{name}_accuracy": float(np.mean(verdicts[relations[rows]] == labels))
            for name, verdicts in baselines.items()
        }

    order = np.argsort(relations, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(relations[order])) + 1)
    names = (*dataset.vocabulary.relations, "(new relations)")
    return of(order) | {"per_relation": {names[relations[rows[0]]]: of(rows) for rows in groups}}


def _overlap(fitted: Fitted, scored: Labelled, margins: np.ndarray) -> dict[str, Any]:
    trained = among(scored.triples, fitted.dataset.train.triples)
    validated = among(scored.triples, fitted.dataset.valid.triples)
    right = ((margins > 0) == scored.labels)[~trained & ~validated]
    return {
        "in_training": int(trained.sum()),
        "in_validation": int(validated.sum()),
        "accuracy_on_new": float(right.mean()) if right.size else None,
    }


def _notes(report: dict[str, Any]) -> list[str]:
    """What a reader must know before trusting the numbers."""
    notes = []
    if report["in_training"] or report["in_validation"]:
        new = report["accuracy_on_new"]
        notes.append(
            f"The model was trained on {report['in_training']:,} of these triples and validated on "
            f"{report['in_validation']:,}, so the metrics flatter it. "
            + ("There are no others." if new is None else f"Its accuracy on the rest is {new:.3f}.")
        )
    if report["reversed_in_training"]:
        notes.append(reverses_note(report, report["positives"], "scored"))
    if report["unknown"]:
        notes.append(
            f"Left out {report['unknown']:,} triples with names that the model does not know, such "
            f"as {', '.join(map(repr, report['unknown_names']))}."
        )
    if report["with_new_entity"]:
        notes.append(
            f"{report['with_new_entity']:,} triples have an entity that is in no training fact. "
            f"The accuracy on those is {report['accuracy_with_new_entity']:.3f}."
        )
    if report["unlabelled"]:
        notes.append(f"Left out {report['unlabelled']:,} triples whose label is blank.")
    if report["generated_negatives"]:
        notes.append(
            f"{report['generated_negatives']:,} of the false triples are made up: test facts with "
            "one end swapped. So these figures say how well the model spots such swaps, and not "
            "how it does on real mistakes. For that, evaluate it on triples that you labelled."
        )
    if not report["positives"] or not report["negatives"]:
        label = "true" if report["positives"] else "false"
        notes.append(
            f"Every triple is {label}, so accuracy is only the share that the model calls {label}. "
            "Balanced accuracy, F1 and AUC need both labels."
        )
        if report["positives"]:
            notes[-1] += " --ranking needs only true triples."
    return notes
