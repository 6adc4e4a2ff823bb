"""Describes arguments on stand-in devices, and counts what a compiler makes of a program."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def on_one(tree: Any, devices: list[Any]) -> Any:
    """The shapes of `tree`, on the first of `devices`."""
    sharding = NamedSharding(Mesh(np.array(devices[:1]), ("one",)), PartitionSpec())
    shapes = jax.eval_shape(lambda tree: tree, tree)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes)


class Compiled(NamedTuple):
    kernels: int  # fusions and library calls
    scatters: int
    megabytes: float  # arguments and temporaries, on each device
    seconds: float  # of all the compiler's threads


def compile_and_count(lowered: Any) -> Compiled:
    start = time.process_time()
    compiled = lowered.compile()
    seconds = time.process_time() - start
    text, memory = compiled.as_text(), compiled.memory_analysis()
    return Compiled(
        kernels=text.count(" fusion(") + text.count(" custom-call("),
        scatters=text.count(" scatter("),
        megabytes=(memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e6,
        seconds=seconds,
    )


def table_row(chip: str, data: str, program: str, compiled: Compiled) -> str:
    kernels, scatters, megabytes, seconds = compiled
    figures = f"{kernels} | {scatters} | {megabytes:.0f} | {seconds:.1f}"
    return f"| {chip} | {data} | {program} | {figures} |"
