"""L-BFGS for the small regressions that thresholds and judges fit."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import threadpoolctl
from scipy import optimize

_libraries = functools.cache(threadpoolctl.ThreadpoolController)  # finding them is slow


def minimize(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, **how: Any
) -> np.ndarray:
    """`objective` gives the value and the gradient. More BLAS threads would only spin."""
    with _libraries().limit(limits=1, user_api="blas"):
        return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", **how).x
