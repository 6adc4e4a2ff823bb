"""The records that `certify_pool` returns. Claims are stored as counts, so nothing is rounded."""

import dataclasses
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from reed_jax.certificates import wording
from reed_jax.certificates.learner import Classifier
from reed_jax.certificates.wording import confidence, percent
from reed_jax.options.declare import given


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Claim:
    """A statement about a pool's unlabelled triples that is wrong with chance at most `delta`."""

    delta: float
    sampling: str  # how the labelled triples were chosen: a key of `SAMPLING`
    caveats: tuple[str, ...]  # further reasons why this is no guarantee
    num_unseen: int
    held_out: bool = False  # the unseen triples are a data set's own, and their labels went unread

    _DERIVED: ClassVar[tuple[str, ...]] = ()

    @property
    def objections(self) -> tuple[str, ...]:
        """Why this is not a guarantee; empty if it is one."""
        reason = wording.SAMPLING[self.sampling]
        return self.caveats if reason is None else (reason, *self.caveats)

    @property
    def is_guarantee(self) -> bool:
        return not self.objections

    @property
    def assumptions(self) -> tuple[str, ...]:
        evidence = wording.EVIDENCE.get(self.sampling, "not known to hold")
        scope = (wording.HELD_OUT,) if self.held_out else ()
        return (f"{wording.UNIFORM} ({evidence}).", *wording.ASSUMPTIONS, *scope)

    @property
    def _unseen(self) -> str:
        return "validation and test triples" if self.held_out else "unlabelled triples"

    def as_dict(self) -> dict[str, Any]:
        """The fields and what follows from them, ready for JSON."""
        derived = (*self._DERIVED, "is_guarantee", "objections", "assumptions")
        entries = {name: getattr(self, name) for name in derived} | dataclasses.asdict(self)
        return {name: list(x) if isinstance(x, tuple) else x for name, x in entries.items()}

    @classmethod
    def from_dict(cls, entries: Mapping[str, Any]) -> Self:
        """The inverse of `as_dict`. A field that an older record lacks takes its default."""
        fields = given(entries, cls)
        fields |= {name: tuple(x) for name, x in fields.items() if isinstance(x, list)}
        return cls(**fields)

    def _headline(self, claim: str) -> str:
        if self.is_guarantee:
            return f"With {confidence(self.delta)} confidence, {claim}"
        return (
            f"Not a guarantee. {' '.join(self.objections)} If the assumptions held, then with "
            f"{confidence(self.delta)} confidence {claim}"
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Certificate(_Claim):
    """At most `max_errors` of the `num_unseen` unlabelled triples are misclassified."""

    max_errors: int
    method: str  # holdout, pac-bayes or disagreement; for `best`, the one that won
    prior: str | None  # for pac-bayes
    num_methods: int  # how many methods shared delta
    num_train: int  # labelled triples outside the bound: they built g or the prior
    num_certifying: int
    num_true: int  # among all the labelled triples
    baseline_errors: int | None  # the hold-out bound on g, at delta; None if there is no g
    terms: dict[str, float]  # the method's own quantities
    certify_seed: int
    num_generated: int | None = None  # false triples of the pool that were sampled; None if unknown

    _DERIVED = ("bound", "holdout_baseline", "majority_error", "beats_majority", "generated_share")

    @property
    def bound(self) -> float:
        """The bound on the error rate over the unlabelled triples."""
        return self.max_errors / self.num_unseen

    @property
    def holdout_baseline(self) -> float | None:
        return None if self.baseline_errors is None else self.baseline_errors / self.num_unseen

    @property
    def _pool_size(self) -> int:
        return self.num_train + self.num_certifying + self.num_unseen

    @property
    def generated_share(self) -> float | None:
        """How much of the pool is negatives that were sampled. None if that is not known."""
        return None if self.num_generated is None else self.num_generated / self._pool_size

    @property
    def _majority(self) -> Fraction:
        true = Fraction(self.num_true, self.num_train + self.num_certifying)
        return min(true, 1 - true)

    @property
    def majority_error(self) -> float:
        """The error of always giving the commoner label, estimated from the labelled triples."""
        return float(self._majority)

    @property
    def beats_majority(self) -> bool:
        """Whether the bound is below the error of always giving the commoner label."""
        return Fraction(self.max_errors, self.num_unseen) < self._majority

    def explain(self) -> str:
        """The certificate in plain words, one statement a line. Bounds are rounded up."""
        lines = [
            self._headline(
                f"the model is wrong on at most {self.max_errors:,} of the {self.num_unseen:,} "
                f"{self._unseen} ({self._rate(self.max_errors)})."
            ),
            f"Always giving the commoner label would be wrong on about {self.majority_error:.1%} "
            "(estimated from the labelled triples, not certified). "
            + ("The bound beats that." if self.beats_majority else "The bound does not beat that."),
            wording.METHODS[self.method].format(**dataclasses.asdict(self), **self.terms),
            wording.generated(self.num_generated, self._pool_size),
        ]
        if self.num_generated and self.prior == "label-free":
            lines.append(wording.EASY_PRIOR)
        if self.num_methods > 1:
            lines.append(f"The bound pays for choosing among {self.num_methods} methods.")
        if self.baseline_errors is None:
            lines.append("No labels were held out, so there is no hold-out baseline.")
        elif self.method != "holdout" or self.num_methods > 1:
            lines.append(
                "For comparison only: a plain hold-out certificate, for the model trained without "
                f"the held-out labels, would have given {self._rate(self.baseline_errors)}."
            )
        return "\n".join([*lines, "This assumes:", *(f"- {line}" for line in self.assumptions)])

    def _rate(self, errors: int) -> str:
        return percent(Fraction(errors, self.num_unseen), up=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Acceptance(_Claim):
    """At most `max_false` of the `num_accepted` accepted triples are false.

    It and the `Certificate` each get half of the delta that was asked for, so they hold together.
    """

    target: float  # the precision asked for
    threshold: float | None  # on g's margin, which must reach it; None if nothing is accepted
    num_accepted: int
    max_false: int
    certifying_passed: int  # held-out triples that reach the threshold
    certifying_false: int  # the false ones among those
    num_thresholds: int  # how many shared delta
    best_precision: float  # the highest certified at any threshold
    # Every set that was tested, the largest first: its `threshold`, `num_accepted` and `max_false`.
    # Their bounds hold together.
    sets: tuple[dict[str, float], ...] = ()

    _DERIVED = ("precision",)

    @property
    def precision(self) -> float | None:
        """The lower bound on the share of accepted triples that are true."""
        if not self.num_accepted:
            return None
        return (self.num_accepted - self.max_false) / self.num_accepted

    def precisions(self, margins: np.ndarray) -> np.ndarray:
        """For each of g's margins, the highest precision certified for a set that holds it, or 0.

        The triples whose value reaches a target are the accepted set for that target.
        """
        best = np.zeros(len(margins))
        for each in self.sets:
            precision = (each["num_accepted"] - each["max_false"]) / each["num_accepted"]
            best = np.where(margins >= each["threshold"], np.maximum(best, precision), best)
        return best

    def explain(self) -> str:
        """The result in plain words, one statement a line. Precision is rounded down."""
        if not self.num_accepted:
            best = percent(Fraction(repr(self.best_precision)), up=False)
            lines = [
                f"None of the {self.num_unseen:,} {self._unseen} can be certified at a "
                f"precision of {100 * self.target:.10g}% with {confidence(self.delta)} confidence.",
                f"The highest precision within reach was {best}. The guarantee covers every set "
                "that this run tested, but not a choice between runs.",
                "A larger sample may reach more, but keeping the best of k audits needs delta / k "
                "for each.",
            ]
            return "\n".join(lines + [f"Not a guarantee. {line}" for line in self.objections])
        true = Fraction(self.num_accepted - self.max_false, self.num_accepted)
        lines = [
            self._headline(
                f"at least {percent(true, up=False)} of the {self.num_accepted:,} accepted triples "
                f"are true: at most {self.max_false:,} are false."
            ),
            f"They are the {self._unseen} ranked highest by the model trained without the "
            f"held-out labels. Of {self.certifying_passed:,} held-out triples ranked as high, "
            f"{self.certifying_false:,} were false.",
            "This covers the accepted set as a whole, not any one triple or part of it.",
            "It makes the same assumptions as the error bound. The confidence that both hold "
            f"together is at least {confidence(self.delta, claims=2)}.",
        ]
        return "\n".join(lines)


class CertifiedModel(NamedTuple):
    """A model and what is certified about it. Arrays follow the unlabelled triples' input order."""

    model: Classifier
    certificate: Certificate
    margins: np.ndarray  # float64 [u]: the very margins that the certificate covers
    reference: Classifier | None  # g, trained without the held-out labels, if there is one
    reference_margins: np.ndarray | None  # float64 [u]
    acceptance: Acceptance | None  # if a precision was asked for
    accepted: np.ndarray | None  # bool [u]; chosen by g's margins, whatever the method

    @property
    def verdicts(self) -> np.ndarray:
        """bool [u]. A tie or NaN reads as false, and the bound counts it as an error anyway."""
        return self.margins > 0
