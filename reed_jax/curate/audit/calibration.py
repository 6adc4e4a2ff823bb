"""Turns a judge's scores into chances of being false, by how its earlier rankings turned out.

A judge's score for a triple that it was trained on says little. But each labelled triple had a
place in the ranking when it was drawn, and today's score at that place forecasts its label fairly.
"""

import numpy as np
from scipy import special, stats

# The prior: the judge is calibrated, give or take these deviations in offset and slope.
_PRIOR_DEVIATIONS = np.array([1.0, 0.3])
_LEAST_SLOPE = 0.1  # keeps the judge's order
_LARGEST_SCORE = 12.0
_NEWTON_STEPS = 20
_ALIKE = 0.6  # in rank correlation


def depths_of(log_odds: np.ndarray) -> np.ndarray:
    """Each triple's place in the ranking, from 0 at the top to 1. Ties share their middle."""
    ranked = np.sort(-log_odds)
    first, last = (np.searchsorted(ranked, -log_odds, side) for side in ("left", "right"))
    return (first + last) / (2 * len(log_odds))


def ranks_alike(depths: np.ndarray, log_odds: np.ndarray) -> bool:
    """Whether triples that were drawn at `depths` have scores in much the same order today."""
    if not (np.ptp(depths) > 0 and np.ptp(log_odds) > 0):
        return False
    return stats.spearmanr(-depths, log_odds).statistic >= _ALIKE


def risks_of(log_odds: np.ndarray, depths: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The chance that each triple is false, given the `labels` of triples drawn at `depths`."""
    scores = np.clip(log_odds, -_LARGEST_SCORE, _LARGEST_SCORE)
    seen = np.quantile(scores, 1 - depths)
    centre = seen.mean() if seen.size else 0.0
    features = np.stack([np.ones(len(seen)), seen - centre], axis=1)
    prior = np.diag(_PRIOR_DEVIATIONS**-2)
    change = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chances = special.expit(seen + features @ change)
        gradient = features.T @ (labels - chances) - prior @ change
        curvature = (features.T * chances * (1 - chances)) @ features + prior
        step = np.linalg.solve(curvature, gradient)
        change += step / max(1, np.abs(step).max())
    offset, slope = change[0], max(1 + change[1], _LEAST_SLOPE)
    # The scores were clipped, so the last term keeps the judge's order among the extreme ones.
    return special.expit(
        -(centre + offset + slope * (scores - centre)) - 1e-6 * np.tanh(log_odds / 50)
    )
