"""Tables as CSV, JSON, LaTeX or terminal text. In each, users' text stays text."""

import re
import unicodedata

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After \\ or a rule, a bracket or a star would be read as an argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "★": r"$\bullet$",
    "☆": r"$\circ$",
    "\n": " ",
    "\t": " ",
    **{character: "\\" + character for character in "&%$#_{}"},
}
# With its default fonts, pdfLaTeX stops at any other character.
_BEYOND_PDFLATEX = re.compile(r"[^\x00-\x7fÀ-ÏÑ-Ýß-ïñ-ýÿ¡¿‘’“”–—…]+")
_ANY_SCRIPT = (
    "% This table has letters that need XeLaTeX or LuaLaTeX, and a font for them. pdfLaTeX shows stand-ins.\n"
    r"\providecommand{\anyscript}[2]{\ifdefined\Umathchar#1\else#2\fi}"
)
_FORMULA = re.compile(r"\s*[=+@\t\r-]")
_NUMBER = re.compile(r"-?[\d,.]+( \[[-\d,. ]+\])?( [★☆]+)?( layer \d+)?(: [\d.]+ against [\d.]+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def to_csv(table: pd.DataFrame) -> str:
    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_inert))
    return safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def to_json(table: pd.DataFrame) -> str:
    return table.to_json(orient="records", force_ascii=False, double_precision=15) + "\n"


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows, as text."""
    rows = [list(table.columns), *table.itertuples(index=False)]
    return [
        ["" if cell is pd.NA or cell is None or cell != cell else _CONTROL.sub("", str(cell)) for cell in row]
        for row in rows
    ]


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs only the booktabs package."""
    escapes = str.maketrans(_LATEX)

    def escaped(cell: str) -> str:
        return _BEYOND_PDFLATEX.sub(_any_script, unicodedata.normalize("NFC", cell).translate(escapes))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in cells(table))
    lines = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    needed = [_ANY_SCRIPT] if any(r"\anyscript{" in line for line in lines) else []
    return "\n".join([*needed, *lines, r"\end{tabular}", ""])


def _any_script(match: re.Match[str]) -> str:
    plain = (
        unicodedata.normalize("NFD", character)[0] for character in match[0] if not unicodedata.combining(character)
    )
    return rf"\anyscript{{{match[0]}}}{{{''.join(c if c.isascii() and c.isalnum() else '?' for c in plain)}}}"


def to_text(table: pd.DataFrame) -> str:
    header, *rows = cells(table)
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in header:
        drawn.add_column(Text(name), overflow="fold")
    for row in rows:
        drawn.add_row(*map(Text, row))
    # In a pipe or a log there is no width to fit.
    console = Console() if Console().is_terminal else Console(width=1000)
    with console.capture() as captured:
        console.print(drawn)
    return captured.get()


FORMATS = {"table": to_text, "csv": to_csv, "json": to_json, "latex": to_latex}
