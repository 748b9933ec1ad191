"""Load a study's corpora as checked tables of words or sentences, one for each language and split.

A *study* is a run's settings. Commands that read a corpus call `load_corpora`, and `load_corpus` lists the steps.

- A *piece* is the text of one file, or the part of it that has one language and split.
- A *unit* is "word" or "sentence": what a table's rows are.
- A *task* is a probing task such as `pos`, which reads a column of labels.
- The *store* is the folder of vectors and results.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.globs import find_fixed_part
from probestore.common.messages import quietly, say, warn
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.names import SPLITS
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.corpora.corpus_needs import CorpusNeeds, find_corpus_needs
from probestore.extract.corpora.corpus_statistics import Figures, measure_documents, measure_split
from probestore.extract.corpora.item_tables import build_item_table
from probestore.extract.corpora.label_preparation import prepare_labels
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.pieces import (
    Piece,
    PiecesByLanguage,
    align_plain_texts,
    divide_by_columns,
    group_by_language,
    number_rows,
)
from probestore.extract.corpora.rival_files import refuse_rival_files
from probestore.extract.corpora.row_choice import choose_rows
from probestore.extract.corpora.sources import CorpusSource
from probestore.extract.corpora.splitting.grouped_split import find_document_names
from probestore.extract.corpora.splitting.splits import arrange_splits
from probestore.extract.corpora.summary import say_what_was_read
from probestore.extract.corpora.task_columns import (
    check_labels,
    find_supported_tasks,
    list_label_columns,
)
from probestore.extract.corpora.text_checks import check_is_language, check_text_lengths
from probestore.extract.corpora.tree_checks import describe_tree_faults, with_tree_faults
from probestore.store.records import ABSENT, IN_MEMORY, Items, has_target_words, text_hash

# By (corpus, language), why that language could not be downloaded or used.
Unavailable = dict[tuple[str, str], str]


@dataclass(frozen=True)
class FileSize:
    """The size of one file or table as it was read, before any language was chosen or any split was made."""

    language: str
    split: str | None  # None if the file's name gives none.
    sizes: Mapping[str, int]  # Its number of rows, by unit.


@dataclass(frozen=True)
class Split:
    """One split of one language, as a table of words or of sentences that is ready to be run and stored.

    Attributes
    ----------
    corpus
        The corpus's name in the store.
    name
        "train", "dev" or "test".
    unit
        "word" or "sentence".
    table
        A row for each word or sentence, with its text and labels.
    tasks
        The tasks whose labels are in `table`.
    credit
        The authors and licence of a built-in corpus, or "".
    train
        The same language's training table. None if this is that table, or if there is none.
    text_hashes
        By the split's name, the hash of the text of each split that the language has, even one that was not asked for.
    documents
        The name of each sentence's document, or NaN where it is not known.
    positions
        Each row's position among all the rows of the files in `file_sizes`. Vectors that were made elsewhere, for
        `import-vectors`, come in that order.
    file_sizes
        The size of each of the corpus's files, in all languages.
    tree_fault
        Why the split's dependency trees cannot be used, or "" if nothing is wrong with them.
    has_minimal_pairs
        Whether each row is a good sentence and a bad one.
    """

    corpus: str
    language: str
    name: str
    unit: str
    table: pd.DataFrame
    tasks: tuple[Task, ...]
    credit: str
    train: pd.DataFrame | None
    text_hashes: dict[str, str]
    documents: pd.Series
    settings: CorpusSettings
    positions: NDArray[np.intp]
    file_sizes: Sequence[FileSize]
    tree_fault: str
    has_minimal_pairs: bool

    @cached_property
    def items(self) -> Items:
        """What identifies this table in the store."""
        return Items(self.corpus, self.language, self.name, self.unit, self.text_hashes[self.name])

    @property
    def location(self) -> str:
        """Where the corpus came from: a built-in name, or an absolute path."""
        return self.settings.location

    @property
    def label_columns(self) -> dict[str, str]:
        """For each task's usual column, the column that `--label-column` put in its place, if any."""
        return {task.column: task.label_column for task in self.tasks if task.label_column}

    @property
    def sibling_hashes(self) -> dict[str, str]:
        """`text_hashes`, with ABSENT (an empty hash) for each split that the language is known not to have."""
        if self.settings.splits:
            # With `--split`, the files may be only part of their corpus, so no split is known to be absent.
            return dict(self.text_hashes)
        return dict.fromkeys(SPLITS, ABSENT) | self.text_hashes

    @cached_property
    def figures(self) -> Figures:
        """Statistics of the split, such as its overlap with train."""
        # Columns of dependency heads or of morphological features are left out.
        columns = [task.column for task in self.tasks if task.holds == "labels"]
        return measure_split(self.table, self.train, self.unit, columns) | measure_documents(self.documents)


def load_corpora(study: Study, to_import: bool = False) -> tuple[list[Split], Unavailable]:
    """Return every split that the study needs, and why any language could not be downloaded or used.

    Parameters
    ----------
    study
        Names the corpora, and the analyses that will use them.
    to_import
        Whether the splits are for vectors that were computed elsewhere. Those may serve any unit and any task. So
        if no task is named, every unit is loaded, and a corpus with any column of labels gets a dev and a test split.
    """
    unavailable: Unavailable = {}
    splits: list[Split] = []
    for settings in study.chosen_corpora():
        needs = find_corpus_needs(study, settings, to_import)
        if needs is not None:
            splits += load_corpus(study, needs, unavailable)
    return merge_repeated_splits(splits), unavailable


def merge_repeated_splits(splits: Sequence[Split]) -> list[Split]:
    """Merge the tasks of a split that is loaded twice, as when a study lists one corpus for `pos` and again for `ner`.

    Raise if two different tables share a name.
    """
    merged: dict[tuple[str, ...], Split] = {}
    for split in splits:
        key = (split.corpus, split.language, split.name, split.unit)
        first = merged.setdefault(key, split)
        if first is not split and not first.table.equals(split.table):
            raise ProbestoreError(f"Two corpora would be stored as '{split.corpus}'. Give each its own `corpus` name.")
        merged[key] = replace(first, tasks=tuple(dict.fromkeys(first.tasks + split.tasks)))
    return list(merged.values())


def load_corpus(study: Study, needs: CorpusNeeds, unavailable: Unavailable) -> list[Split]:
    """Read, check and split one corpus. Add each language that cannot be used to `unavailable`."""
    settings = needs.request.settings

    # Read the files, and keep the languages that were asked for.
    source = CorpusSource(needs.request, unavailable)
    files = number_rows(source.read_pieces())
    file_sizes = [FileSize(file.language, file.split, file.parsed.row_counts) for file in files]
    pieces_by_language = _choose_languages(source, files)
    pieces = list(chain(*pieces_by_language.values()))

    if any(piece.parsed.has_minimal_pairs for piece in pieces):  # Their other columns are no labels to probe.
        needs = replace(needs, tasks=[], are_tasks_required=True)

    # Find each task's labels. The first step changes the pieces' tables in place.
    candidate_tasks, label_notes = prepare_labels(pieces, needs, study)
    pieces_by_language = _check_trees(pieces_by_language)
    tasks_by_language = {
        language: find_supported_tasks(language_pieces, candidate_tasks, needs.are_tasks_required, study)
        for language, language_pieces in pieces_by_language.items()
    }

    # Make any missing dev or test split, and build the tables.
    splits_by_language = _split_languages(source, pieces_by_language, tasks_by_language, needs)
    splits: list[Split] = []
    for language, language_pieces in pieces_by_language.items():
        texts_by_split = splits_by_language[language]
        tasks, problem = _drop_tasks_with_faulty_trees(language, texts_by_split, tasks_by_language[language], needs)
        if problem:
            unavailable[settings.name, language] = problem
            continue
        if tasks and needs.needs_train and "train" not in texts_by_split and not settings.splits:
            _report_missing_train(f"{settings.name} {language}", study)
        _warn_of_unlabelled_splits(f"{settings.name} {language}", texts_by_split, tasks, study)
        for unit in _choose_units(language_pieces, tasks, needs):
            splits += _build_splits(settings, language, unit, texts_by_split, tasks, file_sizes)

    # Check the text, now that it is known whether words or sentences will be run, and say how it was read.
    runs_words = any(split.unit == "word" for split in splits)
    for piece in pieces:
        check_is_language(piece, runs_words)
    all_tasks = list(chain(*tasks_by_language.values()))
    say_what_was_read(source, pieces_by_language, splits_by_language, all_tasks, label_notes)
    return splits


def _choose_languages(source: CorpusSource, files: Sequence[Piece]) -> PiecesByLanguage:
    """Check the files, divide them by language and split, and return the pieces of the languages asked for."""
    pieces: list[Piece] = []
    aligned_files = list(align_plain_texts(files, must_align=not source.request.scores_text))
    for file in choose_rows(aligned_files, source.request):
        check_text_lengths(file)
        pieces += divide_by_columns(file)
    refuse_rival_files(pieces, source.settings.source)
    pieces_by_language = group_by_language(pieces)
    if source.settings.source == "sample":
        say(f"Using {CORPORA['sample'].credit}.")
    if source.settings.is_built_in:  # Only the languages that were asked for have been read.
        return pieces_by_language
    return {language: pieces_by_language[language] for language in source.choose_languages(list(pieces_by_language))}


def _check_trees(pieces_by_language: PiecesByLanguage) -> PiecesByLanguage:
    """Return copies of the pieces, with the faults of their dependency trees recorded."""
    checked = {}
    for language, pieces in pieces_by_language.items():
        checked[language] = [with_tree_faults(piece) for piece in pieces]
    return checked


def _split_languages(
    source: CorpusSource,
    pieces_by_language: PiecesByLanguage,
    tasks_by_language: Mapping[str, Sequence[Task]],
    needs: CorpusNeeds,
) -> dict[str, dict[str, ParsedText]]:
    """Return each language's text by split. Only a language that has labels to probe gets its missing splits made."""
    labelled = {}
    unlabelled = {}
    for language, pieces in pieces_by_language.items():
        if tasks_by_language[language] or (needs.any_column_is_labels and list_label_columns(pieces)):
            labelled[language] = pieces
        else:
            unlabelled[language] = pieces
    # The other languages are seldom needed, so they are read only on demand, and at most once.
    read_other_languages = cache(partial(_read_other_languages, source, list(pieces_by_language)))
    return arrange_splits(labelled, unlabelled, source.settings, read_other_languages)


def _read_other_languages(source: CorpusSource, chosen_languages: Sequence[str]) -> PiecesByLanguage:
    """Read the languages of a user's own corpus that `--language` left out.

    Translations of a sentence must go to the same split. So these languages take part in making the splits, and a
    language's splits do not depend on which others were asked for.
    """
    settings = source.settings
    is_local = settings.source == IN_MEMORY or find_fixed_part(Path(settings.source).expanduser()).exists()
    if not settings.languages or not is_local:
        return {}
    request = replace(source.request, settings=settings.model_copy(update={"languages": []}))
    pieces: list[Piece] = []
    try:
        with quietly(True):
            files = align_plain_texts(CorpusSource(request, unavailable={}).read_pieces())
            for file in choose_rows(list(files), request):
                pieces += divide_by_columns(file)
    except ProbestoreError as error:
        warn(f"Another language of {settings.name} cannot be read, and the splits may change once it can: {error}")
        return {}
    return group_by_language(piece for piece in pieces if piece.language not in chosen_languages)


def _drop_tasks_with_faulty_trees(
    language: str, texts_by_split: Mapping[str, ParsedText], tasks: Sequence[Task], needs: CorpusNeeds
) -> tuple[Sequence[Task], str]:
    """Drop the tasks that need dependency trees, with a warning, if any of the language's trees is malformed.

    Return the remaining tasks and "". If that leaves nothing to do in this language, return no tasks and the reason.
    """
    tree_task_names = [task.name for task in tasks if task.needs_trees]
    faulty_splits = [parsed for parsed in texts_by_split.values() if parsed.tree_faults]
    if not tree_task_names or not faulty_splits:
        return tasks, ""
    problem = describe_tree_faults(faulty_splits[0])
    other_tasks = [task for task in tasks if not task.needs_trees]
    if not other_tasks and not needs.label_free_units:  # No analysis needs just the text, either.
        return [], problem
    warn(f"{problem} Until then, {join_names(tree_task_names)} cannot run on {language}.")
    return other_tasks, ""


def _report_missing_train(place: str, study: Study) -> None:
    """Say that a language with no training split is cross-validated, or warn that it needs `--folds`."""
    folds = study.given().get("folds")  # Only if the user set it.
    if folds:
        say(f"{place} has no train split. It is probed in {folds} folds.")
    else:
        warn(
            f"{place} has no train split, so a probe has nothing to learn from. "
            "`--folds 5` cross-validates a probing task."
        )


def _warn_of_unlabelled_splits(
    place: str, texts_by_split: Mapping[str, ParsedText], tasks: Sequence[Task], study: Study
) -> None:
    """Warn, before any model runs, of a split that has none of a task's labels, as when a test's are hidden."""
    remedy = "" if study.given().get("folds") else " `--folds 5` cross-validates on the splits that have some."
    for task in tasks:
        for split, parsed in texts_by_split.items():
            table = parsed.get_table(task.unit.stored)
            if table is not None and task.column in table and (table[task.column] == "").all():
                warn(f"{place} {split} has no {task.name} labels, so a probe cannot use it.{remedy}")


def _choose_units(pieces: Sequence[Piece], tasks: Sequence[Task], needs: CorpusNeeds) -> list[str]:
    """Return the units to build tables for in one language."""
    if needs.loads_every_unit:
        return list(pieces[0].parsed.row_counts)
    # A task on spans or on dependency arcs uses the table of words too.
    task_units = [task.unit.stored for task in tasks]
    units = list(dict.fromkeys([*task_units, *needs.label_free_units]))
    # With no labels and no analysis named, there are still sentences or target words to cluster.
    return units or ["word" if has_target_words(pieces[0].parsed.tables[-1]) else "sentence"]


def _build_splits(
    settings: CorpusSettings,
    language: str,
    unit: str,
    texts_by_split: Mapping[str, ParsedText],
    language_tasks: Sequence[Task],
    file_sizes: Sequence[FileSize],
) -> Iterator[Split]:
    """Check one language's labels for one unit, and yield a `Split` for each split that was asked for."""
    tasks = tuple(task for task in language_tasks if task.unit.stored == unit)
    tables = {name: build_item_table(parsed, unit, settings) for name, parsed in texts_by_split.items()}
    check_labels(tables, tasks, f"{settings.name} {language}")
    text_hashes = {name: text_hash(table) for name, table in tables.items()}
    for name in settings.splits or tables:
        if name not in tables:
            raise ProbestoreError(f"{settings.name} {language} has no {name} split. It has: {join_names(tables)}.")
        parsed = texts_by_split[name]
        yield Split(
            corpus=settings.name,
            language=language,
            name=name,
            unit=unit,
            table=tables[name],
            tasks=tasks,
            credit=settings.credit(language),
            train=None if name == "train" else tables.get("train"),
            text_hashes=text_hashes,
            documents=find_document_names(parsed),
            settings=settings,
            positions=parsed.positions[unit],
            file_sizes=file_sizes,
            tree_fault=describe_tree_faults(parsed),
            has_minimal_pairs=parsed.has_minimal_pairs,
        )
