"""Decides which triples an audit is about, and whether its labels are a uniform draw from them.

Three rules keep the proof's assumptions, whatever the files hold:

- The pool is the one that was drawn from, and only drawn rows supply labels.
- Known facts inside the pool are not trained on. They may have been copied from the labelled sheet,
  and no check could tell.
- Ids are the places of the sorted names of the pool and the known facts.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from reed_jax.curate.audit.draws import Draw, Pool, graph_fingerprint
from reed_jax.data.triple_sets import ids_of, joint_vocabulary, name_rows
from reed_jax.errors import InputError
from reed_jax.io.triple_table import TRUE, UNLABELLED, TripleTable, compacted
from reed_jax.records import Labelled, Vocabulary, among, first_rows

_CHANCE = 1e-4  # that a graph from before the draw is taken for a later one
_NO_RECORD = (
    "No record of the draw was found. Name the .draw.json file of `reed sample` with --draw; or, "
    "if you drew these triples uniformly at random yourself, give --attest-uniform."
)


class Evidence(NamedTuple):
    """The arguments of `certify_pool`, and what was set aside to get them."""

    vocabulary: Vocabulary
    labelled: Labelled
    unlabelled: np.ndarray  # in the candidates' order
    known: Labelled  # outside the pool
    withheld: Labelled  # known facts inside the pool
    sampling: str
    caveats: list[str]
    counts: dict[str, int]

    @property
    def pool(self) -> np.ndarray:
        """Sorted, so that it does not tell which triples are labelled."""
        triples = np.concatenate([self.labelled.triples, self.unlabelled])
        return triples[first_rows(triples)]


class _Files(NamedTuple):
    """Each file's distinct triples, as ids among the sorted names of them all."""

    names: Vocabulary
    candidates: np.ndarray
    graph: Labelled
    labelled: Labelled
    blank: np.ndarray
    drawn: np.ndarray
    disputed: np.ndarray  # labelled both ways on the sheet, and dropped from it
    repeats: tuple[int, int]  # rows that repeat another: on the sheet, and among the candidates

    def some(self, triples: np.ndarray) -> str:
        return f"{len(triples):,}, such as {name_rows(self.names, triples[:1])[0]}"


class Sheet(NamedTuple):
    """The labelled sample."""

    rows: TripleTable  # as they were read
    merged: TripleTable  # each triple once, less any that `--conflicts drop` removed


def _files(
    both: Sheet, candidates: TripleTable, graph: TripleTable | None, draw: Draw | None
) -> _Files:
    sheet = both.merged
    rows = draw.rows if draw else ()
    drawn = Vocabulary(tuple(n for row in rows for n in row[::2]), tuple(row[1] for row in rows))
    tables = [table for table in (sheet, candidates, graph) if table is not None]
    names = joint_vocabulary([drawn, *(table.vocabulary for table in tables)])
    ids, blank = candidates.ids(names), sheet.labels == UNLABELLED
    marked = Labelled(sheet.ids(names), sheet.labels == TRUE)
    facts = Labelled.empty() if graph is None else Labelled(graph.ids(names), graph.labels == TRUE)
    distinct, written = ids[np.sort(first_rows(ids))], both.rows.ids(names)
    written = written[first_rows(written)]
    return _Files(
        names,
        candidates=distinct,
        graph=facts.take(first_rows(facts.triples)),
        labelled=marked.take(~blank),
        blank=marked.triples[blank],
        drawn=ids_of(rows, names),
        disputed=written[~among(written, marked.triples)],
        repeats=(len(both.rows) - len(written), len(ids) - len(distinct)),
    )


def _recorded_pool(files: _Files, draw: Draw) -> tuple[np.ndarray, list[str]]:
    """The candidates that belong to the drawn pool, and an objection if it has changed.

    The candidates' file may have lost its drawn rows, since the record has them.
    """
    choices = [files.candidates]
    if draw.known_left_out:
        choices.append(files.candidates[~among(files.candidates, files.graph.triples)])
    for candidates in choices:
        pool = Pool(files.names, np.concatenate([candidates, files.drawn]))
        if pool.fingerprint == draw.pool_sha256:
            if pool.draw(len(draw.rows), draw.seed) != draw.rows:
                raise InputError(
                    f"{draw.path or 'The record'} was edited: its seed does not give its rows. "
                    "Restore it, or draw again."
                )
            return candidates, []
    inputs = "the candidates and the --graph" if draw.known_left_out else "the candidates"
    return choices[-1], [
        f"The sample was drawn from {draw.pool_size:,} candidates, and these {len(pool):,} are not "
        f"the same. Give {inputs} that `reed sample` was given, or draw and label a new sample."
    ]


def _disputes(files: _Files, triples: np.ndarray) -> list[str]:
    if not len(triples):
        return []
    return [
        f"--conflicts drop removed triples from the sample: {files.some(triples)}. The disputed "
        "ones are the hard ones, so settle each, or give --conflicts false."
    ]


def _gaps(files: _Files) -> list[str]:
    """Objections to the drawn rows that have no label."""
    lacking = files.drawn[~among(files.drawn, files.labelled.triples)]
    disputed = among(lacking, files.disputed)
    objections, lacking = _disputes(files, lacking[disputed]), lacking[~disputed]
    blank = among(lacking, files.blank)
    if blank.any():
        objections.append(
            f"Drawn rows have no label: {files.some(lacking[blank])}. Skipping the hard ones "
            "biases a sample, so label every row."
        )
    if not blank.all():
        objections.append(
            f"Drawn rows are missing from the sheet: {files.some(lacking[~blank])}. Put them back "
            "and label them."
        )
        added = files.labelled.triples[~among(files.labelled.triples, files.drawn)]
        if len(added):
            objections.append(
                f"Other rows cannot stand in for them: {files.some(added)}. If a spreadsheet "
                "changed a name, as from 007 to 7, change it back."
            )
    return objections


def _doubts(files: _Files) -> list[str]:
    """What speaks against a sample that has no record, even on the user's word.

    The candidates' file may hold all of the sample or none of it.
    """
    doubts, triples = _disputes(files, files.disputed), files.labelled.triples
    if len(files.blank):
        doubts.append(f"Rows have no label: {files.some(files.blank)}. Label every row.")
    outside = ~among(triples, files.candidates)
    if outside.any() and not outside.all():
        doubts.append(
            f"Labelled rows are not among the candidates: {files.some(triples[outside])}. "
            "Correct their names, or give the candidates that they were drawn from."
        )
    # Where the sample was cut out of the candidates, its own repeats may be all that shows.
    on_sheet, in_candidates = files.repeats
    if repeats := in_candidates + (on_sheet if outside.all() else 0):
        doubts.append(
            f"{repeats:,} rows repeat another, so a uniform sample of rows favours the repeated "
            "triples. Draw with `reed sample`; or, if you drew from the distinct triples, give "
            "files that hold each once."
        )
    return doubts


def _later_facts(
    files: _Files, draw: Draw | None, labelled: np.ndarray, pool: np.ndarray
) -> list[str]:
    """An objection if the facts to be trained on may have been derived from the sample's labels."""
    inside = among(pool, files.graph.triples)
    if inside.sum() == files.graph.size:
        return []
    remedy = (
        "Facts derived from the sample's labels would leak them. Give the graph as it was before "
        "the draw."
    )
    if draw and draw.graph_sha256:
        same = graph_fingerprint(files.names, files.graph) == draw.graph_sha256
        return [] if same else [f"The graph is not the one that `reed sample` was given. {remedy}"]
    shared = int(among(labelled, files.graph.triples).sum())
    if stats.hypergeom.sf(shared - 1, len(pool), inside.sum(), len(labelled)) < _CHANCE:
        return [
            f"The graph holds {shared:,} of the sampled triples, far more than chance allows, so "
            f"it was changed after the draw. {remedy}"
        ]
    return []


def gather_evidence(
    sheet: Sheet,
    candidates: TripleTable,
    graph: TripleTable | None,
    draw: Draw | None,
    attested: bool,
) -> Evidence:
    """`graph` holds distinct triples. A record outweighs the user's word."""
    files = _files(sheet, candidates, graph, draw)
    labelled, inside = files.labelled, files.candidates
    if draw is None:
        sampling = "attested" if attested else "unknown"
        caveats = _doubts(files) if attested else [_NO_RECORD, *_doubts(files)]
    else:
        inside, caveats = _recorded_pool(files, draw)
        if not (gaps := _gaps(files)):
            labelled = labelled.take(among(labelled.triples, files.drawn))
        caveats += gaps
        sampling = "altered" if caveats else "recorded"
    unlabelled = inside[~among(inside, labelled.triples)]
    pool = np.concatenate([labelled.triples, unlabelled])
    caveats += _later_facts(files, draw, labelled.triples, pool)
    in_pool = among(files.graph.triples, pool)
    vocabulary, ids = compacted(files.names, np.concatenate([pool, files.graph.triples]))
    facts = files.graph._replace(triples=ids[len(pool) :])
    counts = {
        "candidates": len(pool),
        "duplicates": files.repeats[1],
        "labelled": labelled.size,
        "unlabelled": len(unlabelled),
        "labels_not_drawn": files.labelled.size - labelled.size,
        "known_facts": int((~in_pool).sum()),
        "known_in_pool": int(in_pool.sum()),
        "known_left_out": len(files.candidates) - len(inside),
    }
    return Evidence(
        vocabulary,
        labelled._replace(triples=ids[: labelled.size]),
        ids[labelled.size : len(pool)],
        facts.take(~in_pool),
        facts.take(in_pool),
        sampling,
        caveats,
        counts,
    )
