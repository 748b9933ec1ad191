"""What the commands' output shares: the limit on its length, and ways to print tables, notes and warnings."""

import math
import sys
import textwrap
from collections.abc import Iterable, Sequence

import pandas as pd
from rich.cells import cell_len

from probestore.common.messages import counted, say, warn
from probestore.reports import formats
from probestore.reports.formats.column_widths import cell_text
from probestore.reports.formats.plain_text import choose_line_width
from probestore.reports.labels import label_for
from probestore.reports.warning_groups import LocatedWarning, group_warnings

MAX_LINES = 40  # For one task, with its warnings.
MAX_TABLE_LINES = 24  # Under a table's headings. The rest is for the task's heading, notes and warnings.
_LINES_AFTER_A_LISTING = 8  # For its totals and notes.
ALL_FLAG_NOTE = "Add --all to print everything."


def write(text: str) -> None:
    """Print text now, so that it comes before any message that follows on standard error."""
    sys.stdout.write(text)
    sys.stdout.flush()


def wrap(text: str) -> str:
    """Return text as lines that fit the terminal. A name such as `xlm-roberta-base` is never broken."""
    return textwrap.fill(cell_text(text), choose_line_width(), break_long_words=False, break_on_hyphens=False) + "\n"


def format_table(rows: pd.DataFrame, form: str, table: pd.DataFrame, caption: str) -> str:
    """Return the `rows` as they are in CSV or JSON, or else their `table` for reading. Only LaTeX has the caption."""
    if form == "csv":
        return formats.to_csv(rows)
    if form == "json":
        return formats.to_json(rows)
    if form == "latex":
        return formats.to_latex(table, caption)
    return formats.to_text(table)


def print_listing(table: pd.DataFrame, summary: pd.DataFrame | None, how_to_see_all: str) -> None:
    """Print a table that holds no scores or, if it is long and has a `summary`, the start of that."""
    if summary is None or len(table) <= MAX_TABLE_LINES:
        text = formats.to_text(table.rename(columns=label_for))
        if summary is None or text.count("\n") < MAX_LINES - _LINES_AFTER_A_LISTING:
            write(text)
            return
    shown = summary.head(MAX_TABLE_LINES)
    write(formats.to_text(shown.rename(columns=label_for)))
    left_out = "the details of each language"
    if len(shown) < len(summary):
        left_out = f"{len(summary) - len(shown)} of {len(summary)} rows, and {left_out}"
    write(wrap(f"Left out: {left_out}. {how_to_see_all}"))


def join_distinct(values: pd.Series) -> str:
    """Join a column's distinct values with spaces."""
    return " ".join(dict.fromkeys(values))


def count_if_several(values: pd.Series) -> str:
    """Return a column's distinct values if they are one or two, and otherwise their number."""
    return join_distinct(values) if values.nunique() <= 2 else str(values.nunique())


def note_sample_corpus(by_task: Iterable[pd.DataFrame]) -> None:
    """Say so if any of the results are on the built-in corpus "sample", which is only for trying the tool."""
    if any("corpus" in results and (results["corpus"] == "sample").any() for results in by_task):
        say("The sample is model-written and model-labelled: these scores are for trying the tool only.")


def count_warning_lines(warnings: Sequence[LocatedWarning]) -> int:
    """Count the lines of the terminal that these warnings fill."""
    return sum(_count_lines(str(group)) for group in group_warnings(warnings))


def _count_lines(warning: str) -> int:
    return math.ceil(cell_len(f"Warning: {warning}") / choose_line_width())


def print_warnings(warnings: Sequence[LocatedWarning], room: float, how_to_see_all: str = ALL_FLAG_NOTE) -> None:
    """Print each set of similar warnings once, with where it applies, the most serious first.

    If they need more than `room` lines, each names just one of its places, and those that still do not fit are only
    counted. The first is always printed.
    """
    groups = group_warnings(warnings)
    texts = [str(group) for group in groups]
    if sum(map(_count_lines, texts)) > room:
        texts = [group.in_brief() for group in groups]
    if sum(map(_count_lines, texts)) > room:
        room -= 1  # For the line that counts the rest.
    for position, text in enumerate(texts):
        room -= _count_lines(text)
        if position > 0 and room < 0:
            say(f"Left out: {counted(len(texts) - position, 'more warning')}. {how_to_see_all}")
            return
        warn(text)
