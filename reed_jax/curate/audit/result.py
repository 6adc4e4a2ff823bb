"""The result of `certify`, in words, as JSON and as a folder."""

import contextlib
import dataclasses
from fractions import Fraction
from pathlib import Path
from typing import Any

import pandas as pd

from reed_jax.certificates.records import Acceptance, Certificate
from reed_jax.certificates.wording import confidence, percent
from reed_jax.curate.audit.accuracy import TrueShare
from reed_jax.curate.audit.draws import Draw
from reed_jax.curate.audit.ledger import LEDGER
from reed_jax.curate.audit.status import (
    ASSUMPTION,
    claim_as_dict,
    claim_in_words,
    notes_on,
)
from reed_jax.curate.audit.walk import Claim
from reed_jax.curate.fitted import Fitted
from reed_jax.errors import InputError
from reed_jax.io.atomic import staged_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.triple_table import ROLES
from reed_jax.io.versioned import header, json_bytes, read_versioned
from reed_jax.io.writing import RDF_SUFFIXES, check_base, write_draft
from reed_jax.options.audit import AuditOptions
from reed_jax.saving.exports import retire_export
from reed_jax.saving.models import MODEL_FILES, save_model

FORMAT_VERSION = 1
ACCEPTED, VERDICTS, STATUS = "accepted.csv", "verdicts.csv", "status.json"
_TEXT, _CERTIFICATE = CERTIFICATES = ("certificate.txt", "certificate.json")
_PRECISIONS, _ACCURACY = "precisions.csv", "accuracy.csv"


def audit_outputs(out: PathLike, format: str) -> list[str]:
    """The files that saving replaces. An earlier accepted set goes, whatever its format."""
    if (as_path(out) / STATUS).exists() or any(as_path(out).glob("round-1.*")):
        raise InputError(f"{out} holds an audit in rounds, which is never replaced. Change --out.")
    formats = ["csv", format]
    with contextlib.suppress(InputError):
        earlier = read_versioned(as_path(out) / _CERTIFICATE, "audit", FORMAT_VERSION)
        formats.append(AuditOptions(format=earlier.get("accepted_format", "csv")).format)
    names = ("accepted", "accepted-not-certified")  # earlier releases wrote the second
    accepted = [f"{name}.{each}" for each in dict.fromkeys(formats) for name in names]
    tables = [VERDICTS, *accepted, _PRECISIONS, _ACCURACY]
    return [*(f"model/{x}" for x in MODEL_FILES), *tables, LEDGER, *CERTIFICATES]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What one labelled sample certifies. All its claims hold together, with confidence 1 - delta.

    With `accuracy_only` it has only `true_share`, and whatever comes from a model is None.
    """

    certificate: Certificate | None  # the bound on wrong verdicts, at its own part of delta
    acceptance: Acceptance | None  # the bound on the unlabelled rows of `accepted`, likewise
    verdicts: pd.DataFrame | None  # head, relation, tail, score, verdict, accepted, known, the rest
    fitted: Fitted | None
    draw: Draw | None  # None for an attested sample
    counts: dict[str, int]
    _: dataclasses.KW_ONLY
    true_share: TrueShare | None = None  # how much of the pool is true
    delta: float = 1.0  # the one asked for, and those of the other tries at these candidates
    claim: Claim | None = None
    accepted: pd.DataFrame | None = None  # accepted.csv
    # Each triple of some certified set, and the highest precision of such a set. Those that reach
    # a target are its accepted set.
    precisions: pd.DataFrame | None = None
    remarks: tuple[str, ...] = ()  # on the sheet
    ledger: bytes = b""
    inputs: tuple[Path, ...] = ()  # the files that it was made from, which `save` never replaces

    @property
    def is_guarantee(self) -> bool:
        """True, unless so many samples were tried that no confidence remains."""
        return self.delta < 1

    @property
    def certified_unseen_error(self) -> float | None:
        """The bound on the share of wrong verdicts."""
        return self.certificate.bound if self.certificate else None

    @property
    def certified_precision(self) -> float | None:
        """The bound on the share of `accepted` that is true. None if all of it is labelled."""
        return self.claim.precision if self.claim else None

    @property
    def notes(self) -> list[str]:
        return [*notes_on(self.counts, self.delta), *self.remarks]

    def _claims(self) -> list[str]:
        claims = [f"Accuracy: {self.true_share.explain()}"] if self.true_share else []
        if self.claim and self.acceptance:
            lines = claim_in_words(self.claim, self.acceptance.target)
            if self.claim.precision is None:
                best = percent(Fraction(repr(self.acceptance.best_precision)), up=False)
                lines.append(
                    f"The highest that this sample certifies is {best}. `reed audit` puts its "
                    f"labels on the best candidates, and may reach more."
                )
            claims.append("Accepted: " + "\n".join(lines))
        if bound := self.certificate:
            rate = percent(Fraction(bound.max_errors, bound.num_unseen), up=True)
            claims.append(
                f"Verdicts: the model is wrong on at most {bound.max_errors:,} of the "
                f"{bound.num_unseen:,} candidates outside the sample ({rate}).\nAlways giving the "
                f"commoner label would be wrong on about {bound.majority_error:.1%} (an estimate)."
            )
        return claims

    def explain(self) -> str:
        """The audit in plain words."""
        opening = f"With {confidence(self.delta)} confidence, all of these hold together."
        assumptions = [ASSUMPTION]
        if self.certificate:
            assumptions.append("The model's options were chosen without looking at these labels.")
            if self.draw is None or self.draw.format_version < 2:
                assumptions.append("Its columns and its graph are older than any of these labels.")
        if self.draw is None:
            assumptions.append("The sample is uniform: you attested that, and there is no record.")
        return "\n\n".join([opening, *self._claims(), "\n".join([*self.notes, *assumptions])])

    def as_dict(self) -> dict[str, Any]:
        """Everything but the tables and the model, ready for JSON."""
        draw, rows = self.draw, 0 if self.accepted is None else len(self.accepted)
        return {
            "true_share": self.true_share and self.true_share.as_dict(),
            "is_guarantee": self.is_guarantee,
            "delta": self.delta,
            "certified_unseen_error": self.certified_unseen_error,
            **claim_as_dict(self.claim or Claim.empty(), rows),
            "objections": [],
            "notes": self.notes,
            **self.counts,
            "draw": draw and {"pool_sha256": draw.pool_sha256, "seed": draw.seed},
            "certificate": self.certificate and self.certificate.as_dict(),
            "acceptance": self.acceptance and self.acceptance.as_dict(),
            "config": self.fitted and self.fitted.model.config.as_dict(),
        }

    def save(
        self,
        out: PathLike,
        *,
        overwrite: bool = False,
        format: str = "csv",
        base: str | None = None,
    ) -> None:
        """The accepted set is written as csv, and also in `format`: jsonl, nt or ttl.

        `base` is as in `write_table`.
        """
        check_base(base)
        names = audit_outputs(out, AuditOptions(format=format).format)
        relations = self.true_share.per_relation if self.true_share else {}
        accuracy = pd.DataFrame({"relation": k, **x.as_dict()} for k, x in relations.items())
        tables = {VERDICTS: self.verdicts, _PRECISIONS: self.precisions, _ACCURACY: accuracy}
        tables[ACCEPTED] = tables[f"accepted.{format}"] = self.accepted
        with staged_folder(out, names, overwrite=overwrite, inputs=self.inputs) as draft:
            if self.fitted:
                save_model(self.fitted, draft / "model")
            for name, table in tables.items():
                if table is not None:
                    rows = table[list(ROLES)] if Path(name).suffix in RDF_SUFFIXES else table
                    write_draft(rows, draft / name, base)
            (draft / LEDGER).write_bytes(self.ledger)
            (draft / _TEXT).write_text(self.explain() + "\n", encoding="utf-8")
            content = header("audit", FORMAT_VERSION) | self.as_dict() | {"accepted_format": format}
            (draft / _CERTIFICATE).write_bytes(json_bytes(content))
            retire_export(as_path(out) / "model")

    def __repr__(self) -> str:
        return self.explain()
