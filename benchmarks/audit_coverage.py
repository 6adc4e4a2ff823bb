"""Counts false claims over many audits and samples, by users and learners who push their luck.

    python -m benchmarks.audit_coverage [--audits 1000]

Prints a Markdown table. Exits with 1 if a case that the proof covers has too many false claims, or
if one that breaks an assumption has too few to be caught.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.coverage import DELTA, allowed_violations
from reed_jax.curate.audit import walk
from reed_jax.curate.audit.accuracy import accuracy_of
from reed_jax.curate.audit.planner import next_block, sample_bet
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.walk import FALSE, TRUE, UNSURE, Block, Claims

SIZE, BUDGET, PRECISION = 1000, 120, 0.8
_SHEET = 40
_RELATION_SIZES = np.array([500, 250, 120, 60, 40, 30])


class World:
    """One audit of a pool whose top is only just precise enough, so that a slip shows."""

    def __init__(self, number: int) -> None:
        pool = np.random.default_rng(0)
        self.scores = np.linspace(3.0, -0.5, SIZE)
        self.truth = pool.random(SIZE) < special.expit(self.scores)
        self.is_hard = pool.random(SIZE) < np.where(self.truth, 0.02, 0.6)
        self.rng = np.random.default_rng([1, number])
        self.rounds = Rounds(SIZE, DELTA, f"audit {number}")
        self.has_claim = self.is_false = self.any_bound_failed = False

    def run(self, block: Block, hard: int | None = None) -> None:
        """Draws and labels. The hard rows get the answer `hard`, if there is one."""
        rows = self.rounds.commit(block, self.scores).drawn
        answers = np.where(self.truth[rows], TRUE, FALSE)
        if hard is not None:
            answers[self.is_hard[rows]] = hard
        self.rounds.label(rows, answers)
        self.check(self.rounds.claims())

    def check(self, claims: Claims, precision: float = PRECISION) -> None:
        """Tests the accepted file, and every bound that could be claimed at any precision."""
        for each in claims.bounds:
            false = np.cumsum(each.changes * ~self.truth[each.rows])
            self.any_bound_failed |= bool((false > each.max_false).any())
        claim = claims.largest(precision)
        file = np.concatenate([claim.rows, np.flatnonzero(self.rounds.labels == TRUE)])
        self.has_claim = len(claim.rows) > 0
        self.is_false = bool(np.sum(~self.truth[file]) > claim.max_false)

    def plan(self, budget: int = BUDGET, precision: float = PRECISION) -> Block:
        return next_block(self.rounds, self.scores, budget, precision, _SHEET)


def stops_when_pleased(world: World) -> None:
    """Raises the budget, a sheet at a time, until over half of the pool is accepted."""
    rounds = world.rounds
    while rounds.claims().largest(PRECISION).size < 0.55 * SIZE and rounds.num_drawn < 3 * BUDGET:
        world.run(world.plan(max(BUDGET, rounds.num_drawn + _SHEET)))


def changes_the_target(world: World) -> None:
    """Asks for another precision in each round, and at last for the highest that passes."""
    while world.rounds.num_drawn < BUDGET:
        world.run(world.plan(precision=world.rng.choice([0.7, 0.8, 0.9])))
    claims = world.rounds.claims()
    world.check(claims, max(claims.highest_precision, 0.01))


def _answers_hard_rows(world: World, answer: int) -> None:
    while world.rounds.num_drawn < BUDGET:
        world.run(world.plan(), answer)


def hides_every_false_row(world: World) -> None:
    """No label is ever false: each false row is left unsure, and so are a few true ones."""
    world.is_hard |= ~world.truth
    _answers_hard_rows(world, UNSURE)


def changes_false_to_true(world: World) -> None:
    """Having seen what each round gave, wrongly corrects the labels that hurt."""
    while world.rounds.num_drawn < BUDGET:
        world.run(world.plan())
        rows = np.flatnonzero(world.rounds.labels == FALSE)
        world.rounds.label(rows, np.full(len(rows), TRUE))
        world.check(world.rounds.claims())


def knows_every_label(world: World) -> None:
    """A learner and planner out to fail: they walk false triples until luck covers for them.

    Each block has a new level and rate, and goes over the triples of earlier blocks again.
    """
    level = 0.0
    while not world.any_bound_failed and world.rounds.num_drawn < 300:
        level += world.rng.uniform(0.03, 0.15)
        rows = np.flatnonzero(~world.rounds.is_drawn & (~world.truth | (np.arange(SIZE) < 300)))
        least = walk.least_rate(level - world.rounds.levels[rows])
        rates = np.minimum(least / world.rng.uniform(0.2, 0.8), 1)
        world.run(Block(level, rows, rates, SIZE))


def _one_sample(world: World, order: Callable[[np.ndarray], np.ndarray]) -> None:
    world.run(Block.outright(world.rng.permutation(SIZE)[: 2 * BUDGET]), UNSURE)
    rows = order(world.rounds.is_drawn)
    bet = sample_bet(2 * BUDGET, PRECISION)
    world.check(world.rounds.claims(walk.walk_sample(rows, world.rounds.is_drawn[rows], SIZE, bet)))


def one_sample(world: World) -> None:
    _one_sample(world, lambda is_drawn: np.arange(SIZE))


def ranks_by_the_samples_labels(world: World) -> None:
    _one_sample(world, lambda is_drawn: np.argsort(is_drawn & ~world.truth, kind="stable"))


def _accuracy(world: World, *, even: bool) -> None:
    """The whole pool's interval and those of six relations, all of which must hold."""
    relations = np.repeat(np.arange(len(_RELATION_SIZES)), _RELATION_SIZES)
    keys = pd.Series(world.rng.random(SIZE))
    drawn = keys.groupby(relations).rank() <= 25 if even else keys.rank() <= 150
    flags = {"size": 1, "drawn": drawn, "true": drawn & world.truth, "false": drawn & ~world.truth}
    found = accuracy_of(pd.DataFrame(flags).groupby(relations).sum(), DELTA, even=even)
    counts = [world.truth.sum(), *np.bincount(relations, world.truth)]
    pairs = zip([found, *found.per_relation.values()], counts, strict=True)
    world.has_claim = True
    world.is_false = any(not x.least_true <= true <= x.most_true for x, true in pairs)
    world.any_bound_failed = world.is_false


class _OpenKeys(Rounds):
    """The broken variant: each triple has a key that exists before the block does."""

    visible: np.ndarray

    def keys(self, block: Block, digest: str) -> np.ndarray:
        return self.visible[block.rows]


def sees_the_keys(world: World) -> None:
    """The real planner, but for half of the triples that would be drawn, which it leaves out."""
    rounds = world.rounds = _OpenKeys(SIZE, DELTA, "")
    while rounds.num_drawn < BUDGET and len(rounds.rounds) < 6:
        rounds.visible = world.rng.random(SIZE)
        block = world.plan()
        kept = (rounds.visible[block.rows] >= block.rates) | (block.rows % 2 == 0)
        kept[0] = True  # a block may not be empty
        world.run(block._replace(rows=block.rows[kept], rates=block.rates[kept]))


Case = Callable[[World], None]
COVERED: dict[str, Case] = {
    "a user who raises the budget and stops when pleased": stops_when_pleased,
    "a user who changes the target": changes_the_target,
    "unsure on the hard rows": lambda world: _answers_hard_rows(world, UNSURE),
    "unsure on every false row": hides_every_false_row,
    "false labels changed to true afterwards": changes_false_to_true,
    "a learner that knows every label and tries to cheat": knows_every_label,
    "one sample, unsure on the hard rows": one_sample,
    "accuracy by relation, from a uniform sample": lambda world: _accuracy(world, even=False),
    "accuracy by relation, from an even sample": lambda world: _accuracy(world, even=True),
}
BROKEN: dict[str, Case] = {
    "broken: a planner that sees the keys": sees_the_keys,
    "broken: hard rows called true": lambda world: _answers_hard_rows(world, TRUE),
    "broken: one sample, ranked by its own labels": ranks_by_the_samples_labels,
}


class Coverage(NamedTuple):
    claims: int  # audits that ended with something certified
    false_claims: int  # those whose last claim was false
    failures: int  # audits in which any bound, after any round, at any precision, was wrong


def simulate(case: Case, audits: int) -> Coverage:
    outcomes = []
    for number in range(audits):
        case(world := World(number))
        failed = world.any_bound_failed or world.is_false
        outcomes.append((world.has_claim, world.is_false, failed))
    return Coverage(*np.sum(outcomes, axis=0).tolist())


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts an audit's false claims in simulation.")
    parser.add_argument("--audits", type=int, default=1000, help="Audits for each row.")
    audits = parser.parse_args().audits
    allowed, passed = allowed_violations(audits), True
    print("| case | ended with a claim | that claim was false | any bound was ever wrong |")
    print("| --- | ---: | ---: | ---: |")
    for name, case in (COVERED | BROKEN).items():
        found = simulate(case, audits)
        passed &= found.false_claims > allowed if name in BROKEN else found.failures <= allowed
        print(f"| {name} | {found.claims} | {found.false_claims} | {found.failures} |", flush=True)
    print(f"\nAllowed: {allowed} in {audits}. {'Passed' if passed else 'FAILED'}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
