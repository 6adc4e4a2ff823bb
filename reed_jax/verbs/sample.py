"""`reed sample`: draws the candidates that a person is to label."""

import dataclasses
import logging
import os
import secrets
from typing import Any, NamedTuple

import pandas as pd

from reed_jax.audit.draws import Draw, Pool, graph_fingerprint, record_path
from reed_jax.data.sources import read_source, source_name
from reed_jax.data.triple_sets import joint_vocabulary, labelled_rows, read_ignoring_labels
from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.triple_table import ROLES, TRUE
from reed_jax.io.writing import check_target, write_table
from reed_jax.options.data import ReadOptions
from reed_jax.options.verbs import SampleOptions, share_out
from reed_jax.records import Labelled, among

_LOG = logging.getLogger("reed_jax")
_SEED_BITS = 52  # every reader of JSON keeps such a number exact


class Sample(NamedTuple):
    sheet: pd.DataFrame  # head, relation, tail and a blank label, in random order
    draw: Draw


def _pool(candidates: Any, graph: Any, reading: ReadOptions) -> tuple[Pool, int, str | None]:
    """The distinct candidates that `graph` has no label for, how many it has, and its hash."""
    table = read_ignoring_labels(candidates, reading)
    vocabulary = joint_vocabulary([table.vocabulary])
    whole = Pool(vocabulary, table.ids(vocabulary))
    if table.has_labels:
        _LOG.info("The candidates' own labels are ignored.")
    if len(whole) < len(table):
        _LOG.warning("Duplicate candidates merged: %s.", f"{len(table) - len(whole):,}")
    if graph is None:
        return whole, 0, None
    facts, _ = labelled_rows(read_source(graph, reading), reading)
    known = among(whole.triples, facts.ids(whole.vocabulary))
    names = joint_vocabulary([facts.vocabulary])
    fingerprint = graph_fingerprint(names, Labelled(facts.ids(names), facts.labels == TRUE))
    return Pool(whole.vocabulary, whole.triples[~known]), int(known.sum()), fingerprint


def _check_out(out: PathLike, sources: list[Any], overwrite: bool) -> None:
    target = check_target(out, overwrite=overwrite)
    for source in sources:
        if isinstance(source, str | os.PathLike) and target.resolve() == as_path(source).resolve():
            raise InputError(f"{target} is also an input. Change --out.")
    if os.path.lexists(record_path(target)) and not overwrite:
        raise InputError(
            f"{record_path(target)} records an earlier draw. Change --out, or give --overwrite."
        )


def sample(
    candidates: Any,
    out: PathLike | None = None,
    *,
    graph: Any = None,
    overwrite: bool = False,
    **options: Any,
) -> Sample:
    """Draws `n` distinct candidates uniformly, and writes them to `out` with a blank label column.

    The record of the draw goes beside `out`, where `certify` finds it. Candidates that `graph`
    already has a label for are kept out of the pool; give `certify` the same graph. `options` are
    `n`, `seed` and the fields of `ReadOptions`.
    """
    chosen, how = share_out(options, SampleOptions, ReadOptions)
    asked, reading = SampleOptions(**chosen), ReadOptions(**how)
    if out is not None:
        _check_out(out, [candidates, graph], overwrite)
    pool, known, graph_sha256 = _pool(candidates, graph, reading)
    if asked.n >= len(pool):
        raise InputError(
            f"-n {asked.n} leaves nothing to certify: {source_name(candidates)} has {len(pool):,} "
            f"distinct triples{' outside the graph' * bool(known)}. Draw fewer."
        )
    seed = secrets.randbits(_SEED_BITS) if asked.seed is None else asked.seed
    rows = pool.draw(asked.n, seed)
    draw = Draw(pool.fingerprint, len(pool), seed, rows, known, reading, graph_sha256)
    sheet = pd.DataFrame(draw.rows, columns=list(ROLES)).assign(label=None)
    if out is not None:
        write_table(sheet, out, overwrite=overwrite)
        draw.write(path := record_path(as_path(out)))
        draw = dataclasses.replace(draw, path=path)
    return Sample(sheet, draw)
