"""What a judge may learn from, beside ReED's score."""

import dataclasses

from reed_jax.errors import InputError
from reed_jax.options.declare import Options, option


@dataclasses.dataclass(frozen=True)
class JudgeOptions(Options):
    evidence: bool = option(
        True, "Judge by the graph's rules and by the names too, and not by ReED alone."
    )
    use: str | None = option(
        None,
        "Your own columns to learn from, with commas between. None may give the label away.",
    )

    def __post_init__(self) -> None:
        if isinstance(self.use, list | tuple):
            object.__setattr__(self, "use", ",".join(map(str, self.use)) or None)
        super().__post_init__()

    @property
    def is_reed_alone(self) -> bool:
        return not self.evidence and self.use is None


@dataclasses.dataclass(frozen=True)
class FitJudgeOptions(JudgeOptions):
    text_model: str | None = option(
        None, "Embed the entities' names with this sentence-transformers model: a name or a folder."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.text_model is not None and not self.evidence:
            raise InputError("Embedded names are evidence. Drop --text-model or --no-evidence.")
