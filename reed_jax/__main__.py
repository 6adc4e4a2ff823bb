"""`python -m reed_jax` is the `reed` command."""

import sys

from reed_jax.curate.cli import main

if __name__ == "__main__":
    sys.exit(main())
