"""Reads N-Triples and Turtle with rdflib, which the `rdf` extra installs.

An IRI is named without its angle brackets. A literal keeps its quotes, language and type, so that
it never merges with an IRI or another literal.
"""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import rdflib
from rdflib.plugins.parsers.ntriples import W3CNTriplesParser

from reed_jax.errors import InputError
from reed_jax.io.text import Text
from reed_jax.io.triple_table import Reading

Rows = Iterator[tuple[int, list[str]]]


@contextlib.contextmanager
def verbatim_literals() -> Iterator[None]:
    """Stops rdflib from rewriting "007"^^xsd:integer as "7", and from logging odd literals."""
    logger = logging.getLogger("rdflib.term")
    usual = rdflib.NORMALIZE_LITERALS, logger.disabled
    rdflib.NORMALIZE_LITERALS, logger.disabled = False, True
    try:
        yield
    finally:
        rdflib.NORMALIZE_LITERALS, logger.disabled = usual


class _Statements(rdflib.Graph):
    """Receives a parser's statements in order, repeats included, in place of a store."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self.blanks: dict[Any, str] = {}

    def add(self, triple: Any) -> Any:
        self.rows.append([self._name(term) for term in triple])

    def triple(self, *terms: Any) -> None:
        self.add(terms)

    def _name(self, term: Any) -> str:
        if isinstance(term, rdflib.BNode):  # rdflib's own names for these are random
            return self.blanks.setdefault(term, f"_:b{len(self.blanks) + 1}")
        if not isinstance(term, rdflib.Literal):
            return str(term)
        kind = f"^^<{term.datatype}>" if term.datatype else ""
        return f'"{term}"' + (f"@{term.language}" if term.language else kind)


class _Labelled(dict[str, Any]):
    """Has the N-Triples parser name each blank node by its label in the file."""

    def get(self, key: str, default: Any = None) -> Any:
        self.statements.blanks[rdflib.BNode(key)] = f"_:{key}"
        return key

    def __init__(self, statements: _Statements) -> None:
        self.statements = statements


def ntriples_rows(text: Text, reading: Reading) -> Rows:
    statements: Any = _Statements()
    parser = W3CNTriplesParser(statements, _Labelled(statements))
    for number, line in enumerate(text.lines(), text.skipped + 1):
        parser.line = line.rstrip("\r\n")
        try:
            parser.parseline()
        except (rdflib.exceptions.Error, ValueError) as error:
            raise InputError(
                f"{reading.at(number)}: {line.strip()[:200]!r} is not N-Triples. A line is"
                " <head> <relation> <tail> and a full stop; Turtle needs the suffix .ttl."
            ) from error
        if statements.rows:
            yield number, statements.rows.pop()


def turtle_rows(text: Text, reading: Reading) -> Rows:
    """Rows are numbered by statement. Relative IRIs do not depend on where the file is."""
    statements, document = _Statements(), "".join(text.lines())
    try:
        statements.parse(data=document, format="turtle", publicID="file:///")
    except Exception as error:  # the parser signals bad input with many types
        line = f", line {error.lines + 1 + text.skipped}" if hasattr(error, "lines") else ""
        cause = getattr(error, "_why", "it ends too soon or is malformed")
        raise InputError(
            f"{reading.source}{line}: not valid Turtle: {cause}. Correct it."
        ) from error
    return enumerate(statements.rows, 1)
