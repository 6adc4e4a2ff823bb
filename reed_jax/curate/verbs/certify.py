"""`reed certify`: from one labelled sample to a pool's accuracy, an accepted set and verdicts."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Callable
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from reed_jax.bounds.holdout import max_unseen_errors
from reed_jax.certificates.learner import Classifier
from reed_jax.certificates.protocol import certify_pool
from reed_jax.certificates.records import Acceptance, Certificate
from reed_jax.curate.audit.accuracy import accuracy_of
from reed_jax.curate.audit.draws import Draw
from reed_jax.curate.audit.ledger import LEDGER, other_tries
from reed_jax.curate.audit.planner import sample_bet
from reed_jax.curate.audit.pool import Pool
from reed_jax.curate.audit.result import Audit, audit_outputs
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.samples import LabelledSample, open_sample
from reed_jax.curate.audit.status import label_counts, total_risk
from reed_jax.curate.audit.walk import FALSE, TRUE, Claim, Claims, walk_sample
from reed_jax.curate.fitted import Fitted
from reed_jax.curate.judging.learning import JudgedPool, JudgeLearner
from reed_jax.data.sources import input_files
from reed_jax.data.triple_sets import labels_in, named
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
from reed_jax.records import Dataset, Labelled, among, rows_in
from reed_jax.saving.exports import check_export_is_no_input
from reed_jax.training.certifying import ReedLearner
from reed_jax.training.defaults import practical_config_for

_LOG = logging.getLogger("reed_jax")
# The parts of delta, where there is a model. They add up to 1.
_FOR_ACCURACY, _FOR_ACCEPTED, _FOR_VERDICTS = 0.25, 0.5, 0.25
_TAG = 12  # digits of a try's name that say which sample it had, so that none is counted twice


def certify(
    labelled: Any,
    candidates: Any,
    out: PathLike | None = None,
    *,
    graph: Any = None,
    draw: Draw | PathLike | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[CertifyKeywords],
) -> Audit:
    """Bounds how much of `candidates` is true, accepts a set, and gives verdicts with a bound.

    `labelled` is a draw that `sample` recorded, or any uniform sample on `attest_uniform=True`.
    `draw` names the record where it is not found nearby. The model learns from `graph` and part of
    the sample; with `accuracy_only=True` there is none. `options` are those two, `options_for`,
    `format`, `base`, `use`, `evidence` and the fields of `CertifyOptions`, `Config`, `ReadOptions`.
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
    earlier = None
    if out is not None:
        check_folder(out, audit_outputs(out, asked.format), overwrite=overwrite, inputs=inputs)
        check_export_is_no_input(as_path(out) / "model", inputs)
        earlier = as_path(out) / LEDGER
    sample = open_sample(
        labelled, candidates, graph, draw, asked, ReadOptions(**reading), how.delta, earlier
    )
    has_model = not (asked.accuracy_only or sample.draw.even)
    audit = _measured(sample, candidates, how.delta, _FOR_ACCURACY if has_model else 1.0)
    if has_model:
        if how.method == "holdout":
            judging = judging.replace(use=judging.use or sample.draw.use)
        learner = _learner(sample, how, judging, chosen, progress)
        audit = _judged(audit, sample, learner, how, how.delta / _choices(sample, judging.use))
    audit = dataclasses.replace(audit, ledger=sample.ledger.content, inputs=inputs)
    if out is not None:
        audit.save(out, overwrite=overwrite, format=asked.format, base=asked.base)
    return audit


def _measured(sample: LabelledSample, candidates: Any, delta: float, part: float) -> Audit:
    """All that needs no model, with that `part` of delta."""
    pool, rounds = sample.pool, sample.ledger.rounds
    counts = pool.counts | label_counts(rounds)
    counts |= {
        "labelled": len(rounds.labelled()[0]),
        "unlabelled": len(pool) - rounds.num_drawn,
        "labels_not_drawn": sample.num_strays,
        "generated": pool.generated(candidates),
        "other_audits": len(sample.other_deltas),
    }
    return Audit(
        certificate=None,
        acceptance=None,
        verdicts=None,
        fitted=None,
        draw=sample.draw if sample.is_recorded else None,
        counts=counts,
        true_share=accuracy_of(sample.by_relation(), part * delta, even=sample.draw.even),
        delta=total_risk(delta, sum(sample.other_deltas.values())),
        remarks=tuple(sample.notes),
    )


class _Watched:
    """A learner that is not shown the triples `unclear`, and whose first ranking is kept.

    `rest` are the pool's triples outside the training part, and `margins` their scores.
    """

    def __init__(self, learner: Any, unclear: np.ndarray) -> None:
        self._learner, self._unclear = learner, unclear
        self.rest, self.margins = np.zeros((0, 3), np.int32), np.zeros(0)

    def fit(self, train: Labelled, pool: np.ndarray) -> Classifier:
        train = train.take(~among(train.triples, self._unclear))
        if not train.size:
            raise InputError("No row of the training part has a label. Label more of the sheet.")
        model = self._learner.fit(train, pool)
        self.rest, self.margins = pool, np.array(model.margins(pool), np.float64)
        return model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)


def _learner(
    sample: LabelledSample,
    how: CertifyOptions,
    judging: JudgeOptions,
    chosen: dict[str, Any],
    progress: Callable[[int, int], None] | None,
) -> _Watched:
    """The defaults may depend on the size of the sample, but not on its triples or labels."""
    pool, ledger, known = sample.pool, sample.ledger, sample.pool.known
    columns = pool.columns(judging.use)
    sample.check_judge_inputs(columns)
    if ledger.rounds.is_drawn.all():
        raise InputError("Every candidate is in the sample. Give --accuracy-only.")
    unclear = np.flatnonzero(ledger.rounds.is_drawn & ~np.isin(ledger.rounds.known, (TRUE, FALSE)))
    if unclear.size and how.method != "holdout":
        raise InputError(
            f"--method {how.method} needs a clear label for every drawn row, and {len(unclear):,} "
            f"have none, such as {pool.names(unclear[:1])[0]}. Label them, or drop --method."
        )
    # Labels that come after the first model only tighten its bounds, so they make no second try.
    unclear = np.union1d(unclear, np.array(ledger.settings.get("not_learned", []), np.int64))
    ledger.set(not_learned=unclear.tolist())
    config = practical_config_for(
        chosen,
        num_entities=len(pool.vocabulary.entities),
        num_training=known.size + ledger.rounds.num_drawn,
        validates=True,
        has_features=False,
    )
    if known.size and known.labels.all() and not config.negatives and config.loss != "one-vs-all":
        _LOG.warning(
            "The graph has only true triples and --negatives is 0, so the model may learn to call "
            "everything true."
        )
    learner: Any = ReedLearner(config, pool.vocabulary, known, progress=progress)
    if how.method == "holdout" and not judging.is_reed_alone:
        setting = (config, pool.vocabulary, known)
        learner = JudgeLearner(*setting, judging, pool.triples, columns, progress)
    return _Watched(learner, pool.triples[unclear])


def _choices(sample: LabelledSample, use: str | None) -> int:
    """Columns that were not named before the draw may be the ones that looked best on the sheet."""
    if use is None or use == sample.draw.use:
        return 1
    return max(math.comb(len(sample.pool.other_columns), len(use.split(","))), 1)


def _judged(
    audit: Audit, sample: LabelledSample, learner: _Watched, how: CertifyOptions, delta: float
) -> Audit:
    """`audit` with the verdicts and the accepted set, which take their parts of `delta`."""
    # A label-free prior trains no model to rank by, unless `certify_pool` is given a precision.
    needs_ranking = (how.method, how.prior) == ("pac-bayes", "label-free")
    pool, rounds = sample.pool, sample.ledger.rounds
    unseen = np.flatnonzero(~rounds.is_drawn)
    unseen = unseen[np.argsort(pool.places[unseen])]
    result = certify_pool(
        learner,
        Labelled(pool.triples, rounds.known == TRUE).take(rounds.is_drawn),
        pool.triples[unseen],
        how.replace(
            delta=_FOR_VERDICTS * delta, precision=how.precision if needs_ranking else None
        ),
        sampling="recorded" if sample.is_recorded else "attested",
        generated=audit.counts["generated"],
    )
    scores = np.array(result.model.margins(pool.triples), np.float64)
    scores[unseen] = result.margins
    certificate = _at_its_worst(result.certificate, learner, pool, rounds)
    known = labels_in(pool.triples, pool.in_graph)
    is_accepted = np.zeros(len(pool), bool)
    if how.precision is not None:
        audit = _with_accepted(audit, sample, learner, how.replace(delta=delta), scores)
        is_accepted[cast(Claim, audit.claim).rows] = True
    rows, labels = rounds.labelled()
    learned = Labelled(pool.triples[rows], labels)
    verdicts = pool.frame(
        unseen,
        score=result.margins,
        verdict=result.verdicts,
        accepted=is_accepted[unseen],
        known=known[unseen],
        **pool.notes(unseen, pool.known if pool.known.size else learned),
    )
    # Whatever the claims depend on, beside the labels, tells this try from another.
    outcome = hashlib.sha256(f"{sample.digest} {how.precision} {how.method}".encode())
    for array in (learner.rest, learner.margins, result.margins):
        outcome.update(array.tobytes())
    name = sample.digest[:_TAG] + outcome.hexdigest()
    tries = other_tries("audits", pool.inputs.fingerprint, [name], how.delta)
    tags = {each[:_TAG] for each in tries}
    others = [*tries.values(), *(x for k, x in sample.other_deltas.items() if k[:_TAG] not in tags)]
    return dataclasses.replace(
        audit,
        certificate=certificate,
        verdicts=verdicts,
        fitted=_fitted(pool, learned, result.model),
        counts=audit.counts | {"other_audits": len(others)},
        delta=total_risk(how.delta, sum(others)),
    )


def _at_its_worst(bound: Certificate, learner: _Watched, pool: Pool, rounds: Rounds) -> Certificate:
    """Counts each unclear held-out row as an error. `certify_pool` took it to be false."""
    rows = rows_in(learner.rest, pool.triples)
    is_unclear = rounds.is_drawn[rows] & ~np.isin(rounds.known[rows], (TRUE, FALSE))
    if not is_unclear.any():
        return bound
    errors = int(bound.terms["certifying_errors"] + np.sum(learner.margins[is_unclear] < 0))
    most = max_unseen_errors(errors, bound.num_certifying, bound.num_unseen, bound.delta)
    terms: dict[str, float] = {"certifying_errors": errors}
    return dataclasses.replace(bound, max_errors=most, baseline_errors=most, terms=terms)


def _with_accepted(
    audit: Audit, sample: LabelledSample, learner: _Watched, how: CertifyOptions, scores: np.ndarray
) -> Audit:
    """Walks down the ranking of the model that saw no held-out label, as `reed audit` does."""
    pool, rounds = sample.pool, sample.ledger.rounds
    target, delta = cast(float, how.precision), _FOR_ACCEPTED * how.delta
    # Shuffled, or triples with equal scores would be walked in the order of their names.
    order = np.random.default_rng(0).permutation(len(learner.rest))
    order = order[np.argsort(-learner.margins[order], kind="stable")]
    rows, margins = rows_in(learner.rest, pool.triples)[order], learner.margins[order]
    bet = sample_bet(int(rounds.is_drawn[rows].sum()), target)
    steps = walk_sample(rows, rounds.is_drawn[rows], int(np.sum(margins > 0)), bet)
    claims = rounds.claims(steps, delta)
    claim, true = claims.largest(target), np.flatnonzero(rounds.labels == TRUE)
    reach = 1 + int(np.flatnonzero(np.isin(rows, claim.rows)).max(initial=-1))
    passed, threshold = rows[:reach][steps.drawn[:reach]], float(margins[reach - 1])
    acceptance = Acceptance(
        delta=delta,
        sampling="recorded" if sample.is_recorded else "attested",
        caveats=(),
        num_unseen=audit.counts["unlabelled"],
        target=target,
        threshold=threshold if reach else None,
        certifying_passed=len(passed),
        certifying_false=int(np.sum(rounds.known[passed] != TRUE)),
        num_thresholds=1,
        best_precision=claims.highest_precision,
        num_accepted=len(claim.rows),
        max_false=min(claim.max_false, len(claim.rows)),
    )
    certified = claim.rows[np.argsort(pool.places[claim.rows])]
    return dataclasses.replace(
        audit,
        acceptance=acceptance,
        claim=claim,
        accepted=pool.accepted(
            true, certified, scores, known=labels_in(pool.triples, pool.in_graph)
        ),
        precisions=_precisions(pool, claims, true),
    )


def _precisions(pool: Pool, claims: Claims, true: np.ndarray) -> pd.DataFrame:
    """Lets the user choose another target from this run, since a second run is a second try."""
    alone = 1 - claims.corrected / max(claims.labelled, 1)
    rows, best = [true], [np.full(len(true), max(alone, claims.highest_precision))]
    for each in claims.bounds:  # a sample has one level, so its sets only grow
        from_here = np.maximum.accumulate(claims.precisions(each)[::-1])[::-1]
        is_in_some = (each.changes > 0) & (from_here > 0)
        rows.append(each.rows[is_in_some])
        best.append(from_here[is_in_some])
    triples = pool.triples[np.concatenate(rows)]
    return named(pool.vocabulary, triples, certified_precision=np.concatenate(best))


def _fitted(pool: Pool, labelled: Labelled, classifier: Classifier) -> Fitted:
    seen, none = Labelled.join([pool.known, labelled]), Labelled.empty()
    dataset = Dataset("audit", pool.vocabulary, seen, none, none)
    if isinstance(classifier, JudgedPool):
        return dataclasses.replace(Fitted.of(classifier.model, dataset), judge=classifier.judge)
    return Fitted.of(cast(Model, classifier), dataset)
