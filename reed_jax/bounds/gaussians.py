"""The measured bound's two Gaussians, in float64 on the host. See docs/measured-bound.md.

For each leaf, the posterior is Q = N(w, tau^2), with one tau or one for each weight, and the prior
is P = N(alpha c, sigma^2) around a centre c that saw no data. alpha and sigma come from a grid that
depends only on the leaf's size, and the choice is paid for.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from reed_jax.errors import DivergedError, InputError

Arrays = dict[str, np.ndarray]

LARGEST_SCALE = 2  # alpha lies from 0 to this
LOG_DEVIATIONS = (-12, 4)  # ln sigma lies between these


def grid_steps(size: int) -> int:
    """Grid points per unit of alpha and of ln sigma. Rounding sigma then costs about one nat."""
    return max(1, math.ceil(math.sqrt(size) / 2))


def log_grid_size(size: int) -> float:
    """ln of the number of priors that a leaf of `size` weights chooses among."""
    steps = grid_steps(size)
    lowest, highest = LOG_DEVIATIONS
    return math.log(LARGEST_SCALE * steps + 1) + math.log((highest - lowest) * steps + 1)


def _on_grid(value: float, lowest: int, highest: int, size: int) -> float:
    steps = grid_steps(size)
    return round(min(max(value, lowest), highest) * steps) / steps


def prior_mean(weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """alpha c, for the grid's alpha that brings it nearest to the weights."""
    length = float(np.vdot(centre, centre))
    scale = float(np.vdot(weights, centre)) / length if length else 0.0
    return _on_grid(scale, 0, LARGEST_SCALE, weights.size) * centre


class Gaussians(NamedTuple):
    """Q and P of one leaf."""

    mean: np.ndarray  # w
    deviation: np.ndarray  # tau: a number, or shaped as w
    prior_mean: np.ndarray  # alpha c
    prior_deviation: float  # sigma

    @staticmethod
    def fitted(weights: np.ndarray, deviation: np.ndarray, centre: np.ndarray) -> "Gaussians":
        """Q, with the prior that is nearest to it in KL, rounded to the grid."""
        mean = prior_mean(weights, centre)
        variance = np.mean(np.square(weights - mean)) + np.mean(np.square(deviation))
        log_sigma = math.log(max(variance, np.finfo(float).tiny)) / 2
        sigma = math.exp(_on_grid(log_sigma, *LOG_DEVIATIONS, weights.size))
        return Gaussians(weights, deviation, mean, sigma)

    def _log_narrowing(self) -> float:
        """The sum of ln(sigma / tau) over the weights."""
        return self.mean.size * float(np.mean(np.log(self.prior_deviation / self.deviation)))

    def kl(self) -> float:
        squares = np.square(self.mean - self.prior_mean) + np.square(self.deviation)
        return self._log_narrowing() + float(np.sum(squares / self.prior_deviation**2 - 1)) / 2

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """One v from Q, and ln(Q(v) / P(v)), whose expectation is the KL."""
        noise = rng.standard_normal(self.mean.shape)
        drawn = self.mean + self.deviation * noise
        standardized = (drawn - self.prior_mean) / self.prior_deviation
        excess = float(np.sum((standardized - noise) * (standardized + noise)))
        return drawn, self._log_narrowing() + excess / 2


def _checked_deviation(name: str, deviation: Any, shape: tuple[int, ...]) -> np.ndarray:
    deviation = np.asarray(deviation, np.float64)
    if deviation.shape not in ((), shape):
        raise InputError(
            f"The deviations of {name} have shape {list(deviation.shape)}. Give one number, or "
            f"one for each weight, with shape {list(shape)}."
        )
    if not (np.isfinite(deviation) & (deviation > 0)).all():
        raise InputError(f"The deviations of {name} must all be finite and above 0.")
    return deviation


def in_float64_arrays(params: Mapping[str, Any], what: str) -> Arrays:
    """The leaves in name order, as float64. `what` names them if one is not finite."""
    arrays = {name: np.asarray(params[name], np.float64) for name in sorted(params)}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise DivergedError(f"Some {what} are not finite, so no bound holds. Train again.")
    return arrays


def fit_gaussians(weights: Arrays, deviations: Any, centre: Arrays) -> dict[str, Gaussians]:
    """Each leaf's Q and P. `deviations` is one number, or has an entry for each leaf."""
    if not isinstance(deviations, Mapping):
        deviations = dict.fromkeys(weights, deviations)
    if set(deviations) != set(weights):
        raise InputError(
            f"`deviations` must name the leaves {', '.join(weights)}, but names "
            f"{', '.join(map(str, deviations)) or 'none'}. Or give one number for all."
        )
    return {
        name: Gaussians.fitted(w, _checked_deviation(name, deviations[name], w.shape), centre[name])
        for name, w in weights.items()
        if w.size
    }
