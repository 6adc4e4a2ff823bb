"""Held-out facts that training gives away, because it holds the same fact read backwards."""

import numpy as np
import pandas as pd

from reed_jax.records import among

# Two relations are inverses if this share of the first one's facts, and at least this many, have
# their reverse in the second. The share is that of Akrami and others (SIGMOD 2020).
_INVERSE_SHARE, _INVERSE_FACTS = 0.8, 10


def _inverse_pairs(facts: np.ndarray) -> np.ndarray:
    """[n, 2]: the relations r and q for which (h, r, t) usually comes with (t, q, h)."""
    heads, relations, tails = facts[facts[:, 0] != facts[:, 2]].astype(np.int64).T
    size = int(facts.max(initial=0)) + 1
    forward = pd.DataFrame({"ends": heads * size + tails, "r": relations})
    backward = pd.DataFrame({"ends": tails * size + heads, "q": relations})
    counts = forward.merge(backward).value_counts(["r", "q"])
    pairs, shared = counts.index.to_frame().to_numpy(np.int64), counts.to_numpy()
    needed = np.maximum(_INVERSE_SHARE * np.bincount(relations)[pairs[:, 0]], _INVERSE_FACTS)
    return pairs[shared >= needed]


def reversed_in(facts: np.ndarray, training: np.ndarray, everything: np.ndarray) -> np.ndarray:
    """bool [n]: which of `facts` have their reverse among the facts `training`.

    The reverse of (h, r, t) is (t, r, h), or (t, q, h) if q is an inverse of r among the facts
    `everything`. A loop is not its own reverse.
    """
    inverses = pd.DataFrame(_inverse_pairs(everything), columns=["r", "q"])
    others = pd.DataFrame({"r": facts[:, 1], "row": np.arange(len(facts))}).merge(inverses)
    rows = np.concatenate([np.arange(len(facts)), others["row"]])
    relations = np.concatenate([facts[:, 1], others["q"]])
    reverses = np.stack([facts[rows, 2], relations, facts[rows, 0]], axis=1)
    found = np.bincount(rows[among(reverses, training)], minlength=len(facts)) > 0
    return found & (facts[:, 0] != facts[:, 2])
