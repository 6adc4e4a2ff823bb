"""Writes the true rows of a table as N-Triples or Turtle, for a triple store."""

import contextlib
import functools
import logging
import re
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyoxigraph as ox

from reed_jax.errors import InputError
from reed_jax.io.cells import cell_text
from reed_jax.io.headers import roles_in
from reed_jax.io.labels import Labels, negates
from reed_jax.io.rdf import OWN_BASE
from reed_jax.io.triple_table import ROLES, TEXT, TRUE

_LOG = logging.getLogger("reed_jax")
RDF_SUFFIXES = {".nt": ox.RdfFormat.N_TRIPLES, ".ttl": ox.RdfFormat.TURTLE}
_LITERAL = re.compile(r'"(.*)"(?:@([A-Za-z0-9-]+)|\^\^<([^<>"]*)>)?', re.DOTALL)


def check_base(base: str | None) -> None:
    try:
        ox.NamedNode(f"{OWN_BASE if base is None else base}name%20")
    except ValueError as error:
        raise InputError(
            f"--base {base!r} does not start an IRI. Give one like https://example.org/graph/."
        ) from error


def _true_rows(frame: pd.DataFrame) -> np.ndarray:
    """RDF can only assert, so a row that is false, negated or undecided must stay out."""
    judges = [name for name in ("accepted", "verdict", "label") if name in frame]
    # A column that rode along is text, so it never outranks a result.
    judge = min(judges, key=lambda name: not pd.api.types.is_bool_dtype(frame[name]), default=None)
    true = np.ones(len(frame), bool)
    if judge:
        cells = pa.chunked_array([list(map(cell_text, frame[judge]))], TEXT)
        true = Labels(None).read(cells, lambda row: f"Column {judge!r}, row {row + 1}") == TRUE
    if judge == "verdict" and "known" in frame:
        true &= np.array([cell_text(label) != "false" for label in frame["known"]], bool)
    negated = roles_in([str(name).removeprefix("input_") for name in frame]).get("negated")
    if negated is not None and judge != "accepted":  # a certified set must stay whole
        true &= np.array([not negates(cell_text(cell)) for cell in frame.iloc[:, negated]], bool)
    if not true.all():
        _LOG.info("RDF holds only true triples. Other rows left out: %s.", f"{(~true).sum():,}")
    return true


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
    if not set(ROLES) <= set(frame.columns):
        raise InputError("RDF needs the columns head, relation and tail. Write .csv instead.")
    plain_names = []

    @functools.cache
    def term(name: str, role: str) -> Any:
        if (spelt := _term(name, role)) is not None:
            return spelt
        plain_names.append(name)
        return ox.NamedNode((base or OWN_BASE) + urllib.parse.quote(name, safe=""))

    rows = frame.loc[_true_rows(frame), list(ROLES)].drop_duplicates()
    names = (map(cell_text, row) for row in rows.itertuples(index=False))
    with path.open("wb") as file:
        triples = (ox.Triple(*map(term, row, ROLES)) for row in names)
        ox.serialize(triples, file, RDF_SUFFIXES[path.suffix.lower()])
    if rows[["head", "tail"]].map(lambda name: str(name).startswith("_:")).any(axis=None):
        _LOG.warning("A store makes new blank nodes of names like _:b1, even if it has that label.")
    if plain_names and base is None:
        _LOG.warning(
            "Names such as %r are not IRIs, so they are written after %s. --base sets your own.",
            plain_names[0],
            OWN_BASE,
        )
