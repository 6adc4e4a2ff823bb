"""Checks a GPU or TPU against the CPU, and times the sweep and each layout and precision on it.

    python -m benchmarks.accelerators [--data umls FOLDER...] [--out DIR]

It needs no network. PyG is timed too if it is installed and finds a GPU, or if there is no chip.
The status is 1 if a result differs from the CPU's. Each part runs in a fresh process.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.peers.floor import necessary_work
from benchmarks.peers.timing import Effort, isolated
from benchmarks.speed import Tables, fastest_pyg, machine, markdown
from reed_jax.options import Parser, prepare_jax, run_command


def _steps(data: str, options: argparse.Namespace, device: str) -> list[dict[str, Any]]:
    rates = isolated("floor.rates")
    table, pyg = [], None
    for decoder in options.decoder:
        rows, task = isolated("chip.steps", data, decoder, options.dim, options.seconds)
        if pyg is None and importlib.util.find_spec("torch_geometric"):
            pyg = fastest_pyg(task, Effort(3, options.seconds))[1]
        flops, moved = necessary_work(task)
        floor = flops / rates.flops_per_second + moved / rates.bytes_per_second
        for row in rows:
            beside = {"times_the_floor": row["ms"] / 1e3 / floor}
            if pyg and pyg.device.startswith("cpu") == (device == "cpu"):
                beside["times_faster_than_PyG"] = 1e3 * pyg.median / row["ms"]
            table.append({"data": data, "decoder": decoder} | row | beside)
            print(table[-1], file=sys.stderr)
    return table


def _sweeps(flags: list[str]) -> list[dict[str, Any]]:
    """The default sweep from the shell, with an empty compilation cache and then with that one."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
        for cache in ("empty", "filled"):
            command = [sys.executable, "-m", "experiments.sweep", "--aggregator", "mean", *flags]
            command += ["--out", str(Path(folder, cache))]
            start = time.perf_counter()
            subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
            rows.append({"cache": cache, "seconds": time.perf_counter() - start})
    return rows


def main(argv: list[str] | None = None) -> int:
    parser = Parser(prog="python -m benchmarks.accelerators", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--data", nargs="+", default=["umls"], help="Names or folders. Default: umls.")
    add("--decoder", nargs="+", default=["td", "sm"], choices=["td", "sm"])
    add("--dim", type=int, help="Width. Default: the paper's.")
    add("--seconds", type=float, default=0.5, help="Length of a timing. Default: %(default)s.")
    add("--sweep", action=argparse.BooleanOptionalAction, default=True, help="Time the sweep.")
    add("--out", type=Path, default=Path("runs"), help="For accelerators.md. Default: runs.")
    options = parser.parse_args(argv)
    options.out.mkdir(parents=True, exist_ok=True)
    prepare_jax()

    device = isolated("chip.device_name")
    functions = isolated("chip.functions", options.data[0], options.dim)
    steps = [row for data in options.data for row in _steps(data, options, device)]
    queries = [
        {"data": data} | row
        for data in options.data
        for row in isolated("chip.query_steps", data, options.seconds)
    ]
    tables: Tables = {
        "Machine": [{"device": device} | machine()],
        "Functions, against the CPU": functions,
        "Training step, L = 2; the error is that of the first five losses": steps,
        "Training step of RAMP on the query": queries,
    }
    if options.sweep:
        tables["The default sweep"] = _sweeps(["--dim", str(options.dim)] if options.dim else [])
    text = markdown(tables)
    print(text)
    (options.out / "accelerators.md").write_text(text, "utf-8")
    return int(not all(row["agrees"] for row in functions + steps + queries))


if __name__ == "__main__":
    sys.exit(run_command(main))
