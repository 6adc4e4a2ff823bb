"""On a GPU or TPU, every layout and precision agrees with the CPU."""

import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_default_device_agrees_with_the_cpu(tmp_path):
    environment = {name: x for name, x in os.environ.items() if name != "JAX_PLATFORMS"}
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    found = subprocess.run(probe, env=environment, capture_output=True, text=True, check=True)
    if found.stdout.strip() == "cpu":
        pytest.skip("JAX finds no GPU or TPU.")
    flags = ["--decoder", "sm", "--dim", "4", "--seconds", "0.01", "--no-sweep", "--out", tmp_path]
    command = [sys.executable, "-m", "benchmarks.accelerators", *flags]
    subprocess.run(command, env=environment, check=True)
    table = (tmp_path / "accelerators.md").read_text("utf-8")
    assert all(f"| {name} |" in table for name in ("buckets", "tiles", "plain", "tight_bound"))
    assert "False" not in table
