import pytest

from reed_jax.curate.audit import page


@pytest.fixture(autouse=True)
def own_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_chart(monkeypatch):
    """Drawing is most of the time of a step."""
    monkeypatch.setattr(page, "_chart", lambda status: "")
