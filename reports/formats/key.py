"""The text around a table in HTML and LaTeX: the key under it, the metric above it, and the units in its headings.

The key explains the table's units, brackets and bold type, and has a lettered footnote for each group of warnings.

"Key" is meant as in a map's legend. A *share* is a proportion, which is shown in per cent.
"""

from collections.abc import Iterator, Sequence
from itertools import count, product
from string import ascii_lowercase

from probestore.reports.formats.column_widths import Column, find_unnamed_metric, list_scores
from probestore.reports.table_cells import Score
from probestore.reports.warning_groups import LocatedWarning, group_warnings


class TableKey:
    """The explanations and footnotes under one table.

    Attributes
    ----------
    scores
        All the scores in the table.
    footnotes
        The groups of warnings by their letters, the most serious first. After "z" come "aa", "ab" and so on.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.scores = list_scores(columns)
        warnings: list[LocatedWarning] = []
        for score in self.scores:
            warnings += score.warnings
        self.footnotes = dict(zip(_generate_letters(), group_warnings(warnings), strict=False))
        self._letter_by_message = {}
        for letter, group in self.footnotes.items():
            for warning in group:
                self._letter_by_message[warning.text] = letter

    def footnote_letters(self, score: Score) -> str:
        """Return the letters of the footnotes that apply to a score, such as "ac", or "a,c,ab" if there are many."""
        applying = {self._letter_by_message.get(message) for message in score.warning_texts}
        separator = "," if len(self.footnotes) > len(ascii_lowercase) else ""
        return separator.join(letter for letter in self.footnotes if letter in applying)

    def explanations(self) -> list[str]:
        """List a sentence for each convention that the table's scores use."""
        sentences = []
        if any(score.is_share for score in self.scores):
            sentences.append("Shares are in per cent, and their differences in points.")
        if any(score.format_interval(percent=False) for score in self.scores):
            sentences.append("Brackets hold 95% intervals.")
        # `extreme` is "highest" or "lowest" for the best score among the models, and "" for the others.
        extremes = {score.extreme for score in self.scores if score.extreme}
        if extremes:
            best = " or ".join(sorted(extremes))
            sentences.append(
                f"Bold is the {best} among models with the same settings, whether or not its lead is significant."
            )
        # A `remark` is a few words printed after a score. These two are about the model's training languages.
        remarks = {str(score.remark) for score in self.scores}
        if any(str(remark).endswith("unseen") for remark in remarks):
            sentences.append("Unseen: the model was not trained on the language.")
        if "base only" in remarks:
            sentences.append("Base only: just the model that it was adapted from was trained on the language.")
        return sentences


def _generate_letters() -> Iterator[str]:
    for length in count(1):
        for letters in product(ascii_lowercase, repeat=length):
            yield "".join(letters)


def format_metric_line(columns: Sequence[Column]) -> str:
    """Return a line that names the table's metric, such as "Accuracy (%)", to put above the table.

    Return "" unless the table has exactly one metric, and no heading or cell already names that metric.
    """
    metric = find_unnamed_metric(columns)
    if metric and list_scores(columns)[0].is_share:
        return f"{metric} (%)"
    return metric


def format_heading(column: Column, metric_line: str = "") -> str:
    """Return a column's heading, followed by "(%)" if all the column's scores are of one metric, which is a share.

    The "(%)" is left off if the column also has cells of plain text, or if a `metric_line` stands above the table.
    """
    metrics = {score.metric for score in column.scores}
    is_one_share = len(metrics) == 1 and column.scores[0].is_share
    has_text = any(isinstance(cell, str) and cell for cell in column.cells)
    if is_one_share and not has_text and not metric_line:
        return f"{column.heading} (%)"
    return column.heading
