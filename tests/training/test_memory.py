"""The memory available is the least that any limit around the process leaves."""

import types

import pytest

import reed_jax
from reed_jax.training import cost
from tests import small

GB = 10**9


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """64 GB are free, and the process holds 1 GB and has reserved 2 more."""
    held = types.SimpleNamespace(rss=GB, vms=3 * GB)
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: held)
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(cost, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cost, "GROUPS", tmp_path)


@pytest.mark.parametrize(
    ("membership", "files", "gigabytes"),
    [
        ("0::/", {"memory.max": "max"}, 65),
        ("0::/", {"memory.max": 4 * GB}, 4),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 5 * GB}, 5),
        ("0::/job", {"job/memory.max": 8 * GB, "job/memory.stat": f"anon {3 * GB}\nfile {GB}"}, 6),
        ("5:cpu:/a\n4:memory:/a/b\n0::/", {"memory/a/memory.limit_in_bytes": 3 * GB}, 3),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 2 * GB}, 2),
    ],
)
def test_control_groups(tmp_path, membership, files, gigabytes):
    for name, content in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert cost.host_memory() == gigabytes * GB


def test_a_limit_on_addresses_counts_those_that_are_only_reserved(monkeypatch):
    resource = pytest.importorskip("resource")
    limits = {resource.RLIMIT_AS: 10 * GB}
    monkeypatch.setattr(resource, "getrlimit", lambda k: [limits.get(k, resource.RLIM_INFINITY)])
    assert 6 * GB < cost.host_memory() <= 8 * GB


def test_a_job_that_fits_the_chip_must_also_fit_the_host_that_scores_it(tmp_path, monkeypatch):
    """A model with 200 million weights holds 1.6 GB in float64 alone."""
    config = reed_jax.Config(decoder="sm", layers=0, inputs="embedding", dim=5800)
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    monkeypatch.setattr(cost, "available_memory", lambda: 80 * GB)
    assert reed_jax.check_job(small.dataset(), config).memory_bytes < 80 * GB
    (tmp_path / "cgroup").write_text("0::/")
    (tmp_path / "memory.max").write_text(str(2 * GB))
    with pytest.raises(reed_jax.InputError, match=r"host's memory, and 2\.0 GB is available"):
        reed_jax.check_job(small.dataset(), config)
    reed_jax.check_job(small.dataset(), config.replace(dim=64))
    monkeypatch.setenv("REED_MEMORY_GB", "30")
    reed_jax.check_job(small.dataset(), config)
