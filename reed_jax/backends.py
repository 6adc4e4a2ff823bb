"""Devices: what each does best, float64 on the host, and moving arrays between hosts and a mesh."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import jax
import jax.experimental
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Sharding

from reed_jax.errors import InputError
from reed_jax.options.config import Config

# What XLA is asked for under each value of `Config.products`. Sums are always in float32.
PRECISIONS = {
    "float32": "highest",
    "tensorfloat32": "tensorfloat32",
    "bfloat16": "BF16_BF16_F32",
}
# Without autotuning a GPU compiles a step in 2 s, not 15 s, and runs it about a tenth slower.
QUICK_COMPILATION: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
}
_AMPERE = 8.0  # the first compute capability with TF32 and bfloat16 products


def current_device() -> jax.Device:
    """Where a computation goes by default."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)[0]
    return chosen


def best_layout(asked: str = "auto") -> str:
    """Buckets pad least, which suits a CPU. Tiles need few kernels, which suits the others."""
    if asked != "auto":
        return asked
    return "buckets" if current_device().platform == "cpu" else "tiles"


def supported_products(device: Any) -> tuple[str, ...]:
    """The products that `device` can take, with its native kind first."""
    if device.platform == "tpu":
        return ("bfloat16", "float32")
    if device.platform == "cpu":
        return ("float32", "bfloat16")
    # An NVIDIA card gives a number such as "7.5", and another maker's a name.
    capability = str(getattr(device, "compute_capability", ""))
    if capability.replace(".", "").isdecimal() and float(capability) >= _AMPERE:
        return ("tensorfloat32", "float32", "bfloat16")
    return ("float32",)


def with_supported_products(config: Config) -> Config:
    """`config` with the products that training will really use, so that they are recorded."""
    if config.products == "float32":
        return config
    device = current_device()
    supported = supported_products(device)
    if config.products == "native":
        return config.replace(products=supported[0])
    if config.products in supported:
        return config
    logging.getLogger("reed_jax").warning(
        "This device (%s) has no %s products, so training uses float32.",
        device.device_kind,
        config.products,
    )
    return config.replace(products="float32")


def placed(tree: Any, sharding: Sharding) -> Any:
    """Puts arrays that every process has on the devices."""

    def place(array: Any) -> jax.Array:
        array = np.asarray(array)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(place, tree)


def to_host(tree: Any) -> Any:
    """Every process gets the whole of each array, in NumPy."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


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
