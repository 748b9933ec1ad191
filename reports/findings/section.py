"""Assembles the report's first section, "Findings", from every analysis's leaderboards.

A leaderboard is one task's best scores for each model and language. The section has a picture of them, a paragraph on
each, tables of the scores and of the paired tests, and the warnings. `reports/outline.py` calls this.

A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table. An
analysis's *declaration* describes it as data. Its `finding`, if it has one, says how to lay out its table here.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER
from probestore.reports import figure_facts, tables, warning_groups
from probestore.reports.charts.overview import draw_overview
from probestore.reports.content import Block, Panel, Section, Statement
from probestore.reports.findings import picture
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.wording import describe_scores
from probestore.reports.labels import label_for, lower_first_word
from probestore.reports.views import ViewInputs
from probestore.reports.warning_groups import LocatedWarning

_MOST_BOARDS = 3  # The picture shows at most this many leaderboards of one analysis.
_ABOUT_THE_TESTS = (
    "Tests are paired and two-sided. Each p is corrected by Holm's method over all the pairs of models and "
    "languages of one task and corpus, and any features, and a lead needs p\u00a0<\u00a00.05 against every other model."
)


@dataclass(frozen=True)
class AnalysisFindings:
    """What one analysis contributes to the findings.

    Attributes
    ----------
    shown
        The analysis's results and declaration. Its `overall_best` has the rows of the best pooling at its best layer.
    boards
        Its leaderboards, the largest first. An analysis that declares no finding has none.
    warnings
        Its warnings, if it declares that they belong in the findings.
    """

    shown: ViewInputs
    boards: Sequence[Leaderboard]
    warnings: Sequence[LocatedWarning]


def build_findings_section(analyses: Sequence[AnalysisFindings], notes: Sequence[str]) -> Section | None:
    """Return the findings section, which begins with the paragraphs `notes`, or None if there is no leaderboard."""
    with_boards = [analysis for analysis in analyses if analysis.boards]
    if not with_boards:
        return None
    main_analyses = [analysis for analysis in with_boards if not _is_minor(analysis)] or with_boards

    drawn = _boards_to_draw(main_analyses)
    caption = f"Test scores. {picture.LEGEND}"
    if len(drawn) < sum(len(analysis.boards) for analysis in main_analyses):
        caption += " The tables below have results that this picture has no room for."
    chart = partial(draw_overview, [picture.build_tiles(board) for board in drawn])
    lead = Block("Overview", caption, [Panel(chart=chart)])
    statements = [Statement(board.subject, describe_scores(board)) for board in drawn]

    paragraphs = list(notes)
    blocks = list(_across_tasks_block(drawn))
    blocks += [_scores_block(analysis.shown) for analysis in main_analyses]
    tested = _tested_boards(analyses)
    if tested:
        paragraphs.append(_ABOUT_THE_TESTS)
        blocks.append(_tests_block(tested))
    grouped_warnings = warning_groups.group_warnings(_merge_warnings(analyses))
    return Section("findings", "Findings", paragraphs, blocks, grouped_warnings, lead, statements)


def all_tests(analyses: Sequence[AnalysisFindings]) -> pd.DataFrame:
    """Return every leaderboard's paired tests as one table, for the report's data files."""
    tests = [board.tests for board in _tested_boards(analyses)]
    return pd.concat(tests, ignore_index=True) if tests else pd.DataFrame()


def _is_minor(analysis: AnalysisFindings) -> bool:
    """Return whether the analysis declares that it belongs in the findings only when no other does."""
    finding = analysis.shown.declaration.finding
    return finding is not None and finding.minor


def _boards_to_draw(analyses: Sequence[AnalysisFindings]) -> list[Leaderboard]:
    """Return the leaderboards that the picture has room for."""
    # An analysis with a leaderboard for each of many morphological features would crowd out the rest.
    compact = [analysis for analysis in analyses if not _has_many_variants(analysis)]
    drawn: list[Leaderboard] = []
    for analysis in compact or analyses:
        drawn += analysis.boards[:_MOST_BOARDS]
    return drawn


def _has_many_variants(analysis: AnalysisFindings) -> bool:
    """Return whether one corpus has more leaderboards, such as one for each feature, than the picture shows."""
    boards_by_corpus = Counter(board.rows.iloc[0].get(CORPUS.name) for board in analysis.boards)
    return max(boards_by_corpus.values()) > _MOST_BOARDS


def _tested_boards(analyses: Sequence[AnalysisFindings]) -> list[Leaderboard]:
    tested = []
    for analysis in analyses:
        tested += [board for board in analysis.boards if len(board.tests)]
    return tested


def _merge_warnings(analyses: Sequence[AnalysisFindings]) -> Iterator[LocatedWarning]:
    """Yield each warning once, with the titles of the tasks that it concerns."""
    titles_by_warning: dict[LocatedWarning, list[str]] = {}
    for analysis in analyses:
        for warning in analysis.warnings:
            titles_by_warning.setdefault(warning, []).append(analysis.shown.declaration.title)
    for warning, titles in titles_by_warning.items():
        # A warning's `place` is the text that says where it applies, such as "mBERT, Swahili".
        yield replace(warning, place=f"{warning.place} ({', '.join(titles)})")


def _across_tasks_block(boards: Sequence[Leaderboard]) -> Iterator[Block]:
    """Yield one table of every task's scores, if at least two leaderboards are by language and have layers."""
    by_language = [board for board in boards if board.place_column == LANGUAGE.name and LAYER.name in board.rows]
    if len(by_language) < 2:
        return
    lines = []
    conditions = []
    for board in by_language:
        metric = lower_first_word(label_for(board.metric, board.declaration))
        lines.append((f"{board.heading}, {metric}", board.rows, board.declaration))
        conditions.append(figure_facts.describe_rows(board.rows.drop(columns=LAYER.name), board.declaration))
    caption = "Each task's leading score on test, at the layer and pooling that its rule chose."
    yield Block("Across tasks", caption, [Panel(table=tables.across_tasks_table(lines), facts=". ".join(conditions))])


def _scores_block(shown: ViewInputs) -> Block:
    """Return the table of one analysis's best scores."""
    declaration = shown.declaration
    assert declaration.finding
    caption = declaration.finding.caption.replace("{score}", shown.label_for(shown.metrics()[0]))
    panel = Panel(
        table=tables.grid_table(shown.overall_best, declaration),
        facts=figure_facts.describe_rows(shown.overall_best, declaration),
    )
    return Block(declaration.title, caption, [panel])


def _tests_block(boards: Sequence[Leaderboard]) -> Block:
    """Return the tables of paired tests, one for each leaderboard."""
    panels = []
    for board in boards:
        table = tables.comparison_table(board.tests, board.declaration)
        panels.append(
            Panel({"Task": board.heading}, table=table, facts=figure_facts.describe_rows(board.rows, board.declaration))
        )
    return Block(
        "Paired tests", "Each model against each that scored worse or, if alone, against its baseline.", panels
    )
