"""Every option, declared once for Python, `reed` and the sweep. Nothing here is slow to import.

The names below build a command of your own on those options, as `experiments.sweep` does.
"""

from reed_jax.options.certificate import METHODS as CERTIFY_METHODS
from reed_jax.options.command import Parser, add_flags, run_command
from reed_jax.options.declare import given, suggestion
from reed_jax.options.importing import add_import_flag, import_methods
from reed_jax.options.startup import prepare_jax

__all__ = [
    "CERTIFY_METHODS",
    "Parser",
    "add_flags",
    "add_import_flag",
    "given",
    "import_methods",
    "prepare_jax",
    "run_command",
    "suggestion",
]
