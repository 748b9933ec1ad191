"""A corpus as the models get it: by language and split, checked, with the tasks that it supports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.declarations.cautions import NUMBERS_AS_CLASSES, in_words
from probestore.errors import ProbestoreError, listing
from probestore.extract.corpora.carving import document_names
from probestore.extract.corpora.columns import find_column
from probestore.extract.corpora.document import Document, label_name
from probestore.extract.corpora.figures import Figures, corpus_figures, document_figures
from probestore.extract.corpora.labels import MOST_CLASSES, is_entity_tag, unify_spellings
from probestore.extract.corpora.sources import Piece, Source
from probestore.extract.corpora.splits import in_splits
from probestore.extract.corpora.text import MOST_TEXT_CHARACTERS
from probestore.messages import quietly, say, warn
from probestore.store.items import STRUCTURE, Items, text_hash, word_types
from probestore.studies.corpora import CORPORA
from probestore.studies.names import SPLIT_SPELLINGS
from probestore.studies.numbers import are_numbers
from probestore.studies.schema import CorpusSettings
from probestore.studies.study import Study
from probestore.studies.tasks import Task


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

    @cached_property
    def items(self) -> Items:
        return Items(self.corpus, self.language, self.name, self.unit, self.text_hashes[self.name])

    @cached_property
    def figures(self) -> Figures:
        own = corpus_figures(self.table, self.train, self.unit, [task.column for task in self.tasks])
        return own | document_figures(self.documents)


Unavailable = dict[tuple[str, str], str]


def load_corpora(study: Study) -> tuple[list[Split], Unavailable]:
    """Every split that the study needs, and why any (corpus, language) could not be downloaded."""
    unavailable: Unavailable = {}
    splits = [split for settings in study.chosen_corpora() for split in _load(study, settings, unavailable)]
    merged: dict[tuple[str, ...], Split] = {}
    for split in splits:
        key = (split.corpus, split.language, split.name, split.unit)
        first = merged.setdefault(key, split)
        if first is not split and not first.table.equals(split.table):
            raise ProbestoreError(f"Two corpora would be stored as '{split.corpus}'. Give each its own `corpus` name.")
        merged[key] = replace(first, tasks=tuple(dict.fromkeys(first.tasks + split.tasks)))
    return list(merged.values()), unavailable


def _load(study: Study, settings: CorpusSettings, unavailable: Unavailable) -> Iterator[Split]:
    analyses = study.analyses(settings)
    asked = study.needed_tasks(analyses)
    unlabelled = list(dict.fromkeys(analysis.needs.unit for analysis in analyses if analysis.needs.unit))
    if analyses and not asked and not unlabelled:
        return
    candidates = asked if analyses else study.default_tasks()
    units = {*unlabelled, *(unit for task in asked for unit in task.stored_units)}
    source = Source(settings, units.pop() if len(units) == 1 else None, "sentence" in unlabelled, unavailable)
    read, candidates = _read(source, candidates)
    supported = {language: _supported(pieces, candidates, bool(analyses), study) for language, pieces in read.items()}
    labelled = {language: pieces for language, pieces in read.items() if supported[language]}
    plain = {language: pieces for language, pieces in read.items() if not supported[language]}
    split = in_splits(labelled, plain, settings, cache(partial(_unchosen, source, list(read))))
    for language, tasks in supported.items():
        documents = split[language]
        # With no labels and no analysis named, there are still sentences to cluster.
        needed = [*(task.unit.stored for task in tasks), *unlabelled] or ["sentence"]
        for unit in dict.fromkeys(needed):
            served = tuple(task for task in tasks if task.unit.stored == unit)
            yield from _splits_of(documents, settings, language, unit, served)


def _read(source: Source, tasks: Sequence[Task]) -> tuple[dict[str, list[Piece]], list[Task]]:
    """The pieces of each chosen language, with the tasks' labels under their declared names and in one spelling.

    The tasks come back knowing which column `--label-column` gave them.
    """
    settings = source.settings
    pieces = [part for piece in _aligned(source.pieces()) for part in _divide(_checked(piece))]
    present = list(dict.fromkeys(piece.language for piece in pieces))
    chosen = present if settings.source in CORPORA else source.choose(present)
    pieces = [piece for piece in pieces if piece.language in chosen]
    if settings.label_column:
        tasks = _given_label_column(pieces, tasks, settings.label_column)
    for piece in pieces:
        _respell_columns(piece, tasks)
    if not settings.exact_labels:
        unify_spellings([table for piece in pieces for table in piece.document.tables()], settings.name)
    if settings.source == "sample":
        say(f"Using {CORPORA['sample'].credit}.")
    return {language: [piece for piece in pieces if piece.language == language] for language in chosen}, list(tasks)


def _unchosen(source: Source, chosen: Sequence[str]) -> dict[str, list[Piece]]:
    """The other languages of a user's files, so that a split does not depend on which are asked for."""
    if not source.settings.languages or not Path(source.settings.source).expanduser().exists():
        return {}
    whole = replace(source, settings=source.settings.model_copy(update={"languages": []}))
    found: dict[str, list[Piece]] = {}
    try:
        with quietly(True):
            for piece in (part for read in _aligned(whole.pieces()) for part in _divide(read)):
                found.setdefault(piece.language, []).append(piece)
    except ProbestoreError as error:
        warn(f"The split may change once this other language of {source.settings.name} can be read: {error}")
        return {}
    return {language: pieces for language, pieces in found.items() if language not in chosen}


def _splits_of(
    documents: dict[str, Document], settings: CorpusSettings, language: str, unit: str, tasks: tuple[Task, ...]
) -> Iterator[Split]:
    tables = {name: _table(document, unit, settings) for name, document in documents.items()}
    _check_classes(tables, tasks, f"{settings.name} {language}")
    credit = CORPORA[settings.source].credit if settings.source in CORPORA else ""
    hashes = {name: text_hash(table) for name, table in tables.items()}
    for name in settings.splits or tables:
        if name not in tables:
            raise ProbestoreError(f"{settings.name} {language} has no {name} split. It has: {listing(tables)}.")
        train = None if name == "train" else tables.get("train")
        names = document_names(documents[name])
        yield Split(settings.name, language, name, unit, tables[name], tasks, credit, train, hashes, names, settings)


def _checked(piece: Piece) -> Piece:
    lengths = piece.document.sentences["text"].str.len()
    if not lengths.any():
        raise ProbestoreError(f"{piece.origin} is empty: it holds no sentences. Fill it, or remove it.")
    if not (lengths.all() or piece.by_line):
        warn(
            f"{piece.origin}: {(lengths == 0).sum()} of its texts are empty, and count as wrong where they are scored."
        )
    if lengths.max() > MOST_TEXT_CHARACTERS:
        raise ProbestoreError(
            f"{piece.origin}: text {lengths.argmax() + 1} has {lengths.max():,} characters, over the limit of "
            f"{MOST_TEXT_CHARACTERS:,}. Divide it; in a CoNLL file, put a blank line after each sentence."
        )
    return piece


def _aligned(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Number the lines of line-aligned files, so that translations share an id."""
    yield from (piece for piece in pieces if not piece.by_line)
    for split in dict.fromkeys(piece.split for piece in pieces if piece.by_line):
        files = [piece for piece in pieces if piece.by_line and piece.split == split]
        filled = [(piece.document.sentences["text"] != "").to_numpy() for piece in files]
        if len({int(lines.sum()) for lines in filled}) == 1 and len({len(lines) for lines in filled}) > 1:
            files = [
                replace(piece, document=piece.document.select(keep)) for piece, keep in zip(files, filled, strict=True)
            ]
            filled = [lines[lines] for lines in filled]
        if len({len(lines) for lines in filled}) > 1:
            counts = listing(f"{piece.origin} has {len(lines)}" for piece, lines in zip(files, filled, strict=True))
            raise ProbestoreError(f"Line-aligned files need equally many lines, but {counts}.")
        # A line that is blank in one file alone is a missing translation.
        ids = [f"{split or 'line'}-{number}" for number in np.cumsum(np.any(filled, axis=0))]
        for piece, keep in zip(files, filled, strict=True):
            yield replace(piece, document=Document(piece.document.sentences.assign(id=ids)).select(keep))


def _divide(piece: Piece) -> Iterator[Piece]:
    """Part a table by its own language and split columns."""
    sentences = piece.document.sentences
    if "language" not in sentences and "split" not in sentences:
        yield piece
        return
    languages = sentences.get("language", pd.Series(piece.language, sentences.index))
    if (languages == "").any():
        raise ProbestoreError(f"{piece.origin}: row {(languages == '').argmax() + 1} has no language. Fill it in.")
    languages = languages.groupby(languages.str.casefold()).transform("first")
    splits = pd.Series(piece.split or "", sentences.index)
    if "split" in sentences and not piece.split:
        splits = sentences["split"].str.lower().map(SPLIT_SPELLINGS)
        if splits.isna().any():
            odd = sentences["split"][splits.isna()].iloc[0]
            raise ProbestoreError(f"{piece.origin}: the split '{odd}' is unknown. Use train, dev or test.")
    plain = replace(piece.document, sentences=sentences.drop(columns=["language", "split"], errors="ignore"))
    for language, split in dict.fromkeys(zip(languages, splits, strict=True)):
        keep = ((languages == language) & (splits == split)).to_numpy()
        yield Piece(piece.origin, language, split or None, plain.select(keep))


def _given_label_column(pieces: Sequence[Piece], tasks: Sequence[Task], named: str) -> list[Task]:
    """Make the `named` column that of the first task that can take it. It keeps the first file's spelling."""
    stand_ins: dict[str, str] = {}
    for piece in pieces:
        spellings = (named, label_name(named), f"column{named}")
        table = next((table for table in piece.document.tables() if find_column(table, *spellings)), None)
        if table is None:
            raise ProbestoreError(f"{piece.origin} has no column '{named}'. It has: {_labels_in([piece])}.")
        unit, found = "word" if table is piece.document.words else "sentence", str(find_column(table, *spellings))
        if task := next((task for task in tasks if unit in task.stored_units), None):
            own = task.column if find_column([found], task.column) else label_name(found)
            table[task.column] = table[stand_ins.setdefault(task.column, own)] = table[found]
    return [task.reading(stand_ins.get(task.column, task.column)) for task in tasks]


def _respell_columns(piece: Piece, tasks: Sequence[Task]) -> None:
    """Put each task's labels under the name that the task declares."""
    for table in piece.document.tables():
        for task in tasks:
            if (name := find_column(table, label_name(task.column))) and task.column not in table:
                table.rename(columns={name: label_name(task.column)}, inplace=True)


def _labels_in(pieces: Sequence[Piece]) -> str:
    tables = (table for piece in pieces for table in piece.document.tables())
    return listing(name for table in tables for name in table if name not in STRUCTURE) or "no labels"


def _supported(pieces: Sequence[Piece], tasks: Sequence[Task], required: bool, study: Study) -> list[Task]:
    supported = []
    for task in tasks:
        units = task.stored_units
        unit = next((u for u in units for piece in pieces if _has(piece, u, task.column)), None)
        lacking = next((piece for piece in pieces if not _has(piece, unit or units[0], task.column)), None)
        # A rare CoNLL-U feature may be missing from one split.
        if unit and (lacking is None or task.name in study.task):
            supported.append(task.found_among(unit))
        elif (required or unit) and lacking:
            raise ProbestoreError(
                f"{lacking.origin} has no '{task.column}' labels for the task {task.name} "
                f"(it has {_labels_in([lacking])}). Choose another --task, or name the column with --label-column."
            )
    return supported


def _has(piece: Piece, unit: str, column: str) -> bool:
    table = piece.document.table(unit)
    return table is not None and column in table


def _table(document: Document, unit: str, settings: CorpusSettings) -> pd.DataFrame:
    table = document.table(unit)
    if table is None:
        raise ProbestoreError(f"{settings.name} is not divided into words. Give --data a CoNLL or CoNLL-U corpus.")
    table = table[[*(name for name in STRUCTURE if name in table), *(name for name in table if name not in STRUCTURE)]]
    return table.assign(text=word_types(table)) if settings.normalise else table


def _check_classes(tables: dict[str, pd.DataFrame], tasks: Sequence[Task], place: str) -> None:
    for task in tasks:
        for name, table in tables.items():
            if task.column not in table:
                table[task.column] = ""
            classes = [label for label in table[task.column].unique() if label]
            if len(classes) > MOST_CLASSES:
                raise ProbestoreError(
                    f"{place} {name} has {len(classes):,} '{task.column}' classes, over the limit of "
                    f"{MOST_CLASSES:,}. Name the column that holds the labels with --label-column."
                )
            odd = [label for label in classes if not is_entity_tag(label)]
            if odd and task.reads_entity_tags:
                raise ProbestoreError(
                    f"{place} {name}: {listing(odd, 5)} are no entity tags, such as O, B-LOC or I-LOC."
                )
            if name == "train" and are_numbers(classes):
                warn(f"{place}: {in_words([NUMBERS_AS_CLASSES.of(classes=len(classes))])} ({task.name}).")
