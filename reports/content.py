"""The content of a report, apart from how it is written out.

A `Report` has `Section`s, most often one for each analysis. A section has `Block`s, which the page shows as numbered
figures. A block has `Panel`s, each a chart or a table, and the page has menus to choose among them. `page.py` and
`exports.py` turn this content into files.

The *findings* are the opening section, which sums up the best scores. A *declaration* is an analysis's description of
its own metrics and dimensions (the columns that tell its results apart).

A UMAP *picture* is a scatter plot of one layer's hidden states. The points of all the pictures are *packed*: stored
once in the page, in a compact form, and filled into the charts by the page's scripts.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.labels import label_for, varying_columns, with_display_names
from probestore.reports.warning_groups import WarningGroup

Options = dict[str, str]  # The choice in each menu that shows a panel, such as {"Model": "mBERT"}.
_MAX_NAME_LENGTH = 180  # Names are used for files.


@dataclass(frozen=True)
class Panel:
    """One chart or one table.

    Attributes
    ----------
    options
        The choices in its block's menus that show it. Panels with the same options are shown together.
    chart
        A function that draws the chart. Charts are drawn only when they are written out.
    table
        The table, if this panel is one.
    source_rows
        The rows of results that it is made from. None stands for the analysis's results at its best layers.
    facts
        A line that says what it shows: the task, corpus, layers and the like. In an analysis's section, that is worked
        out from `source_rows`.
    caption
        A caption for its own file, where the block's caption is also about other panels.
    file
        The name of its files in the report's folder, without a suffix. `assign_names` fills it in.
    file_suffix
        A word that tells its file name from those of other panels with the same options, such as "confusion". It is not
        the file's extension.
    pictures
        For a UMAP panel, the indices of the pictures that it shows among its block's `packed_points`.
    chart_without_points
        For a UMAP panel, a function that draws the chart with next to no points. The page fills in the packed ones.
    """

    options: Options = field(default_factory=dict)
    chart: Callable[[], Any] | None = None
    table: pd.DataFrame | None = None
    source_rows: pd.DataFrame | None = None
    facts: str = ""
    caption: str = ""
    file: str = ""
    file_suffix: str = ""
    pictures: Sequence[int] = ()
    chart_without_points: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Statement:
    """One task's finding in words.

    Attributes
    ----------
    question
        What was asked.
    sentences
        The answer.
    details
        Further paragraphs, each a list of sentences, which the page folds away.
    """

    question: str
    sentences: Sequence[str]
    details: Sequence[Sequence[str]] = ()

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Block:
    """A numbered figure of the page, with a title, a caption, and panels to choose among.

    Attributes
    ----------
    is_explorer
        Whether this is the UMAP explorer: one large, interactive picture at a time, which is not exported.
    packed_points
        For UMAP, the points of all its panels, packed to keep the page small.
    statement
        For a finding, what its panels show, in words.
    terms
        The glossary's definitions of the terms that a finding is the first to use.
    name, number
        Its id in the page and the page's address, and the number that readers see, such as "2.1". `assign_names` fills
        them in.
    """

    title: str
    caption: str
    panels: Sequence[Panel]
    is_explorer: bool = False
    packed_points: dict[str, Any] | None = None
    statement: Statement | None = None
    terms: Mapping[str, str] = field(default_factory=dict)
    name: str = ""
    number: str = ""


@dataclass(frozen=True)
class Section:
    """A part of the report that the reader can fold away.

    Attributes
    ----------
    name
        The name of its analysis, or "findings" or "methods". It starts the names of the section's files.
    answers
        Only the findings have these: a block with a statement for each task. They stay in view while the other blocks
        are folded away.
    terms
        The glossary's definitions of the terms that it uses, unless a finding gives them.
    """

    name: str
    title: str
    paragraphs: Sequence[str]
    blocks: Sequence[Block] = ()
    warnings: Sequence[WarningGroup] = ()
    answers: Sequence[Block] = ()
    terms: Mapping[str, str] = field(default_factory=dict)

    @property
    def every_block(self) -> list[Block]:
        """The answers, and then the other blocks."""
        return [*self.answers, *self.blocks]


@dataclass(frozen=True)
class Report:
    """A whole report.

    Attributes
    ----------
    what_was_run
        The lines under the title, by their headings, such as `{"Models": "mBERT, XLM-R"}`.
    data
        Whole tables of results for the folder `data`, by their file names without the suffix.
    studies
        The texts of the study files (TOML settings for `probestore run`) that make the results again, by their file
        names.
    """

    title: str
    sections: Sequence[Section]
    what_was_run: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    studies: Mapping[str, str] = field(default_factory=dict)

    def all_blocks(self) -> Iterator[Block]:
        """Yield the blocks of every section, in the page's order."""
        for section in self.sections:
            yield from section.every_block

    def all_panels(self) -> Iterator[tuple[Block, Panel]]:
        """Yield every panel with its block, in the page's order."""
        for block in self.all_blocks():
            for panel in block.panels:
                yield block, panel


def assign_names(sections: Sequence[Section]) -> list[Section]:
    """Return the sections with a unique `name` and `number` for each block, and a `file` for each panel.

    Names are made from titles and options. A chart and a table may share one, since they go in different folders.
    """
    uses: Counter[tuple[str, str]] = Counter()

    def make_unique_name(kind: str, *texts: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", " ".join(texts).lower()).strip("-")[:_MAX_NAME_LENGTH]
        uses[kind, name] += 1
        return name if uses[kind, name] == 1 else f"{name}--{uses[kind, name]}"

    def name_block(block: Block, section: Section, number: str) -> Block:
        """Return the block with its name and number, and with a file name for each of its panels."""
        panels = []
        for panel in block.panels:
            kind = "chart" if panel.table is None else "table"
            file = make_unique_name(kind, section.name, block.title, *panel.options.values(), panel.file_suffix)
            panels.append(replace(panel, file=file))
        return replace(block, name=make_unique_name("block", section.name, block.title), number=number, panels=panels)

    named_sections = []
    for section_number, section in enumerate(sections, 1):
        blocks = []
        for block_number, block in enumerate(section.every_block, 1):
            blocks.append(name_block(block, section, f"{section_number}.{block_number}"))
        answer_count = len(section.answers)
        named_sections.append(replace(section, answers=blocks[:answer_count], blocks=blocks[answer_count:]))
    return named_sections


def table_block(title: str, caption: str, table: pd.DataFrame, source_rows: pd.DataFrame | None = None) -> Block:
    """Make a block that holds a single table."""
    return Block(title, caption, [Panel(table=table, source_rows=source_rows)])


def split_into_options(
    rows: pd.DataFrame, *columns: str, declaration: Declaration | None = None
) -> Iterator[tuple[Options, pd.DataFrame]]:
    """Split rows by those of `columns` that vary. Yield pairs of menu options and the rows that they select."""
    keys = varying_columns(rows, list(columns))
    if not keys:
        yield {}, rows
        return
    # Display names also depend on the corpus and, for the second member of a pair such as `other_model`, on the first
    # member, which `beside` names.
    first_members = []
    if declaration:
        first_members = [dimension.beside for dimension in declaration.dimensions if dimension.name in keys]
    needed_columns = list(dict.fromkeys([*keys, *first_members, "corpus"]))
    names = with_display_names(rows.filter(needed_columns), declaration)
    for values, part in rows.groupby([names[key] for key in keys], sort=False):
        options = {label_for(key, declaration): str(value) for key, value in zip(keys, values, strict=True)}
        yield options, part
