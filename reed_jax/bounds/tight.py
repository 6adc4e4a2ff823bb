"""The margin bound, tightened with the trained model's own norms. See docs/proofs.md."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax.bounds.arithmetic import Ball, Dependence
from reed_jax.bounds.margin import MarginBound, assemble
from reed_jax.bounds.propagation import received, score_bounds, score_polynomial
from reed_jax.checks import checked_triples, nan_unless
from reed_jax.errors import InputError
from reed_jax.layers import row_norms
from reed_jax.models.forward import all_representations, checked, in_chunks
from reed_jax.models.leaves import Leaf, block_owners, block_squares
from reed_jax.models.network import Network, find_weights
from reed_jax.models.own import NO_MARGIN_BOUND
from reed_jax.models.ramp import Representations
from reed_jax.pytrees import Params

_START = math.log(1e-8)  # ln sigma, where the drift is still linear in it
_NEWTON_STEPS = 8
_SQUARINGS = 8
_POWER_STEPS = 3
_SHARPNESS = 20.0  # of the penalty's maximum over triples


class NoisePlan(NamedTuple):
    """Where the noise goes. It depends on the graph and the pool, not on weights or labels."""

    triples: Array  # the pool
    # For each block, the spectral norm that its noise stays within, over sigma. It is 0 for a block
    # that reaches no score of the pool: that block gets no noise and costs no KL.
    radii: Params


def _reached(network: Network, triples: Array) -> Params:
    def total(marks: Params) -> Array:
        blocks = {name: Dependence(mark) for name, mark in marks.items()}
        nothing = Dependence(jnp.zeros(1))

        def receive(messages: Dependence, _: int) -> Dependence:
            return Dependence(received(network, messages.total, None))

        sides = score_bounds(network, blocks, (nothing, nothing), receive, triples)
        return sides[0].total.sum() + sides[1].total.sum()

    marks = {leaf.name: jnp.zeros(leaf.shape[0]) for leaf in network.architecture.leaves}
    # Path counts can overflow, and then meet a zero: anything but an exact zero is reached.
    return jax.tree.map(lambda paths: paths != 0, jax.grad(total)(marks))


def _radius(leaf: Leaf, log_odds: Array) -> Array:
    """Standard normal noise in one matrix exceeds this with probability at most exp(-log_odds)."""
    a, b = leaf.sides
    series = jnp.sqrt(2 * max(a, b) * (math.log(a + b) + log_odds))
    if leaf.is_table:
        return jnp.minimum(series, math.sqrt(b) + jnp.sqrt(2 * (math.log(a) + log_odds)))
    return jnp.minimum(series, math.sqrt(a) + math.sqrt(b) + jnp.sqrt(2 * log_odds))


def noise_plan(network: Network, triples: Array) -> NoisePlan:
    """Plans noise whose blocks all stay within their radii with probability at least 1/2."""
    leaves, reached = network.architecture.leaves, _reached(network, triples)

    def matrices(leaf: Leaf) -> Array:
        owners, blocks = block_owners(leaf, network.owners), reached[leaf.name].astype(int)
        return jnp.sum(jraph.segment_sum(blocks, owners, leaf.num_matrices) > 0)

    log_odds = jnp.log(2.0 * sum(map(matrices, leaves)))
    return NoisePlan(triples, {x.name: reached[x.name] * _radius(x, log_odds) for x in leaves})


def spectral_norm_bounds(matrices: Array) -> Array:
    """The Schatten 1024-norm of each of [n, a, b] matrices, by squaring its Gram matrix.

    It is never below the spectral norm, and at most rank^(1/1024) times it. Unlike an SVD it is
    smooth where singular values tie, and it cannot deadlock XLA's CPU threads, as batched LAPACK
    calls can when as many run at once as there are cores.
    """

    def normalized(x: Array) -> tuple[Array, Array]:
        norms = jnp.sqrt(jnp.maximum(block_squares(x), jnp.finfo(x.dtype).tiny))
        return x / norms[:, None, None], jnp.log(norms)

    def square(x: Array, _: None) -> tuple[Array, Array]:
        return normalized(jnp.matmul(x.mT, x, precision="highest"))

    start, logs = normalized(matrices if matrices.shape[1] >= matrices.shape[2] else matrices.mT)
    gram, first = square(start, None)
    later = jax.lax.scan(square, gram, length=_SQUARINGS)[1]
    powers = 0.5 ** jnp.arange(2, 2 + _SQUARINGS, dtype=logs.dtype)
    return jnp.exp(logs + first / 2 + jnp.sum(powers[:, None] * later, axis=0))


def _power_iteration(key: Array, matrices: Array) -> Array:
    """An underestimate of each spectral norm: fit for a penalty, never for a reported bound.

    It starts from a random direction, since training would learn to hide from a fixed one.
    """
    fixed = jax.lax.stop_gradient(matrices)
    direction = jax.random.normal(key, (1, 1, matrices.shape[2]), matrices.dtype)
    for _ in range(_POWER_STEPS):
        direction = jnp.sum(jnp.sum(fixed * direction, 2, keepdims=True) * fixed, 1, keepdims=True)
        direction /= jnp.maximum(row_norms(direction)[..., None], 1e-30)
    return row_norms(jnp.sum(matrices * direction, axis=2))


def _input_norms(network: Network) -> list[Array]:
    return [jnp.ones(1) if x is None else row_norms(x) for x in network.features]


def drift_function(
    network: Network,
    params: Params,
    plan: NoisePlan,
    actual: Sequence[Representations],
    spectral_norms: Callable[[Array], Array] = spectral_norm_bounds,
) -> Callable[[Array], Array]:
    """Maps sigma to how far each score, [2, triples], can move with each block's noise in range."""
    sizes = {
        leaf.name: row_norms(params[leaf.name])
        if leaf.is_table
        else spectral_norms(params[leaf.name].reshape(-1, *leaf.block_sides))
        for leaf in network.architecture.leaves
    }
    entities, relations = (Ball.of(norms) for norms in _input_norms(network))

    def receive(messages: Ball, layer: int) -> Ball:
        return Ball(*(received(network, x, layer) for x in (messages.size, messages.drift)))

    def drift(sigma: Array) -> Array:
        blocks = {name: Ball(size, sigma * plan.radii[name]) for name, size in sizes.items()}
        sides = score_bounds(network, blocks, (entities, relations), receive, plan.triples, actual)
        return jnp.stack([jnp.broadcast_to(side.drift, len(plan.triples)) for side in sides])

    return drift


def _log_length(params: Params, plan: NoisePlan) -> Array:
    squares = sum(jnp.sum(block_squares(params[k]) * (r > 0)) for k, r in plan.radii.items())
    return jnp.log(jnp.maximum(squares, 1e-30)) / 2


def _solve(excess: Callable[[Array], Array]) -> Array:
    """The ln sigma at which `excess`, ln(drift / allowed drift), is zero or just below.

    `excess` is convex with slope at least 1, so Newton's method converges, and stepping down by
    any excess that is left is safe. Its derivatives, of every order, are the implicit function's.
    """

    def newton(function: Callable[[Array], Array], start: Array) -> Array:
        def step(_: int, x: Array) -> Array:
            value, slope = jax.jvp(function, (x,), (jnp.ones_like(x),))
            return x - value / slope

        return jax.lax.fori_loop(0, _NEWTON_STEPS, step, start)

    def divide(linear: Callable[[Array], Array], change: Array) -> Array:
        return change / linear(jnp.ones_like(change))

    root = jax.lax.custom_root(excess, jnp.asarray(_START, float), newton, divide)
    return root - jax.lax.stop_gradient(jnp.maximum(excess(root), 0))


def tight_bound(
    network: Network,
    weights: Any,
    triples: Array,
    m: int,
    margin: Array | float,
    delta: float = 0.05,
    *,
    chunk: int | None = None,
) -> MarginBound:
    """The gap from each block's spectral norm and each entity's own sums; differentiable.

    `triples` is the whole pool, [N, 3], of which m are trained on. The assumptions are those of
    `explicit_bound`, whose KL is never smaller. `chunk` is as in `encode`.
    """
    if network.architecture.decoder_reads_graph:
        raise InputError(NO_MARGIN_BOUND)
    sizes = (network.num_entities, network.architecture.num_relations)
    triples, valid = checked_triples(triples, *sizes)
    params = find_weights(network, weights).params
    network = checked(network)
    plan = noise_plan(network, triples)
    actual = all_representations(network, params, propagate=in_chunks(chunk))
    drift = drift_function(network, params, plan, actual)
    log_sigma = _solve(lambda x: jnp.log(drift(jnp.exp(x)).max() * 4 / margin))
    log_sigma = nan_unless(valid, log_sigma)
    layers = range(max(1, len(network.architecture.layers)))
    diffusion = jnp.stack([received(network, jnp.ones(1), layer) for layer in layers]).max()
    entities, relations = (norms.max() for norms in _input_norms(network))
    widest = jnp.concatenate(list(plan.radii.values())).max()
    return assemble(
        log_length=_log_length(params, plan),
        log_sigma=log_sigma,
        log_radius=log_sigma + jnp.log(widest),
        log_graph=jnp.asarray(
            score_polynomial(network, 0.0, diffusion, (entities, relations)).log_value
        ),
        margin=margin,
        m=m,
        N=len(triples),
        delta=delta,
    )


def log_gap_estimate(
    key: Array, network: Network, params: Params, plan: NoisePlan, actual: Sequence[Representations]
) -> Array:
    """A cheap, smooth stand-in for `tight_bound(...).log_gap`, up to a constant, to train on."""
    estimates = functools.partial(_power_iteration, key)
    drifts = drift_function(network, params, plan, actual, estimates)(jnp.exp(_START))
    logs = jnp.log(jnp.maximum(drifts, 1e-30)) - _START
    return _log_length(params, plan) + jax.nn.logsumexp(_SHARPNESS * logs) / _SHARPNESS
