"""The sheets of an audit in rounds: where they lie, and what people wrote on them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reed_jax.curate.audit import walk
from reed_jax.curate.audit.pool import AuditPool
from reed_jax.io.triple_table import FALSE, TRUE, UNLABELLED, TripleTable

# A sheet may come back in another format, or with more to its name: `round-2 (Ana).csv`. Formats
# that cannot be read are listed too, so that the reader says so and no label is passed over.
_SHEET = re.compile(
    r"round-([0-9]{1,9})(\D.*)?\.(xlsx|csv|tsv|txt|jsonl|parquet|xls|ods|numbers)", re.IGNORECASE
)


def sheet_path(folder: Path, number: int, format: str) -> Path:
    return folder / f"round-{number}.{format}"


def find_sheets(folder: Path) -> dict[int, list[Path]]:
    """The files of each round, by its number from 1. The shortest name comes first."""
    sheets: dict[int, list[Path]] = {}
    for path in sorted(folder.iterdir(), key=lambda path: (len(path.stem), path.name)):
        if (match := _SHEET.fullmatch(path.name)) and path.is_file():
            sheets.setdefault(int(match[1]), []).append(path)
    return sheets


class Marks(NamedTuple):
    rows: np.ndarray  # distinct drawn rows
    labels: np.ndarray  # walk.TRUE or walk.FALSE; walk.DOUBTFUL where the sheets disagree
    notes: list[str]


def marks_on(sheets: Sequence[TripleTable], pool: AuditPool, is_drawn: np.ndarray) -> Marks:
    """The labels of drawn triples. Rows are matched by their names, wherever they stand."""
    called = {label: np.zeros(len(pool), bool) for label in (TRUE, FALSE)}
    notes = []
    for sheet in sheets:
        rows = pool.rows_of(sheet)
        counts = (rows >= 0) & is_drawn[rows]
        for label, flags in called.items():
            flags[rows[counts & (sheet.labels == label)]] = True
        if not sheet.has_labels:
            notes.append(f"{sheet.readings[0].source} has no column named label. Put it back.")
        strays = np.flatnonzero(~counts & (sheet.labels != UNLABELLED))
        if strays.size:
            notes.append(
                f"Ignored labelled rows that were not drawn: {len(strays):,}, such as "
                f"{sheet.names(strays[0])} in {sheet.where(strays[0])}. If a spreadsheet changed "
                "a name, as from 007 to 7, change it back."
            )
    rows = np.flatnonzero(called[TRUE] | called[FALSE])
    true, false = called[TRUE][rows], called[FALSE][rows]
    return Marks(
        rows, np.select([true & false, true], [walk.DOUBTFUL, walk.TRUE], walk.FALSE), notes
    )
