"""ReED as the learner of `certify_pool`. It holds no label of the pool, so it can leak none."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

from reed_jax.certificates.learner import Posterior, PriorFamily
from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.records import Labelled, Vocabulary
from reed_jax.training.pool_prior import learn_from_pool
from reed_jax.training.posterior import GaussianFamily
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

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
    """Trains for all the epochs. `train` is shuffled, since the graph takes its first facts."""
    train = train.take(np.random.default_rng(config.seed).permutation(train.size))
    config = config.replace(patience=0, thresholds="zero", batches=min(config.batches, train.size))
    untrained = Untrained.build(config, vocabulary, train.positives, *features)
    run = Run(untrained, train, pool=pool)
    return run.finish(lambda run: progress(run.step, run.steps) if progress else None)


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

    def _with_known(self, train: Labelled) -> Labelled:
        """Shuffles `train`, which comes sorted, because the graph takes the first of its facts."""
        train = Labelled.join([self.known, train])
        return train.take(np.random.default_rng(self.config.seed).permutation(train.size))

    def _train(
        self, config: Config, train: Labelled, pool: np.ndarray, valid: Labelled | None = None
    ) -> Model:
        train = self._with_known(train)
        config = config.replace(batches=min(config.batches, train.size))
        features = (self.entity_features, self.relation_features)
        untrained = Untrained.build(config, self.vocabulary, train.positives, *features)
        return self._finish(Run(untrained, train, valid, pool=pool))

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
                return _leaning(self._train(config, train, pool), train.labels, pool)
        return self._train(config, train, pool, valid)

    def refit(self, start: Model, labelled: Labelled, unlabelled: np.ndarray) -> Model:
        """Trains on from g's weights, on g's graph and with g's thresholds, with all the labels."""
        config = start.config.replace(
            epochs=max(1, round(_REFIT_EPOCHS * start.config.epochs)),
            learning_rate=_REFIT_RATE * start.config.learning_rate,
            patience=0,
            thresholds="zero",
        )
        untrained = Untrained(config, start.vocabulary, start.facts, start.network)
        run = Run(untrained, self._with_known(labelled), pool=unlabelled, weights=start.weights)
        return dataclasses.replace(self._finish(run), thresholds=start.thresholds)

    def family(self, start: Model | None, train: Labelled, pool: np.ndarray) -> PriorFamily:
        offsets = np.zeros(1)
        if start is None:
            start, offsets = learn_from_pool(self._train, self.config, pool)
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
