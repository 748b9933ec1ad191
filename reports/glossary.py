"""Explain each term where a report first uses it, with the definition from the manual's glossary.

A *block* is a numbered figure of the report. An *answer* is a block of the opening section, with a finding in words.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from probestore.reports.content import Block, Section
from probestore.reports.table_cells import Score

_GLOSSARY = Path(__file__).parents[1] / "docs" / "glossary.md"
_SECTION = "## Probes and scores"  # The terms before it are about the store, of which a report's reader needs none.
_ENTRY = re.compile(r"^- \*\*(.+?):\*\* (.+(?:\n  .+)*)", re.MULTILINE)


@dataclass(frozen=True)
class _Term:
    """An entry of the glossary. Its `name` may list several words, as in "Bit, nat"."""

    name: str
    definition: str

    def find_in(self, text: str) -> re.Match[str] | None:
        words = "|".join(re.escape(word) for word in self.name.split(", "))
        return re.search(rf"(?<![\w-])(?:{words})s?(?![\w-])", text, re.IGNORECASE)


@cache
def _read_terms() -> list[_Term]:
    _, _, entries = _GLOSSARY.read_text("utf-8").partition(_SECTION)
    terms = []
    for name, definition in _ENTRY.findall(entries):
        without_markup = re.sub(r"[*`]", "", definition)
        terms.append(_Term(name, " ".join(without_markup.split())))
    return terms


def explain_terms(sections: Sequence[Section]) -> list[Section]:
    """Return the sections with their `terms`, and their answers', filled in.

    The opening section explains each term once. Any other is folded away and may be read alone, so it explains all its
    terms that the first screen does not.
    """
    explained: set[str] = set()
    filled = []
    for section in sections:
        answers = [_explain_answer(answer, explained) for answer in section.answers]
        # The findings' folded blocks are explained by the sections that they come from.
        blocks = [] if section.answers else section.blocks
        texts = [section.title, *section.paragraphs]
        for block in blocks:
            texts += _list_texts(block)
        # The methods are text to put in a paper, and use some terms in other senses.
        terms = _define(texts, explained) if section.every_block else {}
        if section.answers:
            explained.update(terms)
        folded = [_explain_answer(block, set(explained)) if block.statement else block for block in section.blocks]
        filled.append(replace(section, answers=answers, blocks=folded, terms=terms))
    return filled


def _explain_answer(answer: Block, explained: set[str]) -> Block:
    """Return an answer with the definitions of its new terms, and add those to `explained`."""
    assert answer.statement
    terms = _define([answer.statement.question, answer.statement.text, *_list_texts(answer)], explained)
    explained.update(terms)
    return replace(answer, terms=terms)


def _define(texts: Sequence[str], explained: set[str]) -> dict[str, str]:
    """Return the definition of each term that the texts use and that is not `explained`, in the order of use."""
    text = "\n".join(texts)
    found = []
    for term in _read_terms():
        use = term.find_in(text)
        if use and term.name not in explained:
            found.append((use.start(), term.name, term.definition))
    return {name: definition for _, name, definition in sorted(found)}


def _list_texts(block: Block) -> Iterator[str]:
    """Yield a block's own words: its title, caption, menus of scores, headings and remarks, but no corpus's text."""
    yield block.title
    yield block.caption
    for panel in block.panels:
        yield panel.options.get("Score", "")
        if panel.table is not None and len(panel.table):
            yield from map(str, panel.table.columns)
            yield from (str(cell.remark or "") for cell in panel.table.iloc[0] if isinstance(cell, Score))
