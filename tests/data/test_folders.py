"""The folder layouts, their features, and archives of them."""

import pickle
import shutil
import zipfile

import numpy as np
import pytest

from reed_jax import inspect, load_dataset, read_triples, resplit
from reed_jax.errors import InputError
from tests.data.samples import named, write

IDS = {"entity2id.txt": "z\t0\nNew York\t2\ny\t1\nw\t3\n", "relation2id.txt": "r\t0\nq\t1\n"}
AUTHORS = IDS | {
    "train_pos.txt": "3\t1\t0\n0\t0\t1\n",
    "train_neg.txt": "0\t0\t0\n",
    "valid_pos.txt": "1\t1\t2\n",
    "valid_neg.txt": "2\t1\t2\n",
    "test_pos.txt": "",
    "test_neg.txt": "3\t0\t3\n",
}
CODEX = {
    "train.txt": "c\tr\td\na\tr\tb\n",
    "valid.txt": "b\tr\tc\n",
    "valid_negatives.txt": "a\tr\ta\n",
    "test.txt": "d\tr\te\n",
    "test_negatives.txt": "a\tr\tc\n",
}
OPENKE = {
    "entity2id.txt": "4\n" + IDS["entity2id.txt"],
    "relation2id.txt": "2\n" + IDS["relation2id.txt"],
    "train2id.txt": "2\n3 0 1\n0 2 0\n",
    "test2id.txt": "1\n1\t2\t1\n",
}


def folder_of(tmp_path, files):
    folder = tmp_path / "graph"
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        write(folder, content, name)
    return folder


def test_authors_layout_keeps_ids_and_order(tmp_path):
    dataset = load_dataset(folder_of(tmp_path, AUTHORS))
    assert dataset.vocabulary == (("z", "y", "New York", "w"), ("r", "q"))
    assert dataset.train.triples.tolist() == [[3, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert dataset.full.labels.tolist() == [True, True, False, True, False, False]
    assert (dataset.name, dataset.split, dataset.generated_negatives) == ("graph", "given", ())


def test_codex_layout_gets_training_negatives(tmp_path):
    folder = folder_of(tmp_path, CODEX | IDS)
    dataset = load_dataset(folder)
    assert named(dataset, dataset.valid) == [("b", "r", "c", True), ("a", "r", "a", False)]
    assert dataset.train.labels.tolist() == [True, True, False, False]
    assert len({row[:3] for row in named(dataset, dataset.full)}) == 8
    assert dataset.generated_negatives == ("train",)
    pooled = load_dataset(folder, split="uniform", valid_share=0.25, test_share=0.25)
    assert pooled.fingerprint == resplit(dataset, 0).fingerprint
    assert inspect(folder)["entities_not_in_train"] == 1


def test_openke_layout_is_head_tail_relation(tmp_path):
    frame = read_triples(folder_of(tmp_path, OPENKE)).frame()
    assert frame.to_numpy().tolist() == [
        ["w", "q", "z", True, 2, "train"],
        ["z", "r", "New York", True, 3, "train"],
        ["y", "q", "New York", True, 2, "test"],
    ]


def test_facts_in_train_and_labels_in_dev(tmp_path, caplog):
    files = {"wn-train.csv": "a,r,b\n", "wn-dev.tsv": "b\tr\ta\t-1\n", "test_old.txt": ""}
    frame = read_triples(folder_of(tmp_path, files)).frame()
    assert frame[["label", "split"]].to_numpy().tolist() == [[True, "train"], [False, "valid"]]
    assert "Did not read test_old.txt" in caplog.text


def test_leaks(tmp_path):
    folder = folder_of(tmp_path, CODEX | {"test.txt": "d\tr\te\na\tr\tb\n"})
    with pytest.raises(InputError, match=r"train.txt, line 2.*test.txt, line 2.*\n.*--leaks"):
        load_dataset(folder)
    assert inspect(folder)["leaks"] == 1
    for choice, in_train in (("first", 2), ("drop", 1)):
        dataset = load_dataset(folder, leaks=choice)
        assert (len(dataset.train.positives), len(dataset.test.positives)) == (in_train, 1)
    assert len(load_dataset(folder, split="uniform").full.positives) == 4


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (AUTHORS | {"valid_pos.txt": "1\t1\t2\n1\t2\t1\n"}, "valid_pos.txt, line 2.*relation id"),
        (AUTHORS | {"valid_pos.txt": "-1\t1\t2\n"}, "line 1.*head id '-1'.*0 to 3"),
        (AUTHORS | {"valid_pos.txt": "1\t1\ty\n0\t1\t1\n"}, "valid_pos.txt, line 1"),
        (AUTHORS | {"valid_pos.txt": "7\n0\t1\t1\n"}, "valid_pos.txt, line 1"),
        (AUTHORS | {"relation2id.txt": "r\t0\nq\t0\n"}, "relation2id.txt, line 2"),
        (AUTHORS | {"relation2id.txt": "0\tr\n"}, "line 1: expected name"),
        ({k: v for k, v in AUTHORS.items() if k != "relation2id.txt"}, "is missing"),
        ({k: v for k, v in AUTHORS.items() if k != "valid_pos.txt"}, "no file of facts"),
        (AUTHORS | {"ent_feats32.pt": "junk"}, "not one matrix"),
        (OPENKE | {"test2id.txt": "2\n1 2 1\n"}, "count is 2, but 1"),
        (OPENKE | {"test2id.txt": "1 2 1\n"}, "starts with the number"),
        (CODEX | {"train.csv": "a,r,b\n"}, "same split"),
        (CODEX | {"test_negatives.txt": "a\tr\tc\t1\n"}, "labels this true"),
        ({"notes.txt": ""}, "no training file"),
    ],
)
def test_broken_folder(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_dataset(folder_of(tmp_path, files))


def save_tensor(path, storage, offset, shape, strides):
    """The archive that `torch.save` writes, with its pickle spelt out."""
    size, view = (
        b"".join(pickle.BININT1 + bytes([n]) for n in numbers)
        for numbers in ([storage.size], [offset, *shape, *strides])
    )
    program = (
        b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n((X\x07\0\0\0storagectorch\nFloatStorage\n"
        b"X\x01\0\0\x000X\x03\0\0\0cpu" + size + b"tQ" + view[:6] + b"\x86" + view[6:] + b"\x86"
        b"\x89ccollections\nOrderedDict\n)RtR."
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", program)
        archive.writestr("archive/data/0", storage.astype("<f4").tobytes())


def test_features_from_npy_and_from_a_transposed_tensor(tmp_path):
    folder, storage = folder_of(tmp_path, AUTHORS), np.arange(13.0)
    save_tensor(folder / "ent_feats3.pt", storage, 1, (4, 3), (1, 4))
    np.save(folder / "rel_feats3.npy", np.ones((5, 3)))
    dataset = load_dataset(folder)
    np.testing.assert_array_equal(dataset.entity_features, storage[1:].reshape(3, 4).T)
    np.testing.assert_array_equal(dataset.relation_features, np.ones((5, 3)))
    save_tensor(folder / "ent_feats3.pt", storage, 2, (4, 3), (1, 4))
    with pytest.raises(InputError, match="not one matrix"):
        load_dataset(folder)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 3)), "needs 5 rows"),
        (np.full((5, 3), np.nan), "not finite"),
        (np.ones((5, 3), object), "not one matrix"),
    ],
)
def test_wrong_features(tmp_path, matrix, message):
    np.save(folder_of(tmp_path, AUTHORS) / "rel_feats.npy", matrix)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "graph")


def test_a_pickle_is_never_run(tmp_path):
    folder, trace = folder_of(tmp_path, AUTHORS), tmp_path / "trace"
    with zipfile.ZipFile(folder / "ent_feats.pt", "w") as archive:
        archive.writestr("archive/data.pkl", f"cos\nmkdir\n(V{trace}\ntR.")
        archive.writestr("archive/data/0", b"")
    with pytest.raises(InputError, match="not one matrix"):
        load_dataset(folder)
    assert not trace.exists()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archive_equals_its_folder(tmp_path, kind):
    folder = folder_of(tmp_path, CODEX)
    archive = shutil.make_archive(str(tmp_path / "packed"), kind, tmp_path, "graph")
    assert load_dataset(archive).fingerprint == load_dataset(folder).fingerprint
    write(folder, "a\tr\n", "test.txt")
    shutil.make_archive(str(tmp_path / "packed"), kind, tmp_path, "graph")
    with pytest.raises(InputError, match=r"packed\.[a-z.]+.test\.txt, line 1"):
        load_dataset(archive)
