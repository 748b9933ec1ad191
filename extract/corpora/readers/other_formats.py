"""Recognise formats that no flag can read, so that the error names the format and says what to export instead.

Without this, some would pass for CoNLL, and advice on `--columns` would lead to a run on the wrong columns.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.text_files import get_extension

_AS_A_TABLE = "Export its texts as a table with the columns text and label, or its words as CoNLL"
_BY_EXTENSION = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), ("a spreadsheet", "Save it as .xlsx or CSV")),
    **dict.fromkeys((".doc", ".docx", ".odt", ".pdf"), ("a document", _AS_A_TABLE)),
    **dict.fromkeys((".xmi", ".eaf", ".tmx", ".flextext"), ("XML", _AS_A_TABLE)),
}
# For the start of each format's first line: its name, and what to do.
_BY_FIRST_LINE = {
    r"#FORMAT=WebAnno": ("WebAnno TSV", "Export entities from WebAnno or INCEpTION as CoNLL 2002, or words as CoNLL-U"),
    r"<\?xml.*\n\s*<": ("XML", _AS_A_TABLE),
    r"T\d+\t\S+ \d+ \d+\S*\t": ("brat's character spans", "Export words with their tags, as CoNLL"),
    r"\( ?(ROOT|TOP)? ?\(S": ("bracketed constituency trees", "Convert it to CoNLL-U"),
    r"\\(t|tx|ref|_sh) .*\n\s*\\": ("interlinear glosses", "Export a word and its tag on each line, as CoNLL"),
}
_LINES_TO_MATCH = 4
_UNIMORPH_FEATURES = re.compile(r"[A-Z][A-Z.]*(;[A-Z0-9][^\s;=]*)+")  # Such as V;PRS;1;SG.


def refuse_by_extension(path: Path) -> None:
    """Raise if a file's extension is that of a format that is not read."""
    extension = get_extension(path)
    if extension in _BY_EXTENSION:
        name, remedy = _BY_EXTENSION[extension]
        raise ProbestoreError(f"{path} is {name} in a format that is not read ({extension}). {remedy}.")


def refuse_by_content(path: Path, first_lines: Sequence[str], declared_names: Sequence[str]) -> None:
    """Raise if a text file starts like a format that is not read. `declared_names` are those from `--columns`."""
    filled_lines = [line for line in first_lines if line.strip()]
    start = "".join(filled_lines[:_LINES_TO_MATCH]).lstrip()
    for pattern, (name, remedy) in _BY_FIRST_LINE.items():
        if re.match(pattern, start):
            raise ProbestoreError(f"{path} seems to be {name}, which no flag can read. {remedy}.")
    if "text" not in declared_names and _is_unimorph(filled_lines):
        raise ProbestoreError(
            f"{path} seems to be UniMorph's paradigms: a lemma, a form and its features on each line. "
            "Pass --columns document,text,label with the default task, to probe each form for all its features and "
            "keep each paradigm in one split."
        )


def _is_unimorph(lines: Sequence[str]) -> bool:
    """Return whether most lines have UniMorph's three fields, and the same lemma as the line above."""
    rows = [line.strip().split("\t") for line in lines]
    rows = [row for row in rows if len(row) == 3 and _UNIMORPH_FEATURES.fullmatch(row[2])]
    repeats = sum(row[0] == above[0] for above, row in pairwise(rows))
    return 2 * len(rows) > len(lines) and 2 * repeats >= len(rows) - 1 > 0
