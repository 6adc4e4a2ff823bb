"""Opens a labelled sample as an audit of one round, or refuses one that would prove nothing."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from reed_jax.curate.audit.draws import Draw, column_fingerprint, draws_near, find_draw
from reed_jax.curate.audit.ledger import Ledger, Opening, labelling_digest, other_tries
from reed_jax.curate.audit.pool import Inputs, Names, Pool, Reader, pairs_of
from reed_jax.curate.audit.sheets import SheetReader, pages_of, record_marks, sheet_options
from reed_jax.curate.audit.walk import FALSE, TRUE, Block
from reed_jax.data.triple_sets import ids_of, read_ignoring_labels
from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.triple_table import TripleTable
from reed_jax.options.audit import AuditOptions
from reed_jax.options.data import ReadOptions
from reed_jax.records import among

_CHANCE = 1e-4  # that a sound sample is refused for being too unlikely
_LATER_GRAPH = (
    "Facts that follow from the sample's labels would leak them. Give the graph as it was before "
    "the draw, or leave out --graph."
)


class LabelledSample(NamedTuple):
    pool: Pool
    ledger: Ledger  # its one round is the sample
    draw: Draw  # for an attested sample, only its rows mean anything
    is_recorded: bool
    digest: str  # the name of this try
    other_deltas: dict[str, float]  # of the other samples of these candidates that were labelled
    notes: list[str]
    num_strays: int  # labelled rows that were not drawn

    def by_relation(self) -> pd.DataFrame:
        """The counts that `accuracy_of` takes."""
        rounds = self.ledger.rounds
        flags = {"size": 1, "drawn": rounds.is_drawn}
        flags |= {"true": rounds.known == TRUE, "false": rounds.known == FALSE}
        counts = pd.DataFrame(flags).groupby(self.pool.triples[:, 1]).sum()
        return counts.rename(index=self.pool.vocabulary.relations.__getitem__)

    def check_judge_inputs(self, columns: pd.DataFrame | None) -> None:
        """Refuses a column or a graph that may have been made from the sample's labels."""
        draw, inputs = self.draw, self.pool.inputs
        for name, cells in () if columns is None or not self.is_recorded else columns.items():
            if column_fingerprint(cells) not in draw.columns_sha256:
                raise InputError(
                    f"The record of the draw does not have the column {name!r} as it is now, so "
                    "the labels may have leaked into it. Give the candidates that `reed sample` "
                    "was given, or drop it from --use."
                )
        if not self.pool.known.size or draw.graph_sha256 == inputs.graph_sha256:
            return
        if draw.graph_sha256:
            raise InputError(
                f"The graph is not the one that `reed sample` was given. {_LATER_GRAPH}"
            )
        triples = np.delete(inputs.candidates, self.pool.left_out, axis=0)
        is_linked = among(pairs_of(triples), pairs_of(inputs.graph.triples))
        shared = int(is_linked[self.ledger.rounds.is_drawn].sum())
        if stats.hypergeom.sf(shared - 1, len(triples), is_linked.sum(), len(draw.rows)) < _CHANCE:
            raise InputError(
                f"The graph joins the entities of {shared:,} sampled triples, far more than chance "
                f"allows, so it was changed after the draw. {_LATER_GRAPH}"
            )


def _path(source: Any) -> Path | None:
    return as_path(source) if isinstance(source, str | os.PathLike) else None


def _readings(candidates: Any, draw: Draw, reader: Reader) -> Iterator[TripleTable]:
    """As `sample` read them; then by today's options, in case they need another reading."""
    with contextlib.suppress(InputError):
        yield read_ignoring_labels(candidates, draw.reading)
        if reader.options("candidates") in (draw.reading, ReadOptions()):
            return
    yield reader.candidates(candidates)


def _recorded_pool(candidates: Any, graph: TripleTable | None, draw: Draw, reader: Reader) -> Pool:
    """The candidates' file may have lost its drawn rows, since the record has them."""
    for table in _readings(candidates, draw, reader):
        inputs = Inputs(table, graph, draw.rows)
        for left_out in [[], inputs.in_graph()] if draw.known_left_out else [[]]:
            pool = Pool(inputs, left_out, wary=draw.graph_sha256 is None)
            if pool.fingerprint != draw.pool_sha256:
                continue
            if pool.names(draw.drawn_from(pool, len(draw.rows))) != draw.rows:
                raise InputError(
                    f"{draw.path or 'The record'} was edited: its seed does not give its rows. "
                    "Restore it, or draw again."
                )
            return pool
    needed = "the candidates and the --graph" if draw.known_left_out else "the candidates"
    raise InputError(
        f"The sample was drawn from {draw.pool_size:,} candidates, and these {len(pool):,} are not "
        f"the same. Give {needed} that `reed sample` was given, or draw and label a new sample."
    )


def _attested_pool(
    written: list[Names], table: TripleTable, graph: TripleTable | None
) -> tuple[Pool, Draw]:
    """Refuses what speaks against the user's word. `table` may hold all of the sample or none."""

    def are_listed(rows: list[Names]) -> np.ndarray:
        return among(ids_of(rows, table.vocabulary), table.triples)

    exact = zip(written, are_listed(written), strict=True)
    written = [
        row if listed else (row[0].strip(), row[1].strip(), row[2].strip()) for row, listed in exact
    ]
    rows = list(dict.fromkeys(written))
    is_listed, inputs = are_listed(rows), Inputs(table, graph, rows)
    if is_listed.any() and not is_listed.all():
        raise InputError(
            f"Labelled rows are not among the candidates: {np.sum(~is_listed):,}, such as "
            f"{rows[np.argmin(is_listed)]}. Correct their names, or give the candidates that they "
            "were drawn from."
        )
    # Where the sample was cut out of the candidates, its own repeats may be all that shows.
    if repeats := inputs.duplicates + (0 if is_listed.any() else len(written) - len(rows)):
        raise InputError(
            f"{repeats:,} rows repeat another, so a uniform sample of rows favours the repeated "
            "triples. Draw with `reed sample`; or, if you drew from the distinct triples, give "
            "files that hold each once."
        )
    pool = Pool(inputs, [], wary=True)
    sizes = np.bincount(pool.triples[:, 1])
    drawn = np.bincount(pool.triples[pool.rows_of(rows), 1], minlength=len(sizes))
    law = stats.hypergeom(len(pool), sizes, len(rows))
    tails = np.minimum(law.cdf(drawn), law.sf(drawn - 1))
    if 2 * len(sizes) * tails[odd := np.argmin(tails)] < _CHANCE:
        raise InputError(
            f"{drawn[odd]:,} of the {len(rows):,} labelled rows have the relation "
            f"{pool.vocabulary.relations[odd]!r}, where a uniform sample would have about "
            f"{law.mean()[odd]:,.0f}. Draw one with `reed sample`."
        )
    return pool, Draw(pool.fingerprint, len(pool), 0, tuple(rows), 0, ReadOptions())


def _ledger(pool: Pool, draw: Draw, delta: float, earlier: Path | None) -> Ledger:
    """The `earlier` ledger if it is of this sample, so that a label that changes is noticed."""
    inputs, block = pool.inputs, Block.outright(np.sort(pool.rows_of(draw.rows)))
    opening = Opening(inputs.fingerprint, len(inputs.candidates), pool.left_out, draw.seed, delta)
    if earlier and earlier.exists():
        ledger = Ledger.read(earlier)
        drawn = np.flatnonzero(ledger.rounds.is_drawn)
        if ledger.opening._replace(delta=delta) == opening and np.array_equal(drawn, block.rows):
            return ledger
    ledger = Ledger.start(opening, draw.format_version)
    ledger.add_round(block)
    return ledger


def open_sample(
    labelled: Any,
    candidates: Any,
    graph: Any,
    draw: Draw | PathLike | None,
    asked: AuditOptions,
    reading: ReadOptions,
    delta: float,
    earlier: Path | None,
) -> LabelledSample:
    """A record outweighs the user's word. `earlier` is the ledger of an earlier call, if any."""
    reader = Reader(reading, asked.options_for)
    is_ours = asked.options_for != "labelled" and not asked.attest_uniform
    options = sheet_options(reader.options("labelled"), is_ours=is_ours)
    pages = pages_of(labelled, options)
    written = [names for page in pages for names in map(page.names, page.rows) if all(names)]
    nearby = draws_near(_path(labelled), _path(candidates))
    if draw is None:
        draw = find_draw(written, _path(labelled), nearby)
    elif not isinstance(draw, Draw):
        draw = Draw.read(as_path(draw))
    is_recorded = draw is not None
    if draw is not None:
        pool = _recorded_pool(candidates, reader.graph(graph), draw, reader)
    elif asked.attest_uniform:
        pool, draw = _attested_pool(written, reader.candidates(candidates), reader.graph(graph))
    else:
        raise InputError(
            "No record of the draw was found. Name the .draw.json file of `reed sample` with "
            "--draw; or, if the sheet is all of a uniform random draw, blank rows included, give "
            "--attest-uniform. For verdicts without a guarantee, use `reed fit` and `reed predict`."
        )
    ledger = _ledger(pool, draw, delta, earlier)
    words = ledger.remember_words(options.label_words)
    sheets = SheetReader(pool.other_columns, words, options.columns)
    drawn = dict(zip(draw.rows, pool.rows_of(draw.rows).tolist(), strict=True))
    marks = sheets.read(pages, drawn)
    record_marks(ledger, drawn, marks)
    if (count := len(ledger.rounds.labelled()[0])) < 2:
        raise InputError(
            f"The sheet has {count} labelled rows of the draw. Put true or false beside each "
            f"triple, in a column named label, and save the file. {' '.join(sheets.notes)}".strip()
        )
    if absent := sorted(drawn.keys() - {mark.names for mark in marks}):
        sheets.notes.append(
            f"Drawn rows are missing from the sheet: {len(absent):,}, such as {absent[0]}. The "
            "record of the draw lists them all."
        )
    for other in nearby:
        if other.pool_sha256 == draw.pool_sha256 and other != draw and other.may_be_labelled:
            other_tries("samples", pool.inputs.fingerprint, [other.digest], delta)
    known = ledger.rounds.known[ledger.rounds.is_drawn]
    digest = labelling_digest(pool.inputs.fingerprint, draw.digest, known)
    others = other_tries("samples", pool.inputs.fingerprint, [digest], delta)
    return LabelledSample(
        pool, ledger, draw, is_recorded, digest, others, sheets.notes, sheets.num_strays
    )
