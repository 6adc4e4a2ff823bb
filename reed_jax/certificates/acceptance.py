"""The largest set of unlabelled triples whose precision can be certified."""

from collections.abc import Sequence

import numpy as np

from reed_jax.bounds.holdout import max_unseen_errors
from reed_jax.certificates.records import Acceptance
from reed_jax.certificates.split import Split

# The sets tried: these percentages, from the top, of the pool's triples with a positive margin.
# The grid is finer at the wide end, where a good classifier's precision crosses a usual target.
TOP_PERCENTAGES = (100, 95, 90, 80, 70, 60, 50, 40, 25, 10)


def thresholds(margins: np.ndarray) -> np.ndarray:
    """The distinct thresholds, rising. They read the whole pool's margins, and nothing else."""
    ranked = np.sort(margins[margins > 0])[::-1]
    if not ranked.size:
        return ranked
    last_rows = [(percent * ranked.size - 1) // 100 for percent in TOP_PERCENTAGES]
    return np.unique(np.minimum(ranked[last_rows], np.finfo(np.float64).max))


def _try_threshold(
    margins: np.ndarray, split: Split, threshold: float, delta: float
) -> tuple[int, int, int, int]:
    """(unseen triples that pass, most false ones among them, held-out that pass, false ones)."""
    u = int(np.sum(margins[split.unseen_rows] >= threshold))
    labels = split.certifying.labels[margins[split.certifying_rows] >= threshold]
    n, k = len(labels), int(np.sum(~labels))
    return u, max_unseen_errors(k, n, u, delta) if n and u else u, n, k


def accept(
    margins: np.ndarray,
    split: Split,
    target: float,
    delta: float,
    *,
    sampling: str,
    caveats: Sequence[str],
) -> tuple[Acceptance, np.ndarray]:
    """The record, and which unlabelled triples it accepts: bool [u], in the input's order.

    `margins`, one per row of `split.pool`, come from a classifier fixed without the certifying
    labels. Each of the G thresholds gets the hold-out bound at delta / G, inside the set that
    passes it, so that all the bounds hold together and any one may be chosen.
    """
    grid = thresholds(margins)
    tried = {float(t): _try_threshold(margins, split, t, delta / len(grid)) for t in grid}
    precisions = {t: (u - false) / u for t, (u, false, _, _) in tried.items() if u}
    chosen = min((t for t, precision in precisions.items() if precision >= target), default=None)
    u, false, n, k = (0, 0, 0, 0) if chosen is None else tried[chosen]
    record = Acceptance(
        delta=delta,
        sampling=sampling,
        caveats=tuple(caveats),
        num_unseen=split.num_unseen,
        target=target,
        threshold=chosen,
        num_accepted=u,
        max_false=false,
        certifying_passed=n,
        certifying_false=k,
        num_thresholds=len(grid),
        best_precision=max(precisions.values(), default=0.0),
        sets=tuple(
            {"threshold": t, "num_accepted": tried[t][0], "max_false": tried[t][1]}
            for t in precisions
        ),
    )
    # No margin reaches NaN, not even an infinite one.
    return record, margins[split.unseen_rows] >= (np.nan if chosen is None else chosen)
