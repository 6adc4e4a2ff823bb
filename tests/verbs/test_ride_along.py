"""A source's other columns reach the results as text, and never change a label or a guarantee."""

import shlex

import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError, certify, complete, predict, read_triples, sample
from reed_jax.curate.audit.sheets import INSTRUCTION
from tests.data.test_rdf import stored
from tests.verbs.world import FACTS, TINY, TRIPLES, TRUTH, triples_of, with_labels, write_csv

pytestmark = pytest.mark.usefixtures("shown")
ROLES = ["head", "relation", "tail"]
# In KGX's order. The extractor's own opinions are all wrong, so that a use of one would show.
HEADER = (
    "id",
    "subject",
    "predicate",
    "object",
    "relation",
    "score",
    "quote",
    "label",
    "gold",
    "negated",
    "guess",
)


def evidence(triple):
    i, wrong = TRIPLES.index(triple), str(int(not TRUTH[triple]))
    return (
        f"{i:03}",
        *triple,
        "RO:1",
        f"-0.{i}0",
        f'=He said,\n"{i}"',
        wrong,
        wrong,
        "true",
        wrong,
    )


def rode_along(triple):
    row = evidence(triple)
    return [row[0], *row[4:7], *row[8:]]


@pytest.fixture
def pool(tmp_path):
    repeat = ("later", *evidence(TRIPLES[0])[1:])
    return write_csv(tmp_path / "pool.csv", [*map(evidence, TRIPLES), repeat], HEADER)


def label(path):
    """Fills in the sheet's label column, and leaves the rest as it is."""
    sheet = read_triples(path).frame().drop(columns="line")
    sheet = sheet.drop(columns=INSTRUCTION, errors="ignore")
    sheet["label"] = [TRUTH[triple] for triple in triples_of(sheet)]
    reed_jax.write_table(sheet, path, overwrite=True)
    return sheet


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_from_candidates_to_the_sheet_and_the_verdicts(pool, suffix):
    drawn = sample(pool, path := f"sheet.{suffix}", n=60, seed=2).draw
    sheet = label(path)
    later = ["quote", "input_gold", "input_negated", "guess"]
    assert list(sheet) == [*ROLES, "label", "id", "input_relation", "score", *later]
    assert sheet.iloc[:, 4:].to_numpy().tolist() == list(map(rode_along, drawn.rows))

    audit = certify(path, pool, "out")
    bare = certify(with_labels(drawn.rows), TRIPLES, draw=drawn)
    assert audit.is_guarantee
    assert audit.certificate == bare.certificate
    pd.testing.assert_frame_equal(audit.verdicts.iloc[:, :7], bare.verdicts)
    assert list(audit.verdicts)[7:] == ["id", "input_relation", "input_score", *later]
    written = read_triples("out/verdicts.csv").frame()
    assert written.iloc[:, -7:].to_numpy().tolist() == list(map(rode_along, triples_of(written)))


def test_a_column_that_rode_along_never_stands_in_for_the_labels(pool, tmp_path):
    sample(pool, "sheet.csv", n=60)
    reed_jax.write_table(label("sheet.csv").drop(columns="label"), "lost.csv")
    with pytest.raises(InputError, match="0 labelled rows"):
        certify("lost.csv", pool)
    claims = write_csv(tmp_path / "kgx.csv", with_labels(TRIPLES), (*ROLES, "negated"))
    with pytest.raises(InputError, match="0 labelled rows"):
        certify(claims, pool)
    graph = write_csv(tmp_path / "g.csv", [("x", "rival", "y", 1)], (*ROLES, "guess"))
    audit = certify("sheet.csv", pool, graph=graph, columns="label=guess")
    assert all(TRUTH[triple] for triple in triples_of(audit.accepted)[:20])


def test_the_command_that_sample_prints_reads_the_same_files(reed, tmp_path):
    for name, rows in (("c.csv", TRIPLES[9:]), ("g.csv", TRIPLES[:20])):
        write_csv(tmp_path / name, [(h, t, r) for h, r, t in rows], "ABC")
    given = ("--graph", "g.csv", "--columns", "A,C,B", "-n", 50, "--out", "s.csv")
    command = shlex.split(reed("sample", "c.csv", *given).splitlines()[-1])
    label("s.csv")
    assert reed(*command[1:], "--json")["is_guarantee"]


def test_a_draw_that_was_read_by_other_rules_is_checked_with_todays_options(pool):
    """A record of release 0.1.0 has no options for a KGX file, whose `relation` it read."""
    as_released = [(head, "RO:1", tail) for head, _, tail in TRIPLES]
    draw = sample(as_released, n=40).draw
    sheet = [(*row, i % 2) for i, row in enumerate(draw.rows)]
    with pytest.raises(InputError, match="not the same"):
        certify(sheet, pool, draw=draw)
    options = {"columns": "relation=relation", "options_for": "candidates"}
    assert certify(sheet, pool, draw=draw, **options).is_guarantee


def test_predictions_and_completions_keep_every_column(fitted, pool):
    table = predict(fitted, pool, "p.csv")
    pd.testing.assert_frame_equal(table.iloc[:-1, :7], predict(fitted, TRIPLES))
    assert list(table)[7:] == ["id", "input_relation", "input_score", *HEADER[6:]]
    assert table.iloc[5, 7:].tolist() == ["005", *evidence(TRIPLES[5])[4:]]
    written = pd.read_csv("p.csv")
    assert (written["input_score"][5], written["quote"][5][:2]) == (-0.5, "'=")
    queries = [(*ROLES, "ticket"), ("7", "rival", "?", "T1"), ("?", "rival", "NA", "T2")]
    assert complete(fitted, queries, top=2)["ticket"].tolist() == ["T1", "T1", "T2", "T2"]


def in_store(path):
    rows = triples_of(read_triples(path).frame())
    assert len(stored(path)) == len(rows)
    return rows


def test_only_what_was_accepted_goes_back_as_rdf(fitted, tmp_path):
    frame = pd.DataFrame([*TRIPLES, ("new", "rival", "7")], columns=ROLES).assign(accepted="yes")
    table = predict(fitted, frame, "p.ttl")[:-1]
    assert in_store("p.ttl") == [t for t in triples_of(table[table["verdict"]]) if TRUTH[t]]

    draw = sample(TRIPLES, n=200, seed=0).draw
    asked = {"out": "out", "overwrite": True, "precision": 0.2}
    audit = certify(with_labels(draw.rows), TRIPLES, draw=draw, format="nt", **asked)
    assert in_store("out/accepted.nt") == triples_of(audit.accepted) != []
    (tmp_path / "out/accepted.ttl").write_text("mine")
    certify(with_labels(draw.rows), TRIPLES, draw=draw, format="jsonl", **asked)
    assert {path.suffix for path in tmp_path.glob("out/accepted*")} == {".csv", ".jsonl", ".ttl"}

    reed_jax.export(fitted, "rdf", format="nt")
    splits = [in_store(f"rdf/{split}.nt") for split in ("train", "valid", "test")]
    assert sorted(fact for split in splits for fact in split) == sorted(FACTS)


def test_another_turtle_files_blank_nodes_are_strangers(tmp_path, shown):
    own, other = tmp_path / "own.ttl", tmp_path / "other.ttl"
    own.write_text("".join(f"_:n{i} <urn:in> <urn:c{i % 3}> .\n" for i in range(30)))
    other.write_text("".join(f"_:m{i} <urn:in> <urn:c{i % 2}> .\n" for i in range(30)))
    fitted = reed_jax.fit(own, **TINY | {"epochs": 0, "patience": 0, "thresholds": "zero"})
    assert predict(fitted, own)["known"].all()
    assert set(predict(fitted, other)["note"]) == {"unknown head"}
    draw = sample(other, graph=own, n=10).draw
    assert draw.known_left_out == 0
    assert certify([(*row, 1) for row in draw.rows], other, graph=own, draw=draw).is_guarantee
    assert len(shown[0][1].entities) == 63
