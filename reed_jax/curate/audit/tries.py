"""Remembers, outside any audit's folder, which audits of a pool were begun on this account.

Each round leaves an empty file, named after its own digest and that of the round before. The
rounds of a pool thus form a tree, and each leaf is a try. Deleting a folder or copying one and
going another way both add a leaf. Repeating an audit draw for draw does not.
"""

import itertools
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs

_LOG = logging.getLogger("reed_jax")
_DIGITS = 24


def count_other_tries(candidates_sha256: str, digests: Sequence[str]) -> int:
    """Notes an audit by the digests of its rounds, and counts the other tries at its pool."""
    state = os.environ.get("REED_STATE") or platformdirs.user_state_dir("reed_jax")
    folder = Path(state).expanduser() / "audits" / candidates_sha256[:_DIGITS]
    names = ["start", *(digest[:_DIGITS] for digest in digests)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for before, name in itertools.pairwise(names):
            (folder / f"{before}-{name}.round").touch()
        links = [path.stem.partition("-") for path in folder.glob("*.round")]
    except OSError as error:
        _LOG.warning(
            "Cannot use %s (%s), so other audits of these candidates go unnoticed. REED_STATE "
            "sets the folder.",
            folder,
            error.strerror,
        )
        return 0
    leaves = {name for _, _, name in links} - {before for before, _, _ in links}
    return max(len(leaves) - 1, 0)
