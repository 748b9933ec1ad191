"""Any text as LaTeX that compiles."""

import re
import unicodedata

_SPECIAL = {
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
    "·": r"$\cdot$",
    "²": "$^2$",
    "−": "$-$",
    "\n": " ",
    "\t": " ",
    **{character: "\\" + character for character in "&%$#_{}"},
}
_ESCAPES = str.maketrans(_SPECIAL)
# With its default fonts, pdfLaTeX stops at any other character.
_BEYOND_PDFLATEX = re.compile(r"[^\x00-\x7fÀ-ÏÑ-Ýß-ïñ-ýÿ¡¿‘’“”–—…]+")
_ANY_SCRIPT = (
    "% This table has letters that need XeLaTeX or LuaLaTeX, and a font for them. pdfLaTeX shows stand-ins.\n"
    r"\providecommand{\anyscript}[2]{\ifdefined\Umathchar#1\else#2\fi}%"
)


def escaped(text: str) -> str:
    plain = re.sub("-(?=-)", "-{}", unicodedata.normalize("NFC", text).translate(_ESCAPES))  # Or two make a dash.
    return _BEYOND_PDFLATEX.sub(_any_script, plain)


def _any_script(match: re.Match[str]) -> str:
    plain = (
        unicodedata.normalize("NFD", character)[0] for character in match[0] if not unicodedata.combining(character)
    )
    return rf"\anyscript{{{match[0]}}}{{{''.join(c if c.isascii() and c.isalnum() else '?' for c in plain)}}}"


def with_definitions(source: str) -> str:
    """`source`, after whatever its escaped text needs."""
    return f"{_ANY_SCRIPT}\n{source}" if r"\anyscript{" in source else source
