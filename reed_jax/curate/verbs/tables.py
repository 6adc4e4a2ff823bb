"""Where a verb may write a table whose point is its columns."""

from collections.abc import Sequence
from pathlib import Path

from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike
from reed_jax.io.writing import RDF_SUFFIXES, check_target


def check_table_target(
    out: PathLike | None, overwrite: bool, inputs: Sequence[Path]
) -> Path | None:
    if out is None:
        return None
    if str(out).lower().endswith(tuple(RDF_SUFFIXES)):
        raise InputError("RDF has no place for scores and reasons. Write .csv, .xlsx or .jsonl.")
    return check_target(out, overwrite=overwrite, inputs=inputs)
