"""Turns rows of cells, from any format, into a table of triples."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.cells import ERROR_CELL, FORMULA, Cells, Row, is_blank
from reed_jax.io.headers import parse_columns, plain, word_of
from reed_jax.io.labels import Labels, Place
from reed_jax.io.roles import Layout, LayoutFinder, Rival
from reed_jax.io.triple_table import (
    FALSE,
    ONLY_RELATION,
    ROLES,
    TEXT,
    TRUE,
    UNLABELLED,
    Reading,
    TripleTable,
    encode,
)
from reed_jax.options.data import ReadOptions
from reed_jax.records import Vocabulary

_SAMPLE_ROWS = 500
_OF_NO_ROWS = Layout(dict.fromkeys(ROLES, 0), {}, [], 0, 0, [])
_ID_SPACE = re.compile(r":(?:START|END)_ID\((.+)\)", re.IGNORECASE)


def read_cells(cells: Cells, reading: Reading, options: ReadOptions) -> TripleTable:
    filled = cells.filled_from(0)
    sample = [cells.row(i) for i in np.flatnonzero(filled)[:_SAMPLE_ROWS]]
    layout = LayoutFinder(cells, sample, reading, options).find() if sample else _OF_NO_ROWS
    for role, column in layout.columns.items():
        line, cause = reading.not_names.get(column, (-1, ""))
        holds_answers = role == "label" and reading.format != "xlsx"  # in JSON, a list of them
        if line >= layout.first_line and not holds_answers:
            raise InputError(f"{reading.at(line)}: {cause}")
    rows = _data_rows(cells, filled & (cells.lines >= layout.first_line), layout, reading)
    table = _table(cells, rows, layout, reading, options)
    check_rivals(table, layout.rivals, layout.header, options)
    table = settle_types(table, options.typed_names)
    # SPARQL names its columns ?like ?this, and fills them with RDF terms.
    titles = reading.how.get("columns", {})
    is_sparql = all(str(titles.get(role)).startswith("?") for role in ("head", "tail"))
    has_terms = is_sparql if options.rdf_terms is None else options.rdf_terms
    if not has_terms:
        return table
    from reed_jax.io.rdf import term_name

    return table.renamed(term_name)


def _data_rows(cells: Cells, keep: np.ndarray, layout: Layout, reading: Reading) -> np.ndarray:
    """Leaves out nodes, comments and repeats of the header, and rejects a misshapen row."""

    def skip(rows: np.ndarray | list[int], kind: str) -> None:
        if len(rows):
            keep[rows] = False
            first = cells.lines[rows[0]]
            reading.notes.append(f"Skipped {len(rows):,} {kind}, the first on line {first}.")

    blank = np.zeros((len(keep), len(ROLES)), bool)
    for i, role in enumerate(ROLES):
        if role in layout.columns:
            blank[:, i] = is_blank(cells.column(layout.columns[role]))
    if reading.how.get("convention", "").startswith("APOC"):
        skip(np.flatnonzero(keep & blank[:, ::2].all(axis=1)), "rows of nodes")
    if reading.format == "text":
        # A name may start with #, so a comment has a space after it or lacks a cell.
        first = cells.column(0)
        marked = pc.starts_with(first, "#").to_numpy()
        if marked.any():
            mark = "^#$" if reading.how["delimiter"] == "space" else "^# "
            spaced = pc.match_substring_regex(first, mark).to_numpy()
            errors = pc.match_substring_regex(first, f"^{ERROR_CELL.pattern}").to_numpy()
            comments = spaced | (marked & blank.any(axis=1) & ~errors)
            skip(np.flatnonzero(keep & comments), "comment lines")
    for i in np.flatnonzero(keep & (blank.any(axis=1) | cells.filled_from(layout.width)))[:1]:
        raise _misshapen(cells.row(i), blank[i], layout.width, reading)
    if reading.format in ("text", "xlsx") and (head := layout.columns["head"]) < len(layout.header):
        alike = np.flatnonzero(keep & pc.equal(cells.column(head), layout.header[head]).to_numpy())
        skip(
            [i for i in alike.tolist() if cells.row(i).cells == layout.header],
            "repeats of the header",
        )
    return keep


def _misshapen(row: Row, blank: np.ndarray, width: int, reading: Reading) -> InputError:
    place, delimiter = reading.at(row.line), reading.how.get("delimiter")
    shown = f"{str(row.cells)[:200]}{f', split at {delimiter},' if delimiter else ''}"
    if blank.any():
        hint = "; if it was misread, see --delimiter, --columns and --skip-lines"
        return InputError(
            f"{place}: {shown} has no {ROLES[blank.argmax()]}. Complete or remove the row"
            f"{hint if delimiter else ''}."
        )
    return InputError(
        f"{place}: {shown} has {len(row.cells)} cells, where {width} were expected. Put quotes"
        " around a name that holds the delimiter, or describe every column with a header or"
        " --columns."
    )


def _table(
    cells: Cells, rows: np.ndarray, layout: Layout, reading: Reading, options: ReadOptions
) -> TripleTable:
    lines, columns = cells.lines[rows], layout.columns
    reading.rows = len(lines)
    # Only a text file with a header can have been written for a spreadsheet.
    is_guarded = reading.format == "text" and layout.header and options.quotes is not False

    def text(column: int) -> pa.ChunkedArray:
        found = cells.column(column).filter(rows)
        if reading.how.get("trim", options.trim):
            found = pc.utf8_trim_whitespace(found)
        if reading.format == "text" and column in map(columns.get, ROLES):
            _check_errors(found, place)
        if is_guarded and pc.any(pc.starts_with(found, "'")).as_py():
            found = pc.replace_substring_regex(found, rf"(?s)^'({FORMULA.pattern}.*)", r"\1")
        return found

    def place(row: int) -> str:
        return reading.at(lines[row])

    words = Labels(options.label_words, options.columns)
    labels = np.full(len(lines), TRUE if "negated" in columns else UNLABELLED, np.int8)
    if "label" in columns:
        labels = words.read(text(columns["label"]), place)
        undecided = text(columns["label"]).filter(labels == UNLABELLED)
        if count := pc.sum(pc.match_substring_regex(undecided, r"^\[.*,")).as_py():
            reading.notes.append(f"{count:,} rows have no agreed answer, and are unlabelled.")
    if "negated" in columns:
        labels[words.read_negated(text(columns["negated"]), place) & (labels == TRUE)] = FALSE
    extras = {name: text(column) for name, column in layout.extras.items()}
    margins = [n for n in extras if re.fullmatch(r"column_\d+", n) and is_blank(extras[n]).all()]
    entities, ends = encode(text(columns["head"]).chunks + text(columns["tail"]).chunks)
    relations: tuple[str, ...]
    relations, types = (ONLY_RELATION,), np.zeros(len(lines), np.int32)
    if "relation" in columns:
        relations, types = encode(text(columns["relation"]).chunks)
    return TripleTable(
        Vocabulary(entities, relations),
        np.stack([ends[: len(lines)], types, ends[len(lines) :]], axis=1),
        labels,
        lines,
        origins=np.zeros(len(lines), np.int8),
        readings=(reading,),
        has_labels="label" in columns or "negated" in columns,
        splits=words.read_splits(text(columns["split"]), place) if "split" in columns else None,
        extras={name: found for name, found in extras.items() if name not in margins},
    )


def _check_errors(names: pa.ChunkedArray, place: Place) -> None:
    """A spreadsheet's errors survive its export as text."""
    if not pc.any(pc.starts_with(names, "#")).as_py():
        return
    rows = np.flatnonzero(pc.match_substring_regex(names, f"^{ERROR_CELL.pattern}").to_numpy())
    if rows.size:
        raise InputError(
            f"{place(rows[0])}: {names[rows[0]]} is an error of a spreadsheet, and no name. Correct"
            f" or remove such rows ({rows.size:,} in this column)."
        )


def check_rivals(
    table: TripleTable, rivals: list[Rival], header: list[str], options: ReadOptions
) -> None:
    # In what reed_jax writes, the first three columns are the triple, and the rest rode along.
    is_ours = tuple(header[:3]) == ROLES
    for group in _groups(rivals):
        role, advice = group[0].role, parse_columns(options.columns).advice
        rows = _disputed(table, group, options)
        if not rows.size:
            continue
        reading = table.readings[0]
        keep, switch = advice(*(r.keep for r in group)), advice(*(r.switch for r in group))
        dispute = (
            f"{reading.how['columns'][role]!r} and {group[0].name!r} could each be the {role},"
            " and they disagree"
        )
        if role in ROLES and is_ours:
            reading.notes.append(f"{dispute}. Read the first; {switch} reads the second.")
        else:
            raise InputError(f"{table.where(rows[0])}: {dispute}. Give {keep} or {switch}.")


def _groups(rivals: list[Rival]) -> list[list[Rival]]:
    """Heads and tails are one kind of name, so a rival for each is judged together."""
    heads, tails = ([r for r in rivals if r.role == role] for role in ("head", "tail"))
    if len(heads) != len(tails):
        return [[rival] for rival in rivals]
    ends = [list(pair) for pair in zip(heads, tails, strict=True)]
    return ends + [[rival] for rival in rivals if rival not in heads + tails]


def _disputed(table: TripleTable, group: list[Rival], options: ReadOptions) -> np.ndarray:
    """The rows that would be labelled otherwise, or whose names would merge or part."""
    values, theirs = encode([chunk for r in group for chunk in table.extras[r.name].chunks])
    if group[0].role == "label":
        meanings = map(Labels(options.label_words).meaning, values)
        labels = np.array([UNLABELLED if m is None else m for m in meanings], np.int8)[theirs]
        return np.flatnonzero((labels != UNLABELLED) & (labels != table.labels))
    if group[0].role not in ROLES or values == ("",):
        return np.zeros(0, int)
    ours = np.concatenate([table.triples[:, ROLES.index(r.role)] for r in group])
    differs = _first_alike(ours) != _first_alike(theirs)
    return np.flatnonzero(differs.reshape(len(group), -1).any(axis=0))


def _first_alike(ids: np.ndarray) -> np.ndarray:
    _, first, places = np.unique(ids, return_index=True, return_inverse=True)
    return first[places]


def _types(table: TripleTable, role: str) -> tuple[pa.ChunkedArray, str | None] | None:
    """The type of each row's head or tail, and the column that holds it, if one does."""
    title = str(table.readings[0].how.get("columns", {}).get(role))
    if space := _ID_SPACE.search(title):
        return pa.chunked_array([pa.repeat(pa.scalar(space[1], TEXT), len(table))]), None
    word = word_of(title)
    for name, cells in table.extras.items():
        if plain(name) in (f"{role}type", f"{word.stem if word else role}type"):
            return cells, name
    return None


def settle_types(table: TripleTable, typed_names: bool) -> TripleTable:
    """Puts each entity's type before its name if asked to, and else notes ids that types share."""
    reading = table.readings[0]
    heads, tails = _types(table, "head"), _types(table, "tail")
    if heads is None or tails is None:
        if typed_names and len(table):
            raise InputError(
                f"{reading.source}: --typed-names needs the columns head_type and tail_type, or"
                " Neo4j's id spaces. Add them, or leave the option out."
            )
        return table
    names = table.vocabulary.entities
    if typed_names:
        ends = [
            pc.binary_join_element_wise(
                types, pa.array(names, TEXT).take(ids), pa.scalar(":", TEXT)
            )
            for (types, _), ids in zip((heads, tails), table.triples.T[::2], strict=True)
        ]
        for role, (_, column) in (("head type", heads), ("tail type", tails)):
            if column is not None:
                del table.extras[column]
                reading.how["ignored_columns"].remove(column)
                reading.how["columns"][role] = column
        return table.with_entities(*encode(ends[0].chunks + ends[1].chunks))
    kinds, kind_ids = encode(heads[0].chunks + tails[0].chunks)
    ids = table.triples.T[::2].ravel().astype(np.int64)
    kinds_of_id = np.bincount(np.unique(ids * len(kinds) + kind_ids) // max(len(kinds), 1))
    # A word with two types is usually one thing, but a number is not.
    shared = [
        names[i] for i in np.flatnonzero(kinds_of_id > 1) if names[i].isdecimal() or not heads[1]
    ]
    if shared:
        doubt = (
            f"{len(shared):,} ids, such as {shared[0]!r}, have more than one type. Give"
            " --typed-names for every file of this graph, to keep them apart; or, if each is one"
            " entity, take the types out of the file."
        )
        reading.notes.append(doubt)
        if not heads[1] or all(map(str.isdecimal, names)):  # a year among words may be one thing
            reading.open_question = doubt
    return table
