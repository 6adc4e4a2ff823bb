"""Four CPU devices, in one process or in two over loopback, give the one-device results."""

import os
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest

from experiments import sweep

pytestmark = pytest.mark.slow


def launch(arguments, processes):
    """Starts `python -m` in each process. Together they have four devices."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    common = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(4 // processes)}
    cluster = {
        "JAX_COORDINATOR_ADDRESS": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
        "JAX_NUM_PROCESSES": str(processes),
    }
    return [
        subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            env=common | (cluster | {"JAX_PROCESS_ID": str(index)} if processes > 1 else {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for index in range(processes)
    ]


def finish(children):
    try:
        outputs = [child.communicate(timeout=400) for child in children]
    finally:
        for child in children:
            child.kill()
    assert [child.returncode for child in children] == [0] * len(children), outputs
    return [stdout for stdout, _ in outputs]


def test_four_devices():
    names = ["stacked", "sharded_full_batch", "sharded_batches", "sharded_neighbourhoods", "lowers"]
    finish(launch(["tests.devices.scenarios", *names, "sharded_command", "sharded_queries"], 1))


def test_one_model_over_two_processes():
    finish(launch(["tests.devices.scenarios", "sharded_batches", "sharded_queries"], 2))


def test_a_sweep_over_two_processes_resumes_after_a_kill(tmp_path):
    options = (
        "--layers 0 --decoder distmult --dim 4 --defaults paper --norm 5 --epochs 3 20 --no-report"
    )
    options = [*options.split(), "--seeds", "0", "1", "2"]
    command = ["experiments.sweep", *options, "--distributed", "--out", tmp_path / "hosts"]
    children, runs = launch(command, 2), tmp_path / "hosts" / "runs"
    while not list(runs.glob("*.json")) and children[0].poll() is None:
        time.sleep(0.01)
    for child in children:
        child.kill()
        child.communicate()
    stored = {path: path.stat().st_mtime_ns for path in runs.glob("*.json")}
    assert 0 < len(stored) < 6

    first, second = finish(launch(command, 2))

    assert "results.csv" in first
    assert "results.csv" not in second
    assert {path: path.stat().st_mtime_ns for path in stored} == stored
    assert sweep.main([*options, "--out", str(tmp_path / "alone")]) == 0
    columns = ["seed", "epochs", "expected_loss", "log10_tight_bound"]
    tables = (pd.read_csv(tmp_path / name / "results.csv")[columns] for name in ("hosts", "alone"))
    pd.testing.assert_frame_equal(*tables, atol=5e-4)
