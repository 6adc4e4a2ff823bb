"""Boosted trees, by LightGBM. They are kept as its text format, which runs no code."""

import dataclasses
import functools
from typing import Any

import lightgbm
import numpy as np

_COMMON = {
    "objective": "binary",
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # more would spin while JAX or another job has the cores
    "max_bin": 63,
    "bagging_freq": 1,
    "bagging_fraction": 0.8,
    "feature_fraction": 0.5,
    "lambda_l2": 10.0,
    "cat_smooth": 20.0,
    "min_data_per_group": 30,
    "feature_pre_filter": False,
}
_MOST_ROUNDS, _PATIENCE = 600, 30


@dataclasses.dataclass(frozen=True)
class Trees:
    """They read a matrix whose first column is the relation's id. No text means no trees."""

    text: str = ""

    @functools.cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.text)

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        if not self.text:
            return np.zeros(len(matrix))
        return np.asarray(self._booster.predict(matrix, raw_score=True, num_threads=1))


def _settings(rows: int, seed: int) -> dict[str, Any]:
    """More examples bear larger trees and longer steps."""
    leaves, rate = (4, 0.04) if rows < 1000 else (12, 0.04) if rows < 15_000 else (31, 0.08)
    sized = {"num_leaves": leaves, "learning_rate": rate, "min_data_in_leaf": 20}
    return _COMMON | sized | {"seed": seed}


def _data(matrix: np.ndarray, labels: np.ndarray, start: np.ndarray | None) -> lightgbm.Dataset:
    return lightgbm.Dataset(matrix, labels.astype(float), init_score=start, categorical_feature=[0])


def fit_trees(
    matrix: np.ndarray, labels: np.ndarray, rounds: int, seed: int, start: np.ndarray | None = None
) -> Trees:
    """Trees that correct the log odds `start`. With one label only there is nothing to learn."""
    if not rounds or labels.all() or not labels.any():
        return Trees()
    booster = lightgbm.train(_settings(len(labels), seed), _data(matrix, labels, start), rounds)
    return Trees(booster.model_to_string())


def fit_while_gaining(matrix: np.ndarray, labels: np.ndarray, held: np.ndarray, seed: int) -> Trees:
    """Adds trees while they help on the rows `held`, which they do not learn from."""
    if any(len(np.unique(labels[rows])) < 2 for rows in (held, ~held)):
        return Trees()
    booster = lightgbm.train(
        _settings(len(labels), seed),
        _data(matrix[~held], labels[~held], None),
        _MOST_ROUNDS // 2,
        valid_sets=[_data(matrix[held], labels[held], None)],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return Trees(booster.model_to_string())


def cross_validate(
    matrix: np.ndarray, labels: np.ndarray, folds: np.ndarray, seed: int, start: np.ndarray
) -> tuple[int, np.ndarray]:
    """The best number of trees, and each row's log odds by that many from the other folds."""
    splits = [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]
    result: Any = lightgbm.cv(
        _settings(len(labels), seed),
        _data(matrix, labels, start),
        _MOST_ROUNDS,
        folds=splits,
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        return_cvbooster=True,
    )
    rounds, log_odds = len(result["valid binary_logloss-mean"]), start.copy()
    for booster, (_, held) in zip(result["cvbooster"].boosters, splits, strict=True):
        log_odds[held] += booster.predict(
            matrix[held], num_iteration=rounds, raw_score=True, num_threads=1
        )
    return rounds, log_odds
