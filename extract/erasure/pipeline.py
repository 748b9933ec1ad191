"""Erasure from start to end: a cell of losses for each model, task, language, layer and seed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from probestore.declarations.cautions import in_words
from probestore.errors import ProbestoreError, listing
from probestore.extract import relatives
from probestore.extract.claims import Claim, announce
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.erasure.job import Job, Subject
from probestore.extract.erasure.measuring import Measuring
from probestore.extract.labelled_words import LabelledWords, labels_words, word_tasks_in
from probestore.extract.models import checkpoints
from probestore.extract.models.encoder import Advance, StartOver
from probestore.extract.models.language_model import LanguageModel, require_head
from probestore.extract.models.source import Source
from probestore.extract.models.tokenizing import Tokenizing
from probestore.extract.recipes import Erasing
from probestore.messages import progress, say, warn
from probestore.store import cell_folders, upgrade
from probestore.store import root as store_root
from probestore.store.cells import Cell
from probestore.store.holders import Weights
from probestore.studies.models import Model
from probestore.studies.study import Study


def erase(study: Study, erasing: Erasing, root: Path) -> tuple[list[Cell], list[str]]:
    """Returns the cells of the jobs that finished, and what failed."""
    store_root.is_store(root)
    splits, unavailable = load_corpora(study)
    cells, failures = [], list(unavailable.values())
    datasets = list(_usable(study, splits, failures))
    if not datasets and not failures:
        raise ProbestoreError(
            "Erasure needs a label on single words. Name it with --task, not --of: pos, ner, or one column or feature, "
            "such as deprel or Number."
        )
    for model, weights, fp32_because in relatives.identify(study.chosen_models() if datasets else (), root, failures):
        try:
            subject = _subject(model, weights, study, fp32_because)
            for finished in _run([Job(subject, data, erasing) for data in datasets], root):
                cells += finished
        except ProbestoreError as error:
            failures.append(str(error))
    return cells, failures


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


def _subject(model: Model, weights: Weights, study: Study, fp32_because: str) -> Subject:
    if model.is_service:
        raise ProbestoreError(f"{model.name} is a service, whose layers cannot be changed. Give a checkpoint.")
    model = checkpoints.with_card_languages(model, weights.revision)
    source = Source(model, weights.revision, study, with_head=True, fp32_because=fp32_because)
    require_head(source)
    tokenizing = Tokenizing(model, weights.revision)
    blueprint = checkpoints.inspect(source.model, weights.revision, source.config, tokenizing.loaded)
    study.check_layers(model.name, blueprint.depth)
    return Subject(source, weights, tokenizing, blueprint)


def _run(jobs: Sequence[Job], root: Path) -> Iterator[list[Cell]]:
    """One model's jobs. It is loaded when a cell is first missing."""
    model = None
    for position, job in enumerate(jobs):
        source, cells = job.subject.source, job.cells(root)
        claim = job.data.claim(root, source.name, job.subject.weights)
        announce(root, claim.changes())
        if missing := [cell for cell in cells if not cell.is_done(root)]:
            model = model or _load(jobs[position:], root)
            _fill(job, model, missing, claim)
        upgrade.prepare(root)
        claim.take()
        cell_folders.bring_forward(root, cells)
        yield cells


def _load(jobs: Sequence[Job], root: Path) -> LanguageModel:
    """Load the jobs' model, in a precision that suits all that they lack."""
    model = LanguageModel(jobs[0].subject.source, jobs[0].subwords)
    samples, layers = [], set()
    for job in jobs:
        if missing := {cell.slot.layer or 0 for cell in job.cells(root) if not cell.is_done(root)}:
            samples.append(job.sample())
            layers |= missing
    model.choose_precision(samples, layers)
    return model


def _fill(job: Job, model: LanguageModel, missing: Sequence[Cell], claim: Claim) -> None:
    what = f"{job.data.task.name} from {job.subject.source.name} on {job.data.place}"
    for caution in job.of_train:
        warn(f"Erasing {what}: {in_words([caution])}.")
    masks = job.sharing_a_mask(missing)
    with progress(f"Erasing {what}", sum(len({cell.slot.layer for cell in own}) for own in masks)) as advance:
        for own in masks:
            while left := [cell for cell in own if not cell.is_done(claim.root)]:
                try:
                    _measure(job, model, left, claim, advance)
                except StartOver as again:
                    first = again.first
                else:
                    break
                if first:  # Outside the handler, whose traceback holds the old weights.
                    first()


def _measure(job: Job, model: LanguageModel, cells: Sequence[Cell], claim: Claim, advance: Advance) -> None:
    """For cells that share a mask. Each layer is written as it ends."""
    seeds, layers = (sorted({getattr(cell.slot, name) for cell in cells}) for name in ("seed", "layer"))
    texts = job.texts(seeds[0])
    job.check_vocabulary(model, texts)
    for measured in Measuring(model, texts, seeds, job.data.task.metric.is_numeric, advance).layers(layers):
        job.subject.source.model.require_unchanged()
        # Only now, so that a model that cannot run sets nothing aside.
        upgrade.prepare(claim.root)
        claim.take()
        notes = job.notes(model, measured)
        for cell in (cell for cell in cells if cell.slot.layer == measured.layer):
            cell.write(claim.root, {cell.part: measured.losses[cell.slot.seed or 0]}, notes)
