"""A model's figures on the validation triples, by which to choose settings."""

import math

import numpy as np

from reed_jax.evaluation.ranking import filtered_ranks, ranking_metrics
from reed_jax.evaluation.thresholds import cross_fitted
from reed_jax.models.losses import margin_errors
from reed_jax.models.model import Model, data_of
from reed_jax.records import Dataset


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
