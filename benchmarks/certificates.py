"""Certificates on fresh uniform splits of the paper's data sets, at the paper's sizes.

The settings were tuned on one other split of each pool (seed 1000), so the results are pool-tuned:
valid on these splits, but chosen with labels that a curator would not have.
"""

import json
import pathlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import reed_jax
from reed_jax.options import Parser, run_command

SETTINGS: dict[str, dict[str, Any]] = {
    "umls-43": {"epochs": 150, "weight_decay": 0.1, "thresholds": "zero"},
    "fb15k237-sampled": {"dim": 64, "epochs": 60, "sampler": "uniform", "optimizer": "adam"},
    "codex-m-sampled": {"dim": 32, "epochs": 40, "negatives": 1, "weight_decay": 1.0},
}
_POOL_EPOCHS = 0.4  # a prior learned from the pool memorises its false triples if trained longer


def _error(margins: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(~(margins * (2 * labels - 1) > 0)))


def _rows(name: str, seed: int) -> Iterator[dict[str, Any]]:
    source = reed_jax.load_dataset(name)
    # The defaults read the validation labels, so they are fixed before the split is drawn.
    config = reed_jax.practical_config(source, patience=0, seed=seed, **SETTINGS[name])
    data = reed_jax.resplit(source, seed)
    labels = data.unseen.labels

    def row(method: str, bound: float, margins: np.ndarray) -> dict[str, Any]:
        figures = {"certificate": bound, "true_error": _error(margins, labels)}
        return {"dataset": name, "method": method, "seed": seed, **figures}

    result = reed_jax.certify_split(data, config, reed_jax.CertifyOptions(method="disagreement"))
    assert result.certificate.holdout_baseline is not None
    assert result.reference_margins is not None
    yield row("holdout", result.certificate.holdout_baseline, result.reference_margins)
    yield row("disagreement", result.certificate.bound, result.margins)
    for prior, share in (("learned", 1), ("label-free", _POOL_EPOCHS)):
        options = reed_jax.CertifyOptions(method="pac-bayes", prior=prior)
        result = reed_jax.certify_split(
            data, config.replace(epochs=int(share * config.epochs)), options
        )
        yield row(f"pac-bayes, {prior}", result.certificate.bound, result.margins)


def _violations(name: str, splits: int) -> int:
    """How often a small, quickly trained model's hold-out certificate is below its true error."""
    source, count = reed_jax.load_dataset(name), 0
    config = reed_jax.Config(
        layers=0,
        decoder="complex",
        dim=16,
        batches=2,
        epochs=40,
        learning_rate=0.05,
        normalization="none",
    )
    for seed in range(splits):
        data = reed_jax.resplit(source, seed)
        result = reed_jax.certify_split(data, config)
        count += _error(result.margins, data.unseen.labels) > result.certificate.bound
    return count


def main() -> int:
    parser = Parser(prog="python -m benchmarks.certificates", description=__doc__)
    parser.add_argument("--dataset", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--out", type=pathlib.Path, help="Also write every row here, as CSV.")
    parser.add_argument("--coverage", type=int, metavar="SPLITS", help="Count violations instead.")
    args, rows = parser.parse_args(), []
    if args.coverage:
        for name in args.dataset:
            print(
                f"{name}: {_violations(name, args.coverage)} violations in {args.coverage} splits"
            )
        return 0
    for name in args.dataset:
        for row in (row for seed in args.seeds for row in _rows(name, seed)):
            print(json.dumps(row), file=sys.stderr, flush=True)
            rows.append(row)
    table = pd.DataFrame(rows).assign(violated=lambda t: t["true_error"] > t["certificate"])
    how = {"certificate": "median", "true_error": "median", "violated": "sum"}
    print(table.groupby(["dataset", "method"], sort=False).agg(how).round(4).to_string())
    if args.out:
        reed_jax.write_table(table, args.out)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
