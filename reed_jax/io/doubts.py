"""Things that were read exactly as written, but that the writer may not have meant."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import FALSE, RDF_FORMATS, ROLES, TEXT, TRUE, TripleTable

_SAMPLE_ROWS = 1000
# Applied in turn, after case and Unicode forms are folded.
_FOLDS = (
    (r"[\x{2018}\x{2019}]", "'"),
    (r"[\x{201C}\x{201D}]", '"'),
    (r"[\x{2010}-\x{2015}]", "-"),
    (r"[\s\p{Cf}]+|\.$", ""),
)


def doubts(table: TripleTable) -> list[str]:
    notes = [_spaces(table), _brackets(table), *map(_lookalikes, table.vocabulary)]
    first = table.readings[0]
    if first.rows and first.how["header_line"] is None and first.format not in RDF_FORMATS:
        rows = [table.names(row) for row in range(min(len(table), _SAMPLE_ROWS))]
        heads, relations, tails = ({row[column] for row in rows} for column in range(3))
        if len(table) >= 20 and (order := _other_order(heads, relations, tails)):
            notes.append(_order_advice(order, first.how["columns"]))
        if table.has_labels and "label" in first.how["columns"]:
            notes.append(_padding_as_labels(table))
        if not table.has_labels:
            notes.append(_labels_as_tails(heads, tails))
    return [note for note in notes if note]


def _spaces(table: TripleTable) -> str | None:
    spaced = [name for names in table.vocabulary for name in names if name != name.strip()]
    if not spaced:
        return None
    return f"Kept the white space around {spaced[0]!r} ({len(spaced):,} in all); --trim removes it."


def _brackets(table: TripleTable) -> str | None:
    iris = (n for n in table.vocabulary.entities[:_SAMPLE_ROWS] if n.startswith("<") and ":" in n)
    iri = next((name for name in iris if name.endswith(">")), None)
    if iri is None or table.readings[0].format in RDF_FORMATS:
        return None
    return (
        f"Kept the brackets of {iri!r}, so it matches no name from RDF; --rdf-terms removes them."
    )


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


def _other_order(heads: set[str], relations: set[str], tails: set[str]) -> str | None:
    """Without a header, another order shows as relations that are entities, or as too many ids."""
    are_ids = "".join(heads | relations | tails).isdecimal()
    for entities, other, order in (
        (heads, tails, "head,tail,relation"),
        (tails, heads, "relation,head,tail"),
    ):
        if are_ids and 2 * len(other) < min(len(relations), len(entities)):
            return order
        if relations & entities and other.isdisjoint(entities | relations):
            return order
    return None


def _order_advice(order: str, columns: dict[str, int]) -> str:
    places = columns | dict(zip(order.split(","), (columns[role] for role in ROLES), strict=True))
    pairs = ",".join(f"{role}={place}" for role, place in places.items())
    return f"The relations look like entities. If the order is {order}, give --columns {pairs}."


def _padding_as_labels(table: TripleTable) -> str | None:
    if (table.labels[table.origins == 0] != FALSE).any():
        return None
    return "Every row is labelled false. If that column holds no labels, give --columns label=none."


def _labels_as_tails(heads: set[str], tails: set[str]) -> str | None:
    """Without a header, a missing column moves the labels into the tail's place."""
    if set(map(Labels(None).meaning, tails)) == {TRUE, FALSE} and heads.isdisjoint(tails):
        return "The tails look like labels. If they are, a column of names is missing."
    return None
