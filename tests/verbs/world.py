"""A small graph whose every triple has a known truth, and ways to put it in files."""

import csv
import itertools

ENTITIES = ["007", "7", "NA", "=1+1", 'Zoë, "Z"', *(f"e{i}" for i in range(11))]
RELATIONS = ["peer of", "rival"]
# Entities form two camps. Peers share one and rivals do not.
TRUTH = {
    (head, relation, tail): (i % 2 == j % 2) == (relation == "peer of")
    for (i, head), (j, tail) in itertools.permutations(enumerate(ENTITIES), 2)
    for relation in RELATIONS
}
TRIPLES = list(TRUTH)
FACTS = [triple for triple in TRIPLES if TRUTH[triple]]
# Every setting that the results of the tests rest on.
TINY = {
    **{"decoder": "distmult", "layers": 0, "dim": 4, "loss": "cross-entropy", "negatives": 0},
    **{"dropout": 0.1, "weight_decay": 0.0, "learning_rate": 0.1, "schedule": "constant"},
    **{"epochs": 60, "batches": 2, "patience": 20, "check_every": 10, "thresholds": "fitted"},
    "evidence": False,
}
TINY_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
TINY_FLAGS[-1] = "--no-evidence"


def with_labels(triples):
    return [(*triple, TRUTH[triple]) for triple in triples]


def triples_of(frame):
    return list(zip(frame["head"], frame["relation"], frame["tail"], strict=True))


def write_csv(path, rows, header=("head", "relation", "tail", "label"), delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header[: len(rows[0])], *rows])
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
