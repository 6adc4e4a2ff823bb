"""Turns a curator's own columns, which arrive as text, into numbers and categories.

A cell is a number, a blank, or a list of one or more categories such as "openie|rules".
"""

import logging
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
_DECIMAL_COMMA = r"[+-]?\d+,\d+(?:e[+-]?\d+)?"
_LEAST_ROWS, _MOST_CATEGORIES = 3, 300
_MOST_CODES = 20  # distinct numbers, up to which they may be the codes of categories
_EXAMPLES = 16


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
    return pd.DataFrame({name: x.to_numpy(zero_copy_only=False) for name, x in cells.items()})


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
    return pd.concat([used_columns(table, name) for name in names], axis=1)


def _numbers(cells: pd.Series) -> np.ndarray:
    """NaN for a cell that is no number. "1,234" is 1234, unless the column has decimal commas."""
    is_percentage = cells.str.endswith("%")
    cells = cells.str.removesuffix("%").str.strip()
    thousands, decimal = cells.str.fullmatch(_THOUSANDS), cells.str.fullmatch(_DECIMAL_COMMA)
    if (decimal & ~thousands).any():
        cells = cells.mask(decimal, cells.str.replace(",", "."))
    else:
        cells = cells.mask(thousands, cells.str.replace(",", ""))
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    return np.clip(numbers / np.where(is_percentage, 100, 1), -1e30, 1e30)


def _parsed(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's number, and the categories of the rows that have text, indexed by row."""
    cells = cells.reset_index(drop=True).astype(str).str.strip().str.casefold()
    numbers = _numbers(cells)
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

    @staticmethod
    def of(name: str, cells: pd.Series) -> "Column":
        numbers, items = _parsed(cells)
        has_lists, has_numbers = items.index.has_duplicates, not np.isnan(numbers).all()
        if len(np.unique(numbers)) <= _MOST_CODES:
            items = pd.concat([items, _codes(numbers)])
        counts = items.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        categories = counts.index[counts >= _LEAST_ROWS][:_MOST_CATEGORIES]
        rows = np.linspace(0, len(cells) - 1, _EXAMPLES).astype(int)
        examples = list(cells.sort_values().iloc[rows])
        return Column(name, has_numbers, has_lists, list(categories), examples)

    def read(self, cells: pd.Series) -> tuple[dict[str, np.ndarray], sparse.csr_array]:
        """Its numbers by name, and a 1 for each of a row's categories."""
        values, items = _parsed(cells)
        numbers: dict[str, Any] = {f"column:{self.name}": values} if self.has_numbers else {}
        if self.has_lists:
            numbers[f"length:{self.name}"] = np.bincount(items.index, minlength=len(cells))
        items = pd.concat([items, _codes(values)])
        places = pd.Index(self.categories, dtype=object).get_indexer(items)
        marks = (items.index[places >= 0], places[places >= 0])
        shape = (len(cells), len(self.categories))
        return numbers, sparse.csr_array((np.ones(len(marks[0])), marks), shape).sign()
