"""Programs written against release 0.1.0 keep working, and what it stored still opens.

The saved model and the draw record of format 1 are opened in tests/verbs, and the sweep's runs in
tests/experiments.
"""

import json
import pathlib
import shutil

import numpy as np
import pandas as pd
import pytest

import reed_jax
from tests.release import stored, surface

RELEASE = pathlib.Path(__file__).parent / "0.1.0"
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def broken_calls(old, new):
    """Why some call that fitted the parameters `old` would not fit `new`, or mean another thing."""
    places = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for old_place, (name, old_kind, old_default) in enumerate(old):
        if name not in places:
            yield f"{name} is gone"
            continue
        place, kind, default = places[name]
        if old_kind in POSITIONAL and (place, kind) != (old_place, old_kind):
            yield f"{name} has moved"
        if old_default not in ("required", default):
            yield f"{name} has another default"
    known = {name for name, _, _ in old}
    for name, kind, default in new:
        if name not in known and default == "required" and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


@pytest.mark.parametrize(
    ("changed", "reasons"),
    [
        (lambda a, b=1, c=2, *, d=3: None, []),
        (lambda a: None, ["b is gone"]),
        (lambda a, c=2, b=1: None, ["b has moved"]),
        (lambda a, *, b=1: None, ["b has moved"]),
        (lambda a, b=2: None, ["b has another default"]),
        (lambda a, b=1, *, c: None, ["c is new and required"]),
    ],
)
def test_the_comparison_notices_a_break(changed, reasons):
    old = surface.parameters(lambda a, b=1: None)
    assert list(broken_calls(old, surface.parameters(changed))) == reasons


def test_public_names_accept_the_same_calls():
    old, new = recorded("names"), surface.names()
    assert sorted(old.keys() - new.keys()) == []
    breaks = {k: list(broken_calls(old[k], new[k] or [])) for k in old if old[k] is not None}
    assert {name: reasons for name, reasons in breaks.items() if reasons} == {}


@pytest.mark.parametrize("command", surface.COMMANDS)
def test_commands_keep_their_flags(command):
    assert set(recorded("flags")[command]) <= set(surface.flags(command))


def test_options_keep_their_defaults_and_choices():
    current = surface.options()
    for name, (default, choices) in recorded("options").items():
        assert current[name][0] == default, name
        assert set(choices) <= set(current[name][1]), name


@pytest.mark.parametrize("name", surface.MODELS)
def test_a_key_gives_the_same_leaves_and_scores(name):
    old, new = recorded("models")[name], surface.model(name)
    assert new["shapes"] == old["shapes"]
    assert new["sums"] == pytest.approx(old["sums"], abs=1e-4)
    np.testing.assert_allclose(new["scores"], old["scores"], atol=1e-4)


@pytest.mark.parametrize("name", surface.RUNS)
def test_a_seed_trains_the_same_model(name):
    np.testing.assert_allclose(surface.losses(name), recorded("losses")[name], rtol=1e-4)


def test_fingerprints_and_run_keys_are_the_same():
    assert surface.identities() == recorded("identities")


def test_an_audit_opens_and_a_new_one_has_its_files_and_entries(tmp_path):
    old = RELEASE / "audit"
    verdicts = pd.read_csv(old / "verdicts.csv")
    scores = reed_jax.predict(old / "model", verdicts[["head", "relation", "tail"]])["score"]
    np.testing.assert_allclose(scores, verdicts["score"], atol=1e-6)

    stored.run_audit(tmp_path)
    assert {path.name for path in old.iterdir()} <= {path.name for path in tmp_path.iterdir()}
    columns = list(pd.read_csv(tmp_path / "verdicts.csv"))
    assert columns[: len(verdicts.columns)] == list(verdicts)
    before, after = (json.loads((x / "certificate.json").read_bytes()) for x in (old, tmp_path))
    assert before.keys() <= after.keys()
    assert before["certificate"].keys() <= after["certificate"].keys()


def test_an_interrupted_fit_resumes(tmp_path, caplog):
    folder = shutil.copytree(RELEASE / "unfinished", tmp_path / "model")
    with caplog.at_level("INFO", "reed_jax"):
        losses = stored.fit_small(folder).model.history.losses
    assert "Resuming from step 3 of 8" in caplog.text
    np.testing.assert_allclose(losses, recorded("resumed_losses")["all"], rtol=1e-4)
