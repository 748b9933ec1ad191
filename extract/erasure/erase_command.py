"""The `erase` command: store a language model's losses after a word label is erased from one of its layers.

A *word task* gives each word a label, as `pos` does, and a *study* is the command's settings. A *result* is a stored
folder of tables, which a `Repository` reads and writes. There is one for each model, task, language, layer and seed,
and its `slot` holds those values. For a masked language model, the seed also chooses which words are masked.

`extract/jobs/runner.py` calls the methods of `Erase`. `analysis/analyses/erasure.py` holds the settings, and afterwards
scores the stored losses.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from probestore.common.errors import ProbestoreError, join_names, raise_failures
from probestore.common.messages import progress, say, warn
from probestore.core.settings.study import Study
from probestore.declarations.score_warnings import format_warnings
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.erasure.erasable_model import ErasableModel
from probestore.extract.erasure.erasure_job import ErasureJob
from probestore.extract.erasure.measuring import LossMeter
from probestore.extract.jobs.labelled_words import LabelledWords, find_word_tasks, is_word_task
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.models.encoder import Advance, StartOver
from probestore.extract.models.loading.inspection import inspect_model
from probestore.extract.models.runtime.language_model import LanguageModel, require_head
from probestore.extract.recipes import Erasing
from probestore.store.records import Result
from probestore.store.repository import Repository

_MIN_DISTINCT_LABELS = {"train": 2, "dev": 1, "test": 1}


@dataclass(frozen=True, kw_only=True)
class _EraseStep(Step):
    """One model on one task in one language."""

    job: ErasureJob


class Erase(ModelCommand[_EraseStep]):
    """Erase each of a study's word tasks from each of its models. `erasing` is the analysis with its settings.

    `failures` collects a message for each corpus or task that cannot be used, and `missing(step)` lists the step's
    results that are not yet stored. Both come from `ModelCommand`.
    """

    name = "erase"

    def __init__(self, study: Study, repository: Repository, erasing: Erasing) -> None:
        super().__init__(study, repository)
        self._erasing = erasing
        splits, unavailable = load_corpora(study)
        self.failures += unavailable.values()
        self._datasets = self._choose_datasets(splits)
        if not self._datasets and self.failures:
            raise_failures(self.failures, "Nothing can be erased:")
        if not self._datasets:
            raise ProbestoreError(
                "Erasure needs a label on single words. Name it with --task, not --of: pos, ner, or one column or "
                "feature, such as deprel or Number."
            )

    def _choose_datasets(self, splits: Sequence[Split]) -> list[LabelledWords]:
        """Return the word tasks that can be erased. Those that lack a split or labels add to `failures`."""
        candidates = find_word_tasks(splits)
        left_out = []
        for split in splits:
            for task in split.tasks:
                if not is_word_task(task) and task.name in self.study.named_tasks:
                    left_out.append(task.name)
        if candidates and left_out:
            say(f"Erasure needs a label on single words, so it leaves out {join_names(left_out)}.")
        datasets = []
        for data in candidates:
            failure = data.explain_missing_splits("erasure") or _explain_missing_labels(data)
            if failure:
                self.failures.append(failure)
            else:
                datasets.append(data)
        return datasets

    def plan(self, model: ModelToRun) -> list[_EraseStep]:
        """Return a step for each task and language. Raise if the model has no output layer to predict tokens with."""
        revision = model.weights.revision
        # `with_languages` adds the training languages from the model's card. The head is the output layer.
        source = replace(model.source, model=model.kind.with_languages(revision), with_head=True)
        require_head(source)
        model_info = inspect_model(source.model, revision, source.config, model.tokenizing.loaded)
        self.study.check_layers(model.name, model_info.depth)
        steps = []
        for data in self._datasets:
            job = ErasureJob(source, model.settings, model.tokenizing, model_info, data, self._erasing)
            steps.append(_EraseStep(results=job.plan_results(self.repository), test_data=data, job=job))
        return steps

    def load(self, model: ModelToRun, steps: Sequence[_EraseStep]) -> ErasableModel:
        """Load the model once, in a precision that suits all the languages and layers still to be computed."""
        first_job = steps[0].job
        language_model = ErasableModel(first_job.source, first_job.subwords)
        layers: set[int] = set()
        for step in steps:
            layers.update(result.slot.layer or 0 for result in self.missing(step))
        language_model.choose_precision([step.job.sample_inputs() for step in steps], layers)
        return language_model

    def compute(self, model: LanguageModel, step: _EraseStep, missing: Sequence[Result]) -> Outputs:
        """Yield a table of losses for each missing layer and seed."""
        job = step.job
        activity = f"Erasing {job.data.task.name} from {job.source.name} on {job.data.description}"
        for warning in job.train_warnings:
            warn(f"{activity}: {format_warnings([warning])}.")
        results_by_mask = job.group_by_mask(missing)
        layer_count = sum(len(_layers_of(results)) for results in results_by_mask)
        with progress(activity, layer_count) as advance:
            for results in results_by_mask:
                yield from self._measure_until_done(model, replace(step, results=results), advance)

    def _measure_until_done(self, model: LanguageModel, step: _EraseStep, advance: Advance) -> Iterator[Computed]:
        """Compute a step's results. If the model runs out of memory or overflows, go on with those that remain.

        In either case the model raises `StartOver`, if it can try again with other settings, such as a wider precision.
        """
        while remaining := self.missing(step):
            recover: Callable[[], object] | None = None
            try:
                yield from _measure(step.job, model, remaining, advance)
                return
            except StartOver as start_over:
                recover = start_over.before_retry  # A function that reloads the model, or None.
            if recover:  # Outside the handler, where the error's traceback no longer holds the old weights.
                recover()


def _explain_missing_labels(data: LabelledWords) -> str:
    """Return a message if a split has too few distinct labels for erasure, and otherwise ""."""
    for split_name, minimum in _MIN_DISTINCT_LABELS.items():
        labels = set(data.words(split_name)["gold"].dropna()) - {""}  # `gold` is each word's label.
        if len(labels) < minimum:
            how_many = "a single" if labels else "no"
            return (
                f"{data.description} {split_name} has {how_many} {data.task.name} label, so there is nothing to erase. "
                "Check the labels."
            )
    return ""


def _layers_of(results: Sequence[Result]) -> list[int]:
    return sorted({result.slot.layer or 0 for result in results})


def _measure(job: ErasureJob, model: LanguageModel, results: Sequence[Result], advance: Advance) -> Iterator[Computed]:
    """Compute results that have the same words masked, a layer at a time."""
    seeds = sorted({result.slot.seed or 0 for result in results})
    splits = job.tokenised_splits(seeds[0])
    job.check_vocabulary(model, splits)
    meter = LossMeter(model, splits, seeds, job.data.task.metric.is_numeric, advance)
    for measured in meter.measure_layers(_layers_of(results)):
        # Facts to keep beside the table. `rank` counts the erased directions.
        notes = job.make_notes(model, measured.rank)
        for result in results:
            if result.slot.layer == measured.layer:
                yield Computed(result, {result.part: measured.losses_by_seed[result.slot.seed or 0]}, notes)
