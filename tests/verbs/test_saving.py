import dataclasses
import hashlib
import json
import pathlib
import shutil

import numpy as np
import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError, load_model, save_model
from reed_jax.saving.models import MODEL_FILES
from tests.verbs.world import TRIPLES, contents, triples_of

FORMAT_1 = pathlib.Path(__file__).parent / "format_1"


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def edit_config(folder, change):
    """As another release would have written it: with a checksum that matches."""
    settings = json.loads((folder / "settings.json").read_bytes())
    change(settings["config"])
    (folder / "settings.json").write_bytes(content := json.dumps(settings).encode())
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest["sha256"]["settings.json"] = hashlib.sha256(content).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_loaded_model_is_the_saved_one(fitted, saved):
    loaded = load_model(saved)
    pd.testing.assert_frame_equal(
        reed_jax.predict(loaded, TRIPLES), reed_jax.predict(fitted, TRIPLES), check_exact=True
    )
    assert loaded.dataset.fingerprint == fitted.dataset.fingerprint
    assert loaded.model.history == fitted.model.history
    assert loaded.summary() == fitted.summary()
    assert sorted(contents(saved)) == sorted(MODEL_FILES)


def test_a_model_of_format_1_still_gives_its_scores(tmp_path):
    """A RAMP model on one-hot inputs, whose weights depend on the order of the graph's pairs."""
    expected = pd.read_json(FORMAT_1 / "scores.json", dtype=False, encoding="utf-8")
    old = load_model(FORMAT_1 / "model")
    scores = reed_jax.predict(old, triples_of(expected))["score"]
    np.testing.assert_allclose(scores, expected["score"], atol=1e-6)
    save_model(old, tmp_path / "again")
    again = load_model(tmp_path / "again")
    np.testing.assert_array_equal(reed_jax.predict(again, triples_of(expected))["score"], scores)
    assert again.generated.sum() == (~old.dataset.full.labels).sum() > 0


def test_features_are_saved(fitted, tmp_path):
    features = np.arange(16 * 4, dtype=np.float32).reshape(16, 4)
    dataset = dataclasses.replace(fitted.dataset, entity_features=features)
    save_model(reed_jax.Fitted.of(fitted.model, dataset), tmp_path / "m")
    np.testing.assert_array_equal(load_model(tmp_path / "m").dataset.entity_features, features)


@pytest.mark.parametrize("name", MODEL_FILES)
@pytest.mark.parametrize("harm", ["cut", "flip", "remove"])
def test_a_damaged_model_is_refused(copy, name, harm):
    content = bytearray((copy / name).read_bytes())
    content[-10] ^= 1
    (copy / name).write_bytes(content[: len(content) // 2] if harm == "cut" else content)
    if harm == "remove":
        (copy / name).unlink()
    with pytest.raises(InputError, match=r"damaged|not a saved model"):
        load_model(copy)


def test_a_newer_model_is_refused(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        load_model(copy)


def test_a_config_may_lack_fields_but_not_have_unknown_ones(copy, fitted):
    edit_config(copy, lambda config: config.pop("entity_floor"))
    assert load_model(copy).model.config == fitted.model.config
    edit_config(copy, lambda config: config.update(dim=8))
    with pytest.raises(InputError, match="shape"):
        load_model(copy)
    edit_config(copy, lambda config: config.update(attention=2))
    with pytest.raises(InputError, match=r"newer.*attention"):
        load_model(copy)


def test_saving_replaces_only_its_own_files_and_only_if_asked(fitted, copy):
    (copy / "notes.txt").write_text("mine")
    (copy / "settings.json").write_text("mine too")
    before = contents(copy)
    with pytest.raises(InputError, match="--overwrite"):
        save_model(fitted, copy)
    assert contents(copy) == before
    save_model(fitted, copy, overwrite=True)
    assert load_model(copy).summary() == fitted.summary()
    assert sorted(path.name for path in copy.iterdir()) == sorted([*MODEL_FILES, "notes.txt"])
    with pytest.raises(InputError, match="not a folder"):
        save_model(fitted, copy / "notes.txt", overwrite=True)


@pytest.mark.parametrize("failing", [1, 4, 8, 10])
def test_a_failed_replacement_leaves_the_old_model(copy, monkeypatch, failing):
    before, rename, calls = contents(copy), pathlib.Path.rename, []

    def fail_once(source, target):
        calls.append(source)
        if len(calls) == failing:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(pathlib.Path, "rename", fail_once)
    with pytest.raises(InputError, match="No space"):
        save_model(load_model(FORMAT_1 / "model"), copy, overwrite=True)
    assert contents(copy) == before
