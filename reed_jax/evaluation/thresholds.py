"""Fits each relation's decision threshold on validation triples."""

import numpy as np
from scipy import special

from reed_jax.evaluation.minimizing import minimize
from reed_jax.models.model import Thresholds
from reed_jax.records import Labelled

# Precisions of the normal priors, in log odds: on the common slope and offset, and on how far a
# relation's own slope and offset are from those.
_COMMON, _OWN_SLOPE, _OWN_OFFSET = 0.01, 1.0, 0.25
_LEAST_SLOPE = 1e-3
_FOLDS = 4
_RARE = 8


def fit_thresholds(margins: np.ndarray, valid: Labelled, num_relations: int) -> Thresholds:
    """Finds the margin at which each relation's triples are as likely true as false.

    Fits P(true) = sigmoid(a_r margin + b_r), with each a_r > 0 and b_r drawn towards common values.
    That is steadier than each relation's most accurate cut, and a rare one gets the common cut.
    """
    spread = margins.std() if valid.size else 0.0
    if not 0 < spread < np.inf:
        return Thresholds.zero(num_relations)
    centre, relations = margins.mean(), valid.triples[:, 1]
    x, signs = (margins - centre) / spread, 2.0 * valid.labels - 1
    precisions = np.array([[_OWN_SLOPE], [_OWN_OFFSET]])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        """Rows are slopes and offsets; columns are the relations, then the common values."""
        own, common = np.split(flat.reshape(2, -1), [num_relations], axis=1)
        logits = signs * (own[0, relations] * x + own[1, relations])
        pulls = precisions * (own - common)
        errors = -signs * special.expit(-logits)
        fits = np.stack([np.bincount(relations, y, num_relations) for y in (errors * x, errors)])
        penalty = np.sum(pulls * (own - common)) + _COMMON * np.sum(common**2)
        gradient = np.hstack([fits + pulls, _COMMON * common - pulls.sum(axis=1, keepdims=True)])
        return np.logaddexp(0, -logits).sum() + penalty / 2, gradient.ravel()

    size = num_relations + 1
    bounds = [(_LEAST_SLOPE, None)] * size + [(None, None)] * size
    start = np.repeat([1.0, 0.0], size)
    best = minimize(objective, start, bounds=bounds)
    slopes, offsets = best.reshape(2, -1)[:, :-1]
    return Thresholds(centre - spread * offsets / slopes, slopes / spread)


def cross_fitted(margins: np.ndarray, valid: Labelled, num_relations: int) -> np.ndarray:
    """Each triple's score through thresholds that were fitted on the other folds.

    With few triples for each relation, thresholds learn their labels by heart. Scored on those same
    triples, they would make any model look accurate.
    """
    relations = valid.triples[:, 1]
    # Generated negatives pair off with a relation's facts, so the rest of a rare relation points
    # away from a triple's label. Such a relation stays in one fold, and gets the common cut.
    rare = np.bincount(relations, minlength=num_relations)[relations] < _RARE
    folds = np.where(rare, relations, np.random.default_rng(0).permutation(valid.size)) % _FOLDS
    scores = np.empty(valid.size)
    for fold in range(_FOLDS):
        held = folds == fold
        thresholds = fit_thresholds(margins[~held], valid.take(~held), num_relations)
        scores[held] = thresholds.apply(margins[held], relations[held])
    return scores
