"""The verbs' own options."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from reed_jax.options.declare import Options, check_known, given, option

BASE_HELP = "In RDF, the IRI to put before each name that is not one: https://example.org/graph/."


@dataclasses.dataclass(frozen=True)
class EvaluateOptions(Options):
    ranking: bool = option(False, "Also rank each true triple's head and tail among all entities.")


@dataclasses.dataclass(frozen=True)
class CompleteOptions(Options):
    head: str | None = option(None, "With --relation: find the best tails for this head.")
    relation: str | None = option(None, "The relation of the triple to complete.")
    tail: str | None = option(None, "With --relation: find the best heads for this tail.")
    top: int = option(10, "Completions per query.", at_least=1)
    new_only: bool = option(False, "Leave out the triples that the model's data has a label for.")


@dataclasses.dataclass(frozen=True)
class ExportOptions(Options):
    format: str = option(
        "csv",
        "The format of the tables. With nt or ttl, those that are not facts are csv.",
        choices=("csv", "tsv", "parquet", "jsonl", "nt", "ttl"),
    )
    base: str | None = option(None, BASE_HELP)


def share_out(options: Mapping[str, Any], *kinds: Any) -> list[dict[str, Any]]:
    """The entries of `options` for each of the option classes `kinds`, all checked."""
    known = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    check_known(options, known)
    shares = [given(options, kind) for kind in kinds]
    for kind, share in zip(kinds, shares, strict=True):
        kind(**share)
    return shares
