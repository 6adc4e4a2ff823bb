"""Counts false certificates over many uniform splits of a pool whose labels are all known.

    python -m benchmarks.coverage [--splits 1000]

Prints a Markdown table. Exits with 1 if an honest learner has too many violations, or if the leaky
one, which trains on the certifying labels, has too few to be caught.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.cheap_learners import Drifter, Leaky, Memoriser, Voter, synthetic_pool
from reed_jax import CertifiedModel, certify_pool
from reed_jax.options.certificate import CertifyOptions
from reed_jax.records import Labelled

DELTA = 0.05
CASES = {
    "holdout": CertifyOptions("holdout", delta=DELTA),
    "disagreement": CertifyOptions("disagreement", delta=DELTA),
    "pac-bayes, learned": CertifyOptions("pac-bayes", "learned", DELTA),
    "pac-bayes, label-free": CertifyOptions("pac-bayes", "label-free", DELTA),
    "best, learned": CertifyOptions("best", "learned", DELTA),
    "best, label-free": CertifyOptions("best", "label-free", DELTA),
    "acceptance at 0.85": CertifyOptions(delta=DELTA, precision=0.85),
    "acceptance at 0.45": CertifyOptions(delta=DELTA, precision=0.45),
}
LEARNERS: dict[str, Callable[[int, Labelled], Voter]] = {
    "voter": lambda size, labelled: Voter(size),
    "memoriser": lambda size, labelled: Memoriser(size),
    "drifter": lambda size, labelled: Drifter(size),
    "leaky": Leaky,
}
# The drifter differs from the voter only in `refit`.
ROWS = [(c, name) for c in CASES for name in LEARNERS if name != "drifter" or c == "disagreement"]


class Coverage(NamedTuple):
    violations: int
    claims: int  # splits on which something was certified; acceptance may certify nothing
    certified: float  # the mean bound on the share of mistakes, over those splits
    actual: float  # the mean true share


def allowed_violations(splits: int) -> int:
    """The count that an exact bound exceeds once in 1,000 simulations: 73 for 1,000 splits."""
    return int(stats.binom.ppf(0.999, splits, DELTA))


def judge(result: CertifiedModel, truth: np.ndarray) -> tuple[int, int, int]:
    """(mistakes certified, mistakes made, triples covered), for the acceptance if there is one."""
    if result.acceptance is not None:
        covered = truth[result.accepted]
        return result.acceptance.max_false, int(np.sum(~covered)), len(covered)
    right = np.where(truth, result.margins > 0, result.margins < 0)
    return result.certificate.max_errors, int(np.sum(~right)), len(truth)


def simulate(case: str, learner: str, splits: int, size: int, num_labelled: int) -> Coverage:
    """Only the labelled set varies. `certify_seed` keeps its default, as it does for most users."""
    pool, rng, outcomes = synthetic_pool(size), np.random.default_rng(2), []
    for _ in range(splits):
        labelled, unseen = map(pool.take, np.split(rng.permutation(size), [num_labelled]))
        model = LEARNERS[learner](size, labelled)
        result = certify_pool(model, labelled, unseen.triples, CASES[case], sampling="recorded")
        outcomes.append(judge(result, unseen.labels))
    table = np.array(outcomes)
    certified, made, covered = table[table[:, 2] > 0].T
    means = (float(np.sum(count / covered)) / max(len(covered), 1) for count in (certified, made))
    return Coverage(int(np.sum(made > certified)), len(covered), *means)


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts false certificates in simulation.")
    parser.add_argument("--splits", type=int, default=1000, help="Splits for each row.")
    splits = parser.parse_args().splits
    allowed, passed = allowed_violations(splits), True
    print("| method | learner | violations | claims | mean bound | mean truth |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for case, learner in ROWS:
        found = simulate(case, learner, splits, size=2000, num_labelled=1000)
        passed &= (found.violations > allowed) == (learner == "leaky")
        means = f"{found.certified:.3f} | {found.actual:.3f}" if found.claims else "- | -"
        print(f"| {case} | {learner} | {found.violations} | {found.claims} | {means} |")
    print(f"\nAllowed: {allowed} violations in {splits}. {'Passed' if passed else 'FAILED'}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
