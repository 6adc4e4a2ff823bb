"""A sample that is drawn all at once, and the record by which it is checked later."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from reed_jax.curate.audit.accuracy import accuracy_of
from reed_jax.curate.audit.ledger import FORMAT_VERSION
from reed_jax.curate.audit.pool import Names, Pool
from reed_jax.curate.audit.sheets import pages_of
from reed_jax.errors import InputError
from reed_jax.io.atomic import write_file
from reed_jax.io.ownership import as_path
from reed_jax.io.versioned import header, json_bytes, read_versioned
from reed_jax.options.audit import DEFAULT_DELTA
from reed_jax.options.data import ReadOptions

_LOG = logging.getLogger("reed_jax")
SUFFIX = ".draw.json"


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
    even: bool = False  # as many rows from each relation, and not a uniform sample
    # For each relation, how many candidates it has and how many of them were drawn.
    strata: tuple[tuple[int, int], ...] = dataclasses.field(default=(), compare=False, repr=False)
    use: str | None = dataclasses.field(default=None, compare=False)  # named before any label
    format_version: int = dataclasses.field(default=FORMAT_VERSION, compare=False)

    @property
    def digest(self) -> str:
        """A hash of the rows, which tells one try from another."""
        return hashlib.sha256(json.dumps(sorted(self.rows)).encode()).hexdigest()

    @property
    def may_be_labelled(self) -> bool:
        """False only if the sheet lies beside the record, with its label column still blank."""
        try:
            (page,) = pages_of(str(self.path).removesuffix(SUFFIX), ReadOptions())
            return any(row.cell(page.titles.index("label")) for row in page.rows)
        except ValueError:  # an `InputError` too
            return True

    def drawn_from(self, pool: Pool, n: int) -> np.ndarray:
        """The n rows that the seed gives, in random order.

        Whatever a judge may learn from enters the keys. So a column or a graph that was made from
        the labels of an earlier draw gets another draw, even with the same seed.
        """
        hashes = [self.pool_sha256]
        if self.format_version >= 2:
            hashes += [*sorted(self.columns_sha256), *filter(None, [self.graph_sha256])]
        # NumPy promises to keep a bit generator's raw stream, but not what `Generator` makes of it.
        keys = np.random.PCG64([self.seed, *(int(x, 16) for x in hashes)]).random_raw(len(pool))
        order = np.argsort(keys, kind="stable")
        if not self.even:
            return order[:n]
        relations = pool.triples[order, 1]
        turns = pd.Series(relations).groupby(relations).cumcount().to_numpy()
        first = np.lexsort((relations, -np.bincount(relations)[relations], turns))[:n]
        return order[np.sort(first)]

    def margin(self, share: float = 0.5, delta: float = DEFAULT_DELTA) -> float:
        """Half the width of the whole pool's accuracy, if `share` of the sample is true."""
        sizes, drawn = np.array(self.strata or [(self.pool_size, len(self.rows))]).T
        true = np.diff(np.round(share * np.cumsum(drawn)), prepend=0).astype(int)
        counts = {"size": sizes, "drawn": drawn, "true": true, "false": drawn - true}
        found = accuracy_of(pd.DataFrame(counts), delta, even=self.even)
        return (found.high - found.low) / 2

    def as_bytes(self) -> bytes:
        """The record's file."""
        fields = {k: v for k, v in dataclasses.asdict(self).items() if k not in ("path", "rows")}
        rows = {"n": len(self.rows), "rows": self.rows}
        return json_bytes(header("draw", self.format_version) | fields | rows)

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
            return Draw(
                str(content["pool_sha256"]),
                size,
                seed,
                rows,
                left,
                ReadOptions(**content["reading"]),
                content["graph_sha256"],
                path,
                tuple(content.get("columns_sha256", ())),
                bool(content.get("even")),
                tuple(map(tuple, content.get("strata", ()))),
                content.get("use"),
                int(content["format_version"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def record_path(sheet: Path) -> Path:
    return sheet.with_name(sheet.name + SUFFIX)


def draws_near(sheet: Path | None, candidates: Path | None) -> list[Draw]:
    """The records beside the sheet, one folder above it, beside the candidates and here."""
    folders = [*(sheet.absolute().parents[:2] if sheet else ())]
    folders += [*([candidates.parent] if candidates else []), Path()]
    draws = []
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                draws.append(Draw.read(path))
            except InputError as error:
                _LOG.warning("Passing over a record of a draw. %s", error)
    return draws


def find_draw(rows: Collection[Names], sheet: Path | None, draws: list[Draw]) -> Draw | None:
    """The one of `draws` that a sheet with `rows` came from.

    A record fits if it shares over half of its rows or of the sheet's. Failing that, the record
    that bears the sheet's name is taken, however little is left of its draw.
    """
    own = Draw.read(record_path(sheet)) if sheet and record_path(sheet).exists() else None
    present = set(rows)

    def shared(draw: Draw) -> int:
        return len(present.intersection(draw.rows))

    fitting = [d for d in draws if 2 * shared(d) > min(len(present), len(d.rows))]
    return max(
        fitting, key=lambda d: (shared(d) / len(present.union(d.rows)), d == own), default=own
    )
