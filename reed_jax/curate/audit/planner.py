"""Chooses how an audit spends its labels. A poor choice accepts fewer triples, and voids nothing.

A plan is a level and a bet, which together set the rates. The planner tries a grid of both, as if
all the labels that are left went into one walk down the ranking, and keeps the plan that promises
the largest file. A round carries out only the start of that plan.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from reed_jax.curate.audit import walk
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.walk import LEAST_TESTED, TRUE, Block, cost, least_rate

_ROUNDS = 7  # about as many sheets share the budget
_LEAST_SHEET = 20
# The pilot's share of the budget, with and without a ranking to start from.
_PILOT_SHARE, _BLIND_PILOT_SHARE = 0.1, 0.2
# A bet is least_rate / rate. A high one needs few labels, and pays dearly for a false triple.
_BETS = np.array([0.25, 0.4, 0.55, 0.7, 0.85])
_HIGHEST_LEVEL, _LEVEL_STEP = 1.5, 1.15
_SAMPLE_BET, _HIGHEST_SAMPLE_BET = 3.0, 0.75
_LUCK = special.ndtri((np.arange(11) + 0.5) / 11)  # equally likely outcomes, in deviations
_LABEL_WORTH = 0.7  # the share of spare labels that are expected to be true
_MOST_POINTS = 250  # of the ranking, at which a plan is tried
# A later round can raise a level, but never lower it. So while most of the budget is left, a plan
# takes the risks to be lower than they seem, by up to this share.
_OPTIMISM = 0.7
_PRIOR_FALSE = 4  # the judge's word counts as much as having seen this many false triples
# Before any label: the judge is calibrated, give or take these deviations in offset and slope.
_PRIOR_DEVIATIONS = np.array([1.0, 0.3])
_LARGEST_SCORE, _LEAST_SLOPE, _NEWTON_STEPS = 12.0, 0.1, 20


def risks_of(log_odds: np.ndarray, depths: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The chance that each triple is false, given the `labels` of triples drawn at `depths`.

    A judge's score for a triple that it was trained on says little. But each labelled triple had a
    place in the ranking when it was drawn, and today's score at that place forecasts it fairly.
    """
    scores = np.clip(log_odds, -_LARGEST_SCORE, _LARGEST_SCORE)
    seen = np.quantile(scores, 1 - depths)
    centre = seen.mean() if seen.size else 0.0
    features = np.stack([np.ones(len(seen)), seen - centre], axis=1)
    prior = np.diag(_PRIOR_DEVIATIONS**-2)
    change = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chances = special.expit(seen + features @ change)
        gradient = features.T @ (labels - chances) - prior @ change
        curvature = (features.T * chances * (1 - chances)) @ features + prior
        step = np.linalg.solve(curvature, gradient)
        change += step / max(1, np.abs(step).max())
    offset, slope = change[0], max(1 + change[1], _LEAST_SLOPE)
    return special.expit(-(centre + offset + slope * (scores - centre)))


class Position(NamedTuple):
    """Where an audit stands. The arrays are for evenly spaced undrawn triples, the best first."""

    risks: np.ndarray
    levels: np.ndarray
    spacing: int  # how many triples each stands for
    allowance: float  # see `walk.allowances`
    doubt: float  # the relative error to expect in a sum of risks
    labelled: int  # triples labelled true that a claim covers
    size: int  # of today's claim
    whole_file: bool


class Plan(NamedTuple):
    """The better of two plans is the larger tuple."""

    size: float  # of the claim, on average
    margin: float  # by which its likeliest claim passes, in deviations
    level: float
    bet: float


def _rates(levels: np.ndarray, level: float, bet: float | np.ndarray) -> np.ndarray:
    """0 for a triple that is already at the level."""
    return np.minimum(least_rate(np.maximum(level - levels, 0)) / bet, 1)


def _plans(at: Position, level: float, labels: int, precision: float) -> Iterator[Plan]:
    """One for each bet. The arrays are [bets, points], for a walk that ends at each point."""
    levels, risks = at.levels[None, :], at.risks[None, :]
    rates, is_walked = _rates(levels, level, _BETS[:, None]), levels < level
    drawn = at.spacing * rates
    # What a triple adds to the allowance if it is drawn and false.
    charges = cost(np.maximum(level - levels, 0), np.where(is_walked, rates, 1)) - levels
    charged, noise = ((drawn * risks * charges**power).cumsum(1) for power in (1, 2))
    passed = at.spacing * np.sum(~is_walked) + (at.spacing * is_walked - drawn).cumsum(1)
    sizes = passed + at.labelled + at.whole_file * (drawn * (1 - risks)).cumsum(1)
    may_be_false = np.minimum((1 - precision) * sizes, (1 - min(precision, LEAST_TESTED)) * passed)
    spare = labels - drawn.cumsum(1)
    slack = level * may_be_false - at.allowance - charged
    margins = slack / np.sqrt(noise + (at.doubt * charged) ** 2 + 1e-12)
    margins[spare < 0] = -np.inf
    # Even a label that certifies nothing may add its own triple to the file.
    worth = _LABEL_WORTH * at.whole_file
    outcomes = np.where(margins >= _LUCK[:, None, None], sizes + worth * spare, 0).max(axis=2)
    means = np.maximum(outcomes, max(at.size, at.labelled + worth * labels)).mean(axis=0)
    for mean, margin, bet in zip(means, margins.max(axis=1), _BETS, strict=True):
        yield Plan(mean, margin, level, bet)


def best_plan(at: Position, labels: int, precision: float) -> Plan:
    """From the lowest level at which even a faultless pool could pass."""
    lowest = max(at.allowance, 1) / ((1 - precision) * (at.spacing * len(at.risks) + at.labelled))
    count = max(math.ceil(math.log(_HIGHEST_LEVEL / lowest, _LEVEL_STEP)), 1)
    levels = np.union1d(_HIGHEST_LEVEL / _LEVEL_STEP ** np.arange(count), at.levels[at.levels > 0])
    return max(plan for level in levels.tolist() for plan in _plans(at, level, labels, precision))


def _position(
    rounds: Rounds, log_odds: np.ndarray, rows: np.ndarray, precision: float, optimism: float
) -> Position:
    """`rows` are the undrawn triples, the best first."""
    steps, claims = rounds.steps(), rounds.claims()
    depths = np.concatenate([each.depths for each in rounds.rounds])
    # A blank is charged like a false triple, so the plan must expect both.
    is_true, ranked = rounds.known[steps.rows[steps.drawn]] == TRUE, ~np.isnan(depths)
    risks = (1 - optimism) * risks_of(log_odds, depths[ranked], is_true[ranked])
    seen_false = np.sum(~is_true & (steps.after[steps.drawn] > 0))
    spacing = max(len(rows) // _MOST_POINTS, 1)
    points = rows[spacing // 2 :: spacing]
    return Position(
        risks[points],
        rounds.levels[points],
        spacing,
        allowance=float(walk.allowances(steps, rounds.known, rounds.delta)[-1]),
        doubt=1 / math.sqrt(_PRIOR_FALSE + seen_false),
        labelled=claims.labelled,
        size=claims.largest(precision).size,
        whole_file=rounds.whole_file,
    )


def sample_bet(labels: int, precision: float) -> float:
    """The bet for a uniform sample. The more false rows it may hold, the lower the best bet is."""
    return min(_SAMPLE_BET / math.sqrt(max((1 - precision) * labels, 1)), _HIGHEST_SAMPLE_BET)


def next_block(
    rounds: Rounds, log_odds: np.ndarray, budget: int, precision: float, size: int | None = None
) -> Block:
    """A block that draws at most `size` rows. Some budget and some triples must be left."""
    left = budget - rounds.num_drawn
    # Shuffled, or triples with equal scores would be walked in the order of their names.
    rows = rounds.generator().permutation(np.flatnonzero(~rounds.is_drawn))
    if not rounds.rounds:
        share = _PILOT_SHARE if np.ptp(log_odds) > 0 else _BLIND_PILOT_SHARE
        return Block.outright(rows[: min(size or max(round(share * budget), _LEAST_SHEET), left)])
    usual = max(budget / _ROUNDS, _LEAST_SHEET)
    size = min(size or math.ceil(left / max(round(left / usual), 1)), left)
    rows = rows[np.argsort(-log_odds[rows], kind="stable")]
    position = _position(rounds, log_odds, rows, precision, _OPTIMISM * (left - size) / budget)
    _, _, level, bet = best_plan(position, left, precision)
    rates = _rates(rounds.levels[rows], level, bet)
    if not rates.any():
        return Block.outright(rows[:size])
    rows, rates = rows[rates > 0], rates[rates > 0]
    # The ledger holds the block. Cut it where the sheet is all but sure to be full.
    end = np.searchsorted(np.cumsum(rates), size + 5 * math.sqrt(size)) + 1
    scale = 10.0 ** (2 - np.floor(np.log10(rates[:end])))
    return Block(level, rows[:end], np.minimum(np.ceil(rates[:end] * scale) / scale, 1), size)
