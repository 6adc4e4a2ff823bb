"""The test of an audit in rounds, against exact enumeration, hand calculation and simulation."""

import copy
import itertools
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks import audit_coverage
from benchmarks.coverage import allowed_violations
from reed_jax import InputError
from reed_jax.curate.audit import walk
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, UNSURE, Block

DELTA = 0.4


class Forced(Rounds):
    """Draws the rows that it is told to."""

    def keys(self, block, digest):
        return np.where(self.forced, 0.0, 1 - 1e-12)

    def run(self, block, drawn):
        self.forced = drawn
        return self.commit(block)


def adaptive_block(rounds):
    """Reads the labels so far for its level, order, rates and size, and revisits triples."""
    false, number = int(np.sum(rounds.labels == FALSE)), len(rounds.rounds)
    rows = np.flatnonzero(~rounds.is_drawn)[:: -1 if false else 1][: 3 + number]
    level = (0.46, 0.31 if false else 0.92)[number]
    least = walk.least_rate(np.maximum(level - rounds.levels[rows], 0))
    return Block(level, rows, np.minimum(0.1 + least * (1 + 0.3 * (rows % 2)), 1), 2 + false)


def every_audit(truth, answer, rounds=None, chance=1.0):
    """Each way that two rounds can go, with its chance, and its state after each round."""
    rounds = rounds or Forced(len(truth), DELTA, "")
    if len(rounds.rounds) == 2:
        yield chance, [rounds]
        return
    block = adaptive_block(rounds)
    paths = {}
    for drawn in map(np.array, itertools.product([False, True], repeat=len(block.rows))):
        reached = tuple(drawn[np.cumsum(drawn) - drawn < block.size])
        weight = np.prod(np.where(drawn, block.rates, 1 - block.rates))
        paths[reached] = (drawn, weight + paths.get(reached, (0, 0))[1])
    for drawn, weight in paths.values():
        after = copy.deepcopy(rounds)
        answer(after, after.run(block, drawn).drawn, truth)
        for final, states in every_audit(truth, answer, after, chance * weight):
            yield final, [after, *states]


def honest(rounds, rows, truth):
    rounds.label(rows, truth[rows].astype(int))


def skips_false(rounds, rows, truth):
    honest(rounds, rows[truth[rows] | (rows == 1)], truth)


def changes_its_mind(rounds, rows, truth):
    honest(rounds, rows, truth)
    honest(rounds, rows, ~truth)


def is_wrong(rounds, truth):
    return any(
        np.sum(~truth[each.members(step)]) > most
        for each in rounds.claims().bounds
        for step, most in enumerate(each.max_false)
    )


@pytest.mark.parametrize("answer", [honest, skips_false, changes_its_mind])
def test_every_draw_from_every_small_pool(answer):
    worst = 0
    for truth in map(np.array, itertools.product([False, True], repeat=4)):
        total = mean = wrong = 0
        for chance, states in every_audit(truth, answer):
            steps = states[-1].steps()
            total += chance
            mean += chance * math.exp(steps.log_factors[~truth[steps.rows]].sum())
            wrong += chance * any(is_wrong(state, truth) for state in states)
        assert total == pytest.approx(1)
        assert mean == pytest.approx(1)  # the martingale's
        worst = max(worst, wrong)
    assert DELTA / 2 < worst <= DELTA


def by_hand(label, second=None):
    """100 triples at rate 1/2 and level ln(4/3), of which the 50th is drawn.

    Passing a false triple multiplies the martingale by 4/3, and drawing one by 2/3.
    """
    rounds = Forced(100, 0.05, "")
    rounds.run(Block(math.log(4 / 3), np.arange(100), np.full(100, 0.5), 9), np.arange(100) == 49)
    for each in (label, second):
        if each not in (None, NO_LABEL):
            rounds.label(np.array([49]), np.array([each]))
    return rounds


@pytest.mark.parametrize(
    ("labels", "size", "most"),
    [
        ((TRUE,), 100, 10),  # (4/3)^10 < 20 < (4/3)^11
        ((TRUE, TRUE), 100, 10),
        ((UNSURE, TRUE), 100, 10),
        ((FALSE,), 99, 11),  # (4/3)^11 2/3 < 20 < (4/3)^12 2/3
        ((NO_LABEL,), 99, 11),
        ((UNSURE,), 99, 11),
        ((DOUBTFUL,), 99, 11),
        ((TRUE, FALSE), 99, 11),
        ((FALSE, TRUE), 100, 12),  # the corrected row is in the file, and may be false itself
    ],
)
def test_a_case_worked_by_hand(labels, size, most):
    claims = by_hand(*labels).claims()
    claim = claims.largest((size - most) / size)
    assert (len(claim.rows), claim.size, claim.max_false) == (99, size, most)
    assert 49 not in claim.rows
    assert not len(claims.largest((size - most + 1) / size).rows)


@pytest.mark.parametrize(
    ("label", "size", "most"),
    [(FALSE, 99, 9), (TRUE, 100, 10), (UNSURE, 100, 10), (DOUBTFUL, 99, 10)],
)
def test_a_certified_triple_that_is_drawn_later_stays_unless_it_is_called_false(label, size, most):
    rounds = by_hand(TRUE)
    rounds.run(Block.outright(np.array([3])), np.array([True]))
    rounds.label(np.array([3]), np.array([label]))
    claim = rounds.claims().largest(0.8)
    assert (claim.size, claim.max_false) == (size, most)


def test_labelled_triples_carry_no_untested_one_into_the_file():
    rounds = Forced(500, 0.05, "")
    rounds.run(Block.outright(np.arange(480)), np.ones(480, bool))
    rounds.label(np.arange(480), np.full(480, TRUE))
    rounds.run(Block(0.2, np.arange(480, 500), np.full(20, 0.3), 9), np.zeros(20, bool))
    assert rounds.claims().largest(0.95).size == 480  # though 14 false of 500 would be few enough


def test_every_uniform_sample_of_a_small_pool():
    """The sample's rates are right if the martingale's mean is 1, whichever triples are false."""
    samples = [np.isin(np.arange(7), rows) for rows in itertools.combinations(range(7), 3)]
    walks = [walk.walk_sample(np.arange(7), drawn, 6, 0.6) for drawn in samples]
    assert sum(steps.after[:6].all() for steps in walks) not in (0, len(walks))
    for is_false in map(np.array, itertools.product([False, True], repeat=7)):
        products = [math.exp(steps.log_factors[is_false].sum()) for steps in walks]
        assert np.mean(products) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(6))
def test_more_labels_never_accept_fewer_rows_but_for_those_called_false(seed):
    """Labels come a few at a time, in any order, and some are unsure at first."""
    world = audit_coverage.World(seed)
    rounds, waiting, sizes = world.rounds, [], [0]
    while rounds.num_drawn < 300 or waiting:
        if len(waiting) < 10 and rounds.num_drawn < 300:
            drawn = rounds.commit(world.plan(rounds.num_drawn + 60), world.scores).drawn
            waiting = world.rng.permutation([*waiting, *drawn]).tolist()
        rows, waiting = np.array(waiting[:8]), waiting[8:]
        rounds.label(rows, np.where(world.truth[rows], TRUE, FALSE))
        rounds.label(np.array(waiting[:2], int), np.full(len(waiting[:2]), UNSURE))
        size = rounds.claims().largest(0.85).size
        assert size >= sizes[-1] - np.sum(~world.truth[rows])
        sizes.append(size)
    assert sizes[-1] > np.sum(rounds.labels == TRUE)


@pytest.mark.parametrize(
    "block",
    [
        Block(0.5, np.array([1]), np.array([0.39]), 1),  # 1 - exp(-0.5) is 0.393
        Block(0.0, np.array([1]), np.array([1.1]), 1),
        Block(0.0, np.array([1]), np.array([np.nan]), 1),
        Block(0.0, np.array([1, 1]), np.ones(2), 1),
        Block(0.0, np.array([49]), np.ones(1), 1),
        Block(0.0, np.array([-1]), np.ones(1), 1),
        Block(-1.0, np.array([1]), np.ones(1), 1),
    ],
)
def test_a_block_outside_the_proof_is_refused(block):
    rounds = by_hand(TRUE)
    rounds.levels[:] = 0
    with pytest.raises(InputError, match="block"):
        rounds.commit(block)


def test_keys_are_uniform_and_any_change_of_plan_gives_others():
    def drawn(secret="a", level=0.1, size=5000):
        block = Block(level, np.arange(4000), np.repeat([0.2, 0.7], 2000), size)
        return Rounds(4000, 0.05, secret).commit(block).steps.drawn

    first = drawn()
    assert (first == drawn()).all()
    for half, rate in ((first[:2000], 0.2), (first[2000:], 0.7)):
        assert stats.binomtest(half.sum(), 2000, rate).pvalue > 0.001
    for other in (drawn(secret="b"), drawn(level=0.1001), drawn(size=5001)):
        assert abs(np.corrcoef(first[2000:], other[2000:])[0, 1]) < 0.08


@pytest.mark.parametrize("name", audit_coverage.COVERED)
def test_few_simulated_audits_are_ever_wrong(name):
    found = audit_coverage.simulate(audit_coverage.COVERED[name], 12)
    assert found.failures <= allowed_violations(12)


@pytest.mark.parametrize("name", audit_coverage.BROKEN)
def test_the_simulation_catches_a_broken_audit(name):
    found = audit_coverage.simulate(audit_coverage.BROKEN[name], 12)
    assert found.failures > allowed_violations(12)
