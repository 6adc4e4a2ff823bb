"""The `note` on a verdict whose names the model did not learn from."""

import numpy as np

from reed_jax.io.triple_table import ROLES


def _listed(word: str, flags: np.ndarray) -> np.ndarray:
    """For bool [n, 3], text such as "unknown head, tail"; blank where no flag is set."""
    roles = ([role for i, role in enumerate(ROLES) if code >> i & 1] for code in range(1, 8))
    texts = np.array(["", *(f"{word} {', '.join(some)}" for some in roles)], object)
    return texts[flags @ np.array([1, 2, 4])]


def name_notes(ids: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """A name is unknown if its id is -1, and untrained if none of the triples `trained` has it."""
    seen = (np.unique(trained[:, ::2]), np.unique(trained[:, 1]))
    untrained = np.stack([~np.isin(ids[:, i], seen[i % 2]) for i in range(3)], axis=1)
    unknown = ids < 0
    return np.where(
        unknown.any(axis=1), _listed("unknown", unknown), _listed("untrained", untrained)
    )
