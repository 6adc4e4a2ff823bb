"""What an audit remembers: its own ledger, and the other tries at the same candidates.

A ledger has one JSON object a line, each with a hash of all before it. Lines are only ever added,
and the file is replaced in one rename. Opening it replays every draw.
"""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from reed_jax.curate.audit.rounds import Round, Rounds
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, UNSURE, Block
from reed_jax.errors import InputError
from reed_jax.io.atomic import write_file
from reed_jax.io.versioned import header
from reed_jax.options.audit import DEFAULT_DELTA

FORMAT_VERSION = 2  # from which a claim is about the whole of accepted.csv
LEDGER = "ledger.jsonl"
SEED_BITS = 52  # every reader of JSON keeps such a number exact
_KIND = "audit ledger"
_WORDS = {TRUE: "true", FALSE: "false", DOUBTFUL: "disputed", UNSURE: "unsure"}
_RESTORE = "Restore it from a copy. Your labels are also in the sheets."
_DIGITS = 24  # of a hash, in a file's name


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

    def __init__(self, opening: Opening, version: int) -> None:
        self.opening = opening
        self.settings: dict[str, Any] = {}
        self.hashes: list[str] = []
        self._moved_on_from = 0
        self._stored, self._pending = b"", b""
        size = opening.num_candidates - len(opening.left_out)
        self.rounds = Rounds(size, opening.delta, json.dumps(opening), whole_file=version >= 2)

    @classmethod
    def start(cls, opening: Opening, version: int = FORMAT_VERSION) -> "Ledger":
        ledger = cls(opening, version)
        ledger._add(header(_KIND, version) | opening._asdict())
        return ledger

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        stored = path.read_bytes()
        entries, hashes = _verified(path, stored.splitlines())
        try:
            opening = Opening(*(entries[0][name] for name in Opening._fields))
            ledger = cls(opening, entries[0]["format_version"])
            for entry in entries[1:]:
                ledger._replay(entry)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{path} was edited: {error}. {_RESTORE}") from error
        ledger.hashes, ledger._stored = hashes, stored
        return ledger

    @property
    def num_closed(self) -> int:
        """How many rounds are over. The last waits until half of its sheet has an answer."""
        rounds = self.rounds.rounds
        if len(rounds) == self._moved_on_from:
            return len(rounds)
        labels = self.rounds.labels[rounds[-1].drawn]
        return len(rounds) - bool(2 * np.sum(labels != NO_LABEL) < len(labels))

    @property
    def content(self) -> bytes:
        ending = b"\n" if self._stored and not self._stored.endswith(b"\n") else b""
        return self._stored + ending + self._pending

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
                    rows = np.array(entry.get(word, []), np.int64)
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

    def remember_words(self, label_words: str | None) -> list[str]:
        """Every --label-words so far, the latest last."""
        words = self.settings.get("label_words", [])
        if label_words:
            words = [*(each for each in words if each != label_words), label_words]
            self.set(label_words=words)
        return words

    def add_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Notes those that are new or changed. To become unsure of a label is to contradict it."""
        is_retracted = (labels == UNSURE) & (self.rounds.known[rows] != NO_LABEL)
        labels = np.where(is_retracted, DOUBTFUL, labels)
        is_news = self.rounds.labels[rows] != labels
        if is_news.any():
            by_word = {word: rows[is_news & (labels == k)].tolist() for k, word in _WORDS.items()}
            self._record({"entry": "labels", **by_word})

    def move_on(self) -> None:
        """Closes the last round if it has any label, so that a repeated call skips no new sheet."""
        rounds, labels = self.rounds.rounds, self.rounds.labels
        if self.num_closed < len(rounds) and (labels[rounds[-1].drawn] != NO_LABEL).any():
            self._record({"entry": "move on", "round": len(rounds)})

    def add_round(self, block: Block, log_odds: np.ndarray | None = None) -> Round:
        """Nobody may see the draw before `save`."""
        done = self.rounds.commit(block, log_odds)
        plan = {"level": block.level, "size": block.size}
        plan |= {"rows": block.rows.tolist(), "rates": block.rates.tolist()}
        depths = [None if np.isnan(depth) else depth for depth in done.depths.tolist()]
        self._add({"entry": "round", "drawn": done.drawn.tolist(), "depths": depths, **plan})
        return done

    def save(self, path: Path) -> None:
        if not self._pending:
            return
        if (path.read_bytes() if path.exists() else b"") != self._stored:
            raise InputError(
                f"Another process changed {path} just now. Run the command again, by itself."
            )
        write_file(path, self.content)
        self._stored, self._pending = self.content, b""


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


@contextlib.contextmanager
def _state_folder(kind: str, candidates_sha256: str) -> Iterator[Path]:
    """Where this account remembers its tries at a pool, outside any audit's folder."""
    state = os.environ.get("REED_STATE") or platformdirs.user_state_dir("reed_jax")
    folder = Path(state).expanduser() / kind / candidates_sha256[:_DIGITS]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot keep count of the tries at these candidates in {folder}: {error}. Set the "
            "environment variable REED_STATE to a folder that you can write to."
        ) from error


def other_tries(
    kind: str, candidates_sha256: str, digests: Sequence[str], delta: float
) -> dict[str, float]:
    """Notes a try. Returns the deltas of the others, each by the start of its last digest.

    `digests` name the steps of the try. Each leaves a file that is named after itself and the step
    before, so the steps on one pool form a tree, and each leaf is a try. Starting again, or copying
    a folder and going another way, adds a leaf. Repeating a try step for step does not.
    """
    names = ["start", *(digest[:_DIGITS] for digest in digests)]
    with _state_folder(kind, candidates_sha256) as folder:
        deltas = {x.stem: float(x.read_text() or DEFAULT_DELTA) for x in folder.glob("*.round")}
        for link in map("-".join, itertools.pairwise(names)):
            if delta > deltas.get(link, 0):
                (folder / f"{link}.round").write_text(repr(delta))
                deltas[link] = delta
    parents = dict(link.split("-")[::-1] for link in sorted(deltas))
    leaves = [name for name in parents if name not in parents.values()]

    def is_ours(name: str) -> bool:
        while name != names[-1] and name in parents:
            name = parents[name]
        return name == names[-1]

    if digests:  # a copy of this try may have gone further
        leaves.remove(next(filter(is_ours, leaves)))
    return {name: deltas[f"{parents[name]}-{name}"] for name in leaves}


def labelling_digest(candidates_sha256: str, digest: str, known: np.ndarray) -> str:
    """The name of a sample's try. It is `digest`, unless `known` contradicts earlier labels."""
    is_clear = np.isin(known, (TRUE, FALSE))
    with _state_folder("samples", candidates_sha256) as folder:
        while (path := folder / f"{digest[:_DIGITS]}.labels").exists():
            earlier = np.array(json.loads(path.read_bytes()))
            if not np.any(is_clear & np.isin(earlier, (TRUE, FALSE)) & (earlier != known)):
                known = np.where(is_clear, known, earlier)
                break
            digest = hashlib.sha256(digest.encode()).hexdigest()
        write_file(path, json.dumps(known.tolist()).encode())
    return digest
