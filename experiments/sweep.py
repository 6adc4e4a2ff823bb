"""Trains ReED models over a grid of options, and prints their errors beside a guarantee.

Each run is stored as it finishes, so the same command later does only what is missing.
"""

import argparse
import dataclasses
import logging
import pathlib
import sys
from collections.abc import Sequence
from typing import Any

import reed_jax
from experiments.grid import DEFAULT_GRID, DEFAULTS, PRESETS, Grid, Job, expand, read_grids
from reed_jax import CertifyOptions, Config, ReadOptions, SplitOptions
from reed_jax.options import (
    CERTIFY_METHODS,
    Parser,
    add_flags,
    add_import_flag,
    given,
    import_methods,
    prepare_jax,
    run_command,
)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, but is {text!r}")
    return int(text)


def _parser() -> Parser:
    parser = Parser(prog="python -m experiments.sweep", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--dataset", nargs="+", help="Known names, files or folders. Default: umls.")
    add("--test-on", metavar="DATA", help="A second graph, whose test facts are ranked too.")
    add("--out", default="runs/sweep", metavar="DIR", help="The results. Default: runs/sweep.")
    add("--seeds", nargs="+", type=int, help="Of weights and batch order. Default: 0 10 20.")
    add(
        "--defaults",
        nargs="+",
        choices=DEFAULTS,
        help="What fills the options not given. auto: the paper's settings for the data with ramp "
        "and td or sm, and with a named method practical, one recipe that suits them all. fit: "
        "what `reed fit` would choose for each method.",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--preset", choices=PRESETS, help="A grid that comes with the package.")
    source.add_argument("--grid", type=pathlib.Path, metavar="TOML", help="A grid of your own.")
    add_import_flag(parser)
    add(
        "--measured-bound",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="Compute the measured bound, which scores every triple about 40 times.",
    )
    add("--keep-models", action="store_true", help="Save each run's model in OUT/models.")
    add("--dry-run", action="store_true", help="List the runs with their time and memory.")
    add("--workers", type=_positive, metavar="N", help="Runs at once. Default: by the hardware.")
    add(
        "--stack",
        type=_positive,
        metavar="N",
        help="Runs under one vmap. Default: by the hardware.",
    )
    add("--distributed", action="store_true", help="Join other hosts through jax.distributed.")
    add("--report", action=argparse.BooleanOptionalAction, default=True, help="Draw the report.")
    add("--metric", metavar="COLUMN", help="What the figures show, and the table beside the rest.")
    model = parser.add_argument_group(
        "model and training", "Each takes one or more values, and replaces the grid's."
    )
    add_flags(model, Config(), many=True, skip=["seed"], show_defaults=False)
    certificates = parser.add_argument_group("certificates")
    certificates.add_argument(
        "--certify",
        nargs="+",
        choices=CERTIFY_METHODS,
        help="Certify on a fresh uniform split per seed.",
    )
    add_flags(certificates, CertifyOptions(), skip=["method", "precision"])
    data = parser.add_argument_group("reading and splitting")
    add_flags(data, SplitOptions())
    add_flags(data, ReadOptions())
    data.add_argument("--entity-features", metavar="FILE", help="A table of names and numbers.")
    return parser


def _jobs(args: dict[str, Any]) -> list[Job]:
    path = args["grid"] or PRESETS.get(args["preset"])
    flags = given(args, Config) | {k: args[k] for k in ("dataset", "seeds", "defaults") if args[k]}
    grids = [{**grid, **flags} for grid in (read_grids(path) if path else [DEFAULT_GRID])]
    by_source: dict[str, list[Grid]] = {}
    for grid in grids:
        for source in grid.pop("dataset", ["umls"]):
            by_source.setdefault(str(source), []).append(grid)
    settings = given(args, CertifyOptions)
    delta = CertifyOptions(**settings).delta
    if settings.keys() - {"delta"} and not args["certify"]:
        raise reed_jax.InputError(
            f"--{min(settings.keys() - {'delta'}).replace('_', '-')} needs --certify METHOD."
        )
    certify = [CertifyOptions(method=method, **settings) for method in args["certify"] or ()]
    reading = given(args, ReadOptions) | given(args, SplitOptions)
    reading["entity_features"] = args["entity_features"]
    if certify and reading.get("split") in ("given", "cover"):
        logging.getLogger("reed_jax").warning(
            "--certify draws a uniform split for each seed, so --split %s sets only its sizes.",
            reading["split"],
        )
    second = args["test_on"] and reed_jax.load_dataset(args["test_on"], **given(args, ReadOptions))
    jobs = (
        dataclasses.replace(job, measures_noise=args["measured_bound"], delta=delta, test_on=second)
        for source, grids in by_source.items()
        for job in expand(grids, reed_jax.load_dataset(source, **reading), [*certify] or [None])
    )
    return list({job.key: job for job in jobs}.values())


def _sweep(argv: Sequence[str] | None) -> int:
    args = vars(_parser().parse_args(argv))
    prepare_jax()
    logging.getLogger("reed_jax").info("Loading JAX and the data ...")
    # Imported late, so that `--help` is instant.
    import jax

    from experiments import (
        hosts,
        metrics,
        own_methods,
        reuse,
        runner,
        store,
        studies,
        summary,
        terminal,
    )

    if args["metric"]:
        metrics.check_name(args["metric"])
    if args["distributed"]:
        hosts.join_hosts()
    import_methods(args["modules"])
    own_methods.forget_traces()
    folder = store.Store(args["out"], keeps_models=args["keep_models"])
    jobs = reuse.distinct_jobs(_jobs(args), folder)
    if args["dry_run"]:
        print(terminal.plan_table(jobs, reuse.are_done(jobs, folder)))
        return 0
    hosts.on_first_host(lambda: reuse.set_aside_outdated(jobs, folder))
    num_trained = runner.run_jobs(jobs, folder, workers=args["workers"], stack=args["stack"])
    if jax.process_index():
        return 0

    records = [record for job in jobs if (record := folder.read(job.key))]
    stored = folder.write_results()
    summary.write_summaries(folder, studies.studies(stored), args["metric"])
    print(terminal.results_table(records, stored, args["metric"]))
    print(
        f"\nReused {len(records) - num_trained} of {len(records)} runs, and trained {num_trained}."
    )
    if not folder.stale:
        files = "every run in results.csv, and the table in summary.csv and .tex"
        print(f"{folder.folder} has {files}.")
    if args["keep_models"]:
        print(f"A run's model is {folder.model_folder('KEY')}, with KEY from its `key` column.")
    if args["report"]:
        from experiments.report import write_report

        print(f"The report is {write_report(folder.folder, args['metric'])}.")
    return 0 if all(folder.is_done(job.key) for job in jobs) else 1


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command. The status is 2 for bad input, 1 if a run failed, and otherwise 0."""
    return run_command(lambda: _sweep(argv))


if __name__ == "__main__":
    sys.exit(main())
