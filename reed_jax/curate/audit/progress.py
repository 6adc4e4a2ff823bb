"""What an audit in rounds has certified, how it got there, and what more labels may buy."""

from typing import NamedTuple

import numpy as np

from reed_jax.curate.audit import planner, walk
from reed_jax.curate.audit.planner import Position
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.walk import NO_LABEL, TRUE, Claim

_OTHER_PRECISIONS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7)
_MISJUDGED = 2.0  # the factor by which the odds of being false may well be off


class Milestone(NamedTuple):
    """The audit after a round, at today's precision."""

    labels: int
    labelled_true: int
    accepted: int


class Forecast(NamedTuple):
    """The triples likely to be accepted with a budget. It rests on the judge, and is no bound."""

    budget: int
    low: int
    accepted: int
    high: int


class Progress(NamedTuple):
    claim: Claim
    highest_precision: float
    by_precision: dict[float, int]  # how many triples each of some precisions would accept now
    history: list[Milestone]
    forecasts: list[Forecast]
    aim: float | None  # the precision that the rest of the budget is planned for, if any


def _milestone(rounds: Rounds, count: int, precision: float) -> Milestone:
    steps = rounds.steps(count)
    drawn = steps.rows[steps.drawn]
    known = np.full_like(rounds.known, NO_LABEL)
    known[drawn] = rounds.known[drawn]
    claim = walk.largest_claim(list(walk.bounds(steps, known, rounds.delta)), precision)
    labels = rounds.labels[drawn]
    return Milestone(int(np.sum(labels != NO_LABEL)), int(np.sum(labels == TRUE)), len(claim.rows))


def _likely(position: Position, labels: int, precision: float) -> list[int]:
    """Low, middle and high. The ends join bad or good luck to a judge that is off."""
    counts = []
    for factor, luck in ((_MISJUDGED, 0.25), (1, 0.5), (1 / _MISJUDGED, 0.75)):
        risks = factor * position.risks / (1 + (factor - 1) * position.risks)
        plan = planner.best_plan(position._replace(risks=risks), labels, precision)
        counts.append(round(np.quantile(plan.outcomes, luck)))
    return sorted(counts)


def progress_of(
    rounds: Rounds, count: int, log_odds: np.ndarray, budget: int, precision: float
) -> Progress:
    """After the first `count` rounds."""
    bounds = rounds.bounds(count)
    claim = walk.largest_claim(bounds, precision)
    targets = sorted({precision, *_OTHER_PRECISIONS}, reverse=True)
    forecasts, aim = [], None
    position = rounds.position(log_odds, count)
    spent = len(log_odds) - len(position.rows)
    if count and len(position.rows) > len(claim.rows):
        for total in (budget, 2 * max(budget, spent)):
            if spent < total < len(log_odds):
                likely = _likely(position, total - spent, precision)
                forecasts.append(Forecast(total, *(max(n, len(claim.rows)) for n in likely)))
        if spent < budget and not claim.rows.size:
            plan = planner.reachable_plan(position, budget - spent, precision)
            aim = plan and plan.precision
    return Progress(
        claim,
        walk.highest_precision(bounds),
        {target: len(walk.largest_claim(bounds, target).rows) for target in targets},
        [_milestone(rounds, done, precision) for done in range(1, count + 1)],
        forecasts,
        aim,
    )
