"""A sweep on several hosts. Only the first of them reads and writes the folder."""

import json
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

import reed_jax


def join_hosts() -> None:
    """Starts `jax.distributed`, which finds its place by itself on TPU pods, Slurm and Open MPI."""
    place = {"num_processes": "JAX_NUM_PROCESSES", "process_id": "JAX_PROCESS_ID"}
    try:
        numbers: Any = {k: int(os.environ[name]) for k, name in place.items() if name in os.environ}
        jax.distributed.initialize(**numbers)
    except ValueError as error:
        raise reed_jax.InputError(
            f"--distributed cannot find the other hosts ({error}). Set JAX_COORDINATOR_ADDRESS, "
            "JAX_NUM_PROCESSES and JAX_PROCESS_ID."
        ) from None


def on_first_host(function: Callable[[], Any]) -> Any:
    """Calls `function` on the first host alone, and returns its result, which is JSON, on all."""
    if jax.process_count() == 1:
        return function()
    content = json.dumps(function()).encode() if jax.process_index() == 0 else b""
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(content))))
    sent = multihost_utils.broadcast_one_to_all(np.frombuffer(content.ljust(size), np.uint8))
    return json.loads(np.asarray(sent, np.uint8).tobytes())
