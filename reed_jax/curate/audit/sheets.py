"""The sheets that people label: how they are written, and what was written on them.

A sheet comes back sorted, renamed, split or with new columns. So its rows are matched by their
names and its columns by their titles, on every worksheet, and never by their places.
"""

import os
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reed_jax.curate.audit.ledger import LEDGER, Ledger
from reed_jax.curate.audit.pool import Names, Pool
from reed_jax.curate.audit.walk import DOUBTFUL, FALSE, NO_LABEL, TRUE, UNSURE
from reed_jax.curate.judging.user_columns import used_columns
from reed_jax.errors import InputError
from reed_jax.io.cells import Cells, Row, frame_cells, row_cells, unguarded
from reed_jax.io.formats import open_cells
from reed_jax.io.headers import parse_columns, plain, roles_in
from reed_jax.io.labels import Labels
from reed_jax.io.ownership import as_path
from reed_jax.io.rdf import term_name
from reed_jax.io.text import check_unpacked
from reed_jax.io.triple_table import ROLES, TripleTable
from reed_jax.io.writing import write_draft
from reed_jax.options.data import ReadOptions

INSTRUCTION = "Is the triple true? Choose true, false or unsure in the column label, then save."
_UNSURE = re.compile(
    r"\?+|unsure|not sure|unknown|unclear|maybe|skip|n/a|(i )?do(n.?t| not) know", re.IGNORECASE
)
_WEB_ADDRESS = re.compile(r"https?://\S{1,2000}")
_ROUND = re.compile(r"round[\W_]*[0-9]", re.IGNORECASE)
# Formats that cannot be read are listed too, so that the reader says so.
_TABLE = re.compile(r"\.(xls[xmb]?|csv|tsv|txt|jsonl?|ndjson|parquet|ods|numbers)", re.IGNORECASE)


def blank_sheet(pool: Pool, rows: np.ndarray, hidden: str | None) -> pd.DataFrame:
    """`hidden` lists columns that the judge uses, which would sway the labeller."""
    sheet = pool.frame(rows, label=None)
    used = used_columns(pool.table, hidden)
    titles = {_stem(title) for title in (() if used is None else used)}
    return sheet.drop(columns=[x for x in sheet.columns[4:] if _stem(x) in titles])


def write_sheet(sheet: pd.DataFrame, path: Path) -> None:
    """Not atomically. A workbook gets a drop-down, wrapped cells, links and an instruction."""
    write_draft(sheet, path)
    if path.suffix.lower() != ".xlsx":
        return
    import openpyxl
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.load_workbook(path)
    page = book.worksheets[0]
    wrapped, link = Alignment(wrap_text=True, vertical="top"), Font(color="0563C1", u="single")
    for row in page.iter_rows():
        row[3].number_format = "@"  # or a spreadsheet would translate true and false
        for cell in row:
            cell.alignment = wrapped
            if cell.row == 1:
                cell.font = Font(bold=True)
            elif _WEB_ADDRESS.fullmatch(str(cell.value)):
                cell.hyperlink, cell.font = cell.value, link
    # Other words are let through, since --label-words may name them.
    choices = DataValidation("list", '"true,false,unsure"', allow_blank=True, prompt=INSTRUCTION)
    choices.showInputMessage, choices.showErrorMessage = True, False
    choices.add(f"D2:D{len(sheet) + 1}")
    page.add_data_validation(choices)
    # Beside the titles and not above them, so that any program finds them in the first row.
    page.cell(1, len(sheet.columns) + 1, INSTRUCTION).font = Font(italic=True)
    book.save(path)


def sheets_in(folder: Path, skip: Collection[Path]) -> list[Path]:
    """The tables in an audit's folder, and those named after a round in the folders inside it."""
    below = [x for x in folder.glob("*/*") if not (x.parent / LEDGER).exists()]
    paths = [*folder.iterdir(), *(path for path in below if is_named_as_round(path))]
    skipped = {path.resolve() for path in skip}
    return sorted(
        path
        for path in paths
        if _TABLE.fullmatch(path.suffix)
        and not path.name.startswith((".", "~$"))
        and path.is_file()
        and path.resolve() not in skipped
    )


def is_named_as_round(path: Path) -> bool:
    return bool(_ROUND.search(path.name))


def _stem(title: str) -> str:
    """A column's title, less what was put before it to tell it from one of ours."""
    return plain(re.sub(r"^(input_)+", "", title))


class Page(NamedTuple):
    """One worksheet, or a table without worksheets."""

    source: str
    titles: list[str]  # empty if it has no header
    places: list[int]  # of head, relation and tail
    rows: list[Row]

    def names(self, row: Row) -> Names:
        head, relation, tail = (row.cells[i] if i < len(row.cells) else "" for i in self.places)
        return head, relation, tail

    def title(self, column: int) -> str:
        title = self.titles[column].strip() if column < len(self.titles) else ""
        return repr(title) if title else f"number {column + 1}"


def _grids(source: Any, options: ReadOptions) -> Iterator[tuple[str, Cells, bool]]:
    """Each worksheet's name and cells, and whether apostrophes guard its formulas."""
    if isinstance(source, TripleTable):
        source = source.frame().drop(columns="line")
    if not isinstance(source, str | os.PathLike):
        rows = source if isinstance(source, pd.DataFrame) else list(source)
        if isinstance(rows, pd.DataFrame) or (rows and isinstance(rows[0], dict)):
            yield "The labelled table", frame_cells(pd.DataFrame(rows)), False
        else:
            yield "The labelled table", row_cells(rows), False
        return
    path, titles = as_path(source), [options.sheet]
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the sheet that was labelled.")
    if path.suffix.lower() in (".xlsx", ".xlsm") and options.sheet is None:
        titles = _worksheets(path) or titles
    for title in titles:
        cells, reading, _ = open_cells(path, options.replace(sheet=title))
        name = f"{path}, worksheet {title!r}" if len(titles) > 1 else str(path)
        yield name, cells, reading.format == "text"


def _worksheets(path: Path) -> list[str | None]:
    import openpyxl

    try:
        with path.open("rb") as file:
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            check_unpacked(path, unpacked, path.stat().st_size)
            return [x.title for x in openpyxl.load_workbook(file, read_only=True).worksheets]
    except Exception:  # `open_cells` says what is wrong with it
        return []


def sheet_options(options: ReadOptions, *, is_ours: bool) -> ReadOptions:
    """A layout that was given for other files too does not describe a sheet that we wrote."""
    if not is_ours:
        return options
    return ReadOptions(columns=options.columns, label_words=options.label_words)


def pages_of(source: Any, options: ReadOptions) -> list[Page]:
    """The header may stand anywhere, since people sort it into the rows."""
    wanted, pages = parse_columns(options.columns), []
    for name, cells, is_guarded in _grids(source, options):
        rows = [row for row in map(cells.row, range(len(cells.lines))) if row.cells]
        if is_guarded:
            rows = [row._replace(cells=list(map(unguarded, row.cells))) for row in rows]
        if options.rdf_terms:
            rows = [row._replace(cells=list(map(term_name, row.cells))) for row in rows]
        titles, places = _header(rows, wanted.names, wanted.places)
        pages.append(Page(name, titles, places, [row for row in rows if row.cells != titles]))
    return pages


def _header(
    rows: list[Row], named: dict[str, str], placed: dict[str, int | None]
) -> tuple[list[str], list[int]]:
    """Our own titles in any row; or, on a sheet from elsewhere, the user's or the usual ones."""
    for wanted in (list(ROLES), [plain(named.get(role, role)) for role in ROLES]):
        for row in rows:
            titles = [plain(cell) for cell in row.cells]
            if set(wanted) <= set(titles):
                return row.cells, [titles.index(title) for title in wanted]
    first = rows[0].cells if rows else []
    roles = roles_in(first)
    if roles.keys() >= {*ROLES, "label"} and plain(first[roles["label"]]) != "true":
        return first, [roles[role] for role in ROLES]
    places = [i if (place := placed.get(role)) is None else place for i, role in enumerate(ROLES)]
    return first if plain(named.get("label", "label")) in map(plain, first) else [], places


class Mark(NamedTuple):
    names: Names
    answer: int  # TRUE, FALSE, UNSURE or NO_LABEL


class SheetReader:
    """`theirs` are the candidates' own columns, which never hold a label, whatever is in them.

    `words` are values of --label-words, of which the last comes first.
    """

    def __init__(self, theirs: Collection[str], words: Sequence[str], columns: str | None) -> None:
        self._theirs = {_stem(title) for title in theirs} - {"label"}
        self._words = [*map(Labels, reversed(words)), Labels(None)]
        self._wanted = parse_columns(columns)
        self.notes: list[str] = []
        self.num_strays = 0  # labelled rows that were not drawn

    def _answer(self, cell: str) -> int | None:
        if not cell:
            return NO_LABEL
        for words in self._words:
            if (meaning := words.meaning(cell)) is not None:
                return UNSURE if meaning == NO_LABEL else meaning
        return UNSURE if _UNSURE.fullmatch(cell) else None

    def _label_columns(self, page: Page, rows: list[Row]) -> tuple[list[int], list[int]]:
        """Those that hold the labels, and any others that hold nothing but words for labels."""
        titles = dict(enumerate(page.titles))
        width = max(len(cells) for cells in (page.titles, *(row.cells for row in rows)))
        free = [
            i
            for i in range(width)
            if i not in page.places
            and not titles.get(i, "").startswith("input_")
            and _stem(titles.get(i, "")) not in self._theirs
        ]
        if not titles:
            place = self._wanted.places.get("label")
            chosen = (
                free if len(free) == 1 else [i for i in free if i == place and not self._theirs]
            )
        else:
            usual = [i for i in free if "label" in roles_in([titles.get(i, "")])]
            asked = plain(self._wanted.names.get("label", "label"))
            chosen = [i for i in free if plain(titles.get(i, "")) == asked]
            chosen = chosen or [i for i in usual if plain(titles[i]) == "label"] or usual[:1]

        def holds_labels(column: int) -> bool:
            answers = [self._answer(cell) for row in rows if (cell := row.cell(column))]
            return 2 * sum(answer in (TRUE, FALSE) for answer in answers) > len(answers)

        return chosen, [i for i in free if i not in chosen and holds_labels(i)]

    def _marks(self, page: Page, rows: list[Row]) -> list[Mark]:
        """The answers in those `rows` of the page that were drawn."""
        columns, others = self._label_columns(page, rows)
        if others and not page.titles:
            raise InputError(
                f"{page.source} has no header, so its labels cannot be told from its other "
                "columns. Put a row above them with the titles head, relation, tail and label."
            )
        unanswered = [row for row in rows if not any(map(row.cell, columns))]
        for other in (i for i in others if any(row.cell(i) for row in unanswered)):
            message = (
                f"{page.source}: the column {page.title(other)} seems to hold labels where the "
                "column label has none. If it does, give it the title label, or label (NAME); "
                "otherwise remove it."
            )
            if len(unanswered) == len(rows):
                raise InputError(message)
            self.notes.append(message)
        cells = [(row, row.cell(i)) for row in rows for i in columns]
        if len(self._words) == 1 and {"0", "-1"} <= {cell for _, cell in cells}:
            raise InputError(
                f"{page.source} has both 0 and -1 as labels. Say what they mean, as with "
                "--label-words 1,0,-1 for true, false and unsure."
            )
        marks = [Mark(page.names(row), NO_LABEL) for row in unanswered]
        for row, cell in cells:
            if (answer := self._answer(cell)) is None:
                raise InputError(
                    f"{page.source}, row {row.line}: {cell!r} is not a label. Change it to true, "
                    "false or unsure; or name your own words with --label-words TRUE,FALSE,UNSURE."
                )
            marks.append(Mark(page.names(row), answer))
        return marks

    def _drawn_marks(self, page: Page, drawn: Collection[Names]) -> list[Mark]:
        """The answers for `drawn` triples."""
        rows: list[Row] = []
        strays: list[Row] = []
        for row in page.rows:
            if page.names(row) not in drawn:
                row = row._replace(cells=[cell.strip() for cell in row.cells])
            (rows if page.names(row) in drawn else strays).append(row)
        if not rows and any(set(names) <= set(x.cells) for x in strays[:5] for names in drawn):
            raise InputError(
                f"{page.source} has drawn triples, but no header that says where. Give their "
                "columns the titles head, relation, tail and label."
            )
        columns = self._label_columns(page, page.rows)[0]
        if rows and not columns:
            self.notes.append(f"{page.source} has no column named label. Put it back.")
        strays = [
            x for x in strays if any(self._answer(x.cell(i)) in (TRUE, FALSE) for i in columns)
        ]
        if strays:
            self.notes.append(
                f"Ignored labelled rows that were not drawn: {len(strays):,}, such as "
                f"{page.names(strays[0])} in {page.source}, row {strays[0].line}. If a spreadsheet "
                "changed a name, as from 007 to 7, change it back."
            )
        self.num_strays += len(strays)
        return self._marks(page, rows) if rows else []

    def read(self, pages: Sequence[Page], drawn: Collection[Names]) -> list[Mark]:
        return [mark for page in pages for mark in self._drawn_marks(page, drawn)]

    def look_at(self, path: Path, options: ReadOptions, drawn: Collection[Names]) -> None:
        """Notes a file that may hold labels. They are not taken, since they may be a model's."""
        notes = list(self.notes)
        try:
            if any(mark.answer != NO_LABEL for mark in self.read(pages_of(path, options), drawn)):
                notes.append(
                    f"Not read: {path} holds labels. If a person gave them, put the round in its "
                    f"name, as in round-1 {path.name}."
                )
        except InputError as error:
            notes.append(f"Not read: {error}")
        self.notes = notes


def record_marks(ledger: Ledger, drawn: dict[Names, int], marks: Sequence[Mark]) -> None:
    """A label outweighs an unsure, and two that differ are disputed."""
    answers: dict[int, set[int]] = {}
    for mark in marks:
        if mark.answer != NO_LABEL:
            answers.setdefault(drawn[mark.names], set()).add(mark.answer)
    rows, labels = sorted(answers), []
    for row in rows:
        verdicts = answers[row] - {UNSURE} or {UNSURE}
        labels.append(verdicts.pop() if len(verdicts) == 1 else DOUBTFUL)
    ledger.add_labels(np.array(rows, np.int64), np.array(labels, np.int8))
