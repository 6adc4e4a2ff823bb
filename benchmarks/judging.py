"""The judge beside the simple alternatives. Every setting is a default.

accuracy DATA    test accuracy on data with given splits, such as codex-s or a folder with WN11
extractor FILE   AUC on CS-KG3600.csv, without its random rows, from 500 labels
planted DATA     wrong facts among the 500 that `reed suspects` doubts most
"""

import logging
import resource
import sys
import time
from typing import Any

import numpy as np
import pandas as pd

import reed_jax
from benchmarks.counts_and_trees import columns_and_regression, counts_and_trees
from reed_jax.data.triple_sets import name_rows
from reed_jax.evaluation.classification import classification_metrics
from reed_jax.options import Parser, run_command
from reed_jax.records import among, first_rows

_LABELS, _TOP, _PLANTED_SHARE = 500, 500, 0.04
_USE = ["support", "sources", "files", "subj_type", "obj_type"]


def _load(source: str) -> reed_jax.Dataset:
    return reed_jax.load_dataset(source, conflicts="drop", leaks="first")


def accuracy(source: str, seed: int) -> dict[str, Any]:
    data = _load(source)
    fitted = reed_jax.fit(data, seed=seed)
    report = reed_jax.evaluate(fitted)
    baseline = classification_metrics(counts_and_trees(data, seed), data.test.labels)
    return {
        "judge": report["accuracy"],
        **{name: part["accuracy"] for name, part in report["parts"].items()},
        "counts_and_trees": baseline["accuracy"],
        "auc": report["auc"],
        "counts_auc": baseline["auc"],
        "calibration": report["calibration"]["error"],
    }


def extractor(source: str, seed: int) -> dict[str, Any]:
    rows = pd.read_csv(source)
    rows = rows.rename(columns={"subj": "head", "rel": "relation", "obj": "tail", "gs": "label"})
    rows = rows.loc[rows["random_generated"] != 1, ["head", "relation", "tail", "label", *_USE]]
    rows = rows.drop_duplicates(["head", "relation", "tail"]).sample(frac=1, random_state=seed)
    labelled, rest = rows[:_LABELS], rows[_LABELS:]
    report = reed_jax.evaluate(reed_jax.fit(labelled, use=",".join(_USE), seed=seed), rest)

    def auc(scores: Any) -> float:
        return classification_metrics(np.asarray(scores), rest["label"].to_numpy(bool))["auc"]

    return {
        "judge": report["auc"],
        **{name: part["auc"] for name, part in report["parts"].items()},
        "support": auc(rest["support"]),
        "regression": auc(columns_and_regression(labelled, rest)),
        "calibration": report["calibration"]["error"],
    }


def planted(source: str, seed: int, split: str = "test") -> dict[str, Any]:
    """Half the errors are the split's own false triples.

    The others are copies of facts, each with the tail of another fact of its relation.
    """
    data, rng = _load(source), np.random.default_rng(seed)
    facts, part = data.train.positives, getattr(data, split)
    count = round(_PLANTED_SHARE * len(facts) / 2)
    hard = rng.permutation(part.triples[~part.labels])[:count]
    swapped = facts.copy()
    for relation in np.unique(facts[:, 1]):
        rows = facts[:, 1] == relation
        swapped[rows, 2] = rng.permutation(facts[rows, 2])
    swapped = swapped[~among(swapped, data.full.triples)]
    swapped = rng.permutation(swapped[first_rows(swapped)])[:count]
    graph = name_rows(data.vocabulary, rng.permutation(np.concatenate([facts, hard, swapped])))
    first = reed_jax.suspects(list(graph), seed=seed)[:_TOP]
    top = set(zip(first["head"], first["relation"], first["tail"], strict=True))
    found = [len(top & set(name_rows(data.vocabulary, kind))) for kind in (hard, swapped)]
    return {"planted": 2 * count, "found": sum(found), "hard": found[0], "swapped": found[1]}


def main() -> int:
    measures: Any = {"accuracy": accuracy, "extractor": extractor, "planted": planted}
    parser = Parser(prog="python -m benchmarks.judging", description=__doc__)
    parser.add_argument("measure", choices=list(measures))
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args, rows = parser.parse_args(), []
    logging.getLogger("reed_jax").setLevel(logging.ERROR)
    for seed in args.seeds:
        start = time.process_time()
        row = measures[args.measure](args.data, seed)
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
        rows.append(row | {"cpu_seconds": time.process_time() - start, "peak_gb": peak})
        print(f"seed {seed}:", {name: round(x, 4) for name, x in rows[-1].items()}, flush=True)
    print(pd.DataFrame(rows).mean().round(4).to_string())
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
