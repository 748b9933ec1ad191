"""Keep only the texts that `--keep-rows` asks for, and refuse a file whose own column says that some labels are wrong.

A *piece* is what was read from one file. Its `parsed.sentences` has a row for each text.
"""

from collections.abc import Sequence
from dataclasses import replace

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import warn
from probestore.common.spellings import find_column
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import stored_label_name

_VERDICTS = {"accept", "reject", "ignore"}  # What the annotation tool Prodigy writes in its column `answer`.


def choose_rows(files: Sequence[Piece], request: ReadRequest) -> list[Piece]:
    """Return the files with only the texts that `--keep-rows` asks for. A file with none of those is left out."""
    condition = request.settings.keep_rows
    if not condition:
        for file in files:
            _refuse_rejected_rows(file, request)
        return list(files)
    narrowed = [_keep_matching_rows(file, condition) for file in files]
    empty_files = join_names(file.origin for file in narrowed if file.parsed.sentences.empty)
    kept = [file for file in narrowed if not file.parsed.sentences.empty]
    if empty_files and not kept:
        raise ProbestoreError(f"No row of {empty_files} has {condition}. Check --keep-rows.")
    if empty_files:
        warn(f"No row of {empty_files} has {condition}, so that is left out.")
    return kept


def _keep_matching_rows(piece: Piece, condition: str) -> Piece:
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
