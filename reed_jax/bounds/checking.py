"""Tries a method's order terms and margin bounds on a small random graph, for users' own tests."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.backends import in_float64
from reed_jax.bounds.margin import explicit_bound
from reed_jax.bounds.order import (
    explicit_polynomial,
    log_order_term,
    log_simplified_term,
    measure_factors,
)
from reed_jax.bounds.tight import drift_function, noise_plan, tight_bound
from reed_jax.models.forward import all_representations, scores
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network, build_network
from reed_jax.models.normalization import normalized
from reed_jax.options.config import Config
from reed_jax.pytrees import Params

_TERMS = ("order term", "simplified term", "explicit bound", "tightened bound")
_WITH_THE_SAMPLE = ("order term", "explicit bound", "tightened bound")
# The simplified term leaves d out. The tightened bound reads the rows' own norms, which may fall
# when matrices of one norm get wider or tables longer.
_WITH_THE_WIDTH = ("order term", "explicit bound")
_ENTITIES, _RELATIONS, _WIDTH = 6, 3, 8
_POOL, _FACTS, _TRAINING = 60, 20, 30
_SIGMAS = (1e-5, 0.01, 0.3)
_ATTACKS, _ATTACK_STEPS = 8, 4
_quickly = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def _terms(
    network: Network, weights: Weights, pool: Array, margin: float, m: int, delta: float
) -> Array:
    factors = measure_factors(network, weights, m, len(pool))
    terms = [log_order_term(factors, margin, delta), log_simplified_term(factors)]
    terms.append(explicit_bound(network, weights, m, len(pool), margin, delta).log_gap)
    terms.append(tight_bound(network, weights, pool, m, margin, delta).log_gap)
    return jnp.stack(terms)


_compiled_terms = _quickly(_terms, static_argnums=4)


@_quickly
def _slopes(network: Network, weights: Weights, pool: Array) -> Array:
    """Each term's derivative as all the weights grow together."""

    def at(weights: Weights) -> Array:
        return _terms(network, weights, pool, 0.5, _TRAINING, 0.05)

    return jax.jvp(at, (weights,), (weights,))[1]


def _positive_weights(network: Network, norm: float, rng: np.random.Generator) -> Weights:
    """Each matrix has this norm. With mixed signs, larger weights could cancel to smaller rows."""
    leaves = network.architecture.leaves
    params: Any = {leaf.name: rng.uniform(0.8, 1, leaf.shape) for leaf in leaves}
    rest: Any = {leaf.name: np.zeros(leaf.num_matrices) for leaf in leaves if leaf.compact}
    return _quickly(normalized, static_argnums=2)(network, Weights(params, rest), "rescale", norm)


def _num_matrices(network: Network) -> int:
    return sum(leaf.num_matrices for leaf in network.architecture.leaves)


def _rises(config: Config, pool: np.ndarray, seed: int) -> Iterator[tuple[str, Any, tuple]]:
    """Each property, how far it raises each term, and the terms that it must raise."""

    def model(norm: float = 2.0, relations: int = _RELATIONS, **changes: Any) -> Any:
        triples = np.minimum(pool, [_ENTITIES, relations - 1, _ENTITIES])
        network = build_network(config.replace(**changes), triples[:_FACTS], _ENTITIES, relations)
        return network, _positive_weights(network, norm, np.random.default_rng(seed)), triples

    def terms(model: Any, margin: float = 0.5, m: int = _TRAINING, delta: float = 0.05) -> Any:
        return np.asarray(_compiled_terms(*model, margin, m, delta))

    network, weights, _ = usual = model()
    base = terms(usual)
    yield "a larger norm", terms(model(norm=3.0)) - base, _TERMS
    yield "a step along the weights, by the gradient", np.asarray(_slopes(*usual)), _TERMS
    clipped = _quickly(normalized, static_argnums=2)(network, weights, "clip", 1.5)
    yield "weights that are not clipped", base - terms((network, clipped, pool)), _TERMS
    edges = network.graph.edges._replace(weights=2 * network.graph.edges.weights)
    heavier = network.replace(graph=network.graph._replace(edges=edges))
    yield "heavier edges, as a sum has", terms((heavier, weights, pool)) - base, _TERMS
    yield "another layer", terms(model(layers=2)) - base, _TERMS
    yield "a larger width", terms(model(dim=2 * _WIDTH)) - base, _WITH_THE_WIDTH
    fewer = model(relations=1)
    if _num_matrices(fewer[0]) < _num_matrices(network):
        yield "more matrices", base - terms(fewer), _TERMS[:-1]
    yield "a smaller margin", terms(usual, margin=0.25) - base, _WITH_THE_SAMPLE
    yield "fewer training triples", terms(usual, m=_TRAINING - 5) - base, _WITH_THE_SAMPLE
    small = model(norm=0.1)  # beside large weights, delta's part is lost in rounding
    yield "a smaller delta", terms(small, delta=0.001) - terms(small), _WITH_THE_SAMPLE


@_quickly
def _claims(network: Network, weights: Weights, pool: Array) -> Any:
    """The noise's radii; for each sigma, how far a score can move; and the explicit polynomial."""
    plan = noise_plan(network, pool)
    actual = all_representations(network, weights.params)
    drifts = jax.lax.map(drift_function(network, weights.params, plan, actual), jnp.array(_SIGMAS))
    factors = measure_factors(network, weights, 1, len(pool))
    polynomial = explicit_polynomial(network, factors)
    return plan.radii, drifts, factors.s, polynomial.log_value, polynomial.degree


@_quickly
def _noisy_scores(network: Network, params: Params, noise: Params, pool: Array, pick: Array) -> Any:
    """The scores [2, pool] under `noise`, and the gradient of those that `pick` weighs."""

    def at(noise: Params) -> Array:
        return scores(network, jax.tree.map(jnp.add, params, noise), pool).T

    moved, pull = jax.vjp(at, noise)
    return moved, pull(pick)[0]


def _at_radius(network: Network, noise: Any, radii: Any) -> Any:
    """Scales each block of noise to its radius. A block of radius 0 gets large noise instead."""
    scaled = {}
    for leaf in network.architecture.leaves:
        norms = np.linalg.norm(noise[leaf.name].reshape(-1, *leaf.block_sides), 2, axis=(1, 2))
        scales = np.where(radii[leaf.name] > 0, radii[leaf.name], 5.0) / np.maximum(norms, 1e-300)
        scaled[leaf.name] = noise[leaf.name] * scales.reshape(-1, *[1] * (len(leaf.shape) - 1))
    return scaled


def largest_movement(network: Network, weights: Weights, pool: np.ndarray, seed: int = 0) -> float:
    """The most that any noise found moves a score, over what the bounds claim. Run it in float64.

    The noise starts at random, and then follows one score's gradient.
    """
    rng, params, nothing = np.random.default_rng(seed), weights.params, np.zeros((2, len(pool)))
    radii, drifts, s, log_size, degree = jax.device_get(_claims(network, weights, pool))
    zeros = jax.tree.map(np.zeros_like, params)
    clean = np.asarray(_noisy_scores(network, params, zeros, pool, nothing)[0])
    size = math.exp(log_size)
    ratios = [] if np.abs(clean).max() <= size else [np.abs(clean).max() / size]
    for sigma, drift in zip(_SIGMAS, drifts, strict=True):
        limits = {name: sigma * radius for name, radius in radii.items()}
        widest = max(limit.max() for limit in limits.values())
        allowed = np.minimum(drift, size * ((1 + widest / s) ** degree - 1))
        for _ in range(_ATTACKS):
            pick = nothing.copy()
            pick[rng.integers(2), rng.integers(len(pool))] = rng.choice([-1, 1])
            direction = {name: rng.normal(size=x.shape) for name, x in params.items()}
            for _ in range(_ATTACK_STEPS):
                noise = _at_radius(network, direction, limits)
                moved, direction = jax.device_get(_noisy_scores(network, params, noise, pool, pick))
                ratios.append(np.max(np.abs(moved - clean) / np.maximum(allowed, 1e-300)))
    return float(np.max(ratios))


def check_method(config: Config, *, seed: int = 0) -> tuple[str, ...]:
    """Checks the bounds of the encoder, decoder and aggregator that `config` names.

    On a small random graph, each order term and margin bound must rise strictly with the weights'
    norm, the edge weights and the depth, and fall with clipping. Those that depend on them must
    also rise with the width and the number of matrices, and fall with the margin, the training size
    and delta. No noise within the claimed radii may move a score further than claimed, which
    catches a family's `norm` that is too small. The config's sizes are replaced by small ones.
    Passing proves nothing; it takes about half a minute.

    Returns a line for each check. Raises `AssertionError` with all that fail, or `InputError` for
    a method that has no margin bound.
    """
    config = config.replace(layers=1, dim=_WIDTH, inputs="embedding", neighbours=0)
    rng, shape = np.random.default_rng(seed), (_ENTITIES, _RELATIONS, _ENTITIES)
    pool = np.stack(np.unravel_index(rng.permutation(math.prod(shape))[:_POOL], shape), axis=1)
    passed, failed = [], []
    with in_float64():
        for change, rises, names in _rises(config, pool, seed):
            wrong = [name for name in names if not rises[_TERMS.index(name)] > 0]
            failed += [f"The {name} does not rise with {change}." for name in wrong]
            passed.append(f"The {', '.join(names)} rise with {change}.")
        network = build_network(config, pool[:_FACTS], _ENTITIES, _RELATIONS)
        positive = _positive_weights(network, 2.0, rng)
        signed = {name: x * rng.normal(size=x.shape) for name, x in positive.params.items()}
        tried = (positive, positive._replace(params=signed))
        ratio = np.max([largest_movement(network, weights, pool, seed) for weights in tried])
    if not ratio <= 1 + 1e-9:
        failed.append(
            f"Noise moves a score {ratio:.3g} times as far as claimed. Check each `norm`."
        )
    if failed:
        raise AssertionError("\n".join(failed))
    return (*passed, f"Noise moves a score at most {ratio:.0%} as far as claimed.")
