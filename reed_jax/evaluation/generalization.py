"""A trained model's errors beside its order terms and bounds."""

import functools
import logging
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.backends import in_float64, widened
from reed_jax.bounds.margin import explicit_bound
from reed_jax.bounds.order import log_order_term, log_simplified_term, measure_factors
from reed_jax.bounds.tight import tight_bound
from reed_jax.bounds.transductive import check_delta
from reed_jax.data.negatives import with_fair_held_out
from reed_jax.errors import DivergedError, InputError
from reed_jax.evaluation.assumptions import outside_data
from reed_jax.evaluation.measured_bound import fair_errors, measured_bound
from reed_jax.models.leaves import Weights
from reed_jax.models.losses import margin_errors
from reed_jax.models.model import Model, data_of
from reed_jax.models.network import Network
from reed_jax.models.scorer import EDGE_CHUNK
from reed_jax.records import Dataset


def _rate(errors: np.ndarray) -> float:
    return float(errors.mean()) if errors.size else math.nan


def _errors(model: Model, dataset: Dataset) -> dict[str, float]:
    """The paper's losses ignore thresholds. Validation triples that were used are not unseen."""
    full, m = dataset.full, dataset.train.size
    margins = model.scorer.margins(full.triples)
    wrong = margin_errors(margins, full.labels)
    empirical = _rate(margin_errors(margins[:m], full.labels[:m], model.config.margin))
    if model.config.on_query and model.config.uses_validation and dataset.split != "given":
        dataset = with_fair_held_out(dataset)  # its counts could tell the others by luck
        full = dataset.full
        margins = np.concatenate([margins[:m], model.scorer.margins(dataset.unseen.triples)])
    decided = margin_errors(model.thresholds.apply(margins, full.triples[:, 1]), full.labels)
    first_test = m + dataset.valid.size
    first_unseen = first_test if model.config.uses_validation else m
    commoner = dataset.train.labels.mean() >= 0.5
    return {
        "empirical_loss": empirical,
        "expected_loss": _rate(wrong),
        "generalization_error": _rate(wrong) - empirical,
        "same_margin_gap": _rate(wrong) - _rate(wrong[:m]),
        "unseen_error": _rate(decided[first_unseen:]),
        "majority_error": _rate(full.labels[first_unseen:] != commoner),
        "test_accuracy": 1 - _rate(decided[first_test:]),
    }


@functools.partial(jax.jit, static_argnames="m")
def _terms(
    network: Network,
    weights: Weights,
    triples: Array,
    margin: Array,
    loss: Array,
    m: int,
    delta: float,
) -> dict[str, Any]:
    f = measure_factors(network, weights, m, len(triples))
    logs = {
        "order_term": log_order_term(f, margin, delta),
        "simplified_term": log_simplified_term(f),
        "eta": f.log_eta,
        "zeta": f.log_zeta,
    }
    for name, bound in {
        "margin": explicit_bound(network, weights, m, len(triples), margin, delta),
        "tight": tight_bound(network, weights, triples, m, margin, delta, chunk=EDGE_CHUNK),
    }.items():
        logs[f"{name}_bound"] = jnp.logaddexp(jnp.log(loss), bound.log_gap)
        logs |= {f"{name}_{factor}": x for factor, x in bound.breakdown._asdict().items()}
    plain = {"s": f.s, "sum_k_r": f.k_r.sum(), "kappa": f.kappa, "tau": f.tau, "theta": f.theta}
    return {
        "N_w": f.N_w,
        "d": f.d,
        **plain,
        **{f"log10_{k}": x / math.log(10) for k, x in logs.items()},
    }


def _margin_terms(model: Model, dataset: Dataset, loss: float, delta: float) -> dict[str, float]:
    arguments = (dataset.full.triples, model.config.margin, loss, dataset.train.size, delta)
    with in_float64():
        terms = _terms(*widened((model.network, model.weights)), *arguments)
        return {name: value.item() for name, value in terms.items()}


def _measured_terms(model: Model, dataset: Dataset, delta: float, draws: int) -> dict[str, float]:
    result = measured_bound(model, dataset, delta=delta, draws=draws)
    return {
        "log10_measured_bound": math.log10(result.bound),
        "measured_unseen_bound": result.weights.unseen,
        "memoriser_bound": result.memoriser.overall,
        "measured_is_guarantee": result.is_guarantee,
        "measured_kl": result.kl,
        "measured_noisy_error": result.noisy_error,
        "measured_disagreement": result.disagreement,
    }


def measure(
    model: Model, dataset: Dataset | None = None, delta: float = 0.05, *, draws: int = 16
) -> dict[str, float]:
    """The errors of a model trained on `dataset`, and its bound terms, in float64.

    The keys are the sweep's columns (docs/sweeps.md). The margin bounds hold only as if the split
    were uniform and the message graph fixed before it. `measured_is_guarantee` says whether the
    measured bound's assumptions hold. It runs `draws` noisy networks, and 0 leaves it out.
    """
    check_delta(delta)
    dataset = data_of(model, dataset)
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(model.weights)):
        raise DivergedError("Some weights are not finite, so no bound holds. Train again.")
    result = {**_errors(model, dataset), "parameters": model.network.architecture.num_parameters}
    if model.config.own_methods:
        result["reads_outside_data"] = outside_data(model.network, model.config) is not None
    if model.config.on_query and dataset.unseen.size:
        fair = fair_errors(model, dataset, dataset.unseen)(model.weights.params)
        result |= {"fair_error": fair.error, "fair_floor": fair.floor}
    counts_nothing = model.config.on_query and model.config.graph_share == 1
    if draws and not counts_nothing and dataset.train.size and dataset.unseen.size:
        result |= _measured_terms(model, dataset, delta, draws)
    if model.network.architecture.decoder_reads_graph:
        return result
    try:
        result |= _margin_terms(model, dataset, result["empirical_loss"], delta)
    except InputError as error:
        logging.getLogger("reed_jax").warning("No bound terms: %s", error)
    return result
