"""`reed audit`: labels in rounds, until enough candidates are certified to be true.

The ledger is the truth of an audit's folder. The sheets and the results only bear witness.
"""

import contextlib
import json
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.audit import sheets
from reed_jax.curate.audit.ledger import LEDGER, SEED_BITS, Ledger, Opening, other_tries
from reed_jax.curate.audit.planner import next_block
from reed_jax.curate.audit.pool import Inputs, Pool, Reader
from reed_jax.curate.audit.result import ACCEPTED, CERTIFICATES, STATUS, VERDICTS
from reed_jax.curate.audit.scoring import OwnJudge, Scorer, own_scorer, reed_scorer
from reed_jax.curate.audit.status import AuditStatus, report_page, status_of
from reed_jax.curate.audit.walk import NO_LABEL
from reed_jax.data.sources import input_files, source_name
from reed_jax.errors import InputError
from reed_jax.io.atomic import check_folder, file_lock, staged_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.versioned import header, json_bytes
from reed_jax.io.writing import write_draft
from reed_jax.options.audit import DEFAULT_BUDGET, DEFAULT_DELTA, DEFAULT_PRECISION, RoundsOptions
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions
from reed_jax.options.judge import JudgeOptions
from reed_jax.options.keywords import AuditorKeywords
from reed_jax.options.verbs import share_out

_STATUS_VERSION = 1
_REPORT = "report.html"
_RESULTS = (ACCEPTED, _REPORT, STATUS)


class Auditor:
    """An audit in rounds of `candidates`, kept in the folder `out`. Call `step` for each round.

    The audit lives in the folder, so a new `Auditor` or `reed audit` carries on where this one
    stopped. `graph` holds facts that you trust. `judge` replaces ReED: it is given a DataFrame of
    the candidates, whose column `label` has the labels so far, and returns each row's log odds of
    being true. `options` are `budget`, `precision`, `delta`, `seed`, `sheet_size`, `format`,
    `move_on`, `show_used`, `options_for`, `use`, `evidence`, and those of `Config` and reading.
    """

    def __init__(
        self,
        candidates: Any,
        out: PathLike,
        *,
        graph: Any = None,
        judge: OwnJudge | None = None,
        progress: Callable[[int, int], None] | None = None,
        **options: Unpack[AuditorKeywords],
    ) -> None:
        others = {name: value for name, value in options.items() if name != "seed"}
        own, judging, self._model, reading = share_out(
            others, RoundsOptions, JudgeOptions, Config, ReadOptions
        )
        self._options = RoundsOptions(**own, seed=options.get("seed"))
        self._judging, self._judge, self._progress = JudgeOptions(**judging), judge, progress
        self._source, self._folder = candidates, as_path(out)
        self._files = [path.absolute() for path in input_files(candidates, graph)]
        self._reader = Reader(ReadOptions(**reading), self._options.options_for)
        self._inputs = Inputs(self._reader.candidates(candidates), self._reader.graph(graph))
        self._prepared: tuple[Pool, Scorer] | None = None

    def step(
        self,
        labels: Any = None,
        *,
        budget: int | None = None,
        precision: float | None = None,
        move_on: bool = False,
    ) -> AuditStatus:
        """Reads the sheets, retrains, draws the next sheet if one is due, and writes the results.

        `labels` are labelled triples to read beside the sheets, such as `status.sheet` filled in.
        A new `budget` or `precision` holds from now on. With nothing new, a step changes nothing.
        """
        changes = {"budget": budget, "precision": precision}
        self._options = self._options.replace(**{k: x for k, x in changes.items() if x is not None})
        with self._locked():
            ledger, path = self._ledger(), self._folder / LEDGER
            pool, score = self._prepare(ledger.opening.left_out)
            remarks = self._note_settings(ledger)
            homes, notes = self._read_labels(ledger, pool, labels)
            if move_on or self._options.move_on:
                ledger.move_on()
            if ledger.rounds.rounds:
                ledger.save(path)  # before the long work, and before a label can show in a result
            log_odds = score(*ledger.rounds.labelled())
            while _is_due(ledger):
                aim = (ledger.settings["budget"], ledger.settings["precision"])
                block = next_block(ledger.rounds, log_odds, *aim, self._options.sheet_size)
                ledger.add_round(block, log_odds)
            others, risk = _other_tries(ledger)
            ledger.save(path)
            notes += self._write_sheets(ledger, pool, homes)
            awaited = self._awaited(ledger, pool, homes)
            counts = {"generated": pool.generated(self._source), "other_audits": others}
            status = status_of(ledger, pool, log_odds, *awaited, remarks + notes, counts, risk)
            self._write_results(status, pool, ledger)
        return status

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        check_folder(self._folder, [LEDGER, *_RESULTS], overwrite=True, inputs=self._files)
        self._folder.mkdir(parents=True, exist_ok=True)
        with file_lock(self._folder / ".audit.lock", wait=False) as is_ours:
            if not is_ours:
                raise InputError(
                    f"Another process is running the audit in {self._folder}. Wait for it."
                )
            yield

    def _ledger(self) -> Ledger:
        """The folder's ledger, if it is for these inputs; or a new one, not yet saved."""
        inputs, options, place = self._inputs, self._options, self._folder
        ledger = _read_ledger(place)
        if ledger is None:
            left_out = inputs.in_graph()
            if len(left_out) == len(inputs.candidates):
                raise InputError(
                    "Every candidate is in the graph, so there is nothing to audit. To audit the "
                    "graph itself, leave out --graph."
                )
            seed = secrets.randbits(SEED_BITS) if options.seed is None else options.seed
            delta = options.delta or DEFAULT_DELTA
            size = len(inputs.candidates)
            return Ledger.start(Opening(inputs.fingerprint, size, left_out, seed, delta))
        opening = ledger.opening
        if opening.candidates_sha256 != inputs.fingerprint:
            raise InputError(
                f"The audit in {place} is of {opening.num_candidates:,} candidates, and these "
                f"{len(inputs.candidates):,} are not the same. Give the original ones, with the "
                "same reading options. New candidates need an audit of their own, in another --out."
            )
        for name, fixed in (("delta", opening.delta), ("seed", opening.seed)):
            if getattr(options, name) not in (None, fixed):
                raise InputError(
                    f"The audit in {place} began with --{name} {fixed}, which cannot change. Leave "
                    f"out --{name}."
                )
        return ledger

    def _prepare(self, left_out: list[int]) -> tuple[Pool, Scorer]:
        if self._prepared is None or self._prepared[0].left_out != left_out:
            pool = Pool(self._inputs, left_out)
            if self._judge is not None:
                score = own_scorer(pool, self._judge)
            else:
                cache = self._folder / "cache"
                score = reed_scorer(pool, self._judging, self._model, cache, self._progress)
            self._prepared = (pool, score)
        return self._prepared

    def _note_settings(self, ledger: Ledger) -> list[str]:
        """Returns a remark if the graph or the columns were dropped, which is easily done."""
        before, options = ledger.settings, self._options
        judge = {"graph": self._inputs.graph_sha256, "use": self._judging.use}
        ledger.set(
            budget=options.budget or before.get("budget", DEFAULT_BUDGET),
            precision=options.precision or before.get("precision", DEFAULT_PRECISION),
            **judge,
        )
        return [
            f"The last call had --{name}, and this one does not, so it may rank the triples worse."
            for name, value in judge.items()
            if before.get(name) and not value
        ]

    def _read_labels(
        self, ledger: Ledger, pool: Pool, labels: Any
    ) -> tuple[dict[int, Path], list[str]]:
        """Returns a file that holds each drawn row, and notes on what could not be used."""
        is_ours = self._options.options_for != "labelled"
        options = sheets.sheet_options(self._reader.options("labelled"), is_ours=is_ours)
        words = ledger.remember_words(options.label_words)
        reader = sheets.SheetReader(pool.other_columns, words, options.columns)
        rows = np.flatnonzero(ledger.rounds.is_drawn)
        drawn = dict(zip(pool.names(rows), rows.tolist(), strict=True))
        marks = [] if labels is None else reader.read(sheets.pages_of(labels, options), drawn)
        homes: dict[int, Path] = {}
        ours = [self._folder / name for name in (LEDGER, *_RESULTS, *CERTIFICATES)]
        paths = sheets.sheets_in(self._folder, [*self._files, *ours])
        for path in paths if drawn else ():
            if not sheets.is_named_as_round(path):
                reader.look_at(path, options, drawn)
                continue
            found = reader.read(sheets.pages_of(path, options), drawn)
            marks += found
            if any(mark.answer != NO_LABEL for mark in found):  # the copy that is being worked on
                homes |= {drawn[mark.names]: path for mark in found}
            else:
                homes = {drawn[mark.names]: path for mark in found} | homes
        sheets.record_marks(ledger, drawn, marks)
        return homes, reader.notes

    def _blank_sheet(self, pool: Pool, rows: np.ndarray) -> pd.DataFrame:
        """Sorted by name, the rows betray no score."""
        hidden = None if self._options.show_used else self._judging.use
        return sheets.blank_sheet(pool, np.sort(rows), hidden)

    def _write_sheets(self, ledger: Ledger, pool: Pool, homes: dict[int, Path]) -> list[str]:
        """Gives a home to each row that has no answer and is in no file. None is ever replaced."""
        notes, suffix = [], self._options.format
        for number, each in enumerate(ledger.rounds.rounds, 1):
            blank = each.drawn[ledger.rounds.labels[each.drawn] == NO_LABEL].tolist()
            if not (absent := [row for row in blank if row not in homes]):
                continue
            path, copy = self._folder / f"round-{number}.{suffix}", 0
            while os.path.lexists(path):
                path = path.with_name(f"round-{number} missing {(copy := copy + 1)}.{suffix}")
            with staged_folder(self._folder, [path.name], overwrite=False) as draft:
                sheets.write_sheet(self._blank_sheet(pool, np.array(absent)), draft / path.name)
            homes |= dict.fromkeys(absent, path)
            if copy or len(absent) < len(each.drawn):
                notes.append(
                    f"Rows of round {number} that were on no sheet: {len(absent):,}. They are now "
                    f"in {path}."
                )
        return notes

    def _awaited(
        self, ledger: Ledger, pool: Pool, homes: dict[int, Path]
    ) -> tuple[Path | None, pd.DataFrame | None]:
        """The rows that the open round waits for, and the file that has most of them."""
        rounds = ledger.rounds
        if ledger.num_closed == len(rounds.rounds):
            return None, None
        rows = rounds.rounds[-1].drawn[rounds.labels[rounds.rounds[-1].drawn] == NO_LABEL]
        paths = [homes[row] for row in rows.tolist()]
        return max(sorted(set(paths)), key=paths.count), self._blank_sheet(pool, rows)

    def _write_results(self, status: AuditStatus, pool: Pool, ledger: Ledger) -> None:
        page = report_page(status, pool, ledger.rounds, source_name(self._source))
        with staged_folder(self._folder, _RESULTS, overwrite=True, inputs=self._files) as draft:
            write_draft(status.triples, draft / ACCEPTED)
            (draft / _REPORT).write_text(page, "utf-8", "backslashreplace")
            content = header("audit status", _STATUS_VERSION) | status.as_dict()
            (draft / STATUS).write_bytes(json_bytes(content))


def _read_ledger(folder: Path) -> Ledger | None:
    """None for a folder in which an audit may start."""
    path = folder / LEDGER
    if os.path.lexists(folder / VERDICTS):
        raise InputError(f"{folder} holds the verdicts of `reed certify`. Change --out.")
    if not os.path.lexists(path):
        traces = [*folder.glob("round-1.*"), *(folder / name for name in _RESULTS)]
        if found := [trace for trace in traces if os.path.lexists(trace)]:
            raise InputError(
                f"{found[0]} exists, but {path} does not. If this was an audit, put its ledger "
                "back: starting again is a second try, which lowers the confidence. Otherwise "
                "change --out."
            )
        return None
    ledger = Ledger.read(path)
    later = list(folder.glob(f"round-{len(ledger.rounds.rounds) + 1}.*"))
    # The status is only a result, so one that cannot be read is just written again.
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((folder / STATUS).read_bytes())["ledger_sha256"] not in ledger.hashes:
            later.append(folder / STATUS)
    if later:
        raise InputError(
            f"{path} has no record of {later[0]}, so it was cut short, or replaced by an older or "
            "another one. Put back the whole ledger; or, if that file is not from this audit, move "
            "it."
        )
    return ledger


def _is_due(ledger: Ledger) -> bool:
    """Whether the last sheet is done, and both budget and undecided triples are left."""
    rounds, settings = ledger.rounds, ledger.settings
    if ledger.num_closed < len(rounds.rounds) or rounds.num_drawn >= settings["budget"]:
        return False
    return not np.delete(rounds.is_drawn, rounds.claims().largest(settings["precision"]).rows).all()


def _other_tries(ledger: Ledger) -> tuple[int, float]:
    """How many there are, and the sum of their deltas.

    An audit is a try once it has put something at stake, which its first sheet does not. From then
    on its ledger remembers the others, in case it moves to another machine.
    """
    rounds, before = ledger.rounds, ledger.settings
    digests = [each.digest for each in rounds.rounds] if rounds.levels.any() else []
    others = other_tries("audits", ledger.opening.candidates_sha256, digests, rounds.delta)
    count = max(len(others), before.get("other_audits", 0))
    risk = max(
        sum(others.values()),
        before.get("other_risk", before.get("other_audits", 0) * DEFAULT_DELTA),
    )
    if digests:
        ledger.set(other_audits=count, other_risk=risk)
    return count, risk
