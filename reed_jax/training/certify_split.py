"""Certifies a model on the unseen triples of a split data set."""

from collections.abc import Callable

from reed_jax.certificates.protocol import certify_pool
from reed_jax.certificates.records import CertifiedModel
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.config import Config
from reed_jax.records import Dataset
from reed_jax.training.reed_learner import ReedLearner


def certify_split(
    dataset: Dataset,
    config: Config,
    options: CertifyOptions | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> CertifiedModel:
    """Trains on `dataset.train`, and bounds the error on `dataset.unseen`, whose labels are unread.

    Only a uniform split gives a guarantee; `resplit` makes one. `config` must not have been tuned
    on any part of this split: tune first, then `resplit` with a seed that you have not used.
    """
    learner = ReedLearner(
        config,
        dataset.vocabulary,
        entity_features=dataset.entity_features,
        relation_features=dataset.relation_features,
        progress=progress,
    )
    sampling = "recorded" if dataset.split == "uniform" else dataset.split
    options = options or CertifyOptions()
    return certify_pool(
        learner,
        dataset.train,
        dataset.unseen.triples,
        options,
        sampling=sampling,
        generated=int(dataset.generated.sum()),
        held_out=True,
    )
