"""The options of a certificate."""

import dataclasses

from reed_jax.options.declare import Options, option

METHODS = ("holdout", "pac-bayes", "disagreement", "best")
PRIORS = ("learned", "label-free")


@dataclasses.dataclass(frozen=True)
class CertifyOptions(Options):
    """Choose these before seeing a certificate: keeping the best of several tries voids it."""

    method: str = option(
        "holdout",
        "How to bound the error. 'disagreement' covers a model trained on all the labels; "
        "'best' tries holdout and pac-bayes at delta / 2 each and keeps the lower bound.",
        choices=METHODS,
    )
    prior: str = option(
        "learned", "Whether pac-bayes learns its prior from a part of the labels.", choices=PRIORS
    )
    delta: float = option(
        0.05, "The chance that the certificate is wrong: 0.05 is 95% confidence.", above=0, below=1
    )
    holdout_share: float | None = option(
        None,
        "The share of the labelled triples kept back to certify. By default 10 / sqrt(labels), "
        "kept from 0.2 to 0.6.",
        above=0,
        below=1,
    )
    precision: float | None = option(
        None,
        "Also accept the largest set of unlabelled triples of which at least this share is true.",
        above=0,
        at_most=1,
    )
    certify_seed: int = option(
        0, "Seed of the certifying split and of the pac-bayes draw. Do not search it.", at_least=0
    )
