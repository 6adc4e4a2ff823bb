"""A uniform draw from a pool of candidates, and the record by which it is checked later."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from reed_jax.curate.audit.true_share import expected_margin
from reed_jax.data.triple_sets import name_rows
from reed_jax.errors import InputError
from reed_jax.io.atomic import write_file
from reed_jax.io.ownership import as_path
from reed_jax.io.triple_table import compacted
from reed_jax.io.versioned import header, json_bytes, read_versioned
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.data import ReadOptions
from reed_jax.records import Labelled, Vocabulary, first_rows

_LOG = logging.getLogger("reed_jax")
FORMAT_VERSION = 1
SUFFIX = ".draw.json"
# Recorded only if they are set, so that release 0.1.0 can read every other record.
_LATER_OPTIONS = ("rdf_terms", "typed_names")
Names = tuple[str, str, str]


class Pool:
    """A set of triples in a form that depends on nothing but their names."""

    def __init__(self, sorted_names: Vocabulary, triples: np.ndarray) -> None:
        self.vocabulary, self.triples = compacted(sorted_names, triples[first_rows(triples)])
        content = json.dumps(self.vocabulary).encode() + self.triples.astype("<i4").tobytes()
        self.fingerprint = hashlib.sha256(content).hexdigest()

    def __len__(self) -> int:
        return len(self.triples)

    def draw(self, n: int, seed: int) -> tuple[Names, ...]:
        """The first n triples of a random order.

        NumPy promises to keep a bit generator's raw stream, but not what `Generator` makes of it.
        The fingerprint in the seed keeps the draw apart from any other use of a small seed.
        """
        keys = np.random.PCG64([seed, int(self.fingerprint, 16)]).random_raw(len(self))
        return name_rows(self.vocabulary, self.triples[np.argsort(keys, kind="stable")[:n]])


def graph_fingerprint(sorted_names: Vocabulary, facts: Labelled) -> str:
    """A hash of which triples are known to be true, and which false."""
    parts = (facts.triples[facts.labels], facts.triples[~facts.labels])
    joined = "".join(Pool(sorted_names, part).fingerprint for part in parts)
    return hashlib.sha256(joined.encode()).hexdigest()


def column_fingerprint(cells: Iterable[str]) -> str:
    """`cells` are those of a pool's triples, in their sorted order."""
    return hashlib.sha256(json.dumps(list(cells)).encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class Draw:
    """Which triples were drawn, from which pool and how."""

    pool_sha256: str
    pool_size: int
    seed: int
    rows: tuple[Names, ...] = dataclasses.field(repr=False)
    known_left_out: int  # candidates that `graph` kept out of the pool
    reading: ReadOptions  # how the candidates were read
    graph_sha256: str | None = None  # of the known facts, if `sample` was given them
    path: Path | None = dataclasses.field(default=None, compare=False)
    # One for each of the candidates' other columns, since `certify` may be asked to learn from it.
    columns_sha256: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)

    def margin(self, share: float = 0.5, delta: float = CertifyOptions.delta) -> float:
        """Half the width that `true_share` will have, if `share` of the sample is true."""
        return expected_margin(share, len(self.rows), self.pool_size, delta)

    def as_bytes(self) -> bytes:
        """The record's file."""
        fields = {k: v for k, v in dataclasses.asdict(self).items() if k not in ("path", "rows")}
        for name in _LATER_OPTIONS:
            if fields["reading"][name] == getattr(ReadOptions, name):
                del fields["reading"][name]
        rows = {"n": len(self.rows), "rows": self.rows}
        return json_bytes(header("draw", FORMAT_VERSION) | fields | rows)

    def write(self, path: Path) -> None:
        write_file(as_path(path), self.as_bytes())

    @staticmethod
    def read(path: Path) -> "Draw":
        content = read_versioned(path, "draw", FORMAT_VERSION)
        try:
            rows = tuple((str(h), str(r), str(t)) for h, r, t in content["rows"])
            size, seed, left = (int(content[k]) for k in ("pool_size", "seed", "known_left_out"))
            if len(rows) != content["n"] or seed < 0:
                raise ValueError("its seed or its number of rows is wrong")
            reading = ReadOptions(**content["reading"])
            pool, graph = str(content["pool_sha256"]), content["graph_sha256"]
            columns = tuple(content.get("columns_sha256", ()))
            return Draw(pool, size, seed, rows, left, reading, graph, path, columns)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def record_path(sheet: Path) -> Path:
    return sheet.with_name(sheet.name + SUFFIX)


def _readable_draws(folders: Iterable[Path]) -> list[Draw]:
    draws = []
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                draws.append(Draw.read(path))
            except InputError as error:
                _LOG.warning("Passing over a record of a draw. %s", error)
    return draws


def find_draw(rows: Collection[Names], sheet: Path | None, candidates: Path | None) -> Draw | None:
    """The record that a sheet with `rows` came from, found by content.

    Looks beside the sheet, one folder above it, beside the candidates and in the working folder.
    A record fits if it shares over half of its rows or of the sheet's. Failing that, the record
    that bears the sheet's name is taken, however little is left of its draw.
    """
    own = Draw.read(record_path(sheet)) if sheet and record_path(sheet).exists() else None
    folders = [*(sheet.absolute().parents[:2] if sheet else ())]
    draws = _readable_draws([*folders, *([candidates.parent] if candidates else []), Path()])
    present = set(rows)

    def shared(draw: Draw) -> int:
        return len(present.intersection(draw.rows))

    fitting = [d for d in draws if 2 * shared(d) > min(len(present), len(d.rows))]
    best = max(
        fitting, key=lambda d: (shared(d) / len(present.union(d.rows)), d == own), default=own
    )
    others = [
        d for d in draws if best and d.pool_sha256 == best.pool_sha256 and d.rows != best.rows
    ]
    if others:
        _LOG.warning(
            "%s records another draw from these candidates. Choosing between draws by their rows "
            "or results voids the certificate.",
            others[0].path,
        )
    return best
