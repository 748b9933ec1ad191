"""Choose the rows of a file to use: those that `--keep-rows` asks for, and no row of totals or half of a pair.

A file whose own column says that some labels are wrong is refused. A *piece* is what was read from one file. Its
`parsed.sentences` has a row for each text.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import counted, warn
from probestore.common.spellings import find_column
from probestore.extract.corpora.detection.column_kinds import holds_sentences
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import SECOND_TEXT, stored_label_name

_NAMES_OF_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}
_VERDICTS = {"accept", "reject", "ignore"}  # What the annotation tool Prodigy writes in its column `answer`.


def choose_rows(files: Sequence[Piece], request: ReadRequest) -> list[Piece]:
    """Return the files with only the texts that `--keep-rows` asks for. A file with none of those is left out."""
    files = [_drop_half_pairs(_drop_totals(file)) for file in files]
    condition = request.settings.keep_rows
    if not condition:
        for file in files:
            _refuse_rejected_rows(file, request)
        return files
    narrowed = [keep_matching_rows(file, condition) for file in files]
    empty_files = join_names(file.origin for file in narrowed if file.parsed.sentences.empty)
    kept = [file for file in narrowed if not file.parsed.sentences.empty]
    if empty_files and not kept:
        raise ProbestoreError(f"No row of {empty_files} has {condition}. Check --keep-rows.")
    if empty_files:
        warn(f"No row of {empty_files} has {condition}, so that is left out.")
    return kept


def _drop_totals(piece: Piece) -> Piece:
    """Return the piece without a last row such as `Total` below a table of longer texts, and warn of one."""
    texts = piece.parsed.sentences["text"]
    if piece.parsed.words is not None or piece.parsed.is_plain_text or len(texts) < 2:
        return piece
    last_text = texts.iloc[-1]
    if last_text.casefold().rstrip(":") not in _NAMES_OF_TOTALS or not holds_sentences(texts.tolist()[:-1]):
        return piece
    warn(f"{piece.origin}: row {len(texts)} ({last_text!r}) is taken for a row of totals, and left out.")
    return replace(piece, parsed=piece.parsed.select(np.arange(len(texts)) < len(texts) - 1))


def _drop_half_pairs(piece: Piece) -> Piece:
    """Return the piece without the pairs that lack a text, and warn of them. If all do, a later check raises."""
    sentences = piece.parsed.sentences
    if SECOND_TEXT not in sentences:
        return piece
    is_whole = (sentences[["text", SECOND_TEXT]] != "").all(axis=1).to_numpy()
    if is_whole.all() or not is_whole.any():
        return piece
    rows = counted(int((~is_whole).sum()), "row")
    warn(f"{piece.origin}: left out {rows} where a text of the pair is empty, such as row {is_whole.argmin() + 1}.")
    return replace(piece, parsed=piece.parsed.select(is_whole))


def keep_matching_rows(piece: Piece, condition: str) -> Piece:
    """Return the piece with only the texts that meet a condition such as `answer=accept`, in any letter case."""
    name, _, value = (part.strip() for part in condition.partition("="))
    sentences = piece.parsed.sentences
    column = find_column(sentences, name, stored_label_name(name))
    if column is None:
        columns = join_names(column for column in sentences if column != "sentence")
        raise ProbestoreError(f"{piece.origin} has no column '{name}' for --keep-rows. Its texts have: {columns}.")
    keep = (sentences[column].str.casefold() == value.casefold()).to_numpy()
    tally = {**piece.parsed.tally, f"rows whose {column} is not {value}, skipped": int((~keep).sum())}
    return replace(piece, parsed=replace(piece.parsed.select(keep), tally=tally))


def _refuse_rejected_rows(piece: Piece, request: ReadRequest) -> None:
    """Raise if an annotator rejected or skipped some rows, unless that verdict is itself what is probed."""
    sentences = piece.parsed.sentences
    column = find_column(sentences, "answer")
    named_columns = [*(request.label_columns or ()), request.settings.label_column or ""]
    if column is None or find_column(named_columns, column) or request.label_columns == frozenset():
        return
    verdicts = sentences[column].str.lower()
    rejected_count = int((verdicts != "accept").sum())
    if set(verdicts) <= _VERDICTS and rejected_count:
        raise ProbestoreError(
            f"{piece.origin}: the column '{column}' rejects or ignores {rejected_count:,} of its rows, as in Prodigy's "
            f"exports, so their labels are not true ones. Pass --keep-rows {column}=accept to read the others."
        )
