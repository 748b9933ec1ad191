"""Escape any text, in any script, as LaTeX source that compiles with pdfLaTeX, XeLaTeX and LuaLaTeX."""

import re
import unicodedata

_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After \\ or a rule, a bare bracket or star would be read as an argument.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "·": r"$\cdot$",
        "²": "$^2$",
        "−": "$-$",
        # Control characters stop LaTeX. Those that break a line become spaces.
        **dict.fromkeys(map(chr, [*range(0x20), *range(0x7F, 0xA0)]), ""),
        **dict.fromkeys("\n\t\r\v\f", " "),
        **{character: "\\" + character for character in "&%$#_{}"},
    }
)
# A run of characters at which pdfLaTeX, with its default fonts, would stop with an error.
_UNSUPPORTED_BY_PDFLATEX = re.compile(r"[^\x00-\x7fÀ-ÏÑ-Ýß-ïñ-ýÿ¡¿‘’“”–—…]+")
# \anyscript{TEXT}{FALLBACK} prints TEXT in an engine that knows Unicode, and FALLBACK in pdfLaTeX.
_DEFINE_ANYSCRIPT = (
    "% This table has letters that need XeLaTeX or LuaLaTeX, and a font for them. pdfLaTeX shows stand-ins.\n"
    r"\providecommand{\anyscript}[2]{\ifdefined\Umathchar#1\else#2\fi}%"
)


def escape_latex(text: str) -> str:
    """Return source that prints `text`. Pass the whole table's source through `prepend_definitions` afterwards."""
    source = unicodedata.normalize("NFC", text).translate(_ESCAPES)
    source = re.sub("-(?=-)", "-{}", source)  # LaTeX would join two hyphens into a dash.
    return _UNSUPPORTED_BY_PDFLATEX.sub(_add_ascii_fallback, source)


def _add_ascii_fallback(match: re.Match[str]) -> str:
    """Wrap characters that pdfLaTeX lacks with a fallback: each letter without its accents, or else "?"."""
    fallback = ""
    for character in match[0]:
        if unicodedata.combining(character):
            continue
        base_letter = unicodedata.normalize("NFD", character)[0]
        fallback += base_letter if base_letter.isascii() and base_letter.isalnum() else "?"
    return rf"\anyscript{{{match[0]}}}{{{fallback}}}"


def prepend_definitions(source: str) -> str:
    """Put the definition of the fallback command before `source`, if its escaped text uses that command."""
    if r"\anyscript{" in source:
        return f"{_DEFINE_ANYSCRIPT}\n{source}"
    return source
