"""Cells from JSON Lines: an object or an array on each line."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from reed_jax.errors import InputError
from reed_jax.io.cells import ROW, Cells, cell_text, cells_of
from reed_jax.io.triple_table import Reading

_ADVICE = 'Put each triple on a line of its own: {"head": "a", "relation": "r", "tail": "b"}.'


def json_cells(lines: list[str], reading: Reading) -> Cells:
    """Line 0 has the keys, if there are any. A key may first appear on the last line."""
    keys: dict[str, int] = {}
    rows, numbers = cells_of(_rows(lines, keys, reading))
    rows = pa.chunked_array([pa.array([list(keys)], ROW), *rows.chunks])
    return Cells(rows, np.append(0, numbers))


def _rows(lines: list[str], keys: dict[str, int], reading: Reading) -> Iterator[tuple[int, Any]]:
    kind = None
    for line, text in enumerate(lines, 1):
        if not text.strip() or text.startswith("```"):  # a language model's code fence
            continue
        try:
            value = json.loads(text)
            kind = kind or type(value)
            if type(value) is not kind or kind not in (dict, list):
                raise ValueError("every line must be an object, or every line an array")
            if kind is list and value and isinstance(value[0], list | dict):
                raise ValueError("it is one array of many rows")
            if isinstance(value, dict):
                found = {keys.setdefault(key, len(keys)): x for key, x in _flattened(value)}
                value = [found.get(i) for i in range(len(keys))]
            cells = [_text(x, i, line, reading) for i, x in enumerate(value)]
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{reading.at(line)} is not JSON Lines ({cause}). {_ADVICE}"
            ) from error
        yield line, cells


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _text(value: Any, column: int, line: int, reading: Reading) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, list | dict):
        return cell_text(value)
    reading.not_names[column] = (line, f"a list or an object is not a name. {_ADVICE}")
    return json.dumps(value, ensure_ascii=False)
