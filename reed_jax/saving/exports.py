"""The tables that `reed export` puts beside a model, which must not outlive it unmarked."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from reed_jax.errors import InputError
from reed_jax.io.ownership import is_ours

_LOG = logging.getLogger("reed_jax")
EXPORT = "export"
# The start of the table of relations, in each format.
_RELATIONS = rb"(PAR1|.{0,5}relation\W.*threshold\W.*slope)"


def _holds_export(folder: Path) -> bool:
    return any(is_ours(path, _RELATIONS) for path in (folder / EXPORT).glob("relations.*"))


def check_export_is_no_input(folder: Path, inputs: Sequence[Path]) -> None:
    export = (folder / EXPORT).resolve()
    if _holds_export(folder) and any(path.resolve().is_relative_to(export) for path in inputs):
        raise InputError(
            f"{folder / EXPORT} is an input, and belongs to the model that would be replaced. "
            "Move it out of that folder, or change --out."
        )


def retire_export(folder: Path) -> None:
    """Renames the export of a model that is being replaced. Someone may have added to it."""
    if _holds_export(folder):
        names = (folder / f"{EXPORT}-of-old-model-{number}" for number in itertools.count(1))
        retired = (folder / EXPORT).rename(next(name for name in names if not name.exists()))
        _LOG.warning("The old model's export is now %s. Run `reed export` for a new one.", retired)
