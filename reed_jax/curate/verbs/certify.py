"""`reed certify`: from a labelled sample to certified verdicts on the other candidates."""

import dataclasses
import logging
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from reed_jax.certificates.learner import Classifier
from reed_jax.certificates.protocol import certify_pool
from reed_jax.certificates.records import CertifiedModel
from reed_jax.curate.audit.columns import note_column, pool_columns
from reed_jax.curate.audit.draws import Draw, column_fingerprint
from reed_jax.curate.audit.evidence import Evidence
from reed_jax.curate.audit.files import AuditReader, generated_among
from reed_jax.curate.audit.result import Audit, audit_outputs
from reed_jax.curate.audit.true_share import true_share
from reed_jax.curate.fitted import Fitted
from reed_jax.curate.judging.learning import JudgedPool, JudgeLearner
from reed_jax.curate.verbs.fit import Progress
from reed_jax.data.ride_along import with_evidence
from reed_jax.data.sources import input_files
from reed_jax.data.triple_sets import (
    labels_in,
    named,
)
from reed_jax.errors import InputError
from reed_jax.io.atomic import check_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.writing import check_base
from reed_jax.models.model import Model
from reed_jax.options.audit import CERTIFY_DEFAULTS, AuditOptions
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions
from reed_jax.options.judge import JudgeOptions
from reed_jax.options.keywords import CertifyKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import Dataset, Labelled
from reed_jax.saving.exports import check_export_is_no_input
from reed_jax.training.certifying import ReedLearner
from reed_jax.training.defaults import practical_config_for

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
    **options: Unpack[CertifyKeywords],
) -> Audit:
    """Trains on `graph` and part of the sample `labelled`, and bounds the errors on the rest.

    The result is a guarantee if `labelled` is the whole of a draw that `sample` recorded from these
    candidates, or on `attest_uniform=True` if there is no record. `draw` names the record where
    it is not found nearby. `options` are `attest_uniform`, `options_for`, `format`, `base`, `use`,
    `evidence` and the fields of `CertifyOptions`, `Config` and `ReadOptions`. Choose them before
    seeing a result.
    """
    own, bounding, judged, chosen, reading = share_out(
        options, AuditOptions, CertifyOptions, JudgeOptions, Config, ReadOptions
    )
    asked, judging = AuditOptions(**own), JudgeOptions(**judged)
    how = CERTIFY_DEFAULTS.replace(**bounding)
    if judging.use and how.method != "holdout":
        raise InputError(f"--method {how.method} certifies ReED alone. Drop it, or drop --use.")
    check_base(asked.base)
    inputs = tuple(path.absolute() for path in input_files(labelled, candidates, graph, draw))
    if out is not None:
        check_folder(out, audit_outputs(out, asked.format), overwrite=overwrite, inputs=inputs)
        check_export_is_no_input(as_path(out) / "model", inputs)
    files = AuditReader(asked, ReadOptions(**reading))
    evidence, record, pool = files.evidence(labelled, candidates, graph, draw)
    columns = pool_columns(pool, judging.use, evidence.pool, evidence.vocabulary)
    caveats = [*evidence.caveats, *_later_columns(columns, record)]
    for caveat in caveats:
        _LOG.warning("This will not be a guarantee. %s", caveat)
    config = _config(evidence, chosen)
    setting = (config, evidence.vocabulary, evidence.known)
    learner: Any = ReedLearner(*setting, progress=progress)
    if how.method == "holdout" and not judging.is_reed_alone:
        learner = JudgeLearner(*setting, judging, evidence.pool, columns, progress)
    result = certify_pool(
        learner,
        evidence.labelled,
        evidence.unlabelled,
        how,
        sampling=evidence.sampling,
        caveats=caveats,
        generated=generated_among(candidates, evidence.pool, evidence.vocabulary),
    )
    verdicts = named(
        evidence.vocabulary,
        evidence.unlabelled,
        score=result.margins,
        verdict=result.verdicts,
        accepted=False if result.accepted is None else result.accepted,
        known=labels_in(evidence.unlabelled, evidence.withheld),
        **note_column(
            evidence.unlabelled, evidence.known if evidence.known.size else evidence.labelled
        ),
    )
    verdicts = with_evidence(verdicts, evidence.unlabelled, evidence.vocabulary, pool)
    fitted = _fitted(evidence, result.model)
    audit = Audit(
        result.certificate, result.acceptance, verdicts, fitted, record, evidence.counts, inputs
    )
    if audit.is_guarantee:
        relations, delta = evidence.vocabulary.relations, result.certificate.delta
        share = true_share(evidence.labelled, evidence.unlabelled, relations, delta)
        precisions = _precisions(evidence, result)
        audit = dataclasses.replace(audit, true_share=share, precisions=precisions)
    if out is not None:
        audit.save(out, overwrite=overwrite, format=asked.format, base=asked.base)
    return audit


def _later_columns(columns: pd.DataFrame | None, draw: Draw | None) -> list[str]:
    """A column that was filled in while labelling says more of the sample than of the rest."""
    if columns is None or draw is None:
        return []
    return [
        f"The record of the draw does not have the column {name!r} as it is now, so the labels may "
        "have leaked into it. Give the candidates that `reed sample` was given, or drop it from "
        "--use."
        for name, cells in columns.items()
        if column_fingerprint(cells) not in draw.columns_sha256
    ]


def _fitted(evidence: Evidence, classifier: Classifier) -> Fitted:
    seen, none = Labelled.join([evidence.known, evidence.labelled]), Labelled.empty()
    dataset = Dataset("audit", evidence.vocabulary, seen, none, none)
    if isinstance(classifier, JudgedPool):
        return dataclasses.replace(Fitted.of(classifier.model, dataset), judge=classifier.judge)
    return Fitted.of(cast(Model, classifier), dataset)


def _precisions(evidence: Evidence, result: CertifiedModel) -> pd.DataFrame | None:
    """Lets the user choose another target from this run, since a second run may train otherwise."""
    if result.acceptance is None or result.reference_margins is None:
        return None
    best = result.acceptance.precisions(result.reference_margins)
    rows = np.flatnonzero(best)
    return named(evidence.vocabulary, evidence.unlabelled[rows], certified_precision=best[rows])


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
