"""A report's title, and the few lines that say what was run."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from probestore.common.errors import listing
from probestore.common.messages import counted
from probestore.reports.labels import joined, name_of
from probestore.reports.views import Shown

_MOST_IN_A_TITLE = 3
_MOST_LISTED = 12


def title(analyses: Sequence[Shown]) -> str:
    models, languages = _names(analyses, "model"), _names(analyses, "language")
    if not models:
        return "Results"
    who = joined(models) if len(models) < _MOST_IN_A_TITLE else counted(len(models), "model")
    where = joined(languages) if len(languages) <= _MOST_IN_A_TITLE else counted(len(languages), "language")
    return f"{who} in {where}, layer by layer" if languages else who


def what_was_run(analyses: Sequence[Shown]) -> dict[str, str]:
    seeds = sorted({int(count) for count in _values(analyses, "seeds")})
    lines = {
        "Models": listing(_names(analyses, "model"), _MOST_LISTED),
        "Languages": listing(_names(analyses, "language"), _MOST_LISTED),
        "Data": listing(_names(analyses, "corpus"), _MOST_LISTED),
        "Seeds": joined(map(str, seeds), "or"),
    }
    return {name: text for name, text in lines.items() if text}


def _values(analyses: Sequence[Shown], column: str) -> list[Any]:
    scored = [own.best for own in analyses if "corpus" in own.best and not own.declaration.from_figures]
    tables = scored or [own.best for own in analyses]
    every = (value for rows in tables if column in rows for value in _counting_series_once(rows, column).unique())
    return [value for value in dict.fromkeys(every) if pd.notna(value) and value != ""]


def _counting_series_once(rows: pd.DataFrame, column: str) -> pd.Series:
    if column == "model" and "series" in rows:
        return rows["series"].where(rows["series"] != "", rows["model"])
    return rows[column]


def _names(analyses: Sequence[Shown], column: str) -> list[str]:
    return list(dict.fromkeys(name_of(column, str(value)) for value in _values(analyses, column)))
