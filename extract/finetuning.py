"""Fine-tuning a study's models on its word tasks: a model folder for each run, and predictions in the store."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from probestore.errors import ProbestoreError, listing
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.models import checkpoints
from probestore.extract.recipes import Tuning
from probestore.messages import say, warn
from probestore.store import cells as stored_cells
from probestore.store import files
from probestore.store import root as store_root
from probestore.store.notes import TaggerNotes
from probestore.store.slots import Slot
from probestore.studies.models import Model, training_facts
from probestore.studies.names import SPLITS
from probestore.studies.study import Study
from probestore.studies.tasks import Task
from probestore.studies.units import WORD

# Names the run that wrote a model folder, and so marks it as ours to replace.
_RECORD = "finetuned-by-probestore"


@dataclass(frozen=True)
class _Data:
    task: Task
    splits: Mapping[str, Split]

    def words(self, name: str) -> pd.DataFrame:
        """A split's `sentence`, `text` and `gold`."""
        table = self.splits[name].table
        return table[["sentence", "text"]].assign(
            gold=self.task.metric.gold(table[self.task.column], table["sentence"])
        )

    def fingerprint(self, name: str) -> str:
        split = self.splits[name]
        return split.items.fingerprint(split.table, self.task.column)


def finetune(study: Study, tuning: Tuning, root: Path, out: Path) -> list[str]:
    """Returns what failed."""
    store_root.is_store(root)
    splits, unavailable = load_corpora(study)
    failures, datasets = list(unavailable.values()), list(_datasets(splits))
    if not datasets and not failures:
        raise ProbestoreError("Fine-tuning needs labelled words. Give --task ner or pos, and a corpus that has them.")
    for model in study.chosen_models():
        try:
            for data in datasets:
                _run(model, data, study, tuning, root, out)
        except ProbestoreError as error:
            failures.append(str(error))
    return failures


def _datasets(splits: list[Split]) -> Iterator[_Data]:
    gathered: dict[tuple[str, str, Task], dict[str, Split]] = {}
    for split in splits:
        for task in (task for task in split.tasks if task.unit == WORD):
            gathered.setdefault((split.corpus, split.language, task), {})[split.name] = split
    for (corpus, language, task), own in gathered.items():
        if lacking := [name for name in SPLITS if name not in own]:
            raise ProbestoreError(f"{corpus} {language} has no {listing(lacking)} split, which fine-tuning needs.")
        _check_labels(data := _Data(task, own), f"{corpus} {language}")
        yield data


def _check_labels(data: _Data, place: str) -> None:
    def classes(name: str) -> set[str]:
        labels = set(data.splits[name].table[data.task.column].unique()) - {""}
        return set(map(data.task.metric.class_of, labels))

    known = classes("train")
    if len(known) < 2:
        raise ProbestoreError(f"{place} train has a single {data.task.name} class, and needs two. Check the labels.")
    for name in ("dev", "test"):
        if not classes(name):
            raise ProbestoreError(f"{place} {name} has no word with a {data.task.name} label. Label some.")
        if new := sorted(classes(name) - known):
            cause = f"The label sets of {place} differ: {name} has {listing(new)}, which train lacks"
            # A built-in corpus is as it was published, and not the user's to correct.
            if not data.splits[name].credit:
                raise ProbestoreError(f"{cause}. Correct those labels, or add examples of them to train.")
            warn(f"{cause}. They count as errors.")


def _run(model: Model, data: _Data, study: Study, tuning: Tuning, root: Path, out: Path) -> None:
    if model.is_service:
        raise ProbestoreError(f"{model.name} is a service, which cannot be fine-tuned here. Give an encoder.")
    task, test = data.task, data.splits["test"]
    revision = checkpoints.revision_in_use(model, stored_cells.stored(root, tuning.fits.task, tuning.fits.name))
    slot = Slot(corpus=test.corpus, model=model.name, language=test.language, own={"of": task.name})
    settings = {entry.name: getattr(tuning, entry.name) for entry in fields(Tuning)} | {"seed": study.seed}
    settings |= checkpoints.identity(model, revision) | {"data": [data.fingerprint(name) for name in SPLITS]}
    cell = tuning.fits.cell(slot, settings=settings)
    folder = out / "-".join(map(files.slug, (model.name, test.corpus, task.name, test.language)))
    record = folder / _RECORD
    if folder.exists() and not record.is_file():
        raise ProbestoreError(f"{folder} exists and was not written by finetune. Move it, or give another --out.")
    with store_root.lock(out, folder.name):
        trained = record.is_file() and record.read_text("utf-8") == cell.address
        if not (trained and cell.is_done(root)):
            from probestore.extract.models.tagger import Tagger

            words = {name: data.words(name) for name in SPLITS}
            workspace = out / f".{folder.name}.{files.digest(cell.address)}"
            tagger = Tagger(model, revision, words["train"]["gold"], task, study, tuning, folder if trained else None)
            if not trained:
                tagger.train(words["train"], words["dev"], workspace, f"Fine-tuning {model.name} on {test.language}")
                tagger.save(workspace / "best")
                (workspace / "best" / _RECORD).write_text(cell.address, "utf-8")
                store_root.discard(folder)
                (workspace / "best").rename(folder)
            tables = [tagger.predict(words[name], workspace).assign(split=name) for name in ("dev", "test")]
            facts = training_facts(checkpoints.with_card_languages(model, revision).training, test.language)
            store_root.create(root)
            notes = TaggerNotes(
                metric=task.metric.key,
                labels=data.fingerprint("test"),
                credit=test.credit,
                facts=facts,
                train_sentences=words["train"]["sentence"].nunique(),
            )
            cell.write(root, {cell.part: pd.concat(tables)}, notes)
            shutil.rmtree(workspace, ignore_errors=True)
    say(f"The fine-tuned model is in {folder}; `extract --model` takes that folder.")
