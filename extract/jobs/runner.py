"""The one runner for commands that run a model and store what it gives: `finetune`, `erase` and `generate`.

A new one is a subclass of `ModelCommand`, and an analysis that scores its results.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.core.settings.study import Study
from probestore.extract.jobs import relatives
from probestore.extract.jobs.labelled_words import LabelledWords
from probestore.extract.models.loading import freeing, identity
from probestore.extract.models.loading.source import Source
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.store.records import Notes, Result, Update, Weights
from probestore.store.repository import Repository


@dataclass(frozen=True)
class ModelToRun:
    """A model that has been found and hashed, and is not loaded yet."""

    source: Source
    weights: Weights

    @cached_property
    def tokenizing(self) -> Tokenizing:
        return Tokenizing(self.source.model, self.weights.revision)

    @property
    def settings(self) -> dict[str, Any]:
        """What stands for it among the settings of a result."""
        return identity.as_settings(self.weights)


@dataclass(frozen=True)
class Step:
    """One model on one piece of data."""

    results: Sequence[Result]  # All that it gives, stored or not.
    data: LabelledWords | None  # The corpus whose test split is stored beside them, if there is one.


@dataclass(frozen=True)
class Computed:
    result: Result
    tables: Mapping[str, pd.DataFrame]
    notes: Notes


Outputs = Generator[Computed, None, None]
S = TypeVar("S", bound=Step)


class ModelCommand(ABC, Generic[S]):
    """What one command does with each model. Its `__init__` reads its data, and adds to `failures` what it cannot."""

    def __init__(self, study: Study, repository: Repository) -> None:
        self.study, self.repository = study, repository
        self.failures: list[str] = []

    @abstractmethod
    def plan(self, model: ModelToRun) -> Sequence[S]:
        """List a model's steps without loading its weights, or refuse the model."""

    def missing(self, step: S) -> list[Result]:
        """List the results of a step that have yet to be computed."""
        return [result for result in step.results if not result.is_done(self.repository.path)]

    def load(self, model: ModelToRun, steps: Sequence[S]) -> Any:
        """Load what the unfinished `steps` share. By default that is nothing, and `compute` gets the model itself."""
        return model

    @abstractmethod
    def compute(self, loaded: Any, step: S, missing: Sequence[Result]) -> Outputs:
        """Yield each missing result. It is stored before this goes on."""

    def finish(self, step: S) -> None:
        """Do what remains once all of a step's results are stored, by this run or an earlier one."""


@contextmanager
def run(command: ModelCommand[Any]) -> Iterator[list[Result]]:
    """Run a command on each of its study's models, and give the results of the steps that finished.

    A model that fails adds to `command.failures`, and does not stop the others. Until the block ends, as after
    scoring, no other command deletes the results.
    """
    study, repository = command.study, command.repository
    finished: list[Result] = []
    with ExitStack() as in_use:
        for model, weights, fp32_because in relatives.identify(study.chosen_models(), repository, command.failures):
            to_run = ModelToRun(Source(model, weights.revision, study, fp32_because=fp32_because), weights)
            try:
                with explaining_lack_of_memory(model.name):
                    for results in _run_model(command, to_run, in_use):
                        finished += results
            except ProbestoreError as error:
                command.failures.append(str(error))
            freeing.free_networks()
        yield finished


def _run_model(command: ModelCommand[S], model: ModelToRun, in_use: ExitStack) -> Iterator[Iterable[Result]]:
    """Yield the results of each step as it ends. The model is loaded when one is first missing."""
    repository, steps, loaded = command.repository, command.plan(model), None

    @cache
    def keep_from_deletion() -> None:
        in_use.enter_context(repository.using(result for step in steps for result in step.results))

    if repository.exists():  # A new store waits for its first result, so that a model that fails leaves no folder.
        keep_from_deletion()
    for position, step in enumerate(steps):
        update = step.data.update(repository) if step.data else Update()
        update = replace(update, models={model.source.model.name: model.weights}, results=step.results)
        with repository.writing(update) as writer:
            if missing := command.missing(step):
                repository.require_writable()
                loaded = loaded or command.load(model, list(filter(command.missing, steps[position:])))
                with closing(command.compute(loaded, step, missing)) as outputs:
                    for computed in outputs:
                        model.source.model.require_unchanged()
                        keep_from_deletion()
                        writer.write(computed.result, computed.tables, computed.notes)
                freeing.free_networks()
        command.finish(step)
        yield step.results


@contextmanager
def explaining_lack_of_memory(model: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        remedy = "Close other programs, or set a lower --max-memory."
        raise ProbestoreError(f"{model} ran out of memory. {remedy}") from None
