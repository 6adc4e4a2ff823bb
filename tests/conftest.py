import gc
import os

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
# The tests' programs are tiny, so compiling them is most of the time.
QUICK_COMPILING = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
if jax.__version_info__ < (0, 11):  # later versions drop this flag, and XLA aborts on it
    QUICK_COMPILING.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILING))
jax.config.update("jax_traceback_in_locations_limit", 0)
# Tracing makes many short-lived objects, and each full collection walks all of JAX's caches.
gc.set_threshold(50_000, 20, 100)


@pytest.fixture
def float64():
    from reed_jax.precision import in_float64

    with in_float64():
        yield
