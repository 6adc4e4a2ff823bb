"""Describes what a release promises, as plain data, so that two releases can be compared."""

import dataclasses
import functools
import importlib
import inspect
import re
import subprocess
import sys

import jax
import numpy as np

import reed_jax
from experiments.grid import DEFAULT_GRID, Job, expand
from tests import small

MODULES = ("reed_jax", "reed_jax.bounds", "reed_jax.certificates", "reed_jax.extend")
VERBS = ("inspect", "fit", "evaluate", "predict", "export", "sample", "certify")
COMMANDS = (*(f"reed_jax {verb}" for verb in VERBS), "experiments.sweep", "experiments.report")
OPTIONS = ("Config", "CertifyOptions", "ReadOptions", "SplitOptions")
ENCODERS = ("r-gcn", "wgcn", "compgcn-sub", "compgcn-mult", "compgcn-corr")
DECODERS = (
    *("transe", "transh", "transr", "rotate", "pairre", "rescal"),
    *("distmult", "hole", "complex", "analogy", "simple", "quate"),
)
MODELS = {
    "td": {},
    "sm": {"decoder": "sm", "layers": 1},
    "features": {"inputs": "features"},
    "embedding": {"inputs": "embedding", "layers": 1},
    "no layers": {"inputs": "one-hot", "layers": 0},
    **{sharing: {"sharing": sharing, "layers": 1} for sharing in ("shared", "basis", "block")},
    **{name: {"encoder": name, "layers": 1, "decoder": "transe"} for name in ENCODERS},
    **{name: {"decoder": name, "layers": 0} for name in DECODERS},
}
RUNS = {
    "full batch": {"layers": 2},
    "batches": {"decoder": "complex", "layers": 0, "batches": 3, "negatives": 3, "dropout": 0.2},
    "neighbours": {"decoder": "sm", "layers": 1, "neighbours": 2, "batches": 2},
    "penalty": {"layers": 1, "bound_penalty": 0.1, "weight_decay": 0.1, "schedule": "cosine"},
}


def parameters(function):
    """The name, kind and default of each parameter. Only plain defaults are spelt out."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, str | int | float | None) else "some"

    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each.default)] for each in found]


def _members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("reed_jax")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    names |= {"__call__"} & {name for base in ours for name in vars(base)}
    values = {name: getattr(kind, name, None) for name in sorted(names)}
    return {k: parameters(v) if inspect.isfunction(v) else None for k, v in values.items()}


def names():
    """Each public name, and each public member of a class, with its parameters if it has any."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_error = isinstance(value, type) and issubclass(value, Exception)
            found[path] = parameters(value) if callable(value) and not is_error else None
            if isinstance(value, type):
                found |= {f"{path}.{k}": v for k, v in _members(value).items()}
            if hasattr(value, "_fields"):
                found[f"{path}.{len(value._fields)} fields to unpack"] = None
    return found


def flags(command):
    arguments = [sys.executable, "-m", *command.split(), "--help"]
    text = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE)
    return sorted({flag for line in lines for flag in re.findall(r"(?<!\w)--?[\w-]+", line)})


def options():
    """Each option's default, and the values that it accepts if they are a list."""
    return {
        f"{kind}.{field.name}": [field.default, list(field.metadata["choices"] or ())]
        for kind in OPTIONS
        for field in dataclasses.fields(getattr(reed_jax, kind))
    }


def model(name):
    """The leaves of a small model, and numbers that depend on all of its initial weights."""
    network, _ = small.model(**MODELS[name])

    @jax.jit
    def start(network):
        weights = reed_jax.init_weights(network, jax.random.key(3))
        return weights, reed_jax.scores(network, weights, small.dataset().test.triples[:3])

    weights, scores = jax.device_get(start(network))
    groups = weights._asdict().items()
    leaves = {f"{group}/{k}": x for group, arrays in groups for k, x in arrays.items()}
    return {
        "shapes": {k: list(x.shape) for k, x in leaves.items()},
        "sums": {k: float(np.cos(np.arange(x.size)) @ x.ravel()) for k, x in leaves.items()},
        "scores": scores.tolist(),
    }


def losses(name):
    config = reed_jax.Config(dim=4, epochs=4, norm=2, learning_rate=0.02, seed=5, **RUNS[name])
    return list(reed_jax.train(small.dataset(), config).history.losses)


@functools.cache
def identities():
    """The fingerprints of data, and the keys under which a sweep stores runs."""
    umls = reed_jax.load_dataset("umls")
    data = (umls, reed_jax.resplit(umls, 7), small.dataset(features=True))
    certified = Job(umls, reed_jax.Config(dim=8), reed_jax.CertifyOptions(method="best"))
    jobs = [*expand([{**DEFAULT_GRID, "aggregator": ["mean"]}], umls, [None]), certified]
    return {"fingerprints": [x.fingerprint for x in data], "run keys": [job.key for job in jobs]}
