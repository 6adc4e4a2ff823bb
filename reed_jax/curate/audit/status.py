"""Where an audit in rounds stands, in words and as JSON."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.certificates.wording import confidence, percent
from reed_jax.curate.audit.columns import note_column
from reed_jax.curate.audit.ledger import Ledger
from reed_jax.curate.audit.pool import AuditPool
from reed_jax.curate.audit.progress import Forecast, Progress, progress_of
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE

ASSUMPTIONS = (
    "The labels are right. The claim is about what the same labelling would say of the other "
    "triples.",
    "Whoever chose the settings did not use the seed to foresee the draws.",
    "This audit was not picked as the best of several on these candidates.",
)
SCOPE = (
    "The claim covers the certified triples as a whole: not any one of them, nor a part such as "
    "one relation."
)
_NOTES = {
    "blank": "Rows left blank: {:,}. The bound allows for their being false, so labelling them, "
    "on their own sheets, may certify more.",
    "disputed": "Triples that were labelled both true and false, at once or in turn: {:,}. The "
    "bound allows for either.",
    "duplicates": "Rows that repeat another candidate, and were merged: {:,}.",
    "known_left_out": "Candidates that were in the graph at the start, and are left out: {:,}.",
    "known_in_pool": "Candidates that the graph has gained since the start: {:,}. They stay in the "
    "audit, and are not trained on as facts.",
    "generated": "Candidates that are generated negatives: {:,}. They are easier to reject than "
    "real mistakes.",
}


def share(value: float) -> str:
    """A precision that the user asked for, as a percentage."""
    return f"{100 * value:.10g}%"


def roughly(count: int) -> str:
    """To two figures, as befits a forecast."""
    return f"{float(f'{count:.2g}'):,.0f}"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AuditStatus:
    """What an `Auditor` has certified so far, and the sheet that it needs next."""

    next_sheet: Path | None  # None once the audit is finished
    sheet: pd.DataFrame | None  # the rows of that sheet, with a blank label
    # head, relation, tail, basis ("certified" or "labelled"), score and the candidates' columns
    triples: pd.DataFrame
    budget: int
    precision: float  # the one asked for
    delta: float
    counts: dict[str, int]
    progress: Progress
    remarks: tuple[str, ...]  # on the sheets and the inputs
    ledger_sha256: str

    @property
    def labels_used(self) -> int:
        """How many drawn triples have a label."""
        return self.counts["labels_used"]

    @property
    def accepted(self) -> int:
        """How many unlabelled triples are certified."""
        return len(self.progress.claim.rows)

    @property
    def max_false(self) -> int:
        """The bound on how many of the certified triples are false."""
        return self.progress.claim.max_false

    @property
    def certified_precision(self) -> float | None:
        """The bound on the share of the certified triples that are true. None if there are none."""
        return self.progress.claim.precision

    @property
    def is_guarantee(self) -> bool:
        """Always true, since an audit refuses whatever it can see would void it."""
        return True

    @property
    def headline(self) -> str:
        """The claim in one sentence, rounded to the safe side."""
        if not self.accepted:
            yet = " yet" if self.next_sheet else ""
            return (
                f"No unlabelled triple is certified at a precision of {share(self.precision)}{yet}."
            )
        true = percent(Fraction(self.accepted - self.max_false, self.accepted), up=False)
        return (
            f"With {confidence(self.delta)} confidence, at least {true} of the {self.accepted:,} "
            f"certified triples are true: at most {self.max_false:,} are false."
        )

    @property
    def notes(self) -> list[str]:
        """Whatever a reader should know beside the claim."""
        counts, notes = self.counts, []
        if others := counts["other_audits"]:
            notes.append(
                f"Other audits of these candidates were begun: {others:,}. If you keep the best of "
                f"the {others + 1:,}, the confidence is only {confidence(self.delta, others + 1)}, "
                "or less if another had a larger --delta."
            )
        if self.next_sheet and (aim := self.progress.aim) and aim < self.precision:
            notes.append(
                f"A precision of {share(self.precision)} looks out of reach with this budget, so "
                f"the sheets aim at {share(aim)}. You may ask for either at any time."
            )
        return [
            *notes,
            *(x.format(counts[k]) for k, x in _NOTES.items() if counts[k]),
            *self.remarks,
        ]

    def outlook(self, forecast: Forecast) -> str:
        """One of `progress.forecasts`, in words."""
        if forecast.high <= self.accepted:
            return "probably no more" if self.accepted else "probably none"
        if not forecast.accepted:
            return f"perhaps none, or up to {roughly(forecast.high)}"
        span = f"{roughly(forecast.low)} to {roughly(forecast.high)}"
        return f"about {roughly(forecast.accepted)} ({span})"

    def _next_step(self) -> str:
        if self.next_sheet is None or self.sheet is None:
            if not self.counts["undecided"]:
                return "Finished: every candidate is certified or was drawn."
            return "Finished: the budget is spent. To go on, raise --budget."
        waiting, rows = self.counts["awaited"], len(self.sheet)
        if waiting < rows:
            return (
                f"Next: {waiting:,} of the {rows:,} rows of {self.next_sheet} are still blank. "
                "Label them and run this again, or give --move-on to leave them blank."
            )
        return (
            f"Next: put true or false in the label column of {self.next_sheet} ({rows:,} rows), "
            "save it, and run this again."
        )

    def explain(self) -> str:
        """The status in plain words."""
        counts = self.counts
        lines = [
            f"{self.labels_used:,} of {counts['candidates']:,} candidates are labelled, "
            f"{counts['labelled_true']:,} of them true. The budget is {self.budget:,}.",
            self.headline,
        ]
        if self.accepted:
            lines.append(SCOPE)
        highest = {n: p for p, n in reversed(self.progress.by_precision.items())}
        others = {p: n for n, p in sorted(highest.items()) if n not in (0, self.accepted)}
        if others:
            listing = ", ".join(f"{n:,} at {share(p)}" for p, n in others.items())
            lines.append(f"Another --precision would certify {listing}.")
        if self.progress.forecasts:
            lines.append(f"Likely to be certified at {share(self.precision)} (not a guarantee):")
            lines += [
                f"- {x.budget:,} labels in all: {self.outlook(x)}" for x in self.progress.forecasts
            ]
        parts = ["\n".join(lines), "\n".join(self.notes), self._next_step()]
        return "\n\n".join(part for part in parts if part)

    def as_dict(self) -> dict[str, Any]:
        """Everything but the triples, ready for JSON."""
        progress = self.progress
        return {
            "next_sheet": self.next_sheet and str(self.next_sheet),
            "accepted": self.accepted,
            "max_false": self.max_false,
            "certified_precision": self.certified_precision,
            "is_guarantee": self.is_guarantee,
            "precision": self.precision,
            "delta": self.delta,
            "budget": self.budget,
            **self.counts,
            "highest_precision": progress.highest_precision,
            "by_precision": [
                {"precision": p, "accepted": n} for p, n in progress.by_precision.items()
            ],
            "history": [each._asdict() for each in progress.history],
            "forecasts": [each._asdict() for each in progress.forecasts],
            "notes": self.notes,
            "assumptions": [*ASSUMPTIONS, SCOPE],
            "ledger_sha256": self.ledger_sha256,
        }

    def __repr__(self) -> str:
        return self.explain()


def status_of(
    ledger: Ledger,
    pool: AuditPool,
    log_odds: np.ndarray,
    next_sheet: Path | None,
    remarks: Sequence[str],
    generated: int,
) -> AuditStatus:
    rounds, settings, closed = ledger.rounds, ledger.settings, ledger.num_closed
    progress = progress_of(rounds, closed, log_odds, settings["budget"], settings["precision"])
    true, certified = np.flatnonzero(rounds.labels == TRUE), progress.claim.rows
    rows = np.concatenate([true, certified[np.argsort(-log_odds[certified], kind="stable")]])
    basis = np.repeat(["labelled", "certified"], [len(true), len(certified)])
    note = note_column(pool.triples[rows], pool.known)
    is_blank = rounds.is_drawn & (rounds.labels == NO_LABEL)
    awaited = is_blank[rounds.rounds[-1].drawn].sum() if next_sheet else 0
    counts = {
        "candidates": len(pool),
        "rounds": closed,
        "labels_used": np.sum(rounds.labels != NO_LABEL),
        "labelled_true": len(true),
        "labelled_false": np.sum(rounds.labels == FALSE),
        "disputed": np.sum(rounds.known == DOUBTFUL),
        "blank": is_blank.sum() - awaited,
        "awaited": awaited,
        "undecided": np.sum(~np.delete(rounds.is_drawn, certified)),
        "duplicates": pool.duplicates,
        "known_left_out": len(ledger.opening.left_out),
        "known_in_pool": pool.known_in_pool,
        "generated": generated,
        "other_audits": settings["other_audits"],
    }
    return AuditStatus(
        next_sheet=next_sheet,
        sheet=pool.sheet(rounds) if next_sheet else None,
        triples=pool.frame(rows, basis=basis, score=log_odds[rows], **note),
        budget=settings["budget"],
        precision=settings["precision"],
        delta=rounds.delta,
        counts={name: int(count) for name, count in counts.items()},
        progress=progress,
        remarks=tuple(remarks),
        ledger_sha256=ledger.hashes[-1],
    )
