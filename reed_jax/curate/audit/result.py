"""The result of `certify`, in words, as JSON and as a folder."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import pandas as pd

from reed_jax.certificates.records import Acceptance, Certificate
from reed_jax.curate.audit.draws import Draw
from reed_jax.curate.audit.true_share import TrueShare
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
_ACCEPTED = {True: "accepted", False: "accepted-not-certified"}
_CERTIFICATE = "certificate.json"
_PRECISIONS = "precisions.csv"
_NOTES = {
    "duplicates": "Merged {:,} rows that repeat another candidate.",
    "labels_not_drawn": "Ignored {:,} labelled rows that were not drawn. Those that are candidates "
    "get a verdict like any other.",
    "known_left_out": "{:,} candidates are in the graph, and were left out before the draw.",
    "known_in_pool": "{:,} candidates are also in the graph. They were not trained on as known "
    "facts, and the column `known` marks them. `reed sample --graph` leaves such triples out.",
}


def audit_outputs(out: PathLike, format: str) -> list[str]:
    """The files that saving replaces. An earlier audit's accepted set goes, whatever its format."""
    formats = ["csv", format]
    with contextlib.suppress(InputError):
        earlier = read_versioned(as_path(out) / _CERTIFICATE, "audit", FORMAT_VERSION)
        formats.append(AuditOptions(format=earlier.get("accepted_format", "csv")).format)
    accepted = [f"{name}.{each}" for each in dict.fromkeys(formats) for name in _ACCEPTED.values()]
    model = [f"model/{name}" for name in MODEL_FILES]
    return [*model, "verdicts.csv", *accepted, _PRECISIONS, "certificate.txt", _CERTIFICATE]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Verdicts on the unlabelled candidates, and what is certified about them."""

    certificate: Certificate
    acceptance: Acceptance | None  # None if `precision` was
    verdicts: pd.DataFrame  # head, relation, tail, score, verdict, accepted, known, and the rest
    fitted: Fitted
    draw: Draw | None
    counts: dict[str, int]
    inputs: tuple[Path, ...] = ()  # the files that it was made from, which `save` never replaces
    # How much of the pool is true. None unless the audit is a guarantee.
    true_share: TrueShare | None = None
    # The rows of `verdicts` that are in some certified set, and the highest precision of such a
    # set. Those that reach a target are its accepted set. None unless the audit is a guarantee.
    precisions: pd.DataFrame | None = None

    @property
    def is_guarantee(self) -> bool:
        return self.certificate.is_guarantee

    @property
    def certified_unseen_error(self) -> float | None:
        """The bound on the share of wrong verdicts. None unless it is a guarantee."""
        return self.certificate.bound if self.is_guarantee else None

    @property
    def certified_precision(self) -> float | None:
        """The bound on the share of accepted triples that are true. None unless a guarantee."""
        return self.acceptance.precision if self.acceptance and self.is_guarantee else None

    @property
    def accepted(self) -> pd.DataFrame:
        return self.verdicts[self.verdicts["accepted"]].drop(columns=["verdict", "accepted"])

    @property
    def notes(self) -> list[str]:
        return [text.format(self.counts[k]) for k, text in _NOTES.items() if self.counts[k]]

    def explain(self) -> str:
        """The audit in plain words."""
        counts = self.counts
        opening = (
            f"{counts['labelled']:,} of {counts['candidates']:,} candidates are labelled, and "
            f"{counts['known_facts']:,} other triples were known beforehand."
        )
        claims = [x.explain() for x in (self.certificate, self.acceptance, self.true_share) if x]
        return "\n\n".join(["\n".join([opening, *self.notes]), *claims])

    def as_dict(self) -> dict[str, Any]:
        """Everything but the verdicts and the model, ready for JSON."""
        draw = self.draw
        return {
            "is_guarantee": self.is_guarantee,
            "certified_unseen_error": self.certified_unseen_error,
            "certified_precision": self.certified_precision,
            "true_share": self.true_share and self.true_share.as_dict(),
            "delta": self.certificate.delta,
            "objections": list(self.certificate.objections),
            "notes": self.notes,
            **self.counts,
            "accepted": len(self.accepted),
            "draw": draw and {"pool_sha256": draw.pool_sha256, "seed": draw.seed},
            "certificate": self.certificate.as_dict(),
            "acceptance": self.acceptance and self.acceptance.as_dict(),
            "config": self.fitted.model.config.as_dict(),
        }

    def save(
        self,
        out: PathLike,
        *,
        overwrite: bool = False,
        format: str = "csv",
        base: str | None = None,
    ) -> None:
        """An accepted set without a guarantee says so in its file's name, which travels with it.

        It is written as csv, and also in `format`: jsonl, nt or ttl. `base` is as in `write_table`.
        """
        check_base(base)
        names = audit_outputs(out, AuditOptions(format=format).format)
        with staged_folder(out, names, overwrite=overwrite, inputs=self.inputs) as draft:
            save_model(self.fitted, draft / "model")
            write_draft(self.verdicts, draft / "verdicts.csv")
            for suffix in dict.fromkeys([".csv", f".{format}"]) if self.acceptance else ():
                rows = self.accepted[list(ROLES)] if suffix in RDF_SUFFIXES else self.accepted
                write_draft(rows, draft / (_ACCEPTED[self.is_guarantee] + suffix), base)
            if self.precisions is not None:
                write_draft(self.precisions, draft / _PRECISIONS)
            (draft / "certificate.txt").write_text(self.explain() + "\n", encoding="utf-8")
            content = header("audit", FORMAT_VERSION) | self.as_dict() | {"accepted_format": format}
            (draft / _CERTIFICATE).write_bytes(json_bytes(content))
            retire_export(as_path(out) / "model")

    def __repr__(self) -> str:
        return self.explain()
