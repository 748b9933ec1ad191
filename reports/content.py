"""What a report is made of, apart from how it is written out."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.labels import named, varying, words
from probestore.reports.warnings import Alike

Options = dict[str, str]  # What a panel shows, such as {"Model": "mBERT"}.


@dataclass(frozen=True)
class Panel:
    """A chart or a table. The page offers a block's panels through a menu for each of their options."""

    options: Options = field(default_factory=dict)
    chart: Callable[[], Any] | None = None
    table: pd.DataFrame | None = None
    about: pd.DataFrame | None = None  # The rows that it is drawn from, if not the analysis's best ones.
    facts: str = ""  # What it shows, in a line. By default that is worked out from those rows.
    caption: str = ""  # For its own file, where its block's is about other panels too.
    file: str = ""  # Its name in the folder, which `with_names` gives it.
    name: str = ""  # Tells its file from those of panels with the same options.
    # For UMAP, whose points the page packs apart: the pictures shown, and the chart with next to no points.
    views: Sequence[int] = ()
    outline: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Block:
    title: str
    caption: str
    panels: Sequence[Panel]
    explorer: bool = False  # Its panels are for the page alone.
    points: dict[str, Any] | None = None  # The packed points behind its UMAP panels.
    name: str = ""  # In the page's address. `with_names` gives it.


@dataclass(frozen=True)
class Statement:
    subject: str
    text: str


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    paragraphs: Sequence[str]
    blocks: Sequence[Block] = ()
    warnings: Sequence[Alike] = ()
    # These stay in view while the blocks are folded away.
    lead: Block | None = None
    statements: Sequence[Statement] = ()

    @property
    def every_block(self) -> list[Block]:
        return [*([self.lead] if self.lead else []), *self.blocks]


@dataclass(frozen=True)
class Report:
    title: str
    sections: Sequence[Section]
    what_was_run: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # Whole tables of results, by their files' names.
    studies: Mapping[str, str] = field(default_factory=dict)  # The text of study files, by their names.

    def panels(self) -> Iterator[tuple[Block, Panel]]:
        return ((block, panel) for own in self.sections for block in own.every_block for panel in block.panels)


def with_names(sections: Sequence[Section]) -> list[Section]:
    """Give each block and each panel a name that no other of its kind has."""
    taken: Counter[tuple[str, str]] = Counter()

    def unique(kind: str, *texts: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", " ".join(texts).lower()).strip("-")[:180]
        taken[kind, name] += 1
        return name if taken[kind, name] == 1 else f"{name}--{taken[kind, name]}"

    def named_block(block: Block, section: Section) -> Block:
        place = (section.name, block.title)
        panels = [
            replace(
                own, file=unique("chart" if own.table is None else "table", *place, *own.options.values(), own.name)
            )
            for own in block.panels
        ]
        return replace(block, name=unique("block", *place), panels=panels)

    return [
        replace(own, lead=own.lead and named_block(own.lead, own), blocks=[named_block(one, own) for one in own.blocks])
        for own in sections
    ]


def table_block(title: str, caption: str, table: pd.DataFrame, about: pd.DataFrame | None = None) -> Block:
    return Block(title, caption, [Panel(table=table, about=about)])


def parts(
    rows: pd.DataFrame, *columns: str, declaration: Declaration | None = None
) -> Iterator[tuple[Options, pd.DataFrame]]:
    """Divide rows by those of `columns` that vary."""
    keys = varying(rows, list(columns))
    if not keys:
        yield {}, rows
        return
    sides = [own.beside for own in declaration.dimensions if own.name in keys] if declaration else []
    shown = named(rows.filter(list(dict.fromkeys([*keys, *sides, "corpus"]))), declaration)
    for values, part in rows.groupby([shown[key] for key in keys], sort=False):
        yield {words(key, declaration): str(value) for key, value in zip(keys, values, strict=True)}, part
