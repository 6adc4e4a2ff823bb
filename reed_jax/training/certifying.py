"""Certifies a model on a split. Its learner holds no label of the pool, so it can leak none."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

from reed_jax.certificates.learner import Posterior, PriorFamily
from reed_jax.certificates.protocol import certify_pool
from reed_jax.certificates.records import CertifiedModel
from reed_jax.evaluation.assumptions import check_draw
from reed_jax.models.model import Model
from reed_jax.models.own import TripleModel
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.config import Config
from reed_jax.records import Dataset, Labelled, Vocabulary, among
from reed_jax.training.posterior import GaussianFamily
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

_FOLDS = 3
_NEGATIVES = 4
# Nothing says how much of the pool is false, so a prior is declared for each of these shares.
_FALSE_SHARES = (0.05, 0.15, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.85, 0.95)


def learn_from_pool(
    train: Callable[[Config, Labelled, np.ndarray], Model], config: Config, pool: np.ndarray
) -> tuple[Model, np.ndarray]:
    """Returns a model that ranks the pool, and the margins at which to try cutting it.

    True triples follow patterns and false ones mostly do not, so a model that tells the pool from
    random triples scores its true part higher. It would also memorise the false part, so each
    triple is scored by a model that never saw it.
    """
    config = config.replace(patience=0, thresholds="zero", bound_penalty=0.0)
    if config.loss != "one-vs-all":
        config = config.replace(negatives=config.negatives or _NEGATIVES)

    folds = np.random.default_rng(config.seed).permutation(len(pool)) % _FOLDS
    margins = np.zeros(len(pool))
    for fold in np.unique(folds):
        others = pool[folds != fold]
        model = train(config, Labelled(others, np.ones(len(others), bool)), pool)
        margins[folds == fold] = model.margins(pool[folds == fold])
    model = train(config, Labelled(pool, margins > np.median(margins)), pool)
    return model, np.quantile(model.margins(pool), _FALSE_SHARES)


_VALIDATION_SHARE = 0.1
_MIN_VALIDATION = 5  # triples of each label
_RARE_SHARE, _PAST_TIES = 0.25, 1e-6
# Training f on from g, briefly and with small steps, keeps the two close.
_REFIT_EPOCHS = 0.25
_REFIT_RATE = 0.2


def train_without_validation(
    config: Config,
    vocabulary: Vocabulary,
    train: Labelled,
    *,
    features: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
    pool: np.ndarray | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Model:
    """Trains for all the epochs."""
    config = config.replace(patience=0, thresholds="zero")
    pool = Labelled.empty().triples if pool is None else pool
    learner = ReedLearner(config, vocabulary, Labelled.empty(), *features, progress)
    return learner.train(config, train, pool)


def _leaning(model: Model, labels: np.ndarray, pool: np.ndarray) -> Model:
    """Where one label is rare, gives it to only half its share of the pool, at the model's extreme.

    Nothing has tested this model. If it is worthless, it errs at most half as often again as always
    giving the commoner label.
    """
    false = float(np.mean(~labels))
    if min(false, 1 - false) > _RARE_SHARE:
        return model
    depth = false / 2 if false < 0.5 else (1 + false) / 2
    cut = float(np.quantile(model.margins(pool), depth)) + np.sign(false - 0.5) * _PAST_TIES
    return dataclasses.replace(model, thresholds=model.thresholds.raised(cut))


@dataclasses.dataclass
class ReedLearner:
    """`known` are labelled triples from outside the pool, fixed before its labels were drawn."""

    config: Config
    vocabulary: Vocabulary
    known: Labelled = dataclasses.field(default_factory=Labelled.empty)
    entity_features: np.ndarray | None = None
    relation_features: np.ndarray | None = None
    progress: Callable[[int, int], None] | None = None
    model: TripleModel | None = None
    # The negatives that were generated before the split. Only those in training are looked up.
    generated: Labelled = dataclasses.field(default_factory=Labelled.empty)

    def _with_known(self, train: Labelled) -> Labelled:
        """Shuffles `train`, which comes sorted, because the graph takes the first of its facts."""
        train = Labelled.join([self.known, train])
        return train.take(np.random.default_rng(self.config.seed).permutation(train.size))

    def _examples(self, untrained: Untrained, train: Labelled, pool: np.ndarray) -> Labelled:
        return untrained.examples(train, among(train.triples, self.generated.triples), pool)

    def train(
        self, config: Config, train: Labelled, pool: np.ndarray, valid: Labelled | None = None
    ) -> Model:
        train = self._with_known(train)
        config = config.replace(batches=min(config.batches, train.size))
        features = (self.entity_features, self.relation_features)
        untrained = Untrained.build(config, self.vocabulary, train.positives, *features, self.model)
        return self._finish(
            Run(untrained, self._examples(untrained, train, pool), valid, pool=pool)
        )

    def _finish(self, run: Run) -> Model:
        return run.finish(lambda run: self.progress(run.step, run.steps) if self.progress else None)

    def fit(self, train: Labelled, pool: np.ndarray) -> Model:
        """Early stopping and thresholds take their validation triples from `train`.

        Beside many known facts, the pool's few labels are worth most there, so they all go to it.
        With too few of either label, training goes without validation.
        """
        config, valid = self.config, None
        if config.uses_validation:
            order = np.random.default_rng([config.seed, 1]).permutation(train.size)
            count = min(train.size, round(_VALIDATION_SHARE * (train.size + self.known.size)))
            labels = train.labels[order[:count]]
            if min(labels.sum(), (~labels).sum()) >= _MIN_VALIDATION:
                train, valid = train.take(order[count:]), train.take(order[:count])
            else:
                config = config.replace(patience=0, thresholds="zero")
                return _leaning(self.train(config, train, pool), train.labels, pool)
        return self.train(config, train, pool, valid)

    def refit(self, start: Model, labelled: Labelled, unlabelled: np.ndarray) -> Model:
        """Trains on from g's weights, on g's graph and with g's thresholds, with all the labels."""
        config = start.config.replace(
            epochs=max(1, round(_REFIT_EPOCHS * start.config.epochs)),
            learning_rate=_REFIT_RATE * start.config.learning_rate,
            patience=0,
            thresholds="zero",
        )
        untrained = Untrained(config, start.vocabulary, start.facts, start.network)
        examples = self._examples(untrained, self._with_known(labelled), unlabelled)
        run = Run(untrained, examples, pool=unlabelled, weights=start.weights)
        return dataclasses.replace(self._finish(run), thresholds=start.thresholds)

    def family(self, start: Model | None, train: Labelled, pool: np.ndarray) -> PriorFamily:
        offsets = np.zeros(1)
        if start is None:
            start, offsets = learn_from_pool(self.train, self.config, pool)
        start = dataclasses.replace(start, weights=jax.device_get(start.weights))
        self._gaussians = GaussianFamily(start, offsets)
        return PriorFamily(self._gaussians.priors, self._gaussians.classifier)

    def posterior(
        self,
        family: PriorFamily,
        train: Labelled,
        certifying: Labelled,
        num_unseen: int,
        budget_offset: float,
    ) -> Posterior:
        return self._gaussians.train(certifying, num_unseen, budget_offset)


def certify_split(
    dataset: Dataset,
    config: Config,
    options: CertifyOptions | None = None,
    *,
    model: TripleModel | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> CertifiedModel:
    """Trains on `dataset.train`, and bounds the error on `dataset.unseen`, whose labels are unread.

    Only a uniform split that the library drew gives a guarantee, and that is checked by drawing it
    again. `config` must not have been tuned on any part of this split: tune first, then `resplit`.
    `model` is as in `train`.
    """
    learner = ReedLearner(
        config,
        dataset.vocabulary,
        entity_features=dataset.entity_features,
        relation_features=dataset.relation_features,
        progress=progress,
        model=model,
        generated=dataset.full.take(dataset.generated_before_split),
    )
    network = Untrained.of(dataset, config.replace(graph_share=0), model).network
    sampling, caveats = check_draw(dataset, network, config)
    options = options or CertifyOptions()
    return certify_pool(
        learner,
        dataset.train,
        dataset.unseen.triples,
        options,
        sampling=sampling,
        caveats=caveats,
        generated=int(dataset.generated.sum()),
        held_out=True,
    )
