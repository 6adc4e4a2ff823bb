"""`reed certify`: from a labelled sample to certified verdicts on the other candidates."""

import contextlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from reed_jax.audit.draws import Draw, find_draw
from reed_jax.audit.evidence import Evidence, gather_evidence
from reed_jax.audit.result import AUDIT_OUTPUTS, Audit
from reed_jax.certificates.protocol import certify_pool
from reed_jax.data.merging import distinct
from reed_jax.data.sources import read_source
from reed_jax.data.triple_sets import (
    labelled_rows,
    labels_in,
    name_rows,
    named,
    read_ignoring_labels,
)
from reed_jax.errors import InputError
from reed_jax.io.atomic import check_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.triple_table import UNLABELLED, TripleTable
from reed_jax.judging.reed_learner import ReedLearner
from reed_jax.models.model import Model
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions
from reed_jax.options.verbs import CERTIFY_DEFAULTS, AuditOptions, share_out
from reed_jax.records import Dataset, Labelled
from reed_jax.saving.models import Fitted
from reed_jax.training.defaults import practical_config_for
from reed_jax.verbs.fit import Progress

_LOG = logging.getLogger("reed_jax")


def certify(
    labelled: Any,
    candidates: Any,
    out: PathLike | None = None,
    *,
    graph: Any = None,
    draw: Draw | PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Audit:
    """Trains on `graph` and part of the sample `labelled`, and bounds the errors on the rest.

    The result is a guarantee if `labelled` is the whole of a draw that `sample` recorded from these
    candidates, or on `attest_uniform=True` if there is no record. `draw` names the record where
    it is not found nearby. `options` are `attest_uniform`, `options_for` and the fields of
    `CertifyOptions`, `Config` and `ReadOptions`. Choose them before seeing a result.
    """
    asked, bounding, chosen, reading = share_out(
        options, AuditOptions, CertifyOptions, Config, ReadOptions
    )
    if out is not None:
        check_folder(out, AUDIT_OUTPUTS, overwrite=overwrite)
    files = _Reader(AuditOptions(**asked), ReadOptions(**reading))
    evidence, record = files.evidence(labelled, candidates, graph, draw)
    for caveat in evidence.caveats:
        _LOG.warning("This will not be a guarantee. %s", caveat)
    config = _config(evidence, chosen)
    result = certify_pool(
        ReedLearner(config, evidence.vocabulary, evidence.known, progress=progress),
        evidence.labelled,
        evidence.unlabelled,
        CERTIFY_DEFAULTS.replace(**bounding),
        sampling=evidence.sampling,
        caveats=evidence.caveats,
    )
    verdicts = named(
        evidence.vocabulary,
        evidence.unlabelled,
        score=result.margins,
        verdict=result.verdicts,
        accepted=False if result.accepted is None else result.accepted,
        known=labels_in(evidence.unlabelled, evidence.withheld),
    )
    seen, none = Labelled.join([evidence.known, evidence.labelled]), Labelled.empty()
    dataset = Dataset("audit", evidence.vocabulary, seen, none, none)
    fitted = Fitted.of(cast(Model, result.model), dataset)
    audit = Audit(result.certificate, result.acceptance, verdicts, fitted, record, evidence.counts)
    if out is not None:
        audit.save(out, overwrite=overwrite)
    return audit


def _config(evidence: Evidence, chosen: dict[str, Any]) -> Config:
    """The defaults may depend on the size of the sample, but not on its triples or labels."""
    known = evidence.known
    config = practical_config_for(
        chosen,
        num_entities=len(evidence.vocabulary.entities),
        num_training=known.size + evidence.labelled.size,
        validates=evidence.labelled.size > 1,
        has_features=False,
    )
    if known.size and known.labels.all() and not config.negatives and config.loss != "one-vs-all":
        _LOG.warning(
            "The graph has only true triples and --negatives is 0, so the model may learn to call "
            "everything true."
        )
    return config


def _path(source: Any) -> Path | None:
    return as_path(source) if isinstance(source, str | os.PathLike) else None


class _Reader:
    """Reads the audit's three files, which need not have one layout."""

    def __init__(self, asked: AuditOptions, reading: ReadOptions) -> None:
        self._asked, self._reading = asked, reading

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

    def _sheet(self, source: Any) -> TripleTable:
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
        table = distinct(table, options.conflicts, "first").table
        if (count := int((table.labels != UNLABELLED).sum())) < 2:
            raise InputError(
                f"{table.readings[0].source} has {count} labelled rows. Put true or false beside "
                "each triple, in a column named label, and save the file."
            )
        return table

    def _candidates(self, source: Any, draw: Draw | None) -> TripleTable:
        """As `sample` read them, unless they have since been saved in another way."""
        if draw:
            with contextlib.suppress(InputError):
                return read_ignoring_labels(source, draw.reading)
        return self._read(read_ignoring_labels, source, "candidates")

    def _graph(self, source: Any) -> TripleTable:
        table = self._read(read_source, source, "graph")
        table, blank = labelled_rows(table, self._options("graph"))
        if blank:
            _LOG.warning("Left out %s triples of the graph whose label is blank.", f"{blank:,}")
        return table

    def evidence(
        self, labelled: Any, candidates: Any, graph: Any, draw: Draw | PathLike | None
    ) -> tuple[Evidence, Draw | None]:
        sheet = self._sheet(labelled)
        if draw is None:
            rows = name_rows(sheet.vocabulary, sheet.triples)
            draw = find_draw(rows, _path(labelled), _path(candidates))
        elif not isinstance(draw, Draw):
            draw = Draw.read(as_path(draw))
        if draw and draw.path:
            _LOG.info("Checking the sheet against %s.", draw.path)
        pool, facts = (
            self._candidates(candidates, draw),
            None if graph is None else self._graph(graph),
        )
        return gather_evidence(sheet, pool, facts, draw, self._asked.attest_uniform), draw
