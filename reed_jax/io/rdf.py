"""Reads and writes RDF. Import it late: pyoxigraph is needed for nothing else.

An IRI is named without its angle brackets. A literal keeps its quotes, language and type as they
were written, so that it never merges with an IRI or another literal.
"""

import contextlib
import functools
import logging
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyoxigraph as ox

from reed_jax.errors import InputError
from reed_jax.io.cells import cell_text
from reed_jax.io.triple_table import NUMBERING_FORMATS, ROLES, Reading

_LOG = logging.getLogger("reed_jax")
SYNTAXES = {
    "n-triples": ox.RdfFormat.N_TRIPLES,
    "n-quads": ox.RdfFormat.N_QUADS,
    "turtle": ox.RdfFormat.TURTLE,
    "trig": ox.RdfFormat.TRIG,
    "rdf/xml": ox.RdfFormat.RDF_XML,
    "json-ld": ox.RdfFormat.JSON_LD,
}
# Before a name that is not an IRI, when one is written. Reading takes it off again.
OWN_BASE = "urn:x-reed:"
_STRING = "http://www.w3.org/2001/XMLSchema#string"
# The parser would turn @en-GB into @en-gb and drop ^^xsd:string, so both pass it in disguise.
_CAPITAL_TAG = re.compile(r"""@(?<=["']@)([a-z-]*[A-Z][A-Za-z0-9-]*)""")
_STRING_TYPE = re.compile(r"""\^\^(?<=["']\^\^)\S{0,60}?[#:]string\b""")
_DISGUISED_TAG = re.compile(r"@x-spelt-([0-9a-f]+)")
_LITERAL = re.compile(r'"(.*)"(?:@([A-Za-z0-9-]+)|\^\^<([^<>"]*)>)?', re.DOTALL)


def _parse(text: str, syntax: str) -> Iterator[ox.Quad]:
    """Relative IRIs do not depend on where the file is."""
    if syntax not in ("rdf/xml", "json-ld"):
        text = _CAPITAL_TAG.sub(lambda tag: f"@x-spelt-{tag[1].encode().hex()}", text)
        text = _STRING_TYPE.sub(r"\g<0>-x-spelt", text)
    return ox.parse(text, SYNTAXES[syntax], base_iri="file:///", lenient=True)


def _name(term: Any) -> str:
    if isinstance(term, ox.NamedNode):
        name = term.value
        if name.startswith(OWN_BASE):
            return urllib.parse.unquote(name.removeprefix(OWN_BASE))
    elif isinstance(term, ox.Literal) and (term.language or term.datatype.value == _STRING):
        name = f'"{term.value}"' + str(term).rpartition('"')[2]
    elif isinstance(term, ox.Literal):
        name = f'"{term.value}"^^{term.datatype}'
    else:
        name = f"<<( {term} )>>" if isinstance(term, ox.Triple) else str(term)
    if "x-spelt" in name:
        name = _DISGUISED_TAG.sub(lambda tag: f"@{bytes.fromhex(tag[1]).decode()}", name)
        name = name.replace("string-x-spelt", "string")
    return name


def term_name(cell: str) -> str:
    """The name of a cell in Turtle's syntax, as SPARQL writes them. Other text stays as it is."""
    if re.fullmatch(r"<[^<>\\]+>", cell):
        return cell[1:-1]
    try:
        (quad,) = _parse(f"<urn:s> <urn:p> {cell} .", "turtle")
    except (SyntaxError, ValueError):
        return cell
    return cell if isinstance(quad.object, ox.BlankNode) else _name(quad.object)


def rdf_rows(lines: list[str], reading: Reading) -> Iterator[tuple[int, list[str]]]:
    """A graph's name follows its triple.

    In N-Triples and N-Quads a row has its line, and a blank node its label. Elsewhere rows are
    numbered by statement, and blank nodes as they appear, since some have no label.
    """
    numbers = reading.format in NUMBERING_FORMATS
    filled = (n for n, line in enumerate(lines, 1) if line.lstrip()[:1] not in ("", "#"))
    blanks: dict[ox.BlankNode, str] = {}

    def name(term: Any) -> str:
        if numbers and isinstance(term, ox.BlankNode):
            return blanks.setdefault(term, f"_:b{len(blanks) + 1}")
        return "" if isinstance(term, ox.DefaultGraph) else _name(term)

    try:
        for row, quad in enumerate(_parse("".join(lines), reading.format), 1):
            yield row if numbers else next(filled, len(lines)), [name(term) for term in quad]
    except SyntaxError as error:
        if "remote context" in error.msg:
            raise InputError(
                f"{reading.source} has a @context that is an address, and reading opens no other"
                " file or site. Put the context itself in its place, or save the graph as Turtle."
            ) from error
        place = f"{reading.source}, line {error.lineno}" if error.lineno else reading.source
        raise InputError(
            f"{place}: not valid {SYNTAXES[reading.format]}: {error.msg.split(': ', 1)[-1]}."
            " Correct it, or give the file the suffix of its syntax: .nt, .nq, .ttl, .trig, .rdf"
            " or .jsonld."
        ) from error


def check_iri_start(base: str) -> None:
    try:
        ox.NamedNode(f"{base}name%20")
    except ValueError as error:
        raise InputError(
            f"--base {base!r} does not start an IRI. Give one like https://example.org/graph/."
        ) from error


def _term(name: str, role: str) -> Any:
    """The RDF term that a name spells, if it spells one that may have this role."""
    with contextlib.suppress(ValueError):
        if role == "tail" and (literal := _LITERAL.fullmatch(name)):
            kind = literal[3] and ox.NamedNode(literal[3])
            return ox.Literal(literal[1], language=literal[2], datatype=kind or None)
        if role != "relation" and name.startswith("_:"):
            return ox.BlankNode(name[2:])
        if not name.startswith(OWN_BASE):
            return ox.NamedNode(name)
    return None


def write_rdf(frame: pd.DataFrame, path: Path, base: str | None) -> None:
    plain_names = []

    @functools.cache
    def term(name: str, role: str) -> Any:
        if (spelt := _term(name, role)) is not None:
            return spelt
        plain_names.append(name)
        return ox.NamedNode((base or OWN_BASE) + urllib.parse.quote(name, safe=""))

    rows = frame[list(ROLES)].drop_duplicates()
    names = (map(cell_text, row) for row in rows.itertuples(index=False))
    with path.open("wb") as file:
        triples = (ox.Triple(*map(term, row, ROLES)) for row in names)
        ox.serialize(triples, file, ox.RdfFormat.from_extension(path.suffix[1:]))
    if rows[["head", "tail"]].map(lambda name: str(name).startswith("_:")).any(axis=None):
        _LOG.warning("A store makes new blank nodes of names like _:b1, even if it has that label.")
    if plain_names and base is None:
        _LOG.warning(
            "Names such as %r are not IRIs, so they are written after %s. --base sets your own.",
            plain_names[0],
            OWN_BASE,
        )
