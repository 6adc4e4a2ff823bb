"""Adds noise to a classifier's weights, and measures what it does. It needs only the margins."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import optimize

from reed_jax.bounds.gaussians import (
    LOG_DEVIATIONS,
    Arrays,
    Gaussians,
    fit_gaussians,
    log_grid_size,
    prior_mean,
)
from reed_jax.bounds.measured import Measurements, Sizes, additive_bound
from reed_jax.models.losses import margin_errors

_PROBE = 0.01  # the noise that tests a leaf's effect, over the leaf's root mean square
# How far the noise should move the margins, over their root mean square: the range to search.
_LEVELS = (1 / 16, 4)
_SEARCH = {"maxiter": 6, "xatol": 0.1}
_TRIAL_DRAWS = 2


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
    distances = np.array([max(math.sqrt(np.vdot(x, x)), 1e-30) for x in moved])
    slopes = np.array([_slope(problem, clean, name, rng) for name in names])
    shares = np.sqrt(distances / slopes)
    unit = shares * _root_mean_square(clean) / np.linalg.norm(shares * slopes)
    seeds = rng.integers(2**63, size=_TRIAL_DRAWS).tolist()

    def at_level(log_level: float) -> dict[str, float]:
        deviations = np.minimum(math.exp(log_level) * unit, distances)
        return dict(zip(names, np.clip(deviations, *np.exp(LOG_DEVIATIONS)).tolist(), strict=True))

    def trial_bound(log_level: float) -> float:
        gaussians = fit_gaussians(problem.weights, at_level(log_level), problem.centre)
        return additive_bound(measure_noise(problem, clean, gaussians, seeds), delta)

    best = optimize.minimize_scalar(trial_bound, bounds=np.log(_LEVELS), options=_SEARCH)
    return at_level(best.x)
