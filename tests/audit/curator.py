"""A pool with a confidence column, a judge that reads it, and a curator who knows the truth."""

import pathlib

import numpy as np
import pandas as pd
from scipy import special

import reed_jax

NAMES = ["head", "relation", "tail"]
_RNG = np.random.default_rng(0)
_SCORES = _RNG.normal(1, 3, 900).round(2)
_HEADS = ["007", "=1+1", 'Zoë, "Z"', "NA", *(f"h{i}" for i in range(26))]
POOL = pd.DataFrame(
    [(head, "rs"[i % 2] + "el", f"t{i}") for head in _HEADS for i in range(30)], columns=NAMES
).assign(confidence=_SCORES)


def triples_of(frame):
    return list(frame[NAMES].itertuples(index=False, name=None))


TRUTH = dict(zip(triples_of(POOL), _RNG.random(900) < special.expit(_SCORES), strict=True))
OUT = pathlib.Path("out")
LEDGER = OUT / "ledger.jsonl"


def by_confidence(frame):
    return frame["confidence"].astype(float)


def auditor(pool=POOL, out=OUT, **options):
    usual = {"budget": 100, "precision": 0.85, "seed": 0, "format": "csv", "judge": by_confidence}
    return reed_jax.Auditor(pool, out, **usual | options)


def step(*arguments, **options):
    return auditor(*arguments, **options).step()


def answers(frame):
    return frame.assign(label=pd.array([TRUTH[t] for t in triples_of(frame)], "boolean"))


def rows_on(path):
    return reed_jax.read_triples(path).frame().drop(columns="line")


def fill(path, change=lambda frame: frame):
    reed_jax.write_table(change(answers(rows_on(path))), path, overwrite=True)


def finish(rounds=99, **options):
    """Labels each sheet, and repeats the command."""
    status = step(**options)
    while status.next_sheet and status.counts["rounds"] < rounds:
        fill(status.next_sheet)
        status = step(**options)
    return status


def contents(folder=OUT):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
