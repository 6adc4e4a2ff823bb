"""Installs reed_jax into the Python that runs this, and never moves a JAX that is already there.

Left to itself, pip takes the newest Flax and replaces JAX to suit it, which breaks the plug-in for
a GPU or TPU.
"""

import argparse
import contextlib
import importlib.metadata
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def installed_jax() -> list[str]:
    """Pins that hold JAX at its present version."""
    pins = []
    for name in ("jax", "jaxlib"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            pins.append(f"{name}=={importlib.metadata.version(name)}")
    return pins


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as --dry-run, go to pip."
    )
    parser.add_argument("extras", nargs="*", help="gpu, tpu, text, or another extra of setup.cfg.")
    args, options = parser.parse_known_args()
    pins = installed_jax()
    extras = args.extras if pins else [*args.extras, "nnx"]  # a new JAX is one that NNX runs on
    project = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    status = subprocess.call([sys.executable, "-m", "pip", "install", *options, project, *pins])
    if status and pins:
        print(
            f"{' and '.join(pins)} were held. If pip reports a conflict with them, upgrade JAX "
            "together with its plug-in, or use a new environment.",
            file=sys.stderr,
        )
    return status


if __name__ == "__main__":
    sys.exit(main())
