"""The findings as a section."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER
from probestore.reports import facts, tables, warnings
from probestore.reports.charts.overview import overview
from probestore.reports.content import Block, Panel, Section, Statement
from probestore.reports.findings import picture
from probestore.reports.findings.boards import Board
from probestore.reports.findings.wording import sentences
from probestore.reports.labels import in_a_sentence, words
from probestore.reports.views import Shown
from probestore.reports.warnings import Notice

_MOST_BOARDS = 3  # Of one analysis, in the picture.
_TESTS = (
    "Tests are paired and two-sided. Each p is corrected by Holm's method over all the pairs of models and "
    "languages of one task and corpus, and any features, and a lead needs p\u00a0<\u00a00.05 against every other model."
)


@dataclass(frozen=True)
class Found:
    """What one analysis brings to the findings."""

    shown: Shown
    boards: Sequence[Board]
    notices: Sequence[Notice]


def findings(every: Sequence[Found], notes: Sequence[str]) -> Section | None:
    with_boards = [own for own in every if own.boards]
    leading = [own for own in with_boards if not _is_minor(own)] or with_boards
    if not leading:
        return None
    # An analysis with a board for each of many features would crowd out the rest.
    pictured = [own for own in leading if not _has_many_variants(own)] or leading
    drawn = [board for own in pictured for board in own.boards[:_MOST_BOARDS]]
    caption = f"Test scores. {picture.KEY}"
    if len(drawn) < sum(len(own.boards) for own in leading):
        caption += " The tables below have results that this picture has no room for."
    chart = partial(overview, list(map(picture.tiles, drawn)))
    statements = [Statement(board.subject, sentences(board)) for board in drawn]
    tested = [board for own in with_boards for board in own.boards if len(board.tests)]
    blocks = [*_across_tasks(drawn), *(_grid(own.shown) for own in leading), *_tests(tested)]
    paragraphs = [*notes, *([_TESTS] if tested else [])]
    lead = Block("Overview", caption, [Panel(chart=chart)])
    return Section("findings", "Findings", paragraphs, blocks, warnings.grouped(_notices(every)), lead, statements)


def _is_minor(found: Found) -> bool:
    finding = found.shown.declaration.finding
    return bool(finding and finding.minor)


def _has_many_variants(found: Found) -> bool:
    corpora = Counter(tuple(board.rows.iloc[0].filter([CORPUS.name])) for board in found.boards)
    return max(corpora.values()) > _MOST_BOARDS


def _notices(every: Sequence[Found]) -> Iterator[Notice]:
    """Each once, with the tasks that it concerns."""
    titles: dict[Notice, list[str]] = {}
    for found in every:
        for notice in found.notices:
            titles.setdefault(notice, []).append(found.shown.declaration.title)
    return (replace(notice, place=f"{notice.place} ({', '.join(own)})") for notice, own in titles.items())


def _across_tasks(boards: Sequence[Board]) -> Iterator[Block]:
    of_languages = [board for board in boards if board.place == LANGUAGE.name and LAYER.name in board.rows]
    if len(of_languages) < 2:
        return
    lines, described = [], []
    for board in of_languages:
        metric = in_a_sentence(words(board.metric, board.declaration))
        lines.append((f"{board.heading}, {metric}", board.rows, board.declaration))
        described.append(facts.facts(board.rows.drop(columns=LAYER.name), board.declaration))
    caption = "Each task's leading score on test, at the layer and pooling that its rule chose."
    yield Block("Across tasks", caption, [Panel(table=tables.across_tasks(lines), facts=". ".join(described))])


def _grid(shown: Shown) -> Block:
    declaration = shown.declaration
    assert declaration.finding
    caption = declaration.finding.caption.replace("{score}", shown.words(shown.metrics()[0]))
    panel = Panel(table=tables.grid(shown.leading, declaration), facts=facts.facts(shown.leading, declaration))
    return Block(declaration.title, caption, [panel])


def _tests(boards: Sequence[Board]) -> Iterator[Block]:
    panels = [
        Panel(
            {"Task": board.heading},
            table=tables.comparison(board.tests, board.declaration),
            facts=facts.facts(board.rows, board.declaration),
        )
        for board in boards
    ]
    if panels:
        yield Block(
            "Paired tests", "Each model against each that scored worse or, if alone, against its baseline.", panels
        )


def all_tests(every: Sequence[Found]) -> pd.DataFrame:
    parts = [board.tests for own in every for board in own.boards if len(board.tests)]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
