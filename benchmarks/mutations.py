"""Checks that the tests can fail: breaks one line at a time in a copy, and runs its tests."""

import pathlib
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

from reed_jax.options import Parser, run_command

_ROOT = pathlib.Path(__file__).parent.parent


class Mutation(NamedTuple):
    file: str  # under reed_jax/
    old: str
    new: str
    tests: str  # under tests/
    keyword: str = ""


_ORDER, _MARGIN = "bounds/test_order_terms.py", "bounds/test_margin_bounds.py"
_KL, _RUNS = "bounds/test_transductive.py", "training/test_runs.py"
_STEPS, _PROTOCOL = "training/test_optimization.py", "certificates"
_MEASURED = "bounds/test_measured_inequalities.py"
_SHORTCUTS = "training/test_shortcuts.py"
_MONOTONE = "bounds/test_monotonicity.py"
MUTATIONS = (
    Mutation(
        "bounds/order.py", "log_size + 2 * (f.log_sensitivity - jnp.log(margin))", "3.0", _MONOTONE
    ),
    Mutation("bounds/order.py", "math.log(f.L) + growth + ", "", _MONOTONE),
    Mutation("bounds/margin.py", "sampling + log_budget / 2,", "0 * log_budget,", _MONOTONE),
    Mutation(
        "training/active.py",
        "(needed > capacity)",
        "(needed > capacity + 1)",
        _SHORTCUTS,
        "inactive",
    ),
    Mutation(
        "training/touched.py",
        "self.ids, len(array))",
        "self.ids, self.ids[::-1])",
        _SHORTCUTS,
        "touched_rows",
    ),
    Mutation(
        "models/architecture.py",
        "        if family.linear:",
        "        if False:",
        "models/test_outside_methods.py",
        "follows",
    ),
    Mutation(
        "bounds/transductive.py",
        "math.log(3 * math.log(m))",
        "math.log(3 * math.log(m) ** 0.5)",
        _KL,
    ),
    Mutation("bounds/transductive.py", "m * kl(q) + u * kl(r)", "m * kl(q) + N * kl(r)", _KL),
    Mutation("bounds/transductive.py", "    return high\n", "    return low\n", _KL),
    Mutation(
        "bounds/holdout.py",
        "max(0, total - u), k + 1)",
        "max(0, total - u), max(k, 1))",
        "bounds/test_holdout.py",
    ),
    Mutation("bounds/measured.py", "_EVENTS = 4", "_EVENTS = 1", _MEASURED, "formula"),
    Mutation("bounds/measured.py", " + math.log(len(seen.log_ratios))", "", _MEASURED, "formula"),
    Mutation(
        "bounds/measured.py",
        "np.sort(2 * agreements - 1)",
        "2 * agreements - 1",
        _MEASURED,
        "transfer",
    ),
    Mutation("bounds/noise.py", "+ excess / 2", "- excess / 2", _MEASURED, "ratio"),
    Mutation("bounds/noise.py", "np.sign(clean) > 0", "np.sign(clean) >= 0", _MEASURED, "ties"),
    Mutation(
        "evaluation/assumptions.py",
        "int(rows[-1]) + 1",
        "int(rows[-1])",
        "bounds/test_measured_bound.py",
        "not_counted",
    ),
    Mutation("bounds/order.py", "f.N_w * f.L**2", "f.N_w * f.L", _ORDER, "printed"),
    Mutation(
        "bounds/order.py",
        "self.kappa * self.relation_norm",
        "self.kappa * self.entity_norm",
        _ORDER,
        "printed",
    ),
    Mutation("bounds/margin.py", "jnp.log(margin / 4)", "jnp.log(margin / 2)", _ORDER, "printed"),
    Mutation(
        "bounds/margin.py",
        "jnp.log(8 * (steps + 1))",
        "jnp.log(2 * (steps + 1))",
        _MARGIN,
        "confidence",
    ),
    Mutation("bounds/arithmetic.py", "(other.size + other.drift)", "other.size", _MARGIN, "balls"),
    Mutation(
        "bounds/propagation.py",
        "total += entities * blocks",
        "entities * blocks",
        _MARGIN,
        "noise_moves",
    ),
    Mutation(
        "bounds/tight.py",
        "jnp.log(2.0 * sum(map(matrices, leaves)))",
        "jnp.log(2.0)",
        _MARGIN,
        "number_of_matrices",
    ),
    Mutation(
        "bounds/tight.py",
        ".max() * 4 / margin",
        ".max() * 2 / margin",
        _MARGIN,
        "finite_differences",
    ),
    Mutation(
        "models/matrices.py",
        "return super().norm(blocks, relations) * math.sqrt(self.leaves[0].shape[1])",
        "return super().norm(blocks, relations)",
        _MARGIN,
        "hole or each_norm",
    ),
    Mutation(
        "models/matrices.py",
        " * math.sqrt(self.leaves[1].shape[0])",
        "",
        _MARGIN,
        "basis or each_norm",
    ),
    Mutation(
        "models/losses.py",
        "~(signed(margins, labels) > margin)",
        "signed(margins, labels) <= margin",
        _STEPS,
        "a_tie",
    ),
    Mutation("models/losses.py", "labels) > margin)", "labels) >= margin)", _STEPS, "a_tie"),
    Mutation(
        "evaluation/generalization.py",
        "_rate(wrong) - empirical",
        "_rate(wrong[m:]) - empirical",
        _RUNS,
        "definitions",
    ),
    Mutation(
        "data/splits.py",
        "generator(seed, purpose).permutation(pool.size)",
        "np.arange(pool.size)",
        "data",
    ),
    Mutation(
        "data/splits.py",
        "pool.take(slice(train, ends))",
        "pool.take(slice(train - 1, ends))",
        "data",
    ),
    Mutation(
        "certificates/split.py",
        ".permutation(m) < n",
        ".permutation(1) + np.arange(m) < n",
        _PROTOCOL,
        "not reed_learner",
    ),
    Mutation(
        "certificates/split.py",
        "_take(whole.certifying, ~held)",
        "_take(whole.certifying, held | ~held)",
        _PROTOCOL,
        "not reed_learner",
    ),
    Mutation(
        "certificates/one_draw.py", " + math.log(len(priors))", "", _PROTOCOL, "not reed_learner"
    ),
    Mutation(
        "certificates/acceptance.py", "delta / len(grid)", "delta", _PROTOCOL, "not reed_learner"
    ),
    Mutation(
        "certificates/protocol.py",
        "_holdout(g, delta / 2)",
        "_holdout(g, delta)",
        _PROTOCOL,
        "not reed_learner",
    ),
    Mutation(
        "certificates/protocol.py",
        "baseline.max_errors + differ",
        "baseline.max_errors",
        _PROTOCOL,
        "not reed_learner",
    ),
    Mutation(
        "curate/audit/walk.py",
        "return -stake - np.log1p",
        "return -np.log1p",
        _PROTOCOL,
        "small_pool",
    ),
    Mutation(
        "curate/audit/walk.py",
        "[steps.log_factors, worst]",
        "[steps.log_factors, 0]",
        _PROTOCOL,
        "by_hand",
    ),
    Mutation(
        "curate/audit/rounds.py",
        "np.where(agrees, verdicts, DOUBTFUL)",
        "verdicts",
        _PROTOCOL,
        "by_hand",
    ),
)


def _noticed(mutation: Mutation, copy: pathlib.Path) -> bool:
    path = copy / "reed_jax" / mutation.file
    source = path.read_text(encoding="utf-8")
    if source.count(mutation.old) != 1:
        raise LookupError(f"{mutation.file} must hold {mutation.old!r} once. Update MUTATIONS.")
    path.write_text(source.replace(mutation.old, mutation.new), encoding="utf-8")
    command = [sys.executable, "-B", "-m", "pytest", "-x", f"tests/{mutation.tests}"]
    result = subprocess.run([*command, "-k", mutation.keyword], cwd=copy, capture_output=True)
    path.write_text(source, encoding="utf-8")
    return result.returncode == 1  # a test failed; other codes mean that none could run


def main() -> int:
    parser = Parser(prog="python -m benchmarks.mutations", description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, default=range(len(MUTATIONS)))
    numbers, missed = parser.parse_args().numbers, 0
    with tempfile.TemporaryDirectory() as folder:
        copy, skipped = (
            pathlib.Path(folder, "copy"),
            shutil.ignore_patterns(".*", "__pycache__", "runs"),
        )
        shutil.copytree(_ROOT, copy, ignore=skipped)
        for number in numbers:
            noticed = _noticed(mutation := MUTATIONS[number], copy)
            missed += not noticed
            print(
                number,
                "noticed" if noticed else "MISSED",
                mutation.file,
                repr(mutation.old),
                flush=True,
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(run_command(main))
