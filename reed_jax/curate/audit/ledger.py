"""The record of an audit in rounds: one JSON object a line, each with a hash of all before it.

Lines are only ever added, and the file is replaced in one rename. Opening it replays every draw.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reed_jax.curate.audit.rounds import Round, Rounds
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, Block
from reed_jax.errors import InputError
from reed_jax.io.atomic import write_file
from reed_jax.io.versioned import header

FORMAT_VERSION = 1
_KIND = "audit ledger"
_WORDS = {TRUE: "true", FALSE: "false", DOUBTFUL: "disputed"}
_RESTORE = "Restore it from a copy. Your labels are also in the sheets."


class Opening(NamedTuple):
    """What an audit fixes for good."""

    candidates_sha256: str
    num_candidates: int
    left_out: list[int]  # the places, among the sorted candidates, of those that the graph held
    seed: int
    delta: float


def _hash(previous: str, entry: dict[str, Any]) -> str:
    return hashlib.sha256((previous + json.dumps(entry, sort_keys=True)).encode()).hexdigest()


class Ledger:
    """An audit's state. Each change is a new entry, which `save` adds to the file."""

    def __init__(self, path: Path, opening: Opening) -> None:
        self.path, self.opening = path, opening
        self.settings: dict[str, Any] = {}
        self.hashes: list[str] = []
        self._moved_on_from = 0
        self._stored, self._pending = b"", b""
        size = opening.num_candidates - len(opening.left_out)
        self.rounds = Rounds(size, opening.delta, secret=json.dumps(opening))

    @classmethod
    def start(cls, path: Path, opening: Opening) -> "Ledger":
        ledger = cls(path, opening)
        ledger._add(header(_KIND, FORMAT_VERSION) | opening._asdict())
        return ledger

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        stored = path.read_bytes()
        entries, hashes = _verified(path, stored.splitlines())
        try:
            ledger = cls(path, Opening(*(entries[0][name] for name in Opening._fields)))
            for entry in entries[1:]:
                ledger._replay(entry)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{path} was edited: {error}. {_RESTORE}") from error
        ledger.hashes, ledger._stored = hashes, stored
        return ledger

    @property
    def num_closed(self) -> int:
        """How many rounds count. The last waits until half of its sheet is labelled."""
        rounds = self.rounds.rounds
        if len(rounds) == self._moved_on_from:
            return len(rounds)
        labels = self.rounds.labels[rounds[-1].drawn]
        return len(rounds) - bool(2 * np.sum(labels != NO_LABEL) < len(labels))

    def _add(self, entry: dict[str, Any]) -> None:
        self.hashes.append(_hash(self.hashes[-1] if self.hashes else "", entry))
        line = json.dumps(entry | {"sha256": self.hashes[-1]}, separators=(",", ":"))
        self._pending += line.encode() + b"\n"

    def _replay(self, entry: dict[str, Any]) -> None:
        match entry["entry"]:
            case "round":
                rows, rates = np.array(entry["rows"], np.int64), np.array(entry["rates"], float)
                done = self.rounds.commit(Block(entry["level"], rows, rates, entry["size"]))
                if done.drawn.tolist() != entry["drawn"]:
                    raise ValueError("a round's rows do not follow from the seed")
                done.depths[:] = np.array(entry["depths"], float)
            case "labels":
                for label, word in _WORDS.items():
                    rows = np.array(entry[word], np.int64)
                    self.rounds.label(rows, np.full(len(rows), label))
            case "settings":
                self.settings = entry["settings"]
            case "move on":
                self._moved_on_from = entry["round"]
            case other:
                raise ValueError(f"there is no entry {other!r}")

    def _record(self, entry: dict[str, Any]) -> None:
        self._replay(entry)
        self._add(entry)

    def set(self, **settings: Any) -> None:
        """Notes the settings that have changed. No bound depends on them."""
        if self.settings | settings != self.settings:
            self._record({"entry": "settings", "settings": self.settings | settings})

    def add_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Notes those that are new or changed."""
        is_news = self.rounds.labels[rows] != labels
        if is_news.any():
            by_word = {word: rows[is_news & (labels == k)].tolist() for k, word in _WORDS.items()}
            self._record({"entry": "labels", **by_word})

    def move_on(self) -> None:
        """Closes the last round if it has any label, so that a repeated call skips no new sheet."""
        rounds, labels = self.rounds.rounds, self.rounds.labels
        if self.num_closed < len(rounds) and (labels[rounds[-1].drawn] != NO_LABEL).any():
            self._record({"entry": "move on", "round": len(rounds)})

    def add_round(self, block: Block, log_odds: np.ndarray) -> Round:
        """Nobody may see the draw before `save`."""
        done = self.rounds.commit(block, log_odds)
        plan = {"level": block.level, "size": block.size}
        plan |= {"rows": block.rows.tolist(), "rates": block.rates.tolist()}
        depths = [None if np.isnan(depth) else depth for depth in done.depths.tolist()]
        self._add({"entry": "round", "drawn": done.drawn.tolist(), "depths": depths, **plan})
        return done

    def save(self) -> None:
        if not self._pending:
            return
        if (self.path.read_bytes() if self.path.exists() else b"") != self._stored:
            raise InputError(
                f"Another process changed {self.path} just now. Run the command again, by itself."
            )
        ending = b"\n" if self._stored and not self._stored.endswith(b"\n") else b""
        content = self._stored + ending + self._pending
        write_file(self.path, content)
        self._stored, self._pending = content, b""


def _verified(path: Path, lines: Sequence[bytes]) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries, and the hash that ends each."""
    entries: list[dict[str, Any]] = []
    hashes: list[str] = []
    for number, line in enumerate(lines or [b""], 1):
        try:
            entry = json.loads(line)
            stated = entry.pop("sha256", None)
            version = int(entry["format_version"]) if number == 1 else FORMAT_VERSION
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path} is damaged at line {number}. {_RESTORE}") from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade reed_jax."
            )
        if stated != _hash(hashes[-1] if hashes else "", entry):
            raise InputError(f"{path} was edited or damaged at line {number}. {_RESTORE}")
        entries.append(entry)
        hashes.append(stated)
    return entries, hashes
