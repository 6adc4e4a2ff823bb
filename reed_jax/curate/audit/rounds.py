"""An audit in rounds, in memory: its blocks, its draws and its labels. Triples are row numbers."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from reed_jax.curate.audit import planner, walk
from reed_jax.curate.audit.calibration import depths_of, ranks_alike, risks_of
from reed_jax.curate.audit.planner import Position
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, Block, Bounds, Steps
from reed_jax.errors import InputError

_ROUNDS = 5  # after the pilot
_LEAST_SHEET = 20
# The pilot's share of the budget, with and without a ranking to start from.
_PILOT_SHARE, _BLIND_PILOT_SHARE = 0.1, 0.3
_PRIOR_FALSE = 4  # the judge's word counts as much as having seen this many false triples


class Round(NamedTuple):
    block: Block
    steps: Steps
    digest: str  # of the seed and of every block up to this one
    depths: np.ndarray  # where the judge ranked each drawn triple; NaN if it ranked nothing

    @property
    def drawn(self) -> np.ndarray:
        return self.steps.rows[self.steps.drawn]


class Rounds:
    """`secret` is the source of the keys. Nothing that plans a block is ever given it."""

    def __init__(self, pool_size: int, delta: float, secret: str) -> None:
        self.delta = delta
        self.rounds: list[Round] = []
        self.levels = np.zeros(pool_size)
        self.is_drawn = np.zeros(pool_size, bool)
        self.labels = np.full(pool_size, NO_LABEL, np.int8)  # the latest
        self.known = self.labels.copy()  # DOUBTFUL for good, once a label has changed
        self._digest = secret

    @property
    def num_drawn(self) -> int:
        return int(self.is_drawn.sum())

    def labelled(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose latest label is true or false, and whether each is true."""
        rows = np.flatnonzero((self.labels == TRUE) | (self.labels == FALSE))
        return rows, self.labels[rows] == TRUE

    def keys(self, block: Block, digest: str) -> np.ndarray:
        """Uniform on [0, 1). NumPy promises to keep a bit generator's raw stream."""
        return (np.random.PCG64(int(digest, 16)).random_raw(len(block.rows)) >> 11) / 2.0**53

    def commit(self, block: Block, log_odds: np.ndarray | None = None) -> Round:
        """Fixes a block, and then draws. The keys come from its hash, so they cannot precede it.

        `log_odds` are the scores that it was planned on, which later plans learn from.
        """
        walk.check_block(block, self.levels, self.is_drawn)
        content = f"{self._digest} {float(block.level).hex()} {block.size} ".encode()
        content += block.rows.astype("<i8").tobytes() + block.rates.astype("<f8").tobytes()
        self._digest = hashlib.sha256(content).hexdigest()
        steps = walk.walk(block, self.levels, self.keys(block, self._digest))
        drawn = steps.rows[steps.drawn]
        self.levels[steps.rows] = steps.after
        self.is_drawn[drawn] = True
        depths = np.full(len(drawn), np.nan)
        if log_odds is not None and np.ptp(log_odds) > 0:
            depths = depths_of(log_odds)[drawn]
        self.rounds.append(Round(block, steps, self._digest, depths))
        return self.rounds[-1]

    def label(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Takes TRUE, FALSE or DOUBTFUL for distinct drawn rows, at any time after their draw."""
        if not (self.is_drawn[rows].all() and np.isin(labels, (TRUE, FALSE, DOUBTFUL)).all()):
            raise InputError("Only a drawn triple takes a label: true, false or doubtful.")
        agrees = (self.known[rows] == NO_LABEL) | (self.known[rows] == labels)
        self.known[rows] = np.where(agrees, labels, DOUBTFUL)
        self.labels[rows] = labels

    def steps(self, count: int | None = None) -> Steps:
        return Steps.join([each.steps for each in self.rounds[:count]])

    def bounds(self, count: int | None = None) -> list[Bounds]:
        """The bounds of the first `count` rounds, or of all, given every label so far."""
        return list(walk.bounds(self.steps(count), self.known, self.delta))

    def position(self, log_odds: np.ndarray, count: int | None = None) -> Position:
        """All that the planner is told, after the first `count` rounds or after all."""
        rounds, steps = self.rounds[:count], self.steps(count)
        drawn = steps.rows[steps.drawn]
        depths = np.concatenate([np.zeros(0), *(each.depths for each in rounds)])
        # The first labels may have taught the judge a new ranking, which they cannot vouch for.
        pilot = rounds[0] if rounds else None
        if pilot and pilot.drawn.size and not ranks_alike(pilot.depths, log_odds[pilot.drawn]):
            depths[: len(pilot.depths)] = np.nan
        # A blank is charged like a false triple, so the plan must expect both.
        is_true, ranked = self.known[drawn] == TRUE, ~np.isnan(depths)
        risks = risks_of(log_odds, depths[ranked], is_true[ranked])
        levels, undrawn = np.zeros(len(risks)), np.ones(len(risks), bool)
        np.maximum.at(levels, steps.rows, steps.after)
        undrawn[drawn] = False
        # Shuffled, or triples with equal scores would be walked in the order of their names.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(undrawn))
        allowance = float(walk.allowances(steps, self.known, self.delta)[-1])
        seen_false = np.sum(~is_true & (steps.after[steps.drawn] > 0))
        doubt = 1 / math.sqrt(_PRIOR_FALSE + seen_false)
        return Position(rows, risks[rows], levels[rows], allowance, doubt)

    def plan(
        self, log_odds: np.ndarray, budget: int, precision: float, size: int | None = None
    ) -> Block:
        """The next block, of at most `size` rows. Some budget and some triples must be left."""
        left = budget - self.num_drawn
        if not self.rounds:
            share = _PILOT_SHARE if np.ptp(log_odds) > 0 else _BLIND_PILOT_SHARE
            size = min(size or max(round(share * budget), _LEAST_SHEET), left)
            stream = hashlib.sha256(f"pilot {self._digest}".encode()).hexdigest()
            rng = np.random.default_rng(int(stream, 16))
            return planner.pilot_block(np.arange(len(log_odds)), log_odds, size, rng)
        if size is None:
            usual = max(budget / _ROUNDS, _LEAST_SHEET)
            size = math.ceil(left / max(round(left / usual), 1))
        certified = walk.largest_claim(self.bounds(), precision).rows
        position = self.position(log_odds)
        return planner.next_block(position, left, min(size, left), precision, certified)
