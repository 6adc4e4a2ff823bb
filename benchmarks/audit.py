"""How many rows an audit in rounds accepts, beside a rival of twenty lines.

    python -m benchmarks.audit [--audits 30] [--nell DIR] [--cs-kg FILE] [--webisa FILE]

It runs what `reed audit` runs, without the files, on pools whose labels are all known, and prints a
Markdown table. For CoDEx-S, the training facts are the graph and the other triples the candidates.
The other real pools are extractors' outputs that you must fetch yourself.
"""

import argparse
import pathlib
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import reed_jax
from reed_jax.curate.audit.planner import next_block
from reed_jax.curate.audit.pool import Inputs, Pool
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.scoring import Scorer, reed_scorer
from reed_jax.io.triple_table import ROLES
from reed_jax.options.audit import DEFAULT_DELTA
from reed_jax.options.judge import JudgeOptions

# Budgets and precisions.
CASES = {
    "CoDEx-S": [(500, 0.95)],
    "NELL": [(400, 0.95)],
    "CS-KG": [(500, 0.7)],
    "WebIsA": [(500, 0.6)],
    "85% true": [(500, 0.85)],
    "99% true": [(500, 0.97), (500, 0.98)],
}
_RIVALS_PILOT = 100
_RIVALS_RUNS = 1000


class Data(NamedTuple):
    rows: pd.DataFrame  # the triples, a bool `label`, and the columns that the judge may use
    graph: pd.DataFrame | None = None
    confidence: str | None = None  # the column by which the rival ranks


def synthetic(size: int, share: float) -> Data:
    """`share` of it is true. Only a weak confidence, with an AUC of about 0.68, tells which."""
    rng = np.random.default_rng(0)
    merit = rng.normal(size=size)
    offset = optimize.brentq(lambda x: special.expit(x + 0.7 * merit).mean() - share, -9, 9)
    rows = {
        "head": [f"h{i}" for i in range(size)],
        "relation": [f"r{i}" for i in rng.integers(10, size=size)],
        "tail": [f"t{i}" for i in rng.integers(size, size=size)],
        "label": rng.random(size) < special.expit(offset + 0.7 * merit),
        "confidence": special.expit(1 + merit).round(3),
    }
    return Data(pd.DataFrame(rows), None, "confidence")


def _table(path: pathlib.Path, **titles: str) -> pd.DataFrame:
    rows = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=titles)
    return rows.assign(label=rows["label"] == "1") if "label" in rows else rows


def _pools(args: argparse.Namespace) -> Iterator[tuple[str, Data]]:
    if "codex-s" in args.pool:
        rows = reed_jax.read_triples("codex-s").frame()
        is_known = rows["split"] == "train"
        graph = rows.loc[is_known, list(ROLES)]
        yield "CoDEx-S", Data(rows.loc[~is_known, [*ROLES, "label"]], graph)
    if args.nell:
        yield "NELL", Data(_table(args.nell / "labelled.csv"), _table(args.nell / "graph.csv"))
    if args.cs_kg:
        rows = _table(args.cs_kg, subj="head", rel="relation", obj="tail", gs="label")
        columns = [*ROLES, "label", "support", "sources", "files", "subj_type", "obj_type"]
        yield "CS-KG", Data(rows.loc[rows["random_generated"] == "", columns], None, "support")
    if args.webisa:
        yield "WebIsA", Data(_table(args.webisa), None, "patterns")
    if "synthetic" in args.pool:
        yield "85% true", synthetic(9343, 0.85)
        yield "99% true", synthetic(10_000, 0.99)


def run_audit(
    score: Scorer, truth: np.ndarray, budget: int, precision: float, seed: int
) -> np.ndarray:
    """The rows of accepted.csv: how many there are, how many were labelled, and are false."""
    rounds = Rounds(len(truth), DEFAULT_DELTA, f"benchmark {budget} {precision} {seed}")
    while rounds.num_drawn < budget:
        log_odds = score(*rounds.labelled())
        rows = rounds.commit(next_block(rounds, log_odds, budget, precision), log_odds).drawn
        rounds.label(rows, truth[rows].astype(np.int8))
    claim = rounds.claims().largest(precision)
    return np.array([claim.size, claim.size - len(claim.rows), np.sum(~truth[claim.rows])])


def run_rival(
    rows: pd.DataFrame, confidence: str | None, budget: int, precision: float, seed: int
) -> np.ndarray:
    """Labels a uniform sample, and tests the top 40%, 50%, ... in turn with Clopper and Pearson.

    It ranks by the confidence, or else by each relation's rate in a pilot.
    """
    rng, truth = np.random.default_rng(seed), rows["label"].to_numpy(bool)
    sample = tested = rng.permutation(len(rows))[:budget]
    if confidence:
        scores = rows[confidence].astype(float)
    else:
        pilot, tested = rows.iloc[sample[:_RIVALS_PILOT]], sample[_RIVALS_PILOT:]
        seen, usual = pilot.groupby("relation")["label"], pilot["label"].mean()
        scores = rows["relation"].map((seen.sum() + 2 * usual) / (seen.size() + 2)).fillna(usual)
    depths = np.argsort(np.lexsort((rng.random(len(rows)), -scores))) / len(rows)
    accepted = np.zeros(len(rows), bool)
    for top in np.arange(4, 11) / 10:
        labels = truth[tested[depths[tested] < top]]
        if stats.binom.cdf(np.sum(~labels), len(labels), 1 - precision) > DEFAULT_DELTA:
            break
        accepted = depths < top
    accepted[sample] = truth[sample]
    return np.array([accepted.sum(), truth[sample].sum(), np.sum(accepted & ~truth)])


def _summary(runs: list[np.ndarray]) -> str:
    rows, labelled, _ = np.transpose(runs)
    return f"{np.median(rows):,.0f} | {rows.mean():,.0f} | {np.mean(rows == labelled):.0%}"


def _prepared(data: Data, cache: pathlib.Path) -> tuple[Scorer, pd.DataFrame]:
    """The judge, which is shown every column but the label, and the rows in the pool's order."""
    rows = data.rows.sort_values("label", kind="stable").drop_duplicates(list(ROLES))
    candidates = reed_jax.read_triples(rows.drop(columns="label"))
    facts = None if data.graph is None else reed_jax.read_triples(data.graph).as_facts()
    pool = Pool(Inputs(candidates, facts), left_out=[])
    options = JudgeOptions(use=",".join(candidates.extras) or None)
    return reed_scorer(pool, options, {}, cache, None), rows.iloc[pool.places]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures how many rows an audit accepts.")
    parser.add_argument("--audits", type=int, default=30, help="Audits for each row.")
    pools = ["codex-s", "synthetic"]
    parser.add_argument("--pool", nargs="*", choices=pools, default=pools)
    parser.add_argument("--nell", type=pathlib.Path, help="Holds labelled.csv and graph.csv.")
    parser.add_argument("--cs-kg", type=pathlib.Path, help="CS-KG3600.csv.")
    parser.add_argument("--webisa", type=pathlib.Path, help="Labelled rows of WebIsALOD, as csv.")
    parser.add_argument("--cache", type=pathlib.Path, help="Keep what the judge learns here.")
    args = parser.parse_args()
    ours = "| pool | labels | precision | audit: median | mean | empty | too imprecise "
    print(ours + "| rival: median | mean | empty |\n| --- |" + " ---: |" * 9)
    with tempfile.TemporaryDirectory() as folder:
        for name, data in _pools(args):
            score, rows = _prepared(data, (args.cache or pathlib.Path(folder)) / name)
            truth = rows["label"].to_numpy(bool)
            for case in CASES[name]:
                runs = [run_audit(score, truth, *case, seed) for seed in range(args.audits)]
                rivals = [run_rival(rows, data.confidence, *case, i) for i in range(_RIVALS_RUNS)]
                wrong = sum(false > (1 - case[1]) * size for size, _, false in runs)
                cells = [name, *case, _summary(runs), wrong, _summary(rivals)]
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
