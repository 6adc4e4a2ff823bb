"""Time and memory on large graphs, beside the memory estimate. Each case has its own process."""

import collections
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from typing import Any

import jax
import numpy as np
import pandas as pd

import reed_jax
from benchmarks.planted import planted_graph
from reed_jax.options import Parser, run_command
from reed_jax.training.train import start_run

_FULL_BATCH = {"dim": 64, "layers": 2, "decoder": "td"}
_MILLION = {
    "dim": 64,
    "layers": 2,
    "decoder": "distmult",
    "neighbours": 3,
    "batches": 2400,
    "epochs": 1,
    "loss": "cross-entropy",
    "normalization": "none",
    "learning_rate": 0.003,
    "graph_share": 1.0,
    "updates": "touched",
}
_MILLION_STEPS = 200
CASES = (
    "1x",
    "10x",
    "100x",
    "fb15k-237",
    "codex-m",
    "million",
    "touched",
    "100-million",
    "shards",
    "stacking",
)


def _peak_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _row(
    data: reed_jax.Dataset, config: reed_jax.Config, model: reed_jax.Model, steps: int
) -> dict[str, Any]:
    """Scores every test triple exactly before it reads the peak."""
    seconds, start = model.history.train_seconds / steps, time.perf_counter()
    training_peak = _peak_gb()
    wrong = (model.margins(data.test.triples) > 0) != data.test.labels
    return {
        "entities": data.num_entities,
        "triples": data.train.size,
        "edges": len(model.network.graph.senders),
        "step_seconds": seconds,
        "triples_per_second": data.train.size / config.batches / seconds,
        "scoring_seconds": time.perf_counter() - start,
        "test_error": float(wrong.mean()),
        "training_peak_gb": training_peak,
        "peak_gb": _peak_gb(),
        "estimate_gb": reed_jax.check_job(data, config).memory_bytes / 1e9,
    }


def _full_batch(data: reed_jax.Dataset, epochs: int) -> dict[str, Any]:
    config = reed_jax.Config(epochs=epochs).replace(**_FULL_BATCH)
    return _row(data, config, reed_jax.train(data, config), epochs)


def _million() -> dict[str, Any]:
    """Stops well inside the first epoch."""
    data, config = planted_graph(1_000_000, 10_000_000), reed_jax.Config().replace(**_MILLION)
    run = start_run(data, config)
    while run.step < _MILLION_STEPS:
        run.advance()
    model, steps = run.model(), run.step
    del run
    return _row(data, config, model, steps)


def _touched() -> dict[str, Any]:
    """Milliseconds for a step of `reed fit`'s model, on as many triples among more entities."""
    runs = {}
    for updates, entities in itertools.product(("touched", "all"), (10_000, 1_000_000)):
        data = planted_graph(entities, 1_000_000)
        config = reed_jax.practical_config(data, updates=updates, batches=480, patience=0)
        runs[f"{updates}_{entities}"] = start_run(data, config)
    times = collections.defaultdict(list)
    for _ in range(4):  # in turn, so that a busy moment does not fall on one of them
        for name, run in runs.items():
            steps = 5 if name == "all_1000000" else 50
            before = run.train_seconds
            run.advance(pause_every=steps)
            times[name].append(1e3 * (run.train_seconds - before) / steps)
    return {f"ms_{name}": statistics.median(each[1:]) for name, each in times.items()}


def _hundred_million() -> dict[str, Any]:
    """One epoch of a shallow model. The peak includes generating the triples."""
    data = planted_graph(1_000_000, 102_040_816)  # of which 98% are trained on
    options = {**_MILLION, "layers": 0, "neighbours": 0, "batches": 12_500, "learning_rate": 0.02}
    config = reed_jax.Config().replace(**options)
    return _row(data, config, reed_jax.train(data, config), config.batches)


def _shards() -> dict[str, Any]:
    """What the compiled step needs on each device, as XLA reports it."""
    data = planted_graph(100_000, 1_000_000)
    config = reed_jax.Config(inputs="embedding", dim=64, decoder="distmult", batches=4)
    row = {}
    for count in (1, 2, 4):
        run = start_run(data, config, jax.devices()[:count])
        compiled: Any = run.compile(run.arrays, run.traced, run.state, *run.next_work())
        sizes = compiled.memory_analysis()
        row[f"state_gb_on_{count}"] = sizes.alias_size_in_bytes / 1e9
        row[f"step_gb_on_{count}"] = (sizes.argument_size_in_bytes + sizes.temp_size_in_bytes) / 1e9
    return row


def _measure(case: str) -> dict[str, Any]:
    if case.endswith("x"):
        times = int(case[:-1])
        return _full_batch(planted_graph(1000 * times, 10_000 * times), max(4, 100 // times))
    if case == "stacking":
        data = reed_jax.load_dataset("umls")
        return {
            "gain_of_4": reed_jax.stacking_gain(data, reed_jax.paper_config(data, decoder="sm"), 4)
        }
    special = {
        "million": _million,
        "touched": _touched,
        "100-million": _hundred_million,
        "shards": _shards,
    }
    return special[case]() if case in special else _full_batch(reed_jax.load_dataset(case), 4)


def main() -> int:
    parser = Parser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--child", choices=CASES, help="Measure one case in this process.")
    args = parser.parse_args()
    if args.child:
        print(json.dumps(_measure(args.child)))
        return 0
    for case in args.only:
        command = [sys.executable, "-m", "benchmarks.scale", "--child", case]
        devices = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"} if case == "shards" else {}
        child = subprocess.run(
            command, env=os.environ | devices, stdout=subprocess.PIPE, check=True
        )
        row = pd.Series(json.loads(child.stdout), dtype=object)
        print(f"{case}\n{row.map(lambda x: np.round(x, 4)).to_string()}\n", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
