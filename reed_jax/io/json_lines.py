"""Cells from JSON Lines: an object or an array on each line."""

import json
from collections.abc import Iterator
from typing import Any

from reed_jax.errors import InputError
from reed_jax.io.cells import Block, blocks_of, cell_text
from reed_jax.io.text import Passage, numbered_lines
from reed_jax.io.triple_table import Reading


def json_blocks(passages: list[Passage], reading: Reading) -> tuple[list[Block], bool]:
    """The rows, and whether line 0 has the keys. A key may first appear on the last line."""
    keys: dict[str, int] = {}
    blocks = list(blocks_of(_rows(passages, keys, reading)))
    return [*blocks_of([(0, list(keys))]), *blocks], bool(keys)


def _rows(
    passages: list[Passage], keys: dict[str, int], reading: Reading
) -> Iterator[tuple[int, list[str]]]:
    kind = None
    for line, text in numbered_lines(passages):
        if not text.strip() or text.startswith("```"):  # a language model's code fence
            continue
        try:
            value = json.loads(text)
            kind = kind or type(value)
            if type(value) is not kind or kind not in (dict, list):
                raise ValueError("every line must be an object, or every line an array")
            if isinstance(value, dict):
                found = {keys.setdefault(key, len(keys)): x for key, x in _flattened(value)}
                value = [found.get(i) for i in range(len(keys))]
            cells = [_text(x, i, line, reading) for i, x in enumerate(value)]
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{reading.at(line)} is not JSON Lines ({getattr(error, 'msg', error)}). Put each"
                ' triple on a line of its own: {"head": "a", "relation": "r", "tail": "b"}.'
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
    advice = 'Put each triple on a line of its own: {"head": "a", "relation": "r", "tail": "b"}.'
    reading.not_names[column] = (line, f"a list or an object is not a name. {advice}")
    return json.dumps(value, ensure_ascii=False)
