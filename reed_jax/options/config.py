"""Every option of a model and of its training."""

import dataclasses

from reed_jax.errors import InputError
from reed_jax.options.declare import Options, option

# `register_encoder`, `register_decoder` and `register_aggregator` add to these three.
ENCODER_NAMES = [
    *("ramp", "r-gcn", "wgcn", "compgcn-sub", "compgcn-mult", "compgcn-corr"),
    "query-ramp",
]
DECODER_NAMES = [
    *("td", "transe", "transh", "transr", "rotate", "pairre"),
    *("sm", "rescal", "distmult", "hole", "complex", "analogy", "simple", "quate"),
]
AGGREGATORS = ["sum", "mean", "relation-mean", "symmetric"]
_BUILT_IN = {
    "encoder": (*ENCODER_NAMES,),
    "decoder": (*DECODER_NAMES,),
    "aggregator": (None, *AGGREGATORS),
}
LAYOUTS = ("auto", "buckets", "tiles", "plain")
ACTIVATIONS = ("identity", "relu", "leaky-relu", "tanh", "elu")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Options):
    """A model and its training. The defaults are the protocol of Lee, Hwang and Whang."""

    # The model.
    encoder: str = option("ramp", "The message-passing encoder.", choices=ENCODER_NAMES)
    decoder: str = option("td", "The triple classifier.", choices=DECODER_NAMES)
    layers: int = option(2, "Encoder layers, L; 0 gives a shallow model.", at_least=0, at_most=256)
    dim: int = option(64, "Width of the representations, d.", at_least=1, at_most=2**20)
    aggregator: str | None = option(
        None, "Edge weights; by default the encoder's own (mean for ramp).", choices=AGGREGATORS
    )
    inputs: str = option(
        "auto",
        "Input representations. auto: the data's features, else one-hot where the paper's model "
        "has it, else a learned embedding.",
        choices=("auto", "one-hot", "embedding", "features"),
    )
    sharing: str = option(
        "none",
        "How the free per-relation matrices of ramp, r-gcn, td and sm are tied. With query-ramp, "
        "shared makes the weights relation-free.",
        choices=("none", "shared", "basis", "block"),
    )
    bases: int = option(4, "Basis matrices, for --sharing basis.", at_least=1, at_most=2**20)
    blocks: int = option(4, "Diagonal blocks, for --sharing block.", at_least=1, at_most=2**20)
    phi: str | None = option(
        None, "Activation after a layer; by default the encoder's own.", choices=ACTIVATIONS
    )
    rho: str = option("identity", "Activation on the summed messages.", choices=ACTIVATIONS)
    psi: str = option("identity", "Activation on each message's input.", choices=ACTIVATIONS)
    entity_floor: float | None = option(
        None, "Normalize entity representations to x / max(|x|, c), with this c.", above=0
    )
    graph_share: float = option(
        0.5, "Share of the training facts that form the message graph.", at_least=0, at_most=1
    )
    max_degree: int = option(
        0,
        "With query-ramp, no path passes through an entity with more edges; 0 sets no limit.",
        at_least=0,
    )
    hide: str = option(
        "fact",
        "What query-ramp may not see while it scores a fact of its graph: that fact, or every "
        "fact about the same pair of entities.",
        choices=("fact", "pair"),
    )
    counts: bool = option(
        True,
        "Whether a query-ramp classifier reads counts about a triple beside its paths.",
    )

    # The objective.
    loss: str = option(
        "hinge",
        "Loss on the labelled triples; one-vs-all adds a softmax over all entities to "
        "cross-entropy; bound trains on the measured bound, and keeps a noisy draw.",
        choices=("hinge", "cross-entropy", "one-vs-all", "bound"),
    )
    bound_prior: str = option(
        "data-free",
        "When training on the bound: a prior that saw no data or, with query-ramp, one that is "
        "learned from the triples of the message graph.",
        choices=("data-free", "learned"),
    )
    margin: float = option(0.5, "The margin, gamma.", above=0)
    negatives: int = option(
        0, "False triples drawn afresh per fact at each step.", at_least=0, at_most=2**20
    )
    sampler: str = option(
        "uniform",
        "Where a fresh negative's entity comes from: all entities, those seen on that side of "
        "the relation, or either at random.",
        choices=("uniform", "relation", "mixed"),
    )
    rivals: int = option(
        0,
        "With one-vs-all, the entities drawn at each step to stand for all of them; 0 uses all.",
        at_least=0,
        at_most=2**20,
    )
    contrast_weight: float = option(
        1.0, "Weight of a fact's fresh negatives, or of its one-vs-all loss.", above=0
    )
    dropout: float = option(0.0, "Dropout on entity representations.", at_least=0, below=1)
    weight_decay: float = option(0.0, "Decoupled weight decay, as in AdamW.", at_least=0)
    cubic_penalty: float = option(
        0.0, "Weight of the cubed entries of a fact's entity and relation vectors (N3).", at_least=0
    )
    bound_penalty: float = option(
        0.0, "Weight of the logarithm of the tightened gap term in the loss.", at_least=0
    )

    # The optimization.
    epochs: int = option(2000, "Passes over the training triples.", at_least=0, at_most=10**9)
    batches: int = option(1, "Steps per epoch; 1 is full batch.", at_least=1, at_most=10**9)
    queries: int = option(
        0, "With query-ramp, the most triples of a batch that a step uses; 0 uses all.", at_least=0
    )
    neighbours: int = option(
        0,
        "Edges sampled per entity and layer in each batch; 0 uses the whole graph.",
        at_least=0,
        at_most=2**20,
    )
    optimizer: str = option(
        "adam",
        "Adam, or Adagrad with one rate for each row, which suits sparse graphs.",
        choices=("adam", "adagrad"),
    )
    learning_rate: float = option(5e-4, "The optimizer's step size.", above=0)
    initial_scale: float = option(1.0, "Multiplies the entity table's initial weights.", above=0)
    relation_start: str = option(
        "random",
        "DistMult's relations start at random, or as the identity, where linked entities attract.",
        choices=("random", "identity"),
    )
    schedule: str = option(
        "constant", "The step size over the epochs.", choices=("constant", "cosine")
    )
    normalization: str = option(
        "rescale",
        "After each step, give every matrix Frobenius norm s, at most s, or leave it.",
        choices=("rescale", "clip", "none"),
    )
    norm: float = option(15.0, "The Frobenius norm, s.", above=0)
    products: str = option(
        "float32",
        "Precision of matrix products in training; native is the device's own.",
        choices=("float32", "tensorfloat32", "bfloat16", "native"),
    )
    seed: int = option(0, "Sets initial weights and batch order.", at_least=0, below=2**31)

    # What the validation triples decide.
    patience: int = option(
        0, "Stop after this many validation checks without gain; 0 never checks.", at_least=0
    )
    check_every: int = option(10, "Epochs between validation checks.", at_least=1)
    monitor: str = option(
        "accuracy", "The validation metric for early stopping.", choices=("accuracy", "mrr")
    )
    thresholds: str = option(
        "zero",
        "Call a triple true above margin zero, or above per-relation thresholds fitted on the "
        "validation triples.",
        choices=("zero", "fitted"),
    )

    # How the work is done.
    layout: str = option(
        "auto",
        "How pairs are grouped for matrix products; it changes only the speed and the rounding. "
        "auto: buckets on a CPU, and tiles on a GPU or TPU.",
        choices=LAYOUTS,
    )
    updates: str = option(
        "all",
        "The rows of the entity table that a step changes: all, or those that its batch touches.",
        choices=("all", "touched"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs * self.batches >= 2**31:
            raise InputError(
                f"--epochs {self.epochs} times --batches {self.batches} is past the limit of "
                f"{2**31 - 1:,} steps. Lower one of them."
            )
        if self.loss == "one-vs-all" and self.negatives:
            raise InputError(
                "--loss one-vs-all already sets each fact against every entity. Use "
                "--negatives 0, or --loss cross-entropy with --rivals 0."
            )
        if self.bound_prior == "learned" and not (self.on_query and self.loss == "bound"):
            raise InputError("--bound-prior learned needs --encoder query-ramp and --loss bound.")
        if self.rivals and self.loss != "one-vs-all":
            raise InputError("--rivals is for --loss one-vs-all. Give that too, or use --rivals 0.")
        if self.relation_start != "random" and self.decoder != "distmult":
            raise InputError("--relation-start identity is for --decoder distmult. Use random.")
        if self.neighbours and (self.loss == "one-vs-all" or self.bound_penalty):
            raise InputError(
                "--neighbours encodes only a batch's entities, but --loss one-vs-all and "
                "--bound-penalty need them all. Use --neighbours 0, or drop those options."
            )

    @property
    def on_query(self) -> bool:
        """Whether the model is RAMP on the query, which has its own readout and no `decoder`."""
        return self.encoder == "query-ramp"

    @property
    def stacks(self) -> bool:
        """Whether runs can go side by side: they stop together, and their steps have one shape."""
        return not (self.patience or self.on_query or self.loss == "bound")

    def set_aside(self, num_training: int) -> int:
        """How many of the first training triples give RAMP on the query its graph."""
        return int(self.graph_share * num_training)

    @property
    def reads_every_entity(self) -> str | None:
        """Why `updates="touched"` would not apply, or None if it would."""
        reasons = {
            "layers without --neighbours pass messages over the whole graph": (
                self.layers and not self.neighbours
            ),
            "--loss one-vs-all scores every entity": self.loss == "one-vs-all" and not self.rivals,
            "--bound-penalty reads every row": self.bound_penalty,
            f"--normalization {self.normalization} scales every row": self.normalization != "none",
            f"--inputs {self.inputs} trains no table of entities": (
                self.inputs in ("one-hot", "features")
            ),
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    @property
    def own_methods(self) -> tuple[str, ...]:
        """The encoder, decoder and aggregator in use that were registered from outside."""
        used = _BUILT_IN if self.layers else ("decoder",)
        return tuple(getattr(self, k) for k in used if getattr(self, k) not in _BUILT_IN[k])

    @property
    def contrasts(self) -> bool:
        """Whether training sets each fact against other entities."""
        return self.negatives > 0 or self.loss == "one-vs-all"

    @property
    def uses_validation(self) -> bool:
        """Whether the validation triples stop training or set thresholds."""
        return self.patience > 0 or self.thresholds == "fitted"
