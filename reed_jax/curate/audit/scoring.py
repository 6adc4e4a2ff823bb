"""The scores by which an audit in rounds plans: from ReED's judge, or from the user's function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.curate.audit.pool import Pool
from reed_jax.curate.judging.pool_judge import PoolJudge
from reed_jax.errors import InputError
from reed_jax.options.judge import JudgeOptions
from reed_jax.training.defaults import practical_config_for

# From the labelled rows and their labels, to the log odds of every row.
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
OwnJudge = Callable[[pd.DataFrame], Any]
_LARGEST_SCORE = 1e30


def reed_scorer(
    pool: Pool,
    options: JudgeOptions,
    model: dict[str, Any],
    cache: Path,
    progress: Callable[[int, int], None] | None,
) -> Scorer:
    """`model` holds the fields of `Config` that the user chose."""
    columns = pool.columns(options.use)
    config = None
    if model and pool.known.size:
        config = practical_config_for(
            model,
            num_entities=len(pool.vocabulary.entities),
            num_training=pool.known.size,
            validates=False,
            has_features=False,
        )
    judge = PoolJudge(
        pool.vocabulary,
        pool.known,
        pool.triples,
        config,
        columns=columns,
        evidence=options.evidence,
        cache=cache,
        progress=progress,
    )

    def score(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if not rows.size and not judge.ranks_without_labels:
            return np.zeros(len(pool))
        return judge.log_odds(rows, labels)

    return score


def own_scorer(pool: Pool, judge: OwnJudge) -> Scorer:
    def score(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        label = pd.array(np.full(len(pool), None), "boolean")
        label[rows] = labels
        scores = np.asarray(judge(pool.frame(np.arange(len(pool)), label=label)), np.float64)
        if scores.shape != (len(pool),) or np.isnan(scores).any():
            raise InputError(
                f"The judge gave scores of shape {scores.shape}, {np.isnan(scores).sum():,} of "
                f"them NaN, for {len(pool):,} triples. Return one number for each row."
            )
        return np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)

    return score
