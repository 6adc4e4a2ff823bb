"""Accuracy without the facts that training gave away by holding their reverses."""

from typing import Any

import numpy as np

from reed_jax.data.reverses import reversed_in
from reed_jax.evaluation.classification import classification_metrics
from reed_jax.records import Dataset, Labelled, among, first_rows


def given_away(scored: Labelled, dataset: Dataset) -> np.ndarray:
    """bool [n]: the held-out facts of `scored` whose reverse is a training fact of `dataset`."""
    facts = np.concatenate([dataset.full.positives, scored.positives])
    facts = facts[(facts >= 0).all(axis=1)]
    found = reversed_in(scored.triples, dataset.train.positives, facts[first_rows(facts)])
    return found & scored.labels & ~among(scored.triples, dataset.train.triples)


def without_reverses(margins: np.ndarray, scored: Labelled, dataset: Dataset) -> dict[str, Any]:
    """The rest is mostly false if most facts go, so its balanced accuracy is given too."""
    rest = ~given_away(scored, dataset)
    metrics = classification_metrics(margins[rest], scored.labels[rest]) if rest.any() else {}
    return {
        "reversed_in_training": int((~rest).sum()),
        "accuracy_without_reversed": metrics.get("accuracy"),
        "balanced_accuracy_without_reversed": metrics.get("balanced_accuracy"),
    }


def reverses_note(report: dict[str, Any], facts: int, kind: str) -> str:
    """`report` is from `without_reverses`, on a set of this `kind` with this many `facts`."""
    count = report["reversed_in_training"]
    note = (
        f"{count:,} of the {facts:,} {kind} facts have their reverse in training, which gives them "
        "away."
    )
    if (balanced := report["balanced_accuracy_without_reversed"]) is not None:
        accuracy = report["accuracy_without_reversed"]
        return (
            f"{note} Without them, accuracy is {accuracy:.3f} and balanced accuracy {balanced:.3f}."
        )
    if (accuracy := report["accuracy_without_reversed"]) is not None:
        return f"{note} Without them, accuracy is {accuracy:.3f}, on triples of one label only."
    return note
