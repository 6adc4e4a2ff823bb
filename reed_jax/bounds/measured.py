"""The measured bound's inequalities: from what some noisy networks did, to bounds on errors.

Nothing here knows a model. The proofs are in docs/proofs.md, under the same numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from reed_jax.bounds.transductive import log_exact_constant, sqrt_error_bound, unseen_error_bound

_EVENTS = 4  # that can fail: each gets an equal share of delta
_SLACK = 1e-12  # more than the rounding error of a mean of error rates


class Sizes(NamedTuple):
    """The pool is these three parts, in this order."""

    set_aside: int  # training triples that the message graph was built from
    counted: int  # the other training triples
    unseen: int

    @property
    def labelled(self) -> int:
        return self.set_aside + self.counted

    @property
    def pool(self) -> int:
        return self.labelled + self.unseen


class Measurements(NamedTuple):
    """What was seen of the weights w, and of k networks drawn from the noise around them."""

    sizes: Sizes
    training_error: float  # of w
    kl: float
    log_choices: float  # ln of the number of priors and graphs that were chosen among
    log_ratios: np.ndarray  # [k] ln(Q / P) at each draw
    counted_errors: np.ndarray  # [k] each draw's error on the counted triples
    training_errors: np.ndarray  # [k] and on all the training triples
    agreements: np.ndarray  # [pool] the share of draws that give each triple w's verdict


class ErrorBounds(NamedTuple):
    """Upper bounds on one classifier's error rates."""

    overall: float  # on all the triples
    unseen: float  # on those that were not trained on


def mean_upper_bound(samples: np.ndarray, delta: float) -> float:
    """Lemma 3: exceeds the mean of independent `samples` in [0, 1], except with chance delta."""
    with np.errstate(divide="ignore"):
        log_rest = (np.sum(np.log1p(-samples)) + math.log(delta)) / len(samples)
    return min(1.0, -math.expm1(log_rest) + _SLACK)


def transferred_error(noisy_error: float, agreements: np.ndarray) -> float:
    """Lemma 4: the most that w can err on some triples, if the draws' mean error is this or less.

    On a triple the draws err 1 - a of the time if w is right, and at least a if it is wrong. So w's
    errors are hidden best where the agreement a is lowest.
    """
    extra = np.concatenate([[0.0], np.cumsum(np.sort(2 * agreements - 1))])
    least_noisy_errors = np.mean(1 - agreements) + extra / len(agreements)
    possible = np.flatnonzero(least_noisy_errors <= noisy_error + math.sqrt(_SLACK))
    # If no labelling fits, the bound on the draws has failed, and any answer is allowed.
    worst = possible[-1] if possible.size else np.argmin(least_noisy_errors)
    return float(worst) / len(agreements)


def confidence_cost(sizes: Sizes, log_choices: float, delta: float) -> float:
    """What the budget holds beside the KL: theta, the share of delta and the choices made."""
    log_theta = log_exact_constant(sizes.counted, sizes.counted + sizes.unseen)
    return log_theta + log_choices + math.log(_EVENTS) - math.log(delta)


def _budget(seen: Measurements, complexity: float, delta: float) -> float:
    return complexity + confidence_cost(seen.sizes, seen.log_choices, delta)


def _unseen(sizes: Sizes, counted_error: float, budget: float) -> float:
    return unseen_error_bound(counted_error, budget, sizes.counted, sizes.counted + sizes.unseen)


def _with_overall(sizes: Sizes, training_error: float, unseen: float) -> ErrorBounds:
    errors = sizes.labelled * training_error + sizes.unseen * unseen
    return ErrorBounds(min(1.0, errors / sizes.pool + _SLACK), unseen)


def additive_bound(seen: Measurements, delta: float) -> float:
    """Theorem 5 (i): w's error on all triples is at most noisy error + disagreement + gap.

    It is not capped at 1, so that it still compares models when it is vacuous.
    """
    sizes = seen.sizes
    rest = sizes.counted + sizes.unseen
    budget = _budget(seen, float(seen.log_ratios.mean()), delta)
    on_rest = sqrt_error_bound(float(seen.counted_errors.mean()), budget, sizes.counted, rest)
    errors = sizes.labelled * seen.training_errors - sizes.counted * seen.counted_errors
    noisy = (errors.mean() + rest * on_rest) / sizes.pool
    return float(noisy + np.mean(1 - seen.agreements) + _SLACK)


def weights_bounds(seen: Measurements, delta: float) -> ErrorBounds:
    """Theorem 5 (ii): for w itself."""
    sizes = seen.sizes
    budget = _budget(seen, float(seen.log_ratios.mean()), delta)
    noisy = _unseen(sizes, float(seen.counted_errors.mean()), budget)
    unseen = transferred_error(noisy, seen.agreements[sizes.labelled :])
    return _with_overall(sizes, seen.training_error, unseen)


def noisy_bounds(seen: Measurements, delta: float) -> ErrorBounds:
    """Theorem 5 (iii): for the model that draws fresh noise for each verdict."""
    counted = mean_upper_bound(seen.counted_errors, delta / _EVENTS)
    training = mean_upper_bound(seen.training_errors, delta / _EVENTS)
    unseen = _unseen(seen.sizes, counted, _budget(seen, seen.kl, delta))
    return _with_overall(seen.sizes, training, unseen)


def draw_bounds(seen: Measurements, index: int, delta: float) -> ErrorBounds:
    """Theorem 5 (iv): for one of the drawn networks, which may be picked after seeing them all."""
    complexity = seen.log_ratios[index] + math.log(len(seen.log_ratios))
    budget = _budget(seen, float(complexity), delta)
    unseen = _unseen(seen.sizes, float(seen.counted_errors[index]), budget)
    return _with_overall(seen.sizes, float(seen.training_errors[index]), unseen)
