"""Tables for a paper. They need only the booktabs package, and are split to fit a text block of 16 by 22 cm."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd

from probestore.reports.cells import Marked, Score
from probestore.reports.formats.column_widths import Column, columns_of, count_keys, in_parts, text_of, without_shared
from probestore.reports.formats.key import Key, heading_of, metric_line
from probestore.reports.formats.latex_text import escaped, with_definitions
from probestore.reports.widths import ems

# Widths are in multiples of the type's size.
_POINTS = 9
_GAP = 0.9
# Each column's width has a whole gap, of which the first needs only half. A millimetre is spare for rounding.
_ROOM = 15.9 / 2.54 * 72.27 / _POINTS + _GAP / 2
_SMALL = 0.82  # The type of intervals and marks, against the table's.
_BOLD = 1.05
_LEAST_FOR_TEXT, _LEAST_FOR_HEADING = 11, 6
_MOST_LINES = 44
_FLOATS_AT_ONCE = 12  # LaTeX stops if too many are waiting for a page.
_START = (
    "% In a float or a box of your own, this gives the bare tabular.\n"
    r"\edef\isenclosed{\ifcsname @captype\endcsname1\else\ifinner1\else0\fi\fi}%"
)
_TYPE = rf"\fontsize{{{_POINTS}}}{{11}}\selectfont\setlength{{\tabcolsep}}{{{_GAP * _POINTS / 2:.2f}pt}}"


def to_latex(table: pd.DataFrame, caption: str = "", label: str = "") -> str:
    columns = columns_of(table)
    key, metric, shared = Key.of(columns), metric_line(columns), list[str]()
    if sum(_Typeset(column, key, heading_of(column)).widths[0] for column in columns) > _ROOM:
        columns, shared = without_shared(columns)
    typeset = [_Typeset(column, key, heading_of(column, metric)) for column in columns]
    parts = in_parts([own.widths for own in typeset], count_keys(columns), _ROOM)
    pieces = list(product(_pages(typeset, parts, len(table)), parts))
    lines = [_START]
    for number, (rows, widths) in enumerate(pieces, 1):
        part = f" Part {number} of {len(pieces)}." if pieces[1:] else ""
        name = label and rf"\label{{tab:{label}{f'-{number}' if number > 1 else ''}}}"
        lines += [
            r"\ifnum\isenclosed=0 \begin{table*}[tp]\centering",
            rf"\caption{{{_prose(caption + part)}}}{name}\smallskip\fi",
            f"{{{_TYPE}%",
            *_tabular(typeset, widths, rows, "; ".join(filter(None, [metric, *shared]))),
            r"\end{tabular}}%",
            rf"\ifnum\isenclosed=0 \par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {_key(key)}}}",
            r"\end{table*}"
            + (r"\clearpage" if number % _FLOATS_AT_ONCE == 0 else "")
            + (r"\else\par\fi" if number < len(pieces) else r"\fi"),
        ]
    return with_definitions("\n".join([*lines, ""]))


@dataclass(frozen=True)
class _Typeset:
    """A column of scores takes two of LaTeX's: the numbers, aligned, and then what follows each in small type."""

    column: Column
    key: Key
    heading: str

    @property
    def alignment(self) -> str:
        return "r@{}l" if self.column.scores else "r" if self.column.is_numeric else "l"

    @property
    def widths(self) -> tuple[float, float]:
        of_heading = min(max(map(ems, self.heading.split()), default=0), _LEAST_FOR_HEADING)
        if self.column.scores:
            words = (ems(cell) for cell in self.column.cells if isinstance(cell, str))
            numbers = max(_BOLD * ems(score.number(True).replace("-", "−")) for score in self.column.scores)
            least = of_cells = max([numbers + _SMALL * max(map(self._width_after, self.column.scores)), *words])
        else:
            of_cells = max(map(ems, self.column.texts), default=0)
            least = min(of_cells, _LEAST_FOR_TEXT)
        return max(least, of_heading) + _GAP, max(of_cells, ems(self.heading)) + _GAP

    def _width_after(self, score: Score) -> float:
        marks = max(ems(self.key.letters(score)), ems(score.layer))
        return marks + ems(_details(score).replace("-", "−")) + 0.4

    def head(self, width: float) -> str:
        shape = r"\centering" if self.column.scores else r"\raggedright"
        text = _within(self.heading, width - _GAP, "b", shape)
        return rf"\multicolumn{{2}}{{c}}{{{text}}}" if self.column.scores else text

    def cell(self, row: int, width: float) -> str:
        cell = self.column.cells[row]
        if isinstance(cell, Score):
            return self._score(cell)
        if self.column.scores:
            return rf"\multicolumn{{2}}{{c}}{{{escaped(text_of(cell))}}}"
        if isinstance(cell, Marked):
            before, part, after = (_prose(text_of(own)) for own in (cell.before, cell.part, cell.after))
            return _box(rf"{before}\emph{{{part}}}{after}", width - _GAP, "t", r"\raggedright")
        return _within(self.column.texts[row], width - _GAP, "t", r"\raggedright")

    def _score(self, score: Score) -> str:
        number = score.number(True).replace("-", "$-$")
        marks = rf"^{{\mathrm{{{letters}}}}}" if (letters := self.key.letters(score)) else ""
        marks += f"_{{{score.layer}}}" if score.layer else ""
        details = escaped(_details(score).replace("-", "−"))
        after = (marks and f"${marks}$") + (details and rf"\,{{\fontsize{{7}}{{8}}\selectfont {details}}}")
        return (rf"\textbf{{{number}}}" if score.extreme else number) + f" &{after}"

    def lines(self, row: int, width: float) -> int:
        """With some to spare, as a line ends before a word that does not fit."""
        share = 0 if self.column.scores else ems(self.column.texts[row]) / (width - _GAP or 1)
        return 1 if share <= 1.001 else math.ceil(1.15 * share)


def _details(score: Score) -> str:
    return " ".join(filter(None, [score.interval(True), score.pooling, str(score.remark or "")]))


def _pages(typeset: Sequence[_Typeset], parts: Sequence[Mapping[int, float]], count: int) -> list[list[int]]:
    pages: list[list[int]] = [[]]
    used = 0
    for row in range(count):
        lines = max(typeset[at].lines(row, width) for part in parts for at, width in part.items())
        if pages[-1] and used + lines > _MOST_LINES:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += lines
    return pages


def _tabular(
    typeset: Sequence[_Typeset], widths: Mapping[int, float], rows: Sequence[int], above: str
) -> Iterator[str]:
    shown = [(typeset[at], width) for at, width in widths.items()]
    yield rf"\begin{{tabular}}{{@{{}}{''.join(own.alignment for own, _ in shown)}@{{}}}}"
    yield r"\toprule"
    if above:
        text = _within(above, sum(widths.values()) - _GAP, "b", r"\raggedright")
        span = sum(2 if own.column.scores else 1 for own, _ in shown)
        yield rf"\multicolumn{{{span}}}{{@{{}}l@{{}}}}{{{text}}} \\"
    yield " & ".join(own.head(width) for own, width in shown) + r" \\"
    yield r"\midrule"
    leading = shown[0][0].column.texts
    for row in rows:
        cells = [own.cell(row, width) for own, width in shown]
        # A model that has several lines is named once, with some space above.
        if row != rows[0] and leading[row] == leading[row - 1] and not shown[0][0].column.scores:
            cells[0] = ""
        elif row != rows[0] and leading[row] in leading[row + 1 : row + 2]:
            yield r"\addlinespace[2pt]"
        yield " & ".join(cells) + r" \\"
    yield r"\bottomrule"


def _within(text: str, width: float, anchor: str, shape: str) -> str:
    return escaped(text) if ems(text) <= width + 0.001 else _box(_prose(text, width), width, anchor, shape)


def _box(source: str, width: float, anchor: str, shape: str) -> str:
    return rf"\parbox[{anchor}]{{{width * _POINTS:.1f}pt}}{{{shape}\strut {source}\strut}}"


def _prose(text: str, width: float = _LEAST_FOR_TEXT) -> str:
    """Escaped, with places to break a word that is wider than a line of `width`."""

    def breakable(word: str) -> str:
        if ems(word) <= width:
            return escaped(word)
        pieces = re.findall(r"[^-/_]*[-/_]+|[^-/_]+", word)
        parts = (part for piece in pieces for part in ([piece] if ems(piece) <= width else _letters(piece)))
        return r"\allowbreak{}".join(map(escaped, parts))

    return " ".join(map(breakable, re.split(r"\s", text)))


def _letters(word: str) -> list[str]:
    """Each with the accents that follow it."""
    return re.findall(r".[\u0300-\u036f]*", word)


def _key(key: Key) -> str:
    sentences = list(key.sentences())
    if any(score.layer for score in key.scores):
        sentences.append("A subscript is the layer.")
    notes = (rf"$^{{\mathrm{{{letter}}}}}$\,{_prose(alike.text)}." for letter, alike in key.footnotes.items())
    return " ".join([*map(escaped, sentences), *notes])
