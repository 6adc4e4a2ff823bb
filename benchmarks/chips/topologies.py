"""Stand-in devices, for which the real TPU and CUDA compilers run without the hardware."""

import os
import pathlib
import sysconfig
from typing import Any

CHIPS = ("h100", "v5e")
# NVIDIA's published figures for the H100 SXM, under XLA's names for them.
_H100_FIGURES = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 80 * 2**30,
    "memory_bandwidth": 3_350_000_000_000,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}


def prepare_environment() -> None:
    """Call this before JAX is imported. Arrays then live on four CPU devices."""
    os.environ.update(
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="4",
        JAX_ENABLE_COMPILATION_CACHE="false",
        TPU_SKIP_MDS_QUERY="1",  # or libtpu asks a cloud's metadata server about this machine
        TPU_ACCELERATOR_TYPE="v5litepod-4",
        TPU_WORKER_HOSTNAMES="localhost",
        TPU_WORKER_ID="0",
        # Autotuning runs kernels, which needs the card.
        XLA_FLAGS="--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false",
    )
    for assembler in pathlib.Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas"):
        os.environ["PATH"] = f"{assembler.parent}{os.pathsep}{os.environ['PATH']}"


def four_devices(chip: str) -> list[Any]:
    from jax.experimental import topologies

    if chip == "v5e":
        return topologies.get_topology_desc("v5e:2x2", platform="tpu").devices
    figures = " ".join(f"{name}: {value}" for name, value in _H100_FIGURES.items())
    target = (
        f"gpu_device_info {{ {figures} cuda_compute_capability {{ major: 9 }} }} "
        'platform_name: "CUDA" device_description_str: "NVIDIA H100" '
        "dnn_version_info { major: 9 minor: 7 } runtime_version { major: 13 }"
    )
    topology = topologies.get_topology_desc(platform="cuda", topology="1x1x4", target_config=target)
    return topology.devices
