"""Boosted trees, by LightGBM. They are kept as its text format, which runs no code.

LightGBM is imported where it is used, so that a model without trees never loads it.
"""

import dataclasses
import functools
import sys
from typing import Any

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
    "cat_smooth": 20.0,
    "min_data_per_group": 30,
    "feature_pre_filter": False,
}
_MOST_ROUNDS, _PATIENCE = 600, 30
_HELD_SHARE = 0.12
_OPENMP_REMEDIES = {
    "darwin": "run `brew install libomp`",
    "win32": "install Microsoft's Visual C++ Redistributable",
    "linux": "run `apt install libgomp1` or `dnf install libgomp`",
}


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        remedy = _OPENMP_REMEDIES.get(sys.platform, "install it from your system's packages")
        raise OSError(
            "The judge's trees need LightGBM, which did not load. It needs the OpenMP library, "
            f"which pip does not install: {remedy}. The system said: {error}"
        ) from error
    return lightgbm


@dataclasses.dataclass(frozen=True)
class Trees:
    """They read a matrix whose first column is the relation's id. No text means no trees."""

    text: str = ""

    @functools.cached_property
    def _booster(self) -> Any:
        return _lightgbm().Booster(model_str=self.text)

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        if not self.text:
            return np.zeros(len(matrix))
        return np.asarray(self._booster.predict(matrix, raw_score=True, num_threads=1))

    def effects(self, matrix: np.ndarray) -> np.ndarray:
        """`log_odds` as a sum: the Shapley value of each column, and last what is common to all."""
        if not self.text:
            return np.zeros((len(matrix), matrix.shape[1] + 1))
        return np.asarray(self._booster.predict(matrix, pred_contrib=True, num_threads=1))


def _for_labels(rows: int, seed: int) -> dict[str, Any]:
    """Labels are few and noisy, so cuts are drawn at random, which smooths the result."""
    leaves, rate = (8, 0.06) if rows < 1000 else (40, 0.06) if rows < 10_000 else (40, 0.08)
    sized = {"num_leaves": leaves, "learning_rate": rate, "min_data_in_leaf": 10}
    return _COMMON | sized | {"extra_trees": True, "lambda_l2": 3.0, "seed": seed}


def _data(matrix: np.ndarray, labels: np.ndarray) -> Any:
    return _lightgbm().Dataset(matrix, labels.astype(float), categorical_feature=[0])


def fit_trees(matrix: np.ndarray, labels: np.ndarray, rounds: int, seed: int) -> Trees:
    booster = _lightgbm().train(_for_labels(len(labels), seed), _data(matrix, labels), rounds)
    return Trees(booster.model_to_string())


def cross_validate(
    matrix: np.ndarray, labels: np.ndarray, folds: np.ndarray, seed: int
) -> tuple[int, np.ndarray]:
    """The best `rounds` for `fit_trees`, and each row's log odds by that many from other folds."""
    lightgbm = _lightgbm()
    splits = [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]
    result: Any = lightgbm.cv(
        _for_labels(len(labels), seed),
        _data(matrix, labels),
        _MOST_ROUNDS,
        folds=splits,
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        return_cvbooster=True,
    )
    rounds, log_odds = len(result["valid binary_logloss-mean"]), np.zeros(len(labels))
    for booster, (_, held) in zip(result["cvbooster"].boosters, splits, strict=True):
        log_odds[held] = booster.predict(
            matrix[held], num_iteration=rounds, raw_score=True, num_threads=1
        )
    return rounds, log_odds


def fit_while_gaining(matrix: np.ndarray, labels: np.ndarray, seed: int) -> Trees:
    """For a graph's many examples: adds trees while they help on some that are held out."""
    lightgbm = _lightgbm()
    held = np.random.default_rng([seed, 6]).random(len(labels)) < _HELD_SHARE
    if any(len(np.unique(labels[rows])) < 2 for rows in (held, ~held)):
        return Trees()
    leaves = 12 if len(labels) < 15_000 else 31
    booster = lightgbm.train(
        _COMMON | {"num_leaves": leaves, "learning_rate": 0.08, "lambda_l2": 10.0, "seed": seed},
        _data(matrix[~held], labels[~held]),
        _MOST_ROUNDS // 2,
        valid_sets=[_data(matrix[held], labels[held])],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return Trees(booster.model_to_string())
