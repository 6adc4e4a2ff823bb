"""The margin bound with explicit constants. docs/proofs.md has the proof.

With probability 1 - delta over a uniform draw of the m training triples, for a message graph and a
margin that were fixed before the draw, every choice of weights has

    expected loss <= empirical margin loss + gap.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from reed_jax.bounds.order import explicit_polynomial, log_confidence, measure_factors
from reed_jax.bounds.propagation import score_polynomial
from reed_jax.models.network import Network

# The prior's deviation comes from the grid exp(k * _GRID_STEP), k an integer, and k has weight
# 1 / (2 (|k| + 1) (|k| + 2)) in the union bound.
_GRID_STEP = 2.0**-10


class Breakdown(NamedTuple):
    """The natural logarithms of seven factors whose product is the gap."""

    sampling: Array  # sqrt((1 - m/N) / 2m)
    weight_norm: Array  # the length of the whole weight vector
    noise_dimension: Array  # a noise matrix's spectral norm, over sigma
    graph: Array  # what aggregation and inputs add to a score, if all matrices have norm 1
    weight_products: Array  # what the matrices' norms add to a score's sensitivity
    margin: Array  # 4 / gamma
    confidence: Array  # ln(theta / delta), ln 4 and the grid of sigma


class MarginBound(NamedTuple):
    """A margin bound's parts. The bound itself is the empirical loss plus exp(`log_gap`)."""

    log_gap: Array  # ln of the square-root term; the grid is paid for
    log_kl: Array  # ln KL(Q || P), before the grid
    log_sigma: Array  # ln of the largest admissible noise deviation
    log_radius: Array  # ln of the spectral norm that the noise stays within
    breakdown: Breakdown


def assemble(
    *,
    log_length: Array,
    log_sigma: Array,
    log_radius: Array,
    log_graph: Array,
    margin: Array | float,
    m: int,
    N: int,
    delta: float,
) -> MarginBound:
    """gap = sqrt((1 - m/N) / 2m * (2 KL + ln(4 theta / delta) + the grid's cost)).

    A grid point lies within two steps below sigma, with room for rounding. Charging for the
    farthest it can be keeps the gap both valid and differentiable.
    """
    log_kl = 2 * (log_length - log_sigma) - math.log(2)
    steps = jnp.abs(log_sigma) / _GRID_STEP + 2
    constants = log_confidence(m, N, delta) + jnp.log(8 * (steps + 1)) + jnp.log(steps + 2)
    log_budget = jnp.logaddexp(math.log(2) + log_kl + 4 * _GRID_STEP, jnp.log(constants))
    sampling = jnp.asarray(math.log((1 - m / N) / (2 * m)) / 2)
    log_margin = jnp.log(4 / margin)
    breakdown = Breakdown(
        sampling=sampling,
        weight_norm=log_length,
        noise_dimension=log_radius - log_sigma,
        graph=log_graph,
        weight_products=-log_margin - log_radius - log_graph,
        margin=log_margin,
        confidence=log_budget / 2 - (log_length - log_sigma),
    )
    return MarginBound(sampling + log_budget / 2, log_kl, log_sigma, log_radius, breakdown)


def _log_expm1_softplus(x: Array, n: int) -> Array:
    """ln((1 + e^x)^(1/n) - 1), also where e^x underflows."""
    tiny = x < -30
    safe = jnp.where(tiny, 0.0, x)
    return jnp.where(tiny, x - math.log(n), jnp.log(jnp.expm1(jnp.logaddexp(0.0, safe) / n)))


def explicit_bound(
    network: Network,
    weights: Any,
    m: int,
    N: int,
    margin: Array | float,
    delta: float = 0.05,
    *,
    sharpness: float | None = None,
) -> MarginBound:
    """The gap from the paper's factors alone; differentiable in `weights`.

        e = s ((1 + gamma / (4 P(s)))^(1/n) - 1)        P has degree n
        sigma = e / sqrt(2 d ln(4 N_w d))               KL <= N_w s^2 / (2 sigma^2)

    The message graph must not depend on the draw. On a graph built from the training triples the
    number holds only as if that graph had been fixed. `sharpness` smooths s.
    """
    f = measure_factors(network, weights, m, N, sharpness=sharpness)
    polynomial = explicit_polynomial(network, f)
    log_room = jnp.log(margin / 4) - polynomial.log_value
    log_radius = jnp.log(f.s) + _log_expm1_softplus(log_room, polynomial.degree)
    at_one = score_polynomial(network, 0.0, jnp.sum(f.k_r), (f.entity_norm, f.relation_norm))
    return assemble(
        log_length=jnp.log(f.s) + math.log(f.N_w) / 2,
        log_sigma=log_radius - math.log(2 * f.d * math.log(4 * f.N_w * f.d)) / 2,
        log_radius=log_radius,
        log_graph=jnp.asarray(at_one.log_value),
        margin=margin,
        m=m,
        N=N,
        delta=delta,
    )
