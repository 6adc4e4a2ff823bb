"""Reads the columns of labels, splits and negations."""

import unicodedata
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from reed_jax.errors import InputError
from reed_jax.io.cells import Row
from reed_jax.io.headers import parse_columns
from reed_jax.io.triple_table import FALSE, SPLIT_WORDS, TRUE, UNLABELLED, encode

_STANDARD = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), TRUE),
    **dict.fromkeys(("0", "-1", "false", "f", "no", "n"), FALSE),
}
_NEGATIONS = _STANDARD | {"not": TRUE} | dict.fromkeys(("", "none", "null", "na", "nan"), FALSE)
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


def negates(cell: str) -> bool:
    return _NEGATIONS.get(_word(cell)) == TRUE


def _decode(
    cells: pa.ChunkedArray, meanings: Mapping[str, int], place: Place, advice: str
) -> np.ndarray:
    """Each cell's meaning. `advice` follows the first cell that has none."""
    values, ids = encode(cells.chunks)
    codes = np.array([meanings.get(_word(value), _UNKNOWN) for value in values], np.int8)[ids]
    if (codes == _UNKNOWN).any():
        row = int(np.argmax(codes == _UNKNOWN))
        raise InputError(f"{place(row)}: {values[ids[row]]!r} is not {advice}.")
    return codes


class Labels:
    """The meaning of each label word in one file. A blank is unlabelled, never false."""

    def __init__(self, label_words: str | None, columns: str | None = None) -> None:
        self._advice = parse_columns(columns).advice
        self._custom = label_words is not None
        self._meanings = (_STANDARD if label_words is None else _parse(label_words)).copy()
        self._meanings[""] = UNLABELLED

    def meaning(self, cell: str) -> int | None:
        return self._meanings.get(_word(cell))

    def fill(self, rows: list[Row], column: int) -> bool:
        """Whether most cells that are filled are labels. The others are reported later, by line."""
        cells = [cell for row in rows if (cell := row.cell(column))]
        return 2 * sum(self.meaning(cell) is not None for cell in cells) > len(cells)

    def read(self, cells: pa.ChunkedArray, place: Place) -> np.ndarray:
        known = "those of --label-words" if self._custom else "1/0, 1/-1, true/false or yes/no"
        advice = (
            f"a label. Labels are {known}, or blank. Give your own with --label-words"
            f" TRUE,FALSE,UNLABELLED; or {self._advice('label=NAME')} if another column holds the"
            f" labels, or {self._advice('label=none')} if every row is a fact"
        )
        labels = _decode(cells, self._meanings, place, advice)
        # Each word's first spelling, which `unique` lists before its others.
        spelt = {_word(cell): cell for cell in reversed(cells.unique().to_pylist())}
        if not self._custom and spelt.keys() >= {"0", "-1"}:
            row = max(cells.index(spelt[word]).as_py() for word in ("0", "-1"))
            raise InputError(
                f"{place(row)}: the labels include both 0 and -1, and one may mean unknown. Give"
                " --label-words 1,-1,0 (0 is unlabelled), 1,0,-1 or 1,0/-1 (both are false)."
            )
        return labels

    def read_splits(self, cells: pa.ChunkedArray, place: Place) -> np.ndarray:
        advice = f"train, valid or test. Correct it, or give {self._advice('split=none')}"
        return _decode(cells, SPLIT_WORDS, place, advice)

    def read_negated(self, cells: pa.ChunkedArray, place: Place) -> np.ndarray:
        advice = f"true, false or blank. Correct it, or give {self._advice('negated=none')}"
        return _decode(cells, _NEGATIONS, place, advice) == TRUE


def _parse(text: str) -> dict[str, int]:
    groups = zip(text.split(","), (TRUE, FALSE, UNLABELLED), strict=False)
    pairs = [(_word(word), label) for group, label in groups for word in group.split("/")]
    if text.count(",") not in (1, 2) or len(dict(pairs)) < len(pairs) or "" in dict(pairs):
        raise InputError(
            f"--label-words {text!r} must give different words for true, false and, optionally,"
            " unlabelled, such as right,wrong/bad,unsure."
        )
    return dict(pairs)
