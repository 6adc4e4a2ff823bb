"""The two sets of defaults: the paper's protocol, and what learns well untuned."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

from reed_jax.backends import with_supported_products
from reed_jax.data.known_datasets import known_name
from reed_jax.models.architecture import resolve
from reed_jax.options.config import Config
from reed_jax.options.keywords import ConfigKeywords
from reed_jax.records import Dataset


class _Paper(NamedTuple):
    dim: int
    margin: float
    rates: tuple[float, float]  # TD, SM
    norms: tuple[float, float, float]


_MOST_RANKED = 20_000  # entities, for one-vs-all to be a default
_LEAST_FOR_TOUCHED = 100_000  # entities, for a step to update only the rows that it touches
_UMLS = _Paper(48, 0.75, (2e-4, 5e-4), (10, 12.5, 15))
_OTHER = _Paper(64, 0.5, (5e-4, 5e-4), (10, 15, 20))
_PAPER = {
    "umls": _UMLS,
    "umls-43": _UMLS,
    "codex-m-sampled": _OTHER,
    "fb15k237-sampled": _Paper(96, 0.5, (3e-4, 5e-4), (10, 15, 20)),
    "fb15k237-text": _Paper(96, 0.5, (2e-4, 5e-5), (10, 15, 20)),
}


def _completed(base: Config, options: Mapping[str, Any], has_features: bool) -> Config:
    return with_supported_products(resolve(base.replace(**options), has_features=has_features))


def paper_norms(dataset: Dataset) -> tuple[float, float, float]:
    """The three values of s that the paper tries on this data; CoDEx-M's for other data."""
    return _PAPER.get(known_name(dataset) or "", _OTHER).norms


def paper_config(dataset: Dataset, **options: Unpack[ConfigKeywords]) -> Config:
    """The paper's settings for this data, at its middle s, changed by `options`."""
    paper = _PAPER.get(known_name(dataset) or "", _OTHER)
    rate = paper.rates[options.get("decoder", "td") != "td"]
    base = Config(dim=paper.dim, margin=paper.margin, learning_rate=rate, norm=paper.norms[1])
    return _completed(base, options, dataset.entity_features is not None)


def practical_config(dataset: Dataset, **options: Unpack[ConfigKeywords]) -> Config:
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
    layers = 2 if "encoder" in options else 0
    asked = Config().replace(**{"layers": layers, **options})
    whole_graph = asked.layers and not asked.neighbours
    normalization = "rescale" if "norm" in options else "none"
    resolved = resolve(asked, has_features=has_features)
    resolved = resolved.replace(normalization=options.get("normalization", normalization))
    touches_few = num_entities >= _LEAST_FOR_TOUCHED and not resolved.reads_every_entity
    updates = options.get("updates", "touched" if touches_few else "all")
    # A step that passes over the whole graph or all the entities is worth taking on a large batch.
    if whole_graph:
        most: float = 8
    else:
        most = math.inf if asked.neighbours or updates == "touched" else 256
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
        normalization=normalization,
        updates=updates,
        learning_rate=0.005 if asked.layers else 0.02,
        schedule="cosine",
        batches=batches,
        epochs=epochs,
        check_every=max(1, options.get("epochs", epochs) // 20),
        patience=8 if validates else 0,
        thresholds="fitted" if validates else "zero",
    )
    return _completed(base, options, has_features)
