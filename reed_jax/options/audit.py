"""The options of `reed audit`, `reed sample` and `reed certify`."""

import dataclasses

from reed_jax.errors import InputError
from reed_jax.options.certificate import CertifyOptions
from reed_jax.options.declare import Options, option, suggestion
from reed_jax.options.verbs import BASE_HELP

DEFAULT_BUDGET, DEFAULT_PRECISION, DEFAULT_DELTA = 500, 0.95, 0.05
AUDIT_FILES = ("labelled", "candidates", "graph")
# Most labels are held out, since they certify an accepted set as well as the verdicts.
CERTIFY_DEFAULTS = CertifyOptions(precision=DEFAULT_PRECISION, holdout_share=0.7)


@dataclasses.dataclass(frozen=True)
class SampleOptions(Options):
    n: int = option(500, "How many candidates to draw.", at_least=2)
    seed: int | None = option(
        None, "Repeats a draw; by default a fresh seed is recorded.", at_least=0
    )
    even: bool = option(
        False, "Draw as many from each relation. That measures accuracy, and accepts nothing."
    )
    use: str | None = option(
        None, "Your own columns for `reed certify` to learn from. They stay off the sheet."
    )


@dataclasses.dataclass(frozen=True)
class AuditOptions(Options):
    accuracy_only: bool = option(
        False, "Only say how much is true, as a whole and by relation. That needs no model."
    )
    attest_uniform: bool = option(
        False,
        "Without a record of the draw: you vouch that the labelled triples are a uniform random "
        "sample of the candidates.",
    )
    options_for: str = option(
        ",".join(AUDIT_FILES), "The files that the reading options apply to, with commas between."
    )
    format: str = option(
        "csv", "Write the accepted set in this format too.", choices=("csv", "jsonl", "nt", "ttl")
    )
    base: str | None = option(None, BASE_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.options_for.split(","):
            if name not in AUDIT_FILES:
                advice = suggestion(name, AUDIT_FILES)
                raise InputError(f"--options-for does not know {name!r}. {advice}")


@dataclasses.dataclass(frozen=True)
class RoundsOptions(Options):
    """An audit remembers the first four. Its delta and its seed cannot change."""

    budget: int | None = option(
        None,
        f"How many candidates you will label in all; {DEFAULT_BUDGET} unless you gave another "
        "before. You may raise it at any time.",
        at_least=1,
    )
    precision: float | None = option(
        None,
        f"The share of accepted.csv that must be true; {DEFAULT_PRECISION} unless you "
        "gave another before. You may change it at any time.",
        above=0,
        below=1,
    )
    delta: float | None = option(
        None,
        f"The chance that the audit ever makes a false claim; {DEFAULT_DELTA} by default. It is "
        "fixed at the start.",
        above=0,
        below=1,
    )
    seed: int | None = option(
        None, "Repeats an audit; by default a fresh seed is recorded.", at_least=0
    )
    sheet_size: int | None = option(
        None,
        "The most rows on the next sheet; by default about a seventh of the budget.",
        at_least=1,
    )
    format: str = option(
        "xlsx",
        "The format of the sheets. A spreadsheet may change names in the others, as 007 to 7.",
        choices=("xlsx", "csv", "tsv", "jsonl", "parquet"),
    )
    move_on: bool = option(False, "Go on if over half of the last sheet is blank, but not all.")
    show_used: bool = option(False, "Put the columns of --use on the sheets. They sway labellers.")
    options_for: str = option(
        AuditOptions.options_for,
        "The files that the reading options apply to, with commas between. The sheets (labelled) "
        "take only --label-words and --columns, unless they are named alone.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        AuditOptions(options_for=self.options_for)
