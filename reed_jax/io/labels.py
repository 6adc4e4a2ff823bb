"""Reads the columns of labels, splits and negations."""

import unicodedata
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from reed_jax.errors import InputError
from reed_jax.io.cells import Row
from reed_jax.io.column_option import parse_columns
from reed_jax.io.triple_table import FALSE, SPLIT_WORDS, TRUE, UNLABELLED

_STANDARD = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), TRUE),
    **dict.fromkeys(("0", "-1", "false", "f", "no", "n"), FALSE),
}
_UNKNOWN = -2
Place = Callable[[int], str]


def _word(cell: str) -> str:
    """Folds case, the ways of typing a sign or digit, and 1.0, 1,00 or 1E+00 into 1."""
    word = unicodedata.normalize("NFKC", cell).strip().casefold()
    word = word.replace("\N{MINUS SIGN}", "-").removeprefix("'")
    try:
        return str(float(word.replace(",", "."))).removesuffix(".0")
    except ValueError:
        return word


def _decode(cells: pa.Array, meanings: Mapping[str, int]) -> tuple[np.ndarray, set[str]]:
    encoded = cells.dictionary_encode()
    words = [_word(cell) for cell in encoded.dictionary.to_pylist()]
    codes = np.array([meanings.get(word, _UNKNOWN) for word in words], np.int8)
    return codes[encoded.indices.to_numpy()], set(words)


class Labels:
    """The meaning of each label word in one file. A blank is unlabelled, never false."""

    def __init__(self, label_words: str | None, columns: str | None = None) -> None:
        self._advice = parse_columns(columns).advice
        self._custom = label_words is not None
        self._meanings = (_STANDARD if label_words is None else _parse(label_words)).copy()
        self._meanings[""] = UNLABELLED
        self._seen: set[str] = set()

    def meaning(self, cell: str) -> int | None:
        return self._meanings.get(_word(cell))

    def fill(self, rows: list[Row], column: int) -> bool:
        """Whether most cells that are filled are labels. The others are reported later, by line."""
        cells = [cell for row in rows if (cell := row.cell(column))]
        return 2 * sum(self.meaning(cell) is not None for cell in cells) > len(cells)

    def read(self, cells: pa.Array, place: Place) -> np.ndarray:
        labels, words = _decode(cells, self._meanings)
        if (labels == _UNKNOWN).any():
            row = int(np.argmax(labels == _UNKNOWN))
            known = "those of --label-words" if self._custom else "1/0, 1/-1, true/false or yes/no"
            raise InputError(
                f"{place(row)}: {cells[row].as_py()!r} is not a label. Labels are {known}, or"
                " blank. Give your own with --label-words TRUE,FALSE,UNLABELLED; or"
                f" {self._advice('label=NAME')} if another column holds the labels, or"
                f" {self._advice('label=none')} if every row is a fact."
            )
        self._seen |= words
        if not self._custom and self._seen >= {"0", "-1"}:
            rows = np.flatnonzero(labels == FALSE)
            spelt = [_word(cell) for cell in cells.take(rows).to_pylist()]
            row = rows[max(spelt.index(word) for word in {"0", "-1"} & words)]
            raise InputError(
                f"{place(row)}: the labels include both 0 and -1, and one may mean unknown. Give"
                " --label-words 1,-1,0 (0 is unlabelled), 1,0,-1 or 1,0/-1 (both are false)."
            )
        return labels

    def read_splits(self, cells: pa.Array, place: Place) -> np.ndarray:
        return self._read_words(cells, place, "split", SPLIT_WORDS, "train, valid or test")

    def read_negated(self, cells: pa.Array, place: Place) -> np.ndarray:
        meanings = _STANDARD | {"": FALSE}
        return self._read_words(cells, place, "negated", meanings, "true, false or blank") == TRUE

    def _read_words(
        self, cells: pa.Array, place: Place, role: str, meanings: Mapping[str, int], known: str
    ) -> np.ndarray:
        codes, _ = _decode(cells, meanings)
        if (codes == _UNKNOWN).any():
            row = int(np.argmax(codes == _UNKNOWN))
            raise InputError(
                f"{place(row)}: {cells[row].as_py()!r} is not {known}. Correct it, or ignore the"
                f" column with {self._advice(f'{role}=none')}."
            )
        return codes


def _parse(text: str) -> dict[str, int]:
    groups = zip(text.split(","), (TRUE, FALSE, UNLABELLED), strict=False)
    pairs = [(_word(word), label) for group, label in groups for word in group.split("/")]
    if text.count(",") not in (1, 2) or len(dict(pairs)) < len(pairs) or "" in dict(pairs):
        raise InputError(
            f"--label-words {text!r} must give different words for true, false and, optionally,"
            " unlabelled, such as right,wrong/bad,unsure."
        )
    return dict(pairs)
