"""The two sets of defaults: the paper's protocol, and what learns well untuned."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from reed_jax.data.known_datasets import known_name
from reed_jax.models.architecture import resolve
from reed_jax.options.config import Config
from reed_jax.records import Dataset


class _Paper(NamedTuple):
    dim: int
    margin: float
    rates: tuple[float, float]  # TD, SM
    norms: tuple[float, float, float]


_MOST_RANKED = 20_000  # entities, for one-vs-all to be a default
_UMLS = _Paper(48, 0.75, (2e-4, 5e-4), (10, 12.5, 15))
_OTHER = _Paper(64, 0.5, (5e-4, 5e-4), (10, 15, 20))
_PAPER = {
    "umls": _UMLS,
    "umls-43": _UMLS,
    "codex-m-sampled": _OTHER,
    "fb15k237-sampled": _Paper(96, 0.5, (3e-4, 5e-4), (10, 15, 20)),
    "fb15k237-text": _Paper(96, 0.5, (2e-4, 5e-5), (10, 15, 20)),
}


def paper_norms(dataset: Dataset) -> tuple[float, float, float]:
    """The three values of s that the paper tries on this data; CoDEx-M's for other data."""
    return _PAPER.get(known_name(dataset) or "", _OTHER).norms


def paper_config(dataset: Dataset, **options: Any) -> Config:
    """The paper's settings for this data, at its middle s, changed by `options`."""
    paper = _PAPER.get(known_name(dataset) or "", _OTHER)
    rate = paper.rates[options.get("decoder", "td") != "td"]
    base = Config(dim=paper.dim, margin=paper.margin, learning_rate=rate, norm=paper.norms[1])
    return resolve(base.replace(**options), has_features=dataset.entity_features is not None)


def practical_config(dataset: Dataset, **options: Any) -> Config:
    """Settings that learn well on most graphs, changed by `options`.

    The model is a shallow ComplEx unless an encoder is named. Batches and epochs follow the size
    of the data. Validation triples, if they have both labels, stop training and set thresholds.
    """
    valid = dataset.valid.labels
    return practical_config_for(
        options,
        num_entities=dataset.num_entities,
        num_training=dataset.train.size,
        validates=bool(valid.any() and not valid.all()),
        has_features=dataset.entity_features is not None,
    )


def practical_config_for(
    options: Mapping[str, Any],
    *,
    num_entities: int,
    num_training: int,
    validates: bool,
    has_features: bool,
) -> Config:
    """`practical_config`, from all that it reads of the data."""
    asked = Config().replace(**{"layers": 2 if "encoder" in options else 0, **options})
    whole_graph = asked.layers and not asked.neighbours
    # Each step passes over the whole graph or all the entities, so large data gets large batches.
    if whole_graph:
        most: float = 8
    else:
        most = math.inf if asked.neighbours else 256
    batches = options.get("batches", max(1, min(most, math.ceil(num_training / 2048))))
    epochs = min(400, max(10, math.ceil((1000 if whole_graph else 2000) / batches)))
    # At threshold zero, two translations can only cut a half-space. A softmax leaves it free.
    ranks = asked.decoder in ("transe", "transh") and num_entities <= _MOST_RANKED
    ranks &= validates and not options.keys() & {"loss", "negatives", "neighbours", "thresholds"}
    loss = "one-vs-all" if ranks else options.get("loss", "cross-entropy")
    base = Config(
        decoder="complex",
        layers=asked.layers,
        dim=64 if asked.layers else 128,
        loss=loss,
        negatives=0 if loss == "one-vs-all" else 4,
        contrast_weight=30 if ranks else 1,
        sampler="mixed",
        dropout=0.2,
        weight_decay=min(0.3, 10 / batches),  # weights should last for some epochs
        normalization="rescale" if "norm" in options else "none",
        learning_rate=0.005 if asked.layers else 0.02,
        schedule="cosine",
        batches=batches,
        epochs=epochs,
        check_every=max(1, options.get("epochs", epochs) // 20),
        patience=8 if validates else 0,
        thresholds="fitted" if validates else "zero",
    )
    return resolve(base.replace(**options), has_features=has_features)
