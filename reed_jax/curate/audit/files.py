"""Reads the three files of an audit, and finds the record of its draw."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reed_jax.curate.audit.draws import Draw, find_draw
from reed_jax.curate.audit.evidence import Evidence, Sheet, gather_evidence
from reed_jax.data.merging import distinct
from reed_jax.data.sources import read_source
from reed_jax.data.triple_sets import (
    apart_from,
    labelled_rows,
    name_rows,
    read_ignoring_labels,
)
from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.triple_table import UNLABELLED, TripleTable, table_of
from reed_jax.options.audit import AuditOptions
from reed_jax.options.data import ReadOptions
from reed_jax.records import Dataset, Vocabulary, among

_LOG = logging.getLogger("reed_jax")


def _path(source: Any) -> Path | None:
    return as_path(source) if isinstance(source, str | os.PathLike) else None


def _own_labels(sheet: TripleTable) -> TripleTable:
    """A negation column alone makes labels of what the source claims, and those are nobody's."""
    roles = sheet.readings[0].how.get("columns", {})
    if "negated" not in roles or "label" in roles:
        return sheet
    blank = np.full_like(sheet.labels, UNLABELLED)
    return dataclasses.replace(sheet, labels=blank, has_labels=False)


def generated_among(source: Any, triples: np.ndarray, vocabulary: Vocabulary) -> int:
    """How many of `triples` are negatives that were sampled for `source`, if it is a `Dataset`."""
    if not isinstance(source, Dataset):
        return 0
    return int(among(triples, table_of(source).take(source.generated).ids(vocabulary)).sum())


class AuditReader:
    """The sheet, the candidates and the graph need not have one layout."""

    def __init__(self, asked: AuditOptions, reading: ReadOptions) -> None:
        self._asked = asked
        self._reading = reading

    def _options(self, role: str) -> ReadOptions:
        return self._reading if role in self._asked.options_for.split(",") else ReadOptions()

    def _read(self, read: Callable[..., TripleTable], source: Any, role: str) -> TripleTable:
        try:
            return read(source, self._options(role))
        except InputError as error:
            if self._reading == ReadOptions():
                raise
            raise InputError(
                f"{error} The reading options apply to {self._asked.options_for}; change that "
                "with --options-for."
            ) from error

    def _sheet_rows(self, source: Any) -> TripleTable:
        options = self._options("labelled")
        try:
            table = self._read(read_source, source, "labelled")
        except InputError as error:
            # A layout given for the other files does not describe the sheet that `sample` wrote.
            try:
                table = read_source(source, ReadOptions(label_words=options.label_words))
            except InputError:
                raise error from None
            _LOG.info("The reading options do not fit the labelled sheet, which needs none.")
        return table

    def _sheet(self, source: Any) -> Sheet:
        rows = self._sheet_rows(source)
        table = distinct(rows, self._options("labelled").conflicts, "first").table
        count = int((_own_labels(table).labels != UNLABELLED).sum())
        if count < 2:
            raise InputError(
                f"{table.readings[0].source} has {count} labelled rows. Put true or false beside "
                "each triple, in a column named label, and save the file."
            )
        return Sheet(rows, table)

    def round_sheet(self, source: Any) -> TripleTable:
        """A sheet of `reed audit`, whose layout is our own. Nothing is merged."""
        options = self._options("labelled")
        if self._asked.options_for != "labelled":
            options = ReadOptions(label_words=options.label_words)
        return _own_labels(read_source(source, options))

    def candidates_and_graph(
        self, candidates: Any, graph: Any
    ) -> tuple[TripleTable, TripleTable | None]:
        table = self._read(read_ignoring_labels, candidates, "candidates")
        return table, None if graph is None else apart_from(self._graph(graph), table)

    def _candidates(self, source: Any, draw: Draw | None) -> Iterator[TripleTable]:
        """As `sample` read them; then by today's options, in case they need another reading."""
        recorded = None
        if draw:
            with contextlib.suppress(InputError):
                recorded = read_ignoring_labels(source, draw.reading)
        if draw is None or recorded is None:
            yield self._read(read_ignoring_labels, source, "candidates")
            return
        yield recorded
        if self._options("candidates") not in (draw.reading, ReadOptions()):
            with contextlib.suppress(InputError):
                yield read_ignoring_labels(source, self._options("candidates"))

    def _check_labels(self, sheet: TripleTable, candidates: TripleTable) -> None:
        """An option meant for another file must not make labels of a column that rode along."""
        used = sheet.readings[0].how.get("columns", {}).get("label")
        rode_along = used in candidates.extras or str(used).startswith("input_")
        if "label" in sheet.extras and rode_along and self._asked.options_for != "labelled":
            raise InputError(
                f"{sheet.readings[0].source}: --columns takes the labels from {used!r}, which came "
                "with the candidates, and not from 'label'. Name the files that the option is for, "
                "as in --options-for graph or --options-for labelled."
            )

    def _graph(self, source: Any) -> TripleTable:
        table = self._read(read_source, source, "graph")
        table, blank = labelled_rows(table, self._options("graph"))
        if blank:
            _LOG.warning("Left out %s triples of the graph whose label is blank.", f"{blank:,}")
        return table

    def evidence(
        self, labelled: Any, candidates: Any, graph: Any, draw: Draw | PathLike | None
    ) -> tuple[Evidence, Draw | None, TripleTable]:
        """The evidence, the record of the draw if one is found, and the candidates as read."""
        sheet = self._sheet(labelled)
        if draw is None:
            rows = name_rows(sheet.merged.vocabulary, sheet.merged.triples)
            draw = find_draw(rows, _path(labelled), _path(candidates))
        elif not isinstance(draw, Draw):
            draw = Draw.read(as_path(draw))
        if draw and draw.path:
            _LOG.info("Checking the sheet against %s.", draw.path)
        facts = None if graph is None else self._graph(graph)
        results = []
        for pool in self._candidates(candidates, draw):
            self._check_labels(sheet.merged, pool)
            known = None if facts is None else apart_from(facts, pool)
            evidence = gather_evidence(sheet, pool, known, draw, self._asked.attest_uniform)
            if not evidence.caveats:
                return evidence, draw, pool
            results.append((evidence, draw, pool))
        return results[0]
