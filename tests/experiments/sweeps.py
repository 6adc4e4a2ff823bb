"""A tiny graph, a way to sweep it, and made-up records for the tests of the report."""

import itertools
import json
import pathlib

import pandas as pd

from experiments import sweep
from experiments.store import Store

STORED = pathlib.Path(__file__).parent / "stored"
# One shape of model for nearly every test, so that it is compiled once.
TINY = ["--decoder", "sm", "--layers", "0", "--dim", "4", "--norm", "2", "--epochs", "30"]
TINY += ["--learning-rate", "0.05", "--workers", "1"]


def write_graph(path, flipped=None):
    """128 labelled triples with their splits. Nothing is random, so stored keys stay valid."""
    lines = ["head,relation,tail,label,split"]
    for i, (h, r, t) in enumerate(itertools.product(range(8), range(2), range(8))):
        label = ((h + t + r) % 2 == 0) != (i == flipped)
        lines.append(f"e{h},r{r},e{t},{int(label)},{({0: 'valid', 1: 'test'}).get(i % 9, 'train')}")
    path.write_text("\n".join(lines) + "\n")
    return path


def arguments(graph, out, *options):
    """Later options replace earlier ones."""
    given = ["--dataset", graph, "--out", out, "--no-report", "--seeds", 0, *TINY, *options]
    return [str(each) for each in given]


def run(graph, out, *options, status=0):
    assert sweep.main(arguments(graph, out, *options)) == status
    return pd.read_csv(out / "results.csv")


def record(**columns):
    """A stored run of td, with some columns changed."""
    stored = (json.loads(path.read_text()) for path in sorted(STORED.glob("runs/*.json")))
    plain = next(each for each in stored if "certificate" not in each)
    return {**plain, "row": {**plain["row"], "decoder": "td", **columns}}


def unfinished(status, error, **columns):
    row = record(status=status, error=error, **columns)["row"]
    figures = ("loss", "_error", "gap", "accuracy", "seconds")
    kept = {k: v for k, v in row.items() if k == "loss" or not k.endswith(figures)}
    return {"row": {k: v for k, v in kept.items() if not k.startswith("log10")}}


def folder_of(records, folder):
    Store(folder).create()
    for number, each in enumerate(records):
        stored = {"format_version": 1, **each, "row": each["row"] | {"key": str(number)}}
        (folder / "runs" / f"{number}.json").write_text(json.dumps(stored))
    return folder
