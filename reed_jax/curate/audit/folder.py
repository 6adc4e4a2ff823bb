"""The folder of an audit in rounds. The ledger is its truth, and the other files bear witness."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from reed_jax.curate.audit.ledger import Ledger
from reed_jax.curate.audit.page import render
from reed_jax.curate.audit.sheets import find_sheets
from reed_jax.curate.audit.status import AuditStatus
from reed_jax.errors import InputError
from reed_jax.io.atomic import check_folder, file_lock, staged_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.versioned import header, json_bytes
from reed_jax.io.writing import write_draft

FORMAT_VERSION = 1
LEDGER, ACCEPTED, REPORT, STATUS = "ledger.jsonl", "accepted.csv", "report.html", "status.json"
_RESULTS = (ACCEPTED, REPORT, STATUS)


class AuditFolder:
    """`inputs` are the files that the audit reads, which it never replaces."""

    def __init__(self, out: PathLike, inputs: Sequence[Path]) -> None:
        self.path, self._inputs = as_path(out), inputs
        self.ledger_path = self.path / LEDGER

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        check_folder(self.path, [LEDGER, *_RESULTS], overwrite=True, inputs=self._inputs)
        self.path.mkdir(parents=True, exist_ok=True)
        with file_lock(self.path / ".audit.lock", wait=False) as is_ours:
            if not is_ours:
                raise InputError(
                    f"Another process is running the audit in {self.path}. Wait for it."
                )
            yield

    def read_ledger(self) -> Ledger | None:
        """None for a folder in which an audit may start."""
        sheets = find_sheets(self.path)
        if not os.path.lexists(self.ledger_path):
            traces = [*(paths[0] for paths in sheets.values()), *(self.path / x for x in _RESULTS)]
            if found := [path for path in traces if os.path.lexists(path)]:
                raise InputError(
                    f"{found[0]} exists, but {self.ledger_path} does not. If this was an audit, "
                    "put its ledger back: starting again is a second try, which weakens the "
                    "guarantee. Otherwise change --out."
                )
            return None
        ledger = Ledger.read(self.ledger_path)
        later = [paths[0] for n, paths in sheets.items() if n > len(ledger.rounds.rounds)]
        if self._last_reported() not in (None, *ledger.hashes):
            later.append(self.path / STATUS)
        if later:
            raise InputError(
                f"{self.ledger_path} has no record of {later[0]}, so it was cut short, or replaced "
                "by an older or another one. Put back the whole ledger; or, if that file is not "
                "from this audit, move it."
            )
        return ledger

    def _last_reported(self) -> str | None:
        try:
            return json.loads((self.path / STATUS).read_bytes())["ledger_sha256"]
        except (OSError, ValueError, KeyError, TypeError):
            return None  # it is only a result, and is about to be written again

    def write_results(self, status: AuditStatus, name: str) -> None:
        """`name` is that of the candidates' file."""
        with staged_folder(self.path, _RESULTS, overwrite=True, inputs=self._inputs) as draft:
            write_draft(status.triples, draft / ACCEPTED)
            (draft / REPORT).write_text(render(status, name), "utf-8", "backslashreplace")
            content = header("audit status", FORMAT_VERSION) | status.as_dict()
            (draft / STATUS).write_bytes(json_bytes(content))
