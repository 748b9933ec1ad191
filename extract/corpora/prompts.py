"""Read the table of prompts that `probestore generate` or `steer` gives to a model."""

from itertools import chain
from pathlib import Path

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import find_column
from probestore.core.resources.known_corpora import BUILT_IN_PROMPTS, PROMPTS_FILE
from probestore.core.resources.language_codes import iso_code, resolve_language, variety_code
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.extract.corpora.label_spellings import unify_spellings
from probestore.extract.corpora.readers.tables import read_table
from probestore.extract.corpora.text_files import MAX_TEXT_CHARACTERS

# The names that each column may have in the file.
_HEADERS = {
    "prompt": ("prompt", "text"),
    "language": ("language", "lang"),
    "category": ("category", "topic"),
    "split": ("split",),
}


def read_prompts(file: str | None, study: Study, default_language: str = "") -> pd.DataFrame:
    """Return the distinct prompts of `file`, or the built-in ones if it is None, in the study's languages.

    `study` is the run's settings. If it names no language, all are kept. The columns are `prompt`, `language` (a
    three-letter code), `category` and `split` ("" if the file has none), and `corpus` (the name to store the results
    under). With a `default_language`, the file needs no column of languages.
    """
    if file:
        path = Path(file).expanduser()
        table = _read_prompt_table(path, study.encoding, default_language)
        corpus = path.stem
    else:
        path = PROMPTS_FILE
        table = _read_prompt_table(path, "utf-8", default_language)
        corpus = BUILT_IN_PROMPTS
    _check_prompts(table, path)

    # `am`, `AMH` and `Amharic` are one language, stored under its three-letter code. So are `swa` (any Swahili)
    # and `swh` (Standard Swahili), which `variety_code` equates. Both take whichever code comes first in the table.
    codes = table["language"].map(iso_code)
    table["language"] = codes.groupby(table["language"].map(variety_code)).transform("first")
    categories = table[["category"]].copy()
    unify_spellings([categories], path.name, ["category"])  # In place: `Sport` and `sport.` become one.
    table = table.assign(category=categories["category"], corpus=corpus)

    available_languages = list(table["language"].unique())
    languages = [resolve_language(name, available_languages) for name in study.languages]
    table = table.drop_duplicates(["language", "prompt"])
    if languages:
        return table[table["language"].isin(languages)]
    return table


def _read_prompt_table(path: Path, encoding: str, default_language: str) -> pd.DataFrame:
    """Read a file's columns, whichever of the accepted names they have."""
    if not path.is_file():
        needed = "a prompt column" if default_language else "prompt and language columns"
        raise ProbestoreError(f"There is no prompt table {path}. Give --prompts a file with {needed}.")
    columns = read_table(path, CorpusSettings(encoding=encoding), list(chain(*_HEADERS.values()))).columns
    for role in ["prompt"] if default_language else ["language", "prompt"]:
        if find_column(columns, *_HEADERS[role]) is None:
            raise ProbestoreError(f"{path} has no {role} column (it has {join_names(columns) or 'none'}). Add one.")
    defaults = {"language": default_language}
    cells_by_role = {}
    for role, names in _HEADERS.items():
        name = find_column(columns, *names)
        cells_by_role[role] = columns[name] if name else defaults.get(role, "")
    return pd.DataFrame(cells_by_role, dtype="str")


def _check_prompts(table: pd.DataFrame, path: Path) -> None:
    """Raise if there are no prompts, or if one is empty, too long or in an unknown language."""
    if table.empty:
        raise ProbestoreError(f"{path} holds no prompts. Add a row for each.")
    for number, (prompt, language) in enumerate(zip(table["prompt"], table["language"], strict=True), 1):
        if not 0 < len(prompt) <= MAX_TEXT_CHARACTERS:
            raise ProbestoreError(f"{path}: prompt {number} is empty, or over {MAX_TEXT_CHARACTERS:,} characters.")
        if not iso_code(language):
            raise ProbestoreError(
                f"{path}: prompt {number} has the unknown language '{language}'. Use an ISO 639 code."
            )
