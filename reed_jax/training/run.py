"""One training run on the host: it feeds the compiled loop, checks it and stops it."""

import dataclasses
import itertools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from reed_jax.errors import DivergedError
from reed_jax.evaluation.thresholds import fit_thresholds
from reed_jax.models.architecture import resolve
from reed_jax.models.leaves import Weights
from reed_jax.models.model import History, Model, Thresholds
from reed_jax.models.network import Network, build_network
from reed_jax.models.scorer import Scorer
from reed_jax.options.config import Config
from reed_jax.records import Dataset
from reed_jax.training.cost import check_memory
from reed_jax.training.inputs import (
    StaticOptions,
    TracedOptions,
    TrainingArrays,
    batch_stream,
    training_arrays,
)
from reed_jax.training.loop import (
    MAX_STEPS,
    Objective,
    State,
    compiled_steps,
    init_state,
    next_batches,
)
from reed_jax.training.objective import batch_loss
from reed_jax.training.placement import placed
from reed_jax.training.validation import check_validation, validation_metric

_COMPILING = threading.Lock()  # so that threads which need one program compile it once


class Untrained(NamedTuple):
    """A model before it has weights."""

    config: Config  # resolved
    facts: np.ndarray
    network: Network


def untrained_model(dataset: Dataset, config: Config) -> Untrained:
    """Builds the message graph from the first `graph_share` of the training facts."""
    config = resolve(config, has_features=dataset.entity_features is not None)
    facts = dataset.train.positives
    facts = facts[: int(len(facts) * config.graph_share) if config.layers else 0]
    network = build_network(
        config,
        facts,
        dataset.num_entities,
        dataset.num_relations,
        entity_features=dataset.entity_features,
        relation_features=dataset.relation_features,
    )
    return Untrained(config, facts, network)


_initial_state = jax.jit(init_state, static_argnums=0)
_all_finite = jax.jit(lambda tree: [jax.numpy.isfinite(x).all() for x in jax.tree.leaves(tree)])


class Run:
    """Call `advance` until `done`, then `model`. The result does not depend on interruptions.

    `pool` is as in `training_arrays`. `weights` replace the seed's initial ones. `objective` and its
    `extra` arrays replace the configured loss.
    """

    num_devices = 1

    def __init__(
        self,
        dataset: Dataset,
        plan: Untrained,
        *,
        pool: np.ndarray | None = None,
        weights: Weights | None = None,
        objective: Objective = batch_loss,
        extra: Any = None,
    ) -> None:
        self.dataset, self.plan, self.config = dataset, plan, (config := plan.config)
        check_validation(config, dataset.valid)
        check_memory(plan.network, config, dataset.train, self.num_devices)
        self.static, self.traced, self.objective = (
            StaticOptions.of(config),
            TracedOptions.of(config),
            objective,
        )
        arrays = training_arrays(plan.network, config, dataset.train, pool)._replace(extra=extra)
        self.arrays, self.state = self._start(arrays, weights)
        self.step, self.steps = 0, config.epochs * config.batches
        self.compile_seconds = self.train_seconds = 0.0
        self._stream = batch_stream(dataset.train, config, 0)
        self._losses = np.zeros(config.epochs)
        self._checks: list[tuple[int, float]] = []
        self._best: Weights | None = None
        self._compiled: Callable[..., tuple[State, jax.Array]] | None = None

    def _start(
        self, arrays: TrainingArrays, weights: Weights | None
    ) -> tuple[TrainingArrays, State]:
        return arrays, _initial_state(self.static, arrays, self.traced, weights)

    def _whole(self, tree: Any) -> Any:
        """Part of the state, as arrays that this process can read."""
        return tree

    @property
    def _best_check(self) -> int:
        return int(np.argmax([value for _, value in self._checks]))

    @property
    def done(self) -> bool:
        stale = self._checks and len(self._checks) - 1 - self._best_check >= self.config.patience
        return bool(stale) or self.step >= self.steps

    def next_work(self) -> tuple[Any, np.int32]:
        """The batches of the next call of the compiled loop, and how many there are."""
        interval = self.config.check_every * self.config.batches
        count = min(MAX_STEPS, self.steps - self.step)
        count = min(count, interval - self.step % interval) if self.config.patience else count
        return next_batches(self._stream, count), np.int32(count)

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        with _COMPILING:
            return compiled_steps.lower(self.static, self.objective, *arguments).compile()

    def advance(self) -> None:
        batches, count = self.next_work()
        arguments = (self.arrays, self.traced, self.state, batches, count)
        if self._compiled is None:
            start = time.perf_counter()
            self._compiled = self.compile(*arguments)
            self.compile_seconds += time.perf_counter() - start
        start = time.perf_counter()
        self.state, losses = self._compiled(*arguments)
        self.record(np.asarray(losses)[:count])
        self.train_seconds += time.perf_counter() - start

    def record(self, losses: np.ndarray) -> None:
        """Books the losses of the steps just taken, and validates if a check is due."""
        config = self.config
        epochs = (self.step + np.arange(len(losses))) // config.batches
        np.add.at(self._losses, epochs, losses.astype(np.float64) / config.batches)
        self.step += len(losses)
        for epoch in epochs[~np.isfinite(losses)][:1]:
            raise self._diverged(epoch + 1)
        due = self.step % (config.check_every * config.batches) == 0 or self.step == self.steps
        if config.patience and due:
            self._checks.append((self.step // config.batches, self._validate()))
            if self._best_check == len(self._checks) - 1:
                self._best = jax.tree.map(jax.numpy.copy, self._whole(self.state.weights))

    def _diverged(self, epoch: int) -> DivergedError:
        return DivergedError(
            f"Training diverged by epoch {epoch}: the loss or a weight is not finite. Use a "
            "smaller --learning-rate or --norm, or --aggregator mean in place of sum."
        )

    def _thresholds(self, margins: np.ndarray) -> Thresholds:
        return fit_thresholds(margins, self.dataset.valid, self.dataset.num_relations)

    def _validate(self) -> float:
        scorer = Scorer(self.plan.network, self._whole(self.state.weights), float64=False)
        data = self.dataset
        return validation_metric(scorer, self.config, data.train, data.valid, data.num_relations)

    def model(self) -> Model:
        """The model at the best check, or at the last step if there were no checks."""
        epochs, weights = (
            self.step // self.config.batches,
            self._best or self._whole(self.state.weights),
        )
        if not all(_all_finite(weights)):
            raise self._diverged(epochs)
        kept = self._checks[self._best_check][0] if self._checks else epochs
        losses, seconds = self._losses[:epochs].tolist(), (self.compile_seconds, self.train_seconds)
        history = History(tuple(losses), tuple(self._checks), kept, *seconds)
        (config, facts, network), zeros = self.plan, Thresholds.zero(self.dataset.num_relations)
        model = Model(config, self.dataset.vocabulary, facts, network, weights, zeros, history)
        if config.thresholds == "zero":
            return model
        thresholds = self._thresholds(model.margins(self.dataset.valid.triples))
        return dataclasses.replace(model, thresholds=thresholds)

    def snapshot(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs, as named arrays."""
        trees = {"state": self._whole(self.state), "best": self._best}
        arrays = {f"{k}.{i}": x for k, t in trees.items() for i, x in enumerate(jax.tree.leaves(t))}
        arrays |= {"losses": self._losses, "checks": np.reshape(self._checks, (-1, 2))}
        arrays["seconds"] = np.array([self.compile_seconds, self.train_seconds])
        return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Continues from a snapshot of a run with the same data and options."""

        def read(name: str, like: Any) -> Any:
            stored = (np.array(arrays[f"{name}.{index}"]) for index in itertools.count())
            return jax.tree.map(lambda x: placed(next(stored).reshape(x.shape), x.sharding), like)

        self.state = read("state", self.state)
        self._best = read("best", self._whole(self.state.weights)) if "best.0" in arrays else None
        self._losses = np.array(arrays["losses"])
        self._checks = [(int(epoch), float(value)) for epoch, value in arrays["checks"]]
        self.compile_seconds, self.train_seconds = map(float, arrays["seconds"])
        self.step = int(self.state.step)
        self._stream = batch_stream(self.dataset.train, self.config, self.step)

    def finish(self, on_progress: "Callable[[Run], None] | None" = None) -> Model:
        while not self.done:
            self.advance()
            if on_progress:
                on_progress(self)
        return self.model()
