"""Write a table as LaTeX for a paper.

The source needs only the booktabs package. A table that is wider than a text block of 16 by 22 cm first puts each
interval under its score. If that is not enough, its columns are split into parts, which share a float if they fit one
page. A long table is split by rows. LaTeX cannot be asked for widths here, so they are estimated, in ems.

A table's *key* (`TableKey`) is its legend: the explanations and footnotes under it. *Key columns* are something else:
the leading columns, such as the model, that tell its rows apart and are repeated in each part of a split table.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from probestore.reports.formats.column_widths import (
    Column,
    WidthRange,
    cell_text,
    count_key_columns,
    drop_constant_columns,
    list_columns,
    split_to_fit,
)
from probestore.reports.formats.key import TableKey, format_heading, format_metric_line
from probestore.reports.formats.latex_text import escape_latex, prepend_definitions
from probestore.reports.labels import join_non_empty
from probestore.reports.table_cells import HighlightedText, Score
from probestore.reports.widths import width_in_ems

_FONT_POINTS = 9
_POINTS_PER_INCH = 72.27  # TeX's points.

# Widths are in ems: multiples of the font size.
_COLUMN_GAP = 0.9
# 16 cm, less a millimetre for rounding. Each column's width includes a whole gap, but the first needs only half of it.
_PAGE_WIDTH = 15.9 / 2.54 * _POINTS_PER_INCH / _FONT_POINTS + _COLUMN_GAP / 2
_WRAP_WIDTH = 11  # Text that is longer than this may wrap.
_HEADING_WORD_WIDTH = 6  # A word of a heading that is longer than this may be broken.
_SPACE_BEFORE_DETAILS = 0.4
_TOLERANCE = 0.001  # For floating-point error, when a text is exactly as wide as its column.

_SMALL_TYPE_SCALE = 0.82  # For intervals and footnote letters.
_BOLD_SCALE = 1.05
_WRAPPING_OVERHEAD = 1.15  # Wrapped text takes more room, as a line ends before any word that does not fit.
# Lines are 11 pt apart, so 44 take 17 cm of the 22. That leaves 5 cm for the caption, the headings and the key.
_MAX_LINES_PER_PAGE = 44
_LINES_BETWEEN_PARTS = 5  # For a further part's rules and headings.
_MAX_WAITING_FLOATS = 12  # LaTeX stops with an error if too many floats are waiting for a page.

# Sets \isenclosed to 1 if the user put the file inside a float or a box. The float and its caption are then skipped.
_DETECT_ENCLOSURE = (
    "% In a float or a box of your own, this gives the bare tabular.\n"
    r"\edef\isenclosed{\ifcsname @captype\endcsname1\else\ifinner1\else0\fi\fi}%"
)
_SET_FONT = (
    rf"\fontsize{{{_FONT_POINTS}}}{{11}}\selectfont"
    rf"\setlength{{\tabcolsep}}{{{_COLUMN_GAP * _FONT_POINTS / 2:.2f}pt}}"
)

_Part = dict[int, float]  # Columns that fit the page together: each one's index, and its width.
_Float = tuple[list[int], list[_Part]]  # Its row numbers, and the parts that stand in it, one under another.


def to_latex(table: pd.DataFrame, caption: str = "", label: str = "") -> str:
    """Return a table as LaTeX source. With a `label`, its floats are labelled `tab:LABEL`, `tab:LABEL-2` and so on."""
    columns = list_columns(table)
    key = TableKey(columns)
    # A line such as "Accuracy (%)" to go above the table if nothing in the table names its only metric, or else "".
    metric_line = format_metric_line(columns)
    constants: list[str] = []  # Phrases such as "Model: mBERT", for columns that are dropped to save width.
    minimum_width = sum(_LatexColumn(column, key, format_heading(column)).measure().minimum for column in columns)
    if minimum_width > _PAGE_WIDTH:
        columns, constants = drop_constant_columns(columns)
    line_above = join_non_empty("; ", [metric_line, *constants])

    latex_columns = [_LatexColumn(column, key, format_heading(column, metric_line)) for column in columns]
    stacked_columns = [replace(column, is_stacked=True) for column in latex_columns]
    key_count = count_key_columns(columns)
    floats = _arrange_floats(latex_columns, key_count, len(table))
    stacked_floats = _arrange_floats(stacked_columns, key_count, len(table))
    if _count_pieces(stacked_floats) < _count_pieces(floats):
        latex_columns = stacked_columns
        floats = stacked_floats

    lines = [_DETECT_ENCLOSURE]
    for number, (rows, parts_in_float) in enumerate(floats, 1):
        lines += _open_float(caption, label, number, len(floats))
        for position, widths in enumerate(parts_in_float):
            if position > 0:
                lines.append(r"\par\medskip")
            lines += _write_tabular(latex_columns, widths, rows, line_above)
        lines += _close_float(key, number, len(floats))
    return prepend_definitions("\n".join(lines) + "\n")


def _count_pieces(floats: Sequence[_Float]) -> tuple[int, int]:
    """Count the floats, and the tabulars in them."""
    return len(floats), sum(len(parts) for _, parts in floats)


def _arrange_floats(columns: Sequence["_LatexColumn"], key_count: int, row_count: int) -> list[_Float]:
    """Share a table out among floats that each fit a page."""
    parts = split_to_fit([column.measure() for column in columns], key_count, _PAGE_WIDTH)
    lines_by_row = _count_lines_by_row(columns, parts, row_count)
    lines_in_all = len(parts) * sum(lines_by_row) + (len(parts) - 1) * _LINES_BETWEEN_PARTS
    if lines_in_all <= _MAX_LINES_PER_PAGE:
        return [(list(range(row_count)), parts)]
    floats = []
    for rows in _split_rows_into_pages(lines_by_row):
        floats += [(rows, [part]) for part in parts]
    return floats


def _open_float(caption: str, label: str, number: int, count: int) -> list[str]:
    """Return the lines that open a float and give its caption. It is float `number` of `count`, counting from 1."""
    opening = r"\ifnum\isenclosed=0 \begin{table*}[tp]\centering"
    caption = _drop_sentences_with_commands(caption)
    if count > 1:
        caption = f"{caption} Part {number} of {count}."
    caption_source = _escape_breakable(caption).strip()
    if not caption_source:
        return [opening + r"\fi"]
    label_command = ""
    if label:
        suffix = f"-{number}" if number > 1 else ""
        label_command = rf"\label{{tab:{label}{suffix}}}"
    return [opening, rf"\caption{{{caption_source}}}{label_command}\smallskip\fi"]


def _drop_sentences_with_commands(caption: str) -> str:
    """Take out of a caption what it tells the page's reader to type, which stands between backticks."""
    sentences = re.split(r"(?<=\.) ", caption)
    return " ".join(sentence for sentence in sentences if not re.search(r"`(probestore |--)[^`]*`", sentence))


def _close_float(key: TableKey, number: int, count: int) -> list[str]:
    """Return the lines that give the table's key and close float `number` of `count`."""
    ending = r"\end{table*}"
    if number % _MAX_WAITING_FLOATS == 0:
        ending += r"\clearpage"
    if number < count:  # Inside a user's own float the parts are bare tabulars, and each needs a new paragraph.
        ending += r"\else\par"
    return [
        rf"\ifnum\isenclosed=0 \par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {_write_key(key)}}}",
        ending + r"\fi",
    ]


@dataclass(frozen=True)
class _LatexColumn:
    """Measures and writes one column of a table.

    A column of scores takes two LaTeX columns: one for the numbers, aligned right, and one for the footnote letters and
    details that follow each number in small type. If it `is_stacked`, the details stand under the number instead.
    """

    column: Column
    key: TableKey
    heading: str
    is_stacked: bool = False

    @property
    def alignment(self) -> str:
        """The column's part of the tabular's column specification."""
        if self.column.scores:
            return "r@{}l"
        return "r" if self.column.is_numeric else "l"

    @property
    def span(self) -> int:
        """The number of LaTeX columns that it takes."""
        return 2 if self.column.scores else 1

    def measure(self) -> WidthRange:
        """Measure the column, with its gap. Text may wrap, but scores never do."""
        if self.column.scores:
            cells_width = self._scores_width
            minimum = cells_width
        else:
            cells_width = max(map(width_in_ems, self.column.texts), default=0)
            minimum = min(cells_width, _WRAP_WIDTH)
        longest_heading_word = max(map(width_in_ems, self.heading.split()), default=0)
        minimum = max(minimum, min(longest_heading_word, _HEADING_WORD_WIDTH))
        preferred = max(cells_width, width_in_ems(self.heading))
        return WidthRange(minimum + _COLUMN_GAP, preferred + _COLUMN_GAP)

    @cached_property
    def _scores_width(self) -> float:
        """The width of the cells of a column of scores, which may also have some cells of plain text."""
        scores = self.column.scores
        numbers = max(
            _BOLD_SCALE * width_in_ems(_with_minus_signs(score.format_value(percent=True))) for score in scores
        )
        after_numbers = _SMALL_TYPE_SCALE * max(self._measure_after_number(score) for score in scores)
        texts = [width_in_ems(cell) for cell in self.column.cells if isinstance(cell, str)]
        for score in scores:
            texts += [_SMALL_TYPE_SCALE * width_in_ems(line) for line in self._lines_below(score)]
        return max([numbers + after_numbers, *texts])

    def _measure_after_number(self, score: Score) -> float:
        # The footnote letters are a superscript and the layer is a subscript, so one stands over the other.
        scripts = max(width_in_ems(self.key.footnote_letters(score)), width_in_ems(score.layer))
        if self.is_stacked:
            return scripts + _SPACE_BEFORE_DETAILS
        return scripts + width_in_ems(" ".join(_list_details(score))) + _SPACE_BEFORE_DETAILS

    def _lines_below(self, score: Score) -> list[str]:
        return _list_details(score) if self.is_stacked else []

    def count_lines(self, row: int, width: float) -> int:
        """Estimate, generously, how many lines a row's cell takes in a column of this width."""
        cell = self.column.cells[row]
        if self.column.scores:
            return 1 + len(self._lines_below(cell)) if isinstance(cell, Score) else 1
        text_room = (width - _COLUMN_GAP) or 1
        lines = width_in_ems(self.column.texts[row]) / text_room
        return 1 if lines <= 1 + _TOLERANCE else math.ceil(_WRAPPING_OVERHEAD * lines)

    def write_heading(self, width: float) -> str:
        """Return the source of the heading, wrapped to the column's width."""
        if self.column.scores:
            return _across_both_columns(_fit_text(self.heading, width - _COLUMN_GAP, "b", r"\centering"))
        return _fit_text(self.heading, width - _COLUMN_GAP, "b")

    def write_cell(self, row: int, width: float) -> str:
        """Return the source of a row's cell, wrapped to the column's width."""
        cell = self.column.cells[row]
        if isinstance(cell, Score):
            return self._write_score(cell)
        if self.column.scores:
            return _across_both_columns(escape_latex(cell_text(cell)))
        if isinstance(cell, HighlightedText):
            before = _escape_breakable(cell_text(cell.before))
            highlighted = _escape_breakable(cell_text(cell.highlighted))
            after = _escape_breakable(cell_text(cell.after))
            return _parbox(rf"{before}\emph{{{highlighted}}}{after}", width - _COLUMN_GAP, "t", r"\raggedright")
        return _fit_text(self.column.texts[row], width - _COLUMN_GAP, "t")

    def _write_score(self, score: Score) -> str:
        """Return the source of a score's two LaTeX cells."""
        number = score.format_value(percent=True).replace("-", "$-$")
        if score.extreme:  # It is the best score among the models.
            number = rf"\textbf{{{number}}}"

        scripts = ""
        letters = self.key.footnote_letters(score)
        if letters:
            scripts += rf"^{{\mathrm{{{letters}}}}}"
        if score.layer:
            scripts += f"_{{{score.layer}}}"

        after_number = f"${scripts}$" if scripts else ""
        details = [escape_latex(detail) for detail in _list_details(score)]
        if self.is_stacked:
            lines = [number + after_number, *map(_in_small_type, details)]
            stack = r" \par ".join(rf"\mbox{{{line}}}" for line in lines)
            return _across_both_columns(_parbox(stack, self._scores_width, "t", r"\centering"))
        if details:
            after_number += r"\," + _in_small_type(" ".join(details))
        return f"{number} &{after_number}"


def _across_both_columns(source: str) -> str:
    """Centre a cell across the two LaTeX columns of a column of scores."""
    return rf"\multicolumn{{2}}{{c}}{{{source}}}"


def _in_small_type(source: str) -> str:
    return rf"{{\fontsize{{7}}{{8}}\selectfont {source}}}"


def _with_minus_signs(text: str) -> str:
    return text.replace("-", "−")


def _list_details(score: Score) -> list[str]:
    """List the texts in small type beside a score. Its layer is a subscript, and so is not among them."""
    details = [score.format_interval(percent=True), score.pooling, str(score.remark or "")]
    return [_with_minus_signs(detail) for detail in details if detail]


def _count_lines_by_row(columns: Sequence[_LatexColumn], parts: Sequence[_Part], row_count: int) -> list[int]:
    """Count the lines that each row takes in the part where it is tallest, since parts share their page breaks."""
    sized_columns = []
    for widths in parts:
        sized_columns += [(columns[index], width) for index, width in widths.items()]
    return [max(column.count_lines(row, width) for column, width in sized_columns) for row in range(row_count)]


def _split_rows_into_pages(lines_by_row: Sequence[int]) -> list[list[int]]:
    """Return the row numbers of each page."""
    pages: list[list[int]] = [[]]
    lines_on_page = 0
    for row, lines in enumerate(lines_by_row):
        if pages[-1] and lines_on_page + lines > _MAX_LINES_PER_PAGE:
            pages.append([])
            lines_on_page = 0
        pages[-1].append(row)
        lines_on_page += lines
    return pages


def _write_tabular(
    columns: Sequence[_LatexColumn], widths: Mapping[int, float], rows: Sequence[int], line_above: str
) -> Iterator[str]:
    """Yield the lines of a tabular with these rows, and with the columns whose indices are the keys of `widths`."""
    sized_columns = [(columns[index], width) for index, width in widths.items()]
    alignments = "".join(column.alignment for column, _ in sized_columns)
    yield f"{{{_SET_FONT}%"
    yield rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}"
    yield r"\toprule"
    if line_above:
        text = _fit_text(line_above, sum(widths.values()) - _COLUMN_GAP, "b")
        span = sum(column.span for column, _ in sized_columns)
        yield rf"\multicolumn{{{span}}}{{@{{}}l@{{}}}}{{{text}}} \\"
    yield " & ".join(column.write_heading(width) for column, width in sized_columns) + r" \\"
    yield r"\midrule"

    first_column = sized_columns[0][0].column
    names = first_column.texts
    for row in rows:
        cells = [column.write_cell(row, width) for column, width in sized_columns]
        # A name in the first column that has several rows, such as a model's, is given once, with some space above.
        if row != rows[0]:
            if names[row] == names[row - 1] and not first_column.scores:
                cells[0] = ""
            elif row + 1 < len(names) and names[row] == names[row + 1]:
                yield r"\addlinespace[2pt]"
        yield " & ".join(cells) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}%"


def _fit_text(text: str, width: float, anchor: str, alignment: str = r"\raggedright") -> str:
    """Escape a text, and wrap it in a box if it is wider than `width`. See `_parbox` for the other parameters."""
    if width_in_ems(text) <= width + _TOLERANCE:
        return escape_latex(text)
    return _parbox(_escape_breakable(text, width), width, anchor, alignment)


def _parbox(source: str, width: float, anchor: str, alignment: str) -> str:
    """Put source in a box that wraps it. `anchor` is "t" or "b", to align its top or its bottom line with the row."""
    return rf"\parbox[{anchor}]{{{width * _FONT_POINTS:.1f}pt}}{{{alignment}\strut {source}\strut}}"


def _escape_breakable(text: str, width: float = _WRAP_WIDTH) -> str:
    """Escape a text, and let LaTeX break any of its words that is wider than a line of `width`."""
    escaped_words = []
    for word in re.split(r"\s", text):
        pieces = _split_long_word(word, width)
        escaped_words.append(r"\allowbreak{}".join(map(escape_latex, pieces)))
    return " ".join(escaped_words)


def _split_long_word(word: str, width: float) -> list[str]:
    """Split a word that is wider than `width` after each -, / or _, and where that is not enough, into letters."""
    if width_in_ems(word) <= width:
        return [word]
    pieces = []
    for piece in re.findall(r"[^-/_]*[-/_]+|[^-/_]+", word):
        if width_in_ems(piece) <= width:
            pieces.append(piece)
        else:
            pieces += re.findall(r".[\u0300-\u036f]*", piece)  # Each letter keeps its combining accents.
    return pieces


def _write_key(key: TableKey) -> str:
    """Return the source of the explanations and footnotes under a table."""
    sentences = key.explanations()
    if any(score.layer for score in key.scores):
        sentences.append("A subscript is the layer.")
    pieces = [escape_latex(sentence) for sentence in sentences]
    for letter, group in key.footnotes.items():
        pieces.append(rf"$^{{\mathrm{{{letter}}}}}$\,{_escape_breakable(group.text_without_remedy)}.")
    return " ".join(pieces)
