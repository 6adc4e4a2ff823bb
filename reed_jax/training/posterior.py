"""Gaussians around a trained model, and the training of a posterior on its own bound."""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.bounds import unseen_error_bound
from reed_jax.certificates.learner import Gaussian, Posterior
from reed_jax.models.leaves import Weights
from reed_jax.models.losses import margin_errors, signed
from reed_jax.models.model import Model, Thresholds
from reed_jax.options.config import Config
from reed_jax.pytrees import Params
from reed_jax.records import Labelled
from reed_jax.training.objective import Examples
from reed_jax.training.on_bound import noisy_objective
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

_SCALES = (0.03, 0.1, 0.3)  # a prior's deviation, over the root mean square of each leaf
_OFFSET_DEVIATION = 1e-9  # the offset is chosen with the prior, not trained
_STEPS = 150
_STEP_LENGTH = 1.0  # of the first step of the mean, in prior deviations
_SOFTNESS = 0.1  # the width of the smoothed 0-1 loss, over the median |margin|
_TRIAL_DRAWS = 2


class _Terms(NamedTuple):
    """The posterior N(mean + deviation shift, deviation^2), whose state is the shifts."""

    mean: Params
    deviations: Params  # one number for each leaf
    thresholds: Thresholds
    softness: Array
    num_unseen: Array
    budget_offset: Array

    def draw(self, key: Array, shifts: Params) -> tuple[Params, Array]:
        keys = dict(zip(shifts, jax.random.split(key, len(shifts)), strict=True))
        params = {
            name: self.mean[name]
            + self.deviations[name] * (z + jax.random.normal(keys[name], z.shape))
            for name, z in shifts.items()
        }
        kl = sum(jnp.sum(jnp.square(z)) for z in shifts.values()) / 2
        return params, kl + self.budget_offset

    def soft_errors(self, margins: Array, examples: Examples) -> Array:
        margins = self.thresholds.apply(margins, examples.triples[:, 1])
        return jax.nn.sigmoid(-signed(margins, examples.labels) / self.softness)


class GaussianFamily:
    """One prior around `centre` for each scale of noise and each offset of the thresholds.

    A weight vector is the leaves in name order, then the offset.
    """

    def __init__(self, centre: Model, offsets: np.ndarray) -> None:
        self._centre = centre
        self._offsets = offsets
        params = centre.weights.params
        self._sizes = {name: np.sqrt(np.mean(np.square(x))) + 1e-12 for name, x in params.items()}
        means = [self._flat(params, offset) for offset in offsets]
        spreads = {name: np.full(x.shape, self._sizes[name]) for name, x in params.items()}
        deviations = [scale * self._flat(spreads, _OFFSET_DEVIATION) for scale in _SCALES]
        self.priors = [Gaussian(mean, std) for std, mean in itertools.product(deviations, means)]

    @staticmethod
    def _flat(params: dict, offset: float) -> np.ndarray:
        return np.concatenate(
            [*(np.ravel(params[k]) for k in sorted(params)), [offset]], dtype=float
        )

    def classifier(self, vector: np.ndarray) -> Model:
        centre = self._centre
        params = {}
        start = 0
        for name, like in sorted(centre.weights.params.items()):
            part = vector[start : start + like.size]
            start += like.size
            params[name] = jnp.asarray(part.reshape(like.shape), like.dtype)
        weights = Weights(params, centre.weights.rest)
        return dataclasses.replace(
            centre, weights=weights, thresholds=centre.thresholds.raised(vector[-1])
        )

    def _shifts(self, certifying: Labelled, terms: _Terms) -> Params:
        """Trains the posterior's mean, as a shift from the prior's in units of its deviation."""
        centre = self._centre
        rate = _STEP_LENGTH / centre.network.architecture.num_parameters**0.5
        config = Config(
            **{
                name: getattr(centre.config, name)
                for name in ("layers", "dim", "inputs", "layout", "seed")
            },
            epochs=_STEPS,
            learning_rate=rate,
            schedule="cosine",
            normalization="none",
        )
        run = Run(
            Untrained(config, centre.vocabulary, centre.facts, centre.network),
            certifying,
            weights=Weights(jax.tree.map(np.zeros_like, terms.mean), centre.weights.rest),
            objective=noisy_objective,
            extra=terms,
        )
        return run.finish().weights.params

    def train(self, certifying: Labelled, num_unseen: int, budget_offset: float) -> Posterior:
        """Trains a posterior at each scale, and keeps the one whose trial draws bound lowest.

        The untrained priors compete too. The trial draws are not the one that is certified.
        """
        centre, n = self._centre, certifying.size
        triples, labels = certifying
        margins = centre.margins(triples)
        rng = np.random.default_rng(centre.config.seed)
        cut = int(np.argmin([margin_errors(margins - x, labels).sum() for x in self._offsets]))
        softness = _SOFTNESS * np.median(np.abs(margins - self._offsets[cut])) + 1e-12
        candidates = []
        for level, scale in enumerate(_SCALES):
            index = level * len(self._offsets) + cut
            mean, std = self.priors[index]
            deviations = {
                name: jnp.asarray(scale * size, float) for name, size in self._sizes.items()
            }
            numbers = (
                centre.thresholds.raised(self._offsets[cut]),
                softness,
                num_unseen,
                budget_offset,
            )
            terms = _Terms(
                centre.weights.params,
                deviations,
                *jax.tree.map(lambda x: jnp.asarray(x, float), numbers),
            )
            shift = self._flat(self._shifts(certifying, terms), 0.0)
            candidates += [(index, mean, 0.0), (index, mean + std * shift, shift @ shift / 2)]

        def expected_bound(candidate: tuple[int, np.ndarray, float]) -> float:
            index, mean, kl = candidate
            noises = (rng.standard_normal(mean.size) for _ in range(_TRIAL_DRAWS))
            draws = (self.classifier(mean + self.priors[index].std * noise) for noise in noises)
            error = np.mean([margin_errors(draw.margins(triples), labels) for draw in draws])
            return unseen_error_bound(float(error), kl + budget_offset, n, n + num_unseen)

        index, mean, _ = min(candidates, key=expected_bound)
        return Posterior(index, Gaussian(mean, self.priors[index].std))
