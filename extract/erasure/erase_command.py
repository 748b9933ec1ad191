"""Erasure from start to end: a result of losses for each model, task, language, layer and seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from probestore.common.errors import ProbestoreError, listing, raise_failures
from probestore.common.messages import progress, say, warn
from probestore.core.settings.study import Study
from probestore.declarations.score_warnings import in_words
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.erasure.erasure_job import Job, Subject
from probestore.extract.erasure.measuring import Measuring
from probestore.extract.jobs.labelled_words import LabelledWords, labels_words, word_tasks_in
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.models.encoder import Advance, StartOver
from probestore.extract.models.loading.inspection import inspect_model
from probestore.extract.models.loading.model_cards import with_card_languages
from probestore.extract.models.runtime.language_model import LanguageModel, require_head
from probestore.extract.recipes import Erasing
from probestore.store.records import Result
from probestore.store.repository import Repository


@dataclass(frozen=True)
class _Erasure(Step):
    job: Job


class Erase(ModelCommand[_Erasure]):
    def __init__(self, study: Study, repository: Repository, erasing: Erasing) -> None:
        super().__init__(study, repository)
        splits, unavailable = load_corpora(study)
        self.failures += unavailable.values()
        self._erasing, self._datasets = erasing, list(_usable(study, splits, self.failures))
        if not self._datasets and not self.failures:
            raise ProbestoreError(
                "Erasure needs a label on single words. Name it with --task, not --of: pos, ner, or one column or "
                "feature, such as deprel or Number."
            )
        if not self._datasets:
            raise_failures(self.failures, "Nothing can be erased:")

    def plan(self, model: ModelToRun) -> list[_Erasure]:
        subject = _subject(model)
        jobs = [Job(subject, data, self._erasing) for data in self._datasets]
        return [_Erasure(job.cells(self.repository), job.data, job) for job in jobs]

    def load(self, model: ModelToRun, steps: Sequence[_Erasure]) -> LanguageModel:
        """Load the model in a precision that suits all that the steps lack."""
        first = steps[0].job
        loaded = LanguageModel(first.subject.source, first.subwords)
        layers = {result.slot.layer or 0 for step in steps for result in self.missing(step)}
        loaded.choose_precision([step.job.sample() for step in steps], layers)
        return loaded

    def compute(self, loaded: LanguageModel, step: _Erasure, missing: Sequence[Result]) -> Outputs:
        job = step.job
        what = f"{job.data.task.name} from {job.subject.source.name} on {job.data.place}"
        for caution in job.of_train:
            warn(f"Erasing {what}: {in_words([caution])}.")
        masks = job.sharing_a_mask(missing)
        layers = sum(len({result.slot.layer for result in results}) for results in masks)
        with progress(f"Erasing {what}", layers) as advance:
            for results in masks:
                while left := self.missing(replace(step, results=results)):
                    try:
                        yield from _measure(job, loaded, left, advance)
                    except StartOver as again:
                        first = again.first
                    else:
                        break
                    if first:  # Outside the handler, whose traceback holds the old weights.
                        first()


def _usable(study: Study, splits: Sequence[Split], failures: list[str]) -> Iterator[LabelledWords]:
    found = word_tasks_in(splits)
    others = [task.name for split in splits for task in split.tasks if not labels_words(task)]
    if found and (named := [name for name in others if name in study.named_tasks]):
        say(f"Erasure needs a label on single words, so it leaves out {listing(named)}.")
    for data in found:
        if lack := data.lack_of_splits("erasure") or _lack_of_labels(data):
            failures.append(lack)
        else:
            yield data


def _lack_of_labels(data: LabelledWords) -> str:
    for name, fewest in {"train": 2, "dev": 1, "test": 1}.items():
        if (count := len(set(data.words(name)["gold"].dropna()) - {""})) < fewest:
            has = "a single" if count else "no"
            return (
                f"{data.place} {name} has {has} {data.task.name} label, so there is nothing to erase. Check the labels."
            )
    return ""


def _subject(to_run: ModelToRun) -> Subject:
    model, revision = to_run.source.model, to_run.weights.revision
    if model.is_service:
        raise ProbestoreError(f"{model.name} is a service, whose layers cannot be changed. Give a checkpoint.")
    source = replace(to_run.source, model=with_card_languages(model, revision), with_head=True)
    require_head(source)
    model_info = inspect_model(source.model, revision, source.config, to_run.tokenizing.loaded)
    source.study.check_layers(model.name, model_info.depth)
    return Subject(source, to_run.weights, to_run.tokenizing, model_info)


def _measure(job: Job, model: LanguageModel, results: Sequence[Result], advance: Advance) -> Iterator[Computed]:
    """Compute results that share a mask, a layer at a time."""
    seeds, layers = (sorted({getattr(result.slot, name) for result in results}) for name in ("seed", "layer"))
    texts = job.texts(seeds[0])
    job.check_vocabulary(model, texts)
    for measured in Measuring(model, texts, seeds, job.data.task.metric.is_numeric, advance).layers(layers):
        notes = job.notes(model, measured)
        for result in (result for result in results if result.slot.layer == measured.layer):
            yield Computed(result, {result.part: measured.losses[result.slot.seed or 0]}, notes)
