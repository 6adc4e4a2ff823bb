"""Turns a curator's own columns, which arrive as text, into numbers and categories.

A cell is a number, a blank, or a list of one or more categories such as "openie|rules".
"""

import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from reed_jax.errors import InputError
from reed_jax.io.triple_table import TripleTable
from reed_jax.options.declare import suggestion

_LOG = logging.getLogger("reed_jax")
_BLANKS = ("", "-", "n/a", "#n/a", "na", "nan", "none", "null")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:(?:[ ']\d{3})+(?:[.,]\d+)?|(?:\.\d{3})+,\d+)"  # 1 200, 1.200,5
_DECIMAL_COMMA = r"[+-]?\d+,\d+(?:e[+-]?\d+)?"
_LEAST_ROWS, _MOST_CATEGORIES = 3, 300
_MOST_CODES = 20  # distinct numbers, up to which they may be the codes of categories
_EXAMPLES = 16
_OUR_TITLES = ("score", "verdict", "known", "note", "for", "against", "reasons", "query", "rank")
_CONFIDENCE = re.compile(r"conf(?!l)|score|prob(?!lem)|likel|support|freq|count(?!r)|weight|votes")
_DOUBT = re.compile(r"error|risk|doubt|uncertain|anomal|outlier|conflict|perplex|distance")


def direction_of(title: str) -> int:
    """1 if a column's title says that a higher number is better, -1 if worse, and otherwise 0."""
    title = title.casefold()
    return -1 if _DOUBT.search(title) else int(bool(_CONFIDENCE.search(title)))


def _titles(use: str, available: Sequence[str]) -> dict[str, str | None]:
    """Each name that `use` lists, with the title that it means. Case and spaces do not matter."""
    loose = {title.strip().casefold(): title for title in available}
    names = [use] if use in available else [name.strip() for name in use.split(",")]
    return {n: n if n in available else loose.get(n.casefold()) for n in names if n}


def used_columns(table: TripleTable, use: str | None) -> pd.DataFrame | None:
    """The columns of `table` that `use` lists, as text and under those names."""
    if use is None:
        return None
    titles, source = _titles(use, list(table.extras)), table.readings[0].source
    if not titles:
        raise InputError("--use names no column. List them, as in --use confidence,source.")
    for name, title in titles.items():
        if title is None:
            advice = suggestion(name, table.extras) if table.extras else "It has no other columns."
            raise InputError(
                f"{source} has no column {name!r} beside its triples and labels. {advice}"
            )
    cells = {name: table.extras[str(title)] for name, title in titles.items()}
    columns = pd.DataFrame({name: x.to_numpy(zero_copy_only=False) for name, x in cells.items()})
    for name in columns:
        _warn_of_text_among_numbers(table, name, columns[name])
    return columns


def _warn_of_text_among_numbers(table: TripleTable, name: str, cells: pd.Series) -> None:
    numbers, items = _parsed(cells, decimal_commas=False)
    rows = np.unique(items.index)
    if 0 < len(rows) < (~np.isnan(numbers)).sum():
        _LOG.warning(
            "%s: the column %s is mostly numbers, but %r is read as text. Such cells: %s.",
            *(table.where(rows[0]), name, cells[rows[0]], f"{len(rows):,}"),
        )


def _own_title(table: TripleTable, name: str, names: Sequence[str]) -> str:
    """In a table that `reed predict` wrote, `score` is ours, and the curator's is `input_score`."""
    titles = [title.casefold() for title in table.extras]
    renamed = f"input_{name}"
    if renamed.casefold() not in titles or renamed in names or name.casefold() not in _OUR_TITLES:
        return name
    _LOG.warning(
        "%s: read the column %s as the model's %s.", table.readings[0].source, renamed, name
    )
    return renamed


def columns_for(table: TripleTable, names: Sequence[str]) -> pd.DataFrame | None:
    """The columns that a judge learned from; or None, with a warning, if `table` has none."""
    if not names:
        return None
    if not any(title for name in names for title in _titles(name, list(table.extras)).values()):
        _LOG.warning(
            "%s lacks the columns that the model learned from (%s), so it judges without them.",
            *(table.readings[0].source, ", ".join(names)),
        )
        return None
    each = [used_columns(table, _own_title(table, name, names)) for name in names]
    return pd.concat(each, axis=1).set_axis(list(names), axis=1)


def _plain(cells: pd.Series) -> pd.Series:
    cells = cells.reset_index(drop=True).fillna("").astype(str)
    return cells.str.normalize("NFKC").str.strip().str.casefold()


def _digits(cells: pd.Series) -> pd.Series:
    """Without a percent sign, and without marks that can only part thousands."""
    cells = cells.str.removesuffix("%").str.strip()
    return cells.mask(cells.str.fullmatch(_GROUPED), _ungrouped)


def _ungrouped(cells: pd.Series) -> pd.Series:
    is_spaced = cells.str.contains("[ ']")
    cells = cells.str.replace("[ ']", "", regex=True).where(is_spaced, cells.str.replace(".", ""))
    return cells.str.replace(",", ".")


def _has_decimal_commas(cells: pd.Series) -> bool:
    """Whether some cell has a comma that cannot part thousands."""
    cells = _digits(cells)
    return bool((cells.str.fullmatch(_DECIMAL_COMMA) & ~cells.str.fullmatch(_THOUSANDS)).any())


def _numbers(cells: pd.Series, decimal_commas: bool) -> np.ndarray:
    """NaN for a cell that is no number. "1,234" is 1234, unless the column has decimal commas."""
    is_percentage, cells = cells.str.endswith("%"), _digits(cells)
    if decimal_commas or _has_decimal_commas(cells):
        cells = cells.mask(cells.str.fullmatch(_DECIMAL_COMMA), cells.str.replace(",", "."))
    else:
        cells = cells.mask(cells.str.fullmatch(_THOUSANDS), cells.str.replace(",", ""))
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    return np.clip(numbers / np.where(is_percentage, 100, 1), -1e30, 1e30)


def _parsed(cells: pd.Series, decimal_commas: bool) -> tuple[np.ndarray, pd.Series]:
    """Each row's number, and the categories of the rows that have text, indexed by row."""
    cells = _plain(cells)
    numbers = _numbers(cells, decimal_commas)
    text = cells[np.isnan(numbers) & ~cells.isin(_BLANKS)]
    items = text.str.split(r"[|;,]", regex=True).explode().astype(str).str.strip(" []{}()'\"")
    return numbers, items[items != ""]


def _codes(numbers: np.ndarray) -> pd.Series:
    return pd.Series(numbers).dropna().astype(str)


class Column(NamedTuple):
    """How one column is read. No label has a part in that."""

    name: str
    has_numbers: bool
    has_lists: bool
    categories: list[str]
    examples: list[str]  # cells, to stand for a typical row
    decimal_commas: bool = False  # so that "1,234" means the same in a later file of one row

    @staticmethod
    def of(name: str, cells: pd.Series) -> "Column":
        decimal_commas = _has_decimal_commas(_plain(cells))
        numbers, items = _parsed(cells, decimal_commas)
        has_lists, has_numbers = items.index.has_duplicates, not np.isnan(numbers).all()
        if len(np.unique(numbers)) <= _MOST_CODES:
            items = pd.concat([items, _codes(numbers)])
        counts = items.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        categories = counts.index[counts >= _LEAST_ROWS][:_MOST_CATEGORIES]
        rows = np.linspace(0, len(cells) - 1, _EXAMPLES).astype(int)
        examples = list(cells.fillna("").sort_values().iloc[rows])
        return Column(name, has_numbers, has_lists, list(categories), examples, decimal_commas)

    def read(self, cells: pd.Series) -> tuple[dict[str, np.ndarray], sparse.csr_array]:
        """Its numbers by name, and a 1 for each of a row's categories."""
        values, items = _parsed(cells, self.decimal_commas)
        numbers: dict[str, Any] = {f"column:{self.name}": values} if self.has_numbers else {}
        if self.has_lists:
            numbers[f"length:{self.name}"] = np.bincount(items.index, minlength=len(cells))
        items = pd.concat([items, _codes(values)])
        places = pd.Index(self.categories, dtype=object).get_indexer(items)
        marks = (items.index[places >= 0], places[places >= 0])
        shape = (len(cells), len(self.categories))
        return numbers, sparse.csr_array((np.ones(len(marks[0])), marks), shape).sign()
