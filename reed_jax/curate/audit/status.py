"""Where an audit in rounds stands: in words, as JSON, and as a page that needs no other file."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from reed_jax.certificates.wording import confidence, percent
from reed_jax.curate.audit.ledger import Ledger
from reed_jax.curate.audit.pool import Pool
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, UNSURE, Claim
from reed_jax.version import __version__

ASSUMPTION = (
    "The labels are right: the claim is about what the same labelling would say of the rest."
)
SCOPE = "The claim covers the set as a whole: not any one triple, nor a part such as one relation."
_OTHER_PRECISIONS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7)
_RELATIONS_SHOWN, _EXAMPLES = 20, 3
_NOTES = {
    "blank": "Rows left blank or unsure: {:,}. The bounds take them at their worst, so labelling "
    "them may certify more.",
    "disputed": "Triples whose labels contradict each other, at once or in turn: {:,}. The bounds "
    "allow for either, which can shorten the accepted set a good deal.",
    "duplicates": "Rows that repeat another candidate, and were merged: {:,}.",
    "known_left_out": "Candidates that were in the graph at the start, and are left out: {:,}.",
    "known_in_pool": "Other candidates that are in the graph: {:,}. They stay candidates, and are "
    "not learned from as facts.",
    "known_withheld": "Facts that were not learned from, since they join a candidate's entities "
    "and may follow from a label: {:,}. A graph that `reed sample` was given is used whole.",
    "generated": "Candidates that are generated negatives: {:,}. They are easier to reject than "
    "real mistakes.",
}


def share(value: float) -> str:
    """A precision that the user asked for, as a percentage."""
    return f"{100 * value:.10g}%"


def label_counts(rounds: Rounds) -> dict[str, int]:
    labels = rounds.labels
    return {
        "labelled_true": int(np.sum(labels == TRUE)),
        "labelled_false": int(np.sum(labels == FALSE)),
        "disputed": int(np.sum(rounds.known == DOUBTFUL)),
        "blank": int(np.sum(rounds.is_drawn & np.isin(labels, (NO_LABEL, UNSURE)))),
    }


def total_risk(delta: float, others: float) -> float:
    """The chance that this try or any of the others has made a false claim."""
    return min(round(delta + others, 12), 1.0)


def notes_on(counts: dict[str, int], delta: float) -> list[str]:
    """Whatever a reader should know beside the claims, whose risk is `delta`."""
    notes = [text.format(counts[name]) for name, text in _NOTES.items() if counts[name]]
    if others := counts["other_audits"]:
        tries = f"Other tries at these candidates: {others:,}. Any of them could have been kept"
        notes.insert(0, f"{tries}, so the confidence that remains is {confidence(delta)}.")
    return notes


def claim_in_words(claim: Claim, precision: float) -> list[str]:
    """The claim, and what it says of the unlabelled triples. Both are rounded to the safe side."""
    certified, most = len(claim.rows), claim.max_false
    if not certified:
        return [f"no unlabelled triple is certified at a precision of {share(precision)}."]

    def true(size: int) -> str:
        return percent(Fraction(max(size - most, 0), size), up=False)

    which = "certified triples" if claim.size == certified else "triples in accepted.csv"
    lines = [
        f"at least {true(claim.size)} of the {claim.size:,} {which} are true: at most {most:,} "
        "are false."
    ]
    if claim.size > certified:
        lines.append(
            f"{claim.size - certified:,} of them were labelled true. The other {certified:,} are "
            f"at least {true(certified)} true."
        )
    return [*lines, SCOPE]


def claim_as_dict(claim: Claim, rows: int) -> dict[str, Any]:
    """`rows` is the length of accepted.csv."""
    certified = len(claim.rows)
    unlabelled = max(certified - claim.max_false, 0) / certified if certified else None
    return {
        "accepted_rows": rows,
        "accepted": certified,
        "max_false": claim.max_false,
        "certified_precision": claim.precision,
        "unlabelled_precision": unlabelled,
    }


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AuditStatus:
    """What an `Auditor` has certified so far, and the sheet that it needs next."""

    next_sheet: Path | None  # None once the audit is finished
    sheet: pd.DataFrame | None  # the rows that await a label
    # head, relation, tail, basis ("certified" or "labelled"), score and the candidates' columns
    triples: pd.DataFrame
    budget: int
    precision: float  # the one asked for
    delta: float  # the audit's own, and those of the other tries at its candidates
    counts: dict[str, int]
    claim: Claim
    highest_precision: float
    by_precision: list[dict[str, Any]]  # what each of some other targets would accept now
    history: list[dict[str, int]]  # the audit after each round, at today's precision
    remarks: tuple[str, ...]  # on the sheets and the inputs
    ledger_sha256: str

    @property
    def labels_used(self) -> int:
        """How many drawn triples have an answer."""
        return self.counts["labels_used"]

    @property
    def accepted(self) -> int:
        """How many unlabelled triples are certified."""
        return len(self.claim.rows)

    @property
    def max_false(self) -> int:
        """The bound on how many of `triples` are false."""
        return self.claim.max_false

    @property
    def certified_precision(self) -> float | None:
        """The bound on the share of `triples` that are true. None if all of them are labelled."""
        return self.claim.precision

    @property
    def is_guarantee(self) -> bool:
        """True, unless so many audits were tried that no confidence remains."""
        return self.delta < 1

    @property
    def headline(self) -> str:
        """The claim in one sentence, rounded to the safe side."""
        opening = f"With {confidence(self.delta)} confidence" if self.accepted else "So far"
        return f"{opening}, {claim_in_words(self.claim, self.precision)[0]}"

    @property
    def notes(self) -> list[str]:
        """Whatever a reader should know beside the claim."""
        return [*notes_on(self.counts, self.delta), *self.remarks]

    def _next_step(self) -> str:
        if self.next_sheet is None:
            if not self.counts["undecided"]:
                return "Finished: every candidate is certified or was drawn."
            return "Finished: the budget is spent. To go on, raise --budget."
        waiting, rows = self.counts["awaited"], self.counts["last_round"]
        if waiting < rows:
            return (
                f"Next: {waiting:,} of the last round's {rows:,} rows have no label. Label them in "
                f"{self.next_sheet} and run this again, or give --move-on to leave them blank."
            )
        return (
            f"Next: put true, false or unsure in the label column of {self.next_sheet} ({rows:,} "
            "rows), save it, and run this again."
        )

    def explain(self) -> str:
        """The status in plain words."""
        counts = self.counts
        lines = [
            f"{self.labels_used:,} of {counts['candidates']:,} candidates are labelled, "
            f"{counts['labelled_true']:,} of them true. The budget is {self.budget:,}.",
            self.headline,
            *claim_in_words(self.claim, self.precision)[1:],
        ]
        highest = {
            x["accepted_rows"]: x["precision"] for x in self.by_precision[::-1] if x["accepted"]
        }
        others = [
            f"{n:,} at {share(p)}" for n, p in sorted(highest.items()) if n != len(self.triples)
        ]
        if others:
            lines.append(f"Another --precision would accept {', '.join(others)}.")
        parts = ["\n".join(lines), "\n".join(self.notes), self._next_step()]
        return "\n\n".join(part for part in parts if part)

    def as_dict(self) -> dict[str, Any]:
        """Everything but the triples, ready for JSON."""
        return {
            "next_sheet": self.next_sheet and str(self.next_sheet),
            **claim_as_dict(self.claim, len(self.triples)),
            "is_guarantee": self.is_guarantee,
            "precision": self.precision,
            "delta": self.delta,
            "budget": self.budget,
            **self.counts,
            "highest_precision": self.highest_precision,
            "by_precision": self.by_precision,
            "history": self.history,
            "forecasts": [],
            "notes": self.notes,
            "assumptions": [ASSUMPTION, SCOPE],
            "ledger_sha256": self.ledger_sha256,
        }

    def __repr__(self) -> str:
        return self.explain()


def _sizes(rounds: Rounds, claim: Claim) -> dict[str, int]:
    certified = len(claim.rows)
    return {"accepted": certified, "accepted_rows": certified + int(np.sum(rounds.labels == TRUE))}


def _milestone(rounds: Rounds, precision: float) -> dict[str, int]:
    return {
        "labels": int(np.sum(rounds.labels != NO_LABEL)),
        "labelled_true": int(np.sum(rounds.labels == TRUE)),
        **_sizes(rounds, rounds.claims().largest(precision)),
    }


def status_of(
    ledger: Ledger,
    pool: Pool,
    log_odds: np.ndarray,
    next_sheet: Path | None,
    sheet: pd.DataFrame | None,
    remarks: Sequence[str],
    more_counts: dict[str, int],
    other_risk: float,
) -> AuditStatus:
    """`sheet` has the rows that `next_sheet` awaits. `other_risk` is from the other tries."""
    rounds, settings, closed = ledger.rounds, ledger.settings, ledger.num_closed
    claims, precision = rounds.claims(), settings["precision"]
    claim = claims.largest(precision)
    certified = claim.rows[np.argsort(-log_odds[claim.rows], kind="stable")]
    counts = pool.counts | label_counts(rounds) | more_counts
    awaited = 0 if sheet is None else len(sheet)
    counts |= {
        "rounds": closed,
        "labels_used": int(np.sum(rounds.labels != NO_LABEL)),
        "blank": counts["blank"] - awaited,
        "awaited": awaited,
        "last_round": len(rounds.rounds[-1].drawn),
        "undecided": int(np.sum(~np.delete(rounds.is_drawn, certified))),
    }
    return AuditStatus(
        next_sheet=next_sheet,
        sheet=sheet,
        triples=pool.accepted(np.flatnonzero(rounds.labels == TRUE), certified, log_odds),
        budget=settings["budget"],
        precision=precision,
        delta=total_risk(rounds.delta, other_risk),
        counts=counts,
        claim=claim,
        highest_precision=claims.highest_precision,
        by_precision=[
            {"precision": target, **_sizes(rounds, claims.largest(target))}
            for target in sorted({precision, *_OTHER_PRECISIONS}, reverse=True)
        ],
        history=[_milestone(rounds.after(count), precision) for count in range(1, closed + 1)],
        remarks=tuple(remarks),
        ledger_sha256=ledger.hashes[-1],
    )


def _by_relation(status: AuditStatus, pool: Pool, rounds: Rounds) -> list[dict[str, Any]]:
    """The relations with the most accepted triples. Examples span the ranking, down to its end."""
    relations = np.array(pool.vocabulary.relations, object)[pool.triples[:, 1]]
    flags = {"candidates": 1, "true": rounds.labels == TRUE, "false": rounds.labels == FALSE}
    table = pd.DataFrame(flags).groupby(relations).sum()
    table.insert(1, "accepted", status.triples["relation"].value_counts())
    table = table.fillna(0).astype(int).sort_values(["accepted", "candidates"], ascending=False)
    entries = []
    for name, counts in table[:_RELATIONS_SHOWN].iterrows():
        rows = status.triples[status.triples["relation"] == name]
        if (rows["basis"] == "certified").any():
            rows = rows[rows["basis"] == "certified"]
        spread = np.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES)).astype(int)
        examples = rows.iloc[spread][["head", "tail"]].to_numpy().tolist()
        entries.append({"name": name, "examples": examples, **counts.to_dict()})
    return entries


def report_page(status: AuditStatus, pool: Pool, rounds: Rounds, name: str) -> str:
    """`name` is that of the candidates' file."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reed_jax.curate.audit"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, share=share)
    return environment.get_template("report.html").render(
        name=name,
        status=status,
        counts=status.counts,
        details=claim_in_words(status.claim, status.precision)[1:],
        relations=_by_relation(status, pool, rounds),
        num_relations=len(np.unique(pool.triples[:, 1])),
        confidence=confidence(status.delta),
        assumption=ASSUMPTION,
        version=__version__,
    )
