"""Compiles all that release 0.1.0 puts on a chip to train TD: `release.py CHIP DATA`.

It is run as a file, in a checkout of that release, and so imports that release's modules.
"""

import importlib
import os
import sys

from shapes import compile_and_count, on_one, table_row
from topologies import four_devices


def main(chip: str, name: str) -> None:
    sys.path.insert(0, os.getcwd())
    reed_jax, runs, training, loop = (
        importlib.import_module(f"reed_jax{module}")
        for module in ("", ".fitting.run", ".fitting.training", ".training.loop")
    )
    data, devices = reed_jax.load_dataset(name), four_devices(chip)
    run = training.start_run(data, reed_jax.paper_config(data, decoder="td"))
    arguments = on_one((run.problem, run.hyper, run.state, *run.next_work()), devices)
    programs = {
        "initial weights": runs._initial_state.lower(run.recipe, *arguments[:2], None),
        "step": loop.compiled_steps.lower(run.recipe, run.objective, *arguments),
        "finite weights": runs._all_finite.lower(arguments[2].weights),
    }
    for program, lowered in programs.items():
        print(table_row(chip, name, f"0.1.0: {program}", compile_and_count(lowered)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
