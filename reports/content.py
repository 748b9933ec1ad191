"""What a report is made of, apart from how it is written out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.labels import named, varying, words

Options = dict[str, str]  # What a panel shows, such as {"Model": "mBERT"}.


@dataclass(frozen=True)
class Panel:
    """A chart or a table. The page offers a block's panels through a menu for each of their options."""

    options: Options = field(default_factory=dict)
    chart: Callable[[], Any] | None = None
    table: pd.DataFrame | None = None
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


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    paragraphs: Sequence[str]
    blocks: Sequence[Block] = ()
    warnings: Sequence[str] = ()


def table_block(title: str, caption: str, table: pd.DataFrame) -> Block:
    return Block(title, caption, [Panel(table=table)])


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
