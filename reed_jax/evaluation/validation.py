"""What the validation triples decide: when to stop, the thresholds, and the settings."""

import math

import numpy as np

from reed_jax.errors import InputError
from reed_jax.evaluation.ranking import filtered_ranks, ranking_metrics
from reed_jax.evaluation.thresholds import cross_fitted
from reed_jax.models.losses import margin_errors
from reed_jax.models.model import Model, data_of
from reed_jax.models.scorer import Scorer
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Labelled


def measure_validation(
    model: Model, dataset: Dataset | None = None, *, ranking: bool = False
) -> dict[str, float]:
    """The `error` and `accuracy` on the validation triples; NaN if there are none.

    No test triple is read. Fitted thresholds are fitted again without the triples that they are
    scored on. `ranking` adds the keys of `rank`, filtered by the training and validation facts.
    """
    dataset = data_of(model, dataset)
    valid = dataset.valid
    if not valid.size:
        return {"error": math.nan, "accuracy": math.nan}
    scores = model.margins(valid.triples)
    if model.config.thresholds == "fitted":
        scores = cross_fitted(model.scorer.margins(valid.triples), valid, dataset.num_relations)
    error = float(margin_errors(scores, valid.labels).mean())
    result = {"error": error, "accuracy": 1 - error}
    if ranking and valid.labels.any():
        known = np.concatenate([dataset.train.positives, valid.positives])
        result |= ranking_metrics(filtered_ranks(model.scorer, valid.positives, known))
    return result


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
