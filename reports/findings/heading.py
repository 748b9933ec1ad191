"""A report's title, and the few lines under it that say which models, languages and corpora were run.

Each of `analyses` holds one analysis's results, and its `best` has the rows at the best layers. A *series* is the
checkpoints of one training run.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from probestore.common.errors import join_names
from probestore.common.messages import counted
from probestore.reports.labels import display_name_of, join_with_conjunction
from probestore.reports.views import ViewInputs

# With more models or languages than this, a title gives their number, as in "5 languages", and not their names.
_MOST_MODELS_IN_A_TITLE = 2
_MOST_LANGUAGES_IN_A_TITLE = 3
_MOST_LISTED = 12


def title(analyses: Sequence[ViewInputs]) -> str:
    """Return a title such as "mBERT and XLM-R in 5 languages, layer by layer"."""
    models = _display_names(analyses, "model")
    if not models:
        return "Results"
    who = _names_or_count(models, "model", _MOST_MODELS_IN_A_TITLE)
    languages = _display_names(analyses, "language")
    if not languages:
        return who
    where = _names_or_count(languages, "language", _MOST_LANGUAGES_IN_A_TITLE)
    has_layers = any("layer" in shown.best for shown in analyses)
    return f"{who} in {where}, layer by layer" if has_layers else f"{who} in {where}"


def what_was_run(analyses: Sequence[ViewInputs]) -> dict[str, str]:
    """Return the lines under the title, by their labels. Empty lines are left out."""
    seed_counts = sorted({int(count) for count in _distinct_values(analyses, "seeds")})
    lines = {
        "Models": join_names(_display_names(analyses, "model"), _MOST_LISTED),
        "Languages": join_names(_display_names(analyses, "language"), _MOST_LISTED),
        "Data": join_names(_display_names(analyses, "corpus"), _MOST_LISTED),
        "Seeds": join_with_conjunction(map(str, seed_counts), "or"),
    }
    return {label: text for label, text in lines.items() if text}


def _names_or_count(names: Sequence[str], noun: str, most: int) -> str:
    return join_with_conjunction(names) if len(names) <= most else counted(len(names), noun)


def _display_names(analyses: Sequence[ViewInputs], column: str) -> list[str]:
    return list(dict.fromkeys(display_name_of(column, str(value)) for value in _distinct_values(analyses, column)))


def _distinct_values(analyses: Sequence[ViewInputs], column: str) -> list[Any]:
    """Return a column's values over all the analyses' best rows, in order of appearance and without blanks.

    Two kinds of analysis are skipped, unless the report has no others: one with no corpus, such as the list of a
    model's training languages, and one that only shows statistics recorded with the hidden states (`from_figures`).
    """
    of_corpora = [shown for shown in analyses if "corpus" in shown.best and not shown.declaration.from_figures]
    values: list[Any] = []
    for shown in of_corpora or analyses:
        if column in shown.best:
            values.extend(_column_with_series_names(shown.best, column).unique())
    return [value for value in dict.fromkeys(values) if pd.notna(value) and value != ""]


def _column_with_series_names(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return a column. Among models, each checkpoint takes its series's name, so that a training run counts once."""
    if column == "model" and "series" in rows:
        return rows["series"].where(rows["series"] != "", rows["model"])
    return rows[column]
