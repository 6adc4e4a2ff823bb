"""Does a bound rank settings as their measured errors do? Kendall's tau, with intervals."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from experiments.studies import Study, by_split, comparisons

BOUNDS = {
    "log10_order_term": "order term",
    "log10_simplified_term": "simplified term",
    "log10_margin_bound": "explicit bound",
    "log10_tight_bound": "tightened bound",
    "log10_measured_bound": "measured bound",
}
ERRORS = {"generalization_error": "generalization error", "same_margin_gap": "same-margin gap"}
COLUMNS = (
    *("dataset", "decoder", "factor", "bound", "error"),
    *("tau", "low", "high", "settings", "pairs", "fewest_seeds"),
)
OVERALL = "overall"
_RESAMPLES = 1000
_FEWEST_SEEDS = 3  # for an interval. A resample of two is one seed, and never near their mean.
_PAIRS_AT_ONCE = 1000
# Smaller differences are rounding: of float32 weights in a log10 bound, and of a mean in an error.
_TIES = np.array([1e-5, 1e-12])


def _resampled_means(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mean of [seeds, 2] values, and then that of each resample: [1 + resamples, 2].

    Drawing n - 1 of n seeds (Rao and Wu, 1988) gives the resampled means the variance s^2 / n.
    Drawing n would make it a third too small for three seeds.
    """
    draws = rng.integers(len(values), size=(_RESAMPLES, max(1, len(values) - 1)))
    return np.vstack([values.mean(axis=0), values[draws].mean(axis=1)])


def _tau_b(means: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(concordant - discordant) / sqrt(untied in x * untied in y) over `pairs` of settings.

    `means` is [settings, samples, 2]. The result, [samples], is NaN where x or y only ties.
    """
    agreement, untied = np.zeros(means.shape[1]), np.zeros(means.shape[1:])
    for first, second in (p.T for p in np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)):
        differences = means[first] - means[second]
        signs = np.sign(differences) * (np.abs(differences) > _TIES)
        agreement += (signs[..., 0] * signs[..., 1]).sum(axis=0)
        untied += np.abs(signs).sum(axis=0)
    with np.errstate(invalid="ignore"):
        return agreement / np.sqrt(untied.prod(axis=1))


def kendall(repeats: dict[Any, np.ndarray], groups: Sequence[pd.Index]) -> dict[str, float] | None:
    """Tau-b between the settings' means, over the pairs of settings that share a group.

    `repeats` has each setting's (bound, error) for each seed. The 95% percentile interval resamples
    the seeds within each setting, so it needs three seeds in each, and it says nothing of settings
    that were not run. It is widened, if need be, to hold tau. None if there is no pair.
    """
    pairs = [p for g in groups for p in itertools.combinations([k for k in g if k in repeats], 2)]
    if not pairs:
        return None
    used, places = np.unique(pairs, return_inverse=True)
    rng, fewest = np.random.default_rng(0), min(len(repeats[number]) for number in used)
    means = np.stack([_resampled_means(repeats[number], rng) for number in used])
    taus = _tau_b(means, places.reshape(-1, 2))
    # A resample in which one side only ties shows no association.
    low, high = np.quantile(np.nan_to_num(taus[1:]), [0.025, 0.975], method="inverted_cdf")
    interval = {"low": min(low, taus[0]), "high": max(high, taus[0])}
    if fewest < _FEWEST_SEEDS or np.isnan(taus[0]):
        interval = {}
    sizes = {"settings": len(used), "pairs": len(pairs), "fewest_seeds": fewest}
    return {"tau": taus[0], **interval, **sizes}


def _repeats(study: Study, bound: str, error: str) -> dict[Any, np.ndarray]:
    both = pd.concat([study.values(bound), study.values(error)], axis=1).dropna()
    return {number: runs.to_numpy() for number, runs in both.groupby(level=0)}


def _rows(study: Study) -> Iterator[dict[str, Any]]:
    repeats = {(b, e): _repeats(study, b, e) for e in ERRORS for b in BOUNDS}
    for decoder, settings in study.by_decoder.items():
        for factor, groups in {OVERALL: by_split(settings), **comparisons(settings)}.items():
            for (bound, error), values in repeats.items():
                if result := kendall(values, groups):
                    names = (study.label, decoder, factor, bound, error)
                    yield dict(zip(COLUMNS, names, strict=False)) | result


def correlations(study: Study) -> pd.DataFrame:
    """A row for each decoder, factor, bound and error.

    Decoders are never pooled: their order terms omit different constants.
    """
    return pd.DataFrame(list(_rows(study.models)), columns=list(COLUMNS))
