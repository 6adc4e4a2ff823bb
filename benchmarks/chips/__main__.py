"""Compiles the library's programs for an H100 and a TPU v5e, without either.

Run it through scripts/compile-accelerators, which installs the compilers. The model is the paper's
TD at L = 2, with the layout and products that a sweep would choose there. Nothing is run or timed.
"""

import importlib.util
import itertools
import sys
import time
from typing import Any
from unittest import mock

from benchmarks.chips.topologies import CHIPS, four_devices, prepare_environment
from reed_jax.options import Parser, run_command, suggestion

_PRODUCTS = {"h100": "tensorfloat32", "v5e": "bfloat16"}
_QUICK = {"h100": ("step", "sharded", "query", "layer"), "v5e": ("step",)}
_MOST_KERNELS, _MOST_SCATTERS = 90, 16  # in a full-batch step for the H100


def _parser() -> Parser:
    parser = Parser(prog="scripts/compile-accelerators", description=__doc__)
    add = parser.add_argument
    add("--chip", nargs="+", choices=CHIPS, help="Default: each whose compiler is installed.")
    add("--data", nargs="+", default=["umls"], help="Names or paths. Default: umls.")
    add("--only", nargs="+", metavar="PROGRAM", help="Default: all. `start` is the host's draw.")
    add("--quick", action="store_true", help="Only the programs that CI compiles.")
    return parser


def _host_seconds(data: Any, config: Any) -> float:
    """CPU seconds to trace, compile and draw the initial state, which happens on the host."""
    import jax

    from reed_jax.training.train import start_run

    jax.clear_caches()
    start = time.process_time()
    jax.block_until_ready(start_run(data, config).state)
    return time.process_time() - start


def _chips(asked: list[str] | None) -> list[str]:
    if importlib.util.find_spec("libtpu") or (asked and "v5e" not in asked):
        return asked or list(CHIPS)
    if asked:
        raise SystemExit("error: --chip v5e needs libtpu, which could not be installed.")
    print(
        "warning: libtpu is not installed, so nothing is compiled for a TPU. The tests still check "
        "that every program lowers for one.",
        file=sys.stderr,
    )
    return ["h100"]


def main() -> int:
    args = _parser().parse_args()
    args.chip = _chips(args.chip)
    prepare_environment()
    import reed_jax
    from benchmarks.chips.programs import PROGRAMS
    from benchmarks.chips.shapes import compile_and_count, table_row

    known = ["start", *PROGRAMS]
    for name in args.only or ():
        if name not in known:
            raise reed_jax.InputError(f"There is no program {name!r}. {suggestion(name, known)}")
    print("| chip | data | program | kernels | scatters | MB | CPU seconds to compile |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: |", flush=True)
    for name, chip in itertools.product(args.data, args.chip):
        data, devices = reed_jax.load_dataset(name), four_devices(chip)
        with mock.patch("reed_jax.backends.supported_products", return_value=(_PRODUCTS[chip],)):
            config = reed_jax.paper_config(data, decoder="td", layout="tiles", products="native")
            for program in args.only or (_QUICK[chip] if args.quick else known):
                if program == "start":
                    seconds = _host_seconds(data, config)
                    print(f"| {chip} | {name} | start, on the host | | | | {seconds:.1f} |")
                    continue
                compiled = compile_and_count(PROGRAMS[program](data, config, devices))
                print(table_row(chip, name, program, compiled), flush=True)
                too_many = compiled.kernels > _MOST_KERNELS or compiled.scatters > _MOST_SCATTERS
                if (chip, program) == ("h100", "step") and too_many:
                    limits = f"{_MOST_KERNELS} kernels or {_MOST_SCATTERS} scatters"
                    print(f"warning: The step has more than {limits}.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
