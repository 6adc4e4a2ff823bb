"""The verbs and flags of `reed`. A flag's name is that of the function's argument."""

import argparse
from collections.abc import Sequence
from typing import Any

from reed_jax.options.audit import CERTIFY_DEFAULTS, AuditOptions, RoundsOptions, SampleOptions
from reed_jax.options.command import Parser, add_flags
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.declare import flag
from reed_jax.options.importing import add_import_flag
from reed_jax.options.judge import FitJudgeOptions, JudgeOptions
from reed_jax.options.verbs import (
    BASE_HELP,
    CompleteOptions,
    EvaluateOptions,
    ExportOptions,
)
from reed_jax.version import __version__

_DATA = "A file of triples, a folder of splits, or a known name such as umls."
_FEATURES = "A table with a row for each entity: its name, and then its numbers."
_NAMES = "A table with a row for each id: the id, its readable name, and perhaps a description."
_MODEL = "The folder of a saved model."
_CANDIDATES = "The triples to audit. A label column is ignored."


def _verb(verbs: Any, name: str, summary: str, usage: str, *, reads: bool = True) -> Parser:
    parser = verbs.add_parser(
        name, help=summary, description=summary, usage=f"reed {name} {usage} [options]"
    )
    parser.allow_abbrev = False
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    add_import_flag(parser)
    if reads:
        add_flags(parser.add_argument_group("reading files"), ReadOptions())
    return parser


def _add_out(parser: Parser, metavar: str, text: str, *, required: bool = True) -> None:
    parser.add_argument("--out", metavar=metavar, required=required, help=text)
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier result.")


def _add_model_flags(parser: Parser, skip: Sequence[str] = ()) -> None:
    group = parser.add_argument_group("model and training", "The defaults follow the data's size.")
    add_flags(group, Config(), skip=skip, show_defaults=False)


def _add_entity_files(parser: Parser) -> None:
    parser.add_argument("--entity-features", metavar="FILE", help=_FEATURES)
    parser.add_argument("--names", metavar="FILE", help=_NAMES)


def _add_new_graph(parser: Parser) -> None:
    text = "For a query-ramp model: other facts to reason from, whose entities may all be new."
    parser.add_argument("--graph", metavar="FACTS", help=text)


def _add_model_verbs(verbs: Any) -> None:
    inspect = _verb(verbs, "inspect", "Show how data is read, and count what it holds.", "DATA")
    inspect.add_argument("source", metavar="DATA", help=_DATA)
    inspect.add_argument("--entity-features", metavar="FILE", help=_FEATURES)

    fit = _verb(verbs, "fit", "Train a model, or resume training it.", "DATA --out MODEL")
    fit.add_argument("data", metavar="DATA", help=_DATA)
    _add_out(fit, "MODEL", "The folder to save the model in.")
    _add_entity_files(fit)
    fit.add_argument("--shard", action="store_true", help="Spread the model over all devices.")
    text = "Train --encoder query-ramp too, and keep the model that ranks validation facts better."
    fit.add_argument("--try-query-ramp", action="store_true", help=text)
    add_flags(fit.add_argument_group("the judge"), FitJudgeOptions())
    add_flags(fit.add_argument_group("splitting"), SplitOptions())
    _add_model_flags(fit)

    evaluate = _verb(verbs, "evaluate", "Score a model against labels.", "MODEL [DATA]")
    evaluate.add_argument("model", metavar="MODEL", help=_MODEL)
    text = "Labelled triples. For the data it was fit on, or none, the test split is scored."
    evaluate.add_argument("data", metavar="DATA", nargs="?", help=text)
    add_flags(evaluate, EvaluateOptions())
    _add_entity_files(evaluate)
    _add_new_graph(evaluate)

    predict = _verb(verbs, "predict", "Judge triples, or complete them.", "MODEL [TRIPLES]")
    predict.add_argument("model", metavar="MODEL", help=_MODEL)
    text = "The triples to judge; with --top, queries that have ? as their head or tail."
    predict.add_argument("triples", metavar="TRIPLES", nargs="?", help=text)
    text = "Write .csv, .tsv, .xlsx, .parquet or .jsonl; or the true triples as .nt or .ttl."
    _add_out(predict, "FILE", text, required=False)
    predict.add_argument("--base", metavar="IRI", help=BASE_HELP)
    _add_entity_files(predict)
    _add_new_graph(predict)
    add_flags(predict.add_argument_group("completing"), CompleteOptions())

    summary = "Write a model's embeddings, splits and generated negatives, by name."
    export = _verb(verbs, "export", summary, "MODEL", reads=False)
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    _add_out(export, "DIR", "The folder for the tables. Default: MODEL/export.", required=False)
    add_flags(export, ExportOptions())


def _add_reasoning_verbs(verbs: Any) -> None:
    tables = ".csv, .tsv, .xlsx, .parquet or .jsonl"
    explain = _verb(verbs, "explain", "Say why a model judges triples as it does.", "MODEL TRIPLES")
    explain.add_argument("model", metavar="MODEL", help=_MODEL)
    explain.add_argument("triples", metavar="TRIPLES", help="The triples to explain.")
    _add_out(explain, "FILE", f"Write a table: {tables}.", required=False)
    _add_entity_files(explain)
    _add_new_graph(explain)

    summary = "Score every fact of a graph, the most doubtful first, with reasons."
    suspects = _verb(verbs, "suspects", summary, "GRAPH --out FILE")
    suspects.add_argument("graph", metavar="GRAPH", help=_DATA)
    _add_out(suspects, "FILE", f"The table to write: {tables}.")
    suspects.add_argument("--names", metavar="FILE", help=_NAMES)
    add_flags(suspects, JudgeOptions())
    _add_model_flags(suspects)


def _add_audit_verbs(verbs: Any) -> None:
    summary = "Label a few candidates in rounds, and certify many others to be true."
    audit = _verb(verbs, "audit", summary, "CANDIDATES --out DIR --budget 500 --precision 0.95")
    audit.add_argument("candidates", metavar="CANDIDATES", help=_CANDIDATES)
    text = "The audit's folder. Label the sheet that appears in it, and repeat the command."
    audit.add_argument("--out", metavar="DIR", required=True, help=text)
    audit.add_argument("--graph", metavar="FACTS", help="Triples whose truth you already know.")
    add_flags(audit, RoundsOptions())
    add_flags(audit.add_argument_group("the judge"), JudgeOptions())
    _add_model_flags(audit, skip=["seed"])

    summary = "Draw candidates at random, for a person to label."
    sample = _verb(verbs, "sample", summary, "CANDIDATES -n 500 --out TO_LABEL")
    sample.add_argument("candidates", metavar="CANDIDATES", help=_CANDIDATES)
    _add_out(
        sample, "TO_LABEL", "The sheet to label: .xlsx (safest), .csv, .tsv, .jsonl or .parquet."
    )
    sample.add_argument("--graph", metavar="FACTS", help="Leave out the candidates known here.")
    add_flags(sample, SampleOptions())
    sample.add_argument("-n", type=int, default=argparse.SUPPRESS, help="Short for --n.")

    summary = "From a labelled sample: how much is true, an accepted set, and bounded verdicts."
    certify = _verb(verbs, "certify", summary, "LABELLED --candidates CANDIDATES --out DIR")
    certify.add_argument("labelled", metavar="LABELLED", help="The sheet, with its labels.")
    certify.add_argument("--candidates", required=True, help=_CANDIDATES)
    certify.add_argument("--graph", metavar="FACTS", help="Triples known before the draw.")
    certify.add_argument("--draw", metavar="FILE", help="The .draw.json, if it is not nearby.")
    _add_out(certify, "DIR", "The folder for the results.")
    add_flags(certify, AuditOptions())
    claims = certify.add_argument_group("the certificate")
    reworded = {
        "precision": "The share of accepted.csv that must be true.",
        "holdout_share": "The share of the labels that certify, and are not trained on.",
    }
    add_flags(claims, CERTIFY_DEFAULTS, skip=list(reworded))
    for name, text in reworded.items():
        text += f" Default: {getattr(CERTIFY_DEFAULTS, name)}."
        claims.add_argument(flag(name), type=float, default=argparse.SUPPRESS, help=text)
    add_flags(certify.add_argument_group("the judge"), JudgeOptions())
    _add_model_flags(certify)


def build_parser() -> Parser:
    parser = Parser(
        prog="reed",
        description="Learn from a knowledge graph which triples to believe, and how far.",
        epilog="`reed VERB --help` lists a verb's options.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"reed {__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True, prog="reed")
    _add_model_verbs(verbs)
    _add_reasoning_verbs(verbs)
    _add_audit_verbs(verbs)
    return parser
