"""What a ReED model says about triples, as numbers for the judge."""

import numpy as np
import pandas as pd
from scipy import special

from reed_jax.models.decoders import End
from reed_jax.models.model import Model

NAMES = ("reed_margin", "reed_among_tails", "reed_among_heads")
_RIVALS = 512


def _rivals(degrees: np.ndarray) -> np.ndarray:
    """The entities with the most edges, and as many more that are spread evenly over the rest."""
    ranked = np.argsort(-degrees, kind="stable")
    if len(ranked) <= _RIVALS:
        return ranked
    spread = np.linspace(_RIVALS // 2, len(ranked) - 1, _RIVALS // 2).astype(int)
    return np.concatenate([ranked[: _RIVALS // 2], ranked[spread]])


def _competition(model: Model, pairs: np.ndarray, missing: End, rivals: np.ndarray) -> np.ndarray:
    """For each (entity, relation), a soft maximum of the margins of `rivals` at the other end."""
    count = len(model.vocabulary.relations)
    distinct, ranks = np.unique(pairs[:, 0].astype(int) * count + pairs[:, 1], return_inverse=True)
    batches = model.scorer.completions(*np.divmod(distinct, count), missing, rivals)
    return np.concatenate([special.logsumexp(margins, axis=1) for margins in batches])[ranks]


def embedding_scores(model: Model, facts: np.ndarray, triples: np.ndarray) -> pd.DataFrame:
    """The margin before any threshold, and how far it is above those of other tails and heads.

    `facts` are those that the model learned from. An entity that none of them has, or whose id is
    -1, has no learned vector, so its triples get NaN.
    """
    degrees = np.bincount(facts[:, ::2].ravel(), minlength=len(model.vocabulary.entities))
    has_vector = np.append((degrees > 0) | (model.config.inputs == "features"), False)
    rows = np.flatnonzero(has_vector[triples[:, ::2]].all(axis=1))
    scores = np.full((len(triples), len(NAMES)), np.nan, np.float32)
    if len(rows):
        known, rivals = triples[rows], _rivals(degrees)
        margins = model.scorer.margins(known)
        of_tails = _competition(model, known[:, [0, 1]], "tail", rivals)
        of_heads = _competition(model, known[:, [2, 1]], "head", rivals)
        scores[rows] = np.stack([margins, margins - of_tails, margins - of_heads], axis=1)
    return pd.DataFrame(scores, columns=NAMES)
