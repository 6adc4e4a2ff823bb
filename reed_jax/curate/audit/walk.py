"""The test behind an audit in rounds. It knows neither a model nor how a block was chosen.

A round walks down a block of undrawn triples, and draws each for labelling at its own rate. A
triple that is passed over rises to the block's *level*. If many false triples had reached a high
level, some would have been drawn on the way. docs/certificates-proofs.md makes that exact.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reed_jax.errors import InputError

# What is known of a triple. DOUBTFUL is one that has been called both true and false.
TRUE, FALSE, NO_LABEL, DOUBTFUL = 1, 0, -1, 2
_ROUNDING = 1e-9  # relative; far above the error of the sums, and on the safe side
_LARGEST_BET = 0.999  # of `least_rate / rate`: nearer to 1, a cost loses its digits


class Block(NamedTuple):
    """All that is chosen for a round. It is fixed before any of the round's keys is read."""

    level: float  # 0 for a round that only trains
    rows: np.ndarray  # int64 [b]: distinct undrawn triples of the pool, in the order of the walk
    rates: np.ndarray  # float64 [b]: the chance that each is drawn
    size: int  # the walk stops at this many draws


class Steps(NamedTuple):
    """One entry for each triple that a walk reached, in order."""

    rows: np.ndarray
    drawn: np.ndarray  # bool
    before: np.ndarray  # the triple's level before the step
    after: np.ndarray  # its level after the step, if it was passed over
    log_factors: np.ndarray  # ln of what the step multiplies the martingale by, if it is false

    @staticmethod
    def join(parts: Sequence["Steps"]) -> "Steps":
        none = Steps(np.zeros(0, np.int64), np.zeros(0, bool), *np.zeros((3, 0)))
        return Steps(*(np.concatenate(column) for column in zip(none, *parts, strict=True)))


class Claim(NamedTuple):
    """At most `max_false` of the unlabelled triples `rows` are false."""

    rows: np.ndarray
    max_false: int

    @property
    def precision(self) -> float | None:
        size = len(self.rows)
        return (size - self.max_false) / size if size else None


def least_rate(stake: np.ndarray) -> np.ndarray:
    """a = 1 - exp(-stake). Raising a level by `stake` takes a rate above this."""
    return -np.expm1(-stake)


def cost(stake: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """mu = -stake - ln(1 - a / rate), which makes (1 - rate) e^stake + rate e^-mu equal 1."""
    return -stake - np.log1p(-least_rate(stake) / rate)


def check_block(block: Block, levels: np.ndarray, is_drawn: np.ndarray) -> None:
    """Refuses a block for which the proof would not hold. The arrays have the pool's length."""
    rows, rates = block.rows, block.rates
    if not (0 <= block.level < math.inf and block.size >= 1 and rows.shape == rates.shape):
        raise InputError("A block needs a level from 0, a size from 1, and a rate for each row.")
    if not rows.size or rows.min() < 0 or rows.max() >= len(levels):
        raise InputError(f"A block needs rows, each from 0 to {len(levels) - 1}.")
    if is_drawn[rows].any() or np.bincount(rows).max() > 1:
        raise InputError("A block may hold a triple only once, and none that was drawn before.")
    least = least_rate(np.maximum(block.level - levels[rows], 0))
    if not ((rates > 0) & (rates <= 1) & (least <= _LARGEST_BET * rates)).all():
        raise InputError("A block's rates must be at most 1, and high enough for its level.")


def walk(block: Block, levels: np.ndarray, keys: np.ndarray) -> Steps:
    """Draws each row whose key is below its rate, until `block.size` are drawn.

    `keys` are uniform on [0, 1), one for each row of the block. `levels` are the pool's.
    """
    drawn = keys < block.rates
    reached = np.cumsum(drawn) - drawn < block.size
    rows, rates, drawn = block.rows[reached], block.rates[reached], drawn[reached]
    before = levels[rows]
    after = np.maximum(before, block.level)
    stakes = after - before
    return Steps(rows, drawn, before, after, np.where(drawn, -cost(stakes, rates), stakes))


def allowances(steps: Steps, known: np.ndarray, delta: float) -> np.ndarray:
    """A_t for t = 0, 1, ...: the levels of the unlabelled false triples add up to less than it.

    `known` has the pool's length. A drawn triple without one clear label is taken as whichever of
    true and false raises the allowance more.
    """
    labels = known[steps.rows]
    is_unclear = steps.drawn & ((labels == NO_LABEL) | (labels == DOUBTFUL))
    worst = np.minimum(steps.before + steps.log_factors, 0)
    seen = np.select([labels == FALSE, is_unclear], [steps.log_factors, worst], 0.0)
    return -math.log(delta) - np.concatenate([[0], np.cumsum(seen)])


class Bounds(NamedTuple):
    """For one level, a bound after each step. The sets only grow."""

    entering: np.ndarray  # the rows that reach the level and are still unlabelled, in order
    sizes: np.ndarray  # [steps]: U_t, so the set after step t is `entering[: sizes[t]]`
    max_false: np.ndarray  # [steps]: B_t

    @property
    def precisions(self) -> np.ndarray:
        return (self.sizes - self.max_false) / np.maximum(self.sizes, 1)

    def claim(self, step: int) -> Claim:
        return Claim(self.entering[: self.sizes[step]], int(self.max_false[step]))


def bounds(steps: Steps, known: np.ndarray, delta: float) -> Iterator[Bounds]:
    """Every bound that the walk gives. With probability 1 - delta they all hold."""
    allowed = allowances(steps, known, delta)[1:]
    is_open = known == NO_LABEL
    is_open[steps.rows[steps.drawn]] = False
    for level in np.unique(steps.after[steps.after > 0]):
        enters = is_open[steps.rows] & (steps.before < level) & (level <= steps.after)
        sizes = np.cumsum(enters)
        most = np.floor((allowed + _ROUNDING * (1 + np.abs(allowed))) / level)
        # An allowance below 0 shows that this audit is one of the unlucky, so it claims nothing.
        most = np.where(allowed < 0, sizes, np.minimum(most, sizes))
        yield Bounds(steps.rows[enters], sizes, most.astype(np.int64))


def largest_claim(all_bounds: Sequence[Bounds], precision: float) -> Claim:
    """The largest set that is certified at `precision`, with the lowest bound that it has."""
    claims = [Claim(np.zeros(0, np.int64), 0)]
    for each in all_bounds:
        passing = np.flatnonzero(each.precisions >= precision)
        if passing.size:
            largest = passing[each.sizes[passing] == each.sizes[passing[-1]]]
            claims.append(each.claim(largest[np.argmin(each.max_false[largest])]))
    return max(claims, key=lambda claim: (len(claim.rows), -claim.max_false))


def highest_precision(all_bounds: Sequence[Bounds]) -> float:
    return max((float(each.precisions.max()) for each in all_bounds), default=0.0)
