"""`Piece`, a part of a corpus, and the steps that turn whole files into pieces of one language and one split.

A file's name or folder usually gives its language and split. A table may instead have `language` and `split` columns,
and is then divided by them.

A piece's `parsed` holds its table of sentences and any table of words. A *unit* says which is meant: "sentence" or
"word".
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.names import SPLIT_VALUES, SPLITS
from probestore.extract.corpora.parsed_text import ParsedText


@dataclass(frozen=True)
class Piece:
    """The text of one file or data set, or of a part of one, with its language and split."""

    origin: str  # The file's path or the data set's name, for error messages.
    name: str  # A short name that tells it from its language's other pieces, for the summary.
    language: str
    split: str | None  # None if nothing says which split it is.
    parsed: ParsedText


PiecesByLanguage = Mapping[str, Sequence[Piece]]


def group_by_language(pieces: Iterable[Piece]) -> dict[str, list[Piece]]:
    """Return the pieces of each language, in the order in which they come."""
    pieces_by_language: dict[str, list[Piece]] = {}
    for piece in pieces:
        pieces_by_language.setdefault(piece.language, []).append(piece)
    return pieces_by_language


def collect_tables(pieces: Iterable[Piece]) -> list[pd.DataFrame]:
    """Return every table of sentences or words in the pieces. They are not copies."""
    tables = []
    for piece in pieces:
        tables += piece.parsed.tables
    return tables


def number_rows(pieces: Sequence[Piece]) -> list[Piece]:
    """Return the pieces in the same order, with `parsed.positions` filled in.

    A position is a row's number in the whole corpus, which matches it to a vector that was made elsewhere. Rows are
    counted through the pieces that have no split, and then through train, dev and test.
    """
    split_order = [None, *SPLITS]
    counting_order = sorted(range(len(pieces)), key=lambda index: split_order.index(pieces[index].split))
    rows_so_far: Counter[str] = Counter()
    numbered = list(pieces)
    for index in counting_order:
        parsed = pieces[index].parsed
        positions = {unit: rows_so_far[unit] + np.arange(count) for unit, count in parsed.row_counts.items()}
        numbered[index] = replace(pieces[index], parsed=replace(parsed, positions=positions))
        rows_so_far.update(parsed.row_counts)
    return numbered


def align_plain_texts(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Yield all the pieces, with an `id` for each line of the plain-text files, and without their blank lines.

    A plain-text file has a sentence on each line, and no labels. Those of one split are taken to be translations of
    each other, line by line, so their lines share ids.
    """
    plain_texts_by_split: dict[str | None, list[Piece]] = {}
    for piece in pieces:
        if piece.parsed.is_plain_text:
            plain_texts_by_split.setdefault(piece.split, []).append(piece)
        else:
            yield piece
    for split, files in plain_texts_by_split.items():
        yield from _number_lines(_equalise_line_counts(files), id_prefix=split or "line")


def _find_filled_lines(file: Piece) -> NDArray[np.bool_]:
    """Return which lines of a plain-text file are not blank."""
    return (file.parsed.sentences["text"] != "").to_numpy()


def _equalise_line_counts(files: Sequence[Piece]) -> Sequence[Piece]:
    """Return the files with equally many lines, dropping blank lines if only those differ. Otherwise raise."""
    if len({len(file.parsed.sentences) for file in files}) == 1:
        return files
    if len({int(_find_filled_lines(file).sum()) for file in files}) > 1:
        counts = join_names(f"{file.origin} has {len(file.parsed.sentences)}" for file in files)
        raise ProbestoreError(f"Line-aligned files need equally many lines, but {counts}.")
    return [replace(file, parsed=file.parsed.select(_find_filled_lines(file))) for file in files]


def _number_lines(files: Sequence[Piece], id_prefix: str) -> Iterator[Piece]:
    """Yield files of equal length with the same id for the same line, and without their blank lines."""
    filled_lines = [_find_filled_lines(file) for file in files]
    # A line that is blank in only some files is a missing translation, so it still uses up an id.
    line_numbers = np.cumsum(np.any(filled_lines, axis=0))
    ids = [f"{id_prefix}-{number}" for number in line_numbers]
    for file, is_filled in zip(files, filled_lines, strict=True):
        with_ids = replace(file.parsed, sentences=file.parsed.sentences.assign(id=ids))
        yield replace(file, parsed=with_ids.select(is_filled))


def divide_by_columns(piece: Piece) -> Iterator[Piece]:
    """Yield a piece for each language and split in a table's `language` and `split` columns, or else `piece` itself."""
    sentences = piece.parsed.sentences
    if "language" not in sentences and "split" not in sentences:
        yield piece
        return
    languages = _read_languages(piece)
    splits = _read_splits(piece)
    parsed = replace(piece.parsed, sentences=sentences.drop(columns=["language", "split"], errors="ignore"))
    for language, split in dict.fromkeys(zip(languages, splits, strict=True)):
        keep = ((languages == language) & (splits == split)).to_numpy()
        yield replace(piece, language=language, split=split or None, parsed=parsed.select(keep))


def _read_languages(piece: Piece) -> pd.Series:
    """Return each sentence's language. A `language` column overrides the language that the file's name gave."""
    sentences = piece.parsed.sentences
    languages = sentences.get("language", pd.Series(piece.language, sentences.index))
    is_missing = languages == ""
    if is_missing.any():
        raise ProbestoreError(f"{piece.origin}: row {is_missing.argmax() + 1} has no language. Fill it in.")
    # Names that differ only in letter case take the spelling that comes first.
    return languages.groupby(languages.str.casefold()).transform("first")


def _read_splits(piece: Piece) -> pd.Series:
    """Return each sentence's split, or "" for none. A split in the file's name overrides a `split` column."""
    sentences = piece.parsed.sentences
    if piece.split or "split" not in sentences:
        return pd.Series(piece.split or "", sentences.index)
    splits = sentences["split"].str.lower().map(SPLIT_VALUES)  # Such as `val` to `dev`.
    if splits.isna().any():
        unknown = sentences["split"][splits.isna()].iloc[0]
        raise ProbestoreError(f"{piece.origin}: the split '{unknown}' is unknown. Use train, dev or test.")
    return splits
