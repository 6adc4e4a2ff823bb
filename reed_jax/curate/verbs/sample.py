"""`reed sample`: draws the candidates that a person is to label."""

import dataclasses
import logging
import os
import secrets
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pandas as pd

from reed_jax.curate.audit.draws import (
    Draw,
    Pool,
    column_fingerprint,
    graph_fingerprint,
    record_path,
)
from reed_jax.data.ride_along import with_evidence
from reed_jax.data.sources import input_files, read_source, source_name
from reed_jax.data.triple_sets import (
    apart_from,
    ids_of,
    joint_vocabulary,
    labelled_rows,
    read_ignoring_labels,
)
from reed_jax.errors import InputError
from reed_jax.io.atomic import staged_folder
from reed_jax.io.headers import roles_in
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import ROLES, TRUE, TripleTable
from reed_jax.io.writing import TABLE_SUFFIXES, check_fits, check_target, write_draft
from reed_jax.options.audit import SampleOptions
from reed_jax.options.data import ReadOptions
from reed_jax.options.keywords import SampleKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import Labelled, among, rows_in

_LOG = logging.getLogger("reed_jax")
_SEED_BITS = 52  # every reader of JSON keeps such a number exact


class Sample(NamedTuple):
    """What `sample` returns: the rows to label, and the record of their draw."""

    sheet: (
        pd.DataFrame
    )  # head, relation, tail, a blank label and the other columns, in random order
    draw: Draw


def _pool(table: TripleTable, graph: Any, reading: ReadOptions) -> tuple[Pool, int, str | None]:
    """The distinct candidates that `graph` has no label for, how many it has, and its hash."""
    vocabulary = joint_vocabulary([table.vocabulary])
    whole = Pool(vocabulary, table.ids(vocabulary))
    if table.has_labels or any("unread_labels" in each.how for each in table.readings):
        _LOG.info("The candidates' own labels are ignored, and are not on the sheet.")
    if "negated" in roles_in(list(table.extras)):
        _LOG.warning(
            "Some rows may be negated. Label each triple as it stands, without its negation."
        )
    if len(whole) < len(table):
        _LOG.warning(
            "Duplicate candidates merged into their first rows: %s.", f"{len(table) - len(whole):,}"
        )
    if graph is None:
        return whole, 0, None
    facts, _ = labelled_rows(apart_from(read_source(graph, reading), table), reading)
    known = among(whole.triples, facts.ids(whole.vocabulary))
    names = joint_vocabulary([facts.vocabulary])
    fingerprint = graph_fingerprint(names, Labelled(facts.ids(names), facts.labels == TRUE))
    return Pool(whole.vocabulary, whole.triples[~known]), int(known.sum()), fingerprint


def _target(out: PathLike, inputs: list[Path], overwrite: bool) -> Path:
    target = check_target(out, overwrite=overwrite, inputs=inputs, suffixes=TABLE_SUFFIXES)
    if os.path.lexists(record_path(target)) and not overwrite:
        raise InputError(
            f"{record_path(target)} records an earlier draw. Change --out, or give --overwrite."
        )
    return target


def sample(
    candidates: Any,
    out: PathLike | None = None,
    *,
    graph: Any = None,
    overwrite: bool = False,
    **options: Unpack[SampleKeywords],
) -> Sample:
    """Draws `n` distinct candidates uniformly, and writes them to `out` with a blank label column.

    The candidates' other columns follow the label. The record of the draw goes beside `out`, where
    `certify` finds it. Candidates that `graph` already has a label for are kept out of the pool;
    give `certify` the same graph. `options` are `n`, `seed` and the fields of `ReadOptions`.
    """
    chosen, how = share_out(options, SampleOptions, ReadOptions)
    asked, reading = SampleOptions(**chosen), ReadOptions(**how)
    target = None if out is None else _target(out, input_files(candidates, graph), overwrite)
    if target:
        check_fits(target, asked.n, None)
    table = read_ignoring_labels(candidates, reading)
    pool, known, graph_sha256 = _pool(table, graph, reading)
    if asked.n >= len(pool):
        which = " outside the graph" if known else ""
        raise InputError(
            f"-n {asked.n} leaves nothing to certify: {source_name(candidates)} has {len(pool):,} "
            f"distinct triples{which}. Draw fewer."
        )
    seed = secrets.randbits(_SEED_BITS) if asked.seed is None else asked.seed
    rows = pool.draw(asked.n, seed)
    first = rows_in(pool.triples, table.ids(pool.vocabulary))
    columns = tuple(column_fingerprint(x.take(first).to_pylist()) for x in table.extras.values())
    draw = Draw(
        pool.fingerprint, len(pool), seed, rows, known, reading, graph_sha256, None, columns
    )
    sheet = pd.DataFrame(draw.rows, columns=list(ROLES)).assign(label=None)
    sheet = with_evidence(sheet, ids_of(rows, table.vocabulary), table.vocabulary, table)
    if target:
        # The sheet arrives last, so that nobody labels one that has no record.
        record = record_path(target)
        with staged_folder(target.parent, [record.name, target.name], overwrite=overwrite) as draft:
            (draft / record.name).write_bytes(draw.as_bytes())
            write_draft(sheet, draft / target.name)
        draw = dataclasses.replace(draw, path=record)
    return Sample(sheet, draw)
