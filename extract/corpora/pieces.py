"""`Piece`, a part of a corpus, and the steps that turn whole files into pieces of one language and one split.

A file's name or folder usually gives its language and split. A table may instead have `language` and `split` columns,
and is then divided by them. If a name and a column disagree, neither is believed.

A piece's `parsed` holds its table of sentences and any table of words. A *unit* says which is meant: "sentence" or
"word".
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, permutations
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import say
from probestore.core.resources.language_codes import iso_code, names_a_language, resolve_language
from probestore.core.resources.names import EVALUATION_NAMES, SPLIT_VALUES, SPLITS, find_split_of_evaluation
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.text_files import format_excerpt


@dataclass(frozen=True)
class Piece:
    """The text of one file or data set, or of a part of one, with its language and split."""

    origin: str  # The file's path or the data set's name, for error messages.
    name: str  # A short name that tells it from its language's other pieces, for the summary.
    language: str
    split: str | None  # None if nothing says which split it is.
    parsed: ParsedText
    paths: tuple[Path, ...] = ()  # The files that it was read from, if any.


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


def align_plain_texts(pieces: Sequence[Piece], must_align: bool = True) -> Iterator[Piece]:
    """Yield all the pieces, with an `id` for each line of the plain-text files, and without their blank lines.

    A plain-text file has a sentence on each line, and no labels. Those of one split are taken to be translations of
    each other, line by line, so their lines share ids. Files of unequal length are an error if they `must_align`, and
    otherwise only those of the commonest length get ids.
    """
    plain_texts_by_split: dict[str | None, list[Piece]] = {}
    for piece in pieces:
        if piece.parsed.is_plain_text:
            plain_texts_by_split.setdefault(piece.split, []).append(piece)
        else:
            yield piece
    for split, files in plain_texts_by_split.items():
        aligned_files = _equalise_line_counts(files)
        if aligned_files:
            yield from _number_lines(aligned_files, id_prefix=split or "line")
            continue
        counts = join_names(f"{file.origin} has {len(file.parsed.sentences)}" for file in files)
        if must_align:
            raise ProbestoreError(f"Line-aligned files need equally many lines, but {counts}.")
        say(f"Only files of equal length are read as translations, and {counts} lines.")
        usual_count, file_count = Counter(len(file.parsed.sentences) for file in files).most_common(1)[0]
        is_aligned = [file_count > 1 and len(file.parsed.sentences) == usual_count for file in files]
        if any(is_aligned):
            yield from _number_lines(list(compress(files, is_aligned)), id_prefix=split or "line")
        yield from (_drop_blank_lines(file) for file, aligned in zip(files, is_aligned, strict=True) if not aligned)


def _find_filled_lines(file: Piece) -> NDArray[np.bool_]:
    """Return which lines of a plain-text file are not blank."""
    return (file.parsed.sentences["text"] != "").to_numpy()


def _drop_blank_lines(file: Piece) -> Piece:
    return replace(file, parsed=file.parsed.select(_find_filled_lines(file)))


def _equalise_line_counts(files: Sequence[Piece]) -> Sequence[Piece]:
    """Return the files with equally many lines, dropping blank lines if only those differ. Otherwise return none."""
    if len({len(file.parsed.sentences) for file in files}) == 1:
        return files
    if len({int(_find_filled_lines(file).sum()) for file in files}) > 1:
        return []
    return [_drop_blank_lines(file) for file in files]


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
    """Return each sentence's language, which a `language` column gives if there is one."""
    sentences = piece.parsed.sentences
    languages = sentences.get("language", pd.Series(piece.language, sentences.index))
    is_missing = languages == ""
    if is_missing.any():
        raise ProbestoreError(f"{_name_row(piece, is_missing)} has no language. Fill it in, or delete the row.")
    # Names that differ only in letter case take the spelling that comes first.
    languages = languages.groupby(languages.str.casefold()).transform("first")
    if languages.nunique() == 1 and _contradicts_path(piece, languages.iloc[0]):
        raise ProbestoreError(
            f"{piece.origin} is {piece.language} by the name of its folder or file, but {languages.iloc[0]} by its "
            "column of languages. Pass --skip-columns language,lang to go by the names. If the column is right, "
            "give --data only that folder or file, with its --language code."
        )
    return languages


def _contradicts_path(piece: Piece, language: str) -> bool:
    """Return whether a piece's file or folder is named after one language, and `language` is another."""
    if not piece.paths or not names_a_language(piece.language) or not iso_code(language):
        return False
    path = piece.paths[0].resolve()
    if piece.language not in (path.parent.name, *re.split(r"[.\-]", path.name)):
        return False
    for name, other in permutations([piece.language, language]):  # Either may be a variety of the other.
        with suppress(UnknownNameError):
            resolve_language(name, [other])
            return False
    return True


def _read_splits(piece: Piece) -> pd.Series:
    """Return each sentence's split, or "" for none. Raise if the file's name and a `split` column disagree."""
    sentences = piece.parsed.sentences
    by_name = pd.Series(piece.split or "", sentences.index)
    if "split" not in sentences:
        return by_name
    splits = sentences["split"].str.lower().map(SPLIT_VALUES)  # Such as `val` to `dev`.
    if piece.split:
        disagrees = splits.notna() & (splits != piece.split)
        if disagrees.any():
            raise ProbestoreError(
                f"{_name_row(piece, disagrees)} is {splits[disagrees].iloc[0]} by its column 'split', but "
                f"{piece.split} by the file's name. Pass --skip-columns split to go by the names. To go by the "
                "column, give --data that one file."
            )
        return by_name
    is_evaluation = sentences["split"].str.lower().isin(EVALUATION_NAMES)
    splits = splits.mask(is_evaluation, find_split_of_evaluation(set(splits)))
    if splits.isna().any():
        unknown = sentences["split"][splits.isna()].iloc[0]
        problem = f"has the unknown split {format_excerpt(unknown, 40)!r}" if unknown else "has no split"
        raise ProbestoreError(
            f"{_name_row(piece, splits.isna())} {problem}. Give it train, dev or test or, if it is a row of totals, "
            "delete it."
        )
    return splits


def _name_row(piece: Piece, is_faulty: pd.Series) -> str:
    """Name the first faulty row of a piece by its number and its text, for a message."""
    row = int(is_faulty.argmax())
    return f"{piece.origin}: row {row + 1} ({format_excerpt(piece.parsed.sentences['text'].iloc[row], 40)!r})"
