"""Evaluation precision, set for a block and never globally."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.experimental
import numpy as np

from reed_jax.errors import InputError

# The context manager moved in JAX 0.8.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def host_device() -> jax.Device:
    """The CPU. If `JAX_PLATFORMS` leaves it out, a GPU serves, since it has float64 too."""
    with contextlib.suppress(RuntimeError):
        return jax.local_devices(backend="cpu")[0]
    device = jax.local_devices()[0]
    if device.platform == "tpu":
        raise InputError(
            "Reported errors and certificates need float64, which a TPU lacks, and JAX_PLATFORMS "
            "hides the CPU. Set JAX_PLATFORMS=tpu,cpu before JAX is imported."
        )
    return device


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """Computes on the host in float64. Pass arrays in through `widened`."""
    with _enable_x64(True), jax.default_device(host_device()):
        yield


def widened(tree: Any) -> Any:
    """`tree` as NumPy arrays, with every real number in float64."""

    def widen(array: Any) -> np.ndarray:
        array = np.asarray(array)
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    return jax.tree.map(widen, tree)
