"""The transductive PAC-Bayes inequality and its inversions, in float64 on the host.

After Bégin, Germain, Laviolette and Roy (AISTATS 2014). m triples are drawn uniformly without
replacement from N, which leaves u = N - m. With errors q on the drawn, r on the rest and
p = (m q + u r) / N on all, with probability at least 1 - delta:

    m kl(q, p) + u kl(r, p) <= budget                        (a)
    p <= q + sqrt((1 - m/N) / (2m) * budget)                 (b)
    budget = KL(Q||P) + ln(theta / delta)

Every result is rounded up. The proofs are in docs/proofs.md.
"""

import functools
import math
import sys

import numpy as np
from scipy import fft, special

from reed_jax.errors import InputError

_EPSILON = sys.float_info.epsilon
_CLOSED_FORM_FROM = 20  # the closed form of theta needs this many triples on either side
_EXACT_UP_TO = 2_000_000  # above this N the exact constant would take seconds
_BISECTIONS = 40


def check_sizes(m: int, N: int) -> None:
    """Rejects a draw that is empty or leaves nothing to certify."""
    if m < 1:
        raise InputError(f"A bound needs at least 1 labelled triple, but has {m}. Label some.")
    if m >= N:
        raise InputError(
            f"A bound needs unlabelled triples, but {m} of a pool of {N} are labelled. "
            "Add the triples that the bound should cover to the pool."
        )


def check_delta(delta: float) -> None:
    if not 0 < delta < 1:
        raise InputError(
            f"delta must be above 0 and below 1, but is {delta}. Use 0.05 for 95% confidence."
        )


def log_factorial_slack(N: int) -> float:
    """More than the rounding error of a sum of a dozen terms as large as ln N!."""
    return 64 * _EPSILON * (N + 1) * math.log(N + 2)


def log_binomial(n: int, k: int | np.ndarray) -> np.ndarray:
    """ln C(n, k), for 0 <= k <= n."""
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def _peaks(n: int) -> np.ndarray:
    """alpha(k, n) = Binomial(k; n, k/n) for k = 0..n. All lie in [1 / sqrt(2n), 1]."""
    k = np.arange(n + 1)
    return np.exp(log_binomial(n, k) + special.xlogy(k, k / n) + special.xlogy(n - k, (n - k) / n))


def _has_closed_form(m: int, N: int) -> bool:
    return min(m, N - m) >= _CLOSED_FORM_FROM


def log_theta(m: int, N: int) -> float:
    """ln(3 ln(m) sqrt(m (1 - m/N))) for 20 <= m <= N - 20, and the exact constant elsewhere."""
    check_sizes(m, N)
    if not _has_closed_form(m, N):
        return log_exact_constant(m, N)
    return math.log(3 * math.log(m)) + 0.5 * math.log(m * (N - m) / N)


@functools.lru_cache(maxsize=1024)
def log_exact_constant(m: int, N: int) -> float:
    """ln max_K sum_k Hypergeom(k; N, K, m) exp(m kl(k/m, K/N) + u kl((K-k)/u, K/N)).

    Each term equals alpha(k, m) alpha(K - k, u) / alpha(K, N), so one convolution gives the sum
    for every K. Above N = 2,000,000 this returns an upper bound instead: the closed form where it
    applies, else (min(m, u) + 1) sqrt(2N), the number of terms times the largest possible term.
    """
    check_sizes(m, N)
    if N > _EXACT_UP_TO:
        if _has_closed_form(m, N):
            return log_theta(m, N)
        return math.log(min(m, N - m) + 1) + 0.5 * math.log(2 * N)
    size = fft.next_fast_len(N + 1, real=True)
    sums = fft.irfft(fft.rfft(_peaks(m), size) * fft.rfft(_peaks(N - m), size), size)[: N + 1]
    return math.log(np.max(sums / _peaks(N))) + log_factorial_slack(N)


def divergence(q: float, r: float, m: int, N: int) -> float:
    """m kl(q, p) + u kl(r, p), the left side of (a)."""
    u = N - m
    wrong, right = (m * q + u * r) / N, (m * (1 - q) + u * (1 - r)) / N

    def kl(x: float) -> float:
        return sum(a * math.log(a / b) for a, b in ((x, wrong), (1 - x, right)) if a > 0 and b > 0)

    return m * kl(q) + u * kl(r)


def _checked_budget(q: float, budget: float, m: int, N: int) -> float:
    """The budget, raised to 0 if negative, as the log density ratio of one draw can make it."""
    check_sizes(m, N)
    if not 0 <= q <= 1:
        raise InputError(f"An error rate must be from 0 to 1, but is {q}. Pass a share of triples.")
    if math.isnan(budget):
        raise InputError("The bound's complexity term is NaN. Check that the weights are finite.")
    return max(float(budget), 0.0)


def unseen_error_bound(q: float, budget: float, m: int, N: int) -> float:
    """The largest r that (a) allows, rounded up to a multiple of 2^-40.

    The left side grows with r from r = q on. The bisection keeps its upper end outside the allowed
    set, and the budget is enlarged by more than the rounding error of the left side.
    """
    limit = _checked_budget(q, budget, m, N) * (1 + 64 * _EPSILON) + 64 * _EPSILON * N
    q, low, high = float(q), 0.0, 1.0
    for _ in range(_BISECTIONS):
        r = (low + high) / 2
        low, high = (r, high) if r <= q or divergence(q, r, m, N) <= limit else (low, r)
    return high


def full_error_bound(q: float, budget: float, m: int, N: int) -> float:
    """The largest p that (a) allows. A memoriser makes this small: judge a model by r."""
    r = unseen_error_bound(q, budget, m, N)
    return min(1.0, (m * float(q) + (N - m) * r) / N * (1 + 4 * _EPSILON))


def sqrt_error_bound(q: float, budget: float, m: int, N: int) -> float:
    """The right side of (b), a bound on p. Not capped at 1, so that it shows how vacuous it is."""
    gap = math.sqrt(_checked_budget(q, budget, m, N) * ((N - m) / N / (2 * m)))
    return (float(q) + gap) * (1 + 8 * _EPSILON)
