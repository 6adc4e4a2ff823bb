"""What the validation triples decide: when to stop, and the thresholds."""

import math

import numpy as np

from reed_jax.errors import InputError
from reed_jax.evaluation.ranking import filtered_ranks
from reed_jax.evaluation.thresholds import cross_fitted
from reed_jax.models.losses import margin_errors
from reed_jax.models.scorer import Scorer
from reed_jax.options.config import Config
from reed_jax.records import Labelled

_MAX_RANKED = 2000  # validation facts that a check of the MRR ranks


def check_validation(config: Config, valid: Labelled) -> None:
    """Refuses validation triples that cannot do what `config` asks of them."""
    if not config.uses_validation:
        return
    monitors_accuracy = config.patience > 0 and config.monitor == "accuracy"
    needs_false = config.thresholds == "fitted" or monitors_accuracy
    num_true, num_false = valid.labels.sum(), (~valid.labels).sum()
    if not num_true or (needs_false and not num_false):
        raise InputError(
            f"--patience and --thresholds fitted need true and false validation triples, but "
            f"there are {num_true} and {num_false}. Add some, or use --patience 0 "
            "--thresholds zero."
        )


def validation_metric(
    scorer: Scorer, config: Config, train: Labelled, valid: Labelled, num_relations: int
) -> float:
    """The value of `config.monitor`. Higher is better."""
    if config.monitor == "mrr":
        facts = valid.positives
        stride = math.ceil(len(facts) / _MAX_RANKED)
        known = np.concatenate([train.positives, facts])
        return float(np.mean(1 / filtered_ranks(scorer, facts[::stride], known)))
    scores = validation_scores(scorer, config, valid, num_relations)
    return 1 - float(margin_errors(scores, valid.labels).mean())


def validation_scores(
    scorer: Scorer, config: Config, valid: Labelled, num_relations: int
) -> np.ndarray:
    """Above zero says true. No triple's own label has a part in its score."""
    margins = scorer.margins(valid.triples)
    return cross_fitted(margins, valid, num_relations) if config.thresholds == "fitted" else margins
