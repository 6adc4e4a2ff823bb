"""`reed audit`: labels in rounds, until enough candidates are certified to be true."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from reed_jax.curate.audit.files import AuditReader, generated_among
from reed_jax.curate.audit.folder import AuditFolder
from reed_jax.curate.audit.ledger import Ledger, Opening
from reed_jax.curate.audit.pool import AuditPool, Inputs
from reed_jax.curate.audit.scoring import OwnJudge, Scorer, own_scorer, reed_scorer
from reed_jax.curate.audit.sheets import find_sheets, marks_on, sheet_path
from reed_jax.curate.audit.status import AuditStatus, status_of
from reed_jax.curate.audit.tries import count_other_tries
from reed_jax.curate.audit.walk import largest_claim
from reed_jax.data.sources import input_files, source_name
from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike
from reed_jax.io.writing import write_table
from reed_jax.options.audit import (
    DEFAULT_BUDGET,
    DEFAULT_DELTA,
    DEFAULT_PRECISION,
    AuditOptions,
    RoundsOptions,
)
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions
from reed_jax.options.judge import JudgeOptions
from reed_jax.options.keywords import AuditorKeywords
from reed_jax.options.verbs import share_out

_SEED_BITS = 52  # every reader of JSON keeps such a number exact


class Auditor:
    """An audit in rounds of `candidates`, kept in the folder `out`. Call `step` for each round.

    The audit lives in the folder, so a new `Auditor` or `reed audit` carries on where this one
    stopped. `graph` holds facts that you trust. `judge` replaces ReED: it is given a DataFrame of
    the candidates, whose column `label` has the labels so far, and returns each row's log odds of
    being true. `options` are `budget`, `precision`, `delta`, `seed`, `sheet_size`, `format`,
    `move_on`, `options_for`, `use`, `evidence`, and the fields of `Config` and `ReadOptions`.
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
        self._source = candidates
        self._folder = AuditFolder(
            out, [path.absolute() for path in input_files(candidates, graph)]
        )
        asked = AuditOptions(options_for=self._options.options_for)
        self._reader = AuditReader(asked, ReadOptions(**reading))
        self._inputs = Inputs(*self._reader.candidates_and_graph(candidates, graph))
        self._prepared: tuple[list[int], AuditPool, Scorer] | None = None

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
        with self._folder.locked():
            ledger = self._ledger()
            pool, score = self._prepare(ledger.opening.left_out)
            remarks = self._note_settings(ledger) + self._read_labels(ledger, pool, labels)
            if move_on or self._options.move_on:
                ledger.move_on()
            if ledger.rounds.rounds:
                ledger.save()  # before the long work, and before the labels can show in a result
            log_odds = score(*ledger.rounds.labelled())
            while self._is_due(ledger):
                aim = (ledger.settings["budget"], ledger.settings["precision"])
                block = ledger.rounds.plan(log_odds, *aim, self._options.sheet_size)
                ledger.add_round(block, log_odds)
            ledger.save()
            digests = [each.digest for each in ledger.rounds.rounds]
            others = count_other_tries(self._inputs.fingerprint, digests)
            ledger.set(other_audits=max(others, ledger.settings.get("other_audits", 0)))
            ledger.save()
            generated = generated_among(self._source, pool.triples, pool.vocabulary)
            sheet = self._open_sheet(ledger, pool)
            status = status_of(ledger, pool, log_odds, sheet, remarks, generated)
            self._folder.write_results(status, source_name(self._source))
        return status

    def _ledger(self) -> Ledger:
        """The folder's ledger, if it is for these inputs; or a new one, not yet saved."""
        inputs, options = self._inputs, self._options
        ledger = self._folder.read_ledger()
        if ledger is None:
            left_out = inputs.in_graph()
            if len(left_out) == len(inputs.candidates):
                raise InputError(
                    "Every candidate is in the graph, so there is nothing to audit. To audit the "
                    "graph itself, leave out --graph."
                )
            seed = secrets.randbits(_SEED_BITS) if options.seed is None else options.seed
            delta = options.delta or DEFAULT_DELTA
            opening = Opening(inputs.fingerprint, len(inputs.candidates), left_out, seed, delta)
            return Ledger.start(self._folder.ledger_path, opening)
        opening, place = ledger.opening, self._folder.path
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

    def _prepare(self, left_out: list[int]) -> tuple[AuditPool, Scorer]:
        if self._prepared is None or self._prepared[0] != left_out:
            pool = AuditPool(self._inputs, left_out)
            if self._judge is not None:
                score = own_scorer(pool, self._judge)
            else:
                cache = self._folder.path / "cache"
                score = reed_scorer(pool, self._judging, self._model, cache, self._progress)
            self._prepared = (left_out, pool, score)
        return self._prepared[1:]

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

    def _read_labels(self, ledger: Ledger, pool: AuditPool, labels: Any) -> list[str]:
        sources = [path for paths in find_sheets(self._folder.path).values() for path in paths]
        if labels is not None:
            sources.append(labels)
        sheets = [self._reader.round_sheet(source) for source in sources]
        marks = marks_on(sheets, pool, ledger.rounds.is_drawn)
        ledger.add_labels(marks.rows, marks.labels)
        return marks.notes

    @staticmethod
    def _is_due(ledger: Ledger) -> bool:
        """Whether the last sheet is done, and both budget and undecided triples are left."""
        rounds, settings = ledger.rounds, ledger.settings
        if ledger.num_closed < len(rounds.rounds) or rounds.num_drawn >= settings["budget"]:
            return False
        claim = largest_claim(rounds.bounds(), settings["precision"])
        return rounds.num_drawn + len(claim.rows) < len(rounds.is_drawn)

    def _open_sheet(self, ledger: Ledger, pool: AuditPool) -> Path | None:
        """The sheet that awaits labels. One that exists is never written again."""
        number = len(ledger.rounds.rounds)
        if ledger.num_closed == number:
            return None
        if existing := find_sheets(self._folder.path).get(number):
            return existing[0]
        path = sheet_path(self._folder.path, number, self._options.format)
        write_table(pool.sheet(ledger.rounds), path)
        return path
