"""What a sweep chooses before it trains, what it shows meanwhile, and what it compiles again."""

import os
import subprocess
import sys
import types

import jax
import pytest

import reed_jax
from experiments import reuse, runner
from experiments.grid import expand
from experiments.progress import Pace
from reed_jax import backends
from tests import small


def test_the_time_left_ignores_the_wait_before_training():
    """Compiling takes 86 seconds, and then a hundredth of the work takes a tenth of a second."""
    pace = Pace(100.0)
    estimates = [pace.seconds_left(done, 86 + done / 10) for done in (1, 5, 30, 90)]
    assert estimates == [None, None, pytest.approx(7), pytest.approx(1)]


@pytest.mark.parametrize(
    ("runs", "room", "heights"),
    [(9, 80, [9]), (9, 8, [5, 4]), (33, 80, [17, 16]), (2, 0.5, [1, 1])],
)
def test_an_accelerator_gets_few_and_even_stacks(runs, room, heights, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(reed_jax, "available_memory", lambda: room)
    jobs = expand([{"seeds": range(runs)}], small.dataset(), [None])
    stacks = runner._stacks(jobs, lambda group: runner._height(group, 1))
    assert [len(stack) for stack in stacks] == heights


def test_native_products_serve_only_new_runs_of_the_papers_protocol(monkeypatch):
    monkeypatch.setattr(backends, "current_device", lambda: types.SimpleNamespace(platform="tpu"))
    grids = [
        {"dim": [1]},
        {"dim": [2]},
        {"dim": [3], "products": ["float32"]},
        {"decoder": ["hole"]},
    ]
    jobs = expand([{**grid, "seeds": [0]} for grid in grids], small.dataset(), [None])
    store = types.SimpleNamespace(is_done=lambda key: key == jobs[1].key)
    chosen = reuse.with_native_products(jobs, store)
    assert [job.description["products"] for job in chosen] == ["bfloat16", *["float32"] * 3]
    assert chosen[1].key == jobs[1].key and chosen[0].key != jobs[0].key


def python(code, **variables):
    kept = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=kept | variables, capture_output=True, text=True, check=True)


def test_a_command_keeps_the_cpu_and_your_own_cache(tmp_path):
    show = "import os; print(os.getenv('JAX_PLATFORMS'), os.getenv('JAX_COMPILATION_CACHE_DIR'))"
    prepared = f"from reed_jax.options import prepare_jax; prepare_jax(); {show}"
    own = python(prepared, JAX_PLATFORMS="cuda", JAX_COMPILATION_CACHE_DIR="mine")
    assert own.stdout.split() == ["cuda,cpu", "mine"]
    (tmp_path / "file").touch()
    assert python(prepared, REED_CACHE=str(tmp_path / "file")).stdout.split() == ["None", "None"]
    imported = "import jax, reed_jax; reed_jax.train; print(jax.config.jax_compilation_cache_dir)"
    assert python(imported, JAX_PLATFORMS="cpu").stdout.split() == ["None"]


def test_a_command_takes_only_the_memory_of_a_gpu_that_it_uses():
    code = "from reed_jax.options import prepare_jax; prepare_jax(); import os; "
    code += "print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'])"
    assert python(code, JAX_COMPILATION_CACHE_DIR="").stdout.split() == ["false"]
    own = python(code, JAX_COMPILATION_CACHE_DIR="", XLA_PYTHON_CLIENT_PREALLOCATE="true")
    assert own.stdout.split() == ["true"]


_TWO_PROGRAMS = """
from reed_jax.options import prepare_jax
prepare_jax()
import jax, warnings
print(jax.jit(jax.lax.neg)(2), jax.jit(jax.lax.abs)(-3))
warnings.warn("Another warning")
"""


@pytest.mark.slow
def test_a_damaged_cache_mends_itself_in_silence(tmp_path):
    def misses():
        variables = {"JAX_PLATFORMS": "cpu", "JAX_EXPLAIN_CACHE_MISSES": "true"}
        result = python(_TWO_PROGRAMS, REED_CACHE=str(tmp_path), **variables)
        assert result.stdout.split() == ["-2", "3"]
        assert "Another warning" in result.stderr and "Error" not in result.stderr
        return result.stderr.count("PERSISTENT COMPILATION CACHE MISS")

    assert misses() == 2
    damaged, _ = (tmp_path / "compiled").glob("*-cache")
    damaged.write_bytes(damaged.read_bytes()[:100])
    (tmp_path / "compiled" / "jit_orphan-0-cache").write_bytes(b"its writer was killed")
    assert [misses(), misses()] == [1, 0]


@pytest.mark.slow
def test_a_second_sweep_with_the_same_shapes_compiles_nothing(graph, tmp_path):
    def compiled(seed):
        flags = f"--layers 1 --dim 4 --decoder sm --norm 3 --epochs 5 --no-report --seeds {seed}"
        arguments = [*flags.split(), "--dataset", str(graph), "--out", str(tmp_path / "out")]
        code = f"from experiments import sweep; assert sweep.main({arguments}) == 0"
        variables = {"JAX_PLATFORMS": "cpu", "JAX_EXPLAIN_CACHE_MISSES": "true"}
        log = python(code, REED_CACHE=str(tmp_path), **variables).stderr
        assert log.startswith("Loading JAX")
        return log.count("PERSISTENT COMPILATION CACHE MISS")

    assert compiled(0) >= 3
    assert compiled(1) == 0
