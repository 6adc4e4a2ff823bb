"""The test behind every accepted set. It knows neither a model nor how a block was chosen.

A round walks down a block of undrawn triples, and draws each for labelling at its own rate. A
triple that is passed over rises to the block's *level*. If many false triples had reached a high
level, some would have been drawn on the way. docs/proofs.md makes that exact.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reed_jax.errors import InputError

# What was said of a triple. DOUBTFUL is one whose labels contradict each other.
TRUE, FALSE, NO_LABEL, DOUBTFUL, UNSURE = 1, 0, -1, 2, 3
LEAST_TESTED = 0.5  # see `Claims.precisions`
_ROUNDING = 1e-9  # relative; far above the error of the sums, and on the safe side
_LARGEST_BET = 0.999  # of `least_rate / rate`: nearer to 1, a cost loses its digits
_LARGEST_SAMPLE_BET = 0.95


class Block(NamedTuple):
    """All that is chosen for a round. It is fixed before any of the round's keys is read."""

    level: float  # 0 for a round that only trains
    rows: np.ndarray  # int64 [b]: distinct undrawn triples of the pool, in the order of the walk
    rates: np.ndarray  # float64 [b]: the chance that each is drawn
    size: int  # the walk stops at this many draws

    @staticmethod
    def outright(rows: np.ndarray) -> "Block":
        """Draws all of `rows`, and stakes nothing."""
        return Block(0.0, rows, np.ones(len(rows)), len(rows))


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


def walk_sample(rows: np.ndarray, drawn: np.ndarray, num_staked: int, bet: float) -> Steps:
    """A uniform sample as a walk. `drawn` marks it among `rows`, whose order must not depend on it.

    Given the earlier steps, a row is in the sample at the rate: sample left / rows left. Only the
    first `num_staked` rows rise to a level, and none for which that rate has fallen too low.
    `bet` is least_rate / rate at the first step.
    """
    places = np.arange(len(rows))
    rates = (drawn.sum() - (np.cumsum(drawn) - drawn)) / (len(rows) - places)
    level = -math.log1p(-bet * rates[0])
    is_staked = (places < num_staked) & (least_rate(np.array(level)) <= _LARGEST_SAMPLE_BET * rates)
    stakes = np.where(is_staked, level, 0.0)
    log_factors = np.where(drawn, -cost(stakes, np.where(is_staked, rates, 1)), stakes)
    return Steps(rows, drawn, np.zeros(len(rows)), stakes, log_factors)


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
    """For one level, a set of unlabelled triples after each step, and a bound on its false ones."""

    rows: np.ndarray  # [steps], as the others
    changes: np.ndarray  # 1 where the step's row joins the set, and -1 where it leaves
    max_false: np.ndarray
    # The share shown to be true, of the set and of the triples that have left it by a true label.
    tested: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.cumsum(self.changes)

    def members(self, step: int) -> np.ndarray:
        rows, changes = self.rows[: step + 1], self.changes[: step + 1]
        return np.setdiff1d(rows[changes > 0], rows[changes < 0])


def bounds(steps: Steps, known: np.ndarray, delta: float) -> Iterator[Bounds]:
    """Every bound that the walk gives. With probability 1 - delta they all hold."""
    allowed = allowances(steps, known, delta)[1:]
    labels = known[steps.rows]
    for level in np.unique(steps.after[steps.after > 0]):
        joins = ~steps.drawn & (steps.before < level) & (level <= steps.after)
        moves = joins.astype(np.int64) - (steps.drawn & (level <= steps.before))
        changes = moves * (labels == NO_LABEL)
        most = np.floor((allowed + _ROUNDING * (1 + np.abs(allowed))) / level)
        # An allowance below 0 shows that this audit is one of the unlucky, so it claims nothing.
        most = np.where(allowed < 0, np.inf, most)
        passed = np.cumsum(changes + moves * (labels == TRUE))
        tested = np.maximum(passed - most, 0) / np.maximum(passed, 1)
        yield Bounds(steps.rows, changes, np.minimum(most, changes.cumsum()).astype(int), tested)


class Claim(NamedTuple):
    """At most `max_false` of the `size` triples that a claim covers are false.

    They are the unlabelled `rows` and, in a claim on the whole file, those labelled true.
    """

    rows: np.ndarray
    size: int
    max_false: int

    @staticmethod
    def empty() -> "Claim":
        return Claim(np.zeros(0, np.int64), 0, 0)

    @property
    def precision(self) -> float | None:
        """None unless it certifies some unlabelled triple."""
        return (self.size - self.max_false) / self.size if len(self.rows) else None


class Claims(NamedTuple):
    """All that an audit may claim now."""

    bounds: list[Bounds]
    labelled: int = 0  # triples labelled true that a claim covers
    corrected: int = 0  # those of them that have had another label, and so count as false

    def precisions(self, each: Bounds) -> np.ndarray:
        """The highest target that the set of each step meets.

        A target above a half also asks that half of the triples passed over are shown to be true.
        Otherwise the labelled triples would carry a few untested ones into the file.
        """
        sizes = each.sizes + self.labelled
        whole = (sizes - each.max_false - self.corrected) / np.maximum(sizes, 1)
        met = np.where(each.tested >= LEAST_TESTED, whole, np.minimum(whole, each.tested))
        return (each.sizes > 0) * met

    def largest(self, precision: float) -> Claim:
        """The largest set that is certified at `precision`, with the lowest bound that it has."""
        claims = [Claim(np.zeros(0, np.int64), self.labelled, self.corrected)]
        for each in self.bounds:
            passing, sizes = np.flatnonzero(self.precisions(each) >= precision), each.sizes
            if passing.size:
                longest = passing[sizes[passing] == sizes[passing].max()]
                step = longest[np.argmin(each.max_false[longest])]
                rows, most = each.members(step), int(each.max_false[step]) + self.corrected
                claims.append(Claim(rows, len(rows) + self.labelled, most))
        return max(claims, key=lambda claim: (claim.size, -claim.max_false))

    @property
    def highest_precision(self) -> float:
        return max((float(self.precisions(each).max()) for each in self.bounds), default=0.0)
