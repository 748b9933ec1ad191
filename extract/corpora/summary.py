"""Print a few lines on how a corpus was read, so that the user sees a wrong guess before any model runs.

The summary gives each split's file and size, the layout of the files, what was skipped, the commonest labels and the
first sentence. `loading.py` prints it once for each corpus.

A *piece* is what was read from one file for one language and split. A *task* is a probing task such as `pos`.
`task.holds` says what its column holds: "labels", "heads" (the number of each word's parent in a dependency tree) or
"features" (morphological ones, such as `Case=Nom`).
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import pandas as pd

from probestore.common.errors import join_names
from probestore.common.label_sets import list_each_label, parse_label_set
from probestore.common.messages import counted, say, warn
from probestore.core.resources.language_codes import UNKNOWN_LANGUAGE
from probestore.core.tasks.grammar import feature_counts
from probestore.core.tasks.numeric_labels import parse_where_numeric
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.corpora.parsed_text import ParsedText, sum_tallies
from probestore.extract.corpora.pieces import Piece, PiecesByLanguage
from probestore.extract.corpora.sources import CorpusSource
from probestore.extract.corpora.text_files import format_excerpt
from probestore.store.records import (
    IN_MEMORY,
    NON_LABEL_COLUMNS,
    SECOND_TEXT,
    TEXT_AFTER,
    TEXT_BEFORE,
    has_target_words,
)

_LANGUAGES_SHOWN = 12
_LABELS_SHOWN = 6
_WORDS_SHOWN = 14
_SAME_NAMED_PATHS_SHOWN = 3
_MAX_LINE_LENGTH = 100_000


def say_what_was_read(
    source: CorpusSource,
    pieces_by_language: PiecesByLanguage,
    splits_by_language: Mapping[str, Mapping[str, ParsedText]],
    tasks: Sequence[Task],
    label_notes: Sequence[str],
) -> None:
    """Print the summary of one corpus, and warn of data files that were left out.

    Parameters
    ----------
    source
        What read the corpus. It knows the settings, and which files it left out.
    pieces_by_language
        What was read from each file.
    splits_by_language
        Each language's text by split, including any splits that were made from train.
    tasks
        The tasks that the corpus has labels for.
    label_notes
        Lines on how labels were changed.
    """
    pieces = list(chain(*pieces_by_language.values()))
    if not pieces:
        return
    texts: list[ParsedText] = []
    for texts_by_split in splits_by_language.values():
        texts += texts_by_split.values()

    lines = list(_describe_languages(pieces_by_language, splits_by_language))
    lines += _describe_layouts(pieces)
    if not source.settings.is_built_in:  # A built-in corpus is not the user's to correct.
        lines += _describe_changes(pieces)
    tasks_by_column = {task.column: task for task in tasks}
    lines += [_describe_labels(texts, task) for task in tasks_by_column.values()]
    lines += label_notes
    if UNKNOWN_LANGUAGE in pieces_by_language:
        lines.append(f"the language is not known, so it is stored as {UNKNOWN_LANGUAGE}; --language names it")
    # The user named no task, and no default one applies.
    if source.request.label_columns is None and not tasks and not source.request.scores_text:
        lines += _describe_unused_columns(texts)
    lines.append(f"first sentence: {_format_first_sentence(texts[0], tasks)}")
    other_files = [name for name, looks_like_data in source.left_out.items() if not looks_like_data]
    if other_files:
        lines.append(f"left out: {_format_paths(other_files)}")

    printable_lines = [format_excerpt(line, _MAX_LINE_LENGTH) for line in lines]
    say("\n  ".join([f"Read {source.settings.name}:", *printable_lines]))
    _warn_of_left_out_data(source)


def _warn_of_left_out_data(source: CorpusSource) -> None:
    """Warn of the files or splits that look like data but were not read, and give the rule that left them out."""
    names = [name for name, looks_like_data in source.left_out.items() if looks_like_data]
    if not names:
        return
    if source.settings.source == IN_MEMORY:
        rule = "Only one split for each of train, dev and test is read."
    else:
        rule = "A file is read if it is the only one to name its split (train, dev or test) in its language's folder."
    warn(f"{source.settings.name}: left out {_format_paths(names)}. {rule}")


def _describe_languages(
    pieces_by_language: PiecesByLanguage, splits_by_language: Mapping[str, Mapping[str, ParsedText]]
) -> Iterator[str]:
    """Yield a line for each of the first languages, and one line for all the rest."""
    languages = list(pieces_by_language)
    for language in languages[:_LANGUAGES_SHOWN]:
        yield f"{language}: {_describe_splits(pieces_by_language[language], splits_by_language[language])}"
    other_languages = languages[_LANGUAGES_SHOWN:]
    if other_languages:
        sentence_count = 0
        for language in other_languages:
            sentence_count += sum(len(parsed.sentences) for parsed in splits_by_language[language].values())
        yield f"and {join_names(other_languages)}, with {counted(sentence_count, 'sentence')} in all"


def _describe_splits(pieces: Sequence[Piece], texts_by_split: Mapping[str, ParsedText]) -> str:
    """Say which file each of a language's splits came from, and how large the split is."""
    files_by_split = {piece.split: piece.name for piece in pieces}
    # A split with no file of its own comes from the file that names no split, or else from train's.
    fallback = files_by_split.get(None) or files_by_split.get("train")
    if len(texts_by_split) > len(files_by_split):
        fallback = f"part of {fallback}"
    descriptions = []
    for split, parsed in texts_by_split.items():
        sizes = ", ".join(counted(count, unit) for unit, count in parsed.row_counts.items())
        descriptions.append(f"{split} from {files_by_split.get(split) or fallback} ({sizes})")
    return "; ".join(descriptions)


def _describe_layouts(pieces: Sequence[Piece]) -> list[str]:
    """Return a line for each way in which files were read. If there are several, each line names its files."""
    files_by_layout: dict[str, list[str]] = {}
    for piece in pieces:
        files_by_layout.setdefault(piece.parsed.layout, []).append(f"{piece.language} {piece.name}")
    if len(files_by_layout) == 1:
        return list(files_by_layout)
    return [f"{join_names(files, 4)}: {layout}" for layout, files in files_by_layout.items()]


def _describe_changes(pieces: Sequence[Piece]) -> Iterator[str]:
    """Yield lines on what the readers skipped or changed."""
    # A file that was divided into several pieces counts once.
    files = {piece.origin: piece for piece in pieces}.values()
    tally = sum_tallies(file.parsed for file in files)
    if tally:
        yield "; ".join(f"{description}: {count:,}" for description, count in tally.items())
    for file in files:
        if file.parsed.notes:
            yield f"{file.language} {file.name}: {'; '.join(file.parsed.notes)}"


def _describe_labels(texts: Sequence[ParsedText], task: Task) -> str:
    """Describe a task's column over all splits: its number of trees, its range of numbers, or its commonest labels."""
    tables = [parsed.get_table(task.unit.stored) for parsed in texts]  # The words, or the sentences.
    labels = pd.concat([table[task.column] for table in tables if table is not None and task.column in table])
    column = task.column
    if task.label_column:  # `--label-column` put this column in the usual one's place.
        column += f" (from {task.label_column})"

    if task.holds == "heads":
        root_count = (labels == "0").sum()  # Each tree has one root, whose head is 0.
        return f"{column} has {counted(root_count, 'tree')}"

    labels = labels[labels != ""]
    counts = feature_counts(labels) if task.holds == "features" else list_each_label(labels).value_counts()
    # Grouping sorts by name, which then orders the labels that are equally common.
    counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    if task.metric.is_numeric:
        numbers = parse_where_numeric(counts.index.to_series())
        total = counted(counts[numbers.index].sum(), "number")
        return f"{column} has {total}, from {numbers.min():g} to {numbers.max():g}"

    commonest = [f"{format_excerpt(str(label), 30)} {count:,}" for label, count in counts[:_LABELS_SHOWN].items()]
    if len(counts) > _LABELS_SHOWN:
        commonest.append("…")
    noun = task.holds.removesuffix("s")  # "label" or "feature".
    description = f"{column} has {counted(len(counts), noun)}: {', '.join(commonest)}"
    if task.metric.has_label_sets:
        sizes = labels.map(parse_label_set).map(len)
        description += (
            f"; {(sizes > 1).sum():,} of {counted(len(sizes), 'text')} have several, and {(sizes == 0).sum():,} none"
        )
    return description


def _describe_unused_columns(texts: Sequence[ParsedText]) -> Iterator[str]:
    """Yield a line that names the columns of labels, if there are any, for a corpus that no default task can use."""
    names = []
    for parsed in texts:
        for table in parsed.tables:
            names += [name for name in table if name not in NON_LABEL_COLUMNS]
    if names:
        yield f"no task reads {join_names(names, 8)}; --task takes the name of any column"


def _format_first_sentence(parsed: ParsedText, tasks: Sequence[Task]) -> str:
    """Return the first sentence with its labels, such as `Boats/NOUN leave/VERB [travel]`."""
    sentence = parsed.sentences.iloc[0]
    label_names = [
        ", ".join(parse_label_set(sentence[name])) for name in _list_columns_to_show(parsed.sentences, tasks)
    ]
    sentence_labels = "".join(f" [{names}]" for names in label_names)
    if parsed.words is None or not _list_columns_to_show(parsed.words, tasks):
        texts = [format_excerpt(sentence[name]) for name in ("text", SECOND_TEXT) if name in sentence]
        return " + ".join(texts) + sentence_labels
    if has_target_words(parsed.words):
        target = parsed.words.iloc[0]
        tagged_word = "/".join(target[["text", *_list_columns_to_show(parsed.words, tasks)]])
        words_before = target[TEXT_BEFORE].split(" ")
        opening = "… " if len(words_before) > _WORDS_SHOWN else ""
        before = opening + " ".join(words_before[-_WORDS_SHOWN:])
        return f"{before}[{format_excerpt(tagged_word)}]{format_excerpt(target[TEXT_AFTER])}"

    words = parsed.words[: _WORDS_SHOWN + 1].query("sentence == 0")
    rows = words[["text", *_list_columns_to_show(words, tasks)]].to_numpy().tolist()
    tagged_words = ["/".join(row) for row in rows[:_WORDS_SHOWN]]
    if len(rows) > _WORDS_SHOWN:
        tagged_words.append("…")
    return format_excerpt(" ".join(tagged_words), 300) + sentence_labels


def _list_columns_to_show(table: pd.DataFrame, tasks: Sequence[Task]) -> list[str]:
    """Return the tasks' columns that `table` has, apart from morphological features, which are too long to show."""
    return list(dict.fromkeys(task.column for task in tasks if task.column in table and task.holds != "features"))


def _format_paths(paths: Sequence[str]) -> str:
    """Join all the relative `paths`. A name that is found in many folders is given once, with their number."""
    paths_by_name: dict[str, list[str]] = {}
    for path in paths:
        name_within_folder = path.partition("/")[2] or path
        paths_by_name.setdefault(name_within_folder, []).append(path)
    parts = []
    for name, same_named in paths_by_name.items():
        if len(same_named) <= _SAME_NAMED_PATHS_SHOWN:
            parts += same_named
        else:
            parts.append(f"{name} in {len(same_named)} folders")
    return ", ".join(format_excerpt(part, 200) for part in parts)
