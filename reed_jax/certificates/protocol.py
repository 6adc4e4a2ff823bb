"""One call from a partly labelled pool to a model with a certificate.

The order of the steps is the proof's: whatever must not depend on the certifying labels is
computed, and copied, before the learner sees one. See docs/proofs.md.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reed_jax.bounds.holdout import max_unseen_errors
from reed_jax.certificates import one_draw
from reed_jax.certificates.acceptance import accept
from reed_jax.certificates.learner import Classifier, Learner
from reed_jax.certificates.one_draw import Candidate
from reed_jax.certificates.records import Certificate, CertifiedModel
from reed_jax.certificates.split import Split, hold_out, margins_of, read_only, whole_pool
from reed_jax.certificates.wording import SAMPLING
from reed_jax.errors import InputError
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.declare import suggestion
from reed_jax.records import Labelled


class _Reference(NamedTuple):
    """g, with its margins on `split.pool` as they were before any certifying label was used."""

    model: Classifier
    margins: np.ndarray
    split: Split


def _fit_reference(learner: Learner[Any], whole: Split, options: CertifyOptions) -> _Reference:
    split = hold_out(whole, options.holdout_share, options.certify_seed)
    model = learner.fit(split.train, split.pool)
    return _Reference(model, margins_of(model, split.pool), split)


def _holdout(g: _Reference, delta: float) -> Candidate:
    split = g.split
    k = split.count_errors(g.margins)
    max_errors = max_unseen_errors(k, split.certifying.size, split.num_unseen, delta)
    margins = g.margins[split.unseen_rows]
    return Candidate("holdout", g.model, margins, max_errors, {"certifying_errors": k}, split)


def _disagreement(learner: Learner[Any], baseline: Candidate, whole: Split) -> Candidate:
    """errors(f) <= errors(g) + the unseen triples where they differ, or f has a tie or NaN."""
    rows, back = np.unique(whole.unseen_rows, return_inverse=True)
    unlabelled = read_only(whole.pool[rows])
    model = learner.refit(baseline.model, whole.certifying, unlabelled)
    margins = margins_of(model, unlabelled)[back]
    differ = int(np.sum(~(np.sign(margins) * np.sign(baseline.margins) > 0)))
    terms = {**baseline.terms, "reference_max_errors": baseline.max_errors, "disagreements": differ}
    max_errors = min(baseline.max_errors + differ, whole.num_unseen)
    return Candidate("disagreement", model, margins, max_errors, terms, baseline.split)


def _candidates(
    learner: Learner[Any], whole: Split, options: CertifyOptions
) -> tuple[list[Candidate], _Reference | None]:
    """The certified models to choose from, whose bounds all hold together; and g."""
    method, delta, seed = options.method, options.delta, options.certify_seed
    declared = None
    if method in ("pac-bayes", "best") and options.prior == "label-free":
        declared = one_draw.declare(learner, None, whole)  # before `fit` shows the learner a label
        if method == "pac-bayes" and options.precision is None:
            return [one_draw.certify_draw(learner, declared, delta, seed)], None
    g = _fit_reference(learner, whole, options)
    if method == "holdout":
        return [_holdout(g, delta)], g
    if method == "disagreement":
        return [_disagreement(learner, _holdout(g, delta), whole)], g
    declared = declared or one_draw.declare(learner, g.model, g.split)
    if method == "pac-bayes":
        return [one_draw.certify_draw(learner, declared, delta, seed)], g
    return [_holdout(g, delta / 2), one_draw.certify_draw(learner, declared, delta / 2, seed)], g


def certify_pool(
    learner: Learner[Any],
    labelled: Labelled,
    unlabelled: np.ndarray,
    options: CertifyOptions,
    *,
    sampling: str,
    caveats: Sequence[str] = (),
    generated: int | None = None,
    held_out: bool = False,
) -> CertifiedModel:
    """Trains a model, and bounds its errors on `unlabelled`, integer ids of shape [u, 3].

    `sampling` says how `labelled` was chosen from the pool of labelled and unlabelled triples:

        recorded    by a uniform draw that software made and recorded      a guarantee
        attested    by a uniform draw, on the user's word                  a guarantee
        given       by someone else's split, such as a benchmark's
        cover       by a split that puts every entity in training
        altered     by a draw after which the pool or sample changed
        unknown     in any other way

    `caveats` are sentences that name any other broken assumption. With one, the result is not a
    guarantee either. Ids must not depend on labels or on which triples are labelled: number the
    names of the whole pool in sorted order.

    The certificate states `generated`, how many of the pool's triples are sampled negatives. With
    `held_out`, it calls `unlabelled` the validation and test triples of a data set.
    """
    if sampling not in SAMPLING:
        raise InputError(f"sampling does not know {sampling!r}. {suggestion(sampling, SAMPLING)}")
    caveats = (caveats,) if isinstance(caveats, str) else tuple(caveats)
    if options.precision is not None:  # two claims, which must hold together
        options = options.replace(delta=options.delta / 2)
    whole = whole_pool(labelled, unlabelled)
    candidates, g = _candidates(learner, whole, options)
    chosen = min(candidates, key=lambda candidate: candidate.max_errors)
    baseline = None if g is None else _holdout(g, options.delta)
    certificate = Certificate(
        delta=options.delta,
        sampling=sampling,
        caveats=caveats,
        num_unseen=whole.num_unseen,
        max_errors=chosen.max_errors,
        method=chosen.method,
        prior=options.prior if chosen.method == "pac-bayes" else None,
        num_methods=len(candidates),
        num_train=chosen.split.train.size,
        num_certifying=chosen.split.certifying.size,
        num_true=int(whole.certifying.labels.sum()),
        baseline_errors=None if baseline is None else baseline.max_errors,
        terms=chosen.terms,
        certify_seed=options.certify_seed,
        num_generated=generated,
        held_out=held_out,
    )
    acceptance, accepted = None, None
    if g is not None and options.precision is not None:
        acceptance, accepted = accept(
            g.margins, g.split, options.precision, options.delta, sampling=sampling, caveats=caveats
        )
        acceptance = dataclasses.replace(acceptance, held_out=held_out)
    return CertifiedModel(
        model=chosen.model,
        certificate=certificate,
        margins=chosen.margins,
        reference=None if baseline is None else baseline.model,
        reference_margins=None if baseline is None else baseline.margins,
        acceptance=acceptance,
        accepted=accepted,
    )
