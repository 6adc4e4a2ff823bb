"""The options as keyword arguments, so that an editor can complete and check a call.

Each class repeats the fields of an options class, and a test holds the two together.
"""

from typing import TypedDict


class ReadKeywords(TypedDict, total=False):
    columns: str | None
    header: bool | None
    skip_lines: int
    delimiter: str | None
    quotes: bool | None
    trim: bool | None
    encoding: str | None
    sheet: str | None
    label_words: str | None
    conflicts: str
    leaks: str
    rdf_terms: bool | None
    typed_names: bool


class DataKeywords(ReadKeywords, total=False):
    split: str
    split_seed: int
    valid_share: float
    test_share: float


class ConfigKeywords(TypedDict, total=False):
    encoder: str
    decoder: str
    layers: int
    dim: int
    aggregator: str | None
    inputs: str
    sharing: str
    bases: int
    blocks: int
    phi: str | None
    rho: str
    psi: str
    entity_floor: float | None
    graph_share: float
    max_degree: int
    hide: str
    counts: bool
    loss: str
    bound_prior: str
    margin: float
    negatives: int
    sampler: str
    rivals: int
    contrast_weight: float
    dropout: float
    weight_decay: float
    cubic_penalty: float
    bound_penalty: float
    epochs: int
    batches: int
    queries: int
    neighbours: int
    optimizer: str
    learning_rate: float
    initial_scale: float
    relation_start: str
    schedule: str
    normalization: str
    norm: float
    products: str
    seed: int
    patience: int
    check_every: int
    monitor: str
    thresholds: str
    layout: str
    updates: str


class JudgeKeywords(TypedDict, total=False):
    evidence: bool
    use: str | None


class FitKeywords(DataKeywords, ConfigKeywords, JudgeKeywords, total=False):
    text_model: str | None


class SuspectsKeywords(ReadKeywords, ConfigKeywords, total=False):
    evidence: bool
    use: str | None


class EvaluateKeywords(ReadKeywords, total=False):
    ranking: bool


class CompleteKeywords(ReadKeywords, total=False):
    head: str | None
    relation: str | None
    tail: str | None
    top: int
    new_only: bool


class SampleKeywords(ReadKeywords, total=False):
    n: int
    seed: int | None
    even: bool
    use: str | None


class CertifyKeywords(ReadKeywords, ConfigKeywords, JudgeKeywords, total=False):
    accuracy_only: bool
    attest_uniform: bool
    options_for: str
    format: str
    base: str | None
    method: str
    prior: str
    delta: float
    holdout_share: float | None
    precision: float | None
    certify_seed: int


class AuditorKeywords(ReadKeywords, ConfigKeywords, JudgeKeywords, total=False):
    budget: int | None
    precision: float | None
    delta: float | None
    sheet_size: int | None
    format: str
    move_on: bool
    show_used: bool
    options_for: str


class ExportKeywords(TypedDict, total=False):
    format: str
    base: str | None
