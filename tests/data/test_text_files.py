"""Delimited files as people save them give the clean file's rows, or a message that helps."""

import bz2
import csv
import gzip
import lzma

import pytest

from reed_jax import Vocabulary, inspect, load_dataset, read_triples
from reed_jax.errors import InputError
from reed_jax.io import cells, delimited
from reed_jax.io.text import MAX_LINE
from tests.data.samples import FACTS, HEADER, ROWS, rows_of, spelt, text, write

TABLE = [HEADER, *spelt()]
CLEAN = text(TABLE)
SAME = {
    "csv": CLEAN,
    "no header": text(spelt()),
    "tabs": text(TABLE, "\t"),
    "semicolons": text(spelt(), ";"),
    "pipes": text(TABLE, "|"),
    "spaces with quotes": text(TABLE, " "),
    "all quoted": text(TABLE, quoting=csv.QUOTE_ALL),
    "all quoted tabs": text(spelt(), "\t", quoting=csv.QUOTE_ALL),
    "crlf": text(TABLE, end="\r\n"),
    "cr": text(TABLE, end="\r"),
    "no final newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "title": "Export, checked by hand, March\n\n" + CLEAN,
    "title without header": "My graph\n" + text(spelt(), "\t"),
    "excel hint": "sep=;\n" + text(TABLE, ";"),
    "blank rows": "\n,,,\n" + CLEAN.replace("\n", "\n \n,,,\n"),
    "comment": CLEAN + "# the end\n",
    "a row commented out": CLEAN + "# a,r,b,1\n",
    "a comment among spaces": text(TABLE, " ") + "# the very end\n",
    "a code fence": f"```csv\n{CLEAN}```\n",
    "joined files": text(TABLE[:3]) + "\ufeff" + text([HEADER, *TABLE[3:]]),
    "padding": CLEAN.replace(",", ", "),
    "padded quotes": text(TABLE, quoting=csv.QUOTE_ALL).replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "short rows": CLEAN.replace(",\n", "\n"),
    "reordered": text([row[::-1] for row in TABLE]),
    "other words": text([("Subject", "PREDICATE", "Tail entity", "Is true?"), *spelt()]),
    "extra columns": text([("source", *HEADER, "note"), *[("web", *r, "a,\nb") for r in spelt()]]),
    "pandas index": text([("", *HEADER), *[(i, *r) for i, r in enumerate(spelt())]]),
    "pandas numbers": text([("", 0, 1, 2, 3), *[(i, *r) for i, r in enumerate(spelt())]]),
    "index without header": text([(i, *r) for i, r in enumerate(spelt())]),
    "r row names": text([HEADER, *[(i + 1, *r) for i, r in enumerate(spelt())]]),
    "minus one": text(spelt("+1", "-1")),
    "floats": text(spelt("1.0", "0.0")),
    "exponents": text(spelt("1E+00", "0,00"), ";"),
    "words": text(spelt("TRUE", " False")),
    "yes": text(spelt("Yes", "NO")),
}


@pytest.mark.parametrize("variant", SAME)
def test_variant_gives_the_clean_rows(tmp_path, variant):
    assert rows_of(write(tmp_path, SAME[variant])) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_needs_its_name(tmp_path, encoding):
    rows = [("Москва", "в", "Россия"), ("上海", "在", "一国")]
    path = write(tmp_path, text(rows, "\t").encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_triples(path)
    assert rows_of(path, encoding=encoding) == rows


def test_a_legacy_encoding_is_shown_with_a_name_that_it_gives(tmp_path, caplog):
    path = write(tmp_path, "Москва,в,Россия\n".encode("cp1251"))
    assert inspect(path)["files"][0]["encoding"] == "windows-1252"
    assert "'Ìîñêâà'" in caplog.text
    assert rows_of(path, encoding="cp1251") == [("Москва", "в", "Россия")]


ABC = [("a", "r", "b"), ("b", "r", "c")]
TRUE_FALSE = [(*ABC[0], True), (*ABC[1], False)]
# The content, what the message must say, the option that settles it, and the rows then read.
AMBIGUOUS = [
    ("Drug,Effect,Target\n" + text(ABC), "line 1.*head=Drug", {"header": True}, ABC),
    ("Target,Effect,Drug\nb,r,a\nc,r,b\n", "--columns", {"columns": "Drug,Effect,Target"}, ABC),
    ("A,B,C,D\na,r,b,1\nb,r,c,0\n", "--columns", {"columns": "head=A,relation=B,tail=C,label=4"},
     TRUE_FALSE),
    ("s,p,o\na,p,b\n", "--no-header", {"header": False}, [("s", "p", "o"), ("a", "p", "b")]),
    ("x,a,r,b\ny,b,r,c\n", "--columns", {"columns": "_,head,relation,tail"}, ABC),
    ("a,b;r;c,d\n", "--delimiter", {"delimiter": "semicolon"}, [("a,b", "r", "c,d")]),
    ('"a" b,r,c\n', "line 1.*--no-quotes", {"quotes": False}, [('"a" b', "r", "c")]),
    ('a\tr\t"b\nc\tr\td"\n', "line 1.*--no-quotes", {"quotes": False},
     [("a", "r", '"b'), ("c", "r", 'd"')]),
    ("1\n0 1 2\n", "OpenKE", {"columns": "head,tail,relation"}, [("0", "2", "1")]),
    ("a,r,b,1\nb,r,c,-1\nc,r,a,0\n", "line 3.*--label-words", {"label_words": "1,-1,0"},
     [*TRUE_FALSE, ("c", "r", "a", None)]),
    ("h,r,t,label\na,q,b,da\n", "line 2.*'da'", {"label_words": "da,nu"},
     [("a", "q", "b", True)]),
    ("Made,today\n" + text(ABC), "line 1.*--skip-lines", {"skip_lines": 1}, ABC),
    ("head,relation,tail,tail\na,r,x,b\n", "two columns", {"columns": "tail=4"}, ABC[:1]),
    ("東京、,r,b\n".encode("shift_jis"), "--encoding", {"encoding": "shift_jis"},
     [("東京、", "r", "b")]),
]  # fmt: skip


@pytest.mark.parametrize(("content", "message", "options", "rows"), AMBIGUOUS)
def test_ambiguity_names_the_option_that_settles_it(tmp_path, content, message, options, rows):
    path = write(tmp_path, content)
    with pytest.raises(InputError, match=f"(?s){message}"):
        read_triples(path)
    assert rows_of(path, **options) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tr\tb\n\nc\tr\n", r"graph.txt, line 3.*no tail"),
        ("a,r,b\n,r,c\n", "line 2.*no head"),
        ('a,r,"b\nb"\nc,r,d,e\n', "line 3.*4 cells"),
        ("head,relation,tail\na,r,Paris, Texas\n", "line 2.*4 cells"),
        ("New York\nLos Angeles\n", "line 1.*cannot tell"),
        ("a,r,b,1\nb,r,c,0\nc,r,d,maybe\n", "line 3.*'maybe'"),
        ("", "no triples"),
        ("head,relation,tail\n", "no triples"),
        (b"a,r,b\n" * 9 + b"\0\0\0\0", "line 10.*not text"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (CLEAN.encode("utf-16")[:-1], "not text"),
    ],
)
def test_broken_file_is_reported_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_triples(write(tmp_path, content))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "klingon"},
        {"delimiter": "::"},
        {"columns": "head,tail"},
        {"columns": "head=nowhere"},
        {"columns": "haed=1"},
        {"columns": "tail,relation,head"},
        {"columns": "head=1,tail=1"},
        {"label_words": "yes,yes"},
    ],
)
def test_wrong_option_is_named(tmp_path, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        read_triples(write(tmp_path, CLEAN), **options)


def test_quotes_and_spaces_in_a_tab_file_belong_to_the_names(tmp_path, caplog):
    rows = [('"Weird Al" Yankovic', "sang", '12" single'), ('"a"', "r", "a"), ("a ", "r", "東京")]
    path = write(tmp_path, "".join("\t".join(row) + "\n" for row in rows))
    assert rows_of(path) == rows
    assert "--trim" in caplog.text
    assert rows_of(path, trim=True)[2] == ("a", "r", "東京")


def test_a_stray_space_never_makes_two_entities_unasked(tmp_path):
    path = write(tmp_path, "a,r,b\nb ,r,c\nc,r,a\n")
    with pytest.raises(InputError, match="--trim"):
        load_dataset(path)
    assert [load_dataset(path, trim=trim).num_entities for trim in (True, False)] == [3, 4]


def test_names_match_across_files_despite_a_space_or_another_unicode_form():
    known = Vocabulary(("Zoë", "a", "a ", "b"), ("r",))
    table = read_triples([("Zoe\u0308", " r", "a "), ("b ", "r", "B")])
    assert table.ids(known).tolist() == [[0, 0, 2], [3, 0, -1]]


@pytest.mark.parametrize("other", ["zoë b", "Zoe\u0308 B", "Zoë\xa0B", "Zoë B.", "Zoë B\u200b"])
def test_lookalike_names_stay_apart_with_a_note(tmp_path, caplog, other):
    read_triples(write(tmp_path, text(FACTS)))
    assert not caplog.text
    rows = [("Zoë B", "r", other)]
    assert rows_of(write(tmp_path, text(rows))) == rows
    assert ascii(other) in caplog.text


@pytest.mark.parametrize("prefix", ["e", "node", "entity_"])
def test_made_up_names_are_no_header(tmp_path, prefix):
    rows = [(f"{prefix}{i}", "rel", f"{prefix}{i + 1}") for i in (1, 2, 3)]
    assert rows_of(write(tmp_path, text(rows))) == rows_of(rows) == rows
    assert rows_of(write(tmp_path, text([("node1", "type", "node2"), *FACTS]))) == FACTS


def test_no_label_column_differs_from_blank_labels(tmp_path):
    facts = read_triples(write(tmp_path, text(FACTS)))
    blank = read_triples(write(tmp_path, text([HEADER, *FACTS])))
    assert (facts.has_labels, blank.has_labels) == (False, True)
    assert facts.as_facts().frame()["label"].tolist() == [True] * len(FACTS)
    assert blank.as_facts().frame()["label"].isna().all()


def test_labels_under_an_unknown_name_are_never_trained_on_as_facts(tmp_path):
    path = write(tmp_path, text([(*HEADER[:3], "checked"), *spelt()]))
    with pytest.raises(InputError, match="label=checked"):
        load_dataset(path)
    assert rows_of(path, columns="label=checked") == ROWS
    assert load_dataset(path, columns="label=none").full.labels.sum() == len(ROWS)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_right_across_batches(tmp_path, monkeypatch, quoting, end):
    rows = [(f"e{i}", "r", "é" * (i % 7 + 1)) for i in range(200)]
    path = write(tmp_path, f"x{end}" * 30 + text(rows, end=end * 2, quoting=quoting))
    for module in (cells, delimited):
        monkeypatch.setattr(module, "BATCH", 37)
    assert rows_of(path, skip_lines=30) == rows
    assert read_triples(path, skip_lines=30).lines.tolist() == list(range(31, 431, 2))


def test_line_limit(tmp_path):
    longest = '"a",r,' + "b" * (MAX_LINE - 6)
    assert len(read_triples(write(tmp_path, f"a,r,b\n{longest}\n"))) == 2
    with pytest.raises(InputError, match=r"line 2 is longer than the limit"):
        read_triples(write(tmp_path, f"a,r,b\n{longest}b\n"))


def test_unpacked_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("reed_jax.io.text.ALLOWANCE", 2**20)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_triples(write(tmp_path, gzip.compress(b"a,r,b\n" * 10**6)))


def test_labels_in_the_place_of_tails_are_noted(tmp_path, caplog):
    read_triples(write(tmp_path, "0,r,1\n1,r,0\n"))
    assert "look like" not in caplog.text
    read_triples(write(tmp_path, ",r,b,1\n,q,c,0\n"))
    assert "a column of names is missing" in caplog.text
