"""Counts false measured bounds over many uniform splits of a pool whose labels are all known.

    python -m benchmarks.measured_coverage [--splits 1000]

The classifiers are small enough for NumPy, and their noisy errors are known exactly. Prints a
Markdown table. Exits with 1 if an honest case fails too often, or if one that breaks an assumption
fails too seldom to be caught.
"""

import argparse
import math
import sys
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.coverage import DELTA, allowed_violations
from reed_jax.bounds import measured
from reed_jax.bounds.noise import Arrays, Problem, draw_network, fit_gaussians, measure_noise

_DRAWS = 16
_DEVIATION = 0.3


class Case(NamedTuple):
    """A triple's margin is its group's weight, or +1 if it is a fact of the "message graph"."""

    group_size: int  # 1 gives each triple a weight of its own, which can only memorise
    graph_share: float = 0.0
    sets_aside: bool = True
    prior_sees_data: bool = False

    @property
    def is_honest(self) -> bool:
        return self.sets_aside and not self.prior_sees_data


CASES = {
    "a weight for every 100 triples": Case(100),
    "a weight for each triple": Case(1),
    "a graph that memorises, set aside": Case(100, graph_share=0.8),
    "a graph that memorises, but counted": Case(100, graph_share=0.8, sets_aside=False),
    "a prior centred on the trained weights": Case(1, prior_sees_data=True),
}


class Outcome(NamedTuple):
    failed: bool  # whether any of the seven bounds is below its truth
    bound: float  # on the unseen error of the weights
    truth: float


def _labels(size: int, case: Case) -> np.ndarray:
    """Groups alternate in their commoner label. For a graph to matter, facts must be surprises."""
    chances = np.where(np.arange(size) // 100 % 2, 0.9, 0.1)
    return np.random.default_rng(0).random(size) < (0.4 if case.graph_share else chances)


def one_split(case: Case, size: int, m: int, rng: np.random.Generator) -> Outcome:
    order = rng.permutation(size)
    labels, groups = _labels(size, case)[order], order // case.group_size
    facts = np.flatnonzero(labels[:m])
    facts = facts[: int(case.graph_share * len(facts))]
    in_graph = np.isin(np.arange(size), facts)
    aside = int(facts[-1]) + 1 if len(facts) and case.sets_aside else 0
    votes = np.bincount(groups[:m], 2.0 * labels[:m] - 1, size // case.group_size)
    weights = {"votes": np.sign(votes - 0.5)}
    centre = weights if case.prior_sees_data else {"votes": np.zeros_like(votes)}

    def margins(params: Arrays) -> np.ndarray:
        return np.where(in_graph, 1.0, params["votes"][groups])

    sizes = measured.Sizes(aside, m - aside, size - m)
    problem = Problem(margins, weights, centre, labels[:m], sizes, math.log(3 * m))
    gaussians = fit_gaussians(weights, _DEVIATION, centre)
    seeds = rng.integers(2**63, size=_DRAWS).tolist()
    seen = measure_noise(problem, margins(weights), gaussians, seeds)
    best = int(np.argmin(seen.counted_errors))

    signs = 2 * labels - 1
    wrong = margins(weights) * signs <= 0
    of_weights = measured.weights_bounds(seen, DELTA)
    noisy = np.where(in_graph, 0, special.ndtr(-margins(weights) * signs / _DEVIATION))
    drawn = margins(draw_network(gaussians, seeds[best])[0]) * signs <= 0
    claims = [
        (of_weights, wrong),
        (measured.noisy_bounds(seen, DELTA), noisy),
        (measured.draw_bounds(seen, best, DELTA), drawn),
    ]
    failed = any(b.overall < errors.mean() or b.unseen < errors[m:].mean() for b, errors in claims)
    failed |= measured.additive_bound(seen, DELTA) < wrong.mean()
    return Outcome(failed, of_weights.unseen, wrong[m:].mean())


def simulate(case: Case, splits: int, size: int = 2000, m: int = 1000) -> tuple[int, float, float]:
    """The splits with a false bound, and the mean bound and truth of the unseen error."""
    rng = np.random.default_rng(1)
    failed, bounds, truths = np.array([one_split(case, size, m, rng) for _ in range(splits)]).T
    return int(failed.sum()), float(bounds.mean()), float(truths.mean())


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts false measured bounds in simulation.")
    parser.add_argument("--splits", type=int, default=1000, help="Splits for each row.")
    splits = parser.parse_args().splits
    allowed, passed = allowed_violations(splits), True
    print("| classifier | assumptions | splits with a false bound | mean bound | mean truth |")
    print("| --- | --- | ---: | ---: | ---: |")
    for name, case in CASES.items():
        violations, bound, truth = simulate(case, splits)
        passed &= (violations <= allowed) == case.is_honest
        kept = "kept" if case.is_honest else "broken"
        print(f"| {name} | {kept} | {violations} | {bound:.3f} | {truth:.3f} |")
    print(f"\nAllowed: {allowed} in {splits}. {'Passed' if passed else 'FAILED'}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
