"""What a command sets before JAX starts. Importing the library sets none of it."""

import contextlib
import os
import pathlib
import sys

import platformdirs

_CACHE_BYTES = 2**30  # beyond this, the programs that were used longest ago are dropped


def _compilation_cache() -> pathlib.Path | None:
    """A folder for compiled programs. Without one a command works all the same."""
    base = os.environ.get("REED_CACHE") or platformdirs.user_cache_dir("reed_jax")
    folder = pathlib.Path(base, "compiled").expanduser()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def prepare_jax() -> None:
    """Keeps compiled programs between commands, and a CPU beside the accelerator.

    It does so through JAX's environment variables, where you have not set them, and does nothing
    in a program that has imported JAX already.
    """
    if "jax" in sys.modules:
        return
    # Reported errors and certificates need the CPU. The first platform stays the default.
    platforms = os.environ.get("JAX_PLATFORMS")
    if platforms and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = _compilation_cache()
        if folder is None:
            return
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
