"""Run a command that stores what each model gives, as `generate`, `likelihood` and `erase` do.

A command is a subclass of `ModelCommand`. It says which results a model should give (`plan`), and computes those that
the store lacks (`compute`). `run` does the rest. For each model it:

1. finds and hashes the model, and refuses it if the command cannot use its kind;
2. calls `plan`, and says which stored results the new ones will hide;
3. calls `compute` only if a result is missing, so that a rerun loads no weights;
4. writes each result as it is yielded, after checking that the model's files have not changed;
5. frees the device. If the model failed, it notes the error and goes on to the next.

CONTRIBUTING.md lists the files to touch for a new command. Begin with a copy of
`extract/generation/generate_command.py`, and change its `name`, `plan` and `compute`.

The *store* is the folder of results, which `repository` reads and writes. It shows only the *current* version of each
model and result, and hides the others. A *study* is the command's settings, and a *service* is a model behind an API.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.core.settings.study import Study
from probestore.extract.jobs import fp32_reasons
from probestore.extract.jobs.labelled_words import LabelledWords
from probestore.extract.models.loading import freeing
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.model_kinds import ModelKind, identify_models, note_failure
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.store.records import Notes, Result, Update, Weights
from probestore.store.repository import Repository


@dataclass(frozen=True)
class ModelToRun:
    """A model that has been found and hashed, but not loaded."""

    kind: ModelKind  # What it can do as a checkpoint or a service, such as `kind.sample`.
    source: ModelSource  # What the code that loads a checkpoint takes: the model, its revision and the study.
    weights: Weights  # Its version, as the store records it.

    @property
    def name(self) -> str:
        """The name that its results are stored under."""
        return self.source.model.name

    @cached_property
    def tokenizing(self) -> ModelTokenizers:
        """A checkpoint's tokenizer, which is loaded when it is first used."""
        return ModelTokenizers(self.source.model, self.weights.revision)

    @property
    def settings(self) -> dict[str, Any]:
        """The entries that identify the model in a result's settings. Every result needs them. They hold no path."""
        return {"source": self.weights.source, "revision": self.weights.revision, "options": self.weights.options}


@dataclass(frozen=True, kw_only=True)
class Step:
    """A share of one model's work, such as one language. Subclass it to carry more from `plan` to `compute`.

    Attributes
    ----------
    results
        All that the step gives, whether stored or not. A `Result` holds no data: it is a key and settings, from which
        its address in the store follows. They become current together, when the step ends.
    test_data
        The labelled corpus that the results are scored on, if there is one. Its test split is stored beside them.
    """

    results: Sequence[Result]
    test_data: LabelledWords | None = None


@dataclass(frozen=True)
class Computed:
    """One result with its data, ready to be written."""

    result: Result
    tables: Mapping[str, pd.DataFrame]  # By name. `Result.read` gives the one that is named `result.part`.
    notes: Notes  # Facts that are stored beside the tables, for the analysis and the report.


Outputs = Generator[Computed, None, None]
StepT = TypeVar("StepT", bound=Step)


class ModelCommand(ABC, Generic[StepT]):
    """What one command does with each model. A subclass sets `name`, and implements `plan` and `compute`.

    Its `__init__` reads the data. Raise a `ProbestoreError` there to stop the command, and in any other method to give
    up on one model.

    Attributes
    ----------
    name
        The command as the user types it. Any checkpoint is accepted. Another kind of model is refused, unless its
        class in `extract/models/model_kinds.py` lists this name.
    failures
        A message for each model or corpus that could not be used. The caller raises them together at the end.
    """

    name: ClassVar[str]

    def __init__(self, study: Study, repository: Repository) -> None:
        self.study = study
        self.repository = repository
        self.failures: list[str] = []

    @abstractmethod
    def plan(self, model: ModelToRun) -> Sequence[StepT]:
        """Return a model's steps, without loading its weights."""

    @abstractmethod
    def compute(self, model: Any, step: StepT, missing: Sequence[Result]) -> Outputs:
        """Yield each of a step's `missing` results. Each is stored before the next is asked for.

        `model` is the `ModelToRun`, unless the command overrides `load`. It is then what `load` returned.
        """

    # Most commands need not override the rest.

    def load(self, model: ModelToRun, steps: Sequence[StepT]) -> Any:
        """Return what `compute` gets as its model. Override this to load weights once for all unfinished `steps`."""
        return model

    def missing(self, step: StepT) -> list[Result]:
        """Return the results of a step that have yet to be computed."""
        return [result for result in step.results if not result.is_done(self.repository.path)]

    def finish(self, step: StepT) -> None:
        """Do what remains once all of a step's results are stored, whether by this run or by an earlier one."""


@contextmanager
def run(command: ModelCommand[Any]) -> Iterator[list[Result]]:
    """Run a command on each of its study's models, and give the results of the steps that finished.

    A model that fails adds to `command.failures`, and does not stop the others. No other command can delete the results
    until the `with` block ends, so score them inside it.
    """
    finished: list[Result] = []
    with ExitStack() as deletion_locks:
        for model in _find_models(command):
            with _noting_failure(command, model):
                for step in _run_steps(command, model, deletion_locks):
                    finished += step.results
            freeing.free_networks()
        yield finished


def plan_steps(command: ModelCommand[StepT]) -> Iterator[Sequence[StepT]]:
    """Yield each model's steps, for a dry run. A model that cannot be used adds to `command.failures`."""
    for model in _find_models(command):
        steps: Sequence[StepT] = ()
        with _noting_failure(command, model):
            steps = command.plan(model)
        yield steps


def _find_models(command: ModelCommand[Any]) -> Iterator[ModelToRun]:
    """Yield each of the study's models that can be found and that the command takes. Others add to its `failures`."""
    study = command.study
    repository = command.repository
    models = identify_models(study.chosen_models(), repository, command.failures)
    weights_by_name = repository.versions.current_models | {kind.model.name: weights for kind, weights in models}
    for kind, weights in models:
        refusal = kind.refusal(command.name)
        if refusal:
            command.failures.append(refusal)
            continue
        # A model that is compared with a near copy, as a LoRA adapter is with its base, must not be rounded to 16 bits
        # by `--precision auto`.
        fp32_because = fp32_reasons.why_fp32(kind.model.name, weights_by_name)
        yield ModelToRun(kind, ModelSource(kind.model, weights.revision, study, fp32_reason=fp32_because), weights)


@contextmanager
def _noting_failure(command: ModelCommand[Any], model: ModelToRun) -> Iterator[None]:
    """If the block fails for one model, add the error to `command.failures` and go on."""
    try:
        with explaining_lack_of_memory(model.name):
            yield
    except ProbestoreError as error:
        note_failure(model.source.model, str(error), command.failures)


def _run_steps(command: ModelCommand[StepT], model: ModelToRun, deletion_locks: ExitStack) -> Iterator[StepT]:
    """Run one model's steps, and yield each as it ends. The model is loaded when a result is first missing."""
    repository = command.repository
    steps = command.plan(model)
    all_results: list[Result] = []
    for step in steps:
        all_results += step.results
    # Locking creates the store's folder. A new store waits for its first result, so that a failure leaves no folder.
    is_locked = repository.exists()
    if is_locked:
        deletion_locks.enter_context(repository.using(all_results))
    loaded = None
    for position, step in enumerate(steps):
        with repository.writing(_update_for(step, model, repository)) as writer:
            missing = command.missing(step)
            if missing:
                repository.require_writable()
                if loaded is None:
                    unfinished_steps = [later for later in steps[position:] if command.missing(later)]
                    loaded = command.load(model, unfinished_steps)
                with closing(command.compute(loaded, step, missing)) as outputs:
                    for computed in outputs:
                        model.source.model.require_unchanged()  # Raises if its files changed after hashing.
                        if not is_locked:
                            deletion_locks.enter_context(repository.using(all_results))
                            is_locked = True
                        writer.write(computed.result, computed.tables, computed.notes)
                freeing.free_networks()
        command.finish(step)
        yield step


def _update_for(step: Step, model: ModelToRun, repository: Repository) -> Update:
    """Return what a step makes current in the store: this version of the model, the results, and any test split."""
    update = step.test_data.make_update(repository) if step.test_data else Update()
    return replace(update, models={model.name: model.weights}, results=step.results)


@contextmanager
def explaining_lack_of_memory(model_name: str) -> Iterator[None]:
    """Turn an out-of-memory error in the block into a `ProbestoreError` that names a remedy."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        remedy = "Close other programs, or set a lower --max-memory."
        raise ProbestoreError(f"{model_name} ran out of memory. {remedy}") from None
