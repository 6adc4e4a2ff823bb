"""Trains the study's models with a chip's rounding of products, beside the study's float32 seeds.

    python -m benchmarks.rounding [--data NAME...] [--aggregator NAME...] [--seeds N...]

The operands of every matrix product, forwards and backwards, are rounded to the chip's mantissa on
the CPU. Sums stay in float32, as on the chip. Errors are then measured exactly, as always.
"""

import contextlib
import itertools
import pathlib
import sys
from collections.abc import Iterator
from typing import Any

import jax
import pandas as pd
from jax._src.lax.lax import _dot_general_lower  # JAX has no public way to wrap a lowering
from jax.interpreters import mlir

import reed_jax
from reed_jax.options import Parser, run_command

MANTISSA_BITS = {"tensorfloat32": 10, "bfloat16": 7}
_ERRORS = ["generalization_error", "unseen_error"]
_STUDY = pathlib.Path(__file__).parents[1] / "docs" / "study" / "results.csv"


@contextlib.contextmanager
def rounded_products(bits: int) -> Iterator[None]:
    """Programs that are compiled inside round the float32 operands of each product."""

    def rounded(array: jax.Array) -> jax.Array:
        return jax.lax.reduce_precision(array, exponent_bits=8, mantissa_bits=bits)

    def lower(context: Any, *operands: Any, **params: Any) -> Any:
        each = []
        for operand, aval in zip(operands, context.avals_in, strict=True):
            if aval.dtype == "float32":
                own = context.replace(primitive=None, avals_in=[aval], avals_out=[aval])
                (operand,) = mlir.lower_fun(rounded, multiple_results=False)(own, operand)
            each.append(operand)
        return _dot_general_lower(context, *each, **params, platform="cpu")

    def unchanged(context: Any, *operands: Any, **params: Any) -> Any:
        return _dot_general_lower(context, *operands, **params, platform="cpu")

    try:
        mlir.register_lowering(jax.lax.dot_general_p, lower, platform="cpu")
        jax.clear_caches()
        yield
    finally:
        mlir.register_lowering(jax.lax.dot_general_p, unchanged, platform="cpu")
        jax.clear_caches()


def _compared(name: str, config: reed_jax.Config, errors: pd.DataFrame) -> str:
    study = pd.read_csv(_STUDY)
    for option in ("decoder", "aggregator", "layers", "dim", "norm"):
        study = study[study[option] == getattr(config, option)]
    study = study[study["dataset"] == name]
    cells = []
    for error in _ERRORS:
        own, stored = errors[error], study[error]
        inside = own.between(stored.min(), stored.max()).sum()
        cells.append(
            f"{own.mean():.4f} against {stored.mean():.4f} ± {stored.std():.4f} "
            f"({inside} of {len(own)} inside the range of {len(stored)})"
        )
    return " | ".join(cells)


def main() -> int:
    parser = Parser(prog="python -m benchmarks.rounding", description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["umls-43"])
    parser.add_argument("--products", nargs="+", choices=MANTISSA_BITS, default=[*MANTISSA_BITS])
    parser.add_argument("--aggregator", nargs="+", default=["mean", "sum"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 10, 20])
    args = parser.parse_args()
    print(f"| products | data | decoder | aggregator | {' | '.join(_ERRORS)} |")
    for products, name in itertools.product(args.products, args.data):
        data = reed_jax.load_dataset(name)
        with rounded_products(MANTISSA_BITS[products]):
            for decoder, aggregator in itertools.product(("td", "sm"), args.aggregator):
                config = reed_jax.paper_config(data, decoder=decoder, aggregator=aggregator)
                models = (reed_jax.train(data, config.replace(seed=seed)) for seed in args.seeds)
                errors = pd.DataFrame(map(reed_jax.measure, models))
                cells = (products, name, decoder, aggregator, _compared(name, config, errors))
                print(f"| {' | '.join(cells)} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
