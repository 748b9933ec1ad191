"""A corpus as the models get it: by language and split, checked, with the tasks that it supports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import quietly, say, warn
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.names import SPLITS
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.corpus_statistics import Figures, corpus_figures, document_figures
from probestore.extract.corpora.detection.tag_sets import unify_spellings
from probestore.extract.corpora.document import Document
from probestore.extract.corpora.pieces import divided, numbered, require_language
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.sources import Piece, Source
from probestore.extract.corpora.splitting.grouped_split import document_names
from probestore.extract.corpora.splitting.splits import in_splits
from probestore.extract.corpora.summary import say_what_was_read
from probestore.extract.corpora.task_columns import (
    check_classes,
    label_columns,
    place_labels,
    supported_tasks,
    with_metrics,
)
from probestore.extract.corpora.tree_checks import tree_fault, with_trees_checked
from probestore.store.records import ABSENT, AS_WRITTEN, IN_MEMORY, STRUCTURE, Items, text_hash, word_types


@dataclass(frozen=True)
class AsRead:
    """One file or table, before any of it is chosen or split."""

    language: str
    split: str | None
    sizes: Mapping[str, int]  # Its rows, by unit.


@dataclass(frozen=True)
class Split:
    """One split of one language, in the unit that some task needs."""

    corpus: str
    language: str
    name: str
    unit: str
    table: pd.DataFrame
    tasks: tuple[Task, ...]
    credit: str
    train: pd.DataFrame | None  # The same language's training split, for dev and test.
    text_hashes: dict[str, str]  # Of each split that the language has, asked for or not.
    documents: pd.Series  # Each sentence's, where that is known.
    settings: CorpusSettings
    positions: NDArray[np.intp]  # Of its rows, among those of `as_read`.
    as_read: Sequence[AsRead]
    tree_fault: str

    @cached_property
    def items(self) -> Items:
        return Items(self.corpus, self.language, self.name, self.unit, self.text_hashes[self.name])

    @property
    def location(self) -> str:
        return self.settings.location

    @property
    def label_columns(self) -> dict[str, str]:
        return {task.column: task.label_column for task in self.tasks if task.label_column}

    @property
    def sibling_hashes(self) -> dict[str, str]:
        """With `--split`, the files may be only part of their corpus, so no split is known to be absent."""
        return ({} if self.settings.splits else dict.fromkeys(SPLITS, ABSENT)) | self.text_hashes

    @cached_property
    def figures(self) -> Figures:
        own = corpus_figures(
            self.table, self.train, self.unit, [task.column for task in self.tasks if task.holds == "labels"]
        )
        return own | document_figures(self.documents)


Unavailable = dict[tuple[str, str], str]


def load_corpora(study: Study, to_import: bool = False) -> tuple[list[Split], Unavailable]:
    """Every split that the study needs, and why any (corpus, language) could not be downloaded or used.

    Vectors that are imported may be for any unit and any column. So `to_import`, with no task named, gives every unit,
    and splits a corpus that has any column of labels.
    """
    unavailable: Unavailable = {}
    splits = [split for own in study.chosen_corpora() for split in _load(study, own, unavailable, to_import)]
    merged: dict[tuple[str, ...], Split] = {}
    for split in splits:
        key = (split.corpus, split.language, split.name, split.unit)
        first = merged.setdefault(key, split)
        if first is not split and not first.table.equals(split.table):
            raise ProbestoreError(f"Two corpora would be stored as '{split.corpus}'. Give each its own `corpus` name.")
        merged[key] = replace(first, tasks=tuple(dict.fromkeys(first.tasks + split.tasks)))
    return list(merged.values()), unavailable


def _load(study: Study, settings: CorpusSettings, unavailable: Unavailable, to_import: bool) -> Iterator[Split]:
    named = study.analyses(settings)
    if named and not any(analysis.needs.unit or analysis.needs.task for analysis in named):
        return
    analyses = [analysis for analysis in named if analysis.needs.task or analysis.needs.unit in POOLINGS]
    asked = study.needed_tasks(analyses)
    unlabelled = list(dict.fromkeys(analysis.needs.unit for analysis in analyses if analysis.needs.unit in POOLINGS))
    candidates = asked if analyses else study.default_tasks()
    units = {*unlabelled, *(unit for task in asked for unit in task.stored_units)}
    labels = frozenset(name for task in asked for name in (task.column, *task.further_columns)) if analyses else None
    request = Request(settings, units.pop() if len(units) == 1 else None, "sentence" in unlabelled, labels)
    source = Source(request, unavailable)
    whole = numbered(source.pieces())
    as_read = [AsRead(piece.language, piece.split, piece.document.sizes) for piece in whole]
    read = _chosen_pieces(source, whole)
    pieces = [piece for own in read.values() for piece in own]
    candidates = place_labels(pieces, candidates, settings)
    respelt = [] if settings.exact_labels else _unify_spellings(pieces, candidates, settings.name)
    candidates = with_metrics(pieces, candidates, settings.name)
    read = {language: list(map(with_trees_checked, own)) for language, own in read.items()}
    supported = {language: supported_tasks(own, candidates, bool(analyses), study) for language, own in read.items()}
    takes_any = to_import and not analyses
    labelled = {name: own for name, own in read.items() if supported[name] or (takes_any and label_columns(own))}
    plain = {language: own for language, own in read.items() if language not in labelled}
    documents = in_splits(labelled, plain, settings, cache(partial(_unchosen, source, list(read))))
    # An analysis with a source trains on another language.
    needs_train = not analyses or any(own.needs.task and not own.declaration.source for own in analyses)
    splits: list[Split] = []
    for language, tasks in supported.items():
        fault = next(filter(None, map(tree_fault, documents[language].values())), "")
        if fault and (stopped := [task.name for task in tasks if task.needs_trees]):
            tasks = [task for task in tasks if not task.needs_trees]
            if not (tasks or unlabelled):
                unavailable[settings.name, language] = fault
                continue
            warn(f"{fault} Until then, {listing(stopped)} cannot run on {language}.")
        if tasks and "train" not in documents[language] and not settings.splits and needs_train:
            _tell_of_folds(f"{settings.name} {language}", study)
        # With no labels and no analysis named, there are still sentences to cluster.
        needed = [*(task.unit.stored for task in tasks), *unlabelled] or ["sentence"]
        for unit in read[language][0].document.sizes if takes_any else dict.fromkeys(needed):
            served = tuple(task for task in tasks if task.unit.stored == unit)
            splits += _splits_of(documents[language], settings, language, unit, served, as_read)
    for piece in pieces:
        require_language(piece, any(split.unit == "word" for split in splits))
    say_what_was_read(source, read, documents, [task for own in supported.values() for task in own], respelt)
    yield from splits


def _tell_of_folds(place: str, study: Study) -> None:
    if folds := study.given().get("folds"):
        say(f"{place} has no train split. It is probed in {folds} folds.")
    else:
        warn(
            f"{place} has no train split, so a probe has nothing to learn from. "
            "`--folds 5` cross-validates a probing task."
        )


def _chosen_pieces(source: Source, whole: Sequence[Piece]) -> dict[str, list[Piece]]:
    """By language."""
    pieces = divided(whole, check=True)
    present = list(dict.fromkeys(piece.language for piece in pieces))
    chosen = present if source.settings.is_built_in else source.choose(present)
    if source.settings.source == "sample":
        say(f"Using {CORPORA['sample'].credit}.")
    return {language: [piece for piece in pieces if piece.language == language] for language in chosen}


def _unify_spellings(pieces: Sequence[Piece], tasks: Sequence[Task], corpus: str) -> list[str]:
    tables = [table for piece in pieces for table in piece.document.tables()]
    return unify_spellings(tables, corpus, {task.column for task in tasks})


def _unchosen(source: Source, chosen: Sequence[str]) -> dict[str, list[Piece]]:
    """The other languages of a user's files, so that a split does not depend on which are asked for."""
    is_own = source.settings.source == IN_MEMORY or Path(source.settings.source).expanduser().exists()
    if not source.settings.languages or not is_own:
        return {}
    whole = Source(replace(source.request, settings=source.settings.model_copy(update={"languages": []})), {})
    found: dict[str, list[Piece]] = {}
    try:
        with quietly(True):
            for piece in divided(whole.pieces(), check=False):
                found.setdefault(piece.language, []).append(piece)
    except ProbestoreError as error:
        warn(f"The split may change once this other language of {source.settings.name} can be read: {error}")
        return {}
    return {language: pieces for language, pieces in found.items() if language not in chosen}


def _splits_of(
    documents: dict[str, Document],
    settings: CorpusSettings,
    language: str,
    unit: str,
    tasks: tuple[Task, ...],
    as_read: Sequence[AsRead],
) -> Iterator[Split]:
    tables = {name: _table(document, unit, settings) for name, document in documents.items()}
    check_classes(tables, tasks, f"{settings.name} {language}")
    hashes = {name: text_hash(table) for name, table in tables.items()}
    for name in settings.splits or tables:
        if name not in tables:
            raise ProbestoreError(f"{settings.name} {language} has no {name} split. It has: {listing(tables)}.")
        train = None if name == "train" else tables.get("train")
        yield Split(
            corpus=settings.name,
            language=language,
            name=name,
            unit=unit,
            table=tables[name],
            tasks=tasks,
            credit=settings.credit(language),
            train=train,
            text_hashes=hashes,
            documents=document_names(documents[name]),
            settings=settings,
            positions=documents[name].positions[unit],
            as_read=as_read,
            tree_fault=tree_fault(documents[name]),
        )


def _table(document: Document, unit: str, settings: CorpusSettings) -> pd.DataFrame:
    table = document.table(unit)
    if table is None:
        raise ProbestoreError(f"{settings.name} is not divided into words. Give --data a CoNLL or CoNLL-U corpus.")
    if unit == "word":
        table = _with_documents(_without_plain_spacing(table), document)
    table = table[[*(name for name in STRUCTURE if name in table), *(name for name in table if name not in STRUCTURE)]]
    if not settings.normalise:
        return table
    return table.assign(**{name: word_types(table, name) for name in ("text", AS_WRITTEN) if name in table})


def _without_plain_spacing(words: pd.DataFrame) -> pd.DataFrame:
    """Words with a space after each need no `as_written`, and so have one hash whichever format they came in."""
    is_plain = AS_WRITTEN in words and (words[AS_WRITTEN] == words["text"] + " ").all()
    return words.drop(columns=AS_WRITTEN) if is_plain else words


def _with_documents(words: pd.DataFrame, document: Document) -> pd.DataFrame:
    names = document_names(document)
    if "document" in words or names.isna().all():
        return words
    return words.assign(document=names.fillna("").array.take(words["sentence"]))
