"""Write the labels that `predict` gives as CSV, JSON Lines or CoNLL, a batch at a time, to a stream or to a file."""

import json
from contextlib import suppress
from pathlib import Path

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.label_sets import parse_label_set
from probestore.core.resources.names import resolve_name
from probestore.reports.formats.data import to_csv
from probestore.store import files

_FORMAT_BY_EXTENSION = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".conll": "conll"}


def choose_format(name: str | None, out: Path | None) -> str:
    """Return the format that the user named, or else that of the file's extension. With neither, it is CSV."""
    if name:
        return resolve_name("format", "jsonl" if name.lower() == "json" else name, ["csv", "jsonl", "conll"])
    if out is None or not out.suffix:
        return "csv"
    if out.suffix.lower() not in _FORMAT_BY_EXTENSION:
        raise ProbestoreError(f"End {out} in .csv, .jsonl or .conll, or name one of those formats with --format.")
    return _FORMAT_BY_EXTENSION[out.suffix.lower()]


def format_batch(table: pd.DataFrame, form: str, is_first: bool, has_label_sets: bool) -> str:
    """Return some labelled examples as text. They are those of whole sentences."""
    if form == "csv":
        return to_csv(table, with_header=is_first)
    if table.empty:
        return ""
    if form == "jsonl":
        if has_label_sets:
            table = table.assign(predicted=table["predicted"].map(parse_label_set))
        return table.to_json(orient="records", lines=True, force_ascii=False)
    # A blank cell would shift the columns, so it is `_`, as in CoNLL-U.
    words = table["text"].str.replace(r"[\t\r\n]", " ", regex=True).replace("", "_")
    labels = table["predicted"].astype("str").replace("", "_")
    ends = table["sentence"].diff(-1).ne(0).map({True: "\n\n", False: "\n"})
    return "".join(words + "\t" + labels + ends)


class ResumableFile:
    """A file that appears only once it is whole, and whose writing carries on after an interruption.

    The text so far is in a hidden file beside it, and a second one records how far that is. `job` is a hash of all that
    determines the text, so that another job starts afresh.

    Attributes
    ----------
    sentences_done
        The number of the input's sentences whose labels are written.
    columns
        The columns that have been written, if any have.
    """

    def __init__(self, path: Path, job: str) -> None:
        self._path = path
        self._job = job
        self._partial = path.with_name(f".{path.name}.partial")
        self._record = path.with_name(f".{path.name}.progress")
        self._size = 0
        self.sentences_done = 0
        self.columns: list[str] = []
        with suppress(OSError, ValueError, KeyError):
            record = json.loads(self._record.read_bytes())
            if record["job"] == job and record["size"] <= self._partial.stat().st_size:
                self._size, self.sentences_done, self.columns = record["size"], record["sentences"], record["columns"]

    def append(self, text: str, sentences_done: int, columns: list[str]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._partial.open("ab") as file:
            file.truncate(self._size)  # An interruption may have left part of a batch.
            self._size += file.write(text.encode())
        record = {"job": self._job, "size": self._size, "sentences": sentences_done, "columns": columns}
        files.write_atomically(self._record, json.dumps(record).encode())

    def finish(self) -> None:
        files.move(self._partial, self._path)
        files.delete(self._record)
