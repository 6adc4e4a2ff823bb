"""What pip is asked for, and what is said when a system library is missing."""

import configparser
import importlib.metadata
import pathlib
import runpy
import subprocess
import sys

import numpy as np
import pytest
from packaging.requirements import Requirement

from reed_jax.curate.judging.trees import fit_trees
from reed_jax.options import run_command

ROOT = pathlib.Path(__file__).parents[1]


def _allowed(name):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    wanted = map(Requirement, setup["options"]["install_requires"].split())
    return next(each.specifier for each in wanted if each.name == name)


def test_every_jax_since_colabs_may_stay():
    for name in ("jax", "jaxlib"):
        assert str(_allowed(name)) == ">=0.7.2"


@pytest.mark.parametrize(
    ("installed", "arguments", "asked"),
    [
        ("0.7.2", [], [str(ROOT), "jax==0.7.2", "jaxlib==0.7.2"]),
        ("0.12.2", ["tpu", "-q"], ["-q", f"{ROOT}[tpu]", "jax==0.12.2", "jaxlib==0.12.2"]),
        (None, ["gpu", "text"], [f"{ROOT}[gpu,text,nnx]"]),
    ],
)
def test_the_installer_holds_a_jax_that_is_there(monkeypatch, installed, arguments, asked):
    def version(name):
        if installed is None:
            raise importlib.metadata.PackageNotFoundError(name)
        return installed

    commands = []
    monkeypatch.setattr(importlib.metadata, "version", version)
    monkeypatch.setattr(subprocess, "call", lambda command: commands.append(command) or 0)
    monkeypatch.setattr(sys, "argv", ["install.py", *arguments])
    assert runpy.run_path(str(ROOT / "scripts" / "install.py"))["main"]() == 0
    assert commands == [[sys.executable, "-m", "pip", "install", *asked]]


@pytest.mark.parametrize(
    ("platform", "remedy"), [("darwin", "brew install libomp"), ("linux", "apt install libgomp1")]
)
def test_without_openmp_the_error_says_how_to_get_it(
    tmp_path, monkeypatch, capsys, platform, remedy
):
    (tmp_path / "lightgbm.py").write_text("import ctypes\nctypes.CDLL('absent-openmp')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    assert run_command(lambda: fit_trees(np.zeros((2, 2)), np.arange(2), 1, 0)) == 1
    said = capsys.readouterr().err
    assert remedy in said and "absent-openmp" in said
