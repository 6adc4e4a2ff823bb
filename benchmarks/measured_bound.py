"""Measured bounds that are guarantees: of narrow models that are trained on the bound.

    python -m benchmarks.measured_bound [--only NAME ...] [--splits 1]

Prints a Markdown table, with a row for each model and fresh uniform split.
"""

import functools
import sys
from typing import Any, Literal, NamedTuple

import numpy as np

import reed_jax
from reed_jax.options import Parser, run_command

_FIRST_SPLIT = 1001  # the settings were chosen on split 100
_NARROW = reed_jax.Config(
    decoder="sm", layers=1, dim=4, phi="tanh", graph_share=0, learning_rate=0.02, schedule="cosine"
)


class Attempt(NamedTuple):
    dataset: str
    options: dict[str, Any]
    draws: int
    graph: Literal["training", "pool"] = "training"


_WITH_EDGES = {"dim": 6, "phi": "leaky-relu", "learning_rate": 0.03}
ATTEMPTS = {
    "umls-no-facts": Attempt("umls-43", {"epochs": 20_000}, 1000),
    "umls-pool": Attempt("umls-43", _WITH_EDGES | {"epochs": 6000}, 500, "pool"),
    "umls-set-aside": Attempt("umls-43", _WITH_EDGES | {"epochs": 6000, "graph_share": 0.2}, 500),
    "fb-no-facts": Attempt("fb15k237-sampled", {"epochs": 8000}, 400),
    "fb-pool": Attempt("fb15k237-sampled", _WITH_EDGES | {"epochs": 2000}, 200, "pool"),
    "codex-no-facts": Attempt("codex-m-sampled", {"dim": 2, "epochs": 3000}, 400),
}
_COLUMNS = (
    *("model", "split", "KL", "noisy error", "sum", "all: weights", "all: noisy", "memoriser"),
    *("unseen: weights (true)", "unseen: noisy", "unseen: best draw (true)", "commoner label"),
)
_load = functools.cache(reed_jax.load_dataset)


def _unseen_error(model: reed_jax.Model, data: reed_jax.Dataset) -> float:
    triples, labels = data.unseen
    return float(np.mean(~(model.margins(triples) * (2 * labels - 1) > 0)))


def _up(bound: float) -> str:
    return f"{np.ceil(1000 * bound) / 1000:.3f}"


def _cells(attempt: Attempt, split: int) -> list[str]:
    data = reed_jax.resplit(_load(attempt.dataset), split)
    config = _NARROW.replace(**attempt.options)
    model, deviations = reed_jax.train_on_bound(data, config, graph=attempt.graph)
    result = reed_jax.measured_bound(model, deviations=deviations, draws=attempt.draws)
    if not result.is_guarantee:
        raise reed_jax.InputError(" ".join(result.caveats))
    overall = (result.bound, result.weights.overall, result.noisy.overall, result.memoriser.overall)
    return [
        f"{result.kl:,.0f}",
        f"{result.noisy_error:.3f}",
        *map(_up, overall),
        f"{_up(result.weights.unseen)} ({_unseen_error(model, data):.3f})",
        _up(result.noisy.unseen),
        f"{_up(result.best_draw.unseen)} ({_unseen_error(result.drawn, data):.3f})",
        f"{result.majority_error:.3f}",
    ]


def main() -> int:
    parser = Parser(prog="python -m benchmarks.measured_bound", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ATTEMPTS, default=list(ATTEMPTS))
    parser.add_argument("--splits", type=int, default=1, help="Fresh splits for each model.")
    args = parser.parse_args()
    print("|", " | ".join(_COLUMNS), "|")
    print("| --- " * len(_COLUMNS) + "|")
    for name in args.only:
        for split in range(_FIRST_SPLIT, _FIRST_SPLIT + args.splits):
            cells = [name, str(split), *_cells(ATTEMPTS[name], split)]
            print("|", " | ".join(cells), "|", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
