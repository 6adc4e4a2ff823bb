"""Cells from JSON and GraphML, which hold records with named fields rather than rows."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from reed_jax.errors import InputError
from reed_jax.io.cells import ROW, Cells, cell_text, cells_of
from reed_jax.io.headers import names_two_ends, roles_in
from reed_jax.io.text import within_limits
from reed_jax.io.triple_table import Reading

_FORM = 'A record is {"head": "a", "relation": "r", "tail": "b"}, or ["a", "r", "b"].'
_SPACE = re.compile(r"(?:\s+|```\w*)*+")  # with a language model's code fences
# The keys under which a document lists its records, as LangChain, NetworkX and SPARQL do.
_LISTS = re.compile(
    r"(?:.*[._])?(?:relationships|relations|rels|edges|links|triples|triplets|facts|statements"
    r"|bindings|records|rows|results|items|data)",
    re.IGNORECASE,
)
_NODE_FIELDS = ("name", "label", "type")


def _record_cells(records: Iterable[tuple[int, Any]], reading: Reading) -> Cells:
    """Row 0 has the keys, if there are any. A key may first appear in the last record."""
    keys: dict[str, int] = {}

    def rows() -> Iterator[tuple[int, list[str]]]:
        kind = None
        for line, record in records:
            kind = kind or type(record)
            if type(record) is not kind or kind not in (dict, list):
                raise InputError(
                    f"{reading.at(line)}: every record must be an object, or every record an"
                    f" array. {_FORM}"
                )
            if kind is dict:
                found = {keys.setdefault(key, len(keys)): x for key, x in record.items()}
                record = [found.get(i) for i in range(len(keys))]
            yield line, [text(x, line, i) for i, x in enumerate(record)]

    def text(value: Any, line: int, column: int) -> str:
        if not isinstance(value, list | dict):
            return cell_text(value)
        reading.not_names[column] = (line, f"a list or an object is not a name. {_FORM}")
        return json.dumps(value, ensure_ascii=False)

    cells, lines = cells_of(within_limits(rows(), reading))
    return Cells(
        pa.chunked_array([pa.array([list(keys)], ROW), *cells.chunks]), np.append(0, lines)
    )


def json_values(text: str, reading: Reading) -> Iterator[tuple[int, Any]]:
    """One value, or many in a row as in JSON Lines, each with the line that it starts on."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (following := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, ValueError) else "it is nested too deeply"
            raise InputError(
                f"{reading.source}, line {line}: what starts here is not valid JSON ({cause})."
                " Correct it, or export the file again."
            ) from error
        yield line, value


def json_cells(text: str, reading: Reading) -> Cells:
    """A row of JSON Lines has its line. The records inside a document are numbered in order."""

    def records() -> Iterator[tuple[int, Any]]:
        number = 0
        for line, value in json_values(text, reading):
            for record in _records(value, reading):
                number += 1
                yield line if reading.format == "jsonl" else number, record

    reading.format = "jsonl"
    try:
        return _record_cells(records(), reading)
    except (RecursionError, KeyError, TypeError, AttributeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{reading.source} does not hold records of triples. {_FORM}") from error


def _records(value: Any, reading: Reading) -> Iterator[Any]:
    """`value` itself, or the records that it lists."""
    record = dict(_flattened(value)) if isinstance(value, dict) else value
    listed = _listed(value, record, reading) if isinstance(value, dict) else value
    if not _is_list_of_records(listed):
        yield record
        return
    reading.format = "json"
    # What a document says of itself, such as a reviewer's verdict, holds for each of its records.
    fields = record.items() if isinstance(record, dict) else ()
    shared = {
        f"document.{key}": x for key, x in fields if not isinstance(x, list) and "." not in key
    }
    for item in listed:
        for each in _records(item, reading):
            yield each | shared if isinstance(each, dict) else each


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(x, list | dict) for x in value[:1])


def _listed(document: dict[str, Any], flat: dict[str, Any], reading: Reading) -> Any:
    """The records of a document, or None if it is a record itself."""
    if all(isinstance(x, list | dict) for x in document.values()) and names_two_ends([*document]):
        columns = [x if isinstance(x, list) else [*x.values()] for x in document.values()]
        if all(isinstance(x, list) or all(map(str.isdecimal, x)) for x in document.values()):
            return [
                dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)
            ]  # as pandas
    keys = [key for key, x in flat.items() if _is_list_of_records(x) and _LISTS.fullmatch(key)]
    if not keys or names_two_ends([*flat]):
        return None
    filled = [key for key in keys if flat[key]] or keys[:1]
    first, *others = [key for key in filled if key != "data"] or filled
    if others:
        raise InputError(f"{reading.source} has records under {[first, *others]}. Keep one list.")
    if first == "results.bindings":
        names = flat["head.vars"]
        return [{name: _sparql_name(row.get(name)) for name in names} for row in flat[first]]
    if "columns" in flat and all(isinstance(row, list) for row in flat[first]):
        return [dict(zip(map(str, flat["columns"]), row, strict=True)) for row in flat[first]]
    return flat[first]


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _sparql_name(term: dict[str, str] | None) -> str | None:
    """The name that the same term has in an RDF file."""
    if term is None or term["type"] == "uri":
        return None if term is None else term["value"]
    if term["type"] == "bnode":
        return f"_:{term['value']}"
    if "xml:lang" in term:
        return f'"{term["value"]}"@{term["xml:lang"]}'
    return f'"{term["value"]}"' + (f"^^<{term['datatype']}>" if "datatype" in term else "")


class _BoundedBuilder(ElementTree.TreeBuilder):
    def start_ns(self, prefix: str, uri: str) -> None:
        if len(uri) > 1000:  # every tag in it would hold a copy
            raise ElementTree.ParseError("a namespace is longer than 1,000 characters")


def parse_xml(text: str, reading: Reading) -> ElementTree.Element:
    """Expat opens no other file, and stops entities that swell the text a hundredfold.

    It does not count the defaults of an ATTLIST, which could swell it as much.
    """
    try:
        if "<!ATTLIST" in text:
            raise ElementTree.ParseError("an ATTLIST declaration is not read")
        return ElementTree.fromstring(
            text.lstrip(), ElementTree.XMLParser(target=_BoundedBuilder())
        )
    except ElementTree.ParseError as error:
        raise InputError(
            f"{reading.source} cannot be read as XML ({error}). Correct it, or export it again."
        ) from error


def graphml_cells(root: ElementTree.Element, reading: Reading) -> Cells:
    """Each edge as it is written, with its data and the names and types of its two nodes.

    NetworkX's reader would not do: it turns undirected edges round, and drops nested graphs.
    """
    keys = root.findall("{*}key")
    names = {key.get("id"): key.get("attr.name") or key.get("id", "") for key in keys}
    names |= {key.get("id"): "label" for key in keys if "graphics" in key.get("yfiles.type", "")}
    defaults = {
        names[key.get("id")]: value.text or ""
        for key in keys
        for value in key.findall("{*}default")
        if key.get("for", "all") in ("edge", "all")
    }

    def data(element: ElementTree.Element) -> dict[str, str]:
        given = ((x.get("key"), "".join(x.itertext())) for x in element.findall("{*}data"))
        return {names.get(key, str(key)): text.strip() for key, text in given}

    nodes = {node.get("id"): data(node) for node in root.findall(".//{*}node")}

    def record(edge: ElementTree.Element) -> dict[str, str | None]:
        fields = {end: edge.get(end) for end in ("source", "target")}
        for name, value in (defaults | data(edge)).items():
            is_like_an_end = roles_in([name]).keys() & {"head", "tail"}
            fields[f"edge.{name}" if is_like_an_end else name] = value
        for end in ("source", "target"):
            node = nodes.get(edge.get(end), {})
            fields |= {f"{end}.{name}": node[name] for name in _NODE_FIELDS if name in node}
        return fields

    reading.format = "graphml"
    if root.find(".//{*}hyperedge") is not None:
        raise InputError(f"{reading.source} has hyperedges. Export each as ordinary edges.")
    return _record_cells(enumerate(map(record, root.findall(".//{*}edge")), 1), reading)
