"""A prior learned from the pool's triples with their labels removed.

True triples follow patterns and false ones mostly do not, so a model that tells the pool from
random triples scores its true part higher. It would also memorise the false part, so each triple
is scored by a model that never saw it.
"""

from collections.abc import Callable

import numpy as np

from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.records import Labelled

_FOLDS = 3
_NEGATIVES = 4
# Nothing says how much of the pool is false, so a prior is declared for each of these shares.
_FALSE_SHARES = (0.05, 0.15, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.85, 0.95)


def learn_from_pool(
    train: Callable[[Config, Labelled, np.ndarray], Model], config: Config, pool: np.ndarray
) -> tuple[Model, np.ndarray]:
    """Returns a model that ranks the pool, and the margins at which to try cutting it."""
    config = config.replace(patience=0, thresholds="zero", bound_penalty=0.0)
    if config.loss != "one-vs-all":
        config = config.replace(negatives=config.negatives or _NEGATIVES)

    folds = np.random.default_rng(config.seed).permutation(len(pool)) % _FOLDS
    margins = np.zeros(len(pool))
    for fold in np.unique(folds):
        others = pool[folds != fold]
        model = train(config, Labelled(others, np.ones(len(others), bool)), pool)
        margins[folds == fold] = model.margins(pool[folds == fold])
    model = train(config, Labelled(pool, margins > np.median(margins)), pool)
    return model, np.quantile(model.margins(pool), _FALSE_SHARES)
