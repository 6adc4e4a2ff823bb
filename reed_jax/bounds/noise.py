"""Adds noise to a classifier's weights, and measures what it does. It needs only the margins.

For each leaf, the posterior is Q = N(w, tau^2), with one tau or one for each weight, and the prior
is P = N(alpha c, sigma^2) around a centre c that saw no data. alpha and sigma come from a grid that
depends only on the leaf's size, and the choice is paid for. All of it is in float64 on the host.
See docs/proofs.md.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from reed_jax.bounds.measured import Measurements, Sizes, additive_bound
from reed_jax.errors import DivergedError, InputError
from reed_jax.models.losses import margin_errors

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
    length = float(np.sum(np.square(centre)))
    scale = float(np.sum(weights * centre)) / length if length else 0.0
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


_PROBE = 0.01  # the noise that tests a leaf's effect, over the leaf's root mean square
# How far the noise should move the margins, over their root mean square: the range to search.
_LEVELS = (1 / 16, 4)
_SEARCH = {"maxiter": 6, "xatol": 0.1}
_TRIAL_DRAWS = 2
# ln tau is rounded to this many steps a unit. The noise's seed depends on tau's bytes, and must not
# depend on the last bits of a sum, which differ with the number of threads.
_LOG_STEPS = 32


@dataclasses.dataclass(frozen=True)
class Problem:
    """A classifier on a pool, with the labels of the pool's first triples."""

    margins: Callable[[Arrays], np.ndarray]  # from weights to [pool]; a pure function
    weights: Arrays
    centre: Arrays
    labels: np.ndarray  # [labelled]
    sizes: Sizes
    log_graphs: float = 0.0  # ln of the number of message graphs that this one was chosen among


def draw_network(gaussians: Mapping[str, Gaussians], seed: int) -> tuple[Arrays, float]:
    """One network's weights, and their ln(Q / P)."""
    rng = np.random.default_rng(seed)
    drawn = {name: leaf.draw(rng) for name, leaf in gaussians.items()}
    return {name: v for name, (v, _) in drawn.items()}, sum(ratio for _, ratio in drawn.values())


def measure_noise(
    problem: Problem, clean: np.ndarray, gaussians: Mapping[str, Gaussians], seeds: Sequence[int]
) -> Measurements:
    """Runs one noisy network for each seed. `clean` has the margins without noise."""
    sizes = problem.sizes
    log_ratios, counted_errors, training_errors = np.zeros((3, len(seeds)))
    agreeing = np.zeros(sizes.pool)
    for index, seed in enumerate(seeds):
        drawn, log_ratios[index] = draw_network(gaussians, seed)
        margins = problem.margins(problem.weights | drawn)
        wrong = margin_errors(margins[: sizes.labelled], problem.labels)
        counted_errors[index] = wrong[sizes.set_aside :].mean()
        training_errors[index] = wrong.mean()
        agreeing += np.sign(margins) * np.sign(clean) > 0
    log_priors = sum(log_grid_size(leaf.mean.size) for leaf in gaussians.values())
    return Measurements(
        sizes=sizes,
        training_error=float(margin_errors(clean[: sizes.labelled], problem.labels).mean()),
        kl=sum(leaf.kl() for leaf in gaussians.values()),
        log_choices=log_priors + problem.log_graphs,
        log_ratios=log_ratios,
        counted_errors=counted_errors,
        training_errors=training_errors,
        agreements=agreeing / len(seeds),
    )


def _root_mean_square(values: np.ndarray) -> float:
    """Of the finite values, and never 0, so that it can divide."""
    finite = values[np.isfinite(values)]
    return max(math.sqrt(np.sum(np.square(finite)) / max(finite.size, 1)), 1e-30)


def _slope(problem: Problem, clean: np.ndarray, name: str, rng: np.random.Generator) -> float:
    """How far the margins move, for each unit of deviation in this leaf alone."""
    weights = problem.weights[name]
    step = _PROBE * max(_root_mean_square(weights), 1e-3)
    probed = problem.weights | {name: weights + step * rng.standard_normal(weights.shape)}
    return _root_mean_square(problem.margins(probed) - clean) / step


def choose_deviations(
    problem: Problem, clean: np.ndarray, delta: float, rng: np.random.Generator
) -> dict[str, float]:
    """A deviation for each leaf that makes `additive_bound` low. Any choice would be valid.

    A leaf at distance D from its prior costs about (D / tau)^2 / 2, and moves the margins by
    slope * tau. For a given total movement, the cost is least with tau proportional to
    sqrt(D / slope). Trial draws then pick the total. Beyond tau = D there is nothing left to gain.
    """
    names = list(problem.weights)
    moved = [w - prior_mean(w, problem.centre[name]) for name, w in problem.weights.items()]
    distances = np.array([max(math.sqrt(np.sum(np.square(x))), 1e-30) for x in moved])
    slopes = np.array([_slope(problem, clean, name, rng) for name in names])
    shares = np.sqrt(distances / slopes)
    unit = shares * _root_mean_square(clean) / math.hypot(*(shares * slopes))
    seeds = rng.integers(2**63, size=_TRIAL_DRAWS).tolist()

    def at_level(log_level: float) -> dict[str, float]:
        logs = np.clip(np.log(np.minimum(math.exp(log_level) * unit, distances)), *LOG_DEVIATIONS)
        rounded = [math.exp(round(x * _LOG_STEPS) / _LOG_STEPS) for x in logs]
        return dict(zip(names, rounded, strict=True))

    def trial_bound(log_level: float) -> float:
        gaussians = fit_gaussians(problem.weights, at_level(log_level), problem.centre)
        return additive_bound(measure_noise(problem, clean, gaussians, seeds), delta)

    best = optimize.minimize_scalar(trial_bound, bounds=np.log(_LEVELS), options=_SEARCH)
    return at_level(best.x)
