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
from reed_jax.training.query_defaults import query_config, suited_to_graph


class _Paper(NamedTuple):
    dim: int
    margin: float
    rates: tuple[float, float]  # TD, SM
    norms: tuple[float, float, float]


_MOST_RANKED = 20_000  # entities, for one-vs-all to be a default
_LEAST_FOR_TOUCHED = 100_000  # entities, for a step to update only the rows that it touches
_LEAST_FOR_TOUCHED_RIVALS = 15_000  # likewise with Adagrad, whose result is then the same
_RIVALS = 128
_SPARSE = 8  # training triples for each entity, below which a graph is sparse
# Any other value of one of these options rules out the rivals, and brings fresh negatives and Adam.
_FITS_RIVALS: dict[str, tuple[Any, ...]] = {
    "decoder": ("complex", "distmult"),
    "layers": (0,),
    "loss": ("one-vs-all",),
    "negatives": (0,),
    "sampler": ("uniform",),
    "neighbours": (0,),
    "bound_penalty": (0,),
    "inputs": ("auto", "embedding"),
    "normalization": ("none",),
    "optimizer": ("adagrad",),
}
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

    The model is a shallow ComplEx. Batches and epochs follow the size of the data. Validation
    triples, if they have both labels, stop training and set thresholds.

    Giving an option the value that it has anyway changes nothing. The default model has no encoder
    and no norm, so naming an `encoder` brings two layers, and a `norm` brings rescaling to it.
    With `encoder="query-ramp"` the depth, and more, follow the graph: see docs/query-ramp.md.
    """
    valid = dataset.valid.labels
    config = practical_config_for(
        options,
        num_entities=dataset.num_entities,
        num_training=dataset.train.size,
        validates=bool(valid.any() and not valid.all()),
        has_features=dataset.entity_features is not None,
    )
    return suited_to_graph(config, dataset, options) if config.on_query else config


def _takes_rivals(options: Mapping[str, Any], num_entities: int, has_features: bool) -> bool:
    """Whether nothing that was asked for is at odds with `_with_rivals`."""
    is_plain = all(options[name] in fits for name, fits in _FITS_RIVALS.items() if name in options)
    is_large = num_entities > 2 * _RIVALS
    return is_plain and is_large and not has_features


def _with_rivals(
    options: Mapping[str, Any], num_entities: int, num_training: int, validates: bool
) -> Config:
    """A softmax over shared rivals, from small weights, with Adagrad and the cubic penalty.

    On a sparse graph, a stronger penalty keeps facts from being learned by heart.
    """
    is_sparse = num_training < _SPARSE * num_entities
    batches = options.get("batches", math.ceil(num_training / 2048))
    epochs = min(200, max(10, math.ceil((2500 if is_sparse else 1000) / batches)))
    return Config(
        decoder="complex",
        layers=0,
        dim=128,
        loss="one-vs-all",
        rivals=_RIVALS,
        contrast_weight=30,
        cubic_penalty=3 if is_sparse else 1.5,
        normalization="none",
        optimizer="adagrad",
        learning_rate=0.3,
        initial_scale=0.1,
        updates="touched" if num_entities >= _LEAST_FOR_TOUCHED_RIVALS else "all",
        batches=batches,
        epochs=epochs,
        check_every=max(1, options.get("epochs", epochs) // 10),
        patience=5 if validates else 0,
        thresholds="fitted" if validates else "zero",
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
    if options.get("encoder") == "query-ramp":
        base = query_config(options, num_entities, num_training, validates)
        return _completed(base, options, has_features)
    implied: dict[str, Any] = {"layers": 2} if "encoder" in options else {}
    implied |= {"normalization": "rescale"} if "norm" in options else {}
    implied |= {"loss": "one-vs-all"} if options.get("rivals") else {}
    options = {**implied, **options}
    if _takes_rivals(options, num_entities, has_features):
        base = _with_rivals(options, num_entities, num_training, validates)
        return _completed(base, options, has_features)
    shallow = Config(decoder="complex", layers=0, normalization="none")
    asked = resolve(shallow.replace(**options), has_features=has_features)
    whole_graph = asked.layers and not asked.neighbours
    touches_few = num_entities >= _LEAST_FOR_TOUCHED and not asked.reads_every_entity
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
    ranks &= validates and options.get("thresholds") != "zero"
    ranks &= not asked.negatives and not asked.neighbours
    loss = options.get("loss", "one-vs-all" if ranks else "cross-entropy")
    base = shallow.replace(
        layers=asked.layers,
        dim=64 if asked.layers else 128,
        loss=loss,
        negatives=0 if loss == "one-vs-all" else 4,
        contrast_weight=30 if ranks and loss == "one-vs-all" else 1,
        sampler="mixed",
        dropout=0.2,
        weight_decay=min(0.3, 10 / batches),  # weights should last for some epochs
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
