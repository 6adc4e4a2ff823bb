"""Times reading and loading a large file of triples, and reports the peak memory.

    python -m benchmarks.reading --triples 1000000 10000000 [--quoted]

The file has one entity per ten triples, 200 relations and about 56 bytes a row. Each size is
measured in a fresh process. `load_dataset` reads, merges, generates negatives and splits.
"""

import argparse
import concurrent.futures
import multiprocessing
import platform
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from reed_jax import load_dataset, read_triples


def write_graph(path: Path, triples: int, quoted: bool) -> None:
    rng = np.random.default_rng(0)
    entities = pa.array([f"kg/entity/Q{i:09d}" for i in range(triples // 10 + 1)])
    relations = pa.array([f"kg/prop/P{i:04d}" for i in range(200)])
    names = {"head": entities, "relation": relations, "tail": entities}
    table = pa.table(
        {role: n.take(rng.integers(len(n), size=triples)) for role, n in names.items()}
    )
    style = {"quoting_style": "all_valid"} if quoted else {"quoting_style": "none"}
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(include_header=False, **style))


def measure(function: Callable[[Path], Any], path: Path) -> tuple[float, float]:
    """CPU seconds, and this process's peak memory in GB."""
    start = time.process_time()
    function(path)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--triples", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--quoted", action="store_true", help="Put every name in quotes.")
    arguments = parser.parse_args()
    print(f"{platform.platform()}, {multiprocessing.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.csv")
        for triples in arguments.triples:
            in_fresh_process(write_graph, path, triples, arguments.quoted)
            for function in (read_triples, load_dataset):
                seconds, peak = in_fresh_process(measure, function, path)
                print(f"{triples:>12,} {function.__name__:<13} {seconds:6.1f} CPU s {peak:5.2f} GB")


if __name__ == "__main__":
    main()
