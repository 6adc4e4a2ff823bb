"""From bytes to a table of triples and back: formats, columns, folders and atomic writing.

The names below let a command of your own keep files as `reed` does, as `experiments.sweep` does.
"""

from reed_jax.io.atomic import file_lock, write_file
from reed_jax.io.ownership import check_ours

__all__ = ["check_ours", "file_lock", "write_file"]
