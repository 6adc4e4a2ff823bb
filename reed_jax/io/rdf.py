"""Reads N-Triples, N-Quads and Turtle.

An IRI is named without its angle brackets. A literal keeps its quotes, language and type as they
were written, so that it never merges with an IRI or another literal.
"""

import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import pyoxigraph as ox

from reed_jax.errors import InputError
from reed_jax.io.text import Passage, numbered_lines
from reed_jax.io.triple_table import Reading, TripleTable

Rows = Iterator[tuple[int, list[str]]]
SYNTAXES = {
    "n-triples": ox.RdfFormat.N_TRIPLES,
    "n-quads": ox.RdfFormat.N_QUADS,
    "turtle": ox.RdfFormat.TURTLE,
}
# Before a name that is not an IRI, when one is written. Reading takes it off again.
OWN_BASE = "urn:x-reed:"
NUMBERED_BLANK = re.compile(r"_:b[0-9]+")
_STRING = "http://www.w3.org/2001/XMLSchema#string"
# The parser would turn @en-GB into @en-gb and drop ^^xsd:string, so both pass it in disguise.
_CAPITAL_TAG = re.compile(r"""@(?<=["']@)([a-z-]*[A-Z][A-Za-z0-9-]*)""")
_STRING_TYPE = re.compile(r"""\^\^(?<=["']\^\^)\S{0,60}?[#:]string\b""")
_DISGUISED_TAG = re.compile(r"@x-spelt-([0-9a-f]+)")


def _parse(text: str, syntax: str) -> Iterator[ox.Quad]:
    """Relative IRIs do not depend on where the file is."""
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


def with_own_blanks(table: TripleTable, scope: str) -> TripleTable:
    """Every Turtle file numbers its blank nodes from 1, so two files must be kept apart."""
    if table.readings[0].format != "turtle":
        return table
    return table.renamed(lambda n: f"{n}-{scope}" if NUMBERED_BLANK.fullmatch(n) else n)


def line_rows(passages: list[Passage], reading: Reading) -> Rows:
    """N-Triples or N-Quads. A blank node is named by its label."""
    for passage in passages:
        lines = [n for n, line in numbered_lines([passage]) if line.lstrip()[:1] not in ("", "#")]
        try:
            for line, quad in zip(lines, _parse(passage.text, reading.format), strict=True):
                terms = list(quad)  # the last is the graph
                in_default = isinstance(terms[3], ox.DefaultGraph)
                yield line, [_name(term) for term in (terms[:3] if in_default else terms)]
        except (SyntaxError, ValueError) as error:
            line = passage.first_line + (getattr(error, "lineno", None) or 1) - 1
            raise InputError(
                f"{reading.at(line)} is not valid {SYNTAXES[reading.format]}. A line is <head>"
                " <relation> <tail> and a full stop; Turtle needs the suffix .ttl, and N-Quads .nq."
            ) from error


def turtle_rows(passages: list[Passage], reading: Reading) -> Rows:
    """Rows are numbered by statement, and blank nodes as they appear, since some have no label."""
    blanks: dict[ox.BlankNode, str] = {}

    def name(term: Any) -> str:
        if isinstance(term, ox.BlankNode):
            return blanks.setdefault(term, f"_:b{len(blanks) + 1}")
        return _name(term)

    try:
        for row, quad in enumerate(_parse("".join(p.text for p in passages), "turtle"), 1):
            yield row, [name(quad.subject), name(quad.predicate), name(quad.object)]
    except SyntaxError as error:
        line = passages[0].first_line + (error.lineno or 1) - 1
        cause = error.msg.partition(": ")[2]
        raise InputError(
            f"{reading.source}, line {line}: not valid Turtle: {cause}. Correct it."
        ) from error
