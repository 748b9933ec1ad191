"""Saying in a few lines what was read from a corpus, so that a wrong guess shows before any model runs."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from probestore.common.errors import listing
from probestore.common.messages import counted, say, warn
from probestore.core.tasks.grammar import feature_counts
from probestore.core.tasks.numeric_labels import numbers_among
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.corpora.document import Document, total_tally
from probestore.extract.corpora.sources import Piece, Source
from probestore.extract.corpora.text_files import shown
from probestore.store.records import IN_MEMORY, STRUCTURE

_MOST_LANGUAGES = 12
_MOST_LABELS = 6
_WORDS_SHOWN = 14


def say_what_was_read(
    source: Source,
    pieces: Mapping[str, Sequence[Piece]],
    splits: Mapping[str, Mapping[str, Document]],
    tasks: Sequence[Task],
    respelt: Sequence[str],
) -> None:
    """`pieces` and `splits` are by language. `respelt` are the unused columns whose spellings were unified."""
    every = [piece for own in pieces.values() for piece in own]
    if not every:
        return
    lines = [f"{language}: {_files(pieces[language], splits[language])}" for language in list(pieces)[:_MOST_LANGUAGES]]
    if rest := list(pieces)[_MOST_LANGUAGES:]:
        count = sum(len(document.sentences) for language in rest for document in splits[language].values())
        lines.append(f"and {listing(rest)}, with {counted(count, 'sentence')} in all")
    documents = [document for own in splits.values() for document in own.values()]
    # A built-in corpus is not the user's to correct.
    notes = [] if source.settings.is_built_in else _notes(every)
    lines += [*_layouts(every), *notes, *_labels(documents, tasks), *_respelt(respelt)]
    if source.request.labels is None and not tasks:
        lines += _unused(documents)
    lines.append(f"first sentence: {_example(documents[0], tasks)}")
    if harmless := [name for name, could_be_data in source.left_out.items() if not could_be_data]:
        lines.append(f"left out: {_paths(harmless)}")
    say("\n  ".join([f"Read {source.settings.name}:", *(shown(line, 100_000) for line in lines)]))
    if data := [name for name, could_be_data in source.left_out.items() if could_be_data]:
        rule = "A file is read if it is the only one to name its split (train, dev or test) in its language's folder."
        if source.settings.source == IN_MEMORY:
            rule = "Only one split for each of train, dev and test is read."
        warn(f"{source.settings.name}: left out {_paths(data)}. {rule}")


def _files(pieces: Sequence[Piece], splits: Mapping[str, Document]) -> str:
    files = {piece.split: piece.name for piece in pieces}
    whole = files.get(None) or files.get("train")
    is_carved = len(splits) > len(files)
    sources = {name: files.get(name) or f"{'part of ' if is_carved else ''}{whole}" for name in splits}
    return "; ".join(f"{name} from {sources[name]} ({_size(own)})" for name, own in splits.items())


def _size(document: Document) -> str:
    sentences = counted(len(document.sentences), "sentence")
    return sentences if document.words is None else f"{sentences}, {counted(len(document.words), 'word')}"


def _layouts(pieces: Sequence[Piece]) -> Iterator[str]:
    layouts = dict.fromkeys(piece.document.layout for piece in pieces)
    for layout in layouts:
        own = (f"{piece.language} {piece.name}" for piece in pieces if piece.document.layout == layout)
        yield layout if len(layouts) == 1 else f"{listing(own, 4)}: {layout}"


def _notes(pieces: Sequence[Piece]) -> Iterator[str]:
    files = {piece.origin: piece for piece in pieces}.values()
    if tally := total_tally(piece.document for piece in files):
        yield "; ".join(f"{what}: {count:,}" for what, count in tally.items())
    for piece in files:
        if piece.document.notes:
            yield f"{piece.language} {piece.name}: {'; '.join(piece.document.notes)}"


def _labels(documents: Sequence[Document], tasks: Sequence[Task]) -> Iterator[str]:
    for task in {task.column: task for task in tasks}.values():
        tables = (document.table(task.unit.stored) for document in documents)
        labels = pd.concat([table[task.column] for table in tables if table is not None and task.column in table])
        source = f" (from {task.label_column})" if task.label_column else ""
        if task.holds == "heads":
            yield f"{task.column}{source} has {counted((labels == '0').sum(), 'tree')}"
            continue
        counts = feature_counts(labels) if task.holds == "features" else labels[labels != ""].value_counts()
        counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
        if task.metric.is_numeric:
            numbers = numbers_among(counts.index.to_series())
            total = counted(counts[numbers.index].sum(), "number")
            yield f"{task.column}{source} has {total}, from {numbers.min():g} to {numbers.max():g}"
            continue
        commonest = ", ".join(f"{shown(str(label), 30)} {count:,}" for label, count in counts[:_MOST_LABELS].items())
        more = ", …" if len(counts) > _MOST_LABELS else ""
        yield f"{task.column}{source} has {counted(len(counts), task.holds.removesuffix('s'))}: {commonest}{more}"


def _respelt(columns: Sequence[str]) -> Iterator[str]:
    if columns:
        yield f"spellings were unified in {counted(len(columns), 'unused column')} (--exact-labels keeps them)"


def _unused(documents: Sequence[Document]) -> Iterator[str]:
    names = [name for document in documents for table in document.tables() for name in table if name not in STRUCTURE]
    if names:
        yield f"no task reads {listing(names, 8)}; --task takes the name of any column"


def _example(document: Document, tasks: Sequence[Task]) -> str:
    def columns(table: pd.DataFrame) -> list[str]:
        return list(dict.fromkeys(task.column for task in tasks if task.column in table and task.holds != "features"))

    first = document.sentences.iloc[0]
    labels = "".join(f" [{first[name]}]" for name in columns(document.sentences))
    if document.words is None or not columns(document.words):
        return shown(first["text"]) + labels
    words = document.words[: _WORDS_SHOWN + 1].query("sentence == 0")[["text", *columns(document.words)]]
    tagged = ["/".join(row) for row in words.to_numpy().tolist()]
    return shown(" ".join(tagged[:_WORDS_SHOWN]) + " …" * (len(tagged) > _WORDS_SHOWN), 300) + labels


def _paths(names: Sequence[str]) -> str:
    """All of them. A name that stands in several folders is given once."""
    folders: dict[str, list[str]] = {}
    for name in names:
        folders.setdefault(name.partition("/")[2] or name, []).append(name)
    parts = (own if len(own) < 4 else [f"{name} in {len(own)} folders"] for name, own in folders.items())
    return ", ".join(shown(part, 200) for own in parts for part in own)
