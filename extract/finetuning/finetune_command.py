"""The `finetune` command: fine-tune each of a study's models on each of its word tasks.

Each training run leaves a model folder under `--out`, and one result.

- A *study* is the command's settings, and a *word task* gives each word a label, as `pos` does.
- The *store* is the folder of vectors and results, which a `Repository` reads and writes.
- A run's *result* is its predictions on dev and test, as a folder in the store. Despite its name, `tuning.fits` is
  this kind of result, and holds no fitted model.
- A result's *slot*, or key, says which model, corpus, language and seed it is about.

`extract/jobs/runner.py` calls the methods of `Finetune`. `analysis/analyses/finetune.py` holds the settings, and
afterwards scores the stored predictions.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import say, warn
from probestore.core.resources.models import training_facts
from probestore.core.resources.names import SCORED_SPLITS, SPLITS
from probestore.core.settings.study import Study
from probestore.extract.corpora.loading import load_corpora
from probestore.extract.finetuning.model_folders import ModelFolder, choose_folder
from probestore.extract.jobs.labelled_words import LabelledWords, find_word_tasks
from probestore.extract.jobs.runner import Computed, ModelCommand, ModelToRun, Outputs, Step
from probestore.extract.recipes import Tuning, settings_of
from probestore.store.hashing import slug
from probestore.store.records import Result, Slot, StoredResult, TaggerNotes, Tokens
from probestore.store.repository import Repository, lock


@dataclass(frozen=True, kw_only=True)
class _FinetuneStep(Step):
    """One training run: one model on one task in one language. It has a single result."""

    data: LabelledWords
    default_folder: Path  # Where its model is saved, unless another seed's model is there.


class Finetune(ModelCommand[_FinetuneStep]):
    """Fine-tune a study's models. `tuning` is the analysis with its settings, and `out` holds the model folders."""

    name = "finetune"

    def __init__(self, study: Study, repository: Repository, tuning: Tuning, out: Path) -> None:
        super().__init__(study, repository)
        self._tuning = tuning
        self._out = out
        splits, unavailable = load_corpora(study)
        self.failures += unavailable.values()
        self._datasets = find_word_tasks(splits)
        for data in self._datasets:
            _require_usable_task(data)
            _require_usable_labels(data)
        if not self._datasets and not self.failures:
            raise ProbestoreError(
                "Fine-tuning needs labelled words. Give --task ner or pos, and a corpus that has them."
            )

    def plan(self, model: ModelToRun) -> list[_FinetuneStep]:
        """Return a step for each task and language."""
        steps = []
        for data in self._datasets:
            # `task.place` has any label column and morphological feature that the task was given.
            name_parts = [model.name, data.test.corpus, data.task.name, *data.task.place.values(), data.test.language]
            step = _FinetuneStep(
                results=[self._plan_result(model, data)],
                test_data=data,
                data=data,
                default_folder=self._out / "-".join(map(slug, name_parts)),
            )
            self._folder_for(step)  # If a folder of the user's is in the way, this raises before anything is written.
            steps.append(step)
        return steps

    def _plan_result(self, model: ModelToRun, data: LabelledWords) -> Result:
        """Return the `Result` of one training run. It holds no data, but says where the predictions are or will be."""
        settings = settings_of(self._tuning, Tuning)
        settings["seed"] = self.study.seed
        settings |= model.settings
        settings["data"] = [data.fingerprint(name) for name in SPLITS]  # Hashes of the text and labels.
        stored_runs = self._stored_runs()
        # `at` copies the slot with this seed. An older store may hold this seed's run under a slot with no seed, and
        # `slot_of_seed` then returns that slot, so that the run is found.
        key = self.repository.slot_of_seed(data.result_key(model.name).at(seed=self.study.seed), stored_runs)
        # The remaining settings need the tokenizer. If it cannot be loaded, as when offline, take the latest stored run
        # that matches the settings so far.
        latest = _find_latest_run(stored_runs, key, settings)
        if latest and not model.tokenizing.can_load():
            return latest.result
        # Any tokenizer file or language tag that this text needs in place of the default.
        settings |= model.tokenizing.choose_tokens(data.texts(), data.test.language).as_identity()
        if model.tokenizing.is_causal:
            settings["subword"] = "last"  # Only a word's last subword has seen the whole word.
        return self._tuning.fits.cell(key, settings=settings)  # `cell` makes a `Result`.

    def _stored_runs(self) -> list[StoredResult]:
        """Return the results of all earlier training runs, including replaced ones, which the store hides."""
        return self.repository.every_result(self._tuning.fits.task, self._tuning.fits.name)

    def _folder_for(self, step: _FinetuneStep) -> ModelFolder:
        return choose_folder(step.results[0], step.default_folder, self._stored_runs())

    def missing(self, step: _FinetuneStep) -> list[Result]:
        """Count a run as finished only if its model is in its folder, besides its result being stored."""
        if self._folder_for(step).holds_run:
            return super().missing(step)
        return list(step.results)

    def compute(self, model: ModelToRun, step: _FinetuneStep, missing: Sequence[Result]) -> Outputs:
        """Train the model, unless its folder has it already, and yield its predictions."""
        (result,) = missing
        with lock(self._out, step.default_folder.name):
            folder = self._folder_for(step)
            # There is nothing to compute if the model had only been moved to `.earlier/` to make room for another
            # run's (`restore` moves it back), or if another process finished this run during the wait for the lock.
            if folder.restore() and result.is_done(self.repository.path):
                return
            tokens = Tokens.from_identity(result.settings)  # The tokenizer file and language tag, if any.
            predictions = self._train_and_predict(model, tokens, step.data, folder)
            yield Computed(result, {result.part: predictions}, _make_notes(model, step.data))
            shutil.rmtree(folder.workspace, ignore_errors=True)  # The result has been stored by now.

    def _train_and_predict(
        self, model: ModelToRun, tokens: Tokens, data: LabelledWords, folder: ModelFolder
    ) -> pd.DataFrame:
        """Train and save a tagger, or load the one in `folder`. Return its predictions on dev and test.

        `folder.workspace` is a temporary folder for the training's checkpoints.
        """
        from probestore.extract.finetuning.tagger import Tagger  # This imports torch.

        is_trained = folder.restore()
        words = {name: data.words(name) for name in SPLITS}
        trained_folder = folder.path if is_trained else None
        tagger = Tagger(
            model.source, model.tokenizing, tokens, words["train"]["gold"], data.task, self._tuning, trained_folder
        )
        tagger.choose_precision(words["train"])
        if not is_trained:
            description = f"Fine-tuning {model.name} on {data.test.language}"
            tagger.train(words["train"], words["dev"], folder.workspace, description)
            tagger.save(folder.workspace / "best")
            # Raise if the pretrained model's files were overwritten during training.
            model.source.model.require_unchanged()
            folder.move_in(folder.workspace / "best")
        return pd.concat([tagger.predict(words[name], folder.workspace).assign(split=name) for name in SCORED_SPLITS])

    def finish(self, step: _FinetuneStep) -> None:
        """Tell the user where the model is."""
        say(f"The fine-tuned model is in {self._folder_for(step).path}; `extract --model` takes that folder.")


def _require_usable_task(data: LabelledWords) -> None:
    """Raise unless a task has all three splits, has classes and not numbers, and has no `where` to select words by."""
    missing_splits = data.explain_missing_splits("fine-tuning")
    if missing_splits:
        raise ProbestoreError(missing_splits)
    if data.task.where:
        raise ProbestoreError(
            f"Fine-tuning takes every labelled word, and {data.task.name} has a `where`. Leave it out."
        )
    if data.task.metric.is_numeric:
        raise ProbestoreError(f"Fine-tuning needs classes, and {data.task.name} is a regression. Name another --task.")


def _require_usable_labels(data: LabelledWords) -> None:
    """Raise unless train has two classes or more, and dev and test have labels, all of them among train's.

    In a built-in corpus, classes that train lacks give only a warning.
    """
    train_classes = _classes_in(data, "train")
    if len(train_classes) < 2:
        raise ProbestoreError(
            f"{data.description} train has a single {data.task.name} class, and needs two. Check the labels."
        )
    for name in SCORED_SPLITS:
        classes = _classes_in(data, name)
        if not classes:
            raise ProbestoreError(f"{data.description} {name} has no word with a {data.task.name} label. Label some.")
        unseen = sorted(classes - train_classes)
        if unseen:
            cause = f"The label sets of {data.description} differ: {name} has {join_names(unseen)}, which train lacks"
            # Only a built-in corpus has a credit. It is as it was published, and not the user's to correct.
            if not data.splits[name].credit:
                raise ProbestoreError(f"{cause}. Correct those labels, or add examples of them to train.")
            warn(f"{cause}. They count as errors.")


def _classes_in(data: LabelledWords, split_name: str) -> set[str]:
    """Return the classes in a split. For named entities, B-PER and I-PER are one class."""
    labels = set(data.splits[split_name].table[data.task.column].unique()) - {""}
    return set(map(data.task.metric.class_of, labels))


def _find_latest_run(runs: list[StoredResult], key: Slot, settings: Mapping[str, Any]) -> StoredResult | None:
    """Return the latest run that has this key, and whose settings include all of `settings`."""
    same_key = [run for run in runs if run.slot.digest == key.digest]
    same_settings = [run for run in same_key if settings.items() <= run.result.settings.items()]
    return max(same_settings, key=lambda run: run.written, default=None)


def _make_notes(model: ModelToRun, data: LabelledWords) -> TaggerNotes:
    """Return the facts to store beside a tagger's predictions."""
    # `with_languages` adds the training languages from the model's card, if they are not known.
    training = model.kind.with_languages(model.weights.revision).training
    return TaggerNotes(
        metric=data.task.metric.key,
        labels=data.fingerprint("test"),  # A hash of test's text and labels.
        scored_on=data.scored_on,  # The same for dev and test together.
        credit=data.test.credit,
        facts=training_facts(training, data.test.language),  # How the model was trained, and whether on this language.
        train_sentences=data.splits["train"].table["sentence"].nunique(),
    )
