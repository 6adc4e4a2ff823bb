"""Folders as Spark, the Hugging Face Hub, KGX, LibKGE and DGL-KE write them."""

import shutil

import pandas as pd
import pytest

from reed_jax import read_triples
from reed_jax.errors import InputError

A, B, C = ("a", "007", "b"), ("b", "r", "c"), ("c", "r", "a")
KGX = "id\tsubject\tpredicate\tobject\trelation\ne1\ta\t007\tb\tRO:1\ne2\tb\tr\tc\tRO:1\n"
SPLIT = [(*A, "train"), (*B, "train"), (*C, "test")]
FOLDERS = {
    "spark": (
        {"_SUCCESS": "", "part-00000.snappy.parquet": [A], "part-00001.snappy.parquet": [B]},
        [A, B],
    ),
    "an empty part": ({"part-0.parquet": [], "part-1.parquet": [A]}, [A]),
    "many parts": ({f"part-{i:03}.parquet": [A] for i in range(130)}, [A] * 130),
    "hub": (
        {
            "README.md": "# A graph",
            "data/train-00000-of-00002.parquet": [A],
            "data/train-00001-of-00002.parquet": [B],
            "data/test-00000-of-00001.parquet": [C],
        },
        SPLIT,
    ),
    "folders of splits": (
        {"train/0000.parquet": [A], "train/0001.parquet": [B], "test/0000.parquet": [C]},
        SPLIT,
    ),
    "partitioned by split": (
        {"split=train/part-0.parquet": [A, B], "split=test/part-0.parquet": [C]},
        SPLIT,
    ),
    "partitioned by relation": (
        {"relation=007/part-0.parquet": [A[::2]], "relation=r/part-0.parquet": [B[::2]]},
        [A, B],
    ),
    "kgx": ({"g_nodes.tsv": "id\tcategory\tname\na\tGene\tA\n", "g_edges.tsv": KGX}, [A, B]),
    "libkge": (
        {
            "entity_ids.del": "0\tc\n1\tb\n2\ta\n",
            "relation_ids.del": "0\tr\n1\t007\n",
            "train.del": "2\t1\t1\n1\t0\t0\n",
            "train_sample.del": "2\t1\t1\n",
            "test.del": "0\t0\t2\n",
        },
        SPLIT,
    ),
    "libkge beside its source": (
        {"train.txt": "a\t007\tb\nb\tr\tc\n", "test.txt": "c\tr\ta\n", "train.del": "0\t0\t0\n"},
        SPLIT,
    ),
    "dgl-ke": (
        {"relations.dict": "0\tr\n", "train.txt": "7\t5\t0\n5\t6\t0\n"},
        [("7", "0", "5", "train"), ("5", "0", "6", "train")],
    ),
}


def build(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            columns = ["head", "tail"] if "relation=" in name else ["head", "relation", "tail"]
            pd.DataFrame(content, columns=columns).to_parquet(path)
    return folder


def rows(source):
    frame = read_triples(source).frame().filter(["head", "relation", "tail", "split"])
    return list(frame.itertuples(index=False, name=None))


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_folder_and_its_archive(tmp_path, layout):
    files, expected = FOLDERS[layout]
    assert rows(build(tmp_path / "graph", files)) == expected
    assert rows(shutil.make_archive(str(tmp_path / "g"), "gztar", tmp_path, "graph")) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train-00001-of-00002.parquet": [A]}, "one of 2 shards, but there are 1"),
        ({"facts.parquet": [A], "candidates.parquet": [B]}, "no training file"),
        ({"train.del": "0\t0\t1\n"}, r"entity_ids\.del is missing"),
    ],
)
def test_an_incomplete_or_unrelated_set_of_files_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_triples(build(tmp_path, files))


def test_files_with_different_columns_ride_along_together(tmp_path):
    files = {"train.csv": "head,relation,tail,by\na,r,b,ann\n", "test.csv": "b,r,c\n"}
    assert read_triples(build(tmp_path, files)).frame()["by"].tolist() == ["ann", ""]
