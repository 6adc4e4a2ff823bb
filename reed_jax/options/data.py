"""The options of reading and splitting."""

import dataclasses
from typing import ClassVar

from reed_jax.errors import InputError
from reed_jax.options.declare import Options, option


@dataclasses.dataclass(frozen=True)
class ReadOptions(Options):
    """Settles what a file leaves ambiguous. None means: work it out from the file."""

    columns: str | None = option(
        None,
        "What the columns hold, in file order (head,tail,relation,_,label), or by header name or"
        " number (head=Drug,relation=Effect,tail=3). An edge list has relation=none.",
    )
    header: bool | None = option(None, "Whether a row of column names precedes the triples.")
    skip_lines: int = option(0, "Lines to pass over at the top of a file.", at_least=0)
    delimiter: str | None = option(None, "One character, or tab, comma, semicolon, pipe or space.")
    quotes: bool | None = option(None, "Whether double quotes enclose cells or belong to names.")
    trim: bool | None = option(None, "Whether to remove the white space around names.")
    encoding: str | None = option(None, "The text encoding, such as utf-8 or cp1251.")
    sheet: str | None = option(None, "The worksheet of an xlsx file.")
    label_words: str | None = option(
        None, "The labels for true, false and, optionally, unlabelled: right,wrong/bad,unsure."
    )
    conflicts: str = option(
        "error",
        "What becomes of a triple labelled both true and false.",
        choices=("error", "true", "false", "drop"),
    )
    leaks: str = option(
        "error",
        "What becomes of a triple in two given splits; first keeps it in the earliest.",
        choices=("error", "first", "drop"),
    )
    rdf_terms: bool | None = option(
        None, "Whether cells are RDF terms, as SPARQL writes them: <IRI> loses its brackets."
    )
    typed_names: bool = option(
        False, "Put each entity's type before its name, where ids are unique only within a type."
    )
    reads_labels: ClassVar[bool] = True


class IgnoringLabels(ReadOptions):
    """For a command that reads no label: that column may then hold anything, and rides along."""

    reads_labels = False


@dataclasses.dataclass(frozen=True)
class SplitOptions(Options):
    """How labelled triples become training, validation and test sets."""

    split: str = option(
        "auto",
        "The bounds need uniform; cover puts every entity in training; auto keeps the data's own"
        " splits, and is uniform if it has none.",
        choices=("auto", "given", "uniform", "cover"),
    )
    split_seed: int = option(0, "Seed of the split and of generated negatives.", at_least=0)
    valid_share: float = option(0.1, "Share of triples for validation.", at_least=0, below=1)
    test_share: float = option(0.1, "Share of triples for testing.", at_least=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.valid_share + self.test_share >= 1:
            raise InputError(
                f"--valid-share {self.valid_share} and --test-share {self.test_share} leave nothing"
                " for training. Make their sum less than 1."
            )
