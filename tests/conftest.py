import gc
import hashlib
import os

# Before NumPy loads. On the tests' small arrays, more threads only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The tests' programs are tiny, so compiling them is most of the time. See `optimized`.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

import jax
import pytest
from hypothesis import HealthCheck, settings

# Many tests expect equal bits from two trainings, which a GPU's scatters do not give. A chip is
# compared with the CPU in tests/devices/test_chip.py.
jax.config.update("jax_platforms", "cpu")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_COMPILATION_CACHE_DIR"] = ""  # so that commands leave nothing in the user's cache
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile(
    "seeded", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

QUICK_COMPILING = "--xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__ < (0, 11):  # later versions drop this flag, and XLA aborts on it
    QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
jax.config.update("jax_traceback_in_locations_limit", 0)
# Tracing makes many short-lived objects, and each full collection walks all of JAX's caches.
gc.set_threshold(50_000, 20, 100)


@pytest.fixture
def optimized():
    """For a test that trains at a real size, where running takes longer than compiling."""
    usual = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", usual)


@pytest.fixture(autouse=True)
def own_memory_of_audits(tmp_path_factory, monkeypatch, request):
    name = hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:16]
    monkeypatch.setenv("REED_STATE", str(tmp_path_factory.getbasetemp() / "state" / name))


@pytest.fixture
def float64():
    from reed_jax.backends import in_float64

    with in_float64():
        yield


@pytest.fixture
def own_registries():
    """Forgets a method that the test registers as "mine"."""
    from reed_jax import graphs
    from reed_jax.models import methods
    from reed_jax.options import config

    lists = (config.AGGREGATORS, config.DECODER_NAMES)
    before = [list(names) for names in lists]
    yield
    for names, old in zip(lists, before, strict=True):
        names[:] = old
    graphs.OWN_AGGREGATORS.pop("mine", None)
    methods.DECODERS.pop("mine", None)
