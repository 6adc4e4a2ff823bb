"""How much of a pool is true: an exact interval from a uniform sample."""

import dataclasses
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from reed_jax.bounds.holdout import max_unseen_errors
from reed_jax.certificates.wording import confidence, percent
from reed_jax.records import Labelled

_RELATIONS_SHOWN = 10


@dataclasses.dataclass(frozen=True)
class TrueShare:
    """From `least_true` to `most_true` of `size` triples are true, with confidence 1 - delta.

    Each relation's interval has that confidence by itself, and not together with the others.
    """

    size: int
    labelled: int
    labelled_true: int
    least_true: int
    most_true: int
    delta: float
    per_relation: Mapping[str, "TrueShare"] = dataclasses.field(default_factory=dict)

    @property
    def estimate(self) -> float | None:
        """The share of the labelled triples that are true."""
        return self.labelled_true / self.labelled if self.labelled else None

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
        names = ("estimate", "low", "high", "size", "labelled", "labelled_true")
        entries = {name: getattr(self, name) for name in names}
        if self.per_relation:
            entries["per_relation"] = {k: part.as_dict() for k, part in self.per_relation.items()}
        return entries

    def _range(self) -> str:
        low = percent(Fraction(self.least_true, self.size), up=False)
        return f"{low} to {percent(Fraction(self.most_true, self.size), up=True)}"

    def explain(self) -> str:
        """The interval in plain words, rounded outwards, with those of the largest relations."""
        lines = [
            f"With {confidence(self.delta)} confidence, {self._range()} of all {self.size:,} "
            f"candidates are true. In the sample, {self.labelled_true:,} of {self.labelled:,} are."
        ]
        if len(self.per_relation) > 1:
            largest = sorted(self.per_relation.items(), key=lambda item: -item[1].size)
            lines.append("By relation, each with that confidence by itself:")
            lines += [
                f"- {name!r}: {part._range()} of {part.size:,} ({part.labelled:,} labelled)"
                for name, part in largest[:_RELATIONS_SHOWN]
            ]
            if len(largest) > _RELATIONS_SHOWN:
                lines.append(f"The JSON has all {len(largest):,} relations.")
        return "\n".join(lines)


def interval(true: int, labelled: int, size: int, delta: float) -> TrueShare:
    """The hold-out bound on the false triples and on the true ones, at delta / 2 each."""
    rest = more_true = more_false = size - labelled
    if labelled and rest:
        more_true = max_unseen_errors(true, labelled, rest, delta / 2)
        more_false = max_unseen_errors(labelled - true, labelled, rest, delta / 2)
    return TrueShare(size, labelled, true, true + rest - more_false, true + more_true, delta)


def true_share(
    sample: Labelled, unlabelled: np.ndarray, relations: Sequence[str], delta: float
) -> TrueShare:
    """Given how many of a relation's triples were drawn, they are a uniform sample of it."""
    pool = np.concatenate([sample.triples, unlabelled])
    true, labelled, sizes = (
        np.bincount(triples[:, 1], minlength=len(relations)).tolist()
        for triples in (sample.positives, sample.triples, pool)
    )
    parts = {
        name: interval(true[r], labelled[r], sizes[r], delta)
        for r, name in enumerate(relations)
        if sizes[r]
    }
    whole = interval(sum(true), sum(labelled), len(pool), delta)
    return dataclasses.replace(whole, per_relation=parts)


def expected_margin(share: float, labelled: int, size: int, delta: float) -> float:
    """Half the interval's width, if `share` of the sample turns out true."""
    found = interval(round(share * labelled), labelled, size, delta)
    return (found.high - found.low) / 2
