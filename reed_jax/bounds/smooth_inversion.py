"""The inversion of the transductive inequality as a training objective, in JAX.

Train on this; report `unseen_error_bound`, which rounds up in float64.
Notation: s = m / N, the gap g = r - q, and D = (m kl(q, p) + u kl(r, p)) / N.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_TINY = 1e-6  # the slopes are infinite at q = 0, q = 1 and budget = 0, so keep this far away
_BISECTIONS = 54


def _excess(x: Array) -> Array:
    """(1 + x) ln(1 + x) - x, by its series where the two terms would cancel."""
    x = jnp.maximum(x, -1)
    series = x * x * (1 / 2 - x * (1 / 6 - x * (1 / 12 - x * (1 / 20 - x / 30))))
    return jnp.where(jnp.abs(x) < 0.02, series, jax.scipy.special.xlog1py(1 + x, x) - x)


def _parts(q: Array, gap: Array, share: Array, rest: Array) -> tuple[Array, Array, Array, Array]:
    """p, 1 - p, q - p and r - p, with `share` = m / N and `rest` = u / N."""
    return q + rest * gap, (1 - q - gap) + share * gap, -rest * gap, share * gap


def _divergence(q: Array, gap: Array, share: Array, rest: Array) -> Array:
    p, not_p, below, above = _parts(q, gap, share, rest)

    def kl(step: Array) -> Array:
        return p * _excess(step / p) + not_p * _excess(-step / not_p)

    return share * kl(below) + rest * kl(above)


def _slopes(q: Array, gap: Array, share: Array, rest: Array) -> tuple[Array, Array]:
    """dD/dq = (m/N) (logit q - logit p) and dD/dr = (u/N) (logit r - logit p)."""
    p, not_p, below, above = _parts(q, gap, share, rest)

    def logit_step(step: Array) -> Array:
        up, down = (jnp.maximum(x, _TINY - 1) for x in (step / p, -step / not_p))
        return jnp.log1p(up) - jnp.log1p(down)

    return share * logit_step(below), rest * logit_step(above)


@jax.custom_jvp
def _gap(q: Array, level: Array, share: Array, rest: Array) -> Array:
    """The gap at which D reaches `level`, for a level below its largest value."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = (low + high) / 2
        allowed = _divergence(q, middle, share, rest) <= level
        return jnp.where(allowed, middle, low), jnp.where(allowed, high, middle)

    return jax.lax.fori_loop(0, _BISECTIONS, halve, (jnp.zeros_like(q), 1 - q))[1]


@_gap.defjvp
def _gap_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The implicit function theorem. It calls `_gap` itself, so that it can be differentiated."""
    q, _, share, rest = primals
    q_change, level_change = tangents[:2]
    gap = _gap(*primals)
    by_q, by_r = _slopes(q, gap, share, rest)
    return gap, (level_change - (by_q + by_r) * q_change) / by_r


def _largest_divergence(q: Array, share: Array, rest: Array) -> Array:
    """D at r = 1, which is (m kl(q, p) - u ln p) / N."""
    p, not_p, below, _ = _parts(q, 1 - q, share, rest)
    kl = q * jnp.log1p(below / p) - (1 - q) * jnp.log(share)
    return share * kl - rest * jnp.where(p < 0.5, jnp.log(p), jnp.log1p(-not_p))


def _moved_to(limit: Array, x: Array) -> Array:
    """`limit`, with the derivatives of `x`."""
    return jax.lax.stop_gradient(limit) + (x - jax.lax.stop_gradient(x))


@jax.jit
def _bound(q: Array, budget: Array, m: Array, u: Array) -> Array:
    N = m + u
    share, rest = m / N, u / N
    q = _moved_to(jnp.clip(q, _TINY, 1 - _TINY), q)
    level = _moved_to(jnp.maximum(budget, _TINY), budget) / N
    full = _largest_divergence(q, share, rest)
    inside = q + _gap(q, jnp.where(level < full, level, full / 2), share, rest)
    beyond = 1 + jax.lax.rsqrt(2 * share * rest) * (jnp.sqrt(level) - jnp.sqrt(full))
    return jnp.where(level < full, inside, beyond)


def smooth_unseen_error_bound(
    q: ArrayLike, budget: ArrayLike, m: int | Array, N: int | Array
) -> Array:
    """The largest unseen error r with m kl(q, p) + u kl(r, p) <= budget, for 1 <= m < N.

    Differentiable in `q` and `budget`, to any order, by the implicit function theorem. All four
    arguments broadcast and may be traced. Beyond the budget B_1(q) at which r reaches 1, the value
    **keeps rising above 1**, at the rate of the square-root form, so that a vacuous start trains:

        1 + sqrt(N / (2 m u)) (sqrt(budget) - sqrt(B_1(q)))

    A `q` within 1e-6 of 0 or 1, or a budget below 1e-6, gets the value and slope at that limit.
    """
    dtype = jnp.promote_types(jnp.result_type(q, budget, float), jnp.float32)
    arguments = (jnp.asarray(x, dtype) for x in (q, budget, m, N - m))
    return _bound(*jnp.broadcast_arrays(*arguments))
