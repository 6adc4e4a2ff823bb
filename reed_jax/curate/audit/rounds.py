"""An audit in memory: its blocks, its draws and its labels. Triples are row numbers."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import stats

from reed_jax.curate.audit import walk
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, UNSURE, Block, Claims, Steps
from reed_jax.errors import InputError


class Round(NamedTuple):
    block: Block
    steps: Steps
    digest: str  # of the seed and of every block up to this one
    # Where the judge ranked each drawn triple, from 0 at the top to 1; NaN if it ranked nothing.
    depths: np.ndarray

    @property
    def drawn(self) -> np.ndarray:
        return self.steps.rows[self.steps.drawn]


class Rounds:
    """`secret` is the source of the keys.

    Without `whole_file`, as in records of format 1, a claim covers only unlabelled triples.
    """

    def __init__(self, pool_size: int, delta: float, secret: str, whole_file: bool = True) -> None:
        self.delta, self.whole_file = delta, whole_file
        self.rounds: list[Round] = []
        self.levels = np.zeros(pool_size)
        self.is_drawn = np.zeros(pool_size, bool)
        self.labels = np.full(pool_size, NO_LABEL, np.int8)  # the latest answers
        self.known = self.labels.copy()  # never UNSURE; DOUBTFUL for good once a label has changed
        self._digest = secret

    @property
    def num_drawn(self) -> int:
        return int(self.is_drawn.sum())

    def labelled(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose latest label is true or false, and whether each is true."""
        rows = np.flatnonzero((self.labels == TRUE) | (self.labels == FALSE))
        return rows, self.labels[rows] == TRUE

    def generator(self) -> np.random.Generator:
        """For choosing the rows of a block at random. It tells nothing of the keys."""
        stream = hashlib.sha256(f"pilot {self._digest}".encode()).hexdigest()
        return np.random.default_rng(int(stream, 16))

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
            depths = (stats.rankdata(-log_odds)[drawn] - 0.5) / len(log_odds)
        self.rounds.append(Round(block, steps, self._digest, depths))
        return self.rounds[-1]

    def label(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Takes answers for distinct drawn rows, at any time after their draw."""
        answers = (TRUE, FALSE, DOUBTFUL, UNSURE)
        if not (self.is_drawn[rows].all() and np.isin(labels, answers).all()):
            raise InputError("Only a drawn triple takes a label: true, false, doubtful or unsure.")
        verdicts = np.where(labels == UNSURE, NO_LABEL, labels)
        agrees = (self.known[rows] == NO_LABEL) | (self.known[rows] == verdicts)
        self.known[rows] = np.where(agrees, verdicts, DOUBTFUL)
        self.labels[rows] = labels

    def steps(self, count: int | None = None) -> Steps:
        return Steps.join([each.steps for each in self.rounds[:count]])

    def claims(self, steps: Steps | None = None, delta: float | None = None) -> Claims:
        """What the labels so far certify: by the rounds' own steps and delta, or by those given."""
        steps = self.steps() if steps is None else steps
        bounds = list(walk.bounds(steps, self.known, delta or self.delta))
        if not self.whole_file:
            return Claims(bounds)
        is_true = self.labels == TRUE
        return Claims(bounds, int(is_true.sum()), int(np.sum(is_true & (self.known != TRUE))))

    def after(self, count: int) -> "Rounds":
        """The audit as it would be if it had ended with that many rounds."""
        earlier = Rounds(len(self.labels), self.delta, "", self.whole_file)
        earlier.rounds = self.rounds[:count]
        for each in earlier.rounds:
            earlier.labels[each.drawn] = self.labels[each.drawn]
            earlier.known[each.drawn] = self.known[each.drawn]
        return earlier
