"""How many triples an audit in rounds certifies, on pools whose labels are all known.

    python -m benchmarks.audit [--audits 10] [--cs-kg CS-KG3600.csv]

It runs what `reed audit` runs, without the files, and prints a Markdown table. For CoDEx-S, the
training facts are the graph and the other triples the candidates. CS-KG3600 (Dessì et al.) is an
extractor's output, with no graph; its randomly generated rows are left out.
"""

import argparse
import pathlib
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

import reed_jax
from reed_jax.curate.audit.pool import AuditPool, Inputs
from reed_jax.curate.audit.progress import progress_of
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.scoring import Scorer, reed_scorer
from reed_jax.curate.audit.walk import largest_claim
from reed_jax.data.triple_sets import labelled_rows
from reed_jax.io.triple_table import ROLES, TRUE
from reed_jax.options.audit import DEFAULT_DELTA
from reed_jax.options.judge import JudgeOptions

# Budgets and a precision. With two budgets, the first is spent and then raised to the second.
Case = tuple[tuple[int, ...], float]
CASES: dict[str, Sequence[Case]] = {
    "codex-s": [((300,), 0.9), ((600,), 0.9), ((300, 600), 0.9), ((500,), 0.95), ((1000,), 0.95)],
    "cs-kg": [((500,), 0.9), ((500,), 0.8), ((500,), 0.7)],
}
_CS_KG_COLUMNS = ["support", "sources", "files", "subj_type", "obj_type"]


class Problem(NamedTuple):
    score: Scorer
    truth: np.ndarray


def _problem(rows: pd.DataFrame, graph: pd.DataFrame | None, cache: pathlib.Path) -> Problem:
    """The judge is shown every column of `rows` but the label."""
    candidates = reed_jax.read_triples(rows.drop(columns="label"))
    facts = None if graph is None else reed_jax.read_triples(graph).as_facts()
    pool = AuditPool(Inputs(candidates, facts), left_out=[])
    reading = reed_jax.ReadOptions(conflicts="false")
    answers, _ = labelled_rows(reed_jax.read_triples(rows[[*ROLES, "label"]]), reading)
    truth = np.zeros(len(pool), bool)
    truth[pool.rows_of(answers)] = answers.labels == TRUE
    options = JudgeOptions(use=",".join(candidates.extras) or None)
    return Problem(reed_scorer(pool, options, {}, cache, None), truth)


def _problems(args: argparse.Namespace, cache: pathlib.Path) -> Iterator[tuple[str, Problem]]:
    for name in args.pool:
        rows = reed_jax.read_triples(name).frame()
        is_known = rows["split"] == "train"
        candidates, graph = rows.loc[~is_known, [*ROLES, "label"]], rows.loc[is_known, list(ROLES)]
        yield name, _problem(candidates, graph, cache / name)
    if args.cs_kg:
        rows = pd.read_csv(args.cs_kg, dtype=str, keep_default_na=False)
        rows = rows[rows["random_generated"] == ""]
        rows = rows.rename(
            columns={"subj": "head", "rel": "relation", "obj": "tail", "gs": "label"}
        )
        yield "cs-kg", _problem(rows[[*ROLES, "label", *_CS_KG_COLUMNS]], None, cache / "cs-kg")


def run_audit(problem: Problem, case: Case, seed: int) -> dict[str, float]:
    (budgets, precision), truth = case, problem.truth
    rounds, forecast = Rounds(len(truth), DEFAULT_DELTA, f"benchmark {case} {seed}"), None
    for budget in budgets:
        while rounds.num_drawn < budget:
            log_odds = problem.score(*rounds.labelled())
            if len(rounds.rounds) == 2:
                forecast = progress_of(rounds, 2, log_odds, budgets[-1], precision).forecasts[0]
            rows = rounds.commit(rounds.plan(log_odds, budget, precision), log_odds).drawn
            rounds.label(rows, truth[rows].astype(np.int8))
    claim = largest_claim(rounds.bounds(), precision)
    return {
        "accepted": len(claim.rows),
        "true": truth[claim.rows].mean() if len(claim.rows) else np.nan,
        "wrong": np.sum(~truth[claim.rows]) > claim.max_false,
        "forecast": forecast.accepted if forecast else np.nan,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures how many triples an audit certifies.")
    parser.add_argument("--audits", type=int, default=10, help="Audits for each row.")
    parser.add_argument("--pool", nargs="*", choices=["codex-s"], default=["codex-s"])
    parser.add_argument("--cs-kg", metavar="FILE", help="CS-KG3600.csv, to audit that too.")
    parser.add_argument("--cache", type=pathlib.Path, help="Keep what the judge learns here.")
    args = parser.parse_args()
    names = ["pool", "labels", "precision", "certified: median", "range", "empty", "share true"]
    print("|", " | ".join([*names, "false claims", "forecast after two rounds"]), "|")
    print("| --- |" + " ---: |" * 8)
    with tempfile.TemporaryDirectory() as folder:
        for name, problem in _problems(args, args.cache or pathlib.Path(folder)):
            for case in CASES[name]:
                runs = pd.DataFrame(run_audit(problem, case, seed) for seed in range(args.audits))
                accepted, middle = runs["accepted"], runs.median()
                print(
                    f"| {name} | {', then '.join(f'{n:,}' for n in case[0])} | {case[1]} "
                    f"| {middle['accepted']:,.0f} | {accepted.min():,} to {accepted.max():,} "
                    f"| {(accepted == 0).sum()} | {middle['true']:.3f} | {runs['wrong'].sum()} "
                    f"| {middle['forecast']:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
