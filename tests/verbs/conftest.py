import dataclasses
import json

import pytest

import reed_jax
from reed_jax.curate.cli import main
from reed_jax.curate.verbs import certify as certifying
from reed_jax.data.triple_sets import name_rows
from tests.verbs.world import TINY, TRIPLES, with_labels, write_csv


@pytest.fixture(autouse=True)
def own_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("data") / "world.csv", with_labels(TRIPLES))


@pytest.fixture(scope="session")
def fitted(data):
    return reed_jax.fit(data, data.parent / "model", **TINY)


@pytest.fixture(scope="session")
def saved(data, fitted):
    return data.parent / "model"


@pytest.fixture
def reed(capsys):
    """Runs the command, and returns its output; or its message, if `status` is not 0."""

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def shown(fitted, monkeypatch):
    """Replaces the audit's learner by one that is instant, and records what it is shown."""
    shown = []

    class Recorder(certifying.ReedLearner):
        def fit(self, train, pool):
            parts = (self.known.triples, train.triples, pool)
            names = [name_rows(self.vocabulary, part) for part in parts]
            shown.append((self.config, self.vocabulary, *names, train.labels.tolist()))
            model = dataclasses.replace(fitted.model, vocabulary=self.vocabulary)
            object.__setattr__(model, "margins", lambda triples: triples[:, 0] - 3.5)
            return model

    monkeypatch.setattr(certifying, "ReedLearner", Recorder)
    monkeypatch.setattr(certifying, "JudgeLearner", lambda *given: Recorder(*given[:3]))
    return shown
