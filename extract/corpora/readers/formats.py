"""Choosing the reader for one file."""

from dataclasses import replace
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.detection.headers import HEADERS, TEXT
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.readers import (
    conll,
    delimited,
    headerless,
    sentence_lines,
    tables,
    text_tables,
    treebanks,
)
from probestore.extract.corpora.readers.file_names import COLUMN_KINDS, TABLE_KINDS, labels_beside
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text_files import kind_of


def read_file(path: Path, request: Request) -> Document:
    settings, kind = request.settings, kind_of(path)
    if labels := labels_beside(path):
        return sentence_lines.read_pair(path, labels, request)
    if kind in TABLE_KINDS:
        return _read_table(path, request)
    head = conll.first_lines(path, settings.encoding)
    # With no tab or space between them, words and labels may be parted by commas.
    is_one_column = all(len(row) == 1 for row in conll.rows_in(head))
    if settings.columns and ("word" not in settings.columns or (is_one_column and len(settings.columns) > 1)):
        return _read_table(path, request)
    if not settings.columns and treebanks.is_treebank(head):
        return treebanks.read_treebank(path, settings.encoding)
    if joiner := sentence_lines.joiner_of_tags(head):
        return sentence_lines.read_joined(path, joiner, request)
    if settings.columns or kind in COLUMN_KINDS:
        return conll.read_conll(path, request)
    is_tagged = conll.looks_like_conll(head)
    text_headers = [settings.text_column] if settings.text_column else TEXT
    if delimited.has_header(head, ["sentence_id", "sent_id", *([] if is_tagged else text_headers)]):
        return _read_table(path, request)
    if is_tagged or request.unit == "word":
        return conll.read_conll(path, request)
    return _read_table(path, request) if kind == ".tsv" else sentence_lines.read_plain(path, settings.encoding)


def _read_table(path: Path, request: Request) -> Document:
    settings = request.settings
    headers = [*HEADERS, *filter(None, [settings.text_column, settings.label_column])]
    if not settings.columns:
        table = tables.read_table(path, settings.encoding, headers, settings.literal_quotes)
        read = text_tables.to_document(table, path, request)
        return replace(read, notes=(*table.notes, *read.notes))
    if kind_of(path) in tables.SELF_DESCRIBING:
        raise ProbestoreError(f"{path} names its own columns. Leave out --columns; --text-column picks among them.")
    grid, notes = tables.read_grid(path, settings.encoding, settings.columns, headers, settings.literal_quotes)
    return replace(headerless.as_declared(grid, request), notes=notes) if grid.lines else from_columns({"text": []})
