"""A smooth, one-draw estimate of the measured bound, to differentiate. It guarantees nothing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax.bounds.measured import Sizes, confidence_cost
from reed_jax.bounds.noise import LARGEST_SCALE, LOG_DEVIATIONS, log_grid_size
from reed_jax.bounds.smooth_inversion import smooth_unseen_error_bound
from reed_jax.bounds.transductive import check_delta, check_sizes
from reed_jax.checks import as_triples, check_shape
from reed_jax.graphs import Layout
from reed_jax.models.forward import scores
from reed_jax.models.losses import signed
from reed_jax.models.network import Network, find_weights
from reed_jax.pytrees import Params

SOFTNESS = 0.1


class BoundEstimate(NamedTuple):
    """Differentiable stand-ins for the figures of a `MeasuredBound`.

    Attributes:
        bound: For `bound`, the sum that bounds the model's error on all triples.
        unseen: For `noisy.unseen`. It keeps rising above 1, so that a vacuous start trains.
        kl: For `kl`, with the best prior off the grid.
        noisy_error: For `noisy_error`.
    """

    bound: Array
    unseen: Array
    kl: Array
    noisy_error: Array


def _leaf_kl(weights: Array, deviation: Array, centre: Array) -> Array:
    """KL(N(w, tau^2) || N(alpha c, sigma^2)) at the best alpha and sigma in the grid's range."""
    scale = jnp.sum(weights * centre) / jnp.maximum(jnp.sum(jnp.square(centre)), 1e-30)
    moved = weights - jnp.clip(scale, 0, LARGEST_SCALE) * centre
    log_variance = jnp.log(jnp.mean(jnp.square(moved)) + jnp.mean(jnp.square(deviation)))
    log_sigma = jnp.clip(log_variance / 2, *LOG_DEVIATIONS)
    # Each weight's term is small where their total is large, which spares float32.
    narrowing = jnp.mean(log_sigma - jnp.log(deviation))
    return weights.size * (narrowing + jnp.expm1(log_variance - 2 * log_sigma) / 2)


def smooth_kl(params: Params, deviations: Params, centre: Params) -> Array:
    kls = [_leaf_kl(w, deviations[name], centre[name]) for name, w in params.items() if w.size]
    return jnp.sum(jnp.stack(kls))


def with_noise(key: Array, params: Params, deviations: Params) -> Params:
    """One draw from the posterior. A single long draw compiles faster than one for each leaf."""
    noise = jax.random.normal(key, (sum(w.size for w in params.values()),))
    drawn, start = {}, 0
    for name, w in sorted(params.items()):
        drawn[name] = w + deviations[name] * noise[start : start + w.size].reshape(w.shape)
        start += w.size
    return drawn


def soft_verdicts(margins: Array, softness: Array | float) -> Array:
    """Near 1 for a positive margin and near 0 for a negative one, whatever the margins' scale."""
    return jax.nn.sigmoid(margins / (softness * jnp.mean(jnp.abs(margins)) + 1e-30))


def fixed_cost(params: Params, sizes: Sizes, delta: float) -> float:
    log_priors = sum(log_grid_size(w.size) for w in params.values() if w.size)
    return confidence_cost(sizes, log_priors, delta)


def measured_bound_estimate(
    key: Array,
    network: Network,
    weights: Any,
    centre: Any,
    deviations: Array | float | Mapping[str, Array | float],
    triples: Array,
    labels: Array,
    *,
    delta: float = 0.05,
    softness: float = SOFTNESS,
    layout: Layout | None = None,
) -> BoundEstimate:
    """Estimates the measured bound from one draw of noise, with each error count smoothed.

    It has every derivative in `weights` and `deviations`, and runs under `jit` and `vmap`. Train on
    it, and report `measured_bound`.

    Args:
        key: Draws the noise. Use a new one for each step.
        network: The model without its weights.
        weights: Any pytree that holds the network's leaves, as in `find_weights`.
        centre: Such a pytree with the prior's centre, such as `initial_weights`.
        deviations: Of the noise: one number, or for each leaf a number or an array of its shape.
        triples: The pool, [N, 3], with the m training triples first.
        labels: Their labels, [m].
        delta: The chance that the bound may be wrong.
        softness: The width of the smoothed step at margin 0, over the mean absolute margin.
        layout: As in `scores`.
    """
    triples = as_triples(triples)
    check_shape("`labels`", labels, ("training triples",))
    m, N = len(labels), len(triples)
    check_sizes(m, N)
    check_delta(delta)
    params = find_weights(network, weights).params
    if not isinstance(deviations, Mapping):
        deviations = dict.fromkeys(params, deviations)
    taus = {name: jnp.asarray(deviations[name]) for name in params}

    def margins_at(params: Params) -> Array:
        false, true = scores(network, params, triples, layout=layout).T
        return true - false

    noisy = margins_at(with_noise(key, params, taus))
    error = jnp.mean(soft_verdicts(-signed(noisy[:m], labels), softness))
    with_it, without = soft_verdicts(noisy, softness), soft_verdicts(margins_at(params), softness)
    disagreement = jnp.mean(with_it * (1 - without) + without * (1 - with_it))
    kl = smooth_kl(params, taus, find_weights(network, centre).params)
    budget = kl + fixed_cost(params, Sizes(0, m, N - m), delta)
    gap = jnp.sqrt((1 - m / N) / (2 * m) * budget)
    unseen = smooth_unseen_error_bound(error, budget, m, N)
    return BoundEstimate(error + disagreement + gap, unseen, kl, error)
