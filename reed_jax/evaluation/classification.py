"""How well margins separate true triples from false ones."""

from typing import Any

import numpy as np
from scipy import special

from reed_jax.records import Labelled


def _auc(margins: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a true triple scores above a false one, with ties as one half."""
    false, true = np.sort(margins[~labels]), margins[labels]
    below = np.searchsorted(false, true, "left") + np.searchsorted(false, true, "right")
    return float(below.mean() / (2 * len(false)))


def classification_metrics(margins: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Counts and metrics of the verdicts `margins > 0`, for at least one triple.

    Balanced accuracy, F1 and AUC need both labels, and are None without them.
    """
    right = (margins > 0) == labels
    hits, both = right[labels].sum(), labels.any() and not labels.all()
    return {
        "triples": len(labels),
        "positives": int(labels.sum()),
        "negatives": int((~labels).sum()),
        "accuracy": float(right.mean()),
        "balanced_accuracy": (
            float(right[labels].mean() + right[~labels].mean()) / 2 if both else None
        ),
        "f1": float(2 * hits / (2 * hits + (~right).sum())) if both else None,
        "auc": _auc(margins, labels) if both else None,
    }


def calibration(log_odds: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """How far scores are from being log odds, in ten bands of the chance that they state.

    `error` is the mean gap between a band's stated chance and its share of true triples.
    """
    chances = special.expit(log_odds)
    bands = np.minimum((np.nan_to_num(chances) * 10).astype(int), 9)
    table = []
    for rows in (bands == band for band in np.unique(bands)):
        stated, true = float(chances[rows].mean()), float(labels[rows].mean())
        table.append({"triples": int(rows.sum()), "stated": stated, "true": true})
    return {
        "error": sum(x["triples"] * abs(x["stated"] - x["true"]) for x in table) / len(labels),
        "log_loss": float(np.logaddexp(0, np.where(labels, -log_odds, log_odds)).mean()),
        "bands": table,
    }


def baseline_verdicts(seen: Labelled, num_relations: int) -> dict[str, np.ndarray]:
    """Each baseline's verdict for each relation: bool [relations], learned from `seen` alone.

    `majority` gives the commoner label, and true on a tie. `relation_only` gives the relation's
    commoner label, and the majority's on a tie.
    """
    votes = np.bincount(seen.triples[:, 1], 2.0 * seen.labels - 1, num_relations)
    majority = np.full(num_relations, votes.sum() >= 0)
    return {"majority": majority, "relation_only": np.where(votes == 0, majority, votes > 0)}
