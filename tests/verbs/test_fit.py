import subprocess
import sys

import pytest

import reed_jax
from reed_jax import InputError
from reed_jax.saving import checkpoints
from tests.verbs.world import FACTS, TINY, TRIPLES, contents, triples_of, with_labels

KILLED = """
import os, signal, sys, reed_jax
from reed_jax.saving import checkpoints
checkpoints.MIN_SECONDS = checkpoints._WORK_PER_WRITE = 0
def die(step, steps):
    if step >= 60:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
reed_jax.fit(sys.argv[1], sys.argv[2], progress=die, **{options})
"""


def interrupt(step, steps):
    raise KeyboardInterrupt


@pytest.fixture
def unfinished(data, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        reed_jax.fit(data, tmp_path / "m", progress=interrupt, **TINY)
    return tmp_path / "m"


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_a_killed_fit_resumes_to_the_same_weights(data, saved, fitted, tmp_path):
    out, steps = tmp_path / "m", []
    killed = subprocess.run([sys.executable, "-c", KILLED.format(options=TINY), data, out])
    assert killed.returncode
    with pytest.raises(InputError, match="not finished"):
        reed_jax.load_model(out)
    resumed = reed_jax.fit(data, out, progress=lambda step, _: steps.append(step), **TINY)
    assert steps == [80, 100, 120]
    assert weights(out) == weights(saved)
    assert resumed.model.history[:3] == fitted.model.history[:3]
    assert contents(out).keys() == contents(saved).keys()


def test_another_run_is_refused_until_overwrite(data, unfinished):
    before, steps = contents(unfinished), []
    with pytest.raises(InputError, match="--seed was 0 and is 1"):
        reed_jax.fit(data, unfinished, seed=1, **TINY)
    with pytest.raises(InputError, match="data or its split has changed"):
        reed_jax.fit(with_labels(TRIPLES[1:]), unfinished, **TINY)
    assert contents(unfinished) == before
    report = {"progress": lambda step, _: steps.append(step)}
    assert reed_jax.fit(
        data, unfinished, overwrite=True, seed=1, **report, **TINY
    ).model.config.seed
    assert steps[0] == 20


@pytest.mark.parametrize("harm", [lambda b: b[:50], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_damaged_checkpoint_starts_again(data, saved, unfinished, caplog, harm):
    path = unfinished / checkpoints.CHECKPOINT
    path.write_bytes(harm(path.read_bytes()))
    reed_jax.fit(data, unfinished, **TINY)
    assert "damaged" in caplog.text
    assert weights(unfinished) == weights(saved)


def test_a_finished_model_is_returned_or_protected(data, saved):
    before = contents(saved)
    assert reed_jax.fit(data, saved, progress=interrupt, **TINY).model.config.dim == TINY["dim"]
    with pytest.raises(InputError, match="--overwrite"):
        reed_jax.fit(data, saved, seed=1, **TINY)
    assert contents(saved) == before


def test_two_fits_cannot_share_a_folder(data, tmp_path):
    with checkpoints.exclusive(tmp_path), pytest.raises(InputError, match="Another fit"):
        reed_jax.fit(data, tmp_path, **TINY)


def test_export_tells_generated_negatives_from_given_ones(tmp_path):
    false = [triple for triple in TRIPLES if triple not in FACTS][:9]
    rows = [(*fact, True, "train") for fact in FACTS[:90]]
    rows += [(*row, "test") for row in with_labels(FACTS[90:99] + false)]
    header = ("head", "relation", "tail", "label", "split")
    options = TINY | {"epochs": 0, "patience": 0, "thresholds": "zero"}
    fitted = reed_jax.fit([header, *rows], split="uniform", **options)
    tables = reed_jax.export(fitted, tmp_path / "out")
    generated = set(triples_of(tables["generated_negatives"]))
    assert 85 < len(generated) <= 90  # at most one for each fact of its split
    assert generated.isdisjoint(row[:3] for row in rows)
    assert reed_jax.evaluate(fitted, [header, *rows])["scored"] == "test split"
    again = reed_jax.load_dataset(tmp_path / "out")
    assert again.vocabulary == fitted.dataset.vocabulary
    for split in ("train", "valid", "test"):
        for read, own in zip(getattr(again, split), getattr(fitted.dataset, split), strict=True):
            assert read.tolist() == own.tolist()


def test_a_misspelt_option_is_named(data):
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        reed_jax.fit(data, epoch=3)
