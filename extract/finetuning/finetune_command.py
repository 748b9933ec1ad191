"""Fine-tuning a study's models on its word tasks: a model folder for each run, and predictions in the store."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import say, warn
from probestore.core.resources.models import training_facts
from probestore.core.resources.names import SCORED, SPLITS
from probestore.core.settings.study import Study
from probestore.extract.corpora.loading import load_corpora
from probestore.extract.finetuning.model_folders import ModelFolder
from probestore.extract.jobs.labelled_words import LabelledWords, word_tasks_in
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.models.loading.model_cards import with_card_languages
from probestore.extract.models.loading.source import Source
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.extract.recipes import Tuning
from probestore.store.hashing import slug
from probestore.store.records import Result, Slot, StoredResult, TaggerNotes, Tokens
from probestore.store.repository import Repository, lock


@dataclass(frozen=True)
class _Run(Step):
    data: LabelledWords
    plain_folder: Path  # Where its model goes, unless another seed's is there.


class Finetune(ModelCommand[_Run]):
    def __init__(self, study: Study, repository: Repository, tuning: Tuning, out: Path) -> None:
        super().__init__(study, repository)
        splits, unavailable = load_corpora(study)
        self.failures += unavailable.values()
        self._tuning, self._out, self._datasets = tuning, out, list(map(_checked, word_tasks_in(splits)))
        if not self._datasets and not self.failures:
            raise ProbestoreError(
                "Fine-tuning needs labelled words. Give --task ner or pos, and a corpus that has them."
            )

    def plan(self, model: ModelToRun) -> list[_Run]:
        name = model.source.model.name
        if model.source.model.is_service:
            raise ProbestoreError(f"{name} is a service, which cannot be fine-tuned here. Give an encoder.")
        planned = []
        for data in self._datasets:
            parts = (name, data.test.corpus, data.task.name, *data.task.place.values(), data.test.language)
            planned.append(_Run([self._result(model, data)], data, self._out / "-".join(map(slug, parts))))
            self._folder(planned[-1])  # Refuses a user's own folder before anything is written.
        return planned

    def _stored_runs(self) -> list[StoredResult]:
        return self.repository.every_result(self._tuning.fits.task, self._tuning.fits.name)

    def _result(self, model: ModelToRun, data: LabelledWords) -> Result:
        runs, tokenizing = self._stored_runs(), model.tokenizing
        settings = {entry.name: getattr(self._tuning, entry.name) for entry in fields(Tuning)}
        settings |= {"seed": self.study.seed, **model.settings, "data": [data.fingerprint(name) for name in SPLITS]}
        slot = self.repository.slot_of_seed(data.slot(model.source.model.name).at(seed=self.study.seed), runs)
        last = _last_run(runs, slot, settings)
        if last and not tokenizing.can_load():  # Finished work stays finished where the model is out of reach.
            return last.result
        settings |= tokenizing.tokens_for(data.texts(), data.test.language).as_identity()
        return self._tuning.fits.cell(slot, settings=settings | ({"subword": "last"} if tokenizing.is_causal else {}))

    def _folder(self, run: _Run) -> ModelFolder:
        return ModelFolder.of(run.results[0], run.plain_folder, self._stored_runs())

    def missing(self, step: _Run) -> list[Result]:
        """A run is finished only if its model is in its folder too."""
        return super().missing(step) if self._folder(step).holds_run else list(step.results)

    def compute(self, loaded: ModelToRun, step: _Run, missing: Sequence[Result]) -> Outputs:
        (result,) = missing
        with lock(self._out, step.plain_folder.name):
            folder = self._folder(step)
            # Its model may only have been set aside, or another process may have finished it meanwhile.
            if folder.bring_back() and result.is_done(self.repository.path):
                return
            tokens = Tokens.from_identity(result.settings)
            table, notes = _train_and_predict(loaded.source, loaded.tokenizing, tokens, step.data, self._tuning, folder)
            yield Computed(result, {result.part: table}, notes)
            shutil.rmtree(folder.workspace, ignore_errors=True)

    def finish(self, step: _Run) -> None:
        say(f"The fine-tuned model is in {self._folder(step).path}; `extract --model` takes that folder.")


def _checked(data: LabelledWords) -> LabelledWords:
    if lack := data.lack_of_splits("fine-tuning"):
        raise ProbestoreError(lack)
    _check_labels(data)
    return data


def _check_labels(data: LabelledWords) -> None:
    def classes(name: str) -> set[str]:
        labels = set(data.splits[name].table[data.task.column].unique()) - {""}
        return set(map(data.task.metric.class_of, labels))

    if data.task.where:
        raise ProbestoreError(
            f"Fine-tuning takes every labelled word, and {data.task.name} has a `where`. Leave it out."
        )
    if data.task.metric.is_numeric:
        raise ProbestoreError(f"Fine-tuning needs classes, and {data.task.name} is a regression. Name another --task.")
    known = classes("train")
    if len(known) < 2:
        raise ProbestoreError(
            f"{data.place} train has a single {data.task.name} class, and needs two. Check the labels."
        )
    for name in SCORED:
        if not classes(name):
            raise ProbestoreError(f"{data.place} {name} has no word with a {data.task.name} label. Label some.")
        if new := sorted(classes(name) - known):
            cause = f"The label sets of {data.place} differ: {name} has {listing(new)}, which train lacks"
            # A built-in corpus is as it was published, and not the user's to correct.
            if not data.splits[name].credit:
                raise ProbestoreError(f"{cause}. Correct those labels, or add examples of them to train.")
            warn(f"{cause}. They count as errors.")


def _last_run(runs: list[StoredResult], slot: Slot, settings: Mapping[str, Any]) -> StoredResult | None:
    """Find the last run that had these settings."""
    same = [run for run in runs if run.slot.digest == slot.digest and settings.items() <= run.result.settings.items()]
    return max(same, key=lambda run: run.written, default=None)


def _train_and_predict(
    source: Source, tokenizing: Tokenizing, tokens: Tokens, data: LabelledWords, tuning: Tuning, folder: ModelFolder
) -> tuple[pd.DataFrame, TaggerNotes]:
    from probestore.extract.finetuning.tagger import Tagger

    model, revision = source.model, source.revision
    test, workspace, trained = data.splits["test"], folder.workspace, folder.bring_back()
    words = {name: data.words(name) for name in SPLITS}
    gold, saved = words["train"]["gold"], folder.path if trained else None
    tagger = Tagger(source, tokenizing, tokens, gold, data.task, tuning, saved)
    tagger.choose_precision(words["train"])
    if not trained:
        tagger.train(words["train"], words["dev"], workspace, f"Fine-tuning {model.name} on {test.language}")
        tagger.save(workspace / "best")
        model.require_unchanged()
        folder.fill_from(workspace / "best")
    tables = [tagger.predict(words[name], workspace).assign(split=name) for name in SCORED]
    notes = TaggerNotes(
        metric=data.task.metric.key,
        labels=data.fingerprint("test"),
        scored_on=data.scored_on,
        credit=test.credit,
        facts=training_facts(with_card_languages(model, revision).training, test.language),
        train_sentences=words["train"]["sentence"].nunique(),
    )
    return pd.concat(tables), notes
