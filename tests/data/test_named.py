"""The bundled data set, and downloads from a server on loopback."""

import functools
import hashlib
import http.server
import threading

import pytest

from reed_jax import KNOWN_NAMES, known_name, load_dataset, read_triples, write_table
from reed_jax.data import known_datasets
from reed_jax.errors import InputError
from tests.data.test_folders import AUTHORS, folder_of


def test_umls():
    dataset = load_dataset("umls")
    assert (dataset.num_entities, dataset.num_relations) == (135, 46)
    assert (len(dataset.full.positives), dataset.full.size) == (6529, 2 * 6529)
    assert (dataset.valid.size, dataset.test.size) == (1306, 1306)


def test_known_data_is_recognised_by_content(tmp_path):
    frame = read_triples("umls").frame()[["tail", "head", "relation"]]
    write_table(frame[::-1], tmp_path / "mine.csv")
    assert known_name(load_dataset(tmp_path / "mine.csv", split_seed=4)) == "umls"
    assert known_name(load_dataset(frame[1:])) is None


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serves a small graph as umls-43, and yields its folder and the paths requested."""
    folder = folder_of(tmp_path, AUTHORS).rename(tmp_path / "UMLS-43")
    sums = tmp_path / "SHA256SUMS"
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in AUTHORS.items()}
    sums.write_text("".join(f"{d} reed/UMLS-43/{name}\n" for name, d in digests.items()))
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            known_datasets, "ADDRESSES", {"reed": f"http://127.0.0.1:{server.server_port}"}
        )
        monkeypatch.setattr(known_datasets, "CHECKSUMS", sums)
        monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
        monkeypatch.setenv("REED_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, requests
        server.shutdown()


def test_download_happens_once_and_states_the_licence(served, tmp_path, caplog):
    folder, requests = served
    dataset = load_dataset("umls-43")
    assert (dataset.name, dataset.fingerprint) == ("umls-43", load_dataset(folder).fingerprint)
    assert "non-commercial" in caplog.text
    assert len(requests) == len(AUTHORS)
    (tmp_path / "cache/reed/UMLS-43/train_pos.txt").write_text("damaged")
    assert load_dataset("umls-43").fingerprint == dataset.fingerprint
    assert requests[len(AUTHORS) :] == ["/UMLS-43/train_pos.txt"]


def test_changed_or_missing_download_is_refused(served, tmp_path):
    folder, _ = served
    (folder / "train_neg.txt").write_text("1\t1\t1\n")
    with pytest.raises(InputError, match=r"train_neg\.txt: its checksum is wrong"):
        load_dataset("umls-43")
    assert not (tmp_path / "cache/reed/UMLS-43/train_neg.txt").exists()
    (folder / "train_neg.txt").unlink()
    with pytest.raises(InputError, match=r"404.*REED_CACHE"):
        load_dataset("umls-43")


@pytest.mark.parametrize("name", [name for name in KNOWN_NAMES if name != "umls"])
def test_every_name_asks_for_files_of_its_own(name, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setenv("REED_CACHE", str(tmp_path))
    monkeypatch.setattr("pooch.Pooch.fetch", lambda files, f: asked.append((files.get_url(f), f)))
    place = known_datasets.locate(name)
    assert len(asked) in (1, 3, 5, 8, 10)
    for address, path in asked:
        assert (tmp_path / path).is_relative_to(place)
        assert address.endswith("/" + path.partition("/")[2] if "/" in path else path)


def test_a_download_is_tried_again(served, monkeypatch):
    folder, _ = served
    serve, busy = http.server.SimpleHTTPRequestHandler.do_GET, [503, 503]

    def flaky(handler):
        return handler.send_error(busy.pop()) if busy else serve(handler)

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", flaky)
    assert load_dataset("umls-43").fingerprint == load_dataset(folder).fingerprint
    assert not busy
