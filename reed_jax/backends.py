"""What each backend does best: its layout, its matrix products, and how long to let it compile."""

import logging
from typing import Any

import jax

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
