"""Fine-tuning a study's models on its word tasks: a model folder for each run, and predictions in the store."""

import shutil
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import ProbestoreError, listing
from probestore.extract import relatives
from probestore.extract.claims import announce
from probestore.extract.corpora.loading import load_corpora
from probestore.extract.labelled_words import LabelledWords, word_tasks_in
from probestore.extract.model_folders import ModelFolder
from probestore.extract.models import checkpoints, freeing, identity
from probestore.extract.models.source import Source
from probestore.extract.models.tokenizing import Tokenizing
from probestore.extract.recipes import Tuning
from probestore.messages import say, warn
from probestore.store import cell_folders, files, upgrade
from probestore.store import root as store_root
from probestore.store.cells import StoredCell
from probestore.store.contents import Contents
from probestore.store.groups import Tokens
from probestore.store.holders import Weights
from probestore.store.locks import lock
from probestore.store.notes import TaggerNotes
from probestore.store.slots import Slot
from probestore.studies.models import Model, training_facts
from probestore.studies.names import SCORED, SPLITS
from probestore.studies.study import Study


def finetune(study: Study, tuning: Tuning, root: Path, out: Path) -> list[str]:
    """Returns what failed."""
    store_root.is_store(root)
    splits, unavailable = load_corpora(study)
    failures, datasets = list(unavailable.values()), list(map(_checked, word_tasks_in(splits)))
    if not datasets and not failures:
        raise ProbestoreError("Fine-tuning needs labelled words. Give --task ner or pos, and a corpus that has them.")
    for model, weights, fp32_because in relatives.identify(study.chosen_models(), root, failures):
        try:
            if model.is_service:
                raise ProbestoreError(f"{model.name} is a service, which cannot be fine-tuned here. Give an encoder.")
            source = Source(model, weights.revision, study, fp32_because=fp32_because)
            tokenizing = Tokenizing(model, weights.revision)
            for data in datasets:
                _run(source, weights, tokenizing, data, tuning, root, out)
        except ProbestoreError as error:
            failures.append(str(error))
    return failures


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


def _slot(model: Model, data: LabelledWords, seed: int, runs: list[StoredCell]) -> Slot:
    """Format 1 had no seed in the slot, so that slot stays with the seed that is in it."""
    slot = data.slot(model.name)
    is_there = any(run.slot.digest == slot.digest and run.cell.settings["seed"] == seed for run in runs)
    return slot if is_there else slot.at(seed=seed)


def _last_run(runs: list[StoredCell], slot: Slot, settings: Mapping[str, Any]) -> StoredCell | None:
    """Find the last run that had these settings."""
    same = [run for run in runs if run.slot.digest == slot.digest and settings.items() <= run.cell.settings.items()]
    return max(same, key=lambda run: run.written, default=None)


def _run(
    source: Source, weights: Weights, tokenizing: Tokenizing, data: LabelledWords, tuning: Tuning, root: Path, out: Path
) -> None:
    model, study, task, test = source.model, source.study, data.task, data.splits["test"]
    runs = Contents(root).stored(tuning.fits.task, tuning.fits.name, skip_damaged=True)
    settings = {entry.name: getattr(tuning, entry.name) for entry in fields(Tuning)} | {"seed": study.seed}
    settings |= identity.as_settings(weights) | {"data": [data.fingerprint(name) for name in SPLITS]}
    slot = _slot(model, data, study.seed, runs)
    last = _last_run(runs, slot, settings)
    if last and not tokenizing.can_load():  # Finished work stays finished where the model is out of reach.
        cell = last.cell
    else:
        settings |= tokenizing.tokens_for(data.texts(), test.language).as_identity()
        cell = tuning.fits.cell(slot, settings=settings | ({"subword": "last"} if tokenizing.is_causal else {}))
    claim = data.claim(root, model.name, weights)
    announce(root, claim.changes())
    name = "-".join(map(files.slug, (model.name, test.corpus, task.name, *task.place.values(), test.language)))
    ModelFolder.of(cell, out / name, runs)  # Refuses a user's own folder before anything is written.
    with lock(out, name):
        folder = ModelFolder.of(cell, out / name, runs)
        if not (folder.bring_back() and cell.is_done(root)):
            predictions, notes = _train_and_predict(
                source, tokenizing, Tokens.from_identity(cell.settings), data, tuning, folder
            )
            freeing.free_networks()
            upgrade.prepare(root)
            cell.write(root, {cell.part: predictions}, notes)
            shutil.rmtree(folder.workspace, ignore_errors=True)
    upgrade.prepare(root)
    claim.take()
    cell_folders.bring_forward(root, [cell])
    say(f"The fine-tuned model is in {folder.path}; `extract --model` takes that folder.")


def _train_and_predict(
    source: Source, tokenizing: Tokenizing, tokens: Tokens, data: LabelledWords, tuning: Tuning, folder: ModelFolder
) -> tuple[pd.DataFrame, TaggerNotes]:
    from probestore.extract.models.tagger import Tagger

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
        facts=training_facts(checkpoints.with_card_languages(model, revision).training, test.language),
        train_sentences=words["train"]["sentence"].nunique(),
    )
    return pd.concat(tables), notes
