"""Tables of prompts."""

from pathlib import Path

import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.spellings import find_column
from probestore.core.resources.known_corpora import BUILT_IN_PROMPTS, PROMPTS
from probestore.core.resources.languages import iso_code, resolve_language, variety
from probestore.core.settings.study import Study
from probestore.extract.corpora.detection.tag_sets import unify_spellings
from probestore.extract.corpora.readers.tables import read_table
from probestore.extract.corpora.text_files import MOST_TEXT_CHARACTERS

_COLUMNS = {"prompt": ("prompt", "text"), "language": ("language", "lang"), "category": ("category", "topic")}


def read_prompts(file: str | None, study: Study) -> pd.DataFrame:
    """The prompts in `file`, or the built-in ones: `corpus` (the table's name), `language`, `category` and `prompt`."""
    path = Path(file).expanduser() if file else PROMPTS
    if not path.is_file():
        raise ProbestoreError(
            f"There is no prompt table {path}. Give --prompts a file with prompt and language columns."
        )
    headers = [name for names in _COLUMNS.values() for name in names]
    columns = read_table(path, study.encoding if file else "utf-8", headers).columns
    found = {role: find_column(columns, *names) for role, names in _COLUMNS.items()}
    if lacking := [role for role in ("language", "prompt") if found[role] is None]:
        raise ProbestoreError(f"{path} has no {lacking[0]} column (it has {listing(columns) or 'none'}). Add one.")
    table = pd.DataFrame({role: columns[name] if name else "" for role, name in found.items()}, dtype="str")
    if table.empty:
        raise ProbestoreError(f"{path} holds no prompts. Add a row for each.")
    for number, (prompt, language) in enumerate(zip(table["prompt"], table["language"], strict=True), 1):
        if not 0 < len(prompt) <= MOST_TEXT_CHARACTERS:
            raise ProbestoreError(f"{path}: prompt {number} is empty, or over {MOST_TEXT_CHARACTERS:,} characters.")
        if not iso_code(language):
            raise ProbestoreError(
                f"{path}: prompt {number} has the unknown language '{language}'. Use an ISO 639 code."
            )
    # `am`, `AMH` and `Amharic` are one language, stored under its three-letter code.
    table["language"] = table["language"].map(iso_code).groupby(table["language"].map(variety)).transform("first")
    unify_spellings([categories := table[["category"]].copy()], path.name, ["category"])
    table = table.assign(category=categories["category"], corpus=path.stem if file else BUILT_IN_PROMPTS)
    wanted = [resolve_language(name, list(table["language"].unique())) for name in study.languages]
    table = table.drop_duplicates(["language", "prompt"])
    return table[table["language"].isin(wanted)] if wanted else table
