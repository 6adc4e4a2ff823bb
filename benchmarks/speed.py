"""Times training beside plain PyTorch, PyG, PyKEEN and the machine's floor.

    python -m benchmarks.speed [--only PART...] [--data NAME...] [--profile] [--out DIR]

Prints Markdown tables, and with --out writes speed.md and speed.json. A time is the median of the
repeats, with their range. Each contender runs in a fresh process, on an accelerator if its
framework finds one. The peers come with the `peers` extra; a missing one is skipped.
"""

import argparse
import collections
import importlib.metadata
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.peers.floor import Rates, necessary_work
from benchmarks.peers.timing import Effort, Task, Timing, isolated
from reed_jax.errors import InputError
from reed_jax.options import Parser, run_command

PARTS = ("step", "plain", "pyg", "floor", "pykeen", "compilations")
_PACKAGES = {"plain": "torch", "pyg": "torch_geometric", "pykeen": "pykeen"}
_DECODERS = ("td", "sm")
# Keeps glibc from returning large arrays to the system, only to fault them in at the next step.
_PEER_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}

Tables = dict[str, list[dict[str, Any]]]


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def machine() -> dict[str, Any]:
    versions = {name: _version(name) for name in ("reed_jax", "jax", *_PACKAGES.values())}
    return {"platform": platform.platform(), "cores": os.cpu_count(), **versions}


def _peer(name: str, *arguments: Any) -> Any:
    return isolated(name, *arguments, environment=_PEER_ALLOCATOR)


def _row(data: str, model: str, contender: str, timing: Timing, ours: Timing) -> dict[str, Any]:
    print(f"{data}, {model}, {contender}: {timing.median * 1e3:.1f} ms", file=sys.stderr)
    return {
        "data": data,
        "model": model,
        "contender": contender,
        "ms": timing.median * 1e3,
        "least_ms": min(timing.seconds) * 1e3,
        "most_ms": max(timing.seconds) * 1e3,
        "times_ours": timing.median / ours.median,
        "compile_seconds": timing.compile_seconds,
        "host_GB": timing.host_bytes / 1e9,
        "device_GB": timing.device_bytes and timing.device_bytes / 1e9,
        "device": timing.device,
    }


def _floor_row(data: str, task: Task, ours: Timing, rates: Rates) -> dict[str, Any]:
    """The sum is the floor if arithmetic and memory take turns, the larger if they overlap."""
    flops, moved = necessary_work(task)
    times = (flops / rates.flops_per_second, moved / rates.bytes_per_second)
    return {
        "data": data,
        "model": task.options["decoder"],
        "GFLOP": flops / 1e9,
        "GFLOP_per_second": rates.flops_per_second / 1e9,
        "GB": moved / 1e9,
        "GB_per_second": rates.bytes_per_second / 1e9,
        "arithmetic_ms": times[0] * 1e3,
        "memory_ms": times[1] * 1e3,
        "ours_over_sum": ours.median / sum(times),
        "ours_over_larger": ours.median / max(times),
    }


def fastest_pyg(task: Task, effort: Effort) -> tuple[str, Timing]:
    timings = {name: _peer("pyg.step", task, name, effort) for name in ("RGCNConv", "FastRGCNConv")}
    name = min((name for name in timings if timings[name]), key=lambda name: timings[name].median)
    return f"PyG {name}", timings[name]


def _released_steps(checkout: Path, data: str, dim: int | None) -> dict[str, Timing]:
    """Each decoder's step, as that checkout's own copy of this benchmark times it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.speed", "--only", "step", "--out", folder]
        command += ["--data", data, *(["--dim", str(dim)] if dim else [])]
        subprocess.run(command, cwd=checkout, capture_output=True, check=True)
        rows = json.loads(Path(folder, "speed.json").read_text("utf-8"))["Training step, L = 2"]

    def timing(row: dict[str, Any]) -> Timing:
        seconds = [row[key] / 1e3 for key in ("least_ms", "ms", "most_ms")]
        return Timing(seconds, row["compile_seconds"], row["host_GB"] * 1e9, None, row["device"])

    return {row["model"]: timing(row) for row in rows}


def time_steps(options: argparse.Namespace, parts: set[str], effort: Effort) -> Tables:
    tables: Tables = collections.defaultdict(list)
    rows, gains = tables["Training step, L = 2"], collections.defaultdict(list)
    rates = isolated("floor.rates") if "floor" in parts else None
    for data in options.data:
        pyg = None
        released = options.release and _released_steps(options.release, data, options.dim)
        for decoder in _DECODERS:
            ours, task = isolated("reed.step", data, decoder, options.dim, effort)
            rows.append(_row(data, decoder, "reed_jax", ours, ours))
            if released:
                rows.append(_row(data, decoder, "the release", released[decoder], ours))
            whole = None
            if options.whole_run:
                whole = isolated("reed.whole_run", data, decoder, options.dim)
                rows.append(_row(data, decoder, "reed_jax, whole run", whole, ours))
            if "plain" in parts:
                plain = _peer("plain.step", task, effort)
                rows.append(_row(data, decoder, "plain PyTorch, same loss", plain, ours))
            if "pyg" in parts:
                pyg = pyg or fastest_pyg(task, effort)  # one model stands against both decoders
                rows.append(_row(data, decoder, *pyg, ours))
                gains[decoder].append(pyg[1].median / ours.median)
                if whole:
                    gains[f"{decoder}, whole run"].append(pyg[1].median / whole.median)
            if rates:
                tables["Floor of a step"].append(_floor_row(data, task, ours, rates))
    for decoder, each in gains.items():
        mean = {"model": decoder, "times_ours": statistics.geometric_mean(each)}
        tables["PyG, geometric mean over the data sets"].append(mean)
    return tables


def time_epochs(options: argparse.Namespace, effort: Effort) -> Tables:
    data, rows = options.shallow_data, []
    dim, batch, negatives = sizes = (options.dim or 128, options.batch, options.negatives)
    for method in ("transe", "distmult", "complex"):
        ours, task = isolated("reed.epoch", data, method, *sizes, effort)
        rows.append(_row(data, method, "reed_jax", ours, ours))
        rows.append(_row(data, method, "PyKEEN", _peer("shallow.epoch", task, effort), ours))
    return {f"Epoch: width {dim}, batches of {batch} facts at most, {negatives} negatives": rows}


def profile(options: argparse.Namespace) -> Tables:
    tables = {}
    for data in options.data:
        for decoder in _DECODERS:
            kinds = isolated("reed.kernels", data, decoder, options.dim)
            total, names = sum(kinds.values()), list(kinds)
            shown = {name: kinds[name] for name in names[:10]}
            shown["others"] = sum(kinds[name] for name in names[10:])
            tables[f"Kernels of a step: {data}, {decoder}"] = [
                {"kind": name, "ms": seconds * 1e3, "share": seconds / total}
                for name, seconds in shown.items()
                if seconds
            ]
    return tables


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)


def markdown(tables: Tables) -> str:
    """Leaves out columns that have no value."""
    lines = []
    for title, rows in tables.items():
        keys = list(dict.fromkeys(k for row in rows for k in row if row[k] is not None))
        cells = [[key.replace("_", " ") for key in keys], ["---"] * len(keys)]
        cells += [[_cell(row.get(key)) for key in keys] for row in rows]
        lines += [f"## {title}", "", *(f"| {' | '.join(row)} |" for row in cells if rows), ""]
    return "\n".join(lines)


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(prog="python -m benchmarks.speed", description=__doc__.splitlines()[0])
    add, paper = parser.add_argument, ["umls-43", "codex-m-sampled", "fb15k237-sampled"]
    add("--only", nargs="*", choices=PARTS, default=PARTS, help="step is this project alone.")
    add("--data", nargs="+", default=paper, help="Names or paths. Default: the paper's three.")
    add("--shallow-data", default="codex-s", help="For PyKEEN. Default: %(default)s.")
    add("--dim", type=int, help="Width. Default: the paper's, and 128 for PyKEEN.")
    add("--batch", type=int, default=1024, help="Facts, for PyKEEN. Default: %(default)s.")
    add("--negatives", type=int, default=8, help="Per fact, for PyKEEN. Default: %(default)s.")
    add("--repeats", type=int, default=3, help="A peer's step above 1 s gets 2. Default: 3.")
    add("--seconds", type=float, default=0.5, help="Length of a repeat. Default: %(default)s.")
    add("--whole-run", action="store_true", help="Add the mean step of all 2,000 epochs.")
    add("--release", type=Path, help="Add the step of another checkout, such as a release.")
    add("--profile", action="store_true", help="Add our step's time by kind of kernel.")
    add("--out", type=Path, help="A folder for speed.md and speed.json.")
    options = parser.parse_args(argv)
    if options.repeats < 2 or not min(options.seconds, options.batch, options.negatives) > 0:
        raise InputError("Use --repeats 2 or more, and --seconds, --batch and --negatives above 0.")
    return options


def run(options: argparse.Namespace) -> int:
    effort, parts = Effort(options.repeats, options.seconds), set(options.only)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    tables: Tables = {"Machine": [machine()]}
    for part, package in _PACKAGES.items():
        if part in parts and not _version(package):
            note = {"part": part, "reason": f"{package} is missing; install the `peers` extra"}
            tables.setdefault("Skipped", []).append(note)
            parts.remove(part)
    if parts & {"step", "plain", "pyg", "floor"}:
        tables |= time_steps(options, parts, effort)
    if "pykeen" in parts:
        tables |= time_epochs(options, effort)
    if "compilations" in parts:
        title = "Compilations in a sweep over seeds, s, margin, rate and aggregator"
        tables[title] = isolated("reed.compilations", options.data[0], options.dim)
    if options.profile:
        tables |= profile(options)
    print(text := markdown(tables))
    if options.out:
        (options.out / "speed.md").write_text(text, "utf-8")
        (options.out / "speed.json").write_text(json.dumps(tables, indent=1), "utf-8")
    return 0


def main(argv: list[str] | None = None) -> int:
    return run_command(lambda: run(parse(argv)))


if __name__ == "__main__":
    sys.exit(main())
