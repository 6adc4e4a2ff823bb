"""How much of a pool is true, as a whole and by relation. It takes a sample, and no model."""

import dataclasses
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.bounds.holdout import max_unseen_errors
from reed_jax.certificates.wording import percent

_RELATIONS_SHOWN = 10
_TILTS, _PRICES = 60, 360  # how many values of each a Chernoff bound tries


@dataclasses.dataclass(frozen=True)
class TrueShare:
    """From `least_true` to `most_true` of `size` triples are true.

    This interval and those in `per_relation` all hold together, with confidence 1 - delta.
    """

    size: int
    labelled: int
    labelled_true: int
    least_true: int
    most_true: int
    delta: float
    per_relation: Mapping[str, "TrueShare"] = dataclasses.field(default_factory=dict)
    unsure: int = 0  # drawn triples without a clear label, which may be true or false
    estimate: float | None = None  # the share that the clear labels suggest; no guarantee

    @property
    def low(self) -> float:
        """The lower end of the interval, as a share."""
        return self.least_true / self.size

    @property
    def high(self) -> float:
        """The upper end of the interval, as a share."""
        return self.most_true / self.size

    def as_dict(self) -> dict[str, Any]:
        """The interval and its counts, ready for JSON."""
        names = ("estimate", "low", "high", "size", "labelled", "labelled_true", "unsure")
        entries = {name: getattr(self, name) for name in names}
        if self.per_relation:
            entries["per_relation"] = {k: part.as_dict() for k, part in self.per_relation.items()}
        return entries

    def _in_words(self) -> tuple[str, str]:
        low = percent(Fraction(self.least_true, self.size), up=False)
        labels = f"{self.labelled_true:,} of {self.labelled:,} labelled true"
        return (
            f"{low} to {percent(Fraction(self.most_true, self.size), up=True)}",
            labels + (f", and {self.unsure:,} unsure" if self.unsure else ""),
        )

    def explain(self) -> str:
        """The interval in plain words, rounded outwards, with those of the largest relations."""
        span, labels = self._in_words()
        lines = [f"{span} of all {self.size:,} candidates are true ({labels})."]
        if len(self.per_relation) > 1:
            largest = sorted(self.per_relation.items(), key=lambda item: -item[1].size)
            for name, part in largest[:_RELATIONS_SHOWN]:
                span, labels = part._in_words()
                lines.append(f"- {name!r}: {span} of {part.size:,} ({labels})")
            if len(largest) > _RELATIONS_SHOWN:
                lines.append(f"accuracy.csv and the JSON have all {len(largest):,} relations.")
        return "\n".join(lines)


def _most(found: int, drawn: int, size: int, delta: float) -> int:
    """How many of `size` triples may be of a kind, if a uniform sample of `drawn` holds `found`."""
    if drawn in (0, size):
        return found + size - drawn
    return found + max_unseen_errors(found, drawn, size - drawn, delta)


def interval(true: int, false: int, drawn: int, size: int, delta: float) -> TrueShare:
    """Exact, with delta / 2 at each end. Each end takes the unsure rows at their worst."""
    least = size - _most(drawn - true, drawn, size, delta / 2)
    most = _most(drawn - false, drawn, size, delta / 2)
    estimate = true / (true + false) if true + false else None
    unsure = drawn - true - false
    return TrueShare(size, true + false, true, least, most, delta, {}, unsure, estimate)


def most_in_strata(found: np.ndarray, drawn: np.ndarray, sizes: np.ndarray, delta: float) -> int:
    """`_most` for a uniform sample from each of several strata: a Chernoff bound on their sum.

    Every pair of a tilt and a price gives a bound, and they all hold together. See
    docs/proofs.md, "The share that is true".
    """
    is_partial = (drawn > 0) & (drawn < sizes)
    settled = int(np.sum((found + sizes - drawn)[~is_partial]))
    found, drawn, sizes = found[is_partial], drawn[is_partial], sizes[is_partial]
    if not len(sizes):
        return settled
    weights, most = sizes / drawn, float(np.sum(found + sizes - drawn))
    for tilt in np.geomspace(0.01 / weights.max(), 10 / weights.min(), _TILTS):
        prices = tilt * np.geomspace(0.05, 2, _PRICES)[:, None]
        losses = -np.expm1(-np.minimum(tilt * weights, 30))[None, :]
        shares = np.clip(1 / losses - 1 / (prices * weights[None, :]), 0, 1)
        peaks = np.log1p(-shares * losses) @ drawn + prices[:, 0] * (shares @ sizes)
        most = min(most, np.min((tilt * weights @ found + peaks - math.log(delta)) / prices[:, 0]))
    return settled + math.floor(most * (1 + 1e-9))


def accuracy_of(counts: pd.DataFrame, delta: float, *, even: bool) -> TrueShare:
    """`counts` has a row for each relation: its `size`, and how many were `drawn`, `true`, `false`.

    Half of delta is for the whole pool, and the relations that were sampled share the other half.
    """
    true, false, drawn, sizes = (counts[k].to_numpy() for k in ("true", "false", "drawn", "size"))
    totals = (int(true.sum()), int(false.sum()), int(drawn.sum()), int(sizes.sum()))
    if len(counts) == 1:
        whole = interval(*totals, delta)
        return dataclasses.replace(whole, per_relation={counts.index[0]: whole})
    each = delta / 2 / max(int(np.sum((drawn > 0) & (drawn < sizes))), 1)
    parts = {
        name: interval(int(true[i]), int(false[i]), int(drawn[i]), int(sizes[i]), each)
        for i, name in enumerate(counts.index)
    }
    whole = interval(*totals, delta / 2)
    if even:
        seen = [part for part in parts.values() if part.estimate is not None]
        weighted = sum(part.size * (part.estimate or 0) for part in seen)
        least = whole.size - most_in_strata(drawn - true, drawn, sizes, delta / 4)
        most = most_in_strata(drawn - false, drawn, sizes, delta / 4)
        whole = dataclasses.replace(
            whole,
            least_true=max(least, sum(part.least_true for part in parts.values())),
            most_true=min(most, sum(part.most_true for part in parts.values())),
            estimate=weighted / sum(part.size for part in seen) if seen else None,
        )
    return dataclasses.replace(whole, delta=delta, per_relation=parts)
