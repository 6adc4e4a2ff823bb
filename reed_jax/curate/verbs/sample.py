"""`reed sample`: draws the candidates that a person is to label."""

import contextlib
import dataclasses
import logging
import os
import secrets
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.audit.draws import Draw, column_fingerprint, record_path
from reed_jax.curate.audit.ledger import SEED_BITS, other_tries
from reed_jax.curate.audit.pool import Inputs, Pool, Reader
from reed_jax.curate.audit.sheets import blank_sheet, write_sheet
from reed_jax.data.sources import input_files, source_name
from reed_jax.errors import InputError
from reed_jax.io.atomic import staged_folder
from reed_jax.io.headers import roles_in
from reed_jax.io.ownership import PathLike
from reed_jax.io.writing import TABLE_SUFFIXES, check_fits, check_target
from reed_jax.options.audit import DEFAULT_DELTA, SampleOptions
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import SampleKeywords
from reed_jax.options.verbs import share_out

_LOG = logging.getLogger("reed_jax")


class Sample(NamedTuple):
    """What `sample` returns: the rows to label, and the record of their draw."""

    sheet: pd.DataFrame  # head, relation, tail, a blank label and other columns, in random order
    draw: Draw


def sample(
    candidates: Any,
    out: PathLike | None = None,
    *,
    graph: Any = None,
    overwrite: bool = False,
    **options: Unpack[SampleKeywords],
) -> Sample:
    """Draws `n` distinct candidates at random, and writes them to `out` with a blank label column.

    The candidates' other columns follow the label. The record of the draw goes beside `out`, where
    `certify` finds it. Candidates that `graph` already has a label for are kept out of the pool;
    give `certify` the same graph. `options` are `n`, `seed`, `even`, `use` and those of reading.
    """
    chosen, how = share_out(options, SampleOptions, ReadOptions)
    asked, reading = SampleOptions(**chosen), ReadOptions(**how)
    target = None if out is None else _target(out, input_files(candidates, graph), overwrite)
    if target:
        check_fits(target, asked.n, None)
    reader = Reader(reading, "candidates,graph")
    inputs = Inputs(reader.candidates(candidates), reader.graph(graph))
    pool = Pool(inputs, inputs.in_graph())
    _remark_on(pool)
    if asked.n >= len(pool):
        which = " outside the graph" if pool.left_out else ""
        raise InputError(
            f"-n {asked.n} leaves nothing to certify: {source_name(candidates)} has {len(pool):,} "
            f"distinct triples{which}. Draw fewer."
        )
    cells = (pool.table.extras[title].take(pool.places) for title in pool.other_columns)
    draw = Draw(
        pool.fingerprint,
        len(pool),
        secrets.randbits(SEED_BITS) if asked.seed is None else asked.seed,
        rows=(),
        known_left_out=len(pool.left_out),
        reading=reading,
        graph_sha256=inputs.graph_sha256,
        columns_sha256=tuple(column_fingerprint(each.to_pylist()) for each in cells),
        even=asked.even,
        use=asked.use,
    )
    rows = draw.drawn_from(pool, asked.n)
    sizes = np.bincount(pool.triples[:, 1])
    drawn = np.bincount(pool.triples[rows, 1], minlength=len(sizes))
    strata = tuple(zip(sizes[sizes > 0].tolist(), drawn[sizes > 0].tolist(), strict=True))
    draw = dataclasses.replace(draw, rows=pool.names(rows), strata=strata)
    sheet = blank_sheet(pool, rows, asked.use)
    if target:
        record = record_path(target)
        with contextlib.suppress(InputError):
            replaced = Draw.read(record)
            if replaced.pool_sha256 == draw.pool_sha256 and replaced.may_be_labelled:
                other_tries("samples", inputs.fingerprint, [replaced.digest], DEFAULT_DELTA)
        # The sheet arrives last, so that nobody labels one that has no record.
        with staged_folder(target.parent, [record.name, target.name], overwrite=overwrite) as draft:
            (draft / record.name).write_bytes(draw.as_bytes())
            write_sheet(sheet, draft / target.name)
        draw = dataclasses.replace(draw, path=record)
    return Sample(sheet, draw)


def _target(out: PathLike, inputs: list[Path], overwrite: bool) -> Path:
    target = check_target(out, overwrite=overwrite, inputs=inputs, suffixes=TABLE_SUFFIXES)
    if os.path.lexists(record_path(target)) and not overwrite:
        raise InputError(
            f"{record_path(target)} records an earlier draw. Change --out, or give --overwrite."
        )
    return target


def _remark_on(pool: Pool) -> None:
    table = pool.table
    if table.has_labels or len(pool.other_columns) < len(table.extras):
        _LOG.info("The candidates' own labels are ignored, and are not on the sheet.")
    if "negated" in roles_in(list(table.extras)):
        _LOG.warning(
            "Some rows may be negated. Label each triple as it stands, without its negation."
        )
    if duplicates := pool.inputs.duplicates:
        _LOG.warning("Duplicate candidates merged into their first rows: %s.", f"{duplicates:,}")
