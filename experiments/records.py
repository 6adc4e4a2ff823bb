"""What is stored about one run."""

import importlib.metadata
import logging
import pathlib
import platform
from typing import Any

import jax
import numpy as np

import reed_jax
from experiments.grid import Job
from experiments.store import Record
from reed_jax.bounds import max_unseen_errors

_CURVE_POINTS = 100


def _curve(losses: tuple[float, ...]) -> list[tuple[int, float]]:
    epochs = np.unique(np.linspace(1, len(losses), min(len(losses), _CURVE_POINTS)).astype(int))
    return [(int(epoch), losses[epoch - 1]) for epoch in epochs]


def _error(margins: np.ndarray, labels: np.ndarray) -> float:
    """A margin of zero, or one that is not a number, is wrong."""
    return float(np.mean(~(margins * (2 * labels - 1) > 0)))


def _certified(job: Job) -> Record:
    assert job.certify is not None
    result = reed_jax.certify_split(
        job.dataset, job.config, job.certify.replace(delta=job.claim_delta)
    )
    certificate = result.certificate
    row = {
        "certified_unseen_error": certificate.bound,
        "certified_model_unseen_error": _error(result.margins, job.dataset.unseen.labels),
        "is_guarantee": certificate.is_guarantee,
    }
    return {"row": row, "certificate": certificate.as_dict()}


def _holds_out_validation(job: Job) -> bool:
    """Whether the validation triples are a uniform draw from the unseen ones, and went unread."""
    data = job.dataset
    has_both = data.valid.size > 0 and data.test.size > 0
    return has_both and not job.config.uses_validation and reed_jax.is_as_drawn(data)


def _measured(job: Job, model: "reed_jax.Model") -> Record:
    history = model.history
    options: dict[str, Any] = {} if job.measures_noise else {"draws": 0}
    row = reed_jax.measure(model, job.dataset, delta=job.claim_delta, **options)
    row |= {"sweep_delta": job.delta, "run_delta": job.delta * job.share}
    row |= {k: getattr(history, k) for k in ("kept_epoch", "compile_seconds", "train_seconds")}
    train, ranks = job.dataset.train, job.config.monitor == "mrr"
    row["training_error"] = _error(model.margins(train.triples), train.labels)
    validation = reed_jax.measure_validation(model, job.dataset, ranking=ranks)
    row |= {f"validation_{k}": v for k, v in validation.items()}
    if _holds_out_validation(job) and not row.get("reads_outside_data"):
        valid, test = job.dataset.valid.size, job.dataset.test.size
        errors = round(validation["error"] * valid)
        most = max_unseen_errors(errors, valid, test, job.claim_delta)
        row["validation_unseen_bound"] = max(
            (errors + most) / (valid + test), row.get("fair_floor", 0)
        )
    if ranks and job.dataset.test.labels.any():
        row |= {f"test_{k}": v for k, v in reed_jax.rank(model, job.dataset).items()}
    if job.test_on:
        moved = reed_jax.transfer(model, job.test_on)
        row |= {f"new_graph_{k}": v for k, v in reed_jax.rank(moved).items()}
    extra = _certified(job) if job.certify else {"row": {}}
    return {**extra, "row": row | extra["row"], "curve": _curve(history.losses)}


def make_record(
    job: Job, outcome: "reed_jax.Model | Exception", model_folder: pathlib.Path | None = None
) -> Record:
    """Measures a trained model, and saves it in any `model_folder`.

    A run that ended in an error has its message, and no figures.
    """
    record: Record = {"row": {}}
    if not isinstance(outcome, Exception):
        try:
            measured = _measured(job, outcome)
            if model_folder is not None:
                reed_jax.save_model(outcome, model_folder, overwrite=True)
            record = measured
        except Exception as error:  # one run's failure must not end the sweep
            outcome = error
    status: dict[str, Any] = {"status": "ok"}
    if isinstance(outcome, Exception):
        diverged = isinstance(outcome, reed_jax.DivergedError)
        status = {
            "status": "diverged" if diverged else "failed",
            "error": str(outcome) or repr(outcome),
        }
        logging.getLogger("reed_jax").warning("Run %s %s: %s", job.key, *status.values())
    row = {
        **job.description,
        **status,
        **record["row"],
        "split": job.dataset.split,
        "m": job.dataset.train.size,
        "N": job.dataset.full.size,
        "key": job.key,
        "device": jax.local_devices()[0].device_kind,
        "python_version": platform.python_version(),
        "reed_jax_version": reed_jax.__version__,
        **{f"{name}_version": importlib.metadata.version(name) for name in ("jax", "optax")},
    }
    return {**record, "row": row}
