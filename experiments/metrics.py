"""The measured columns that a table or a figure can show, and what each is called there."""

from reed_jax import InputError
from reed_jax.options import suggestion

DEFAULT = "generalization_error"
_RANKS = {
    "mrr": "MRR",
    "mean_rank": "mean rank",
    **{f"hits_at_{k}": f"Hits@{k}" for k in (1, 3, 10)},
}
LABELS = {
    "empirical_loss": "empirical loss",
    "expected_loss": "expected loss",
    "generalization_error": "generalization error",
    "same_margin_gap": "same-margin gap",
    "training_error": "training error",
    "validation_error": "validation error",
    "validation_accuracy": "validation accuracy",
    "unseen_error": "unseen error",
    "fair_error": "error on new false triples",
    "validation_unseen_bound": "hold-out bound",
    "test_accuracy": "test accuracy",
    **{f"{s}_{k}": f"{s} {name}" for s in ("validation", "test") for k, name in _RANKS.items()},
    **{f"new_graph_{k}": f"{name} on the new graph" for k, name in _RANKS.items()},
    "certified_unseen_error": "certificate",
    "certified_model_unseen_error": "certified model's unseen error",
    "log10_order_term": "log10 order term",
    "log10_simplified_term": "log10 simplified term",
    "log10_margin_bound": "log10 explicit bound",
    "log10_tight_bound": "log10 tightened bound",
    "log10_measured_bound": "log10 measured bound",
    "measured_unseen_bound": "measured bound on unseen error",
    "s": "largest norm s",
    "parameters": "parameters",
    "kept_epoch": "kept epoch",
    "train_seconds": "training seconds",
}


def check_name(metric: str) -> None:
    if metric not in LABELS:
        raise InputError(f"--metric does not know {metric!r}. {suggestion(metric, LABELS)}")
