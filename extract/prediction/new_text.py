"""Read the text that `predict` is to label, a part at a time, as the kind of table that the probe was trained on.

The text may be anything that `--data` takes, with labels or without, or strings from Python. No text is dropped, moved
or given a split. A *group* is the stored vectors of one split, whose table shows what kind of text the probe expects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names, suppress_unless_unreadable
from probestore.common.messages import say, warn_once
from probestore.common.spellings import find_column
from probestore.core.resources.language_codes import resolve_language
from probestore.core.resources.names import SPLIT_VALUES
from probestore.core.settings.schema import CorpusSettings
from probestore.core.tasks.grammar import HEAD, tree_faults
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import WORD
from probestore.extract.corpora.detection import headers
from probestore.extract.corpora.detection.tag_sets import is_entity_tag
from probestore.extract.corpora.file_parts import read_in_parts
from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.row_choice import keep_matching_rows
from probestore.extract.corpora.sources import CorpusSource
from probestore.extract.corpora.text_checks import check_is_language, refuse_long_texts
from probestore.extract.embedding import read_texts
from probestore.extract.prediction import word_splitting
from probestore.store.records import AS_WRITTEN, CONTEXT_COLUMNS, SECOND_TEXT, TEXT_BEFORE, Group
from probestore.store.repository import Repository

_ROW_NUMBER = "(row number)"


@dataclass(frozen=True)
class TextPart:
    """Some whole sentences of the new text.

    Attributes
    ----------
    rows
        A row for each word or sentence, with `sentence` (from 0 in each part), `text`, and what else the task reads.
    shown
        For the same rows, the input's other columns that go beside the labels.
    share
        How much of the whole input this is, from 0 to 1.
    """

    rows: pd.DataFrame
    shown: pd.DataFrame
    share: float


class NewText:
    """The input for one probe, which has this `task` and was trained and scored on these `groups`."""

    def __init__(self, repository: Repository, task: Task, groups: Sequence[Group]) -> None:
        self._repository = repository
        self._task = task
        self._groups = groups
        self._group = groups[0]
        self._unit = task.unit.stored
        self._context_columns = self._group.items.list_context_columns(repository.path)
        self.paths: list[Path] = []  # The files that `read` has found.

    def keep_empty_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a DataFrame in which no row counts as empty, unless its rows are words and those end a sentence."""
        is_empty = (frame.isna() | frame.astype("str").map(str.strip, na_action="ignore").eq("")).all(axis=1)
        if not is_empty.any() or find_column(map(str, frame.columns), *headers.WORD):
            return frame
        return frame.assign(**{_ROW_NUMBER: range(len(frame))})

    def labels_each_row_of(self, given: pd.DataFrame | pd.Series) -> bool:
        """Return whether a table's rows are the things that get labels."""
        has_word_rows = isinstance(given, pd.DataFrame) and find_column(map(str, given.columns), *headers.WORD)
        return self._unit == "sentence" or self.has_target_words or bool(has_word_rows and self._task.unit == WORD)

    @property
    def has_target_words(self) -> bool:
        """Whether the probe labels one word of each text."""
        return TEXT_BEFORE in self._context_columns

    # Reading.

    def read_strings(self, texts: Any) -> Iterator[TextPart]:
        """Return texts from Python as one part. They are strings, lists of words or, for pairs, two strings each."""
        if isinstance(texts, pd.Series):
            texts = texts.fillna("")
        unit, table = read_texts(texts)
        if unit == "sentence":
            parsed = build_parsed_text({"text": table["text"].tolist()})
        elif self._are_pairs(table):
            parsed = build_parsed_text({"text": table["text"][::2].tolist(), SECOND_TEXT: table["text"][1::2].tolist()})
        else:
            parsed = build_parsed_text({}, table.to_dict("list"))
        return iter([self._make_part(Piece("The input", "", "", None, parsed), share=1)])

    def _are_pairs(self, table: pd.DataFrame) -> bool:
        """Return whether lists of strings, given with a row for each string, are pairs of texts rather than words."""
        are_texts = SECOND_TEXT in self._context_columns or table["text"].str.contains(" ").mean() > 0.5
        return are_texts and (table.groupby("sentence").size() == 2).all()

    def read(self, settings: CorpusSettings) -> Iterator[TextPart]:
        """Return the parts of the data that `settings` name, in order. The first is read at once.

        If the user names no column of text, a table may have the one of the probe's own corpus.
        """

        def start(chosen: CorpusSettings) -> Iterator[TextPart]:
            parts = self._read_parts(chosen)
            return chain([next(parts)], parts)

        recorded_column = self._repository.read_extraction_settings(self._group).get("text_column")
        if recorded_column and not settings.text_column and not settings.columns:
            with suppress_unless_unreadable():
                return start(settings.model_copy(update={"text_column": recorded_column}))
        return start(settings)

    def _read_parts(self, settings: CorpusSettings) -> Iterator[TextPart]:
        needed_labels = [self._task.column] if self._task.unit.reads_entity_tags else []
        request = ReadRequest(settings, self._unit, label_columns=frozenset(needed_labels), is_new_text=True)
        pieces = self._find_pieces(request)
        self.paths = [path for piece in pieces for path in piece.paths]
        has_text = False
        for piece in pieces:
            for number, (parsed, share) in enumerate(self._read_piece(piece, request)):
                part = _choose_rows(replace(piece, parsed=parsed), settings)
                if part.parsed.sentences.empty:
                    continue
                if not has_text and (part.parsed.sentences["text"] == "").all():
                    raise ProbestoreError(
                        f"{piece.origin}: its column of text is empty. Name another with --text-column."
                    )
                has_text = True
                text_part = self._make_part(part, share / len(pieces))
                if number == 0:
                    check_is_language(part, runs_words=self._unit == "word")
                    counts = [f"{count:,} {what}" for what, count in parsed.tally.items() if count and share == 1]
                    say(f"{piece.origin}: {'; '.join([parsed.layout, *parsed.notes, *counts])}.")
                if len(pieces) > 1:
                    text_part.shown["file"] = piece.origin
                yield text_part
        if not has_text:
            chosen = " that --split and --keep-rows choose" if settings.splits or settings.keep_rows else ""
            raise ProbestoreError(f"{settings.source} holds no text{chosen}, so there is nothing to label.")

    def _find_pieces(self, request: ReadRequest) -> list[Piece]:
        """List the files or tables to read. Of a corpus with several languages, those are the probe's."""
        settings = request.settings
        unavailable: dict[tuple[str, str], str] = {}
        in_language = settings.model_copy(update={"languages": [self._group.language]})
        try:
            source = CorpusSource(replace(request, settings=in_language), unavailable)
            pieces = source.read_pieces()
        except UnknownNameError:
            if settings.is_built_in or settings.source.startswith("hf:"):
                raise
            source = CorpusSource(request, unavailable)  # None of its files or folders is named after that language.
            pieces = source.read_pieces()
        if unavailable:
            raise ProbestoreError(join_names(unavailable.values()))
        left_out = [name for name, looks_like_data in source.left_out.items() if looks_like_data]
        if left_out:
            warn_once(
                f"These are not read: {join_names(left_out, 6)}. To label them, give --data their folder or a glob."
            )
        return [piece for piece in pieces if not settings.splits or piece.split in (None, *settings.splits)]

    def _read_piece(self, piece: Piece, request: ReadRequest) -> Iterator[tuple[ParsedText, float]]:
        """Yield the parts of one file or of its shards, each with its share of them."""
        if len(piece.parsed.sentences) or not piece.paths:  # A workbook or a data set, which has been read whole.
            yield piece.parsed, 1
            return
        for path in piece.paths:
            for parsed, share in read_in_parts(path, request):
                yield parsed, share / len(piece.paths)

    # Shaping what was read.

    def _make_part(self, piece: Piece, share: float) -> TextPart:
        refuse_long_texts(piece)
        parsed = piece.parsed
        self._require_same_kind(piece)
        self._warn_of_other_languages(piece)
        described = _describe_sentences(parsed)
        if self._unit == "sentence":
            return TextPart(parsed.sentences.filter(["sentence", "text", SECOND_TEXT]), described, share)
        if parsed.words is None:
            parsed = word_splitting.add_words(parsed, self._whole_words, self._keeps_spacing)
        words = parsed.words
        assert words is not None
        rows = words.filter(["sentence", "text", AS_WRITTEN, *CONTEXT_COLUMNS])
        rows = rows.assign(**self._read_structure(words, piece.origin))
        shown = described.iloc[words["sentence"]].reset_index(drop=True)
        return TextPart(rows, shown.assign(**words.filter([self._task.labels])), share)

    def _require_same_kind(self, piece: Piece) -> None:
        """Raise unless both the input and the probe's corpus hold pairs, or neither does. Likewise for target words."""
        name = self._task.name
        has_pairs = SECOND_TEXT in piece.parsed.sentences
        if SECOND_TEXT in self._context_columns and not has_pairs:
            raise ProbestoreError(
                f"{name} labels pairs of texts, and {piece.origin} has single ones. Name the two columns with "
                "--text-column FIRST,SECOND or, in Python, give a list of pairs."
            )
        if has_pairs and SECOND_TEXT not in self._context_columns:
            raise ProbestoreError(f"{piece.origin} has pairs, and {name} reads one text. Choose it with --text-column.")
        words = piece.parsed.words
        if self.has_target_words and (words is None or TEXT_BEFORE not in words):
            raise ProbestoreError(
                f"{name} labels one target word in each text, and {piece.origin} marks none. Give a table with the "
                "columns text and target_index."
            )

    def _warn_of_other_languages(self, piece: Piece) -> None:
        language = self._group.language
        for other in piece.parsed.sentences.get("language", pd.Series()).unique():
            try:
                resolve_language(other or language, [language])
            except UnknownNameError:
                warn_once(f"{piece.origin} has rows in {other}, and this probe was trained on {language}.")

    def _read_structure(self, words: pd.DataFrame, origin: str) -> dict[str, pd.Series]:
        """Return the column that says what is to be labelled, if that is mentions or arcs. Raise if there is none."""
        task = self._task
        if task.unit.reads_entity_tags:
            tags = words.get(task.labels, words.get(task.column))
            if tags is None or not all(map(is_entity_tag, set(tags) - {""})):
                raise ProbestoreError(
                    f"{task.name} labels the mentions that tags such as B-LOC mark, and {origin} has no column of "
                    "those. `probestore predict --task ner --format conll` writes such a file."
                )
            return {task.column: tags.str[:1].str.upper() + tags.str[1:]}
        if task.unit.needs_trees:
            if HEAD not in words or words[HEAD].isin(["", "_"]).all():
                raise ProbestoreError(f"{task.name} labels the arcs of trees, and {origin} has none. Give it CoNLL-U.")
            for number, fault in tree_faults(words).items():
                start = " ".join(words["text"][words["sentence"] == number][:6])
                raise ProbestoreError(f"{origin}: the sentence that starts {start!r} is no tree: {fault}. Correct it.")
            return {HEAD: words[HEAD]}
        return {}

    @cached_property
    def _whole_words(self) -> set[str]:
        """The words of the probe's corpus that have punctuation of their own."""
        words: set[str] = set()
        for group in self._groups:
            words.update(group.items.read_columns(self._repository.path, ["text"])["text"].unique())
        return word_splitting.list_punctuated_words(words)

    @cached_property
    def _keeps_spacing(self) -> bool:
        """Whether the model read the probe's corpus as it was written, and not with a space after every word."""
        return AS_WRITTEN in self._group.items.read(self._repository.path)


def _choose_rows(piece: Piece, settings: CorpusSettings) -> Piece:
    """Return a piece without blank lines, and with only the rows that `--split` and `--keep-rows` choose."""
    sentences = piece.parsed.sentences
    keep = np.ones(len(sentences), bool)
    if piece.parsed.is_plain_text:
        keep &= (sentences["text"] != "").to_numpy()
    if settings.splits and not piece.split:
        splits = sentences.get("split", pd.Series("", sentences.index, "str"))
        keep &= splits.str.lower().map(SPLIT_VALUES).isin(settings.splits).to_numpy()
    piece = replace(piece, parsed=piece.parsed.select(keep))
    return keep_matching_rows(piece, settings.keep_rows) if settings.keep_rows and keep.any() else piece


def _describe_sentences(parsed: ParsedText) -> pd.DataFrame:
    """Return the input's own columns for each sentence, without those that a reader added."""
    columns = parsed.sentences.drop(columns=["sentence", "text", SECOND_TEXT, _ROW_NUMBER], errors="ignore")
    if parsed.words is not None:  # Documents are numbered afresh in each part.
        columns = columns.drop(columns="document", errors="ignore")
    # A reader repeats a column such as `label` under the name `topic`.
    if "topic" in columns and any(columns[name].equals(columns["topic"]) for name in columns if name != "topic"):
        return columns.drop(columns="topic")
    return columns
