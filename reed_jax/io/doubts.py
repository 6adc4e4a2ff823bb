"""Things that were read exactly as written, but that the writer may not have meant."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.io.cells import ERROR_CELL
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import FALSE, RDF_FORMATS, TEXT, TRUE, TripleTable

_SAMPLE_ROWS = 1000
# Applied in turn, after case and Unicode forms are folded.
_FOLDS = (
    (r"[\x{2018}\x{2019}]", "'"),
    (r"[\x{201C}\x{201D}]", '"'),
    (r"[\x{2010}-\x{2015}]", "-"),
    (r"[\s\p{Cf}]+|\.$", ""),
)


def doubts(table: TripleTable, trim: bool | None) -> list[str]:
    notes = [
        _spaces(table, trim),
        _brackets(table),
        _errors(table),
        *map(_lookalikes, table.vocabulary),
    ]
    how = table.readings[0].how
    if how.get("header_line", 0) is None and "label" in how["columns"]:
        notes.append(_padding_as_labels(table))
    elif how.get("header_line", 0) is None:
        notes.append(_labels_as_tails(table))
    return [note for note in notes if note]


def _spaces(table: TripleTable, trim: bool | None) -> str | None:
    """A name that occurs with and without a stray space would be learned as two."""
    spaced = [name for names in table.vocabulary for name in names if name != name.strip()]
    if not spaced:
        return None
    first, names = table.readings[0], set().union(*table.vocabulary)
    twin = next((name for name in spaced if name.strip() in names), None)
    if twin and trim is None and not table.gives_ids and first.format not in RDF_FORMATS:
        first.open_question = first.open_question or (
            f"it has both {twin!r} and {twin.strip()!r}. Give --trim if they are one name, or"
            " --no-trim if they are two."
        )
    return f"Kept the white space around {spaced[0]!r} ({len(spaced):,} in all); --trim removes it."


def _brackets(table: TripleTable) -> str | None:
    iris = (n for n in table.vocabulary.entities[:_SAMPLE_ROWS] if n.startswith("<") and ":" in n)
    iri = next((name for name in iris if name.endswith(">")), None)
    if iri is None or table.readings[0].format in RDF_FORMATS:
        return None
    return (
        f"Kept the brackets of {iri!r}, so it matches no name from RDF; --rdf-terms removes them."
    )


def _errors(table: TripleTable) -> str | None:
    """A format with types says that these are text, but they may have come from a spreadsheet."""
    found = [name for names in table.vocabulary for name in names if name.startswith("#")]
    error = next(filter(ERROR_CELL.match, found), None)
    return error and f"Kept {error!r} as a name. If it is a spreadsheet's error, remove its rows."


def _lookalikes(names: tuple[str, ...]) -> str | None:
    """Merging them could be wrong (US and us), so they stay apart and the user is told."""
    folded = pc.utf8_lower(pc.utf8_normalize(pa.array(names, TEXT), "NFKD"))
    for pattern, replacement in _FOLDS:
        folded = pc.replace_substring_regex(folded, pattern, replacement)
    groups = folded.dictionary_encode().indices.to_numpy()
    shared = np.flatnonzero(np.bincount(groups) > 1)
    if not shared.size:
        return None
    first, second = (names[i] for i in np.flatnonzero(groups == shared[0])[:2])
    return (
        f"Kept apart names that differ only in case, spacing, punctuation or Unicode form, such as"
        f" {first!a} and {second!a} ({shared.size:,} in all). If they are one, spell them alike."
    )


def _padding_as_labels(table: TripleTable) -> str | None:
    if (table.labels[table.origins == 0] != FALSE).any():
        return None
    return "Every row is labelled false. If that column holds no labels, give --columns label=none."


def _labels_as_tails(table: TripleTable) -> str | None:
    """Without a header, a missing column moves the labels into the tail's place."""
    rows = [table.names(row) for row in range(min(len(table), _SAMPLE_ROWS))]
    heads, tails = ({row[column] for row in rows} for column in (0, 2))
    if set(map(Labels(None).meaning, tails)) == {TRUE, FALSE} and heads.isdisjoint(tails):
        return "The tails look like labels. If they are, a column of names is missing."
    return None
