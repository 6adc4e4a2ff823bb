"""The planner cannot void a claim, so these tests are about how much it certifies."""

import numpy as np
import pytest
from scipy import optimize, special

from reed_jax.curate.audit import planner, walk
from reed_jax.curate.audit.calibration import depths_of, risks_of
from reed_jax.curate.audit.planner import Plan, Position
from reed_jax.curate.audit.rounds import Rounds

SCORES = np.linspace(7, -3, 3000)
TRUTH = np.random.default_rng(0).random(3000) < special.expit(SCORES)


def fresh(risks):
    return Position(np.arange(len(risks)), risks, np.zeros(len(risks)), -np.log(0.05), 0.0)


def spend(rounds, budget, precision, size=None):
    while rounds.num_drawn < budget:
        rows = rounds.commit(rounds.plan(SCORES, budget, precision, size), SCORES).drawn
        rounds.label(rows, TRUTH[rows].astype(np.int8))
    return len(walk.largest_claim(rounds.bounds(), precision).rows)


@pytest.mark.parametrize(("risk", "level"), [(0.02, 0.0), (0.1, 0.0), (0.05, 0.15), (0.6, 0.1)])
def test_a_rate_minimises_the_expected_outlay(risk, level):
    stake, price = 0.2 - level, 0.03

    def outlay(rate):
        charge = -np.log((1 - (1 - rate) * np.exp(stake)) / rate) - level
        return rate * (risk * charge + price)

    best = optimize.minimize_scalar(outlay, bounds=(1.001 - np.exp(-stake), 1)).x
    position = fresh(np.array([risk]))._replace(levels=np.array([level]))
    block = planner.planned_block(position, Plan(0.2, price, 0.9, np.ones(1), reach=1), 1)
    assert block.rates[0] == pytest.approx(best, rel=0.02)


def test_the_forecast_of_a_plan_is_what_the_plan_gives():
    position = fresh(special.expit(-SCORES))
    plan, accepted = planner.best_plan(position, 200, 0.9), []
    for seed in range(40):
        truth = np.random.default_rng(seed).random(3000) > position.risks
        rounds = Rounds(3000, 0.05, str(seed))
        rows = rounds.commit(planner.planned_block(position, plan, 200)).drawn
        rounds.label(rows, truth[rows].astype(np.int8))
        accepted.append(len(walk.largest_claim(rounds.bounds(), 0.9).rows))
    assert np.median(accepted) == pytest.approx(np.median(plan.outcomes), rel=0.15)


def test_a_raised_budget_certifies_more():
    audits = [Rounds(3000, 0.05, str(seed)) for seed in range(5)]
    before, after = ([spend(each, budget, 0.9) for each in audits] for budget in (100, 300))
    assert np.mean(after) > 1.2 * np.mean(before) > 500


def test_spare_labels_train_beyond_the_certified_set():
    """A small clean top and then a cliff: few labels certify all that there is."""
    position = fresh(np.repeat([1e-4, 0.6], [1000, 4000]))
    block = planner.next_block(position, 900, 200, 0.9, np.zeros(0, int))
    assert block.level == 0
    assert block.rows.min() >= 1000


def test_a_judge_that_is_too_sure_is_corrected():
    rows = np.arange(0, 3000, 3)
    boastful = 2 * SCORES + 3
    risks = risks_of(boastful, depths_of(boastful)[rows], TRUTH[rows])
    assert risks[:2000].sum() == pytest.approx(np.sum(~TRUTH[:2000]), rel=0.25)
    assert special.expit(-boastful[:2000]).sum() < 0.3 * np.sum(~TRUTH[:2000])
    assert (np.diff(risks) > 0).all()


def test_a_worthless_first_ranking_is_not_held_against_the_next():
    rounds, noise = Rounds(3000, 0.05, ""), np.random.default_rng(1).normal(size=3000)
    rows = rounds.commit(rounds.plan(noise, 500, 0.9, 250), noise).drawn
    rounds.label(rows, TRUTH[rows].astype(np.int8))
    position = rounds.position(SCORES)
    np.testing.assert_allclose(position.risks, special.expit(-SCORES[position.rows]), rtol=1e-4)
