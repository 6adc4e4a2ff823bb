"""Counts false claims over many audits in rounds, by users and learners who push their luck.

    python -m benchmarks.audit_coverage [--audits 1000]

Prints a Markdown table. Exits with 1 if a case that the proof covers has too many false claims, or
if one that breaks an assumption has too few to be caught.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.coverage import DELTA, allowed_violations
from reed_jax.curate.audit import walk
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.walk import FALSE, NO_LABEL, TRUE, Block, Claim

SIZE, BUDGET, PRECISION = 1000, 120, 0.75
_SHEET = 40


class World:
    """One audit of a pool whose top is only just precise enough, so that a slip shows."""

    def __init__(self, number: int) -> None:
        pool = np.random.default_rng(0)
        self.scores = np.linspace(3.0, -0.5, SIZE)
        self.truth = pool.random(SIZE) < special.expit(self.scores)
        self.is_hard = pool.random(SIZE) < np.where(self.truth, 0.02, 0.6)
        self.rng = np.random.default_rng([1, number])
        self.rounds = Rounds(SIZE, DELTA, f"audit {number}")
        self.any_bound_failed = False

    def answer(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.truth[rows], TRUE, FALSE)

    def run(self, block: Block, answer: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        rows = self.rounds.commit(block, self.scores).drawn
        labels = (answer or self.answer)(rows)
        self.rounds.label(rows[labels != NO_LABEL], labels[labels != NO_LABEL])
        self.check()

    def check(self) -> None:
        """Tests every bound that could be claimed now, at any precision."""
        for each in self.rounds.bounds():
            false = np.concatenate([[0], np.cumsum(~self.truth[each.entering])])
            self.any_bound_failed |= bool((false[each.sizes] > each.max_false).any())

    def plan(self, budget: int = BUDGET, precision: float = PRECISION) -> Block:
        return self.rounds.plan(self.scores, budget, precision, _SHEET)

    def claim(self, precision: float = PRECISION) -> Claim:
        return walk.largest_claim(self.rounds.bounds(), precision)


def stops_when_pleased(world: World) -> Claim:
    """Raises the budget, a sheet at a time, until a third of the pool is certified."""
    while len(world.claim().rows) < SIZE // 3 and world.rounds.num_drawn < 3 * BUDGET:
        world.run(world.plan(max(BUDGET, world.rounds.num_drawn + _SHEET)))
    return world.claim()


def changes_the_target(world: World) -> Claim:
    """Asks for another precision in each round, and at last for the highest that passes."""
    while world.rounds.num_drawn < BUDGET:
        world.run(world.plan(precision=world.rng.choice([0.7, 0.8, 0.9])))
    return world.claim(max(walk.highest_precision(world.rounds.bounds()), 0.01))


def _skips_hard_rows(world: World, mark: int) -> Claim:
    while world.rounds.num_drawn < BUDGET:
        world.run(
            world.plan(), lambda rows: np.where(world.is_hard[rows], mark, world.answer(rows))
        )
    return world.claim()


def leaves_hard_rows_blank(world: World) -> Claim:
    return _skips_hard_rows(world, NO_LABEL)


def calls_hard_rows_true(world: World) -> Claim:
    return _skips_hard_rows(world, TRUE)


def changes_false_to_true(world: World) -> Claim:
    """Having seen what each round gave, wrongly corrects the labels that hurt."""
    while world.rounds.num_drawn < BUDGET:
        world.run(world.plan())
        rows = np.flatnonzero(world.rounds.labels == FALSE)
        world.rounds.label(rows, np.full(len(rows), TRUE))
        world.check()
    return world.claim()


def knows_every_label(world: World) -> Claim:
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
    return _worst_claim(world)


def _worst_claim(world: World) -> Claim:
    claims = [Claim(np.zeros(0, int), 0)]
    for each in world.rounds.bounds():
        false = np.concatenate([[0], np.cumsum(~world.truth[each.entering])])
        claims.append(each.claim(int(np.argmax(false[each.sizes] - each.max_false))))
    return max(claims, key=lambda c: (np.sum(~world.truth[c.rows]) - c.max_false, len(c.rows)))


class _OpenKeys(Rounds):
    """The broken variant: each triple has a key that exists before the block does."""

    visible: np.ndarray

    def keys(self, block: Block, digest: str) -> np.ndarray:
        return self.visible[block.rows]


def sees_the_keys(world: World) -> Claim:
    """The real planner, but for half of the triples that would be drawn, which it leaves out."""
    rounds = world.rounds = _OpenKeys(SIZE, DELTA, "")
    while rounds.num_drawn < BUDGET and len(rounds.rounds) < 6:
        rounds.visible = world.rng.random(SIZE)
        block = world.plan()
        kept = (rounds.visible[block.rows] >= block.rates) | (block.rows % 2 == 0)
        kept[0] = True  # a block may not be empty
        world.run(block._replace(rows=block.rows[kept], rates=block.rates[kept]))
    return world.claim()


COVERED = {
    "a user who raises the budget and stops when pleased": stops_when_pleased,
    "a user who changes the target": changes_the_target,
    "blanks on the hard rows": leaves_hard_rows_blank,
    "false labels changed to true afterwards": changes_false_to_true,
    "a learner that knows every label and tries to cheat": knows_every_label,
}
BROKEN = {
    "broken: a planner that sees the keys": sees_the_keys,
    "broken: hard rows called true": calls_hard_rows_true,
}


class Coverage(NamedTuple):
    claims: int  # audits that ended with something certified
    false_claims: int  # those that had more false triples than they claimed
    failures: int  # audits in which any bound, after any round, at any precision, was wrong


def simulate(case: Callable[[World], Claim], audits: int) -> Coverage:
    outcomes = []
    for number in range(audits):
        world = World(number)
        claim = case(world)
        is_false = np.sum(~world.truth[claim.rows]) > claim.max_false
        outcomes.append((len(claim.rows) > 0, is_false, world.any_bound_failed))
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
